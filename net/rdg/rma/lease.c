// SPDX-License-Identifier: GPL-2.0
/* The owner's half of rdma.h. */

#include "internal.h"

static struct rdg_lease *rdg_lease(struct rdg_rma_link *rdma, u32 number)
{
	return &rdma->leases[number % RDG_LEASES];
}

int rdg_lease_rx_request(struct rdg_peer *peer, const struct rdg_record *rec)
{
	struct rdg_rma_link *rdma = rdg_rdma_get(peer);
	struct rdg_link *link = peer->link;
	struct rdg_lease *lease;

	if (!rdma)
		return -ENOMEM;
	if (rdma->taken - rdma->back >= RDG_SLICES)
		return rdg_protocol_error(&peer->key, RDG_ERR_TOO_MANY_LEASE_REQS);
	if (rdma->taken == rdma->freed)
		rdma->progress = jiffies;
	peer->last_used = jiffies;

	lease = rdg_lease(rdma, rdma->taken);
	*lease = (struct rdg_lease) {
		.job.events	= &rdg_rma_job_events,
		.job.slot	= rdma->taken++ % RDG_LEASES,
		.job.access	= rec->lease_req.access,
		.job.is_lease	= true,
	};
	if (link->access & rec->lease_req.access)
		lease->pin = rdg_region_lease(peer, &rec->lease_req);
	if (!lease->pin) {
		lease->denial = link->access & rec->lease_req.access ? RDG_DENY_COOKIE : RDG_DENY_DEVICE;
		lease->ready = true;
		rdg_count(peer->rn, leases_denied);
		return 0;
	}

	rdg_count(peer->rn, leases_granted);
	lease->job.span = rdg_pin_span(lease->pin, rec->lease_req.offset, rec->lease_req.length);
	link->ops->reg(link, &lease->job);
	return 0;
}

/* An answer lets the other end ask again, so it waits until that ask would find a slot. */
bool rdg_leases_due(const struct rdg_peer *peer)
{
	struct rdg_rma_link *rdma = peer->link->rdma;

	return rdma->answered != rdma->taken && rdg_lease(rdma, rdma->answered)->ready &&
	       rdma->answered - rdma->freed < RDG_SLICES;
}

void rdg_leases_put(struct rdg_peer *peer, struct rdg_builder *b)
{
	struct rdg_rma_link *rdma = peer->link->rdma;

	while (rdg_leases_due(peer)) {
		struct rdg_wire_lease *wire = rdg_frame_put_control(b, RDG_REC_LEASE, sizeof(*wire));
		const struct rdg_lease *lease = rdg_lease(rdma, rdma->answered++);

		wire->addr = cpu_to_be64(lease->job.addr);
		wire->rkey = cpu_to_be32(lease->job.rkey);
		wire->denial = lease->denial;
	}
}

static void rdg_leases_reap(struct rdg_rma_link *rdma)
{
	while (rdma->freed != rdma->back && !rdg_lease(rdma, rdma->freed)->pin)
		rdma->freed++;
}

int rdg_lease_rx_return(struct rdg_peer *peer, const struct rdg_record *rec)
{
	struct rdg_link *link = peer->link;
	struct rdg_rma_link *rdma = link->rdma;
	unsigned int i;

	if (!rdma || rec->lease_return.count > rdma->answered - rdma->back)
		return rdg_protocol_error(&peer->key, RDG_ERR_RETURN_COUNT);
	rdma->progress = jiffies;
	for (i = 0; i < rec->lease_return.count; i++) {
		struct rdg_lease *lease = rdg_lease(rdma, rdma->back++);

		lease->job.used = !(rec->lease_return.unused & BIT(i));
		if (lease->pin && link->ops->invalidate(link, &lease->job))
			return -EIO;
	}
	rdg_leases_reap(rdma);
	return 0;
}

void rdg_lease_event(struct rdg_peer *peer, struct rdg_lease *lease, bool done)
{
	lease->ready = true;
	if (lease->job.refused) {
		lease->denial = RDG_DENY_DEVICE;
		rdg_count(peer->rn, leases_denied);
	} else if (!done) {
		return;
	}
	rdg_pin_put(lease->pin);
	lease->pin = NULL;
	rdg_leases_reap(peer->link->rdma);
}

/* A free waits for its leases, so a peer that sits on one must lose its link. */
bool rdg_leases_overdue(const struct rdg_peer *peer, unsigned long patience)
{
	const struct rdg_rma_link *rdma = peer->link->rdma;

	return rdma && rdma->taken != rdma->freed &&
	       time_is_before_jiffies(rdma->progress + patience);
}
