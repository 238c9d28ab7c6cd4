// SPDX-License-Identifier: GPL-2.0
/* An endpoint's send queues: one for each destination, for as long as it has msgs. */

#include "internal.h"

/* This much may wait for each peer's echo requesters, however full the echo buffer is. */
#define RDG_ECHO_RESERVE	SZ_8K
/*
 * This much may wait in each queue of a kernel endpoint. There is no limit for the whole
 * endpoint, since dead nodes could fill that. Short msgs get twice as much, so that data
 * cannot shut control messages out.
 */
#define RDG_KERNEL_BACKLOG	SZ_4M
#define RDG_KERNEL_SHORT	128

struct rdg_sendq_key {
	struct rdg_peer	*peer;
	u16		port;
};

static struct rdg_sendq_key rdg_sendq_key(const struct rdg_ep_sendq *q)
{
	return (struct rdg_sendq_key) { q->sendq.flow->peer, q->sendq.flow->port };
}

static int rdg_sendq_cmp(const void *data, const struct rb_node *node)
{
	struct rdg_sendq_key other = rdg_sendq_key(rdg_ep_sendq_of(node));
	const struct rdg_sendq_key *key = data;

	if (key->peer != other.peer)
		return key->peer < other.peer ? -1 : 1;
	return key->port - other.port;
}

static bool rdg_sendq_less(struct rb_node *a, const struct rb_node *b)
{
	struct rdg_sendq_key key = rdg_sendq_key(rdg_ep_sendq_of(a));

	return rdg_sendq_cmp(&key, b) < 0;
}

static struct rdg_ep_sendq *rdg_sendq_find(struct rdg_endpoint *ep, const struct rdg_sendq_key *key)
{
	lockdep_assert_held(&ep->lock);
	return rdg_ep_sendq_of(rb_find(key, &ep->sndbuf.sendqs, rdg_sendq_cmp));
}

/* Returns the first send queue after @key, and moves @key to it. */
static struct rdg_ep_sendq *rdg_sendq_next(struct rdg_endpoint *ep, struct rdg_sendq_key *key)
{
	struct rb_node *node = ep->sndbuf.sendqs.rb_node, *best = NULL;

	lockdep_assert_held(&ep->lock);

	while (node) {
		if (rdg_sendq_cmp(key, node) < 0) {
			best = node;
			node = node->rb_left;
		} else {
			node = node->rb_right;
		}
	}
	if (best)
		*key = rdg_sendq_key(rdg_ep_sendq_of(best));
	return rdg_ep_sendq_of(best);
}

static struct rdg_ep_sendq *rdg_sendq_create(struct rdg_endpoint *ep, struct rdg_peer *peer,
					     u16 dport)
{
	struct rdg_ep_sendq *q = kzalloc(sizeof(*q), GFP_ATOMIC | __GFP_ACCOUNT);

	if (!q)
		return NULL;
	if (rdg_sendq_init(&q->sendq, peer, ep->port, dport)) {
		kfree(q);
		return NULL;
	}
	rdg_endpoint_get(ep);
	q->ep = ep;
	rdg_dest_account_init(&q->account);
	rb_add(&q->node, &ep->sndbuf.sendqs, rdg_sendq_less);
	return q;
}

/* Requesters that never read their replies must not silence the pings of other peers. */
static bool rdg_echo_is_in_reserve(struct rdg_endpoint *ep, struct rdg_peer *peer, u64 cost)
{
	struct rdg_sendq_key key = { peer, RDG_ECHO_PORT };
	struct rdg_ep_sendq *q;

	while (cost <= RDG_ECHO_RESERVE) {
		q = rdg_sendq_next(ep, &key);
		if (!q || key.peer != peer)
			return true;
		cost += q->account.cost;
	}
	return false;
}

/* @q is NULL if the destination has no send queue yet. */
static int rdg_sendq_admit(struct rdg_endpoint *ep, struct rdg_peer *peer, struct rdg_ep_sendq *q,
			   const struct rdg_send *send)
{
	u32 backlog = RDG_KERNEL_BACKLOG;

	if (ep->kind == RDG_ENDPOINT_KERNEL) {
		if (send->msg->len <= RDG_KERNEL_SHORT)
			backlog *= 2;
		return q && q->account.cost >= backlog ? -EBUSY : 0;
	}
	if (ep->kind == RDG_ENDPOINT_ECHO &&
	    rdg_echo_is_in_reserve(ep, peer, rdg_cost(send->msg->len)))
		return 0;
	return __rdg_sndbuf_admit(ep, q ? &q->account : NULL, send);
}

static enum rdg_failure __rdg_msg_deadline(const struct rdg_endpoint *ep, const struct rdg_msg *msg,
					   unsigned long *when)
{
	lockdep_assert_held(&ep->lock);

	*when = msg->stamp + ep->timeout;
	if (ep->orphan && (!ep->timeout || time_before(ep->orphan_until, *when))) {
		*when = ep->orphan_until;
		return RDG_FAIL_ORPHAN_TIMEOUT;
	}
	return ep->timeout ? RDG_FAIL_TIMEOUT : RDG_FAIL_NONE;
}

enum rdg_failure rdg_msg_deadline(const struct rdg_msg *msg, unsigned long *when)
{
	struct rdg_endpoint *ep = rdg_ep_sendq(msg->sendq)->ep;
	enum rdg_failure failure;

	spin_lock(&ep->lock);
	failure = __rdg_msg_deadline(ep, msg, when);
	spin_unlock(&ep->lock);
	return failure;
}

/**
 * rdg_endpoint_queue() - queue a msg for a peer that is already locked
 * @ep: the endpoint
 * @peer: the peer to send to
 * @send: the port and the msg
 *
 * The rules are not consulted, and nothing is transmitted. On success the peer owns the
 * msg.
 *
 * Context: The caller holds the peer's lock.
 * Return: 0, -ENOMEM, or an error of rdg_sndbuf_admit().
 */
int rdg_endpoint_queue(struct rdg_endpoint *ep, struct rdg_peer *peer, const struct rdg_send *send)
{
	struct rdg_sendq_key key = { peer, send->dport };
	struct rdg_msg *msg = send->msg;
	struct rdg_ep_sendq *q;
	unsigned long deadline;
	u32 ack_every;
	int err;

	lockdep_assert_held(&peer->lock);

	spin_lock(&ep->lock);
	q = rdg_sendq_find(ep, &key);
	err = rdg_sendq_admit(ep, peer, q, send);
	if (err || !msg)
		goto unlock;
	if (!q)
		q = rdg_sendq_create(ep, peer, send->dport);
	if (!q) {
		err = -ENOMEM;
		goto unlock;
	}

	__rdg_sndbuf_charge(ep, &q->account, rdg_cost(msg->len));
	/* An ack should be on its way before the destination's part of the buffer is full. */
	ack_every = rdg_sndbuf_dest_limit(ep) / 2;
	msg->ack_now = msg->report && msg->report->confirm;
	msg->stamp = jiffies;
	if (__rdg_msg_deadline(ep, msg, &deadline))
		rdg_peer_expire_at(peer, deadline);
	spin_unlock(&ep->lock);

	rdg_sendq_add(&q->sendq, msg, ack_every);
	return 0;

unlock:
	spin_unlock(&ep->lock);
	return err;
}

/**
 * rdg_endpoint_send() - queue a msg, and send it if the link can take it
 * @ep: the endpoint
 * @send: the destination and the msg
 *
 * The peer is created if need be. On success it owns the msg, and otherwise the caller
 * does.
 *
 * Context: Process context. May sleep, and takes the locks of peers.
 * Return: 0, or an error of rdg_peer_lock_or_create() or rdg_sndbuf_admit().
 */
int rdg_endpoint_send(struct rdg_endpoint *ep, const struct rdg_send *send)
{
	struct rdg_peer *peer = rdg_peer_lock_or_create(ep->rn, &send->key, send->user);
	int err;

	if (IS_ERR(peer))
		return PTR_ERR(peer);
	err = rdg_peer_admit(peer, send->msg);
	if (!err)
		err = rdg_endpoint_queue(ep, peer, send);
	if (!err && send->msg)
		rdg_peer_send_or_connect(peer, send->more);
	rdg_peer_unlock(peer);
	return err;
}

void rdg_endpoint_settled(struct rdg_sendq *sendq, struct rdg_msg *msg, enum rdg_failure failure,
			  enum rdg_fate fate)
{
	struct rdg_ep_sendq *q = rdg_ep_sendq(sendq);
	bool empty = list_empty(&sendq->msgs);
	struct rdg_endpoint *ep = q->ep;

	spin_lock(&ep->lock);
	if (empty)
		rb_erase(&q->node, &ep->sndbuf.sendqs);
	rdg_notice_report(ep, msg, &sendq->flow->peer->key.remote, sendq->flow->port, failure,
			  fate);
	__rdg_sndbuf_uncharge(ep, &q->account, rdg_cost(msg->len));
	spin_unlock(&ep->lock);

	if (empty) {
		rdg_endpoint_put(ep);
		kfree(q);
	}
}

/*
 * Call @visit on each send queue, with its peer locked. The endpoint's lock nests inside
 * the peer's and must be dropped to take that, so each queue is looked up a second time.
 */
static void rdg_endpoint_visit(struct rdg_endpoint *ep,
			       void (*visit)(struct rdg_sendq *sendq, const void *arg),
			       const void *arg)
{
	struct rdg_sendq_key key = {};
	struct rdg_ep_sendq *q;

	for (;;) {
		spin_lock_bh(&ep->lock);
		q = rdg_sendq_next(ep, &key);
		if (q)
			rdg_peer_get(key.peer);
		spin_unlock_bh(&ep->lock);
		if (!q)
			return;

		rdg_peer_lock(key.peer);
		spin_lock(&ep->lock);
		q = rdg_sendq_find(ep, &key);
		spin_unlock(&ep->lock);
		if (q) {
			visit(&q->sendq, arg);
			rdg_peer_transmit(key.peer);
		}
		rdg_peer_unlock(key.peer);
		rdg_peer_put(key.peer);
		cond_resched();
	}
}

struct rdg_withdrawal {
	enum rdg_failure	failure;
	const struct rdg_addr	*addr;		/* NULL matches every destination */
	u16			port;
};

static void rdg_visit_withdraw(struct rdg_sendq *sendq, const void *arg)
{
	const struct rdg_tx_flow *flow = sendq->flow;
	const struct rdg_withdrawal *w = arg;

	if (w->addr && (flow->port != w->port || rdg_addr_cmp(&flow->peer->key.remote, w->addr)))
		return;
	rdg_sendq_fail(sendq, w->failure);
}

void rdg_endpoint_fail(struct rdg_endpoint *ep, enum rdg_failure failure)
{
	struct rdg_withdrawal w = { .failure = failure };

	rdg_endpoint_visit(ep, rdg_visit_withdraw, &w);
}

/**
 * rdg_endpoint_cancel() - withdraw what is queued for a destination
 * @ep: the endpoint
 * @addr: its address, or NULL for every destination
 * @dport: its port
 *
 * Context: Process context. May sleep, and takes the locks of peers.
 */
void rdg_endpoint_cancel(struct rdg_endpoint *ep, const struct rdg_addr *addr, u16 dport)
{
	struct rdg_withdrawal w = { RDG_FAIL_CANCELLED, addr, dport };

	rdg_endpoint_visit(ep, rdg_visit_withdraw, &w);
}

static void rdg_visit_cancel_pinned(struct rdg_sendq *sendq, const void *arg)
{
	rdg_sendq_cancel_pinned(sendq);
}

/**
 * rdg_endpoint_cancel_pinned() - withdraw every msg that uses the program's memory
 * @ep: the endpoint
 *
 * Context: Process context. May sleep, and takes the locks of peers.
 */
void rdg_endpoint_cancel_pinned(struct rdg_endpoint *ep)
{
	rdg_endpoint_visit(ep, rdg_visit_cancel_pinned, NULL);
}

static void rdg_visit_request_ack(struct rdg_sendq *sendq, const void *arg)
{
	rdg_sendq_request_ack(sendq);
}

/* For when the endpoint's deadlines have changed, or somebody now waits for its acks. */
void rdg_endpoint_request_acks(struct rdg_endpoint *ep)
{
	rdg_endpoint_visit(ep, rdg_visit_request_ack, NULL);
}
