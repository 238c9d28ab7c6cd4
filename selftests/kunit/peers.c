// SPDX-License-Identifier: GPL-2.0
/* A peer's limits, the failures of its links, and what sockets hear of them. */

#include "rig.h"

#define OTHER_NODE	(RIG_REMOTE + 1)

static int send_to(struct rig *rig, u32 to)
{
	return rig_sendmsg(rig, &(struct rig_send) { .sport = 1, .dport = 7, .to = to });
}

static void fail_link(struct rig *rig, enum rdg_reason reason)
{
	rdg_link_failed(&rig->link->base, reason);
	rig_run(rig);
}

static void a_failed_post_ends_the_link_and_loses_nothing(struct kunit *test)
{
	struct rig *rig = test->priv;

	rig->broken = true;
	rig->errors = 1;
	rig_send(rig, 1, 7, 0);
	KUNIT_EXPECT_EQ(test, rig->peer->reason, RDG_REASON_QP_ERROR);
	rig->broken = false;
	rig_connect(rig, 0);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "D1>7");
}

static void an_attempt_that_finds_no_memory_is_repeated(struct kunit *test)
{
	struct rig *rig = test->priv;

	rig_drop_link(rig);
	rig->no_links = true;
	rig_pass(rig, 100);
	KUNIT_EXPECT_EQ(test, rig->peer->reason, RDG_REASON_NO_MEMORY);
	rig->no_links = false;
	rig_pass(rig, rig->cfg.backoff_max_ms);
	KUNIT_EXPECT_NOT_NULL(test, rig->link);
}

static void links_that_are_slow_to_go_hold_back_new_attempts(struct kunit *test)
{
	struct rig *rig = test->priv;

	rig->slow_release = true;
	rig_drop_link(rig);
	rig_pass(rig, 60000);
	KUNIT_EXPECT_EQ(test, list_count_nodes(&rig->links), 16);
	KUNIT_EXPECT_GT(test, rig_count(rig, connects_deferred), 0);
	rig->slow_release = false;
	rig_pass(rig, rig->cfg.backoff_max_ms);
	KUNIT_EXPECT_NOT_NULL(test, rig->link);
}

static void no_more_than_a_window_goes_unacked(struct kunit *test)
{
	struct rig *rig = test->priv;
	int i, size = SZ_16M;

	rig_option(rig, 1, SOL_SOCKET, SO_SNDBUFFORCE, &size, sizeof(size));
	rig->room = 0;
	for (i = 0; i <= RDG_WINDOW; i++)
		rig_send(rig, 1, 7, 0);
	rig_grant(rig, 7, SZ_1G);
	rig_flush(rig);
	KUNIT_EXPECT_EQ(test, rig->peer->tx.next, RDG_WINDOW);
	KUNIT_EXPECT_TRUE(test, rig->last.flags & RDG_FRAME_ACK_NOW);
	rig_ack(rig, 1);
	KUNIT_EXPECT_EQ(test, rig->peer->tx.next, RDG_WINDOW + 1);
}

static void at_the_limit_only_a_dormant_peer_makes_way(struct kunit *test)
{
	struct rig *rig = test->priv;

	rig->rn->cfg.max_peers = 1;
	rig_drop_link(rig);
	KUNIT_EXPECT_EQ(test, send_to(rig, OTHER_NODE), -ENOBUFS);
	sim_skip(2 * rdg_cfg_jiffies(rig->rn, idle_timeout));
	rig_run(rig);
	KUNIT_EXPECT_EQ(test, send_to(rig, OTHER_NODE), 0);
	KUNIT_EXPECT_EQ(test, rig_count(rig, peers_evicted), 1);
}

static void unread_events_of_one_peer_fold_into_one_notice(struct kunit *test)
{
	struct rig *rig = test->priv;
	struct rdg_peer_event event;

	rig_run(rig);
	rig_set(rig, 1, RDG_PEER_EVENTS, 1);
	fail_link(rig, RDG_REASON_SILENT);
	rig->hello.node = 2;
	rig->hello.epoch = 0;
	rig_connect(rig, 0);
	rig_run(rig);

	KUNIT_EXPECT_EQ(test, rig_notice(rig, 1, &event, sizeof(event)), RDG_PEER_EVENT);
	KUNIT_EXPECT_EQ(test, event.events,
			RDG_PEER_WENT_DOWN | RDG_PEER_CAME_UP | RDG_PEER_RESTARTED);
	KUNIT_EXPECT_EQ(test, event.node, 2);
	KUNIT_EXPECT_TRUE(test, event.up);
	KUNIT_EXPECT_EQ(test, rig_notice(rig, 1, &event, sizeof(event)), -EAGAIN);
}

static void events_of_too_many_peers_mark_an_overflow(struct kunit *test)
{
	struct rig *rig = test->priv;
	struct rdg_peer_event event;
	struct msghdr no_room = {};
	int i;

	rig_run(rig);
	rig_set(rig, 1, RDG_PEER_EVENTS, 1);
	for (i = 0; i < 3; i++) {
		rig->rn->cfg.max_peers = RIG_PLENTY;
		KUNIT_ASSERT_EQ(test, send_to(rig, OTHER_NODE + i), 0);
		rig_run(rig);
		rig->rn->cfg.max_peers = 2;
		fail_link(rig, RDG_REASON_NO_ROUTE);
	}

	/* A call that cannot take the notice leaves it for the next. */
	KUNIT_EXPECT_EQ(test, kernel_recvmsg(rig->sockets[0], &no_room, NULL, 0, 0, MSG_ERRQUEUE),
			-EMSGSIZE);
	KUNIT_EXPECT_EQ(test, rig_count(rig, peer_events_overflow), 1);
	for (i = 0; i < 2; i++) {
		KUNIT_EXPECT_EQ(test, rig_notice(rig, 1, &event, sizeof(event)), RDG_PEER_EVENT);
		KUNIT_EXPECT_EQ(test, event.events,
				RDG_PEER_WENT_DOWN | (i ? RDG_PEER_OVERFLOW : 0));
	}
}

static struct kunit_case rdg_peers_cases[] = {
	KUNIT_CASE(a_failed_post_ends_the_link_and_loses_nothing),
	KUNIT_CASE(an_attempt_that_finds_no_memory_is_repeated),
	KUNIT_CASE(links_that_are_slow_to_go_hold_back_new_attempts),
	KUNIT_CASE(no_more_than_a_window_goes_unacked),
	KUNIT_CASE(at_the_limit_only_a_dormant_peer_makes_way),
	KUNIT_CASE(unread_events_of_one_peer_fold_into_one_notice),
	KUNIT_CASE(events_of_too_many_peers_mark_an_overflow),
	{}
};

RIG_SUITE(rdg_peers);
