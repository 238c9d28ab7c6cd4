// SPDX-License-Identifier: GPL-2.0
/*
 * The owner's side of regions on demand.
 *
 * A work item pins each lease's pages if they are resident. If not, the lease is deferred, and
 * a page fault begins for its operation, unless that has one. READY tells of the fault's end.
 * The initiator also asks again at each heartbeat, so a fault that cannot begin loses only time.
 */

#include "internal.h"
#include "mem/fault.h"

/* One fault brings in this much of its operation, so that the next slices need none. */
#define RDG_FAULT_AHEAD		SZ_1M
/* They take less than a quarter of the smallest frame. */
#define RDG_READY_PER_FRAME	32

/* The link has one reference to it until READY is sent, and the fault has one until it ends. */
struct rdg_op_fault {
	struct rdg_fault	fault;
	refcount_t		ref;
	struct rdg_peer		*peer;		/* NULL once the link has let go */
	struct hlist_node	hash;
	struct list_head	node;		/* in the link's faults_ended */
	u64			op;
	u32			after;		/* READY waits until so many leases are answered */
	u32			length;		/* for READY */
};

static void rdg_op_fault_put(struct rdg_op_fault *of)
{
	if (refcount_dec_and_test(&of->ref))
		kfree(of);
}

static void rdg_op_fault_detach(struct rdg_peer *peer, struct rdg_op_fault *of)
{
	lockdep_assert_held(&peer->lock);

	hash_del(&of->hash);
	WRITE_ONCE(of->peer, NULL);
	WRITE_ONCE(of->fault.abandoned, true);
	rdg_uncount(peer->rn, faults);
	rdg_op_fault_put(of);
}

/*
 * A fault may outlast its peer. But the peer's link clears of->peer first, and a peer is freed
 * after RCU, so one that is found there under RCU is safe to lock.
 */
static void rdg_op_fault_done(struct rdg_fault *fault, int result)
{
	struct rdg_op_fault *of = container_of(fault, struct rdg_op_fault, fault);
	struct rdg_peer *peer;

	rcu_read_lock();
	peer = READ_ONCE(of->peer);
	if (peer) {
		rdg_peer_lock(peer);
		if (of->peer) {
			if (result == -ENOBUFS)
				rdg_count(peer->rn, pins_denied);
			if (result < 0)
				rdg_count(peer->rn, leases_denied);
			of->length = max(result, 0);
			list_add_tail(&of->node, &rdg_rma_link(peer)->faults_ended);
			rdg_peer_transmit(peer);
		}
		rdg_peer_unlock(peer);
	}
	rcu_read_unlock();
	rdg_op_fault_put(of);
}

static struct rdg_op_fault *rdg_op_fault_find(struct rdg_rma_link *rl, u64 op)
{
	struct rdg_op_fault *of;

	hash_for_each_possible(rl->faults, of, hash, op)
		if (of->op == op)
			return of;
	return NULL;
}

static struct rdg_op_fault *rdg_op_fault_start(struct rdg_peer *peer, const struct rdg_lease *lease)
{
	struct rdg_op_fault *of = kzalloc(sizeof(*of), GFP_ATOMIC | __GFP_NOWARN);
	const struct rdg_lease_req *req = &lease->req;

	if (!of)
		return NULL;
	of->fault.range = *lease->pin->range;
	of->fault.range.addr += req->offset;
	of->fault.range.len = min_t(u32, req->rest, RDG_FAULT_AHEAD);
	of->fault.needed = req->length;
	of->fault.write = req->access != RDG_ACCESS_READ;
	of->fault.timeout = 2 * rdg_cfg_jiffies(peer->rn, dead_timeout);
	of->fault.done = rdg_op_fault_done;
	of->peer = peer;
	of->op = req->op;
	refcount_set(&of->ref, 2);
	if (!rdg_fault_start(&of->fault)) {
		kfree(of);
		return NULL;
	}
	hash_add(rdg_rma_link(peer)->faults, &of->hash, of->op);
	rdg_count(peer->rn, faults);
	return of;
}

static void rdg_demand_defer(struct rdg_peer *peer, struct rdg_lease *lease)
{
	struct rdg_rma_link *rl = rdg_rma_link(peer);
	struct rdg_op_fault *of = rdg_op_fault_find(rl, lease->req.op);

	if (!of)
		of = rdg_op_fault_start(peer, lease);
	rl->prepared++;
	if (of)
		of->after = rl->prepared;
	rdg_lease_deny(peer, lease, RDG_DENY_DEFERRED);
}

/* Give the lease pages of its own, or defer it. This drops the peer's lock meanwhile. */
static void rdg_demand_pin(struct rdg_peer *peer, struct rdg_lease *lease)
{
	struct rdg_pin *whole = rdg_pin_get(lease->pin), *part;
	struct rdg_lease_req req = lease->req;
	u32 links = peer->stats.links;

	rdg_peer_unlock(peer);
	part = rdg_pin_resident(whole, req.offset, req.length, req.access != RDG_ACCESS_READ);
	rdg_pin_put(whole);
	rdg_peer_lock(peer);

	if (!rdg_rma_link(peer) || peer->stats.links != links) {
		/* The lease has gone with its link. */
		if (part)
			rdg_pin_put(part);
	} else if (part) {
		rdg_pin_put(lease->pin);
		lease->pin = part;
		rdg_rma_link(peer)->prepared++;
		rdg_lease_grant(peer, lease, 0);
	} else {
		rdg_demand_defer(peer, lease);
	}
}

/* Have the work item prepare the lease at which rdg_leases_prepare() has stopped. */
void rdg_demand_schedule(struct rdg_peer *peer)
{
	/* The work item takes the peer's lock before it drops this reference. */
	if (queue_work(rdg_peer_wq, &rdg_rma_peer(peer)->pin_work))
		rdg_peer_get(peer);
}

void rdg_demand_pin_work(struct work_struct *work)
{
	struct rdg_peer *peer = container_of(work, struct rdg_rma_peer, pin_work)->peer;
	unsigned int budget = RDG_SLICES;
	struct rdg_lease *lease;

	rdg_peer_lock(peer);
	while (rdg_rma_link(peer) && (lease = rdg_leases_prepare(peer))) {
		if (!budget--) {
			rdg_demand_schedule(peer);
			break;
		}
		/* The initiator would return the later slices of a deferred operation unused. */
		if (rdg_op_fault_find(rdg_rma_link(peer), lease->req.op))
			rdg_demand_defer(peer, lease);
		else
			rdg_demand_pin(peer, lease);
	}
	rdg_peer_transmit(peer);
	rdg_peer_unlock(peer);
	rdg_peer_put(peer);
}

/* READY must not overtake the answer that defers its operation. */
static struct rdg_op_fault *rdg_demand_due(const struct rdg_peer *peer)
{
	struct rdg_rma_link *rl = rdg_rma_link(peer);
	struct rdg_op_fault *of;

	of = list_first_entry_or_null(&rl->faults_ended, struct rdg_op_fault, node);
	return of && (s32)(rl->answered - of->after) >= 0 ? of : NULL;
}

bool rdg_demand_is_due(const struct rdg_peer *peer)
{
	return rdg_demand_due(peer);
}

void rdg_demand_put_records(struct rdg_peer *peer, struct rdg_builder *b)
{
	struct rdg_wire_ready *wire;
	struct rdg_op_fault *of;
	unsigned int count;

	for (count = 0; count < RDG_READY_PER_FRAME && (of = rdg_demand_due(peer)); count++) {
		wire = rdg_frame_put_control(b, RDG_REC_READY, sizeof(*wire));
		wire->op = cpu_to_be64(of->op);
		wire->length = cpu_to_be32(of->length);
		list_del(&of->node);
		rdg_op_fault_detach(peer, of);
	}
}

void rdg_demand_link_down(struct rdg_peer *peer)
{
	struct rdg_op_fault *of;
	struct hlist_node *next;
	int bucket;

	hash_for_each_safe(rdg_rma_link(peer)->faults, bucket, next, of, hash)
		rdg_op_fault_detach(peer, of);
}
