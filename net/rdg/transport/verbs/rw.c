// SPDX-License-Identifier: GPL-2.0
/*
 * RDMA READ, WRITE and atomic work requests. Mapping them may sleep, so a work
 * item posts them, in order, as their share of the SQ allows.
 */

#include <linux/highmem.h>
#include <linux/random.h>
#include <rdma/rw.h>

#include "internal.h"

struct rdg_transfer {
	struct list_head	node;
	struct ib_cqe		cqe;
	struct rdg_job		*job;
	u32			slots;
	u32			nents;
	union {
		struct rdma_rw_ctx	ctx;
		struct {				/* for an atomic */
			struct rdg_dma	result;
			u64		unwritten;	/* what @result holds at first */
		};
	};
	struct scatterlist	sg[];
};

static enum dma_data_direction rdg_transfer_dir(const struct rdg_transfer *t)
{
	return t->job->access == RDG_ACCESS_WRITE ? DMA_TO_DEVICE : DMA_FROM_DEVICE;
}

/* The most that rdma_rw can make of a span; an MR, if it needs one, adds two. */
static u32 rdg_transfer_slots(const struct rdg_qp *qp, const struct rdg_job *job)
{
	const struct ib_qp *ib = qp->id->qp;

	return DIV_ROUND_UP(rdg_span_pages(&job->span), job->access == RDG_ACCESS_WRITE ?
			    ib->max_write_sge : max(ib->max_read_sge, 1U)) + 2;
}

static void rdg_transfer_free(struct rdg_qp *qp, struct rdg_transfer *t)
{
	if (t->job->access == RDG_ACCESS_ATOMIC) {
		rdg_dma_unmap(&qp->dom, &t->result);
	} else {
		rdma_rw_ctx_destroy(&t->ctx, qp->id->qp, qp->id->port_num, t->sg, t->nents,
				    rdg_transfer_dir(t));
		rdg_dma_count(&qp->dom, -1);
	}

	spin_lock_bh(&qp->lock);
	list_del(&t->node);
	qp->rw_slots -= t->slots;
	if (!qp->closing && !list_empty(&qp->transfers))
		queue_work(rdg_peer_wq, &qp->rw_work);
	spin_unlock_bh(&qp->lock);
	kfree(t);
}

/*
 * If an atomic's answer is lost and an earlier frame is sent again, soft-RoCE can take
 * that frame's ack for the answer, and report success without storing a result. So the
 * result goes to a buffer of ours, where a random value shows whether it has come.
 */
static int rdg_atomic_map(struct rdg_qp *qp, struct rdg_transfer *t)
{
	int err = rdg_dma_alloc(&qp->dom, &t->result, sizeof(u64), DMA_BIDIRECTIONAL, GFP_KERNEL);

	if (err)
		return err;
	t->unwritten = get_random_u64();
	rdg_dma_for_cpu(&qp->dom, &t->result, sizeof(u64));
	*(u64 *)page_address(t->result.page) = t->unwritten;
	rdg_dma_for_device(&qp->dom, &t->result, sizeof(u64));
	return 0;
}

/* Copies the result to the program's memory. Returns false if there is none. */
static bool rdg_atomic_finish(struct rdg_qp *qp, struct rdg_transfer *t)
{
	const struct rdg_span *span = &t->job->span;
	const u64 *result = page_address(t->result.page);

	rdg_dma_for_cpu(&qp->dom, &t->result, sizeof(u64));
	if (*result == t->unwritten)
		return false;
	memcpy_to_page(span->pages[0], span->offset, (const char *)result, sizeof(u64));
	return true;
}

static void rdg_transfer_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct rdg_transfer *t = container_of(wc->wr_cqe, struct rdg_transfer, cqe);
	struct rdg_qp *qp = cq->cq_context;
	struct rdg_job *job;

	if (wc->status != IB_WC_SUCCESS) {
		rdg_completion_failed(qp, wc);
		return;
	}
	job = t->job;
	if (job->access == RDG_ACCESS_ATOMIC && !rdg_atomic_finish(qp, t)) {
		rdg_link_failed(&qp->link, RDG_REASON_QP_ERROR);
		return;
	}
	rdg_transfer_free(qp, t);
	job->events->done(&qp->link, job);
}

static int rdg_transfer_map(struct rdg_qp *qp, struct rdg_transfer *t)
{
	const struct rdg_job *job = t->job;
	int ret;

	if (job->access == RDG_ACCESS_ATOMIC)
		return rdg_atomic_map(qp, t);

	rdg_span_to_sg(t->sg, &job->span);
	ret = rdma_rw_ctx_init(&t->ctx, qp->id->qp, qp->id->port_num, t->sg, t->nents, 0,
			       job->addr, job->rkey, rdg_transfer_dir(t));
	if (ret < 0)
		return ret;
	WARN_ON_ONCE(ret > t->slots);
	rdg_dma_count(&qp->dom, 1);
	return 0;
}

static int rdg_atomic_post(struct rdg_qp *qp, struct rdg_transfer *t)
{
	struct ib_sge sge = rdg_dma_sge(&qp->dom, &t->result, 0, sizeof(u64));
	const struct rdg_job *job = t->job;
	struct ib_atomic_wr atomic = {
		.wr.wr_cqe	= &t->cqe,
		.wr.opcode	= job->swap ? IB_WR_ATOMIC_CMP_AND_SWP : IB_WR_ATOMIC_FETCH_AND_ADD,
		.wr.send_flags	= IB_SEND_SIGNALED,
		.wr.sg_list	= &sge,
		.wr.num_sge	= 1,
		.remote_addr	= job->addr,
		.rkey		= job->rkey,
		.compare_add	= job->compare_add,
		.swap		= job->swap_with,
	};

	return ib_post_send(qp->id->qp, &atomic.wr, NULL);
}

static int rdg_chain_post(struct rdg_qp *qp, struct rdg_transfer *t)
{
	struct ib_send_wr *first, *wr;

	first = rdma_rw_ctx_wrs(&t->ctx, qp->id->qp, qp->id->port_num, &t->cqe, NULL);
	/* The unsignalled ones complete only if they fail, and then have the cause. */
	for (wr = first; wr->next; wr = wr->next)
		wr->wr_cqe = &t->cqe;
	return ib_post_send(qp->id->qp, first, NULL);
}

static int rdg_transfer_post(struct rdg_qp *qp, struct rdg_job *job, u32 slots)
{
	u32 nents = rdg_span_pages(&job->span);
	struct rdg_transfer *t;
	int err;

	t = kmalloc(struct_size(t, sg, nents), GFP_KERNEL);
	if (!t)
		return -ENOMEM;
	t->cqe.done = rdg_transfer_done;
	t->job = job;
	t->slots = slots;
	t->nents = nents;
	err = rdg_transfer_map(qp, t);
	if (err) {
		kfree(t);
		return err;
	}

	/* From here on its completion frees it, or else rdg_transfers_destroy(). */
	spin_lock_bh(&qp->lock);
	list_del(&job->node);
	list_add_tail(&t->node, &qp->rw_busy);
	qp->rw_slots += slots;
	spin_unlock_bh(&qp->lock);

	if (job->access == RDG_ACCESS_ATOMIC)
		return rdg_atomic_post(qp, t);
	return rdg_chain_post(qp, t);
}

static void rdg_rw_work(struct work_struct *work)
{
	struct rdg_qp *qp = container_of(work, struct rdg_qp, rw_work);
	struct rdg_job *job;
	bool room;
	u32 slots;
	int err;

	for (;;) {
		spin_lock_bh(&qp->lock);
		job = list_first_entry_or_null(&qp->transfers, struct rdg_job, node);
		slots = job ? rdg_transfer_slots(qp, job) : 0;
		room = !qp->closing && qp->rw_slots + slots <= RDG_RW_SLOTS;
		spin_unlock_bh(&qp->lock);
		if (!job || !room)
			return;

		err = rdg_transfer_post(qp, job, slots);
		if (err) {
			rdg_link_failed(&qp->link, rdg_error_reason(err));
			return;
		}
		job->events->posted(&qp->link, job, false);
	}
}

void rdg_rw_transfer(struct rdg_link *link, struct rdg_job *job)
{
	struct rdg_qp *qp = rdg_qp(link);

	spin_lock(&qp->lock);
	list_add_tail(&job->node, &qp->transfers);
	spin_unlock(&qp->lock);
	queue_work(rdg_peer_wq, &qp->rw_work);
}

void rdg_transfers_init(struct rdg_qp *qp)
{
	INIT_WORK(&qp->rw_work, rdg_rw_work);
	INIT_LIST_HEAD(&qp->transfers);
	INIT_LIST_HEAD(&qp->rw_busy);
}

/* After the drain, and before the queue pair goes with rdma_rw's MRs. */
void rdg_transfers_destroy(struct rdg_qp *qp)
{
	struct rdg_transfer *t, *next;

	list_for_each_entry_safe(t, next, &qp->rw_busy, node)
		rdg_transfer_free(qp, t);
}
