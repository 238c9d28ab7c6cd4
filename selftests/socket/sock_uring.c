// SPDX-License-Identifier: GPL-2.0
/* io_uring, which tries without blocking, then polls, then tries the same request again. */

#include <liburing.h>

#include "stream.h"

enum { SEND, RECEIVE };

static struct io_uring ring;

static struct io_uring_sqe *request(void)
{
	if (!ring.sq.ring_ptr)
		ASSERT_EQ(0, io_uring_queue_init(8, &ring, 0));
	return io_uring_get_sqe(&ring);
}

static struct io_uring_cqe completion(void)
{
	struct __kernel_timespec patience = { .tv_sec = PATIENCE_MS / 1000 };
	struct io_uring_cqe *cqe, copy;

	ASSERT_LE(0, io_uring_submit(&ring));
	ASSERT_EQ(0, io_uring_wait_cqe_timeout(&ring, &cqe, &patience));
	copy = *cqe;
	io_uring_cqe_seen(&ring, cqe);
	return copy;
}

static void submit_pending(void)
{
	ASSERT_EQ(1, io_uring_submit(&ring));
	ASSERT_EQ(0, io_uring_cq_ready(&ring));
}

/* The stream takes turns at the three ways to send, and at the three to receive. */
static void start(int direction, int fd, int seq)
{
	static struct iovec iovs[2][2];
	static struct msghdr msgs[2];
	size_t len = direction == SEND ? stream_len(seq) : STREAM_LARGEST;
	char *data = direction == SEND ? pattern(seq) : inbox;
	struct io_uring_sqe *sqe = request();
	struct msghdr *msg = &msgs[direction];

	iovs[direction][0] = (struct iovec) { data, len / 2 };
	iovs[direction][1] = (struct iovec) { data + len / 2, len - len / 2 };
	*msg = (struct msghdr) { .msg_iov = iovs[direction], .msg_iovlen = 2 };

	if (seq % 3 == 0)
		io_uring_prep_rw(direction == SEND ? IORING_OP_SENDMSG : IORING_OP_RECVMSG,
				 sqe, fd, msg, 1, 0);
	else if (seq % 3 == 1)
		io_uring_prep_rw(direction == SEND ? IORING_OP_SEND : IORING_OP_RECV,
				 sqe, fd, data, len, 0);
	else
		io_uring_prep_rw(direction == SEND ? IORING_OP_WRITE : IORING_OP_READ,
				 sqe, fd, data, len, 0);
	io_uring_sqe_set_data64(sqe, direction);
}

RDG_TEST(stream_through_tiny_buffers)
{
	struct sock tx = with_buffers(local(), 0), rx = with_buffers(local(), 0);
	int sent = 0, received = 0;

	io_uring_prep_connect(request(), tx.fd, &rx.addr.sa, rx.addr.len);
	ASSERT_EQ(0, completion().res);

	start(RECEIVE, rx.fd, 0);
	start(SEND, tx.fd, 0);
	while (sent < STREAM_LENGTH || received < STREAM_LENGTH) {
		struct io_uring_cqe cqe = completion();

		if (cqe.user_data == SEND) {
			ASSERT_EQ(stream_len(sent), cqe.res);
			if (++sent < STREAM_LENGTH)
				start(SEND, tx.fd, sent);
		} else {
			ASSERT_TRUE(stream_matches(received, inbox, cqe.res));
			if (++received < STREAM_LENGTH)
				start(RECEIVE, rx.fd, received);
		}
	}
	EXPECT_TRUE(is_empty(rx.fd));
}

RDG_TEST(requests_that_wait)
{
	static const int lengths[] = { 100, 100 * KIB };
	struct sock tx = small(), rx = small();
	struct io_uring_sqe *sqe;

	ASSERT_OK(connect_to(tx.fd, rx.addr));
	for (int i = 0; i < ARRAY_SIZE(lengths); i++) {
		struct iovec iov = { pattern(7), lengths[i] };
		struct msghdr msg = { .msg_iov = &iov, .msg_iovlen = 1 };
		int sent = congest(tx.fd, rx.addr);

		io_uring_prep_sendmsg(request(), tx.fd, &msg, 0);
		submit_pending();
		EXPECT_TRUE(drains(rx.fd, sent));
		EXPECT_EQ(lengths[i], completion().res);
		EXPECT_TRUE(gets_seq(rx.fd, lengths[i], 7));
	}

	/* A cancelled receive takes nothing. */
	start(RECEIVE, rx.fd, 0);
	submit_pending();
	sqe = request();
	io_uring_prep_cancel64(sqe, RECEIVE, 0);
	sqe->flags |= IOSQE_CQE_SKIP_SUCCESS;
	EXPECT_EQ(-ECANCELED, completion().res);
	EXPECT_TRUE(passes(tx.fd, rx, 10));

	io_uring_prep_send_zc(request(), tx.fd, pattern(0), 10, 0, 0);
	EXPECT_EQ(-EOPNOTSUPP, completion().res);
}

RDG_TEST(multishot_receive)
{
	struct sock tx = local(), rx = local();
	struct io_uring_sqe *sqe;

	io_uring_prep_provide_buffers(request(), inbox, KIB, 8, 0, 0);
	ASSERT_EQ(0, completion().res);
	sqe = request();
	io_uring_prep_recv_multishot(sqe, rx.fd, NULL, 0, 0);
	sqe->flags |= IOSQE_BUFFER_SELECT;
	sqe->buf_group = 0;
	submit_pending();

	for (int seq = 1; seq < 6; seq++)
		ASSERT_EQ(100 * seq, send_seq(tx.fd, rx.addr, 100 * seq, seq, 0));
	for (int seq = 1; seq < 6; seq++) {
		struct io_uring_cqe cqe = completion();
		int buffer = cqe.flags >> IORING_CQE_BUFFER_SHIFT;

		ASSERT_EQ(100 * seq, cqe.res);
		EXPECT_TRUE(cqe.flags & IORING_CQE_F_MORE);
		EXPECT_EQ(0, memcmp(inbox + buffer * KIB, pattern(seq), cqe.res));
	}
}
