/* SPDX-License-Identifier: GPL-2.0 */
/* What the administrator sees and sets. */
#ifndef _RDG_ADMIN_H
#define _RDG_ADMIN_H

#include "core/rules.h"

struct rdg_peer;
struct rdg_endpoint;
struct rdg_region_info;
struct sk_buff;

/* netlink.c */
void rdg_netlink_peer_event(struct rdg_peer *peer);
int rdg_netlink_register(void);
void rdg_netlink_unregister(void);

/* netlink_fill.c */
int rdg_put_addr(struct sk_buff *skb, int type, const struct in6_addr *ip);
int rdg_put_u64(struct sk_buff *skb, int type, u64 value);
int rdg_fill_peer(struct sk_buff *skb, const struct rdg_peer *peer);
int rdg_fill_endpoint(struct sk_buff *skb, struct rdg_endpoint *ep, struct user_namespace *ns);
int rdg_fill_region(struct sk_buff *skb, const struct rdg_endpoint *ep,
		    const struct rdg_region_info *region);

/* proc.c */
int rdg_proc_init(struct rdg_net *rn);
void rdg_proc_exit(struct rdg_net *rn);

/* sysctl.c */
int rdg_sysctl_init(struct rdg_net *rn);
void rdg_sysctl_exit(struct rdg_net *rn);

#endif /* _RDG_ADMIN_H */
