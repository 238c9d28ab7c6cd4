// SPDX-License-Identifier: GPL-2.0
/* The index of an endpoint's msgs by their ids, through which a program cancels some of them. */

#include "internal.h"

/* Many msgs may have one id. They are sorted by send queue, and so can be taken one at a time. */
struct rdg_tag_key {
	u64			id;
	const struct rdg_sendq	*sendq;		/* it is only compared */
};

static struct rdg_msg_tag *rdg_tag_of(const struct rb_node *node)
{
	return rb_entry_safe(node, struct rdg_msg_tag, by_id);
}

static int rdg_tag_cmp(const void *data, const struct rb_node *node)
{
	const struct rdg_msg_tag *tag = rdg_tag_of(node);
	const struct rdg_tag_key *key = data;

	return rdg_cmp_u64(key->id, tag->id) ?:
	       rdg_cmp_u64((uintptr_t)key->sendq, (uintptr_t)tag->sendq);
}

static bool rdg_tag_less(struct rb_node *a, const struct rb_node *b)
{
	struct rdg_tag_key key = { rdg_tag_of(a)->id, rdg_tag_of(a)->sendq };

	return rdg_tag_cmp(&key, b) < 0;
}

void rdg_tag_add(struct rdg_ep_sendq *q, struct rdg_msg_tag *tag)
{
	lockdep_assert_held(&q->ep->lock);

	tag->sendq = &q->sendq;
	if (tag->has_id)
		rb_add(&tag->by_id, &q->ep->sndbuf.ids, rdg_tag_less);
}

void rdg_tag_del(struct rdg_endpoint *ep, struct rdg_msg_tag *tag)
{
	lockdep_assert_held(&ep->lock);

	if (tag->has_id)
		rb_erase(&tag->by_id, &ep->sndbuf.ids);
}

/* Withdraw the msgs at @key, oldest first. Returns false if their queue has left @peer. */
static bool rdg_tags_cancel(struct rdg_endpoint *ep, struct rdg_peer *peer,
			    const struct rdg_tag_key *key)
{
	struct rdg_msg_tag *tag;
	bool ours;

	rdg_peer_lock(peer);
	do {
		spin_lock(&ep->lock);
		tag = rdg_tag_of(rb_find_first(key, &ep->sndbuf.ids, rdg_tag_cmp));
		ours = tag && tag->sendq->flow->peer == peer;
		spin_unlock(&ep->lock);
		if (ours)
			rdg_msg_withdraw(tag->msg, RDG_FAIL_CANCELLED);
	} while (ours);
	rdg_peer_transmit(peer);
	rdg_peer_unlock(peer);
	return !tag;
}

/**
 * rdg_endpoint_cancel_id() - withdraw the msgs that have an id
 * @ep: the endpoint
 * @id: the id
 *
 * Context: Process context. May sleep, and takes the locks of peers.
 */
void rdg_endpoint_cancel_id(struct rdg_endpoint *ep, u64 id)
{
	struct rdg_tag_key done = { id }, key = { id };
	struct rdg_msg_tag *tag;
	struct rdg_peer *peer;

	for (;;) {
		spin_lock_bh(&ep->lock);
		tag = rdg_tag_of(rdg_rb_after(&done, &ep->sndbuf.ids, rdg_tag_cmp));
		peer = tag && tag->id == id ? tag->sendq->flow->peer : NULL;
		if (peer) {
			rdg_peer_get(peer);
			key.sendq = tag->sendq;
		}
		spin_unlock_bh(&ep->lock);
		if (!peer)
			return;
		if (rdg_tags_cancel(ep, peer, &key))
			done = key;
		rdg_peer_put(peer);
		cond_resched();
	}
}
