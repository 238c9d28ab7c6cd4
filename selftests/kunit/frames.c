// SPDX-License-Identifier: GPL-2.0
/* What goes into a frame, and when. */

#include "rig.h"

static void datagrams_gather_behind_frames_in_flight(struct kunit *test)
{
	struct rig *rig = test->priv;
	int i;

	for (i = 0; i < 5; i++)
		rig_send(rig, 1, 7, 10);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "D1>7 | D1>7");
	rig_flush(rig);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "D1>7 D1>7 D1>7");
}

static void a_full_frame_does_not_wait(struct kunit *test)
{
	struct rig *rig = test->priv;
	int i;

	rig_send(rig, 1, 7, 0);
	rig_send(rig, 1, 7, 0);
	rig_grant(rig, 7, SZ_1M);
	for (i = 1; i < RIG_FRAME_SIZE / rdg_cost(RDG_MSG_SMALL); i++)
		rig_send(rig, 1, 7, RDG_MSG_SMALL);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "D1>7 | D1>7");
	rig_send(rig, 1, 7, RDG_MSG_SMALL);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "D1>7 D1>7 D1>7 D1>7");
}

static void flows_and_sockets_take_turns(struct kunit *test)
{
	struct rig *rig = test->priv;
	int i;

	rig->room = 0;
	for (i = 0; i < 3; i++)
		rig_send(rig, 1, 7, 10);
	rig_send(rig, 2, 7, 10);
	rig_send(rig, 1, 8, 10);
	rig_send(rig, 1, 8, 10);
	rig_flush(rig);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "D1>7 D1>8 D2>7 D1>8 D1>7 D1>7");
}

static void small_datagrams_pass_fragments(struct kunit *test)
{
	struct rig *rig = test->priv;

	rig->room = 1;
	rig_send(rig, 1, 7, 40000);
	rig_send(rig, 2, 8, 10);
	rig_flush(rig);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "F1>7 | D2>8 M7 | L7");
}

static void small_datagrams_do_not_starve_large_ones(struct kunit *test)
{
	struct rig *rig = test->priv;
	int i;

	rig->hello.frame_size = RDG_FRAME_MIN;
	rig_connect(rig, 0);
	rig->room = 0;
	rig_send(rig, 2, 8, 2000);
	for (i = 0; i < 4; i++)
		rig_send(rig, 1, 7, RDG_MSG_SMALL);
	rig_flush(rig);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "D1>7 D1>7 | D2>8 D1>7 | D1>7");
}

static void a_flow_without_credit_holds_up_no_other(struct kunit *test)
{
	struct rig *rig = test->priv;

	rig_send(rig, 1, 7, RDG_FLOW_CREDIT - RDG_DATAGRAM_OVERHEAD);
	rig_send(rig, 1, 7, 0);
	rig_send(rig, 1, 8, 0);
	rig_flush(rig);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "D1>7 | D1>8");

	/* One byte of credit begins a datagram of any cost. */
	rig_grant(rig, 7, RDG_FLOW_CREDIT + 1);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "D1>7");
}

static void the_last_link_credit_returns_credits(struct kunit *test)
{
	struct rig *rig = test->priv;
	int i;

	rig_request(rig, 0);
	rig_deliver(rig, RDG_CLOSE_NONE);
	for (i = 0; i < RDG_LINK_CREDITS + 1; i++) {
		rig_send(rig, 1, 7, 0);
		rig_flush(rig);
	}
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "D1>7 | D1>7 | D1>7");
	KUNIT_EXPECT_TRUE(test, rig->last.flags & RDG_FRAME_STARVED);

	rig_deliver(rig, RDG_CLOSE_NONE);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "D1>7 D1>7");
	KUNIT_EXPECT_EQ(test, rig->last.credits, 1);
}

static void two_link_credits_draw_no_frame(struct kunit *test)
{
	struct rig *rig = test->priv;

	rig_request(rig, 0);
	rig->frames = 0;
	rig_deliver(rig, RDG_CLOSE_NONE);
	rig_deliver(rig, RDG_CLOSE_NONE);
	KUNIT_EXPECT_EQ(test, rig->frames, 0);
	rig_deliver(rig, RDG_CLOSE_NONE);
	KUNIT_EXPECT_EQ(test, rig->frames, 1);
	KUNIT_EXPECT_EQ(test, rig->last.credits, 3);
}

static void payloads_survive_any_number_of_vectors(struct kunit *test)
{
	static const u32 sizes[] = { RDG_MSG_SMALL + 1, 8168, 8169, 16360, 16361, 36865, 65536 };
	static const u32 vecs[] = { 1, 2, RDG_FRAME_VECS };
	struct rig *rig = test->priv;
	int v, s;

	for (v = 0; v < ARRAY_SIZE(vecs); v++) {
		rig->max_vecs = vecs[v];
		rig_connect(rig, rig->reply.ack);
		for (s = 0; s < ARRAY_SIZE(sizes); s++) {
			rig->payload_len = 0;
			/* A new flow each time, for its credit. */
			rig_send(rig, 1, 100 * v + s + 1, sizes[s]);
			rig_flush(rig);
			KUNIT_ASSERT_EQ_MSG(test, rig->payload_len, sizes[s], "%u vecs", vecs[v]);
			KUNIT_EXPECT_EQ(test, memcmp(rig->payload, rig->pattern, sizes[s]), 0);
			rig_ack(rig, rig->reply.ack + 1);
		}
	}
}

static void a_withdrawn_fragment_is_aborted_and_refunded(struct kunit *test)
{
	struct rig *rig = test->priv;

	rig->room = 1;
	rig_send(rig, 1, 7, 40000);
	rig_send(rig, 2, 7, 10);
	rig_cancel(rig, 1);
	rig_flush(rig);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "F1>7 | A7 D2>7");
	KUNIT_EXPECT_EQ(test, rig_count(rig, failed_cancelled), 1);
	KUNIT_EXPECT_EQ(test, rig_count(rig, failed_fate_unknown), 0);
}

static void fragments_of_two_flows_interleave(struct kunit *test)
{
	struct rig *rig = test->priv;

	rig_record(rig, RDG_REC_FIRST, 1, 1025, 1024);
	rig_record(rig, RDG_REC_FIRST, 2, 5000, 1024);
	rig_record(rig, RDG_REC_LAST, 1, 0, 1);
	rig_record(rig, RDG_REC_ABORT, 2, 0, 0);
	rig_record(rig, RDG_REC_DATA, 2, 0, 3);
	rig_deliver(rig, RDG_CLOSE_NONE);
	KUNIT_EXPECT_EQ(test, rig_recv(rig, 1), 1025);
	KUNIT_EXPECT_EQ(test, rig_recv(rig, 2), 3);
	KUNIT_EXPECT_EQ(test, rig_recv(rig, 2), -EAGAIN);
	KUNIT_EXPECT_EQ(test, rig->last.ack, 2);
}

static void an_ack_stops_at_an_unsent_refusal(struct kunit *test)
{
	const u32 fit = (RDG_FRAME_MIN - sizeof(struct rdg_wire_frame)) /
			(sizeof(struct rdg_wire_record) + sizeof(struct rdg_wire_refuse));
	struct rig *rig = test->priv;
	int i;

	rig->hello.frame_size = RDG_FRAME_MIN;
	rig_connect(rig, 0);
	rig->room = 1;
	for (i = 0; i < fit + 5; i++)
		rig_record(rig, RDG_REC_DATA, 7, 0, 0);
	rig_deliver(rig, RDG_CLOSE_ASK);
	KUNIT_EXPECT_EQ(test, rig->last.ack, fit);
	KUNIT_EXPECT_EQ(test, rig->last.close, RDG_CLOSE_NONE);
	rig_flush(rig);
	KUNIT_EXPECT_EQ(test, rig->last.ack, fit + 5);
	KUNIT_EXPECT_EQ(test, rig->last.close, RDG_CLOSE_STAY);
}

static void numbers_pass_32_bits(struct kunit *test)
{
	struct rig *rig = test->priv;
	int i;

	rig->peer->tx.next = U32_MAX;
	rig->peer->tx.acked = U32_MAX;
	rig->peer->rx.next = U32_MAX;
	for (i = 1; i <= 2; i++) {
		rig_send(rig, 1, 7, 0);
		KUNIT_EXPECT_EQ(test, rig->last.seq, i == 1 ? U32_MAX : 0);
		rig_record(rig, RDG_REC_DATA, 1, 0, 0);
		rig_ack(rig, (u64)U32_MAX + i);
		KUNIT_EXPECT_EQ(test, rig->last.ack, (u64)U32_MAX + i);
	}
	KUNIT_EXPECT_EQ(test, rig_count(rig, tx_delivered), 2);
}

static struct kunit_case rdg_frames_cases[] = {
	KUNIT_CASE(datagrams_gather_behind_frames_in_flight),
	KUNIT_CASE(a_full_frame_does_not_wait),
	KUNIT_CASE(flows_and_sockets_take_turns),
	KUNIT_CASE(small_datagrams_pass_fragments),
	KUNIT_CASE(small_datagrams_do_not_starve_large_ones),
	KUNIT_CASE(a_flow_without_credit_holds_up_no_other),
	KUNIT_CASE(the_last_link_credit_returns_credits),
	KUNIT_CASE(two_link_credits_draw_no_frame),
	KUNIT_CASE(payloads_survive_any_number_of_vectors),
	KUNIT_CASE(a_withdrawn_fragment_is_aborted_and_refunded),
	KUNIT_CASE(fragments_of_two_flows_interleave),
	KUNIT_CASE(an_ack_stops_at_an_unsent_refusal),
	KUNIT_CASE(numbers_pass_32_bits),
	{}
};

RIG_SUITE(rdg_frames);
