// SPDX-License-Identifier: GPL-2.0
/*
 * Which network carries a peer: that of its own addresses, which is preferred, or the
 * alternate that the administrator has joined to it.
 *
 * After a fault, the next attempt takes the other path. While a peer is on the alternate,
 * the end with the lower address probes the preferred path. It brings the peer back once
 * every probe has been welcome for a time, which doubles whenever a return does not last.
 */

#include <linux/random.h>

#include "core/rules.h"
#include "internal.h"

/* This many probes are sent in the time of failback_ms. */
#define RDG_PATH_PROBES		5
#define RDG_FAILBACK_DOUBLINGS	6U

/* Do the rules let @alternate stand in for @addr? */
static bool rdg_path_stands_in(struct rdg_net *rn, const struct rdg_addr *alternate,
			       const struct rdg_addr *addr)
{
	struct rdg_prefix via;

	return !rdg_addr_is_any(alternate) && rdg_rules_via(rn, addr, &via) &&
	       rdg_prefix_holds(&via, alternate);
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
	return rdg_path_joins(peer, &peer->paths.local, &peer->paths.remote);
}

/* Could we ask for a link on the alternate? */
bool rdg_path_usable(const struct rdg_peer *peer)
{
	return peer->paths.their_ticket && rdg_path_permitted(peer);
}

/* Are there two paths, and has one of them not failed since a link was up? */
bool rdg_path_has_spare(const struct rdg_peer *peer)
{
	return rdg_path_usable(peer) && peer->paths.faults < 2;
}

bool rdg_path_may_return(const struct rdg_peer *peer)
{
	return !peer->paths.held && rdg_cfg(peer->rn, failback_ms);
}

/* Look for another alternate address if ours no longer is one. Returns whether it changed. */
static bool rdg_path_renumber(struct rdg_peer *peer)
{
	struct rdg_paths *paths = &peer->paths;
	struct rdg_addr local;

	if (rdg_path_stands_in(peer->rn, &paths->local, &peer->key.local) &&
	    rdg_addr_is_local(peer->rn->net, &paths->local))
		return false;
	if (peer->local || !rdg_rules_find_alternate(peer->rn, &peer->key.local, &local))
		local = (struct rdg_addr) {};
	if (!rdg_addr_cmp(&local, &paths->local))
		return false;
	paths->local = local;
	paths->offer_due = true;
	return true;
}

/* The rules or the addresses may have changed. The link may have ended when this returns. */
void rdg_path_review(struct rdg_peer *peer)
{
	bool renumbered = rdg_path_renumber(peer);

	lockdep_assert_held(&peer->lock);

	if (peer->link && peer->paths.in_use == RDG_PATH_ALTERNATE &&
	    (renumbered || !rdg_path_permitted(peer)))
		rdg_peer_leave(peer, RDG_CLOSE_MOVE);
}

void rdg_path_put_offer(struct rdg_peer *peer, struct rdg_builder *b)
{
	struct rdg_wire_path *wire = rdg_frame_put_control(b, RDG_REC_PATH, sizeof(*wire));
	struct rdg_paths *paths = &peer->paths;

	paths->offer_due = false;
	*wire = (struct rdg_wire_path) {};
	if (rdg_addr_is_any(&paths->local))
		return;
	if (!paths->our_secret)
		paths->our_secret = rdg_random_id();
	wire->secret = cpu_to_be64(paths->our_secret);
	wire->ticket = cpu_to_be32(peer->id);
	memcpy(wire->addr, &paths->local.ip, sizeof(wire->addr));
}

void rdg_path_rx_offer(struct rdg_peer *peer, const struct rdg_record *rec)
{
	struct rdg_paths *paths = &peer->paths;

	/* On the alternate, keep the address that the link really has, for the rules to judge. */
	if (paths->in_use == RDG_PATH_PREFERRED)
		memcpy(&paths->remote.ip, rec->path.addr, sizeof(paths->remote.ip));
	paths->their_secret = rec->path.secret;
	paths->their_ticket = rec->path.ticket;
	/* With an alternate, silence is borne for less long, so the timers need another look. */
	rdg_peer_wake_at(peer, jiffies);
}

/* How long the preferred path must work before the peer returns to it. */
static unsigned long rdg_path_probation(const struct rdg_peer *peer, unsigned int failbacks)
{
	return rdg_cfg_jiffies(peer->rn, failback) << min(failbacks, RDG_FAILBACK_DOUBLINGS);
}

void rdg_path_link_up(struct rdg_peer *peer)
{
	struct rdg_paths *paths = &peer->paths;
	bool preferred = paths->in_use == RDG_PATH_PREFERRED;

	paths->faults = 0;
	paths->probe_at = jiffies;
	if (preferred) {
		paths->held = false;
		rdg_path_renumber(peer);
	}
	/* An offer has no number, so each link makes it again. */
	paths->offer_due = paths->our_secret || !rdg_addr_is_any(&paths->local);
	if (paths->in_use == paths->last_up)
		return;

	if (!preferred &&
	    jiffies - paths->moved_at > rdg_path_probation(peer, RDG_FAILBACK_DOUBLINGS))
		paths->failbacks = 0;
	paths->last_up = paths->in_use;
	paths->reason = paths->cause;
	paths->moved_at = jiffies;
	paths->healthy = false;
	paths->moves++;
	rdg_count(peer->rn, path_moves);
}

/* Should the next attempt go the other way? */
static bool rdg_path_at_fault(const struct rdg_peer *peer, enum rdg_reason reason)
{
	switch (reason) {
	case RDG_REASON_RETRY_EXCEEDED:
	case RDG_REASON_SILENT:
	case RDG_REASON_TIMEOUT:
	case RDG_REASON_NO_ROUTE:
	case RDG_REASON_DEVICE_REMOVED:
	case RDG_REASON_MOVED:
	case RDG_REASON_FAILBACK:
		return true;
	case RDG_REASON_RESET:
	case RDG_REASON_RACE:
	case RDG_REASON_BUSY:
		return false;
	default:
		return peer->state == RDG_PEER_CONNECTING;
	}
}

static void rdg_path_probe_cancel(struct rdg_paths *paths)
{
	if (paths->probe)
		paths->probe->ops->close(paths->probe);
	paths->probe = NULL;
}

/* Choose the path for the next attempt. Returns whether that is a move to one that may work. */
bool rdg_path_link_end(struct rdg_peer *peer, enum rdg_reason reason)
{
	bool fault = rdg_path_at_fault(peer, reason);
	struct rdg_paths *paths = &peer->paths;

	rdg_path_probe_cancel(paths);
	if (rdg_peer_link_came_up(peer) || (fault && !paths->faults))
		paths->cause = reason;
	/*
	 * The other end may have left the alternate on purpose. Our request there would win
	 * against its request on the preferred path, so give it a head start.
	 */
	if (reason == RDG_REASON_DISCONNECTED && rdg_peer_link_came_up(peer) &&
	    paths->in_use == RDG_PATH_ALTERNATE)
		peer->attempts.last_at = jiffies + rdg_cfg_jiffies(peer->rn, connect_timeout) / 2;
	if (!fault)
		return false;
	if (!rdg_path_usable(peer)) {
		paths->in_use = RDG_PATH_PREFERRED;
		return false;
	}
	paths->in_use = paths->in_use == RDG_PATH_PREFERRED ? RDG_PATH_ALTERNATE :
							      RDG_PATH_PREFERRED;
	if (reason != RDG_REASON_MOVED && reason != RDG_REASON_FAILBACK)
		paths->faults++;
	return rdg_path_has_spare(peer);
}

void rdg_path_end_epoch(struct rdg_peer *peer)
{
	struct rdg_paths *paths = &peer->paths;

	paths->in_use = RDG_PATH_PREFERRED;
	paths->remote = (struct rdg_addr) {};
	paths->our_secret = 0;
	paths->their_ticket = 0;
	paths->held = false;
}

void rdg_path_probe_done(struct rdg_peer *peer, bool welcome)
{
	struct rdg_paths *paths = &peer->paths;

	lockdep_assert_held(&peer->lock);

	rdg_path_probe_cancel(paths);
	if (!paths->healthy)
		paths->healthy_at = jiffies;
	paths->healthy = welcome && rdg_path_may_return(peer);
	if (paths->healthy &&
	    jiffies - paths->healthy_at >= rdg_path_probation(peer, paths->failbacks)) {
		paths->failbacks++;
		paths->healthy = false;
		rdg_peer_leave(peer, RDG_CLOSE_FAILBACK);
	}
}

/* Send a path probe if one is due. The link may have ended when this returns. */
void rdg_path_heartbeat(struct rdg_peer *peer)
{
	struct rdg_paths *paths = &peer->paths;

	rdg_path_review(peer);
	if (!rdg_peer_is_up(peer) || paths->in_use == RDG_PATH_PREFERRED ||
	    !rdg_is_lower_end(&peer->key) || time_is_after_jiffies(paths->probe_at))
		return;

	paths->probe_at = jiffies + max(rdg_path_probation(peer, 0) / RDG_PATH_PROBES,
					rdg_cfg_jiffies(peer->rn, connect_timeout));
	if (paths->probe || !rdg_path_may_return(peer))
		rdg_path_probe_done(peer, false);
	if (rdg_path_may_return(peer))
		rdg_path_probe_send(peer);
}

/**
 * rdg_path_move() - move a peer to a path, at the administrator's wish
 * @peer: the peer
 * @path: the path. On the alternate it then stays, for as long as that works
 *
 * Context: The caller holds the peer's lock.
 * Return: 0, -ENETUNREACH or -EBUSY.
 */
int rdg_path_move(struct rdg_peer *peer, enum rdg_path path)
{
	struct rdg_paths *paths = &peer->paths;

	lockdep_assert_held(&peer->lock);

	if (path == RDG_PATH_ALTERNATE && !rdg_path_usable(peer))
		return -ENETUNREACH;
	if (peer->state == RDG_PEER_LEAVING)
		return -EBUSY;
	paths->held = path == RDG_PATH_ALTERNATE;
	paths->failbacks = 0;
	if (path != paths->in_use)
		rdg_peer_leave(peer, RDG_CLOSE_MOVE);
	return 0;
}
