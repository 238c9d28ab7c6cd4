// SPDX-License-Identifier: GPL-2.0
/*
 * A peer's alternate path: a second pair of addresses, on a network that the administrator has
 * joined to that of its own. Each end offers its address, with a ticket that names the peer there.
 */

#include "core/rules.h"
#include "internal.h"

/* Do the rules let @alternate stand in for @addr? */
static bool rdg_path_stands_in(struct rdg_net *rn, const struct rdg_addr *alternate,
			       const struct rdg_addr *addr)
{
	struct rdg_prefix via;

	return !rdg_addr_is_any(alternate) && rdg_rules_via(rn, addr, &via) &&
	       rdg_prefix_holds(&via, alternate) &&
	       rdg_addr_vrf(rn->net, alternate) == rdg_addr_vrf(rn->net, addr);
}

/* May a link between these addresses carry the peer? */
bool rdg_path_joins(const struct rdg_peer *peer, const struct rdg_addr *local,
		    const struct rdg_addr *remote)
{
	return !peer->local && rdg_addr_is_v4(local) == rdg_addr_is_v4(remote) &&
	       rdg_path_stands_in(peer->rn, local, &peer->key.local) &&
	       rdg_path_stands_in(peer->rn, remote, &peer->key.remote) &&
	       rdg_acl_allows(peer->rn, remote);
}

/**
 * rdg_path_permitted() - ask whether the rules allow the peer's alternate addresses
 * @peer: the peer
 *
 * Context: The caller holds the peer's lock.
 * Return: false also if it has none.
 */
bool rdg_path_permitted(const struct rdg_peer *peer)
{
	return rdg_path_joins(peer, &peer->alternate.local, &peer->alternate.remote);
}

/* Could we ask for a link on the alternate? */
bool rdg_path_usable(const struct rdg_peer *peer)
{
	return peer->alternate.their_ticket && rdg_path_permitted(peer);
}

/* Look for another alternate address if ours no longer is one. Returns whether it changed. */
bool rdg_path_renumber(struct rdg_peer *peer)
{
	struct rdg_alternate *alt = &peer->alternate;
	struct rdg_addr local;

	if (rdg_path_stands_in(peer->rn, &alt->local, &peer->key.local) &&
	    rdg_addr_is_local(peer->rn->net, &alt->local))
		return false;
	if (peer->local || !rdg_rules_find_alternate(peer->rn, &peer->key.local, &local))
		local = (struct rdg_addr) {};
	if (rdg_addr_equal(&local, &alt->local))
		return false;
	alt->local = local;
	alt->offer_due = true;
	return true;
}

void rdg_path_put_offer(struct rdg_peer *peer, struct rdg_builder *b)
{
	struct rdg_wire_path *wire = rdg_frame_put_control(b, RDG_REC_PATH, sizeof(*wire));
	struct rdg_alternate *alt = &peer->alternate;

	alt->offer_due = false;
	*wire = (struct rdg_wire_path) {};
	if (rdg_addr_is_any(&alt->local))
		return;
	if (!alt->our_secret)
		alt->our_secret = rdg_random_id();
	wire->secret = cpu_to_be64(alt->our_secret);
	wire->ticket = cpu_to_be32(peer->id);
	memcpy(wire->addr, &alt->local.ip, sizeof(wire->addr));
}

void rdg_path_rx_offer(struct rdg_peer *peer, const struct rdg_record *rec)
{
	struct rdg_alternate *alt = &peer->alternate;

	/* On the alternate, keep the address that the link really has, for the rules to judge. */
	if (rdg_peer_path(peer) == RDG_PATH_PREFERRED) {
		memcpy(&alt->remote.ip, rec->path.addr, sizeof(alt->remote.ip));
		alt->remote.scope = rdg_addr_vrf(peer->rn->net, &peer->key.local);
	}
	alt->their_secret = rec->path.secret;
	alt->their_ticket = rec->path.ticket;
	/* With an alternate, silence is borne for less long, so the timers need another look. */
	rdg_peer_wake_at(peer, jiffies);
}

void rdg_path_link_up(struct rdg_peer *peer)
{
	struct rdg_alternate *alt = &peer->alternate;

	if (rdg_peer_path(peer) == RDG_PATH_PREFERRED)
		rdg_path_renumber(peer);
	/* An offer has no number, so each link makes it again. */
	alt->offer_due = alt->our_secret || !rdg_addr_is_any(&alt->local);
}

void rdg_path_end_epoch(struct rdg_peer *peer)
{
	peer->alternate.remote = (struct rdg_addr) {};
	peer->alternate.our_secret = 0;
	peer->alternate.their_ticket = 0;
}
