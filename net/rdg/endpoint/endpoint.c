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

static const struct rhashtable_params rdg_endpoint_params = {
	.head_offset		= offsetof(struct rdg_endpoint, hash),
	.key_offset		= offsetof(struct rdg_endpoint, port),
	.key_len		= sizeof_field(struct rdg_endpoint, port),
	.automatic_shrinking	= true,
};

static struct rdg_endpoint *rdg_endpoint_alloc(struct rdg_net *rn)
{
	struct rdg_endpoint *ep = kzalloc(sizeof(*ep), GFP_KERNEL_ACCOUNT);

	if (!ep)
		return NULL;
	ep->rn = rn;
	refcount_set(&ep->ref, 1);
	spin_lock_init(&ep->lock);
	INIT_LIST_HEAD(&ep->refusing);
	INIT_LIST_HEAD(&ep->stalled);
	INIT_LIST_HEAD(&ep->memberships);
	INIT_LIST_HEAD(&ep->streams);
	return ep;
}

struct rdg_endpoint *rdg_kernel_endpoint_create(struct rdg_net *rn)
{
	struct rdg_endpoint *ep = rdg_endpoint_alloc(rn);

	if (ep)
		ep->timeout = RDG_SERVICE_TIMEOUT;
	return ep;
}

void rdg_endpoint_put(struct rdg_endpoint *ep)
{
	if (refcount_dec_and_test(&ep->ref))
		kfree_rcu(ep, rcu);
}

/* @result is set before a dump can find the port, and through it the socket. */
int rdg_endpoint_create(struct rdg_net *rn, struct sock *sk, kuid_t uid, struct rdg_endpoint **result)
{
	struct rdg_endpoint *ep = rdg_endpoint_alloc(rn);

	if (!ep)
		return -ENOMEM;
	*result = ep;
	ep->sk = sk;
	ep->user = rdg_user_get(rn, uid);
	if (!ep->user)
		goto free;
	if (xa_alloc_cyclic_bh(&rn->endpoint_ids, &ep->id, ep, xa_limit_31b,
			       &rn->next_endpoint_id, GFP_KERNEL) < 0)
		goto put_user;
	rdg_count(rn, sockets);
	return 0;

put_user:
	rdg_user_put(rn, ep->user);
free:
	kfree(ep);
	return -ENOMEM;
}

/* The port whose binding overlaps @addr. Under RCU. */
static struct rdg_endpoint *rdg_endpoint_find(struct rdg_net *rn, const struct rdg_addr *addr,
				      u16 port)
{
	struct rhlist_head *list = rhltable_lookup(&rn->endpoints, &port, rdg_endpoint_params);
	struct rhlist_head *pos;
	struct rdg_endpoint *ep;

	rhl_for_each_entry_rcu(ep, pos, list, hash)
		if (rdg_addr_covers(&ep->addr, addr) || rdg_addr_covers(addr, &ep->addr))
			return ep;
	return NULL;
}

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

/*
 * Lock the first port at or after @id, which is moved to it. One that has not
 * retired cannot go while its lock is held.
 */
struct rdg_endpoint *rdg_endpoint_lock_next(struct rdg_net *rn, unsigned long *id)
{
	struct rdg_endpoint *ep;

	cond_resched();
	rcu_read_lock();
	for (; (ep = xa_find(&rn->endpoint_ids, id, ULONG_MAX, XA_PRESENT)); ++*id) {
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
	spin_lock_bh(&rn->lock);
	if (!rdg_endpoint_find(rn, &ep->addr, port)) {
		ep->port = port;
		err = rhltable_insert(&rn->endpoints, &ep->hash, rdg_endpoint_params) ? -ENOMEM : 0;
	}
	spin_unlock_bh(&rn->lock);
	rcu_read_unlock();
	return err;
}

/* The socket's lock keeps two binds apart. Number 0 picks a free one. */
int rdg_endpoint_bind(struct rdg_endpoint *ep, const struct rdg_addr *addr, u16 port)
{
	u32 tries = port ? 1 : RDG_EPHEMERAL_COUNT;
	u32 next = get_random_u32();
	int err;

	ep->addr = *addr;
	do {
		err = rdg_endpoint_claim(ep, port ?:
				     RDG_EPHEMERAL_FIRST + next++ % RDG_EPHEMERAL_COUNT);
		cond_resched();
	} while (err == -EADDRINUSE && --tries);

	/* Pairs with rdg_endpoint_is_bound(). */
	smp_store_release(&ep->bound, !err);
	return err;
}

/* The socket has finished with a datagram that it was given. */
void rdg_endpoint_consume(struct rdg_endpoint *ep, struct sk_buff *skb)
{
	bool stalled;

	spin_lock_bh(&ep->lock);
	ep->rx_cost -= rdg_cost(skb->len);
	sk_mem_uncharge(ep->sk, skb->truesize);
	stalled = !list_empty(&ep->stalled) || ep->feeds_stalled;
	spin_unlock_bh(&ep->lock);

	consume_skb(skb);
	if (stalled)
		rdg_rx_flows_unstall(ep);
}

void rdg_endpoint_set_timeout(struct rdg_endpoint *ep, unsigned long timeout)
{
	spin_lock_bh(&ep->lock);
	WRITE_ONCE(ep->timeout, timeout);
	spin_unlock_bh(&ep->lock);
	rdg_endpoint_request_acks(ep);
}

/* The first half of a close: refuse input, and ask for the outstanding acks. */
void rdg_endpoint_shut(struct rdg_endpoint *ep)
{
	spin_lock_bh(&ep->lock);
	WRITE_ONCE(ep->closing, true);
	spin_unlock_bh(&ep->lock);
	rdg_rx_flows_unstall(ep);
	rdg_endpoint_request_acks(ep);
}

/* Give up the number. The port has no socket, and nothing left to send. */
void rdg_endpoint_retire(struct rdg_endpoint *ep)
{
	struct rdg_net *rn = ep->rn;

	lockdep_assert_held(&ep->lock);

	if (ep->bound) {
		spin_lock(&rn->lock);
		rhltable_remove(&rn->endpoints, &ep->hash, rdg_endpoint_params);
		spin_unlock(&rn->lock);
	}
	xa_erase(&rn->endpoint_ids, ep->id);
	rdg_user_put(rn, ep->user);
	ep->user = NULL;
	if (ep->orphan)
		rdg_uncount(rn, orphans);
	rdg_uncount(rn, sockets);
}

/*
 * The second half: the socket lets go, and the host takes over what is unsent.
 * Return: false if it has no room for that.
 */
bool rdg_endpoint_release(struct rdg_endpoint *ep)
{
	struct rdg_net *rn = ep->rn;
	bool within_limit = true;

	spin_lock_bh(&ep->lock);
	ep->sk = NULL;
	if (ep->nr_dests) {
		ep->orphan = true;
		ep->orphan_until = jiffies + rdg_cfg_jiffies(rn, orphan_timeout);
		within_limit = rdg_user_add_orphan(rn, ep->user, ep->tx_cost);
		rdg_count(rn, orphans);
	} else {
		rdg_endpoint_retire(ep);
	}
	spin_unlock_bh(&ep->lock);

	if (within_limit)
		rdg_endpoint_request_acks(ep);
	else
		rdg_endpoint_fail(ep, RDG_FAIL_ORPHAN_LIMIT);
	rdg_endpoint_put(ep);
	return within_limit;
}

static void rdg_endpoints_put_own(struct rdg_net *rn)
{
	int i;

	for (i = 0; i < RDG_OWN_ENDPOINTS && rn->own[i]; i++)
		rdg_endpoint_put(rn->own[i]);
}

int rdg_endpoints_init(struct rdg_net *rn)
{
	int i, err = -ENOMEM;

	xa_init_flags(&rn->endpoint_ids, XA_FLAGS_ALLOC | XA_FLAGS_LOCK_BH);
	for (i = 0; i < RDG_OWN_ENDPOINTS; i++) {
		rn->own[i] = rdg_endpoint_alloc(rn);
		if (!rn->own[i])
			goto put_own;
		rn->own[i]->timeout = i == RDG_OWN_ECHO ? RDG_ECHO_TIMEOUT : RDG_SERVICE_TIMEOUT;
	}

	err = rhltable_init(&rn->endpoints, &rdg_endpoint_params);
	if (err)
		goto put_own;
	return 0;

put_own:
	rdg_endpoints_put_own(rn);
	return err;
}

void rdg_endpoints_exit(struct rdg_net *rn)
{
	rdg_endpoints_put_own(rn);
	WARN_ON_ONCE(!xa_empty(&rn->endpoint_ids) || !list_empty(&rn->users));
	rhltable_destroy(&rn->endpoints);
}
