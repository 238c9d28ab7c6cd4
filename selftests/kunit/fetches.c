// SPDX-License-Identifier: GPL-2.0
/* Reads whose bytes come in frames, at both ends. */

#include "rig.h"

#define AT	4000U
#define LEN	9000U

static struct rig *connect_with_fetches(struct kunit *test)
{
	struct rig *rig = test->priv;

	rig->hello.features = RDG_FEATURE_FETCH;
	rig_connect(rig, 0);
	return rig;
}

static void start(struct rig *rig, u32 bytes, bool silent)
{
	KUNIT_ASSERT_EQ(rig->test, rig_sendmsg(rig, &(struct rig_send) {
		.sport = 1, .dport = 7, .access = RDG_ACCESS_READ, .cookie = 1, .offset = AT,
		.bytes = bytes, .silent = silent,
	}), 0);
}

static void put_bytes(struct rig *rig, u32 from, u32 len, u8 flags)
{
	rig_put(rig, &(struct rdg_record) {
		.type = RDG_REC_BYTES, .payload = rig->pattern + from, .len = len,
		.bytes.flags = flags,
	});
}

static const char *bytes(struct rig *rig, u32 from, u32 len, u8 flags)
{
	put_bytes(rig, from, len, flags);
	rig_deliver(rig, RDG_CLOSE_NONE);
	return rig_sent(rig);
}

static int status(struct rig *rig)
{
	rig_run(rig);
	return rig_status(rig, 1, NULL);
}

static void __user *memory(struct rig *rig, u32 offset)
{
	return (void __user *)rig->user + PAGE_SIZE + offset;
}

/* Do @len bytes of the memory have the pattern, and the bytes around them nothing? */
static bool holds_pattern(struct rig *rig, u32 len)
{
	KUNIT_ASSERT_EQ(rig->test, copy_from_user(rig->received, memory(rig, AT - 1), len + 2), 0);
	return !rig->received[0] && !memcmp(rig->received + 1, rig->pattern, len) &&
	       !rig->received[len + 1];
}

static void a_silent_read_takes_one_round_trip(struct kunit *test)
{
	struct rig *rig = connect_with_fetches(test);

	rig->piece_size = 777;
	start(rig, LEN, true);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "FETCH4000+9000");
	KUNIT_EXPECT_STREQ(test, bytes(rig, 0, 5000, 0), "");
	KUNIT_EXPECT_EQ(test, status(rig), -EAGAIN);
	bytes(rig, 5000, LEN - 5000, 0);
	KUNIT_EXPECT_EQ(test, status(rig), RDS_RDMA_SUCCESS);
	KUNIT_EXPECT_TRUE(test, holds_pattern(rig, LEN));
	KUNIT_EXPECT_FALSE(test, rig_do_job(rig));

	/* The buffer is dirty now, so the next status needs no work item. */
	start(rig, LEN, true);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "RETURN1/1 FETCH4000+9000");
	bytes(rig, 0, LEN, 0);
	KUNIT_EXPECT_EQ(test, rig_status(rig, 1, NULL), RDS_RDMA_SUCCESS);
	KUNIT_EXPECT_EQ(test, rig->peer->tx.next, 0);
}

static void the_datagram_follows_the_bytes_and_outlives_the_status(struct kunit *test)
{
	struct rig *rig = connect_with_fetches(test);

	start(rig, 8, false);
	KUNIT_EXPECT_STREQ(test, bytes(rig, 0, 8, 0), "FETCH4000+8 | RETURN1/1 D1>7");
	KUNIT_EXPECT_EQ(test, status(rig), RDS_RDMA_SUCCESS);
	rig_connect(rig, 0);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "D1>7");
	rig_ack(rig, 1);
	KUNIT_EXPECT_EQ(test, status(rig), -EAGAIN);
}

static void a_region_for_one_use_is_gone_by_the_status(struct kunit *test)
{
	struct rig *rig = connect_with_fetches(test);

	start(rig, 8, true);
	KUNIT_EXPECT_STREQ(test, bytes(rig, 0, 8, RDG_BYTES_USE_ONCE),
			   "FETCH4000+8 | RETURN1/1 D1>7");
	KUNIT_EXPECT_EQ(test, status(rig), -EAGAIN);
	rig_ack(rig, 1);
	KUNIT_EXPECT_EQ(test, status(rig), RDS_RDMA_SUCCESS);
}

static void the_status_waits_for_earlier_datagrams(struct kunit *test)
{
	struct rig *rig = connect_with_fetches(test);

	rig_send(rig, 1, 7, 0);
	start(rig, 8, true);
	KUNIT_EXPECT_STREQ(test, bytes(rig, 0, 8, 0), "D1>7 | FETCH4000+8 | RETURN1/1 D1>7");
	rig_ack(rig, 1);
	KUNIT_EXPECT_EQ(test, status(rig), -EAGAIN);
	rig_ack(rig, 2);
	KUNIT_EXPECT_EQ(test, status(rig), RDS_RDMA_SUCCESS);

	/* An ack in the frame of the bytes is soon enough. */
	rig_flush(rig);
	rig_send(rig, 1, 7, 0);
	start(rig, 8, true);
	rig->reply.ack = 3;
	bytes(rig, 0, 8, 0);
	KUNIT_EXPECT_EQ(test, status(rig), RDS_RDMA_SUCCESS);
}

static void a_fetch_does_not_overtake_a_lease(struct kunit *test)
{
	struct rig *rig = connect_with_fetches(test);

	start(rig, SZ_16K + 1, true);
	start(rig, 8, true);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "READ4000+16385 | READ4000+8");
}

static void a_fetch_is_begun_again_on_the_next_link(struct kunit *test)
{
	struct rig *rig = connect_with_fetches(test);

	start(rig, LEN, true);
	bytes(rig, 1, 5000, 0);
	rig_connect(rig, 0);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "FETCH4000+9000");
	bytes(rig, 0, LEN, 0);
	KUNIT_EXPECT_EQ(test, status(rig), RDS_RDMA_SUCCESS);
	KUNIT_EXPECT_TRUE(test, holds_pattern(rig, LEN));
}

static void bytes_after_a_cancel_touch_nothing(struct kunit *test)
{
	struct rig *rig = connect_with_fetches(test);

	start(rig, LEN, true);
	bytes(rig, 0, 100, 0);
	rig_cancel(rig, 1);
	KUNIT_EXPECT_EQ(test, status(rig), RDS_RDMA_CANCELED);
	bytes(rig, 100, LEN - 100, 0);
	KUNIT_EXPECT_TRUE(test, holds_pattern(rig, 100));
}

static void wrong_answers_end_the_link(struct kunit *test)
{
	struct rig *rig = connect_with_fetches(test);

	bytes(rig, 0, 8, 0);
	rig_connect(rig, 0);
	start(rig, 8, true);
	bytes(rig, 0, 9, 0);
	KUNIT_EXPECT_TRUE(test, holds_pattern(rig, 0));
	rig_connect(rig, 0);
	rig_put(rig, &(struct rdg_record) { .type = RDG_REC_LEASE });
	rig_deliver(rig, RDG_CLOSE_NONE);
	rig_connect(rig, 0);
	put_bytes(rig, 0, 4, 0);
	rig_put(rig, &(struct rdg_record) {
		.type = RDG_REC_LEASE, .lease.denial = RDG_DENY_COOKIE,
	});
	rig_deliver(rig, RDG_CLOSE_NONE);

	/* On this link the read asks for a lease. */
	rig->hello.features = 0;
	rig_connect(rig, 0);
	bytes(rig, 0, 8, 0);
	rig->errors = 5;
	KUNIT_EXPECT_EQ(test, rig_ended(rig, PROTOCOL), 5);
}

static u64 region_with_pattern(struct rig *rig, u32 flags)
{
	KUNIT_ASSERT_EQ(rig->test, copy_to_user(memory(rig, AT), rig->pattern, RIG_PAYLOAD_MAX), 0);
	return rig_region(rig, 1, AT, RIG_PAYLOAD_MAX, flags, 0);
}

static void put_fetch(struct rig *rig, u64 cookie, u32 len)
{
	rig_put(rig, &(struct rdg_record) {
		.type = RDG_REC_FETCH,
		.lease_req = {
			.cookie = cookie, .access = RDG_ACCESS_READ, .length = len, .rest = len,
		},
	});
}

static const char *answers(struct rig *rig)
{
	rig_deliver(rig, RDG_CLOSE_NONE);
	return rig_sent(rig);
}

static void the_owner_sends_the_bytes_whatever_a_frame_holds(struct kunit *test)
{
	struct rig *rig = test->priv;
	u64 cookie = region_with_pattern(rig, RDG_MR_READ);

	for (rig->max_vecs = 1; rig->max_vecs <= RDG_FRAME_VECS; rig->max_vecs++) {
		connect_with_fetches(test);
		rig->payload_len = 0;
		put_fetch(rig, cookie, RIG_PAYLOAD_MAX);
		answers(rig);
		KUNIT_ASSERT_EQ(test, rig->payload_len, RIG_PAYLOAD_MAX);
		KUNIT_EXPECT_MEMEQ(test, rig->payload, rig->pattern, RIG_PAYLOAD_MAX);
		KUNIT_EXPECT_FALSE(test, rig_do_job(rig));
	}
	/* Nothing has been returned, and nothing holds the region. */
	KUNIT_EXPECT_EQ(test, rig_free(rig, 1, cookie), 0);
}

static void the_owner_checks_a_fetch_and_answers_in_turn(struct kunit *test)
{
	struct rig *rig = connect_with_fetches(test);

	put_fetch(rig, region_with_pattern(rig, RDG_MR_READ | RDG_MR_USE_ONCE), 8);
	put_fetch(rig, region_with_pattern(rig, RDG_MR_WRITE), 8);
	put_fetch(rig, region_with_pattern(rig, RDG_MR_READ), RIG_PAYLOAD_MAX + 1);
	put_fetch(rig, region_with_pattern(rig, RDG_MR_READ), 9);
	KUNIT_EXPECT_STREQ(test, answers(rig), "BYTES8! DENY1 DENY1 BYTES9");

	rig->hello.features = 0;
	rig_connect(rig, 0);
	put_fetch(rig, 1, 8);
	answers(rig);
	rig->errors = 1;
	KUNIT_EXPECT_EQ(test, rig_ended(rig, PROTOCOL), 1);
}

static void datagrams_do_not_wait_for_a_long_answer(struct kunit *test)
{
	struct rig *rig = connect_with_fetches(test);

	rig->room = 0;
	rig_send(rig, 1, 7, 1000);
	put_fetch(rig, region_with_pattern(rig, RDG_MR_READ), 2 * RIG_FRAME_SIZE);
	answers(rig);
	rig_flush(rig);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "BYTES16359 | D1>7 BYTES15351 | BYTES1058");
}

static void answers_keep_to_the_limit_on_bytes_in_flight(struct kunit *test)
{
	struct rig *rig = connect_with_fetches(test);

	rig->rn->cfg.inflight_bytes = SZ_4K;
	put_fetch(rig, region_with_pattern(rig, RDG_MR_READ), RIG_FRAME_SIZE);
	KUNIT_EXPECT_STREQ(test, answers(rig), "BYTES16359");
	rig_flush(rig);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "BYTES25");
}

static void a_large_datagram_keeps_its_pages_after_its_read(struct kunit *test)
{
	struct rig *rig = connect_with_fetches(test);
	const struct rdg_msg *msg;

	KUNIT_ASSERT_EQ(test, rig_sendmsg(rig, &(struct rig_send) {
		.sport = 1, .dport = 7, .len = 3000, .access = RDG_ACCESS_READ, .cookie = 1,
		.offset = AT, .bytes = LEN,
	}), 0);
	bytes(rig, 0, LEN, 0);
	KUNIT_EXPECT_EQ(test, status(rig), RDS_RDMA_SUCCESS);
	KUNIT_ASSERT_FALSE(test, list_empty(&rig->peer->tx.unacked));
	msg = list_first_entry(&rig->peer->tx.unacked, struct rdg_msg, num.node);
	KUNIT_EXPECT_EQ(test, msg->nr_vecs, 1);
	KUNIT_EXPECT_MEMEQ(test, rig->payload, rig->pattern, 3000);
}

static struct kunit_case rdg_fetches_cases[] = {
	KUNIT_CASE(a_silent_read_takes_one_round_trip),
	KUNIT_CASE(the_datagram_follows_the_bytes_and_outlives_the_status),
	KUNIT_CASE(a_region_for_one_use_is_gone_by_the_status),
	KUNIT_CASE(the_status_waits_for_earlier_datagrams),
	KUNIT_CASE(a_fetch_does_not_overtake_a_lease),
	KUNIT_CASE(a_fetch_is_begun_again_on_the_next_link),
	KUNIT_CASE(bytes_after_a_cancel_touch_nothing),
	KUNIT_CASE(wrong_answers_end_the_link),
	KUNIT_CASE(the_owner_sends_the_bytes_whatever_a_frame_holds),
	KUNIT_CASE(the_owner_checks_a_fetch_and_answers_in_turn),
	KUNIT_CASE(datagrams_do_not_wait_for_a_long_answer),
	KUNIT_CASE(answers_keep_to_the_limit_on_bytes_in_flight),
	KUNIT_CASE(a_large_datagram_keeps_its_pages_after_its_read),
	{}
};

RIG_SUITE(rdg_fetches);
