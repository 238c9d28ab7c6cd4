// SPDX-License-Identifier: GPL-2.0
/* Each user's share of the workers that may get stuck. */

#include <linux/module.h>
#include <linux/slab.h>

#include "core/netns.h"
#include "slow.h"

/* For each user on the whole host. */
#define RDG_SLOW_RUNNING	64

/* It exists while the user has work. */
struct rdg_slow_user {
	struct list_head	node;
	kuid_t			uid;
	unsigned int		count;
	struct list_head	waiting;	/* all but RDG_SLOW_RUNNING of that work */
};

/* Protects rdg_slow_users, and each of them. */
static DEFINE_SPINLOCK(rdg_slow_lock);
static LIST_HEAD(rdg_slow_users);

static void rdg_slow_run(struct work_struct *work)
{
	struct rdg_slow_work *next, *slow = container_of(work, struct rdg_slow_work, work);
	struct rdg_slow_user *user = slow->user;

	slow->func(slow);

	spin_lock_bh(&rdg_slow_lock);
	next = list_first_entry_or_null(&user->waiting, struct rdg_slow_work, node);
	if (next) {
		list_del(&next->node);
		queue_work(rdg_slow_wq, &next->work);
	}
	if (!--user->count) {
		list_del(&user->node);
		kfree(user);
	}
	spin_unlock_bh(&rdg_slow_lock);
	/* Destroying the workqueue waits for the rest of this function. */
	module_put(THIS_MODULE);
}

static struct rdg_slow_user *rdg_slow_user(kuid_t uid)
{
	struct rdg_slow_user *user;

	lockdep_assert_held(&rdg_slow_lock);

	list_for_each_entry(user, &rdg_slow_users, node)
		if (uid_eq(user->uid, uid))
			return user;
	user = kzalloc(sizeof(*user), GFP_ATOMIC | __GFP_NOWARN);
	if (!user)
		return NULL;
	user->uid = uid;
	INIT_LIST_HEAD(&user->waiting);
	list_add(&user->node, &rdg_slow_users);
	return user;
}

/**
 * rdg_slow_queue() - have slow->func() called when the user's turn comes
 * @slow: the work
 * @uid: from rdg_current_uid()
 * @max: refuse it if the user has so much work already; not 0
 *
 * Context: Any context but hardirq. A socket must hold the module meanwhile.
 * Return: false if it is refused, or memory is short.
 */
bool rdg_slow_queue(struct rdg_slow_work *slow, kuid_t uid, unsigned int max)
{
	struct rdg_slow_user *user;
	bool queued;

	INIT_WORK(&slow->work, rdg_slow_run);
	spin_lock_bh(&rdg_slow_lock);
	user = rdg_slow_user(uid);
	queued = user && user->count < max;
	if (queued) {
		slow->user = user;
		__module_get(THIS_MODULE);
		if (++user->count > RDG_SLOW_RUNNING)
			list_add_tail(&slow->node, &user->waiting);
		else
			queue_work(rdg_slow_wq, &slow->work);
	}
	spin_unlock_bh(&rdg_slow_lock);
	return queued;
}
