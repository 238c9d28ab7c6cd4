// SPDX-License-Identifier: GPL-2.0
/* The local address that a datagram is sent from. */

#include "internal.h"

#define RDG_SOURCES_MAX		65536

/* The source that a wildcard socket has settled on for one remote address. */
struct rdg_source {
	struct rb_node		node;
	struct rdg_addr		remote;
	struct rdg_addr		local;
	struct rdg_route_hint	hint;	/* with which it was chosen */
};

/* Put an address that the program gave in the socket's VRF. Returns 0 or -ENETUNREACH. */
static int rdg_set_vrf(const struct rdg_sock *rs, struct rdg_addr *addr)
{
	int vrf = READ_ONCE(rs->ep->vrf);

	rdg_addr_set_vrf(addr, vrf);
	if (vrf == RDG_VRF_NONE || !rdg_endpoint_is_in_vrf_of(rs->ep, addr))
		return -ENETUNREACH;
	return 0;
}

static struct rdg_route_hint rdg_route_hint(const struct rdg_sock *rs)
{
	int device = READ_ONCE(rs->sk.sk_bound_dev_if);

	return (struct rdg_route_hint) {
		.mark		= READ_ONCE(rs->sk.sk_mark),
		.ifindex	= device == READ_ONCE(rs->ep->vrf) ? 0 : device,
	};
}

static int rdg_source_cmp(const void *remote, const struct rb_node *node)
{
	return rdg_addr_cmp(remote, &rb_entry(node, struct rdg_source, node)->remote);
}

static int rdg_source_order(struct rb_node *a, const struct rb_node *b)
{
	return rdg_source_cmp(&rb_entry(a, struct rdg_source, node)->remote, b);
}

static bool rdg_source_recall(struct rdg_sock *rs, struct rdg_peer_key *key)
{
	struct rdg_route_hint hint = rdg_route_hint(rs);
	struct rdg_source *source;
	bool found;

	spin_lock_bh(&rs->sources_lock);
	source = rb_entry_safe(rb_find(&key->remote, &rs->sources, rdg_source_cmp),
			       struct rdg_source, node);
	found = source && !memcmp(&source->hint, &hint, sizeof(hint));
	if (found)
		key->local = source->local;
	spin_unlock_bh(&rs->sources_lock);
	return found;
}

/*
 * Keep the source, so that datagrams stay in order if routes change. If another thread has
 * chosen meanwhile, its choice stands, unless that is the address that was @lost.
 */
static int rdg_source_remember(struct rdg_sock *rs, struct rdg_peer_key *key,
			       struct rdg_route_hint hint, const struct rdg_addr *lost)
{
	struct rdg_source *old, *source = kmalloc(sizeof(*source), GFP_KERNEL_ACCOUNT);
	int err = 0;

	if (!source)
		return -ENOMEM;
	*source = (struct rdg_source) { .remote = key->remote, .local = key->local, .hint = hint };

	spin_lock_bh(&rs->sources_lock);
	old = rb_entry_safe(rb_find_add(&source->node, &rs->sources, rdg_source_order),
			    struct rdg_source, node);
	if (old) {
		if (memcmp(&old->hint, &hint, sizeof(hint)) ||
		    (lost && rdg_addr_equal(&old->local, lost))) {
			old->local = key->local;
			old->hint = hint;
		}
		key->local = old->local;
	} else if (rs->nr_sources < RDG_SOURCES_MAX) {
		rs->nr_sources++;
		source = NULL;
	} else {
		rb_erase(&source->node, &rs->sources);
		err = -ENOBUFS;
	}
	spin_unlock_bh(&rs->sources_lock);
	kfree(source);
	return err;
}

void rdg_free_sources(struct rdg_sock *rs)
{
	struct rdg_source *source, *next;

	rbtree_postorder_for_each_entry_safe(source, next, &rs->sources, node)
		kfree(source);
}

/* Returns the interface that the route leaves by, or an error. */
static int rdg_source_by_route(struct rdg_net *rn, struct rdg_route_hint hint,
			       struct rdg_peer_key *key)
{
	int ifindex;

	key->local = (struct rdg_addr) {};
	ifindex = rdg_addr_route(rn->net, &key->remote, hint, &key->local);
	if (ifindex < 0)
		return ifindex;
	/* A mark may lead to the table of another VRF. */
	if (!rdg_addr_is_local(rn->net, &key->local))
		return -ENETUNREACH;
	if (rdg_peer_exists(rn, key))
		return ifindex;
	return rdg_device_find(rn, RDG_TRANSPORT_ANY, &key->local, NULL) ?: ifindex;
}

/* A connection has no mark. Could it leave by @ifindex all the same? */
static bool rdg_link_can_follow(struct rdg_net *rn, const struct rdg_peer_key *key, int ifindex)
{
	struct rdg_route_hint hint = { .ifindex = ifindex };
	struct rdg_addr source = key->local;

	return rdg_addr_route(rn->net, &key->remote, hint, &source) == ifindex;
}

/* A @hint had no effect in the first release, so it must not stop what would go without it. */
static int rdg_source_route(struct rdg_net *rn, struct rdg_route_hint hint,
			    struct rdg_peer_key *key)
{
	struct rdg_peer_key hinted = *key;
	int ifindex = 0, plain;

	if (rdg_addr_is_local(rn->net, &key->remote)) {
		key->local = key->remote;
		return 0;
	}
	if (rdg_addr_is_broadcast(rn->net, &key->remote))
		return -EACCES;

	if (hint.mark || hint.ifindex)
		ifindex = rdg_source_by_route(rn, hint, &hinted);
	if (ifindex <= 0 || !rdg_link_can_follow(rn, &hinted, ifindex)) {
		plain = rdg_source_by_route(rn, (struct rdg_route_hint) {}, key);
		/* With no ordinary route there is nothing to lose, so a doubtful hint stands. */
		if (plain >= 0 || ifindex <= 0)
			return min(plain, 0);
	}
	*key = hinted;
	return 0;
}

/* Can key->local, which the program has named, reach key->remote? */
static int rdg_source_check(const struct rdg_endpoint *ep, const struct rdg_peer_key *key)
{
	struct rdg_net *rn = ep->rn;

	if (rdg_addr_is_v4(&key->local) != rdg_addr_is_v4(&key->remote))
		return -EAFNOSUPPORT;
	/* If the peer exists, these addresses have passed before, and we can skip the lookups. */
	if (rdg_endpoint_knows(ep, key) || rdg_addr_is_multicast(&key->remote) ||
	    rdg_addr_is_local(rn->net, &key->remote))
		return 0;
	if (rdg_addr_is_broadcast(rn->net, &key->remote))
		return -EACCES;
	if (rdg_addr_is_loopback(&key->local) || key->local.scope != key->remote.scope)
		return -ENETUNREACH;
	return 0;
}

/* The program has named a source, or a way out, for this datagram alone. */
static int rdg_source_named(struct rdg_sock *rs, const struct rdg_origin *origin,
			    struct rdg_peer_key *key)
{
	struct rdg_route_hint hint = { READ_ONCE(rs->sk.sk_mark), origin->ifindex };
	struct rdg_net *rn = rs->ep->rn;
	int err;

	if (rdg_addr_is_any(&origin->addr))
		return rdg_source_route(rn, hint, key);

	key->local = origin->addr;
	key->local.scope = origin->ifindex ? origin->ifindex : key->remote.scope;
	err = rdg_set_vrf(rs, &key->local);
	if (err || rdg_peer_exists(rn, key))
		return err;
	err = rdg_source_check(rs->ep, key);
	if (err || rdg_addr_is_local(rn->net, &key->remote))
		return err;
	return rdg_check_bindable(rn, RDG_TRANSPORT_ANY, &key->local, NULL);
}

/* Check the source before the socket is bound for it, since only success may bind. */
static int rdg_source_autobind(struct rdg_sock *rs, const struct rdg_origin *origin,
			       struct rdg_peer_key *key)
{
	int err;

	if (origin)
		err = rdg_source_named(rs, origin, key);
	else
		err = rdg_source_route(rs->ep->rn, rdg_route_hint(rs), key);
	return err ? err : rdg_autobind(rs, rdg_addr_is_v4(&key->remote));
}

static int rdg_source_bound(struct rdg_sock *rs, const struct rdg_origin *origin,
			    struct rdg_send *send)
{
	struct rdg_peer_key *key = &send->key;
	struct rdg_endpoint *ep = rs->ep;
	int err;

	if (origin && !rdg_addr_is_any(&origin->addr) &&
	    !ipv6_addr_equal(&origin->addr.ip, &ep->addr.ip)) {
		err = rdg_source_named(rs, origin, key);
		send->strict = true;
		return err || rdg_endpoint_may_claim(ep, &key->local) ? err : -EADDRINUSE;
	}
	key->local = ep->addr;
	rdg_addr_set_vrf(&key->local, READ_ONCE(ep->vrf));
	/* Any other bind() has shown that the host once had the address. */
	send->strict = READ_ONCE(rs->bound_nonlocal);
	return rdg_source_check(ep, key);
}

/*
 * Check the destination of @send, and fill in its source. @origin is what the program has named,
 * or NULL. Whether the host still has the source is checked as the datagram is queued.
 */
int rdg_choose_source(struct rdg_sock *rs, const struct rdg_origin *origin, struct rdg_send *send)
{
	struct rdg_peer_key *key = &send->key;
	struct rdg_endpoint *ep = rs->ep;
	struct rdg_route_hint hint;
	int err;

	if (rdg_addr_is_any(&key->remote))
		return -EINVAL;
	if (rdg_addr_is_multicast(&key->remote) && !rdg_addr_is_v4(&key->remote))
		return -EOPNOTSUPP;
	err = rdg_set_vrf(rs, &key->remote);
	if (!err && !rdg_endpoint_is_bound(ep))
		err = rdg_source_autobind(rs, origin, key);
	if (err)
		return err;
	if (!rdg_addr_is_any(&ep->addr))
		return rdg_source_bound(rs, origin, send);

	if (!rdg_addr_covers(&ep->addr, &key->remote))
		return -EAFNOSUPPORT;
	send->any_source = true;
	send->strict = true;
	if (origin)
		return rdg_source_named(rs, origin, key);
	if (rdg_source_recall(rs, key))
		return 0;
	hint = rdg_route_hint(rs);
	err = rdg_source_route(ep->rn, hint, key);
	return err ? err : rdg_source_remember(rs, key, hint, NULL);
}

/* A wildcard socket's chosen source has left the host. On failure @key stays as it is. */
int rdg_renew_source(struct rdg_sock *rs, struct rdg_peer_key *key)
{
	struct rdg_route_hint hint = rdg_route_hint(rs);
	struct rdg_peer_key new = *key;
	int err;

	err = rdg_source_route(rs->ep->rn, hint, &new);
	if (!err)
		err = rdg_source_remember(rs, &new, hint, &key->local);
	if (!err)
		*key = new;
	return err;
}

/*
 * Call @send_fn. If we chose the source and it has left the host, call it again with another.
 * With no other to be had, the old one may still do, as it may soon be back.
 */
int rdg_send_from_source(struct rdg_sock *rs, const struct rdg_origin *origin,
			 struct rdg_send *send,
			 int (*send_fn)(struct rdg_endpoint *ep, const struct rdg_send *send))
{
	int no_route, err = send_fn(rs->ep, send);

	if (likely(err != -EADDRNOTAVAIL) || !send->any_source || origin)
		return err;
	no_route = rdg_renew_source(rs, &send->key);
	send->strict = !no_route;
	err = send_fn(rs->ep, send);
	send->strict = true;
	return err == -EADDRNOTAVAIL && no_route ? no_route : err;
}
