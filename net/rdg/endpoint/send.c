// SPDX-License-Identifier: GPL-2.0
/*
 * An endpoint's send queues: one for each destination, for as long as it has msgs.
 *
 * A socket that changes its lane seals the queue that it has, and begins another; see order.c.
 */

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
	const struct rdg_peer_key	*ends;
	u16				port;
	u64				seal;	/* 0 for the queue that takes new msgs */
};

static struct rdg_sendq_key rdg_sendq_key(const struct rdg_ep_sendq *q)
{
	return (struct rdg_sendq_key) {
		&q->sendq.flow->peer->key, q->sendq.flow->port, q->seal,
	};
}

/* For a socket, all lanes between two addresses count as one. The kernel keeps them apart. */
static int rdg_sendq_cmp(const void *data, const struct rb_node *node)
{
	const struct rdg_ep_sendq *q = rdg_ep_sendq_of(node);
	const struct rdg_sendq_key *a = data, b = rdg_sendq_key(q);
	int order = a->port - b.port;

	if (q->ep->kind != RDG_ENDPOINT_SOCKET)
		return memcmp(a->ends, b.ends, sizeof(*a->ends)) ?: order;
	if (!order && a->ends != b.ends)
		order = rdg_addr_cmp(&a->ends->remote, &b.ends->remote) ?:
			rdg_addr_cmp(&a->ends->local, &b.ends->local);
	/* The open queue comes first, and then the sealed ones from the newest on. */
	return order ?: rdg_cmp_u64(-a->seal, -b.seal);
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

static struct rdg_ep_sendq *rdg_sendq_after(struct rdg_endpoint *ep,
					    const struct rdg_sendq_key *key)
{
	lockdep_assert_held(&ep->lock);
	return rdg_ep_sendq_of(rdg_rb_after(key, &ep->sndbuf.sendqs, rdg_sendq_cmp));
}

/* Returns the newest queue for a destination, which has the account of them all; or NULL. */
static struct rdg_ep_sendq *rdg_sendq_newest(struct rdg_endpoint *ep, struct rdg_peer *peer,
					     u16 port)
{
	struct rdg_sendq_key key = { &peer->key, port };
	struct rdg_ep_sendq *q = rdg_sendq_find(ep, &key);

	if (q || likely(!ep->sndbuf.last_seal))
		return q;
	q = rdg_sendq_after(ep, &key);
	if (!q)
		return NULL;
	key.seal = q->seal;
	return rdg_sendq_cmp(&key, &q->node) ? NULL : q;
}

static void rdg_sendq_pass_account(struct rdg_ep_sendq *from, struct rdg_ep_sendq *to)
{
	swap(from->account.cost, to->account.cost);
	swap(from->account.cleared, to->account.cleared);
	if (!list_empty(&from->account.node))
		list_replace_init(&from->account.node, &to->account.node);
}

/* Returns the first of a socket's queues for @port at any address, or NULL. */
static struct rdg_ep_sendq *rdg_sendq_first_to(struct rdg_endpoint *ep, u16 port)
{
	struct rdg_sendq_key key = { &(struct rdg_peer_key) {}, port };
	struct rdg_ep_sendq *q = rdg_sendq_after(ep, &key);

	return q && q->sendq.flow->port == port ? q : NULL;
}

/*
 * Has the endpoint a datagram that is not settled, and that may be meant for the socket at @port
 * of the node behind @peer? That socket may have other addresses than the peer's.
 */
bool rdg_endpoint_owes(struct rdg_endpoint *ep, const struct rdg_peer *peer, u16 port)
{
	struct rdg_ep_sendq *q = rdg_sendq_first_to(ep, port);
	struct rdg_group_account *group;

	list_for_each_entry(group, &ep->sndbuf.busy_groups, node)
		if (group->port == port)
			return true;
	for (; q && q->sendq.flow->port == port; q = rdg_ep_sendq_of(rb_next(&q->node)))
		if (rdg_peers_share_node(q->sendq.flow->peer, peer))
			return true;
	return false;
}

/* Make way for a queue on another lane. */
static void rdg_sendq_seal(struct rdg_ep_sendq *q)
{
	struct rdg_sndbuf *sndbuf = &q->ep->sndbuf;

	rb_erase(&q->node, &sndbuf->sendqs);
	q->seal = ++sndbuf->last_seal;
	rb_add(&q->node, &sndbuf->sendqs, rdg_sendq_less);
	rdg_order_seal(q);
}

static struct rdg_ep_sendq *rdg_sendq_create(struct rdg_endpoint *ep, struct rdg_peer *peer,
					     const struct rdg_send *send)
{
	struct rdg_ep_sendq *q = kzalloc(sizeof(*q), GFP_ATOMIC | __GFP_ACCOUNT);

	if (!q)
		return NULL;
	if (rdg_sendq_init(&q->sendq, peer, ep->port, send->dport)) {
		kfree(q);
		return NULL;
	}
	rdg_endpoint_get(ep);
	q->ep = ep;
	q->sendq.any_lane = peer->key.queue || (send->any_lane && peer->key.tos);
	q->sendq.any_source = send->any_source;
	rdg_dest_account_init(&q->account);
	rb_add(&q->node, &ep->sndbuf.sendqs, rdg_sendq_less);
	if (rdg_key_is_self(&peer->key))
		WRITE_ONCE(ep->sndbuf.nr_self, ep->sndbuf.nr_self + 1);
	rdg_order_join(q);
	return q;
}

/* Returns the queue that takes a msg for @peer, which follows @newest if need be; or NULL. */
static struct rdg_ep_sendq *rdg_sendq_open(struct rdg_endpoint *ep, struct rdg_peer *peer,
					   struct rdg_ep_sendq *newest, const struct rdg_send *send)
{
	struct rdg_ep_sendq *q;

	if (newest && !newest->sealed) {
		if (likely(newest->sendq.flow->peer == peer))
			return newest;
		rdg_sendq_seal(newest);
	}
	q = rdg_sendq_create(ep, peer, send);
	if (q && newest)
		rdg_sendq_pass_account(newest, q);
	return q;
}

/* Requesters that never read their replies must not silence the pings of other peers. */
static bool rdg_echo_is_in_reserve(struct rdg_endpoint *ep, struct rdg_peer *peer, u64 cost)
{
	struct rdg_sendq_key key = { &peer->key, RDG_ECHO_PORT };
	struct rdg_ep_sendq *q;

	while (cost <= RDG_ECHO_RESERVE) {
		q = rdg_sendq_after(ep, &key);
		if (!q || q->sendq.flow->peer != peer)
			return true;
		key.port = q->sendq.flow->port;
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
	unsigned long timeout = rdg_msg_has_timeout(msg) ? msg->tag->timeout : ep->timeout;

	lockdep_assert_held(&ep->lock);

	*when = msg->stamp + timeout;
	if (ep->orphan && (!timeout || time_before(ep->orphan_until, *when))) {
		*when = ep->orphan_until;
		return RDG_FAIL_ORPHAN_TIMEOUT;
	}
	return timeout ? RDG_FAIL_TIMEOUT : RDG_FAIL_NONE;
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
	struct rdg_msg *msg = send->msg;
	struct rdg_ep_sendq *q;
	unsigned long deadline;
	u32 ack_every;
	int err;

	lockdep_assert_held(&peer->lock);

	spin_lock(&ep->lock);
	q = rdg_sendq_newest(ep, peer, send->dport);
	err = rdg_sendq_admit(ep, peer, q, send);
	if (err || !msg)
		goto unlock;
	q = rdg_sendq_open(ep, peer, q, send);
	if (!q) {
		err = -ENOMEM;
		goto unlock;
	}

	__rdg_sndbuf_charge(ep, &q->account, rdg_cost(msg->len));
	/* An ack should be on its way before the destination's part of the buffer is full. */
	ack_every = rdg_sndbuf_dest_limit(ep) / 2;
	/* Direct delivery can go on only once the flow's msgs are acked. */
	msg->ack_now = (msg->report && msg->report->confirm) || rdg_key_is_self(&peer->key);
	msg->stamp = jiffies;
	WRITE_ONCE(ep->last_peer, peer->id);
	rcu_assign_pointer(ep->sndbuf.recent, peer);
	if (msg->tag)
		rdg_tag_add(q, msg->tag);
	if (__rdg_msg_deadline(ep, msg, &deadline))
		rdg_peer_expire_at(peer, deadline);
	spin_unlock(&ep->lock);

	rdg_sendq_add(&q->sendq, msg, ack_every);
	return 0;

unlock:
	spin_unlock(&ep->lock);
	return err;
}

/* A peer outlives its send queues by a grace period. The caller holds RCU. */
static struct rdg_peer *rdg_recent_peer(const struct rdg_endpoint *ep,
					const struct rdg_peer_key *key)
{
	struct rdg_peer *peer = rcu_dereference(ep->sndbuf.recent);

	return peer && rdg_key_equal(&peer->key, key) ? peer : NULL;
}

/**
 * rdg_endpoint_knows() - ask whether a peer exists, which is quick if the endpoint is using it
 * @ep: the endpoint
 * @key: the peer's key
 *
 * Context: Any context but hardirq.
 * Return: Whether it existed just now.
 */
bool rdg_endpoint_knows(const struct rdg_endpoint *ep, const struct rdg_peer_key *key)
{
	bool recent;

	rcu_read_lock();
	recent = rdg_recent_peer(ep, key);
	rcu_read_unlock();
	return recent || rdg_peer_exists(ep->rn, key);
}

static struct rdg_peer *rdg_send_lock_key(struct rdg_endpoint *ep, const struct rdg_send *send,
					  const struct rdg_peer_key *key)
{
	struct rdg_peer *peer;

	rcu_read_lock();
	peer = rdg_peer_lock_live(rdg_recent_peer(ep, key));
	rcu_read_unlock();
	return peer ?: rdg_peer_lock_or_create(ep->rn, key, send->user);
}

/* Returns the peer at @wish, locked; or if that cannot be had, the one that it falls back to. */
static struct rdg_peer *rdg_send_lock_wish(struct rdg_endpoint *ep, const struct rdg_send *send,
					   struct rdg_peer_key wish)
{
	struct rdg_peer *peer = rdg_send_lock_key(ep, send, &wish);

	if (!IS_ERR(peer)) {
		if (wish.queue ? rdg_queue_claim(peer) : !rdg_lane_is_refused(peer))
			return peer;
		rdg_peer_unlock(peer);
	}
	wish = rdg_key_fallback(wish);
	return rdg_send_lock_key(ep, send, &wish);
}

static struct rdg_peer *rdg_send_lock_lane(struct rdg_endpoint *ep, const struct rdg_send *send)
{
	struct rdg_peer_key wish;

	if (unlikely(send->any_lane))
		return rdg_send_lock_wish(ep, send, send->key);
	if (send->any_queue && send->dport != RDG_ECHO_PORT) {
		wish = send->key;
		wish.queue = rdg_queue_choose(ep->rn, &send->key, ep->port, send->dport);
		if (wish.queue)
			return rdg_send_lock_wish(ep, send, wish);
	}
	return rdg_send_lock_key(ep, send, &send->key);
}

/* Returns the peer that may carry @send, locked; or an error of rdg_endpoint_send(). */
struct rdg_peer *rdg_send_lock_peer(struct rdg_endpoint *ep, const struct rdg_send *send)
{
	struct rdg_peer *peer = rdg_send_lock_lane(ep, send);
	int err = -EADDRNOTAVAIL;

	if (IS_ERR(peer))
		return peer;
	if (rdg_peer_has_source(peer, !send->strict))
		err = rdg_peer_admit(peer, send->msg);
	if (!err)
		return peer;
	rdg_peer_unlock(peer);
	return ERR_PTR(err);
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
	struct rdg_peer *peer = rdg_send_lock_peer(ep, send);
	int err;

	if (IS_ERR(peer))
		return PTR_ERR(peer);
	err = rdg_endpoint_queue(ep, peer, send);
	if (!err && send->msg && (send->msg->handler || !rdg_peer_is_gathering(peer)))
		rdg_peer_send_or_connect(peer, send->more);
	rdg_peer_unlock(peer);
	return err;
}

/* Take an empty queue out of the endpoint. Returns the one that now has the account, or @q. */
static struct rdg_ep_sendq *rdg_sendq_remove(struct rdg_ep_sendq *q)
{
	struct rdg_tx_flow *flow = q->sendq.flow;
	struct rdg_ep_sendq *newest = NULL;
	struct rdg_endpoint *ep = q->ep;

	rb_erase(&q->node, &ep->sndbuf.sendqs);
	RCU_INIT_POINTER(ep->sndbuf.recent, NULL);
	if (rdg_key_is_self(&flow->peer->key))
		WRITE_ONCE(ep->sndbuf.nr_self, ep->sndbuf.nr_self - 1);
	rdg_order_leave(q);
	/* A peer may have come to lead to another node, so the port's last queue reviews all. */
	if (unlikely(ep->closing))
		rdg_watchers_review(ep, rdg_sendq_first_to(ep, flow->port) ? flow->peer : NULL,
				    flow->port);
	if (unlikely(ep->sndbuf.last_seal))
		newest = rdg_sendq_newest(ep, flow->peer, flow->port);
	if (newest && q->account.cost)
		rdg_sendq_pass_account(q, newest);
	return newest ? newest : q;
}

void rdg_endpoint_settled(struct rdg_sendq *sendq, struct rdg_msg *msg, enum rdg_failure failure,
			  enum rdg_fate fate)
{
	struct rdg_ep_sendq *q = rdg_ep_sendq(sendq), *payer = q;
	bool empty = list_empty(&sendq->msgs);
	struct rdg_tx_flow *flow = sendq->flow;
	u32 cost = rdg_cost(msg->len) + sendq->cost_released;
	struct rdg_endpoint *ep = q->ep;

	sendq->cost_released = 0;
	spin_lock(&ep->lock);
	if (msg->tag)
		rdg_tag_del(ep, msg->tag);
	if (empty)
		payer = rdg_sendq_remove(q);
	else if (unlikely(q->seal))
		payer = rdg_sendq_newest(ep, flow->peer, flow->port);
	rdg_notice_report(ep, msg, &flow->peer->key.remote, flow->port, failure, fate);
	if (__rdg_sndbuf_uncharge(ep, &payer->account, cost))
		rdg_sndbuf_autotune(ep, failure || sendq->next);
	spin_unlock(&ep->lock);

	if (empty) {
		rdg_endpoint_put(ep);
		kfree(q);
	}
}

typedef void rdg_sendq_visit_t(struct rdg_sendq *sendq, const void *arg);

/* This drops the reference to @peer. Returns false if the queue at @key belongs to another. */
static bool rdg_sendq_visit(struct rdg_endpoint *ep, struct rdg_peer *peer,
			    const struct rdg_sendq_key *key, rdg_sendq_visit_t *visit,
			    const void *arg)
{
	struct rdg_ep_sendq *q;
	bool ours;

	rdg_peer_lock(peer);
	spin_lock(&ep->lock);
	q = rdg_sendq_find(ep, key);
	ours = q && q->sendq.flow->peer == peer;
	spin_unlock(&ep->lock);
	if (ours) {
		visit(&q->sendq, arg);
		rdg_peer_transmit(peer);
	}
	rdg_peer_unlock(peer);
	rdg_peer_put(peer);
	return ours || !q;
}

/*
 * Call @visit on each send queue, with its peer locked. The endpoint's lock nests inside
 * the peer's and must be dropped to take that, so each queue is looked up a second time.
 */
static void rdg_endpoint_visit(struct rdg_endpoint *ep, rdg_sendq_visit_t *visit, const void *arg)
{
	struct rdg_peer_key ends = {};
	struct rdg_sendq_key key = { &ends };
	struct rdg_ep_sendq *q;
	struct rdg_peer *peer;
	bool done = true;

	for (;;) {
		spin_lock_bh(&ep->lock);
		q = done ? NULL : rdg_sendq_find(ep, &key);
		if (!q)
			q = rdg_sendq_after(ep, &key);
		if (q) {
			peer = q->sendq.flow->peer;
			rdg_peer_get(peer);
			ends = peer->key;
			key.port = q->sendq.flow->port;
			key.seal = q->seal;
		}
		spin_unlock_bh(&ep->lock);
		if (!q)
			return;
		done = rdg_sendq_visit(ep, peer, &key, visit, arg);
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

	if (w->addr && (flow->port != w->port || !rdg_addr_same(&flow->peer->key.remote, w->addr)))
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
