// SPDX-License-Identifier: GPL-2.0
/* Each user's share of what belongs to the host, so that none can take it all. */

#include <linux/slab.h>

#include "user.h"

/* Under the namespace's lock. */
struct rdg_user {
	struct list_head	node;
	kuid_t			uid;
	unsigned int		ports;
	unsigned int		peers;
	unsigned int		connects;
	unsigned int		groups;
	u64			orphan_bytes;
};

struct rdg_user *rdg_user_get(struct rdg_net *rn, kuid_t uid)
{
	struct rdg_user *user, *spare = kzalloc(sizeof(*spare), GFP_KERNEL);

	if (!spare)
		return NULL;

	spin_lock_bh(&rn->lock);
	list_for_each_entry(user, &rn->users, node)
		if (uid_eq(user->uid, uid))
			goto found;
	user = spare;
	spare = NULL;
	user->uid = uid;
	list_add(&user->node, &rn->users);
found:
	user->ports++;
	spin_unlock_bh(&rn->lock);
	kfree(spare);
	return user;
}

static void rdg_user_drop(struct rdg_net *rn, struct rdg_user *user, unsigned int *count)
{
	spin_lock_bh(&rn->lock);
	--*count;
	if (!user->ports && !user->peers && !user->groups) {
		list_del(&user->node);
		kfree(user);
	}
	spin_unlock_bh(&rn->lock);
}

static bool rdg_user_take(struct rdg_net *rn, unsigned int *count, unsigned int limit)
{
	bool ok;

	spin_lock_bh(&rn->lock);
	ok = *count < limit;
	*count += ok;
	spin_unlock_bh(&rn->lock);
	return ok;
}

void rdg_user_put(struct rdg_net *rn, struct rdg_user *user)
{
	rdg_user_drop(rn, user, &user->ports);
}

kuid_t rdg_user_uid(const struct rdg_user *user)
{
	return user->uid;
}

bool rdg_user_add_peer(struct rdg_net *rn, struct rdg_user *user)
{
	return rdg_user_take(rn, &user->peers, rdg_cfg(rn, max_user_peers));
}

void rdg_user_del_peer(struct rdg_net *rn, struct rdg_user *user)
{
	rdg_user_drop(rn, user, &user->peers);
}

bool rdg_user_add_group(struct rdg_net *rn, struct rdg_user *user)
{
	return rdg_user_take(rn, &user->groups, DIV_ROUND_UP(rdg_cfg(rn, max_groups), 2));
}

void rdg_user_del_group(struct rdg_net *rn, struct rdg_user *user)
{
	rdg_user_drop(rn, user, &user->groups);
}

/* Retries get a quarter, so that dead addresses leave room for a new one. */
bool rdg_user_add_connect(struct rdg_net *rn, struct rdg_user *user, bool retry)
{
	unsigned int limit = rdg_cfg(rn, max_user_connects);

	return rdg_user_take(rn, &user->connects, retry ? limit / 4 : limit);
}

/* Return: whether retries may have been waiting for this slot. */
bool rdg_user_del_connect(struct rdg_net *rn, struct rdg_user *user)
{
	bool full;

	spin_lock_bh(&rn->lock);
	full = user->connects-- >= rdg_cfg(rn, max_user_connects) / 4;
	spin_unlock_bh(&rn->lock);
	return full;
}

/* The cost is charged even if this returns false, as the caller then drops it. */
bool rdg_user_add_orphan(struct rdg_net *rn, struct rdg_user *user, u64 cost)
{
	u64 limit = rdg_cfg(rn, orphan_max_bytes);
	bool ok;

	spin_lock_bh(&rn->lock);
	rn->orphan_bytes += cost;
	user->orphan_bytes += cost;
	ok = rn->orphan_bytes <= limit && user->orphan_bytes <= limit / 2;
	spin_unlock_bh(&rn->lock);
	return ok;
}

void rdg_user_del_orphan(struct rdg_net *rn, struct rdg_user *user, u64 cost)
{
	spin_lock_bh(&rn->lock);
	rn->orphan_bytes -= cost;
	user->orphan_bytes -= cost;
	spin_unlock_bh(&rn->lock);
}
