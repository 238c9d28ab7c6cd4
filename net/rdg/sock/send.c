// SPDX-License-Identifier: GPL-2.0
/* sendmsg. It takes no sleeping lock, so threads that share a socket do not queue. */

#include <linux/sched/signal.h>

#include "sock.h"

/* The socket core and io_uring add all but the first two on their own. */
#define RDG_SEND_FLAGS	(MSG_DONTWAIT | MSG_NOSIGNAL | MSG_CONFIRM | MSG_EOR | MSG_BATCH | \
			 MSG_WAITALL | MSG_CMSG_COMPAT)

/* Read a structure that may be older and shorter, or newer and longer, than ours. */
static int rdg_cmsg_struct(void *dst, size_t size, size_t min, struct cmsghdr *cmsg)
{
	size_t len = cmsg->cmsg_len - sizeof(*cmsg);

	if (len < min)
		return -EINVAL;
	if (len > size && memchr_inv(CMSG_DATA(cmsg) + size, 0, len - size))
		return -E2BIG;
	memcpy_and_pad(dst, size, CMSG_DATA(cmsg), len, 0);
	return 0;
}

static int rdg_parse_cmsgs(struct msghdr *msg, struct rdg_msg_id *id)
{
	struct cmsghdr *cmsg;
	bool seen = false;
	int err;

	for_each_cmsghdr(cmsg, msg) {
		if (!CMSG_OK(msg, cmsg))
			return -EINVAL;
		if (cmsg->cmsg_level != SOL_RDG && cmsg->cmsg_level != SOL_RDS)
			continue;
		if (cmsg->cmsg_level != SOL_RDG || cmsg->cmsg_type != RDG_MSG_ID || seen)
			return -EINVAL;

		err = rdg_cmsg_struct(id, sizeof(*id), sizeof(id->id), cmsg);
		if (err)
			return err;
		if (id->flags & ~RDG_MSG_CONFIRM || id->reserved)
			return -EINVAL;
		seen = true;
	}
	return 0;
}

static int rdg_get_destination(struct rdg_sock *rs, struct msghdr *msg, struct rdg_send *send)
{
	int err;

	if (msg->msg_name && msg->msg_namelen)
		return rdg_addr_from_sockaddr(&send->key.remote, &send->dport,
					      msg->msg_name, msg->msg_namelen);

	spin_lock_bh(&rs->port->lock);
	err = rs->connected ? 0 : -EDESTADDRREQ;
	send->key.remote = rs->remote;
	send->dport = rs->remote_port;
	spin_unlock_bh(&rs->port->lock);
	return err;
}

static int rdg_try_send(struct rdg_sock *rs, struct rdg_send *send, bool last_try)
{
	struct rdg_net *rn = rs->port->rn;
	int err;

	send->notify = last_try && rdg_wants_dest_notices(rs);
	err = rdg_port_send(rs->port, send);
	switch (err) {
	case -EBUSY:
		rdg_count(rn, send_congested);
		break;
	case -EAGAIN:
		rdg_count(rn, send_buffer_full);
		break;
	case -EPERM:
		rdg_count(rn, send_denied);
		break;
	case -ENOBUFS:
		rdg_count(rn, send_peer_limit);
		break;
	}
	return err;
}

static bool rdg_no_room(int err)
{
	return err == -EAGAIN || err == -EBUSY;
}

static int rdg_send_or_wait(struct rdg_sock *rs, struct rdg_send *send, long *timeout)
{
	DEFINE_WAIT_FUNC(wait, woken_wake_function);
	struct sock *sk = &rs->sk;
	int err;

	err = rdg_try_send(rs, send, !*timeout);
	if (!rdg_no_room(err) || !*timeout)
		return err;

	add_wait_queue(sk_sleep(sk), &wait);
	while (rdg_no_room(err = rdg_try_send(rs, send, !*timeout)) && *timeout) {
		if (signal_pending(current)) {
			err = sock_intr_errno(*timeout);
			break;
		}
		*timeout = wait_woken(&wait, TASK_INTERRUPTIBLE, *timeout);
	}
	remove_wait_queue(sk_sleep(sk), &wait);
	return err;
}

static int rdg_reserve_report(struct rdg_send *send, const struct rdg_msg_id *id)
{
	struct rdg_notice *notice = kmalloc(sizeof(*notice), GFP_KERNEL_ACCOUNT);

	if (!notice)
		return -ENOMEM;
	*notice = (struct rdg_notice) {
		.type		= RDG_REPORT,
		.addr		= send->key.remote,
		.port		= send->dport,
		.confirm	= id->flags & RDG_MSG_CONFIRM,
		.report.id	= id->id,
	};
	rdg_msg_set_report(send->msg, notice);
	return 0;
}

int rdg_sendmsg(struct socket *sock, struct msghdr *msg, size_t len)
{
	struct sock *sk = sock->sk;
	long timeout = sock_sndtimeo(sk, msg->msg_flags & MSG_DONTWAIT);
	struct rdg_sock *rs = rdg_sk(sk);
	struct rdg_msg_id id = {};
	struct rdg_send send = {};
	bool report;
	int err;

	if (msg->msg_flags & ~RDG_SEND_FLAGS)
		return -EOPNOTSUPP;
	if (len > RDG_MAX_DATAGRAM)
		return -EMSGSIZE;
	err = rdg_parse_cmsgs(msg, &id) ?: rdg_get_destination(rs, msg, &send) ?: sock_error(sk);
	if (err)
		return err;

	report = id.flags & RDG_MSG_CONFIRM || rdg_option(rs, RDG_OPT_RECVERR);
	if ((report || rdg_option(rs, RDG_OPT_DEST_EVENTS)) &&
	    READ_ONCE(rs->nr_notices) >= RDG_NOTICES_MAX) {
		rdg_count(rs->port->rn, send_reports_full);
		return -ENOBUFS;
	}

	/* Do not copy a large datagram only to refuse it. An unbound socket has room. */
	if (len > RDG_MSG_SMALL && rdg_port_is_bound(rs->port)) {
		err = rdg_choose_source(rs, &send.key) ?: rdg_send_or_wait(rs, &send, &timeout);
		if (err)
			goto out;
	}

	send.msg = rdg_msg_from_iter(&msg->msg_iter, len);
	if (IS_ERR(send.msg))
		return PTR_ERR(send.msg);
	err = (report ? rdg_reserve_report(&send, &id) : 0) ?:
	      rdg_choose_source(rs, &send.key) ?: rdg_send_or_wait(rs, &send, &timeout);
	if (!err)
		return len;

	/* io_uring tries again with the same iterator. */
	iov_iter_revert(&msg->msg_iter, len);
	rdg_msg_free(send.msg);
out:
	if (err == -EBUSY)
		return rdg_option(rs, RDG_OPT_CONG_MONITOR) ? -ENOBUFS : -EAGAIN;
	return err;
}
