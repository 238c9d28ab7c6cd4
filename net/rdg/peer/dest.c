// SPDX-License-Identifier: GPL-2.0
/*
 * The send buffer: which datagrams a socket may queue, and how each one ends.
 *
 * A destination may fill three quarters of the buffer. Once the buffer is full
 * each still gets a small share, until RDG_RESERVED_DESTS of them hold data; so a
 * few dead ones cannot block a live one, however large their datagrams. The
 * datagram that crosses a limit is accepted, so any size fits any buffer.
 */

#include <trace/events/rdg.h>

#include "admin/admin.h"
#include "peer.h"

#define RDG_ECHO_SNDBUF		SZ_1M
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

static u32 rdg_port_sndbuf(const struct rdg_port *port)
{
	return port->sk ? READ_ONCE(port->sk->sk_sndbuf) : RDG_ECHO_SNDBUF;
}

bool rdg_port_tx_full(const struct rdg_port *port)
{
	lockdep_assert_held(&port->lock);

	return port->nr_dests >= RDG_RESERVED_DESTS && port->tx_cost >= rdg_port_sndbuf(port);
}

static u32 rdg_dest_limit(const struct rdg_port *port)
{
	u32 sndbuf = rdg_port_sndbuf(port);

	return port->tx_cost < sndbuf ? sndbuf / 4 * 3 : sndbuf / RDG_RESERVED_DESTS;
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
	INIT_LIST_HEAD(&dest->refusing);
	INIT_LIST_HEAD(&dest->ops);
	INIT_LIST_HEAD(&dest->op_turn);
	list_add_tail(&dest->peer_node, &peer->dests);
	rb_add(&dest->port_node, &port->dests, rdg_dest_less);
	port->nr_dests++;
	return dest;
}

static int rdg_dest_admit(struct rdg_port *port, struct rdg_dest *dest,
			  const struct rdg_send *send)
{
	if (rdg_port_tx_full(port))
		return -EAGAIN;
	if (!dest || dest->cost < rdg_dest_limit(port))
		return 0;

	if (send->notify && !dest->cleared) {
		dest->cleared = kzalloc(sizeof(*dest->cleared), GFP_ATOMIC);
		if (!dest->cleared)
			return -ENOMEM;
		dest->cleared->type = RDG_DEST_EVENT;
		dest->cleared->addr = send->key.remote;
		dest->cleared->port = send->dport;
	}
	list_move_tail(&dest->refusing, &port->refusing);
	port->tx_congested = true;
	return -EBUSY;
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
	dest->cost += cost;
	dest->flow->nr_msgs++;
	dest->flow->unnumbered += cost;
	port->tx_cost += cost;
	peer->tx_cost += cost;
	peer->echo_cost += port == peer->rn->echo ? cost : 0;
	/* Whoever is about to wait for this ack should not wait for a timer too. */
	dest->unhurried += cost;
	msg->ack_now = dest->unhurried >= rdg_dest_limit(port) / 2 || msg->pin ||
		       (msg->report && msg->report->confirm);
	if (msg->ack_now)
		dest->unhurried = 0;

	rdg_msg_set_deadline(msg);
	if (port->tx_congested) {
		port->tx_congested = false;
		if (port->sk)
			port->sk->sk_write_space(port->sk);
	}
	return 0;
}

/*
 * Return: 0, and then the peer owns the msg; -EAGAIN if the socket is full,
 * -EBUSY if the destination is; or -ENOMEM.
 */
int rdg_dest_enqueue(struct rdg_peer *peer, struct rdg_port *port, const struct rdg_send *send)
{
	struct rdg_dest_key key = { peer, send->dport };
	struct rdg_msg *msg = send->msg;
	struct rdg_dest *dest;
	int err;

	lockdep_assert_held(&peer->lock);

	spin_lock(&port->lock);
	dest = rdg_dest_find(port, &key);
	/* Requesters that never read must not silence other peers' pings. */
	if (port == peer->rn->echo && peer->echo_cost + rdg_cost(msg->len) <= RDG_ECHO_RESERVE)
		err = 0;
	else
		err = rdg_dest_admit(port, dest, send);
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

/* As rdg_dest_enqueue(), but it finds the peer; also -EPERM and -ENOBUFS. */
int rdg_port_send(struct rdg_port *port, const struct rdg_send *send)
{
	struct rdg_peer *peer = rdg_peer_lock(port->rn, &send->key, port->user);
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

static void rdg_msg_report(struct rdg_msg *msg, struct sock *sk, enum rdg_failure failure,
			   enum rdg_fate fate)
{
	bool has_status = msg->op && msg->pin->notice && rdg_op_status(msg->op, failure);
	int error = rdg_failures[failure].error;
	struct rdg_notice *notice = msg->report;

	if (!notice) {
		if (error && error != ECANCELED && !has_status)
			rdg_sock_failed(sk, &msg->flow->peer->key.remote, msg->flow->port, error);
	} else if (error || notice->confirm) {
		notice->report.fate = fate;
		notice->report.error = error;
		msg->report = NULL;
		rdg_sock_notify(sk, notice);
	}
}

/* Return: whether a sender that waits for this destination should try again. */
static bool rdg_dest_relieve(struct rdg_dest *dest, u32 level)
{
	struct rdg_port *port = dest->port;

	if (list_empty(&dest->refusing) || dest->cost > level)
		return false;

	list_del_init(&dest->refusing);
	port->tx_congested = false;
	if (dest->cleared && port->sk)
		rdg_sock_notify(port->sk, dest->cleared);
	else
		kfree(dest->cleared);
	dest->cleared = NULL;
	return true;
}

/* Likewise, for all that @settled, which had @cost, has made room for. */
static bool rdg_port_relieve(struct rdg_port *port, struct rdg_dest *settled, u32 cost)
{
	u32 sndbuf = rdg_port_sndbuf(port), limit = rdg_dest_limit(port);
	bool any = rdg_dest_relieve(settled, limit / 2);
	struct rdg_dest *dest, *next;

	/* When the buffer stops being full, every destination's limit rises. */
	if (port->tx_cost < sndbuf && port->tx_cost + cost >= sndbuf)
		list_for_each_entry_safe(dest, next, &port->refusing, refusing)
			any |= rdg_dest_relieve(dest, limit - 1);
	return any;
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
	bool was_full, wake, last;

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
	peer->echo_cost -= port == rn->echo ? cost : 0;
	if (rdg_is_numbered(&msg->num))
		peer->tx_unacked_cost -= cost;
	else
		msg->flow->unnumbered -= cost;

	spin_lock(&port->lock);
	was_full = rdg_port_tx_full(port);
	dest->cost -= cost;
	port->tx_cost -= cost;
	if (last) {
		rb_erase(&dest->port_node, &port->dests);
		port->nr_dests--;
	}
	wake = rdg_port_relieve(port, dest, cost) || (was_full && !rdg_port_tx_full(port)) ||
	       (port->closing && !port->nr_dests);

	if (port->sk) {
		rdg_msg_report(msg, port->sk, failure, fate);
		if (wake)
			port->sk->sk_write_space(port->sk);
	} else if (port->orphan) {
		rdg_user_del_orphan(rn, port->user, cost);
		if (!port->nr_dests)
			rdg_port_retire(port);
	}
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
