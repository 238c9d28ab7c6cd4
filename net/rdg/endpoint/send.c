// SPDX-License-Identifier: GPL-2.0
/* A send queue: how a datagram joins it, and how each one ends. */

#include <trace/events/rdg.h>

#include "admin/admin.h"
#include "proto/handler.h"

#define RDG_ECHO_RESERVE	SZ_8K

static const struct {
	u8 error;
	u8 counter;
} rdg_failures[] = {
	[RDG_DELIVERED]		  = { 0,	    RDG_C_tx_delivered },
	[RDG_FAIL_NO_PORT]	  = { ECONNREFUSED, RDG_C_failed_refused },
	[RDG_FAIL_NO_ROOM]	  = { ENOBUFS,	    RDG_C_failed_refused },
	[RDG_FAIL_DENIED]	  = { EPERM,	    RDG_C_failed_denied },
	[RDG_FAIL_RESTARTED]	  = { ECONNRESET,   RDG_C_failed_restarted },
	[RDG_FAIL_TIMEOUT]	  = { ETIMEDOUT,    RDG_C_failed_timeout },
	[RDG_FAIL_CANCELLED]	  = { ECANCELED,    RDG_C_failed_cancelled },
	[RDG_FAIL_ORPHAN_TIMEOUT] = { ETIMEDOUT,    RDG_C_failed_orphan_timeout },
	[RDG_FAIL_ORPHAN_LIMIT]	  = { ENOBUFS,	    RDG_C_failed_orphan_limit },
	[RDG_FAIL_COOKIE]	  = { EREMOTEIO,    RDG_C_failed_remote },
	[RDG_FAIL_DEVICE]	  = { EOPNOTSUPP,   RDG_C_failed_remote },
	[RDG_FAIL_ATOMIC]	  = { ECONNABORTED, RDG_C_failed_atomic },
};

static struct rdg_sendq *rdg_sendq_of(const struct rb_node *node)
{
	return rb_entry_safe(node, struct rdg_sendq, ep_node);
}

static struct rdg_sendq_key rdg_sendq_key(const struct rdg_sendq *sendq)
{
	return (struct rdg_sendq_key) { sendq->flow->peer, sendq->flow->port };
}

static int rdg_sendq_cmp(const void *data, const struct rb_node *node)
{
	struct rdg_sendq_key other = rdg_sendq_key(rdg_sendq_of(node));
	const struct rdg_sendq_key *key = data;

	if (key->peer != other.peer)
		return key->peer < other.peer ? -1 : 1;
	return key->port - other.port;
}

static bool rdg_sendq_less(struct rb_node *a, const struct rb_node *b)
{
	struct rdg_sendq_key key = rdg_sendq_key(rdg_sendq_of(a));

	return rdg_sendq_cmp(&key, b) < 0;
}

struct rdg_sendq *rdg_sendq_find(struct rdg_endpoint *ep, const struct rdg_sendq_key *key)
{
	lockdep_assert_held(&ep->lock);
	return rdg_sendq_of(rb_find(key, &ep->sendqs, rdg_sendq_cmp));
}

/* The first send queue after @key, which is moved to it. */
struct rdg_sendq *rdg_sendq_next(struct rdg_endpoint *ep, struct rdg_sendq_key *key)
{
	struct rb_node *node = ep->sendqs.rb_node, *best = NULL;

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
		*key = rdg_sendq_key(rdg_sendq_of(best));
	return rdg_sendq_of(best);
}

static struct rdg_sendq *rdg_sendq_create(struct rdg_peer *peer, struct rdg_endpoint *ep, u16 dport)
{
	struct rdg_tx_flow *flow = rdg_tx_flow_get(peer, dport);
	struct rdg_sendq *sendq;

	sendq = flow ? kzalloc(sizeof(*sendq), GFP_ATOMIC | __GFP_ACCOUNT) : NULL;
	if (!sendq)
		return NULL;

	refcount_inc(&ep->ref);
	sendq->ep = ep;
	sendq->flow = flow;
	INIT_LIST_HEAD(&sendq->turn);
	INIT_LIST_HEAD(&sendq->msgs);
	INIT_LIST_HEAD(&sendq->account.refusing);
	list_add_tail(&sendq->peer_node, &peer->tx.sendqs);
	rb_add(&sendq->ep_node, &ep->sendqs, rdg_sendq_less);
	return sendq;
}

static int rdg_sendq_admit(struct rdg_peer *peer, struct rdg_endpoint *ep, struct rdg_dest_account *account,
			  const struct rdg_send *send)
{
	if (ep->user)
		return rdg_sndbuf_admit(ep, account, send);
	if (ep != peer->rn->own[RDG_OWN_ECHO])
		return rdg_service_admit(account, send->msg);
	/* Requesters that never read must not silence other peers' pings. */
	if (peer->echo_cost + rdg_cost(send->msg->len) <= RDG_ECHO_RESERVE)
		return 0;
	return rdg_sndbuf_admit(ep, account, send);
}

static int rdg_sendq_add(struct rdg_peer *peer, struct rdg_endpoint *ep, struct rdg_sendq *sendq,
			const struct rdg_send *send)
{
	struct rdg_msg *msg = send->msg;
	u32 cost = rdg_cost(msg->len);

	sendq = sendq ?: rdg_sendq_create(peer, ep, send->dport);
	if (!sendq)
		return -ENOMEM;

	msg->sendq = sendq;
	msg->flow = sendq->flow;
	msg->stamp = jiffies;
	list_add_tail(&msg->node, &sendq->msgs);
	rdg_sndbuf_charge(ep, &sendq->account, cost);
	sendq->flow->nr_msgs++;
	sendq->flow->unnumbered += cost;
	peer->tx.cost += cost;
	peer->echo_cost += ep == peer->rn->own[RDG_OWN_ECHO] ? cost : 0;
	/* Whoever is about to wait for this ack should not wait for a timer too. */
	sendq->cost_since_ack_now += cost;
	msg->ack_now = sendq->cost_since_ack_now >= rdg_sndbuf_dest_limit(ep) / 2 || msg->pin ||
		       (msg->report && msg->report->confirm);
	if (msg->ack_now)
		sendq->cost_since_ack_now = 0;

	rdg_msg_set_deadline(msg);
	return 0;
}

/* Return: 0, and then the peer owns the msg; or an error of rdg_sndbuf_admit(). */
int rdg_sendq_enqueue(struct rdg_peer *peer, struct rdg_endpoint *ep, const struct rdg_send *send)
{
	struct rdg_sendq_key key = { peer, send->dport };
	struct rdg_msg *msg = send->msg;
	struct rdg_sendq *sendq;
	int err;

	lockdep_assert_held(&peer->lock);

	if (msg && msg->handler && rdg_handler_attach(peer, msg->handler))
		return -ENOMEM;

	spin_lock(&ep->lock);
	sendq = rdg_sendq_find(ep, &key);
	err = rdg_sendq_admit(peer, ep, sendq ? &sendq->account : NULL, send);
	if (!err && msg)
		err = rdg_sendq_add(peer, ep, sendq, send);
	spin_unlock(&ep->lock);
	if (err || !msg)
		return err;

	if (msg->handler)
		msg->handler->msg_queued(msg);
	if (msg->zerocopy)
		rdg_count(peer->rn, tx_zerocopy);
	rdg_tx_flow_set_next(msg->sendq, msg->sendq->next ?: msg);
	peer->last_used = msg->stamp;
	rdg_count(peer->rn, tx_queued);
	rdg_count(peer->rn, tx_datagrams);
	rdg_count_add(peer->rn, tx_bytes, msg->len);
	return 0;
}

/* As rdg_sendq_enqueue(), but it finds the peer, or makes it for @user; also -EPERM and -ENOBUFS. */
int rdg_endpoint_send(struct rdg_endpoint *ep, const struct rdg_send *send)
{
	struct rdg_peer *peer = rdg_peer_lock_or_create(ep->rn, &send->key, send->user);
	int err;

	if (IS_ERR(peer))
		return PTR_ERR(peer);

	/* A link that is up has passed the rules, and a new rule ends it. */
	if (!rdg_peer_is_up(peer) && !peer->local && !rdg_acl_allows(ep->rn, &send->key.remote))
		err = -EPERM;
	else
		err = rdg_sendq_enqueue(peer, ep, send);

	if (!err && send->msg) {
		peer->ls.batching |= send->more;
		if (peer->link)
			rdg_peer_transmit(peer);
		else
			rdg_peer_wake_at(peer, peer->attempts.next_at);
	}
	rdg_peer_unlock(peer);
	return err;
}

int rdg_failure_errno(enum rdg_failure failure)
{
	return rdg_failures[failure].error;
}

/* Tell the socket, if there is one and it wants to know. */
void rdg_msg_report(struct rdg_msg *msg, struct rdg_endpoint *ep, const struct rdg_addr *to,
		    u16 dport, enum rdg_failure failure, enum rdg_fate fate)
{
	bool has_status = msg->pin && msg->pin->done && msg->pin->status;
	int error = rdg_failures[failure].error;
	struct rdg_notice *notice = msg->report;
	struct sock *sk = ep->sk;

	lockdep_assert_held(&ep->lock);

	if (!sk)
		return;
	if (!notice) {
		if (error && error != ECANCELED && !has_status)
			rdg_sock_failed(sk, to, dport, error);
	} else if (error || notice->confirm) {
		notice->report.fate = fate;
		notice->report.error = error;
		msg->report = NULL;
		rdg_sock_notify(sk, notice);
	}
}

/*
 * The one way out of a socket's send buffer. It frees the send queue with its last
 * msg, but leaves the msg itself, which may still have a number.
 */
void rdg_msg_settle(struct rdg_msg *msg, enum rdg_failure failure, enum rdg_fate fate)
{
	struct rdg_peer *peer = msg->flow->peer;
	int error = rdg_failures[failure].error;
	struct rdg_sendq *sendq = msg->sendq;
	struct rdg_endpoint *ep = sendq->ep;
	u32 cost = rdg_cost(msg->len);
	struct rdg_net *rn = peer->rn;
	bool last;

	lockdep_assert_held(&peer->lock);

	rdg_uncount(rn, tx_queued);
	rdg_count_id(rn, rdg_failures[failure].counter, 1);
	if (fate == RDG_FATE_UNKNOWN)
		rdg_count(rn, failed_fate_unknown);
	if (error)
		trace_rdg_datagram_failed(&peer->key, msg->flow->port, msg->len, error, fate);

	list_del(&msg->node);
	last = list_empty(&sendq->msgs);
	peer->tx.cost -= cost;
	peer->echo_cost -= ep == rn->own[RDG_OWN_ECHO] ? cost : 0;
	if (rdg_is_numbered(&msg->num))
		peer->tx.unacked_cost -= cost;
	else
		msg->flow->unnumbered -= cost;

	if (msg->handler)
		msg->handler->msg_settled(msg, failure);
	spin_lock(&ep->lock);
	if (last)
		rb_erase(&sendq->ep_node, &ep->sendqs);
	rdg_msg_report(msg, ep, &peer->key.remote, msg->flow->port, failure, fate);
	rdg_sndbuf_uncharge(ep, &sendq->account, cost);
	spin_unlock(&ep->lock);

	if (msg->pin)
		rdg_msg_unpin(msg);
	msg->sendq = NULL;
	if (last) {
		list_del(&sendq->peer_node);
		rdg_endpoint_put(ep);
		kfree(sendq);
	}
}

/* Free a settled msg that has no number. */
void rdg_msg_destroy(struct rdg_msg *msg)
{
	msg->flow->nr_msgs--;
	msg->flow->last_used = jiffies;
	rdg_msg_free(msg);
}
