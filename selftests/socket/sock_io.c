// SPDX-License-Identifier: GPL-2.0
/* The calls and flags that move data, and how they wait. */

#include <sys/uio.h>
#include <linux/net_tstamp.h>

#include "helpers.h"

#define BATCH	8

static atomic_int signals;

static struct sock connected_to(struct sock to)
{
	struct sock s = small();

	ASSERT_OK(connect_to(s.fd, to.addr));
	return s;
}

static long blocking_read(void *fd)
{
	return read(*(int *)fd, inbox, sizeof(inbox));
}

static long blocking_write(void *fd)
{
	return write(*(int *)fd, pattern(1), 10 * KIB);
}

static void set_timeout(int fd, int name, int ms)
{
	struct timeval value = { ms / 1000, ms % 1000 * 1000 };

	ASSERT_OK(setsockopt(fd, SOL_SOCKET, name, &value, sizeof(value)));
}

static void count_signal(int signal)
{
	signals++;
}

static void interrupt(struct blocked *b, int flags)
{
	struct sigaction action = { .sa_handler = count_signal, .sa_flags = flags };

	signals = 0;
	ASSERT_OK(sigaction(SIGUSR1, &action, NULL));
	pthread_kill(b->thread, SIGUSR1);
	ASSERT_SOON(signals);
}

RDG_TEST(any_size_at_any_buffer_size)
{
	/* Either side of each length at which the module changes how it holds a datagram. */
	static const int edges[] = { 1, 1792, 3776, 4096, 8192, 16384, 32768, 65536, MIB - 1 };
	static const int buffers[] = { 0, 200 * KIB, 8 * MIB };

	for (int b = 0; b < ARRAY_SIZE(buffers); b++) {
		struct sock tx = with_buffers(local(), buffers[b]);
		struct sock rx = with_buffers(local(), buffers[b]);

		for (int e = 0; e < ARRAY_SIZE(edges); e++)
			for (int len = edges[e] - 1; len <= edges[e] + 1; len++)
				ASSERT_TRUE(passes(tx.fd, rx, len));
	}
}

RDG_TEST(read_write_and_vectors)
{
	struct iovec out[] = { { pattern(0), 3 }, {}, { pattern(3), 70000 }, { pattern(0), 0 } };
	struct iovec in[] = { { inbox, 5000 }, {}, { inbox + 5000, MIB - 5000 } };
	static const int flags[] = { MSG_NOSIGNAL, MSG_DONTWAIT, MSG_EOR, MSG_CONFIRM };
	struct sock rx = local(), tx = connected_to(rx);

	EXPECT_EQ(10, write(tx.fd, pattern(1), 10));
	EXPECT_EQ(0, write(tx.fd, "", 0));
	EXPECT_EQ(70003, writev(tx.fd, out, ARRAY_SIZE(out)));
	EXPECT_EQ(10, read(rx.fd, inbox, 100));
	EXPECT_EQ(0, memcmp(inbox, pattern(1), 10));
	EXPECT_EQ(0, read(rx.fd, inbox, 100));
	EXPECT_EQ(70003, readv(rx.fd, in, ARRAY_SIZE(in)));
	EXPECT_EQ(0, memcmp(inbox, pattern(0), 70003));

	settle(tx.fd);
	for (int i = 0; i < ARRAY_SIZE(flags); i++) {
		EXPECT_EQ(20, send(tx.fd, pattern(i), 20, flags[i]));
		/* It does not join datagrams. */
		EXPECT_EQ(20, recv(rx.fd, inbox, 100, MSG_WAITALL));
	}
}

RDG_TEST(batches)
{
	struct sock tx = local(), rx = local();
	struct mmsghdr msgs[BATCH + 1] = {};
	struct iovec iov[BATCH + 1];
	struct addr from[BATCH + 1];

	for (int i = 0; i <= BATCH; i++) {
		iov[i] = (struct iovec) { pattern(i), i < BATCH ? i * 700 : MIB + 1 };
		msgs[i].msg_hdr = (struct msghdr) { &rx.addr, rx.addr.len, &iov[i], 1, NULL, 0, 0 };
	}
	/* The last is refused, which must not hold back those before it. */
	ASSERT_EQ(BATCH, sendmmsg(tx.fd, msgs, BATCH + 1, 0));
	ASSERT_SOON(!queued(tx.fd, SIOCOUTQ));

	for (int i = 0; i <= BATCH; i++) {
		iov[i] = (struct iovec) { inbox + i * 8 * KIB, 8 * KIB };
		msgs[i].msg_hdr.msg_name = &from[i];
		from[i].len = tx.addr.len;
	}
	ASSERT_EQ(BATCH, recvmmsg(rx.fd, msgs, BATCH + 1, MSG_WAITFORONE, NULL));
	for (int i = 0; i < BATCH; i++) {
		ASSERT_EQ(i * 700, msgs[i].msg_len);
		EXPECT_EQ(0, memcmp(iov[i].iov_base, pattern(i), i * 700));
		EXPECT_TRUE(same_addr(tx.addr, from[i]));
	}
}

RDG_TEST(peek_truncate_and_measure)
{
	struct sock tx = local(), rx = local();
	struct input in;

	EXPECT_EQ(0, queued(rx.fd, FIONREAD));
	ASSERT_EQ(0, send_seq(tx.fd, rx.addr, 0, 0, 0));
	ASSERT_EQ(50000, send_seq(tx.fd, rx.addr, 50000, 1, 0));
	ASSERT_EQ(20, send_seq(tx.fd, rx.addr, 20, 2, 0));
	ASSERT_EQ(30, send_seq(tx.fd, rx.addr, 30, 3, 0));
	ASSERT_SOON(!queued(tx.fd, SIOCOUTQ));

	EXPECT_EQ(0, queued(rx.fd, FIONREAD));
	EXPECT_TRUE(gets_seq(rx.fd, 0, 0));
	EXPECT_EQ(50000, queued(rx.fd, FIONREAD));
	EXPECT_EQ(50000, recv(rx.fd, NULL, 0, MSG_PEEK | MSG_TRUNC));
	in = receive(rx.fd, MSG_PEEK);
	EXPECT_EQ(50000, in.len);
	EXPECT_EQ(0, in.flags);
	EXPECT_TRUE(same_addr(tx.addr, in.from));
	EXPECT_EQ(0, memcmp(inbox, pattern(1), 50000));

	memset(inbox, 0, 50000);
	in = receive_into(rx.fd, 49999, 0, 0);
	EXPECT_EQ(49999, in.len);
	EXPECT_EQ(MSG_TRUNC, in.flags);
	EXPECT_EQ(0, memcmp(inbox, pattern(1), 49999));
	EXPECT_EQ(0, inbox[49999]);
	EXPECT_EQ(20, receive_into(rx.fd, 5, 0, MSG_TRUNC).len);
	EXPECT_TRUE(gets_seq(rx.fd, 30, 3));
	EXPECT_EQ(-EAGAIN, receive(rx.fd, MSG_PEEK | MSG_DONTWAIT).len);
}

RDG_TEST(timeouts)
{
	struct sock rx = small(), tx = connected_to(rx);
	int sent = congest(tx.fd, rx.addr);
	__s64 start = last_tick_ms();

	set_timeout(tx.fd, SO_RCVTIMEO, 100);
	EXPECT_ERRNO(EAGAIN, blocking_read(&tx.fd));
	EXPECT_LE(90, now_ms() - start);

	start = last_tick_ms();
	set_timeout(tx.fd, SO_SNDTIMEO, 100);
	EXPECT_ERRNO(EAGAIN, write(tx.fd, "", 1));
	EXPECT_ERRNO(EAGAIN, blocking_write(&tx.fd));
	EXPECT_LE(180, now_ms() - start);

	set_timeout(tx.fd, SO_SNDTIMEO, 0);
	ASSERT_OK(fcntl(tx.fd, F_SETFL, O_NONBLOCK));
	EXPECT_ERRNO(EAGAIN, blocking_write(&tx.fd));
	EXPECT_TRUE(drains(rx.fd, sent));
	EXPECT_TRUE(is_empty(rx.fd));
}

/* Leave @b blocked, in a call that a signal has restarted. */
static void check_signals(struct blocked *b, long (*call)(void *fd), int *fd, int timeout)
{
	block(b, call, fd);
	interrupt(b, 0);
	EXPECT_EQ(-EINTR, result_of(b));

	set_timeout(*fd, timeout, 1000000);
	block(b, call, fd);
	interrupt(b, SA_RESTART);
	EXPECT_EQ(-EINTR, result_of(b));

	set_timeout(*fd, timeout, 0);
	block(b, call, fd);
	interrupt(b, SA_RESTART);
	ASSERT_SOON(is_asleep(b));
}

RDG_TEST(signals_interrupt_or_restart)
{
	struct sock rx = small(), tx = connected_to(rx);
	struct blocked b;
	int sent;

	check_signals(&b, blocking_read, &rx.fd, SO_RCVTIMEO);
	ASSERT_EQ(5, write(tx.fd, pattern(0), 5));
	EXPECT_EQ(5, result_of(&b));

	sent = congest(tx.fd, rx.addr);
	check_signals(&b, blocking_write, &tx.fd, SO_SNDTIMEO);
	/* A blocked thread does not hold the socket. */
	EXPECT_TRUE(passes(tx.fd, local(), 10));
	EXPECT_TRUE(drains(rx.fd, sent));
	EXPECT_EQ(10 * KIB, result_of(&b));
	EXPECT_TRUE(gets_seq(rx.fd, 10 * KIB, 1));
	EXPECT_TRUE(is_empty(rx.fd));
}

RDG_TEST(sigio)
{
	struct sock rx = local();

	signal(SIGIO, count_signal);
	ASSERT_OK(fcntl(rx.fd, F_SETOWN, getpid()));
	ASSERT_OK(fcntl(rx.fd, F_SETFL, O_ASYNC));
	ASSERT_EQ(1, send_seq(unbound(), rx.addr, 1, 0, 0));
	ASSERT_SOON(signals);
}

RDG_TEST(timestamps_tell_the_arrival)
{
	static const int options[][2] = {
		{ SO_TIMESTAMP, 1 },
		{ SO_TIMESTAMPNS, 1 },
		{ SO_TIMESTAMPING, SOF_TIMESTAMPING_RX_SOFTWARE | SOF_TIMESTAMPING_SOFTWARE },
	};
	struct sock tx = local();

	for (int i = 0; i < ARRAY_SIZE(options); i++) {
		__s64 before = clock_us(CLOCK_REALTIME), after, stamp;
		struct sock rx = local();
		struct input in;

		set_option(rx.fd, SOL_SOCKET, options[i][0], options[i][1]);
		ASSERT_EQ(1, send_seq(tx.fd, rx.addr, 1, 0, 0));
		ASSERT_TRUE(becomes(rx.fd, POLLIN));
		after = clock_us(CLOCK_REALTIME);

		in = receive(rx.fd, 0);
		ASSERT_EQ(SOL_SOCKET, in.level);
		ASSERT_EQ(options[i][0], in.type);
		stamp = in.ts.tv_sec * 1000000LL + (i ? in.ts.tv_nsec / 1000 : in.tv.tv_usec);
		EXPECT_LE(before, stamp);
		EXPECT_GE(after, stamp);
	}
}
