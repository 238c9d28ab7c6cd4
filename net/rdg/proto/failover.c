// SPDX-License-Identifier: GPL-2.0
/*
 * Which transport and path carry a peer. Each pair of those is a candidate, and
 * enum rdg_candidate lists them best first. Each end tells the other which it can use.
 *
 * After a fault, the next attempt takes the best candidate that has not failed yet. While both
 * ends have a better one than that in use, the end with the lower address probes it. It brings
 * the peer back once every probe has been welcome for a time, which doubles whenever a return
 * does not last.
 */

#include "internal.h"

/* This many probes are sent in the time of failback_ms. */
#define RDG_PATH_PROBES		5
#define RDG_FAILBACK_DOUBLINGS	6U

#define RDG_OVER_RDMA		(BIT(RDG_RDMA_PREFERRED) | BIT(RDG_RDMA_ALTERNATE))
#define RDG_OVER_TCP		(BIT(RDG_TCP_PREFERRED) | BIT(RDG_TCP_ALTERNATE))
#define RDG_ON_PREFERRED	(BIT(RDG_RDMA_PREFERRED) | BIT(RDG_TCP_PREFERRED))
#define RDG_ON_ALTERNATE	(BIT(RDG_RDMA_ALTERNATE) | BIT(RDG_TCP_ALTERNATE))
#define RDG_ALL_CANDIDATES	(RDG_OVER_RDMA | RDG_OVER_TCP)

/* The candidates that we could try now. */
static u8 rdg_candidates_usable(const struct rdg_peer *peer)
{
	u8 ours = peer->failover.ours;

	return rdg_path_usable(peer) ? ours : ours & RDG_ON_PREFERRED;
}

/* Those of them that the other end had too, when it last told us. */
static u8 rdg_candidates_shared(const struct rdg_peer *peer)
{
	return rdg_candidates_usable(peer) & peer->failover.theirs;
}

/* Returns the member of @set that follows @candidate, going round. The set is not empty. */
static enum rdg_candidate rdg_candidate_after(u8 set, enum rdg_candidate candidate)
{
	u8 later = set & ~GENMASK(candidate, 0);

	return __ffs(later ? later : set);
}

/* Unless a record names its target, a move goes to the other path of the same transport. */
static enum rdg_candidate rdg_default_target(const struct rdg_peer *peer)
{
	return peer->failover.in_use ^ 1;
}

static void rdg_failover_announce(struct rdg_peer *peer)
{
	peer->failover.record_due = !peer->local &&
				    peer->ls.hello.features & RDG_FEATURE_CANDIDATES;
}

/* Find our candidates anew. Returns those that the settings allow, with or without a device. */
static u8 rdg_candidates_refresh(struct rdg_peer *peer)
{
	struct rdg_net *rn = peer->rn;
	u8 allowed = 0, ours;

	/* A local peer has only the loop, which takes the place of the best candidate. */
	if (peer->local || rdg_transport_is_allowed(rn, RDG_TRANSPORT_RDMA, &peer->key))
		allowed |= RDG_OVER_RDMA;
	if (!peer->local && rdg_transport_is_allowed(rn, RDG_TRANSPORT_TCP, &peer->key))
		allowed |= RDG_OVER_TCP;

	/* With nothing else to try, a missing device is left for the attempt to find. */
	ours = allowed;
	if (allowed == RDG_ALL_CANDIDATES) {
		if (!rdg_transport_may_serve(rn, RDG_TRANSPORT_RDMA, &peer->key.local))
			ours &= ~BIT(RDG_RDMA_PREFERRED);
		if (!rdg_transport_may_serve(rn, RDG_TRANSPORT_RDMA, &peer->alternate.local))
			ours &= ~BIT(RDG_RDMA_ALTERNATE);
	}
	if (ours != peer->failover.ours)
		rdg_failover_announce(peer);
	peer->failover.ours = ours;
	return allowed;
}

void rdg_failover_put_record(struct rdg_peer *peer, struct rdg_builder *b)
{
	struct rdg_wire_candidates *wire;

	wire = rdg_frame_put_control(b, RDG_REC_CANDIDATES, sizeof(*wire));
	wire->set = peer->failover.ours;
	wire->target = peer->failover.target;
	peer->failover.record_due = false;
}

void rdg_failover_rx_record(struct rdg_peer *peer, const struct rdg_record *rec)
{
	peer->failover.theirs = rec->candidates.set;
	if (rec->candidates.target < RDG_CANDIDATES)
		peer->failover.target = rec->candidates.target;
	/* With a fallback, silence is borne for less long, so the timers need another look. */
	rdg_peer_wake_at(peer, jiffies);
}

/* Is there a candidate for whose sake a silent link should be given up early? */
bool rdg_failover_has_fallback(const struct rdg_peer *peer)
{
	u8 others = rdg_candidates_shared(peer) & ~BIT(peer->failover.in_use);

	/* A peer is on TCP because RDMA did not work, so RDMA is no fallback for it. */
	return rdg_peer_transport(peer) == RDG_TRANSPORT_TCP ? others & RDG_OVER_TCP : others;
}

/* Is there a candidate that has not failed since a link was up? */
bool rdg_failover_has_spare(const struct rdg_peer *peer)
{
	return rdg_candidates_shared(peer) & ~peer->failover.failed;
}

/* Would the next attempt take a candidate that has not failed since a link was up? */
bool rdg_failover_has_untried(const struct rdg_peer *peer)
{
	return rdg_candidates_usable(peer) & ~peer->failover.failed & ~BIT(peer->failover.in_use);
}

/* May probes bring the peer to a better candidate on @path? */
bool rdg_failover_may_return(const struct rdg_peer *peer, enum rdg_path path)
{
	if (peer->failover.held && path == RDG_PATH_PREFERRED)
		return false;
	return rdg_cfg(peer->rn, failback_ms);
}

/* What the other end told us may be out of date, so in the end all of @set take turns. */
static void rdg_failover_advance(struct rdg_peer *peer, u8 set)
{
	struct rdg_failover *fo = &peer->failover;
	u8 untried = set & fo->theirs & ~fo->failed;

	if (untried)
		fo->in_use = __ffs(untried);
	else if (set)
		fo->in_use = rdg_candidate_after(set, fo->in_use);
}

/* Settle on the candidate for an attempt that begins now. Returns false if there is none. */
bool rdg_failover_choose(struct rdg_peer *peer)
{
	u8 set;

	rdg_failover_review(peer);
	set = rdg_candidates_usable(peer);
	/* A wedged RDMA stack never releases its links, and must leave some for TCP. */
	if (set & RDG_OVER_TCP && atomic_read(&peer->links) >= RDG_LINKS_MAX / 2)
		set &= RDG_OVER_TCP;
	if (!(set & BIT(peer->failover.in_use)))
		rdg_failover_advance(peer, set);
	return set;
}

/* End the link, so that both ends go on with @target. */
static void rdg_failover_leave(struct rdg_peer *peer, enum rdg_candidate target,
			       enum rdg_close close)
{
	if (peer->state == RDG_PEER_LEAVING)
		return;
	peer->failover.target = target;
	if (target != rdg_default_target(peer))
		rdg_failover_announce(peer);
	rdg_peer_leave(peer, close);
}

/* Returns the best usable candidate in @among, preferring one that the other end has too. */
static enum rdg_candidate rdg_candidate_best(const struct rdg_peer *peer, u8 among)
{
	if (among & rdg_candidates_shared(peer))
		return __ffs(among & rdg_candidates_shared(peer));
	if (among & rdg_candidates_usable(peer))
		return __ffs(among & rdg_candidates_usable(peer));
	return __ffs(among);
}

/* The rules, settings or addresses may have changed. The link may have ended when this returns. */
void rdg_failover_review(struct rdg_peer *peer)
{
	bool renumbered = rdg_path_renumber(peer);
	u8 allowed = rdg_candidates_refresh(peer);

	lockdep_assert_held(&peer->lock);

	if (renumbered || !rdg_path_permitted(peer))
		allowed &= RDG_ON_PREFERRED;
	if (peer->link && !(allowed & BIT(peer->failover.in_use)))
		rdg_failover_leave(peer, rdg_candidate_best(peer, RDG_ON_PREFERRED),
				   RDG_CLOSE_MOVE);
}

static void rdg_probe_cancel(struct rdg_failover *fo)
{
	if (fo->probe)
		fo->probe->ops->close(fo->probe);
	fo->probe = NULL;
}

/* How long a better candidate must work before the peer returns to it. */
static unsigned long rdg_probation(const struct rdg_peer *peer, unsigned int failbacks)
{
	return rdg_cfg_jiffies(peer->rn, failback) << min(failbacks, RDG_FAILBACK_DOUBLINGS);
}

static void rdg_failover_count_move(struct rdg_peer *peer)
{
	struct rdg_failover *fo = &peer->failover;

	if (fo->in_use > fo->last_up &&
	    jiffies - fo->moved_at > rdg_probation(peer, RDG_FAILBACK_DOUBLINGS))
		fo->failbacks = 0;
	fo->reason = fo->cause;
	fo->moved_at = jiffies;
	fo->healthy = false;
	fo->moves++;
	if (rdg_candidate_path(fo->last_up) != rdg_candidate_path(fo->in_use))
		rdg_count(peer->rn, path_moves);
	if (rdg_candidate_transport(fo->last_up) != rdg_candidate_transport(fo->in_use))
		rdg_count(peer->rn, transport_moves);
}

void rdg_failover_link_up(struct rdg_peer *peer)
{
	struct rdg_failover *fo = &peer->failover;

	rdg_probe_cancel(fo);
	fo->failed = 0;
	fo->probe_at = jiffies;
	fo->target = rdg_default_target(peer);
	if (rdg_peer_path(peer) == RDG_PATH_PREFERRED)
		fo->held = false;
	/* The record has no number. So on each link, both ends begin with only RDMA announced. */
	fo->ours = RDG_OVER_RDMA;
	fo->theirs = RDG_OVER_RDMA;
	fo->record_due = false;
	rdg_candidates_refresh(peer);

	if (fo->in_use != fo->last_up && rdg_peer_reconnects(peer))
		rdg_failover_count_move(peer);
	fo->last_up = fo->in_use;
}

/* Should the next attempt take another candidate? */
static bool rdg_candidate_at_fault(const struct rdg_peer *peer, enum rdg_reason reason)
{
	switch (reason) {
	case RDG_REASON_RETRY_EXCEEDED:
	case RDG_REASON_SILENT:
	case RDG_REASON_TIMEOUT:
	case RDG_REASON_NO_ROUTE:
	case RDG_REASON_DEVICE_REMOVED:
		return true;
	case RDG_REASON_QP_ERROR:
		/* One error says little about a link that has lasted, and much about a new one. */
		return !rdg_peer_link_came_up(peer) ||
		       jiffies - peer->state_since < rdg_cfg_jiffies(peer->rn, failover);
	case RDG_REASON_RESET:
	case RDG_REASON_RACE:
	case RDG_REASON_BUSY:
	case RDG_REASON_GOODBYE:
	case RDG_REASON_DENIED:
	case RDG_REASON_DENIED_BY_PEER:
		return false;
	default:
		return peer->state == RDG_PEER_CONNECTING;
	}
}

/* The candidates that both ends have, and that are better than the one in use. */
static u8 rdg_candidates_better(const struct rdg_peer *peer)
{
	return rdg_candidates_shared(peer) & (BIT(peer->failover.in_use) - 1);
}

/* Choose the candidate for the next attempt. Returns false if the node may well be down. */
bool rdg_failover_link_end(struct rdg_peer *peer, enum rdg_reason reason)
{
	struct rdg_failover *fo = &peer->failover;
	bool fault, long_shot;
	u8 set;

	rdg_probe_cancel(fo);
	if (reason == RDG_REASON_MOVED || reason == RDG_REASON_FAILBACK) {
		fo->cause = reason;
		fo->in_use = fo->target;
		return true;
	}

	fault = rdg_candidate_at_fault(peer, reason);
	if (rdg_peer_link_came_up(peer) || (fault && !fo->failed))
		fo->cause = reason;
	/*
	 * The other end may have left for a better candidate, with its last frame lost. Our
	 * request here would win against its request there, so give it a head start.
	 */
	if (reason == RDG_REASON_DISCONNECTED && rdg_peer_link_came_up(peer) &&
	    rdg_candidates_better(peer))
		peer->attempts.last_at = jiffies + rdg_cfg_jiffies(peer->rn, connect_timeout) / 2;
	if (!fault)
		return false;

	/* What the other end lacks is worth a try only after an attempt has failed. */
	set = rdg_candidates_shared(peer);
	if (!set || !rdg_peer_link_came_up(peer))
		set = rdg_candidates_usable(peer);
	long_shot = !(fo->theirs & BIT(fo->in_use)) && rdg_candidates_shared(peer);
	fo->failed |= BIT(fo->in_use);
	rdg_failover_advance(peer, set);
	return long_shot || rdg_failover_has_spare(peer);
}

/* Forget what we knew of the other end. A new peer begins in this way too. */
void rdg_failover_end_epoch(struct rdg_peer *peer)
{
	struct rdg_failover *fo = &peer->failover;

	fo->theirs = RDG_ALL_CANDIDATES;
	fo->failed = 0;
	fo->held = false;
	if (!peer->link)
		fo->in_use = RDG_RDMA_PREFERRED;
}

/*
 * An attempt is given more time while others have timed out, in case the node is only slow. That
 * must not keep the peer from another transport, so each connect_timeout that is probed too.
 */
void rdg_failover_look_aside(struct rdg_peer *peer)
{
	bool over_rdma = rdg_peer_transport(peer) == RDG_TRANSPORT_RDMA;
	enum rdg_candidate other = over_rdma ? RDG_TCP_PREFERRED : RDG_RDMA_PREFERRED;
	unsigned long period = rdg_cfg_jiffies(peer->rn, connect_timeout);
	struct rdg_failover *fo = &peer->failover;

	/* A device can lose every frame of a link that its CM has made. TCP cannot. */
	if (peer->state != RDG_PEER_CONNECTING &&
	    (peer->state != RDG_PEER_CONFIRMING || !over_rdma))
		return;
	if (!(rdg_candidates_shared(peer) & BIT(other)))
		return;
	if (time_is_after_jiffies(peer->ls.started + period))
		fo->probe_at = peer->ls.started + period;
	if (time_is_before_eq_jiffies(fo->probe_at)) {
		rdg_probe_cancel(fo);
		fo->probed = other;
		fo->probe_at = jiffies + period;
		rdg_path_probe_send(peer);
	}
	rdg_peer_wake_at(peer, fo->probe_at);
}

/* @answer is the reject of a path probe, or RDG_REJECT_NONE if it got none. */
void rdg_failover_probe_done(struct rdg_peer *peer, enum rdg_reject answer)
{
	struct rdg_failover *fo = &peer->failover;

	lockdep_assert_held(&peer->lock);

	rdg_probe_cancel(fo);
	if (!rdg_peer_link_came_up(peer)) {
		if (answer)
			rdg_peer_link_end(peer, RDG_REASON_TIMEOUT);
		return;
	}

	if (!fo->healthy)
		fo->healthy_at = jiffies;
	fo->healthy = answer == RDG_REJECT_WELCOME &&
		      rdg_failover_may_return(peer, rdg_candidate_path(fo->probed));
	if (fo->healthy && jiffies - fo->healthy_at >= rdg_probation(peer, fo->failbacks)) {
		fo->failbacks++;
		fo->healthy = false;
		rdg_failover_leave(peer, fo->probed, RDG_CLOSE_FAILBACK);
	}
}

/* Send a path probe if one is due. The link may have ended when this returns. */
void rdg_failover_heartbeat(struct rdg_peer *peer)
{
	struct rdg_failover *fo = &peer->failover;
	u8 better;

	rdg_failover_review(peer);
	if (!rdg_peer_is_up(peer) || !rdg_is_lower_end(&peer->key) ||
	    time_is_after_jiffies(fo->probe_at))
		return;

	better = rdg_candidates_better(peer);
	if (!rdg_failover_may_return(peer, RDG_PATH_PREFERRED))
		better &= RDG_ON_ALTERNATE;
	if (!rdg_failover_may_return(peer, RDG_PATH_ALTERNATE))
		better &= RDG_ON_PREFERRED;
	if (fo->probe || !(better & BIT(fo->probed)))
		rdg_failover_probe_done(peer, RDG_REJECT_NONE);
	if (!better)
		return;
	fo->probe_at = jiffies + max(rdg_probation(peer, 0) / RDG_PATH_PROBES,
				     rdg_cfg_jiffies(peer->rn, connect_timeout));
	/* The better candidates take turns, until one answers. */
	if (!fo->healthy)
		fo->probed = rdg_candidate_after(better, fo->probed);
	rdg_path_probe_send(peer);
}

/**
 * rdg_peer_move() - move a peer to a path, at the administrator's wish
 * @peer: the peer
 * @path: the path. On the alternate it then stays, for as long as that works
 *
 * It takes the best transport that the path has.
 *
 * Context: The caller holds the peer's lock.
 * Return: 0, -ENETUNREACH or -EBUSY.
 */
int rdg_peer_move(struct rdg_peer *peer, enum rdg_path path)
{
	bool alternate = path == RDG_PATH_ALTERNATE;
	struct rdg_failover *fo = &peer->failover;
	enum rdg_candidate target;

	lockdep_assert_held(&peer->lock);

	if (alternate && !rdg_path_usable(peer))
		return -ENETUNREACH;
	if (peer->state == RDG_PEER_LEAVING)
		return -EBUSY;
	fo->held = alternate;
	fo->failbacks = 0;
	target = rdg_candidate_best(peer, alternate ? RDG_ON_ALTERNATE : RDG_ON_PREFERRED);
	if (target != fo->in_use)
		rdg_failover_leave(peer, target, RDG_CLOSE_MOVE);
	return 0;
}
