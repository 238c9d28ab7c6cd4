// SPDX-License-Identifier: GPL-2.0
/* A link's frames, and writing its queue of PDUs to the socket. */

#include "core/compat.h"
#include "internal.h"

/* A link keeps this many frames, so that it can go on when memory is short. */
#define RDG_TCP_FRAMES_MIN	2
/* When it has not run out of frames for so long, it sheds one with each that it sends. */
#define RDG_TCP_SHRINK_AFTER	HZ
/* Frames are written together up to this, so that TCP can make packets of its largest size. */
#define RDG_TCP_WRITE_MAX	SZ_256K

static struct rdg_tcp_frame *rdg_tcp_frame_of(struct rdg_tcp_pdu *pdu)
{
	return container_of(pdu, struct rdg_tcp_frame, pdu);
}

static struct rdg_tcp_frame *rdg_tcp_frame_alloc(struct rdg_tcp_link *tl, gfp_t gfp)
{
	struct rdg_tcp_frame *tf = rdg_net_zalloc(tl->rn, sizeof(*tf), gfp | __GFP_NOWARN);
	void *stage = rdg_net_zalloc(tl->rn, RDG_STAGE_SIZE, gfp | __GFP_NOWARN);

	if (!tf || !stage) {
		kfree(tf);
		kfree(stage);
		return NULL;
	}
	rdg_tx_frame_init(&tf->frame, stage);
	list_add(&tf->pdu.node, &tl->free_frames);
	tl->nr_frames++;
	rdg_count(tl->rn, tx_buffers);
	return tf;
}

static void rdg_tcp_frame_free(struct rdg_tcp_link *tl, struct rdg_tcp_frame *tf)
{
	list_del(&tf->pdu.node);
	kfree(tf->frame.stage);
	kfree(tf);
	tl->nr_frames--;
	rdg_uncount(tl->rn, tx_buffers);
}

/* The frame stays on the free list until the send, which follows under the peer's lock. */
struct rdg_tx_frame *rdg_tcp_get_frame(struct rdg_link *link)
{
	struct rdg_tcp_link *tl = rdg_tcp_link(link);
	struct rdg_tcp_frame *tf;

	spin_lock(&tl->lock);
	tf = list_first_entry_or_null(&tl->free_frames, struct rdg_tcp_frame, pdu.node);
	if (!tf || list_is_singular(&tl->free_frames))
		tl->frames_needed = jiffies;
	else if (tl->nr_frames > RDG_TCP_FRAMES_MIN &&
		 time_is_before_jiffies(tl->frames_needed + RDG_TCP_SHRINK_AFTER))
		rdg_tcp_frame_free(tl, list_next_entry(tf, pdu.node));
	if (!tf && tl->nr_frames < rdg_cfg(tl->rn, tx_ring))
		tf = rdg_tcp_frame_alloc(tl, GFP_ATOMIC);
	spin_unlock(&tl->lock);
	return tf ? &tf->frame : NULL;
}

/* Undo rdg_tcp_send(). */
static void rdg_tcp_frame_unref(struct rdg_tx_frame *frame)
{
	u32 i;

	for (i = 0; i < frame->nr_vecs; i++)
		if (frame->vecs[i].bv_page != frame->stage_page)
			put_page(frame->vecs[i].bv_page);
	rdg_tx_frame_done(frame);
}

static void rdg_tcp_frame_written(struct rdg_tcp_link *tl, struct rdg_tcp_frame *tf)
{
	bool has_data = tf->frame.has_data;
	u32 len = tf->frame.len;
	bool late;

	rdg_tcp_frame_unref(&tf->frame);
	spin_lock_bh(&tl->lock);
	late = rdg_tcp_late_add(tl, &tf->frame);
	list_move(&tf->pdu.node, &tl->free_frames);
	spin_unlock_bh(&tl->lock);
	if (!late)
		rdg_link_events->sent(&tl->link, len, has_data);
}

/* @data is a part of an object from kmalloc(). */
static struct bio_vec rdg_bvec_of(void *data, u32 len)
{
	return (struct bio_vec) { virt_to_page(data), len, offset_in_page(data) };
}

/* List the body of @pdu in @vecs. Returns how many that took. */
static u32 rdg_tcp_body(struct rdg_tcp_link *tl, struct rdg_tcp_pdu *pdu, struct bio_vec *vecs)
{
	u32 len = be32_to_cpu(pdu->header.length);
	const struct rdg_tx_frame *frame;

	switch (pdu->header.type) {
	case RDG_PDU_REQUEST:
		*vecs = rdg_bvec_of(&tl->greeting, len);
		return 1;
	case RDG_PDU_REPLY:
		*vecs = rdg_bvec_of(&tl->greeting.hello, len);
		return 1;
	case RDG_PDU_FRAME:
		frame = &rdg_tcp_frame_of(pdu)->frame;
		memcpy(vecs, frame->vecs, frame->nr_vecs * sizeof(*vecs));
		return frame->nr_vecs;
	case RDG_PDU_READ:
		return 0;
	default:
		if (pdu->job->access != RDG_ACCESS_ATOMIC)
			return rdg_span_bvecs(&pdu->job->span, vecs);
		*vecs = rdg_bvec_of(pdu->values, len);
		return 1;
	}
}

static u32 rdg_tcp_pdu_size(const struct rdg_tcp_pdu *pdu)
{
	return sizeof(pdu->header) + be32_to_cpu(pdu->header.length);
}

/* Add @pdu to what @iter has of tl->vecs. */
static void rdg_tcp_append(struct rdg_tcp_link *tl, struct iov_iter *iter, struct rdg_tcp_pdu *pdu)
{
	u32 count = iter->nr_segs;

	tl->vecs[count++] = rdg_bvec_of(&pdu->header, sizeof(pdu->header));
	count += rdg_tcp_body(tl, pdu, tl->vecs + count);
	iov_iter_bvec(iter, ITER_SOURCE, tl->vecs, count,
		      iov_iter_count(iter) + rdg_tcp_pdu_size(pdu));
}

/*
 * Write what the socket takes of @pdu without sleeping, unless it is busy. Sleeping is ruled out
 * even where it could be done: a process that is then not scheduled would stall everybody's link.
 * Returns how much that was. Any failure is left for the push operation to meet again.
 */
static u32 rdg_tcp_write_now(struct rdg_tcp_link *tl, struct rdg_tcp_pdu *pdu)
{
	struct msghdr msg = { .msg_flags = MSG_DONTWAIT | MSG_NOSIGNAL };
	struct socket *sock = tl->ts.sock;
	struct sock *sk = sock->sk;
	gfp_t allocation;
	int ret = 0;

	lockdep_assert_held(&tl->lock);

	/* The socket's lock is outside the peer's, so we may only try it. */
	if (!spin_trylock(&sk->sk_lock.slock))
		return 0;
	if (!sock_owned_by_user_nocheck(sk) && !tl->reading && !READ_ONCE(sk->sk_err)) {
		allocation = sk->sk_allocation;
		rdg_sock_set_allocation(sk, GFP_ATOMIC | __GFP_NOWARN);
		rdg_tcp_append(tl, &msg.msg_iter, pdu);
		ret = max(sock->ops->sendmsg_locked(sk, &msg, msg_data_left(&msg)), 0);
		rdg_sock_set_allocation(sk, allocation);
		WRITE_ONCE(tl->written, tl->written + ret);
	}
	spin_unlock(&sk->sk_lock.slock);
	return ret;
}

enum rdg_reason rdg_tcp_send(struct rdg_link *link, struct rdg_tx_frame *frame, bool *done)
{
	struct rdg_tcp_frame *tf = container_of(frame, struct rdg_tcp_frame, frame);
	struct rdg_tcp_link *tl = rdg_tcp_link(link);
	u32 i;

	tf->pdu.header = rdg_pdu_header(RDG_PDU_FRAME, 0, frame->len);
	spin_lock(&tl->lock);
	if (frame->lone && list_empty(&tl->queue)) {
		tl->begun = rdg_tcp_write_now(tl, &tf->pdu);
		*done = tl->begun == rdg_tcp_pdu_size(&tf->pdu);
	}
	if (*done) {
		tl->begun = 0;
	} else {
		for (i = 0; i < frame->nr_vecs; i++)
			if (frame->vecs[i].bv_page != frame->stage_page)
				get_page(frame->vecs[i].bv_page);
		list_move_tail(&tf->pdu.node, &tl->queue);
	}
	spin_unlock(&tl->lock);
	return RDG_REASON_NONE;
}

static void rdg_tcp_written(struct rdg_tcp_link *tl, struct rdg_tcp_pdu *pdu)
{
	struct rdg_job *job = pdu->job;

	if (pdu->header.type == RDG_PDU_FRAME) {
		rdg_tcp_frame_written(tl, rdg_tcp_frame_of(pdu));
		return;
	}
	spin_lock_bh(&tl->lock);
	list_del_init(&pdu->node);
	spin_unlock_bh(&tl->lock);
	if (job && !job->is_lease)
		rdg_tcp_transfer_written(tl, job);
}

static bool rdg_tcp_may_append(const struct rdg_tcp_link *tl, const struct iov_iter *iter,
			       struct rdg_tcp_pdu *pdu)
{
	return pdu->header.type == RDG_PDU_FRAME && iov_iter_count(iter) < RDG_TCP_WRITE_MAX &&
	       iter->nr_segs + 1 + rdg_tcp_frame_of(pdu)->frame.nr_vecs <= ARRAY_SIZE(tl->vecs);
}

/* Give @msg the rest of the first PDU, and the frames behind that. Returns that PDU, or NULL. */
static struct rdg_tcp_pdu *rdg_tcp_next_write(struct rdg_tcp_link *tl, struct msghdr *msg)
{
	struct rdg_tcp_pdu *pdu, *first = NULL;

	spin_lock_bh(&tl->lock);
	list_for_each_entry(pdu, &tl->queue, node) {
		if (first && !rdg_tcp_may_append(tl, &msg->msg_iter, pdu)) {
			msg->msg_flags |= MSG_MORE;
			break;
		}
		rdg_tcp_append(tl, &msg->msg_iter, pdu);
		first = first ?: pdu;
	}
	spin_unlock_bh(&tl->lock);
	if (first)
		iov_iter_advance(&msg->msg_iter, tl->begun);
	return first;
}

/* Write some of the queue. Returns 0; -EAGAIN if it is empty, or there is no room; or an error. */
int rdg_tcp_write(struct rdg_tcp_link *tl)
{
	struct msghdr msg = { .msg_flags = MSG_DONTWAIT | MSG_NOSIGNAL };
	struct rdg_tcp_pdu *next, *pdu = rdg_tcp_next_write(tl, &msg);
	int ret;

	ret = pdu ? sock_sendmsg(tl->ts.sock, &msg) : -EAGAIN;
	if (ret < 0)
		return ret;
	WRITE_ONCE(tl->written, tl->written + ret);

	/* Once the queue is empty, tl->begun is no longer ours. */
	for (tl->begun += ret; pdu && tl->begun >= rdg_tcp_pdu_size(pdu); pdu = next) {
		tl->begun -= rdg_tcp_pdu_size(pdu);
		next = tl->begun ? list_next_entry(pdu, node) : NULL;
		rdg_tcp_written(tl, pdu);
	}
	return 0;
}

/* The protocol asks for no frame before the socket is being read, so this needs no lock. */
int rdg_tcp_tx_start(struct rdg_tcp_link *tl)
{
	while (tl->nr_frames < RDG_TCP_FRAMES_MIN)
		if (!rdg_tcp_frame_alloc(tl, GFP_KERNEL))
			return -ENOMEM;
	return 0;
}

/* The link is closed, and no longer pushes. */
void rdg_tcp_tx_stop(struct rdg_tcp_link *tl)
{
	struct rdg_tcp_pdu *pdu, *next;

	list_for_each_entry_safe(pdu, next, &tl->queue, node) {
		if (pdu->header.type != RDG_PDU_FRAME)
			continue;
		rdg_tcp_frame_unref(&rdg_tcp_frame_of(pdu)->frame);
		rdg_tcp_frame_free(tl, rdg_tcp_frame_of(pdu));
	}
	list_for_each_entry_safe(pdu, next, &tl->free_frames, node)
		rdg_tcp_frame_free(tl, rdg_tcp_frame_of(pdu));
}
