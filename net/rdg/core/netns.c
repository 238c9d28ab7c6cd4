// SPDX-License-Identifier: GPL-2.0
/* What every layer needs of a namespace and of the module, before any layer starts. */

#include <linux/memcontrol.h>
#include <linux/slab.h>
#include <net/net_namespace.h>
#include <net/netns/generic.h>

#include "rules.h"

unsigned int rdg_net_id __read_mostly;
struct workqueue_struct *rdg_peer_wq __ro_after_init;
struct workqueue_struct *rdg_link_wq __ro_after_init;
struct workqueue_struct *rdg_push_wq __ro_after_init;
struct workqueue_struct *rdg_slow_wq __ro_after_init;
struct workqueue_struct *rdg_close_wq __ro_after_init;
struct workqueue_struct *rdg_group_wq __ro_after_init;

static const struct {
	struct workqueue_struct	**wq;
	const char		*name;
	int			max_active;
} rdg_workqueues[] = {
	{ &rdg_peer_wq,	 "peer" },
	{ &rdg_link_wq,	 "link" },
	{ &rdg_close_wq, "close" },
	{ &rdg_group_wq, "group" },
	{ &rdg_push_wq,	 "push" },
	{ &rdg_slow_wq,	 "slow", WQ_MAX_ACTIVE },
};

/**
 * rdg_net() - find our state in a namespace
 * @net: the namespace
 *
 * Context: Any context.
 * Return: The state, which lasts as long as @net.
 */
struct rdg_net *rdg_net(const struct net *net)
{
	return net_generic(net, rdg_net_id);
}

/**
 * rdg_net_set_cgroup() - make the caller's cgroup pay for a container's shared objects
 * @rn: the namespace
 *
 * Peers and links serve every user of a namespace, so on the host they are only counted. But a
 * namespace with a user namespace of its own has one tenant, who makes its first socket.
 *
 * Context: Process context.
 */
void rdg_net_set_cgroup(struct rdg_net *rn)
{
	struct mem_cgroup *memcg;

	if (rn->net->user_ns == &init_user_ns || READ_ONCE(rn->memcg))
		return;
	memcg = get_mem_cgroup_from_mm(current->mm);
	if (cmpxchg(&rn->memcg, NULL, memcg))
		mem_cgroup_put(memcg);
}

/**
 * rdg_net_zalloc() - allocate an object that the users of a namespace share
 * @rn: the namespace
 * @size: the size
 * @gfp: as for kzalloc()
 *
 * Context: As for kzalloc().
 * Return: Zeroed memory, which is charged to the namespace's cgroup if it has one; or NULL.
 */
void *rdg_net_zalloc(const struct rdg_net *rn, size_t size, gfp_t gfp)
{
	struct mem_cgroup *old;
	void *object = kzalloc(size, rdg_net_charge_begin(rn, gfp, &old));

	rdg_net_charge_end(old);
	return object;
}

/**
 * rdg_net_alloc_pages() - the same for a compound page, which is not zeroed
 * @rn: the namespace
 * @order: its order
 * @gfp: as for alloc_pages()
 *
 * Context: As for alloc_pages().
 * Return: The page, or NULL.
 */
struct page *rdg_net_alloc_pages(const struct rdg_net *rn, unsigned int order, gfp_t gfp)
{
	struct mem_cgroup *old;
	struct page *page;

	page = alloc_pages(rdg_net_charge_begin(rn, gfp, &old) | __GFP_COMP | __GFP_NOWARN, order);
	rdg_net_charge_end(old);
	return page;
}

/**
 * rdg_core_net_init() - draw the node's id, and set up its counters and rules
 * @rn: the namespace
 *
 * Context: As the namespace is set up. May sleep.
 * Return: 0 or -ENOMEM.
 */
int rdg_core_net_init(struct rdg_net *rn)
{
	rn->node = rdg_random_id();
	mutex_init(&rn->settings_lock);
	mutex_init(&rn->rules_lock);
	rn->mib = alloc_percpu_gfp(struct rdg_mib, GFP_KERNEL_ACCOUNT);
	return rn->mib ? 0 : -ENOMEM;
}

/**
 * rdg_core_net_exit() - undo rdg_core_net_init(), after every other layer
 * @rn: the namespace
 *
 * Context: As the namespace ends. May sleep.
 */
void rdg_core_net_exit(struct rdg_net *rn)
{
	rdg_rules_exit(rn);
	free_percpu(rn->mib);
	mem_cgroup_put(rn->memcg);
}

/**
 * rdg_workqueues_create() - create the workqueues that all namespaces share
 *
 * Context: As the module loads.
 * Return: 0 or -ENOMEM.
 */
int __init rdg_workqueues_create(void)
{
	struct workqueue_struct *wq;
	int i;

	for (i = 0; i < ARRAY_SIZE(rdg_workqueues); i++) {
		wq = alloc_workqueue("rdg_%s", WQ_UNBOUND, rdg_workqueues[i].max_active,
				     rdg_workqueues[i].name);
		if (!wq) {
			rdg_workqueues_destroy();
			return -ENOMEM;
		}
		*rdg_workqueues[i].wq = wq;
	}
	return 0;
}

/**
 * rdg_workqueues_destroy() - undo rdg_workqueues_create()
 *
 * Context: As the module unloads.
 */
void rdg_workqueues_destroy(void)
{
	int i;

	for (i = ARRAY_SIZE(rdg_workqueues) - 1; i >= 0; i--)
		if (*rdg_workqueues[i].wq)
			destroy_workqueue(*rdg_workqueues[i].wq);
}
