/* SPDX-License-Identifier: GPL-2.0 */
/* One form for IPv4 and IPv6 addresses, and what the IP stack says of them. */
#ifndef _RDG_ADDR_H
#define _RDG_ADDR_H

#include <linux/in.h>
#include <linux/in6.h>
#include <linux/string.h>
#include <net/ipv6.h>
#include <net/l3mdev.h>

/* It has no padding, so it can be hashed and compared as bytes. */
struct rdg_addr {
	struct in6_addr	ip;		/* IPv4 is v4-mapped */
	u32		scope;		/* an ifindex: its own if link-local, or its VRF's, or 0 */
};

/* What names a peer. It has no padding, so it can be hashed as bytes. */
struct rdg_peer_key {
	struct rdg_addr	local;
	struct rdg_addr	remote;
	u8		tos;
	u8		transport;	/* RDG_TRANSPORT_ANY, or the one to which it is confined */
	u8		queue;		/* 0 unless net.rdg.queues asks for more */
	u8		mirror;		/* 1 in the second end of an address talking to itself */
};

/* What names a group. It has no padding either. */
struct rdg_group_key {
	struct rdg_addr	local;
	struct rdg_addr	addr;
	u32		port;
};

struct rdg_prefix {
	struct in6_addr	ip;
	u8		len;		/* IPv4 counts the 96 bits that map it */
};

union rdg_sockaddr {
	struct sockaddr		sa;
	struct sockaddr_in	in;
	struct sockaddr_in6	in6;
};

static inline bool rdg_addr_equal(const struct rdg_addr *a, const struct rdg_addr *b)
{
	return ipv6_addr_equal(&a->ip, &b->ip) && a->scope == b->scope;
}

static inline int rdg_addr_cmp(const struct rdg_addr *a, const struct rdg_addr *b)
{
	/* Most callers on the data path find the two equal, and memcmp() is slow to say so. */
	return rdg_addr_equal(a, b) ? 0 : memcmp(a, b, sizeof(*a));
}

static inline bool rdg_key_equal(const struct rdg_peer_key *a, const struct rdg_peer_key *b)
{
	return rdg_addr_equal(&a->remote, &b->remote) && rdg_addr_equal(&a->local, &b->local) &&
	       a->tos == b->tos && a->transport == b->transport && a->queue == b->queue &&
	       a->mirror == b->mirror;
}

/* Does it name any peer but the ordinary one between its two addresses? */
static inline bool rdg_key_is_lane(const struct rdg_peer_key *key)
{
	return key->tos || key->transport || key->queue;
}

/* Can sockets fall back from this peer to another, if it is refused or out of reach? */
static inline bool rdg_key_has_fallback(const struct rdg_peer_key *key)
{
	return key->tos || key->queue;
}

/* Returns the key of the peer to which they fall back. */
static inline struct rdg_peer_key rdg_key_fallback(struct rdg_peer_key key)
{
	key.tos = 0;
	key.queue = 0;
	return key;
}

/* Does the key join an address to itself? */
static inline bool rdg_key_is_self(const struct rdg_peer_key *key)
{
	return rdg_addr_equal(&key->local, &key->remote);
}

static inline bool rdg_addr_is_v4(const struct rdg_addr *addr)
{
	return ipv6_addr_v4mapped(&addr->ip);
}

static inline __be32 rdg_addr_v4(const struct rdg_addr *addr)
{
	return addr->ip.s6_addr32[3];
}

static inline bool rdg_addr_is_any(const struct rdg_addr *addr)
{
	return rdg_addr_is_v4(addr) ? !rdg_addr_v4(addr) : ipv6_addr_any(&addr->ip);
}

static inline bool rdg_addr_is_loopback(const struct rdg_addr *addr)
{
	return rdg_addr_is_v4(addr) ? ipv4_is_loopback(rdg_addr_v4(addr)) :
				      ipv6_addr_loopback(&addr->ip);
}

static inline bool rdg_addr_is_multicast(const struct rdg_addr *addr)
{
	return rdg_addr_is_v4(addr) ? ipv4_is_multicast(rdg_addr_v4(addr)) :
				      ipv6_addr_is_multicast(&addr->ip);
}

static inline bool rdg_addr_is_link_local(const struct rdg_addr *addr)
{
	return (addr->ip.s6_addr32[0] & htonl(0xffc00000)) == htonl(0xfe800000);
}

/* Returns the ifindex of the VRF that an interface is, or is in; or 0. */
static inline int rdg_vrf_of(struct net *net, int ifindex)
{
	return ifindex ? l3mdev_master_ifindex_by_index(net, ifindex) : 0;
}

static inline int rdg_addr_vrf(struct net *net, const struct rdg_addr *addr)
{
	return rdg_addr_is_link_local(addr) ? rdg_vrf_of(net, addr->scope) : addr->scope;
}

/* A link-local address needs no VRF, since its interface implies one. */
static inline void rdg_addr_set_vrf(struct rdg_addr *addr, int vrf)
{
	if (!rdg_addr_is_link_local(addr))
		addr->scope = vrf;
}

/* Returns the scope as programs know it. */
static inline u32 rdg_addr_scope_id(const struct rdg_addr *addr)
{
	return rdg_addr_is_link_local(addr) ? addr->scope : 0;
}

/* Are the two the same, leaving their VRFs aside? */
static inline bool rdg_addr_same(const struct rdg_addr *a, const struct rdg_addr *b)
{
	return ipv6_addr_equal(&a->ip, &b->ip) && rdg_addr_scope_id(a) == rdg_addr_scope_id(b);
}

static inline struct rdg_addr rdg_addr_from_v4(__be32 ip, int vrf)
{
	struct rdg_addr addr = { .scope = vrf };

	ipv6_addr_set_v4mapped(ip, &addr.ip);
	return addr;
}

static inline struct rdg_addr rdg_addr_any(bool v4)
{
	return v4 ? rdg_addr_from_v4(htonl(INADDR_ANY), 0) : (struct rdg_addr) {};
}

/* Does a socket bound to @bound receive what is sent to @addr, if that is in its VRF? */
static inline bool rdg_addr_covers(const struct rdg_addr *bound,
				   const struct rdg_addr *addr)
{
	if (!rdg_addr_is_any(bound))
		return rdg_addr_same(bound, addr);
	return !rdg_addr_is_v4(bound) || rdg_addr_is_v4(addr);
}

static inline bool rdg_prefix_holds(const struct rdg_prefix *prefix, const struct rdg_addr *addr)
{
	/* ::/0 holds the mapped addresses too, but says nothing about IPv4. */
	return ipv6_addr_v4mapped(&prefix->ip) == rdg_addr_is_v4(addr) &&
	       ipv6_prefix_equal(&prefix->ip, &addr->ip, prefix->len);
}

/* What a socket has said about its routes. */
struct rdg_route_hint {
	u32	mark;
	int	ifindex;	/* the way out, or 0 */
};

/* This changes whenever the namespace gains or loses an address of the kind of @addr. */
static inline int rdg_addr_generation(const struct net *net, const struct rdg_addr *addr)
{
#if IS_ENABLED(CONFIG_IPV6)
	if (!rdg_addr_is_v4(addr))
		return rt_genid_ipv6(net);
#endif
	return rt_genid_ipv4(net);
}

typedef bool rdg_addr_visit_t(const struct rdg_addr *addr, int ifindex, void *arg);

int rdg_addr_from_sockaddr(struct rdg_addr *addr, u16 *port, const void *name, int len);
int rdg_addr_to_sockaddr(void *name, const struct rdg_addr *addr, u16 port);
bool rdg_addr_is_local(struct net *net, const struct rdg_addr *addr);
bool rdg_addr_walk(struct net *net, rdg_addr_visit_t *visit, void *arg);
bool rdg_addr_find_local(struct net *net, const struct rdg_prefix *prefix, int vrf,
			 struct rdg_addr *addr);
bool rdg_interface_exists(struct net *net, int ifindex);
int rdg_addr_ifindex(struct net *net, const struct rdg_addr *addr);
bool rdg_addr_is_broadcast(struct net *net, const struct rdg_addr *addr);
int rdg_addr_route(struct net *net, const struct rdg_addr *dst, struct rdg_route_hint hint,
		   struct rdg_addr *src);

#endif /* _RDG_ADDR_H */
