// SPDX-License-Identifier: GPL-2.0
/* Allow and deny rules. RDMA bypasses the firewall, so these are the only gate. */

#include "admin.h"
#include "peer/peer.h"

static bool rdg_rule_matches(const struct rdg_rule *rule, const struct rdg_addr *addr)
{
	/* ::/0 holds the mapped addresses too, but is no rule about IPv4. */
	return ipv6_addr_v4mapped(&rule->prefix) == rdg_addr_is_v4(addr) &&
	       ipv6_prefix_equal(&rule->prefix, &addr->ip, rule->len);
}

bool rdg_acl_allows(struct rdg_net *rn, const struct rdg_addr *addr)
{
	const struct rdg_acl *acl;
	bool allow = true;
	unsigned int i;

	rcu_read_lock();
	acl = rcu_dereference(rn->acl);
	for (i = 0; acl && i < acl->count; i++) {
		if (rdg_rule_matches(&acl->rules[i], addr)) {
			allow = acl->rules[i].action == RDG_ACL_ALLOW;
			break;
		}
	}
	rcu_read_unlock();
	return allow;
}

static int rdg_rule_cmp(const struct rdg_rule *a, const struct rdg_rule *b)
{
	return b->len - a->len ?: ipv6_addr_cmp(&a->prefix, &b->prefix);
}

/* @old with @rule in it, or without it. */
static struct rdg_acl *rdg_acl_edit(const struct rdg_acl *old, const struct rdg_rule *rule,
				    bool add)
{
	unsigned int count = old ? old->count : 0, i = 0;
	struct rdg_acl *acl;
	bool found;

	acl = kmalloc(struct_size(acl, rules, count + 1), GFP_KERNEL_ACCOUNT);
	if (!acl)
		return ERR_PTR(-ENOMEM);

	acl->count = 0;
	while (i < count && rdg_rule_cmp(&old->rules[i], rule) < 0)
		acl->rules[acl->count++] = old->rules[i++];
	found = i < count && !rdg_rule_cmp(&old->rules[i], rule);
	if (add)
		acl->rules[acl->count++] = *rule;
	for (i += found; i < count; i++)
		acl->rules[acl->count++] = old->rules[i];

	if ((add || found) && acl->count <= RDG_ACL_MAX)
		return acl;
	kfree(acl);
	return ERR_PTR(add ? -ENOSPC : -ENOENT);
}

/* When this returns, no peer that the rules deny carries datagrams. */
int rdg_acl_change(struct rdg_net *rn, const struct rdg_rule *rule, bool add)
{
	struct rdg_acl *old, *acl;
	struct rdg_peer *peer;
	unsigned long id = 0;

	mutex_lock(&rn->acl_lock);
	old = rcu_dereference_protected(rn->acl, lockdep_is_held(&rn->acl_lock));
	acl = rdg_acl_edit(old, rule, add);
	if (!IS_ERR(acl))
		rcu_assign_pointer(rn->acl, acl);
	mutex_unlock(&rn->acl_lock);
	if (IS_ERR(acl))
		return PTR_ERR(acl);
	if (old)
		kfree_rcu(old, rcu);

	for (; (peer = rdg_peer_lock_next(rn, &id)); id++) {
		rdg_peer_enforce_rules(peer);
		rdg_peer_unlock(peer);
	}
	return 0;
}

void rdg_acl_exit(struct rdg_net *rn)
{
	kfree(rcu_dereference_protected(rn->acl, true));
}
