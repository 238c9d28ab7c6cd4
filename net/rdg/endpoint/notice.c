// SPDX-License-Identifier: GPL-2.0
/* The queues of notices: what goes into them, and how a socket takes it out. */

#include "internal.h"

void rdg_notices_init(struct rdg_notices *notices)
{
	INIT_LIST_HEAD(&notices->peer_events);
	INIT_LIST_HEAD(&notices->errors);
	INIT_LIST_HEAD(&notices->statuses);
	INIT_LIST_HEAD(&notices->completions);
}

/* The endpoint has lost its socket, so nothing adds to the queues any more. */
void rdg_notices_free(struct rdg_notices *notices)
{
	struct rdg_notice *notice, *next;

	list_splice(&notices->peer_events, &notices->errors);
	list_splice(&notices->statuses, &notices->errors);
	list_splice(&notices->completions, &notices->errors);
	list_for_each_entry_safe(notice, next, &notices->errors, node)
		kfree(notice);
}

/* The counts are also read without the lock. */
static void rdg_notices_count(unsigned int *count, int change)
{
	WRITE_ONCE(*count, *count + change);
}

static struct list_head *rdg_status_queue(struct rdg_notices *notices, u16 type)
{
	return type == RDS_CMSG_RDMA_STATUS ? &notices->statuses : &notices->completions;
}

static void __rdg_notice_cong_update(struct rdg_endpoint *ep, u64 cleared)
{
	WRITE_ONCE(ep->notices.cong_cleared, ep->notices.cong_cleared | cleared);
	ep->sk->sk_data_ready(ep->sk);
}

static bool rdg_notice_is_wanted(const struct rdg_endpoint *ep, const struct rdg_notice *notice)
{
	if (!ep->sk)
		return false;
	if (notice->type == RDG_DEST_EVENT)
		return rdg_endpoint_wants(ep, RDG_WANT_DEST_EVENTS);
	if (notice->type == RDG_GROUP_EVENT)
		return rdg_endpoint_wants(ep, RDG_WANT_GROUP_EVENTS);
	return true;
}

/* Take @notice over, and queue it if the socket wants it. */
void __rdg_notice_queue(struct rdg_endpoint *ep, struct rdg_notice *notice)
{
	struct rdg_notices *notices = &ep->notices;
	struct sock *sk = ep->sk;

	lockdep_assert_held(&ep->lock);

	if (sk && notice->type == RDG_DEST_EVENT && rdg_endpoint_wants(ep, RDG_WANT_CONG_UPDATES))
		__rdg_notice_cong_update(ep, RDS_CONG_MONITOR_MASK(notice->port));

	if (!rdg_notice_is_wanted(ep, notice)) {
		kfree(notice);
	} else if (notice->type == RDS_CMSG_RDMA_STATUS ||
		   notice->type == RDS_CMSG_ZCOPY_COMPLETION) {
		list_add_tail(&notice->node, rdg_status_queue(notices, notice->type));
		rdg_notices_count(&notices->nr_statuses, 1);
		sk->sk_data_ready(sk);
	} else {
		list_add_tail(&notice->node, &notices->errors);
		rdg_notices_count(&notices->nr_errors, 1);
		sk_error_report(sk);
	}
}

/**
 * rdg_notice_queue() - give the socket a notice
 * @ep: the endpoint
 * @notice: is taken over, and freed if the socket is gone or does not want it
 *
 * Context: Any context but hardirq. Takes the endpoint's lock.
 */
void rdg_notice_queue(struct rdg_endpoint *ep, struct rdg_notice *notice)
{
	spin_lock_bh(&ep->lock);
	__rdg_notice_queue(ep, notice);
	spin_unlock_bh(&ep->lock);
}

/* Does a failure that has no report set sk_err, as it would on a connected UDP socket? */
static bool rdg_failure_sets_sk_err(const struct rdg_endpoint *ep, const struct rdg_msg *msg,
				    const struct rdg_addr *to, u16 dport, enum rdg_failure failure)
{
	if (!failure || failure == RDG_FAIL_CANCELLED)
		return false;
	/* The status of its operation will tell the program already. */
	if (msg->pin && msg->pin->done && msg->pin->status != RDS_RDMA_SUCCESS)
		return false;
	return ep->remote.exclusive && rdg_remote_is(&ep->remote, to, dport);
}

/* Tell the socket how @msg ended, if there is a socket and it wants to know. */
void rdg_notice_report(struct rdg_endpoint *ep, struct rdg_msg *msg, const struct rdg_addr *to,
		       u16 dport, enum rdg_failure failure, enum rdg_fate fate)
{
	struct rdg_notice *notice = msg->report;

	lockdep_assert_held(&ep->lock);

	if (!ep->sk)
		return;
	if (notice && (failure || notice->confirm)) {
		notice->report.fate = fate;
		notice->report.error = rdg_failure_errno(failure);
		msg->report = NULL;
		__rdg_notice_queue(ep, notice);
	} else if (rdg_failure_sets_sk_err(ep, msg, to, dport, failure)) {
		WRITE_ONCE(ep->sk->sk_err, rdg_failure_errno(failure));
		sk_error_report(ep->sk);
	}
}

/**
 * rdg_notice_has_group_room() - ask whether a new admission to a group may begin
 * @ep: the endpoint
 *
 * No event of a group may be lost, so a socket that reads none gets no more admissions.
 *
 * Context: Any context but hardirq. Takes the endpoint's lock.
 * Return: Whether the socket is open, and has room for the events.
 */
bool rdg_notice_has_group_room(struct rdg_endpoint *ep)
{
	bool room;

	spin_lock_bh(&ep->lock);
	if (!ep->sk || ep->closing)
		room = false;
	else if (rdg_endpoint_wants(ep, RDG_WANT_GROUP_EVENTS))
		room = ep->notices.nr_errors < RDG_NOTICES_MAX;
	else
		room = true;
	spin_unlock_bh(&ep->lock);
	return room;
}

/**
 * rdg_notice_group_event() - tell the socket of a change in a group, if it wants to know
 * @ep: the endpoint
 * @addr: the member or sender that it concerns
 * @port: the port of that
 * @event: the change, which is copied
 * @position: for RDG_GROUP_LOST, that of the first datagram that may be missing
 *
 * Context: Process context. May sleep.
 */
void rdg_notice_group_event(struct rdg_endpoint *ep, const struct rdg_addr *addr, u16 port,
			    const struct rdg_group_event *event,
			    struct rdg_group_position position)
{
	struct rdg_notice *notice = kmalloc(sizeof(*notice), GFP_KERNEL | __GFP_NOFAIL);

	*notice = (struct rdg_notice) {
		.type = RDG_GROUP_EVENT, .addr = *addr, .port = port, .group = *event,
		.position = position,
	};
	spin_lock_bh(&ep->lock);
	__rdg_notice_queue(ep, notice);
	/* RDG_GROUP_OPEN may be waiting for a member. */
	rdg_sndbuf_wake(ep);
	spin_unlock_bh(&ep->lock);
}

static int rdg_notice_cmp(const void *addr, const struct rb_node *node)
{
	return rdg_addr_cmp(addr, &rb_entry(node, struct rdg_notice, by_addr)->addr);
}

static bool rdg_notice_less(struct rb_node *a, const struct rb_node *b)
{
	return rdg_notice_cmp(&rb_entry(a, struct rdg_notice, by_addr)->addr, b) < 0;
}

static void __rdg_notice_peer_overflow(struct rdg_endpoint *ep)
{
	struct rdg_notice *last = list_last_entry(&ep->notices.peer_events, typeof(*last), node);

	last->peer.events |= RDG_PEER_OVERFLOW;
	rdg_count(ep->rn, peer_events_overflow);
}

/* Tell the socket, in its last peer event, that there were more. Returns false if it has none. */
bool rdg_notice_peer_overflow(struct rdg_endpoint *ep)
{
	bool told;

	spin_lock_bh(&ep->lock);
	told = ep->notices.nr_peer_events;
	if (told)
		__rdg_notice_peer_overflow(ep);
	spin_unlock_bh(&ep->lock);
	return told;
}

/* Fold @event into a notice that is waiting. Returns false if it needs one of its own. */
static bool rdg_notice_fold_peer_event(struct rdg_endpoint *ep, const struct rdg_addr *addr,
				       const struct rdg_peer_event *event)
{
	struct rb_node *node = rb_find(addr, &ep->notices.peer_index, rdg_notice_cmp);
	struct rdg_notice *notice;

	if (node) {
		notice = rb_entry(node, struct rdg_notice, by_addr);
		if (event->node)
			notice->peer.node = event->node;
		notice->peer.events |= event->events;
		notice->peer.up = event->up;
		return true;
	}
	if (ep->notices.nr_peer_events < rdg_cfg(ep->rn, max_peers))
		return false;
	__rdg_notice_peer_overflow(ep);
	return true;
}

/*
 * The caller is the socket's reader, which holds the lock of all subscribers. So it must not wait
 * for its cgroup to find memory. Returns 0 or -ENOMEM.
 */
int rdg_notice_peer_event(struct rdg_endpoint *ep, const struct rdg_addr *addr,
			  const struct rdg_peer_event *event)
{
	struct rdg_notice *notice;

	notice = kmalloc(sizeof(*notice), GFP_ATOMIC | __GFP_ACCOUNT | __GFP_NOWARN);
	if (!notice)
		return -ENOMEM;
	*notice = (struct rdg_notice) { .type = RDG_PEER_EVENT, .addr = *addr, .peer = *event };

	spin_lock_bh(&ep->lock);
	if (rdg_notice_fold_peer_event(ep, addr, event)) {
		kfree(notice);
	} else {
		list_add_tail(&notice->node, &ep->notices.peer_events);
		rb_add(&notice->by_addr, &ep->notices.peer_index, rdg_notice_less);
		rdg_notices_count(&ep->notices.nr_peer_events, 1);
	}
	spin_unlock_bh(&ep->lock);
	return 0;
}

/**
 * rdg_notice_want() - turn a kind of notice on or off
 * @ep: the endpoint
 * @want: the kind
 * @on: whether the socket wants it
 *
 * Context: The caller holds the socket's lock, or is closing it. May sleep.
 */
void rdg_notice_want(struct rdg_endpoint *ep, enum rdg_want want, bool on)
{
	if (on == rdg_endpoint_wants(ep, want))
		return;
	assign_bit(want, &ep->wants, on);
	if (want == RDG_WANT_PEER_EVENTS)
		rdg_subscribe(ep, on);
}

static struct rdg_notice *rdg_notice_take_first(struct list_head *queue, unsigned int *count)
{
	struct rdg_notice *notice = list_first_entry_or_null(queue, struct rdg_notice, node);

	if (notice) {
		list_del(&notice->node);
		rdg_notices_count(count, -1);
	}
	return notice;
}

/**
 * rdg_notice_take_error() - take the next notice for MSG_ERRQUEUE
 * @ep: the endpoint
 *
 * The caller frees it, or passes it to rdg_notice_return_error().
 *
 * Context: Any context but hardirq. Takes the endpoint's lock.
 * Return: The notice, or NULL.
 */
struct rdg_notice *rdg_notice_take_error(struct rdg_endpoint *ep)
{
	struct rdg_notices *notices = &ep->notices;
	struct rdg_notice *notice;

	spin_lock_bh(&ep->lock);
	notice = rdg_notice_take_first(&notices->peer_events, &notices->nr_peer_events);
	if (notice)
		rb_erase(&notice->by_addr, &notices->peer_index);
	else
		notice = rdg_notice_take_first(&notices->errors, &notices->nr_errors);
	spin_unlock_bh(&ep->lock);
	return notice;
}

/**
 * rdg_notice_return_error() - give back a notice that could not be copied out
 * @ep: the endpoint
 * @notice: from rdg_notice_take_error(), and the endpoint's again
 *
 * Context: Any context but hardirq. Takes the endpoint's lock.
 */
void rdg_notice_return_error(struct rdg_endpoint *ep, struct rdg_notice *notice)
{
	struct rdg_notices *notices = &ep->notices;

	spin_lock_bh(&ep->lock);
	if (notice->type == RDG_PEER_EVENT) {
		list_add(&notice->node, &notices->peer_events);
		rb_add(&notice->by_addr, &notices->peer_index, rdg_notice_less);
		rdg_notices_count(&notices->nr_peer_events, 1);
	} else {
		list_add(&notice->node, &notices->errors);
		rdg_notices_count(&notices->nr_errors, 1);
	}
	spin_unlock_bh(&ep->lock);
}

/**
 * rdg_notice_take_status() - take the next of RDS's notices
 * @ep: the endpoint
 * @type: RDS_CMSG_RDMA_STATUS or RDS_CMSG_ZCOPY_COMPLETION
 *
 * The caller frees it, or passes it to rdg_notice_return_statuses().
 *
 * Context: Any context but hardirq. Takes the endpoint's lock.
 * Return: The notice, or NULL.
 */
struct rdg_notice *rdg_notice_take_status(struct rdg_endpoint *ep, u16 type)
{
	struct rdg_notices *notices = &ep->notices;
	struct rdg_notice *notice;

	spin_lock_bh(&ep->lock);
	notice = rdg_notice_take_first(rdg_status_queue(notices, type), &notices->nr_statuses);
	spin_unlock_bh(&ep->lock);
	return notice;
}

/**
 * rdg_notice_return_statuses() - give back notices, to be read first and in the same order
 * @ep: the endpoint
 * @taken: a list of notices from rdg_notice_take_status(), which this empties
 *
 * Context: Any context but hardirq. Takes the endpoint's lock.
 */
void rdg_notice_return_statuses(struct rdg_endpoint *ep, struct list_head *taken)
{
	struct rdg_notice *notice, *prev;

	spin_lock_bh(&ep->lock);
	list_for_each_entry_safe_reverse(notice, prev, taken, node) {
		list_move(&notice->node, rdg_status_queue(&ep->notices, notice->type));
		rdg_notices_count(&ep->notices.nr_statuses, 1);
	}
	spin_unlock_bh(&ep->lock);
	ep->sk->sk_data_ready(ep->sk);
}

/**
 * rdg_notice_take_cong_update() - take the mask of ports that have cleared
 * @ep: the endpoint
 * @peek: leave it in place
 *
 * Context: Any context but hardirq. Takes the endpoint's lock.
 * Return: The mask, or 0.
 */
u64 rdg_notice_take_cong_update(struct rdg_endpoint *ep, bool peek)
{
	u64 cleared;

	spin_lock_bh(&ep->lock);
	cleared = ep->notices.cong_cleared;
	if (!peek)
		WRITE_ONCE(ep->notices.cong_cleared, 0);
	spin_unlock_bh(&ep->lock);
	return cleared;
}

/**
 * rdg_notice_return_cong_update() - give back a mask that could not be copied out
 * @ep: the endpoint
 * @cleared: from rdg_notice_take_cong_update()
 *
 * Context: Any context but hardirq. Takes the endpoint's lock.
 */
void rdg_notice_return_cong_update(struct rdg_endpoint *ep, u64 cleared)
{
	spin_lock_bh(&ep->lock);
	__rdg_notice_cong_update(ep, cleared);
	spin_unlock_bh(&ep->lock);
}
