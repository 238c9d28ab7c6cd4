// SPDX-License-Identifier: GPL-2.0
/* The records of watches and pauses, where they cross each other or meet a new link. */

#include "rig.h"

static struct rig *rig_with_features(struct kunit *test)
{
	struct rig *rig = test->priv;

	rig->hello.features = RDG_FEATURE_WATCH | RDG_FEATURE_PAUSE;
	rig_connect(rig, 0);
	return rig;
}

static int rig_watch(struct rig *rig, u16 dport, u32 flags)
{
	struct rdg_addr remote = rig_addr(RIG_REMOTE);
	struct rdg_watch args = { .flags = flags };

	rdg_addr_to_sockaddr(&args.addr, &remote, dport);
	return rig_option(rig, 1, SOL_RDG, RDG_WATCH, &args, sizeof(args));
}

static void rig_watch_record(struct rig *rig, u8 op, u64 id, u16 dport, u64 age_us)
{
	rig_put(rig, &(struct rdg_record) {
		.type = RDG_REC_WATCH, .watch = { id, age_us, RIG_SPORT, dport, op },
	});
}

/* Return: the cause in the next notice, or 0 if there is none. */
static int rig_watch_event(struct rig *rig)
{
	struct rdg_watch_event event = {};

	return rig_notice(rig, 1, &event, sizeof(event)) == RDG_WATCH_EVENT ? event.error : 0;
}

static void rig_pause(struct rig *rig, u16 sport, u16 dport, bool paused)
{
	struct rdg_record rec = { .type = RDG_REC_PAUSE, .pause = { sport, dport, paused } };

	rig_put(rig, &rec);
	rig_deliver(rig, RDG_CLOSE_NONE);
}

static void a_resume_repeats_only_the_watches_that_were_lost(struct kunit *test)
{
	struct rig *rig = rig_with_features(test);

	rig_watch(rig, 7, 0);
	rig_watch(rig, 8, 0);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "WATCH0 | WATCH1");
	rig_connect(rig, 1);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "WATCH1");
	rig_ack(rig, 2);
	rig_connect(rig, 2);
	rig_wait(rig, 20000);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "");
	KUNIT_EXPECT_EQ(test, rig_watch_event(rig), 0);
}

static void a_restart_ends_only_the_watches_that_were_accepted(struct kunit *test)
{
	struct rig *rig = rig_with_features(test);

	rig_watch(rig, 7, 0);
	rig_ack(rig, 1);
	rig_watch(rig, 8, 0);
	rig_sent(rig);
	rig->hello.node++;
	rig->hello.epoch = 0;
	rig->reply.ack = 0;
	rig_connect(rig, 0);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "WATCH1");
	KUNIT_EXPECT_EQ(test, rig_watch_event(rig), ECONNRESET);
	KUNIT_EXPECT_EQ(test, rig_watch_event(rig), 0);
}

static void closed_may_cross_an_ack_or_an_end(struct kunit *test)
{
	struct rig *rig = rig_with_features(test);

	rig_watch(rig, 7, 0);
	rig_watch_record(rig, RDG_WATCH_OP_CLOSED, 0, 0, 0);
	rig_ack(rig, 1);
	KUNIT_EXPECT_EQ(test, rig_watch_event(rig), ESHUTDOWN);

	/* The END waits for the ack of its BEGIN. */
	rig_watch(rig, 7, 0);
	KUNIT_EXPECT_EQ(test, rig_watch(rig, 7, RDG_WATCH_END), 0);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "WATCH0 | WATCH1");
	rig_ack(rig, 2);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "UNWATCH1");
	rig_watch_record(rig, RDG_WATCH_OP_CLOSED, 1, 0, 0);
	rig_watch_record(rig, RDG_WATCH_OP_CLOSED, 12345, 0, 0);
	rig_ack(rig, 3);
	KUNIT_EXPECT_EQ(test, rig_watch_event(rig), 0);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "");
}

static void silence_is_an_event_only_after_the_timeout(struct kunit *test)
{
	struct rig *rig = rig_with_features(test);

	rig_watch(rig, 7, 0);
	rig_ack(rig, 1);
	rig_drop_link(rig);
	rig_pass(rig, rdg_cfg(rig->rn, dead_timeout_ms) - 100);
	KUNIT_EXPECT_EQ(test, rig_watch_event(rig), 0);
	rig_pass(rig, 100 + 2 * rdg_cfg(rig->rn, connect_timeout_ms));
	KUNIT_EXPECT_EQ(test, rig_watch_event(rig), ETIMEDOUT);
}

static void a_watcher_is_told_after_the_last_datagram(struct kunit *test)
{
	struct rig *rig = rig_with_features(test);

	/* No socket has port 7, and that at port 2 is younger than the third watch. */
	rig_watch_record(rig, RDG_WATCH_OP_BEGIN, 5, 2, 0);
	rig_watch_record(rig, RDG_WATCH_OP_BEGIN, 6, 7, 0);
	rig_watch_record(rig, RDG_WATCH_OP_BEGIN, 7, 2, 3600ULL * USEC_PER_SEC);
	rig_deliver(rig, RDG_CLOSE_NONE);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "R1 R2");

	rig_send(rig, 2, RIG_SPORT, 1);
	rig_close(rig, 2);
	rig_run(rig);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "D2>99");
	rig_ack(rig, 3);
	rig_run(rig);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "CLOSED5");
	rig_connect(rig, 3);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "CLOSED5");
	rig_watch_record(rig, RDG_WATCH_OP_END, 5, 0, 0);
	rig_ack(rig, 4);
	KUNIT_EXPECT_EQ(test, rig_count(rig, watchers), 0);
}

static void an_id_in_use_ends_the_link(struct kunit *test)
{
	struct rig *rig = rig_with_features(test);

	rig->errors = 1;
	rig_watch_record(rig, RDG_WATCH_OP_BEGIN, 5, 1, 0);
	rig_watch_record(rig, RDG_WATCH_OP_BEGIN, 5, 2, 0);
	rig_deliver(rig, RDG_CLOSE_NONE);
	KUNIT_EXPECT_EQ(test, rig_ended(rig, PROTOCOL), 1);
}

static void a_pause_holds_one_sender_until_its_link_ends(struct kunit *test)
{
	struct rig *rig = rig_with_features(test);

	rig_send(rig, 1, 7, 1);
	rig_ack(rig, 1);
	rig_grant(rig, 7, SZ_1M);
	rig_pause(rig, 1, 7, true);
	/* The flow is idle, but does not END. */
	rig_wait(rig, 5000);
	rig_send(rig, 1, 7, 1);
	rig_send(rig, 2, 7, 1);
	rig_flush(rig);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "D1>7 | D2>7");
	rig_pause(rig, 1, 7, false);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "D1>7");

	rig_pause(rig, 1, 7, true);
	rig_send(rig, 1, 7, 1);
	rig_flush(rig);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "");
	rig_connect(rig, 3);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "D1>7");
}

static void a_pause_lets_a_datagram_finish(struct kunit *test)
{
	struct rig *rig = rig_with_features(test);

	rig->room = 1;
	rig_send(rig, 1, 7, 20000);
	rig_send(rig, 1, 7, 1);
	rig_grant(rig, 7, SZ_1M);
	rig_pause(rig, 1, 7, true);
	rig_flush(rig);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "F1>7 | L7");
}

static struct kunit_case rdg_servers_cases[] = {
	KUNIT_CASE(a_resume_repeats_only_the_watches_that_were_lost),
	KUNIT_CASE(a_restart_ends_only_the_watches_that_were_accepted),
	KUNIT_CASE(closed_may_cross_an_ack_or_an_end),
	KUNIT_CASE(silence_is_an_event_only_after_the_timeout),
	KUNIT_CASE(a_watcher_is_told_after_the_last_datagram),
	KUNIT_CASE(an_id_in_use_ends_the_link),
	KUNIT_CASE(a_pause_holds_one_sender_until_its_link_ends),
	KUNIT_CASE(a_pause_lets_a_datagram_finish),
	{}
};

RIG_SUITE(rdg_servers);
