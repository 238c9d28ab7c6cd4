// SPDX-License-Identifier: GPL-2.0
/* The registry of transports: which of them may be used, and which serves an address. */

#include "core/rules.h"
#include "internal.h"

const struct rdg_link_events *rdg_link_events __ro_after_init;
const struct rdg_transport * const *rdg_transports __ro_after_init;

static void rdg_transports_exit_below(unsigned int id)
{
	while (id--)
		if (rdg_transports[id] && rdg_transports[id]->exit)
			rdg_transports[id]->exit();
}

/**
 * rdg_transports_register() - start the transports
 * @transports: their tables, or NULL, by enum rdg_transport_id. The array must last
 * @events: the protocol's table, through which links call up
 *
 * Context: As the module loads, before any namespace is set up.
 * Return: 0 or a negative error.
 */
int __init rdg_transports_register(const struct rdg_transport * const *transports,
				   const struct rdg_link_events *events)
{
	unsigned int id;
	int err;

	rdg_transports = transports;
	rdg_link_events = events;
	for (id = 0; id < __RDG_TRANSPORT_MAX; id++) {
		err = transports[id] && transports[id]->init ? transports[id]->init() : 0;
		if (err) {
			rdg_transports_exit_below(id);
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
	rdg_transports_exit_below(__RDG_TRANSPORT_MAX);
}

/**
 * rdg_transport_is_on() - ask whether a transport is built, and turned on in a namespace
 * @rn: the namespace
 * @id: the transport
 *
 * Context: Any context.
 * Return: Whether it is.
 */
bool rdg_transport_is_on(const struct rdg_net *rn, enum rdg_transport_id id)
{
	const struct rdg_transport *transport = rdg_transports[id];

	return transport && (!transport->is_on || transport->is_on(rn));
}

/**
 * rdg_transport_is_allowed() - ask whether a transport may carry a peer to another node
 * @rn: the namespace
 * @id: the transport
 * @key: the peer's key
 *
 * Context: Any context but hardirq.
 * Return: Whether it is on, and neither the key nor a rule asks for another.
 */
bool rdg_transport_is_allowed(struct rdg_net *rn, enum rdg_transport_id id,
			      const struct rdg_peer_key *key)
{
	if (key->transport != RDG_TRANSPORT_ANY && key->transport != id)
		return false;
	return rdg_transport_is_on(rn, id) && rdg_rules_allow_transport(rn, &key->remote, id);
}

/**
 * rdg_link_create() - make a link
 * @rn: the namespace
 * @id: a transport that is built
 * @ends: the addresses that it would join
 *
 * The caller must connect the link, and in the end close it.
 *
 * Context: Any context but hardirq.
 * Return: The link, or NULL if memory is short.
 */
struct rdg_link *rdg_link_create(struct rdg_net *rn, enum rdg_transport_id id,
				 const struct rdg_peer_key *ends)
{
	return rdg_transports[id]->create_link(rn, ends);
}

static int rdg_transport_device(struct rdg_net *rn, enum rdg_transport_id id,
				const struct rdg_addr *addr, struct rdg_device_info *info)
{
	const struct rdg_transport *transport = rdg_transports[id];
	struct rdg_addr alternate;
	int err;

	if (!rdg_transport_is_on(rn, id) || !transport->get_device)
		return -ENODEV;
	err = transport->get_device(rn->net, addr, info);
	if (err == -ENODEV && rdg_rules_find_alternate(rn, addr, &alternate))
		return transport->get_device(rn->net, &alternate, info);
	return err;
}

/**
 * rdg_device_find() - find the device of a local address
 * @rn: the namespace
 * @id: the transport to ask, or RDG_TRANSPORT_ANY for the best that has one
 * @addr: the address
 * @info: receives its description; or NULL
 *
 * An address whose device is gone has that of its alternate.
 *
 * Context: Process context. May sleep.
 * Return: 0; -EXDEV if only a device that cannot follow its VRF has it; -ENODEV or -ENOMEM.
 */
int rdg_device_find(struct rdg_net *rn, enum rdg_transport_id id, const struct rdg_addr *addr,
		    struct rdg_device_info *info)
{
	int err, lack = -ENODEV;

	if (id != RDG_TRANSPORT_ANY)
		return rdg_transport_device(rn, id, addr, info);
	while (++id < __RDG_TRANSPORT_MAX) {
		err = rdg_transport_device(rn, id, addr, info);
		if (err == -EXDEV)
			lack = err;
		else if (err != -ENODEV)
			return err;
	}
	if (lack == -EXDEV)
		net_notice_ratelimited("rdg: RDMA cannot follow the VRF of %pI6c, and net.rdg.tcp is 0\n",
				       &addr->ip);
	return lack;
}

/**
 * rdg_check_bindable() - ask whether a socket may bind to an address
 * @rn: the namespace
 * @id: the transport that must serve it, or RDG_TRANSPORT_ANY
 * @addr: the address
 * @info: receives the description of its device, if it needs one; or NULL
 *
 * Context: Process context. May sleep.
 * Return: 0, -EADDRNOTAVAIL, or an error of rdg_device_find().
 */
int rdg_check_bindable(struct rdg_net *rn, enum rdg_transport_id id, const struct rdg_addr *addr,
		       struct rdg_device_info *info)
{
	if (rdg_addr_is_any(addr) || rdg_addr_is_loopback(addr))
		return 0;
	if (!rdg_addr_is_local(rn->net, addr))
		return -EADDRNOTAVAIL;
	return rdg_device_find(rn, id, addr, info);
}

/**
 * rdg_device_next() - walk over the devices of all transports that are on
 * @net: the namespace
 * @pos: where to start. It is moved to the device, so add 1 to its index to go on
 * @info: receives the description
 *
 * Context: Process context. May sleep.
 * Return: Whether there is another device.
 */
bool rdg_device_next(struct net *net, struct rdg_device_pos *pos, struct rdg_device_info *info)
{
	for (; pos->transport < __RDG_TRANSPORT_MAX; pos->transport++, pos->index = 0) {
		const struct rdg_transport *transport = rdg_transports[pos->transport];

		if (rdg_transport_is_on(rdg_net(net), pos->transport) && transport->next_device &&
		    transport->next_device(net, &pos->index, info))
			return true;
	}
	return false;
}

/**
 * rdg_transport_access() - find which one-sided operations a peer's first link could do
 * @rn: the namespace
 * @key: the peer's key
 *
 * Context: Process context. May sleep.
 * Return: A mask of enum rdg_access, or an error of rdg_device_find().
 */
int rdg_transport_access(struct rdg_net *rn, const struct rdg_peer_key *key)
{
	struct rdg_device_info info = {};
	int err = -ENODEV;
	unsigned int id;

	if (rdg_addr_is_local(rn->net, &key->remote))
		return RDG_ACCESS_ALL;
	for (id = RDG_TRANSPORT_RDMA; err && err != -ENOMEM && id < __RDG_TRANSPORT_MAX; id++)
		if (rdg_transport_is_allowed(rn, id, key))
			err = rdg_transport_device(rn, id, &key->local, &info);
	return err ? err : info.access;
}

/**
 * rdg_ud_open() - begin to use a transport's unreliable multicast
 * @rn: the namespace
 * @id: a transport that is on
 * @key: the local address, and that of the group
 * @receive: false only to send
 * @client: is called until the close operation returns
 *
 * Context: Process context. May sleep.
 * Return: The handle, or NULL if it cannot multicast from that address now.
 */
struct rdg_ud *rdg_ud_open(struct rdg_net *rn, enum rdg_transport_id id,
			   const struct rdg_group_key *key, bool receive,
			   struct rdg_ud_client *client)
{
	const struct rdg_transport *transport = rdg_transports[id];

	return transport->open_ud ? transport->open_ud(rn, key, receive, client) : NULL;
}
