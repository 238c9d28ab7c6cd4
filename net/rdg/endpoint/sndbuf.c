// SPDX-License-Identifier: GPL-2.0
/*
 * The send buffer: which datagrams a socket may queue, and when it may go on.
 *
 * A destination may fill three quarters of the buffer. Once the buffer is full
 * each still gets a small share, until RDG_RESERVED_DESTS of them hold data; so a
 * few dead ones cannot block a live one, however large their datagrams. The
 * datagram that crosses a limit is accepted, so any size fits any buffer.
 */

#include "proto/peer.h"

#define RDG_ECHO_SNDBUF		SZ_1M

static u32 rdg_port_sndbuf(const struct rdg_port *port)
{
	return port->sk ? READ_ONCE(port->sk->sk_sndbuf) : RDG_ECHO_SNDBUF;
}

bool rdg_port_tx_full(const struct rdg_port *port)
{
	lockdep_assert_held(&port->lock);

	return port->nr_dests >= RDG_RESERVED_DESTS && port->tx_cost >= rdg_port_sndbuf(port);
}

u32 rdg_share_limit(const struct rdg_port *port)
{
	u32 sndbuf = rdg_port_sndbuf(port);

	return port->tx_cost < sndbuf ? sndbuf / 4 * 3 : sndbuf / RDG_RESERVED_DESTS;
}

/*
 * @share is NULL if the destination has none yet.
 * Return: 0; -EAGAIN if the socket is full, -EBUSY if the destination is; or -ENOMEM.
 */
int rdg_share_admit(struct rdg_port *port, struct rdg_share *share, const struct rdg_send *send)
{
	if (rdg_port_tx_full(port))
		return -EAGAIN;
	if (!share || share->cost < rdg_share_limit(port))
		return 0;

	if (send->notify && !share->cleared) {
		share->cleared = kzalloc(sizeof(*share->cleared), GFP_ATOMIC);
		if (!share->cleared)
			return -ENOMEM;
		share->cleared->type = RDG_DEST_EVENT;
		share->cleared->addr = send->key.remote;
		share->cleared->port = send->dport;
	}
	list_move_tail(&share->refusing, &port->refusing);
	port->tx_congested = true;
	return -EBUSY;
}

void rdg_share_charge(struct rdg_port *port, struct rdg_share *share, u32 cost)
{
	lockdep_assert_held(&port->lock);

	port->nr_dests += !share->cost;
	share->cost += cost;
	port->tx_cost += cost;
	if (port->tx_congested) {
		port->tx_congested = false;
		if (port->sk)
			port->sk->sk_write_space(port->sk);
	}
}

/* Return: whether a sender that waits for this destination should try again. */
static bool rdg_share_relieve(struct rdg_port *port, struct rdg_share *share, u32 level)
{
	if (list_empty(&share->refusing) || share->cost > level)
		return false;

	list_del_init(&share->refusing);
	port->tx_congested = false;
	if (share->cleared && port->sk)
		rdg_sock_notify(port->sk, share->cleared);
	else
		kfree(share->cleared);
	share->cleared = NULL;
	return true;
}

/* Likewise, for all that @settled, which had @cost, has made room for. */
static bool rdg_port_relieve(struct rdg_port *port, struct rdg_share *settled, u32 cost)
{
	u32 sndbuf = rdg_port_sndbuf(port), limit = rdg_share_limit(port);
	bool any = rdg_share_relieve(port, settled, limit / 2);
	struct rdg_share *share, *next;

	/* When the buffer stops being full, every destination's limit rises. */
	if (port->tx_cost < sndbuf && port->tx_cost + cost >= sndbuf)
		list_for_each_entry_safe(share, next, &port->refusing, refusing)
			any |= rdg_share_relieve(port, share, limit - 1);
	return any;
}

/* An orphan retires with its last datagram. */
void rdg_share_refund(struct rdg_port *port, struct rdg_share *share, u32 cost)
{
	bool was_full = rdg_port_tx_full(port), wake;

	share->cost -= cost;
	port->tx_cost -= cost;
	port->nr_dests -= !share->cost;
	wake = rdg_port_relieve(port, share, cost) || (was_full && !rdg_port_tx_full(port)) ||
	       (port->closing && !port->nr_dests);

	if (port->sk && wake)
		port->sk->sk_write_space(port->sk);
	if (port->orphan) {
		rdg_user_del_orphan(port->rn, port->user, cost);
		if (!port->nr_dests)
			rdg_port_retire(port);
	}
}
