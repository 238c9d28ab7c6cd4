// SPDX-License-Identifier: GPL-2.0
/* Turning the payload of a received record into an skb. */

#include "internal.h"

/* Longer payloads go in single pages, which atomic allocations can count on. */
#define RDG_LINEAR_MAX		SKB_WITH_OVERHEAD(SZ_4K)
#define RDG_RX_GFP		(GFP_ATOMIC | __GFP_NOWARN)

/* Share the page that the payload came in, where that saves more than it wastes. */
static bool rdg_payload_may_stay(const struct rdg_rx_frame *rx, const void *data, u32 len)
{
	return data && rx->may_keep && len >= page_size(virt_to_head_page(data)) / 2;
}

static struct sk_buff *rdg_payload_share(struct rdg_rx_frame *rx, void *data, u32 len, u32 headroom)
{
	struct sk_buff *skb = alloc_skb(headroom, RDG_RX_GFP);
	struct page *page = virt_to_head_page(data);

	if (!skb)
		return NULL;
	skb_reserve(skb, headroom);
	get_page(page);
	skb_add_rx_frag(skb, 0, page, data - page_address(page), len, page_size(page));
	rx->kept = true;
	return skb;
}

static struct sk_buff *rdg_payload_alloc(u32 len, u32 headroom)
{
	bool linear = headroom + len <= RDG_LINEAR_MAX;
	struct sk_buff *skb;
	int err;

	if (linear)
		skb = alloc_skb(headroom + len, RDG_RX_GFP);
	else
		skb = alloc_skb_with_frags(headroom, len, 0, &err, RDG_RX_GFP);
	if (!skb)
		return NULL;
	skb_reserve(skb, headroom);
	if (linear) {
		__skb_put(skb, len);
	} else {
		skb->len = len;
		skb->data_len = len;
	}
	return skb;
}

static struct sk_buff *rdg_payload_copy(const struct rdg_rx_frame *rx, const void *data, u32 len,
					u32 headroom)
{
	struct sk_buff *skb = rdg_payload_alloc(len, headroom);
	struct iov_iter iter;

	if (!skb || !len)
		return skb;
	if (likely(data)) {
		skb_store_bits(skb, 0, data, len);
	} else {
		iter = rx->iter;
		WARN_ON_ONCE(skb_copy_datagram_from_iter(skb, 0, &iter, len));
	}
	return skb;
}

/* Make an skb of the record's payload, which @rx has reached. A cookie goes in its headroom. */
struct sk_buff *rdg_payload_skb(const struct rdg_record *rec, struct rdg_rx_frame *rx)
{
	u32 headroom = rec->flags & RDG_DATA_DEST ? sizeof(rec->data.cookie) : 0;
	/* After an empty payload the frame may have no piece left to look at. */
	void *data = rec->len ? rdg_rx_frame_contiguous(rx, rec->len) : NULL;
	struct sk_buff *skb;

	if (headroom + rec->len > RDG_LINEAR_MAX && rdg_payload_may_stay(rx, data, rec->len))
		skb = rdg_payload_share(rx, data, rec->len, headroom);
	else
		skb = rdg_payload_copy(rx, data, rec->len, headroom);
	if (skb && headroom)
		*rdg_skb_cookie(skb) = rec->data.cookie;
	return skb;
}
