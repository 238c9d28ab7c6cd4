// SPDX-License-Identifier: GPL-2.0
/*
 * Pings share the flow to port 0 with the messages of groups, and any user can send them. So while
 * a group is using the flow they go in short bursts, and leave it most of the time.
 */

#include "internal.h"

/* A group uses the flow for so long after each of its messages. */
#define RDG_GROUP_LINGER	(HZ / 10)
/* A burst ends with the ping that takes its cost past this. */
#define RDG_BURST		SZ_8K
/* The rest after a burst is so many times as long as that took to be acked, but has a limit. */
#define RDG_REST_FACTOR		7
#define RDG_REST_MAX		HZ

static bool rdg_pings_must_yield(const struct rdg_pings *pings)
{
	return pings->group_seen && jiffies - pings->group_at < RDG_GROUP_LINGER;
}

static struct rdg_sendq *rdg_group_sendq(struct rdg_tx_flow *flow)
{
	struct rdg_sendq *sendq = flow->peer->tx.pings.group;

	return sendq && !list_empty(&sendq->turn) ? sendq : NULL;
}

/* Returns the msg whose turn it is in the flow to port 0, or NULL if pings must wait. */
struct rdg_msg *rdg_pings_next_msg(struct rdg_tx_flow *flow)
{
	struct rdg_pings *pings = &flow->peer->tx.pings;
	struct rdg_sendq *group;

	if (flow->partial || pings->cost < RDG_BURST)
		return rdg_tx_flow_next_msg(flow);
	group = rdg_group_sendq(flow);
	if (!group)
		return NULL;
	list_move(&group->turn, &flow->turns);
	return group->next;
}

/* A msg for port 0 has joined its send queue. */
void rdg_pings_msg_queued(struct rdg_msg *msg)
{
	struct rdg_pings *pings = &msg->flow->peer->tx.pings;

	if (msg->sendq->sport)
		return;
	pings->group = msg->sendq;
	pings->group_seen = true;
	pings->group_at = jiffies;
}

/* A msg for port 0 has been given its number. */
void rdg_pings_msg_framed(struct rdg_msg *msg)
{
	struct rdg_pings *pings = &msg->flow->peer->tx.pings;

	if (!msg->sendq->sport || !rdg_pings_must_yield(pings))
		return;
	pings->cost += rdg_cost(msg->len);
	if (pings->cost < RDG_BURST)
		return;
	pings->last = msg;
	msg->ack_now = true;
}

/* A msg for port 0 has begun to leave. */
void rdg_pings_msg_begun(struct rdg_msg *msg)
{
	if (msg->sendq->sport)
		msg->flow->peer->tx.pings.began = ktime_get();
}

/* A msg for port 0 is about to leave its send queue, or to be sent again. */
void rdg_pings_msg_done(struct rdg_msg *msg, bool settled)
{
	struct rdg_peer *peer = msg->flow->peer;
	struct rdg_pings *pings = &peer->tx.pings;
	u64 rest;

	if (settled && msg->sendq == pings->group && list_is_singular(&msg->sendq->msgs))
		pings->group = NULL;
	if (msg != pings->last)
		return;
	pings->last = NULL;
	rest = nsecs_to_jiffies(RDG_REST_FACTOR * ktime_sub(ktime_get(), pings->began));
	pings->rest_until = jiffies + clamp_t(u64, rest, 1, RDG_REST_MAX);
	rdg_peer_wake_at(peer, pings->rest_until);
}

/* At each tick: begin the next burst if it is time. */
void rdg_pings_tick(struct rdg_peer *peer)
{
	struct rdg_pings *pings = &peer->tx.pings;
	struct rdg_tx_flow *flow;

	if (pings->cost < RDG_BURST || pings->last)
		return;
	if (time_is_after_jiffies(pings->rest_until)) {
		rdg_peer_wake_at(peer, pings->rest_until);
		return;
	}
	pings->cost = 0;
	flow = xa_load(&peer->tx.flows, RDG_ECHO_PORT);
	if (flow) {
		rdg_tx_flow_schedule(flow);
		rdg_peer_transmit(peer);
	}
}
