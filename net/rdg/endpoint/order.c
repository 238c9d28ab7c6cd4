// SPDX-License-Identifier: GPL-2.0
/*
 * Order among send queues between the same two addresses and ports.
 *
 * There is more than one such queue when a socket changes its lane, or takes the port of an
 * orphan. Queues take turns, and lanes know nothing of each other. So the earlier queue is
 * sealed, and the later one is fenced until every datagram of that is settled.
 *
 * The namespace's tree has only the queues that are sealed or fenced. Those that are equal in
 * it stay in the order in which they came.
 */

#include "internal.h"

static struct rdg_ep_sendq *rdg_ordered(const struct rb_node *node)
{
	return rb_entry(node, struct rdg_ep_sendq, order_node);
}

static unsigned int *rdg_order_count(const struct rdg_ep_sendq *q)
{
	return &q->ep->rn->endpoints->nr_ordered[q->sendq.sport % RDG_ORDER_HINTS];
}

static int rdg_order_cmp(const void *key, const struct rb_node *node)
{
	const struct rdg_sendq *a = key, *b = &rdg_ordered(node)->sendq;
	const struct rdg_peer_key *ours = &a->flow->peer->key;
	const struct rdg_peer_key *theirs = &b->flow->peer->key;

	return a->sport - b->sport ?: a->flow->port - b->flow->port ?:
	       rdg_addr_cmp(&ours->remote, &theirs->remote) ?:
	       rdg_addr_cmp(&ours->local, &theirs->local);
}

static bool rdg_order_less(struct rb_node *a, const struct rb_node *b)
{
	return rdg_order_cmp(&rdg_ordered(a)->sendq, b) < 0;
}

static void rdg_order_add(struct rdg_ep_sendq *q)
{
	rb_add(&q->order_node, &q->ep->rn->endpoints->order, rdg_order_less);
	WRITE_ONCE(*rdg_order_count(q), *rdg_order_count(q) + 1);
}

/* If it was the first of its kind, the next may start. */
static void rdg_order_del(struct rdg_ep_sendq *q)
{
	struct rb_node *prev = rb_prev(&q->order_node), *next = rb_next(&q->order_node);

	if (next && !rdg_order_cmp(&q->sendq, next) && (!prev || rdg_order_cmp(&q->sendq, prev)))
		rdg_peer_call(rdg_ordered(next)->sendq.flow->peer, &rdg_ordered(next)->unfence);
	rb_erase(&q->order_node, &q->ep->rn->endpoints->order);
	WRITE_ONCE(*rdg_order_count(q), *rdg_order_count(q) - 1);
}

static void rdg_order_unfence(struct rdg_peer_call *call)
{
	struct rdg_ep_sendq *q = container_of(call, struct rdg_ep_sendq, unfence);
	struct rdg_endpoint_table *table = q->ep->rn->endpoints;

	/* A queue that may never be empty must not hold up those of the port's other workers. */
	spin_lock(&q->ep->lock);
	spin_lock(&table->order_lock);
	if (!q->sealed) {
		rdg_order_del(q);
		q->ordered = false;
	}
	spin_unlock(&table->order_lock);
	spin_unlock(&q->ep->lock);
	rdg_sendq_unfence(&q->sendq);
}

/* @q is new and still empty. Fence it if an earlier queue has yet to finish. */
void rdg_order_join(struct rdg_ep_sendq *q)
{
	struct rdg_endpoint_table *table = q->ep->rn->endpoints;

	lockdep_assert_held(&q->ep->lock);

	if (likely(!rdg_order_is_kept(q->ep)))
		return;
	spin_lock(&table->order_lock);
	if (rb_find(&q->sendq, &table->order, rdg_order_cmp)) {
		rdg_peer_call_init(&q->unfence, rdg_order_unfence);
		rdg_order_add(q);
		q->ordered = true;
		q->sendq.fenced = true;
		rdg_count(q->ep->rn, tx_fenced);
	}
	spin_unlock(&table->order_lock);
}

/* @q will get no more msgs, and any queue that is made for its ports from now on waits for it. */
void rdg_order_seal(struct rdg_ep_sendq *q)
{
	struct rdg_endpoint_table *table = q->ep->rn->endpoints;

	lockdep_assert_held(&q->ep->lock);

	q->sealed = true;
	if (q->ordered)
		return;
	q->ordered = true;
	rdg_peer_call_init(&q->unfence, rdg_order_unfence);
	spin_lock(&table->order_lock);
	rdg_order_add(q);
	spin_unlock(&table->order_lock);
}

/* @q is empty, and about to be freed. */
void rdg_order_leave(struct rdg_ep_sendq *q)
{
	struct rdg_endpoint_table *table = q->ep->rn->endpoints;

	lockdep_assert_held(&q->ep->lock);

	if (likely(!q->ordered))
		return;
	spin_lock(&table->order_lock);
	rdg_order_del(q);
	spin_unlock(&table->order_lock);
	rdg_peer_call_cancel(q->sendq.flow->peer, &q->unfence);
}

void rdg_order_move(struct rdg_sendq *sendq, struct rdg_tx_flow *flow)
{
	struct rdg_ep_sendq *q = rdg_ep_sendq(sendq);
	struct rdg_endpoint_table *table = q->ep->rn->endpoints;

	spin_lock(&q->ep->lock);
	spin_lock(&table->order_lock);
	if (q->ordered && rdg_peer_call_cancel(sendq->flow->peer, &q->unfence))
		rdg_peer_call(flow->peer, &q->unfence);
	sendq->flow = flow;
	RCU_INIT_POINTER(q->ep->sndbuf.recent, NULL);
	spin_unlock(&table->order_lock);
	spin_unlock(&q->ep->lock);
}
