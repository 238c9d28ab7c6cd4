// SPDX-License-Identifier: GPL-2.0
/* Putting a feed's datagrams together and in order, whichever way each one comes. */

#include "internal.h"

/* What credit allows a feed to hold; and what a group may hold, and be pulling, at once. */
#define RDG_HELD_MAX	(RDG_GROUP_CREDIT + rdg_cost(RDG_MAX_DATAGRAM))
#define RDG_ALL_HELD_MAX SZ_16M
#define RDG_PULLS_MAX	SZ_16M

/* It may outlast its feed, so it names that and does not point to it. */
struct rdg_pull {
	struct rdg_notice	status;
	struct rdg_group	*group;		/* referenced */
	struct rdg_msg		*buffer;
	u64			stream;
	u64			seq;
	u32			ticket;
};

static u32 rdg_held_cost(void *entry)
{
	return rdg_cost(xa_is_value(entry) ? xa_to_value(entry) : ((struct sk_buff *)entry)->len);
}

static void rdg_feed_charge(struct rdg_feed *feed, s32 cost)
{
	feed->held_cost += cost;
	feed->group->held_cost += cost;
}

static void *rdg_feed_take(struct rdg_feed *feed, u64 seq)
{
	void *entry = xa_erase(&feed->held, seq);

	if (entry)
		rdg_feed_charge(feed, -rdg_held_cost(entry));
	return entry;
}

/* A pull's place may be taken by the datagram itself. What is not held is asked for again. */
static bool rdg_feed_hold(struct rdg_feed *feed, u64 seq, void *entry)
{
	/* It goes to the socket with this batch, so it is never refused for others' sake. */
	bool due = seq == feed->next && feed->credit && !xa_is_value(entry);

	rdg_feed_take(feed, seq);
	if (feed->held_cost + rdg_held_cost(entry) > RDG_HELD_MAX ||
	    (!due && feed->group->held_cost >= RDG_ALL_HELD_MAX) ||
	    xa_insert(&feed->held, seq, entry, GFP_KERNEL))
		return false;
	rdg_feed_charge(feed, rdg_held_cost(entry));
	return true;
}

/* All below @known have been sent. Any that is news to us is missing. */
void rdg_feed_learn(struct rdg_feed *feed, u64 known)
{
	known = min(known, feed->next + RDG_GROUP_WINDOW);
	if (known <= feed->known)
		return;
	feed->known = known;
	rdg_feed_ack_now(feed);
}

static void rdg_feed_drop_parts(struct rdg_feed *feed)
{
	consume_skb(feed->parts.head);
	feed->parts.head = NULL;
}

/* Parts leave back to back, so one out of turn spoils its datagram. Return: a whole one. */
static struct sk_buff *rdg_feed_assemble(struct rdg_feed *feed, struct rdg_letter *part)
{
	const struct rdg_group_hdr *hdr = &part->hdr;
	struct sk_buff *skb = part->skb;

	if (skb->len != hdr->length) {
		if (!hdr->offset)
			rdg_feed_drop_parts(feed);
		else if (!feed->parts.head || feed->parts_seq != hdr->seq ||
			 feed->parts.head->len != hdr->offset)
			return NULL;
		feed->parts_seq = hdr->seq;
		rdg_chain_add(&feed->parts, skb);
		skb = feed->parts.head->len == hdr->length ? feed->parts.head : NULL;
		if (skb)
			feed->parts.head = NULL;
	}
	part->skb = NULL;
	return skb;
}

static void rdg_pull_free(struct rdg_pull *pull)
{
	if (pull->buffer)
		rdg_msg_free(pull->buffer);
	rdg_group_put(pull->group);
	kfree(pull);
}

static bool rdg_feed_pull(struct rdg_feed *feed, const struct rdg_group_hdr *hdr)
{
	struct rdg_group *group = feed->group;
	struct rdg_pull *pull;

	if (!hdr->value || group->pull_bytes >= RDG_PULLS_MAX)
		return false;
	pull = kzalloc(sizeof(*pull), GFP_KERNEL);
	if (!pull)
		return false;
	kref_get(&group->ref);
	pull->group = group;
	pull->stream = feed->key.id;
	pull->ticket = feed->ticket;
	pull->seq = hdr->seq;
	/* Nothing proves that the other end has written every byte. */
	pull->buffer = rdg_msg_alloc(hdr->length, GFP_KERNEL | __GFP_ZERO | __GFP_NOWARN);

	if (pull->buffer && rdg_feed_hold(feed, hdr->seq, xa_mk_value(hdr->length))) {
		if (!rdg_service_pull(&group->route, &feed->source, hdr->value, pull->buffer,
				      &pull->status)) {
			group->pull_bytes += hdr->length;
			return true;
		}
		rdg_feed_take(feed, hdr->seq);
	}
	rdg_pull_free(pull);
	return false;
}

/* The device has let go of the buffer. What could not be pulled is sent over the peer. */
void rdg_group_pulled(struct rdg_notice *status)
{
	struct rdg_pull *pull = container_of(status, struct rdg_pull, status);
	struct rdg_group *group = pull->group;
	struct rdg_feed *feed;
	struct sk_buff *skb;

	mutex_lock(&group->lock);
	group->pull_bytes -= rdg_msg_len(pull->buffer);
	feed = rdg_feed_of(rdg_keyed_find(&group->feeds, pull->stream));
	if (feed && feed->ticket == pull->ticket && xa_is_value(xa_load(&feed->held, pull->seq))) {
		rdg_feed_take(feed, pull->seq);
		skb = status->status.status ? NULL : rdg_msg_to_skb(pull->buffer);
		if (skb && rdg_feed_hold(feed, pull->seq, skb)) {
			rdg_count(group->route.rn, group_rx_pulls);
		} else {
			kfree_skb(skb);
			rdg_feed_ack_now(feed);
		}
		rdg_feed_run(feed);
	}
	mutex_unlock(&group->lock);
	rdg_pull_free(pull);
}

/* A DATA or a PULL. */
void rdg_feed_data(struct rdg_feed *feed, struct rdg_letter *letter)
{
	const struct rdg_group_hdr *hdr = &letter->hdr;
	struct sk_buff *skb;
	void *entry;

	/* This also catches those that are delivered already. */
	if (hdr->seq - feed->next >= RDG_GROUP_WINDOW)
		return;
	rdg_feed_learn(feed, hdr->seq);
	entry = xa_load(&feed->held, hdr->seq);
	if (entry && (!xa_is_value(entry) || hdr->type == RDG_GROUP_PULL))
		return;

	if (hdr->type == RDG_GROUP_PULL) {
		if (!rdg_feed_pull(feed, hdr))
			rdg_feed_ack_now(feed);
	} else {
		skb = rdg_feed_assemble(feed, letter);
		if (!skb)
			return;
		if (!rdg_feed_hold(feed, hdr->seq, skb))
			kfree_skb(skb);
	}
	feed->known = max(feed->known, hdr->seq + 1);
}

/* Queue what is next in order, and has credit. Return: false if the socket will not have it. */
bool rdg_feed_deliver(struct rdg_feed *feed)
{
	struct rdg_group *group = feed->group;
	struct sk_buff *skb;
	u32 cost;

	while (feed->credit && (skb = xa_load(&feed->held, feed->next)) && !xa_is_value(skb)) {
		cost = rdg_held_cost(rdg_feed_take(feed, feed->next));
		*rdg_skb_cb(skb) = (struct rdg_skb_cb) {
			.from	= feed->source,
			.port	= feed->sport,
			.to	= group->key.addr.ip,
			.node	= feed->node,
		};
		if (!rdg_port_deliver(group->member, skb)) {
			kfree_skb(skb);
			return false;
		}
		feed->next++;
		feed->credit -= min(cost, feed->credit);
		feed->unacked += cost;
		rdg_count(group->route.rn, group_rx_datagrams);
	}
	return true;
}

/* Set a bit for each missing datagram, from the next on. Return: the bytes used. */
u32 rdg_feed_wants(struct rdg_feed *feed, u8 *bitmap)
{
	u32 i, len = 0;

	memset(bitmap, 0, RDG_GROUP_WINDOW / 8);
	for (i = 0; i < RDG_GROUP_WINDOW && feed->next + i < feed->known; i++) {
		if (xa_load(&feed->held, feed->next + i))
			continue;
		bitmap[i / 8] |= BIT(i % 8);
		len = i / 8 + 1;
	}
	return len;
}

void rdg_feed_forget(struct rdg_feed *feed)
{
	unsigned long seq;
	void *entry;

	xa_for_each(&feed->held, seq, entry)
		if (!xa_is_value(entry))
			consume_skb(entry);
	xa_destroy(&feed->held);
	rdg_feed_charge(feed, -feed->held_cost);
	rdg_feed_drop_parts(feed);
}
