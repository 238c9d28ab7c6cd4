// SPDX-License-Identifier: GPL-2.0
/* sendmsg. Unicast takes no sleeping lock, so threads that share a socket do not queue. */

#include <linux/sched/signal.h>

#include "internal.h"
#include "wire/group.h"

/* The socket core and io_uring add the flags of the second line on their own. */
#define RDG_SEND_FLAGS	(MSG_DONTWAIT | MSG_NOSIGNAL | MSG_CONFIRM | MSG_ZEROCOPY | \
			 MSG_EOR | MSG_BATCH | MSG_WAITALL | MSG_CMSG_COMPAT)

/* One call of sendmsg. */
struct rdg_call {
	struct rdg_send		send;
	struct rdg_control	control;
	struct rdg_origin	named;
	const struct rdg_origin	*origin;	/* @named, if the program named anything */
	struct rdg_stream	*stream;	/* if the destination is a group */
	long			timeout;	/* what is left of SO_SNDTIMEO */
	bool			has_source;	/* send.key.local is chosen */
};

static int rdg_get_destination(struct rdg_sock *rs, struct msghdr *msg, struct rdg_send *send)
{
	if (msg->msg_name && msg->msg_namelen)
		return rdg_addr_from_sockaddr(&send->key.remote, &send->dport, msg->msg_name,
					      msg->msg_namelen);
	if (!rdg_endpoint_get_remote(rs->ep, &send->key.remote, &send->dport))
		return -EDESTADDRREQ;
	return 0;
}

static int rdg_try_send(struct rdg_sock *rs, struct rdg_call *call)
{
	struct rdg_net *rn = rs->ep->rn;
	int err;

	/* A notice follows only if the program will see that this send was turned away. */
	call->send.notify = !call->timeout && rdg_endpoint_hears_of_clearing(rs->ep);
	if (call->stream)
		err = rdg_stream_send(call->stream, &call->send);
	else
		err = rdg_send_from_source(rs, call->origin, &call->send, rdg_endpoint_send);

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
	case -EADDRNOTAVAIL:
		rdg_count(rn, send_no_source);
		break;
	}
	return err;
}

static bool rdg_should_wait(const struct rdg_call *call, int err)
{
	return (err == -EAGAIN || err == -EBUSY) && call->timeout;
}

static int rdg_call_choose_source(struct rdg_sock *rs, struct rdg_call *call)
{
	int err;

	if (call->stream || call->has_source)
		return 0;
	err = rdg_choose_source(rs, call->origin, &call->send);
	call->has_source = !err;
	return err;
}

/* Queue the call's msg, or with none only wait until there is room for one. */
static int rdg_send_or_wait(struct rdg_sock *rs, struct rdg_call *call)
{
	DEFINE_WAIT_FUNC(wait, woken_wake_function);
	struct sock *sk = &rs->sk;
	int err;

	err = rdg_call_choose_source(rs, call);
	if (err)
		return err;
	err = rdg_try_send(rs, call);
	if (!rdg_should_wait(call, err))
		return err;

	add_wait_queue(sk_sleep(sk), &wait);
	for (;;) {
		err = rdg_try_send(rs, call);
		if (!rdg_should_wait(call, err))
			break;
		if (signal_pending(current)) {
			err = sock_intr_errno(call->timeout);
			break;
		}
		call->timeout = wait_woken(&wait, TASK_INTERRUPTIBLE, call->timeout);
	}
	remove_wait_queue(sk_sleep(sk), &wait);
	return err;
}

static bool rdg_wants_report(const struct rdg_sock *rs, const struct rdg_control *control)
{
	return control->id.flags & RDG_MSG_CONFIRM || rdg_endpoint_wants(rs->ep, RDG_WANT_REPORTS);
}

/* The report gets its memory now, so that telling the datagram's fate cannot fail. */
static int rdg_attach_report(struct rdg_send *send, const struct rdg_msg_id *id)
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
	send->msg->report = notice;
	return 0;
}

static int rdg_attach_tag(struct rdg_msg *msg, const struct rdg_control *control)
{
	msg->tag = kmalloc(sizeof(*msg->tag), GFP_KERNEL_ACCOUNT);
	if (!msg->tag)
		return -ENOMEM;
	*msg->tag = (struct rdg_msg_tag) {
		.msg		= msg,
		.has_timeout	= control->has_timeout,
		.timeout	= msecs_to_jiffies(min_t(u32, control->timeout_ms, INT_MAX)),
		.has_id		= control->has_id,
		.id		= control->id.id,
	};
	return 0;
}

/* Whatever this attaches goes with the msg, even if it fails. */
static int rdg_attach_control(struct rdg_sock *rs, struct rdg_call *call)
{
	struct rdg_control *control = &call->control;
	int err;

	if (rdg_wants_report(rs, control)) {
		err = rdg_attach_report(&call->send, &control->id);
		if (err)
			return err;
	}
	if ((control->has_id || control->has_timeout) && !call->stream) {
		err = rdg_attach_tag(call->send.msg, control);
		if (err)
			return err;
	}
	if (control->region)
		return rdg_attach_region(rs, call->send.msg, control);
	if (control->op)
		return rdg_attach_op(rs, call->origin, &call->send, control->op);
	return 0;
}

/* Make the msg and queue it. On failure nothing of it remains. */
static int rdg_send_new(struct rdg_sock *rs, struct rdg_call *call, struct iov_iter *iter, u32 len)
{
	struct rdg_msg *msg;
	int err;

	if (call->control.zcopy)
		msg = rdg_msg_zerocopy(rs, iter, call->control.zcopy);
	else
		msg = rdg_msg_from_iter(iter, len, call->stream ? RDG_GROUP_HDR : 0);
	if (IS_ERR(msg))
		return PTR_ERR(msg);

	call->send.msg = msg;
	err = rdg_attach_control(rs, call);
	if (!err)
		err = rdg_send_or_wait(rs, call);
	if (!err)
		return 0;

	/* io_uring tries again with the same iterator. */
	iov_iter_revert(iter, len);
	rdg_msg_free(msg);
	if (call->control.mapped)
		rdg_region_free(rs->regions, call->control.mapped);
	return err;
}

/* Could the send cause a notice of a kind of which too many are unread? */
static bool rdg_notices_are_full(const struct rdg_sock *rs, const struct rdg_control *control)
{
	const struct rdg_notices *notices = &rs->ep->notices;

	if ((control->op || control->zcopy) && READ_ONCE(notices->nr_statuses) >= RDG_NOTICES_MAX)
		return true;
	if (READ_ONCE(notices->nr_errors) < RDG_NOTICES_MAX)
		return false;
	return rdg_wants_report(rs, control) || rdg_endpoint_wants(rs->ep, RDG_WANT_DEST_EVENTS);
}

/* A completion that cannot come, or that has no cookie to match it by, is a mistake. */
static bool rdg_zerocopy_is_valid(const struct sock *sk, const struct msghdr *msg, size_t len,
				  const struct rdg_control *control)
{
	if (!control->zcopy)
		return !(msg->msg_flags & MSG_ZEROCOPY);
	return msg->msg_flags & MSG_ZEROCOPY && sock_flag(sk, SOCK_ZEROCOPY) && len;
}

/* Check the arguments, and fill in @call with everything but its msg. */
static int rdg_call_prepare(struct rdg_sock *rs, struct rdg_call *call, struct msghdr *msg,
			    size_t len)
{
	struct rdg_control *control = &call->control;
	int err;

	if (msg->msg_flags & ~RDG_SEND_FLAGS)
		return -EOPNOTSUPP;
	if (len > RDG_MAX_DATAGRAM)
		return -EMSGSIZE;
	err = msg->msg_controllen ? rdg_parse_control(msg, control) : 0;
	if (err)
		return err;
	if (!rdg_zerocopy_is_valid(&rs->sk, msg, len, control))
		return -EINVAL;
	err = rdg_get_destination(rs, msg, &call->send);
	if (err)
		return err;
	if (msg->msg_controllen || READ_ONCE(rs->has_origin))
		err = rdg_get_origin(rs, control, rdg_addr_is_v4(&call->send.key.remote),
				     &call->named);
	if (err < 0)
		return err;
	call->origin = err ? &call->named : NULL;
	rdg_choose_lane(rs, &call->send);
	err = sock_error(&rs->sk);
	if (err)
		return err;
	if (rdg_notices_are_full(rs, control)) {
		rdg_count(rs->ep->rn, send_reports_full);
		return -ENOBUFS;
	}

	if (likely(!rdg_addr_is_multicast(&call->send.key.remote)))
		return 0;
	if (control->op || control->region || control->zcopy || control->has_timeout)
		return -EOPNOTSUPP;
	call->stream = rdg_sock_stream(rs, &call->send.key.remote, call->send.dport, call->origin);
	return PTR_ERR_OR_ZERO(call->stream);
}

/* Is the msg so costly to make that it is worth asking for room first? */
static bool rdg_call_is_costly(const struct rdg_call *call, size_t len)
{
	return len > RDG_MSG_SMALL || call->control.op || call->control.region;
}

/* Returns whether the datagram is delivered already. If not, any error will come again. */
static bool rdg_try_direct(struct rdg_sock *rs, struct rdg_call *call, struct msghdr *msg,
			   size_t len)
{
	const struct rdg_control *control = &call->control;

	if (call->stream || control->op || control->region || control->zcopy ||
	    control->id.flags & RDG_MSG_CONFIRM || !rdg_endpoint_is_bound(rs->ep))
		return false;
	return !rdg_call_choose_source(rs, call) && rdg_key_is_self(&call->send.key) &&
	       rdg_endpoint_may_send_direct(rs->ep, &call->send, len) &&
	       rdg_endpoint_send_direct(rs->ep, &call->send, &msg->msg_iter);
}

static int rdg_send_msg(struct rdg_sock *rs, struct rdg_call *call, struct msghdr *msg, size_t len)
{
	int err = 0;

	/*
	 * Wait for room before making a costly msg. An unbound socket skips that, as its buffer
	 * is empty, and the wait would bind it for a send that may yet fail.
	 */
	if (rdg_call_is_costly(call, len) && rdg_endpoint_is_bound(rs->ep))
		err = rdg_send_or_wait(rs, call);
	return err ?: rdg_send_new(rs, call, &msg->msg_iter, len);
}

/* A congested destination gives ENOBUFS to a program that speaks RDS, and EAGAIN to others. */
static int rdg_congestion_errno(const struct rdg_sock *rs)
{
	if (rdg_is_rds(&rs->sk) || rdg_endpoint_wants(rs->ep, RDG_WANT_CONG_UPDATES))
		return -ENOBUFS;
	return -EAGAIN;
}

int rdg_sendmsg(struct socket *sock, struct msghdr *msg, size_t len)
{
	struct rdg_sock *rs = rdg_sk(sock->sk);
	struct rdg_call call = {
		.send.user	= rs->ep->user,
		.send.more	= msg->msg_flags & MSG_BATCH,
		.timeout	= sock_sndtimeo(&rs->sk, msg->msg_flags & MSG_DONTWAIT),
	};
	int err;

	err = rdg_call_prepare(rs, &call, msg, len);
	if (!err && !rdg_try_direct(rs, &call, msg, len))
		err = rdg_send_msg(rs, &call, msg, len);
	if (err == -EBUSY)
		return rdg_congestion_errno(rs);
	if (err)
		return err;

	if (!READ_ONCE(rs->has_sent))
		WRITE_ONCE(rs->has_sent, true);
	return len;
}

/* Withdraw what is queued for one destination, or with no @addr for all. */
void rdg_cancel(struct rdg_sock *rs, const struct rdg_addr *addr, u16 port)
{
	rdg_streams_cancel(&rs->mcast, addr, port);
	rdg_endpoint_cancel(rs->ep, addr, port);
	rdg_pin_set_wait_cancelled(&rs->pins);
}
