/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The whole interface between the protocol and the sockets above it.
 *
 * A port is the protocol's side of a socket. It outlives the socket, as an
 * orphan, while datagrams remain; it holds no reference to the socket, the
 * namespace or the module.
 */
#ifndef _RDG_PORT_H
#define _RDG_PORT_H

#include <linux/rbtree.h>
#include <linux/rhashtable-types.h>
#include <linux/skbuff.h>
#include <net/sock.h>

#include "core/netns.h"
#include "transport/transport.h"
#include "wire/parse.h"

/* Up to this length a datagram is held, and sent, as a copy and not as pages. */
#define RDG_MSG_SMALL		1792U
/* Until this many destinations hold data, each has room even in a full buffer. */
#define RDG_RESERVED_DESTS	16

struct rdg_msg;
struct rdg_stream;
struct rdg_user;

struct rdg_endpoint {
	struct rdg_net		*rn;
	struct rdg_user		*user;		/* NULL once retired, and in the kernel's ports */
	refcount_t		ref;
	u32			id;
	/* Set once, before @bound. */
	struct rdg_addr		addr;
	u16			port;
	bool			bound;
	struct rhlist_head	hash;
	struct rcu_head		rcu;
	struct list_head	streams;	/* to groups; it grows under the socket's lock */

	/* Protects the rest, and the queues and accounts of @sk. */
	spinlock_t		lock;
	struct sock		*sk;		/* NULL in an orphan */
	bool			closing;	/* it takes no more input */
	unsigned long		timeout;	/* for delivery, in jiffies, or 0 */
	bool			orphan;
	unsigned long		orphan_until;

	struct rb_root		sendqs;
	unsigned int		nr_dests;
	struct list_head	refusing;	/* shares that refused a send, until they clear */
	u64			tx_cost;	/* of datagrams not yet settled */
	bool			tx_congested;	/* a destination refused the last send */

	u64			rx_cost;	/* of unread datagrams */
	u64			rx_ceiling;	/* the most that its grants could ever bring */
	u64			rx_promised;	/* granted and not yet used */
	unsigned int		nr_flows;
	struct list_head	stalled;	/* rx flows that wait for room */

	struct list_head	memberships;	/* also under the socket's lock */
	unsigned int		nr_rx_streams;	/* senders that it hears through groups */
	bool			feeds_stalled;	/* one of them waits for room */
};

/* An entry of a socket's error queue or, if its type is RDS's, of its input. */
struct rdg_notice {
	struct list_head	node;
	struct rdg_addr		addr;
	u16			port;
	u16			type;		/* the control message's */
	bool			confirm;	/* a report: wanted on success too */
	struct rb_node		by_addr;	/* a peer event: in its socket's index */
	union {
		struct rdg_report	report;
		struct rdg_dest_event	dest;
		struct rdg_peer_event	peer;
		struct rdg_group_event	group;
		struct rds_rdma_notify	status;
		u32			zcopy_cookie;
	};
};

/* The control block of a received datagram. */
struct rdg_skb_cb {
	struct rdg_addr	from;
	u16		port;
	bool		has_cookie;	/* in the headroom */
	struct in6_addr	to;
	u64		node;
};

static inline struct rdg_skb_cb *rdg_skb_cb(struct sk_buff *skb)
{
	BUILD_BUG_ON(sizeof(struct rdg_skb_cb) > sizeof(skb->cb));
	return (struct rdg_skb_cb *)skb->cb;
}

static inline u64 *rdg_skb_cookie(struct sk_buff *skb)
{
	return (u64 *)skb->head;
}

struct rdg_send {
	struct rdg_peer_key	key;
	u16			dport;
	struct rdg_user		*user;
	bool			notify;	/* if refused, owe a RDG_DEST_EVENT */
	bool			more;	/* another send follows at once */
	struct rdg_stream	*stream; /* if the destination is a group */
	struct rdg_msg		*msg;	/* NULL only asks whether there is room */
};

static inline bool rdg_endpoint_is_bound(const struct rdg_endpoint *ep)
{
	/* Pairs with rdg_endpoint_bind(), which sets the address first. */
	return smp_load_acquire(&ep->bound);
}

struct rdg_msg *rdg_msg_from_iter(struct iov_iter *iter, u32 len, u32 headroom);
struct rdg_msg *rdg_msg_from_pin(struct rdg_pin *pin);
void rdg_msg_set_pin(struct rdg_msg *msg, struct rdg_pin *pin);
void rdg_msg_set_cookie(struct rdg_msg *msg, u64 cookie);
void rdg_msg_set_report(struct rdg_msg *msg, struct rdg_notice *report);
void rdg_msg_free(struct rdg_msg *msg);

int rdg_endpoint_create(struct rdg_net *rn, struct sock *sk, kuid_t uid, struct rdg_endpoint **result);
int rdg_endpoint_bind(struct rdg_endpoint *ep, const struct rdg_addr *addr, u16 port);
int rdg_endpoint_send(struct rdg_endpoint *ep, const struct rdg_send *send);
bool rdg_sndbuf_is_full(const struct rdg_endpoint *ep);
void rdg_endpoint_cancel(struct rdg_endpoint *ep, const struct rdg_addr *addr, u16 dport);
void rdg_endpoint_set_timeout(struct rdg_endpoint *ep, unsigned long timeout);
void rdg_endpoint_consume(struct rdg_endpoint *ep, struct sk_buff *skb);
void rdg_endpoint_shut(struct rdg_endpoint *ep);
bool rdg_endpoint_release(struct rdg_endpoint *ep);
bool rdg_peer_exists(struct rdg_net *rn, const struct rdg_peer_key *key);
int rdg_peer_access(struct rdg_net *rn, const struct rdg_peer_key *key);

/* Calls up to the socket, with its endpoint's lock held. */
bool rdg_sock_accepts(struct sock *sk, const struct rdg_addr *from, u16 port);
void rdg_sock_enqueue(struct sock *sk, struct sk_buff *skb);
void rdg_sock_notify(struct sock *sk, struct rdg_notice *notice);
void rdg_sock_failed(struct sock *sk, const struct rdg_addr *to, u16 port, int error);
/* Calls up to every socket that watches peers. It sleeps. */
void rdg_sock_peer_event(struct rdg_net *rn, const struct rdg_peer_key *key,
			 const struct rdg_peer_event *event);
struct rdg_endpoint *rdg_kernel_endpoint_create(struct rdg_net *rn);
void rdg_endpoint_cancel_pinned(struct rdg_endpoint *ep);

#endif /* _RDG_PORT_H */
