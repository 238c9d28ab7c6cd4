// SPDX-License-Identifier: GPL-2.0
/*
 * The group table, and a group's life.
 *
 * One work item reads the group's messages and serves its timers. That item also
 * ends the group, once it has neither a member nor a stream.
 */

#include <linux/rhashtable.h>
#include <linux/wait_bit.h>
#include <trace/events/rdg.h>

#include "internal.h"

/* A group may hold so much in each of its queues, whatever its user's other groups hold. */
#define RDG_GROUP_BYTES_MIN	SZ_32K

static const struct rhashtable_params rdg_group_params = {
	.head_offset		= offsetof(struct rdg_group, hash),
	.key_offset		= offsetof(struct rdg_group, key),
	.key_len		= sizeof(struct rdg_group_key),
	.automatic_shrinking	= true,
};

static int rdg_keyed_cmp(const void *id, const struct rb_node *node)
{
	u64 ours = *(const u64 *)id, theirs = rb_entry(node, struct rdg_keyed, node)->id;

	if (ours == theirs)
		return 0;
	return ours < theirs ? -1 : 1;
}

static int rdg_keyed_order(struct rb_node *a, const struct rb_node *b)
{
	return rdg_keyed_cmp(&rb_entry(a, struct rdg_keyed, node)->id, b);
}

struct rb_node *rdg_keyed_find(const struct rb_root *root, u64 id)
{
	return rb_find(&id, root, rdg_keyed_cmp);
}

/* Returns false if the id is taken. */
bool rdg_keyed_add(struct rb_root *root, struct rdg_keyed *keyed)
{
	return !rb_find_add(&keyed->node, root, rdg_keyed_order);
}

static void rdg_group_free(struct kref *ref)
{
	struct rdg_group *group = container_of(ref, struct rdg_group, ref);

	rdg_user_put(group->user);
	kfree_rcu(group, rcu);
}

void rdg_group_put(struct rdg_group *group)
{
	kref_put(&group->ref, rdg_group_free);
}

void __rdg_group_count_bytes(struct rdg_group *group, s64 bytes)
{
	lockdep_assert_held(&group->backlog_lock);
	group->bytes += bytes;
	rdg_user_add(group->user, RDG_SHARE_GROUP_BYTES, bytes);
}

/* Count what the group has taken in, or with a negative number has let go, for its user. */
void rdg_group_count_bytes(struct rdg_group *group, s64 bytes)
{
	spin_lock_bh(&group->backlog_lock);
	__rdg_group_count_bytes(group, bytes);
	spin_unlock_bh(&group->backlog_lock);
}

/* May a queue that has @held take more? The caller holds either of the group's locks. */
bool rdg_group_may_hold(const struct rdg_group *group, u32 held, u32 limit)
{
	return held < RDG_GROUP_BYTES_MIN ||
	       (held < limit && rdg_user_held(group->user, RDG_SHARE_GROUP_BYTES) <
				rdg_cfg(group->rn, max_user_group_bytes));
}

static bool rdg_user_take_group(struct rdg_net *rn, struct rdg_user *user)
{
	return rdg_user_take(user, RDG_SHARE_GROUPS, DIV_ROUND_UP(rdg_cfg(rn, max_groups), 2));
}

/* Make @user pay for the group. Returns false if it is at its limit, unless @force is set. */
bool rdg_group_set_user(struct rdg_group *group, struct rdg_user *user, bool force)
{
	struct rdg_user *old = group->user;

	lockdep_assert_held(&group->lock);

	if (user == old)
		return true;
	if (force)
		rdg_user_add(user, RDG_SHARE_GROUPS, 1);
	else if (!rdg_user_take_group(group->rn, user))
		return false;
	spin_lock_bh(&group->backlog_lock);
	rdg_user_add(old, RDG_SHARE_GROUP_BYTES, -group->bytes);
	rdg_user_add(user, RDG_SHARE_GROUP_BYTES, group->bytes);
	group->user = rdg_user_get(user);
	spin_unlock_bh(&group->backlog_lock);
	rdg_user_give(old, RDG_SHARE_GROUPS);
	rdg_user_put(old);
	return true;
}

/* Have the work serve every stream and timer, and not only the backlog. */
void rdg_group_kick(struct rdg_group *group)
{
	spin_lock_bh(&group->backlog_lock);
	group->kicked = true;
	if (!group->dead)
		queue_work(rdg_group_wq, &group->work);
	spin_unlock_bh(&group->backlog_lock);
}

static void rdg_group_timer(struct timer_list *timer)
{
	rdg_group_kick(container_of(timer, struct rdg_group, timer));
}

static void rdg_group_room_wake(struct rdg_room_waiter *waiter)
{
	rdg_group_kick(container_of(waiter, struct rdg_group, waiter));
}

void rdg_group_wake_at(struct rdg_group *group, unsigned long when)
{
	lockdep_assert_held(&group->lock);
	timer_reduce(&group->timer, when);
}

/* Has the time come? If not, the work will look again when it has. */
bool rdg_group_due(struct rdg_group *group, unsigned long when)
{
	if (time_is_before_eq_jiffies(when))
		return true;
	rdg_group_wake_at(group, when);
	return false;
}

void rdg_group_notify(struct rdg_group *group, struct rdg_endpoint *ep, const struct rdg_addr *addr,
		      u16 port, enum rdg_group_change change, enum rdg_failure failure,
		      struct rdg_group_position position)
{
	struct rdg_group_event event = {
		.port	= group->key.port,
		.change	= change,
		.error	= rdg_failure_errno(failure),
	};

	memcpy(event.group, &group->key.addr.ip, sizeof(event.group));
	trace_rdg_group_change(&group->key, addr, change, event.error);
	rdg_notice_group_event(ep, addr, port, &event, position);
}

static bool rdg_group_in_use(const struct rdg_group *group)
{
	return group->joined_ep || group->nr_streams;
}

static void rdg_group_tick(struct rdg_group *group)
{
	struct rdg_stream *stream;
	struct rdg_rx_stream *rxs;
	struct rb_node *next;

	rdg_group_uds_update(group, rdg_group_in_use(group));
	rdg_group_announce(group);
	for (next = rb_first(&group->rx_streams); (rxs = rdg_rx_stream_of(rdg_step(&next)));)
		rdg_rx_stream_run(rxs);
	for (next = rb_first(&group->streams); (stream = rdg_stream_of(rdg_step(&next)));) {
		rdg_stream_beacon(stream);
		rdg_stream_run(stream);
	}
	rdg_group_wake_at(group, jiffies + RDG_GROUP_PERIOD);
}

static void rdg_group_unlink(struct rdg_group *group)
{
	struct rdg_net *rn = group->rn;

	spin_lock_bh(&group->backlog_lock);
	group->dead = true;
	spin_unlock_bh(&group->backlog_lock);

	spin_lock_bh(&rn->groups->lock);
	rhashtable_remove_fast(&rn->groups->keys, &group->hash, rdg_group_params);
	xa_erase(&rn->groups->ids, group->id);
	spin_unlock_bh(&rn->groups->lock);

	/* Whoever asked to join meanwhile is turned away. */
	rdg_group_run_backlog(group);
	rdg_group_uds_update(group, false);
}

/* Undo rdg_group_alloc(). */
static void rdg_group_discard(struct rdg_group *group)
{
	struct rdg_net *rn = group->rn;
	atomic_t *count = &rn->groups->count;

	rdg_user_give(group->user, RDG_SHARE_GROUPS);
	rdg_group_put(group);
	rdg_uncount(rn, groups);
	/* The wake-up only hashes the address, so the table may be gone by then. */
	if (atomic_dec_and_test(count))
		wake_up_var(count);
}

static void rdg_group_work(struct work_struct *work)
{
	struct rdg_group *group = container_of(work, struct rdg_group, work);
	bool kicked;

	spin_lock_bh(&group->backlog_lock);
	kicked = group->kicked;
	group->kicked = false;
	spin_unlock_bh(&group->backlog_lock);

	mutex_lock(&group->lock);
	rdg_group_run_backlog(group);
	if (kicked)
		rdg_group_tick(group);
	if (!rdg_group_in_use(group))
		rdg_group_unlink(group);
	mutex_unlock(&group->lock);
	if (!group->dead)
		return;

	/* Nothing arms these two again on a dead group. */
	timer_delete_sync(&group->timer);
	cancel_work(&group->work);
	rdg_group_discard(group);
}

static struct rdg_group *rdg_group_alloc(struct rdg_endpoint *ep, const struct rdg_group_key *key)
{
	struct rdg_group *group = kzalloc(sizeof(*group), GFP_KERNEL_ACCOUNT);
	struct rdg_net *rn = ep->rn;

	if (!group)
		return ERR_PTR(-ENOMEM);
	if (!rdg_user_take_group(rn, ep->user)) {
		kfree(group);
		return ERR_PTR(-ENOBUFS);
	}

	group->key = *key;
	group->rn = rn;
	group->user = rdg_user_get(ep->user);
	rdg_group_uds_init(group);
	group->waiter.wake = rdg_group_room_wake;
	INIT_LIST_HEAD(&group->waiter.node);
	kref_init(&group->ref);
	INIT_WORK(&group->work, rdg_group_work);
	timer_setup(&group->timer, rdg_group_timer, 0);
	spin_lock_init(&group->backlog_lock);
	__skb_queue_head_init(&group->backlog);
	mutex_init(&group->lock);
	INIT_LIST_HEAD(&group->ready);
	INIT_LIST_HEAD(&group->ready_rx);
	rdg_count(rn, groups);
	if (atomic_inc_return(&rn->groups->count) <= rdg_cfg(rn, max_groups))
		return group;
	rdg_group_discard(group);
	return ERR_PTR(-ENOBUFS);
}

/* Returns the new group, locked; or -EEXIST, -ENOBUFS or -ENOMEM. */
static struct rdg_group *rdg_group_create(struct rdg_endpoint *ep, const struct rdg_group_key *key)
{
	struct rdg_group *group = rdg_group_alloc(ep, key);
	struct rdg_net *rn = ep->rn;
	int err;

	if (IS_ERR(group))
		return group;
	mutex_lock(&group->lock);
	err = xa_alloc_cyclic_bh(&rn->groups->ids, &group->id, NULL, xa_limit_31b,
				 &rn->groups->next_id, GFP_KERNEL);
	if (err >= 0) {
		spin_lock_bh(&rn->groups->lock);
		err = rhashtable_lookup_insert_fast(&rn->groups->keys, &group->hash,
						    rdg_group_params);
		if (err)
			xa_erase(&rn->groups->ids, group->id);
		else
			xa_store(&rn->groups->ids, group->id, group, GFP_ATOMIC);
		spin_unlock_bh(&rn->groups->lock);
	}
	if (!err)
		return group;
	mutex_unlock(&group->lock);
	rdg_group_discard(group);
	return ERR_PTR(err == -EEXIST ? err : -ENOMEM);
}

/* The caller holds the RCU lock. */
struct rdg_group *rdg_group_find(struct rdg_net *rn, const struct rdg_group_key *key)
{
	return rhashtable_lookup(&rn->groups->keys, key, rdg_group_params);
}

/* Returns a reference to the first group at or after @id, which is moved to it. */
struct rdg_group *rdg_group_next(struct rdg_net *rn, unsigned long *id)
{
	struct rdg_group *group;

	rcu_read_lock();
	while ((group = xa_find(&rn->groups->ids, id, ULONG_MAX, XA_PRESENT)) &&
	       !kref_get_unless_zero(&group->ref))
		++*id;
	rcu_read_unlock();
	return group;
}

/* Trade a reference for the lock, which keeps a live group as well. Returns false if it is dead. */
static bool rdg_group_lock_live(struct rdg_group *group)
{
	bool live;

	mutex_lock(&group->lock);
	live = !group->dead;
	if (!live)
		mutex_unlock(&group->lock);
	rdg_group_put(group);
	return live;
}

void rdg_group_unlock(struct rdg_group *group)
{
	/* The work may take the mutex and free the group while mutex_unlock() still touches it. */
	rcu_read_lock();
	mutex_unlock(&group->lock);
	rcu_read_unlock();
}

/* For after a change in who uses the group. If nobody does, the work soon ends it. */
void rdg_group_kick_unlock(struct rdg_group *group)
{
	rdg_group_kick(group);
	rdg_group_unlock(group);
}

struct rdg_group *rdg_group_lock_next(struct rdg_net *rn, unsigned long *id)
{
	struct rdg_group *group;

	while ((group = rdg_group_next(rn, id)) && !rdg_group_lock_live(group))
		++*id;
	return group;
}

/*
 * Find or create a group.
 * Returns the group, locked; or -ENOBUFS or -ENOMEM.
 */
struct rdg_group *rdg_group_lock(struct rdg_endpoint *ep, const struct rdg_group_key *key)
{
	struct rdg_group *group;

	do {
		rcu_read_lock();
		group = rdg_group_find(ep->rn, key);
		if (group && !kref_get_unless_zero(&group->ref))
			group = NULL;
		rcu_read_unlock();
		if (group && rdg_group_lock_live(group))
			return group;
		group = rdg_group_create(ep, key);
	} while (PTR_ERR(group) == -EEXIST);

	if (PTR_ERR(group) == -ENOBUFS)
		rdg_count(ep->rn, group_limit);
	return group;
}

/**
 * rdg_groups_init() - create the table of groups
 * @rn: the namespace
 *
 * Context: As the namespace is set up. May sleep.
 * Return: 0 or -ENOMEM.
 */
int rdg_groups_init(struct rdg_net *rn)
{
	struct rdg_group_table *table = kzalloc(sizeof(*table), GFP_KERNEL_ACCOUNT);

	if (!table)
		return -ENOMEM;
	table->ep = rdg_kernel_endpoint_create(rn);
	if (!table->ep)
		goto free;
	if (rhashtable_init(&table->keys, &rdg_group_params))
		goto put_endpoint;
	xa_init_flags(&table->ids, XA_FLAGS_ALLOC | XA_FLAGS_LOCK_BH);
	spin_lock_init(&table->lock);
	rn->groups = table;
	return 0;

put_endpoint:
	rdg_endpoint_put(table->ep);
free:
	kfree(table);
	return -ENOMEM;
}

/**
 * rdg_groups_stop() - end every group, and wait for them to go
 * @rn: the namespace
 *
 * Only the streams of orphans are left by now. Their members are told, so the peers must
 * still work.
 *
 * Context: As the namespace ends. May sleep.
 */
void rdg_groups_stop(struct rdg_net *rn)
{
	struct rdg_stream *stream;
	struct rdg_group *group;
	unsigned long id = 0;
	struct rb_node *next;

	for (; (group = rdg_group_lock_next(rn, &id)); id++) {
		for (next = rb_first(&group->streams); (stream = rdg_stream_of(rdg_step(&next)));)
			rdg_stream_abort(stream, RDG_FAIL_CANCELLED);
		rdg_group_kick_unlock(group);
	}
	wait_var_event(&rn->groups->count, !atomic_read(&rn->groups->count));
}

/**
 * rdg_groups_exit() - undo rdg_groups_init(), once the peers, which look groups up, have
 * gone
 * @rn: the namespace
 *
 * Context: As the namespace ends. May sleep.
 */
void rdg_groups_exit(struct rdg_net *rn)
{
	rdg_endpoint_put(rn->groups->ep);
	rhashtable_destroy(&rn->groups->keys);
	kfree(rn->groups);
}
