// SPDX-License-Identifier: GPL-2.0
/*
 * Pacing the attempts to connect. When a switch reboots, every peer wants a new link at once. If
 * they all began, each would take as long as all together, and would time out and begin again.
 * So an attempt needs one of a few permits, and its time starts when it has that.
 *
 * Peers that have never had a link are paced by their user's max_user_connects instead.
 */

#include "internal.h"

/* A permit lasts at most this part of connect_timeout_ms, since its node may never answer. */
#define RDG_PERMIT_SHARE	4
/* With so many requests accepted and not yet up, more are told to come again. Lanes get half. */
#define RDG_ACCEPTING_MAX	256

/* Give the free permits to those who wait. Nodes that are known to be out of reach come last. */
static void rdg_pacer_run(struct rdg_net *rn)
{
	struct rdg_pacer *pacer = &rn->peers->pacer;
	struct list_head *queue;
	struct rdg_peer *peer;

	lockdep_assert_held(&pacer->lock);

	while (pacer->permits < rdg_cfg(rn, max_reconnects)) {
		queue = &pacer->waiting[list_empty(&pacer->waiting[0])];
		peer = list_first_entry_or_null(queue, struct rdg_peer, permit.node);
		if (!peer)
			break;
		list_del_init(&peer->permit.node);
		pacer->permits++;
		rdg_peer_call(peer, &peer->permit.call);
	}
}

static void rdg_permit_begin(struct rdg_peer *peer)
{
	unsigned long timeout = rdg_cfg_jiffies(peer->rn, connect_timeout);

	peer->permit.state = RDG_PERMIT_HELD;
	peer->permit.until = jiffies + timeout / RDG_PERMIT_SHARE;
}

static void rdg_permit_came(struct rdg_peer_call *call)
{
	struct rdg_peer *peer = container_of(call, struct rdg_peer, permit.call);

	rdg_permit_begin(peer);
	rdg_peer_wake_at(peer, jiffies);
}

/* May the peer begin an attempt now? If not, there will be a tick when it may. */
bool rdg_permit_take(struct rdg_peer *peer)
{
	struct rdg_pacer *pacer = &peer->rn->peers->pacer;

	lockdep_assert_held(&peer->lock);

	if (peer->permit.state)
		return peer->permit.state == RDG_PERMIT_HELD;
	if (peer->local || peer->attempts.user)
		return true;

	spin_lock(&pacer->lock);
	if (pacer->permits < rdg_cfg(peer->rn, max_reconnects)) {
		pacer->permits++;
		rdg_permit_begin(peer);
	} else {
		peer->permit.state = RDG_PERMIT_WANTED;
		rdg_peer_call_init(&peer->permit.call, rdg_permit_came);
		list_add_tail(&peer->permit.node, &pacer->waiting[peer->reach == RDG_REACH_DOWN]);
		rdg_count(peer->rn, connects_paced);
	}
	spin_unlock(&pacer->lock);
	return peer->permit.state == RDG_PERMIT_HELD;
}

/* Give the permit up, or stop waiting for it. */
void rdg_permit_end(struct rdg_peer *peer)
{
	struct rdg_pacer *pacer = &peer->rn->peers->pacer;

	lockdep_assert_held(&peer->lock);

	if (!peer->permit.state)
		return;
	spin_lock(&pacer->lock);
	if (peer->permit.state == RDG_PERMIT_HELD ||
	    rdg_peer_call_cancel(peer, &peer->permit.call))
		pacer->permits--;
	else
		list_del(&peer->permit.node);
	rdg_pacer_run(peer->rn);
	spin_unlock(&pacer->lock);
	peer->permit.state = RDG_PERMIT_NONE;
}

/* At the end of a tick: a permit that was not used, or has run out, goes to the next peer. */
void rdg_permit_review(struct rdg_peer *peer)
{
	if (peer->permit.state != RDG_PERMIT_HELD)
		return;
	if (peer->link && time_is_after_jiffies(peer->permit.until))
		rdg_peer_wake_at(peer, peer->permit.until);
	else
		rdg_permit_end(peer);
}

/* The peer is about to enter @state. */
void rdg_pace_state(struct rdg_peer *peer, enum rdg_peer_state state)
{
	atomic_add((state == RDG_PEER_ACCEPTING) - (peer->state == RDG_PEER_ACCEPTING),
		   &peer->rn->peers->pacer.accepting);
	if (state != RDG_PEER_CONNECTING && state != RDG_PEER_CONFIRMING)
		rdg_permit_end(peer);
}

/* Would a request that we accepted now wait too long behind the others? */
bool rdg_pace_is_swamped(const struct rdg_peer *peer)
{
	return atomic_read(&peer->rn->peers->pacer.accepting) >=
	       RDG_ACCEPTING_MAX >> rdg_peer_is_lane(peer);
}

void rdg_pacer_init(struct rdg_pacer *pacer)
{
	spin_lock_init(&pacer->lock);
	INIT_LIST_HEAD(&pacer->waiting[0]);
	INIT_LIST_HEAD(&pacer->waiting[1]);
}
