// SPDX-License-Identifier: GPL-2.0
/* The socket calls of multicast. */

#include <linux/inetdevice.h>
#include <linux/sched/signal.h>

#include "sock.h"

bool rdg_sock_hears_events(struct sock *sk)
{
	const struct rdg_sock *rs = rdg_sk(sk);

	return !rdg_option(rs, RDG_OPT_GROUP_EVENTS) || rs->nr_notices < RDG_NOTICES_MAX;
}

void rdg_sock_group_event(struct rdg_endpoint *ep, const struct rdg_addr *addr, u16 port,
			  const struct rdg_group_event *event)
{
	struct rdg_notice *notice = kmalloc(sizeof(*notice), GFP_KERNEL | __GFP_NOFAIL);

	*notice = (struct rdg_notice) {
		.type = RDG_GROUP_EVENT, .addr = *addr, .port = port, .group = *event,
	};
	spin_lock_bh(&ep->lock);
	if (ep->sk && rdg_option(rdg_sk(ep->sk), RDG_OPT_GROUP_EVENTS))
		rdg_sock_notify(ep->sk, notice);
	else
		kfree(notice);
	/* RDG_GROUP_OPEN may be waiting. */
	if (ep->sk)
		ep->sk->sk_write_space(ep->sk);
	spin_unlock_bh(&ep->lock);
}

/* Return: the socket's stream to a group, which this opens if need be; or an error. */
struct rdg_stream *rdg_sock_stream(struct rdg_sock *rs, const struct rdg_addr *addr, u16 dport)
{
	struct rdg_stream *stream = rdg_stream_find(rs->ep, addr, dport);
	struct rdg_peer_key ends = { .remote = *addr };
	int err;

	if (stream)
		return stream;
	err = dport == RDG_ECHO_PORT ? -EINVAL : rdg_choose_source(rs, &ends);
	if (err)
		return ERR_PTR(err);

	lock_sock(&rs->sk);
	stream = rdg_stream_open(rs->ep, &(struct rdg_group_key) { ends.local, *addr, dport });
	release_sock(&rs->sk);
	return stream;
}

/* Return: 0, with @local the address that the request names, or zero if it names none. */
static int rdg_mreq_local(struct net *net, const struct ip_mreqn *mreq, struct rdg_addr *local)
{
	__be32 addr = mreq->imr_address.s_addr;
	struct net_device *dev;

	if (!addr && mreq->imr_ifindex) {
		rcu_read_lock();
		dev = dev_get_by_index_rcu(net, mreq->imr_ifindex);
		addr = dev ? inet_select_addr(dev, 0, RT_SCOPE_HOST) : 0;
		rcu_read_unlock();
		if (!addr)
			return -ENODEV;
	}
	*local = rdg_addr_from_v4(addr);
	return 0;
}

static int rdg_add_membership(struct rdg_sock *rs, struct rdg_group_key *key)
{
	struct rdg_peer_key ends = { .local = key->local, .remote = key->addr };
	struct rdg_endpoint *ep = rs->ep;
	int err;

	if (!rdg_endpoint_is_bound(ep))
		return -ENOTCONN;
	if (rdg_addr_is_any(&key->local))
		err = rdg_choose_source(rs, &ends);
	else if (!rdg_addr_covers(&ep->addr, &key->local))
		err = -EADDRNOTAVAIL;
	else
		err = rdg_check_bindable(ep->rn, &key->local, NULL);
	if (err)
		return err;

	key->local = ends.local;
	key->port = ep->port;
	return rdg_group_join(ep, key);
}

/* The options at SOL_IP. */
int rdg_membership_option(struct rdg_sock *rs, int name, sockptr_t value, unsigned int len)
{
	struct rdg_group_key key = {};
	struct ip_mreqn mreq = {};
	int err;

	if (name != IP_ADD_MEMBERSHIP && name != IP_DROP_MEMBERSHIP)
		return -ENOPROTOOPT;
	if (len < sizeof(struct ip_mreq))
		return -EINVAL;
	if (copy_from_sockptr(&mreq, value,
			      len < sizeof(mreq) ? sizeof(struct ip_mreq) : sizeof(mreq)))
		return -EFAULT;
	key.addr = rdg_addr_from_v4(mreq.imr_multiaddr.s_addr);
	if (!rdg_addr_is_multicast(&key.addr))
		return -EINVAL;
	err = rdg_mreq_local(sock_net(&rs->sk), &mreq, &key.local);
	if (err)
		return err;

	lock_sock(&rs->sk);
	if (name == IP_ADD_MEMBERSHIP)
		err = rdg_add_membership(rs, &key);
	else if (!rdg_groups_leave(rs->ep, &key.addr,
				   rdg_addr_is_any(&key.local) ? NULL : &key.local))
		err = -EADDRNOTAVAIL;
	release_sock(&rs->sk);
	return err;
}

int rdg_group_open_option(struct rdg_sock *rs, sockptr_t value, unsigned int len)
{
	struct file *file = rs->sk.sk_socket->file;
	long left = sock_sndtimeo(&rs->sk, file && file->f_flags & O_NONBLOCK), timeout = left;
	struct rdg_stream *stream;
	struct rdg_group_open args;
	struct rdg_addr addr;
	u16 port;
	int err;

	err = rdg_copy_growing(&args, sizeof(args), value, len) ?:
	      rdg_addr_from_sockaddr(&addr, &port, &args.group, sizeof(args.group));
	if (err)
		return err;
	if (args.flags || args.members > RDG_MAX_MEMBERS || !rdg_addr_is_multicast(&addr))
		return -EINVAL;
	stream = rdg_sock_stream(rs, &addr, port);
	if (IS_ERR(stream))
		return PTR_ERR(stream);

	left = wait_event_interruptible_timeout(*sk_sleep(&rs->sk),
						rdg_stream_members(stream) >= args.members, left);
	return left > 0 ? 0 : left ? sock_intr_errno(timeout) : -EAGAIN;
}

/* As many as fit. The count tells a caller whose buffer was short. */
int rdg_group_members_option(struct rdg_sock *rs, char __user *value, int __user *len)
{
	struct rdg_group_members *list;
	int size, err = 0;
	u32 room;

	if (get_user(size, len))
		return -EFAULT;
	if (size < (int)sizeof(*list))
		return -EINVAL;
	room = min_t(u32, (size - sizeof(*list)) / sizeof(list->members[0]),
		     RDG_MAX_GROUPS * RDG_MAX_MEMBERS);
	list = kvzalloc(struct_size(list, members, room), GFP_KERNEL_ACCOUNT);
	if (!list)
		return -ENOMEM;

	list->size = sizeof(list->members[0]);
	list->count = rdg_streams_list(rs->ep, list->members, room);
	size = struct_size(list, members, min(list->count, room));
	if (copy_to_user(value, list, size) || put_user(size, len))
		err = -EFAULT;
	kvfree(list);
	return err;
}
