// SPDX-License-Identifier: GPL-2.0
/*
 * Registering memory: one fast-registration MR for each lease, in the link's own PD.
 *
 * MRs are made as needed and given back soon after, so a quiet link has none.
 * A lease that finds none waits its turn, as those in use come back without help.
 */

#include <linux/moduleparam.h>

#include "internal.h"

static unsigned int max_mrs = RDG_SLICES;

static int rdg_set_max_mrs(const char *value, const struct kernel_param *param)
{
	return param_set_uint_minmax(value, param, 1, RDG_SLICES);
}

module_param_call(max_mrs, rdg_set_max_mrs, param_get_uint, &max_mrs, 0644);
MODULE_PARM_DESC(max_mrs, "Most memory regions that a link may hold for leases, and for reads (1-16)");

/*
 * A registration is unsignalled, since the completion of its invalidation frees both slots.
 * If there will be no invalidation it is signalled, and its lease waits for this.
 */
static void rdg_mr_registered(struct ib_cq *cq, struct ib_wc *wc)
{
	struct rdg_mr *mr = container_of(wc->wr_cqe, struct rdg_mr, reg_cqe);
	struct rdg_qp *qp = cq->cq_context;

	if (wc->status != IB_WC_SUCCESS)
		rdg_completion_failed(qp, wc, RDG_OPCODE_REG_MR);
	else if (!rdg_qp_caps(qp)->local_inv)
		mr->job->events->posted(&qp->link, mr->job, false);
}

static void rdg_mr_unmap(struct rdg_qp *qp, struct rdg_mr *mr)
{
	if (mr->job)
		rdg_dma_unmap_sg(&qp->dom, &mr->sg);
	mr->job = NULL;
}

static void rdg_mrs_schedule(struct rdg_qp *qp, unsigned long delay)
{
	lockdep_assert_held(&qp->lock);

	if (!qp->closing)
		mod_delayed_work(rdg_peer_wq, &qp->mr_work, delay);
}

static void rdg_mr_recycle(struct rdg_qp *qp, struct rdg_mr *mr)
{
	rdg_mr_unmap(qp, mr);
	spin_lock_bh(&qp->lock);
	list_move(&mr->node, &qp->mr_free);
	qp->mr_needed = jiffies;
	if (!list_empty(&qp->lease_jobs))
		rdg_mrs_schedule(qp, 0);
	else if (list_empty(&qp->mr_busy) && list_empty(&qp->mr_spent))
		rdg_mrs_schedule(qp, RDG_MR_KEEP);
	spin_unlock_bh(&qp->lock);
}

static void rdg_mr_invalidated(struct ib_cq *cq, struct ib_wc *wc)
{
	struct rdg_mr *mr = container_of(wc->wr_cqe, struct rdg_mr, inv_cqe);
	struct rdg_qp *qp = cq->cq_context;
	struct rdg_job *job = mr->job;

	if (wc->status != IB_WC_SUCCESS) {
		rdg_completion_failed(qp, wc, RDG_OPCODE_LOCAL_INV);
		return;
	}
	rdg_mr_recycle(qp, mr);
	job->events->done(&qp->link, job);
}

/*
 * Make an MR, unless @count has reached the limit. Leases and reads have a count each. With
 * one for both, two nodes could lease all their MRs to each other, and have none to read with.
 */
struct rdg_mr *rdg_mr_create(struct rdg_qp *qp, u32 *count)
{
	struct rdg_mr *mr = *count < READ_ONCE(max_mrs) ? kzalloc(sizeof(*mr), GFP_KERNEL) : NULL;

	if (!mr)
		return NULL;
	mr->ib = ib_alloc_mr(qp->dom.pd, IB_MR_TYPE_MEM_REG, rdg_qp_caps(qp)->mr_pages);
	if (IS_ERR(mr->ib)) {
		kfree(mr);
		return NULL;
	}
	mr->reg_cqe.done = rdg_mr_registered;
	mr->inv_cqe.done = rdg_mr_invalidated;
	++*count;
	rdg_count(qp->rn, mrs);
	return mr;
}

static void rdg_mr_free(struct rdg_qp *qp, struct rdg_mr *mr, u32 *count)
{
	list_del(&mr->node);
	ib_dereg_mr(mr->ib);
	rdg_mr_unmap(qp, mr);
	kfree(mr);
	--*count;
	rdg_uncount(qp->rn, mrs);
}

void rdg_mrs_free(struct rdg_qp *qp, struct list_head *list, u32 *count)
{
	struct rdg_mr *mr, *next;

	list_for_each_entry_safe(mr, next, list, node)
		rdg_mr_free(qp, mr, count);
}

/*
 * Give the MR mapped memory and a new key, and prepare mr->reg. This returns false if
 * the memory has gaps between its pages, which bouncing can leave.
 */
bool rdg_mr_map(struct rdg_qp *qp, struct rdg_mr *mr, const struct sg_table *table, int access)
{
	u32 page_size = rdg_qp_caps(qp)->mr_page_size;

	if (ib_map_mr_sg(mr->ib, table->sgl, table->nents, NULL, page_size) != table->nents)
		return false;

	/* The iova is a DMA address so far, and the peer should not learn that. */
	mr->ib->iova &= page_size - 1;
	ib_update_fast_reg_key(mr->ib, ib_inc_rkey(mr->ib->rkey));
	mr->reg = (struct ib_reg_wr) {
		.wr.wr_cqe	= &mr->reg_cqe,
		.wr.opcode	= IB_WR_REG_MR,
		.mr		= mr->ib,
		.key		= mr->ib->rkey,
		.access		= access,
	};
	return true;
}

static bool rdg_mr_add(struct rdg_qp *qp)
{
	struct rdg_mr *mr = rdg_mr_create(qp, &qp->mr_count);

	if (!mr)
		return false;
	spin_lock_bh(&qp->lock);
	list_add(&mr->node, &qp->mr_free);
	spin_unlock_bh(&qp->lock);
	return true;
}

/* End the leases that could not be invalidated, by destroying their MRs. */
static void rdg_mrs_free_spent(struct rdg_qp *qp)
{
	struct rdg_mr *mr, *next;
	LIST_HEAD(spent);

	spin_lock_bh(&qp->lock);
	list_splice_init(&qp->mr_spent, &spent);
	spin_unlock_bh(&qp->lock);

	list_for_each_entry_safe(mr, next, &spent, node) {
		struct rdg_job *job = mr->job;

		rdg_mr_free(qp, mr, &qp->mr_count);
		job->events->done(&qp->link, job);
	}
}

static enum dma_data_direction rdg_lease_dir(const struct rdg_job *job)
{
	if (job->access == RDG_ACCESS_READ)
		return DMA_TO_DEVICE;
	return job->access == RDG_ACCESS_WRITE ? DMA_FROM_DEVICE : DMA_BIDIRECTIONAL;
}

static int rdg_lease_ib_access(const struct rdg_job *job)
{
	if (job->access == RDG_ACCESS_READ)
		return IB_ACCESS_REMOTE_READ;
	if (job->access == RDG_ACCESS_WRITE)
		return IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE;
	return IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_ATOMIC;
}

/* Map the job's memory, and put its registration at the head of @chain. */
static int rdg_mr_prepare(struct rdg_qp *qp, struct rdg_mr *mr, struct rdg_job *job,
			  struct ib_send_wr **chain)
{
	if (rdg_dma_map_sg(&qp->dom, &mr->sg, &job->span, rdg_lease_dir(job)))
		return -ENOMEM;
	mr->job = job;
	/* This fails the operation, and not the link. */
	job->reg_failed = !rdg_mr_map(qp, mr, &mr->sg.table, rdg_lease_ib_access(job)) ||
			  WARN_ON_ONCE(mr->ib->length != job->span.len);
	if (job->reg_failed) {
		rdg_mr_recycle(qp, mr);
		return 0;
	}

	if (!rdg_qp_caps(qp)->local_inv)
		mr->reg.wr.send_flags = IB_SEND_SIGNALED;
	mr->reg.wr.next = *chain;
	*chain = &mr->reg.wr;
	job->priv = mr;
	job->addr = mr->ib->iova;
	job->rkey = mr->ib->rkey;
	return 0;
}

/* Returns the next job, and in @mr its MR; it stays in the queue if that is NULL. */
static struct rdg_job *rdg_mr_take(struct rdg_qp *qp, struct rdg_mr **mr)
{
	struct rdg_job *job;

	spin_lock_bh(&qp->lock);
	job = qp->closing ? NULL : list_first_entry_or_null(&qp->lease_jobs, struct rdg_job, node);
	*mr = list_first_entry_or_null(&qp->mr_free, struct rdg_mr, node);
	if (job && *mr) {
		list_del(&job->node);
		list_move(&(*mr)->node, &qp->mr_busy);
	}
	spin_unlock_bh(&qp->lock);
	return job;
}

static void rdg_mr_work(struct work_struct *work)
{
	struct rdg_qp *qp = container_of(work, struct rdg_qp, mr_work.work);
	struct rdg_job *job, *done, *next;
	struct ib_send_wr *chain = NULL;
	struct rdg_mr *mr;
	LIST_HEAD(batch);
	LIST_HEAD(idle);
	int err = 0;

	rdg_mrs_free_spent(qp);

	/* All jobs that wait are posted together, so that one frame can answer them all. */
	while (!err && (job = rdg_mr_take(qp, &mr)) && (mr || rdg_mr_add(qp))) {
		if (!mr)
			continue;
		err = rdg_mr_prepare(qp, mr, job, &chain);
		if (rdg_qp_caps(qp)->local_inv || job->reg_failed)
			list_add_tail(&job->node, &batch);
	}
	if (!err && chain)
		err = ib_post_send(qp->id->qp, chain, NULL);
	if (err) {
		rdg_link_failed(&qp->link, rdg_error_reason(err, RDG_REASON_QP_ERROR));
		return;
	}
	list_for_each_entry_safe(done, next, &batch, node)
		done->events->posted(&qp->link, done, !list_is_last(&done->node, &batch));

	if (job)
		rdg_count(qp->rn, mr_waits);
	spin_lock_bh(&qp->lock);
	if (job && !qp->mr_count)
		rdg_mrs_schedule(qp, RDG_MR_RETRY);
	else if (list_empty(&qp->lease_jobs) && list_empty(&qp->mr_busy) &&
		 time_is_before_eq_jiffies(qp->mr_needed + RDG_MR_KEEP))
		list_splice_init(&qp->mr_free, &idle);
	spin_unlock_bh(&qp->lock);
	rdg_mrs_free(qp, &idle, &qp->mr_count);
}

void rdg_mr_register(struct rdg_link *link, struct rdg_job *job)
{
	struct rdg_qp *qp = rdg_qp(link);

	spin_lock(&qp->lock);
	list_add_tail(&job->node, &qp->lease_jobs);
	rdg_mrs_schedule(qp, 0);
	spin_unlock(&qp->lock);
}

enum rdg_reason rdg_mr_invalidate(struct rdg_link *link, struct rdg_job *job)
{
	struct rdg_qp *qp = rdg_qp(link);
	struct rdg_mr *mr = job->priv;
	struct ib_send_wr wr = {
		.wr_cqe			= &mr->inv_cqe,
		.opcode			= IB_WR_LOCAL_INV,
		.send_flags		= IB_SEND_SIGNALED,
		.ex.invalidate_rkey	= job->rkey,
	};

	/* An unused bounce buffer holds old bytes, which must not come back. */
	if (job->used)
		rdg_dma_sg_for_cpu(&qp->dom, &mr->sg);
	if (rdg_qp_caps(qp)->local_inv)
		return ib_post_send(qp->id->qp, &wr, NULL) ? RDG_REASON_QP_ERROR : RDG_REASON_NONE;

	spin_lock(&qp->lock);
	list_move_tail(&mr->node, &qp->mr_spent);
	rdg_mrs_schedule(qp, 0);
	spin_unlock(&qp->lock);
	return RDG_REASON_NONE;
}

void rdg_mrs_init(struct rdg_qp *qp)
{
	INIT_DELAYED_WORK(&qp->mr_work, rdg_mr_work);
	INIT_LIST_HEAD(&qp->lease_jobs);
	INIT_LIST_HEAD(&qp->mr_free);
	INIT_LIST_HEAD(&qp->mr_busy);
	INIT_LIST_HEAD(&qp->mr_spent);
}

/* The queue pair is gone. Whatever state that left an MR in, it is not used again. */
void rdg_mrs_destroy(struct rdg_qp *qp)
{
	rdg_mrs_free(qp, &qp->mr_free, &qp->mr_count);
	rdg_mrs_free(qp, &qp->mr_busy, &qp->mr_count);
	rdg_mrs_free(qp, &qp->mr_spent, &qp->mr_count);
}
