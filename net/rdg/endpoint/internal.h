/* SPDX-License-Identifier: GPL-2.0 */
/* What the files of the endpoint share. */
#ifndef _RDG_ENDPOINT_INTERNAL_H
#define _RDG_ENDPOINT_INTERNAL_H

#include "endpoint.h"

/* The endpoints of one namespace. */
struct rdg_endpoint_table {
	struct rdg_endpoint	*echo;
	struct xarray		ids;		/* all that belong to sockets, for dumps */
	u32			next_id;

	/* Protects changes to @ports. Lookups use RCU. */
	spinlock_t		lock;
	struct rhltable		ports;		/* the bound ones */

	/* Protects @watchers. */
	struct mutex		watch_lock;
	struct list_head	watchers;	/* those that want peer events */
};

/* A send queue with the endpoint's side of it, which is under the endpoint's lock. */
struct rdg_ep_sendq {
	struct rdg_sendq	sendq;
	struct rdg_endpoint	*ep;		/* referenced */
	struct rb_node		node;		/* in ep->sndbuf.sendqs */
	struct rdg_dest_account	account;
};

/* An rx flow with the endpoint's side of it. */
struct rdg_ep_rx_flow {
	struct rdg_rx_flow	flow;
	struct rdg_endpoint	*ep;		/* referenced, or NULL; under the peer's lock */
	/* These are under the lock of @ep, and valid only with one. */
	struct list_head	stall_node;	/* in ep->rcvbuf.stalled */
	u64			promised;	/* our part of ep->rcvbuf.promised */
};

static inline struct rdg_ep_sendq *rdg_ep_sendq(const struct rdg_sendq *sendq)
{
	return container_of(sendq, struct rdg_ep_sendq, sendq);
}

static inline struct rdg_ep_sendq *rdg_ep_sendq_of(const struct rb_node *node)
{
	return rb_entry_safe(node, struct rdg_ep_sendq, node);
}

static inline bool rdg_remote_is(const struct rdg_remote *remote, const struct rdg_addr *addr,
				 u16 port)
{
	return remote->port == port && !rdg_addr_cmp(&remote->addr, addr);
}

/* credit.c */
bool rdg_endpoint_grant(struct rdg_rx_flow *flow);
int rdg_endpoint_deliver(struct rdg_rx_flow *flow, struct sk_buff *skb);
void rdg_endpoint_rx_flow_end(struct rdg_rx_flow *flow);
void rdg_rcvbuf_unstall(struct rdg_endpoint *ep);

/* endpoint.c */
struct rdg_endpoint *rdg_endpoint_alloc(struct rdg_net *rn, enum rdg_endpoint_kind kind,
					unsigned long timeout);
struct rdg_endpoint *rdg_endpoint_lookup(struct rdg_net *rn, const struct rdg_addr *addr, u16 port);
void rdg_endpoint_retire(struct rdg_endpoint *ep);

/* kernel.c */
struct rdg_endpoint *rdg_echo_endpoint_create(struct rdg_net *rn);
int rdg_echo(struct rdg_peer *peer, const struct sk_buff *skb, u16 sport);

/* notice.c */
void rdg_notices_init(struct rdg_notices *notices);
void rdg_notices_free(struct rdg_notices *notices);
void __rdg_notice_queue(struct rdg_endpoint *ep, struct rdg_notice *notice);
void rdg_notice_report(struct rdg_endpoint *ep, struct rdg_msg *msg, const struct rdg_addr *to,
		       u16 dport, enum rdg_failure failure, enum rdg_fate fate);
void rdg_watchers_notify(struct rdg_net *rn, const struct rdg_peer_key *key,
			 const struct rdg_peer_event *event);
bool rdg_watchers_exist(const struct rdg_net *rn);

/* recv.c */
bool rdg_endpoint_enqueue(struct rdg_endpoint *ep, struct sk_buff *skb);

/* send.c */
enum rdg_failure rdg_msg_deadline(const struct rdg_msg *msg, unsigned long *when);
void rdg_endpoint_settled(struct rdg_sendq *sendq, struct rdg_msg *msg, enum rdg_failure failure,
			  enum rdg_fate fate);
void rdg_endpoint_fail(struct rdg_endpoint *ep, enum rdg_failure failure);
void rdg_endpoint_request_acks(struct rdg_endpoint *ep);

/* sndbuf.c */
bool rdg_sndbuf_is_full(const struct rdg_endpoint *ep);
u32 rdg_sndbuf_dest_limit(const struct rdg_endpoint *ep);
int __rdg_sndbuf_admit(struct rdg_endpoint *ep, struct rdg_dest_account *account,
		       const struct rdg_send *send);
void __rdg_sndbuf_charge(struct rdg_endpoint *ep, struct rdg_dest_account *account, u32 cost);
void __rdg_sndbuf_uncharge(struct rdg_endpoint *ep, struct rdg_dest_account *account, u32 cost);

#endif /* _RDG_ENDPOINT_INTERNAL_H */
