// SPDX-License-Identifier: GPL-2.0
/*
 * Pacing the attempts to connect. When a switch reboots, every peer wants a new link at once. If
 * they all began, each would take as long as all together, and would time out and begin again.
 * So they take turns, and an attempt's time starts with its turn.
 *
 * Peers that have never had a link are paced by their user's max_user_connects instead.
 */

#include "internal.h"

/* A turn lasts at most this part of connect_timeout_ms, since its node may never answer. */
#define RDG_TURN_SHARE		4
/* With so many requests accepted and not yet up, more are told to come again. Lanes get half. */
#define RDG_ACCEPTING_MAX	256

/* Give the free turns to those who wait. Nodes that are known to be out of reach come last. */
static void rdg_pacer_run(struct rdg_net *rn)
{
	struct rdg_pacer *pacer = &rn->peers->pacer;
	struct list_head *queue;
	struct rdg_peer *peer;

	lockdep_assert_held(&pacer->lock);

	while (pacer->turns < rdg_cfg(rn, max_reconnects)) {
		queue = &pacer->waiting[list_empty(&pacer->waiting[0])];
		peer = list_first_entry_or_null(queue, struct rdg_peer, turn.node);
		if (!peer)
			break;
		list_del_init(&peer->turn.node);
		pacer->turns++;
		rdg_peer_call(peer, &peer->turn.call);
	}
}

static void rdg_turn_begin(struct rdg_peer *peer)
{
	peer->turn.state = RDG_TURN_HELD;
	peer->turn.until = jiffies + rdg_cfg_jiffies(peer->rn, connect_timeout) / RDG_TURN_SHARE;
}

static void rdg_turn_came(struct rdg_peer_call *call)
{
	struct rdg_peer *peer = container_of(call, struct rdg_peer, turn.call);

	rdg_turn_begin(peer);
	rdg_peer_wake_at(peer, jiffies);
}

/* May the peer begin an attempt now? If not, there will be a tick when it may. */
bool rdg_turn_take(struct rdg_peer *peer)
{
	struct rdg_pacer *pacer = &peer->rn->peers->pacer;

	lockdep_assert_held(&peer->lock);

	if (peer->turn.state)
		return peer->turn.state == RDG_TURN_HELD;
	if (peer->local || peer->attempts.user)
		return true;

	spin_lock(&pacer->lock);
	if (pacer->turns < rdg_cfg(peer->rn, max_reconnects)) {
		pacer->turns++;
		rdg_turn_begin(peer);
	} else {
		peer->turn.state = RDG_TURN_WANTED;
		rdg_peer_call_init(&peer->turn.call, rdg_turn_came);
		list_add_tail(&peer->turn.node, &pacer->waiting[peer->reach == RDG_REACH_DOWN]);
		rdg_count(peer->rn, connects_paced);
	}
	spin_unlock(&pacer->lock);
	return peer->turn.state == RDG_TURN_HELD;
}

/* Give the turn up, or stop waiting for it. */
void rdg_turn_end(struct rdg_peer *peer)
{
	struct rdg_pacer *pacer = &peer->rn->peers->pacer;

	lockdep_assert_held(&peer->lock);

	if (!peer->turn.state)
		return;
	spin_lock(&pacer->lock);
	if (peer->turn.state == RDG_TURN_HELD || rdg_peer_call_cancel(peer, &peer->turn.call))
		pacer->turns--;
	else
		list_del(&peer->turn.node);
	rdg_pacer_run(peer->rn);
	spin_unlock(&pacer->lock);
	peer->turn.state = RDG_TURN_NONE;
}

/* At the end of a tick: a turn that was not used, or has run out, goes to the next peer. */
void rdg_turn_review(struct rdg_peer *peer)
{
	if (peer->turn.state != RDG_TURN_HELD)
		return;
	if (peer->link && time_is_after_jiffies(peer->turn.until))
		rdg_peer_wake_at(peer, peer->turn.until);
	else
		rdg_turn_end(peer);
}

/* The peer is about to enter @state. */
void rdg_pace_state(struct rdg_peer *peer, enum rdg_peer_state state)
{
	atomic_add((state == RDG_PEER_ACCEPTING) - (peer->state == RDG_PEER_ACCEPTING),
		   &peer->rn->peers->pacer.accepting);
	if (state != RDG_PEER_CONNECTING && state != RDG_PEER_CONFIRMING)
		rdg_turn_end(peer);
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
