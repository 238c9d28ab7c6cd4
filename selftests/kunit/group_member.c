// SPDX-License-Identifier: GPL-2.0
/* A socket that has joined a group, to which the test sends. */

#include "group_rig.h"

#define TIMEOUT_MS	2000
#define PART		900
#define LARGE		20000

static int membership(struct group_rig *gr, int option)
{
	struct ip_mreq mreq = { .imr_multiaddr.s_addr = htonl(RIG_GROUP) };

	return rig_option(gr->rig, 1, SOL_IP, option, &mreq, sizeof(mreq));
}

static void beacon(struct group_rig *gr)
{
	group_cast(gr, (struct rdg_group_hdr) { .type = RDG_GROUP_BEACON }, NULL, 0);
}

static void poll(struct group_rig *gr, u64 owed, u64 sent)
{
	group_post(gr, (struct rdg_group_hdr) {
		.type = RDG_GROUP_POLL, .seq = owed, .sent = sent, .timeout_ms = TIMEOUT_MS,
	}, NULL, 0);
}

static void cast_part(struct group_rig *gr, u64 seq, u32 length, u32 offset)
{
	group_cast(gr, (struct rdg_group_hdr) {
		.type = RDG_GROUP_DATA, .seq = seq, .length = length, .offset = offset,
	}, gr->rig->pattern + offset, min(length - offset, PART));
}

static void post_data(struct group_rig *gr, u64 seq, u32 length)
{
	group_post(gr, (struct rdg_group_hdr) {
		.type = RDG_GROUP_DATA, .seq = seq, .length = length,
	}, NULL, length);
}

static void cast_pull(struct group_rig *gr, u64 seq, u32 length, u64 cookie)
{
	group_cast(gr, (struct rdg_group_hdr) {
		.type = RDG_GROUP_PULL, .seq = seq, .length = length, .cookie = cookie,
	}, NULL, 0);
}

static void answer_pull(struct group_rig *gr, enum rdg_denial denial)
{
	rig_run(gr->rig);
	rig_put(gr->rig, &(struct rdg_record) { .type = RDG_REC_LEASE, .lease.denial = denial });
	rig_deliver(gr->rig, RDG_CLOSE_NONE);
	rig_do_jobs(gr->rig);
	rig_flush(gr->rig);
	rig_ack(gr->rig, gr->rig->peer->tx.next);
}

static struct group_rig *ask_to_join(struct kunit *test)
{
	struct group_rig *gr = group_rig_create(test);

	KUNIT_ASSERT_EQ(test, membership(gr, IP_ADD_MEMBERSHIP), 0);
	KUNIT_ASSERT_STREQ(test, group_sent(gr), "SEEK");
	beacon(gr);
	KUNIT_ASSERT_STREQ(test, group_sent(gr), "JOIN");
	gr->join_id = gr->last[RDG_GROUP_JOIN].join_id;
	return gr;
}

/* The member is owed from datagram 10. */
static struct group_rig *join(struct kunit *test)
{
	struct group_rig *gr = ask_to_join(test);

	poll(gr, 10, 10);
	KUNIT_ASSERT_STREQ(test, group_sent(gr), "ACK10");
	return gr;
}

static void a_gap_is_asked_for_and_holds_up_what_follows(struct kunit *test)
{
	struct group_rig *gr = join(test);

	cast_part(gr, 11, 11, 0);
	cast_part(gr, 13, 13, 0);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "ACK10/5");
	KUNIT_EXPECT_EQ(test, rig_recv(gr->rig, 1), -EAGAIN);

	post_data(gr, 10, 10);
	post_data(gr, 11, 11);
	cast_part(gr, 10, 10, 0);
	rig_pass(gr->rig, 20);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "ACK12/1");
	KUNIT_EXPECT_EQ(test, rig_recv(gr->rig, 1), 10);
	KUNIT_EXPECT_EQ(test, rig_recv(gr->rig, 1), 11);
	KUNIT_EXPECT_EQ(test, rig_recv(gr->rig, 1), -EAGAIN);
}

static void a_long_datagram_that_lacks_a_part_is_asked_for_at_its_end(struct kunit *test)
{
	struct group_rig *gr = join(test);
	u32 offset;

	for (offset = 0; offset < LARGE; offset += PART)
		cast_part(gr, 10, LARGE, offset);
	for (offset = 0; offset < LARGE; offset += PART)
		if (offset != PART)
			cast_part(gr, 11, LARGE, offset);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "ACK11/1");
	KUNIT_ASSERT_EQ(test, rig_recv(gr->rig, 1), LARGE);
	KUNIT_EXPECT_MEMEQ(test, gr->rig->received, gr->rig->pattern, LARGE);

	/* Parts are counted for the length that the first gives, so they cannot change that. */
	cast_part(gr, 11, 2 * PART, 0);
	for (offset = PART; offset < LARGE; offset += PART)
		cast_part(gr, 11, LARGE, offset);
	rig_run(gr->rig);
	KUNIT_EXPECT_EQ(test, rig_recv(gr->rig, 1), -EAGAIN);
}

static void a_part_out_of_turn_spoils_only_its_datagram(struct kunit *test)
{
	struct group_rig *gr = join(test);

	cast_part(gr, 10, 2000, 0);
	cast_part(gr, 10, 2000, 2 * PART);
	cast_part(gr, 11, 1000, 0);
	cast_part(gr, 10, 2000, PART);
	cast_part(gr, 11, 1000, PART);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "ACK10/1");
	post_data(gr, 10, 2000);
	rig_run(gr->rig);
	KUNIT_EXPECT_EQ(test, rig_recv(gr->rig, 1), 2000);
	KUNIT_EXPECT_EQ(test, rig_recv(gr->rig, 1), 1000);
	KUNIT_EXPECT_MEMEQ(test, gr->rig->received, gr->rig->pattern, 1000);
}

static void a_large_datagram_is_pulled_or_else_asked_for(struct kunit *test)
{
	struct group_rig *gr = join(test);

	cast_pull(gr, 10, LARGE, 1);
	cast_pull(gr, 10, LARGE, 1);
	answer_pull(gr, RDG_DENY_NONE);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "");
	KUNIT_EXPECT_EQ(test, rig_recv(gr->rig, 1), LARGE);
	KUNIT_EXPECT_EQ(test, rig_count(gr->rig, rdma_reads), 1);

	cast_pull(gr, 11, LARGE, 1);
	answer_pull(gr, RDG_DENY_COOKIE);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "ACK11/1");
	/* The sender had no memory for a region. */
	cast_pull(gr, 12, LARGE, 0);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "ACK11/3");
}

static void a_pull_may_outlast_its_group(struct kunit *test)
{
	struct group_rig *gr = join(test);

	cast_pull(gr, 10, LARGE, 1);
	rig_run(gr->rig);
	KUNIT_EXPECT_EQ(test, membership(gr, IP_DROP_MEMBERSHIP), 0);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "LEAVE10");
	KUNIT_EXPECT_EQ(test, rig_count(gr->rig, groups), 0);
	answer_pull(gr, RDG_DENY_NONE);
	rig_run(gr->rig);
	KUNIT_EXPECT_EQ(test, rig_recv(gr->rig, 1), -EAGAIN);
}

static void a_sender_cannot_make_a_member_hold_more_than_its_credit(struct kunit *test)
{
	struct group_rig *gr = join(test);

	cast_pull(gr, 11, RDG_MAX_DATAGRAM, 1);
	cast_pull(gr, 12, RDG_MAX_DATAGRAM, 1);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "ACK10/5");
	KUNIT_EXPECT_EQ(test, rig_count(gr->rig, rdma_reads), 1);
}

static void a_full_socket_withholds_credit_but_no_ack(struct kunit *test)
{
	struct group_rig *gr = join(test);
	const u32 count = RDG_GROUP_CREDIT / rdg_cost(8000) + 1;
	u32 i, size = 0;

	rig_option(gr->rig, 1, SOL_SOCKET, SO_RCVBUF, &size, sizeof(size));
	for (i = 0; i < count; i++)
		post_data(gr, 10 + i, 8000);
	rig_pass(gr->rig, 20);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "ACK26");
	KUNIT_EXPECT_EQ(test, gr->last[RDG_GROUP_ACK].credit, 0);

	for (i = 0; i < count; i++)
		KUNIT_EXPECT_EQ(test, rig_recv(gr->rig, 1), 8000);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "ACK26");
	KUNIT_EXPECT_EQ(test, gr->last[RDG_GROUP_ACK].credit, RDG_GROUP_CREDIT);
}

static void the_sender_is_told_when_multicast_stops_and_starts(struct kunit *test)
{
	struct group_rig *gr = join(test);

	KUNIT_EXPECT_TRUE(test, gr->last[RDG_GROUP_ACK].flags & RDG_GROUP_HEARD);
	rig_pass(gr->rig, 2 * TIMEOUT_MS);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "ACK10");
	KUNIT_EXPECT_EQ(test, gr->last[RDG_GROUP_ACK].flags, RDG_GROUP_TAKES_LONG);
	beacon(gr);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "ACK10");
	KUNIT_EXPECT_TRUE(test, gr->last[RDG_GROUP_ACK].flags & RDG_GROUP_HEARD);
}

static void a_sender_that_sends_only_beacons_is_lost(struct kunit *test)
{
	struct group_rig *gr = join(test);
	int i;

	for (i = 0; i <= 2 * TIMEOUT_MS / 1000; i++) {
		KUNIT_EXPECT_STREQ(test, group_sent(gr), "");
		beacon(gr);
		rig_pass(gr->rig, 1000);
	}
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "JOIN");
	group_expect_event(gr, RDG_GROUP_LOST, ETIMEDOUT);
	KUNIT_EXPECT_NE(test, gr->last[RDG_GROUP_JOIN].join_id, gr->join_id);
}

static void an_unanswered_join_is_taken_back_and_sought_again(struct kunit *test)
{
	struct group_rig *gr = ask_to_join(test);

	rig_pass(gr->rig, 2 * gr->rig->cfg.group_timeout_ms);
	KUNIT_EXPECT_EQ(test, rig_count(gr->rig, group_feeds), 1);
	group_sent(gr);
	rig_pass(gr->rig, 1000);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "LEAVE0!");
	rig_pass(gr->rig, gr->rig->cfg.group_timeout_ms);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "SEEK");
}

static void a_socket_that_connects_elsewhere_leaves_the_sender(struct kunit *test)
{
	struct sockaddr_in other = { AF_INET, htons(RIG_SPORT + 1), { htonl(RIG_REMOTE) } };
	struct group_rig *gr = join(test);

	KUNIT_ASSERT_EQ(test, kernel_connect(gr->rig->sockets[0], (void *)&other, sizeof(other), 0),
			0);
	cast_part(gr, 10, 1, 0);
	beacon(gr);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "LEAVE10");
	beacon(gr);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "");
	KUNIT_EXPECT_EQ(test, rig_recv(gr->rig, 1), -EAGAIN);
}

static void foreign_and_forged_packets_are_dropped(struct kunit *test)
{
	struct group_rig *gr = join(test);
	struct rdg_wire_group *wire = (void *)gr->message;
	struct rig *rig = gr->rig;

	cast_part(gr, 10, 0, 0);
	wire->seq = cpu_to_be64(11);
	rig_multicast(rig, RIG_REMOTE + 1, wire, RDG_GROUP_HDR);
	rig_multicast(rig, RIG_REMOTE, wire, RDG_GROUP_HDR - 1);
	wire->port = cpu_to_be16(RIG_GROUP_PORT + 1);
	rig_multicast(rig, RIG_REMOTE, wire, RDG_GROUP_HDR);
	group_cast(gr, (struct rdg_group_hdr) { .type = RDG_GROUP_END }, NULL, 0);
	rig_run(rig);
	KUNIT_EXPECT_EQ(test, rig_count(rig, group_rx_invalid), 3);
	KUNIT_EXPECT_EQ(test, rig_count(rig, group_rx_datagrams), 1);
}

static void a_flood_of_multicast_cannot_shut_out_its_repair(struct kunit *test)
{
	struct group_rig *gr = join(test);
	int i;

	for (i = 0; i < SZ_16M / PART && !rig_count(gr->rig, group_rx_overflow); i++)
		cast_part(gr, 9, PART, 0);
	KUNIT_EXPECT_EQ(test, rig_count(gr->rig, group_rx_overflow), 1);
	post_data(gr, 10, 5);
	rig_run(gr->rig);
	KUNIT_EXPECT_EQ(test, rig_recv(gr->rig, 1), 5);
}

static void one_address_has_a_limited_number_of_senders(struct kunit *test)
{
	struct group_rig *gr = ask_to_join(test);

	for (gr->stream = 2; gr->stream <= RDG_MAX_SENDERS + 1; gr->stream++)
		beacon(gr);
	rig_run(gr->rig);
	KUNIT_EXPECT_EQ(test, rig_count(gr->rig, group_feeds), RDG_MAX_SENDERS);
	KUNIT_EXPECT_EQ(test, rig_count(gr->rig, group_limit), 1);
}

static void a_poll_from_beyond_means_that_the_member_was_dropped(struct kunit *test)
{
	struct group_rig *gr = join(test);

	poll(gr, 11, 11);
	KUNIT_EXPECT_STREQ(test, group_sent(gr), "JOIN");
	group_expect_event(gr, RDG_GROUP_LOST, ECONNRESET);
}

static void a_datagram_arrives_once_whichever_allocation_fails(struct kunit *test)
{
	struct group_rig *gr = join(test);
	struct rig *rig = gr->rig;
	bool struck = true;
	u64 seq, reads;

	for (seq = 10; struck; seq++) {
		reads = rig_count(rig, rdma_reads);
		sim_fail_nth(seq - 9);
		cast_pull(gr, seq, RDG_GROUP_SMALL + 1, 1);
		poll(gr, seq, seq + 1);
		rig_run(rig);
		if (!rig->link)
			rig_connect(rig, rig->peer->tx.next);
		if (rig_count(rig, rdma_reads) != reads)
			answer_pull(gr, RDG_DENY_NONE);
		rig_run(rig);
		struck = sim_fail_nth(0);

		post_data(gr, seq, RDG_GROUP_SMALL + 1);
		rig_pass(rig, 100);
		group_sent(gr);
		KUNIT_ASSERT_EQ(test, gr->last[RDG_GROUP_ACK].seq, seq + 1);
		KUNIT_ASSERT_EQ(test, rig_recv(rig, 1), RDG_GROUP_SMALL + 1);
		KUNIT_ASSERT_EQ(test, rig_recv(rig, 1), -EAGAIN);
	}
	KUNIT_EXPECT_LT(test, rig_count(rig, group_rx_pulls), seq - 10);
}

static struct kunit_case rdg_group_member_cases[] = {
	KUNIT_CASE(a_gap_is_asked_for_and_holds_up_what_follows),
	KUNIT_CASE(a_long_datagram_that_lacks_a_part_is_asked_for_at_its_end),
	KUNIT_CASE(a_part_out_of_turn_spoils_only_its_datagram),
	KUNIT_CASE(a_large_datagram_is_pulled_or_else_asked_for),
	KUNIT_CASE(a_pull_may_outlast_its_group),
	KUNIT_CASE(a_sender_cannot_make_a_member_hold_more_than_its_credit),
	KUNIT_CASE(a_full_socket_withholds_credit_but_no_ack),
	KUNIT_CASE(the_sender_is_told_when_multicast_stops_and_starts),
	KUNIT_CASE(a_sender_that_sends_only_beacons_is_lost),
	KUNIT_CASE(an_unanswered_join_is_taken_back_and_sought_again),
	KUNIT_CASE(a_socket_that_connects_elsewhere_leaves_the_sender),
	KUNIT_CASE(foreign_and_forged_packets_are_dropped),
	KUNIT_CASE(a_flood_of_multicast_cannot_shut_out_its_repair),
	KUNIT_CASE(one_address_has_a_limited_number_of_senders),
	KUNIT_CASE(a_poll_from_beyond_means_that_the_member_was_dropped),
	KUNIT_CASE(a_datagram_arrives_once_whichever_allocation_fails),
	{}
};

RIG_SUITE(rdg_group_member);
