// SPDX-License-Identifier: GPL-2.0
/* A socket's addresses: its own, and its default destination. */

#include "internal.h"

/* May the socket bind @addr while the host lacks it? */
static bool rdg_may_bind_nonlocal(const struct rdg_sock *rs, const struct rdg_addr *addr)
{
	const struct net *net = sock_net(&rs->sk);

	if (rdg_sock_flag(rs, RDG_F_FREEBIND))
		return true;
	if (rdg_addr_is_v4(addr))
		return READ_ONCE(net->ipv4.sysctl_ip_nonlocal_bind);
#if IS_ENABLED(CONFIG_IPV6)
	return READ_ONCE(net->ipv6.sysctl.ip_nonlocal_bind);
#else
	return false;
#endif
}

static int rdg_check_bind(struct rdg_sock *rs, struct rdg_addr addr, u16 port)
{
	struct rdg_net *rn = rs->ep->rn;
	bool guarded = !rdg_is_rds(&rs->sk) || rdg_cfg(rn, rds_privileged_ports);
	bool privileged = guarded && port && port < PROT_SOCK;
	int err;

	if (rdg_endpoint_is_bound(rs->ep))
		return -EINVAL;
	if (privileged && !ns_capable(rn->net->user_ns, CAP_NET_BIND_SERVICE))
		return -EACCES;

	rdg_addr_set_vrf(&addr, rs->ep->vrf);
	err = rdg_check_bindable(rn, rs->transport, &addr, NULL);
	WRITE_ONCE(rs->bound_nonlocal, err || rdg_sock_flag(rs, RDG_F_FREEBIND));
	if (err == -EADDRNOTAVAIL && rdg_may_bind_nonlocal(rs, &addr) &&
	    !rdg_addr_is_multicast(&addr) && !rdg_addr_is_broadcast(rn->net, &addr))
		return 0;
	return err;
}

static struct rdg_binding rdg_binding(const struct sock *sk)
{
	return (struct rdg_binding) {
		.owner = sk->sk_uid, .device = sk->sk_bound_dev_if, .shared = sk->sk_reuseport,
	};
}

static int rdg_sock_bind(struct rdg_sock *rs, const struct rdg_binding *binding)
{
	int err = rdg_endpoint_bind(rs->ep, binding);

	rdg_regions_set_vrf(rs->regions, rs->ep->vrf);
	return err;
}

int rdg_bind(struct socket *sock, struct sockaddr_unsized *name, int len)
{
	struct rdg_sock *rs = rdg_sk(sock->sk);
	struct rdg_binding binding;
	int err;

	lock_sock(&rs->sk);
	binding = rdg_binding(&rs->sk);
	err = rdg_addr_from_sockaddr(&binding.addr, &binding.port, name, len);
	if (!err)
		err = rdg_check_bind(rs, binding.addr, binding.port);
	if (!err)
		err = rdg_sock_bind(rs, &binding);
	release_sock(&rs->sk);
	return err;
}

int rdg_autobind(struct rdg_sock *rs, bool v4)
{
	struct rdg_binding binding;
	int err = 0;

	lock_sock(&rs->sk);
	binding = rdg_binding(&rs->sk);
	binding.addr = rdg_addr_any(v4);
	if (!rdg_endpoint_is_bound(rs->ep))
		err = rdg_sock_bind(rs, &binding);
	release_sock(&rs->sk);
	return err;
}

/* The core calls this, with the socket's lock held, after SO_BINDTODEVICE. */
void rdg_rehash(struct sock *sk)
{
	struct rdg_sock *rs = rdg_sk(sk);

	rdg_endpoint_set_device(rs->ep, sk->sk_bound_dev_if);
	rdg_regions_set_vrf(rs->regions, rs->ep->vrf);
}

int rdg_connect(struct socket *sock, struct sockaddr_unsized *name, int len, int flags)
{
	struct rdg_sock *rs = rdg_sk(sock->sk);
	struct rdg_remote remote = {};
	struct rdg_send send = {};
	int err;

	if (len >= (int)sizeof(name->sa_family) && name->sa_family == AF_UNSPEC) {
		rdg_endpoint_set_remote(rs->ep, &remote);
		return 0;
	}

	err = rdg_addr_from_sockaddr(&remote.addr, &remote.port, name, len);
	if (err)
		return err;
	send.key.remote = remote.addr;
	err = rdg_choose_source(rs, NULL, &send);
	if (err)
		return err;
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
