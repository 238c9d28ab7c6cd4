// SPDX-License-Identifier: GPL-2.0
/* The initiator's half of rdma.h. */

#include "internal.h"

static struct rdg_slice *rdg_slice(struct rdg_rma_link *rdma, u32 number)
{
	return &rdma->slices[number % RDG_SLICES];
}

/* Asking ahead hides the round trip. Is less than 1/@part of what may be asked for out? */
static bool rdg_may_request(const struct rdg_peer *peer, u32 part)
{
	u32 ahead = 2 * max_t(u32, rdg_cfg(peer->rn, inflight_bytes), RDG_SLICE_MAX);
	const struct rdg_rma_link *rdma = peer->link->rdma;

	return peer->state == RDG_PEER_UP && !list_empty(&peer->op_turns) &&
	       rdma->requested - rdma->retired < RDG_SLICES / part && rdma->requested_bytes < ahead / part;
}

/* Asks and returns ride on any frame. They get their own only in batches, or to go on at all. */
bool rdg_slices_due(const struct rdg_peer *peer)
{
	const struct rdg_rma_link *rdma = peer->link->rdma;
	u32 held = rdma->spent - rdma->returned;

	return held >= RDG_SLICES / 2 || (held && rdma->spent == rdma->leased) ||
	       rdg_may_request(peer, 2);
}

static void rdg_slices_retire(struct rdg_rma_link *rdma)
{
	for (; rdma->retired != rdma->returned; rdma->retired++) {
		const struct rdg_slice *slice = rdg_slice(rdma, rdma->retired);

		if (slice->pin || slice->posting)
			return;
	}
}

static void rdg_slice_request(struct rdg_rma_link *rdma, struct rdg_op *op, struct rdg_wire_lease_req *wire)
{
	struct rdg_slice *slice = rdg_slice(rdma, rdma->requested++);
	const struct rdg_pin *pin = op->msg->pin;

	*slice = (struct rdg_slice) {
		.job.events	 = &rdg_rma_job_events,
		.job.span	 = rdg_pin_span(pin, op->requested, RDG_SLICE_MAX),
		.job.access	 = op->args.access,
		.job.swap	 = op->args.swap,
		.job.compare_add = op->args.compare_add,
		.job.swap_with	 = op->args.swap_with,
		.op		 = op,
		.returned	 = op->finished,
	};
	*wire = (struct rdg_wire_lease_req) {
		.cookie	= cpu_to_be64(op->args.cookie),
		.op	= cpu_to_be64(op->id),
		.offset	= cpu_to_be64(op->args.offset + op->requested),
		.length	= cpu_to_be32(slice->job.span.len),
		.rest	= cpu_to_be32(pin->len - op->requested),
		.access	= op->args.access,
	};
	rdma->requested_bytes += slice->job.span.len;
	rdg_op_requested(op, slice->job.span.len);
}

void rdg_slices_put(struct rdg_peer *peer, struct rdg_builder *b)
{
	struct rdg_rma_link *rdma = peer->link->rdma;

	if (rdma->returned != rdma->spent) {
		struct rdg_wire_return *wire = rdg_frame_put_control(b, RDG_REC_RETURN, sizeof(*wire));
		u16 unused = 0;

		for (wire->count = 0; rdma->returned != rdma->spent; wire->count++)
			unused |= !rdg_slice(rdma, rdma->returned++)->job.used << wire->count;
		wire->unused = cpu_to_be16(unused);
		rdg_slices_retire(rdma);
	}
	while (rdg_may_request(peer, 1)) {
		struct rdg_sendq *sendq = list_first_entry(&peer->op_turns, struct rdg_sendq, op_turn);

		rdg_slice_request(rdma, sendq->next_op,
			      rdg_frame_put_control(b, RDG_REC_LEASE_REQ, sizeof(struct rdg_wire_lease_req)));
	}
}

/* Start what has a lease, and credit operations with what is spent. */
static void rdg_slices_advance(struct rdg_peer *peer)
{
	struct rdg_link *link = peer->link;
	struct rdg_rma_link *rdma = link->rdma;
	struct rdg_slice *slice;

	for (; rdma->started != rdma->leased; rdma->started++) {
		slice = rdg_slice(rdma, rdma->started);
		slice->spent = !slice->op;
		if (slice->spent)
			continue;
		/* Frames queue behind transfers, so these are capped as frames are. */
		if (rdma->running_bytes >= rdg_cfg(peer->rn, inflight_bytes))
			break;
		rdma->running_bytes += slice->job.span.len;
		slice->op->begun = true;
		slice->job.used = true;
		slice->posting = true;
		slice->pin = rdg_pin_get(slice->op->msg->pin);
		link->ops->transfer(link, &slice->job);
	}

	for (; rdma->spent != rdma->started; rdma->spent++) {
		slice = rdg_slice(rdma, rdma->spent);
		if (!slice->spent)
			break;
		rdma->requested_bytes -= slice->job.span.len;
		if (slice->op)
			rdg_op_finished(slice->op, slice->job.span.len);
	}
	rdg_slices_retire(rdma);
}

int rdg_slice_rx_lease(struct rdg_peer *peer, const struct rdg_record *rec)
{
	struct rdg_rma_link *rdma = peer->link->rdma;
	struct rdg_slice *slice;
	struct rdg_op *op;

	if (!rdma || rdma->leased == rdma->requested)
		return rdg_protocol_error(&peer->key, RDG_ERR_LEASE_UNREQUESTED);
	slice = rdg_slice(rdma, rdma->leased++);
	slice->job.addr = rec->lease.addr;
	slice->job.rkey = rec->lease.rkey;

	op = slice->op;
	if (op && (rec->lease.denial == RDG_DENY_DEVICE || !(peer->link->access & op->args.access)))
		rdg_msg_withdraw(op->msg, RDG_FAIL_DEVICE);
	else if (op && rec->lease.denial)
		rdg_msg_withdraw(op->msg, RDG_FAIL_COOKIE);
	else if (op)
		op->confirmed = slice->returned;
	rdg_slices_advance(peer);
	return 0;
}

void rdg_slice_event(struct rdg_peer *peer, struct rdg_slice *slice, bool done)
{
	if (done) {
		peer->link->rdma->running_bytes -= slice->job.span.len;
		rdg_pin_put(slice->pin);
		slice->pin = NULL;
	} else {
		slice->posting = false;
	}
	/* A frame cannot overtake a write, but it can overtake a read's data. */
	slice->spent |= done || slice->job.access == RDG_ACCESS_WRITE;
	rdg_slices_advance(peer);
}

/* @op is settled. Its leases go back unused. */
void rdg_slices_forget(struct rdg_peer *peer, const struct rdg_op *op)
{
	struct rdg_rma_link *rdma = peer->link ? peer->link->rdma : NULL;
	unsigned int i;

	for (i = 0; rdma && i < RDG_SLICES; i++)
		if (rdma->slices[i].op == op)
			rdma->slices[i].op = NULL;
}

/* An atomic that the device was given may have run, so it must not run again. */
void rdg_slices_link_down(struct rdg_peer *peer)
{
	struct rdg_rma_link *rdma = peer->link->rdma;
	u32 i;

	for (i = rdma->spent; i != rdma->started; i++) {
		struct rdg_op *op = rdg_slice(rdma, i)->op;

		if (op && op->args.access == RDG_ACCESS_ATOMIC)
			rdg_msg_withdraw(op->msg, RDG_FAIL_ATOMIC);
	}
}
