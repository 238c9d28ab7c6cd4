// SPDX-License-Identifier: GPL-2.0
/*
 * Room for datagrams that are too large for their flow's credit. They wait in turn. One may be
 * larger than the whole buffer, so a buffer that is not full lets them overdraw it: by two of the
 * largest, so that one can arrive while another sender is slow.
 */

#include "internal.h"

/* The search for a sender on another node passes over at most so many that wait. */
#define RDG_SKIP_MAX	1024

static u32 rdg_reserved_cost(const struct rdg_ep_rx_flow *ef)
{
	return rdg_cost(ef->flow.reservation.len);
}

/* Other senders go on only once half the buffer is read, so large datagrams must let it sink. */
static bool rdg_rcvbuf_is_too_full(const struct rdg_endpoint *ep)
{
	bool others_wait = !list_empty(&ep->rcvbuf.stalled) || !list_empty(&ep->rcvbuf.waiters);

	return rdg_rcvbuf_is_above(ep, rdg_rcvbuf_size(ep) >> others_wait);
}

/* Returns the waiting flow that may have room now, or NULL. */
static struct rdg_ep_rx_flow *rdg_rcvbuf_next_to_admit(struct rdg_endpoint *ep)
{
	u64 taken = ep->rcvbuf.cost + ep->rcvbuf.reserved, size = rdg_rcvbuf_size(ep);
	struct rdg_ep_rx_flow *ef, *oldest;
	int budget = RDG_SKIP_MAX;

	if (rdg_rcvbuf_is_too_full(ep) || taken >= size + rdg_cost(RDG_MAX_DATAGRAM))
		return NULL;
	oldest = list_first_entry_or_null(&ep->rcvbuf.admitted, struct rdg_ep_rx_flow, host_node);

	/* A node that has gone silent would otherwise take both places with its lanes. */
	list_for_each_entry(ef, &ep->rcvbuf.reserving, host_node) {
		if (taken < size || !oldest ||
		    !rdg_peers_share_node(ef->flow.peer, oldest->flow.peer))
			return ef;
		if (!budget--)
			break;
	}
	return NULL;
}

/* Have every flow that waits here look for its receiver again. */
static void rdg_rcvbuf_turn_away(struct rdg_endpoint *ep)
{
	struct rdg_ep_rx_flow *ef, *next;

	list_for_each_entry_safe(ef, next, &ep->rcvbuf.reserving, host_node) {
		list_del_init(&ef->host_node);
		rdg_peer_call(ef->flow.peer, &ef->host_call);
	}
}

/* Give room to the flows that wait, as far as it goes. The caller answers for @own, if any. */
void rdg_rcvbuf_admit(struct rdg_endpoint *ep, const struct rdg_ep_rx_flow *own)
{
	struct rdg_ep_rx_flow *ef;

	lockdep_assert_held(&ep->lock);

	if (ep->draining) {
		rdg_rcvbuf_turn_away(ep);
		return;
	}
	while (!list_empty(&ep->rcvbuf.reserving) && (ef = rdg_rcvbuf_next_to_admit(ep))) {
		list_move_tail(&ef->host_node, &ep->rcvbuf.admitted);
		ep->rcvbuf.reserved += rdg_reserved_cost(ef);
		ef->has_room = true;
		if (ef != own)
			rdg_peer_call(ef->flow.peer, &ef->host_call);
	}
}

void rdg_endpoint_unreserve(struct rdg_rx_flow *flow)
{
	struct rdg_ep_rx_flow *ef = rdg_ep_rx_flow(flow);
	struct rdg_endpoint *ep = ef->host;

	if (!ep)
		return;
	spin_lock(&ep->lock);
	list_del(&ef->host_node);
	if (ef->has_room) {
		ep->rcvbuf.reserved -= rdg_reserved_cost(ef);
		/* Those who wait for a worker that is now full are paused, to free their flows. */
		if (ep->shared && !ep->draining && rdg_rcvbuf_is_too_full(ep))
			rdg_rcvbuf_turn_away(ep);
		rdg_rcvbuf_admit(ep, NULL);
	}
	ef->has_room = false;
	spin_unlock(&ep->lock);
	rdg_peer_call_cancel(flow->peer, &ef->host_call);
	ef->host = NULL;
	rdg_endpoint_put(ep);
}

/* The flow has been given room, or has been turned away. */
static void rdg_reservation_run(struct rdg_peer_call *call)
{
	struct rdg_ep_rx_flow *ef = container_of(call, struct rdg_ep_rx_flow, host_call);

	if (!READ_ONCE(ef->has_room)) {
		rdg_endpoint_unreserve(&ef->flow);
		if (!rdg_endpoint_reserve(&ef->flow))
			return;
	}
	rdg_rx_flow_admit(&ef->flow);
}

bool rdg_endpoint_reserve(struct rdg_rx_flow *flow)
{
	struct rdg_ep_rx_flow *ef = rdg_ep_rx_flow(flow);
	struct rdg_endpoint *ep = rdg_rx_flow_lock_receiver(ef, flow->reservation.sport);
	bool has_room, full;

	/* With nobody to take it, the datagram must still come, so that it can be refused. */
	flow->reservation.unwanted = !ep;
	if (!ep)
		return true;
	rdg_endpoint_get(ep);
	ef->host = ep;
	rdg_peer_call_init(&ef->host_call, rdg_reservation_run);
	list_add_tail(&ef->host_node, &ep->rcvbuf.reserving);
	rdg_rcvbuf_admit(ep, ef);
	has_room = ef->has_room;
	full = rdg_rcvbuf_is_too_full(ep);
	__acquire(&ep->lock);
	spin_unlock(&ep->lock);

	if (has_room)
		return true;
	rdg_count(ep->rn, rx_reservation_waits);
	if (full && ep->shared)
		rdg_pause_sender(ef, flow->reservation.sport, ep, false);
	else if (full)
		rdg_count(ep->rn, rx_flow_stalls);
	return false;
}

bool rdg_endpoint_is_in_the_way(struct rdg_rx_flow *flow)
{
	struct rdg_endpoint *ep = rdg_ep_rx_flow(flow)->host;
	bool waited_for;

	if (!ep)
		return false;
	spin_lock(&ep->lock);
	waited_for = !ep->draining && !list_empty(&ep->rcvbuf.reserving) &&
		     !rdg_rcvbuf_is_too_full(ep);
	spin_unlock(&ep->lock);
	return waited_for;
}
