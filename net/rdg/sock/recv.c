// SPDX-License-Identifier: GPL-2.0
/* The receive queue: recvmsg, poll, and the ioctls that measure queues. */

#include <asm/ioctls.h>
#include <linux/sched/signal.h>
#include <net/compat.h>

#include "sock.h"

void rdg_sock_enqueue(struct sock *sk, struct sk_buff *skb)
{
	if (READ_ONCE(sk->sk_flags) & SK_FLAGS_TIMESTAMP)
		__net_timestamp(skb);
	__skb_queue_tail(&sk->sk_receive_queue, skb);
	sk->sk_data_ready(sk);
}

/* A call that could not carry RDS's notice must not consume it. */
static bool rdg_has_room_for_update(const struct msghdr *msg)
{
	size_t hdr = msg->msg_flags & MSG_CMSG_COMPAT ? sizeof(struct compat_cmsghdr) :
							sizeof(struct cmsghdr);

	return msg->msg_control && msg->msg_controllen >= hdr + sizeof(u64);
}

/* Take the congestion notice into @cleared, or else return the next datagram. */
static struct sk_buff *rdg_take(struct rdg_sock *rs, struct msghdr *msg, int flags, u64 *cleared)
{
	struct sk_buff_head *queue = &rs->sk.sk_receive_queue;
	struct sk_buff *skb = NULL;

	spin_lock_bh(&rs->port->lock);
	if (rs->cong_cleared && rdg_has_room_for_update(msg)) {
		*cleared = rs->cong_cleared;
		if (!(flags & MSG_PEEK))
			rs->cong_cleared = 0;
	} else if (!(flags & MSG_PEEK)) {
		skb = __skb_dequeue(queue);
	} else if (!skb_queue_empty(queue)) {
		skb = skb_get(skb_peek(queue));
	}
	spin_unlock_bh(&rs->port->lock);
	return skb;
}

/* What could not be copied out is there for the next call. */
static void rdg_put_back(struct rdg_sock *rs, struct sk_buff *skb, u64 cleared)
{
	spin_lock_bh(&rs->port->lock);
	rs->cong_cleared |= cleared;
	if (skb)
		__skb_queue_head(&rs->sk.sk_receive_queue, skb);
	spin_unlock_bh(&rs->port->lock);
	rs->sk.sk_data_ready(&rs->sk);
}

/* Return: a datagram, NULL for a notice, or an error. */
static struct sk_buff *rdg_wait_input(struct rdg_sock *rs, struct msghdr *msg, int flags,
				      u64 *cleared)
{
	long timeout = sock_rcvtimeo(&rs->sk, flags & MSG_DONTWAIT);
	DEFINE_WAIT_FUNC(wait, woken_wake_function);
	struct sock *sk = &rs->sk;
	bool waiting = false;
	struct sk_buff *skb;

	for (;;) {
		skb = ERR_PTR(sock_error(sk)) ?: rdg_take(rs, msg, flags, cleared);
		if (skb || *cleared)
			break;
		if (!timeout || signal_pending(current)) {
			skb = ERR_PTR(timeout ? sock_intr_errno(timeout) : -EAGAIN);
			break;
		}
		if (waiting)
			timeout = wait_woken(&wait, TASK_INTERRUPTIBLE, timeout);
		else
			add_wait_queue(sk_sleep(sk), &wait);
		waiting = true;
	}
	if (waiting)
		remove_wait_queue(sk_sleep(sk), &wait);
	return skb;
}

static int rdg_copy_datagram(struct rdg_sock *rs, struct sk_buff *skb, struct msghdr *msg,
			     size_t len, int flags)
{
	const struct rdg_skb_cb *cb = rdg_skb_cb(skb);
	int copied = min_t(size_t, len, skb->len);
	int err;

	err = skb_copy_datagram_msg(skb, 0, msg, copied);
	if (err)
		return err;
	if (copied < skb->len)
		msg->msg_flags |= MSG_TRUNC;
	if (msg->msg_name)
		msg->msg_namelen = rdg_addr_to_sockaddr(msg->msg_name, &cb->from, cb->port);

	sock_recv_timestamp(msg, &rs->sk, skb);
	if (rdg_option(rs, RDG_OPT_PKTINFO)) {
		struct rdg_pktinfo info = { .node = cb->node };

		memcpy(info.addr, &cb->to, sizeof(info.addr));
		put_cmsg(msg, SOL_RDG, RDG_PKTINFO, sizeof(info), &info);
	}
	return flags & MSG_TRUNC ? skb->len : copied;
}

int rdg_recvmsg(struct socket *sock, struct msghdr *msg, size_t len, int flags)
{
	struct rdg_sock *rs = rdg_sk(sock->sk);
	struct sk_buff *skb;
	u64 cleared = 0;
	int ret;

	if (flags & MSG_OOB)
		return -EOPNOTSUPP;
	if (flags & MSG_ERRQUEUE)
		return rdg_recv_notice(rs, msg);

	skb = rdg_wait_input(rs, msg, flags, &cleared);
	if (IS_ERR(skb))
		return PTR_ERR(skb);

	ret = skb ? rdg_copy_datagram(rs, skb, msg, len, flags) :
		    put_cmsg(msg, SOL_RDS, RDS_CMSG_CONG_UPDATE, sizeof(cleared), &cleared);
	if (flags & MSG_PEEK)
		consume_skb(skb);
	else if (ret < 0)
		rdg_put_back(rs, skb, cleared);
	else if (skb)
		rdg_port_consume(rs->port, skb);
	return ret;
}

__poll_t rdg_poll(struct file *file, struct socket *sock, poll_table *wait)
{
	struct rdg_sock *rs = rdg_sk(sock->sk);
	struct rdg_port *port = rs->port;
	__poll_t mask = 0;

	sock_poll_wait(file, sock, wait);

	spin_lock_bh(&port->lock);
	if (READ_ONCE(rs->sk.sk_err) || rs->nr_notices || rs->nr_peer_notices)
		mask |= EPOLLERR | (sock_flag(&rs->sk, SOCK_SELECT_ERR_QUEUE) ? EPOLLPRI : 0);
	if (!skb_queue_empty(&rs->sk.sk_receive_queue) || rs->cong_cleared)
		mask |= EPOLLIN | EPOLLRDNORM;
	if (!rdg_port_tx_full(port) && (!port->tx_congested || rdg_wants_dest_notices(rs)))
		mask |= EPOLLOUT | EPOLLWRNORM | EPOLLWRBAND;
	spin_unlock_bh(&port->lock);
	return mask;
}

int rdg_ioctl(struct socket *sock, unsigned int cmd, unsigned long arg)
{
	struct rdg_sock *rs = rdg_sk(sock->sk);
	struct sk_buff *skb;
	int amount;

	if (cmd != SIOCINQ && cmd != SIOCOUTQ)
		return -ENOIOCTLCMD;

	spin_lock_bh(&rs->port->lock);
	skb = skb_peek(&rs->sk.sk_receive_queue);
	if (cmd == SIOCINQ)
		amount = skb ? skb->len : 0;
	else
		amount = min_t(u64, rs->port->tx_cost, INT_MAX);
	spin_unlock_bh(&rs->port->lock);
	return put_user(amount, (int __user *)arg);
}
