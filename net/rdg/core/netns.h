/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The state of one network namespace. The lock order, and who frees what, are
 * in Documentation/internals.md.
 */
#ifndef _RDG_NETNS_H
#define _RDG_NETNS_H

#include <linux/mutex.h>
#include <linux/random.h>
#include <linux/rhashtable-types.h>
#include <linux/spinlock.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>

#include "addr.h"
#include "counters.h"
#include "wire/errors.h"

/* The sysctls; admin/sysctl.c has their defaults and ranges. */
struct rdg_config {
	int rx_ring;
	int tx_ring;
	int inflight_bytes;
	int ack_delay_ms;
	int heartbeat_ms;
	int dead_timeout_ms;
	int failover_ms;
	int failback_ms;
	int connect_timeout_ms;
	int backoff_min_ms;
	int backoff_max_ms;
	int idle_timeout_ms;
	int forget_timeout_ms;
	int orphan_timeout_ms;
	int orphan_max_bytes;
	int max_peers;
	int max_user_peers;
	int max_user_connects;
	int max_tos;
	int max_groups;
	int group_timeout_ms;
};

#define rdg_cfg(rn, name)		READ_ONCE((rn)->cfg.name)
#define rdg_cfg_jiffies(rn, name)	msecs_to_jiffies(rdg_cfg(rn, name##_ms))

enum rdg_table {
	RDG_TABLE_ACL,
	RDG_TABLE_PATHS,
	RDG_TABLES
};

struct rdg_net {
	struct net		*net;
	u64			node;
	struct rdg_config	cfg;
	struct rdg_mib __percpu	*mib;
	struct rdg_endpoint_table *endpoints;
	struct rdg_endpoint	*group_ep;
	struct ctl_table_header	*sysctl;
	atomic_t		holds;		/* peers; exit waits for them */
	atomic_t		nr_groups;	/* likewise */
	atomic64_t		link_ups;

	/* Changes to the tables below; lookups use RCU. */
	spinlock_t		lock;
	bool			stopping;
	struct rhashtable	peers;
	struct xarray		peer_ids;
	u32			next_peer_id;
	unsigned int		nr_peers;
	struct rhashtable	groups;
	struct xarray		group_ids;
	u32			next_group_id;
	struct list_head	users;
	u64			orphan_bytes;

	struct rdg_rma_net	*rma;

	struct rdg_listeners	*listeners;

	/* Protects changes to the rules; lookups use RCU. */
	struct mutex		rules_lock;
	struct rdg_rules __rcu	*rules[RDG_TABLES];
};

/* Returns a random number that is not 0, which stands for "none". */
static inline u64 rdg_random_id(void)
{
	return get_random_u64() ?: 1;
}

extern int rdg_family;
/* Peers' timers and one-sided operations. Its items never wait for a device. */
extern struct workqueue_struct *rdg_peer_wq;
/* Setting links up and tearing them down, which may take long; and groups. */
extern struct workqueue_struct *rdg_link_wq;

/* netns.c */
struct rdg_net *rdg_net(const struct net *net);
void rdg_net_put(struct rdg_net *rn);
int rdg_netns_register(void);
void rdg_netns_unregister(void);

/* trace.c */
int rdg_protocol_error(const struct rdg_peer_key *key, enum rdg_proto_error error);

#endif /* _RDG_NETNS_H */
