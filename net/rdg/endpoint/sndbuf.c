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

static u32 rdg_sndbuf_size(const struct rdg_endpoint *ep)
{
	return ep->sk ? READ_ONCE(ep->sk->sk_sndbuf) : RDG_ECHO_SNDBUF;
}

bool rdg_sndbuf_is_full(const struct rdg_endpoint *ep)
{
	lockdep_assert_held(&ep->lock);

	return ep->nr_dests >= RDG_RESERVED_DESTS && ep->tx_cost >= rdg_sndbuf_size(ep);
}

u32 rdg_sndbuf_dest_limit(const struct rdg_endpoint *ep)
{
	u32 sndbuf = rdg_sndbuf_size(ep);

	return ep->tx_cost < sndbuf ? sndbuf / 4 * 3 : sndbuf / RDG_RESERVED_DESTS;
}

/*
 * @account is NULL if the destination has none yet.
 * Return: 0; -EAGAIN if the socket is full, -EBUSY if the destination is; or -ENOMEM.
 */
int rdg_sndbuf_admit(struct rdg_endpoint *ep, struct rdg_dest_account *account, const struct rdg_send *send)
{
	if (rdg_sndbuf_is_full(ep))
		return -EAGAIN;
	if (!account || account->cost < rdg_sndbuf_dest_limit(ep))
		return 0;

	if (send->notify && !account->cleared) {
		account->cleared = kzalloc(sizeof(*account->cleared), GFP_ATOMIC);
		if (!account->cleared)
			return -ENOMEM;
		account->cleared->type = RDG_DEST_EVENT;
		account->cleared->addr = send->key.remote;
		account->cleared->port = send->dport;
	}
	list_move_tail(&account->refusing, &ep->refusing);
	ep->tx_congested = true;
	return -EBUSY;
}

void rdg_sndbuf_charge(struct rdg_endpoint *ep, struct rdg_dest_account *account, u32 cost)
{
	lockdep_assert_held(&ep->lock);

	ep->nr_dests += !account->cost;
	account->cost += cost;
	ep->tx_cost += cost;
	if (ep->tx_congested) {
		ep->tx_congested = false;
		if (ep->sk)
			ep->sk->sk_write_space(ep->sk);
	}
}

/* Return: whether a sender that waits for this destination should try again. */
static bool rdg_dest_relieve(struct rdg_endpoint *ep, struct rdg_dest_account *account, u32 level)
{
	if (list_empty(&account->refusing) || account->cost > level)
		return false;

	list_del_init(&account->refusing);
	ep->tx_congested = false;
	if (account->cleared && ep->sk)
		rdg_sock_notify(ep->sk, account->cleared);
	else
		kfree(account->cleared);
	account->cleared = NULL;
	return true;
}

/* Likewise, for all that @settled, which had @cost, has made room for. */
static bool rdg_sndbuf_relieve(struct rdg_endpoint *ep, struct rdg_dest_account *settled, u32 cost)
{
	u32 sndbuf = rdg_sndbuf_size(ep), limit = rdg_sndbuf_dest_limit(ep);
	bool any = rdg_dest_relieve(ep, settled, limit / 2);
	struct rdg_dest_account *account, *next;

	/* When the buffer stops being full, every destination's limit rises. */
	if (ep->tx_cost < sndbuf && ep->tx_cost + cost >= sndbuf)
		list_for_each_entry_safe(account, next, &ep->refusing, refusing)
			any |= rdg_dest_relieve(ep, account, limit - 1);
	return any;
}

/* An orphan retires with its last datagram. */
void rdg_sndbuf_uncharge(struct rdg_endpoint *ep, struct rdg_dest_account *account, u32 cost)
{
	bool was_full = rdg_sndbuf_is_full(ep), wake;

	account->cost -= cost;
	ep->tx_cost -= cost;
	ep->nr_dests -= !account->cost;
	wake = rdg_sndbuf_relieve(ep, account, cost) || (was_full && !rdg_sndbuf_is_full(ep)) ||
	       (ep->closing && !ep->nr_dests);

	if (ep->sk && wake)
		ep->sk->sk_write_space(ep->sk);
	if (ep->orphan) {
		rdg_user_del_orphan(ep->rn, ep->user, cost);
		if (!ep->nr_dests)
			rdg_endpoint_retire(ep);
	}
}
