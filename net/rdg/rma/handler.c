// SPDX-License-Identifier: GPL-2.0
/* The life of a link's one-sided state, and the link's calls about its jobs. */

#include "internal.h"

/* Links that carry only datagrams do not pay for this. */
struct rdg_rma_link *rdg_rdma_get(struct rdg_peer *peer)
{
	struct rdg_link *link = peer->link;

	lockdep_assert_held(&peer->lock);

	if (!link->rdma)
		link->rdma = kzalloc(sizeof(*link->rdma), GFP_ATOMIC | __GFP_NOWARN);
	return link->rdma;
}

/* While an old queue pair exists, a late packet could undo what a replay has done. */
static bool rdg_rdma_runs(const struct rdg_peer *peer)
{
	return rdg_peer_is_up(peer) && peer->link->rdma && !peer->stale_links;
}

bool rdg_rdma_due(const struct rdg_peer *peer)
{
	return rdg_rdma_runs(peer) && (rdg_slices_due(peer) || rdg_leases_due(peer));
}

void rdg_rdma_put(struct rdg_peer *peer, struct rdg_builder *b)
{
	if (!rdg_rdma_runs(peer))
		return;
	rdg_leases_put(peer, b);
	rdg_slices_put(peer, b);
}

static void rdg_job_event(struct rdg_link *link, struct rdg_job *job, bool done, bool more)
{
	struct rdg_peer *peer = link->peer;

	spin_lock_bh(&peer->lock);
	if (peer->link == link) {
		if (job->is_lease)
			rdg_lease_event(peer, container_of(job, struct rdg_lease, job), done);
		else
			rdg_slice_event(peer, container_of(job, struct rdg_slice, job), done);
		if (!more)
			rdg_peer_transmit(peer);
	}
	spin_unlock_bh(&peer->lock);
}

static void rdg_job_posted(struct rdg_link *link, struct rdg_job *job, bool more)
{
	rdg_job_event(link, job, false, more);
}

static void rdg_job_done(struct rdg_link *link, struct rdg_job *job)
{
	rdg_job_event(link, job, true, false);
}

const struct rdg_job_events rdg_rma_job_events = {
	.posted	= rdg_job_posted,
	.done	= rdg_job_done,
};

void rdg_rdma_link_down(struct rdg_peer *peer)
{
	if (!peer->link->rdma)
		return;
	peer->stale_links++;
	rdg_slices_link_down(peer);
}

/* The link is destroyed, so its device has let go of everything. */
void rdg_rdma_release(struct rdg_link *link)
{
	struct rdg_rma_link *rdma = link->rdma;
	struct rdg_peer *peer = link->peer;
	unsigned int i;

	for (i = 0; i < RDG_SLICES; i++)
		if (rdma->slices[i].pin)
			rdg_pin_put(rdma->slices[i].pin);
	for (i = 0; i < RDG_LEASES; i++)
		if (rdma->leases[i].pin)
			rdg_pin_put(rdma->leases[i].pin);
	kfree(rdma);

	spin_lock_bh(&peer->lock);
	peer->stale_links--;
	rdg_peer_transmit(peer);
	spin_unlock_bh(&peer->lock);
}
