// SPDX-License-Identifier: GPL-2.0
/*
 * Memory that a program has offered to peers. A region is only pinned pages and
 * a random cookie: no device knows of it until a peer takes a lease on a part.
 */

#include <linux/random.h>
#include <linux/rhashtable.h>

#include "proto/peer.h"

#define RDG_REGIONS_MAX		65536

static const struct rhashtable_params rdg_region_params = {
	.head_offset		= offsetof(struct rdg_region, hash),
	.key_offset		= offsetof(struct rdg_region, cookie),
	.key_len		= sizeof_field(struct rdg_region, cookie),
	.automatic_shrinking	= true,
};

int rdg_regions_init(struct rdg_net *rn)
{
	return rhashtable_init(&rn->regions, &rdg_region_params);
}

static int rdg_region_publish(struct rdg_region *region, u64 *cookie)
{
	struct rdg_endpoint *ep = region->ep;
	int err = -ENOBUFS;

	spin_lock_bh(&ep->lock);
	while (ep->nr_regions < RDG_REGIONS_MAX) {
		region->cookie = get_random_u64() ?: 1;
		err = rhashtable_lookup_insert_fast(&ep->rn->regions, &region->hash,
						    rdg_region_params);
		if (err != -EEXIST)
			break;
	}
	if (!err) {
		list_add_tail(&region->node, &ep->regions);
		ep->nr_regions++;
		rdg_count(ep->rn, regions);
		*cookie = region->cookie;
	}
	spin_unlock_bh(&ep->lock);
	return !err || err == -ENOBUFS ? err : -ENOMEM;
}

/* On success the region has the caller's reference to @pin. */
int rdg_region_add(struct rdg_pin *pin, u32 flags, const struct rdg_addr *peer, u64 *cookie)
{
	struct rdg_region *region = kmalloc(sizeof(*region), GFP_KERNEL_ACCOUNT);
	int err;

	if (!region)
		return -ENOMEM;
	*region = (struct rdg_region) {
		.ep = pin->ep, .pin = pin, .peer = *peer, .flags = flags,
	};
	err = rdg_region_publish(region, cookie);
	if (err)
		kfree(region);
	return err;
}

/* Return: 0, -ENOBUFS, or an error of rdg_pin_create(). */
int rdg_region_create(struct rdg_endpoint *ep, const struct rds_iovec *vec, u32 flags,
		      const struct rdg_addr *peer, u64 *cookie)
{
	struct rdg_pin *pin = rdg_pin_create(ep, vec, 1, flags & (RDG_MR_WRITE | RDG_MR_ATOMIC));
	int err;

	if (IS_ERR(pin))
		return PTR_ERR(pin);
	err = rdg_region_add(pin, flags, peer, cookie);
	if (err)
		rdg_pin_destroy(pin);
	return err;
}

/* Return: the live region, with its port locked; or NULL. */
static struct rdg_region *rdg_region_lock(struct rdg_net *rn, u64 cookie)
{
	struct rdg_region *region;

	rcu_read_lock();
	region = rhashtable_lookup(&rn->regions, &cookie, rdg_region_params);
	if (region) {
		spin_lock_bh(&region->ep->lock);
		__release(&region->ep->lock);
		if (!region->pin) {
			rdg_endpoint_unlock(region->ep);
			region = NULL;
		}
	}
	rcu_read_unlock();
	return region;
}

/* No lease is granted after this. Return: the region's reference to its pin. */
static struct rdg_pin *rdg_region_remove(struct rdg_region *region)
{
	struct rdg_endpoint *ep = region->ep;
	struct rdg_pin *pin = region->pin;

	lockdep_assert_held(&ep->lock);

	rhashtable_remove_fast(&ep->rn->regions, &region->hash, rdg_region_params);
	list_del(&region->node);
	ep->nr_regions--;
	rdg_uncount(ep->rn, regions);
	region->pin = NULL;
	kfree_rcu(region, rcu);
	return pin;
}

bool rdg_region_exists(struct rdg_endpoint *ep, u64 cookie)
{
	struct rdg_region *region = rdg_region_lock(ep->rn, cookie);
	bool ours = region && region->ep == ep;

	if (region)
		rdg_endpoint_unlock(region->ep);
	return ours;
}

/* Remove a region of @ep's. Return: its reference to its pin, or NULL. */
struct rdg_pin *rdg_region_take(struct rdg_endpoint *ep, u64 cookie)
{
	struct rdg_region *region = rdg_region_lock(ep->rn, cookie);
	struct rdg_endpoint *owner;
	struct rdg_pin *pin;

	if (!region)
		return NULL;
	owner = region->ep;
	pin = owner == ep ? rdg_region_remove(region) : NULL;
	rdg_endpoint_unlock(owner);
	return pin;
}

/* When this returns 0, no peer can reach the memory. */
int rdg_region_free(struct rdg_endpoint *ep, u64 cookie)
{
	struct rdg_pin *pin = rdg_region_take(ep, cookie);

	if (!pin)
		return -EINVAL;
	rdg_pin_destroy(pin);
	return 0;
}

/* For close, which then waits for all the pins at once. */
void rdg_regions_free(struct rdg_endpoint *ep)
{
	struct rdg_region *region;
	struct rdg_pin *pin;

	for (;;) {
		spin_lock_bh(&ep->lock);
		region = list_first_entry_or_null(&ep->regions, struct rdg_region, node);
		pin = region ? rdg_region_remove(region) : NULL;
		spin_unlock_bh(&ep->lock);
		if (!pin)
			return;
		rdg_pin_put(pin);
		cond_resched();
	}
}

static bool rdg_region_serves(const struct rdg_region *region, const struct rdg_peer *peer)
{
	return ipv6_addr_any(&region->peer.ip) || !rdg_addr_cmp(&region->peer, &peer->key.remote);
}

/* The whole rest of the operation must fit, so that a bad one touches nothing. */
static bool rdg_region_allows(const struct rdg_region *region, const struct rdg_lease_req *req)
{
	const struct rdg_span *span = region->pin->spans;

	return region->flags & req->access && (!region->claimed || region->claim == req->op) &&
	       req->offset <= span->len && req->rest <= span->len - req->offset &&
	       (req->access != RDG_ACCESS_ATOMIC ||
		IS_ALIGNED(span->offset + req->offset, sizeof(u64)));
}

/* Return: a reference to the region's pin, if @peer may have what it asks for. */
struct rdg_pin *rdg_region_lease(struct rdg_peer *peer, const struct rdg_lease_req *req)
{
	struct rdg_region *region = rdg_region_lock(peer->rn, req->cookie);
	struct rdg_pin *pin = NULL;

	if (!region)
		return NULL;
	if (rdg_region_serves(region, peer) && rdg_region_allows(region, req)) {
		region->claimed = region->flags & RDG_MR_USE_ONCE;
		region->claim = req->op;
		pin = region->pin;
		refcount_inc(&pin->ref);
	}
	rdg_endpoint_unlock(region->ep);
	return pin;
}

/* An operation's record has come, so it will never be replayed. */
void rdg_region_used(struct rdg_peer *peer, u64 cookie)
{
	struct rdg_region *region = rdg_region_lock(peer->rn, cookie);
	struct rdg_pin *pin = NULL;
	struct rdg_endpoint *ep;

	if (!region)
		return;
	ep = region->ep;
	if (region->claimed && rdg_region_serves(region, peer))
		pin = rdg_region_remove(region);
	rdg_endpoint_unlock(ep);
	if (pin)
		rdg_pin_put(pin);
}
