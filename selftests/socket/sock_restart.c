// SPDX-License-Identifier: GPL-2.0
/*
 * A port that is bound again while its orphan still sends, and lanes that change under a stream.
 * Also on: debug.
 */

#include "helpers.h"

#define ORPHANS	3

static struct sock again(struct addr addr)
{
	struct sock s = { unbound(), addr };

	ASSERT_OK(bind_to(s.fd, addr));
	return with_buffers(s, MIB);
}

static void send_run(int fd, struct addr to, int *next, int count)
{
	while (count--)
		ASSERT_EQ(FILLER, send_seq(fd, to, FILLER, (*next)++, MSG_DONTWAIT));
}

RDG_TEST(orphans_go_ahead_of_the_new_socket)
{
	struct sock tx, rx, other;
	int sent;

	new_namespace();
	tx = small();
	rx = small();
	other = local();
	sent = congest(tx.fd, rx.addr);
	for (int i = 1; i <= ORPHANS; i++) {
		close(tx.fd);
		EXPECT_EQ(i, counter("orphans"));
		tx = again(tx.addr);
		/* Each takes another lane, where nothing else would make it wait. */
		set_option(tx.fd, SOL_IP, IP_TOS, 4 * i);
		send_run(tx.fd, rx.addr, &sent, 20);

		/* Other destinations do not wait, and the new socket has the input. */
		EXPECT_TRUE(passes(tx.fd, other, 10));
		EXPECT_TRUE(passes(other.fd, tx, 11));
	}
	EXPECT_EQ(ORPHANS, counter("tx_fenced"));
	EXPECT_TRUE(drains(rx.fd, sent));
	ASSERT_SOON(!counter("orphans"));
}

RDG_TEST(an_orphan_that_expires_lets_the_next_go)
{
	struct sock tx, rx;
	int sent, waiting;

	new_namespace();
	write_file(SYSCTL "orphan_timeout_ms", "300");
	tx = small();
	rx = small();
	sent = congest(tx.fd, rx.addr);
	waiting = queued(tx.fd, SIOCOUTQ) / COST(FILLER);
	close(tx.fd);
	tx = again(tx.addr);
	ASSERT_EQ(7, send_seq(tx.fd, rx.addr, 7, 7, 0));
	ASSERT_SOON(counter("failed_orphan_timeout") == waiting);
	EXPECT_TRUE(drains(rx.fd, sent - waiting));
	EXPECT_TRUE(gets_seq(rx.fd, 7, 7));
}

RDG_TEST(only_its_owner_may_take_the_port)
{
	struct sock tx = small(), rx = small();
	int stranger = unbound();

	congest(tx.fd, rx.addr);
	EXPECT_ERRNO(EADDRINUSE, bind_to(unbound(), tx.addr));
	close(tx.fd);
	ASSERT_OK(fchown(stranger, 1000, 1000));
	EXPECT_ERRNO(EADDRINUSE, bind_to(stranger, tx.addr));
	EXPECT_ERRNO(EADDRINUSE, bind_to(stranger, addr_of("::", port_of(tx.addr))));
	EXPECT_EQ(0, bind_to(unbound(), addr_of("::", port_of(tx.addr))));
}

/* The old socket's large buffer has granted credit that the new one's small buffer must honour. */
RDG_TEST(credit_outlives_the_socket_that_gave_it)
{
	struct sock tx, rx;
	int sent = 0;

	new_namespace();
	tx = with_buffers(local(), 32 * MIB);
	rx = with_buffers(local(), 16 * MIB);
	ASSERT_TRUE(passes(tx.fd, rx, 1));
	settle(tx.fd);
	close(rx.fd);
	rx = with_buffers(again(rx.addr), 32 * KIB);
	for (; sent < 6; sent++)
		ASSERT_EQ(MIB, send_seq(tx.fd, rx.addr, MIB, sent, 0));
	settle(tx.fd);
	EXPECT_EQ(0, counter("rx_refused_overrun"));
	for (int seq = 0; seq < sent; seq++)
		ASSERT_TRUE(gets_seq(rx.fd, MIB, seq));
}

RDG_TEST(a_change_of_lane_keeps_order)
{
	struct sock tx, rx;
	int sent;

	new_namespace();
	tx = small();
	rx = small();
	sent = congest(tx.fd, rx.addr);
	with_buffers(tx, MIB);
	for (int change = 1; change <= 9; change++) {
		set_option(tx.fd, SOL_IP, IP_TOS, change % 3 * 32);
		send_run(tx.fd, rx.addr, &sent, change);
	}
	EXPECT_EQ(9, counter("tx_fenced"));
	/* Each lane within a node has two peers. */
	ASSERT_SOON(counter("peers") == 6);
	EXPECT_TRUE(drains(rx.fd, sent));
}

RDG_TEST(all_lanes_share_a_destinations_room)
{
	struct sock tx = small(), rx = small();
	int sent = congest(tx.fd, rx.addr), tos = 0;

	with_buffers(tx, 128 * KIB);
	do
		set_option(tx.fd, SOL_IP, IP_TOS, tos ^= 32);
	while (send_seq(tx.fd, rx.addr, FILLER, sent++, MSG_DONTWAIT) == FILLER);
	EXPECT_GT(96 * KIB + COST(FILLER), queued(tx.fd, SIOCOUTQ));
	EXPECT_TRUE(passes(tx.fd, local(), 1));
	EXPECT_TRUE(drains(rx.fd, sent - 1));
}

RDG_TEST(a_cancel_reaches_every_lane)
{
	struct sock tx = small(), rx = small();
	int sent = congest(tx.fd, rx.addr), waiting = queued(tx.fd, SIOCOUTQ) / COST(FILLER);
	int more = 0;

	with_buffers(tx, MIB);
	for (int tos = 4; tos <= 12; tos += 4) {
		set_option(tx.fd, SOL_IP, IP_TOS, tos);
		send_run(tx.fd, rx.addr, &more, 2);
	}
	ASSERT_OK(cancel(tx.fd, rx.addr));
	EXPECT_EQ(0, queued(tx.fd, SIOCOUTQ));
	EXPECT_TRUE(drains(rx.fd, sent - waiting));
	EXPECT_TRUE(passes(tx.fd, rx, 5));
}

RDG_TEST(a_lane_that_cannot_be_had_is_no_error)
{
	struct sock tx, rx;

	new_namespace();
	tx = local();
	rx = local();
	ASSERT_TRUE(passes(tx.fd, rx, 1));

	/* The bits of ECN name no lane. */
	set_option(tx.fd, SOL_IP, IP_TOS, 3);
	EXPECT_TRUE(passes(tx.fd, rx, 2));
	write_file(SYSCTL "max_tos", "16");
	set_option(tx.fd, SOL_IP, IP_TOS, 32);
	EXPECT_EQ(32, get_option(tx.fd, SOL_IP, IP_TOS));
	EXPECT_TRUE(passes(tx.fd, rx, 3));
	write_file(SYSCTL "max_user_peers", "1");
	set_option(tx.fd, SOL_IP, IP_TOS, 16);
	EXPECT_TRUE(passes(tx.fd, rx, 4));
	EXPECT_EQ(2, counter("peers"));
}
