// SPDX-License-Identifier: GPL-2.0
/* A dest: how a datagram joins it, and how each one ends. */

#include <trace/events/rdg.h>

#include "admin/admin.h"
#include "proto/peer.h"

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

static struct rdg_dest *rdg_dest_of(const struct rb_node *node)
{
	return rb_entry_safe(node, struct rdg_dest, port_node);
}

static struct rdg_dest_key rdg_dest_key(const struct rdg_dest *dest)
{
	return (struct rdg_dest_key) { dest->flow->peer, dest->flow->port };
}

static int rdg_dest_cmp(const void *data, const struct rb_node *node)
{
	struct rdg_dest_key other = rdg_dest_key(rdg_dest_of(node));
	const struct rdg_dest_key *key = data;

	if (key->peer != other.peer)
		return key->peer < other.peer ? -1 : 1;
	return key->port - other.port;
}

static bool rdg_dest_less(struct rb_node *a, const struct rb_node *b)
{
	struct rdg_dest_key key = rdg_dest_key(rdg_dest_of(a));

	return rdg_dest_cmp(&key, b) < 0;
}

struct rdg_dest *rdg_dest_find(struct rdg_port *port, const struct rdg_dest_key *key)
{
	lockdep_assert_held(&port->lock);
	return rdg_dest_of(rb_find(key, &port->dests, rdg_dest_cmp));
}

/* The first dest after @key, which is moved to it. */
struct rdg_dest *rdg_dest_next(struct rdg_port *port, struct rdg_dest_key *key)
{
	struct rb_node *node = port->dests.rb_node, *best = NULL;

	lockdep_assert_held(&port->lock);

	while (node) {
		if (rdg_dest_cmp(key, node) < 0) {
			best = node;
			node = node->rb_left;
		} else {
			node = node->rb_right;
		}
	}
	if (best)
		*key = rdg_dest_key(rdg_dest_of(best));
	return rdg_dest_of(best);
}

static struct rdg_dest *rdg_dest_create(struct rdg_peer *peer, struct rdg_port *port, u16 dport)
{
	struct rdg_flow *flow = rdg_flow_get(peer, dport);
	struct rdg_dest *dest;

	dest = flow ? kzalloc(sizeof(*dest), GFP_ATOMIC | __GFP_ACCOUNT) : NULL;
	if (!dest)
		return NULL;

	refcount_inc(&port->ref);
	dest->port = port;
	dest->flow = flow;
	INIT_LIST_HEAD(&dest->turn);
	INIT_LIST_HEAD(&dest->msgs);
	INIT_LIST_HEAD(&dest->share.refusing);
	INIT_LIST_HEAD(&dest->ops);
	INIT_LIST_HEAD(&dest->op_turn);
	list_add_tail(&dest->peer_node, &peer->dests);
	rb_add(&dest->port_node, &port->dests, rdg_dest_less);
	return dest;
}

static int rdg_dest_admit(struct rdg_peer *peer, struct rdg_port *port, struct rdg_share *share,
			  const struct rdg_send *send)
{
	if (port->user)
		return rdg_share_admit(port, share, send);
	if (port != peer->rn->own[RDG_OWN_ECHO])
		return rdg_service_admit(share, send->msg);
	/* Requesters that never read must not silence other peers' pings. */
	if (peer->echo_cost + rdg_cost(send->msg->len) <= RDG_ECHO_RESERVE)
		return 0;
	return rdg_share_admit(port, share, send);
}

static int rdg_dest_add(struct rdg_peer *peer, struct rdg_port *port, struct rdg_dest *dest,
			const struct rdg_send *send)
{
	struct rdg_msg *msg = send->msg;
	u32 cost = rdg_cost(msg->len);

	dest = dest ?: rdg_dest_create(peer, port, send->dport);
	if (!dest)
		return -ENOMEM;

	msg->dest = dest;
	msg->flow = dest->flow;
	msg->stamp = jiffies;
	list_add_tail(&msg->node, &dest->msgs);
	rdg_share_charge(port, &dest->share, cost);
	dest->flow->nr_msgs++;
	dest->flow->unnumbered += cost;
	peer->tx_cost += cost;
	peer->echo_cost += port == peer->rn->own[RDG_OWN_ECHO] ? cost : 0;
	/* Whoever is about to wait for this ack should not wait for a timer too. */
	dest->unhurried += cost;
	msg->ack_now = dest->unhurried >= rdg_share_limit(port) / 2 || msg->pin ||
		       (msg->report && msg->report->confirm);
	if (msg->ack_now)
		dest->unhurried = 0;

	rdg_msg_set_deadline(msg);
	return 0;
}

/* Return: 0, and then the peer owns the msg; or an error of rdg_share_admit(). */
int rdg_dest_enqueue(struct rdg_peer *peer, struct rdg_port *port, const struct rdg_send *send)
{
	struct rdg_dest_key key = { peer, send->dport };
	struct rdg_msg *msg = send->msg;
	struct rdg_dest *dest;
	int err;

	lockdep_assert_held(&peer->lock);

	spin_lock(&port->lock);
	dest = rdg_dest_find(port, &key);
	err = rdg_dest_admit(peer, port, dest ? &dest->share : NULL, send);
	if (!err && msg)
		err = rdg_dest_add(peer, port, dest, send);
	spin_unlock(&port->lock);
	if (err || !msg)
		return err;

	if (msg->op)
		rdg_op_enqueue(msg->op);
	else if (msg->pin && msg->nr_vecs)
		rdg_count(peer->rn, tx_zerocopy);
	rdg_flow_set_next(msg->dest, msg->dest->next ?: msg);
	peer->last_used = msg->stamp;
	rdg_count(peer->rn, tx_queued);
	rdg_count(peer->rn, tx_datagrams);
	rdg_count_add(peer->rn, tx_bytes, msg->len);
	return 0;
}

/* As rdg_dest_enqueue(), but it finds the peer, or makes it for @user; also -EPERM and -ENOBUFS. */
int rdg_port_send(struct rdg_port *port, struct rdg_user *user, const struct rdg_send *send)
{
	struct rdg_peer *peer = rdg_peer_lock(port->rn, &send->key, user);
	int err;

	if (IS_ERR(peer))
		return PTR_ERR(peer);

	/* A link that is up has passed the rules, and a new rule ends it. */
	if (!rdg_peer_is_up(peer) && !peer->local && !rdg_acl_allows(port->rn, &send->key.remote))
		err = -EPERM;
	else
		err = rdg_dest_enqueue(peer, port, send);

	if (!err && send->msg) {
		peer->ch.crowded |= send->more;
		if (peer->link)
			rdg_peer_transmit(peer);
		else
			rdg_peer_wake_at(peer, peer->retry_at);
	}
	rdg_peer_unlock(peer);
	return err;
}

int rdg_failure_errno(enum rdg_failure failure)
{
	return rdg_failures[failure].error;
}

/* Tell the socket, if there is one and it wants to know. */
void rdg_msg_report(struct rdg_msg *msg, struct rdg_port *port, const struct rdg_addr *to,
		    u16 dport, enum rdg_failure failure, enum rdg_fate fate)
{
	bool has_status = msg->op && msg->pin->notice && rdg_op_status(msg->op, failure);
	int error = rdg_failures[failure].error;
	struct rdg_notice *notice = msg->report;
	struct sock *sk = port->sk;

	lockdep_assert_held(&port->lock);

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
 * The one way out of a socket's send buffer. It frees the dest with its last
 * msg, but leaves the msg itself, which may still have a number.
 */
void rdg_msg_settle(struct rdg_msg *msg, enum rdg_failure failure, enum rdg_fate fate)
{
	struct rdg_peer *peer = msg->flow->peer;
	int error = rdg_failures[failure].error;
	struct rdg_dest *dest = msg->dest;
	struct rdg_port *port = dest->port;
	u32 cost = rdg_cost(msg->len);
	struct rdg_net *rn = peer->rn;
	bool last;

	lockdep_assert_held(&peer->lock);

	rdg_uncount(rn, tx_queued);
	rdg_count_id(rn, rdg_failures[failure].counter, 1);
	if (fate == RDG_FATE_UNKNOWN)
		rdg_count(rn, failed_fate_unknown);
	if (error)
		trace_rdg_datagram_failed(peer, msg->flow->port, msg->len, error, fate);

	list_del(&msg->node);
	last = list_empty(&dest->msgs);
	peer->tx_cost -= cost;
	peer->echo_cost -= port == rn->own[RDG_OWN_ECHO] ? cost : 0;
	if (rdg_is_numbered(&msg->num))
		peer->tx_unacked_cost -= cost;
	else
		msg->flow->unnumbered -= cost;

	spin_lock(&port->lock);
	if (last)
		rb_erase(&dest->port_node, &port->dests);
	rdg_msg_report(msg, port, &peer->key.remote, msg->flow->port, failure, fate);
	rdg_share_refund(port, &dest->share, cost);
	spin_unlock(&port->lock);

	if (msg->op)
		rdg_op_settle(msg->op, failure);
	else if (msg->pin)
		rdg_msg_unpin(msg, true);
	msg->dest = NULL;
	if (last) {
		list_del(&dest->peer_node);
		rdg_port_put(port);
		kfree(dest);
	}
}

/* Free a settled msg that has no number. */
void rdg_msg_destroy(struct rdg_msg *msg)
{
	msg->flow->nr_msgs--;
	msg->flow->last_used = jiffies;
	rdg_msg_free(msg);
}
