// SPDX-License-Identifier: GPL-2.0
/*
 * The users of the host. Anyone can make namespaces, and have many uids in those, so all that
 * counts for the user who made them. Each uid that root gives to a container is a user too.
 */

#include <linux/cred.h>
#include <linux/slab.h>
#include <linux/user_namespace.h>
#include <net/net_namespace.h>

#include "internal.h"

static DEFINE_SPINLOCK(rdg_users_lock);
static struct rb_root rdg_users = RB_ROOT;

/* Returns who made the outermost user namespace around @ns that root did not make; or @uid. */
static kuid_t rdg_host_uid(const struct user_namespace *ns, kuid_t uid)
{
	for (; ns->parent; ns = ns->parent)
		if (!uid_eq(ns->owner, GLOBAL_ROOT_UID))
			uid = ns->owner;
	return uid;
}

kuid_t rdg_current_uid(void)
{
	return rdg_host_uid(current_user_ns(), current_uid());
}

static int rdg_user_order(struct rb_node *node, const struct rb_node *other)
{
	const struct rdg_user *a = rb_entry(node, struct rdg_user, node);
	const struct rdg_user *b = rb_entry(other, struct rdg_user, node);

	if (!uid_eq(a->uid, b->uid))
		return uid_lt(a->uid, b->uid) ? -1 : 1;
	return (a->rn > b->rn) - (a->rn < b->rn);
}

static struct rdg_user *rdg_user_find(const struct rdg_net *rn, kuid_t uid)
{
	struct rdg_user *old, *user = kzalloc(sizeof(*user), GFP_KERNEL);

	if (!user)
		return NULL;
	user->uid = uid;
	user->rn = uid_eq(uid, GLOBAL_ROOT_UID) ? rn : NULL;
	refcount_set(&user->ref, 1);
	spin_lock_init(&user->lock);
	INIT_LIST_HEAD(&user->pinners);

	spin_lock_bh(&rdg_users_lock);
	old = rb_entry_safe(rb_find_add(&user->node, &rdg_users, rdg_user_order), struct rdg_user,
			    node);
	if (old)
		rdg_user_get(old);
	spin_unlock_bh(&rdg_users_lock);
	if (!old)
		return user;
	kfree(user);
	return old;
}

/**
 * rdg_user_current() - find whose shares the calling process uses
 * @rn: the namespace
 *
 * This goes by the real user, which a setuid helper does not change.
 *
 * Context: Process context. May sleep.
 * Return: A reference to the user, or NULL if memory is short.
 */
struct rdg_user *rdg_user_current(struct rdg_net *rn)
{
	return rdg_user_find(rn, rdg_current_uid());
}

/**
 * rdg_user_put() - drop a reference
 * @user: the user, or NULL
 *
 * Context: Any context but hardirq.
 */
void rdg_user_put(struct rdg_user *user)
{
	if (!user || refcount_dec_not_one(&user->ref))
		return;
	spin_lock_bh(&rdg_users_lock);
	if (refcount_dec_and_test(&user->ref)) {
		rb_erase(&user->node, &rdg_users);
		WARN_ON_ONCE(memchr_inv(user->held, 0, sizeof(user->held)));
		kfree(user);
	}
	spin_unlock_bh(&rdg_users_lock);
}

/**
 * rdg_owner_add_connection() - count a TCP connection for the owner of its namespace
 * @rn: the namespace
 *
 * Any user can join namespaces with a veth, and TCP needs no device that root must give.
 *
 * Context: Any context but hardirq.
 * Return: false if the owner has too many.
 */
bool rdg_owner_add_connection(struct rdg_net *rn)
{
	if (!rn->owner || rdg_user_take(rn->owner, RDG_SHARE_CONNECTIONS,
					rdg_cfg(rdg_net(&init_net), max_user_tcp)))
		return true;
	rdg_count(rn, tcp_user_limit);
	return false;
}

/**
 * rdg_owner_del_connection() - undo rdg_owner_add_connection()
 * @rn: the namespace
 *
 * Context: Any context but hardirq.
 */
void rdg_owner_del_connection(struct rdg_net *rn)
{
	if (rn->owner)
		rdg_user_give(rn->owner, RDG_SHARE_CONNECTIONS);
}

/**
 * rdg_owner_init() - find the user who made a namespace, unless that is root
 * @rn: the namespace
 *
 * Context: As the namespace is set up. May sleep.
 * Return: 0 or -ENOMEM.
 */
int rdg_owner_init(struct rdg_net *rn)
{
	kuid_t uid = rdg_host_uid(rn->net->user_ns, GLOBAL_ROOT_UID);

	if (uid_eq(uid, GLOBAL_ROOT_UID))
		return 0;
	rn->owner = rdg_user_find(rn, uid);
	return rn->owner ? 0 : -ENOMEM;
}

/**
 * rdg_owner_exit() - undo rdg_owner_init()
 * @rn: the namespace
 *
 * Context: As the namespace ends.
 */
void rdg_owner_exit(struct rdg_net *rn)
{
	rdg_user_put(rn->owner);
}
