// SPDX-License-Identifier: GPL-2.0
/* Messages on their way out and in. Those that come in wait in the inbox for the group's work. */

#include <trace/events/rdg.h>

#include "admin/admin.h"
#include "internal.h"

/* Multicast may fill a quarter of this, so that it cannot shut out its own repair. */
#define RDG_INBOX_MAX	SZ_16M

struct rdg_inbox_cb {
	u64	node;
	bool	multicast;
};

static struct rdg_inbox_cb *rdg_inbox_cb(struct sk_buff *skb)
{
	return (struct rdg_inbox_cb *)skb->cb;
}

/* Complete @hdr, and write it out. */
void rdg_group_stamp(const struct rdg_group *group, struct rdg_group_hdr *hdr, void *wire)
{
	hdr->group = rdg_addr_v4(&group->key.addr);
	hdr->port = group->key.port;
	hdr->source = rdg_addr_v4(&group->key.local);
	rdg_group_build(wire, hdr);
}

/* Send a short message over a peer. Return: as rdg_service_post(). */
int rdg_group_post(struct rdg_group *group, const struct rdg_addr *to, struct rdg_group_hdr *hdr,
		   const void *body, u32 len)
{
	struct rdg_msg *msg = rdg_msg_alloc(RDG_GROUP_HDR + len, GFP_KERNEL);

	if (msg) {
		rdg_group_stamp(group, hdr, rdg_msg_head(msg));
		if (len)
			memcpy(rdg_msg_head(msg) + RDG_GROUP_HDR, body, len);
		trace_rdg_group_tx(&group->key, to, hdr);
	}
	return rdg_service_post(&group->route, to, msg);
}

/* Return: the longest packet that can be multicast now, or 0. */
u32 rdg_group_mtu(const struct rdg_group *group)
{
	lockdep_assert_held(&group->lock);
	return group->ud ? max(rdg_ud_mtu(group->ud), 0) : 0;
}

static int rdg_letter_parse(struct rdg_letter *letter, const void *data, u32 len, bool multicast)
{
	if (len < RDG_GROUP_HDR ||
	    rdg_group_parse(&letter->hdr, data, len - RDG_GROUP_HDR, multicast))
		return -EPROTO;
	letter->from = rdg_addr_from_v4(letter->hdr.source);
	letter->multicast = multicast;
	return 0;
}

/* It takes @skb over, which may be NULL. */
static bool rdg_inbox_add(struct rdg_group *group, struct sk_buff *skb, u64 node, bool multicast)
{
	bool taken;

	spin_lock_bh(&group->inbox_lock);
	taken = skb && !group->dead && group->inbox_bytes < RDG_INBOX_MAX / (multicast ? 4 : 1);
	if (taken) {
		*rdg_inbox_cb(skb) = (struct rdg_inbox_cb) { node, multicast };
		__skb_queue_tail(&group->inbox, skb);
		group->inbox_bytes += skb->truesize;
		queue_work(rdg_link_wq, &group->work);
	} else if (!group->dead) {
		rdg_count(group->route.rn, group_rx_overflow);
	}
	spin_unlock_bh(&group->inbox_lock);
	if (!taken)
		kfree_skb(skb);
	return taken;
}

/* The stream went with its group. Unanswered, the member would go on asking. */
static struct rdg_msg *rdg_join_turn_away(const struct rdg_group_hdr *join, __be32 local)
{
	struct rdg_msg *msg = rdg_msg_alloc(RDG_GROUP_HDR, GFP_ATOMIC | __GFP_NOWARN);
	struct rdg_group_hdr end = *join;

	end.type = RDG_GROUP_END;
	end.flags = 0;
	end.sport = 0;
	end.source = local;
	if (msg)
		rdg_group_build(rdg_msg_head(msg), &end);
	return msg;
}

/* It takes @skb over, and may set @answer. Return: 0, or the enum rdg_refusal_cause. */
int rdg_group_input(struct rdg_net *rn, const struct rdg_peer_key *key, u64 node,
		    struct sk_buff *skb, struct rdg_msg **answer)
{
	struct rdg_group_key which = { .local = key->local };
	struct rdg_letter letter;
	struct rdg_group *group;
	bool taken = false, live;

	if (skb->len >= RDG_GROUP_HDR && !pskb_may_pull(skb, RDG_GROUP_HDR)) {
		kfree_skb(skb);
		return RDG_REFUSE_OVERRUN;
	}
	if (rdg_letter_parse(&letter, skb->data, skb->len, false) ||
	    rdg_addr_cmp(&letter.from, &key->remote)) {
		rdg_count(rn, group_rx_invalid);
		kfree_skb(skb);
		return RDG_REFUSE_NO_PORT;
	}

	which.addr = rdg_addr_from_v4(letter.hdr.group);
	which.port = letter.hdr.port;
	rcu_read_lock();
	group = rdg_group_find(rn, &which);
	if (group)
		taken = rdg_inbox_add(group, skb, node, false);
	else
		consume_skb(skb);
	live = group && !READ_ONCE(group->dead);
	rcu_read_unlock();
	if (taken)
		return 0;
	if (live)
		return RDG_REFUSE_OVERRUN;

	/* Discovery asks every node, so having no such group is no fault. */
	if (letter.hdr.type == RDG_GROUP_JOIN)
		*answer = rdg_join_turn_away(&letter.hdr, rdg_addr_v4(&key->local));
	return 0;
}

void rdg_group_heard(struct rdg_group *group, __be32 source, const void *data, u32 len)
{
	struct rdg_net *rn = group->route.rn;
	struct rdg_letter letter;
	struct sk_buff *skb;

	if (rdg_letter_parse(&letter, data, len, true) || (source && source != letter.hdr.source)) {
		rdg_count(rn, group_rx_invalid);
		return;
	}
	/* Every port of the address comes here, and so may our own packets. */
	if (letter.hdr.port != group->key.port ||
	    letter.hdr.group != rdg_addr_v4(&group->key.addr) ||
	    !rdg_addr_cmp(&letter.from, &group->key.local))
		return;
	if (!rdg_acl_allows(rn, &letter.from)) {
		rdg_count(rn, group_rx_denied);
		return;
	}

	rdg_count(rn, group_rx_packets);
	skb = alloc_skb(len, GFP_ATOMIC | __GFP_NOWARN);
	if (skb)
		skb_put_data(skb, data, len);
	rdg_inbox_add(group, skb, 0, true);
}

static void rdg_letter_dispatch(struct rdg_group *group, struct rdg_letter *letter)
{
	trace_rdg_group_rx(&group->key, &letter->from, &letter->hdr);
	if (letter->hdr.type < RDG_GROUP_SEEK)
		rdg_feed_input(group, letter);
	else if (letter->hdr.type == RDG_GROUP_SEEK)
		rdg_group_sought(group, &letter->from);
	else
		rdg_member_input(group, letter);
}

/* Answers wait for the end of the batch, where one serves for many. */
void rdg_group_read_inbox(struct rdg_group *group)
{
	struct sk_buff_head batch;
	struct rdg_letter letter;
	u32 bytes;

	__skb_queue_head_init(&batch);
	spin_lock_bh(&group->inbox_lock);
	skb_queue_splice_init(&group->inbox, &batch);
	bytes = group->inbox_bytes;
	spin_unlock_bh(&group->inbox_lock);

	while ((letter.skb = __skb_dequeue(&batch))) {
		rdg_letter_parse(&letter, letter.skb->data, letter.skb->len,
				 rdg_inbox_cb(letter.skb)->multicast);
		letter.node = rdg_inbox_cb(letter.skb)->node;
		__skb_pull(letter.skb, RDG_GROUP_HDR);
		rdg_letter_dispatch(group, &letter);
		consume_skb(letter.skb);
		cond_resched();
	}
	spin_lock_bh(&group->inbox_lock);
	group->inbox_bytes -= bytes;
	spin_unlock_bh(&group->inbox_lock);

	while (!list_empty(&group->ready_feeds))
		rdg_feed_run(list_first_entry(&group->ready_feeds, struct rdg_feed, ready_node));
	while (!list_empty(&group->ready))
		rdg_stream_run(list_first_entry(&group->ready, struct rdg_stream, ready_node));
}
