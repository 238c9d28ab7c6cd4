// SPDX-License-Identifier: GPL-2.0
/*
 * RDS's notices, which come through plain recvmsg as control messages: statuses,
 * congestion updates and zero-copy completions. A call that has no room for one
 * leaves it for the next.
 *
 * Each receiving function returns 1 if it gave something, 0, or -EFAULT.
 */

#include <net/compat.h>

#include "sock.h"

/* On i386 it has no padding. */
struct rdg_compat_notify {
	compat_u64	user_token;
	s32		status;
};

void rdg_queue_status(struct rdg_sock *rs, struct rdg_notice *notice)
{
	lockdep_assert_held(&rs->ep->lock);

	list_add_tail(&notice->node,
		      notice->type == RDS_CMSG_RDMA_STATUS ? &rs->statuses : &rs->completions);
	WRITE_ONCE(rs->nr_statuses, rs->nr_statuses + 1);
	rs->sk.sk_data_ready(&rs->sk);
}

static bool rdg_cmsg_fits(const struct msghdr *msg, size_t size)
{
	size += msg->msg_flags & MSG_CMSG_COMPAT ? sizeof(struct compat_cmsghdr) :
						   sizeof(struct cmsghdr);
	return msg->msg_control && msg->msg_controllen >= size;
}

static struct rdg_notice *rdg_take_status(struct rdg_sock *rs, struct list_head *queue,
					  struct list_head *taken)
{
	struct rdg_notice *notice;

	spin_lock_bh(&rs->ep->lock);
	notice = list_first_entry_or_null(queue, struct rdg_notice, node);
	if (notice) {
		list_move_tail(&notice->node, taken);
		WRITE_ONCE(rs->nr_statuses, rs->nr_statuses - 1);
	}
	spin_unlock_bh(&rs->ep->lock);
	return notice;
}

/* Free what was taken; or put it back, if the program only peeked or did not get it. */
static int rdg_finish_statuses(struct rdg_sock *rs, struct list_head *queue,
			       struct list_head *taken, int flags, int err)
{
	struct rdg_notice *notice, *next;

	if (list_empty(taken))
		return 0;
	if (!err && !(flags & MSG_PEEK)) {
		list_for_each_entry_safe(notice, next, taken, node)
			kfree(notice);
		return 1;
	}

	spin_lock_bh(&rs->ep->lock);
	list_for_each_entry(notice, taken, node)
		WRITE_ONCE(rs->nr_statuses, rs->nr_statuses + 1);
	list_splice(taken, queue);
	spin_unlock_bh(&rs->ep->lock);
	rs->sk.sk_data_ready(&rs->sk);
	return err ?: 1;
}

static int rdg_recv_update(struct rdg_sock *rs, struct msghdr *msg, int flags)
{
	u64 cleared;
	int err;

	spin_lock_bh(&rs->ep->lock);
	cleared = rs->cong_cleared;
	if (!(flags & MSG_PEEK))
		WRITE_ONCE(rs->cong_cleared, 0);
	spin_unlock_bh(&rs->ep->lock);
	if (!cleared)
		return 0;

	err = put_cmsg(msg, SOL_RDS, RDS_CMSG_CONG_UPDATE, sizeof(cleared), &cleared);
	if (!err)
		return 1;
	spin_lock_bh(&rs->ep->lock);
	WRITE_ONCE(rs->cong_cleared, rs->cong_cleared | cleared);
	spin_unlock_bh(&rs->ep->lock);
	rs->sk.sk_data_ready(&rs->sk);
	return err;
}

/* As many statuses as fit, or else the congestion update. */
int rdg_recv_statuses(struct rdg_sock *rs, struct msghdr *msg, int flags)
{
	size_t size = msg->msg_flags & MSG_CMSG_COMPAT ? sizeof(struct rdg_compat_notify) :
							 sizeof(struct rds_rdma_notify);
	struct rdg_notice *notice;
	LIST_HEAD(taken);
	int err = 0;

	while (!err && READ_ONCE(rs->nr_statuses) && rdg_cmsg_fits(msg, size) &&
	       (notice = rdg_take_status(rs, &rs->statuses, &taken)))
		err = put_cmsg(msg, SOL_RDS, RDS_CMSG_RDMA_STATUS, size, &notice->status);
	err = rdg_finish_statuses(rs, &rs->statuses, &taken, flags, err);
	if (err || !READ_ONCE(rs->cong_cleared) || !rdg_cmsg_fits(msg, sizeof(u64)))
		return err;
	return rdg_recv_update(rs, msg, flags);
}

int rdg_recv_completions(struct rdg_sock *rs, struct msghdr *msg, int flags)
{
	struct rds_zcopy_cookies done = {};
	struct rdg_notice *notice;
	LIST_HEAD(taken);

	if (!READ_ONCE(rs->nr_statuses) || !rdg_cmsg_fits(msg, sizeof(done)))
		return 0;
	while (done.num < RDS_MAX_ZCOOKIES &&
	       (notice = rdg_take_status(rs, &rs->completions, &taken)))
		done.cookies[done.num++] = notice->zcopy_cookie;
	return !done.num ? 0 : rdg_finish_statuses(rs, &rs->completions, &taken, flags,
			put_cmsg(msg, SOL_RDS, RDS_CMSG_ZCOPY_COMPLETION, sizeof(done), &done));
}
