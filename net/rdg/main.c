// SPDX-License-Identifier: GPL-2.0
/* rdg: reliable datagram sockets over RDMA. */

#include <linux/module.h>

#include "admin/admin.h"
#include "core/netns.h"
#include "proto/handler.h"
#include "sock/sock.h"
#include "transport/loop/loop.h"
#ifdef CONFIG_RDG_KUNIT_TEST
#include "selftests/kunit/transport.h"
#else
#include "transport/verbs/verbs.h"
#endif

int rdg_family __read_mostly = AF_RDG;
module_param_named(family, rdg_family, int, 0444);
MODULE_PARM_DESC(family, "Address family number to take (default 18)");

struct workqueue_struct *rdg_peer_wq;
struct workqueue_struct *rdg_link_wq;

/* The first that serves a pair of addresses makes their links. */
static const struct rdg_transport * const rdg_transports[] = {
	&rdg_loop_transport,
#ifdef CONFIG_RDG_KUNIT_TEST
	&rig_transport,
#else
	&rdg_verbs_transport,
#endif
};

static int __init rdg_init(void)
{
	int err = -ENOMEM;

	rdg_upper_register(&rdg_endpoint_upper_ops);
	rdg_handler_register(&rdg_rma_handler);
	rdg_port0_register(rdg_mcast_receive);

	rdg_peer_wq = alloc_workqueue("rdg_peer", WQ_UNBOUND, 0);
	if (!rdg_peer_wq)
		return err;
	rdg_link_wq = alloc_workqueue("rdg_link", WQ_UNBOUND, 0);
	if (!rdg_link_wq)
		goto destroy_peer_wq;
	err = rdg_transports_register(rdg_transports, ARRAY_SIZE(rdg_transports),
				      &rdg_peer_link_events);
	if (err)
		goto destroy_link_wq;
	err = rdg_netns_register();
	if (err)
		goto unregister_transports;
	err = rdg_netlink_register();
	if (err)
		goto unregister_netns;
	err = rdg_sock_register();
	if (err)
		goto unregister_netlink;
	return 0;

unregister_netlink:
	rdg_netlink_unregister();
unregister_netns:
	rdg_netns_unregister();
unregister_transports:
	rdg_transports_unregister();
destroy_link_wq:
	destroy_workqueue(rdg_link_wq);
destroy_peer_wq:
	destroy_workqueue(rdg_peer_wq);
	return err;
}

static void __exit rdg_exit(void)
{
	rdg_sock_unregister();
	rdg_netlink_unregister();
	rdg_netns_unregister();
	rdg_transports_unregister();
	destroy_workqueue(rdg_link_wq);
	destroy_workqueue(rdg_peer_wq);
}

module_init(rdg_init);
module_exit(rdg_exit);

MODULE_DESCRIPTION("Reliable datagram sockets over RDMA");
MODULE_LICENSE("GPL");
MODULE_VERSION(RDG_RELEASE);
