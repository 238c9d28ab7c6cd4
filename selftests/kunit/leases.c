// SPDX-License-Identifier: GPL-2.0
/* One-sided operations, as the owner of the memory sees them. */

#include "rig.h"

#define REGION_AT	4000U
#define REGION_LEN	300000U

static u64 region(struct rig *rig, u32 flags)
{
	return rig_region(rig, 1, REGION_AT, REGION_LEN, flags, 0);
}

static void put_ask(struct rig *rig, u64 cookie, u8 access, u64 offset, u32 len)
{
	rig_put(rig, &(struct rdg_record) {
		.type = RDG_REC_LEASE_REQ,
		.lease_req = {
			.cookie = cookie, .access = access, .offset = offset, .length = len,
			.rest = len,
		},
	});
}

/* Send our frame, and let the device do what comes of it. */
static const char *answers(struct rig *rig)
{
	rig_deliver(rig, RDG_CLOSE_NONE);
	rig_do_jobs(rig);
	return rig_sent(rig);
}

static const char *ask(struct rig *rig, u64 cookie, u8 access, u64 offset, u32 len)
{
	put_ask(rig, cookie, access, offset, len);
	return answers(rig);
}

static void give_back(struct rig *rig, u8 count)
{
	rig_record(rig, RDG_REC_RETURN, 0, count, 0);
	rig_deliver(rig, RDG_CLOSE_NONE);
}

static void a_lease_exposes_the_bytes_asked_for_until_it_is_back(struct kunit *test)
{
	struct rig *rig = test->priv;

	put_ask(rig, region(rig, RDG_ACCESS_ALL), RDG_ACCESS_READ, 5000, 9000);
	rig_deliver(rig, RDG_CLOSE_NONE);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "");
	rig_do_jobs(rig);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "LEASE");

	KUNIT_ASSERT_EQ(test, rig_exposures(rig->link), 1);
	KUNIT_EXPECT_TRUE(test, rig_span_is(rig, &rig->link->registered[0]->span, REGION_AT + 5000,
					    9000));
	KUNIT_EXPECT_EQ(test, rig->link->registered[0]->access, RDG_ACCESS_READ);
	give_back(rig, 1);
	rig_do_jobs(rig);
	KUNIT_EXPECT_EQ(test, rig_exposures(rig->link), 0);
}

static void what_a_region_does_not_allow_is_denied(struct kunit *test)
{
	struct rig *rig = test->priv;
	u64 cookie = region(rig, RDG_MR_READ | RDG_MR_ATOMIC);
	u64 theirs = rig_region(rig, 2, 0, 100, RDG_MR_READ, RIG_REMOTE + 1);

	put_ask(rig, cookie ^ 1, RDG_ACCESS_READ, 0, 1);
	put_ask(rig, theirs, RDG_ACCESS_READ, 0, 1);
	put_ask(rig, cookie, RDG_ACCESS_WRITE, 0, 1);
	put_ask(rig, cookie, RDG_ACCESS_READ, REGION_LEN, 1);
	put_ask(rig, cookie, RDG_ACCESS_READ, U64_MAX, 2);
	put_ask(rig, cookie, RDG_ACCESS_ATOMIC, 4, 8);
	/* This slice would fit, but not the rest of its operation. */
	rig_put(rig, &(struct rdg_record) {
		.type = RDG_REC_LEASE_REQ,
		.lease_req = {
			.cookie = cookie, .access = RDG_ACCESS_READ, .length = 1,
			.rest = REGION_LEN + 1,
		},
	});
	KUNIT_EXPECT_STREQ(test, answers(rig), "DENY1 DENY1 DENY1 DENY1 DENY1 DENY1 DENY1");
	KUNIT_EXPECT_EQ(test, rig_exposures(rig->link), 0);
	KUNIT_EXPECT_STREQ(test, ask(rig, cookie, RDG_ACCESS_READ, REGION_LEN - 1, 1), "LEASE");
}

static void a_denial_does_not_overtake_a_lease(struct kunit *test)
{
	struct rig *rig = test->priv;

	put_ask(rig, region(rig, RDG_MR_READ), RDG_ACCESS_READ, 0, 1);
	put_ask(rig, 0, RDG_ACCESS_READ, 0, 1);
	KUNIT_EXPECT_STREQ(test, answers(rig), "LEASE DENY1");
}

static void what_the_device_cannot_do_is_denied(struct kunit *test)
{
	struct rig *rig = test->priv;
	u64 cookie = region(rig, RDG_ACCESS_ALL);

	rig->access = RDG_ACCESS_READ | RDG_ACCESS_WRITE;
	rig_connect(rig, 0);
	KUNIT_EXPECT_STREQ(test, ask(rig, cookie, RDG_ACCESS_ATOMIC, 0, 8), "DENY2");
	rig->no_mrs = true;
	KUNIT_EXPECT_STREQ(test, ask(rig, cookie, RDG_ACCESS_READ, 0, 8), "DENY2");
	KUNIT_EXPECT_EQ(test, rig_count(rig, leases_denied), 2);
	/* Neither holds the region, although neither is back. */
	KUNIT_EXPECT_EQ(test, rig_free(rig, 1, cookie), 0);
}

static void a_use_once_region_serves_one_operation_and_its_replay(struct kunit *test)
{
	struct rig *rig = test->priv;
	struct rdg_record rec = {
		.type = RDG_REC_LEASE_REQ,
		.lease_req = {
			.cookie = region(rig, RDG_MR_READ | RDG_MR_USE_ONCE),
			.access = RDG_ACCESS_READ, .length = 8, .rest = 8, .op = 7,
		},
	};

	rig_put(rig, &rec);
	put_ask(rig, rec.lease_req.cookie, RDG_ACCESS_READ, 0, 8);
	KUNIT_EXPECT_STREQ(test, answers(rig), "LEASE DENY1");
	rig_connect(rig, 0);
	rig_put(rig, &rec);
	KUNIT_EXPECT_STREQ(test, answers(rig), "LEASE");

	rig_put(rig, &(struct rdg_record) {
		.type = RDG_REC_DATA, .flags = RDG_DATA_USED | RDG_DATA_SILENT,
		.data.cookie = rec.lease_req.cookie, .sport = RIG_SPORT, .dport = 1,
	});
	rig_put(rig, &rec);
	KUNIT_EXPECT_STREQ(test, answers(rig), "DENY1 G1");
	KUNIT_EXPECT_EQ(test, rig_count(rig, regions), 0);
	KUNIT_EXPECT_EQ(test, rig_recv(rig, 1), -EAGAIN);
}

/* The free must outlast each of these steps but the last. */
static bool return_the_lease_slowly(struct rig *rig)
{
	u64 *cookie = rig->priv;

	if (!*cookie)
		return rig_do_job(rig);
	KUNIT_EXPECT_STREQ(rig->test, ask(rig, *cookie, RDG_ACCESS_WRITE, 0, 8), "DENY1");
	give_back(rig, 2);
	*cookie = 0;
	return false;
}

static void a_free_waits_until_the_device_has_let_go(struct kunit *test)
{
	struct rig *rig = test->priv;
	u64 cookie = region(rig, RDG_MR_WRITE);

	KUNIT_EXPECT_STREQ(test, ask(rig, cookie, RDG_ACCESS_WRITE, 0, 8), "LEASE");
	rig->priv = &cookie;
	rig_meanwhile(rig, return_the_lease_slowly);
	KUNIT_EXPECT_EQ(test, rig_free(rig, 1, cookie), 0);
	KUNIT_EXPECT_EQ(test, rig_exposures(rig->link), 0);
	KUNIT_EXPECT_EQ(test, rig_count(rig, pinned_pages), 0);
}

static bool keep_the_lease(struct rig *rig)
{
	rig_wait(rig, rig->cfg.dead_timeout_ms);
	KUNIT_EXPECT_EQ(rig->test, rig_ended(rig, LEASE_TIMEOUT), 0);
	rig_wait(rig, rig->cfg.heartbeat_ms);
	return true;
}

static void a_close_outlasts_no_peer_that_keeps_a_lease(struct kunit *test)
{
	struct rig *rig = test->priv;
	u64 cookie = region(rig, RDG_MR_READ);

	KUNIT_EXPECT_STREQ(test, ask(rig, cookie, RDG_ACCESS_READ, 0, 8), "LEASE");
	rig_meanwhile(rig, keep_the_lease);
	rig_close(rig, 1);
	KUNIT_EXPECT_EQ(test, rig_ended(rig, LEASE_TIMEOUT), 1);
}

static bool trickle_leases_back(struct rig *rig)
{
	struct rdg_record one = { .type = RDG_REC_RETURN, .lease_return.count = 1 };

	rig_wait(rig, rig->cfg.dead_timeout_ms - rig->cfg.heartbeat_ms);
	rig_put(rig, &one);
	rig_deliver(rig, RDG_CLOSE_NONE);
	rig_do_jobs(rig);
	rig_wait(rig, 2 * rig->cfg.heartbeat_ms + 10);
	return true;
}

static void nor_one_that_gives_its_leases_back_slowly(struct kunit *test)
{
	struct rig *rig = test->priv;
	u64 cookie = region(rig, RDG_MR_READ);

	for (int i = 0; i < 3; i++)
		KUNIT_EXPECT_STREQ(test, ask(rig, cookie, RDG_ACCESS_READ, 0, 8), "LEASE");
	rig_meanwhile(rig, trickle_leases_back);
	rig_close(rig, 1);
	KUNIT_EXPECT_EQ(test, rig_ended(rig, LEASE_TIMEOUT), 1);
}

static void answers_wait_for_invalidations(struct kunit *test)
{
	struct rig *rig = test->priv;
	u64 cookie = region(rig, RDG_MR_READ);
	int i;

	for (i = 0; i < RDG_SLICES; i++)
		put_ask(rig, cookie, RDG_ACCESS_READ, i, 1);
	answers(rig);
	give_back(rig, RDG_SLICES);

	/* Answering now would let us ask for a third set while the first has its slots. */
	put_ask(rig, 0, RDG_ACCESS_READ, 0, 1);
	rig_deliver(rig, RDG_CLOSE_NONE);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "");
	rig_do_job(rig);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "DENY1");
}

static void too_many_asks_or_returns_end_the_link(struct kunit *test)
{
	struct rig *rig = test->priv;
	u64 cookie = region(rig, RDG_MR_READ);
	int i;

	for (i = 0; i <= RDG_SLICES; i++)
		put_ask(rig, cookie, RDG_ACCESS_READ, 0, 1);
	rig_deliver(rig, RDG_CLOSE_NONE);

	rig_connect(rig, 0);
	give_back(rig, 1);

	/* It was asked for, but not yet answered. */
	rig_connect(rig, 0);
	put_ask(rig, cookie, RDG_ACCESS_READ, 0, 1);
	give_back(rig, 1);

	rig->errors = 3;
	KUNIT_EXPECT_EQ(test, rig_ended(rig, PROTOCOL), 3);
	KUNIT_EXPECT_EQ(test, rig_free(rig, 1, cookie), 0);
}

static void a_failed_invalidation_ends_the_link(struct kunit *test)
{
	struct rig *rig = test->priv;
	u64 cookie = region(rig, RDG_MR_READ);

	KUNIT_EXPECT_STREQ(test, ask(rig, cookie, RDG_ACCESS_READ, 0, 8), "LEASE");
	rig->broken = true;
	rig->errors = 1;
	give_back(rig, 1);
	KUNIT_EXPECT_EQ(test, rig->peer->reason, RDG_REASON_QP_ERROR);
	KUNIT_EXPECT_EQ(test, rig_free(rig, 1, cookie), 0);
}

static struct kunit_case rdg_leases_cases[] = {
	KUNIT_CASE(a_lease_exposes_the_bytes_asked_for_until_it_is_back),
	KUNIT_CASE(what_a_region_does_not_allow_is_denied),
	KUNIT_CASE(a_denial_does_not_overtake_a_lease),
	KUNIT_CASE(what_the_device_cannot_do_is_denied),
	KUNIT_CASE(a_use_once_region_serves_one_operation_and_its_replay),
	KUNIT_CASE(a_free_waits_until_the_device_has_let_go),
	KUNIT_CASE(a_close_outlasts_no_peer_that_keeps_a_lease),
	KUNIT_CASE(nor_one_that_gives_its_leases_back_slowly),
	KUNIT_CASE(answers_wait_for_invalidations),
	KUNIT_CASE(too_many_asks_or_returns_end_the_link),
	KUNIT_CASE(a_failed_invalidation_ends_the_link),
	{}
};

RIG_SUITE(rdg_leases);
