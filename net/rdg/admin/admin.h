/* SPDX-License-Identifier: GPL-2.0 */
/* What the administrator sees and sets. */
#ifndef _RDG_ADMIN_H
#define _RDG_ADMIN_H

#include "core/addr.h"
#include "core/netns.h"

#define RDG_RULES_MAX	1024

struct rdg_peer;
struct rdg_endpoint;
struct rdg_region;
struct sk_buff;

struct rdg_rule {
	struct rdg_prefix	prefix;
	union {
		u8			action;	/* enum rdg_acl_action */
		struct rdg_prefix	via;
	};
};

/* A change replaces the whole table. */
struct rdg_rules {
	struct rcu_head	rcu;
	unsigned int	count;
	struct rdg_rule	rules[];	/* the longest prefix first */
};

/* rules.c */
bool rdg_acl_allows(struct rdg_net *rn, const struct rdg_addr *addr);
bool rdg_rules_via(struct rdg_net *rn, const struct rdg_addr *addr, struct rdg_prefix *via);
int rdg_rules_change(struct rdg_net *rn, enum rdg_table table, const struct rdg_rule *rule,
		     bool add);
void rdg_rules_exit(struct rdg_net *rn);

/* netlink.c */
int rdg_netlink_register(void);
void rdg_netlink_unregister(void);
void rdg_netlink_peer_event(struct rdg_peer *peer);

/* report.c */
int rdg_put_addr(struct sk_buff *skb, int type, const struct in6_addr *ip);
int rdg_put_u64(struct sk_buff *skb, int type, u64 value);
int rdg_fill_peer(struct sk_buff *skb, const struct rdg_peer *peer);
int rdg_fill_endpoint(struct sk_buff *skb, struct rdg_endpoint *ep, struct user_namespace *ns);
int rdg_fill_region(struct sk_buff *skb, const struct rdg_region *region);

/* proc.c */
int rdg_proc_init(struct rdg_net *rn);
void rdg_proc_exit(struct rdg_net *rn);

/* sysctl.c */
int rdg_sysctl_init(struct rdg_net *rn);
void rdg_sysctl_exit(struct rdg_net *rn);

#endif /* _RDG_ADMIN_H */
