// SPDX-License-Identifier: GPL-2.0
/* Taking accepted datagrams back: on request, on a deadline, or with their peer. */

#include "peer.h"

/* Bounds how often a stream of expiring datagrams makes us walk the send queues. */
#define RDG_EXPIRY_GRAIN	DIV_ROUND_UP(HZ, 100)

/* When @msg runs out of time, and why; RDG_DELIVERED if it never does. */
static enum rdg_failure rdg_msg_deadline(const struct rdg_msg *msg, unsigned long *when)
{
	const struct rdg_endpoint *ep = msg->sendq->ep;

	lockdep_assert_held(&ep->lock);

	*when = msg->stamp + ep->timeout;
	if (ep->orphan && (!ep->timeout || time_before(ep->orphan_until, *when))) {
		*when = ep->orphan_until;
		return RDG_FAIL_ORPHAN_TIMEOUT;
	}
	return ep->timeout ? RDG_FAIL_TIMEOUT : RDG_DELIVERED;
}

static void rdg_peer_expire_at(struct rdg_peer *peer, unsigned long when)
{
	if (peer->tx.expiring && !time_before(when, peer->tx.expire_at))
		return;
	peer->tx.expiring = true;
	peer->tx.expire_at = when;
	rdg_peer_wake_at(peer, when);
}

void rdg_msg_set_deadline(struct rdg_msg *msg)
{
	unsigned long when;

	if (rdg_msg_deadline(msg, &when))
		rdg_peer_expire_at(msg->flow->peer, when);
}

static struct rdg_msg *rdg_sendq_oldest(struct rdg_sendq *sendq)
{
	return list_first_entry(&sendq->msgs, struct rdg_msg, node);
}

/* Return: whether the msg's send queue still exists. */
bool rdg_msg_withdraw(struct rdg_msg *msg, enum rdg_failure failure)
{
	struct rdg_sendq *sendq = msg->sendq;
	bool more = !list_is_singular(&sendq->msgs);
	struct rdg_tx_flow *flow = sendq->flow;

	if (msg->pin && failure == RDG_FAIL_CANCELLED)
		rdg_pin_cancel(msg->pin);
	if (rdg_is_numbered(&msg->num)) {
		/* What stays tells a rewind how much credit to give back. */
		rdg_msg_settle(msg, failure, RDG_FATE_UNKNOWN);
		rdg_msg_drop_pages(msg);
		return more;
	}

	if (flow->partial && rdg_tx_flow_next_msg(flow) == msg) {
		rdg_tx_flow_abandon(flow);
		flow->abort_due = true;
		rdg_count(flow->peer->rn, tx_aborted);
	}
	if (sendq->next == msg)
		rdg_tx_flow_set_next(sendq, list_is_last(&msg->node, &sendq->msgs) ?
				  NULL : list_next_entry(msg, node));
	rdg_msg_settle(msg, failure, RDG_FATE_NOT_DELIVERED);
	rdg_msg_destroy(msg);
	/* No sweep comes while the peer is down. */
	if (!flow->opened && !flow->nr_msgs)
		rdg_tx_flow_reset(flow);
	return more;
}

static void rdg_sendq_fail(struct rdg_sendq *sendq, enum rdg_failure failure)
{
	while (rdg_msg_withdraw(rdg_sendq_oldest(sendq), failure))
		;
}

void rdg_sendqs_fail(struct rdg_peer *peer, enum rdg_failure failure)
{
	struct rdg_sendq *sendq, *next;

	list_for_each_entry_safe(sendq, next, &peer->tx.sendqs, peer_node)
		rdg_sendq_fail(sendq, failure);
}

/* Withdraw what is overdue, and see that the rest is looked at in time. */
static void rdg_sendq_expire(struct rdg_sendq *sendq)
{
	enum rdg_failure failure;
	unsigned long when;

	do {
		spin_lock(&sendq->ep->lock);
		failure = rdg_msg_deadline(rdg_sendq_oldest(sendq), &when);
		spin_unlock(&sendq->ep->lock);
		if (!failure)
			return;
		if (time_is_after_eq_jiffies(when)) {
			rdg_peer_expire_at(sendq->flow->peer, when + RDG_EXPIRY_GRAIN);
			return;
		}
	} while (rdg_msg_withdraw(rdg_sendq_oldest(sendq), failure));
}

void rdg_sendqs_expire(struct rdg_peer *peer)
{
	struct rdg_sendq *sendq, *next;

	peer->tx.expiring = false;
	list_for_each_entry_safe(sendq, next, &peer->tx.sendqs, peer_node)
		rdg_sendq_expire(sendq);
}

/*
 * Call @visit on each of the port's send queues with its peer locked. The endpoint's lock
 * nests inside that one, so the walk goes by key and looks each send queue up again.
 */
static void rdg_endpoint_visit(struct rdg_endpoint *ep,
			   void (*visit)(struct rdg_sendq *sendq, const void *arg), const void *arg)
{
	struct rdg_sendq_key key = {};
	struct rdg_sendq *sendq;

	for (;;) {
		spin_lock_bh(&ep->lock);
		sendq = rdg_sendq_next(ep, &key);
		if (sendq)
			refcount_inc(&key.peer->ref);
		spin_unlock_bh(&ep->lock);
		if (!sendq)
			return;

		spin_lock_bh(&key.peer->lock);
		spin_lock(&ep->lock);
		sendq = rdg_sendq_find(ep, &key);
		spin_unlock(&ep->lock);
		if (sendq) {
			visit(sendq, arg);
			rdg_peer_transmit(key.peer);
		}
		spin_unlock_bh(&key.peer->lock);
		rdg_peer_put(key.peer);
		cond_resched();
	}
}

struct rdg_withdrawal {
	enum rdg_failure	failure;
	const struct rdg_addr	*addr;		/* NULL matches all */
	u16			port;
};

static void rdg_visit_fail(struct rdg_sendq *sendq, const void *arg)
{
	const struct rdg_withdrawal *w = arg;

	if (!w->addr || (sendq->flow->port == w->port &&
			 !rdg_addr_cmp(&sendq->flow->peer->key.remote, w->addr)))
		rdg_sendq_fail(sendq, w->failure);
}

void rdg_endpoint_fail(struct rdg_endpoint *ep, enum rdg_failure failure)
{
	struct rdg_withdrawal w = { .failure = failure };

	rdg_endpoint_visit(ep, rdg_visit_fail, &w);
}

/* Withdraw what is queued for one destination, or with no @addr for all. */
void rdg_endpoint_cancel(struct rdg_endpoint *ep, const struct rdg_addr *addr, u16 dport)
{
	struct rdg_withdrawal w = { RDG_FAIL_CANCELLED, addr, dport };

	rdg_endpoint_visit(ep, rdg_visit_fail, &w);
}

static void rdg_visit_pinned(struct rdg_sendq *sendq, const void *arg)
{
	struct rdg_msg *msg, *next;

	list_for_each_entry_safe(msg, next, &sendq->msgs, node)
		if (msg->pin && !rdg_msg_withdraw(msg, RDG_FAIL_CANCELLED))
			return;
}

/* Withdraw what uses the program's memory. */
void rdg_endpoint_cancel_pinned(struct rdg_endpoint *ep)
{
	rdg_endpoint_visit(ep, rdg_visit_pinned, NULL);
}

static void rdg_visit_request_ack(struct rdg_sendq *sendq, const void *arg)
{
	struct rdg_msg *last = list_last_entry(&sendq->msgs, struct rdg_msg, node);

	if (!last->ack_now && rdg_is_numbered(&last->num))
		sendq->flow->peer->ls.flags_due |= RDG_FRAME_ACK_NOW;
	last->ack_now = true;
	rdg_sendq_expire(sendq);
}

/* The port's deadlines have changed, or somebody now waits for its acks. */
void rdg_endpoint_request_acks(struct rdg_endpoint *ep)
{
	rdg_endpoint_visit(ep, rdg_visit_request_ack, NULL);
}
