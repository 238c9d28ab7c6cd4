/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _RDG_SOCK_H
#define _RDG_SOCK_H

#include "endpoint/endpoint.h"
#include "mcast/mcast.h"
#include "rma/rma.h"

/* Unread notices past which a send that may need another is refused. */
#define RDG_NOTICES_MAX		4096

/* Boolean options, as bits of rdg_sock.options. */
enum rdg_option {
	RDG_OPT_RECVERR,
	RDG_OPT_DEST_EVENTS,
	RDG_OPT_PEER_EVENTS,
	RDG_OPT_GROUP_EVENTS,
	RDG_OPT_PKTINFO,
	RDG_OPT_CONG_MONITOR,
	RDG_OPT_RDMA_ERRORS,
	RDG_OPT_HAS_SENT,	/* no option, but it fixes the lane */
};

struct rdg_sock {
	struct sock		sk;
	struct rdg_endpoint		*ep;
	struct rdg_pin_set	pins;
	struct rdg_regions	*regions;
	unsigned long		options;
	int			timeout_ms;	/* under the socket's lock */
	u8			tos;		/* likewise written */
	bool			transport_set;	/* likewise; family 21 only */
	struct list_head	watch_node;	/* under the namespace's watch_lock */

	/* Under the endpoint's lock, as is sk_receive_queue. */
	bool			connected;
	u16			remote_port;
	struct rdg_addr		remote;
	struct rb_root		sources;	/* of a wildcard socket, by destination */
	unsigned int		nr_sources;
	struct list_head	notices;
	unsigned int		nr_notices;
	struct list_head	peer_notices;	/* at most one for each address */
	struct rb_root		peer_index;
	unsigned int		nr_peer_notices;
	struct list_head	statuses;	/* of one-sided operations */
	struct list_head	completions;	/* of zero-copy sends */
	unsigned int		nr_statuses;	/* both kinds */
	u64			cong_cleared;	/* for RDS_CMSG_CONG_UPDATE */
};

/* A send's control messages. Those at SOL_RDS still point into its buffer. */
struct rdg_control {
	struct rdg_msg_id	id;
	const struct cmsghdr	*op;
	const struct cmsghdr	*region;	/* RDMA_MAP or RDMA_DEST */
	const struct cmsghdr	*zcopy;
	u64			mapped;		/* the cookie that RDMA_MAP made */
};

/* struct rds_atomic_args as Oracle's rds-tools 2.3 have it, told apart by its length. */
struct rdg_short_atomic {
	u64	cookie;
	u64	local_addr;
	u64	remote_addr;
	u64	swap_add;
	u64	compare;
	u64	flags;
	u64	user_token;
};

static inline bool rdg_is_rds(const struct sock *sk)
{
	return sk->sk_family == AF_RDS;
}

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
	lockdep_assert_held(&rs->ep->lock);
	return rs->connected && rs->remote_port == port && !rdg_addr_cmp(&rs->remote, addr);
}

#ifdef CONFIG_COMPAT
#define RDG_COMPAT_OPS	.compat_ioctl = rdg_compat_ioctl,
#else
#define RDG_COMPAT_OPS
#endif

/* What the two families do alike. */
#define RDG_COMMON_OPS				\
	.owner		= THIS_MODULE,		\
	.release	= rdg_release,		\
	.getname	= rdg_getname,		\
	.poll		= rdg_poll,		\
	.ioctl		= rdg_ioctl,		\
	RDG_COMPAT_OPS				\
	.gettstamp	= sock_gettstamp,	\
	.socketpair	= sock_no_socketpair,	\
	.accept		= sock_no_accept,	\
	.listen		= sock_no_listen,	\
	.shutdown	= sock_no_shutdown,	\
	.mmap		= sock_no_mmap

/* family.c */
int rdg_release(struct socket *sock);
int rdg_create(struct net *net, struct socket *sock, int family, const struct proto_ops *ops,
	       int kern);
int rdg_sock_register(void);
void rdg_sock_unregister(void);

/* rds.c */
int rdg_rds_register(void);
void rdg_rds_unregister(void);

/* info.c */
int rdg_rds_info(struct sock *sk, int name, char __user *value, int __user *len);

/* cmsg.c */
int rdg_parse_control(struct msghdr *msg, struct rdg_control *control);

/* memory.c */
struct rdg_msg *rdg_msg_zerocopy(struct rdg_sock *rs, struct iov_iter *iter,
				 const struct cmsghdr *cmsg);
int rdg_attach_op(struct rdg_sock *rs, struct rdg_send *send, const struct cmsghdr *cmsg);
int rdg_attach_region(struct rdg_sock *rs, struct rdg_msg *msg, struct rdg_control *control);
int rdg_region_option(struct rdg_sock *rs, int level, int name, sockptr_t value, unsigned int len);

/* group.c */
struct rdg_stream *rdg_sock_stream(struct rdg_sock *rs, const struct rdg_addr *addr, u16 dport);
int rdg_membership_option(struct rdg_sock *rs, int name, sockptr_t value, unsigned int len);
int rdg_group_open_option(struct rdg_sock *rs, sockptr_t value, unsigned int len);
int rdg_group_members_option(struct rdg_sock *rs, char __user *value, int __user *len);

/* status.c */
void rdg_queue_status(struct rdg_sock *rs, struct rdg_notice *notice);
int rdg_recv_statuses(struct rdg_sock *rs, struct msghdr *msg, int flags);
int rdg_recv_completions(struct rdg_sock *rs, struct msghdr *msg, int flags);

/* bind.c */
int rdg_bind(struct socket *sock, struct sockaddr *name, int len);
int rdg_connect(struct socket *sock, struct sockaddr *name, int len, int flags);
void rdg_set_remote(struct rdg_sock *rs, const struct rdg_addr *addr, u16 port);
int rdg_getname(struct socket *sock, struct sockaddr *name, int peer);
int rdg_choose_source(struct rdg_sock *rs, struct rdg_peer_key *key);
void rdg_free_sources(struct rdg_sock *rs);

/* send.c */
int rdg_sendmsg(struct socket *sock, struct msghdr *msg, size_t len);

/* recv.c */
int rdg_recvmsg(struct socket *sock, struct msghdr *msg, size_t len, int flags);
__poll_t rdg_poll(struct file *file, struct socket *sock, poll_table *wait);
int rdg_ioctl(struct socket *sock, unsigned int cmd, unsigned long arg);
int rdg_compat_ioctl(struct socket *sock, unsigned int cmd, unsigned long arg);

/* notice.c */
int rdg_recv_notice(struct rdg_sock *rs, struct msghdr *msg);
void rdg_watch_peers(struct rdg_sock *rs, bool on);
void rdg_free_notices(struct rdg_sock *rs);

/* option.c */
int rdg_copy_growing(void *args, size_t size, sockptr_t value, unsigned int len);
int rdg_put_int(int number, char __user *value, int __user *len);
int rdg_setsockopt(struct socket *sock, int level, int name, sockptr_t value, unsigned int len);
int rdg_getsockopt(struct socket *sock, int level, int name, char __user *value, int __user *len);

#endif /* _RDG_SOCK_H */
