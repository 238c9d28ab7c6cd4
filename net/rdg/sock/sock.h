/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _RDG_SOCK_H
#define _RDG_SOCK_H

#include "peer/port.h"

/* Unread notices past which a send that may need another is refused. */
#define RDG_NOTICES_MAX		4096

/* Boolean options, as bits of rdg_sock.options. */
enum rdg_option {
	RDG_OPT_RECVERR,
	RDG_OPT_DEST_EVENTS,
	RDG_OPT_PEER_EVENTS,
	RDG_OPT_PKTINFO,
	RDG_OPT_CONG_MONITOR,
};

struct rdg_sock {
	struct sock		sk;
	struct rdg_port		*port;
	unsigned long		options;
	int			timeout_ms;	/* under the socket's lock */
	struct list_head	watch_node;	/* under the namespace's watch_lock */

	/* Under the port's lock, as is sk_receive_queue. */
	bool			connected;
	u16			remote_port;
	struct rdg_addr		remote;
	struct rb_root		sources;	/* of a wildcard socket, by destination */
	unsigned int		nr_sources;
	struct list_head	notices;
	unsigned int		nr_notices;
	struct list_head	peer_notices;	/* at most one for each address */
	unsigned int		nr_peer_notices;
	u64			cong_cleared;	/* for RDS_CMSG_CONG_UPDATE */
};

static inline struct rdg_sock *rdg_sk(const struct sock *sk)
{
	return container_of(sk, struct rdg_sock, sk);
}

static inline bool rdg_option(const struct rdg_sock *rs, enum rdg_option option)
{
	return test_bit(option, &rs->options);
}

/* The socket stays attached while its port names it. */
static inline unsigned long rdg_sock_inode(const struct rdg_sock *rs)
{
	return SOCK_INODE(rs->sk.sk_socket)->i_ino;
}

/* Does the program hear from us when a congested destination clears? */
static inline bool rdg_wants_dest_notices(const struct rdg_sock *rs)
{
	return rdg_option(rs, RDG_OPT_DEST_EVENTS) || rdg_option(rs, RDG_OPT_CONG_MONITOR);
}

static inline bool rdg_is_connected_to(const struct rdg_sock *rs, const struct rdg_addr *addr,
				       u16 port)
{
	lockdep_assert_held(&rs->port->lock);
	return rs->connected && rs->remote_port == port && !rdg_addr_cmp(&rs->remote, addr);
}

/* family.c */
int rdg_sock_register(void);
void rdg_sock_unregister(void);

/* bind.c */
int rdg_bind(struct socket *sock, struct sockaddr *name, int len);
int rdg_connect(struct socket *sock, struct sockaddr *name, int len, int flags);
int rdg_getname(struct socket *sock, struct sockaddr *name, int peer);
int rdg_check_bindable(struct net *net, const struct rdg_addr *addr, struct rdg_device_info *info);
int rdg_choose_source(struct rdg_sock *rs, struct rdg_peer_key *key);
void rdg_free_sources(struct rdg_sock *rs);

/* send.c */
int rdg_sendmsg(struct socket *sock, struct msghdr *msg, size_t len);

/* recv.c */
int rdg_recvmsg(struct socket *sock, struct msghdr *msg, size_t len, int flags);
__poll_t rdg_poll(struct file *file, struct socket *sock, poll_table *wait);
int rdg_ioctl(struct socket *sock, unsigned int cmd, unsigned long arg);

/* notice.c */
int rdg_recv_notice(struct rdg_sock *rs, struct msghdr *msg);
void rdg_watch_peers(struct rdg_sock *rs, bool on);
void rdg_free_notices(struct rdg_sock *rs);

/* option.c */
int rdg_setsockopt(struct socket *sock, int level, int name, sockptr_t value, unsigned int len);
int rdg_getsockopt(struct socket *sock, int level, int name, char __user *value, int __user *len);

#endif /* _RDG_SOCK_H */
