// SPDX-License-Identifier: GPL-2.0
/* Reservations, where they cross each other or stall; and what one node may take of the peers. */

#include "rig.h"

#define LARGE	30000

static struct rig *rig_with_reservations(struct kunit *test)
{
	struct rig *rig = test->priv;

	rig->hello.features = RDG_FEATURE_RESERVE;
	rig_connect(rig, 0);
	return rig;
}

static void rig_reserve(struct rig *rig, u8 type, u16 dport, u32 id, u32 len)
{
	rig_put(rig, &(struct rdg_record) {
		.type = type, .dport = dport, .reserve = { id, len, RIG_SPORT },
	});
	rig_deliver(rig, RDG_CLOSE_NONE);
	rig_flush(rig);
}

static void only_what_exceeds_the_credit_reserves(struct kunit *test)
{
	struct rig *rig = rig_with_reservations(test);

	rig_send(rig, 1, 7, SZ_16K);
	rig_send(rig, 1, 8, SZ_16K + 1);
	rig_flush(rig);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "F1>7 | L7 | RESERVE1>8#1");

	/* It costs no credit, so the next one can follow. */
	rig_send(rig, 1, 8, 1);
	rig_reserve(rig, RDG_REC_ADMIT, 8, 1, 0);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "F1>8 | L8 | D1>8");
}

static void an_admit_may_cross_a_withdrawal(struct kunit *test)
{
	struct rig *rig = rig_with_reservations(test);

	rig_send(rig, 1, 7, LARGE);
	rig_send(rig, 2, 7, LARGE);
	rig_cancel(rig, 1);
	rig_reserve(rig, RDG_REC_ADMIT, 7, 1, 0);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "RESERVE1>7#1 | RESERVE0>7#2 RESERVE2>7#3");
	rig_reserve(rig, RDG_REC_ADMIT, 7, 3, 0);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "F2>7 | L7");

	/* A reservation ends with its link. */
	rig_connect(rig, 0);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "RESERVE2>7#4");
}

static void a_large_datagram_without_room_ends_the_link(struct kunit *test)
{
	struct rig *rig = rig_with_reservations(test);

	rig->errors = 2;
	rig_record(rig, RDG_REC_FIRST, 1, LARGE, 2000);
	rig_deliver(rig, RDG_CLOSE_NONE);
	rig_connect(rig, 0);
	rig_reserve(rig, RDG_REC_RESERVE, 1, 5, LARGE);
	rig_record(rig, RDG_REC_FIRST, 1, LARGE + 1, 2000);
	rig_deliver(rig, RDG_CLOSE_NONE);
	KUNIT_EXPECT_EQ(test, rig_ended(rig, PROTOCOL), 2);
}

static void a_stall_is_no_fault_while_nobody_waits(struct kunit *test)
{
	struct rig *rig = rig_with_reservations(test);

	rig_reserve(rig, RDG_REC_RESERVE, 1, 5, RDG_MAX_DATAGRAM);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "ADMIT1#5 G1");
	rig_record(rig, RDG_REC_FIRST, 1, RDG_MAX_DATAGRAM, 2000);
	rig_deliver(rig, RDG_CLOSE_NONE);
	rig_wait(rig, 20000);
	KUNIT_EXPECT_EQ(test, rig_ended(rig, STALLED), 0);
}

/* Keep the link busy with datagrams for port 2. */
static void carry_others(struct rig *rig, unsigned int seconds)
{
	unsigned int i;

	for (i = 0; i < 10 * seconds && rdg_peer_is_up(rig->peer); i++) {
		rig_record(rig, RDG_REC_DATA, 2, 0, SZ_4K);
		rig_deliver(rig, RDG_CLOSE_NONE);
		KUNIT_ASSERT_EQ(rig->test, rig_recv(rig, 2), SZ_4K);
		rig_wait(rig, 100);
	}
}

static void a_busy_link_has_longer_before_it_counts_as_stalled(struct kunit *test)
{
	struct rig *rig = rig_with_reservations(test);
	struct rig_link *busy = rig->link;

	rig->rn->cfg.dead_timeout_ms = 600000;
	rig_reserve(rig, RDG_REC_RESERVE, 1, 5, RDG_MAX_DATAGRAM);
	KUNIT_ASSERT_EQ(test, rig_knock_on_lane(rig, RIG_REMOTE, 1), 0);
	rig_confirm(rig);
	rig_reserve(rig, RDG_REC_RESERVE, 1, 1, RDG_MAX_DATAGRAM);
	KUNIT_ASSERT_EQ(test, rig_count(rig, rx_reservation_waits), 1);

	rig_link_adopt(rig, busy);
	carry_others(rig, 25);
	KUNIT_EXPECT_EQ(test, rig_ended(rig, STALLED), 0);
	carry_others(rig, 10);
	KUNIT_EXPECT_EQ(test, rig_ended(rig, STALLED), 1);
}

static void only_a_lane_makes_way_for_a_lane(struct kunit *test)
{
	struct rig *rig = test->priv;
	int lane;

	rig->rn->cfg.max_peers = 64;
	rig_drop_link(rig);
	sim_skip(2 * rdg_cfg_jiffies(rig->rn, idle_timeout));
	rig_run(rig);
	for (lane = 1; lane <= 24; lane++)
		KUNIT_ASSERT_EQ(test, rig_knock_on_lane(rig, RIG_REMOTE, lane), 0);
	KUNIT_EXPECT_EQ(test, rig_knock_on_lane(rig, RIG_REMOTE, lane), RDG_REJECT_LIMIT);
	KUNIT_EXPECT_EQ(test, rig_count(rig, peers_evicted), 0);

	rig_drop_link(rig);
	rig_run(rig);
	KUNIT_EXPECT_EQ(test, rig_knock_on_lane(rig, RIG_REMOTE, lane), 0);
	KUNIT_EXPECT_EQ(test, rig_count(rig, peers_evicted), 1);
	rig_connect(rig, 0);
	KUNIT_EXPECT_EQ(test, rig_count(rig, resumes), 1);
}

/* A node without reservations has credit for one datagram of any size in each epoch. */
static void restarts_cannot_fill_a_stopped_reader(struct kunit *test)
{
	struct rig *rig = test->priv;
	int epoch, left;

	for (epoch = 0; epoch < 3; epoch++) {
		rig->hello.epoch = 0;
		rig->hello.node++;
		rig_connect(rig, 0);
		for (left = RDG_MAX_DATAGRAM; left; left -= SZ_8K) {
			rig_record(rig, left == RDG_MAX_DATAGRAM ? RDG_REC_FIRST :
				   left == SZ_8K ? RDG_REC_LAST : RDG_REC_MORE, 1, left, SZ_8K);
			rig_deliver(rig, RDG_CLOSE_NONE);
		}
	}
	KUNIT_EXPECT_EQ(test, rig_count(rig, rx_datagrams), 2);
	KUNIT_EXPECT_EQ(test, rig_count(rig, rx_refused_overrun), 1);
}

static void a_socket_that_comes_after_the_admit_gets_nothing(struct kunit *test)
{
	struct rig *rig = rig_with_reservations(test);

	rig_close(rig, 2);
	rig_reserve(rig, RDG_REC_RESERVE, 2, 5, 4000);
	KUNIT_ASSERT_EQ(test, rig_open(rig, 2), 0);
	rig_record(rig, RDG_REC_DATA, 2, 0, 4000);
	rig_deliver(rig, RDG_CLOSE_NONE);
	KUNIT_EXPECT_EQ(test, rig_count(rig, rx_refused_no_port), 1);
}

static struct kunit_case rdg_sharing_cases[] = {
	KUNIT_CASE(only_what_exceeds_the_credit_reserves),
	KUNIT_CASE(an_admit_may_cross_a_withdrawal),
	KUNIT_CASE(a_large_datagram_without_room_ends_the_link),
	KUNIT_CASE(a_stall_is_no_fault_while_nobody_waits),
	KUNIT_CASE(a_busy_link_has_longer_before_it_counts_as_stalled),
	KUNIT_CASE(only_a_lane_makes_way_for_a_lane),
	KUNIT_CASE(restarts_cannot_fill_a_stopped_reader),
	KUNIT_CASE(a_socket_that_comes_after_the_admit_gets_nothing),
	{}
};

RIG_SUITE(rdg_sharing);
