// SPDX-License-Identifier: GPL-2.0
/*
 * A namespace's listeners: one for each of its addresses that has a usable device.
 *
 * A wildcard listener would be simpler, but the CM puts it on every device or on none. One
 * device that refuses it, as erdma does with IPv6, would fail it for all. Worse, such a device
 * that came later would be dropped by the CM, and so be lost to every other consumer too.
 */

#include <linux/hashtable.h>
#include <linux/inetdevice.h>
#include <net/addrconf.h>

#include "internal.h"

#define RDG_BACKLOG		1024
#define RDG_LISTEN_RETRY_MIN	(HZ / 4)
#define RDG_LISTEN_RETRY_MAX	(16 * HZ)

/* Only the work item, or else the end of the listener, changes @addrs. Lookups use RCU. */
struct rdg_listener {
	struct rdg_net		*rn;
	struct list_head	node;		/* in rdg_verbs_listeners */
	struct delayed_work	work;
	atomic_t		devices_changed;
	unsigned long		retry;		/* each event cuts it short, with no lock */
	bool			scan_failed;
	struct rcu_head		rcu;
	DECLARE_HASHTABLE(addrs, 7);
};

struct rdg_listen_addr {
	struct rdg_listener	*listener;
	struct hlist_node	node;
	struct rdg_addr		addr;
	int			ifindex;
	bool			seen;		/* by the present scan */
	bool			stale;		/* its id must go; see rdg_listen_expire() */
	struct rdma_cm_id	*id;		/* NULL unless it listens */
	struct rdg_device_user	user;
	int			err;		/* of the last try */
	struct rcu_head		rcu;
};

/* Protects rdg_verbs_listeners. Only a listener on that list may have its work queued. */
static DEFINE_SPINLOCK(rdg_verbs_listeners_lock);
static LIST_HEAD(rdg_verbs_listeners);
/* Any user can make namespaces with many addresses, whose scans must not delay timers. */
static struct workqueue_struct *rdg_listen_wq __ro_after_init;

/* The addresses of @net have changed. With NULL, a device has, which concerns every namespace. */
void rdg_verbs_listen_again(const struct net *net)
{
	struct rdg_listener *listener;

	spin_lock_bh(&rdg_verbs_listeners_lock);
	list_for_each_entry(listener, &rdg_verbs_listeners, node) {
		if (!net)
			atomic_set(&listener->devices_changed, 1);
		else if (!net_eq(net, listener->rn->net))
			continue;
		WRITE_ONCE(listener->retry, RDG_LISTEN_RETRY_MIN);
		mod_delayed_work(rdg_listen_wq, &listener->work, 0);
	}
	spin_unlock_bh(&rdg_verbs_listeners_lock);
}

void rdg_verbs_listen_flush(void)
{
	flush_workqueue(rdg_listen_wq);
}

/* Its device is going, or a bond has moved its address to another. */
static void rdg_listen_expire(struct rdg_device_user *user)
{
	struct rdg_listen_addr *la = container_of(user, struct rdg_listen_addr, user);

	WRITE_ONCE(la->stale, true);
	rdg_verbs_listen_again(la->listener->rn->net);
}

/* For a request @id is the new one, which has inherited the listening one's context. */
static int rdg_listener_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct rdg_listen_addr *la = id->context;

	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		return rdg_accept(la->listener->rn, id, &event->param.conn);
	rdg_listen_expire(&la->user);
	return 0;
}

static void rdg_listen_stop(struct rdg_listen_addr *la)
{
	if (la->id)
		rdma_destroy_id(la->id);
	rdg_device_detach(&la->user);
	la->id = NULL;
	la->stale = false;
}

static int rdg_listen_start(struct rdg_listen_addr *la)
{
	struct rdma_cm_id *id;
	int err;

	id = rdg_cm_create_id(la->listener->rn, rdg_listener_event, la, IB_QPT_RC);
	if (IS_ERR(id))
		return PTR_ERR(id);
	la->id = id;

	err = rdma_set_afonly(id, 1);
	if (!err)
		err = rdg_cm_bind(id, &la->addr, RDG_CM_PORT);
	if (!err)
		err = rdg_device_attach(&la->user, id);
	if (!err)
		err = rdma_listen(id, RDG_BACKLOG);
	if (err)
		rdg_listen_stop(la);
	return err;
}

/* These last until a device changes. No event tells when any other goes away, so it is retried. */
static bool rdg_error_is_lasting(int err)
{
	return err == -ENODEV || err == -EAFNOSUPPORT;
}

static void rdg_listen_try(struct rdg_listen_addr *la)
{
	int err = rdg_listen_start(la);

	/* Most addresses have no device, and one of IPv6 cannot be bound while it is tentative. */
	if (err && err != la->err && err != -ENODEV && err != -EXDEV && err != -EADDRNOTAVAIL)
		pr_warn_ratelimited("rdg: cannot listen on %pI6c, RDMA CM port %d: %pe\n",
				    &la->addr.ip, RDG_CM_PORT, ERR_PTR(err));
	WRITE_ONCE(la->err, err);
}

/* A listener has tried each address, and so can tell without sleeping which have no device. */
bool rdg_verbs_may_serve(void *data, const struct rdg_addr *addr)
{
	struct rdg_listener *listener = data;
	const struct rdg_listen_addr *la;

	hash_for_each_possible_rcu(listener->addrs, la, node, ipv6_addr_hash(&addr->ip)) {
		int err = READ_ONCE(la->err);

		if (rdg_addr_equal(&la->addr, addr) && !rdg_error_is_lasting(err) && err != -EXDEV)
			return true;
	}
	return false;
}

static bool rdg_listener_see(const struct rdg_addr *addr, int ifindex, void *arg)
{
	u32 hash = ipv6_addr_hash(&addr->ip);
	struct rdg_listener *listener = arg;
	struct rdg_listen_addr *la;

	hash_for_each_possible(listener->addrs, la, node, hash)
		if (la->ifindex == ifindex && rdg_addr_equal(&la->addr, addr))
			goto found;

	la = rdg_net_zalloc(listener->rn, sizeof(*la), GFP_ATOMIC | __GFP_NOWARN);
	if (!la) {
		listener->scan_failed = true;
		return false;
	}
	la->listener = listener;
	la->user.removed = rdg_listen_expire;
	la->addr = *addr;
	la->ifindex = ifindex;
	hash_add_rcu(listener->addrs, &la->node, hash);
found:
	la->seen = true;
	return false;
}

/* When a bond fails over and keeps its MAC address, only the move of its GIDs tells. */
static bool rdg_listen_is_stale(const struct rdg_listen_addr *la)
{
	return READ_ONCE(la->stale) || (la->id && rdg_cm_gid_is_lost(la->id));
}

/* Forget the addresses that no scan has seen since the last call. */
static void rdg_listener_prune(struct rdg_listener *listener)
{
	struct rdg_listen_addr *la;
	struct hlist_node *next;
	int bucket;

	hash_for_each_safe(listener->addrs, bucket, next, la, node) {
		if (!la->seen || rdg_listen_is_stale(la))
			rdg_listen_stop(la);
		if (la->seen) {
			la->seen = false;
		} else {
			hash_del_rcu(&la->node);
			kfree_rcu(la, rcu);
		}
	}
}

/* The port is privileged. Whoever opens a namespace's first socket may not be, but a worker is. */
static void rdg_listen_work(struct work_struct *work)
{
	struct rdg_listener *listener = container_of(work, struct rdg_listener, work.work);
	bool devices_changed = atomic_xchg(&listener->devices_changed, 0);
	struct rdg_listen_addr *la;
	unsigned long delay;
	bool retry;
	int bucket;

	listener->scan_failed = false;
	rdg_addr_walk(listener->rn->net, rdg_listener_see, listener);
	rdg_listener_prune(listener);

	retry = listener->scan_failed;
	hash_for_each(listener->addrs, bucket, la, node) {
		if (la->id || (rdg_error_is_lasting(la->err) && !devices_changed))
			continue;
		rdg_listen_try(la);
		if (la->err && !rdg_error_is_lasting(la->err))
			retry = true;
		cond_resched();
	}
	if (!retry)
		return;
	delay = READ_ONCE(listener->retry);
	WRITE_ONCE(listener->retry, min(2 * delay, 1UL * RDG_LISTEN_RETRY_MAX));
	queue_delayed_work(rdg_listen_wq, &listener->work, delay);
}

void rdg_verbs_unlisten(void *data)
{
	struct rdg_listener *listener = data;

	spin_lock_bh(&rdg_verbs_listeners_lock);
	list_del(&listener->node);
	spin_unlock_bh(&rdg_verbs_listeners_lock);
	cancel_delayed_work_sync(&listener->work);
	rdg_listener_prune(listener);
	kfree_rcu(listener, rcu);
}

void *rdg_verbs_listen(struct rdg_net *rn)
{
	struct rdg_listener *listener = rdg_net_zalloc(rn, sizeof(*listener), GFP_KERNEL);

	if (!listener)
		return ERR_PTR(-ENOMEM);
	listener->rn = rn;
	INIT_DELAYED_WORK(&listener->work, rdg_listen_work);
	spin_lock_bh(&rdg_verbs_listeners_lock);
	list_add(&listener->node, &rdg_verbs_listeners);
	spin_unlock_bh(&rdg_verbs_listeners_lock);

	rdg_verbs_listen_again(rn->net);
	flush_delayed_work(&listener->work);
	return listener;
}

static int rdg_inet_event(struct notifier_block *nb, unsigned long event, void *data)
{
	const struct in_ifaddr *ifa = data;

	rdg_verbs_listen_again(dev_net(ifa->ifa_dev->dev));
	return NOTIFY_DONE;
}

static int rdg_inet6_event(struct notifier_block *nb, unsigned long event, void *data)
{
	const struct inet6_ifaddr *ifa = data;

	rdg_verbs_listen_again(dev_net(ifa->idev->dev));
	return NOTIFY_DONE;
}

static struct notifier_block rdg_inet_notifier = { .notifier_call = rdg_inet_event };
static struct notifier_block rdg_inet6_notifier = { .notifier_call = rdg_inet6_event };

int rdg_verbs_listen_init(void)
{
	rdg_listen_wq = alloc_workqueue("rdg_listen", WQ_UNBOUND, 0);
	if (!rdg_listen_wq)
		return -ENOMEM;
	/* Registering fails only for a block that is registered already. */
	register_inetaddr_notifier(&rdg_inet_notifier);
	register_inet6addr_notifier(&rdg_inet6_notifier);
	return 0;
}

void rdg_verbs_listen_exit(void)
{
	unregister_inet6addr_notifier(&rdg_inet6_notifier);
	unregister_inetaddr_notifier(&rdg_inet_notifier);
	destroy_workqueue(rdg_listen_wq);
}
