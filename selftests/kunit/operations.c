// SPDX-License-Identifier: GPL-2.0
/* One-sided operations, as their initiator sees them. */

#include "rig.h"

#define THREE_SLICES	(2 * RDG_SLICE_MAX + 100)

static int try_start(struct rig *rig, u16 sport, u8 access, u32 bytes)
{
	return rig_sendmsg(rig, &(struct rig_send) {
		.sport = sport, .dport = 7, .access = access, .cookie = 1, .bytes = bytes,
	});
}

static void start(struct rig *rig, u8 access, u32 bytes)
{
	KUNIT_ASSERT_EQ(rig->test, try_start(rig, 1, access, bytes), 0);
}

static void answer(struct rig *rig, enum rdg_denial denial)
{
	rig_put(rig, &(struct rdg_record) { .type = RDG_REC_LEASE, .lease.denial = denial });
	rig_deliver(rig, RDG_CLOSE_NONE);
}

static const char *lease_and_transfer(struct rig *rig)
{
	answer(rig, RDG_DENY_NONE);
	rig_do_jobs(rig);
	return rig_sent(rig);
}

static int status(struct rig *rig)
{
	rig_run(rig);
	return rig_status(rig, 1, NULL);
}

static void the_datagram_follows_the_last_slice_and_the_status_its_ack(struct kunit *test)
{
	struct rig *rig = test->priv;

	start(rig, RDG_ACCESS_READ, THREE_SLICES);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "READ0+131072 READ131072+131072 READ262144+100");
	KUNIT_EXPECT_STREQ(test, lease_and_transfer(rig), "RETURN1");
	KUNIT_EXPECT_STREQ(test, lease_and_transfer(rig), "RETURN1");
	KUNIT_EXPECT_STREQ(test, lease_and_transfer(rig), "RETURN1 D1>7");
	KUNIT_EXPECT_EQ(test, status(rig), -EAGAIN);
	rig_ack(rig, 1);
	KUNIT_EXPECT_EQ(test, status(rig), RDS_RDMA_SUCCESS);
}

static void a_frame_may_follow_a_posted_write_but_not_a_posted_read(struct kunit *test)
{
	struct rig *rig = test->priv;

	start(rig, RDG_ACCESS_WRITE, 8);
	answer(rig, RDG_DENY_NONE);
	rig_do_job(rig);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "WRITE0+8 | RETURN1 D1>7");
	/* The buffer is the device's until the completion. */
	rig_ack(rig, 1);
	KUNIT_EXPECT_EQ(test, status(rig), -EAGAIN);
	rig_do_job(rig);
	KUNIT_EXPECT_EQ(test, status(rig), RDS_RDMA_SUCCESS);

	start(rig, RDG_ACCESS_READ, 8);
	answer(rig, RDG_DENY_NONE);
	rig_do_job(rig);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "READ0+8");
}

static void a_read_that_the_owner_has_not_confirmed_is_replayed(struct kunit *test)
{
	struct rig *rig = test->priv;

	start(rig, RDG_ACCESS_READ, 8);
	KUNIT_EXPECT_STREQ(test, lease_and_transfer(rig), "READ0+8 | RETURN1 D1>7");
	rig_connect(rig, 0);
	KUNIT_EXPECT_STREQ(test, lease_and_transfer(rig), "READ0+8 | RETURN1 D1>7");
	KUNIT_EXPECT_EQ(test, rig_count(rig, rdma_replayed), 1);

	/* This time the datagram arrived, which confirms it. */
	rig_connect(rig, 1);
	rig_ack(rig, 1);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "");
	KUNIT_EXPECT_EQ(test, status(rig), RDS_RDMA_SUCCESS);
}

static void a_replay_begins_behind_what_was_confirmed(struct kunit *test)
{
	struct rig *rig = test->priv;

	/* Two slices may be asked for at a time. */
	rig->rn->cfg.inflight_bytes = RDG_SLICE_MAX;
	start(rig, RDG_ACCESS_WRITE, THREE_SLICES);
	KUNIT_EXPECT_STREQ(test, lease_and_transfer(rig),
			   "WRITE0+131072 WRITE131072+131072 | RETURN1 WRITE262144+100");
	answer(rig, RDG_DENY_NONE);
	/* The third ask travelled behind the first slice, so its answer confirms that. */
	answer(rig, RDG_DENY_NONE);
	rig_connect(rig, 0);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "WRITE131072+131072 WRITE262144+100");
}

static void a_replay_waits_until_the_old_link_is_destroyed(struct kunit *test)
{
	struct rig *rig = test->priv;

	start(rig, RDG_ACCESS_WRITE, 8);
	answer(rig, RDG_DENY_NONE);
	rig->slow_release = true;
	rig_connect(rig, 0);
	rig_send(rig, 2, 7, 0);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "WRITE0+8 | D2>7");
	rig->slow_release = false;
	rig_release_links(rig);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "WRITE0+8");
}

static void an_old_link_that_reaches_no_memory_holds_nothing_up(struct kunit *test)
{
	struct rig *rig = test->priv;

	start(rig, RDG_ACCESS_WRITE, 8);
	rig->slow_release = true;
	rig_connect(rig, 0);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "WRITE0+8 | WRITE0+8");
}

static void an_atomic_is_asked_for_again_but_never_run_again(struct kunit *test)
{
	struct rig *rig = test->priv;

	start(rig, RDG_ACCESS_ATOMIC, 8);
	rig_connect(rig, 0);
	answer(rig, RDG_DENY_NONE);
	rig_connect(rig, 0);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "ATOMIC0+8 | ATOMIC0+8");
	KUNIT_EXPECT_EQ(test, status(rig), RDS_RDMA_DROPPED);
	KUNIT_EXPECT_EQ(test, rig_count(rig, failed_atomic), 1);

	/* Once it has completed, only its datagram is sent again. */
	start(rig, RDG_ACCESS_ATOMIC, 8);
	KUNIT_EXPECT_STREQ(test, lease_and_transfer(rig), "ATOMIC0+8 | RETURN1 D1>7");
	rig_connect(rig, 0);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "D1>7");
}

static void a_denial_fails_the_operation_and_its_leases_go_back_unused(struct kunit *test)
{
	struct rig *rig = test->priv;

	start(rig, RDG_ACCESS_WRITE, RDG_SLICE_MAX + 1);
	rig_send(rig, 1, 7, 0);
	answer(rig, RDG_DENY_COOKIE);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "WRITE0+131072 WRITE131072+1 | RETURN1/1 D1>7");
	KUNIT_EXPECT_EQ(test, status(rig), RDS_RDMA_REMOTE_ERROR);
	answer(rig, RDG_DENY_NONE);
	KUNIT_EXPECT_FALSE(test, rig_do_job(rig));
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "RETURN1/1");
}

static void either_device_may_be_unable(struct kunit *test)
{
	struct rig *rig = test->priv;

	start(rig, RDG_ACCESS_ATOMIC, 8);
	answer(rig, RDG_DENY_DEVICE);
	KUNIT_EXPECT_EQ(test, status(rig), RDS_RDMA_OTHER_ERROR);

	/* The peer moves to a device without atomics. */
	start(rig, RDG_ACCESS_ATOMIC, 8);
	rig->access = RDG_ACCESS_READ | RDG_ACCESS_WRITE;
	rig_connect(rig, 0);
	answer(rig, RDG_DENY_NONE);
	KUNIT_EXPECT_FALSE(test, rig_do_job(rig));
	KUNIT_EXPECT_EQ(test, status(rig), RDS_RDMA_OTHER_ERROR);
	KUNIT_EXPECT_EQ(test, try_start(rig, 1, RDG_ACCESS_ATOMIC, 8), -EOPNOTSUPP);
}

static void a_socket_runs_only_one_kind_at_a_time(struct kunit *test)
{
	struct rig *rig = test->priv;

	start(rig, RDG_ACCESS_WRITE, 1);
	start(rig, RDG_ACCESS_READ, 2);
	KUNIT_EXPECT_EQ(test, try_start(rig, 2, RDG_ACCESS_READ, 3), 0);
	KUNIT_EXPECT_STREQ(test, lease_and_transfer(rig), "WRITE0+1 | READ0+3 | RETURN1 D1>7");
	rig_ack(rig, 1);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "READ0+2");
}

static void a_cancel_waits_for_the_device(struct kunit *test)
{
	struct rig *rig = test->priv;

	start(rig, RDG_ACCESS_READ, 8);
	answer(rig, RDG_DENY_NONE);
	rig_do_job(rig);
	rig_meanwhile(rig, rig_do_job);
	rig_cancel(rig, 1);
	KUNIT_EXPECT_EQ(test, rig_count(rig, pinned_pages), 0);
	KUNIT_EXPECT_EQ(test, status(rig), RDS_RDMA_CANCELED);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "READ0+8 | RETURN1");
}

static void a_lease_that_was_not_asked_for_ends_the_link(struct kunit *test)
{
	struct rig *rig = test->priv;

	answer(rig, RDG_DENY_NONE);
	rig_connect(rig, 0);
	start(rig, RDG_ACCESS_READ, 8);
	answer(rig, RDG_DENY_NONE);
	answer(rig, RDG_DENY_NONE);
	rig->errors = 2;
	KUNIT_EXPECT_EQ(test, rig_ended(rig, PROTOCOL), 2);
}

static void note_op(struct rig *rig, const struct rdg_record *rec)
{
	u64 *first = rig->priv;

	if (rec->type == RDG_REC_LEASE_REQ && !*first)
		*first = rec->lease_req.op;
}

static void connect_to_one_that_defers(struct rig *rig)
{
	static const struct rig_hooks hooks = { .record = note_op };

	rig->priv = rig_alloc(rig->test, sizeof(u64));
	rig->hooks = &hooks;
	rig->hello.features = RDG_FEATURE_DEFER;
	rig_connect(rig, 0);
}

/* Send READY for the first operation. */
static const char *ready(struct rig *rig, u32 length)
{
	rig_put(rig, &(struct rdg_record) {
		.type = RDG_REC_READY, .ready = { *(u64 *)rig->priv, length },
	});
	rig_deliver(rig, RDG_CLOSE_NONE);
	return rig_sent(rig);
}

static void a_deferred_operation_takes_those_behind_it_along(struct kunit *test)
{
	struct rig *rig = test->priv;

	connect_to_one_that_defers(rig);
	start(rig, RDG_ACCESS_WRITE, THREE_SLICES);
	start(rig, RDG_ACCESS_WRITE, 8);
	rig_sent(rig);
	KUNIT_EXPECT_STREQ(test, lease_and_transfer(rig), "RETURN1");
	answer(rig, RDG_DENY_DEFERRED);
	answer(rig, RDG_DENY_NONE);
	KUNIT_EXPECT_STREQ(test, lease_and_transfer(rig), "RETURN1/1 | RETURN1/1 | RETURN1/1");

	KUNIT_EXPECT_STREQ(test, ready(rig, 200), "WRITE131072+200 WRITE131272+130972 WRITE0+8");
	/* It is not deferred now, so not even a failure counts. */
	KUNIT_EXPECT_STREQ(test, ready(rig, 0), "");
	answer(rig, RDG_DENY_DEFERRED);
	ready(rig, 0);
	KUNIT_EXPECT_EQ(test, rig_count(rig, failed_remote), 1);
}

static void a_deferred_operation_asks_again_unbidden(struct kunit *test)
{
	struct rig *rig = test->priv;

	connect_to_one_that_defers(rig);
	start(rig, RDG_ACCESS_ATOMIC, 8);
	answer(rig, RDG_DENY_DEFERRED);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "ATOMIC0+8 | RETURN1/1");
	rig_wait(rig, rig->rn->cfg.heartbeat_ms + 100);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "ATOMIC0+8");

	answer(rig, RDG_DENY_DEFERRED);
	rig_connect(rig, 0);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "RETURN1/1 | ATOMIC0+8");

	/* An atomic cannot go in pieces. */
	answer(rig, RDG_DENY_DEFERRED);
	KUNIT_EXPECT_STREQ(test, ready(rig, 1), "RETURN1/1 | ATOMIC0+8");
	answer(rig, RDG_DENY_DEFERRED);
	rig_cancel(rig, 1);
	KUNIT_EXPECT_EQ(test, status(rig), RDS_RDMA_CANCELED);
}

static void an_operation_that_gets_nowhere_slows_down(struct kunit *test)
{
	struct rig *rig = test->priv;
	int tries = 0;

	connect_to_one_that_defers(rig);
	start(rig, RDG_ACCESS_READ, 8);
	do {
		answer(rig, RDG_DENY_DEFERRED);
		rig_sent(rig);
	} while (++tries < 100 && *ready(rig, 8));
	KUNIT_EXPECT_EQ(test, tries, 16);
	rig_wait(rig, rig->rn->cfg.heartbeat_ms + 100);
	KUNIT_EXPECT_STREQ(test, lease_and_transfer(rig), "READ0+8 | RETURN1 D1>7");
}

static void deferring_needs_the_feature_and_a_sound_length(struct kunit *test)
{
	struct rig *rig = test->priv;

	start(rig, RDG_ACCESS_READ, 8);
	answer(rig, RDG_DENY_DEFERRED);
	KUNIT_EXPECT_EQ(test, status(rig), RDS_RDMA_REMOTE_ERROR);
	rig->priv = rig_alloc(test, sizeof(u64));
	ready(rig, 8);

	connect_to_one_that_defers(rig);
	ready(rig, RDG_SLICE_MAX + 1);
	rig->errors = 2;
	KUNIT_EXPECT_EQ(test, rig_ended(rig, PROTOCOL), 2);
}

static struct kunit_case rdg_operations_cases[] = {
	KUNIT_CASE(the_datagram_follows_the_last_slice_and_the_status_its_ack),
	KUNIT_CASE(a_frame_may_follow_a_posted_write_but_not_a_posted_read),
	KUNIT_CASE(a_read_that_the_owner_has_not_confirmed_is_replayed),
	KUNIT_CASE(a_replay_begins_behind_what_was_confirmed),
	KUNIT_CASE(a_replay_waits_until_the_old_link_is_destroyed),
	KUNIT_CASE(an_old_link_that_reaches_no_memory_holds_nothing_up),
	KUNIT_CASE(an_atomic_is_asked_for_again_but_never_run_again),
	KUNIT_CASE(a_denial_fails_the_operation_and_its_leases_go_back_unused),
	KUNIT_CASE(either_device_may_be_unable),
	KUNIT_CASE(a_socket_runs_only_one_kind_at_a_time),
	KUNIT_CASE(a_cancel_waits_for_the_device),
	KUNIT_CASE(a_lease_that_was_not_asked_for_ends_the_link),
	KUNIT_CASE(a_deferred_operation_takes_those_behind_it_along),
	KUNIT_CASE(a_deferred_operation_asks_again_unbidden),
	KUNIT_CASE(an_operation_that_gets_nowhere_slows_down),
	KUNIT_CASE(deferring_needs_the_feature_and_a_sound_length),
	{}
};

RIG_SUITE(rdg_operations);
