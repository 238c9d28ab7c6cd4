// SPDX-License-Identifier: GPL-2.0
/* The choice between RDMA and TCP, in simulated time and with the default settings. */

#include "core/rules.h"
#include "rig.h"

#define BOTH	(BIT(RDG_RDMA_PREFERRED) | BIT(RDG_TCP_PREFERRED))
/* The longest that a first connection, or a move to TCP, may take. */
#define LIMIT_MS	3000
/* The first backoffs are over by then. */
#define SOON_MS		50

static void announce(struct rig *rig, u8 set, u8 target, enum rdg_close close)
{
	rig_put(rig, &(struct rdg_record) {
		.type = RDG_REC_CANDIDATES, .candidates = { set, target },
	});
	rig_deliver(rig, close);
}

/* Leave the peer up over RDMA, with TCP on at both ends. */
static struct rig *turn_tcp_on(struct kunit *test)
{
	struct rig *rig = test->priv;

	rig->rn->cfg.tcp = 1;
	rig->hello.features = RDG_FEATURE_CANDIDATES;
	rig_connect(rig, 0);
	KUNIT_ASSERT_STREQ(test, rig_sent(rig), "CANf>1");
	announce(rig, BOTH, 1, RDG_CLOSE_NONE);
	rig_run(rig);
	return rig;
}

static bool is_trying(struct rig *rig, enum rdg_transport_id id)
{
	return rig->link && rig->link->unanswered && rig->link->base.transport == id;
}

/* Return: the milliseconds until the peer's request is out over that transport. */
static unsigned int await_attempt(struct rig *rig, enum rdg_transport_id id)
{
	unsigned long start = jiffies;

	while (!is_trying(rig, id) && time_is_after_jiffies(start + 60 * HZ))
		rig_pass(rig, 10);
	KUNIT_ASSERT_TRUE(rig->test, is_trying(rig, id));
	return jiffies_to_msecs(jiffies - start);
}

static void come_up(struct rig *rig)
{
	rig_answer(rig->link, &rig->hello);
	rig_confirm(rig);
	announce(rig, BOTH, RDG_CANDIDATES, RDG_CLOSE_NONE);
	rig_sent(rig);
}

static void fall_back(struct rig *rig)
{
	rdg_link_failed(&rig->link->base, RDG_REASON_RETRY_EXCEEDED);
	await_attempt(rig, RDG_TRANSPORT_TCP);
	come_up(rig);
}

static int knock(struct rig *rig, enum rdg_transport_id id)
{
	rig->knocks_over = id;
	return rig_knock(rig, rig_ends(RIG_LOCAL, RIG_REMOTE), &rig->hello);
}

static void hold(struct rig *rig, enum rdg_transport_id id)
{
	struct rdg_rule rule = { .prefix = { rig_addr(RIG_REMOTE).ip, 128 }, .transport = id };

	KUNIT_ASSERT_EQ(rig->test, rdg_rules_change(rig->rn, RDG_TABLE_TRANSPORTS, &rule, true), 0);
	rdg_peers_apply_rules(rig->rn);
}

static void a_first_connection_soon_gives_up_on_rdma(struct kunit *test)
{
	struct rig *rig = turn_tcp_on(test);
	struct rdg_peer_event event;

	rig_deliver(rig, RDG_CLOSE_GOODBYE);
	rig_pass(rig, 2 * rig->cfg.backoff_max_ms);
	rig_set(rig, 2, RDG_PEER_EVENTS, 1);
	rig_send(rig, 1, 7, 0);
	KUNIT_EXPECT_LE(test, await_attempt(rig, RDG_TRANSPORT_RDMA), SOON_MS);
	KUNIT_EXPECT_LE(test, await_attempt(rig, RDG_TRANSPORT_TCP), LIMIT_MS / 2);
	/* It is an outage only once both have failed. */
	KUNIT_EXPECT_EQ(test, rig_notice(rig, 2, &event, sizeof(event)), -EAGAIN);
	await_attempt(rig, RDG_TRANSPORT_RDMA);
	KUNIT_EXPECT_EQ(test, rig_notice(rig, 2, &event, sizeof(event)), RDG_PEER_EVENT);
}

static void without_a_device_rdma_is_neither_tried_nor_probed(struct kunit *test)
{
	struct rig *rig = turn_tcp_on(test);

	rig->no_device = true;
	rig_drop_link(rig);
	KUNIT_EXPECT_LE(test, await_attempt(rig, RDG_TRANSPORT_TCP), SOON_MS);
	come_up(rig);
	rig_wait(rig, 2 * rig->cfg.failback_ms);
	KUNIT_EXPECT_EQ(test, rig_count(rig, scouts_sent), 0);

	/* The same holds while only the other end lacks one. */
	rig->no_device = false;
	announce(rig, BIT(RDG_TCP_PREFERRED), 0, RDG_CLOSE_NONE);
	rig_wait(rig, 2 * rig->cfg.failback_ms);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "CANf>0");
	KUNIT_EXPECT_EQ(test, rig_count(rig, scouts_sent), 0);
}

static void silence_moves_the_peer_to_tcp_with_its_datagrams(struct kunit *test)
{
	struct rig *rig = turn_tcp_on(test);

	rig_send(rig, 1, 7, 0);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "D1>7");
	KUNIT_EXPECT_LE(test, await_attempt(rig, RDG_TRANSPORT_TCP),
			rig->cfg.failover_ms + SOON_MS);
	rig_answer(rig->link, &rig->hello);
	rig_confirm(rig);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "CANf>3 D1>7");
	KUNIT_EXPECT_EQ(test, rig_count(rig, transport_moves), 1);

	/* RDMA is no fallback for TCP, so now silence is borne for the whole time. */
	announce(rig, BOTH, 3, RDG_CLOSE_NONE);
	rig_pass(rig, rig->cfg.dead_timeout_ms - 10);
	KUNIT_EXPECT_EQ(test, rig->peer->state, RDG_PEER_UP);
}

static void a_node_without_tcp_gets_the_whole_time_too(struct kunit *test)
{
	struct rig *rig = test->priv;

	rig->rn->cfg.tcp = 1;
	rig_connect(rig, 0);
	rig_pass(rig, rig->cfg.dead_timeout_ms - 10);
	KUNIT_EXPECT_EQ(test, rig->peer->state, RDG_PEER_UP);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "");
	/* It may have been upgraded since, so TCP has a turn once an attempt has failed. */
	KUNIT_EXPECT_LE(test, await_attempt(rig, RDG_TRANSPORT_RDMA), SOON_MS);
	await_attempt(rig, RDG_TRANSPORT_TCP);
	await_attempt(rig, RDG_TRANSPORT_RDMA);
}

static void after_a_long_outage_tcp_still_comes_round_in_time(struct kunit *test)
{
	struct rig *rig = turn_tcp_on(test);
	int i;

	rig_send(rig, 1, 7, 0);
	for (i = 0; i < 8 * RDG_TIMEOUTS_PER_STEP; i++) {
		await_attempt(rig, RDG_TRANSPORT_TCP);
		rdg_link_failed(&rig->link->base, RDG_REASON_NO_LISTENER);
	}
	/* An attempt over RDMA now lasts for eight seconds, unless TCP answers meanwhile. */
	await_attempt(rig, RDG_TRANSPORT_RDMA);
	for (i = 0; i < 4; i++) {
		rig_pass(rig, rig->cfg.connect_timeout_ms);
		KUNIT_ASSERT_TRUE(test, is_trying(rig, RDG_TRANSPORT_RDMA));
		KUNIT_ASSERT_NOT_NULL(test, rig->probe);
		KUNIT_EXPECT_EQ(test, rig->probe->base.transport, RDG_TRANSPORT_TCP);
	}
	rig_answer(rig->probe, &(struct rdg_hello) { .reject = RDG_REJECT_PATH });
	KUNIT_EXPECT_LE(test, await_attempt(rig, RDG_TRANSPORT_TCP), SOON_MS);
}

static void a_wedged_stack_cannot_use_up_the_links(struct kunit *test)
{
	struct rig *rig = turn_tcp_on(test);

	rig->slow_release = true;
	while (atomic_read(&rig->peer->links) < RDG_LINKS_MAX / 2)
		rig_pass(rig, 100);
	while (atomic_read(&rig->peer->links) < RDG_LINKS_MAX - 1) {
		await_attempt(rig, RDG_TRANSPORT_TCP);
		rdg_link_failed(&rig->link->base, RDG_REASON_NO_LISTENER);
		while (!rig->link)
			rig_pass(rig, 10);
		KUNIT_ASSERT_TRUE(test, is_trying(rig, RDG_TRANSPORT_TCP));
	}
}

static void only_an_early_error_of_the_device_is_a_fault(struct kunit *test)
{
	struct rig *rig = turn_tcp_on(test);

	rig->errors = 2;
	rig_wait(rig, rig->cfg.failover_ms + 100);
	rdg_link_failed(&rig->link->base, RDG_REASON_QP_ERROR);
	KUNIT_EXPECT_LE(test, await_attempt(rig, RDG_TRANSPORT_RDMA), SOON_MS);
	come_up(rig);
	rdg_link_failed(&rig->link->base, RDG_REASON_QP_ERROR);
	KUNIT_EXPECT_LE(test, await_attempt(rig, RDG_TRANSPORT_TCP), SOON_MS);
}

static void welcome_probes_bring_the_peer_back(struct kunit *test)
{
	struct rig *rig = turn_tcp_on(test);
	unsigned long start = jiffies;

	fall_back(rig);
	while (rig->peer->state == RDG_PEER_UP && time_is_after_jiffies(start + 60 * HZ)) {
		rig_wait(rig, 100);
		if (!rig->probe)
			continue;
		KUNIT_EXPECT_EQ(test, rig->probe->base.transport, RDG_TRANSPORT_RDMA);
		rig_answer(rig->probe, &(struct rdg_hello) { .reject = RDG_REJECT_WELCOME });
	}
	KUNIT_EXPECT_TRUE(test, in_range(jiffies_to_msecs(jiffies - start), rig->cfg.failback_ms,
					 3000));
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "CANf>0 FAILBACK");
	rig_drop_link(rig);
	KUNIT_EXPECT_LE(test, await_attempt(rig, RDG_TRANSPORT_RDMA), SOON_MS);
}

static void the_peer_follows_the_other_ends_target(struct kunit *test)
{
	struct rig *rig = turn_tcp_on(test);

	announce(rig, BOTH, RDG_TCP_PREFERRED, RDG_CLOSE_MOVE);
	KUNIT_EXPECT_LE(test, await_attempt(rig, RDG_TRANSPORT_TCP), SOON_MS);
	come_up(rig);
	announce(rig, BOTH, RDG_RDMA_PREFERRED, RDG_CLOSE_FAILBACK);
	KUNIT_EXPECT_LE(test, await_attempt(rig, RDG_TRANSPORT_RDMA), SOON_MS);
}

static void tcp_wins_a_race_unless_that_has_led_nowhere(struct kunit *test)
{
	struct rig *rig = turn_tcp_on(test);

	rig_drop_link(rig);
	await_attempt(rig, RDG_TRANSPORT_RDMA);
	KUNIT_ASSERT_EQ(test, knock(rig, RDG_TRANSPORT_TCP), 0);
	rig_confirm(rig);

	rig_drop_link(rig);
	await_attempt(rig, RDG_TRANSPORT_TCP);
	KUNIT_EXPECT_EQ(test, knock(rig, RDG_TRANSPORT_RDMA), RDG_REJECT_RACE);
	KUNIT_EXPECT_EQ(test, knock(rig, RDG_TRANSPORT_TCP), RDG_REJECT_RACE);
	await_attempt(rig, RDG_TRANSPORT_RDMA);
	KUNIT_EXPECT_EQ(test, knock(rig, RDG_TRANSPORT_RDMA), 0);
}

static void a_hold_ends_and_refuses_the_other_transport(struct kunit *test)
{
	struct rig *rig = turn_tcp_on(test);

	hold(rig, RDG_TRANSPORT_TCP);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "CANc>2 MOVE");
	rig_drop_link(rig);
	KUNIT_EXPECT_EQ(test, knock(rig, RDG_TRANSPORT_RDMA), RDG_REJECT_PATH);
	await_attempt(rig, RDG_TRANSPORT_TCP);

	/* Now nothing is left to try. */
	rig->rn->cfg.tcp = 0;
	rdg_peers_apply_rules(rig->rn);
	rig_pass(rig, rig->cfg.backoff_max_ms);
	KUNIT_EXPECT_NULL(test, rig->link);
	KUNIT_EXPECT_EQ(test, rig->peer->reason, RDG_REASON_NO_DEVICE);
}

static void a_link_that_takes_no_frame_ends_although_it_talks(struct kunit *test)
{
	struct rig *rig = test->priv;
	int seconds;

	rig_send(rig, 1, 7, 0);
	for (seconds = 0; rig->peer->state == RDG_PEER_UP && seconds < 60; seconds++) {
		rig_deliver(rig, RDG_CLOSE_NONE);
		rig_pass(rig, MSEC_PER_SEC);
	}
	KUNIT_EXPECT_TRUE(test, in_range(seconds, 2 * rig->cfg.dead_timeout_ms / MSEC_PER_SEC, 3));
	KUNIT_EXPECT_EQ(test, rig_ended(rig, SILENT), 1);
}

static void a_node_behind_nat_gets_time_to_come_back(struct kunit *test)
{
	struct rig *rig = turn_tcp_on(test);

	rig_drop_link(rig);
	KUNIT_ASSERT_EQ(test, knock(rig, RDG_TRANSPORT_TCP), 0);
	rig->link->base.nat = true;
	rig_confirm(rig);
	rig_drop_link(rig);
	rig_send(rig, 1, 7, 0);
	KUNIT_EXPECT_GE(test, await_attempt(rig, RDG_TRANSPORT_TCP), 2 * rig->cfg.dead_timeout_ms);
}

static struct kunit_case rdg_fallback_cases[] = {
	KUNIT_CASE(a_first_connection_soon_gives_up_on_rdma),
	KUNIT_CASE(without_a_device_rdma_is_neither_tried_nor_probed),
	KUNIT_CASE(silence_moves_the_peer_to_tcp_with_its_datagrams),
	KUNIT_CASE(a_node_without_tcp_gets_the_whole_time_too),
	KUNIT_CASE(after_a_long_outage_tcp_still_comes_round_in_time),
	KUNIT_CASE(a_wedged_stack_cannot_use_up_the_links),
	KUNIT_CASE(only_an_early_error_of_the_device_is_a_fault),
	KUNIT_CASE(welcome_probes_bring_the_peer_back),
	KUNIT_CASE(the_peer_follows_the_other_ends_target),
	KUNIT_CASE(tcp_wins_a_race_unless_that_has_led_nowhere),
	KUNIT_CASE(a_hold_ends_and_refuses_the_other_transport),
	KUNIT_CASE(a_link_that_takes_no_frame_ends_although_it_talks),
	KUNIT_CASE(a_node_behind_nat_gets_time_to_come_back),
	{}
};

RIG_SUITE(rdg_fallback);
