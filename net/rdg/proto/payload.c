// SPDX-License-Identifier: GPL-2.0
/* Copying out of a received frame, which may lie in pieces: its headers, and its payloads. */

#include "internal.h"

static void rdg_rx_frame_iter(const struct rdg_rx_frame *rx, struct iov_iter *iter)
{
	iov_iter_kvec(iter, ITER_SOURCE, rx->pieces, rx->nr_pieces, rx->offset + rx->len);
	iov_iter_advance(iter, rx->offset);
}

/* Copy the frame's next @len bytes, without moving on. */
void rdg_rx_frame_gather(const struct rdg_rx_frame *rx, void *to, u32 len)
{
	struct iov_iter iter;

	rdg_rx_frame_iter(rx, &iter);
	/* The usercopy check of copy_from_iter() may take a lock that softirq must not take. */
	WARN_ON_ONCE(_copy_from_iter(to, len, &iter) != len);
}

/**
 * rdg_rx_frame_to_span() - copy a record's payload into pinned memory
 * @rx: the frame, which has reached the payload, and stays there
 * @span: the memory
 * @at: where in that the payload belongs
 * @len: its length
 *
 * Context: Any context.
 */
void rdg_rx_frame_to_span(const struct rdg_rx_frame *rx, const struct rdg_span *span, u32 at,
			  u32 len)
{
	struct iov_iter iter;
	u32 part;

	rdg_rx_frame_iter(rx, &iter);
	for (; len; at += part, len -= part) {
		void *to = rdg_span_map(span, at);

		part = min_t(u32, len, PAGE_SIZE - offset_in_page(to));
		WARN_ON_ONCE(_copy_from_iter(to, part, &iter) != part);
		kunmap_local(to);
		flush_dcache_page(span->pages[(span->offset + at) / PAGE_SIZE]);
	}
}

/* Share the page that the payload came in, where that saves more than it wastes. */
static bool rdg_payload_may_stay(const struct rdg_rx_frame *rx, const void *data, u32 len)
{
	return len >= rx->keep_size / 2 && rx->keep_size && data;
}

static struct sk_buff *rdg_payload_share(struct rdg_rx_frame *rx, void *data, u32 len, u32 headroom,
					 gfp_t gfp)
{
	struct sk_buff *skb = alloc_skb(headroom, gfp);
	struct page *page = virt_to_head_page(data);

	if (!skb)
		return NULL;
	skb_reserve(skb, headroom);
	get_page(page);
	skb_add_rx_frag(skb, 0, page, data - page_address(page), len, rx->keep_size);
	rx->kept = true;
	return skb;
}

static struct sk_buff *rdg_payload_linear(const struct rdg_rx_frame *rx, const void *data, u32 len,
					  u32 headroom, gfp_t gfp)
{
	struct sk_buff *skb = alloc_skb(headroom + len, gfp);

	if (!skb)
		return NULL;
	skb_reserve(skb, headroom);
	if (likely(data))
		__skb_put_data(skb, data, len);
	else
		rdg_rx_frame_gather(rx, __skb_put(skb, len), len);
	return skb;
}

static struct sk_buff *rdg_payload_paged(const struct rdg_rx_frame *rx, const void *data, u32 len,
					 u32 headroom, gfp_t gfp)
{
	struct iov_iter iter;
	struct sk_buff *skb;
	int err;

	skb = alloc_skb_with_frags(headroom, len, 0, &err, gfp);
	if (!skb)
		return NULL;
	skb_reserve(skb, headroom);
	skb->len = len;
	skb->data_len = len;
	if (likely(data)) {
		skb_store_bits(skb, 0, data, len);
	} else {
		rdg_rx_frame_iter(rx, &iter);
		WARN_ON_ONCE(skb_copy_datagram_from_iter(skb, 0, &iter, len));
	}
	return skb;
}

/* Make an skb of the record's payload, which @rx has reached. A cookie goes in its headroom. */
struct sk_buff *rdg_payload_skb(const struct rdg_record *rec, struct rdg_rx_frame *rx, gfp_t gfp)
{
	u32 headroom = rec->flags & RDG_DATA_DEST ? sizeof(rec->data.cookie) : 0;
	void *data = rdg_rx_frame_contiguous(rx, rec->len);
	struct sk_buff *skb;

	if (rdg_payload_may_stay(rx, data, rec->len))
		skb = rdg_payload_share(rx, data, rec->len, headroom, gfp);
	else if (headroom + rec->len <= RDG_SKB_LINEAR_MAX)
		skb = rdg_payload_linear(rx, data, rec->len, headroom, gfp);
	else
		skb = rdg_payload_paged(rx, data, rec->len, headroom, gfp);
	if (skb && headroom)
		*rdg_skb_cookie(skb) = rec->data.cookie;
	return skb;
}
