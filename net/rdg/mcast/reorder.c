// SPDX-License-Identifier: GPL-2.0
/* Putting an rx stream's datagrams together and in order, whichever way each one comes. */

#include "internal.h"

/* The most that an rx stream can hold within its credit. */
#define RDG_HELD_MAX	(RDG_GROUP_CREDIT + rdg_cost(RDG_MAX_DATAGRAM))
/* The most that a whole group may hold, and may be pulling, at once. */
#define RDG_ALL_HELD_MAX SZ_16M
#define RDG_PULLS_MAX	SZ_16M

/* The read of a large datagram. It may outlast its rx stream, so it has only the id of that. */
struct rdg_pull {
	struct rdg_kernel_read	read;
	struct rdg_group	*group;		/* referenced */
	u64			stream;
	u64			seq;
	u32			join_id;
};

static u32 rdg_held_cost(void *entry)
{
	return rdg_cost(xa_is_value(entry) ? xa_to_value(entry) : ((struct sk_buff *)entry)->len);
}

static void rdg_rx_stream_charge(struct rdg_rx_stream *rxs, s32 cost)
{
	rxs->held_cost += cost;
	rxs->group->held_cost += cost;
	rdg_group_count_bytes(rxs->group, cost);
}

/*
 * Each sender has credit for a whole datagram, and many together could bury the socket. So once
 * that is this far past its size, it takes no more. The group is kicked when it has room again.
 */
static bool rdg_rx_stream_may_deliver(struct rdg_rx_stream *rxs)
{
	struct rdg_group *group = rxs->group;
	bool room = rdg_rcvbuf_has_room(group->joined_ep, RDG_HELD_MAX, &group->waiter);

	/* We have not asked for what was missing meanwhile. */
	if (room && rxs->withheld)
		rdg_rx_stream_ack_now(rxs);
	rxs->withheld = !room;
	return room;
}

static void *rdg_rx_stream_take(struct rdg_rx_stream *rxs, u64 seq)
{
	void *entry = xa_erase(&rxs->held, seq);

	if (entry)
		rdg_rx_stream_charge(rxs, -rdg_held_cost(entry));
	return entry;
}

/*
 * Keep an skb, or the length of a pull, in place of any earlier entry. Returns false if there
 * is no room, and then the datagram will be asked for again.
 */
static bool rdg_rx_stream_hold(struct rdg_rx_stream *rxs, u64 seq, void *entry)
{
	bool is_next = seq == rxs->next && rxs->credit && !xa_is_value(entry);

	rdg_rx_stream_take(rxs, seq);
	if (rxs->held_cost - rxs->parts_cost + rdg_held_cost(entry) > RDG_HELD_MAX)
		return false;
	/* The group's limit does not apply to a datagram that goes to the socket at once. */
	if (!rdg_group_may_hold(rxs->group, rxs->group->held_cost, RDG_ALL_HELD_MAX) &&
	    !(is_next && rdg_rx_stream_may_deliver(rxs)))
		return false;
	if (xa_insert(&rxs->held, seq, entry, GFP_KERNEL))
		return false;
	rdg_rx_stream_charge(rxs, rdg_held_cost(entry));
	return true;
}

/* Every datagram below @known has been sent. If that is news, we lack some and must say so. */
void rdg_rx_stream_learn(struct rdg_rx_stream *rxs, u64 known)
{
	known = min(known, rxs->next + RDG_GROUP_WINDOW);
	if (known <= rxs->known)
		return;
	rxs->known = known;
	rdg_rx_stream_ack_now(rxs);
}

/* Returns the parts that have come, which the rx stream then no longer holds. */
static struct sk_buff *rdg_rx_stream_take_parts(struct rdg_rx_stream *rxs)
{
	struct sk_buff *skb = rxs->parts.head;

	if (rxs->parts_cost)
		rdg_rx_stream_charge(rxs, -rxs->parts_cost);
	rxs->parts_cost = 0;
	rxs->parts.head = NULL;
	return skb;
}

/* Get ready for the parts of a datagram. Returns false if a long one has no room. */
static bool rdg_rx_stream_begin_parts(struct rdg_rx_stream *rxs, const struct rdg_group_hdr *hdr)
{
	consume_skb(rdg_rx_stream_take_parts(rxs));
	rxs->parts_seq = hdr->seq;
	rxs->parts_total = hdr->length;
	if (hdr->length <= RDG_GROUP_SMALL)
		return true;
	if (!rdg_group_may_hold(rxs->group, rxs->group->held_cost, RDG_ALL_HELD_MAX))
		return false;
	rxs->parts_cost = rdg_cost(hdr->length);
	rdg_rx_stream_charge(rxs, rxs->parts_cost);
	return true;
}

/* Parts leave in order, so a gap means that one was lost. */
static bool rdg_rx_stream_part_follows(const struct rdg_rx_stream *rxs,
				       const struct rdg_group_hdr *hdr)
{
	return rxs->parts.head && rxs->parts_seq == hdr->seq && rxs->parts_total == hdr->length &&
	       rxs->parts.head->len == hdr->offset;
}

/* Returns the datagram once it is whole. */
static struct sk_buff *rdg_rx_stream_assemble(struct rdg_rx_stream *rxs, struct rdg_group_msg *part)
{
	const struct rdg_group_hdr *hdr = &part->hdr;
	bool last = hdr->offset + part->skb->len == hdr->length;
	struct sk_buff *skb = part->skb;

	if (skb->len == hdr->length) {
		if (rxs->parts_seq == hdr->seq)
			consume_skb(rdg_rx_stream_take_parts(rxs));
		part->skb = NULL;
		return skb;
	}
	if (hdr->offset ? !rdg_rx_stream_part_follows(rxs, hdr) :
			  !rdg_rx_stream_begin_parts(rxs, hdr)) {
		/* A long datagram takes all the credit, so no later one would show the gap. */
		if (last && hdr->length > RDG_GROUP_SMALL)
			rdg_rx_stream_learn(rxs, hdr->seq + 1);
		return NULL;
	}
	rdg_skb_chain_add(&rxs->parts, skb);
	part->skb = NULL;
	return last ? rdg_rx_stream_take_parts(rxs) : NULL;
}

static void rdg_pull_free(struct rdg_pull *pull)
{
	if (pull->read.buffer)
		rdg_msg_free(pull->read.buffer);
	rdg_group_put(pull->group);
	kfree(pull);
}

/* The device has let go of the buffer. What could not be pulled is sent over the peer. */
static void rdg_pull_done(struct rdg_kernel_read *read, bool success)
{
	struct rdg_pull *pull = container_of(read, struct rdg_pull, read);
	struct rdg_group *group = pull->group;
	struct rdg_rx_stream *rxs;
	struct sk_buff *skb;

	mutex_lock(&group->lock);
	group->pull_bytes -= pull->read.buffer->len;
	rdg_group_count_bytes(group, -(s64)pull->read.buffer->len);
	rxs = rdg_rx_stream_of(rdg_keyed_find(&group->rx_streams, pull->stream));
	if (rxs && rxs->join_id == pull->join_id && xa_is_value(xa_load(&rxs->held, pull->seq))) {
		rdg_rx_stream_take(rxs, pull->seq);
		skb = success ? rdg_msg_to_skb(read->buffer) : NULL;
		if (skb && rdg_rx_stream_hold(rxs, pull->seq, skb)) {
			rdg_count(group->rn, group_rx_pulls);
		} else {
			kfree_skb(skb);
			rdg_rx_stream_ack_now(rxs);
		}
		rdg_rx_stream_run(rxs);
	}
	mutex_unlock(&group->lock);
	rdg_pull_free(pull);
}

static bool rdg_rx_stream_pull(struct rdg_rx_stream *rxs, const struct rdg_group_hdr *hdr)
{
	struct rdg_group *group = rxs->group;
	struct rdg_pull *pull;

	if (!hdr->cookie || !rdg_group_may_hold(group, group->pull_bytes, RDG_PULLS_MAX) ||
	    !rdg_rx_stream_may_deliver(rxs))
		return false;
	pull = kzalloc(sizeof(*pull), GFP_KERNEL);
	if (!pull)
		return false;
	kref_get(&group->ref);
	pull->group = group;
	pull->stream = rxs->key.id;
	pull->join_id = rxs->join_id;
	pull->seq = hdr->seq;
	pull->read.key.local = group->key.local;
	pull->read.key.remote = rxs->source;
	pull->read.user = group->user;
	pull->read.cookie = hdr->cookie;
	pull->read.done = rdg_pull_done;
	/* The buffer is zeroed, since nothing proves that the read will fill every byte. */
	pull->read.buffer = rdg_msg_alloc(hdr->length, GFP_KERNEL | __GFP_ZERO | __GFP_NOWARN);

	if (pull->read.buffer && rdg_rx_stream_hold(rxs, hdr->seq, xa_mk_value(hdr->length))) {
		if (!rdg_rma_read(group->rn, &pull->read)) {
			group->pull_bytes += hdr->length;
			rdg_group_count_bytes(group, hdr->length);
			return true;
		}
		rdg_rx_stream_take(rxs, hdr->seq);
	}
	rdg_pull_free(pull);
	return false;
}

/* Handle a DATA or a PULL. */
void rdg_rx_stream_data(struct rdg_rx_stream *rxs, struct rdg_group_msg *gmsg)
{
	const struct rdg_group_hdr *hdr = &gmsg->hdr;
	struct sk_buff *skb;
	void *entry;

	/* The subtraction wraps, so this also drops datagrams that were delivered already. */
	if (hdr->seq - rxs->next >= RDG_GROUP_WINDOW)
		return;
	rdg_rx_stream_learn(rxs, hdr->seq);
	entry = xa_load(&rxs->held, hdr->seq);
	if (entry && (!xa_is_value(entry) || hdr->type == RDG_GROUP_PULL))
		return;

	if (hdr->type == RDG_GROUP_PULL) {
		if (!rdg_rx_stream_pull(rxs, hdr))
			rdg_rx_stream_ack_now(rxs);
	} else {
		skb = rdg_rx_stream_assemble(rxs, gmsg);
		if (!skb)
			return;
		if (!rdg_rx_stream_hold(rxs, hdr->seq, skb))
			kfree_skb(skb);
	}
	rxs->known = max(rxs->known, hdr->seq + 1);
}

/* Queue what is next in order, and has credit. Returns false if the socket will not have it. */
bool rdg_rx_stream_deliver(struct rdg_rx_stream *rxs)
{
	struct rdg_group *group = rxs->group;
	struct sk_buff *skb;
	u32 cost;

	if (rxs->withheld && !rdg_rx_stream_may_deliver(rxs))
		return true;
	while (rxs->credit && (skb = xa_load(&rxs->held, rxs->next)) && !xa_is_value(skb) &&
	       rdg_rx_stream_may_deliver(rxs)) {
		cost = rdg_held_cost(rdg_rx_stream_take(rxs, rxs->next));
		*rdg_skb_cb(skb) = (struct rdg_skb_cb) {
			.from		= rxs->source,
			.port		= rxs->sport,
			.to_group	= true,
			.first		= !rxs->delivered,
			.group.addr	= rdg_addr_v4(&group->key.addr),
			.group.local	= rdg_addr_v4(&group->key.local),
			.group.number	= rxs->next,
			.node		= rxs->node,
		};
		skb->mark = lower_32_bits(rxs->key.id);
		if (!rdg_rcvbuf_add(group->joined_ep, skb)) {
			kfree_skb(skb);
			return false;
		}
		rxs->delivered = true;
		rxs->next++;
		rxs->credit -= min(cost, rxs->credit);
		rxs->unacked += cost;
		rdg_count(group->rn, group_rx_datagrams);
	}
	return true;
}

/* Set a bit for each missing datagram, from the next on. Returns the bytes used. */
u32 rdg_rx_stream_wants(struct rdg_rx_stream *rxs, u8 *bitmap)
{
	u32 i, len = 0;

	if (rxs->withheld)
		return 0;
	memset(bitmap, 0, RDG_GROUP_WINDOW / 8);
	for (i = 0; i < RDG_GROUP_WINDOW && rxs->next + i < rxs->known; i++) {
		if (xa_load(&rxs->held, rxs->next + i))
			continue;
		bitmap[i / 8] |= BIT(i % 8);
		len = i / 8 + 1;
	}
	return len;
}

void rdg_rx_stream_forget(struct rdg_rx_stream *rxs)
{
	unsigned long seq;
	void *entry;

	xa_for_each(&rxs->held, seq, entry)
		if (!xa_is_value(entry))
			consume_skb(entry);
	xa_destroy(&rxs->held);
	consume_skb(rdg_rx_stream_take_parts(rxs));
	rdg_rx_stream_charge(rxs, -rxs->held_cost);
}
