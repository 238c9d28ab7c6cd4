// SPDX-License-Identifier: GPL-2.0
/* The registry of transports: which of them serves an address, and a namespace's listeners. */

#include <linux/slab.h>

#include "core/rules.h"
#include "transport.h"

struct rdg_listeners {
	/* Protects the rest. */
	struct mutex	lock;
	unsigned int	users;
	void		*of[];		/* by transport; NULL if it does not listen */
};

const struct rdg_link_events *rdg_link_events __ro_after_init;
static const struct rdg_transport * const *rdg_transports __ro_after_init;
static unsigned int rdg_nr_transports __ro_after_init;

static void rdg_transports_exit_first(unsigned int count)
{
	while (count--)
		if (rdg_transports[count]->exit)
			rdg_transports[count]->exit();
}

/**
 * rdg_transports_register() - start the transports
 * @transports: their tables, in order of preference. The array must last
 * @count: how many there are
 * @events: the protocol's table, through which links call up
 *
 * Context: As the module loads, before any namespace is set up.
 * Return: 0 or a negative error.
 */
int __init rdg_transports_register(const struct rdg_transport * const *transports,
				   unsigned int count, const struct rdg_link_events *events)
{
	unsigned int i;
	int err;

	rdg_transports = transports;
	rdg_nr_transports = count;
	rdg_link_events = events;
	for (i = 0; i < count; i++) {
		err = transports[i]->init ? transports[i]->init() : 0;
		if (err) {
			rdg_transports_exit_first(i);
			return err;
		}
	}
	return 0;
}

/**
 * rdg_transports_unregister() - undo rdg_transports_register(), once no link is left
 *
 * Context: As the module unloads.
 */
void rdg_transports_unregister(void)
{
	rdg_transports_exit_first(rdg_nr_transports);
}

static const struct rdg_transport *rdg_transport_for(struct rdg_net *rn,
						     const struct rdg_peer_key *ends, bool local)
{
	unsigned int i;

	for (i = 0; i < rdg_nr_transports; i++)
		if (rdg_transports[i]->serves(rn, ends, local))
			return rdg_transports[i];
	return NULL;
}

/**
 * rdg_link_create() - make a link with the first transport that serves its addresses
 * @rn: the namespace
 * @ends: the addresses that it would join
 * @local: whether both are this node's
 *
 * The caller must connect the link, and in the end close it.
 *
 * Context: Any context but hardirq.
 * Return: The link; -ENODEV if no transport serves them; or -ENOMEM.
 */
struct rdg_link *rdg_link_create(struct rdg_net *rn, const struct rdg_peer_key *ends, bool local)
{
	const struct rdg_transport *transport = rdg_transport_for(rn, ends, local);
	struct rdg_link *link;

	if (!transport)
		return ERR_PTR(-ENODEV);
	link = transport->create_link(rn, ends);
	return link ? link : ERR_PTR(-ENOMEM);
}

/* An address whose device is gone has that of its alternate. */
static int rdg_transport_device(const struct rdg_transport *transport, struct rdg_net *rn,
				const struct rdg_addr *addr, struct rdg_device_info *info)
{
	int err = transport->get_device(rn->net, addr, info);
	struct rdg_addr alternate;

	if (err == -ENODEV && rdg_rules_find_alternate(rn, addr, &alternate))
		return transport->get_device(rn->net, &alternate, info);
	return err;
}

/**
 * rdg_device_find() - find the device of a local address
 * @rn: the namespace
 * @addr: the address
 * @info: receives its description; or NULL
 *
 * An address whose device is gone has that of its alternate.
 *
 * Context: Process context. May sleep.
 * Return: 0, -ENODEV or -ENOMEM.
 */
int rdg_device_find(struct rdg_net *rn, const struct rdg_addr *addr, struct rdg_device_info *info)
{
	int err = -ENODEV;
	unsigned int i;

	for (i = 0; err == -ENODEV && i < rdg_nr_transports; i++)
		if (rdg_transports[i]->get_device)
			err = rdg_transport_device(rdg_transports[i], rn, addr, info);
	return err;
}

/**
 * rdg_check_bindable() - ask whether a socket may bind to an address
 * @rn: the namespace
 * @addr: the address
 * @info: receives the description of its device, if it needs one; or NULL
 *
 * Context: Process context. May sleep.
 * Return: 0, -EADDRNOTAVAIL, -ENODEV or -ENOMEM.
 */
int rdg_check_bindable(struct rdg_net *rn, const struct rdg_addr *addr,
		       struct rdg_device_info *info)
{
	if (rdg_addr_is_any(addr) || rdg_addr_is_loopback(addr))
		return 0;
	if (!rdg_addr_is_local(rn->net, addr))
		return -EADDRNOTAVAIL;
	return rdg_device_find(rn, addr, info);
}

/**
 * rdg_device_next() - walk over the devices of all transports
 * @net: the namespace
 * @pos: where to start. It is moved to the device, so add 1 to its index to go on
 * @info: receives the description
 *
 * Context: Process context. May sleep.
 * Return: Whether there is another device.
 */
bool rdg_device_next(struct net *net, struct rdg_device_pos *pos, struct rdg_device_info *info)
{
	for (; pos->transport < rdg_nr_transports; pos->transport++, pos->index = 0) {
		const struct rdg_transport *transport = rdg_transports[pos->transport];

		if (transport->next_device && transport->next_device(net, &pos->index, info))
			return true;
	}
	return false;
}

/**
 * rdg_transport_access() - find which one-sided operations a link could do
 * @rn: the namespace
 * @ends: the addresses that it would join
 *
 * Context: Process context. May sleep.
 * Return: A mask of enum rdg_access, or -ENODEV or -ENOMEM.
 */
int rdg_transport_access(struct rdg_net *rn, const struct rdg_peer_key *ends)
{
	bool local = rdg_addr_is_local(rn->net, &ends->remote);
	const struct rdg_transport *transport = rdg_transport_for(rn, ends, local);
	struct rdg_device_info info = {};
	int err;

	if (!transport)
		return -ENODEV;
	if (!transport->get_device)
		return transport->access;
	err = rdg_transport_device(transport, rn, &ends->local, &info);
	return err ? err : info.access;
}

/**
 * rdg_ud_open() - begin to use unreliable multicast
 * @rn: the namespace
 * @key: the local address, and that of the group
 * @receive: false only to send
 * @client: is called until the close operation returns
 *
 * Context: Process context. May sleep.
 * Return: The handle, or NULL if no transport can multicast from that address now.
 */
struct rdg_ud *rdg_ud_open(struct rdg_net *rn, const struct rdg_group_key *key, bool receive,
			   struct rdg_ud_client *client)
{
	struct rdg_ud *ud = NULL;
	unsigned int i;

	for (i = 0; !ud && i < rdg_nr_transports; i++)
		if (rdg_transports[i]->open_ud)
			ud = rdg_transports[i]->open_ud(rn, key, receive, client);
	return ud;
}

static void rdg_listeners_stop(struct rdg_listeners *listeners)
{
	unsigned int i;

	lockdep_assert_held(&listeners->lock);

	for (i = 0; i < rdg_nr_transports; i++) {
		if (listeners->of[i])
			rdg_transports[i]->unlisten(listeners->of[i]);
		listeners->of[i] = NULL;
	}
}

static int rdg_listeners_start(struct rdg_net *rn)
{
	unsigned int i;
	void *listener;

	for (i = 0; i < rdg_nr_transports; i++) {
		if (!rdg_transports[i]->listen)
			continue;
		listener = rdg_transports[i]->listen(rn);
		if (IS_ERR(listener)) {
			rdg_listeners_stop(rn->listeners);
			return PTR_ERR(listener);
		}
		rn->listeners->of[i] = listener;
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
	rn->listeners = kzalloc(struct_size(rn->listeners, of, rdg_nr_transports), GFP_KERNEL);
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
