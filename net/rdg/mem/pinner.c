// SPDX-License-Identifier: GPL-2.0
/*
 * The processes that have pinned memory. Each has an RLIMIT_MEMLOCK of its own, but its pins
 * outlast it on a socket that it has shared. What a user's exited processes have left in this way
 * counts against the limit of each that wants more.
 */

#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "internal.h"

/* A user who has many pinners has them checked less often: a jiffy later for each so many. */
#define RDG_PINNERS_PER_JIFFY	32

/* A thread leaves its address space before it closes its sockets, and they may be its alone. */
static bool rdg_thread_is_exiting(const struct task_struct *thread)
{
	return READ_ONCE(thread->flags) & PF_EXITING && !READ_ONCE(thread->exit_state);
}

/*
 * Does the process still run in this address space? That the space has users does not
 * tell, since a fault of ours that is stuck counts as one.
 */
bool rdg_process_is_live(struct pid *process, const struct mm_struct *mm, bool or_exiting)
{
	struct task_struct *leader, *thread;
	bool live = false;

	rcu_read_lock();
	leader = pid_task(process, PIDTYPE_TGID);
	if (leader) {
		for_each_thread(leader, thread) {
			live = READ_ONCE(thread->mm) == mm ||
			       (or_exiting && rdg_thread_is_exiting(thread));
			if (live)
				break;
		}
	}
	rcu_read_unlock();
	return live;
}

static void rdg_pinners_check(struct rdg_user *user)
{
	struct rdg_pinner *pinner;
	unsigned long pages, left = 0;

	spin_lock(&user->lock);
	list_for_each_entry(pinner, &user->pinners, node) {
		pages = atomic_long_read(&pinner->pages);
		if (pages && !rdg_process_is_live(pinner->process, pinner->mm, true))
			left += pages;
	}
	WRITE_ONCE(user->left, left);
	WRITE_ONCE(user->checked_at, jiffies);
	spin_unlock(&user->lock);
}

/* Have exited processes of the pinner's user left @limit pages pinned? */
bool rdg_pinner_is_barred(const struct rdg_pinner *pinner, u64 limit)
{
	struct rdg_user *user = pinner->user;
	unsigned int count = READ_ONCE(user->nr_pinners);

	if (count == 1)
		return false;
	if (READ_ONCE(user->left) >= limit ||
	    jiffies - READ_ONCE(user->checked_at) >= count / RDG_PINNERS_PER_JIFFY)
		rdg_pinners_check(user);
	return READ_ONCE(user->left) >= limit;
}

static bool rdg_pinner_get_if_current(struct rdg_pinner *pinner)
{
	return pinner->mm == current->mm && pinner->process == task_tgid(current) &&
	       refcount_inc_not_zero(&pinner->ref);
}

static struct rdg_pinner *rdg_pinner_find(struct rdg_net *rn)
{
	struct rdg_pinner *old, *pinner = kzalloc(sizeof(*pinner), GFP_KERNEL_ACCOUNT);
	struct rdg_user *user = rdg_user_current(rn);

	if (!pinner || !user) {
		old = NULL;
		goto free;
	}
	spin_lock(&user->lock);
	list_for_each_entry(old, &user->pinners, node) {
		if (rdg_pinner_get_if_current(old)) {
			spin_unlock(&user->lock);
			goto free;
		}
	}
	refcount_set(&pinner->ref, 1);
	pinner->user = user;
	pinner->process = get_pid(task_tgid(current));
	pinner->mm = current->mm;
	mmgrab(pinner->mm);
	list_add(&pinner->node, &user->pinners);
	WRITE_ONCE(user->nr_pinners, user->nr_pinners + 1);
	spin_unlock(&user->lock);
	return pinner;

free:
	rdg_user_put(user);
	kfree(pinner);
	return old;
}

/* Returns a reference to the calling process's pinner, or NULL. The set keeps its last one. */
struct rdg_pinner *rdg_pinner_current(struct rdg_pin_set *set)
{
	struct rdg_pinner *pinner, *old;

	spin_lock_bh(&set->lock);
	pinner = set->pinner;
	if (pinner && !rdg_pinner_get_if_current(pinner))
		pinner = NULL;
	spin_unlock_bh(&set->lock);
	if (pinner)
		return pinner;

	pinner = rdg_pinner_find(set->rn);
	if (!pinner)
		return NULL;
	refcount_inc(&pinner->ref);
	spin_lock_bh(&set->lock);
	old = set->pinner;
	set->pinner = pinner;
	spin_unlock_bh(&set->lock);
	rdg_pinner_put(old);
	return pinner;
}

/* This needs process context. @pinner may be NULL. */
void rdg_pinner_put(struct rdg_pinner *pinner)
{
	struct rdg_user *user;

	if (!pinner || !refcount_dec_and_test(&pinner->ref))
		return;
	user = pinner->user;
	spin_lock(&user->lock);
	list_del(&pinner->node);
	WRITE_ONCE(user->nr_pinners, user->nr_pinners - 1);
	spin_unlock(&user->lock);
	rdg_user_put(user);
	mmdrop(pinner->mm);
	put_pid(pinner->process);
	kfree(pinner);
}
