// SPDX-License-Identifier: GPL-2.0
/*
 * Reads whose bytes come in frames. A FETCH is checked and answered in its turn, as a request for
 * a lease is, but the answer is the bytes themselves. That takes one round trip and no MR, for the
 * price of a copy at the initiator.
 */

#include "internal.h"

/* A larger read is worth a lease, with which the device places the bytes. */
#define RDG_FETCH_MAX	SZ_16K

/* Is an earlier operation of the send queue still to be done by the device? */
static bool rdg_fetch_would_overtake(struct rdg_rma_link *rl, const struct rdg_op *op)
{
	u32 i;

	for (i = rl->spent; i != rl->requested; i++) {
		const struct rdg_slice *slice = rdg_slice(rl, i);

		if (slice->op && !slice->fetch && slice->op->msg->sendq == op->msg->sendq)
			return true;
	}
	return false;
}

/* Should the next slice of @op be fetched? */
bool rdg_op_wants_fetch(const struct rdg_peer *peer, const struct rdg_op *op)
{
	return op->args.access == RDG_ACCESS_READ && op->msg->pin->len <= RDG_FETCH_MAX &&
	       peer->ls.hello.features & RDG_FEATURE_FETCH &&
	       peer->link->access & RDG_ACCESS_READ &&
	       !rdg_fetch_would_overtake(rdg_rma_link(peer), op);
}

int rdg_fetch_rx_bytes(struct rdg_peer *peer, const struct rdg_record *rec,
		       const struct rdg_rx_frame *rx)
{
	struct rdg_rma_link *rl = rdg_rma_link(peer);
	struct rdg_slice *slice;

	if (!rl || rl->leased == rl->requested)
		return rdg_protocol_error(&peer->key, RDG_ERR_LEASE_UNREQUESTED);
	slice = rdg_slice(rl, rl->leased);
	if (!slice->fetch || rec->len > slice->job.span.len - slice->fetched)
		return rdg_protocol_error(&peer->key, RDG_ERR_BYTES_UNREQUESTED);

	/* Once its operation is settled, the memory is the program's again. */
	if (slice->op) {
		rdg_rx_frame_to_span(rx, &slice->job.span, slice->fetched, rec->len);
		slice->op->begun = true;
		if (rec->bytes.flags & RDG_BYTES_USE_ONCE)
			slice->op->needs_ack = true;
	}
	slice->fetched += rec->len;
	if (slice->fetched == slice->job.span.len) {
		rl->leased++;
		rdg_slices_advance(peer);
	}
	return 0;
}

/* Add as much of a fetch's answer as fits. Returns whether that was the last of it. */
bool rdg_fetch_put_bytes(struct rdg_peer *peer, struct rdg_builder *b, struct rdg_lease *lease)
{
	struct rdg_wire_bytes *wire;

	wire = rdg_frame_put_span(b, RDG_REC_BYTES, sizeof(*wire), lease->pin, &lease->job.span);
	if (!wire)
		return false;
	wire->flags = lease->use_once ? RDG_BYTES_USE_ONCE : 0;
	return !lease->job.span.len;
}

/*
 * A read that the device has made counts only once its datagram is acked. Fetched bytes leave no
 * such doubt. This runs after the whole frame, as that may also ack what was ahead of the read.
 */
void rdg_fetches_complete(struct rdg_peer *peer)
{
	struct rdg_rma_link *rl = rdg_rma_link(peer);
	u32 i;

	for (i = rl->returned; i != rl->spent; i++) {
		struct rdg_op *op = rdg_slice(rl, i)->op;

		if (!op || op->needs_ack || op->msg->held)
			continue;
		/* If it cannot end now, its datagram leaves, and the ack will end it. */
		op->needs_ack = true;
		if (!list_is_first(&op->msg->node, &op->msg->sendq->msgs))
			continue;
		if (op->msg->flags & RDG_DATA_SILENT)
			rdg_msg_withdraw(op->msg, RDG_FAIL_NONE);
		else
			rdg_msg_leave_handler(op->msg);
	}
}
