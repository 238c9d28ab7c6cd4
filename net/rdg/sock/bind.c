// SPDX-License-Identifier: GPL-2.0
/* A socket's addresses: its own, its default destination, and a send's source. */

#include "internal.h"

#define RDG_SOURCES_MAX		65536

/* The source that a wildcard socket has settled on for one remote address. */
struct rdg_source {
	struct rb_node	node;
	struct rdg_addr	remote;
	struct rdg_addr	local;
};

static int rdg_check_bind(struct sock *sk, const struct rdg_addr *addr, u16 port)
{
	bool privileged = port && port < PROT_SOCK && !rdg_is_rds(sk);
	struct rdg_endpoint *ep = rdg_sk(sk)->ep;

	if (rdg_endpoint_is_bound(ep))
		return -EINVAL;
	if (sk->sk_reuseport)
		return -EOPNOTSUPP;
	if (privileged && !ns_capable(sock_net(sk)->user_ns, CAP_NET_BIND_SERVICE))
		return -EACCES;
	return rdg_check_bindable(ep->rn, rdg_sk(sk)->transport, addr, NULL);
}

int rdg_bind(struct socket *sock, struct sockaddr_unsized *name, int len)
{
	struct sock *sk = sock->sk;
	struct rdg_addr addr;
	u16 port;
	int err;

	err = rdg_addr_from_sockaddr(&addr, &port, name, len);
	if (err)
		return err;

	lock_sock(sk);
	err = rdg_check_bind(sk, &addr, port);
	if (!err)
		err = rdg_endpoint_bind(rdg_sk(sk)->ep, &addr, port);
	release_sock(sk);
	return err;
}

static int rdg_autobind(struct rdg_sock *rs, bool v4)
{
	struct rdg_addr any = rdg_addr_any(v4);
	int err = 0;

	lock_sock(&rs->sk);
	if (!rdg_endpoint_is_bound(rs->ep))
		err = rdg_endpoint_bind(rs->ep, &any, 0);
	release_sock(&rs->sk);
	return err;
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
	struct rb_node *node;

	spin_lock_bh(&rs->sources_lock);
	node = rb_find(&key->remote, &rs->sources, rdg_source_cmp);
	if (node)
		key->local = rb_entry(node, struct rdg_source, node)->local;
	spin_unlock_bh(&rs->sources_lock);
	return node;
}

/* Keep the source, so that datagrams stay in order if routes change. The first choice stands. */
static int rdg_source_remember(struct rdg_sock *rs, struct rdg_peer_key *key)
{
	struct rdg_source *source = kmalloc(sizeof(*source), GFP_KERNEL_ACCOUNT);

	if (!source)
		return -ENOMEM;
	source->remote = key->remote;
	source->local = key->local;

	spin_lock_bh(&rs->sources_lock);
	if (rs->nr_sources < RDG_SOURCES_MAX &&
	    !rb_find_add(&source->node, &rs->sources, rdg_source_order)) {
		rs->nr_sources++;
		source = NULL;
	}
	spin_unlock_bh(&rs->sources_lock);

	kfree(source);
	return rdg_source_recall(rs, key) ? 0 : -ENOBUFS;
}

void rdg_free_sources(struct rdg_sock *rs)
{
	struct rdg_source *source, *next;

	rbtree_postorder_for_each_entry_safe(source, next, &rs->sources, node)
		kfree(source);
}

static int rdg_source_route(struct rdg_net *rn, struct rdg_peer_key *key)
{
	int err;

	if (rdg_addr_is_local(rn->net, &key->remote)) {
		key->local = key->remote;
		return 0;
	}
	if (rdg_addr_is_broadcast(rn->net, &key->remote))
		return -EACCES;
	err = rdg_addr_route(rn->net, &key->remote, &key->local);
	if (err || rdg_peer_exists(rn, key))
		return err;
	return rdg_device_find(rn, RDG_TRANSPORT_ANY, &key->local, NULL);
}

static int rdg_source_bound(struct rdg_endpoint *ep, struct rdg_peer_key *key)
{
	struct rdg_net *rn = ep->rn;

	key->local = ep->addr;
	/* If the peer exists, these addresses have passed before, and we can skip the lookups. */
	if (rdg_peer_exists(rn, key) || rdg_addr_is_multicast(&key->remote) ||
	    rdg_addr_is_local(rn->net, &key->remote))
		return 0;
	if (rdg_addr_is_broadcast(rn->net, &key->remote))
		return -EACCES;
	if (rdg_addr_is_loopback(&key->local) || key->local.scope != key->remote.scope)
		return -ENETUNREACH;
	return 0;
}

/* Check key->remote and fill in key->local. Only success binds an unbound socket. */
int rdg_choose_source(struct rdg_sock *rs, struct rdg_peer_key *key)
{
	bool v4 = rdg_addr_is_v4(&key->remote);
	struct rdg_endpoint *ep = rs->ep;
	int err;

	if (rdg_addr_is_any(&key->remote))
		return -EINVAL;
	if (rdg_addr_is_multicast(&key->remote) && !v4)
		return -EOPNOTSUPP;

	if (!rdg_endpoint_is_bound(ep)) {
		err = rdg_source_route(ep->rn, key);
		if (err)
			return err;
		err = rdg_autobind(rs, v4);
		if (err)
			return err;
	}
	if (!rdg_addr_is_any(&ep->addr)) {
		if (rdg_addr_is_v4(&ep->addr) != v4)
			return -EAFNOSUPPORT;
		return rdg_source_bound(ep, key);
	}
	if (!rdg_addr_covers(&ep->addr, &key->remote))
		return -EAFNOSUPPORT;
	if (rdg_source_recall(rs, key))
		return 0;
	err = rdg_source_route(ep->rn, key);
	if (err)
		return err;
	return rdg_source_remember(rs, key);
}

int rdg_connect(struct socket *sock, struct sockaddr_unsized *name, int len, int flags)
{
	struct rdg_sock *rs = rdg_sk(sock->sk);
	struct rdg_remote remote = {};
	struct rdg_peer_key key = {};
	int err;

	if (len >= (int)sizeof(name->sa_family) && name->sa_family == AF_UNSPEC) {
		rdg_endpoint_set_remote(rs->ep, &remote);
		return 0;
	}

	err = rdg_addr_from_sockaddr(&key.remote, &remote.port, name, len);
	if (err)
		return err;
	err = rdg_choose_source(rs, &key);
	if (err)
		return err;
	remote.addr = key.remote;
	remote.connected = true;
	remote.exclusive = true;
	rdg_endpoint_set_remote(rs->ep, &remote);
	return 0;
}

int rdg_getname(struct socket *sock, struct sockaddr *name, int peer)
{
	struct rdg_endpoint *ep = rdg_sk(sock->sk)->ep;
	struct rdg_addr addr = rdg_addr_any(true);
	u16 port = 0;

	if (peer) {
		if (!rdg_endpoint_get_remote(ep, &addr, &port))
			return -ENOTCONN;
	} else if (rdg_endpoint_is_bound(ep)) {
		addr = ep->addr;
		port = ep->port;
	}
	return rdg_addr_to_sockaddr(name, &addr, port);
}
