// SPDX-License-Identifier: GPL-2.0
/* Taking accepted datagrams back: on request, on a deadline, or with their peer. */

#include "peer.h"

/* Bounds how often a stream of expiring datagrams makes us walk the dests. */
#define RDG_EXPIRY_GRAIN	DIV_ROUND_UP(HZ, 100)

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

void rdg_msg_set_deadline(struct rdg_msg *msg)
{
	unsigned long when;

	if (rdg_msg_deadline(msg, &when))
		rdg_peer_expire_at(msg->flow->peer, when);
}

static struct rdg_msg *rdg_dest_oldest(struct rdg_dest *dest)
{
	return list_first_entry(&dest->msgs, struct rdg_msg, node);
}

/* Return: whether the msg's dest still exists. */
bool rdg_msg_withdraw(struct rdg_msg *msg, enum rdg_failure failure)
{
	struct rdg_dest *dest = msg->dest;
	bool more = !list_is_singular(&dest->msgs);
	struct rdg_flow *flow = dest->flow;

	if (msg->pin && failure == RDG_FAIL_CANCELLED)
		rdg_pin_cancel(msg->pin);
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
	if (dest->next == msg)
		rdg_flow_set_next(dest, list_is_last(&msg->node, &dest->msgs) ?
				  NULL : list_next_entry(msg, node));
	rdg_msg_settle(msg, failure, RDG_FATE_NOT_DELIVERED);
	rdg_msg_destroy(msg);
	/* No sweep comes while the peer is down. */
	if (!flow->opened && !flow->nr_msgs)
		rdg_flow_reset(flow);
	return more;
}

static void rdg_dest_fail(struct rdg_dest *dest, enum rdg_failure failure)
{
	while (rdg_msg_withdraw(rdg_dest_oldest(dest), failure))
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
		failure = rdg_msg_deadline(rdg_dest_oldest(dest), &when);
		spin_unlock(&dest->port->lock);
		if (!failure)
			return;
		if (time_is_after_eq_jiffies(when)) {
			rdg_peer_expire_at(dest->flow->peer, when + RDG_EXPIRY_GRAIN);
			return;
		}
	} while (rdg_msg_withdraw(rdg_dest_oldest(dest), failure));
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
		dest = rdg_dest_next(port, &key);
		if (dest)
			refcount_inc(&key.peer->ref);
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
	rdg_pins_wait_cancelled(port);
}

static void rdg_visit_pinned(struct rdg_dest *dest, const void *arg)
{
	struct rdg_msg *msg, *next;

	list_for_each_entry_safe(msg, next, &dest->msgs, node)
		if (msg->pin && !rdg_msg_withdraw(msg, RDG_FAIL_CANCELLED))
			return;
}

/* Withdraw what uses the program's memory. */
void rdg_port_cancel_pinned(struct rdg_port *port)
{
	rdg_port_visit(port, rdg_visit_pinned, NULL);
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
