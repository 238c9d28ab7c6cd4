// SPDX-License-Identifier: GPL-2.0
/* The memory of an outgoing datagram. */

#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/uio.h>

#include "internal.h"

/* With larger pieces a frame needs fewer vectors, but that is not worth reclaiming memory for. */
static struct page *rdg_alloc_piece(u32 want, gfp_t gfp)
{
	unsigned int order = min_t(unsigned int, ilog2(DIV_ROUND_UP(want, PAGE_SIZE)),
				   PAGE_ALLOC_COSTLY_ORDER);
	struct page *page = NULL;

	if (order)
		page = alloc_pages((gfp & ~__GFP_DIRECT_RECLAIM) | __GFP_COMP |
				   __GFP_NOWARN | __GFP_NOMEMALLOC, order);
	return page ?: alloc_page(gfp);
}

static struct rdg_msg *rdg_msg_alloc_head(u32 len, u32 vecs, gfp_t gfp)
{
	struct rdg_msg *msg;

	msg = kmalloc(len <= RDG_MSG_SMALL ? struct_size(msg, data, len) :
					     struct_size(msg, vecs, vecs), gfp);
	if (!msg)
		return NULL;
	memset(msg, 0, offsetof(struct rdg_msg, data));
	INIT_LIST_HEAD(&msg->num.node);
	msg->num.type = RDG_REC_DATA;
	msg->len = len;
	return msg;
}

/**
 * rdg_msg_alloc() - make a msg whose bytes are not yet filled in
 * @len: its length
 * @gfp: how to allocate
 *
 * Context: It sleeps if @gfp allows that.
 * Return: The msg, which the caller owns; or NULL.
 */
struct rdg_msg *rdg_msg_alloc(u32 len, gfp_t gfp)
{
	struct rdg_msg *msg = rdg_msg_alloc_head(len, DIV_ROUND_UP(len, PAGE_SIZE), gfp);

	if (!msg || rdg_msg_is_small(msg))
		return msg;

	while (len) {
		struct page *page = rdg_alloc_piece(len, gfp);
		struct bio_vec *vec = &msg->vecs[msg->nr_vecs];

		if (!page) {
			rdg_msg_free(msg);
			return NULL;
		}
		vec->bv_page = page;
		vec->bv_offset = 0;
		vec->bv_len = min_t(u32, len, page_size(page));
		len -= vec->bv_len;
		msg->nr_vecs++;
	}
	return msg;
}

/* Where pages are large, a datagram that would leave most of one empty shares the task's. */
static struct rdg_msg *rdg_msg_alloc_for_task(u32 len)
{
	struct page_frag *frag = &current->task_frag;
	const bool large_pages = PAGE_SIZE > SZ_4K;
	struct rdg_msg *msg;

	if (!large_pages || len <= RDG_MSG_SMALL || len > PAGE_SIZE / 2)
		return rdg_msg_alloc(len, GFP_KERNEL_ACCOUNT);

	msg = rdg_msg_alloc_head(len, 1, GFP_KERNEL_ACCOUNT);
	if (!msg || !skb_page_frag_refill(len, frag, GFP_KERNEL_ACCOUNT)) {
		kfree(msg);
		return NULL;
	}
	get_page(frag->page);
	msg->vecs[msg->nr_vecs++] = (struct bio_vec) {
		.bv_page = frag->page, .bv_len = len, .bv_offset = frag->offset,
	};
	frag->offset += len;
	return msg;
}

/**
 * rdg_msg_from_iter() - make a msg from a program's data
 * @iter: the data. On failure it is left as it was
 * @len: how much to copy
 * @headroom: bytes to leave free in front of that, at most a page
 *
 * Context: Process context. May sleep.
 * Return: The msg, which the caller owns; or -ENOMEM or -EFAULT.
 */
struct rdg_msg *rdg_msg_from_iter(struct iov_iter *iter, u32 len, u32 headroom)
{
	struct rdg_msg *msg = rdg_msg_alloc_for_task(headroom + len);
	size_t done = 0;
	unsigned int i;

	if (!msg)
		return ERR_PTR(-ENOMEM);

	if (rdg_msg_is_small(msg))
		done = copy_from_iter(msg->data + headroom, len, iter);
	for (i = 0; i < msg->nr_vecs; i++, headroom = 0) {
		struct bio_vec *vec = &msg->vecs[i];

		if (!copy_from_iter_full(bvec_virt(vec) + headroom, vec->bv_len - headroom, iter))
			break;
		done += vec->bv_len - headroom;
	}
	if (done == len)
		return msg;

	iov_iter_revert(iter, done);
	rdg_msg_free(msg);
	return ERR_PTR(-EFAULT);
}

/**
 * rdg_msg_from_skb() - make a msg with a copy of a received datagram
 * @skb: the datagram, which stays the caller's
 *
 * Context: Any context but hardirq.
 * Return: The msg, which the caller owns; or NULL.
 */
struct rdg_msg *rdg_msg_from_skb(const struct sk_buff *skb)
{
	struct rdg_msg *msg = rdg_msg_alloc(skb->len, GFP_ATOMIC | __GFP_NOWARN);
	unsigned int i, done = 0;

	if (!msg)
		return NULL;

	if (rdg_msg_is_small(msg))
		skb_copy_bits(skb, 0, msg->data, skb->len);
	for (i = 0; i < msg->nr_vecs; i++) {
		skb_copy_bits(skb, done, bvec_virt(&msg->vecs[i]), msg->vecs[i].bv_len);
		done += msg->vecs[i].bv_len;
	}
	return msg;
}

/**
 * rdg_msg_clone() - make a msg with the same bytes, in the same pages if it has any
 * @msg: the msg
 *
 * Context: Process context. May sleep.
 * Return: The clone, which the caller owns; or NULL.
 */
struct rdg_msg *rdg_msg_clone(const struct rdg_msg *msg)
{
	struct rdg_msg *clone = rdg_msg_alloc_head(msg->len, msg->nr_vecs, GFP_KERNEL);

	if (!clone)
		return NULL;
	if (rdg_msg_is_small(msg))
		memcpy(clone->data, msg->data, msg->len);
	for (; clone->nr_vecs < msg->nr_vecs; clone->nr_vecs++) {
		clone->vecs[clone->nr_vecs] = msg->vecs[clone->nr_vecs];
		get_page(clone->vecs[clone->nr_vecs].bv_page);
	}
	return clone;
}

/**
 * rdg_msg_head() - reach the first bytes of a msg that is not zero-copy
 * @msg: the msg
 *
 * Context: Any context.
 * Return: Their address. It covers the whole msg, or at least a page.
 */
void *rdg_msg_head(struct rdg_msg *msg)
{
	return rdg_msg_is_small(msg) ? msg->data : bvec_virt(msg->vecs);
}

/**
 * rdg_msg_read() - copy bytes out of a msg
 * @msg: the msg
 * @offset: where they begin
 * @to: receives them
 * @len: how many
 *
 * Context: Any context.
 */
void rdg_msg_read(const struct rdg_msg *msg, u32 offset, void *to, u32 len)
{
	struct iov_iter iter;

	if (rdg_msg_is_small(msg)) {
		memcpy(to, msg->data + offset, len);
		return;
	}
	iov_iter_bvec(&iter, ITER_SOURCE, msg->vecs, msg->nr_vecs, msg->len);
	iov_iter_advance(&iter, offset);
	WARN_ON_ONCE(!copy_from_iter_full(to, len, &iter));
}

/**
 * rdg_msg_to_skb() - make a received datagram of a large msg's pages
 * @msg: a msg from rdg_msg_alloc(), which stays the caller's
 *
 * Context: Process context. May sleep.
 * Return: The skb, which the caller owns; or NULL.
 */
struct sk_buff *rdg_msg_to_skb(const struct rdg_msg *msg)
{
	struct rdg_skb_chain chain = {};
	struct sk_buff *skb;
	unsigned int i = 0;

	while (i < msg->nr_vecs) {
		skb = alloc_skb(0, GFP_KERNEL);
		if (!skb) {
			kfree_skb(chain.head);
			return NULL;
		}
		for (; i < msg->nr_vecs && skb_shinfo(skb)->nr_frags < MAX_SKB_FRAGS; i++) {
			const struct bio_vec *vec = &msg->vecs[i];

			get_page(vec->bv_page);
			skb_add_rx_frag(skb, skb_shinfo(skb)->nr_frags, vec->bv_page,
					vec->bv_offset, vec->bv_len, page_size(vec->bv_page));
		}
		rdg_skb_chain_add(&chain, skb);
	}
	return chain.head;
}

/**
 * rdg_msg_from_pin() - make a large msg of a program's own pages
 * @pin: the pages. The caller then stores its reference in msg->pin
 *
 * Context: Process context. May sleep.
 * Return: The msg, which the caller owns; or -ENOMEM.
 */
struct rdg_msg *rdg_msg_from_pin(struct rdg_pin *pin)
{
	struct rdg_msg *msg = rdg_msg_alloc_head(pin->len, pin->nr_pages, GFP_KERNEL_ACCOUNT);
	unsigned int i;

	if (!msg)
		return ERR_PTR(-ENOMEM);

	msg->zerocopy = true;
	for (i = 0; i < pin->nr_spans; i++) {
		struct rdg_span rest = pin->spans[i];

		while (rest.len) {
			struct bio_vec *vec = &msg->vecs[msg->nr_vecs++];

			vec->bv_page = *rest.pages++;
			vec->bv_offset = rest.offset;
			vec->bv_len = min_t(u32, rest.len, PAGE_SIZE - rest.offset);
			get_page(vec->bv_page);
			rest.len -= vec->bv_len;
			rest.offset = 0;
		}
	}
	return msg;
}

/* This is safe while frames are in flight, as those hold their own references to the pages. */
void rdg_msg_drop_pages(struct rdg_msg *msg)
{
	while (msg->nr_vecs)
		put_page(msg->vecs[--msg->nr_vecs].bv_page);
}

/* The msg needs its pin no longer. That lasts while a device uses it. */
void rdg_msg_unpin(struct rdg_msg *msg)
{
	if (msg->zerocopy)
		rdg_msg_drop_pages(msg);
	msg->pin->settled = true;
	rdg_pin_recall(msg->pin);
	if (msg->zerocopy && refcount_read(&msg->pin->ref) > 1)
		rdg_link_recall_pins(msg->flow->peer);
	rdg_pin_put_now(msg->pin);
	msg->pin = NULL;
	kfree(msg->handler_data);
	msg->handler_data = NULL;
}

/**
 * rdg_msg_free() - free a msg that is in no send queue, with all that it holds
 * @msg: the msg
 *
 * Context: It sleeps if the msg has a pin, which only one that was never accepted has.
 */
void rdg_msg_free(struct rdg_msg *msg)
{
	rdg_msg_drop_pages(msg);
	if (msg->pin)
		rdg_pin_destroy(msg->pin);
	kfree(msg->handler_data);
	kfree(msg->report);
	kfree(msg->tag);
	kfree(msg);
}
