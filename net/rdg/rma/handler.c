// SPDX-License-Identifier: GPL-2.0
/* The table that plugs one-sided operations into the protocol, and the life of their state. */

#include "internal.h"

static void rdg_rma_init(struct rdg_peer *peer)
{
	struct rdg_rma_peer *rp = rdg_rma_peer(peer);

	INIT_LIST_HEAD(&rp->stale);
	INIT_LIST_HEAD(&rp->turns);
	INIT_LIST_HEAD(&rp->deferred);
	INIT_WORK(&rp->pin_work, rdg_demand_pin_work);
	rp->peer = peer;
	rp->next_op_id = get_random_u64();
}

/* Returns the state for the peer's link, which this allocates if need be; or NULL. */
struct rdg_rma_link *rdg_rma_link_get(struct rdg_peer *peer)
{
	struct rdg_rma_peer *rp = rdg_rma_peer(peer);

	if (rp->rl)
		return rp->rl;
	rp->rl = rdg_net_zalloc(peer->rn, sizeof(*rp->rl), GFP_ATOMIC | __GFP_NOWARN);
	if (!rp->rl)
		return NULL;
	rp->rl->link = peer->link;
	INIT_LIST_HEAD(&rp->rl->faults_ended);
	return rp->rl;
}

static int rdg_rma_receive(struct rdg_peer *peer, const struct rdg_record *rec,
			   const struct rdg_rx_frame *payload)
{
	switch (rec->type) {
	case RDG_REC_LEASE_REQ:
	case RDG_REC_FETCH:
		return rdg_lease_rx_request(peer, rec);
	case RDG_REC_BYTES:
		return rdg_fetch_rx_bytes(peer, rec, payload);
	case RDG_REC_LEASE:
		return rdg_slice_rx_lease(peer, rec);
	case RDG_REC_RETURN:
		return rdg_lease_rx_return(peer, rec);
	case RDG_REC_READY:
		return rdg_op_rx_ready(peer, rec);
	default:
		return rdg_protocol_error(&peer->key, RDG_ERR_RECORD_TYPE);
	}
}

static enum rdg_reason rdg_rma_prepare(struct rdg_peer *peer)
{
	if (rdg_rma_link(peer))
		rdg_fetches_complete(peer);
	if (list_empty(&rdg_rma_peer(peer)->turns) || rdg_rma_link_get(peer))
		return RDG_REASON_NONE;
	return RDG_REASON_NO_MEMORY;
}

/* While an old queue pair reaches memory, a late packet on it could undo a replay. */
static bool rdg_rma_may_run(const struct rdg_peer *peer)
{
	const struct rdg_rma_peer *rp = rdg_rma_peer(peer);
	const struct rdg_rma_link *old;

	list_for_each_entry(old, &rp->stale, node)
		if (old->link->has_pins)
			return false;
	return rp->rl;
}

static bool rdg_rma_is_due(const struct rdg_peer *peer)
{
	return rdg_rma_may_run(peer) &&
	       (rdg_slices_due(peer) || rdg_leases_due(peer) || rdg_demand_is_due(peer));
}

static void rdg_rma_put_records(struct rdg_peer *peer, struct rdg_builder *b)
{
	if (!rdg_rma_may_run(peer))
		return;
	rdg_leases_put_records(peer, b, false);
	rdg_demand_put_records(peer, b);
	rdg_slices_put_records(peer, b);
}

static void rdg_rma_put_payloads(struct rdg_peer *peer, struct rdg_builder *b)
{
	if (rdg_rma_may_run(peer))
		rdg_leases_put_records(peer, b, true);
}

/* A peer that makes slow progress may go on, but not while a free or a close waits for it. */
static bool rdg_rma_keeps_pins(const struct rdg_rma_link *rl, unsigned long timeout)
{
	unsigned int i;

	for (i = 0; i < RDG_SLICES; i++)
		if (rdg_pin_is_overdue(rl->slices[i].pin, timeout))
			return true;
	for (i = 0; i < RDG_LEASES; i++)
		if (rdg_pin_is_overdue(rl->leases[i].pin, timeout))
			return true;
	return false;
}

static enum rdg_reason rdg_rma_heartbeat(struct rdg_peer *peer, unsigned long timeout)
{
	enum rdg_reason reason = rdg_leases_check(peer, timeout);

	if (rdg_rma_link(peer) && rdg_rma_keeps_pins(rdg_rma_link(peer), timeout))
		return RDG_REASON_LEASE_TIMEOUT;
	rdg_ops_undefer(peer);
	return reason ? reason : rdg_slices_check(peer, timeout);
}

static bool rdg_rma_has_pins(const struct rdg_rma_link *rl)
{
	unsigned int i;

	for (i = 0; i < RDG_SLICES; i++)
		if (rl->slices[i].pin)
			return true;
	for (i = 0; i < RDG_LEASES; i++)
		if (rl->leases[i].pin)
			return true;
	return false;
}

static void rdg_rma_link_down(struct rdg_peer *peer)
{
	struct rdg_rma_peer *rp = rdg_rma_peer(peer);

	if (!rp->rl)
		return;
	rdg_slices_link_down(peer);
	rdg_ops_undefer(peer);
	rdg_demand_link_down(peer);
	peer->link->has_pins = rdg_rma_has_pins(rp->rl);
	list_add(&rp->rl->node, &rp->stale);
	rp->rl = NULL;
}

static void rdg_rma_link_free(struct rdg_rma_link *rl)
{
	unsigned int i;

	for (i = 0; i < RDG_SLICES; i++)
		if (rl->slices[i].pin)
			rdg_pin_put(rl->slices[i].pin);
	for (i = 0; i < RDG_LEASES; i++)
		if (rl->leases[i].pin)
			rdg_pin_put(rl->leases[i].pin);
	list_del(&rl->node);
	kfree(rl);
}

/* The device has let go of everything, so operations may go on over the next link. */
static void rdg_rma_link_released(struct rdg_peer *peer, const struct rdg_link *link)
{
	struct rdg_rma_link *rl;

	list_for_each_entry(rl, &rdg_rma_peer(peer)->stale, node) {
		if (rl->link != link)
			continue;
		rdg_rma_link_free(rl);
		rdg_peer_transmit(peer);
		return;
	}
}

const struct rdg_handler rdg_rma_handler = {
	.id		= RDG_HANDLER_RMA,
	.records	= BIT(RDG_REC_LEASE_REQ) | BIT(RDG_REC_LEASE) | BIT(RDG_REC_RETURN) |
			  BIT(RDG_REC_READY) | BIT(RDG_REC_FETCH) | BIT(RDG_REC_BYTES),
	.state_size	= sizeof(struct rdg_rma_peer),
	.init		= rdg_rma_init,
	.receive	= rdg_rma_receive,
	.cookie_used	= rdg_region_used,
	.prepare	= rdg_rma_prepare,
	.is_due		= rdg_rma_is_due,
	.put_records	= rdg_rma_put_records,
	.put_payloads	= rdg_rma_put_payloads,
	.msg_queued	= rdg_op_queued,
	.msg_settled	= rdg_op_settled,
	.unfenced	= rdg_ops_unfenced,
	.link_up	= rdg_ops_resume,
	.heartbeat	= rdg_rma_heartbeat,
	.link_down	= rdg_rma_link_down,
	.link_released	= rdg_rma_link_released,
};
