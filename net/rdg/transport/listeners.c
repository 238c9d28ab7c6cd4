// SPDX-License-Identifier: GPL-2.0
/* A namespace's listeners: one of each transport, for as long as it has a socket. */

#include <linux/slab.h>

#include "internal.h"

struct rdg_listeners {
	/* Protects the rest. @of may also be read under RCU. */
	struct mutex	lock;
	unsigned int	users;
	void __rcu	*of[__RDG_TRANSPORT_MAX];	/* NULL if that one does not listen */
};

static void *rdg_listener_of(struct rdg_listeners *listeners, enum rdg_transport_id id)
{
	return rcu_dereference_check(listeners->of[id], lockdep_is_held(&listeners->lock));
}

static void rdg_listeners_stop(struct rdg_listeners *listeners)
{
	unsigned int id;
	void *listener;

	for (id = 0; id < __RDG_TRANSPORT_MAX; id++) {
		listener = rdg_listener_of(listeners, id);
		RCU_INIT_POINTER(listeners->of[id], NULL);
		if (listener)
			rdg_transports[id]->unlisten(listener);
	}
}

static int rdg_listeners_start(struct rdg_net *rn)
{
	unsigned int id;
	void *listener;

	for (id = 0; id < __RDG_TRANSPORT_MAX; id++) {
		if (!rdg_transports[id] || !rdg_transports[id]->listen)
			continue;
		listener = rdg_transports[id]->listen(rn);
		if (IS_ERR(listener)) {
			rdg_listeners_stop(rn->listeners);
			return PTR_ERR(listener);
		}
		rcu_assign_pointer(rn->listeners->of[id], listener);
	}
	return 0;
}

/**
 * rdg_listeners_get() - make every transport listen in a namespace
 * @rn: the namespace
 *
 * A listener keeps its namespace alive. So each socket calls this, and the listeners stop
 * with the last rdg_listeners_put().
 *
 * Context: Process context. May sleep.
 * Return: 0 or a negative error.
 */
int rdg_listeners_get(struct rdg_net *rn)
{
	struct rdg_listeners *listeners = rn->listeners;
	int err = 0;

	mutex_lock(&listeners->lock);
	if (!listeners->users)
		err = rdg_listeners_start(rn);
	if (!err)
		WRITE_ONCE(listeners->users, listeners->users + 1);
	mutex_unlock(&listeners->lock);
	return err;
}

/**
 * rdg_listeners_put() - undo rdg_listeners_get()
 * @rn: the namespace
 *
 * Context: Process context. May sleep.
 */
void rdg_listeners_put(struct rdg_net *rn)
{
	struct rdg_listeners *listeners = rn->listeners;

	mutex_lock(&listeners->lock);
	WRITE_ONCE(listeners->users, listeners->users - 1);
	if (!listeners->users)
		rdg_listeners_stop(listeners);
	mutex_unlock(&listeners->lock);
}

/**
 * rdg_listeners_update() - make the listeners obey settings that have changed
 * @rn: the namespace
 *
 * Context: Process context. May sleep.
 * Return: 0, or why one of them cannot listen.
 */
int rdg_listeners_update(struct rdg_net *rn)
{
	unsigned int id;
	void *listener;
	int err = 0;

	mutex_lock(&rn->listeners->lock);
	for (id = 0; !err && id < __RDG_TRANSPORT_MAX; id++) {
		listener = rdg_listener_of(rn->listeners, id);
		if (listener && rdg_transports[id]->relisten)
			err = rdg_transports[id]->relisten(listener);
	}
	mutex_unlock(&rn->listeners->lock);
	return err;
}

/**
 * rdg_transport_may_serve() - guess, without sleeping, whether a local address has a device
 * @rn: the namespace
 * @id: a transport that is on
 * @addr: the address
 *
 * Context: Any context but hardirq.
 * Return: false if the transport's listener has found none.
 */
bool rdg_transport_may_serve(struct rdg_net *rn, enum rdg_transport_id id,
			     const struct rdg_addr *addr)
{
	const struct rdg_transport *transport = rdg_transports[id];
	void *listener;
	bool may;

	rcu_read_lock();
	listener = rdg_listener_of(rn->listeners, id);
	may = !listener || !transport->may_serve || transport->may_serve(listener, addr);
	rcu_read_unlock();
	return may;
}

/**
 * rdg_net_is_unused() - ask whether a namespace could end but for our links
 * @rn: the namespace
 *
 * Context: Any context.
 * Return: Whether it has no socket, and is not the initial one.
 */
bool rdg_net_is_unused(const struct rdg_net *rn)
{
	return !READ_ONCE(rn->listeners->users);
}

/**
 * rdg_listeners_init() - prepare for rdg_listeners_get()
 * @rn: the namespace
 *
 * Context: As the namespace is set up. May sleep.
 * Return: 0 or -ENOMEM.
 */
int rdg_listeners_init(struct rdg_net *rn)
{
	rn->listeners = kzalloc(sizeof(*rn->listeners), GFP_KERNEL_ACCOUNT);
	if (!rn->listeners)
		return -ENOMEM;
	mutex_init(&rn->listeners->lock);
	return 0;
}

/**
 * rdg_listeners_exit() - undo rdg_listeners_init()
 * @rn: the namespace
 *
 * Context: As the namespace ends. May sleep.
 */
void rdg_listeners_exit(struct rdg_net *rn)
{
	kfree(rn->listeners);
}
