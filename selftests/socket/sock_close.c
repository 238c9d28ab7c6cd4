// SPDX-License-Identifier: GPL-2.0
/*
 * close() does not discard: orphans, their limits, and SO_LINGER.
 * Also on: debug.
 */

#include "helpers.h"

/* A sender whose last datagrams wait for a reader. */
struct backlog {
	struct sock	tx;
	struct sock	rx;
	int		sent;
	int		waiting;
};

static struct backlog backlog(void)
{
	struct backlog b = { .tx = small(), .rx = small() };

	b.sent = congest(b.tx.fd, b.rx.addr);
	b.waiting = queued(b.tx.fd, SIOCOUTQ) / COST(FILLER);
	ASSERT_LT(0, b.waiting);
	return b;
}

static bool is_free(struct addr addr)
{
	int fd = unbound(), err;

	/* The owner of an orphan may have its port at any time. */
	ASSERT_OK(fchown(fd, 1000, 1000));
	err = bind_to(fd, addr);
	close(fd);
	return !err;
}

static void expect_discarded(struct backlog *b, const char *cause)
{
	ASSERT_SOON(is_free(b->tx.addr));
	EXPECT_EQ(b->waiting, counter(cause));
	EXPECT_EQ(0, counter("orphans"));
	EXPECT_TRUE(drains(b->rx.fd, b->sent - b->waiting));
	EXPECT_TRUE(is_empty(b->rx.fd));
}

static void linger(int fd, int seconds)
{
	struct linger value = { 1, seconds };

	ASSERT_OK(setsockopt(fd, SOL_SOCKET, SO_LINGER, &value, sizeof(value)));
}

static long blocking_close(void *fd)
{
	return close(*(int *)fd);
}

static void ignore(int signal)
{
}

RDG_TEST(first_datagrams_outlive_their_socket)
{
	struct sock rx;
	int fd;

	new_namespace();
	rx = local();
	fd = unbound();
	for (int seq = 0; seq < 100; seq++)
		ASSERT_EQ(100, send_seq(fd, rx.addr, 100, seq, 0));
	ASSERT_EQ(MIB, send_seq(fd, rx.addr, MIB, 100, 0));
	close(fd);
	for (int seq = 0; seq < 100; seq++)
		ASSERT_TRUE(gets_seq(rx.fd, 100, seq));
	EXPECT_TRUE(gets_seq(rx.fd, MIB, 100));
	ASSERT_SOON(counter("sockets") == 1);
}

RDG_TEST(orphan_keeps_its_port)
{
	struct backlog b = backlog();
	struct sock other = local();

	ASSERT_EQ(FILLER, send_id(other.fd, b.tx.addr, 1, RDG_MSG_CONFIRM));
	ASSERT_TRUE(gets_report(other.fd, b.tx.addr, 1, 0));
	close(b.tx.fd);
	EXPECT_EQ(1, counter("orphans"));
	EXPECT_TRUE(strstr(read_file("/proc/net/rdg/sockets"), " orphan\n"));
	EXPECT_FALSE(is_free(b.tx.addr));
	ASSERT_EQ(FILLER, send_id(other.fd, b.tx.addr, 2, RDG_MSG_CONFIRM));
	EXPECT_TRUE(gets_report(other.fd, b.tx.addr, 2, ECONNREFUSED));

	EXPECT_TRUE(drains(b.rx.fd, b.sent));
	ASSERT_SOON(is_free(b.tx.addr));
	EXPECT_EQ(0, counter("orphans"));
	/* The next owner inherits no input. */
	EXPECT_TRUE(is_empty(bound("127.0.0.1", port_of(b.tx.addr)).fd));
}

RDG_TEST(orphan_limits)
{
	struct backlog b;
	char limit[16];

	new_namespace();
	b = backlog();
	write_file(SYSCTL "orphan_timeout_ms", "100");
	close(b.tx.fd);
	expect_discarded(&b, "failed_orphan_timeout");
	write_file(SYSCTL "orphan_timeout_ms", "600000");

	/* The socket's own timeout still applies. */
	b = backlog();
	set_option(b.tx.fd, SOL_RDG, RDG_DELIVERY_TIMEOUT, 300);
	close(b.tx.fd);
	expect_discarded(&b, "failed_timeout");

	/* One user may have half of the bytes, and no more. */
	for (int over = 0; over < 2; over++) {
		b = backlog();
		snprintf(limit, sizeof(limit), "%d", 2 * (queued(b.tx.fd, SIOCOUTQ) - over));
		write_file(SYSCTL "orphan_max_bytes", limit);
		close(b.tx.fd);
		if (over)
			expect_discarded(&b, "failed_orphan_limit");
		else
			EXPECT_TRUE(drains(b.rx.fd, b.sent));
		ASSERT_SOON(!counter("orphans"));
	}
}

RDG_TEST(linger_waits_for_acks)
{
	struct backlog b = backlog();
	struct blocked closer;

	linger(b.tx.fd, 1000);
	block(&closer, blocking_close, &b.tx.fd);
	EXPECT_TRUE(drains(b.rx.fd, b.sent));
	EXPECT_EQ(0, result_of(&closer));
	EXPECT_TRUE(is_free(b.tx.addr));
}

RDG_TEST(linger_cut_short_leaves_an_orphan)
{
	struct backlog timed = backlog(), signalled = backlog();
	__s64 start = last_tick_ms();
	struct blocked closer;

	linger(timed.tx.fd, 1);
	EXPECT_EQ(0, close(timed.tx.fd));
	EXPECT_LE(990, now_ms() - start);
	EXPECT_TRUE(drains(timed.rx.fd, timed.sent));

	signal(SIGUSR1, ignore);
	linger(signalled.tx.fd, 1000);
	block(&closer, blocking_close, &signalled.tx.fd);
	pthread_kill(closer.thread, SIGUSR1);
	EXPECT_EQ(0, result_of(&closer));
	EXPECT_TRUE(drains(signalled.rx.fd, signalled.sent));
}

RDG_TEST(zero_linger_discards)
{
	struct backlog b = backlog();

	linger(b.tx.fd, 0);
	close(b.tx.fd);
	EXPECT_TRUE(is_free(b.tx.addr));
	expect_discarded(&b, "failed_cancelled");
}

RDG_TEST(killed_process_does_not_linger)
{
	struct backlog b = backlog();
	pid_t holder;

	linger(b.tx.fd, 1000);
	holder = fork();
	ASSERT_LE(0, holder);
	while (!holder)
		pause();
	close(b.tx.fd);
	kill(holder, SIGKILL);
	ASSERT_EQ(holder, waitpid(holder, NULL, 0));
	EXPECT_TRUE(drains(b.rx.fd, b.sent));
}
