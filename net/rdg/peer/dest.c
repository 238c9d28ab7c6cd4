// SPDX-License-Identifier: GPL-2.0
/*
 * The send buffer: which datagrams a socket may queue, and how each one ends.
 *
 * A destination may fill half of the buffer. Once the buffer is full each still
 * gets a small share, until RDG_RESERVED_DESTS of them hold data; so a few dead
 * ones cannot block a live one, however large their datagrams. The datagram that
 * crosses a limit is accepted, so any size fits any buffer.
 */

#include <trace/events/rdg.h>

#include "admin/admin.h"
#include "peer.h"

#define RDG_ECHO_SNDBUF		SZ_1M
/* Bounds how often a stream of expiring datagrams makes us walk the dests. */
#define RDG_EXPIRY_GRAIN	DIV_ROUND_UP(HZ, 100)

static const struct {
	u8 error;
	u8 counter;
} rdg_failures[] = {
	[RDG_DELIVERED]		  = { 0,	    RDG_C_tx_delivered },
	[RDG_FAIL_NO_PORT]	  = { ECONNREFUSED, RDG_C_failed_refused },
	[RDG_FAIL_ECHO_BUSY]	  = { ENOBUFS,	    RDG_C_failed_refused },
	[RDG_FAIL_DENIED]	  = { EPERM,	    RDG_C_failed_denied },
	[RDG_FAIL_RESTARTED]	  = { ECONNRESET,   RDG_C_failed_restarted },
	[RDG_FAIL_TIMEOUT]	  = { ETIMEDOUT,    RDG_C_failed_timeout },
	[RDG_FAIL_CANCELLED]	  = { ECANCELED,    RDG_C_failed_cancelled },
	[RDG_FAIL_ORPHAN_TIMEOUT] = { ETIMEDOUT,    RDG_C_failed_orphan_timeout },
	[RDG_FAIL_ORPHAN_LIMIT]	  = { ENOBUFS,	    RDG_C_failed_orphan_limit },
};

struct rdg_dest_key {
	struct rdg_peer	*peer;
	u16		port;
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

static struct rdg_dest *rdg_dest_find(struct rdg_port *port, const struct rdg_dest_key *key)
{
	lockdep_assert_held(&port->lock);
	return rdg_dest_of(rb_find(key, &port->dests, rdg_dest_cmp));
}

static struct rdg_dest *rdg_dest_after(struct rdg_port *port, const struct rdg_dest_key *key)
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
	return rdg_dest_of(best);
}

static u32 rdg_port_sndbuf(const struct rdg_port *port)
{
	return port->sk ? READ_ONCE(port->sk->sk_sndbuf) : RDG_ECHO_SNDBUF;
}

bool rdg_port_tx_full(const struct rdg_port *port)
{
	lockdep_assert_held(&port->lock);

	return port->tx_uncharged || (port->nr_dests >= RDG_RESERVED_DESTS &&
				      port->tx_cost >= rdg_port_sndbuf(port));
}

static u32 rdg_dest_limit(const struct rdg_port *port)
{
	u32 sndbuf = rdg_port_sndbuf(port);

	return port->tx_cost < sndbuf ? sndbuf / 2 : sndbuf / RDG_RESERVED_DESTS;
}

static struct rdg_dest *rdg_dest_create(struct rdg_peer *peer, struct rdg_port *port, u16 dport)
{
	struct rdg_flow *flow = rdg_flow_get(peer, dport);
	struct rdg_dest *dest;

	dest = flow ? kzalloc(sizeof(*dest), GFP_ATOMIC) : NULL;
	if (!dest)
		return NULL;

	refcount_inc(&port->ref);
	dest->port = port;
	dest->flow = flow;
	INIT_LIST_HEAD(&dest->turn);
	INIT_LIST_HEAD(&dest->msgs);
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
	dest->refusing = true;
	port->tx_congested = true;
	return -EBUSY;
}

/* When @msg runs out of time, and why; RDG_DELIVERED if it never does. */
static enum rdg_failure rdg_msg_deadline(const struct rdg_msg *msg, unsigned long *when)
{
	const struct rdg_port *port = msg->dest->port;

	lockdep_assert_held(&port->lock);

	*when = msg->stamp + port->timeout;
	if (port->orphan && (!port->timeout || time_before(port->orphan_until, *when))) {
		*when = port->orphan_until;
		return RDG_FAIL_ORPHAN_TIMEOUT;
	}
	return port->timeout ? RDG_FAIL_TIMEOUT : RDG_DELIVERED;
}

static void rdg_peer_expire_at(struct rdg_peer *peer, unsigned long when)
{
	if (peer->expiring && !time_before(when, peer->expire_at))
		return;
	peer->expiring = true;
	peer->expire_at = when;
	rdg_peer_wake_at(peer, when);
}

static int rdg_dest_add(struct rdg_peer *peer, struct rdg_port *port, struct rdg_dest *dest,
			const struct rdg_send *send)
{
	struct rdg_msg *msg = send->msg;
	u32 cost = rdg_cost(msg->len);
	unsigned long when;

	/* With nothing queued no ack would ever wake the sender, so allow a debt. */
	if (port->sk && !rdg_port_charge(port, msg->truesize, SK_MEM_SEND) && port->tx_cost) {
		sk_mem_uncharge(port->sk, msg->truesize);
		port->tx_uncharged = true;
		return -EAGAIN;
	}
	dest = dest ?: rdg_dest_create(peer, port, send->dport);
	if (!dest) {
		if (port->sk)
			sk_mem_uncharge(port->sk, msg->truesize);
		return -ENOMEM;
	}

	msg->dest = dest;
	msg->flow = dest->flow;
	msg->stamp = jiffies;
	list_add_tail(&msg->node, &dest->msgs);
	dest->cost += cost;
	dest->flow->nr_msgs++;
	port->tx_cost += cost;
	port->tx_truesize += msg->truesize;
	peer->tx_cost += cost;
	/* Whoever is about to wait for this ack should not wait for a timer too. */
	msg->ack_now = dest->cost >= rdg_dest_limit(port) / 2 ||
		       (msg->report && msg->report->confirm);

	if (rdg_msg_deadline(msg, &when))
		rdg_peer_expire_at(peer, when);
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
	err = rdg_dest_admit(port, dest, send);
	if (!err && msg)
		err = rdg_dest_add(peer, port, dest, send);
	spin_unlock(&port->lock);
	if (err || !msg)
		return err;

	if (!msg->dest->next)
		rdg_flow_set_next(msg->dest, msg);
	if (msg->flow->queue)
		peer->gathered = min(peer->gathered + sizeof(struct rdg_wire_record) + msg->len,
				     (size_t)RDG_STAGE_SIZE);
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
		if (peer->link)
			rdg_peer_transmit(peer);
		else
			rdg_peer_wake_at(peer, peer->retry_at);
	}
	spin_unlock_bh(&peer->lock);
	return err;
}

static void rdg_msg_report(struct rdg_msg *msg, struct sock *sk, int error, enum rdg_fate fate)
{
	struct rdg_notice *notice = msg->report;

	if (!notice) {
		if (error && error != ECANCELED)
			rdg_sock_failed(sk, &msg->flow->peer->key.remote, msg->flow->port, error);
	} else if (error || notice->confirm) {
		notice->report.fate = fate;
		notice->report.error = error;
		msg->report = NULL;
		rdg_sock_notify(sk, notice);
	}
}

/* Return: whether a sender that waits for this destination should try again. */
static bool rdg_dest_relieve(struct rdg_dest *dest)
{
	struct rdg_port *port = dest->port;

	if (!dest->refusing || dest->cost > rdg_dest_limit(port) / 2)
		return false;

	dest->refusing = false;
	port->tx_congested = false;
	if (dest->cleared && port->sk)
		rdg_sock_notify(port->sk, dest->cleared);
	else
		kfree(dest->cleared);
	dest->cleared = NULL;
	return true;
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
	msg->dest = NULL;
	last = list_empty(&dest->msgs);
	peer->tx_cost -= cost;
	if (rdg_is_numbered(&msg->num))
		peer->tx_unacked_cost -= cost;

	spin_lock(&port->lock);
	was_full = rdg_port_tx_full(port);
	dest->cost -= cost;
	port->tx_cost -= cost;
	port->tx_truesize -= msg->truesize;
	port->tx_uncharged = false;
	if (last) {
		rb_erase(&dest->port_node, &port->dests);
		port->nr_dests--;
	}
	wake = rdg_dest_relieve(dest) || (was_full && !rdg_port_tx_full(port)) ||
	       (port->closing && !port->nr_dests);

	if (port->sk) {
		sk_mem_uncharge(port->sk, msg->truesize);
		rdg_msg_report(msg, port->sk, error, fate);
		if (wake)
			port->sk->sk_write_space(port->sk);
	} else if (port->orphan) {
		rdg_user_del_orphan(rn, port->user, cost);
		if (!port->nr_dests)
			rdg_port_retire(port);
	}
	spin_unlock(&port->lock);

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

/* Fail @dest's oldest msg. Return: whether @dest still exists. */
static bool rdg_dest_withdraw(struct rdg_dest *dest, enum rdg_failure failure)
{
	struct rdg_msg *msg = list_first_entry(&dest->msgs, struct rdg_msg, node);
	bool more = !list_is_singular(&dest->msgs);
	struct rdg_flow *flow = dest->flow;

	if (rdg_is_numbered(&msg->num)) {
		/* What stays tells a rewind how much credit to give back. */
		rdg_msg_settle(msg, failure, RDG_FATE_UNKNOWN);
		rdg_msg_drop_pages(msg);
		return more;
	}

	if (flow->partial && rdg_flow_next_msg(flow) == msg) {
		rdg_flow_abandon(flow);
		flow->abort_due = true;
		rdg_count(flow->peer->rn, tx_aborted);
	}
	rdg_flow_set_next(dest, more ? list_next_entry(msg, node) : NULL);
	rdg_msg_settle(msg, failure, RDG_FATE_NOT_DELIVERED);
	rdg_msg_destroy(msg);
	return more;
}

static void rdg_dest_fail(struct rdg_dest *dest, enum rdg_failure failure)
{
	while (rdg_dest_withdraw(dest, failure))
		;
}

void rdg_dests_fail(struct rdg_peer *peer, enum rdg_failure failure)
{
	struct rdg_dest *dest, *next;

	list_for_each_entry_safe(dest, next, &peer->dests, peer_node)
		rdg_dest_fail(dest, failure);
}

/* Withdraw what is overdue, and see that the rest is looked at in time. */
static void rdg_dest_expire(struct rdg_dest *dest)
{
	enum rdg_failure failure;
	unsigned long when;

	do {
		spin_lock(&dest->port->lock);
		failure = rdg_msg_deadline(list_first_entry(&dest->msgs, struct rdg_msg, node),
					   &when);
		spin_unlock(&dest->port->lock);
		if (!failure)
			return;
		if (time_is_after_eq_jiffies(when)) {
			rdg_peer_expire_at(dest->flow->peer, when + RDG_EXPIRY_GRAIN);
			return;
		}
	} while (rdg_dest_withdraw(dest, failure));
}

void rdg_dests_expire(struct rdg_peer *peer)
{
	struct rdg_dest *dest, *next;

	peer->expiring = false;
	list_for_each_entry_safe(dest, next, &peer->dests, peer_node)
		rdg_dest_expire(dest);
}

/*
 * Call @visit on each of the port's dests with its peer locked. The port's lock
 * nests inside that one, so the walk goes by key and looks each dest up again.
 */
static void rdg_port_visit(struct rdg_port *port,
			   void (*visit)(struct rdg_dest *dest, const void *arg), const void *arg)
{
	struct rdg_dest_key key = {};
	struct rdg_dest *dest;

	for (;;) {
		spin_lock_bh(&port->lock);
		dest = rdg_dest_after(port, &key);
		if (dest) {
			key = rdg_dest_key(dest);
			refcount_inc(&key.peer->ref);
		}
		spin_unlock_bh(&port->lock);
		if (!dest)
			return;

		spin_lock_bh(&key.peer->lock);
		spin_lock(&port->lock);
		dest = rdg_dest_find(port, &key);
		spin_unlock(&port->lock);
		if (dest) {
			visit(dest, arg);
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

static void rdg_visit_fail(struct rdg_dest *dest, const void *arg)
{
	const struct rdg_withdrawal *w = arg;

	if (!w->addr || (dest->flow->port == w->port &&
			 !rdg_addr_cmp(&dest->flow->peer->key.remote, w->addr)))
		rdg_dest_fail(dest, w->failure);
}

void rdg_port_fail(struct rdg_port *port, enum rdg_failure failure)
{
	struct rdg_withdrawal w = { .failure = failure };

	rdg_port_visit(port, rdg_visit_fail, &w);
}

/* Withdraw what is queued for one destination, or with no @addr for all. */
void rdg_port_cancel(struct rdg_port *port, const struct rdg_addr *addr, u16 dport)
{
	struct rdg_withdrawal w = { RDG_FAIL_CANCELLED, addr, dport };

	rdg_port_visit(port, rdg_visit_fail, &w);
}

static void rdg_visit_hurry(struct rdg_dest *dest, const void *arg)
{
	struct rdg_msg *last = list_last_entry(&dest->msgs, struct rdg_msg, node);

	if (!last->ack_now && rdg_is_numbered(&last->num))
		dest->flow->peer->ch.flags_due |= RDG_FRAME_ACK_NOW;
	last->ack_now = true;
	rdg_dest_expire(dest);
}

/* The port's deadlines have changed, or somebody now waits for its acks. */
void rdg_port_hurry(struct rdg_port *port)
{
	rdg_port_visit(port, rdg_visit_hurry, NULL);
}
