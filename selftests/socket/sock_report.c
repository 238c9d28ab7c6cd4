// SPDX-License-Identifier: GPL-2.0
/* Once, or told: reports, confirmations, timeouts, cancellation and socket errors. */

#include "helpers.h"

#define MAX_NOTICES	4096
#define BIG_ID		0xfedcba9876543210ULL

static struct sock reporting(struct sock s)
{
	set_option(s.fd, SOL_RDG, RDG_RECVERR, 1);
	return s;
}

static int unsent(int fd)
{
	return queued(fd, SIOCOUTQ) / COST(FILLER);
}

static bool gets_reports(int fd, struct addr to, int count, int error)
{
	while (count--)
		if (!gets_report(fd, to, 0, error))
			return false;
	return true;
}

static long blocking_receive(void *fd)
{
	return recv(*(int *)fd, inbox, 1, 0);
}

RDG_TEST(no_such_port)
{
	struct addr closed = addr_of("127.0.0.1", CLOSED_PORT), v6 = addr_of("::1", CLOSED_PORT);
	struct sock tx = reporting(bound("::", 0)), rx = local();
	__u64 id = BIG_ID;

	ASSERT_EQ(FILLER, send_id(tx.fd, closed, BIG_ID, 0));
	EXPECT_TRUE(gets_report(tx.fd, closed, BIG_ID, ECONNREFUSED));
	ASSERT_EQ(FILLER, send_cmsg(tx.fd, v6, SOL_RDG, RDG_MSG_ID, &id, sizeof(id)));
	EXPECT_TRUE(gets_report(tx.fd, v6, BIG_ID, ECONNREFUSED));
	ASSERT_EQ(0, send_seq(tx.fd, closed, 0, 0, 0));
	ASSERT_EQ(MIB, send_seq(tx.fd, closed, MIB, 0, 0));
	EXPECT_TRUE(gets_reports(tx.fd, closed, 2, ECONNREFUSED));

	/* Failures are told in order, successes not at all. */
	for (int i = 0; i < 20; i++)
		ASSERT_EQ(FILLER, send_id(tx.fd, i % 2 ? rx.addr : closed, i, 0));
	for (int i = 0; i < 20; i += 2) {
		EXPECT_TRUE(gets_report(tx.fd, closed, i, ECONNREFUSED));
		EXPECT_TRUE(gets_seq(rx.fd, FILLER, 0));
	}
	EXPECT_TRUE(is_empty(tx.fd));

	/* A port that closes and opens again is found each time. */
	close(rx.fd);
	ASSERT_EQ(FILLER, send_id(tx.fd, rx.addr, 1, 0));
	EXPECT_TRUE(gets_report(tx.fd, rx.addr, 1, ECONNREFUSED));
	EXPECT_TRUE(passes(tx.fd, bound("127.0.0.1", port_of(rx.addr)), 10));
}

RDG_TEST(confirmation)
{
	struct sock tx = local(), rx = local();

	/* It needs neither RDG_RECVERR nor a read. */
	ASSERT_EQ(FILLER, send_id(tx.fd, rx.addr, BIG_ID, RDG_MSG_CONFIRM));
	ASSERT_TRUE(becomes(tx.fd, POLLERR));
	EXPECT_EQ(FILLER, queued(rx.fd, FIONREAD));
	EXPECT_EQ(0, queued(tx.fd, SIOCOUTQ));
	EXPECT_EQ(0, get_option(tx.fd, SOL_SOCKET, SO_ERROR));
	EXPECT_EQ(-EAGAIN, receive(tx.fd, MSG_DONTWAIT).len);

	EXPECT_EQ(POLLERR, poll_for(tx.fd, POLLIN | POLLPRI, 0));
	set_option(tx.fd, SOL_SOCKET, SO_SELECT_ERR_QUEUE, 1);
	EXPECT_EQ(POLLERR | POLLPRI, poll_for(tx.fd, POLLIN | POLLPRI, 0));

	/* A call that cannot take the report leaves it. */
	EXPECT_EQ(-EMSGSIZE, receive_into(tx.fd, 0, 0, MSG_ERRQUEUE).len);
	EXPECT_EQ(-EMSGSIZE, receive_into(tx.fd, 0, CMSG_LEN(15), MSG_ERRQUEUE).len);
	EXPECT_TRUE(gets_report(tx.fd, rx.addr, BIG_ID, 0));
	EXPECT_EQ(POLLOUT, events_now(tx.fd));
	EXPECT_EQ(-EAGAIN, receive(tx.fd, MSG_ERRQUEUE).len);
}

RDG_TEST(delivery_timeout)
{
	struct sock tx = reporting(small()), rx = small();
	int sent = congest(tx.fd, rx.addr), waiting = unsent(tx.fd);
	__s64 start;

	/* It is off at first, and once set applies to what is queued. */
	EXPECT_EQ(0, get_option(tx.fd, SOL_RDG, RDG_DELIVERY_TIMEOUT));
	EXPECT_FALSE(events_now(tx.fd) & POLLERR);
	set_option(tx.fd, SOL_RDG, RDG_DELIVERY_TIMEOUT, 200);
	EXPECT_TRUE(gets_reports(tx.fd, rx.addr, waiting, ETIMEDOUT));
	EXPECT_EQ(POLLOUT, events_now(tx.fd));

	start = last_tick_ms();
	ASSERT_EQ(FILLER, send_id(tx.fd, rx.addr, 7, 0));
	EXPECT_TRUE(gets_report(tx.fd, rx.addr, 7, ETIMEDOUT));
	EXPECT_LE(190, now_ms() - start);

	set_option(tx.fd, SOL_RDG, RDG_DELIVERY_TIMEOUT, 0);
	EXPECT_TRUE(drains(rx.fd, sent - waiting));
	EXPECT_TRUE(passes(tx.fd, rx, 10));
	EXPECT_TRUE(is_empty(tx.fd));
}

RDG_TEST(cancel_sent_to)
{
	struct sock tx = reporting(small()), a = small(), b = small();
	int sent_a = congest(tx.fd, a.addr), waiting_a = unsent(tx.fd);
	int sent_b = congest(tx.fd, b.addr), waiting_b = unsent(tx.fd) - waiting_a;

	ASSERT_OK(cancel(tx.fd, addr_of("127.0.0.2", port_of(a.addr))));
	ASSERT_OK(cancel(local().fd, a.addr));
	EXPECT_EQ(waiting_a + waiting_b, unsent(tx.fd));

	ASSERT_OK(cancel(tx.fd, a.addr));
	EXPECT_EQ(waiting_b, unsent(tx.fd));
	EXPECT_TRUE(gets_reports(tx.fd, a.addr, waiting_a, ECANCELED));
	EXPECT_TRUE(drains(a.fd, sent_a - waiting_a));
	EXPECT_TRUE(passes(tx.fd, a, 10));

	/* No address means every destination. */
	ASSERT_OK(setsockopt(tx.fd, SOL_RDS, RDS_CANCEL_SENT_TO, NULL, 0));
	EXPECT_TRUE(gets_reports(tx.fd, b.addr, waiting_b, ECANCELED));
	EXPECT_TRUE(drains(b.fd, sent_b - waiting_b));
	EXPECT_TRUE(is_empty(b.fd));
	EXPECT_TRUE(is_empty(tx.fd));
}

RDG_TEST(receiver_closes_on_a_backlog)
{
	struct sock tx = reporting(small()), rx = small();
	int waiting;

	congest(tx.fd, rx.addr);
	waiting = unsent(tx.fd);
	close(rx.fd);
	EXPECT_TRUE(gets_reports(tx.fd, rx.addr, waiting, ECONNREFUSED));
	EXPECT_TRUE(is_empty(tx.fd));
}

RDG_TEST(none_lost_at_a_full_socket)
{
	struct addr closed = addr_of("127.0.0.1", CLOSED_PORT);
	struct sock s = reporting(with_buffers(local(), 0));
	int received = congest(small().fd, s.addr), sent = 0;
	long result, unsettled;

	set_option(s.fd, SOL_SOCKET, SO_SNDBUFFORCE, 128 * KIB);
	unsettled = get_option(s.fd, SOL_SOCKET, SO_SNDBUF) * 3 / 4 / COST(0);

	/* Rather than drop a report, the socket takes no more; those it holds add theirs. */
	while ((result = sys(send_seq(s.fd, closed, 0, 0, 0))) == 0) {
		sent++;
		ASSERT_GE(MAX_NOTICES + unsettled, sent);
	}
	EXPECT_EQ(-ENOBUFS, result);
	EXPECT_LE(MAX_NOTICES, sent);
	EXPECT_LT(0, counter("send_reports_full"));

	EXPECT_TRUE(gets_reports(s.fd, closed, sent, ECONNREFUSED));
	EXPECT_TRUE(drains(s.fd, received));
	EXPECT_TRUE(is_empty(s.fd));
	EXPECT_TRUE(passes(s.fd, local(), 10));
}

RDG_TEST(socket_error_when_connected)
{
	struct addr closed = addr_of("127.0.0.1", CLOSED_PORT);
	struct blocked reader;
	struct sock s, rx;

	/* With neither the option nor a connection to that port, only the counter knows. */
	new_namespace();
	s = small();
	ASSERT_EQ(1, send_seq(s.fd, closed, 1, 0, 0));
	ASSERT_SOON(counter("failed_refused") == 1);
	ASSERT_OK(connect_to(s.fd, addr_of("127.0.0.2", CLOSED_PORT)));
	ASSERT_EQ(1, send_seq(s.fd, closed, 1, 0, 0));
	ASSERT_SOON(counter("failed_refused") == 2);
	EXPECT_TRUE(is_empty(s.fd));

	/* Whichever call comes first takes the error. */
	ASSERT_OK(connect_to(s.fd, closed));
	block(&reader, blocking_receive, &s.fd);
	ASSERT_EQ(1, send(s.fd, "", 1, 0));
	EXPECT_EQ(-ECONNREFUSED, result_of(&reader));
	ASSERT_EQ(1, send(s.fd, "", 1, 0));
	ASSERT_TRUE(becomes(s.fd, POLLERR));
	EXPECT_ERRNO(ECONNREFUSED, send(s.fd, "", 1, 0));
	ASSERT_EQ(1, send(s.fd, "", 1, 0));
	ASSERT_TRUE(becomes(s.fd, POLLERR));
	EXPECT_EQ(ECONNREFUSED, get_option(s.fd, SOL_SOCKET, SO_ERROR));
	EXPECT_EQ(POLLOUT, events_now(s.fd));
	EXPECT_EQ(5, counter("failed_refused"));

	/* A timeout is an error, and a cancellation is not. */
	rx = small();
	ASSERT_OK(connect_to(s.fd, rx.addr));
	congest(s.fd, rx.addr);
	ASSERT_OK(cancel(s.fd, rx.addr));
	EXPECT_EQ(POLLOUT, events_now(s.fd));
	set_option(s.fd, SOL_RDG, RDG_DELIVERY_TIMEOUT, 1);
	ASSERT_EQ(1, send(s.fd, "", 1, 0));
	ASSERT_TRUE(becomes(s.fd, POLLERR));
	EXPECT_EQ(-ETIMEDOUT, receive(s.fd, MSG_DONTWAIT).len);

	/* A report takes the error's place. */
	ASSERT_EQ(1, send(reporting(s).fd, "", 1, 0));
	EXPECT_TRUE(gets_report(s.fd, rx.addr, 0, ETIMEDOUT));
	EXPECT_EQ(0, get_option(s.fd, SOL_SOCKET, SO_ERROR));
}
