/* SPDX-License-Identifier: GPL-2.0 */
/*
 * One-sided operations on one link.
 *
 * An operation goes in slices. For each, the initiator asks the region's owner
 * for a lease, makes one transfer and returns the lease. The owner checks every
 * ask, so no bad key ever reaches a device; and a lease comes back with no help
 * from a process, so neither a free nor a shortage of MRs can wait for ever.
 *
 * Every step keeps the order of the asks. Both ends are therefore rings with a
 * counter for each step. They are under the peer's lock, and end with the link.
 */
#ifndef _RDG_RDMA_H
#define _RDG_RDMA_H

#include "proto/peer.h"

struct rdg_rma_net {
	struct rhashtable	regions;	/* all of the namespace's, by cookie */
	/* The rest serves the kernel's own reads and regions. */
	struct rdg_endpoint	*ep;
	struct rdg_pin_set	pins;
	struct rdg_regions	*exports;
};

struct rdg_slice {
	struct rdg_job	job;
	struct rdg_op	*op;		/* NULL once that is settled */
	struct rdg_pin	*pin;		/* referenced while the link has the job */
	u32		returned;	/* op->finished when this was asked for */
	bool		posting;	/* the link owes us rdg_link_job_posted() */
	bool		spent;		/* the lease may go back */
};

struct rdg_lease {
	struct rdg_job	job;
	struct rdg_pin	*pin;		/* referenced until invalidated; NULL if denied */
	u8		denial;
	bool		ready;		/* it can be answered */
};

struct rdg_rma_link {
	/* As the initiator: asked >= leased >= started >= spent >= returned >= retired. */
	struct rdg_slice slices[RDG_SLICES];
	u32		requested, leased, started, spent, returned, retired;
	u32		requested_bytes;	/* and not yet spent */
	u32		running_bytes;

	/* As the owner: taken >= answered >= back >= freed. */
	struct rdg_lease leases[RDG_LEASES];
	u32		taken, answered, back, freed;
	unsigned long	progress;	/* when a lease last came back, or none was out */
};

extern const struct rdg_job_events rdg_rma_job_events;

/* rdma.c */
struct rdg_rma_link *rdg_rdma_get(struct rdg_peer *peer);
bool rdg_rdma_due(const struct rdg_peer *peer);
void rdg_rdma_put(struct rdg_peer *peer, struct rdg_builder *b);
void rdg_rdma_link_down(struct rdg_peer *peer);
void rdg_rdma_release(struct rdg_link *link);

/* slice.c */
bool rdg_slices_due(const struct rdg_peer *peer);
void rdg_slices_put(struct rdg_peer *peer, struct rdg_builder *b);
int rdg_slice_rx_lease(struct rdg_peer *peer, const struct rdg_record *rec);
void rdg_slice_event(struct rdg_peer *peer, struct rdg_slice *slice, bool done);
void rdg_slices_forget(struct rdg_peer *peer, const struct rdg_op *op);
void rdg_slices_link_down(struct rdg_peer *peer);

/* lease.c */
bool rdg_leases_due(const struct rdg_peer *peer);
void rdg_leases_put(struct rdg_peer *peer, struct rdg_builder *b);
int rdg_lease_rx_request(struct rdg_peer *peer, const struct rdg_record *rec);
int rdg_lease_rx_return(struct rdg_peer *peer, const struct rdg_record *rec);
void rdg_lease_event(struct rdg_peer *peer, struct rdg_lease *lease, bool done);
bool rdg_leases_overdue(const struct rdg_peer *peer, unsigned long patience);

#endif /* _RDG_RDMA_H */
