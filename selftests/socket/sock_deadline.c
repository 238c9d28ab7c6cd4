// SPDX-License-Identifier: GPL-2.0
/*
 * One datagram's own timeout, cancelling by id, and what an event loop needs so as not to block.
 * Also on: debug.
 */

#include <sys/epoll.h>

#include "helpers.h"

#define NO_TIMEOUT	(-1L)

/* A sender with a large buffer, whose next datagrams will wait for the reader. */
struct stall {
	struct sock	tx;
	struct sock	rx;
	int		sent;
};

static struct stall stall(void)
{
	struct stall s = { .tx = small(), .rx = small() };

	s.sent = congest(s.tx.fd, s.rx.addr);
	with_buffers(s.tx, 64 * MIB);
	return s;
}

/* The datagram has the pattern and the length of its id. */
static void send_tagged(int fd, struct addr to, __u64 id, long timeout_ms)
{
	struct {
		struct cmsghdr		id_header;
		struct rdg_msg_id	id;
		struct cmsghdr		timeout_header;
		__u32			timeout;
	} control = {
		{ CMSG_LEN(sizeof(control.id)), SOL_RDG, RDG_MSG_ID }, { id, RDG_MSG_CONFIRM },
		{ CMSG_LEN(sizeof(__u32)), SOL_RDG, RDG_MSG_TIMEOUT }, timeout_ms,
	};
	struct iovec iov = { pattern(id), id % 100 };
	struct msghdr msg = { &to.sa, to.len, &iov, 1, &control, sizeof(control), 0 };

	if (timeout_ms == NO_TIMEOUT)
		msg.msg_controllen = CMSG_SPACE(sizeof(control.id));
	ASSERT_EQ(id % 100, sys(sendmsg(fd, &msg, MSG_DONTWAIT)));
}

static int cancel_id(int fd, __u64 id)
{
	return setsockopt(fd, SOL_RDG, RDG_CANCEL, &id, sizeof(id));
}

RDG_TEST(timeouts_strike_in_their_own_order)
{
	struct stall s = stall();
	__s64 start = last_tick_ms();

	send_tagged(s.tx.fd, s.rx.addr, 1, NO_TIMEOUT);
	send_tagged(s.tx.fd, s.rx.addr, 2, 600 * slow);
	send_tagged(s.tx.fd, s.rx.addr, 3, UINT32_MAX);
	send_tagged(s.tx.fd, s.rx.addr, 4, 100);
	send_tagged(s.tx.fd, s.rx.addr, 5, 0);
	EXPECT_TRUE(gets_report(s.tx.fd, s.rx.addr, 4, ETIMEDOUT));
	EXPECT_LE(100, now_ms() - start);
	EXPECT_TRUE(gets_report(s.tx.fd, s.rx.addr, 2, ETIMEDOUT));
	EXPECT_LE(600 * slow, now_ms() - start);

	EXPECT_TRUE(drains(s.rx.fd, s.sent));
	for (int id = 1; id <= 5; id += 2) {
		EXPECT_TRUE(gets_seq(s.rx.fd, id, id));
		EXPECT_TRUE(gets_report(s.tx.fd, s.rx.addr, id, 0));
	}
}

RDG_TEST(a_timeout_of_its_own_outlasts_that_of_the_socket)
{
	struct stall s = stall();
	int waiting = queued(s.tx.fd, SIOCOUTQ) / COST(FILLER);

	send_tagged(s.tx.fd, s.rx.addr, 1, 0);
	send_tagged(s.tx.fd, s.rx.addr, 2, NO_TIMEOUT);
	send_tagged(s.tx.fd, s.rx.addr, 3, 600000);
	send_tagged(s.tx.fd, s.rx.addr, 4, NO_TIMEOUT);
	set_option(s.tx.fd, SOL_RDG, RDG_DELIVERY_TIMEOUT, 1);
	EXPECT_TRUE(gets_report(s.tx.fd, s.rx.addr, 2, ETIMEDOUT));
	EXPECT_TRUE(gets_report(s.tx.fd, s.rx.addr, 4, ETIMEDOUT));
	EXPECT_TRUE(drains(s.rx.fd, s.sent - waiting));
	EXPECT_TRUE(gets_seq(s.rx.fd, 1, 1));
	EXPECT_TRUE(gets_seq(s.rx.fd, 3, 3));
}

RDG_TEST(no_timeout_keeps_an_orphan_for_ever)
{
	struct stall s;

	new_namespace();
	write_file(SYSCTL "orphan_timeout_ms", "100");
	s = stall();
	send_tagged(s.tx.fd, s.rx.addr, 1, 0);
	send_tagged(s.tx.fd, s.rx.addr, 2, 600000);
	close(s.tx.fd);
	ASSERT_SOON(!counter("orphans"));
	EXPECT_EQ(0, counter("failed_timeout"));
}

RDG_TEST(cancel_takes_only_its_id)
{
	struct stall s = stall();
	struct sock second = small();
	int filled = congest(small().fd, second.addr), seen = 0;

	for (int id = 1; id <= 3; id++) {
		send_tagged(s.tx.fd, s.rx.addr, id, NO_TIMEOUT);
		send_tagged(s.tx.fd, second.addr, id, 600000);
		send_tagged(s.tx.fd, s.rx.addr, 2, NO_TIMEOUT);
	}
	/* A datagram without an id does not have the id 0. */
	ASSERT_OK(cancel_id(s.tx.fd, 0));
	ASSERT_OK(cancel_id(s.tx.fd, 1ULL << 32 | 2));
	EXPECT_EQ(-EAGAIN, receive(s.tx.fd, MSG_ERRQUEUE).len);

	ASSERT_OK(cancel_id(s.tx.fd, 2));
	for (struct input in; (in = receive(s.tx.fd, MSG_ERRQUEUE)).len != -EAGAIN; seen++) {
		EXPECT_EQ(2, in.report.id);
		EXPECT_EQ(ECANCELED, in.report.error);
		EXPECT_EQ(RDG_FATE_NOT_DELIVERED, in.report.fate);
	}
	EXPECT_EQ(5, seen);
	EXPECT_TRUE(drains(s.rx.fd, s.sent));
	EXPECT_TRUE(gets_seq(s.rx.fd, 1, 1));
	EXPECT_TRUE(gets_seq(s.rx.fd, 3, 3));
	EXPECT_LT(0, filled);
	EXPECT_TRUE(is_empty(s.rx.fd));
}

/* From the back, so that a search from the front would pass 200 million datagrams. */
RDG_TEST(many_cancels)
{
	const int count = 20000 / slow;
	struct stall s = stall();
	int before = queued(s.tx.fd, SIOCOUTQ);

	for (__u64 id = 1; id <= count; id++)
		ASSERT_EQ(FILLER, send_id(s.tx.fd, s.rx.addr, id, 0));
	for (__u64 id = count; id; id--)
		ASSERT_OK(cancel_id(s.tx.fd, id));
	EXPECT_EQ(before, queued(s.tx.fd, SIOCOUTQ));
}

RDG_TEST(bad_arguments)
{
	struct sock s = local();
	__u32 words[2] = { 1, 1 };

	EXPECT_ERRNO(EINVAL, setsockopt(s.fd, SOL_RDG, RDG_CANCEL, words, sizeof(words[0])));
	EXPECT_ERRNO(EINVAL, send_cmsg(s.fd, s.addr, SOL_RDG, RDG_MSG_TIMEOUT, words, 3));
	EXPECT_ERRNO(E2BIG, send_cmsg(s.fd, s.addr, SOL_RDG, RDG_MSG_TIMEOUT, words, 8));
	EXPECT_ERRNO(EOPNOTSUPP, send_cmsg(s.fd, addr_of("239.1.1.1", 5), SOL_RDG, RDG_MSG_TIMEOUT,
					   words, 4));
}

static long blocking_send(void *arg)
{
	struct stall *s = arg;

	return send_seq(s->tx.fd, s->rx.addr, 1, 0, 0);
}

RDG_TEST(a_larger_send_buffer_wakes_its_sender)
{
	struct stall s = { .tx = small(), .rx = small() };
	struct epoll_event event = { .events = EPOLLOUT | EPOLLET };
	int epoll = epoll_create1(0);
	struct blocked sender;

	congest(s.tx.fd, s.rx.addr);
	ASSERT_OK(epoll_ctl(epoll, EPOLL_CTL_ADD, s.tx.fd, &event));
	with_buffers(s.tx, 16 * KIB);
	EXPECT_EQ(0, epoll_wait(epoll, &event, 1, 0));
	with_buffers(s.tx, 64 * KIB);
	EXPECT_EQ(1, epoll_wait(epoll, &event, 1, 0));

	congest(s.tx.fd, s.rx.addr);
	block(&sender, blocking_send, &s);
	with_buffers(s.tx, 128 * KIB);
	EXPECT_EQ(1, result_of(&sender));

	set_option(s.tx.fd, SOL_RDG, RDG_DEST_EVENTS, 1);
	congest(s.tx.fd, s.rx.addr);
	while (!receive(s.tx.fd, MSG_ERRQUEUE).len)
		;
	with_buffers(s.tx, 256 * KIB);
	EXPECT_TRUE(same_addr(s.rx.addr, next_notice(s.tx.fd, RDG_DEST_EVENT).from));
}

RDG_TEST(a_region_is_freed_with_a_notice)
{
	const int kinds[] = { RDG_MR_READ, RDG_MR_READ | RDG_MR_ON_DEMAND };
	struct rdg_free_mr args = {};
	struct input in;
	struct sock s;

	new_namespace();
	s = local();
	for (int i = 0; i < ARRAY_SIZE(kinds); i++) {
		struct rdg_get_mr get = {
			.addr = (uintptr_t)inbox, .length = MIB,
			.cookie_addr = (uintptr_t)&args.cookie, .flags = kinds[i],
		};

		ASSERT_OK(setsockopt(s.fd, SOL_RDG, RDG_GET_MR, &get, sizeof(get)));
		args.flags = 1;
		EXPECT_ERRNO(EINVAL, setsockopt(s.fd, SOL_RDG, RDG_FREE_MR, &args, sizeof(args)));
		args.flags = 0;
		EXPECT_ERRNO(EINVAL,
			     setsockopt(unbound(), SOL_RDG, RDG_FREE_MR, &args, sizeof(args)));
		ASSERT_OK(setsockopt(s.fd, SOL_RDG, RDG_FREE_MR, &args, sizeof(args)));
		EXPECT_ERRNO(EINVAL, setsockopt(s.fd, SOL_RDG, RDG_FREE_MR, &args, sizeof(args)));

		in = next_notice(s.fd, RDG_MR_EVENT);
		EXPECT_EQ(args.cookie, in.mr.cookie);
		EXPECT_EQ(0, in.from.len);
		EXPECT_EQ(0, counter("pinned_pages"));
	}
}
