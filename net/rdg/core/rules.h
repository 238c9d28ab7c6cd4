/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The administrator's tables of prefixes: who may be talked to, which network may stand in for
 * which, and who is held to one transport. RDMA bypasses the firewall, so the first is its gate.
 */
#ifndef _RDG_CORE_RULES_H
#define _RDG_CORE_RULES_H

#include "netns.h"

#define RDG_RULES_MAX	1024

struct rdg_rule {
	struct rdg_prefix	prefix;
	union {
		u8			action;	/* enum rdg_acl_action */
		struct rdg_prefix	via;
		u8			transport; /* enum rdg_transport_id */
	};
};

/* A change replaces the whole table. */
struct rdg_rules {
	struct rcu_head	rcu;
	unsigned int	count;
	struct rdg_rule	rules[];	/* the longest prefix first */
};

bool rdg_acl_allows(struct rdg_net *rn, const struct rdg_addr *addr);
bool rdg_rules_allow_transport(struct rdg_net *rn, const struct rdg_addr *addr,
			       enum rdg_transport_id id);
bool rdg_rules_via(struct rdg_net *rn, const struct rdg_addr *addr, struct rdg_prefix *via);
bool rdg_rules_find_alternate(struct rdg_net *rn, const struct rdg_addr *addr,
			      struct rdg_addr *alternate);
int rdg_rules_change(struct rdg_net *rn, enum rdg_table table, const struct rdg_rule *rule,
		     bool add);
void rdg_rules_exit(struct rdg_net *rn);

#endif /* _RDG_CORE_RULES_H */
