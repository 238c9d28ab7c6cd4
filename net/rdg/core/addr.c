// SPDX-License-Identifier: GPL-2.0
/* Converting addresses, and asking the IP stack about them. */

#include <linux/inetdevice.h>
#include <linux/ipv6.h>
#include <net/addrconf.h>
#include <net/route.h>

#include "addr.h"
#include "compat.h"

/**
 * rdg_addr_from_sockaddr() - read a sockaddr_in or a sockaddr_in6
 * @addr: receives the address, without a VRF
 * @port: receives the port, in host order
 * @name: the socket address
 * @len: its length
 *
 * Context: Any context.
 * Return: 0, -EINVAL or -EAFNOSUPPORT.
 */
int rdg_addr_from_sockaddr(struct rdg_addr *addr, u16 *port, const void *name, int len)
{
	const union rdg_sockaddr *u = name;

	if (len < (int)sizeof(u->sa.sa_family))
		return -EINVAL;

	addr->scope = 0;
	switch (u->sa.sa_family) {
	case AF_INET:
		if (len < sizeof(u->in))
			return -EINVAL;
		ipv6_addr_set_v4mapped(u->in.sin_addr.s_addr, &addr->ip);
		*port = ntohs(u->in.sin_port);
		return 0;
	case AF_INET6:
		if (len < sizeof(u->in6))
			return -EINVAL;
		addr->ip = u->in6.sin6_addr;
		*port = ntohs(u->in6.sin6_port);
		if (!rdg_addr_is_link_local(addr))
			return 0;
		addr->scope = u->in6.sin6_scope_id;
		return addr->scope ? 0 : -EINVAL;
	default:
		return -EAFNOSUPPORT;
	}
}

/**
 * rdg_addr_to_sockaddr() - write a sockaddr_in or a sockaddr_in6
 * @name: has room for a union rdg_sockaddr
 * @addr: the address
 * @port: the port, in host order
 *
 * Context: Any context.
 * Return: The length that was written.
 */
int rdg_addr_to_sockaddr(void *name, const struct rdg_addr *addr, u16 port)
{
	union rdg_sockaddr *u = name;

	if (rdg_addr_is_v4(addr)) {
		u->in = (struct sockaddr_in) {
			.sin_family	 = AF_INET,
			.sin_port	 = htons(port),
			.sin_addr.s_addr = rdg_addr_v4(addr),
		};
		return sizeof(u->in);
	}
	u->in6 = (struct sockaddr_in6) {
		.sin6_family	= AF_INET6,
		.sin6_port	= htons(port),
		.sin6_addr	= addr->ip,
		.sin6_scope_id	= rdg_addr_scope_id(addr),
	};
	return sizeof(u->in6);
}

static bool rdg_addr_is_local_v4(struct net *net, const struct rdg_addr *addr)
{
	struct net_device *vrf;
	bool local;

	if (!addr->scope)
		return inet_addr_type(net, rdg_addr_v4(addr)) == RTN_LOCAL;
	rcu_read_lock();
	vrf = dev_get_by_index_rcu(net, addr->scope);
	local = vrf && inet_addr_type_dev_table(net, vrf, rdg_addr_v4(addr)) == RTN_LOCAL;
	rcu_read_unlock();
	return local;
}

/**
 * rdg_addr_is_local() - test for an address of this node
 * @net: the namespace
 * @addr: the address
 *
 * Loopback addresses count even while "lo" is down, since no packet uses it.
 *
 * Context: Any context but hardirq.
 * Return: Whether @addr is one.
 */
bool rdg_addr_is_local(struct net *net, const struct rdg_addr *addr)
{
	struct net_device *dev = NULL;
	bool local;

	if (rdg_addr_is_loopback(addr))
		return true;
	if (rdg_addr_is_v4(addr))
		return rdg_addr_is_local_v4(net, addr);
	if (!IS_ENABLED(CONFIG_IPV6) || !ipv6_mod_enabled())
		return false;

	rcu_read_lock();
	if (addr->scope)
		dev = dev_get_by_index_rcu(net, addr->scope);
	local = (dev || !addr->scope) && ipv6_chk_addr(net, &addr->ip, dev, 0);
	rcu_read_unlock();
	return local;
}

static bool rdg_addr_walk_on(struct net_device *dev, rdg_addr_visit_t *visit, void *arg)
{
	struct inet6_dev *in6 = __in6_dev_get(dev);
	struct in_device *in = __in_dev_get_rcu(dev);
	const struct inet6_ifaddr *ifa6;
	const struct in_ifaddr *ifa;
	int vrf = l3mdev_master_ifindex_rcu(dev);
	struct rdg_addr addr = { .scope = vrf };

	if (in) {
		in_dev_for_each_ifa_rcu(ifa, in) {
			ipv6_addr_set_v4mapped(ifa->ifa_local, &addr.ip);
			if (visit(&addr, dev->ifindex, arg))
				return true;
		}
	}
	if (in6) {
		list_for_each_entry_rcu(ifa6, &in6->addr_list, if_list) {
			addr.ip = ifa6->addr;
			addr.scope = rdg_addr_is_link_local(&addr) ? dev->ifindex : vrf;
			if (visit(&addr, dev->ifindex, arg))
				return true;
		}
	}
	return false;
}

/**
 * rdg_addr_walk() - visit the addresses of every interface but the loopback one
 * @net: the namespace
 * @visit: is called under RCU, and returns true to end the walk
 * @arg: for @visit
 *
 * Context: Any context but hardirq.
 * Return: Whether @visit ended the walk.
 */
bool rdg_addr_walk(struct net *net, rdg_addr_visit_t *visit, void *arg)
{
	struct net_device *dev;
	bool ended = false;

	rcu_read_lock();
	for_each_netdev_rcu(net, dev) {
		ended = !(dev->flags & IFF_LOOPBACK) && rdg_addr_walk_on(dev, visit, arg);
		if (ended)
			break;
	}
	rcu_read_unlock();
	return ended;
}

struct rdg_addr_search {
	struct rdg_prefix	prefix;
	int			vrf;
	struct rdg_addr		found;
	int			ifindex;
};

static bool rdg_addr_match(const struct rdg_addr *addr, int ifindex, void *arg)
{
	struct rdg_addr_search *search = arg;

	search->found = *addr;
	search->ifindex = ifindex;
	return !rdg_addr_is_link_local(addr) && addr->scope == search->vrf &&
	       rdg_prefix_holds(&search->prefix, addr);
}

/**
 * rdg_addr_find_local() - find an address of this node, other than a link-local one
 * @net: the namespace
 * @prefix: where to look
 * @vrf: the VRF to look in, or 0
 * @addr: receives the address
 *
 * Context: Any context but hardirq.
 * Return: Whether there is one.
 */
bool rdg_addr_find_local(struct net *net, const struct rdg_prefix *prefix, int vrf,
			 struct rdg_addr *addr)
{
	struct rdg_addr_search search = { *prefix, vrf };
	bool found = rdg_addr_walk(net, rdg_addr_match, &search);

	*addr = search.found;
	return found;
}

/**
 * rdg_interface_exists() - check what a socket is bound to
 * @net: the namespace
 * @ifindex: an interface, or 0 for none
 *
 * Context: Any context.
 * Return: false if @ifindex names an interface that is not there.
 */
bool rdg_interface_exists(struct net *net, int ifindex)
{
	bool exists;

	rcu_read_lock();
	exists = !ifindex || dev_get_by_index_rcu(net, ifindex);
	rcu_read_unlock();
	return exists;
}

/**
 * rdg_addr_ifindex() - find the interface that has a local address
 * @net: the namespace
 * @addr: the address, which may lack its scope if it is link-local
 *
 * Context: Any context but hardirq.
 * Return: Its index, or 0 if there is none.
 */
int rdg_addr_ifindex(struct net *net, const struct rdg_addr *addr)
{
	struct rdg_addr_search search = { { addr->ip, 128 }, addr->scope };
	struct net_device *dev = NULL;
	int ifindex = 0;

	if (rdg_addr_scope_id(addr))
		return addr->scope;
	if (rdg_addr_is_loopback(addr))
		return addr->scope ? addr->scope : LOOPBACK_IFINDEX;

	rcu_read_lock();
	if (rdg_addr_is_v4(addr))
		dev = __ip_dev_find(net, rdg_addr_v4(addr), false);
	else if (IS_ENABLED(CONFIG_IPV6) && ipv6_mod_enabled())
		dev = ipv6_dev_find(net, &addr->ip, NULL);
	if (dev && l3mdev_master_ifindex_rcu(dev) == addr->scope)
		ifindex = dev->ifindex;
	rcu_read_unlock();

	/* The stack's hash tables give one interface, but several VRFs may have the address. */
	if (!ifindex && rdg_addr_walk(net, rdg_addr_match, &search))
		return search.ifindex;
	return ifindex;
}

/* Returns the RTN_* of the route for @fl, or RTN_UNSPEC if there is none. */
static unsigned int rdg_route_type(struct net *net, struct flowi4 fl)
{
	struct fib_result result;
	int err;

	fl.flowi4_iif = LOOPBACK_IFINDEX;
	rcu_read_lock();
	err = fib_lookup(net, &fl, &result, 0);
	rcu_read_unlock();
	return err ? RTN_UNSPEC : result.type;
}

/**
 * rdg_addr_is_broadcast() - test for an IPv4 broadcast address
 * @net: the namespace
 * @addr: the address
 *
 * Context: Any context but hardirq.
 * Return: Whether @addr is one.
 */
bool rdg_addr_is_broadcast(struct net *net, const struct rdg_addr *addr)
{
	struct flowi4 fl = { .daddr = rdg_addr_v4(addr), .flowi4_oif = addr->scope };

	if (!rdg_addr_is_v4(addr))
		return false;
	/* inet_addr_type() would call every address one in a namespace that has none yet. */
	return ipv4_is_lbcast(fl.daddr) || rdg_route_type(net, fl) == RTN_BROADCAST;
}

/**
 * rdg_addr_route() - choose the source address for a remote destination
 * @net: the namespace
 * @dst: the destination
 * @hint: what else selects the route
 * @src: the source to route from; or the wildcard, and then it receives the source
 *
 * Context: Any context but hardirq.
 * Return: The index of the interface that the route leaves by; -ENETUNREACH or -ENOMEM.
 */
int rdg_addr_route(struct net *net, const struct rdg_addr *dst, struct rdg_route_hint hint,
		   struct rdg_addr *src)
{
	int oif = hint.ifindex && !rdg_addr_is_link_local(dst) ? hint.ifindex : dst->scope;
	struct dst_entry *route;

	if (rdg_addr_is_v4(dst)) {
		struct flowi4 fl = {
			.daddr = rdg_addr_v4(dst), .saddr = rdg_addr_v4(src),
			.flowi4_oif = oif, .flowi4_mark = hint.mark,
		};
		struct rtable *rt;

		/* Given an interface, IPv4 would take any destination to be on its link. */
		if (hint.ifindex && !rdg_addr_is_multicast(dst) &&
		    rdg_route_type(net, fl) == RTN_UNSPEC)
			return -ENETUNREACH;
		rt = ip_route_output_key(net, &fl);
		route = IS_ERR(rt) ? ERR_CAST(rt) : &rt->dst;
		ipv6_addr_set_v4mapped(fl.saddr, &src->ip);
	} else if (IS_ENABLED(CONFIG_IPV6) && ipv6_mod_enabled()) {
		struct flowi6 fl = {
			.daddr = dst->ip, .saddr = src->ip,
			.flowi6_oif = oif, .flowi6_mark = hint.mark,
		};

		route = ip6_dst_lookup_flow(net, NULL, &fl, NULL);
		src->ip = fl.saddr;
	} else {
		return -ENETUNREACH;
	}
	if (route == ERR_PTR(-ENOBUFS) || route == ERR_PTR(-ENOMEM))
		return -ENOMEM;
	if (IS_ERR(route))
		return -ENETUNREACH;

	rcu_read_lock();
	oif = READ_ONCE(route->dev)->ifindex;
	rcu_read_unlock();
	dst_release(route);
	src->scope = dst->scope;
	if (rdg_addr_is_any(src) || rdg_addr_is_link_local(src) != rdg_addr_is_link_local(dst))
		return -ENETUNREACH;
	return oif;
}
