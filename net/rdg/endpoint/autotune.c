// SPDX-License-Identifier: GPL-2.0
/*
 * Buffers whose size the program has not set follow its traffic, up to net.rdg.max_auto_buffer.
 * A buffer grows only while it is what holds the traffic back, so a stopped or slow reader is
 * given no more, and nor are its senders.
 */

#include "internal.h"

/* A stopped reader with a default buffer takes less than this many refills of a send buffer. */
#define RDG_SNDBUF_REFILLS	4
/* A receive buffer grows if its reader takes this many times its size in the period. */
#define RDG_RCVBUF_TURNS	4
#define RDG_RCVBUF_PERIOD	(HZ / 4)

/* We lack the socket's lock, so the exchange is what lets a racing setsockopt() win. */
static void rdg_buffer_resize(struct sock *sk, int *size, u8 user_lock, int old, int new)
{
	/* Pairs with the order of the stores in sk_setsockopt(), which sets the flag first. */
	smp_rmb();
	/* Older kernels have the flags in a bit-field, which READ_ONCE() cannot read. */
	if (!data_race(sk->sk_userlocks & user_lock))
		cmpxchg(size, old, new);
}

static int rdg_buffer_doubled(const struct rdg_endpoint *ep, int size)
{
	return max_t(s64, size, min_t(s64, 2LL * size, rdg_cfg(ep->rn, max_auto_buffer)));
}

/*
 * A destination that had turned a send away has room again. If it has @backlog, the link or the
 * receiver is what makes it wait, and a larger buffer would only hold more.
 */
void rdg_sndbuf_autotune(struct rdg_endpoint *ep, bool backlog)
{
	struct rdg_sndbuf *sndbuf = &ep->sndbuf;
	struct sock *sk = ep->sk;
	int size, new;

	lockdep_assert_held(&ep->lock);

	if (!sk)
		return;
	size = READ_ONCE(sk->sk_sndbuf);
	if (!sndbuf->first_size) {
		sndbuf->refills = backlog ? 0 : sndbuf->refills + 1;
		if (sndbuf->refills < RDG_SNDBUF_REFILLS)
			return;
		sndbuf->first_size = size;
	}
	/* The bound on what a socket holds must stay true while the buffer shrinks. */
	new = backlog ? max_t(s64, size - size / 8, sndbuf->first_size) :
			rdg_buffer_doubled(ep, size);
	if (new < size && sndbuf->cost >= new)
		return;
	rdg_buffer_resize(sk, &sk->sk_sndbuf, SOCK_SNDBUF_LOCK, size, new);
	if (new > size)
		__rdg_sndbuf_review(ep);
}

/* The reader has emptied the queue. */
void rdg_rcvbuf_autotune(struct rdg_endpoint *ep)
{
	struct rdg_rcvbuf *rcvbuf = &ep->rcvbuf;
	int size = rdg_rcvbuf_size(ep);

	lockdep_assert_held(&ep->lock);

	if (jiffies - rcvbuf->period_at <= RDG_RCVBUF_PERIOD) {
		if (rcvbuf->period_cost < (u64)RDG_RCVBUF_TURNS * size)
			return;
		rdg_buffer_resize(ep->sk, &ep->sk->sk_rcvbuf, SOCK_RCVBUF_LOCK, size,
				  rdg_buffer_doubled(ep, size));
	}
	rcvbuf->period_at = jiffies;
	rcvbuf->period_cost = 0;
}
