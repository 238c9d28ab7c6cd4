// SPDX-License-Identifier: GPL-2.0
/*
 * One-sided operations over a stream. The protocol has checked each lease as for a device, and
 * here the owner's CPU does the device's part. A lease's rkey is its slot, and serves once.
 *
 * A write or an atomic is done as it arrives, and a read's bytes are copied as its answer leaves.
 * That breaks no order, as a socket's operations overlap only if they are of the same kind.
 */

#include <linux/highmem.h>

#include "internal.h"

void rdg_tcp_jobs_init(struct rdg_tcp_link *tl)
{
	unsigned int i;

	INIT_LIST_HEAD(&tl->awaited);
	INIT_LIST_HEAD(&tl->lease_events);
	for (i = 0; i < RDG_LEASES; i++)
		INIT_LIST_HEAD(&tl->leases[i].node);
}

/* The peer's lock is held, so the push must report the job. job->priv marks an invalidation. */
static void rdg_tcp_lease_set(struct rdg_tcp_link *tl, struct rdg_job *job, bool valid)
{
	spin_lock(&tl->lock);
	tl->leases[job->slot].job = job;
	__assign_bit(job->slot, tl->unused, valid);
	job->priv = valid ? NULL : tl;
	list_add_tail(&job->node, &tl->lease_events);
	spin_unlock(&tl->lock);
	rdg_link_push(&tl->link);
}

void rdg_tcp_reg(struct rdg_link *link, struct rdg_job *job)
{
	job->rkey = job->slot;
	rdg_tcp_lease_set(rdg_tcp_link(link), job, true);
}

/* The RETURN came behind the write in the same stream, so that is complete. */
enum rdg_reason rdg_tcp_invalidate(struct rdg_link *link, struct rdg_job *job)
{
	rdg_tcp_lease_set(rdg_tcp_link(link), job, false);
	return RDG_REASON_NONE;
}

static struct rdg_wire_pdu rdg_tcp_transfer_header(const struct rdg_job *job)
{
	if (job->access == RDG_ACCESS_WRITE)
		return rdg_pdu_header(RDG_PDU_WRITE, job->rkey, job->span.len);
	if (job->access == RDG_ACCESS_READ)
		return rdg_pdu_header(RDG_PDU_READ, job->rkey, 0);
	if (job->swap)
		return rdg_pdu_header(RDG_PDU_SWAP, job->rkey, 2 * sizeof(u64));
	return rdg_pdu_header(RDG_PDU_ADD, job->rkey, sizeof(u64));
}

/* The protocol has at most RDG_SLICES transfers, and ends them in order, so the PDU is free. */
void rdg_tcp_transfer(struct rdg_link *link, struct rdg_job *job)
{
	struct rdg_tcp_link *tl = rdg_tcp_link(link);
	struct rdg_tcp_pdu *pdu;

	spin_lock(&tl->lock);
	pdu = &tl->transfers[tl->next_transfer++ % RDG_SLICES];
	*pdu = (struct rdg_tcp_pdu) {
		.job	= job,
		.header	= rdg_tcp_transfer_header(job),
		.values	= { cpu_to_be64(job->compare_add), cpu_to_be64(job->swap_with) },
	};
	list_add_tail(&pdu->node, &tl->queue);
	if (job->access != RDG_ACCESS_WRITE)
		list_add_tail(&job->node, &tl->awaited);
	spin_unlock(&tl->lock);
	rdg_link_push(link);
}

/* Tell the protocol which leases are registered, and which invalidated. */
void rdg_tcp_report_leases(struct rdg_tcp_link *tl)
{
	bool more, unanswered;
	struct rdg_job *job;

	spin_lock_bh(&tl->lock);
	while ((job = list_first_entry_or_null(&tl->lease_events, struct rdg_job, node))) {
		list_del(&job->node);
		more = !list_empty(&tl->lease_events);
		unanswered = !list_empty(&tl->leases[job->slot].node);
		spin_unlock_bh(&tl->lock);

		if (job->priv && unanswered) {
			rdg_tcp_protocol_error(tl, RDG_ERR_RETURN_BEFORE_ANSWER);
			return;
		}
		if (job->priv)
			job->events->done(&tl->link, job);
		else
			job->events->posted(&tl->link, job, more);
		spin_lock_bh(&tl->lock);
	}
	spin_unlock_bh(&tl->lock);
}

/* The socket has a copy of a write's bytes, so for us that is complete. */
void rdg_tcp_transfer_written(struct rdg_tcp_link *tl, struct rdg_job *job)
{
	bool write = job->access == RDG_ACCESS_WRITE;

	job->events->posted(&tl->link, job, write);
	if (write)
		job->events->done(&tl->link, job);
}

static void rdg_span_store(const struct rdg_span *span, u32 at, const void *data, u32 len)
{
	u32 part;

	for (at += span->offset; len; at += part, data += part, len -= part) {
		part = min_t(u32, len, PAGE_SIZE - offset_in_page(at));
		memcpy_to_page(span->pages[at / PAGE_SIZE], offset_in_page(at), data, part);
	}
}

/* Use up the lease that a PDU names. Returns its job, or NULL if it does not allow that PDU. */
static struct rdg_job *rdg_tcp_lease_use(struct rdg_tcp_link *tl, const struct rdg_pdu_part *part)
{
	struct rdg_job *job = NULL;

	spin_lock_bh(&tl->lock);
	if (part->lease < RDG_LEASES && __test_and_clear_bit(part->lease, tl->unused))
		job = tl->leases[part->lease].job;
	spin_unlock_bh(&tl->lock);
	if (!job)
		return NULL;

	switch (part->type) {
	case RDG_PDU_WRITE:
		return job->access == RDG_ACCESS_WRITE && part->total == job->span.len ? job : NULL;
	case RDG_PDU_READ:
		return job->access == RDG_ACCESS_READ ? job : NULL;
	default:
		return job->access == RDG_ACCESS_ATOMIC ? job : NULL;
	}
}

/* Returns the job that an answer is for, or NULL if it fits none. */
static struct rdg_job *rdg_tcp_awaited(struct rdg_tcp_link *tl, const struct rdg_pdu_part *part)
{
	struct rdg_job *job;

	spin_lock_bh(&tl->lock);
	job = list_first_entry_or_null(&tl->awaited, struct rdg_job, node);
	spin_unlock_bh(&tl->lock);
	return job && part->total == job->span.len ? job : NULL;
}

/* @old is the result of an atomic. */
static void rdg_tcp_answer(struct rdg_tcp_link *tl, const struct rdg_job *job, u64 old)
{
	struct rdg_tcp_pdu *pdu = &tl->leases[job->slot];

	spin_lock_bh(&tl->lock);
	pdu->header = rdg_pdu_header(RDG_PDU_ANSWER, 0, job->span.len);
	pdu->values[0] = cpu_to_be64(old);
	list_add_tail(&pdu->node, &tl->queue);
	spin_unlock_bh(&tl->lock);
	rdg_link_push(&tl->link);
}

/* Returns whether the 64-bit numbers in a body are complete, and if so has them in @values. */
static bool rdg_tcp_rx_values(struct rdg_tcp_link *tl, const struct rdg_pdu_part *part,
			      __be64 values[2])
{
	const void *body = rdg_tcp_gather(tl, part);

	if (body)
		memcpy(values, body, part->total);
	return body;
}

static void rdg_tcp_rx_atomic(struct rdg_tcp_link *tl, const struct rdg_pdu_part *part)
{
	const struct rdg_job *job = tl->rx_job;
	__be64 values[2] = {};

	if (rdg_tcp_rx_values(tl, part, values))
		rdg_tcp_answer(tl, job, rdg_atomic_run(&job->span, part->type == RDG_PDU_SWAP,
						       be64_to_cpu(values[0]),
						       be64_to_cpu(values[1])));
}

static void rdg_tcp_rx_answer(struct rdg_tcp_link *tl, const struct rdg_pdu_part *part)
{
	struct rdg_job *job = tl->rx_job;
	__be64 values[2];
	u64 old;

	if (job->access == RDG_ACCESS_READ) {
		rdg_span_store(&job->span, part->offset, part->data, part->len);
	} else if (rdg_tcp_rx_values(tl, part, values)) {
		old = be64_to_cpu(values[0]);
		rdg_span_store(&job->span, 0, &old, sizeof(old));
	}
	if (!part->last)
		return;

	spin_lock_bh(&tl->lock);
	list_del(&job->node);
	spin_unlock_bh(&tl->lock);
	job->events->done(&tl->link, job);
}

/* Take a part of a transfer, or of an answer. No RETURN can come between the parts. */
enum rdg_proto_error rdg_tcp_rx_job(struct rdg_tcp_link *tl, const struct rdg_pdu_part *part)
{
	bool answer = part->type == RDG_PDU_ANSWER;

	if (part->first)
		tl->rx_job = answer ? rdg_tcp_awaited(tl, part) : rdg_tcp_lease_use(tl, part);
	if (!tl->rx_job)
		return answer ? RDG_ERR_PDU_ANSWER : RDG_ERR_PDU_LEASE;

	/* On a slow network, transfers can keep the next frame waiting for seconds. */
	atomic_set(&tl->link.heard, 1);
	if (answer)
		rdg_tcp_rx_answer(tl, part);
	else if (part->type == RDG_PDU_WRITE)
		rdg_span_store(&tl->rx_job->span, part->offset, part->data, part->len);
	else if (part->type == RDG_PDU_READ)
		rdg_tcp_answer(tl, tl->rx_job, 0);
	else
		rdg_tcp_rx_atomic(tl, part);
	return RDG_ERR_NONE;
}
