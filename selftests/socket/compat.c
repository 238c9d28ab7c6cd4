// SPDX-License-Identifier: GPL-2.0
/* A 32-bit caller, whose msghdr, cmsghdr, iovec and timeval are all smaller. */

#include <assert.h>

#include "helpers.h"

static_assert(sizeof(void *) == 4, "this suite is built with -m32");
/* As they are for 64-bit callers. */
static_assert(sizeof(struct rdg_msg_id) == 16 && sizeof(struct rdg_report) == 16 &&
	      sizeof(struct rdg_dest_event) == 8 && sizeof(struct rdg_peer_event) == 16 &&
	      sizeof(struct rdg_pktinfo) == 24, "a structure's size depends on the ABI");

#define BIG_ID	0xfedcba9876543210ULL

RDG_TEST(datagrams_and_ioctls)
{
	struct sock tx = small(), rx = small(), v6 = bound("::1", 0);
	struct timeval timeout = { .tv_usec = 10000 };
	struct iovec iov[] = { { pattern(0), 10 }, { pattern(10), 20 } };
	struct msghdr msg = { &rx.addr, rx.addr.len, iov, 2, NULL, 0, 0 };
	struct mmsghdr batch[] = { { .msg_hdr = msg }, { .msg_hdr = msg } };
	int sent;

	EXPECT_TRUE(passes(tx.fd, rx, 0));
	EXPECT_TRUE(passes(v6.fd, v6, MIB));
	EXPECT_ERRNO(EMSGSIZE, send_seq(tx.fd, rx.addr, MIB + 1, 0, 0));
	ASSERT_EQ(2, sendmmsg(tx.fd, batch, 2, 0));
	EXPECT_TRUE(gets_seq(rx.fd, 30, 0));
	EXPECT_TRUE(gets_seq(rx.fd, 30, 0));

	ASSERT_OK(setsockopt(rx.fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)));
	EXPECT_EQ(-EAGAIN, receive(rx.fd, 0).len);

	sent = congest(tx.fd, rx.addr);
	EXPECT_EQ(FILLER, queued(rx.fd, FIONREAD));
	sent -= queued(tx.fd, SIOCOUTQ) / COST(FILLER);
	ASSERT_OK(cancel(tx.fd, rx.addr));
	EXPECT_TRUE(drains(rx.fd, sent));
	EXPECT_TRUE(is_empty(rx.fd));
}

/* Each is read into exactly the room that a 32-bit caller would compute. */
RDG_TEST(control_messages)
{
	struct addr closed = addr_of("127.0.0.1", CLOSED_PORT);
	struct sock tx = small(), rx = small();
	__s64 before = clock_us(CLOCK_REALTIME);
	__u64 id = BIG_ID;
	struct input in;
	int sent;

	set_option(rx.fd, SOL_RDG, RDG_PKTINFO, 1);
	ASSERT_EQ(FILLER, send_id(tx.fd, rx.addr, BIG_ID, RDG_MSG_CONFIRM));
	ASSERT_TRUE(becomes(tx.fd, POLLERR));
	EXPECT_EQ(-EMSGSIZE, receive_into(tx.fd, 0, CMSG_LEN(15), MSG_ERRQUEUE).len);
	in = receive_into(tx.fd, 0, CMSG_LEN(sizeof(in.report)), MSG_ERRQUEUE);
	EXPECT_EQ(MSG_ERRQUEUE, in.flags);
	EXPECT_EQ(BIG_ID, in.report.id);

	in = receive_into(rx.fd, FILLER, CMSG_LEN(sizeof(in.pktinfo)), 0);
	EXPECT_EQ(0, in.flags);
	EXPECT_EQ(RDG_PKTINFO, in.type);
	EXPECT_EQ(0, memcmp(in.pktinfo.addr + 12, &rx.addr.in.sin_addr, 4));

	set_option(tx.fd, SOL_SOCKET, SO_TIMESTAMP, 1);
	ASSERT_EQ(1, send_seq(rx.fd, tx.addr, 1, 0, 0));
	in = receive_into(tx.fd, 1, CMSG_LEN(sizeof(in.tv)), 0);
	EXPECT_EQ(0, in.flags);
	EXPECT_LE(before, in.tv.tv_sec * 1000000LL + in.tv.tv_usec);
	EXPECT_GE(clock_us(CLOCK_REALTIME), in.tv.tv_sec * 1000000LL + in.tv.tv_usec);

	set_option(tx.fd, SOL_RDG, RDG_RECVERR, 1);
	ASSERT_EQ(FILLER, send_cmsg(tx.fd, closed, SOL_RDG, RDG_MSG_ID, &id, sizeof(id)));
	EXPECT_TRUE(gets_report(tx.fd, closed, BIG_ID, ECONNREFUSED));
	EXPECT_ERRNO(EINVAL, send_cmsg(tx.fd, closed, SOL_RDG, RDG_MSG_ID, &id, 4));

	set_option(tx.fd, SOL_RDS, RDS_CONG_MONITOR, 1);
	sent = congest(tx.fd, rx.addr);
	EXPECT_TRUE(drains(rx.fd, sent));
	ASSERT_TRUE(becomes(tx.fd, POLLIN));
	in = receive_into(tx.fd, 0, CMSG_LEN(sizeof(in.mask)), MSG_DONTWAIT);
	EXPECT_EQ(RDS_CMSG_CONG_UPDATE, in.type);
	EXPECT_EQ(RDS_CONG_MONITOR_MASK(port_of(rx.addr)), in.mask);
}
