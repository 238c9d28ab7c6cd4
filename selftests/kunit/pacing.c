// SPDX-License-Identifier: GPL-2.0
/* Many links that end, or are asked for, together. */

#include "rig.h"

#define PERMITS		2
#define LANES		20

/* Every lane loses its link, and the first attempts begin. */
static struct rig *rig_in_a_storm(struct kunit *test)
{
	struct rig *rig = test->priv;
	struct rig_link *link;
	int lane;

	rig->rn->cfg.max_reconnects = PERMITS;
	rig->rn->cfg.dead_timeout_ms = 600000;
	for (lane = 1; lane < LANES; lane++) {
		KUNIT_ASSERT_EQ(test, rig_knock_on_lane(rig, RIG_REMOTE, lane), 0);
		rig_confirm(rig);
	}
	list_for_each_entry(link, &rig->links, node)
		rdg_link_failed(&link->base, RDG_REASON_DISCONNECTED);
	rig_pass(rig, 20);
	KUNIT_ASSERT_EQ(test, rig_count(rig, connects), PERMITS);
	return rig;
}

static void answer(struct rig *rig, struct rig_link *link)
{
	rig->hello.epoch = link->request.epoch;
	rig_link_adopt(rig, link);
	rig_answer(link, &rig->hello);
	rig_confirm(rig);
	rig_run(rig);
}

static void answer_oldest(struct rig *rig)
{
	struct rig_link *link;

	list_for_each_entry(link, &rig->links, node) {
		if (link->unanswered && !link->closed) {
			answer(rig, link);
			return;
		}
	}
	KUNIT_FAIL(rig->test, "no attempt is under way");
}

static void a_silence_gives_more_permits_and_a_late_answer_takes_them_back(struct kunit *test)
{
	struct rig *rig = rig_in_a_storm(test);

	rig_pass(rig, 600);
	KUNIT_EXPECT_EQ(test, rig_count(rig, connects), 3 * PERMITS);
	while (rig_count(rig, resumes) < 2 * PERMITS)
		answer_oldest(rig);
	KUNIT_EXPECT_EQ(test, rig_count(rig, connects), 3 * PERMITS);
	answer_oldest(rig);
	KUNIT_EXPECT_EQ(test, rig_count(rig, connects), 3 * PERMITS + 1);
}

static void dead_nodes_hold_live_ones_up_for_one_silence(struct kunit *test)
{
	struct rig *rig = rig_in_a_storm(test);

	rig_pass(rig, 300);
	while (rig_count(rig, connects) < LANES) {
		KUNIT_ASSERT_TRUE(test, rig->link->unanswered);
		answer(rig, rig->link);
	}
}

static void slow_answers_cause_no_more_attempts_and_no_timeouts(struct kunit *test)
{
	struct rig *rig = rig_in_a_storm(test);
	int i;

	/* In the end each attempt takes nearly twice its timeout. */
	for (i = 1; i <= LANES; i++) {
		rig_pass(rig, min(100 * i, 900));
		answer_oldest(rig);
		KUNIT_ASSERT_LE(test, rig_count(rig, connects), i + PERMITS);
	}
	KUNIT_EXPECT_EQ(test, rig_ended(rig, TIMEOUT), 0);
}

static void too_many_links_coming_up_make_a_node_busy(struct kunit *test)
{
	struct rig *rig = test->priv;
	int i;

	for (i = 1; i <= 128; i++)
		KUNIT_ASSERT_EQ(test, rig_knock_on_lane(rig, RIG_REMOTE, i), 0);
	KUNIT_EXPECT_EQ(test, rig_knock_on_lane(rig, RIG_REMOTE, i), RDG_REJECT_BUSY);
	for (i = 1; i <= 128; i++)
		KUNIT_ASSERT_EQ(test, rig_knock_on_lane(rig, RIG_REMOTE + i, 0), 0);
	KUNIT_EXPECT_EQ(test, rig_knock_on_lane(rig, RIG_REMOTE + i, 0), RDG_REJECT_BUSY);
	rig_confirm(rig);
	KUNIT_EXPECT_EQ(test, rig_knock_on_lane(rig, RIG_REMOTE + i, 0), 0);
}

static void requests_cannot_pile_up_old_links(struct kunit *test)
{
	struct rig *rig = test->priv;
	int i;

	rig->slow_release = true;
	for (i = 1; i < RDG_LINKS_MAX; i++)
		rig_request(rig, 0);
	KUNIT_EXPECT_EQ(test, rig_knock_on_lane(rig, RIG_REMOTE, 0), RDG_REJECT_PATH);
	rig->knocks_over = RDG_TRANSPORT_TCP;
	rig->rn->cfg.tcp = 1;
	rig_connect(rig, 0);
}

static struct kunit_case rdg_pacing_cases[] = {
	KUNIT_CASE(a_silence_gives_more_permits_and_a_late_answer_takes_them_back),
	KUNIT_CASE(dead_nodes_hold_live_ones_up_for_one_silence),
	KUNIT_CASE(slow_answers_cause_no_more_attempts_and_no_timeouts),
	KUNIT_CASE(too_many_links_coming_up_make_a_node_busy),
	KUNIT_CASE(requests_cannot_pile_up_old_links),
	{}
};

RIG_SUITE(rdg_pacing);
