// SPDX-License-Identifier: GPL-2.0
/* Counting what each user has of the things that are limited for the whole namespace. */

#include <linux/slab.h>

#include "user.h"

struct rdg_user_table {
	/* Protects these two, and every user. */
	spinlock_t		lock;
	struct list_head	list;
	u64			orphan_bytes;
};

/* A user exists while it has an endpoint, a peer or a group. */
struct rdg_user {
	struct list_head	node;
	kuid_t			uid;
	unsigned int		endpoints;
	unsigned int		peers;
	unsigned int		connects;
	unsigned int		groups;
	unsigned int		watches;
	u64			orphan_bytes;
};

/**
 * rdg_user_get() - charge an endpoint to a user
 * @rn: the namespace
 * @uid: the user's id
 *
 * Context: Process context. May sleep.
 * Return: The user, until rdg_user_put(); or NULL if memory is short.
 */
struct rdg_user *rdg_user_get(struct rdg_net *rn, kuid_t uid)
{
	struct rdg_user *user, *spare = kzalloc(sizeof(*spare), GFP_KERNEL);

	if (!spare)
		return NULL;

	spin_lock_bh(&rn->users->lock);
	list_for_each_entry(user, &rn->users->list, node)
		if (uid_eq(user->uid, uid))
			goto found;
	user = spare;
	spare = NULL;
	user->uid = uid;
	list_add(&user->node, &rn->users->list);
found:
	user->endpoints++;
	spin_unlock_bh(&rn->users->lock);
	kfree(spare);
	return user;
}

static void rdg_user_drop(struct rdg_net *rn, struct rdg_user *user, unsigned int *count)
{
	spin_lock_bh(&rn->users->lock);
	--*count;
	if (!user->endpoints && !user->peers && !user->groups) {
		list_del(&user->node);
		kfree(user);
	}
	spin_unlock_bh(&rn->users->lock);
}

static bool rdg_user_take(struct rdg_net *rn, unsigned int *count, unsigned int limit)
{
	bool ok;

	spin_lock_bh(&rn->users->lock);
	ok = *count < limit;
	if (ok)
		++*count;
	spin_unlock_bh(&rn->users->lock);
	return ok;
}

/**
 * rdg_user_put() - undo rdg_user_get()
 * @rn: the namespace
 * @user: the user, which may be gone afterwards
 *
 * Context: Any context but hardirq.
 */
void rdg_user_put(struct rdg_net *rn, struct rdg_user *user)
{
	rdg_user_drop(rn, user, &user->endpoints);
}

/**
 * rdg_user_uid() - identify a user
 * @user: the user
 *
 * Context: Any context.
 * Return: The user's id.
 */
kuid_t rdg_user_uid(const struct rdg_user *user)
{
	return user->uid;
}

/**
 * rdg_user_add_peer() - charge a peer to a user, who then lasts until rdg_user_del_peer()
 * @rn: the namespace
 * @user: the user
 *
 * Context: Any context but hardirq.
 * Return: false if the user has too many.
 */
bool rdg_user_add_peer(struct rdg_net *rn, struct rdg_user *user)
{
	return rdg_user_take(rn, &user->peers, rdg_cfg(rn, max_user_peers));
}

/**
 * rdg_user_del_peer() - undo rdg_user_add_peer()
 * @rn: the namespace
 * @user: the user, which may be gone afterwards
 *
 * Context: Any context but hardirq.
 */
void rdg_user_del_peer(struct rdg_net *rn, struct rdg_user *user)
{
	rdg_user_drop(rn, user, &user->peers);
}

/**
 * rdg_user_add_group() - charge a group to a user, who then lasts until
 * rdg_user_del_group()
 * @rn: the namespace
 * @user: the user
 *
 * Context: Any context but hardirq.
 * Return: false if the user has too many.
 */
bool rdg_user_add_group(struct rdg_net *rn, struct rdg_user *user)
{
	return rdg_user_take(rn, &user->groups, DIV_ROUND_UP(rdg_cfg(rn, max_groups), 2));
}

/**
 * rdg_user_del_group() - undo rdg_user_add_group()
 * @rn: the namespace
 * @user: the user, which may be gone afterwards
 *
 * Context: Any context but hardirq.
 */
void rdg_user_del_group(struct rdg_net *rn, struct rdg_user *user)
{
	rdg_user_drop(rn, user, &user->groups);
}

/**
 * rdg_user_add_watch() - charge a watch to a user, who must last until rdg_user_del_watch()
 * @rn: the namespace
 * @user: the user
 *
 * Context: Any context but hardirq.
 * Return: false if the user has too many.
 */
bool rdg_user_add_watch(struct rdg_net *rn, struct rdg_user *user)
{
	return rdg_user_take(rn, &user->watches, rdg_cfg(rn, max_user_watches));
}

/**
 * rdg_user_del_watch() - undo rdg_user_add_watch()
 * @rn: the namespace
 * @user: the user
 *
 * Context: Any context but hardirq.
 */
void rdg_user_del_watch(struct rdg_net *rn, struct rdg_user *user)
{
	rdg_user_drop(rn, user, &user->watches);
}

/**
 * rdg_user_add_connect() - charge an attempt to connect to a user
 * @rn: the namespace
 * @user: the user
 * @retry: whether the peer has failed before
 *
 * Retries get only a quarter of the limit, so that dead addresses leave room for a new one.
 *
 * Context: Any context but hardirq.
 * Return: false if the user has too many.
 */
bool rdg_user_add_connect(struct rdg_net *rn, struct rdg_user *user, bool retry)
{
	unsigned int limit = rdg_cfg(rn, max_user_connects);

	return rdg_user_take(rn, &user->connects, retry ? limit / 4 : limit);
}

/**
 * rdg_user_del_connect() - undo rdg_user_add_connect()
 * @rn: the namespace
 * @user: the user
 *
 * Context: Any context but hardirq.
 * Return: Whether retries may have been waiting for this slot.
 */
bool rdg_user_del_connect(struct rdg_net *rn, struct rdg_user *user)
{
	bool full;

	spin_lock_bh(&rn->users->lock);
	full = user->connects-- >= rdg_cfg(rn, max_user_connects) / 4;
	spin_unlock_bh(&rn->users->lock);
	return full;
}

/**
 * rdg_user_add_orphan() - charge the datagrams of a closed socket to its user
 * @rn: the namespace
 * @user: the user
 * @cost: their cost
 *
 * The cost is charged even beyond the limit, and comes off as each datagram is settled.
 *
 * Context: Any context but hardirq.
 * Return: false if the user or the namespace is now past its limit.
 */
bool rdg_user_add_orphan(struct rdg_net *rn, struct rdg_user *user, u64 cost)
{
	u64 limit = rdg_cfg(rn, orphan_max_bytes);
	bool ok;

	spin_lock_bh(&rn->users->lock);
	rn->users->orphan_bytes += cost;
	user->orphan_bytes += cost;
	ok = rn->users->orphan_bytes <= limit && user->orphan_bytes <= limit / 2;
	spin_unlock_bh(&rn->users->lock);
	return ok;
}

/**
 * rdg_user_del_orphan() - undo a part of rdg_user_add_orphan()
 * @rn: the namespace
 * @user: the user
 * @cost: that of a datagram that was settled
 *
 * Context: Any context but hardirq.
 */
void rdg_user_del_orphan(struct rdg_net *rn, struct rdg_user *user, u64 cost)
{
	spin_lock_bh(&rn->users->lock);
	rn->users->orphan_bytes -= cost;
	user->orphan_bytes -= cost;
	spin_unlock_bh(&rn->users->lock);
}

/**
 * rdg_users_init() - create the table of users
 * @rn: the namespace
 *
 * Context: As the namespace is set up. May sleep.
 * Return: 0 or -ENOMEM.
 */
int rdg_users_init(struct rdg_net *rn)
{
	rn->users = kzalloc(sizeof(*rn->users), GFP_KERNEL);
	if (!rn->users)
		return -ENOMEM;
	spin_lock_init(&rn->users->lock);
	INIT_LIST_HEAD(&rn->users->list);
	return 0;
}

/**
 * rdg_users_exit() - undo rdg_users_init(), once no user has anything left
 * @rn: the namespace
 *
 * Context: As the namespace ends. May sleep.
 */
void rdg_users_exit(struct rdg_net *rn)
{
	WARN_ON_ONCE(!list_empty(&rn->users->list));
	kfree(rn->users);
}
