// SPDX-License-Identifier: GPL-2.0
/* The table of ports, and an endpoint's life, from socket() to the end of its orphan. */

#include <linux/rhashtable.h>

#include "internal.h"

#define RDG_EPHEMERAL_FIRST	32768U
#define RDG_EPHEMERAL_COUNT	32768U

static const struct rhashtable_params rdg_endpoint_params = {
	.head_offset		= offsetof(struct rdg_endpoint, hash),
	.key_offset		= offsetof(struct rdg_endpoint, port),
	.key_len		= sizeof_field(struct rdg_endpoint, port),
	.automatic_shrinking	= true,
};

const struct rdg_upper_ops rdg_endpoint_upper_ops = {
	.settled	= rdg_endpoint_settled,
	.deadline	= rdg_msg_deadline,
	.rx_flow_size	= sizeof(struct rdg_ep_rx_flow),
	.grant		= rdg_endpoint_grant,
	.deliver	= rdg_endpoint_deliver,
	.rx_flow_end	= rdg_endpoint_rx_flow_end,
	.has_watchers	= rdg_watchers_exist,
	.peer_event	= rdg_watchers_notify,
};

struct rdg_endpoint *rdg_endpoint_alloc(struct rdg_net *rn, enum rdg_endpoint_kind kind,
					unsigned long timeout)
{
	struct rdg_endpoint *ep = kzalloc(sizeof(*ep), GFP_KERNEL_ACCOUNT);

	if (!ep)
		return NULL;
	ep->rn = rn;
	ep->kind = kind;
	ep->timeout = timeout;
	refcount_set(&ep->ref, 1);
	spin_lock_init(&ep->lock);
	INIT_LIST_HEAD(&ep->sndbuf.congested_dests);
	INIT_LIST_HEAD(&ep->rcvbuf.stalled);
	INIT_LIST_HEAD(&ep->rcvbuf.waiters);
	rdg_notices_init(&ep->notices);
	return ep;
}

/**
 * rdg_endpoint_put() - drop a reference
 * @ep: the endpoint
 *
 * The last one frees the endpoint, after RCU.
 *
 * Context: Any context but hardirq.
 */
void rdg_endpoint_put(struct rdg_endpoint *ep)
{
	if (refcount_dec_and_test(&ep->ref))
		kfree_rcu(ep, rcu);
}

/**
 * rdg_endpoint_create() - give a new socket its endpoint
 * @rn: the namespace
 * @sk: the socket
 * @uid: the user who is charged for it
 * @result: receives the endpoint, before a dump can find the socket through that
 *
 * The socket has one reference, which rdg_endpoint_release() drops.
 *
 * Context: Process context. May sleep.
 * Return: 0 or -ENOMEM.
 */
int rdg_endpoint_create(struct rdg_net *rn, struct sock *sk, kuid_t uid,
			struct rdg_endpoint **result)
{
	struct rdg_endpoint *ep = rdg_endpoint_alloc(rn, RDG_ENDPOINT_SOCKET, 0);

	if (!ep)
		return -ENOMEM;
	*result = ep;
	ep->sk = sk;
	ep->user = rdg_user_get(rn, uid);
	if (!ep->user)
		goto free;
	if (xa_alloc_cyclic_bh(&rn->endpoints->ids, &ep->id, ep, xa_limit_31b,
			       &rn->endpoints->next_id, GFP_KERNEL) < 0)
		goto put_user;
	rdg_count(rn, sockets);
	return 0;

put_user:
	rdg_user_put(rn, ep->user);
free:
	kfree(ep);
	return -ENOMEM;
}

/* Returns the endpoint at @port whose address overlaps @addr. The caller holds the RCU lock. */
static struct rdg_endpoint *rdg_endpoint_find(struct rdg_net *rn, const struct rdg_addr *addr,
					      u16 port)
{
	struct rhlist_head *list = rhltable_lookup(&rn->endpoints->ports, &port,
						   rdg_endpoint_params);
	struct rhlist_head *pos;
	struct rdg_endpoint *ep;

	rhl_for_each_entry_rcu(ep, pos, list, hash)
		if (rdg_addr_covers(&ep->addr, addr) || rdg_addr_covers(addr, &ep->addr))
			return ep;
	return NULL;
}

/* Returns a reference to the endpoint that receives what is sent to @addr and @port, or NULL. */
struct rdg_endpoint *rdg_endpoint_lookup(struct rdg_net *rn, const struct rdg_addr *addr, u16 port)
{
	struct rdg_endpoint *ep;

	rcu_read_lock();
	ep = rdg_endpoint_find(rn, addr, port);
	if (ep && !refcount_inc_not_zero(&ep->ref))
		ep = NULL;
	rcu_read_unlock();
	return ep;
}

/**
 * rdg_endpoint_lock_next() - lock the next endpoint that belongs to a socket or is an
 * orphan
 * @rn: the namespace
 * @id: where to start. It is moved to the id of the result
 *
 * It cannot go while it is locked. Undo this with rdg_endpoint_unlock().
 *
 * Context: Process context. May sleep.
 * Return: The first endpoint at or after @id, or NULL.
 */
struct rdg_endpoint *rdg_endpoint_lock_next(struct rdg_net *rn, unsigned long *id)
{
	struct rdg_endpoint *ep;

	cond_resched();
	rcu_read_lock();
	for (; (ep = xa_find(&rn->endpoints->ids, id, ULONG_MAX, XA_PRESENT)); ++*id) {
		spin_lock_bh(&ep->lock);
		__release(&ep->lock);
		if (ep->user)
			break;
		rdg_endpoint_unlock(ep);
	}
	rcu_read_unlock();
	return ep;
}

static int rdg_endpoint_claim(struct rdg_endpoint *ep, u16 port)
{
	struct rdg_net *rn = ep->rn;
	int err = -EADDRINUSE;

	rcu_read_lock();
	spin_lock_bh(&rn->endpoints->lock);
	if (!rdg_endpoint_find(rn, &ep->addr, port)) {
		ep->port = port;
		err = 0;
		if (rhltable_insert(&rn->endpoints->ports, &ep->hash, rdg_endpoint_params))
			err = -ENOMEM;
	}
	spin_unlock_bh(&rn->endpoints->lock);
	rcu_read_unlock();
	return err;
}

static int rdg_endpoint_claim_any(struct rdg_endpoint *ep)
{
	u32 i, start = get_random_u32_below(RDG_EPHEMERAL_COUNT);
	int err = -EADDRINUSE;

	for (i = 0; err == -EADDRINUSE && i < RDG_EPHEMERAL_COUNT; i++) {
		err = rdg_endpoint_claim(ep,
					 RDG_EPHEMERAL_FIRST + (start + i) % RDG_EPHEMERAL_COUNT);
		cond_resched();
	}
	return err;
}

/**
 * rdg_endpoint_bind() - give an unbound endpoint its address and port
 * @ep: the endpoint
 * @addr: the address
 * @port: the port, or 0 for any that is free
 *
 * Context: The caller holds the socket's lock. May sleep.
 * Return: 0, -EADDRINUSE or -ENOMEM.
 */
int rdg_endpoint_bind(struct rdg_endpoint *ep, const struct rdg_addr *addr, u16 port)
{
	int err;

	ep->addr = *addr;
	err = port ? rdg_endpoint_claim(ep, port) : rdg_endpoint_claim_any(ep);
	/* Pairs with rdg_endpoint_is_bound(). */
	smp_store_release(&ep->bound, !err);
	return err;
}

/**
 * rdg_endpoint_set_remote() - set or clear the default destination
 * @ep: the endpoint
 * @remote: the new one, which is copied
 *
 * Context: Any context but hardirq. Takes the endpoint's lock.
 */
void rdg_endpoint_set_remote(struct rdg_endpoint *ep, const struct rdg_remote *remote)
{
	spin_lock_bh(&ep->lock);
	ep->remote = *remote;
	spin_unlock_bh(&ep->lock);
}

/**
 * rdg_endpoint_get_remote() - read the default destination
 * @ep: the endpoint
 * @addr: receives its address
 * @port: receives its port
 *
 * Context: Any context but hardirq. Takes the endpoint's lock.
 * Return: Whether there is one.
 */
bool rdg_endpoint_get_remote(struct rdg_endpoint *ep, struct rdg_addr *addr, u16 *port)
{
	bool connected;

	spin_lock_bh(&ep->lock);
	connected = ep->remote.connected;
	*addr = ep->remote.addr;
	*port = ep->remote.port;
	spin_unlock_bh(&ep->lock);
	return connected;
}

/**
 * rdg_endpoint_set_timeout() - limit how long datagrams may take, queued ones included
 * @ep: the endpoint
 * @timeout: in jiffies, or 0 for no limit
 *
 * Context: Process context. May sleep, and takes the locks of peers.
 */
void rdg_endpoint_set_timeout(struct rdg_endpoint *ep, unsigned long timeout)
{
	spin_lock_bh(&ep->lock);
	WRITE_ONCE(ep->timeout, timeout);
	spin_unlock_bh(&ep->lock);
	rdg_endpoint_request_acks(ep);
}

/**
 * rdg_endpoint_shut() - begin to close a socket
 * @ep: the endpoint
 *
 * The endpoint refuses datagrams from now on, and frees the unread ones. It asks for the
 * acks that it is owed, so that a lingering close need not wait for a timer.
 *
 * Context: Process context. May sleep, and takes the locks of peers.
 */
void rdg_endpoint_shut(struct rdg_endpoint *ep)
{
	struct sk_buff *skb;

	rdg_notice_want(ep, RDG_WANT_PEER_EVENTS, false);
	spin_lock_bh(&ep->lock);
	ep->closing = true;
	spin_unlock_bh(&ep->lock);
	rdg_rcvbuf_unstall(ep);
	rdg_endpoint_request_acks(ep);

	/* Nothing joins the queue of an endpoint that is closing. */
	while ((skb = rdg_endpoint_dequeue(ep, false)))
		rdg_endpoint_consume(ep, skb);
}

/* Give up the port. The endpoint has no socket, and nothing left to send. */
void rdg_endpoint_retire(struct rdg_endpoint *ep)
{
	struct rdg_net *rn = ep->rn;

	lockdep_assert_held(&ep->lock);

	if (ep->bound) {
		spin_lock(&rn->endpoints->lock);
		rhltable_remove(&rn->endpoints->ports, &ep->hash, rdg_endpoint_params);
		spin_unlock(&rn->endpoints->lock);
	}
	xa_erase(&rn->endpoints->ids, ep->id);
	rdg_user_put(rn, ep->user);
	ep->user = NULL;
	if (ep->orphan)
		rdg_uncount(rn, orphans);
	rdg_uncount(rn, sockets);
}

/**
 * rdg_endpoint_release() - finish closing a socket
 * @ep: the endpoint, which is shut and has no msg with a pin
 *
 * The endpoint forgets its socket, and loses the reference that the socket had. If it has
 * datagrams left, it becomes an orphan and goes on sending them.
 *
 * Context: Process context. May sleep, and takes the locks of peers.
 * Return: false if the limit on orphans was passed. Then the send queues have failed, and
 *	the caller must give up the endpoint's other datagrams.
 */
bool rdg_endpoint_release(struct rdg_endpoint *ep)
{
	struct rdg_net *rn = ep->rn;
	bool within_limit = true;

	spin_lock_bh(&ep->lock);
	ep->sk = NULL;
	if (ep->sndbuf.nr_dests) {
		ep->orphan = true;
		ep->orphan_until = jiffies + rdg_cfg_jiffies(rn, orphan_timeout);
		within_limit = rdg_user_add_orphan(rn, ep->user, ep->sndbuf.cost);
		rdg_count(rn, orphans);
	} else {
		rdg_endpoint_retire(ep);
	}
	spin_unlock_bh(&ep->lock);

	rdg_notices_free(&ep->notices);
	if (within_limit)
		rdg_endpoint_request_acks(ep);
	else
		rdg_endpoint_fail(ep, RDG_FAIL_ORPHAN_LIMIT);
	rdg_endpoint_put(ep);
	return within_limit;
}

/**
 * rdg_endpoints_init() - create the table of endpoints, and the echo service
 * @rn: the namespace
 *
 * Context: As the namespace is set up. May sleep.
 * Return: 0 or -ENOMEM.
 */
int rdg_endpoints_init(struct rdg_net *rn)
{
	struct rdg_endpoint_table *table = kzalloc(sizeof(*table), GFP_KERNEL);

	if (!table)
		return -ENOMEM;
	table->echo = rdg_echo_endpoint_create(rn);
	if (!table->echo)
		goto free;
	if (rhltable_init(&table->ports, &rdg_endpoint_params))
		goto put_echo;
	xa_init_flags(&table->ids, XA_FLAGS_ALLOC | XA_FLAGS_LOCK_BH);
	spin_lock_init(&table->lock);
	mutex_init(&table->watch_lock);
	INIT_LIST_HEAD(&table->watchers);
	rn->endpoints = table;
	return 0;

put_echo:
	rdg_endpoint_put(table->echo);
free:
	kfree(table);
	return -ENOMEM;
}

/**
 * rdg_endpoints_exit() - undo rdg_endpoints_init(), once the peers have gone
 * @rn: the namespace
 *
 * Context: As the namespace ends. May sleep.
 */
void rdg_endpoints_exit(struct rdg_net *rn)
{
	struct rdg_endpoint_table *table = rn->endpoints;

	WARN_ON_ONCE(!xa_empty(&table->ids));
	rdg_endpoint_put(table->echo);
	rhltable_destroy(&table->ports);
	kfree(table);
}
