// SPDX-License-Identifier: GPL-2.0
/* The memory of an outgoing datagram. */

#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/uio.h>

#include "peer.h"

/* Large pieces let a frame do with few SGEs, but are not worth reclaim. */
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

static struct rdg_msg *rdg_msg_alloc(u32 len, gfp_t gfp)
{
	struct rdg_msg *msg;
	size_t size;

	size = len <= RDG_MSG_SMALL ? struct_size(msg, data, len) :
				      struct_size(msg, vecs, DIV_ROUND_UP(len, PAGE_SIZE));
	msg = kmalloc(size, gfp);
	if (!msg)
		return NULL;

	INIT_LIST_HEAD(&msg->num.node);
	msg->num.type = RDG_REC_DATA;
	msg->report = NULL;
	msg->len = len;
	msg->truesize = roundup_pow_of_two(size);
	msg->nr_vecs = 0;
	if (rdg_msg_is_small(msg))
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
		msg->truesize += page_size(page);
		msg->nr_vecs++;
	}
	return msg;
}

/* On failure @iter is as it was. */
struct rdg_msg *rdg_msg_from_iter(struct iov_iter *iter, u32 len)
{
	struct rdg_msg *msg = rdg_msg_alloc(len, GFP_KERNEL);
	size_t done = 0;
	unsigned int i;

	if (!msg)
		return ERR_PTR(-ENOMEM);

	if (rdg_msg_is_small(msg))
		done = copy_from_iter(msg->data, len, iter);
	for (i = 0; i < msg->nr_vecs; i++) {
		struct bio_vec *vec = &msg->vecs[i];

		if (!copy_from_iter_full(bvec_virt(vec), vec->bv_len, iter))
			break;
		done += vec->bv_len;
	}
	if (done == len)
		return msg;

	iov_iter_revert(iter, done);
	rdg_msg_free(msg);
	return ERR_PTR(-EFAULT);
}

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

/* @msg takes @report over, so that reporting its fate needs no memory. */
void rdg_msg_set_report(struct rdg_msg *msg, struct rdg_notice *report)
{
	msg->report = report;
	msg->truesize += sizeof(*report);
}

/* Frames in flight hold their own references to the pages. */
void rdg_msg_drop_pages(struct rdg_msg *msg)
{
	while (msg->nr_vecs)
		put_page(msg->vecs[--msg->nr_vecs].bv_page);
}

void rdg_msg_free(struct rdg_msg *msg)
{
	rdg_msg_drop_pages(msg);
	kfree(msg->report);
	kfree(msg);
}
