// SPDX-License-Identifier: GPL-2.0
/* What the protocol offers to a transport that is not like verbs. */

#include "rig.h"

static struct rig *connect_with_pushes(struct kunit *test)
{
	struct rig *rig = test->priv;

	rig->pushes = true;
	rig_connect(rig, 0);
	rig_run(rig);
	return rig;
}

static void a_frame_may_be_cut_anywhere(struct kunit *test)
{
	static const u32 lengths[] = { 0, 5, 100, 6000 };
	struct rig *rig = test->priv;
	int i;

	for (rig->piece_size = 1; rig->piece_size <= 150; rig->piece_size++) {
		for (i = 0; i < ARRAY_SIZE(lengths); i++)
			rig_record(rig, RDG_REC_DATA, 1, 0, lengths[i]);
		rig_deliver(rig, RDG_CLOSE_NONE);
		rig_flush(rig);
		for (i = 0; i < ARRAY_SIZE(lengths); i++) {
			KUNIT_ASSERT_EQ(test, rig_recv(rig, 1), lengths[i]);
			KUNIT_EXPECT_MEMEQ(test, rig->received, rig->pattern, lengths[i]);
		}
	}
}

static void frames_can_leave_from_process_context(struct kunit *test)
{
	struct rig *rig = connect_with_pushes(test);

	rig_send(rig, 1, 7, 0);
	rig_send(rig, 1, 8, 0);
	rig_send(rig, 2, 8, 0);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "");
	rig_run(rig);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "D1>7 | D1>8 D2>8");
}

static void a_link_that_was_full_can_ask_for_another_push(struct kunit *test)
{
	struct rig *rig = connect_with_pushes(test);

	rig->room = 0;
	rig_send(rig, 1, 7, 0);
	rig_run(rig);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "");
	rig->room = RIG_PLENTY;
	rdg_link_push(&rig->link->base);
	rig_run(rig);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "D1>7");
}

static void a_link_needs_no_one_sided_operations(struct kunit *test)
{
	struct rig_send read = { .sport = 1, .dport = 7, .access = RDG_ACCESS_READ, .bytes = 8 };
	struct rig *rig = connect_with_pushes(test);

	KUNIT_EXPECT_EQ(test, rig_sendmsg(rig, &read), -EOPNOTSUPP);
	rig_put(rig, &(struct rdg_record) {
		.type = RDG_REC_LEASE_REQ,
		.lease_req = {
			.cookie = rig_region(rig, 1, 0, 8, RDG_MR_READ, 0),
			.access = RDG_ACCESS_READ, .length = 8, .rest = 8,
		},
	});
	rig_deliver(rig, RDG_CLOSE_NONE);
	rig_run(rig);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "DENY2");
}

static void a_peer_waits_for_a_transport_that_serves_it(struct kunit *test)
{
	struct rig *rig = test->priv;

	rig_drop_link(rig);
	rig->no_rdma = true;
	rig_pass(rig, 100);
	KUNIT_EXPECT_EQ(test, rig->peer->reason, RDG_REASON_NO_DEVICE);
	rig->no_rdma = false;
	rig_pass(rig, rig->cfg.backoff_max_ms);
	KUNIT_EXPECT_NOT_NULL(test, rig->link);
}

static struct kunit_case rdg_transports_cases[] = {
	KUNIT_CASE(a_frame_may_be_cut_anywhere),
	KUNIT_CASE(frames_can_leave_from_process_context),
	KUNIT_CASE(a_link_that_was_full_can_ask_for_another_push),
	KUNIT_CASE(a_link_needs_no_one_sided_operations),
	KUNIT_CASE(a_peer_waits_for_a_transport_that_serves_it),
	{}
};

RIG_SUITE(rdg_transports);
