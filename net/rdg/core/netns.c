// SPDX-License-Identifier: GPL-2.0
/* What every layer needs of a namespace and of the module, before any layer starts. */

#include <net/net_namespace.h>
#include <net/netns/generic.h>

#include "rules.h"

unsigned int rdg_net_id __read_mostly;
struct workqueue_struct *rdg_peer_wq __ro_after_init;
struct workqueue_struct *rdg_link_wq __ro_after_init;
struct workqueue_struct *rdg_push_wq __ro_after_init;
struct workqueue_struct *rdg_slow_wq __ro_after_init;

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
	rn->mib = alloc_percpu(struct rdg_mib);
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
}

/**
 * rdg_workqueues_create() - create the workqueues that all namespaces share
 *
 * Context: As the module loads.
 * Return: 0 or -ENOMEM.
 */
int __init rdg_workqueues_create(void)
{
	rdg_peer_wq = alloc_workqueue("rdg_peer", WQ_UNBOUND, 0);
	if (!rdg_peer_wq)
		return -ENOMEM;
	rdg_link_wq = alloc_workqueue("rdg_link", WQ_UNBOUND, 0);
	if (!rdg_link_wq)
		goto destroy_peer;
	rdg_push_wq = alloc_workqueue("rdg_push", WQ_UNBOUND, 0);
	if (!rdg_push_wq)
		goto destroy_link;
	rdg_slow_wq = alloc_workqueue("rdg_slow", WQ_UNBOUND, WQ_MAX_ACTIVE);
	if (!rdg_slow_wq)
		goto destroy_push;
	return 0;

destroy_push:
	destroy_workqueue(rdg_push_wq);
destroy_link:
	destroy_workqueue(rdg_link_wq);
destroy_peer:
	destroy_workqueue(rdg_peer_wq);
	return -ENOMEM;
}

/**
 * rdg_workqueues_destroy() - undo rdg_workqueues_create()
 *
 * Context: As the module unloads.
 */
void rdg_workqueues_destroy(void)
{
	destroy_workqueue(rdg_slow_wq);
	destroy_workqueue(rdg_push_wq);
	destroy_workqueue(rdg_link_wq);
	destroy_workqueue(rdg_peer_wq);
}
