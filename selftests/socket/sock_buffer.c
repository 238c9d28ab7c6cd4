// SPDX-License-Identifier: GPL-2.0
/* Back-pressure: the limits that rdg(7) states, and whose memory it is. */

#include <limits.h>

#include "cgroup.h"
#include "helpers.h"

#define BASE_WINDOW	(16 * KIB)
#define RESERVED_DESTS	16

static long wait_writable(void *fd)
{
	return poll_for(*(int *)fd, POLLOUT, -1);
}

static void check_bounds(int buffer, int len)
{
	struct sock tx = with_buffers(local(), buffer), rx = with_buffers(local(), buffer);
	int sndbuf = get_option(tx.fd, SOL_SOCKET, SO_SNDBUF);
	int rcvbuf = get_option(rx.fd, SOL_SOCKET, SO_RCVBUF);
	int sent = congest_with(tx.fd, rx.addr, len);
	long unsent = queued(tx.fd, SIOCOUTQ);
	struct blocked poller;

	EXPECT_LE(sndbuf / 4 * 3, unsent);
	EXPECT_GT(sndbuf / 4 * 3 + COST(len), unsent);
	EXPECT_LE(rcvbuf, sent * COST(len) - unsent);
	EXPECT_GT(rcvbuf + BASE_WINDOW + 2 * COST(len), sent * COST(len) - unsent);

	block(&poller, wait_writable, &tx.fd);
	for (int seq = 0; seq < sent; seq++)
		ASSERT_TRUE(gets_seq(rx.fd, len, seq));
	EXPECT_EQ(POLLOUT, result_of(&poller));
	EXPECT_TRUE(passes(tx.fd, rx, len));
}

RDG_TEST(sender_is_refused_and_woken)
{
	check_bounds(0, 0);
	check_bounds(64 * KIB, 0);
	check_bounds(64 * KIB, 1);
	check_bounds(256 * KIB, FILLER);
	check_bounds(256 * KIB, 8 * KIB);
	EXPECT_LT(0, counter("rx_flow_stalls"));
	EXPECT_EQ(0, counter("tx_resent"));
}

RDG_TEST(large_datagrams_are_bounded_too)
{
	struct sock tx = small(), rx = small();

	/* One reaches the reader, one waits for it, and the third is refused. */
	for (int seq = 0; seq < 2; seq++) {
		ASSERT_SOON(!queued(tx.fd, SIOCOUTQ));
		ASSERT_EQ(MIB, send_seq(tx.fd, rx.addr, MIB, seq, MSG_DONTWAIT));
	}
	settle(tx.fd);
	EXPECT_ERRNO(EAGAIN, send_seq(tx.fd, rx.addr, MIB, 2, MSG_DONTWAIT));
	for (int seq = 0; seq < 2; seq++)
		EXPECT_TRUE(gets_seq(rx.fd, MIB, seq));
}

RDG_TEST(credit_holds_after_others_fill_the_buffer)
{
	struct sock early = bound("127.0.0.2", 0), late = local();
	struct sock rx = with_buffers(local(), 8 * MIB);
	const int len = 256 * KIB, to_fill = 8 * MIB / len;
	int sent;

	/* Alone, it is granted the whole buffer. Empty datagrams keep that flow alive. */
	ASSERT_TRUE(passes(early.fd, rx, 0));
	for (int seq = 0; seq < to_fill; seq++) {
		ASSERT_EQ(0, send_seq(early.fd, rx.addr, 0, seq, 0));
		ASSERT_EQ(len, send_seq(late.fd, rx.addr, len, seq, 0));
	}
	/* Echoes overtake datagrams of this size, so settle() could not tell that they move. */
	for (int seq = 0; seq < to_fill - 1; seq++) {
		ASSERT_EQ(len, send_seq(early.fd, rx.addr, len, seq, 0));
		ASSERT_SOON(!queued(early.fd, SIOCOUTQ));
	}
	sent = to_fill - 1 + congest_with(early.fd, rx.addr, len);
	EXPECT_EQ(0, counter("rx_refused_overrun"));

	for (int i = 0; i < 2 * to_fill + sent; i++)
		ASSERT_LE(0, receive(rx.fd, 0).len);
	EXPECT_TRUE(is_empty(rx.fd));
}

RDG_TEST(stalled_destinations_leave_room)
{
	struct sock tx = small(), live = local(), stalled[RESERVED_DESTS];
	struct sock filler = with_buffers(local(), 0);
	struct blocked poller;

	for (int i = 0; i < RESERVED_DESTS; i++) {
		EXPECT_TRUE(passes(tx.fd, live, 100 * KIB));
		settle(tx.fd);
		stalled[i] = with_buffers(local(), 0);
		congest_with(filler.fd, stalled[i].addr, 8 * KIB);
		ASSERT_OK(cancel(filler.fd, stalled[i].addr));
		ASSERT_EQ(100 * KIB, send_seq(tx.fd, stalled[i].addr, 100 * KIB, 0, MSG_DONTWAIT));
	}

	/* Only now is the socket as a whole full, whatever its options. */
	set_option(tx.fd, SOL_RDG, RDG_DEST_EVENTS, 1);
	EXPECT_ERRNO(EAGAIN, send_seq(tx.fd, live.addr, 0, 0, MSG_DONTWAIT));
	EXPECT_LT(0, counter("send_buffer_full"));
	EXPECT_TRUE(passes(filler.fd, live, 10));
	block(&poller, wait_writable, &tx.fd);
	close(stalled[0].fd);
	EXPECT_EQ(POLLOUT, result_of(&poller));
	EXPECT_TRUE(passes(tx.fd, live, 10));
}

static int buffer_of(struct sock s, int name)
{
	return get_option(s.fd, SOL_SOCKET, name);
}

/* Pass datagrams for a while, each of which is read at once. Return: the receive buffer. */
static int keep_up(struct sock tx, struct sock rx)
{
	for (int i = 0; i < 64; i++) {
		ASSERT_EQ(64 * KIB, send_seq(tx.fd, rx.addr, 64 * KIB, 0, 0));
		ASSERT_EQ(0, recv(rx.fd, NULL, 0, 0));
	}
	return buffer_of(rx, SO_RCVBUF);
}

RDG_TEST(only_a_reader_that_keeps_up_gets_a_larger_buffer)
{
	struct sock tx = local(), rx = local(), set = with_buffers(local(), 64 * KIB);
	int sndbuf = buffer_of(tx, SO_SNDBUF), rcvbuf = buffer_of(rx, SO_RCVBUF);
	int sent = congest(tx.fd, rx.addr);

	EXPECT_EQ(sndbuf, buffer_of(tx, SO_SNDBUF));
	EXPECT_EQ(rcvbuf, buffer_of(rx, SO_RCVBUF));
	EXPECT_TRUE(drains(rx.fd, sent));

	ASSERT_SOON(keep_up(tx, rx) > rcvbuf);
	EXPECT_GE(MIB, keep_up(tx, rx));
	EXPECT_EQ(64 * KIB, keep_up(tx, set));
}

RDG_TEST(direct_delivery_keeps_order_credit_and_reports)
{
	struct sock tx = small(), rx = small();
	long long direct = counter("tx_direct");
	int sent;

	/* The first datagram makes the flow. The rest go directly, until the credit ends. */
	ASSERT_TRUE(passes(tx.fd, rx, 1));
	settle(tx.fd);
	sent = congest(tx.fd, rx.addr);
	EXPECT_LT(direct, counter("tx_direct"));
	EXPECT_GT(direct + sent, counter("tx_direct"));
	EXPECT_TRUE(drains(rx.fd, sent));

	settle(tx.fd);
	direct = counter("tx_direct");
	EXPECT_TRUE(passes(tx.fd, rx, 8 * KIB));
	EXPECT_EQ(direct + 1, counter("tx_direct"));
	EXPECT_ERRNO(EFAULT, sendto(tx.fd, NULL, 10, 0, &rx.addr.sa, rx.addr.len));

	set_option(tx.fd, SOL_RDG, RDG_RECVERR, 1);
	close(rx.fd);
	ASSERT_EQ(FILLER, send_id(tx.fd, rx.addr, 7, 0));
	EXPECT_TRUE(gets_report(tx.fd, rx.addr, 7, ECONNREFUSED));
	EXPECT_EQ(0, counter("link_end_protocol"));
}

RDG_TEST(queues_are_charged_to_the_cgroup)
{
	char dir[] = CGROUPS "/rdg-test-XXXXXX", home[PATH_MAX];
	struct sock other = small(), s;
	int sent;

	enter_cgroup(dir, home);
	s = with_buffers(local(), 8 * MIB);

	/* The kernel charges in batches, so only megabytes show. */
	sent = congest_with(s.fd, other.addr, 32 * KIB);
	ASSERT_SOON(charged("kernel") >= queued(s.fd, SIOCOUTQ) - MIB);
	for (int seq = 0; seq < sent; seq++)
		ASSERT_TRUE(gets_seq(other.fd, 32 * KIB, seq));
	ASSERT_SOON(charged("kernel") < MIB);

	for (int seq = 0; seq < 4; seq++)
		ASSERT_EQ(MIB, send_seq(other.fd, s.addr, MIB, seq, 0));
	ASSERT_SOON(charged("sock") >= 4 * MIB);
	/* Where pages are large, the pieces come from the slab, and take twice their length. */
	for (int seq = 0; seq < (getpagesize() > 4 * KIB ? 3 : 1); seq++)
		EXPECT_TRUE(gets_seq(s.fd, MIB, seq));
	ASSERT_SOON(charged("sock") < 4 * MIB);

	close(s.fd);
	ASSERT_SOON(charged("sock") < MIB);
	write_file(home, "0");
	ASSERT_OK(rmdir(dir));
}
