// SPDX-License-Identifier: GPL-2.0
/*
 * The link between two addresses of this node. It needs no device, and local
 * datagrams keep every promise because they run the same protocol over it.
 *
 * Frames cross in a tasklet, which runs as soon as the sender drops its peer's
 * lock; so the receiver's lock is never taken inside the sender's. One-sided
 * operations are copies, made by a work item.
 */

#include <linux/highmem.h>
#include <linux/interrupt.h>
#include <linux/slab.h>

#include "loop.h"

/* Frames in flight each way. */
#define RDG_LOOP_FRAMES		2
/* Frames that one run of the tasklet may carry each way. */
#define RDG_LOOP_BUDGET		16

struct rdg_loop_end {
	struct rdg_link		link;
	struct rdg_loop		*loop;
	struct rdg_tx_frame	frames[RDG_LOOP_FRAMES];
	unsigned int		head;	/* moved under the peer's lock */
	unsigned int		tail;	/* moved by the tasklet */
	struct rdg_job		*registered[RDG_LEASES];	/* only the job work uses it */
	struct list_head	jobs;	/* under the loop's lock */
};

struct rdg_loop {
	struct rdg_loop_end	ends[2];	/* the connector's, the acceptor's */
	struct rdg_net		*rn;
	struct rdg_peer_key	key;		/* the acceptor's */
	struct rdg_wire_hello	hello;
	struct tasklet_struct	tasklet;
	struct work_struct	connect_work;
	struct work_struct	close_work;
	struct work_struct	job_work;
	atomic_t		closed;
	/* Protects the ends' lists of jobs. */
	spinlock_t		lock;
};

static struct rdg_loop_end *rdg_loop_end(struct rdg_link *link)
{
	return container_of(link, struct rdg_loop_end, link);
}

static bool rdg_loop_carry(struct rdg_loop_end *from, struct rdg_loop_end *to)
{
	struct rdg_tx_frame *frame = &from->frames[from->tail % RDG_LOOP_FRAMES];
	struct kvec piece;
	struct rdg_rx_frame rx = { .pieces = &piece, .nr_pieces = 1 };
	bool has_data;

	/* Pairs with rdg_loop_send(). */
	if (smp_load_acquire(&from->head) == from->tail)
		return false;

	piece = (struct kvec) { frame->stage, frame->len };
	rx.len = frame->len;
	has_data = frame->has_data;
	rdg_link_events->receive(&to->link, &rx);
	/* Pairs with rdg_loop_get_frame(). */
	smp_store_release(&from->tail, from->tail + 1);
	rdg_link_events->posted(&to->link, 1);
	rdg_link_events->sent(&from->link, piece.iov_len, has_data);
	return true;
}

static void rdg_loop_run(struct tasklet_struct *tasklet)
{
	struct rdg_loop *loop = from_tasklet(loop, tasklet, tasklet);
	int budget = RDG_LOOP_BUDGET;
	bool busy;

	/* Any frame that this leaves was sent while we ran, and so has scheduled us again. */
	do {
		busy = rdg_loop_carry(&loop->ends[0], &loop->ends[1]);
		if (rdg_loop_carry(&loop->ends[1], &loop->ends[0]))
			busy = true;
	} while (busy && --budget);
}

static struct rdg_tx_frame *rdg_loop_get_frame(struct rdg_link *link)
{
	struct rdg_loop_end *end = rdg_loop_end(link);

	/* Pairs with rdg_loop_carry(). */
	if (end->head - smp_load_acquire(&end->tail) == RDG_LOOP_FRAMES)
		return NULL;
	return &end->frames[end->head % RDG_LOOP_FRAMES];
}

static enum rdg_reason rdg_loop_send(struct rdg_link *link, struct rdg_tx_frame *frame, bool *done)
{
	struct rdg_loop_end *end = rdg_loop_end(link);

	/* Pairs with rdg_loop_carry(). */
	smp_store_release(&end->head, end->head + 1);
	tasklet_schedule(&end->loop->tasklet);
	return RDG_REASON_NONE;
}

static void rdg_loop_operate(const struct rdg_job *job, const struct rdg_span *region)
{
	u32 at, len;

	for (at = 0; at < job->span.len; at += len) {
		void *local = rdg_span_map(&job->span, at);
		void *remote = rdg_span_map(region, at);

		len = PAGE_SIZE - max(offset_in_page(local), offset_in_page(remote));
		len = min(len, job->span.len - at);
		if (job->access == RDG_ACCESS_READ)
			memmove(local, remote, len);
		else if (job->access == RDG_ACCESS_WRITE)
			memmove(remote, local, len);
		else
			*(u64 *)local = rdg_atomic_run(region, job->swap, job->compare_add,
						       job->swap_with);
		kunmap_local(remote);
		kunmap_local(local);
	}
}

/* Returns whether @end had a job. A lease comes twice, to be registered and invalidated. */
static bool rdg_loop_do_job(struct rdg_loop_end *end, struct rdg_loop_end *other)
{
	struct rdg_job *job;

	spin_lock_bh(&end->loop->lock);
	job = list_first_entry_or_null(&end->jobs, struct rdg_job, node);
	if (job)
		list_del(&job->node);
	spin_unlock_bh(&end->loop->lock);
	if (!job)
		return false;

	if (!job->is_lease) {
		rdg_loop_operate(job, &other->registered[job->rkey]->span);
		job->events->posted(&end->link, job, false);
		job->events->done(&end->link, job);
	} else if (!end->registered[job->slot]) {
		end->registered[job->slot] = job;
		job->rkey = job->slot;
		job->events->posted(&end->link, job, false);
	} else {
		end->registered[job->slot] = NULL;
		job->events->done(&end->link, job);
	}
	return true;
}

static void rdg_loop_job_work(struct work_struct *work)
{
	struct rdg_loop *loop = container_of(work, struct rdg_loop, job_work);
	bool busy;

	do {
		busy = rdg_loop_do_job(&loop->ends[0], &loop->ends[1]);
		if (rdg_loop_do_job(&loop->ends[1], &loop->ends[0]))
			busy = true;
		cond_resched();
	} while (busy);
}

static void rdg_loop_queue(struct rdg_link *link, struct rdg_job *job)
{
	struct rdg_loop_end *end = rdg_loop_end(link);

	spin_lock(&end->loop->lock);
	list_add_tail(&job->node, &end->jobs);
	spin_unlock(&end->loop->lock);
	queue_work(rdg_peer_wq, &end->loop->job_work);
}

static enum rdg_reason rdg_loop_invalidate(struct rdg_link *link, struct rdg_job *job)
{
	rdg_loop_queue(link, job);
	return RDG_REASON_NONE;
}

static struct rdg_tx_frame *rdg_loop_frame(struct rdg_loop *loop, int i)
{
	return &loop->ends[i % 2].frames[i / 2];
}

static void rdg_loop_connect_work(struct work_struct *work)
{
	struct rdg_loop *loop = container_of(work, struct rdg_loop, connect_work);
	struct rdg_wire_hello reply;
	int i;

	for (i = 0; i < 2 * RDG_LOOP_FRAMES; i++) {
		void *stage = rdg_net_zalloc(loop->rn, RDG_STAGE_SIZE, GFP_KERNEL);

		if (!stage) {
			rdg_link_failed(&loop->ends[0].link, RDG_REASON_NO_MEMORY);
			return;
		}
		rdg_tx_frame_init(rdg_loop_frame(loop, i), stage);
	}

	rdg_link_events->request(&loop->ends[1].link, loop->rn, &loop->key,
				 &loop->hello, sizeof(loop->hello), &reply);
	rdg_link_events->replied(&loop->ends[0].link, &reply, sizeof(reply));
}

static void rdg_loop_close_work(struct work_struct *work)
{
	struct rdg_loop *loop = container_of(work, struct rdg_loop, close_work);
	int i;

	cancel_work_sync(&loop->connect_work);
	/* Once both peers have let go, nothing schedules the tasklet or a job. */
	for (i = 0; i < 2; i++)
		if (loop->ends[i].link.peer)
			rdg_link_failed(&loop->ends[i].link, RDG_REASON_DISCONNECTED);
	tasklet_kill(&loop->tasklet);
	cancel_work_sync(&loop->job_work);

	for (i = 0; i < 2 * RDG_LOOP_FRAMES; i++)
		kfree(rdg_loop_frame(loop, i)->stage);
	for (i = 0; i < 2; i++)
		rdg_link_events->release(&loop->ends[i].link);
	kfree(loop);
}

static void rdg_loop_connect(struct rdg_link *link, const struct rdg_wire_hello *hello)
{
	struct rdg_loop *loop = rdg_loop_end(link)->loop;

	loop->hello = *hello;
	queue_work(rdg_push_wq, &loop->connect_work);
}

static void rdg_loop_close(struct rdg_link *link)
{
	struct rdg_loop *loop = rdg_loop_end(link)->loop;

	if (!atomic_xchg(&loop->closed, 1))
		queue_work(rdg_push_wq, &loop->close_work);
}

static const struct rdg_link_ops rdg_loop_ops = {
	.connect	= rdg_loop_connect,
	.get_frame	= rdg_loop_get_frame,
	.send		= rdg_loop_send,
	.reg		= rdg_loop_queue,
	.transfer	= rdg_loop_queue,
	.invalidate	= rdg_loop_invalidate,
	.close		= rdg_loop_close,
};

static struct rdg_link *rdg_loop_create(struct rdg_net *rn, const struct rdg_peer_key *key)
{
	struct rdg_loop *loop = rdg_net_zalloc(rn, sizeof(*loop), GFP_ATOMIC);
	int i;

	if (!loop)
		return NULL;

	for (i = 0; i < 2; i++) {
		loop->ends[i].loop = loop;
		rdg_link_init(&loop->ends[i].link, RDG_TRANSPORT_LOOP, &rdg_loop_ops,
			      RDG_STAGE_SIZE);
		/*
		 * With one vector a frame is all in its stage, ready to be read.
		 * It then holds no pins, and needs no rdg_tx_frame_done().
		 */
		loop->ends[i].link.max_vecs = 1;
		loop->ends[i].link.other_end = &loop->ends[!i].link;
		loop->ends[i].link.access = RDG_ACCESS_ALL;
		INIT_LIST_HEAD(&loop->ends[i].jobs);
	}
	loop->rn = rn;
	loop->key.local = key->remote;
	loop->key.remote = key->local;
	loop->key.mirror = rdg_key_is_self(key) && !key->mirror;
	tasklet_setup(&loop->tasklet, rdg_loop_run);
	INIT_WORK(&loop->connect_work, rdg_loop_connect_work);
	INIT_WORK(&loop->close_work, rdg_loop_close_work);
	INIT_WORK(&loop->job_work, rdg_loop_job_work);
	spin_lock_init(&loop->lock);
	return &loop->ends[0].link;
}

const struct rdg_transport rdg_loop_transport = {
	.create_link	= rdg_loop_create,
};
