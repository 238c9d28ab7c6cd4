// SPDX-License-Identifier: GPL-2.0
/*
 * The error queue. It is not sk_error_queue, which drops entries when the socket
 * is full: a notice has its memory before the event that it tells of.
 */

#include <linux/sched/mm.h>

#include "sock.h"

void rdg_sock_notify(struct sock *sk, struct rdg_notice *notice)
{
	struct rdg_sock *rs = rdg_sk(sk);

	lockdep_assert_held(&rs->ep->lock);

	if (notice->type == RDS_CMSG_RDMA_STATUS || notice->type == RDS_CMSG_ZCOPY_COMPLETION) {
		rdg_queue_status(rs, notice);
		return;
	}
	if (notice->type == RDG_DEST_EVENT) {
		if (rdg_option(rs, RDG_OPT_CONG_MONITOR)) {
			WRITE_ONCE(rs->cong_cleared,
				   rs->cong_cleared | RDS_CONG_MONITOR_MASK(notice->port));
			sk->sk_data_ready(sk);
		}
		if (!rdg_option(rs, RDG_OPT_DEST_EVENTS)) {
			kfree(notice);
			return;
		}
	}
	list_add_tail(&notice->node, &rs->notices);
	WRITE_ONCE(rs->nr_notices, rs->nr_notices + 1);
	sk_error_report(sk);
}

void rdg_sock_failed(struct sock *sk, const struct rdg_addr *to, u16 port, int error)
{
	if (rdg_is_rds(sk) || !rdg_is_connected_to(rdg_sk(sk), to, port))
		return;
	WRITE_ONCE(sk->sk_err, error);
	sk_error_report(sk);
}

static int rdg_notice_cmp(const void *addr, const struct rb_node *node)
{
	return rdg_addr_cmp(addr, &rb_entry(node, struct rdg_notice, by_addr)->addr);
}

static bool rdg_notice_less(struct rb_node *a, const struct rb_node *b)
{
	return rdg_notice_cmp(&rb_entry(a, struct rdg_notice, by_addr)->addr, b) < 0;
}

/* Fold @event into the notice that waits for its address, or queue @spare for it. */
static bool rdg_queue_peer_event(struct rdg_sock *rs, const struct rdg_addr *addr,
				 const struct rdg_peer_event *event, struct rdg_notice *spare)
{
	struct rdg_net *rn = rs->ep->rn;
	struct rdg_notice *notice;
	struct rb_node *node;

	lockdep_assert_held(&rs->ep->lock);

	node = rb_find(addr, &rs->peer_index, rdg_notice_cmp);
	if (node) {
		notice = rb_entry(node, struct rdg_notice, by_addr);
		notice->peer.node = event->node ?: notice->peer.node;
		notice->peer.events |= event->events;
		notice->peer.up = event->up;
		return false;
	}
	if (rs->nr_peer_notices >= rdg_cfg(rn, max_peers)) {
		notice = list_last_entry(&rs->peer_notices, struct rdg_notice, node);
		notice->peer.events |= RDG_PEER_OVERFLOW;
		rdg_count(rn, peer_events_overflow);
		return false;
	}

	*spare = (struct rdg_notice) { .type = RDG_PEER_EVENT, .addr = *addr, .peer = *event };
	list_add_tail(&spare->node, &rs->peer_notices);
	rb_add(&spare->by_addr, &rs->peer_index, rdg_notice_less);
	rs->nr_peer_notices++;
	return true;
}

void rdg_sock_peer_event(struct rdg_net *rn, const struct rdg_peer_key *key,
			 const struct rdg_peer_event *event)
{
	struct rdg_notice *spare;
	struct mem_cgroup *ours;
	struct rdg_sock *rs;

	mutex_lock(&rn->watch_lock);
	list_for_each_entry(rs, &rn->watchers, watch_node) {
		if (rdg_endpoint_is_bound(rs->ep) && !rdg_addr_covers(&rs->ep->addr, &key->local))
			continue;
		ours = set_active_memcg(rs->sk.sk_memcg);
		spare = kmalloc(sizeof(*spare), GFP_KERNEL_ACCOUNT | __GFP_NOFAIL);
		set_active_memcg(ours);

		spin_lock_bh(&rs->ep->lock);
		if (rdg_queue_peer_event(rs, &key->remote, event, spare))
			spare = NULL;
		spin_unlock_bh(&rs->ep->lock);
		sk_error_report(&rs->sk);
		kfree(spare);
		cond_resched();
	}
	mutex_unlock(&rn->watch_lock);
}

/* The caller holds the socket's lock, or is closing it. */
void rdg_watch_peers(struct rdg_sock *rs, bool on)
{
	struct rdg_net *rn = rs->ep->rn;

	if (on == rdg_option(rs, RDG_OPT_PEER_EVENTS))
		return;
	mutex_lock(&rn->watch_lock);
	assign_bit(RDG_OPT_PEER_EVENTS, &rs->options, on);
	if (on)
		list_add_tail(&rs->watch_node, &rn->watchers);
	else
		list_del(&rs->watch_node);
	mutex_unlock(&rn->watch_lock);
}

static int rdg_put_notice(struct msghdr *msg, struct rdg_notice *notice)
{
	int len = notice->type == RDG_REPORT ? sizeof(notice->report) :
		  notice->type == RDG_DEST_EVENT ? sizeof(notice->dest) :
		  notice->type == RDG_PEER_EVENT ? sizeof(notice->peer) : sizeof(notice->group);
	int err = put_cmsg(msg, SOL_RDG, notice->type, len, &notice->report);

	if (err || msg->msg_flags & MSG_CTRUNC)
		return err ?: -EMSGSIZE;
	if (msg->msg_name)
		msg->msg_namelen = rdg_addr_to_sockaddr(msg->msg_name, &notice->addr, notice->port);
	msg->msg_flags |= MSG_ERRQUEUE;
	return 0;
}

int rdg_recv_notice(struct rdg_sock *rs, struct msghdr *msg)
{
	struct rdg_notice *notice;
	struct list_head *queue;
	unsigned int *count;
	int err;

	spin_lock_bh(&rs->ep->lock);
	queue = rs->nr_peer_notices ? &rs->peer_notices : &rs->notices;
	count = rs->nr_peer_notices ? &rs->nr_peer_notices : &rs->nr_notices;
	notice = list_first_entry_or_null(queue, struct rdg_notice, node);
	if (notice) {
		list_del(&notice->node);
		if (notice->type == RDG_PEER_EVENT)
			rb_erase(&notice->by_addr, &rs->peer_index);
		WRITE_ONCE(*count, *count - 1);
	}
	spin_unlock_bh(&rs->ep->lock);
	if (!notice)
		return -EAGAIN;

	err = rdg_put_notice(msg, notice);
	if (!err) {
		kfree(notice);
		return 0;
	}

	spin_lock_bh(&rs->ep->lock);
	list_add(&notice->node, queue);
	if (notice->type == RDG_PEER_EVENT)
		rb_add(&notice->by_addr, &rs->peer_index, rdg_notice_less);
	WRITE_ONCE(*count, *count + 1);
	spin_unlock_bh(&rs->ep->lock);
	return err;
}

void rdg_free_notices(struct rdg_sock *rs)
{
	struct rdg_notice *notice, *next;

	list_splice(&rs->peer_notices, &rs->notices);
	list_splice(&rs->statuses, &rs->notices);
	list_splice(&rs->completions, &rs->notices);
	list_for_each_entry_safe(notice, next, &rs->notices, node)
		kfree(notice);
}
