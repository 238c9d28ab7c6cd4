// SPDX-License-Identifier: GPL-2.0
/* What a busy link does in batches, what an idle one does at once, and buffers that follow them. */

#include "rig.h"
#include "sock/internal.h"

static void a_lone_frame_does_not_stay_in_flight(struct kunit *test)
{
	struct rig *rig = test->priv;
	int i;

	rig->finishes_lone = true;
	rig_send(rig, 1, 7, 10);
	KUNIT_EXPECT_EQ(test, rig_count(rig, tx_frames_lone), 1);

	/* Until that is acked the link is not idle, so datagrams gather as ever. */
	for (i = 0; i < 4; i++)
		rig_send(rig, 1, 7, 10);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "D1>7 | D1>7 | D1>7");
	rig_flush(rig);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "D1>7 D1>7");
	KUNIT_EXPECT_EQ(test, rig_count(rig, tx_frames_lone), 1);
}

static void one_ack_settles_runs_of_two_sockets(struct kunit *test)
{
	struct rig *rig = test->priv;
	int i;

	rig_send(rig, 1, 7, 0);
	rig_grant(rig, 7, SZ_1M);
	for (i = 1; i < 60; i++) {
		rig_send(rig, i == 40 ? 2 : 1, 7, i % 9 ? 10 : 3000);
		rig_flush(rig);
	}
	rig_ack(rig, 59);
	KUNIT_EXPECT_EQ(test, rig_count(rig, tx_delivered), 59);
	KUNIT_EXPECT_EQ(test, rig->peer->tx.cost, rdg_cost(10));
	KUNIT_EXPECT_EQ(test, rdg_sndbuf_cost(rdg_sk(rig->sockets[0]->sk)->ep), rdg_cost(10));
	KUNIT_EXPECT_EQ(test, rdg_sndbuf_cost(rdg_sk(rig->sockets[1]->sk)->ep), 0);
}

static void count_wake_up(struct sock *sk)
{
	++*(int *)sk->sk_user_data;
}

static void a_frame_wakes_a_reader_once(struct kunit *test)
{
	struct rig *rig = test->priv;
	struct sock *sk = rig->sockets[0]->sk;
	int *wake_ups = rig_alloc(test, sizeof(*wake_ups));
	int frame, i;

	sk->sk_user_data = wake_ups;
	sk->sk_data_ready = count_wake_up;
	for (frame = 1; frame <= 2; frame++) {
		for (i = 0; i < 5; i++)
			rig_record(rig, RDG_REC_DATA, 1, 0, 10);
		rig_deliver(rig, RDG_CLOSE_NONE);
		KUNIT_EXPECT_EQ(test, *wake_ups, frame);
	}
	KUNIT_EXPECT_EQ(test, rig_count(rig, rx_datagrams), 10);
}

/* Grant the credit for one more datagram of @len, and let that leave. */
static void let_one_leave(struct rig *rig, u32 len)
{
	const struct rdg_tx_flow *flow = xa_load(&rig->peer->tx.flows, 7);

	rig_grant(rig, 7, flow->used + rdg_cost(len));
	rig_flush(rig);
	rig_sent(rig);
}

/* Fill port 1's send buffer, and then ack all that it holds. Return: the buffer's size. */
static int refill(struct rig *rig, bool reader_keeps_up)
{
	const struct rig_send send = { .sport = 1, .dport = 7, .len = 8000 };
	const struct rdg_peer_tx *tx = &rig->peer->tx;

	while (!rig_sendmsg(rig, &send))
		if (reader_keeps_up)
			let_one_leave(rig, send.len);
	while (tx->cost) {
		rig->reply.ack = tx->next;
		rig->reply.credits = 4;
		let_one_leave(rig, send.len);
	}
	return rig->sockets[0]->sk->sk_sndbuf;
}

static void a_send_buffer_grows_only_while_it_is_the_limit(struct kunit *test)
{
	struct rig *rig = test->priv;
	int i, size = 40000;

	rig->sockets[0]->sk->sk_sndbuf = size;
	rig->rn->cfg.max_auto_buffer = 3 * size;
	for (i = 0; i < 5; i++)
		KUNIT_EXPECT_EQ(test, refill(rig, false), size);
	for (i = 0; i < 3; i++)
		KUNIT_EXPECT_EQ(test, refill(rig, true), size);
	KUNIT_EXPECT_EQ(test, refill(rig, true), 2 * size);
	KUNIT_EXPECT_EQ(test, refill(rig, true), 3 * size);
	KUNIT_EXPECT_EQ(test, refill(rig, true), 3 * size);
	KUNIT_EXPECT_LT(test, refill(rig, false), 3 * size);

	size = 30000;
	KUNIT_ASSERT_EQ(test, rig_option(rig, 1, SOL_SOCKET, SO_SNDBUF, &size, sizeof(size)), 0);
	KUNIT_EXPECT_EQ(test, refill(rig, true), 2 * size);
}

static struct kunit_case rdg_batches_cases[] = {
	KUNIT_CASE(a_lone_frame_does_not_stay_in_flight),
	KUNIT_CASE(one_ack_settles_runs_of_two_sockets),
	KUNIT_CASE(a_frame_wakes_a_reader_once),
	KUNIT_CASE(a_send_buffer_grows_only_while_it_is_the_limit),
	{}
};

RIG_SUITE(rdg_batches);
