// SPDX-License-Identifier: GPL-2.0
/* The port table, and a port's life from socket() to the end of its orphan. */

#include <linux/rhashtable.h>

#include "proto/peer.h"

#define RDG_EPHEMERAL_FIRST	32768U
#define RDG_EPHEMERAL_COUNT	32768U
/* Replies that nobody reads must not hold the echo service for ever. */
#define RDG_ECHO_TIMEOUT	(10 * HZ)
/* Groups ask again for what is lost, so a dead node's messages can go. */
#define RDG_SERVICE_TIMEOUT	(30 * HZ)

static const struct rhashtable_params rdg_port_params = {
	.head_offset		= offsetof(struct rdg_port, hash),
	.key_offset		= offsetof(struct rdg_port, number),
	.key_len		= sizeof_field(struct rdg_port, number),
	.automatic_shrinking	= true,
};

static struct rdg_port *rdg_port_alloc(struct rdg_net *rn)
{
	struct rdg_port *port = kzalloc(sizeof(*port), GFP_KERNEL_ACCOUNT);

	if (!port)
		return NULL;
	port->rn = rn;
	refcount_set(&port->ref, 1);
	spin_lock_init(&port->lock);
	INIT_LIST_HEAD(&port->refusing);
	INIT_LIST_HEAD(&port->stalled);
	INIT_LIST_HEAD(&port->memberships);
	INIT_LIST_HEAD(&port->streams);
	INIT_LIST_HEAD(&port->regions);
	INIT_LIST_HEAD(&port->idle_pins);
	INIT_WORK(&port->pin_work, rdg_pins_work);
	return port;
}

void rdg_port_put(struct rdg_port *port)
{
	if (refcount_dec_and_test(&port->ref))
		kfree_rcu(port, rcu);
}

/* @result is set before a dump can find the port, and through it the socket. */
int rdg_port_create(struct rdg_net *rn, struct sock *sk, kuid_t uid, struct rdg_port **result)
{
	struct rdg_port *port = rdg_port_alloc(rn);

	if (!port)
		return -ENOMEM;
	*result = port;
	port->sk = sk;
	port->user = rdg_user_get(rn, uid);
	if (!port->user)
		goto free;
	if (xa_alloc_cyclic_bh(&rn->port_ids, &port->id, port, xa_limit_31b,
			       &rn->next_port_id, GFP_KERNEL) < 0)
		goto put_user;
	rdg_count(rn, sockets);
	return 0;

put_user:
	rdg_user_put(rn, port->user);
free:
	kfree(port);
	return -ENOMEM;
}

/* The port whose binding overlaps @addr. Under RCU. */
static struct rdg_port *rdg_port_find(struct rdg_net *rn, const struct rdg_addr *addr,
				      u16 number)
{
	struct rhlist_head *list = rhltable_lookup(&rn->ports, &number, rdg_port_params);
	struct rhlist_head *pos;
	struct rdg_port *port;

	rhl_for_each_entry_rcu(port, pos, list, hash)
		if (rdg_addr_covers(&port->addr, addr) || rdg_addr_covers(addr, &port->addr))
			return port;
	return NULL;
}

struct rdg_port *rdg_port_lookup(struct rdg_net *rn, const struct rdg_addr *addr, u16 number)
{
	struct rdg_port *port;

	rcu_read_lock();
	port = rdg_port_find(rn, addr, number);
	if (port && !refcount_inc_not_zero(&port->ref))
		port = NULL;
	rcu_read_unlock();
	return port;
}

/*
 * Lock the first port at or after @id, which is moved to it. One that has not
 * retired cannot go while its lock is held.
 */
struct rdg_port *rdg_port_lock_next(struct rdg_net *rn, unsigned long *id)
{
	struct rdg_port *port;

	cond_resched();
	rcu_read_lock();
	for (; (port = xa_find(&rn->port_ids, id, ULONG_MAX, XA_PRESENT)); ++*id) {
		spin_lock_bh(&port->lock);
		__release(&port->lock);
		if (port->user)
			break;
		rdg_port_unlock(port);
	}
	rcu_read_unlock();
	return port;
}

static int rdg_port_claim(struct rdg_port *port, u16 number)
{
	struct rdg_net *rn = port->rn;
	int err = -EADDRINUSE;

	rcu_read_lock();
	spin_lock_bh(&rn->lock);
	if (!rdg_port_find(rn, &port->addr, number)) {
		port->number = number;
		err = rhltable_insert(&rn->ports, &port->hash, rdg_port_params) ? -ENOMEM : 0;
	}
	spin_unlock_bh(&rn->lock);
	rcu_read_unlock();
	return err;
}

/* The socket's lock keeps two binds apart. Number 0 picks a free one. */
int rdg_port_bind(struct rdg_port *port, const struct rdg_addr *addr, u16 number)
{
	u32 tries = number ? 1 : RDG_EPHEMERAL_COUNT;
	u32 next = get_random_u32();
	int err;

	port->addr = *addr;
	do {
		err = rdg_port_claim(port, number ?:
				     RDG_EPHEMERAL_FIRST + next++ % RDG_EPHEMERAL_COUNT);
		cond_resched();
	} while (err == -EADDRINUSE && --tries);

	/* Pairs with rdg_port_is_bound(). */
	smp_store_release(&port->bound, !err);
	return err;
}

/* The socket has finished with a datagram that it was given. */
void rdg_port_consume(struct rdg_port *port, struct sk_buff *skb)
{
	bool stalled;

	spin_lock_bh(&port->lock);
	port->rx_cost -= rdg_cost(skb->len);
	sk_mem_uncharge(port->sk, skb->truesize);
	stalled = !list_empty(&port->stalled) || port->feeds_stalled;
	spin_unlock_bh(&port->lock);

	consume_skb(skb);
	if (stalled)
		rdg_inflows_unstall(port);
}

void rdg_port_set_timeout(struct rdg_port *port, unsigned long timeout)
{
	spin_lock_bh(&port->lock);
	WRITE_ONCE(port->timeout, timeout);
	spin_unlock_bh(&port->lock);
	rdg_port_hurry(port);
}

/* The first half of a close: refuse input, and ask for the outstanding acks. */
void rdg_port_shut(struct rdg_port *port)
{
	spin_lock_bh(&port->lock);
	WRITE_ONCE(port->closing, true);
	spin_unlock_bh(&port->lock);
	rdg_regions_free(port);
	rdg_inflows_unstall(port);
	rdg_port_hurry(port);
}

/* Give up the number. The port has no socket, and nothing left to send. */
void rdg_port_retire(struct rdg_port *port)
{
	struct rdg_net *rn = port->rn;

	lockdep_assert_held(&port->lock);

	if (port->bound) {
		spin_lock(&rn->lock);
		rhltable_remove(&rn->ports, &port->hash, rdg_port_params);
		spin_unlock(&rn->lock);
	}
	xa_erase(&rn->port_ids, port->id);
	rdg_user_put(rn, port->user);
	port->user = NULL;
	if (port->orphan)
		rdg_uncount(rn, orphans);
	rdg_uncount(rn, sockets);
}

/*
 * The second half: the socket lets go, and the host takes over what is unsent.
 * Return: false if it has no room for that.
 */
bool rdg_port_release(struct rdg_port *port)
{
	struct rdg_net *rn = port->rn;
	bool within_limit = true;

	if (READ_ONCE(port->nr_pins))
		rdg_port_cancel_pinned(port);
	rdg_pins_wait(port);

	spin_lock_bh(&port->lock);
	port->sk = NULL;
	if (port->nr_dests) {
		port->orphan = true;
		port->orphan_until = jiffies + rdg_cfg_jiffies(rn, orphan_timeout);
		within_limit = rdg_user_add_orphan(rn, port->user, port->tx_cost);
		rdg_count(rn, orphans);
	} else {
		rdg_port_retire(port);
	}
	spin_unlock_bh(&port->lock);

	if (within_limit)
		rdg_port_hurry(port);
	else
		rdg_port_fail(port, RDG_FAIL_ORPHAN_LIMIT);
	rdg_port_put(port);
	return within_limit;
}

static void rdg_ports_put_own(struct rdg_net *rn)
{
	int i;

	for (i = 0; i < RDG_OWN_PORTS && rn->own[i]; i++) {
		rdg_pins_wait(rn->own[i]);
		rdg_port_put(rn->own[i]);
	}
}

int rdg_ports_init(struct rdg_net *rn)
{
	int i, err = -ENOMEM;

	xa_init_flags(&rn->port_ids, XA_FLAGS_ALLOC | XA_FLAGS_LOCK_BH);
	for (i = 0; i < RDG_OWN_PORTS; i++) {
		rn->own[i] = rdg_port_alloc(rn);
		if (!rn->own[i])
			goto put_own;
		rn->own[i]->timeout = i == RDG_OWN_ECHO ? RDG_ECHO_TIMEOUT : RDG_SERVICE_TIMEOUT;
	}

	err = rhltable_init(&rn->ports, &rdg_port_params);
	if (err)
		goto put_own;
	err = rdg_regions_init(rn);
	if (err)
		goto destroy_ports;
	return 0;

destroy_ports:
	rhltable_destroy(&rn->ports);
put_own:
	rdg_ports_put_own(rn);
	return err;
}

void rdg_ports_exit(struct rdg_net *rn)
{
	rdg_ports_put_own(rn);
	WARN_ON_ONCE(!xa_empty(&rn->port_ids) || !list_empty(&rn->users));
	rhashtable_destroy(&rn->regions);
	rhltable_destroy(&rn->ports);
}
