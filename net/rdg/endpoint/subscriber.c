// SPDX-License-Identifier: GPL-2.0
/*
 * Peer events. When a switch fails, every peer changes at once, and thousands of sockets may want
 * to know. So a change is noted just once, in the namespace's log, and one work item wakes the
 * subscribers. Each makes its own notices from the log when it comes to read them.
 */

#include "internal.h"

static const u32 rdg_event_kinds[] = {
	RDG_PEER_WENT_DOWN, RDG_PEER_CAME_UP, RDG_PEER_RESTARTED,
};

/* What has happened between two addresses. Times are values of the log's clock. */
struct rdg_log_entry {
	struct rb_node		node;
	struct list_head	age_node;
	struct rdg_addr		ends[2];	/* local and remote */
	u64			remote_node;
	bool			up;
	u64			changed;
	u64			happened[ARRAY_SIZE(rdg_event_kinds)];	/* each for the last time */
};

static int rdg_entry_cmp(const void *ends, const struct rb_node *node)
{
	return memcmp(ends, rb_entry(node, struct rdg_log_entry, node)->ends,
		      sizeof_field(struct rdg_log_entry, ends));
}

static bool rdg_entry_less(struct rb_node *a, const struct rb_node *b)
{
	return rdg_entry_cmp(rb_entry(a, struct rdg_log_entry, node)->ends, b) < 0;
}

static void rdg_log_forget_oldest(struct rdg_event_log *log)
{
	struct rdg_log_entry *entry = list_first_entry(&log->by_age, typeof(*entry), age_node);

	log->forgotten = max(log->forgotten, entry->changed);
	rb_erase(&entry->node, &log->entries);
	list_del(&entry->age_node);
	log->nr_entries--;
	kfree(entry);
}

static struct rdg_log_entry *rdg_log_entry(struct rdg_net *rn, const struct rdg_peer_key *key)
{
	struct rdg_event_log *log = &rn->endpoints->events;
	struct rdg_addr ends[] = { key->local, key->remote };
	struct rdg_log_entry *entry;

	entry = rb_entry_safe(rb_find(ends, &log->entries, rdg_entry_cmp), typeof(*entry), node);
	if (entry)
		return entry;
	while (log->nr_entries >= rdg_cfg(rn, max_peers))
		rdg_log_forget_oldest(log);
	entry = rdg_net_zalloc(rn, sizeof(*entry), GFP_KERNEL);
	if (!entry)
		return NULL;
	memcpy(entry->ends, ends, sizeof(ends));
	rb_add(&entry->node, &log->entries, rdg_entry_less);
	INIT_LIST_HEAD(&entry->age_node);
	log->nr_entries++;
	return entry;
}

static void rdg_log_add(struct rdg_net *rn, const struct rdg_peer_key *key,
			const struct rdg_peer_event *event)
{
	struct rdg_event_log *log = &rn->endpoints->events;
	struct rdg_log_entry *entry = rdg_log_entry(rn, key);
	int i;

	log->clock++;
	if (!entry) {
		log->forgotten = log->clock;
		return;
	}
	if (event->node)
		entry->remote_node = event->node;
	entry->up = event->up;
	entry->changed = log->clock;
	for (i = 0; i < ARRAY_SIZE(rdg_event_kinds); i++)
		if (event->events & rdg_event_kinds[i])
			entry->happened[i] = log->clock;
	list_move_tail(&entry->age_node, &log->by_age);
}

void rdg_subscribers_notify(struct rdg_net *rn, const struct rdg_peer_key *key,
			    const struct rdg_peer_event *event)
{
	struct rdg_event_log *log = &rn->endpoints->events;

	mutex_lock(&log->lock);
	if (log->nr_subscribers) {
		rdg_log_add(rn, key, event);
		queue_work(rdg_peer_wq, &log->work);
	}
	mutex_unlock(&log->lock);
}

bool rdg_subscribers_exist(const struct rdg_net *rn)
{
	return READ_ONCE(rn->endpoints->events.nr_subscribers);
}

static bool rdg_entry_concerns(const struct rdg_log_entry *entry, const struct rdg_endpoint *ep)
{
	return rdg_endpoint_is_in_vrf_of(ep, &entry->ends[0]) &&
	       (!rdg_endpoint_is_bound(ep) || rdg_addr_covers(&ep->addr, &entry->ends[0]));
}

static void rdg_subscriber_wake(struct rdg_event_log *log, struct rdg_endpoint *ep)
{
	struct rdg_subscriber *sub = &ep->subscriber;
	bool news = log->forgotten > sub->woken_for;
	struct rdg_log_entry *entry;

	lockdep_assert_held(&log->lock);

	list_for_each_entry_reverse(entry, &log->by_age, age_node) {
		if (entry->changed <= sub->woken_for)
			break;
		news = news || rdg_entry_concerns(entry, ep);
		if (news)
			break;
	}
	if (news) {
		WRITE_ONCE(sub->has_news, true);
		sk_error_report(ep->sk);
	}
	sub->woken_for = log->clock;
}

/* Each subscriber goes to the back of the list, so the lock can be dropped in between. */
static void rdg_subscribers_work(struct work_struct *work)
{
	struct rdg_event_log *log = container_of(work, struct rdg_event_log, work);
	struct rdg_endpoint *ep;
	unsigned int left;

	mutex_lock(&log->lock);
	for (left = log->nr_subscribers; left && log->nr_subscribers; left--) {
		ep = list_first_entry(&log->subscribers, struct rdg_endpoint, subscriber.node);
		list_move_tail(&ep->subscriber.node, &log->subscribers);
		rdg_subscriber_wake(log, ep);
		mutex_unlock(&log->lock);
		cond_resched();
		mutex_lock(&log->lock);
	}
	mutex_unlock(&log->lock);
}

static int rdg_subscriber_read_entry(struct rdg_endpoint *ep, const struct rdg_log_entry *entry)
{
	struct rdg_peer_event event = { .node = entry->remote_node, .up = entry->up };
	struct rdg_subscriber *sub = &ep->subscriber;
	int i;

	for (i = 0; i < ARRAY_SIZE(rdg_event_kinds); i++)
		if (entry->happened[i] > sub->read)
			event.events |= rdg_event_kinds[i];
	return rdg_notice_peer_event(ep, &entry->ends[1], &event);
}

/* If this fails halfway, the next call folds the same events into the same notices. */
static int rdg_subscriber_read(struct rdg_event_log *log, struct rdg_endpoint *ep)
{
	static const struct rdg_peer_event overflow = { .events = RDG_PEER_OVERFLOW };
	struct rdg_subscriber *sub = &ep->subscriber;
	struct rdg_log_entry *entry;
	int err;

	lockdep_assert_held(&log->lock);

	list_for_each_entry_reverse(entry, &log->by_age, age_node)
		if (entry->changed <= sub->read)
			break;
	list_for_each_entry_continue(entry, &log->by_age, age_node) {
		err = rdg_entry_concerns(entry, ep) ? rdg_subscriber_read_entry(ep, entry) : 0;
		if (err)
			return err;
	}
	if (log->forgotten > sub->read && !rdg_notice_peer_overflow(ep)) {
		err = rdg_notice_peer_event(ep, &ep->addr, &overflow);
		if (err)
			return err;
	}
	sub->read = log->clock;
	sub->woken_for = log->clock;
	WRITE_ONCE(sub->has_news, false);
	return 0;
}

/**
 * rdg_subscriber_catch_up() - turn the peer events that a socket has not seen into notices
 * @ep: the endpoint, which need not be a subscriber
 *
 * Context: Process context. May sleep.
 * Return: 0 or -ENOMEM.
 */
int rdg_subscriber_catch_up(struct rdg_endpoint *ep)
{
	struct rdg_event_log *log = &ep->rn->endpoints->events;
	int err = 0;

	if (likely(!READ_ONCE(ep->subscriber.has_news)))
		return 0;
	mutex_lock(&log->lock);
	if (ep->subscriber.has_news)
		err = rdg_subscriber_read(log, ep);
	mutex_unlock(&log->lock);
	return err;
}

/* Begin or end the subscription. What has happened by its end can still be read. */
void rdg_subscribe(struct rdg_endpoint *ep, bool on)
{
	struct rdg_event_log *log = &ep->rn->endpoints->events;
	struct rdg_subscriber *sub = &ep->subscriber;

	mutex_lock(&log->lock);
	WRITE_ONCE(log->nr_subscribers, log->nr_subscribers + (on ? 1 : -1));
	if (on) {
		sub->read = log->clock;
		sub->woken_for = log->clock;
		list_add_tail(&sub->node, &log->subscribers);
	} else {
		if (!READ_ONCE(ep->closing) && rdg_subscriber_read(log, ep))
			rdg_notice_peer_overflow(ep);
		WRITE_ONCE(sub->has_news, false);
		list_del(&sub->node);
	}
	while (!log->nr_subscribers && log->nr_entries)
		rdg_log_forget_oldest(log);
	mutex_unlock(&log->lock);
}

void rdg_event_log_init(struct rdg_event_log *log)
{
	mutex_init(&log->lock);
	INIT_WORK(&log->work, rdg_subscribers_work);
	INIT_LIST_HEAD(&log->subscribers);
	INIT_LIST_HEAD(&log->by_age);
}
