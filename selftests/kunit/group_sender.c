// SPDX-License-Identifier: GPL-2.0
/* A socket that sends to a group, whose one member is the test. */

#include "group_rig.h"

#define POLL_DELAY_MS	48

static int try_send(struct group_rig *gr, u32 len, u64 id)
{
	return rig_sendmsg(gr->rig, &(struct rig_send) {
		.sport = 1, .to = RIG_GROUP, .dport = RIG_GROUP_PORT, .len = len, .id = id,
	});
}

static void send(struct group_rig *gr, u32 len, u64 id)
{
	KUNIT_ASSERT_EQ(gr->rig->test, try_send(gr, len, id), 0);
}

static void expect_report(struct group_rig *gr, u64 id, enum rdg_fate fate, int error)
{
	struct kunit *test = gr->rig->test;
	struct rdg_report report;

	KUNIT_ASSERT_EQ(test, rig_notice(gr->rig, 1, &report, sizeof(report)), RDG_REPORT);
	KUNIT_EXPECT_EQ(test, report.id, id);
	KUNIT_EXPECT_EQ(test, report.fate, fate);
	KUNIT_EXPECT_EQ(test, report.error, error);
}

static void join(struct group_rig *gr, u8 flags)
{
	group_post(gr, (struct rdg_group_hdr) { .type = RDG_GROUP_JOIN, .flags = flags }, NULL, 0);
}

/* It has seen every poll so far. */
static void ack(struct group_rig *gr, u64 seq, u32 credit, u8 wants)
{
	group_post(gr, (struct rdg_group_hdr) {
		.type = RDG_GROUP_ACK, .flags = RDG_GROUP_HEARD, .seq = seq, .credit = credit,
		.poll = gr->last[RDG_GROUP_POLL].poll,
	}, &wants, !!wants);
}

/* Datagram 0 has gone to nobody, so the member is owed from 1. */
static struct group_rig *admit_with(struct kunit *test, u8 flags)
{
	struct group_rig *gr = group_rig_create(test);

	send(gr, 0, 100);
	expect_report(gr, 100, RDG_FATE_NOT_DELIVERED, ECONNREFUSED);
	KUNIT_ASSERT_STREQ(test, group_sent(gr), "BEACON");
	gr->stream = gr->last[RDG_GROUP_BEACON].stream;
	join(gr, RDG_GROUP_HEARD | flags);
	KUNIT_ASSERT_STREQ(test, group_sent(gr), "POLL1-1");
	group_expect_event(gr, RDG_GROUP_ADMITTED, 0);
	ack(gr, 1, RDG_GROUP_CREDIT, 0);
	rig_run(gr->rig);
	return gr;
}

static struct group_rig *admit(struct kunit *test)
{
	return admit_with(test, 0);
}

static void long_datagrams_go_in_parts_to_a_member_that_takes_them(struct kunit *test)
{
	struct group_rig *gr = admit_with(test, RDG_GROUP_TAKES_LONG);

	send(gr, RDG_GROUP_SMALL + 1, 1);
	KUNIT_EXPECT_NOT_NULL(test, strstr(group_sent(gr), "*DATA1@7744"));
	/* With packets so short, this one would have too many parts. */
	gr->rig->mtu = 256;
	send(gr, 20000, 2);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "*PULL2");
}

static void small_datagrams_go_in_parts_and_large_ones_are_offered(struct kunit *test)
{
	struct group_rig *gr = admit(test);

	send(gr, 2000, 1);
	send(gr, RDG_GROUP_SMALL + 1, 2);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "*DATA1 *DATA1@968 *DATA1@1936 *PULL2");
	KUNIT_EXPECT_EQ(test, rig_count(gr->rig, regions), 1);
	ack(gr, 3, RDG_GROUP_CREDIT, 0);
	rig_run(gr->rig);
	expect_report(gr, 1, RDG_FATE_DELIVERED, 0);
	expect_report(gr, 2, RDG_FATE_DELIVERED, 0);
	KUNIT_EXPECT_EQ(test, rig_count(gr->rig, regions), 0);
}

static void a_full_queue_pair_stops_a_datagram_between_its_parts(struct kunit *test)
{
	struct group_rig *gr = admit(test);

	gr->rig->ud_room = 1;
	send(gr, 2000, 0);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "*DATA1");
	gr->rig->ud_room = RIG_PLENTY;
	rig_kick_group(gr->rig);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "*DATA1@968 *DATA1@1936");
}

static void without_multicast_the_peer_carries_everything(struct kunit *test)
{
	struct group_rig *gr = admit(test);

	gr->rig->mtu = -EIO;
	send(gr, 2000, 0);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "DATA1");
	ack(gr, 2, RDG_GROUP_CREDIT, 0);
	rig_kick_group(gr->rig);
	rig_run(gr->rig);
	KUNIT_EXPECT_NULL(test, gr->rig->ud);

	gr->rig->mtu = RIG_MTU;
	rig_pass(gr->rig, 2000);
	send(gr, 0, 0);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "*DATA2");
}

static void a_repair_is_repeated_only_after_a_poll_that_followed_it(struct kunit *test)
{
	struct group_rig *gr = admit(test);

	send(gr, 0, 0);
	send(gr, 0, 0);
	send(gr, 0, 0);
	ack(gr, 1, RDG_GROUP_CREDIT, 0x5);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "*DATA1 *DATA2 *DATA3 DATA1 DATA3");
	ack(gr, 1, RDG_GROUP_CREDIT, 0x5);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "");

	rig_pass(gr->rig, POLL_DELAY_MS);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "POLL1-4");
	ack(gr, 3, RDG_GROUP_CREDIT, 0x1);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "DATA3");
	KUNIT_EXPECT_EQ(test, rig_count(gr->rig, group_tx_repairs), 3);
}

static void a_member_without_credit_holds_the_stream(struct kunit *test)
{
	struct group_rig *gr = admit(test);

	send(gr, RIG_PAYLOAD_MAX, 0);
	send(gr, RIG_PAYLOAD_MAX, 0);
	send(gr, 0, 0);
	ack(gr, 3, 0, 0);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "*PULL1 *PULL2");
	/* An ack of what has not left is ignored, with its credit. */
	ack(gr, 4, 1, 0);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "");
	ack(gr, 3, 1, 0);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "*DATA3");
}

static void a_silent_member_is_dropped(struct kunit *test)
{
	struct group_rig *gr = admit(test);

	send(gr, 0, 1);
	rig_pass(gr->rig, gr->rig->cfg.group_timeout_ms - 10);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "*DATA1 POLL1-2 POLL1-2 POLL1-2 POLL1-2");
	rig_pass(gr->rig, 10);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "END!");
	group_expect_event(gr, RDG_GROUP_DROPPED, ETIMEDOUT);
	expect_report(gr, 1, RDG_FATE_UNKNOWN, ETIMEDOUT);
}

static void a_new_ticket_replaces_the_admission(struct kunit *test)
{
	struct group_rig *gr = admit(test);

	send(gr, 0, 1);
	join(gr, RDG_GROUP_HEARD);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "*DATA1");
	gr->join_id++;
	join(gr, 0);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "END! POLL2-2");
	group_expect_event(gr, RDG_GROUP_DROPPED, ECONNRESET);
	group_expect_event(gr, RDG_GROUP_ADMITTED, 0);
	expect_report(gr, 1, RDG_FATE_UNKNOWN, ECONNRESET);

	/* This time it has not heard the multicast. */
	send(gr, 0, 0);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "DATA2");
}

static void a_leave_acks_for_the_last_time(struct kunit *test)
{
	struct group_rig *gr = admit(test);

	send(gr, 0, 1);
	send(gr, 0, 2);
	group_post(gr, (struct rdg_group_hdr) { .type = RDG_GROUP_LEAVE, .seq = 2 }, NULL, 0);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "*DATA1 *DATA2 END");
	group_expect_event(gr, RDG_GROUP_LEFT, 0);
	expect_report(gr, 1, RDG_FATE_DELIVERED, 0);
	expect_report(gr, 2, RDG_FATE_NOT_DELIVERED, ECONNREFUSED);
}

static void a_closed_socket_still_repairs_and_admits_nobody(struct kunit *test)
{
	struct group_rig *gr = admit(test);

	send(gr, 0, 0);
	rig_close(gr->rig, 1);
	ack(gr, 1, RDG_GROUP_CREDIT, 0x1);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "*DATA1 DATA1");
	ack(gr, 2, RDG_GROUP_CREDIT, 0);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "END");
	KUNIT_EXPECT_EQ(test, rig_count(gr->rig, groups), 0);

	join(gr, 0);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "END");
	KUNIT_EXPECT_EQ(test, gr->last[RDG_GROUP_END].sport, 0);
}

static void an_orphan_gives_up_in_time(struct kunit *test)
{
	struct group_rig *gr = admit(test);

	gr->rig->rn->cfg.orphan_timeout_ms = 1000;
	send(gr, 0, 0);
	rig_close(gr->rig, 1);
	rig_pass(gr->rig, 1000);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "*DATA1 POLL1-2 END!");
	KUNIT_EXPECT_EQ(test, rig_count(gr->rig, group_tx_failed), 1);
	KUNIT_EXPECT_EQ(test, rig_count(gr->rig, orphans), 0);
}

static void an_orphan_over_the_limit_gives_up_at_once(struct kunit *test)
{
	struct group_rig *gr = admit(test);

	gr->rig->rn->cfg.orphan_max_bytes = 0;
	send(gr, 0, 0);
	rig_close(gr->rig, 1);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "*DATA1 END!");
	KUNIT_EXPECT_EQ(test, rig_count(gr->rig, sockets), 1);
}

static void a_member_is_served_whichever_allocation_fails(struct kunit *test)
{
	struct group_rig *gr = admit(test);
	struct rig *rig = gr->rig;
	bool struck = true;
	u64 seq;

	for (seq = 1; struck; seq++) {
		sim_fail_nth(seq);
		gr->join_id++;
		/* A member repeats its JOIN, and the second does no harm if the first was taken. */
		join(gr, RDG_GROUP_HEARD);
		rig_run(rig);
		join(gr, RDG_GROUP_HEARD);
		rig_run(rig);
		send(gr, RDG_GROUP_SMALL + 1, 0);
		ack(gr, seq, RDG_GROUP_CREDIT, 0x1);
		rig_run(rig);
		struck = sim_fail_nth(0);

		rig_pass(rig, POLL_DELAY_MS);
		group_sent(gr);
		KUNIT_ASSERT_EQ(test, gr->last[RDG_GROUP_POLL].join_id, gr->join_id);
		KUNIT_ASSERT_EQ(test, gr->last[RDG_GROUP_DATA].seq, seq);
		ack(gr, seq + 1, RDG_GROUP_CREDIT, 0);
		rig_ack(rig, rig->peer->tx.next);
		rig_run(rig);
		KUNIT_ASSERT_EQ(test, rig_count(rig, group_tx_delivered), seq);
	}
	KUNIT_EXPECT_GT(test, seq, 4);
}

static void the_number_of_groups_has_a_limit(struct kunit *test)
{
	struct group_rig *gr = group_rig_create(test);

	gr->rig->rn->cfg.max_groups = 0;
	KUNIT_EXPECT_EQ(test, try_send(gr, 0, 0), -ENOBUFS);
	KUNIT_EXPECT_EQ(test, rig_count(gr->rig, group_limit), 1);
}

static void pings_go_in_bursts_beside_a_group(struct kunit *test)
{
	struct group_rig *gr = admit(test);
	struct rig *rig = gr->rig;
	u64 first = rig->peer->tx.next;
	int i;

	for (i = 0; i < 4; i++)
		rig_send(rig, 2, RDG_ECHO_PORT, SZ_4K);
	rig_flush(rig);
	KUNIT_EXPECT_EQ(test, rig->peer->tx.next, first + 2);

	/* The group passes those that wait. */
	gr->stream++;
	join(gr, RDG_GROUP_HEARD);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "END");
	KUNIT_ASSERT_EQ(test, rig->peer->tx.next, first + 3);
	rig_ack(rig, first + 3);
	rig_wait(rig, 1100);
	KUNIT_EXPECT_EQ(test, rig->peer->tx.next, first + 5);
}

static struct kunit_case rdg_group_sender_cases[] = {
	KUNIT_CASE(long_datagrams_go_in_parts_to_a_member_that_takes_them),
	KUNIT_CASE(small_datagrams_go_in_parts_and_large_ones_are_offered),
	KUNIT_CASE(a_full_queue_pair_stops_a_datagram_between_its_parts),
	KUNIT_CASE(without_multicast_the_peer_carries_everything),
	KUNIT_CASE(a_repair_is_repeated_only_after_a_poll_that_followed_it),
	KUNIT_CASE(a_member_without_credit_holds_the_stream),
	KUNIT_CASE(a_silent_member_is_dropped),
	KUNIT_CASE(a_new_ticket_replaces_the_admission),
	KUNIT_CASE(a_leave_acks_for_the_last_time),
	KUNIT_CASE(a_closed_socket_still_repairs_and_admits_nobody),
	KUNIT_CASE(an_orphan_gives_up_in_time),
	KUNIT_CASE(an_orphan_over_the_limit_gives_up_at_once),
	KUNIT_CASE(a_member_is_served_whichever_allocation_fails),
	KUNIT_CASE(the_number_of_groups_has_a_limit),
	KUNIT_CASE(pings_go_in_bursts_beside_a_group),
	{}
};

RIG_SUITE(rdg_group_sender);
