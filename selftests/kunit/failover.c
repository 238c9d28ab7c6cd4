// SPDX-License-Identifier: GPL-2.0
/* Two paths. The peer has the lower address, so it is the one that sends path probes. */

#include "core/rules.h"
#include "rig.h"

#define OUR_SECRET	0x5ec2e7
#define OUR_TICKET	42

static void set_path_rule(struct rig *rig, bool add)
{
	struct rdg_rule rule = {
		.prefix	= { rig_addr(RIG_LOCAL & ~0xff).ip, 120 },
		.via	= { rig_addr(RIG_ALT_LOCAL & ~0xff).ip, 120 },
	};

	KUNIT_ASSERT_EQ(rig->test, rdg_rules_change(rig->rn, RDG_TABLE_PATHS, &rule, add), 0);
	rdg_peers_apply_rules(rig->rn);
}

static void offer(struct rig *rig, u32 ip)
{
	struct rdg_record rec = { .type = RDG_REC_PATH, .path = { OUR_SECRET, OUR_TICKET } };
	struct rdg_addr addr = rig_addr(ip);

	memcpy(rec.path.addr, &addr.ip, sizeof(rec.path.addr));
	rig_put(rig, &rec);
	rig_deliver(rig, RDG_CLOSE_NONE);
}

/* Leave each end with the other's alternate address. */
static struct rig *join_networks(struct kunit *test)
{
	struct rig *rig = test->priv;

	rig->has_alternate = true;
	set_path_rule(rig, true);
	KUNIT_ASSERT_STREQ(test, rig_sent(rig), "PATH");
	offer(rig, RIG_ALT_REMOTE);
	return rig;
}

/* Return: the address to which the peer's request is out, or 0. */
static u32 attempt(struct rig *rig)
{
	return rig->link && rig->link->unanswered ? ntohl(rdg_addr_v4(&rig->link->ends.remote)) : 0;
}

static void await_attempt(struct rig *rig, u32 to)
{
	unsigned int ms;

	for (ms = 0; !attempt(rig) && ms <= rig->cfg.backoff_max_ms; ms += 10)
		rig_pass(rig, 10);
	KUNIT_ASSERT_EQ(rig->test, attempt(rig), to);
}

static void accept_at(struct rig *rig, u32 to)
{
	await_attempt(rig, to);
	rig_answer(rig->link, &rig->hello);
	rig_confirm(rig);
}

static void fail_over(struct rig *rig)
{
	rdg_link_failed(&rig->link->base, RDG_REASON_RETRY_EXCEEDED);
	accept_at(rig, RIG_ALT_REMOTE);
}

static int move(struct rig *rig, enum rdg_path path)
{
	int err;

	spin_lock_bh(&rig->peer->lock);
	err = rdg_peer_move(rig->peer, path);
	spin_unlock_bh(&rig->peer->lock);
	return err;
}

static int knock_on_the_alternate(struct rig *rig, u64 secret, u32 ticket, u64 epoch, u32 from)
{
	struct rdg_hello hello = rig->hello;

	hello.node = secret;
	hello.ticket = ticket;
	hello.epoch = epoch;
	return rig_knock(rig, rig_ends(RIG_ALT_LOCAL, from), &hello);
}

static int knock_rightly(struct rig *rig)
{
	return knock_on_the_alternate(rig, rig->offer.path.secret, rig->offer.path.ticket,
				      rig->hello.epoch, RIG_ALT_REMOTE);
}

static int send_path_probe(struct rig *rig, u64 epoch)
{
	struct rdg_hello hello = rig->hello;

	hello.path_probe = true;
	hello.epoch = epoch;
	return rig_knock(rig, rig_ends(RIG_LOCAL, RIG_REMOTE), &hello);
}

/* Answer each path probe in this way. Return: the seconds until the peer leaves, or @most. */
static unsigned int answer_path_probes(struct rig *rig, enum rdg_reject answer, unsigned int most)
{
	unsigned long start = jiffies;

	while (rig->peer->state == RDG_PEER_UP && time_is_after_jiffies(start + most * HZ)) {
		rig_wait(rig, 100);
		if (rig->probe)
			rig_answer(rig->probe, &(struct rdg_hello) { .reject = answer });
	}
	return (jiffies - start) / HZ;
}

static void the_offer_is_repeated_on_each_link_until_it_is_withdrawn(struct kunit *test)
{
	struct rig *rig = join_networks(test);
	u64 secret = rig->offer.path.secret;

	rig_connect(rig, 0);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "PATH");
	KUNIT_EXPECT_EQ(test, rig->offer.path.secret, secret);
	set_path_rule(rig, false);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "NOPATH");
}

static void silence_moves_the_peer_and_is_no_outage(struct kunit *test)
{
	struct rig *rig = join_networks(test);
	struct rdg_peer_event event;

	rig_run(rig);
	rig_set(rig, 2, RDG_PEER_EVENTS, 1);
	rig_send(rig, 1, 7, 0);
	rig_pass(rig, rig->cfg.failover_ms - 10);
	KUNIT_EXPECT_EQ(test, rig->peer->state, RDG_PEER_UP);
	rig_pass(rig, 10);
	KUNIT_ASSERT_EQ(test, attempt(rig), RIG_ALT_REMOTE);
	KUNIT_EXPECT_EQ(test, rig->link->request.node, OUR_SECRET);
	KUNIT_EXPECT_EQ(test, rig->link->request.ticket, OUR_TICKET);

	accept_at(rig, RIG_ALT_REMOTE);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "D1>7 | PATH D1>7");
	KUNIT_EXPECT_EQ(test, rig_count(rig, path_moves), 1);
	rig_run(rig);
	KUNIT_EXPECT_EQ(test, rig_notice(rig, 2, &event, sizeof(event)), -EAGAIN);
}

static void an_address_outside_the_rule_is_no_alternate(struct kunit *test)
{
	struct rig *rig = join_networks(test);

	offer(rig, RIG_ALT_REMOTE + 256);
	KUNIT_EXPECT_EQ(test, move(rig, RDG_PATH_ALTERNATE), -ENETUNREACH);
	rig_pass(rig, rig->cfg.dead_timeout_ms - 10);
	KUNIT_EXPECT_EQ(test, rig->peer->state, RDG_PEER_UP);
	rig_pass(rig, 10);
	KUNIT_EXPECT_EQ(test, attempt(rig), RIG_REMOTE);
}

static void while_both_paths_fail_they_are_tried_in_turn(struct kunit *test)
{
	struct rig *rig = join_networks(test);
	struct rdg_peer_event event;
	int i;

	rig_run(rig);
	rig_set(rig, 2, RDG_PEER_EVENTS, 1);
	for (i = 0; i < 4; i++) {
		rdg_link_failed(&rig->link->base, RDG_REASON_TIMEOUT);
		await_attempt(rig, i % 2 ? RIG_REMOTE : RIG_ALT_REMOTE);
		/* It is an outage once both have failed. */
		KUNIT_EXPECT_EQ(test, rig_notice(rig, 2, &event, sizeof(event)),
				i == 1 ? RDG_PEER_EVENT : -EAGAIN);
	}
}

static void no_epoch_begins_on_the_alternate(struct kunit *test)
{
	struct rig *rig = join_networks(test);
	struct rdg_hello fresh = rig->hello;

	rdg_link_failed(&rig->link->base, RDG_REASON_SILENT);
	await_attempt(rig, RIG_ALT_REMOTE);
	fresh.epoch++;
	rig_answer(rig->link, &fresh);
	rig->errors = 1;
	KUNIT_EXPECT_EQ(test, rig->peer->epoch, rig->hello.epoch);
	await_attempt(rig, RIG_REMOTE);
}

static void a_request_on_the_alternate_must_be_right_in_every_part(struct kunit *test)
{
	struct rig *rig = join_networks(test);
	u64 secret = rig->offer.path.secret, epoch = rig->hello.epoch;
	u32 ticket = rig->offer.path.ticket;

	rig_drop_link(rig);
	knock_on_the_alternate(rig, secret ^ 1, ticket, epoch, RIG_ALT_REMOTE);
	knock_on_the_alternate(rig, secret, ticket + 1, epoch, RIG_ALT_REMOTE);
	knock_on_the_alternate(rig, secret, ticket, epoch ^ 1, RIG_ALT_REMOTE);
	knock_on_the_alternate(rig, secret, ticket, epoch, RIG_ALT_REMOTE + 256);
	KUNIT_EXPECT_EQ(test, rig_count(rig, rejected_path), 4);
	KUNIT_ASSERT_EQ(test, knock_rightly(rig), 0);
	rig_confirm(rig);
	KUNIT_EXPECT_EQ(test, rig_count(rig, path_moves), 1);
}

static void the_alternate_wins_a_race(struct kunit *test)
{
	struct rig *rig = join_networks(test);

	rig_drop_link(rig);
	await_attempt(rig, RIG_REMOTE);
	/* On the same path the peer's lower address would win. */
	KUNIT_ASSERT_EQ(test, knock_rightly(rig), 0);
	rig_confirm(rig);

	rig_drop_link(rig);
	await_attempt(rig, RIG_ALT_REMOTE);
	KUNIT_EXPECT_EQ(test, rig_knock(rig, rig_ends(RIG_LOCAL, RIG_REMOTE), &rig->hello),
			RDG_REJECT_RACE);
}

static void each_return_that_does_not_last_doubles_the_wait(struct kunit *test)
{
	struct rig *rig = join_networks(test);
	unsigned int wait = rig->cfg.failback_ms / MSEC_PER_SEC, waited;
	int i;

	for (i = 0; i < 3; i++, wait *= 2) {
		fail_over(rig);
		rig_sent(rig);
		/* The first path probe goes with a heartbeat, and the others two seconds apart. */
		waited = answer_path_probes(rig, RDG_REJECT_WELCOME, 100);
		KUNIT_EXPECT_TRUE(test, in_range(waited, wait, 3));
		KUNIT_EXPECT_STREQ(test, rig_sent(rig), "FAILBACK");
		rig_drop_link(rig);
		accept_at(rig, RIG_REMOTE);
	}
	KUNIT_EXPECT_EQ(test, rig_ended(rig, FAILBACK), 3);
}

static void a_path_probe_that_fails_begins_the_wait_again(struct kunit *test)
{
	struct rig *rig = join_networks(test);

	fail_over(rig);
	KUNIT_EXPECT_EQ(test, answer_path_probes(rig, RDG_REJECT_WELCOME, 9), 9);
	KUNIT_EXPECT_EQ(test, answer_path_probes(rig, RDG_REJECT_BUSY, 2), 2);
	KUNIT_EXPECT_EQ(test, answer_path_probes(rig, RDG_REJECT_WELCOME, 9), 9);

	/* So does one that gets no answer at all, or cannot even leave. */
	rig_wait(rig, 4000);
	KUNIT_ASSERT_NOT_NULL(test, rig->probe);
	rdg_link_failed(&rig->probe->base, RDG_REASON_NO_ROUTE);
	KUNIT_EXPECT_GE(test, answer_path_probes(rig, RDG_REJECT_WELCOME, 100), 10);
	KUNIT_EXPECT_EQ(test, rig->peer->reason, RDG_REASON_FAILBACK);
}

static void a_held_peer_sends_no_path_probe_and_welcomes_none(struct kunit *test)
{
	struct rig *rig = join_networks(test);

	KUNIT_EXPECT_EQ(test, send_path_probe(rig, rig->hello.epoch ^ 1), RDG_REJECT_PATH);
	KUNIT_EXPECT_EQ(test, send_path_probe(rig, rig->hello.epoch), RDG_REJECT_WELCOME);
	KUNIT_EXPECT_EQ(test, move(rig, RDG_PATH_ALTERNATE), 0);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "MOVE");
	KUNIT_EXPECT_EQ(test, move(rig, RDG_PATH_PREFERRED), -EBUSY);
	rig_drop_link(rig);
	accept_at(rig, RIG_ALT_REMOTE);

	rig_wait(rig, 2 * rig->cfg.failback_ms);
	KUNIT_EXPECT_EQ(test, rig_count(rig, scouts_sent), 0);
	KUNIT_EXPECT_EQ(test, send_path_probe(rig, rig->hello.epoch), RDG_REJECT_BUSY);
	KUNIT_EXPECT_EQ(test, rig->peer->state, RDG_PEER_UP);
}

static void the_peer_leaves_an_alternate_whose_address_has_gone(struct kunit *test)
{
	struct rig *rig = join_networks(test);

	fail_over(rig);
	rig->has_alternate = false;
	rig_wait(rig, rig->cfg.heartbeat_ms);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "PATH | NOPATH MOVE");
	rig_drop_link(rig);
	await_attempt(rig, RIG_REMOTE);
}

static void an_offer_over_the_alternate_changes_no_address(struct kunit *test)
{
	struct rig *rig = join_networks(test);

	fail_over(rig);
	offer(rig, RIG_ALT_REMOTE + 1);
	rig_drop_link(rig);
	await_attempt(rig, RIG_ALT_REMOTE);
}

static void a_peer_with_a_spare_path_is_not_closed_when_idle(struct kunit *test)
{
	struct rig *rig = join_networks(test);

	rig_idle(rig);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "");
	set_path_rule(rig, false);
	rig_idle(rig);
	KUNIT_EXPECT_STREQ(test, rig_sent(rig), "NOPATH | ASK");
}

static struct kunit_case rdg_failover_cases[] = {
	KUNIT_CASE(the_offer_is_repeated_on_each_link_until_it_is_withdrawn),
	KUNIT_CASE(silence_moves_the_peer_and_is_no_outage),
	KUNIT_CASE(an_address_outside_the_rule_is_no_alternate),
	KUNIT_CASE(while_both_paths_fail_they_are_tried_in_turn),
	KUNIT_CASE(no_epoch_begins_on_the_alternate),
	KUNIT_CASE(a_request_on_the_alternate_must_be_right_in_every_part),
	KUNIT_CASE(the_alternate_wins_a_race),
	KUNIT_CASE(each_return_that_does_not_last_doubles_the_wait),
	KUNIT_CASE(a_path_probe_that_fails_begins_the_wait_again),
	KUNIT_CASE(a_held_peer_sends_no_path_probe_and_welcomes_none),
	KUNIT_CASE(the_peer_leaves_an_alternate_whose_address_has_gone),
	KUNIT_CASE(an_offer_over_the_alternate_changes_no_address),
	KUNIT_CASE(a_peer_with_a_spare_path_is_not_closed_when_idle),
	{}
};

RIG_SUITE(rdg_failover);
