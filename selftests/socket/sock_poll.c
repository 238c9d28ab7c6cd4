// SPDX-License-Identifier: GPL-2.0
/* What poll and epoll say, and the notices of a destination that has room again. */

#include <sys/epoll.h>

#include "stream.h"

#define NR_READERS	3

static int add_to(int epoll, int fd, int events, int tag)
{
	struct epoll_event event = { .events = events, .data.u32 = tag };

	ASSERT_OK(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event));
	return epoll;
}

static int epoll_for(int epoll, int timeout_ms)
{
	struct epoll_event event = {};

	ASSERT_LE(0, epoll_wait(epoll, &event, 1, timeout_ms));
	return event.events;
}

static long wait_readable(void *fd)
{
	return poll_for(*(int *)fd, POLLIN, -1);
}

RDG_TEST(levels_and_edges)
{
	struct addr closed = addr_of("127.0.0.1", CLOSED_PORT);
	struct sock tx = local(), rx = local();
	int level = add_to(epoll_create1(0), rx.fd, EPOLLIN, 0);
	int edge = add_to(epoll_create1(0), rx.fd, EPOLLIN | EPOLLET, 0);

	EXPECT_EQ(POLLOUT, events_now(unbound()));
	EXPECT_EQ(0, epoll_for(level, 0));

	/* Each datagram and each report is an edge, although the last is unread. */
	for (int i = 0; i < 2; i++) {
		ASSERT_EQ(0, send_seq(tx.fd, rx.addr, 0, 0, 0));
		EXPECT_EQ(EPOLLIN, epoll_for(edge, PATIENCE_MS));
		EXPECT_EQ(0, epoll_for(edge, 0));
		EXPECT_EQ(EPOLLIN, epoll_for(level, 0));
	}
	for (int i = 0; i < 2; i++) {
		EXPECT_EQ(POLLIN | POLLOUT, events_now(rx.fd));
		EXPECT_TRUE(gets_seq(rx.fd, 0, 0));
	}
	EXPECT_EQ(0, epoll_for(level, 0));
	for (int i = 0; i < 2; i++) {
		ASSERT_EQ(FILLER, send_id(rx.fd, closed, i, RDG_MSG_CONFIRM));
		EXPECT_EQ(EPOLLERR, epoll_for(edge, PATIENCE_MS));
		EXPECT_EQ(0, epoll_for(edge, 0));
	}
}

RDG_TEST(pollout_follows_the_last_refusal)
{
	struct sock tx = small(), a = small(), b = small(), live = local();
	int sent_a = congest(tx.fd, a.addr), edge;

	EXPECT_EQ(0, events_now(tx.fd));
	edge = add_to(epoll_create1(0), tx.fd, EPOLLOUT | EPOLLET, 0);
	EXPECT_TRUE(passes(tx.fd, live, 10));
	EXPECT_EQ(EPOLLOUT, epoll_for(edge, 0));

	/* A loop of poll and send goes round once, and acks from others do not wake it. */
	EXPECT_ERRNO(EAGAIN, send_seq(tx.fd, a.addr, 0, 0, MSG_DONTWAIT));
	settle(tx.fd);
	EXPECT_EQ(0, events_now(tx.fd));

	/* Any destination that refused will do, not only the last. */
	congest(tx.fd, b.addr);
	EXPECT_EQ(0, epoll_for(edge, 0));
	EXPECT_TRUE(drains(a.fd, sent_a));
	EXPECT_EQ(EPOLLOUT, epoll_for(edge, PATIENCE_MS));

	congest(tx.fd, b.addr);
	EXPECT_ERRNO(EAGAIN, send_seq(tx.fd, b.addr, MIB, 0, MSG_DONTWAIT));
	EXPECT_EQ(0, events_now(tx.fd));
	ASSERT_OK(cancel(tx.fd, b.addr));
	EXPECT_EQ(EPOLLOUT, epoll_for(edge, 0));
}

RDG_TEST(dest_events)
{
	struct sock tx = small(), rx[] = { small(), small() };
	int sent[ARRAY_SIZE(rx)];

	for (int i = 0; i < ARRAY_SIZE(rx); i++)
		sent[i] = congest(tx.fd, rx[i].addr);
	/* A full receive buffer does not keep notices out. */
	congest(small().fd, tx.addr);
	set_option(tx.fd, SOL_RDG, RDG_DEST_EVENTS, 1);

	/* However often a destination refuses, it is named once. */
	for (int i = 0; i < 6; i++)
		EXPECT_ERRNO(EAGAIN, send_seq(tx.fd, rx[i % 2].addr, i * KIB, 0, MSG_DONTWAIT));
	EXPECT_EQ(POLLIN | POLLOUT, events_now(tx.fd));

	for (int i = ARRAY_SIZE(rx); i--;) {
		struct rdg_dest_event zero = {};
		struct input in;

		EXPECT_TRUE(drains(rx[i].fd, sent[i]));
		in = next_notice(tx.fd, RDG_DEST_EVENT);
		EXPECT_TRUE(same_addr(rx[i].addr, in.from));
		EXPECT_EQ(sizeof(zero), in.size);
		EXPECT_EQ(0, memcmp(&zero, in.bytes, sizeof(zero)));
		EXPECT_EQ(1, send_seq(tx.fd, rx[i].addr, 1, 0, MSG_DONTWAIT));
		settle(tx.fd);
		EXPECT_EQ(-EAGAIN, receive(tx.fd, MSG_ERRQUEUE).len);
	}
}

RDG_TEST(cong_monitor)
{
	struct sock tx = small(), rx = with_buffers(bound("127.0.0.1", 5000 + 37), 0);
	int sent = congest(tx.fd, rx.addr);
	struct blocked poller;

	set_option(tx.fd, SOL_RDS, RDS_CONG_MONITOR, 1);
	EXPECT_ERRNO(ENOBUFS, send_seq(tx.fd, rx.addr, 1, 0, MSG_DONTWAIT));
	EXPECT_EQ(POLLOUT, events_now(tx.fd));
	block(&poller, wait_readable, &tx.fd);
	EXPECT_TRUE(drains(rx.fd, sent));
	EXPECT_EQ(POLLIN, result_of(&poller));

	/* A call with no room for the notice leaves it, as does a peek. */
	ASSERT_EQ(10, send_seq(rx.fd, tx.addr, 10, 0, 0));
	ASSERT_SOON(queued(tx.fd, FIONREAD));
	EXPECT_TRUE(gets_seq(tx.fd, 10, 0));
	EXPECT_EQ(-EAGAIN, receive_into(tx.fd, 1, CMSG_LEN(7), MSG_DONTWAIT).len);
	for (int i = 0; i < 2; i++) {
		struct input in = receive(tx.fd, i ? 0 : MSG_PEEK);

		EXPECT_EQ(0, in.len);
		EXPECT_EQ(0, in.from.len);
		EXPECT_EQ(SOL_RDS, in.level);
		EXPECT_EQ(RDS_CMSG_CONG_UPDATE, in.type);
		EXPECT_EQ(RDS_CONG_MONITOR_MASK(port_of(rx.addr)), in.mask);
	}
	EXPECT_EQ(POLLOUT, events_now(tx.fd));
	EXPECT_TRUE(passes(tx.fd, rx, 10));
}

/* Return: whether the destination refused. */
static bool send_all(int fd, struct addr to, int *seq)
{
	for (; *seq < STREAM_LENGTH; ++*seq) {
		if (send_seq(fd, to, stream_len(*seq), *seq, MSG_DONTWAIT) < 0) {
			ASSERT_EQ(EAGAIN, errno);
			return true;
		}
	}
	return false;
}

/* Return: whether the stream has ended. */
static bool receive_all(int fd, int *seq)
{
	int first = *seq;
	long len;

	while ((len = receive(fd, MSG_DONTWAIT).len) != -EAGAIN)
		ASSERT_TRUE(stream_matches((*seq)++, inbox, len));
	return first < STREAM_LENGTH && *seq == STREAM_LENGTH;
}

/* One thread, tiny buffers, and no call but on an edge: a lost wake-up is a stall. */
static void run_event_loop(bool dest_events)
{
	int sent[NR_READERS] = {}, received[NR_READERS] = {}, ended = 0, refusals = 0;
	struct sock tx = with_buffers(local(), 0), rx[NR_READERS];
	int epoll = add_to(epoll_create1(0), tx.fd, EPOLLOUT | EPOLLET, NR_READERS);

	set_option(tx.fd, SOL_RDG, RDG_DEST_EVENTS, dest_events);
	for (int i = 0; i < NR_READERS; i++) {
		rx[i] = with_buffers(bound("127.0.0.1", 6000 + 10 * dest_events + i), 0);
		add_to(epoll, rx[i].fd, EPOLLIN | EPOLLET, i);
		refusals += send_all(tx.fd, rx[i].addr, &sent[i]);
	}

	while (ended < NR_READERS) {
		struct epoll_event event;
		int i;

		ASSERT_EQ(1, epoll_wait(epoll, &event, 1, PATIENCE_MS));
		i = event.data.u32;
		if (i < NR_READERS) {
			ended += receive_all(rx[i].fd, &received[i]);
		} else if (dest_events) {
			while (events_now(tx.fd) & POLLERR) {
				i = port_of(next_notice(tx.fd, RDG_DEST_EVENT).from) % 10;
				refusals += send_all(tx.fd, rx[i].addr, &sent[i]);
			}
		} else {
			for (i = 0; i < NR_READERS; i++)
				refusals += send_all(tx.fd, rx[i].addr, &sent[i]);
		}
	}
	EXPECT_LT(NR_READERS, refusals);
}

RDG_TEST(edge_triggered_program)
{
	run_event_loop(false);
	run_event_loop(true);
}
