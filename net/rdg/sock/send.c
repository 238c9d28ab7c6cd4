// SPDX-License-Identifier: GPL-2.0
/* sendmsg. Unicast takes no sleeping lock, so threads that share a socket do not queue. */

#include <linux/sched/signal.h>

#include "sock.h"

/* The socket core and io_uring add those of the second line on their own. */
#define RDG_SEND_FLAGS	(MSG_DONTWAIT | MSG_NOSIGNAL | MSG_CONFIRM | MSG_ZEROCOPY | \
			 MSG_EOR | MSG_BATCH | MSG_WAITALL | MSG_CMSG_COMPAT)

static int rdg_get_destination(struct rdg_sock *rs, struct msghdr *msg, struct rdg_send *send)
{
	int err;

	if (msg->msg_name && msg->msg_namelen)
		return rdg_addr_from_sockaddr(&send->key.remote, &send->dport,
					      msg->msg_name, msg->msg_namelen);

	spin_lock_bh(&rs->ep->lock);
	err = rs->connected ? 0 : -EDESTADDRREQ;
	send->key.remote = rs->remote;
	send->dport = rs->remote_port;
	spin_unlock_bh(&rs->ep->lock);
	return err;
}

static int rdg_try_send(struct rdg_sock *rs, struct rdg_send *send, bool last_try)
{
	struct rdg_net *rn = rs->ep->rn;
	int err;

	send->notify = last_try && rdg_wants_dest_notices(rs);
	err = send->stream ? rdg_stream_send(send->stream, send) :
			     rdg_endpoint_send(rs->ep, send);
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

static bool rdg_wants_report(const struct rdg_sock *rs, const struct rdg_control *control)
{
	return control->id.flags & RDG_MSG_CONFIRM || rdg_option(rs, RDG_OPT_RECVERR);
}

static int rdg_check_notice_room(struct rdg_sock *rs, const struct rdg_control *control)
{
	bool notice = rdg_wants_report(rs, control) || rdg_option(rs, RDG_OPT_DEST_EVENTS);

	if ((notice && READ_ONCE(rs->nr_notices) >= RDG_NOTICES_MAX) ||
	    ((control->op || control->zcopy) && READ_ONCE(rs->nr_statuses) >= RDG_NOTICES_MAX)) {
		rdg_count(rs->ep->rn, send_reports_full);
		return -ENOBUFS;
	}
	return 0;
}

static int rdg_get_stream(struct rdg_sock *rs, struct rdg_send *send,
			  const struct rdg_control *control)
{
	if (control->op || control->region || control->zcopy)
		return -EOPNOTSUPP;
	send->stream = rdg_sock_stream(rs, &send->key.remote, send->dport);
	return PTR_ERR_OR_ZERO(send->stream);
}

/* Make the msg and queue it. On failure nothing of it remains. */
static int rdg_send_new(struct rdg_sock *rs, struct rdg_send *send, struct iov_iter *iter,
			u32 len, struct rdg_control *control, long *timeout)
{
	int err;

	send->msg = control->zcopy ? rdg_msg_zerocopy(rs, iter, control->zcopy) :
				     rdg_msg_from_iter(iter, len, send->stream ? RDG_GROUP_HDR : 0);
	if (IS_ERR(send->msg))
		return PTR_ERR(send->msg);

	err = (rdg_wants_report(rs, control) ? rdg_reserve_report(send, &control->id) : 0) ?:
	      (control->region ? rdg_attach_region(rs, send->msg, control) : 0) ?:
	      (control->op ? rdg_attach_op(rs, send, control->op) : 0) ?:
	      rdg_choose_source(rs, &send->key) ?: rdg_send_or_wait(rs, send, timeout);
	if (!err)
		return 0;

	/* io_uring tries again with the same iterator. */
	iov_iter_revert(iter, len);
	rdg_msg_free(send->msg);
	if (control->mapped)
		rdg_region_free(rs->regions, control->mapped);
	return err;
}

int rdg_sendmsg(struct socket *sock, struct msghdr *msg, size_t len)
{
	struct sock *sk = sock->sk;
	long timeout = sock_sndtimeo(sk, msg->msg_flags & MSG_DONTWAIT);
	bool zerocopy = msg->msg_flags & MSG_ZEROCOPY && sock_flag(sk, SOCK_ZEROCOPY);
	struct rdg_sock *rs = rdg_sk(sk);
	struct rdg_send send = {
		.key.tos	= READ_ONCE(rs->tos),
		.user		= rs->ep->user,
		.more		= msg->msg_flags & MSG_BATCH,
	};
	struct rdg_control control = {};
	int err;

	if (msg->msg_flags & ~RDG_SEND_FLAGS)
		return -EOPNOTSUPP;
	if (len > RDG_MAX_DATAGRAM)
		return -EMSGSIZE;
	err = rdg_parse_control(msg, &control);
	if (err)
		return err;
	/* A completion that cannot come, or that nobody could match, is a mistake. */
	if (control.zcopy ? !zerocopy || !len : msg->msg_flags & MSG_ZEROCOPY)
		return -EINVAL;
	err = rdg_get_destination(rs, msg, &send) ?: sock_error(sk) ?:
	      rdg_check_notice_room(rs, &control);
	if (!err && unlikely(rdg_addr_is_multicast(&send.key.remote)))
		err = rdg_get_stream(rs, &send, &control);
	if (err)
		return err;

	/* Do not copy or pin much only to refuse it. An unbound socket has room. */
	if ((len > RDG_MSG_SMALL || control.op || control.region) && rdg_endpoint_is_bound(rs->ep))
		err = rdg_choose_source(rs, &send.key) ?: rdg_send_or_wait(rs, &send, &timeout);
	err = err ?: rdg_send_new(rs, &send, &msg->msg_iter, len, &control, &timeout);
	if (err == -EBUSY)
		return rdg_option(rs, RDG_OPT_CONG_MONITOR) || rdg_is_rds(sk) ? -ENOBUFS : -EAGAIN;
	if (!err && !rdg_option(rs, RDG_OPT_HAS_SENT))
		set_bit(RDG_OPT_HAS_SENT, &rs->options);
	return err ?: len;
}
