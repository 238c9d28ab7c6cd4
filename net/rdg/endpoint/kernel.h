/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the protocol does for groups, beyond port.h. To it their messages are
 * ordinary datagrams, from port 0 to port 0, and their pulls ordinary reads.
 */
#ifndef _RDG_SERVICE_H
#define _RDG_SERVICE_H

#include "sndbuf.h"

/* A datagram that comes in parts. */
struct rdg_skb_chain {
	struct sk_buff	*head;
	struct sk_buff	*tail;
};

/* Where messages start from, and who pays if they need a new peer. */
struct rdg_route {
	struct rdg_net	*rn;
	struct rdg_user	*user;
	struct rdg_addr	local;
};

void rdg_skb_chain_add(struct rdg_skb_chain *chain, struct sk_buff *skb);

struct rdg_msg *rdg_msg_alloc(u32 len, gfp_t gfp);
struct rdg_msg *rdg_msg_clone(const struct rdg_msg *msg);
u32 rdg_msg_len(const struct rdg_msg *msg);
void *rdg_msg_head(struct rdg_msg *msg);
void rdg_msg_read(const struct rdg_msg *msg, u32 offset, void *to, u32 len);
struct sk_buff *rdg_msg_to_skb(const struct rdg_msg *msg);

void rdg_endpoint_put(struct rdg_endpoint *ep);
bool rdg_endpoint_has_room(struct rdg_endpoint *ep);
bool rdg_endpoint_deliver(struct rdg_endpoint *ep, struct sk_buff *skb);
bool rdg_user_add_group(struct rdg_net *rn, struct rdg_user *user);
void rdg_user_del_group(struct rdg_net *rn, struct rdg_user *user);

/* These sleep. */
int rdg_service_post(const struct rdg_route *route, const struct rdg_addr *to, struct rdg_msg *msg);
u64 rdg_rma_export(struct rdg_net *rn, const struct rdg_msg *msg, u32 offset);
void rdg_rma_unexport(struct rdg_net *rn, u64 cookie);
bool rdg_service_next_linked(const struct rdg_route *route, u64 since, unsigned long *id,
			     struct rdg_addr *remote);

void rdg_groups_resume(struct rdg_endpoint *ep);

#endif /* _RDG_SERVICE_H */
