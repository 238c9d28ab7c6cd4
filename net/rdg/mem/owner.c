// SPDX-License-Identifier: GPL-2.0
/*
 * Any user can make namespaces and join them with a veth, and TCP needs no device that root must
 * give. Workers make the connections, so no cgroup pays for them. They are counted here instead.
 */

#include <linux/user_namespace.h>
#include <net/net_namespace.h>

#include "owner.h"

/* How many connections each uid has. The array's own lock protects the counts. */
static DEFINE_XARRAY_FLAGS(rdg_owners, XA_FLAGS_LOCK_BH);

/* Returns the user of the host who made the outermost user namespace around @rn, or root. */
static kuid_t rdg_net_owner(const struct rdg_net *rn)
{
	const struct user_namespace *ns = rn->net->user_ns;

	while (ns->level > 1)
		ns = ns->parent;
	return ns->owner;
}

/**
 * rdg_owner_add_connection() - charge a TCP connection to the owner of its namespace
 * @rn: the namespace
 *
 * Context: Any context but hardirq.
 * Return: false if the owner has too many, or memory is short.
 */
bool rdg_owner_add_connection(struct rdg_net *rn)
{
	unsigned long count, limit = rdg_cfg(rdg_net(&init_net), max_user_tcp);
	kuid_t uid = rdg_net_owner(rn);
	bool ok;

	if (uid_eq(uid, GLOBAL_ROOT_UID))
		return true;
	xa_lock_bh(&rdg_owners);
	count = xa_to_value(xa_load(&rdg_owners, __kuid_val(uid)));
	ok = count < limit && !xa_is_err(__xa_store(&rdg_owners, __kuid_val(uid),
						    xa_mk_value(count + 1), GFP_ATOMIC));
	xa_unlock_bh(&rdg_owners);
	if (count >= limit)
		rdg_count(rn, tcp_user_limit);
	return ok;
}

/**
 * rdg_owner_del_connection() - undo rdg_owner_add_connection()
 * @rn: the namespace
 *
 * Context: Any context but hardirq.
 */
void rdg_owner_del_connection(struct rdg_net *rn)
{
	kuid_t uid = rdg_net_owner(rn);
	unsigned long count;

	if (uid_eq(uid, GLOBAL_ROOT_UID))
		return;
	xa_lock_bh(&rdg_owners);
	count = xa_to_value(xa_load(&rdg_owners, __kuid_val(uid))) - 1;
	__xa_store(&rdg_owners, __kuid_val(uid), count ? xa_mk_value(count) : NULL, GFP_ATOMIC);
	xa_unlock_bh(&rdg_owners);
}
