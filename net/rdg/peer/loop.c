// SPDX-License-Identifier: GPL-2.0
/*
 * The link between two addresses of this node. It needs no device, and local
 * datagrams keep every promise because they run the same protocol over it.
 *
 * Frames cross in a tasklet, which runs as soon as the sender drops its peer's
 * lock; so the receiver's lock is never taken inside the sender's.
 */

#include <linux/interrupt.h>

#include "peer.h"

/* Frames in flight each way. */
#define RDG_LOOP_FRAMES		2
/* Frames that one run of the tasklet may carry each way. */
#define RDG_LOOP_BUDGET		16

struct rdg_loop_end {
	struct rdg_link		link;
	struct rdg_loop		*loop;
	struct rdg_frame	frames[RDG_LOOP_FRAMES];
	unsigned int		head;	/* moved under the peer's lock */
	unsigned int		tail;	/* moved by the tasklet */
};

struct rdg_loop {
	struct rdg_loop_end	ends[2];	/* the connector's, the acceptor's */
	struct rdg_net		*rn;
	struct rdg_peer_key	key;		/* the acceptor's */
	struct rdg_wire_hello	hello;
	struct tasklet_struct	tasklet;
	struct work_struct	connect_work;
	struct work_struct	close_work;
	atomic_t		closed;
};

static struct rdg_loop_end *rdg_loop_end(struct rdg_link *link)
{
	return container_of(link, struct rdg_loop_end, link);
}

static bool rdg_loop_carry(struct rdg_loop_end *from, struct rdg_loop_end *to)
{
	struct rdg_frame *frame = &from->frames[from->tail % RDG_LOOP_FRAMES];
	struct rdg_arrival arrival = {};
	bool has_data;

	/* Pairs with rdg_loop_send(). */
	if (smp_load_acquire(&from->head) == from->tail)
		return false;

	arrival.page = frame->stage;
	arrival.len = frame->len;
	has_data = frame->has_data;
	rdg_link_receive(&to->link, &arrival);
	/* Pairs with rdg_loop_get_frame(). */
	smp_store_release(&from->tail, from->tail + 1);
	rdg_link_posted(&to->link, 1);
	rdg_link_sent(&from->link, arrival.len, has_data);
	return true;
}

static void rdg_loop_run(struct tasklet_struct *tasklet)
{
	struct rdg_loop *loop = from_tasklet(loop, tasklet, tasklet);
	int budget = RDG_LOOP_BUDGET;
	bool busy;

	/* Whatever this leaves was sent meanwhile, which scheduled us again. */
	do {
		busy = rdg_loop_carry(&loop->ends[0], &loop->ends[1]);
		busy |= rdg_loop_carry(&loop->ends[1], &loop->ends[0]);
	} while (busy && --budget);
}

static struct rdg_frame *rdg_loop_get_frame(struct rdg_link *link)
{
	struct rdg_loop_end *end = rdg_loop_end(link);

	/* Pairs with rdg_loop_carry(). */
	if (end->head - smp_load_acquire(&end->tail) == RDG_LOOP_FRAMES)
		return NULL;
	return &end->frames[end->head % RDG_LOOP_FRAMES];
}

static enum rdg_reason rdg_loop_send(struct rdg_link *link, struct rdg_frame *frame)
{
	struct rdg_loop_end *end = rdg_loop_end(link);

	/* Pairs with rdg_loop_carry(). */
	smp_store_release(&end->head, end->head + 1);
	tasklet_schedule(&end->loop->tasklet);
	return RDG_REASON_NONE;
}

#define rdg_loop_frame(loop, i)	(&(loop)->ends[(i) % 2].frames[(i) / 2])

static void rdg_loop_connect_work(struct work_struct *work)
{
	struct rdg_loop *loop = container_of(work, struct rdg_loop, connect_work);
	struct rdg_wire_hello reply;
	int i;

	for (i = 0; i < 2 * RDG_LOOP_FRAMES; i++) {
		struct page *page = alloc_pages(GFP_KERNEL | __GFP_COMP, get_order(RDG_STAGE_SIZE));

		if (!page) {
			rdg_link_failed(&loop->ends[0].link, RDG_REASON_NO_MEMORY);
			return;
		}
		rdg_loop_frame(loop, i)->stage = page;
	}

	rdg_link_request(&loop->ends[1].link, loop->rn, &loop->key,
			 &loop->hello, sizeof(loop->hello), &reply);
	rdg_link_replied(&loop->ends[0].link, &reply, sizeof(reply));
}

static void rdg_loop_close_work(struct work_struct *work)
{
	struct rdg_loop *loop = container_of(work, struct rdg_loop, close_work);
	int i;

	cancel_work_sync(&loop->connect_work);
	/* Once both peers have let go, nothing schedules the tasklet. */
	for (i = 0; i < 2; i++)
		if (loop->ends[i].link.peer)
			rdg_link_failed(&loop->ends[i].link, RDG_REASON_DISCONNECTED);
	tasklet_kill(&loop->tasklet);

	for (i = 0; i < 2 * RDG_LOOP_FRAMES; i++)
		if (rdg_loop_frame(loop, i)->stage)
			put_page(rdg_loop_frame(loop, i)->stage);
	for (i = 0; i < 2; i++)
		rdg_link_release(&loop->ends[i].link);
	kfree(loop);
}

static void rdg_loop_connect(struct rdg_link *link, const struct rdg_wire_hello *hello)
{
	struct rdg_loop *loop = rdg_loop_end(link)->loop;

	loop->hello = *hello;
	queue_work(rdg_link_wq, &loop->connect_work);
}

static void rdg_loop_close(struct rdg_link *link)
{
	struct rdg_loop *loop = rdg_loop_end(link)->loop;

	if (!atomic_xchg(&loop->closed, 1))
		queue_work(rdg_link_wq, &loop->close_work);
}

static const struct rdg_link_ops rdg_loop_ops = {
	.connect	= rdg_loop_connect,
	.get_frame	= rdg_loop_get_frame,
	.send		= rdg_loop_send,
	.close		= rdg_loop_close,
};

struct rdg_link *rdg_loop_create(struct rdg_net *rn, const struct rdg_peer_key *key)
{
	struct rdg_loop *loop = kzalloc(sizeof(*loop), GFP_ATOMIC);
	int i;

	if (!loop)
		return NULL;

	for (i = 0; i < 2; i++) {
		loop->ends[i].loop = loop;
		loop->ends[i].link.ops = &rdg_loop_ops;
		loop->ends[i].link.frame_size = RDG_STAGE_SIZE;
		/* With one vector a frame is all in its stage, ready to be read. */
		loop->ends[i].link.max_vecs = 1;
	}
	loop->rn = rn;
	loop->key.local = key->remote;
	loop->key.remote = key->local;
	loop->key.mirror = !rdg_addr_cmp(&key->local, &key->remote) && !key->mirror;
	tasklet_setup(&loop->tasklet, rdg_loop_run);
	INIT_WORK(&loop->connect_work, rdg_loop_connect_work);
	INIT_WORK(&loop->close_work, rdg_loop_close_work);
	return &loop->ends[0].link;
}
