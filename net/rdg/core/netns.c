// SPDX-License-Identifier: GPL-2.0

#include <linux/random.h>
#include <linux/wait_bit.h>
#include <net/net_namespace.h>
#include <net/netns/generic.h>

#include "admin/admin.h"
#include "mcast/mcast.h"
#include "netns.h"
#include "rma/rma.h"
#include "transport/link.h"

static unsigned int rdg_net_id __read_mostly;

struct rdg_net *rdg_net(const struct net *net)
{
	return net_generic(net, rdg_net_id);
}

void rdg_net_put(struct rdg_net *rn)
{
	/* The wake-up only hashes the address, so @rn may be gone by then. */
	if (atomic_dec_and_test(&rn->holds))
		wake_up_var(&rn->holds);
}

static int __net_init rdg_net_init(struct net *net)
{
	struct rdg_net *rn = rdg_net(net);
	int err;

	rn->net = net;
	rn->node = rdg_random_id();
	spin_lock_init(&rn->lock);
	mutex_init(&rn->rules_lock);
	INIT_LIST_HEAD(&rn->users);

	rn->mib = alloc_percpu(struct rdg_mib);
	if (!rn->mib)
		return -ENOMEM;
	err = rdg_listeners_init(rn);
	if (err)
		goto free_mib;
	err = rdg_endpoints_init(rn);
	if (err)
		goto exit_listeners;
	err = rdg_rma_net_init(rn);
	if (err)
		goto exit_ports;
	err = rdg_peers_init(rn);
	if (err)
		goto exit_rma;
	err = rdg_groups_init(rn);
	if (err)
		goto exit_peers;
	err = rdg_sysctl_init(rn);
	if (err)
		goto exit_groups;
	err = rdg_proc_init(rn);
	if (err)
		goto exit_sysctl;
	err = net_eq(net, &init_net) ? rdg_listeners_get(rn) : 0;
	if (err)
		goto exit_proc;
	return 0;

exit_proc:
	rdg_proc_exit(rn);
exit_sysctl:
	rdg_sysctl_exit(rn);
exit_groups:
	rdg_groups_exit(rn);
exit_peers:
	rdg_peers_exit(rn);
exit_rma:
	rdg_rma_net_exit(rn);
exit_ports:
	rdg_endpoints_exit(rn);
exit_listeners:
	rdg_listeners_exit(rn);
free_mib:
	free_percpu(rn->mib);
	return err;
}

/* No socket is open here: each holds the namespace and the module. */
static void __net_exit rdg_net_exit(struct net *net)
{
	struct rdg_net *rn = rdg_net(net);

	if (net_eq(net, &init_net))
		rdg_listeners_put(rn);
	rdg_proc_exit(rn);
	rdg_sysctl_exit(rn);
	/* The last orphans end with the groups and peers that hold their datagrams. */
	rdg_groups_stop(rn);
	rdg_peers_exit(rn);
	rdg_groups_exit(rn);
	rdg_rma_net_exit(rn);
	rdg_endpoints_exit(rn);
	rdg_listeners_exit(rn);
	rdg_rules_exit(rn);
	free_percpu(rn->mib);
}

static struct pernet_operations rdg_net_ops = {
	.init	= rdg_net_init,
	.exit	= rdg_net_exit,
	.id	= &rdg_net_id,
	.size	= sizeof(struct rdg_net),
};

int rdg_netns_register(void)
{
	return register_pernet_subsys(&rdg_net_ops);
}

void rdg_netns_unregister(void)
{
	unregister_pernet_subsys(&rdg_net_ops);
}
