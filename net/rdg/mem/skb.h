/* SPDX-License-Identifier: GPL-2.0 */
/* Putting a received datagram together from its parts. */
#ifndef _RDG_MEM_SKB_H
#define _RDG_MEM_SKB_H

#include <linux/skbuff.h>

/*
 * Longer payloads go in single pages, which atomic allocations can count on. Where pages are
 * large, only a payload that fills about half of one is worth that.
 */
#define RDG_SKB_LINEAR_MAX	SKB_WITH_OVERHEAD(max_t(u32, SZ_4K, PAGE_SIZE / 2))

/* The parts after the first are on its frag_list, so @head is the whole datagram so far. */
struct rdg_skb_chain {
	struct sk_buff	*head;
	struct sk_buff	*tail;
};

static inline void rdg_skb_chain_add(struct rdg_skb_chain *chain, struct sk_buff *skb)
{
	struct sk_buff *head = chain->head;

	if (!head) {
		chain->head = skb;
	} else {
		if (chain->tail == head)
			skb_shinfo(head)->frag_list = skb;
		else
			chain->tail->next = skb;
		head->len += skb->len;
		head->data_len += skb->len;
		head->truesize += skb->truesize;
	}
	chain->tail = skb;
}

#endif /* _RDG_MEM_SKB_H */
