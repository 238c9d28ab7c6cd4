/* SPDX-License-Identifier: GPL-2.0 */
/* Each user's share of what belongs to the host, so that none can take it all. */
#ifndef _RDG_MEM_USER_H
#define _RDG_MEM_USER_H

#include <linux/rbtree.h>
#include <linux/refcount.h>
#include <linux/uidgid.h>

#include "core/netns.h"

/* What is counted for a user, in all namespaces together. */
enum rdg_share {
	RDG_SHARE_NEW_PEERS,	/* local ones, and those that have never had a link */
	RDG_SHARE_CONNECTS,
	RDG_SHARE_CONNECTIONS,	/* over TCP, in namespaces that the user has made */
	RDG_SHARE_GROUPS,
	RDG_SHARE_GROUP_BYTES,
	RDG_SHARE_WATCHES,
	RDG_SHARE_ORPHAN_BYTES,
	RDG_SHARES
};

/* A user of the host, with all the user namespaces that it has made. */
struct rdg_user {
	struct rb_node		node;		/* under rdg_users_lock */
	kuid_t			uid;
	const struct rdg_net	*rn;		/* root counts apart in each; otherwise NULL */
	refcount_t		ref;
	atomic64_t		held[RDG_SHARES];

	/* Protects the rest; see pinner.c. @checked_at and @left are also read without it. */
	spinlock_t		lock;
	struct list_head	pinners;
	unsigned int		nr_pinners;
	unsigned long		checked_at;
	unsigned long		left;		/* pages that exited processes had pinned then */
};

static inline struct rdg_user *rdg_user_get(struct rdg_user *user)
{
	refcount_inc(&user->ref);
	return user;
}

static inline s64 rdg_user_held(const struct rdg_user *user, enum rdg_share share)
{
	return atomic64_read(&user->held[share]);
}

/* Count @amount, which may be negative, whatever the limit. Returns the new total. */
static inline s64 rdg_user_add(struct rdg_user *user, enum rdg_share share, s64 amount)
{
	return atomic64_add_return(amount, &user->held[share]);
}

/* Count one more, unless the user has @limit already. */
static inline bool rdg_user_take(struct rdg_user *user, enum rdg_share share, s64 limit)
{
	s64 held = rdg_user_held(user, share);

	while (held < limit)
		if (atomic64_try_cmpxchg(&user->held[share], &held, held + 1))
			return true;
	return false;
}

static inline void rdg_user_give(struct rdg_user *user, enum rdg_share share)
{
	atomic64_dec(&user->held[share]);
}

struct rdg_user *rdg_user_current(struct rdg_net *rn);
void rdg_user_put(struct rdg_user *user);
bool rdg_owner_add_connection(struct rdg_net *rn);
void rdg_owner_del_connection(struct rdg_net *rn);
int rdg_owner_init(struct rdg_net *rn);
void rdg_owner_exit(struct rdg_net *rn);

#endif /* _RDG_MEM_USER_H */
