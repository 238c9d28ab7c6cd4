// SPDX-License-Identifier: GPL-2.0
/* A tx flow: its credit, and its place among the flows that wait for room in a frame. */

#include <trace/events/rdg.h>

#include "internal.h"

/* A flow that has had nothing to do for this long is ended. */
#define RDG_FLOW_IDLE	(2 * HZ)
/* A peer's pauses beyond this many are ignored. */
#define RDG_PAUSES_MAX	8192
/* With more flows than this, a peer ends one as soon as it has found no socket. */
#define RDG_FLOWS_LAZY	256

struct rdg_tx_flow *rdg_tx_flow_get(struct rdg_peer *peer, u16 port)
{
	struct rdg_tx_flow *flow = xa_load(&peer->tx.flows, port);

	lockdep_assert_held(&peer->lock);

	if (flow)
		return flow;
	flow = kzalloc(sizeof(*flow), GFP_ATOMIC | __GFP_ACCOUNT);
	if (!flow)
		return NULL;
	if (xa_insert(&peer->tx.flows, port, flow, GFP_ATOMIC)) {
		kfree(flow);
		return NULL;
	}

	flow->peer = peer;
	flow->port = port;
	flow->limit = RDG_FLOW_CREDIT;
	flow->last_used = jiffies;
	flow->end.type = RDG_REC_END;
	INIT_LIST_HEAD(&flow->end.node);
	INIT_LIST_HEAD(&flow->turn);
	INIT_LIST_HEAD(&flow->turns);
	xa_init(&flow->pauses);
	peer->tx.nr_flows++;
	rdg_count(peer->rn, tx_flows);
	return flow;
}

struct rdg_msg *rdg_tx_flow_next_msg(struct rdg_tx_flow *flow)
{
	struct rdg_sendq *sendq = list_first_entry_or_null(&flow->turns, struct rdg_sendq, turn);

	return sendq ? sendq->next : NULL;
}

/* Returns the msg whose turn it is, after setting aside the send queues that are paused. */
static struct rdg_msg *rdg_tx_flow_skip_paused(struct rdg_tx_flow *flow)
{
	struct rdg_msg *msg = rdg_tx_flow_next_msg(flow);
	struct list_head *pause;

	if (likely(xa_empty(&flow->pauses)) || flow->partial)
		return msg;
	while (msg && (pause = xa_load(&flow->pauses, msg->sendq->sport))) {
		list_move_tail(&msg->sendq->turn, pause);
		WRITE_ONCE(msg->sendq->paused, true);
		msg = rdg_tx_flow_next_msg(flow);
	}
	return msg;
}

/* Put the flow in the queue where it now belongs, or in none if it cannot send. */
void rdg_tx_flow_schedule(struct rdg_tx_flow *flow)
{
	struct rdg_msg *msg = flow->port ? rdg_tx_flow_skip_paused(flow) : rdg_pings_next_msg(flow);
	struct rdg_peer *peer = flow->peer;
	struct list_head *queue = NULL;
	bool stalled;

	lockdep_assert_held(&peer->lock);

	if (unlikely(flow->reserving) && flow->reserving != msg) {
		flow->reserving = NULL;
		flow->unreserve_due = true;
	}
	stalled = msg && !flow->partial &&
		  (flow->reserving ? !flow->admitted : flow->used >= flow->limit);
	if (msg)
		flow->end_due = false;
	if (flow->abort_due || flow->unreserve_due || flow->end_due)
		queue = &peer->tx.small;
	else if (msg && !stalled && !rdg_is_numbered(&flow->end))
		queue = rdg_msg_is_small(msg) ? &peer->tx.small : &peer->tx.bulk;

	if (stalled && !flow->stalled) {
		rdg_count(peer->rn, tx_flow_stalls);
		trace_rdg_flow_stall(&peer->key, flow->port, flow->used, flow->limit);
	}
	WRITE_ONCE(flow->stalled, stalled);

	peer->tx.ready_cost -= flow->ready_cost;
	flow->ready_cost = queue ? flow->unnumbered : 0;
	peer->tx.ready_cost += flow->ready_cost;
	if (queue == flow->queue)
		return;
	flow->queue = queue;
	list_del_init(&flow->turn);
	if (queue)
		list_add_tail(&flow->turn, queue);
}

/* Make @msg the next that @sendq will send. It is NULL if they all have numbers. */
void rdg_tx_flow_set_next(struct rdg_sendq *sendq, struct rdg_msg *msg)
{
	if (!msg || msg->held || sendq->fenced) {
		list_del_init(&sendq->turn);
		WRITE_ONCE(sendq->paused, false);
	} else if (list_empty(&sendq->turn)) {
		list_add_tail(&sendq->turn, &sendq->flow->turns);
	}
	sendq->next = msg;
	rdg_tx_flow_schedule(sendq->flow);
}

/**
 * rdg_msg_set_held() - hold a queued msg back, or let it go
 * @msg: the msg
 * @held: whether it must wait, and with it the rest of its send queue
 *
 * Context: The caller holds the peer's lock.
 */
void rdg_msg_set_held(struct rdg_msg *msg, bool held)
{
	msg->held = held;
	if (msg->sendq->next == msg)
		rdg_tx_flow_set_next(msg->sendq, msg);
}

/* Take back the datagram that was begun, and its cost. The receiver does the same. */
void rdg_tx_flow_abandon(struct rdg_tx_flow *flow)
{
	flow->used -= rdg_msg_credit(rdg_tx_flow_next_msg(flow));
	flow->partial = false;
}

void rdg_tx_flow_grant(struct rdg_peer *peer, u16 port, u64 limit)
{
	struct rdg_tx_flow *flow = xa_load(&peer->tx.flows, port);

	/* A grant that crossed our END is for a flow that is gone. */
	if (!flow || rdg_is_numbered(&flow->end) || limit <= flow->limit)
		return;
	flow->limit = limit;
	trace_rdg_flow_grant(&peer->key, port, flow->used, limit);
	rdg_tx_flow_schedule(flow);
	/* The credit that an END needs comes after the refusal. */
	if (unlikely(flow->refused))
		rdg_tx_flow_refused(flow);
}

/* Is @msg, whose turn it is, too large for the credit, and has it yet to say so? */
bool rdg_tx_flow_must_reserve(const struct rdg_tx_flow *flow, const struct rdg_msg *msg)
{
	return flow->used + rdg_cost(msg->len) > flow->limit + RDG_FLOW_OVERDRAFT &&
	       !flow->partial && !flow->reserving && rdg_peer_can_reserve(flow->peer, flow->port);
}

void rdg_tx_flow_admit(struct rdg_peer *peer, u16 port, u32 id)
{
	struct rdg_tx_flow *flow = xa_load(&peer->tx.flows, port);

	/* It may have crossed the withdrawal of its RESERVE. */
	if (!flow || !flow->reserving || id != flow->reserve_id)
		return;
	flow->admitted = true;
	rdg_tx_flow_schedule(flow);
}

static void rdg_tx_flow_end_pause(struct rdg_tx_flow *flow, unsigned long sport)
{
	struct list_head *pause = xa_erase(&flow->pauses, sport);
	struct rdg_sendq *sendq;

	if (!pause)
		return;
	list_for_each_entry(sendq, pause, turn)
		WRITE_ONCE(sendq->paused, false);
	list_splice_tail(pause, &flow->turns);
	kfree(pause);
	flow->peer->tx.nr_pauses--;
}

static void rdg_tx_flow_end_pauses(struct rdg_tx_flow *flow)
{
	unsigned long sport;
	void *pause;

	xa_for_each(&flow->pauses, sport, pause)
		rdg_tx_flow_end_pause(flow, sport);
}

/* A pause is only a wish. If we have no room for it, the receiver withholds credit in the end. */
static void rdg_tx_flow_begin_pause(struct rdg_tx_flow *flow, u16 sport)
{
	struct list_head *pause = NULL;

	if (flow->peer->tx.nr_pauses < RDG_PAUSES_MAX)
		pause = rdg_net_zalloc(flow->peer->rn, sizeof(*pause), GFP_ATOMIC | __GFP_NOWARN);
	if (!pause || xa_insert(&flow->pauses, sport, pause, GFP_ATOMIC | __GFP_NOWARN)) {
		kfree(pause);
		return;
	}
	INIT_LIST_HEAD(pause);
	flow->peer->tx.nr_pauses++;
	rdg_count(flow->peer->rn, tx_pauses);
}

/**
 * rdg_tx_flow_pause() - hold one sender of a flow back, or let it go on
 * @peer: the peer
 * @dport: the flow's port
 * @sport: the sender's
 * @paused: whether it must begin no datagram
 *
 * A pause also ends with its flow, and with the link.
 *
 * Context: The caller holds the peer's lock.
 */
void rdg_tx_flow_pause(struct rdg_peer *peer, u16 dport, u16 sport, bool paused)
{
	struct rdg_tx_flow *flow = xa_load(&peer->tx.flows, dport);

	/* A pause that crossed our END is for a flow that is gone. */
	if (!flow || rdg_is_numbered(&flow->end))
		return;
	if (paused)
		rdg_tx_flow_begin_pause(flow, sport);
	else
		rdg_tx_flow_end_pause(flow, sport);
	rdg_tx_flow_schedule(flow);
}

/* The other end knows nothing of this flow: start it afresh, or free it. */
void rdg_tx_flow_reset(struct rdg_tx_flow *flow)
{
	struct rdg_peer *peer = flow->peer;

	flow->used = 0;
	flow->limit = RDG_FLOW_CREDIT;
	flow->opened = false;
	flow->end_due = false;
	flow->reserving = NULL;
	flow->unreserve_due = false;
	rdg_tx_flow_end_pauses(flow);
	rdg_tx_flow_schedule(flow);
	if (flow->nr_msgs)
		return;

	xa_erase(&peer->tx.flows, flow->port);
	peer->tx.nr_flows--;
	rdg_uncount(peer->rn, tx_flows);
	kfree(flow);
}

/* The flow may be gone when this returns. */
static void rdg_tx_flow_try_end(struct rdg_tx_flow *flow)
{
	/* An END would let a slow sender escape its pause again and again. */
	if (flow->nr_msgs || rdg_is_numbered(&flow->end) || !xa_empty(&flow->pauses))
		return;
	if (!flow->opened) {
		rdg_tx_flow_reset(flow);
	} else if (flow->limit >= flow->used + RDG_FLOW_CREDIT) {
		/* A new flow starts with this credit, so one that has less may not end. */
		flow->end_due = true;
		rdg_tx_flow_schedule(flow);
	}
}

/* Nobody pays for an rx flow that has no socket, so a scan of ports must not leave many. */
void rdg_tx_flow_refused(struct rdg_tx_flow *flow)
{
	if (flow->peer->tx.nr_flows > RDG_FLOWS_LAZY)
		rdg_tx_flow_try_end(flow);
}

/* End the flows that are idle. */
void rdg_tx_flows_sweep(struct rdg_peer *peer)
{
	struct rdg_tx_flow *flow;
	unsigned long port;

	xa_for_each(&peer->tx.flows, port, flow)
		if (time_is_before_eq_jiffies(flow->last_used + RDG_FLOW_IDLE))
			rdg_tx_flow_try_end(flow);
}

/* Both ends discard unfinished datagrams with the link. We will begin them again. */
void rdg_tx_flows_link_down(struct rdg_peer *peer)
{
	struct rdg_tx_flow *flow;
	unsigned long port;

	xa_for_each(&peer->tx.flows, port, flow) {
		if (flow->partial)
			rdg_tx_flow_abandon(flow);
		flow->abort_due = false;
		flow->reserving = NULL;
		flow->unreserve_due = false;
		rdg_tx_flow_end_pauses(flow);
		rdg_tx_flow_schedule(flow);
	}
}
