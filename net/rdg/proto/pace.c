// SPDX-License-Identifier: GPL-2.0
/*
 * Pacing the attempts to connect. When a switch reboots, every peer wants a new link at once. If
 * they all began, each would take as long as all together, and would time out and begin again.
 * So an attempt needs one of a few permits, and its time starts when it has that.
 *
 * Dead nodes would keep every permit until they time out. So when nothing has moved for a while,
 * which we call a silence, the permits that are held become overdue and no longer count. If one
 * is answered after all, they count again: a node that is only slow must not get more to do.
 *
 * Peers that have never had a link are paced by their user's max_user_connects instead.
 */

#include "internal.h"

/* An attempt is extended to at most this multiple of recent ones' time, and of its timeout. */
#define RDG_CROWD_SCALE		4
/* With so many requests accepted and not yet up, more are told to come again. Lanes get half. */
#define RDG_ACCEPTING_MAX	256

static bool rdg_pacer_has_permit(const struct rdg_pacer *pacer)
{
	lockdep_assert_held(&pacer->lock);
	return pacer->permits + (pacer->only_slow ? pacer->overdue : 0) <
	       rdg_cfg(pacer->rn, max_reconnects);
}

/* Attempts that begin together are answered together, so a silence must outlast an attempt. */
static unsigned long rdg_pacer_silence_end(const struct rdg_pacer *pacer)
{
	unsigned long timeout = rdg_cfg_jiffies(pacer->rn, connect_timeout);

	return jiffies + max(2 * pacer->latency, timeout / 4);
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

static void rdg_pacer_give(struct rdg_pacer *pacer, struct rdg_permit *permit)
{
	permit->silences = pacer->silences;
	pacer->permits++;
}

static bool rdg_permit_is_overdue(const struct rdg_pacer *pacer, const struct rdg_permit *permit)
{
	lockdep_assert_held(&pacer->lock);
	return permit->silences != pacer->silences;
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
		rdg_pacer_give(pacer, &peer->permit);
		rdg_peer_call(peer, &peer->permit.call);
	}
}

static void rdg_pacer_silent(struct timer_list *timer)
{
	struct rdg_pacer *pacer = container_of(timer, struct rdg_pacer, timer);

	spin_lock_bh(&pacer->lock);
	pacer->moving = false;
	pacer->latency /= 2;
	pacer->only_slow = false;
	pacer->silences++;
	pacer->overdue += pacer->permits;
	pacer->permits = 0;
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
	rdg_pacer_restart_timer(pacer);
	spin_unlock_bh(&pacer->lock);
}

static bool rdg_latency_is_recent(const struct rdg_pacer *pacer)
{
	return jiffies - pacer->answered_at < 2 * rdg_cfg_jiffies(pacer->rn, connect_timeout);
}

/* Learn from a reply how slow attempts are just now. */
static void rdg_pace_answered(struct rdg_peer *peer)
{
	unsigned long timeout = rdg_cfg_jiffies(peer->rn, connect_timeout);
	struct rdg_pacer *pacer = &peer->rn->peers->pacer;

	spin_lock(&pacer->lock);
	if (!rdg_latency_is_recent(pacer))
		pacer->latency = 0;
	pacer->latency = max(min(jiffies - peer->ls.started, timeout), pacer->latency * 15 / 16);
	pacer->answered_at = jiffies;
	if (peer->permit.state == RDG_PERMIT_HELD && rdg_permit_is_overdue(pacer, &peer->permit))
		pacer->only_slow = true;
	spin_unlock(&pacer->lock);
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
		rdg_pacer_give(pacer, &peer->permit);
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
		if (rdg_permit_is_overdue(pacer, &peer->permit))
			pacer->overdue--;
		else
			pacer->permits--;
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

/* The peer is about to enter @state. */
void rdg_pace_state(struct rdg_peer *peer, enum rdg_peer_state state)
{
	bool answered = state == RDG_PEER_CONFIRMING ||
			(state == RDG_PEER_UP && peer->state == RDG_PEER_CONFIRMING);
	bool yields = state == RDG_PEER_DOWN &&
		      (peer->reason == RDG_REASON_RACE || peer->reason == RDG_REASON_BUSY);

	atomic_add((state == RDG_PEER_ACCEPTING) - (peer->state == RDG_PEER_ACCEPTING),
		   &peer->rn->peers->pacer.accepting);
	if (answered && !peer->local)
		rdg_pace_answered(peer);
	/* Any user can have new peers answered, and must not hold the others up with that. */
	if ((answered || yields) && peer->permit.state == RDG_PERMIT_HELD)
		rdg_pace_progress(peer->rn);
	if (state != RDG_PEER_CONNECTING && state != RDG_PEER_CONFIRMING)
		rdg_permit_end(peer);
}

/* Might an attempt of this age only be waiting behind others, or behind teardowns? */
static bool rdg_pacer_excuses(struct rdg_pacer *pacer, unsigned long age, unsigned long timeout)
{
	bool excused;

	spin_lock(&pacer->lock);
	excused = pacer->moving ||
		  (rdg_latency_is_recent(pacer) && age < RDG_CROWD_SCALE * pacer->latency);
	spin_unlock(&pacer->lock);
	return excused && age < RDG_CROWD_SCALE * timeout;
}

/* The peer's deadline has come. Returns whether its attempt was given a later one. */
bool rdg_pace_extend(struct rdg_peer *peer)
{
	unsigned long timeout = rdg_cfg_jiffies(peer->rn, connect_timeout);

	lockdep_assert_held(&peer->lock);

	if (peer->state == RDG_PEER_LEAVING)
		return false;
	/* A failover must not be put off for a node that may be silent. */
	if (!rdg_attempt_was_heard(peer) && rdg_failover_has_untried(peer))
		return false;
	if (!rdg_pacer_excuses(&peer->rn->peers->pacer, jiffies - peer->ls.started, timeout))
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
