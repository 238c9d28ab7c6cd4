// SPDX-License-Identifier: GPL-2.0
/*
 * RDMA READ, WRITE and atomic work requests. Preparing them may sleep, so a work
 * item posts them, in order, as their share of the SQ allows.
 *
 * On iWARP the other end writes a read's data, so that needs an MR here too: its sink.
 * The core's rdma_rw would hide this. But it makes all its MRs with each queue pair, also
 * on mlx5, and maps them with a page size that the device may lack.
 */

#include <linux/highmem.h>
#include <linux/random.h>

#include "internal.h"

struct rdg_transfer {
	struct list_head	node;
	struct ib_cqe		cqe;
	struct rdg_job		*job;
	u32			slots;
	struct rdg_mr		*sink;		/* or NULL */
	union {
		struct {				/* for a read or a write */
			struct rdg_dma_sg	sg;
			struct ib_sge		sges[RDG_SLICE_PAGES];
		};
		struct {				/* for an atomic */
			struct rdg_dma	result;
			u64		unwritten;	/* what @result holds at first */
		};
	};
	struct ib_rdma_wr	wrs[];		/* one for each slot */
};

static bool rdg_needs_sink(const struct rdg_qp *qp, const struct rdg_job *job)
{
	return job->access == RDG_ACCESS_READ &&
	       rdma_protocol_iwarp(qp->id->device, qp->id->port_num);
}

static u32 rdg_transfer_max_sge(const struct rdg_qp *qp, const struct rdg_job *job)
{
	if (job->access == RDG_ACCESS_WRITE)
		return qp->max_sge;
	return clamp_t(int, qp->id->device->attrs.max_sge_rd, 1, qp->max_sge);
}

/* The most requests that a job can need. Mapping may merge its pages, but never splits them. */
static u32 rdg_transfer_slots(const struct rdg_qp *qp, const struct rdg_job *job)
{
	if (rdg_needs_sink(qp, job))
		return 2;
	return DIV_ROUND_UP(rdg_span_pages(&job->span), rdg_transfer_max_sge(qp, job));
}

static enum rdg_opcode rdg_transfer_opcode(const struct rdg_job *job)
{
	if (job->access == RDG_ACCESS_ATOMIC)
		return RDG_OPCODE_ATOMIC;
	return job->access == RDG_ACCESS_READ ? RDG_OPCODE_READ : RDG_OPCODE_WRITE;
}

static void rdg_transfers_schedule(struct rdg_qp *qp, unsigned long delay)
{
	lockdep_assert_held(&qp->lock);

	if (!qp->closing)
		mod_delayed_work(rdg_peer_wq, &qp->rw_work, delay);
}

static void rdg_transfer_unmap(struct rdg_qp *qp, struct rdg_transfer *t)
{
	if (t->job->access == RDG_ACCESS_ATOMIC)
		rdg_dma_unmap(&qp->dom, &t->result);
	else
		rdg_dma_unmap_sg(&qp->dom, &t->sg);
}

/* Give back the slots and the sink. The device has let go of the memory, or never had it. */
static void rdg_transfer_free(struct rdg_qp *qp, struct rdg_transfer *t)
{
	spin_lock_bh(&qp->lock);
	list_del(&t->node);
	qp->rw_slots -= t->slots;
	if (t->sink) {
		list_add(&t->sink->node, &qp->sinks);
		qp->sinks_needed = jiffies;
	}
	if (!list_empty(&qp->transfers))
		rdg_transfers_schedule(qp, 0);
	else if (list_empty(&qp->rw_busy) && !list_empty(&qp->sinks))
		rdg_transfers_schedule(qp, RDG_MR_KEEP);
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
	*(u64 *)t->result.cpu = t->unwritten;
	rdg_dma_for_device(&qp->dom, &t->result, sizeof(u64));
	return 0;
}

/* Copies the result to the program's memory. Returns false if there is none. */
static bool rdg_atomic_finish(struct rdg_qp *qp, struct rdg_transfer *t)
{
	const struct rdg_span *span = &t->job->span;
	const u64 *result = t->result.cpu;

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
	struct rdg_job *job = t->job;

	if (wc->status != IB_WC_SUCCESS) {
		rdg_completion_failed(qp, wc, rdg_transfer_opcode(job));
		return;
	}
	if (job->access == RDG_ACCESS_ATOMIC && !rdg_atomic_finish(qp, t)) {
		rdg_link_failed(&qp->link, RDG_REASON_QP_ERROR);
		return;
	}
	if (job->access == RDG_ACCESS_READ)
		rdg_dma_sg_for_cpu(&qp->dom, &t->sg);
	rdg_transfer_unmap(qp, t);
	rdg_transfer_free(qp, t);
	job->events->done(&qp->link, job);
}

static int rdg_transfer_map(struct rdg_qp *qp, struct rdg_transfer *t)
{
	const struct rdg_job *job = t->job;

	if (job->access == RDG_ACCESS_ATOMIC)
		return rdg_atomic_map(qp, t);
	return rdg_dma_map_sg(&qp->dom, &t->sg, &job->span,
			      job->access == RDG_ACCESS_WRITE ? DMA_TO_DEVICE : DMA_FROM_DEVICE);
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

/* The read itself invalidates the sink as it completes. */
static int rdg_sink_post(struct rdg_qp *qp, struct rdg_transfer *t)
{
	const struct ib_mr *mr = t->sink->ib;

	t->sges[0] = (struct ib_sge) { .addr = mr->iova, .length = mr->length, .lkey = mr->lkey };
	t->wrs[0] = (struct ib_rdma_wr) {
		.wr.wr_cqe		= &t->cqe,
		.wr.opcode		= IB_WR_RDMA_READ_WITH_INV,
		.wr.send_flags		= IB_SEND_SIGNALED,
		.wr.sg_list		= t->sges,
		.wr.num_sge		= 1,
		.wr.ex.invalidate_rkey	= mr->lkey,
		.remote_addr		= t->job->addr,
		.rkey			= t->job->rkey,
	};
	t->sink->reg.wr.next = &t->wrs[0].wr;
	return ib_post_send(qp->id->qp, &t->sink->reg.wr, NULL);
}

/* Only the last request is signalled. The others complete only if they fail. */
static int rdg_chain_post(struct rdg_qp *qp, struct rdg_transfer *t)
{
	const struct rdg_job *job = t->job;
	u32 max_sge = rdg_transfer_max_sge(qp, job);
	struct ib_rdma_wr *wr = t->wrs;
	u64 remote_addr = job->addr;
	struct scatterlist *sg;
	unsigned int i;

	for_each_sgtable_dma_sg(&t->sg.table, sg, i) {
		if (i % max_sge == 0) {
			wr = &t->wrs[i / max_sge];
			*wr = (struct ib_rdma_wr) {
				.wr.next	= &wr[1].wr,
				.wr.wr_cqe	= &t->cqe,
				.wr.opcode	= job->access == RDG_ACCESS_READ ?
						  IB_WR_RDMA_READ : IB_WR_RDMA_WRITE,
				.wr.sg_list	= &t->sges[i],
				.remote_addr	= remote_addr,
				.rkey		= job->rkey,
			};
		}
		t->sges[i] = (struct ib_sge) {
			.addr	= sg_dma_address(sg),
			.length	= sg_dma_len(sg),
			.lkey	= qp->dom.pd->local_dma_lkey,
		};
		wr->wr.num_sge++;
		remote_addr += sg_dma_len(sg);
	}
	wr->wr.next = NULL;
	wr->wr.send_flags = IB_SEND_SIGNALED;
	return ib_post_send(qp->id->qp, &t->wrs[0].wr, NULL);
}

/* Returns an idle sink or a new one; or NULL, and then the work item will run again. */
static struct rdg_mr *rdg_sink_get(struct rdg_qp *qp)
{
	struct rdg_mr *sink;

	spin_lock_bh(&qp->lock);
	sink = list_first_entry_or_null(&qp->sinks, struct rdg_mr, node);
	if (sink)
		list_del(&sink->node);
	spin_unlock_bh(&qp->lock);
	if (!sink)
		sink = rdg_mr_create(qp, &qp->sink_count);
	if (sink)
		return sink;

	rdg_count(qp->rn, mr_waits);
	spin_lock_bh(&qp->lock);
	if (!qp->sink_count)
		rdg_transfers_schedule(qp, RDG_MR_RETRY);
	spin_unlock_bh(&qp->lock);
	return NULL;
}

/* Returns 0; -EAGAIN if the job must wait for a sink; or an error that ends the link. */
static int rdg_transfer_post(struct rdg_qp *qp, struct rdg_job *job, u32 slots)
{
	struct rdg_transfer *t = kmalloc(struct_size(t, wrs, slots), GFP_KERNEL);
	int err;

	if (!t)
		return -ENOMEM;
	t->cqe.done = rdg_transfer_done;
	t->job = job;
	t->slots = slots;
	t->sink = NULL;
	if (rdg_needs_sink(qp, job)) {
		t->sink = rdg_sink_get(qp);
		if (!t->sink) {
			kfree(t);
			return -EAGAIN;
		}
	}
	spin_lock_bh(&qp->lock);
	list_del(&job->node);
	list_add_tail(&t->node, &qp->rw_busy);
	qp->rw_slots += slots;
	spin_unlock_bh(&qp->lock);

	err = rdg_transfer_map(qp, t);
	if (err)
		goto free;
	if (t->sink && !rdg_mr_map(qp, t->sink, &t->sg.table,
				   IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE)) {
		job->reg_failed = true;
		rdg_transfer_unmap(qp, t);
		goto free;
	}

	/* From here on its completion frees it, or else rdg_transfers_destroy(). */
	if (job->access == RDG_ACCESS_ATOMIC)
		err = rdg_atomic_post(qp, t);
	else if (t->sink)
		err = rdg_sink_post(qp, t);
	else
		err = rdg_chain_post(qp, t);
	return err ? -EIO : 0;

free:
	rdg_transfer_free(qp, t);
	return err;
}

static void rdg_rw_work(struct work_struct *work)
{
	struct rdg_qp *qp = container_of(work, struct rdg_qp, rw_work.work);
	struct rdg_job *job;
	LIST_HEAD(idle);
	bool room;
	u32 slots;
	int err;

	for (;;) {
		spin_lock_bh(&qp->lock);
		job = list_first_entry_or_null(&qp->transfers, struct rdg_job, node);
		slots = job ? rdg_transfer_slots(qp, job) : 0;
		room = !qp->closing && qp->rw_slots + slots <= RDG_RW_SLOTS;
		if (!job && time_is_before_eq_jiffies(qp->sinks_needed + RDG_MR_KEEP))
			list_splice_init(&qp->sinks, &idle);
		spin_unlock_bh(&qp->lock);
		if (!job || !room)
			break;

		err = rdg_transfer_post(qp, job, slots);
		if (err) {
			if (err != -EAGAIN)
				rdg_link_failed(&qp->link,
						rdg_error_reason(err, RDG_REASON_QP_ERROR));
			break;
		}
		job->events->posted(&qp->link, job, false);
	}
	rdg_mrs_free(qp, &idle, &qp->sink_count);
}

void rdg_rw_transfer(struct rdg_link *link, struct rdg_job *job)
{
	struct rdg_qp *qp = rdg_qp(link);

	spin_lock(&qp->lock);
	list_add_tail(&job->node, &qp->transfers);
	rdg_transfers_schedule(qp, 0);
	spin_unlock(&qp->lock);
}

void rdg_transfers_init(struct rdg_qp *qp)
{
	INIT_DELAYED_WORK(&qp->rw_work, rdg_rw_work);
	INIT_LIST_HEAD(&qp->transfers);
	INIT_LIST_HEAD(&qp->rw_busy);
	INIT_LIST_HEAD(&qp->sinks);
}

/* The queue pair is gone, so nothing can use a sink that is still valid. */
void rdg_transfers_destroy(struct rdg_qp *qp)
{
	struct rdg_transfer *t, *next;

	list_for_each_entry_safe(t, next, &qp->rw_busy, node) {
		rdg_transfer_unmap(qp, t);
		rdg_transfer_free(qp, t);
	}
	rdg_mrs_free(qp, &qp->sinks, &qp->sink_count);
}
