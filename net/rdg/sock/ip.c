// SPDX-License-Identifier: GPL-2.0
/* The options and control messages of ip(7) and ipv6(7), with the meaning that they have on UDP. */

#include <net/inet_ecn.h>

#include "internal.h"

int rdg_set_ip_tos(struct rdg_sock *rs, int v4, int tos)
{
	if (!v4 && (tos < -1 || tos > U8_MAX))
		return -EINVAL;
	WRITE_ONCE(rs->ip_tos[v4], !v4 && tos == -1 ? 0 : tos);
	return 0;
}

int rdg_get_ip_tos(struct rdg_sock *rs, int v4)
{
	return READ_ONCE(rs->ip_tos[v4]);
}

/* Fill in the lane of @send, which has its destination. */
void rdg_choose_lane(const struct rdg_sock *rs, struct rdg_send *send)
{
	/* The bits of ECN belong to the connection, which all share. */
	u8 wish = READ_ONCE(rs->ip_tos[rdg_addr_is_v4(&send->key.remote)]) & ~INET_ECN_MASK;

	rdg_choose_transport(rs, send);
	send->key.tos = READ_ONCE(rs->tos);
	if (unlikely(wish) && !send->key.tos && wish <= rdg_cfg(rs->ep->rn, max_tos)) {
		send->key.tos = wish;
		send->any_lane = true;
	}
	send->any_queue = rdg_cfg(rs->ep->rn, queues) > 1 && !send->key.tos && !send->key.transport;
}

static struct rdg_origin rdg_origin_v6(const struct in6_pktinfo *info)
{
	return (struct rdg_origin) { .addr.ip = info->ipi6_addr, .ifindex = info->ipi6_ifindex };
}

int rdg_set_origin(struct rdg_sock *rs, sockptr_t value, unsigned int len)
{
	struct in6_pktinfo info;

	if (len < sizeof(info))
		return -EINVAL;
	if (copy_from_sockptr(&info, value, sizeof(info)))
		return -EFAULT;
	spin_lock_bh(&rs->sources_lock);
	rs->origin = rdg_origin_v6(&info);
	WRITE_ONCE(rs->has_origin, true);
	spin_unlock_bh(&rs->sources_lock);
	return 0;
}

/*
 * Find what the program has named for a datagram to an address of IPv4 or IPv6.
 * Returns 1 if it has named anything, 0, or -EINVAL.
 */
int rdg_get_origin(struct rdg_sock *rs, const struct rdg_control *control, bool v4,
		   struct rdg_origin *origin)
{
	const struct cmsghdr *cmsg = v4 ? control->pktinfo[true] : NULL;
	const struct in_pktinfo *info;

	if (cmsg) {
		if (cmsg->cmsg_len != CMSG_LEN(sizeof(*info)))
			return -EINVAL;
		info = CMSG_DATA(cmsg);
		origin->addr = rdg_addr_from_v4(info->ipi_spec_dst.s_addr, 0);
		origin->ifindex = info->ipi_ifindex;
	} else if (control->pktinfo[false]) {
		cmsg = control->pktinfo[false];
		if (cmsg->cmsg_len < CMSG_LEN(sizeof(struct in6_pktinfo)))
			return -EINVAL;
		*origin = rdg_origin_v6(CMSG_DATA(cmsg));
	} else if (unlikely(READ_ONCE(rs->has_origin)) && !v4) {
		spin_lock_bh(&rs->sources_lock);
		*origin = rs->origin;
		spin_unlock_bh(&rs->sources_lock);
	} else {
		return 0;
	}

	/* A server may answer a group's datagram with the IPV6_PKTINFO that came with it. */
	if (rdg_addr_is_multicast(&origin->addr))
		origin->addr = (struct rdg_addr) {};
	if (rdg_addr_is_any(&origin->addr))
		return origin->ifindex != 0;
	return rdg_addr_is_v4(&origin->addr) == v4 ? 1 : -EINVAL;
}

/* The interface is the one that has the local address, whichever the link runs on. */
void rdg_put_pktinfo(struct rdg_sock *rs, struct msghdr *msg, const struct rdg_skb_cb *cb)
{
	bool v4 = rdg_sock_flag(rs, RDG_F_IP_PKTINFO) && rdg_addr_is_v4(&cb->from);
	struct in6_pktinfo info6 = { .ipi6_addr = rdg_skb_destination(cb) };
	struct rdg_addr local = { cb->to, cb->from.scope };
	bool v6 = rdg_sock_flag(rs, RDG_F_IPV6_PKTINFO);
	struct in_pktinfo info;

	if (!v4 && !v6)
		return;
	if (cb->to_group)
		local = rdg_addr_from_v4(cb->group.local, cb->from.scope);
	/* Within a node, only one of the two addresses may be link-local. */
	if (rdg_addr_is_link_local(&local) != rdg_addr_is_link_local(&cb->from))
		local.scope = rdg_addr_is_link_local(&local) ? 0 : READ_ONCE(rs->ep->vrf);
	info6.ipi6_ifindex = rdg_addr_ifindex(sock_net(&rs->sk), &local);
	if (v6)
		put_cmsg(msg, SOL_IPV6, IPV6_PKTINFO, sizeof(info6), &info6);
	if (!v4)
		return;
	info.ipi_ifindex = info6.ipi6_ifindex;
	info.ipi_spec_dst.s_addr = rdg_addr_v4(&local);
	info.ipi_addr.s_addr = info6.ipi6_addr.s6_addr32[3];
	put_cmsg(msg, SOL_IP, IP_PKTINFO, sizeof(info), &info);
}
