// SPDX-License-Identifier: GPL-2.0
/* A link's frames, and writing its queue of PDUs to the socket. */

#include "core/compat.h"
#include "internal.h"

/* A link keeps this many frames, so that it can go on when memory is short. */
#define RDG_TCP_FRAMES_MIN	2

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

	rdg_tcp_frame_unref(&tf->frame);
	spin_lock_bh(&tl->lock);
	if (tl->nr_frames > RDG_TCP_FRAMES_MIN)
		rdg_tcp_frame_free(tl, tf);
	else
		list_move_tail(&tf->pdu.node, &tl->free_frames);
	spin_unlock_bh(&tl->lock);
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

/* Point tl->msg at what is left of @pdu. */
static void rdg_tcp_begin(struct rdg_tcp_link *tl, struct rdg_tcp_pdu *pdu)
{
	u32 count = 1 + rdg_tcp_body(tl, pdu, tl->vecs + 1);

	tl->vecs[0] = rdg_bvec_of(&pdu->header, sizeof(pdu->header));
	iov_iter_bvec(&tl->msg.msg_iter, ITER_SOURCE, tl->vecs, count,
		      sizeof(pdu->header) + be32_to_cpu(pdu->header.length));
	tl->sending = pdu;
}

/*
 * Write what the socket takes of @pdu without sleeping, unless it is busy. Sleeping is ruled out
 * even where it could be done: a process that is then not scheduled would stall everybody's link.
 * Any failure is left for the push operation to meet again.
 */
static void rdg_tcp_write_now(struct rdg_tcp_link *tl, struct rdg_tcp_pdu *pdu)
{
	struct socket *sock = tl->ts.sock;
	struct sock *sk = sock->sk;
	gfp_t allocation;
	int ret;

	lockdep_assert_held(&tl->lock);

	/* The socket's lock is outside the peer's, so we may only try it. */
	if (!spin_trylock(&sk->sk_lock.slock))
		return;
	if (!sock_owned_by_user_nocheck(sk) && !tl->reading && !READ_ONCE(sk->sk_err)) {
		allocation = sk->sk_allocation;
		rdg_sock_set_allocation(sk, GFP_ATOMIC | __GFP_NOWARN);
		rdg_tcp_begin(tl, pdu);
		tl->msg.msg_flags = MSG_DONTWAIT | MSG_NOSIGNAL;
		ret = sock->ops->sendmsg_locked(sk, &tl->msg, msg_data_left(&tl->msg));
		rdg_sock_set_allocation(sk, allocation);
		if (ret > 0)
			WRITE_ONCE(tl->written, tl->written + ret);
	}
	spin_unlock(&sk->sk_lock.slock);
}

enum rdg_reason rdg_tcp_send(struct rdg_link *link, struct rdg_tx_frame *frame, bool *done)
{
	struct rdg_tcp_frame *tf = container_of(frame, struct rdg_tcp_frame, frame);
	struct rdg_tcp_link *tl = rdg_tcp_link(link);
	u32 i;

	tf->pdu.header = rdg_pdu_header(RDG_PDU_FRAME, 0, frame->len);
	spin_lock(&tl->lock);
	if (frame->lone && list_empty(&tl->queue)) {
		rdg_tcp_write_now(tl, &tf->pdu);
		*done = tl->sending && !msg_data_left(&tl->msg);
	}
	if (*done) {
		tl->sending = NULL;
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

	tl->sending = NULL;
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

/* Write some of the first PDU. Returns 0; -EAGAIN if there is none, or no room; or an error. */
int rdg_tcp_write(struct rdg_tcp_link *tl)
{
	struct rdg_tcp_pdu *pdu;
	bool more;
	int ret;

	spin_lock_bh(&tl->lock);
	pdu = list_first_entry_or_null(&tl->queue, struct rdg_tcp_pdu, node);
	more = !list_is_singular(&tl->queue);
	spin_unlock_bh(&tl->lock);
	if (!pdu)
		return -EAGAIN;

	if (!tl->sending)
		rdg_tcp_begin(tl, pdu);
	tl->msg.msg_flags = MSG_DONTWAIT | MSG_NOSIGNAL | (more ? MSG_MORE : 0);
	ret = sock_sendmsg(tl->ts.sock, &tl->msg);
	if (ret < 0)
		return ret;
	WRITE_ONCE(tl->written, tl->written + ret);
	if (!msg_data_left(&tl->msg))
		rdg_tcp_written(tl, pdu);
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
