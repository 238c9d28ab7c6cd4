// SPDX-License-Identifier: GPL-2.0
/* The kernel sockets of this transport: making them, hearing of their events, and ending them. */

#include <linux/ipv6.h>
#include <net/inet_ecn.h>
#include <net/ip.h>
#include <net/tcp.h>

#include "core/compat.h"
#include "internal.h"

/* Returns a socket that is bound to @addr and @port, or an error. The caller is privileged. */
struct socket *rdg_tcp_socket(struct rdg_net *rn, int type, const struct rdg_addr *addr, u16 port)
{
	/* Orphans may outlast the last reference to their namespace. */
	struct net *net = maybe_get_net(rn->net);
	union rdg_sockaddr name;
	struct socket *sock;
	int len, err;

	if (!net)
		return ERR_PTR(-ENODEV);
	len = rdg_addr_to_sockaddr(&name, addr, port);
	/*
	 * TCP's timers and packets can outlast a socket's release, so the socket must hold its
	 * namespace. One that is marked as the kernel's would not.
	 */
	err = __sock_create(net, name.sa.sa_family, type, 0, &sock, false);
	put_net(net);
	if (err)
		return ERR_PTR(err);

	sock_set_reuseaddr(sock->sk);
	sock->sk->sk_ipv6only = !rdg_addr_is_v4(addr);
	sock->sk->sk_bound_dev_if = addr->scope;
	err = kernel_bind(sock, (struct sockaddr_unsized *)&name, len);
	if (!err)
		return sock;
	sock_release(sock);
	return ERR_PTR(err);
}

/* TCP keeps the two bits of ECN for itself. */
void rdg_tcp_set_tos(struct socket *sock, u8 tos)
{
	struct sock *sk = sock->sk;

	if (sk->sk_family == AF_INET) {
		ip_sock_set_tos(sk, tos);
	} else if (IS_ENABLED(CONFIG_IPV6)) {
		lock_sock(sk);
		inet6_sk(sk)->tclass = (tos & ~INET_ECN_MASK) |
				       (inet6_sk(sk)->tclass & INET_ECN_MASK);
		release_sock(sk);
	}
}

/* Returns 0, or an error if the connection has ended or its address lacks a scope. */
int rdg_tcp_get_name(struct socket *sock, bool remote, struct rdg_addr *addr, u16 *port)
{
	union rdg_sockaddr name;
	int len, err;

	len = remote ? kernel_getpeername(sock, &name.sa) : kernel_getsockname(sock, &name.sa);
	err = len < 0 ? len : rdg_addr_from_sockaddr(addr, port, &name, len);
	if (!err)
		rdg_addr_set_vrf(addr, rdg_vrf_of(sock_net(sock->sk), sock->sk->sk_bound_dev_if));
	return err;
}

/*
 * Have @wake called, with interrupts off, for whatever would end a poll. Unlike a callback
 * in the socket, that is not inherited by a listener's connections.
 */
void rdg_tcp_watch(struct rdg_tcp_sock *ts, struct socket *sock, wait_queue_func_t wake)
{
	ts->sock = sock;
	init_waitqueue_func_entry(&ts->wait, wake);
	add_wait_queue(sk_sleep(sock->sk), &ts->wait);
	/* Pairs with skwq_has_sleeper(): either the event wakes us, or our next look sees it. */
	smp_mb();
}

/* Returns the socket, whose @wake is no longer running; or NULL if there was none. */
struct socket *rdg_tcp_unwatch(struct rdg_tcp_sock *ts)
{
	struct socket *sock = ts->sock;

	if (sock)
		remove_wait_queue(sk_sleep(sock->sk), &ts->wait);
	ts->sock = NULL;
	return sock;
}

/*
 * End a connection with a reset, since the protocol resumes whatever that loses. An orderly
 * close would let the other end keep our memory, our namespace and a scarce port for minutes.
 */
void rdg_tcp_abort(struct socket *sock)
{
	if (!sock)
		return;
	sock_no_linger(sock->sk);
	sock_release(sock);
}

/* Answer a new connection with @hello, and end it. If the answer is lost, it will ask again. */
void rdg_tcp_reject(struct socket *sock, struct rdg_wire_hello *hello)
{
	struct rdg_wire_pdu header = rdg_pdu_header(RDG_PDU_REPLY, 0, sizeof(*hello));
	struct kvec vecs[] = { { &header, sizeof(header) }, { hello, sizeof(*hello) } };
	struct msghdr msg = { .msg_flags = MSG_DONTWAIT | MSG_NOSIGNAL };

	kernel_sendmsg(sock, &msg, vecs, ARRAY_SIZE(vecs), sizeof(header) + sizeof(*hello));
	rdg_tcp_abort(sock);
}
