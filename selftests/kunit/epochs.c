// SPDX-License-Identifier: GPL-2.0
/* Resuming an epoch, and ending one. */

#include "rig.h"

static void a_resume_resends_from_next_and_acks_nothing(struct kunit *test)
{
	struct rig *rig = test->priv;

	rig->room = 0;
	rig_send(rig, 1, 7, 1);
	rig_send(rig, 1, 7, 2);
	rig_send(rig, 1, 7, 3);
	rig_flush(rig);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "D1>7 D1>7 D1>7");

	rig->payload_len = 0;
	rig_connect(rig, 1);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "D1>7 D1>7");
	KUNIT_EXPECT_EQ(test, rig->payload_len, 2 + 3);
	KUNIT_EXPECT_EQ(test, rig_count(rig, tx_delivered), 0);

	/* The first had arrived, to be refused. */
	rig_record(rig, RDG_REC_REFUSE, 0, 0, 0);
	rig_ack(rig, 3);
	KUNIT_EXPECT_EQ(test, rig_count(rig, failed_refused), 1);
	KUNIT_EXPECT_EQ(test, rig_count(rig, tx_delivered), 2);
}

static void a_resume_repeats_lost_refusals_and_grants(struct kunit *test)
{
	struct rig *rig = test->priv;
	int i;

	for (i = 0; i < 3; i++)
		rig_record(rig, RDG_REC_DATA, 7, 0, 0);
	rig_deliver(rig, RDG_CLOSE_NONE);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "R0 R1 R2 G7");
	rig_connect(rig, 1);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "R1 R2 G7");
}

static void a_resume_drops_and_refunds_what_was_withdrawn(struct kunit *test)
{
	struct rig *rig = test->priv;

	rig_send(rig, 1, 7, RDG_FLOW_CREDIT);
	rig_send(rig, 2, 7, 0);
	rig_cancel(rig, 1);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "D1>7");
	KUNIT_EXPECT_EQ(test, rig_count(rig, failed_fate_unknown), 1);
	rig_connect(rig, 0);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "D2>7");
}

static void unfinished_datagrams_begin_again(struct kunit *test)
{
	struct rig *rig = test->priv;

	rig->room = 1;
	rig_send(rig, 1, 7, 20000);
	rig_record(rig, RDG_REC_FIRST, 1, 5000, 1024);
	rig_deliver(rig, RDG_CLOSE_NONE);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "F1>7");

	rig_connect(rig, 0);
	rig_flush(rig);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "G1 F1>7 | L7");
	rig_record(rig, RDG_REC_DATA, 1, 0, 5);
	rig_deliver(rig, RDG_CLOSE_NONE);
	KUNIT_EXPECT_EQ(test, rig_recv(rig, 1), 5);
}

/* Leave a flow to port 7 whose END, number 1, is unacked. */
static void end_a_flow(struct kunit *test)
{
	struct rig *rig = test->priv;

	rig_send(rig, 1, 7, 0);
	rig_ack(rig, 1);
	/* Starting afresh would give it more credit than it has. */
	rig_idle(rig);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "D1>7");
	rig_grant(rig, 7, SZ_1M);
	rig_idle(rig);
	rig_flush(rig);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "E7");
}

static void an_ended_flow_starts_afresh(struct kunit *test)
{
	struct rig *rig = test->priv;

	end_a_flow(test);
	rig_send(rig, 1, 7, RDG_FLOW_CREDIT);
	rig_send(rig, 1, 7, 0);
	rig_grant(rig, 7, SZ_2M);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "");
	rig_ack(rig, 2);
	rig_flush(rig);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "D1>7");
}

static void a_flow_whose_end_was_lost_goes_on(struct kunit *test)
{
	struct rig *rig = test->priv;

	end_a_flow(test);
	rig_send(rig, 1, 7, RDG_FLOW_CREDIT);
	rig_send(rig, 1, 7, 0);
	rig_connect(rig, 1);
	rig_flush(rig);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "D1>7 | D1>7");
}

static void a_restart_fails_only_what_was_sent(struct kunit *test)
{
	struct rig *rig = test->priv;

	rig->room = 1;
	rig_send(rig, 1, 7, 0);
	rig_send(rig, 2, 7, 0);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "D1>7");

	rig->hello.node++;
	rig->hello.epoch = 0;
	rig_request(rig, 0);
	KUNIT_EXPECT_EQ(test, rig_count(rig, failed_restarted), 0);
	rig_deliver(rig, RDG_CLOSE_NONE);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "D2>7");
	KUNIT_EXPECT_EQ(test, rig_count(rig, failed_restarted), 1);
	KUNIT_EXPECT_EQ(test, rig_count(rig, peer_restarts), 1);
}

static void crossing_asks_agree(struct kunit *test)
{
	struct rig *rig = test->priv;

	rig_idle(rig);
	rig_deliver(rig, RDG_CLOSE_ASK);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "ASK | AGREED");

	/* Too late for this epoch, and so in no doubt. */
	rig_send(rig, 1, 7, 0);
	rig_deliver(rig, RDG_CLOSE_AGREED);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "");
	KUNIT_EXPECT_EQ(test, rig->peer->reason, RDG_REASON_IDLE);
	KUNIT_EXPECT_EQ(test, rig->peer->epoch, 0);
	rig_connect(rig, 0);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "D1>7");
	KUNIT_EXPECT_EQ(test, rig_count(rig, peer_restarts), 0);
}

static void a_datagram_waits_for_the_answer_to_an_ask(struct kunit *test)
{
	struct rig *rig = test->priv;

	rig_idle(rig);
	rig_send(rig, 1, 7, 0);
	rig_deliver(rig, RDG_CLOSE_ASK);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "ASK | STAY");
	rig_deliver(rig, RDG_CLOSE_STAY);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "D1>7");
}

static void stay_replaces_an_unsent_ask(struct kunit *test)
{
	struct rig *rig = test->priv;

	rig->room = 0;
	rig_idle(rig);
	KUNIT_EXPECT_EQ(test, rig->peer->state, RDG_PEER_CLOSING);
	rig_send(rig, 1, 7, 0);
	rig_deliver(rig, RDG_CLOSE_ASK);
	rig_flush(rig);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "D1>7 STAY");
}

static void an_unanswered_ask_keeps_the_epoch(struct kunit *test)
{
	struct rig *rig = test->priv;

	rig_idle(rig);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "ASK");
	rig_connect(rig, 0);
	KUNIT_EXPECT_EQ(test, rig_count(rig, resumes), 1);
}

static struct kunit_case rdg_epochs_cases[] = {
	KUNIT_CASE(a_resume_resends_from_next_and_acks_nothing),
	KUNIT_CASE(a_resume_repeats_lost_refusals_and_grants),
	KUNIT_CASE(a_resume_drops_and_refunds_what_was_withdrawn),
	KUNIT_CASE(unfinished_datagrams_begin_again),
	KUNIT_CASE(an_ended_flow_starts_afresh),
	KUNIT_CASE(a_flow_whose_end_was_lost_goes_on),
	KUNIT_CASE(a_restart_fails_only_what_was_sent),
	KUNIT_CASE(crossing_asks_agree),
	KUNIT_CASE(a_datagram_waits_for_the_answer_to_an_ask),
	KUNIT_CASE(stay_replaces_an_unsent_ask),
	KUNIT_CASE(an_unanswered_ask_keeps_the_epoch),
	{}
};

RIG_SUITE(rdg_epochs);
