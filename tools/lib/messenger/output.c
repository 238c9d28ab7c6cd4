// SPDX-License-Identifier: MIT
/* Sending without waiting. A peer that cannot be sent to is blocked until it is worth a new try. */

#include "internal.h"

/* The kernel gives no notice when it has memory again. */
#define RDG_RETRY_US		10000
/* It is longer than any stall that the kernel's failover and fallback cause. */
#define RDG_STALL_MS		10000
#define RDG_FENCE_MS		500
/* No call has this id, so its report is ignored. */
#define RDG_ID_ASIDE		1

static int rdg_peer_block(struct rdg_peer *peer)
{
	rdg_list_add(&peer->m->blocked, &peer->blocked_node);
	return -EAGAIN;
}

void rdg_peer_unblock(struct rdg_peer *peer)
{
	rdg_list_remove(&peer->blocked_node);
	rdg_peer_mark_due(peer);
}

/* Returns -EAGAIN, for the caller to pass on. */
int rdg_peer_retry_soon(struct rdg_peer *peer)
{
	rdg_timer_set(&peer->m->timers, &peer->m->retry, rdg_now_us() + RDG_RETRY_US);
	return rdg_peer_block(peer);
}

static void rdg_output_set_full(struct rdg_messenger *m, bool full)
{
	if (m->full != full)
		rdg_loop_want_output(&m->loop, full);
	m->full = full;
}

/* Let all blocked peers try again. The one that went first last time goes last. */
void rdg_output_resume(struct rdg_messenger *m)
{
	struct rdg_peer *first = rdg_list_first(&m->blocked, struct rdg_peer, blocked_node), *peer;

	rdg_output_set_full(m, false);
	rdg_list_for_each(peer, &m->blocked, blocked_node)
		if (peer != first)
			rdg_peer_unblock(peer);
	if (first)
		rdg_peer_unblock(first);
}

static void rdg_output_retry(struct rdg_timer *timer)
{
	rdg_output_resume(rdg_container_of(timer, struct rdg_messenger, retry));
}

void rdg_output_init(struct rdg_messenger *m)
{
	rdg_list_init(&m->blocked);
	m->retry.expired = rdg_output_retry;
}

/*
 * A peer that does not read may take as long as it likes, unless so many do that the socket is
 * full for everybody. Then the kernel is told to fail old datagrams, which ends their peers.
 */
void rdg_output_tick(struct rdg_messenger *m)
{
	if (m->shedding != m->full)
		rdg_set_option(m->loop.socket, RDG_DELIVERY_TIMEOUT, m->full ? RDG_STALL_MS : 0);
	m->shedding = m->full;
	rdg_output_resume(m);
}

static size_t rdg_batch_vectors(const struct rdg_batch *batch)
{
	return batch->vectors[1].iov_len ? 2 : 1;
}

static int rdg_output(struct rdg_messenger *m, const union rdg_address *to,
		      const struct iovec *vectors, size_t count, struct rdg_send_options *options)
{
	options->flags |= RDG_SEND_DONTWAIT;
	return rdg_sendv(m->loop.socket, to, vectors, count, options) < 0 ? -errno : 0;
}

/* Returns 0; -EAGAIN, with the peer blocked; or another error of sendmsg. */
int rdg_peer_try(struct rdg_peer *peer, const struct iovec *vectors, size_t count,
		 struct rdg_send_options *options)
{
	struct rdg_messenger *m = peer->m;
	int err;

	if (m->full)
		return rdg_peer_block(peer);
	err = rdg_output(m, &peer->address, vectors, count, options);
	/*
	 * A full socket is followed by POLLOUT, and a congested destination by a notice. Both
	 * give EAGAIN. If the socket is not full and a second try fails too, it is the latter.
	 */
	if (err == -EAGAIN) {
		rdg_output_set_full(m, rdg_loop_is_full(&m->loop));
		if (!m->full)
			err = rdg_output(m, &peer->address, vectors, count, options);
	}
	if (err == -ENOBUFS)
		return rdg_peer_retry_soon(peer);
	return err == -EAGAIN ? rdg_peer_block(peer) : err;
}

/* The same, but a want of memory blocks the peer too. */
int rdg_peer_send(struct rdg_peer *peer, const struct rdg_batch *batch,
		  struct rdg_send_options *options)
{
	int err = rdg_peer_try(peer, batch->vectors, rdg_batch_vectors(batch), options);

	return err == -ENOMEM ? rdg_peer_retry_soon(peer) : err;
}

/* For records that the peer cannot do without. Returns whether they were sent. */
bool rdg_peer_send_or_end(struct rdg_peer *peer, const struct rdg_batch *batch,
			  const union rdg_address *from)
{
	int err = rdg_peer_send(peer, batch, &(struct rdg_send_options) { .from = from });

	if (err && err != -EAGAIN)
		rdg_peer_end(peer, -err);
	return !err;
}

/* The same for one record, to a peer that may be blocked or ending. */
bool rdg_peer_send_record(struct rdg_peer *peer, const struct rdg_record *rec,
			  const union rdg_address *from)
{
	struct rdg_batch batch;

	rdg_batch_init(&batch);
	rdg_batch_add(&batch, rec);
	return rdg_peer_may_send(peer) && rdg_peer_send_or_end(peer, &batch, from);
}

/*
 * Send a record for which we keep no state, now or never, so that no sender can make us queue
 * without bound. With an id in @fence, its fate is reported soon, whatever it is.
 */
int rdg_send_aside(struct rdg_messenger *m, const union rdg_address *to,
		   const union rdg_address *from, const struct rdg_record *rec, uint64_t fence)
{
	struct rdg_send_options options = {
		.flags		= RDG_SEND_TIMEOUT | (fence ? RDG_SEND_CONFIRM : 0),
		.timeout_ms	= fence ? RDG_FENCE_MS : RDG_STALL_MS,
		.id		= fence ?: RDG_ID_ASIDE,
		.from		= from,
	};
	struct rdg_batch batch;

	rdg_batch_init(&batch);
	rdg_batch_add(&batch, rec);
	return rdg_output(m, to, batch.vectors, 1, &options);
}
