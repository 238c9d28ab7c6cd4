// SPDX-License-Identifier: GPL-2.0
/*
 * Giving notices to the program, as control messages. Ours come with MSG_ERRQUEUE, and those
 * of RDS with plain recvmsg. A call that has no room for a notice leaves it for the next.
 */

#include <net/compat.h>

#include "internal.h"

/* struct rds_rdma_notify as i386 has it, without padding. */
struct rdg_compat_notify {
	compat_u64	user_token;
	s32		status;
};

static size_t rdg_notice_size(const struct rdg_notice *notice)
{
	switch (notice->type) {
	case RDG_REPORT:
		return sizeof(notice->report);
	case RDG_DEST_EVENT:
		return sizeof(notice->dest);
	case RDG_PEER_EVENT:
		return sizeof(notice->peer);
	case RDG_WATCH_EVENT:
		return sizeof(notice->watch);
	case RDG_MR_EVENT:
		return sizeof(notice->mr);
	default:
		return sizeof(notice->group);
	}
}

static bool rdg_notice_has_position(const struct rdg_sock *rs, const struct rdg_notice *notice)
{
	return notice->type == RDG_GROUP_EVENT && notice->group.change == RDG_GROUP_LOST &&
	       rdg_sock_flag(rs, RDG_F_GROUP_POSITION);
}

static int rdg_put_notice(struct rdg_sock *rs, struct msghdr *msg, struct rdg_notice *notice)
{
	int err = put_cmsg(msg, SOL_RDG, notice->type, rdg_notice_size(notice), &notice->report);

	if (!err && rdg_notice_has_position(rs, notice))
		err = put_cmsg(msg, SOL_RDG, RDG_GROUP_POSITION, sizeof(notice->position),
			       &notice->position);
	if (err)
		return err;
	if (msg->msg_flags & MSG_CTRUNC)
		return -EMSGSIZE;
	if (msg->msg_name && notice->type != RDG_MR_EVENT)
		msg->msg_namelen = rdg_addr_to_sockaddr(msg->msg_name, &notice->addr, notice->port);
	msg->msg_flags |= MSG_ERRQUEUE;
	return 0;
}

int rdg_recv_notice(struct rdg_sock *rs, struct msghdr *msg)
{
	int err = rdg_subscriber_catch_up(rs->ep);
	struct rdg_notice *notice;

	/* Reading what there is frees memory for the rest. */
	notice = rdg_notice_take_error(rs->ep);
	if (!notice)
		return err ?: -EAGAIN;
	err = rdg_put_notice(rs, msg, notice);
	if (err)
		rdg_notice_return_error(rs->ep, notice);
	else
		kfree(notice);
	return err;
}

static bool rdg_cmsg_fits(const struct msghdr *msg, size_t size)
{
	if (msg->msg_flags & MSG_CMSG_COMPAT)
		size += sizeof(struct compat_cmsghdr);
	else
		size += sizeof(struct cmsghdr);
	return msg->msg_control && msg->msg_controllen >= size;
}

static bool rdg_has_statuses(const struct rdg_sock *rs)
{
	return READ_ONCE(rs->ep->notices.nr_statuses);
}

/*
 * Free the notices that were @taken, or give them back if the program only peeked or could
 * not get them. Like the functions below, it returns 1 if it gave something, 0, or -EFAULT.
 */
static int rdg_finish_statuses(struct rdg_sock *rs, struct list_head *taken, int flags, int err)
{
	struct rdg_notice *notice, *next;

	if (list_empty(taken))
		return 0;
	if (err || flags & MSG_PEEK) {
		rdg_notice_return_statuses(rs->ep, taken);
		return err ? err : 1;
	}
	list_for_each_entry_safe(notice, next, taken, node)
		kfree(notice);
	return 1;
}

static int rdg_recv_cong_update(struct rdg_sock *rs, struct msghdr *msg, int flags)
{
	u64 cleared;
	int err;

	if (!READ_ONCE(rs->ep->notices.cong_cleared) || !rdg_cmsg_fits(msg, sizeof(cleared)))
		return 0;
	cleared = rdg_notice_take_cong_update(rs->ep, flags & MSG_PEEK);
	if (!cleared)
		return 0;
	err = put_cmsg(msg, SOL_RDS, RDS_CMSG_CONG_UPDATE, sizeof(cleared), &cleared);
	if (!err)
		return 1;
	rdg_notice_return_cong_update(rs->ep, cleared);
	return err;
}

/* Give as many statuses of operations as fit, or else the congestion update. */
int rdg_recv_statuses(struct rdg_sock *rs, struct msghdr *msg, int flags)
{
	size_t size = sizeof(struct rds_rdma_notify);
	struct rdg_notice *notice;
	LIST_HEAD(taken);
	int ret = 0;

	if (msg->msg_flags & MSG_CMSG_COMPAT)
		size = sizeof(struct rdg_compat_notify);
	while (!ret && rdg_has_statuses(rs) && rdg_cmsg_fits(msg, size)) {
		notice = rdg_notice_take_status(rs->ep, RDS_CMSG_RDMA_STATUS);
		if (!notice)
			break;
		list_add_tail(&notice->node, &taken);
		ret = put_cmsg(msg, SOL_RDS, RDS_CMSG_RDMA_STATUS, size, &notice->status);
	}
	ret = rdg_finish_statuses(rs, &taken, flags, ret);
	if (ret)
		return ret;
	return rdg_recv_cong_update(rs, msg, flags);
}

int rdg_recv_completions(struct rdg_sock *rs, struct msghdr *msg, int flags)
{
	struct rds_zcopy_cookies done = {};
	struct rdg_notice *notice;
	LIST_HEAD(taken);
	int err;

	if (!rdg_has_statuses(rs) || !rdg_cmsg_fits(msg, sizeof(done)))
		return 0;
	while (done.num < RDS_MAX_ZCOOKIES) {
		notice = rdg_notice_take_status(rs->ep, RDS_CMSG_ZCOPY_COMPLETION);
		if (!notice)
			break;
		list_add_tail(&notice->node, &taken);
		done.cookies[done.num++] = notice->zcopy_cookie;
	}
	if (!done.num)
		return 0;
	err = put_cmsg(msg, SOL_RDS, RDS_CMSG_ZCOPY_COMPLETION, sizeof(done), &done);
	return rdg_finish_statuses(rs, &taken, flags, err);
}
