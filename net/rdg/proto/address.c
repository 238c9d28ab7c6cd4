// SPDX-License-Identifier: GPL-2.0
/*
 * What a peer does when one of its two addresses comes to this node, or leaves it.
 *
 * Nobody may send from an address that the host lacks. But an address may be gone for only a
 * moment, as when its interface bounces, and a peer with an alternate path works without it.
 */

#include "internal.h"

void rdg_address_init(struct rdg_peer *peer)
{
	/* The addresses may have changed since the peer's creator looked, so we will look again. */
	peer->address.generation = rdg_addr_generation(peer->rn->net, &peer->key.local) - 1;
}

/* The link may have ended when this returns. */
static void rdg_address_look(struct rdg_peer *peer)
{
	struct rdg_address *address = &peer->address;
	struct net *net = peer->rn->net;
	bool local, lost;

	address->generation = rdg_addr_generation(net, &peer->key.local);
	local = rdg_addr_is_local(net, &peer->key.remote);
	lost = !rdg_addr_is_local(net, &peer->key.local) ||
	       (!local && rdg_addr_is_loopback(&peer->key.local));
	if (lost && !address->lost)
		address->lost_at = jiffies;
	address->lost = lost;

	/* Such a link would lead to the wrong node, or let our datagrams pass for another's. */
	if ((peer->local != local || (local && lost)) && rdg_peer_is_up(peer))
		rdg_peer_link_end(peer, RDG_REASON_DISCONNECTED);
}

static unsigned long rdg_address_grace_ends(const struct rdg_peer *peer)
{
	return peer->address.lost_at + rdg_cfg_jiffies(peer->rn, dead_timeout);
}

/**
 * rdg_peer_has_source() - ask whether a socket may send from the peer's local address
 * @peer: the peer
 * @patient: whether an address that left the host less than dead_timeout_ms ago will do
 *
 * The link may have ended when this returns.
 *
 * Context: The caller holds the peer's lock, and no lock that nests inside that.
 * Return: Whether it may.
 */
bool rdg_peer_has_source(struct rdg_peer *peer, bool patient)
{
	struct rdg_address *address = &peer->address;

	lockdep_assert_held(&peer->lock);

	if (unlikely(address->lost ||
		     address->generation != rdg_addr_generation(peer->rn->net, &peer->key.local)))
		rdg_address_look(peer);
	if (likely(!address->lost) || rdg_path_usable(peer))
		return true;
	return patient && time_is_after_jiffies(rdg_address_grace_ends(peer));
}

/* At each tick. A socket that named its source waits for that to return, and others do not. */
void rdg_address_review(struct rdg_peer *peer)
{
	struct rdg_sendq *sendq, *next;

	rdg_address_look(peer);
	if (rdg_peer_has_source(peer, true))
		return;
	list_for_each_entry_safe(sendq, next, &peer->tx.sendqs, peer_node)
		if (sendq->any_source)
			rdg_sendq_fail(sendq, RDG_FAIL_NO_SOURCE);
	rdg_peer_transmit(peer);
}
