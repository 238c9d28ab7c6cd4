// SPDX-License-Identifier: GPL-2.0
/* The netlink commands for the tables of rules. */

#include "internal.h"

#define RDG_V4_MAPPED_BITS	96

static int rdg_put_prefix(struct sk_buff *skb, int addr_type, int len_type,
			  const struct rdg_prefix *prefix)
{
	u8 hidden = ipv6_addr_v4mapped(&prefix->ip) ? RDG_V4_MAPPED_BITS : 0;

	return rdg_put_addr(skb, addr_type, &prefix->ip) ||
	       nla_put_u8(skb, len_type, prefix->len - hidden);
}

static int rdg_fill_prefix(struct sk_buff *skb, const void *object)
{
	const struct rdg_rule *rule = object;

	return rdg_put_prefix(skb, RDG_A_REMOTE_ADDR, RDG_A_PREFIX_LEN, &rule->prefix);
}

static int rdg_fill_acl(struct sk_buff *skb, const void *object)
{
	const struct rdg_rule *rule = object;

	return rdg_fill_prefix(skb, rule) || nla_put_u8(skb, RDG_A_ACL_ACTION, rule->action);
}

static int rdg_fill_path(struct sk_buff *skb, const void *object)
{
	const struct rdg_rule *rule = object;

	return rdg_fill_prefix(skb, rule) ||
	       rdg_put_prefix(skb, RDG_A_VIA_ADDR, RDG_A_VIA_PREFIX_LEN, &rule->via);
}

static int rdg_fill_transport(struct sk_buff *skb, const void *object)
{
	const struct rdg_rule *rule = object;

	return rdg_fill_prefix(skb, rule) || nla_put_u8(skb, RDG_A_TRANSPORT, rule->transport);
}

static const struct {
	u8	get, set;
	int	(*fill)(struct sk_buff *skb, const void *rule);
} rdg_tables[] = {
	[RDG_TABLE_ACL]   = { RDG_CMD_ACL_GET,  RDG_CMD_ACL_SET,  rdg_fill_acl },
	[RDG_TABLE_PATHS] = { RDG_CMD_PATH_GET, RDG_CMD_PATH_SET, rdg_fill_path },
	[RDG_TABLE_TRANSPORTS] = {
		RDG_CMD_TRANSPORT_GET, RDG_CMD_TRANSPORT_SET, rdg_fill_transport
	},
};

static int rdg_rules_dump(struct sk_buff *skb, struct netlink_callback *cb, enum rdg_table table)
{
	struct rdg_net *rn = rdg_net(sock_net(cb->skb->sk));
	unsigned long *id = rdg_dump_id(cb);
	const struct rdg_rules *rules;
	int err = 0;
	void *hdr;

	rcu_read_lock();
	rules = rcu_dereference(rn->rules[table]);
	for (; rules && *id < rules->count; ++*id) {
		hdr = rdg_dump_put(skb, cb, rdg_tables[table].get);
		err = rdg_nlmsg_end(skb, hdr,
				    hdr && rdg_tables[table].fill(skb, &rules->rules[*id]));
		if (err)
			break;
	}
	rcu_read_unlock();
	return rdg_dump_result(skb, err);
}

int rdg_acl_dump(struct sk_buff *skb, struct netlink_callback *cb)
{
	return rdg_rules_dump(skb, cb, RDG_TABLE_ACL);
}

int rdg_path_dump(struct sk_buff *skb, struct netlink_callback *cb)
{
	return rdg_rules_dump(skb, cb, RDG_TABLE_PATHS);
}

int rdg_transport_dump(struct sk_buff *skb, struct netlink_callback *cb)
{
	return rdg_rules_dump(skb, cb, RDG_TABLE_TRANSPORTS);
}

static int rdg_get_prefix(struct genl_info *info, int addr_type, int len_type,
			  struct rdg_prefix *prefix)
{
	struct in6_addr ip;
	int err;

	err = rdg_get_addr(info, addr_type, &ip);
	if (err)
		return err;
	if (GENL_REQ_ATTR_CHECK(info, len_type))
		return -EINVAL;

	prefix->len = nla_get_u8(info->attrs[len_type]);
	if (nla_len(info->attrs[addr_type]) == sizeof(struct in_addr))
		prefix->len += RDG_V4_MAPPED_BITS;
	if (prefix->len > 128) {
		GENL_SET_ERR_MSG(info, "The prefix is longer than its address");
		return -EINVAL;
	}
	ipv6_addr_prefix(&prefix->ip, &ip, prefix->len);
	if (!ipv6_addr_equal(&prefix->ip, &ip)) {
		GENL_SET_ERR_MSG(info, "The address has bits set beyond the prefix");
		return -EINVAL;
	}
	return 0;
}

static int rdg_get_action(struct genl_info *info, struct rdg_rule *rule)
{
	if (GENL_REQ_ATTR_CHECK(info, RDG_A_ACL_ACTION))
		return -EINVAL;
	rule->action = nla_get_u8(info->attrs[RDG_A_ACL_ACTION]);
	return 0;
}

static int rdg_get_via(struct genl_info *info, struct rdg_rule *rule)
{
	int err = rdg_get_prefix(info, RDG_A_VIA_ADDR, RDG_A_VIA_PREFIX_LEN, &rule->via);
	struct rdg_addr first = { rule->prefix.ip }, second = { rule->via.ip };

	if (err)
		return err;
	if (rdg_prefix_holds(&rule->prefix, &second) || rdg_prefix_holds(&rule->via, &first)) {
		GENL_SET_ERR_MSG(info, "The two prefixes overlap");
		return -EINVAL;
	}
	if (ipv6_addr_type(&rule->via.ip) & IPV6_ADDR_LINKLOCAL) {
		GENL_SET_ERR_MSG(info, "Link-local addresses cannot be an alternate");
		return -EINVAL;
	}
	return 0;
}

static int rdg_get_transport(struct genl_info *info, struct rdg_rule *rule)
{
	if (GENL_REQ_ATTR_CHECK(info, RDG_A_TRANSPORT))
		return -EINVAL;
	rule->transport = nla_get_u8(info->attrs[RDG_A_TRANSPORT]);
	if (rule->transport != RDG_TRANSPORT_LOOP)
		return 0;
	GENL_SET_ERR_MSG(info, "The loop reaches no other node");
	return -EINVAL;
}

static int rdg_rules_doit(struct sk_buff *skb, struct genl_info *info, enum rdg_table table,
			  int (*get_rest)(struct genl_info *info, struct rdg_rule *rule))
{
	bool add = info->genlhdr->cmd == rdg_tables[table].set;
	struct net *net = genl_info_net(info);
	struct rdg_rule rule = {};
	int err;

	err = rdg_require_admin(info, skb);
	if (err)
		return err;
	err = rdg_get_prefix(info, RDG_A_REMOTE_ADDR, RDG_A_PREFIX_LEN, &rule.prefix);
	if (err)
		return err;
	if (add) {
		err = get_rest(info, &rule);
		if (err)
			return err;
	}

	err = rdg_rules_change(rdg_net(net), table, &rule, add);
	if (err == -ENOENT)
		GENL_SET_ERR_MSG(info, "No rule has that prefix");
	else if (err == -ENOSPC)
		GENL_SET_ERR_MSG(info, "There are already " __stringify(RDG_RULES_MAX) " rules");
	if (err)
		return err;

	rdg_peers_apply_rules(rdg_net(net));
	rdg_event(net, info->genlhdr->cmd, GFP_KERNEL,
		  add ? rdg_tables[table].fill : rdg_fill_prefix, &rule);
	return 0;
}

int rdg_acl_doit(struct sk_buff *skb, struct genl_info *info)
{
	return rdg_rules_doit(skb, info, RDG_TABLE_ACL, rdg_get_action);
}

int rdg_path_doit(struct sk_buff *skb, struct genl_info *info)
{
	return rdg_rules_doit(skb, info, RDG_TABLE_PATHS, rdg_get_via);
}

int rdg_transport_doit(struct sk_buff *skb, struct genl_info *info)
{
	return rdg_rules_doit(skb, info, RDG_TABLE_TRANSPORTS, rdg_get_transport);
}
