// SPDX-License-Identifier: GPL-2.0
/* A namespace's listener: its ports, which follow the settings and the VRFs. */

#include "listen.h"

#define RDG_TCP_BACKLOG		1024
/* Connections that one run of the work takes from each port, so that it serves the rest too. */
#define RDG_ACCEPT_BATCH	32
#define RDG_LISTEN_RETRY	HZ
/* We listen in at most so many VRFs of a namespace. */
#define RDG_VRFS_MAX		256

/* The ports in one VRF, or outside all. */
struct rdg_tcp_ports {
	struct list_head	node;
	int			vrf;
	bool			seen;		/* by the present scan */
	struct rdg_tcp_watched	of[2];		/* IPv4 and IPv6 */
};

/* Protects rdg_tcp_listeners. */
static DEFINE_SPINLOCK(rdg_tcp_listeners_lock);
static LIST_HEAD(rdg_tcp_listeners);

static void rdg_watched_wake(struct rdg_tcp_watched *watched)
{
	atomic_set(&watched->woken, 1);
	mod_delayed_work(rdg_push_wq, &watched->listener->work, 0);
}

static int rdg_listener_wake(wait_queue_entry_t *wait, unsigned int mode, int flags, void *key)
{
	rdg_watched_wake(container_of(wait, struct rdg_tcp_watched, ts.wait));
	return 0;
}

/* From now on, an event on @sock marks @watched as woken and queues the listener's work. */
void rdg_listener_watch(struct rdg_tcp_listener *listener, struct rdg_tcp_watched *watched,
			struct socket *sock)
{
	watched->listener = listener;
	rdg_tcp_watch(&watched->ts, sock, rdg_listener_wake);
}

static void rdg_port_accept(struct rdg_tcp_watched *port)
{
	struct rdg_tcp_listener *listener = port->listener;
	struct socket *sock;
	int i, err;

	for (i = 0; i < RDG_ACCEPT_BATCH; i++) {
		err = kernel_accept(port->ts.sock, &sock, O_NONBLOCK);
		if (err == -EAGAIN)
			return;
		if (err) {
			atomic_set(&port->woken, 1);
			queue_delayed_work(rdg_push_wq, &listener->work, RDG_LISTEN_RETRY);
			return;
		}
		rdg_handshake_begin(listener, sock);
		cond_resched();
	}
	rdg_watched_wake(port);
}

static void rdg_ports_close(struct rdg_tcp_ports *ports)
{
	int i;

	for (i = 0; i < ARRAY_SIZE(ports->of); i++)
		rdg_tcp_abort(rdg_tcp_unwatch(&ports->of[i].ts));
	list_del(&ports->node);
	kfree(ports);
}

/* Afterwards no socket is left that could queue the work. */
static void rdg_listener_close(struct rdg_tcp_listener *listener)
{
	while (!list_empty(&listener->ports))
		rdg_ports_close(list_first_entry(&listener->ports, struct rdg_tcp_ports, node));
	rdg_handshakes_free(listener);
	listener->port = 0;
}

static int rdg_port_open(struct rdg_tcp_listener *listener, struct rdg_tcp_ports *ports, bool v4)
{
	struct rdg_addr any = rdg_addr_any(v4);
	struct socket *sock;

	if (!v4 && !ipv6_mod_enabled())
		return 0;
	any.scope = ports->vrf;
	sock = rdg_tcp_socket(listener->rn, SOCK_STREAM, &any, listener->port);
	if (IS_ERR(sock))
		return PTR_ERR(sock);
	rdg_listener_watch(listener, &ports->of[v4 ? 0 : 1], sock);
	return kernel_listen(sock, RDG_TCP_BACKLOG);
}

/* Listen in @vrf, unless we do so already. */
static int rdg_ports_open(struct rdg_tcp_listener *listener, int vrf)
{
	struct rdg_tcp_ports *ports;
	int err;

	list_for_each_entry(ports, &listener->ports, node) {
		if (ports->vrf == vrf) {
			ports->seen = true;
			return 0;
		}
	}
	ports = rdg_net_zalloc(listener->rn, sizeof(*ports), GFP_KERNEL);
	if (!ports)
		return -ENOMEM;
	ports->vrf = vrf;
	ports->seen = true;
	list_add_tail(&ports->node, &listener->ports);
	err = rdg_port_open(listener, ports, true);
	if (!err)
		err = rdg_port_open(listener, ports, false);
	if (err)
		rdg_ports_close(ports);
	return err;
}

/* Returns the lowest index of a VRF that is above @after, or 0. */
static int rdg_next_vrf(struct net *net, int after)
{
	struct net_device *dev;
	int next = 0;

	rcu_read_lock();
	for_each_netdev_rcu(net, dev)
		if (netif_is_l3_master(dev) && dev->ifindex > after &&
		    (!next || dev->ifindex < next))
			next = dev->ifindex;
	rcu_read_unlock();
	return next;
}

/*
 * A VRF needs ports of its own. With tcp_l3mdev_accept those cannot be bound, and the ordinary
 * ones serve it. Nothing tells us when that changes, so we keep trying.
 */
static void rdg_listener_scan_vrfs(struct rdg_tcp_listener *listener)
{
	struct rdg_tcp_ports *ports, *next;
	int count, vrf = 0;

	list_for_each_entry(ports, &listener->ports, node)
		ports->seen = !ports->vrf;
	for (count = 0; count < RDG_VRFS_MAX; count++) {
		vrf = rdg_next_vrf(listener->rn->net, vrf);
		if (!vrf)
			break;
		if (rdg_ports_open(listener, vrf)) {
			atomic_set(&listener->scan_due, 1);
			queue_delayed_work(rdg_push_wq, &listener->work, RDG_LISTEN_RETRY);
		}
		cond_resched();
	}
	list_for_each_entry_safe(ports, next, &listener->ports, node)
		if (!ports->seen)
			rdg_ports_close(ports);
}

/* Open, move or close the ports as the settings say. A program may have the port for a while. */
static void rdg_listener_configure(struct rdg_tcp_listener *listener)
{
	int port = rdg_cfg(listener->rn, tcp) ? rdg_cfg(listener->rn, tcp_port) : 0;
	int err = 0;

	if (port != listener->port) {
		rdg_listener_close(listener);
		listener->port = port;
		if (port)
			err = rdg_ports_open(listener, 0);
		atomic_set(&listener->scan_due, 1);
	}
	if (port && !err && atomic_xchg(&listener->scan_due, 0))
		rdg_listener_scan_vrfs(listener);
	if (err) {
		if (err != listener->err)
			pr_warn_ratelimited("rdg: cannot listen on TCP port %d: %pe\n", port,
					    ERR_PTR(err));
		rdg_listener_close(listener);
		queue_delayed_work(rdg_push_wq, &listener->work, RDG_LISTEN_RETRY);
	}
	listener->err = err;
}

static void rdg_listener_run(struct rdg_tcp_listener *listener)
{
	struct rdg_tcp_ports *ports;
	int i;

	mutex_lock(&listener->lock);
	if (!listener->stopping)
		rdg_listener_configure(listener);
	list_for_each_entry(ports, &listener->ports, node)
		for (i = 0; i < ARRAY_SIZE(ports->of); i++)
			if (ports->of[i].ts.sock && atomic_xchg(&ports->of[i].woken, 0))
				rdg_port_accept(&ports->of[i]);
	rdg_handshakes_run(listener);
	mutex_unlock(&listener->lock);
}

static void rdg_listener_work(struct work_struct *work)
{
	rdg_listener_run(container_of(work, struct rdg_tcp_listener, work.work));
}

static void rdg_listener_settings_work(struct work_struct *work)
{
	rdg_listener_run(container_of(work, struct rdg_tcp_listener, settings_work));
}

/*
 * The port is privileged. Whoever opens a namespace's first socket may not be, but a worker is.
 * This has a work item of its own, since a flush can miss one that the sockets keep rescheduling.
 */
int rdg_tcp_relisten(void *data)
{
	struct rdg_tcp_listener *listener = data;
	int err;

	queue_work(rdg_push_wq, &listener->settings_work);
	flush_work(&listener->settings_work);
	mutex_lock(&listener->lock);
	err = listener->err;
	mutex_unlock(&listener->lock);
	return err;
}

/* A port that is taken costs the namespace only its TCP, so that is no error here. */
void *rdg_tcp_listen(struct rdg_net *rn)
{
	struct rdg_tcp_listener *listener = rdg_net_zalloc(rn, sizeof(*listener), GFP_KERNEL);

	if (!listener)
		return ERR_PTR(-ENOMEM);
	listener->rn = rn;
	INIT_DELAYED_WORK(&listener->work, rdg_listener_work);
	INIT_WORK(&listener->settings_work, rdg_listener_settings_work);
	mutex_init(&listener->lock);
	INIT_LIST_HEAD(&listener->ports);
	INIT_LIST_HEAD(&listener->handshakes);
	spin_lock(&rdg_tcp_listeners_lock);
	list_add(&listener->node, &rdg_tcp_listeners);
	spin_unlock(&rdg_tcp_listeners_lock);
	if (rdg_cfg(rn, tcp))
		rdg_tcp_relisten(listener);
	return listener;
}

void rdg_tcp_unlisten(void *data)
{
	struct rdg_tcp_listener *listener = data;

	spin_lock(&rdg_tcp_listeners_lock);
	list_del(&listener->node);
	spin_unlock(&rdg_tcp_listeners_lock);
	mutex_lock(&listener->lock);
	listener->stopping = true;
	rdg_listener_close(listener);
	mutex_unlock(&listener->lock);
	cancel_delayed_work_sync(&listener->work);
	kfree(listener);
}

static int rdg_tcp_netdev_event(struct notifier_block *nb, unsigned long event, void *data)
{
	const struct net_device *dev = netdev_notifier_info_to_dev(data);
	struct rdg_tcp_listener *listener;

	if (!netif_is_l3_master(dev) || (event != NETDEV_REGISTER && event != NETDEV_UNREGISTER))
		return NOTIFY_DONE;
	spin_lock(&rdg_tcp_listeners_lock);
	list_for_each_entry(listener, &rdg_tcp_listeners, node) {
		if (!net_eq(listener->rn->net, dev_net(dev)))
			continue;
		atomic_set(&listener->scan_due, 1);
		mod_delayed_work(rdg_push_wq, &listener->work, 0);
	}
	spin_unlock(&rdg_tcp_listeners_lock);
	return NOTIFY_DONE;
}

static struct notifier_block rdg_tcp_notifier = { .notifier_call = rdg_tcp_netdev_event };

int rdg_tcp_listen_init(void)
{
	return register_netdevice_notifier(&rdg_tcp_notifier);
}

void rdg_tcp_listen_exit(void)
{
	unregister_netdevice_notifier(&rdg_tcp_notifier);
}
