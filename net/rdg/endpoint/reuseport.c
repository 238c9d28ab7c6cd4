// SPDX-License-Identifier: GPL-2.0
/*
 * A port that several workers share, and the choice of a worker for each datagram.
 *
 * A hash would move senders whenever a worker came, and their datagrams would then be read out
 * of order. So the port remembers each sender's worker, and gives a new sender the least busy.
 */

#include <linux/memcontrol.h>
#include <linux/sched/mm.h>

#include "internal.h"

/* Beyond this, the sender that has been silent for longest is forgotten. */
#define RDG_SENDERS_MAX		65536
/* After so long a silence a sender keeps its worker, but no longer counts as work for it. */
#define RDG_SENDER_IDLE		(10 * HZ)
/* One new sender sets at most so many aside as idle, which keeps the time under the lock short. */
#define RDG_IDLE_BATCH		256

struct rdg_sender_key {
	struct rdg_addr		addr;
	u32			port;
};

struct rdg_sender {
	struct rdg_sender_key	key;
	struct rb_node		node;
	struct list_head	age_node;	/* in the port's active or idle list */
	struct rdg_endpoint	*worker;	/* referenced; it may have left */
	bool			active;
	unsigned long		heard_at;
};

struct rdg_reuseport *rdg_reuseport_create(void)
{
	struct rdg_reuseport *rp = kzalloc(sizeof(*rp), GFP_KERNEL_ACCOUNT);

	if (!rp)
		return NULL;
	refcount_set(&rp->ref, 1);
	rp->memcg = get_mem_cgroup_from_mm(current->mm);
	rp->bound_at = ktime_get();
	spin_lock_init(&rp->lock);
	INIT_LIST_HEAD(&rp->workers);
	INIT_LIST_HEAD(&rp->active);
	INIT_LIST_HEAD(&rp->idle);
	return rp;
}

/* Returns a reference to the port of which @ep is a worker, or NULL. */
struct rdg_reuseport *rdg_reuseport_get(const struct rdg_endpoint *ep)
{
	struct rdg_reuseport *rp;

	rcu_read_lock();
	rp = rcu_dereference(ep->reuseport);
	if (rp && !refcount_inc_not_zero(&rp->ref))
		rp = NULL;
	rcu_read_unlock();
	return rp;
}

void rdg_reuseport_put(struct rdg_reuseport *rp)
{
	if (!refcount_dec_and_test(&rp->ref))
		return;
	mem_cgroup_put(rp->memcg);
	kfree_rcu(rp, rcu);
}

/* A worker has come or gone, or has changed its default destination. */
void rdg_reuseport_recount(struct rdg_reuseport *rp)
{
	struct rdg_endpoint *ep;
	unsigned int count = 0;

	lockdep_assert_held(&rp->lock);

	rp->any_connected = false;
	list_for_each_entry(ep, &rp->workers, worker_node) {
		rp->any_connected |= ep->remote.exclusive;
		count++;
	}
	WRITE_ONCE(rp->nr_workers, count);
}

/* @ep takes the caller's reference over. */
void rdg_reuseport_join(struct rdg_reuseport *rp, struct rdg_endpoint *ep)
{
	spin_lock_bh(&rp->lock);
	list_add_tail(&ep->worker_node, &rp->workers);
	rdg_reuseport_recount(rp);
	rcu_assign_pointer(ep->reuseport, rp);
	spin_unlock_bh(&rp->lock);
}

/* When this returns, @ep is chosen for no more datagrams. It need not be a worker. */
void rdg_reuseport_leave(struct rdg_endpoint *ep)
{
	struct rdg_reuseport *rp = rcu_dereference_protected(ep->reuseport, true);
	struct rdg_sender *sender, *next;
	LIST_HEAD(senders);

	if (!rp)
		return;
	/* This is a full barrier, and pairs with rdg_endpoint_lookup(). */
	atomic_inc_return(&ep->rn->endpoints->workers_left);
	spin_lock_bh(&rp->lock);
	RCU_INIT_POINTER(ep->reuseport, NULL);
	list_del_init(&ep->worker_node);
	rdg_reuseport_recount(rp);
	if (!rp->nr_workers) {
		list_splice_init(&rp->active, &senders);
		list_splice_init(&rp->idle, &senders);
		rp->senders = RB_ROOT;
		rp->nr_senders = 0;
	}
	spin_unlock_bh(&rp->lock);
	rdg_reuseport_put(rp);

	list_for_each_entry_safe(sender, next, &senders, age_node) {
		rdg_endpoint_put(sender->worker);
		kfree(sender);
	}
}

static int rdg_sender_cmp(const void *key, const struct rb_node *node)
{
	return memcmp(key, &rb_entry(node, struct rdg_sender, node)->key,
		      sizeof(struct rdg_sender_key));
}

static bool rdg_sender_less(struct rb_node *a, const struct rb_node *b)
{
	return rdg_sender_cmp(&rb_entry(a, struct rdg_sender, node)->key, b) < 0;
}

static void rdg_sender_set_active(struct rdg_reuseport *rp, struct rdg_sender *sender, bool active)
{
	sender->worker->nr_senders += active - sender->active;
	sender->active = active;
	list_move_tail(&sender->age_node, active ? &rp->active : &rp->idle);
}

/* Take @sender out of the port, which keeps the memory counted. */
static void rdg_sender_forget(struct rdg_reuseport *rp, struct rdg_sender *sender)
{
	rdg_sender_set_active(rp, sender, false);
	rb_erase(&sender->node, &rp->senders);
	rdg_endpoint_put(sender->worker);
}

/* Returns memory for a sender, which is on a list but not in the tree; or NULL. */
static struct rdg_sender *rdg_sender_alloc(struct rdg_reuseport *rp)
{
	struct rdg_sender *sender = NULL;
	struct mem_cgroup *ours;

	if (rp->nr_senders < RDG_SENDERS_MAX) {
		ours = set_active_memcg(rp->memcg);
		sender = kzalloc(sizeof(*sender), GFP_ATOMIC | __GFP_ACCOUNT | __GFP_NOWARN);
		set_active_memcg(ours);
	}
	if (sender) {
		list_add(&sender->age_node, &rp->idle);
		rp->nr_senders++;
	} else if (rp->nr_senders) {
		sender = list_first_entry(list_empty(&rp->idle) ? &rp->active : &rp->idle,
					  struct rdg_sender, age_node);
		rdg_sender_forget(rp, sender);
	}
	return sender;
}

static void rdg_senders_age(struct rdg_reuseport *rp)
{
	struct rdg_sender *sender, *next;
	int budget = RDG_IDLE_BATCH;

	list_for_each_entry_safe(sender, next, &rp->active, age_node) {
		if (time_is_after_jiffies(sender->heard_at + RDG_SENDER_IDLE) || !budget--)
			return;
		rdg_sender_set_active(rp, sender, false);
	}
}

/* A worker for which senders are waiting may have stopped, so any other comes before it. */
static u64 rdg_worker_load(const struct rdg_endpoint *ep)
{
	return (u64)!list_empty(&ep->rcvbuf.waiters) << 32 | ep->nr_senders;
}

static struct rdg_endpoint *rdg_least_busy(struct rdg_reuseport *rp)
{
	struct rdg_endpoint *ep, *best = NULL;

	rdg_senders_age(rp);
	list_for_each_entry(ep, &rp->workers, worker_node)
		if (!ep->remote.exclusive && (!best || rdg_worker_load(ep) < rdg_worker_load(best)))
			best = ep;
	/* Workers that are equally busy take turns. */
	if (best)
		list_move_tail(&best->worker_node, &rp->workers);
	return best;
}

static struct rdg_endpoint *rdg_choose_worker(struct rdg_reuseport *rp,
					      const struct rdg_sender_key *key)
{
	struct rdg_sender *sender;
	struct rdg_endpoint *ep;

	/* As with UDP, a worker that is connected has its sender, and no other. */
	if (rp->any_connected)
		list_for_each_entry(ep, &rp->workers, worker_node)
			if (ep->remote.exclusive &&
			    rdg_remote_is(&ep->remote, &key->addr, key->port))
				return ep;

	sender = rb_entry_safe(rb_find(key, &rp->senders, rdg_sender_cmp), struct rdg_sender, node);
	if (!sender || list_empty(&sender->worker->worker_node) ||
	    sender->worker->remote.exclusive) {
		ep = rdg_least_busy(rp);
		if (!ep)
			return NULL;
		if (sender)
			rdg_sender_forget(rp, sender);
		else
			sender = rdg_sender_alloc(rp);
		if (!sender)
			return ep;
		rdg_endpoint_get(ep);
		sender->worker = ep;
		sender->key = *key;
		rb_add(&sender->node, &rp->senders, rdg_sender_less);
	}
	sender->heard_at = jiffies;
	rdg_sender_set_active(rp, sender, true);
	return sender->worker;
}

/*
 * Returns the worker that serves a sender, locked and so sure to take its datagram; or NULL.
 * Bottom halves are off, and the lock is hidden from sparse.
 */
struct rdg_endpoint *rdg_reuseport_lock_worker(struct rdg_reuseport *rp,
					       const struct rdg_addr *from, u16 port)
{
	struct rdg_endpoint *ep;

	spin_lock(&rp->lock);
	ep = rdg_choose_worker(rp, &(struct rdg_sender_key) { *from, port });
	if (ep) {
		spin_lock(&ep->lock);
		__release(&ep->lock);
	}
	spin_unlock(&rp->lock);
	return ep;
}
