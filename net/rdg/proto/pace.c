// SPDX-License-Identifier: GPL-2.0
/*
 * Pacing the attempts to connect. When a switch reboots, every peer wants a new link at once. If
 * they all began, each would take as long as all together, and would time out and begin again.
 * So an attempt needs one of a few permits, and its time starts when it has that.
 *
 * Dead nodes would keep every permit until they time out. So when nothing has moved for a while,
 * as many permits again are given out. The first answer takes those back: a node that is only slow
 * must not be given more to do.
 *
 * Peers that have never had a link are paced by their user's max_user_connects instead.
 */

#include "internal.h"

/* An attempt may last so many times as long as recent ones took, up to so many timeouts. */
#define RDG_CROWD_SCALE		4
/* With so many requests accepted and not yet up, more are told to come again. Lanes get half. */
#define RDG_ACCEPTING_MAX	256

static bool rdg_pacer_has_permit(const struct rdg_pacer *pacer)
{
	return pacer->permits < rdg_cfg(pacer->rn, max_reconnects) + pacer->extra;
}

/* Attempts that begin together are answered together, so a silence must outlast an attempt. */
static unsigned long rdg_pacer_silence_end(const struct rdg_pacer *pacer)
{
	unsigned long timeout = rdg_cfg_jiffies(pacer->rn, connect_timeout);

	return jiffies + clamp(2 * pacer->latency, timeout / 4, 2 * timeout);
}

static bool rdg_pacer_is_crowded(const struct rdg_pacer *pacer)
{
	lockdep_assert_held(&pacer->lock);
	return !list_empty(&pacer->waiting[0]) || !list_empty(&pacer->waiting[1]);
}

/* Begin the wait for silence anew. */
static void rdg_pacer_restart_timer(struct rdg_pacer *pacer)
{
	if (rdg_pacer_is_crowded(pacer))
		mod_timer(&pacer->timer, rdg_pacer_silence_end(pacer));
}

/* Give the free permits to those who wait. Nodes that are known to be out of reach come last. */
static void rdg_pacer_run(struct rdg_pacer *pacer)
{
	struct list_head *queue;
	struct rdg_peer *peer;

	lockdep_assert_held(&pacer->lock);

	while (rdg_pacer_has_permit(pacer)) {
		queue = &pacer->waiting[list_empty(&pacer->waiting[0])];
		peer = list_first_entry_or_null(queue, struct rdg_peer, permit.node);
		if (!peer)
			break;
		list_del_init(&peer->permit.node);
		pacer->permits++;
		rdg_peer_call(peer, &peer->permit.call);
	}
}

static void rdg_pacer_silent(struct timer_list *timer)
{
	struct rdg_pacer *pacer = container_of(timer, struct rdg_pacer, timer);

	spin_lock_bh(&pacer->lock);
	pacer->moving = false;
	pacer->latency /= 2;
	pacer->extra = pacer->permits;
	rdg_pacer_run(pacer);
	rdg_pacer_restart_timer(pacer);
	spin_unlock_bh(&pacer->lock);
}

/* An attempt was answered, or an old link destroyed. So those under way may just be slow. */
void rdg_pace_progress(struct rdg_net *rn)
{
	struct rdg_pacer *pacer = &rn->peers->pacer;

	spin_lock_bh(&pacer->lock);
	pacer->moving = rdg_pacer_is_crowded(pacer);
	pacer->extra = 0;
	rdg_pacer_restart_timer(pacer);
	spin_unlock_bh(&pacer->lock);
}

static void rdg_pace_answered(struct rdg_peer *peer)
{
	struct rdg_pacer *pacer = &peer->rn->peers->pacer;

	spin_lock(&pacer->lock);
	pacer->latency = max(jiffies - peer->ls.started, pacer->latency * 63 / 64);
	pacer->answered_at = jiffies;
	spin_unlock(&pacer->lock);
	/* Any user can have new peers answered, and must not hold the others up with that. */
	if (peer->permit.state == RDG_PERMIT_HELD)
		rdg_pace_progress(peer->rn);
}

static void rdg_permit_came(struct rdg_peer_call *call)
{
	struct rdg_peer *peer = container_of(call, struct rdg_peer, permit.call);

	peer->permit.state = RDG_PERMIT_HELD;
	rdg_peer_wake_at(peer, jiffies);
}

static void rdg_permit_wait(struct rdg_pacer *pacer, struct rdg_peer *peer)
{
	struct list_head *queue = &pacer->waiting[peer->reach == RDG_REACH_DOWN];

	if (!rdg_pacer_is_crowded(pacer))
		pacer->moving = true;
	peer->permit.state = RDG_PERMIT_WANTED;
	rdg_peer_call_init(&peer->permit.call, rdg_permit_came);
	/*
	 * Two nodes lose their lanes in the same order, and would race for each one. So for its
	 * first attempt, the end that would lose the race takes them in reverse.
	 */
	if (peer->attempts.failures <= 1 && !rdg_is_lower_end(&peer->key))
		list_add(&peer->permit.node, queue);
	else
		list_add_tail(&peer->permit.node, queue);
	rdg_count(peer->rn, connects_paced);
	timer_reduce(&pacer->timer, rdg_pacer_silence_end(pacer));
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
	if (rdg_pacer_has_permit(pacer)) {
		pacer->permits++;
		peer->permit.state = RDG_PERMIT_HELD;
	} else {
		rdg_permit_wait(pacer, peer);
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
	    rdg_peer_call_cancel(peer, &peer->permit.call)) {
		pacer->permits--;
		if (pacer->extra)
			pacer->extra--;
	} else {
		list_del(&peer->permit.node);
	}
	rdg_pacer_run(pacer);
	spin_unlock(&pacer->lock);
	peer->permit.state = RDG_PERMIT_NONE;
}

/* At the end of a tick: a permit that was not used goes to the next peer. */
void rdg_permit_review(struct rdg_peer *peer)
{
	if (peer->permit.state == RDG_PERMIT_HELD && !peer->link)
		rdg_permit_end(peer);
}

static bool rdg_state_is_answer(const struct rdg_peer *peer, enum rdg_peer_state state)
{
	if (peer->state != RDG_PEER_CONNECTING && peer->state != RDG_PEER_CONFIRMING)
		return false;
	if (state == RDG_PEER_DOWN)
		return peer->reason == RDG_REASON_RACE || peer->reason == RDG_REASON_BUSY;
	return true;
}

/* The peer is about to enter @state. */
void rdg_pace_state(struct rdg_peer *peer, enum rdg_peer_state state)
{
	atomic_add((state == RDG_PEER_ACCEPTING) - (peer->state == RDG_PEER_ACCEPTING),
		   &peer->rn->peers->pacer.accepting);
	if (!peer->local && rdg_state_is_answer(peer, state))
		rdg_pace_answered(peer);
	if (state != RDG_PEER_CONNECTING && state != RDG_PEER_CONFIRMING)
		rdg_permit_end(peer);
}

/* Might an attempt of this age only be waiting behind others, or behind teardowns? */
static bool rdg_pacer_excuses(struct rdg_pacer *pacer, unsigned long age, unsigned long timeout)
{
	bool excused;

	spin_lock(&pacer->lock);
	excused = pacer->moving || (age < RDG_CROWD_SCALE * pacer->latency &&
				    jiffies - pacer->answered_at < 2 * timeout);
	spin_unlock(&pacer->lock);
	return excused && age < RDG_CROWD_SCALE * timeout;
}

/* The peer's deadline has come. Returns whether its attempt was given a later one. */
bool rdg_pace_extend(struct rdg_peer *peer)
{
	unsigned long timeout = rdg_cfg_jiffies(peer->rn, connect_timeout);

	lockdep_assert_held(&peer->lock);

	if (peer->state == RDG_PEER_LEAVING ||
	    !rdg_pacer_excuses(&peer->rn->peers->pacer, jiffies - peer->ls.started, timeout))
		return false;
	peer->deadline = jiffies + timeout / 4;
	rdg_peer_wake_at(peer, peer->deadline);
	return true;
}

/* Would a request that we accepted now wait too long behind the others? */
bool rdg_pace_is_swamped(const struct rdg_peer *peer)
{
	return atomic_read(&peer->rn->peers->pacer.accepting) >=
	       RDG_ACCEPTING_MAX >> rdg_peer_is_lane(peer);
}

void rdg_pacer_init(struct rdg_pacer *pacer, struct rdg_net *rn)
{
	pacer->rn = rn;
	timer_setup(&pacer->timer, rdg_pacer_silent, 0);
	spin_lock_init(&pacer->lock);
	INIT_LIST_HEAD(&pacer->waiting[0]);
	INIT_LIST_HEAD(&pacer->waiting[1]);
}
