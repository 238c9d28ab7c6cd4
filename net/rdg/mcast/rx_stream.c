// SPDX-License-Identifier: GPL-2.0
/*
 * A socket's membership, and its dealings with each sender: asking to be
 * admitted, acks and credit. An ack says that datagrams are queued at the
 * socket. A full socket withholds credit, and never an ack.
 */

#include <linux/random.h>

#include "internal.h"

/* Multicast is taken to have stopped when three beacons in a row are missing. */
#define RDG_HEARING_TIME	(7 * RDG_GROUP_BEAT / 2)
#define RDG_FEEDS_MAX		(4 * RDG_MAX_SENDERS)

static int rdg_feed_post(struct rdg_feed *feed, enum rdg_group_type type, u8 flags)
{
	struct rdg_group_hdr hdr = {
		.type	= type,
		.flags	= flags | (feed->hears ? RDG_GROUP_HEARD : 0),
		.stream	= feed->key.id,
		.ticket	= feed->ticket,
		.seq	= feed->next,
		.offset	= feed->poll,
		.length	= feed->credit,
	};
	u8 lacks[RDG_GROUP_WINDOW / 8];

	return rdg_group_post(feed->group, &feed->source, &hdr, lacks,
			      type == RDG_GROUP_ACK ? rdg_feed_wants(feed, lacks) : 0);
}

/* Start asking for a new admission. */
static void rdg_feed_begin(struct rdg_feed *feed)
{
	rdg_feed_forget(feed);
	feed->ticket = get_random_u32();
	feed->admitted = false;
	feed->next = 0;
	feed->heard_at = jiffies;
	feed->timeout = rdg_cfg_jiffies(feed->group->route.rn, group_timeout);
	rdg_feed_ack_now(feed);
}

static void rdg_feed_count(struct rdg_group *group, int change)
{
	group->nr_feeds += change;
	rdg_count_add(group->route.rn, group_feeds, change);
	spin_lock_bh(&group->member->lock);
	group->member->nr_feeds += change;
	spin_unlock_bh(&group->member->lock);
}

static bool rdg_feed_is_welcome(struct rdg_port *port, const struct rdg_letter *letter)
{
	bool welcome;

	spin_lock_bh(&port->lock);
	welcome = rdg_sock_accepts(port->sk, &letter->from, letter->hdr.sport);
	spin_unlock_bh(&port->lock);
	return welcome;
}

/* No one address may take all the room. */
static bool rdg_feed_fits(struct rdg_group *group, const struct rdg_addr *source)
{
	struct rdg_feed *feed;
	struct rb_node *next;
	u32 count = 0;

	if (group->nr_feeds < RDG_MAX_SENDERS)
		return true;
	for (next = rb_first(&group->feeds); (feed = rdg_feed_of(rdg_step(&next)));)
		count += !rdg_addr_cmp(&feed->source, source);
	if (count < RDG_MAX_SENDERS && group->nr_feeds < RDG_FEEDS_MAX)
		return true;
	rdg_count(group->route.rn, group_limit);
	return false;
}

static struct rdg_feed *rdg_feed_create(struct rdg_group *group, const struct rdg_letter *letter)
{
	struct rdg_feed *feed = NULL;

	if (!group->member)
		return NULL;
	if (rdg_feed_is_welcome(group->member, letter) && rdg_feed_fits(group, &letter->from))
		feed = kzalloc(sizeof(*feed), GFP_KERNEL);
	if (!feed) {
		rdg_group_missed(group);
		return NULL;
	}

	feed->key.id = letter->hdr.stream;
	feed->group = group;
	feed->source = letter->from;
	feed->sport = letter->hdr.sport;
	INIT_LIST_HEAD(&feed->ready_node);
	xa_init(&feed->held);
	rdg_feed_begin(feed);
	rdg_keyed_add(&group->feeds, &feed->key);
	rdg_feed_count(group, 1);
	return feed;
}

static void rdg_feed_free(struct rdg_feed *feed)
{
	rdg_feed_forget(feed);
	list_del(&feed->ready_node);
	rb_erase(&feed->key.node, &feed->group->feeds);
	rdg_feed_count(feed->group, -1);
	kfree(feed);
}

static void rdg_feed_leave(struct rdg_feed *feed, u8 flags)
{
	rdg_feed_post(feed, RDG_GROUP_LEAVE, flags);
	rdg_group_missed(feed->group);
	rdg_feed_free(feed);
}

/* Datagrams may be missing from here to the next admission. */
static void rdg_feed_break(struct rdg_feed *feed, enum rdg_failure failure)
{
	struct rdg_group *group = feed->group;

	rdg_count(group->route.rn, group_lost);
	rdg_group_tell(group, group->member, &feed->source, feed->sport, RDG_GROUP_LOST, failure);
	rdg_feed_begin(feed);
}

static void rdg_feed_polled(struct rdg_feed *feed, const struct rdg_letter *poll)
{
	const struct rdg_group_hdr *hdr = &poll->hdr;

	if (!feed->admitted) {
		feed->admitted = true;
		feed->node = poll->node;
		feed->next = hdr->seq;
		feed->known = hdr->seq;
		feed->credit = RDG_GROUP_CREDIT;
	} else if (hdr->seq > feed->next) {
		/* It has dropped us, and then taken an old JOIN for a new one. */
		rdg_feed_break(feed, RDG_FAIL_RESTARTED);
		return;
	}
	feed->poll = hdr->offset;
	feed->timeout = msecs_to_jiffies(hdr->length);
	rdg_feed_learn(feed, hdr->value);
	rdg_feed_ack_now(feed);
}

static void rdg_feed_ended(struct rdg_feed *feed, const struct rdg_group_hdr *end)
{
	/* With no port it answers a repeated JOIN, and knows nothing of our admission. */
	if (end->flags & RDG_GROUP_BROKEN || (feed->admitted && !end->sport))
		rdg_feed_break(feed, RDG_FAIL_RESTARTED);
	else
		rdg_feed_free(feed);
}

/* Anything that a sender sends. */
void rdg_feed_input(struct rdg_group *group, struct rdg_letter *letter)
{
	const struct rdg_group_hdr *hdr = &letter->hdr;
	struct rdg_feed *feed = rdg_feed_of(rdg_keyed_find(&group->feeds, hdr->stream));
	bool control = hdr->type == RDG_GROUP_POLL || hdr->type == RDG_GROUP_END;

	if (!feed && hdr->type == RDG_GROUP_BEACON)
		feed = rdg_feed_create(group, letter);
	if (!feed || rdg_addr_cmp(&feed->source, &letter->from) ||
	    (control && hdr->ticket != feed->ticket))
		return;

	list_move_tail(&feed->ready_node, &group->ready_feeds);
	if (letter->multicast) {
		if (!feed->hears && feed->admitted)
			rdg_feed_ack_now(feed);
		feed->hears = true;
		feed->hears_at = jiffies;
	}
	/* A sender that has dropped us still sends beacons. */
	if (!feed->admitted || (!letter->multicast && hdr->type != RDG_GROUP_BEACON))
		feed->heard_at = jiffies;

	if (hdr->type == RDG_GROUP_POLL)
		rdg_feed_polled(feed, letter);
	else if (hdr->type == RDG_GROUP_END)
		rdg_feed_ended(feed, hdr);
	else if (hdr->type != RDG_GROUP_BEACON && feed->admitted)
		rdg_feed_data(feed, letter);
}

/* An admission comes with credit, so a full socket waits. */
static void rdg_feed_ask(struct rdg_feed *feed)
{
	struct rdg_group *group = feed->group;

	if (!rdg_port_has_room(group->member) || !rdg_group_may_tell(group->member)) {
		feed->heard_at = jiffies;
		feed->ack_at = jiffies;
	} else if (rdg_group_due(group, feed->ack_at)) {
		rdg_feed_post(feed, RDG_GROUP_JOIN, 0);
		feed->ack_at = jiffies + RDG_GROUP_BEAT;
	}
}

static void rdg_feed_ack(struct rdg_feed *feed)
{
	struct rdg_group *group = feed->group;
	unsigned long delay = rdg_cfg_jiffies(group->route.rn, ack_delay);

	if (feed->unacked && !feed->ack_owed) {
		feed->ack_owed = true;
		feed->ack_at = jiffies + delay;
	}
	if (feed->credit <= RDG_GROUP_CREDIT / 2 && rdg_port_has_room(group->member))
		rdg_feed_ack_now(feed);
	if (!feed->ack_owed || !rdg_group_due(group, feed->ack_at))
		return;

	if (rdg_port_has_room(group->member))
		feed->credit = RDG_GROUP_CREDIT;
	feed->unacked = 0;
	feed->ack_owed = rdg_feed_post(feed, RDG_GROUP_ACK, 0);
	if (feed->ack_owed) {
		feed->ack_at = jiffies + 4 * delay;
		rdg_group_wake_at(group, feed->ack_at);
	}
}

/* Do all that is due. The feed may be gone when this returns. */
void rdg_feed_run(struct rdg_feed *feed)
{
	struct rdg_group *group = feed->group;

	lockdep_assert_held(&group->lock);

	list_del_init(&feed->ready_node);
	if (feed->hears && time_is_before_jiffies(feed->hears_at + RDG_HEARING_TIME)) {
		feed->hears = false;
		rdg_feed_ack_now(feed);
	}
	/* The sender should be the first to give up, as it can tell us. */
	if (time_is_before_jiffies(feed->heard_at + 2 * feed->timeout)) {
		if (!feed->admitted) {
			/* It may have admitted us all the same. */
			rdg_feed_leave(feed, RDG_GROUP_BROKEN);
			return;
		}
		rdg_feed_break(feed, RDG_FAIL_TIMEOUT);
	}

	if (!feed->admitted)
		rdg_feed_ask(feed);
	else if (rdg_feed_deliver(feed))
		rdg_feed_ack(feed);
	else
		rdg_feed_leave(feed, 0);
}

/* The socket has room again. */
void rdg_groups_resume(struct rdg_port *port)
{
	struct rdg_group *group;

	lockdep_assert_held(&port->lock);

	list_for_each_entry(group, &port->memberships, port_node)
		rdg_group_kick(group);
}

/* Return: 0, -EADDRINUSE, -ENOBUFS or -ENOMEM. */
int rdg_group_join(struct rdg_port *port, const struct rdg_group_key *key)
{
	struct rdg_group *group;
	unsigned int count = 0;

	list_for_each_entry(group, &port->memberships, port_node) {
		if (!memcmp(&group->key, key, sizeof(*key)))
			return -EADDRINUSE;
		count++;
	}
	if (count >= RDG_MAX_GROUPS) {
		rdg_count(port->rn, group_limit);
		return -ENOBUFS;
	}

	/* No other socket can have this address and port, so the group has no member. */
	group = rdg_group_lock(port, key);
	if (IS_ERR(group))
		return PTR_ERR(group);
	WRITE_ONCE(group->member, port);
	group->announced = 0;
	group->siblings_due = true;
	spin_lock_bh(&port->lock);
	list_add_tail(&group->port_node, &port->memberships);
	spin_unlock_bh(&port->lock);
	rdg_group_unlock(group);
	return 0;
}

static void rdg_group_leave(struct rdg_group *group)
{
	struct rdg_port *port = group->member;
	struct rdg_feed *feed;
	struct rb_node *next;

	mutex_lock(&group->lock);
	for (next = rb_first(&group->feeds); (feed = rdg_feed_of(rdg_step(&next)));)
		rdg_feed_leave(feed, 0);
	spin_lock_bh(&port->lock);
	list_del(&group->port_node);
	spin_unlock_bh(&port->lock);
	WRITE_ONCE(group->member, NULL);
	rdg_group_unlock(group);
}

/* Either address may be NULL, to match all. Return: whether any membership did. */
bool rdg_groups_leave(struct rdg_port *port, const struct rdg_addr *addr,
		      const struct rdg_addr *local)
{
	struct rdg_group *group, *next;
	bool found = false;

	list_for_each_entry_safe(group, next, &port->memberships, port_node) {
		if ((addr && rdg_addr_cmp(addr, &group->key.addr)) ||
		    (local && rdg_addr_cmp(local, &group->key.local)))
			continue;
		rdg_group_leave(group);
		found = true;
	}
	return found;
}
