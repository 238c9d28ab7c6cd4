// SPDX-License-Identifier: GPL-2.0
/*
 * Sharing the table of peers out. Each peer counts, for as long as it lasts, against the quota of
 * the user or the remote node that first wanted it. A user's quota spans all namespaces.
 *
 * Lanes may take only half of a quota, so that its holder can still reach new nodes. Half of what
 * one holder must leave is kept for those who have little.
 */

#include "internal.h"
#include "mem/user.h"

/* Anyone may have so many peers, however small the table is. */
#define RDG_QUOTA_MIN	16U

struct rdg_quota {
	struct rb_node		node;
	struct rdg_payer	payer;		/* its user is referenced */
	const struct rdg_net	*rn;		/* of a remote node; otherwise NULL */
	unsigned int		peers;
	unsigned int		lanes;		/* those of them that are not ordinary ones */
	struct list_head	dormant[2];	/* the second has the lanes */
};

/* Protects the quotas, and every list of dormant peers. */
static DEFINE_SPINLOCK(rdg_quotas_lock);
static struct rb_root rdg_quotas = RB_ROOT;

static int rdg_quota_order(struct rb_node *node, const struct rb_node *other)
{
	const struct rdg_quota *a = rb_entry(node, struct rdg_quota, node);
	const struct rdg_quota *b = rb_entry(other, struct rdg_quota, node);

	return memcmp(&a->payer, &b->payer, sizeof(a->payer)) ?: (a->rn > b->rn) - (a->rn < b->rn);
}

static unsigned int rdg_quota_limit(const struct rdg_net *rn, unsigned int divisor)
{
	unsigned int table = rdg_cfg(rn, max_peers), percent = rdg_cfg(rn, max_peer_share);

	if (percent == 100 || table <= RDG_QUOTA_MIN)
		return UINT_MAX;
	return max(table * percent / 100 / divisor, RDG_QUOTA_MIN);
}

/* Returns the dormant peers that may make way for @peer in its quota, or NULL if it fits. */
static struct list_head *rdg_quota_excess(const struct rdg_peer *peer)
{
	struct rdg_quota *quota = peer->place.quota;

	lockdep_assert_held(&rdg_quotas_lock);

	if (quota && rdg_peer_is_lane(peer) && quota->lanes > rdg_quota_limit(peer->rn, 2))
		return &quota->dormant[1];
	if (quota && quota->peers > rdg_quota_limit(peer->rn, 1))
		return &quota->dormant[!list_empty(&quota->dormant[1])];
	return NULL;
}

/* Returns how many peers the table may have, with this new one. */
static unsigned int rdg_quota_table_limit(const struct rdg_peer *peer)
{
	unsigned int table = rdg_cfg(peer->rn, max_peers);
	unsigned int kept = (table - min(table, rdg_quota_limit(peer->rn, 1))) / 2;
	const struct rdg_quota *quota = peer->place.quota;

	lockdep_assert_held(&rdg_quotas_lock);

	if (!quota)
		return table;
	/* A remote node names itself, and so could seem to have little on each of its lanes. */
	return quota->peers > kept || (quota->rn && rdg_peer_is_lane(peer)) ? table - kept : table;
}

static void rdg_quota_count(struct rdg_peer *peer, int change)
{
	struct rdg_place *place = &peer->place;

	place->quota->peers += change * place->weight;
	if (rdg_peer_is_lane(peer))
		place->quota->lanes += change * place->weight;
}

static void rdg_place_unlist(struct rdg_place *place)
{
	list_del_init(&place->in_table);
	list_del_init(&place->in_quota);
}

static int rdg_quota_join(struct rdg_peer *peer, struct rdg_payer payer)
{
	struct rdg_quota *old, *quota = kzalloc(sizeof(*quota), GFP_KERNEL);

	if (!quota)
		return -ENOMEM;
	quota->payer = payer;
	quota->rn = payer.user ? NULL : peer->rn;
	INIT_LIST_HEAD(&quota->dormant[0]);
	INIT_LIST_HEAD(&quota->dormant[1]);

	spin_lock_bh(&rdg_quotas_lock);
	old = rb_entry_safe(rb_find_add(&quota->node, &rdg_quotas, rdg_quota_order),
			    struct rdg_quota, node);
	if (!old && payer.user)
		rdg_user_get(payer.user);
	peer->place.quota = old ? old : quota;
	/* A local peer also pays for the one at its other end. */
	peer->place.weight = peer->local ? 2 : 1;
	rdg_quota_count(peer, 1);
	spin_unlock_bh(&rdg_quotas_lock);
	if (old)
		kfree(quota);
	return 0;
}

/* Returns a reference to a dormant peer that stands in the way of @peer, or NULL. */
static struct rdg_peer *rdg_quota_take_victim(struct rdg_peer *peer, bool *room)
{
	struct rdg_peer_table *table = peer->rn->peers;
	struct rdg_peer *victim = NULL;
	struct list_head *excess;

	*room = false;
	spin_lock_bh(&rdg_quotas_lock);
	excess = rdg_quota_excess(peer);
	if (excess)
		victim = list_first_entry_or_null(excess, struct rdg_peer, place.in_quota);
	else if (READ_ONCE(table->count) >= rdg_quota_table_limit(peer))
		victim = list_first_entry_or_null(&table->dormant, struct rdg_peer, place.in_table);
	else
		*room = true;
	if (victim) {
		rdg_place_unlist(&victim->place);
		rdg_peer_get(victim);
	}
	spin_unlock_bh(&rdg_quotas_lock);
	return victim;
}

/*
 * Find a place for a new peer, if need be by forgetting those that are kept only for their epoch.
 * This may sleep. Returns 0, -ENOBUFS or -ENOMEM, and in each case rdg_quota_leave() undoes it.
 */
int rdg_quota_enter(struct rdg_peer *peer, struct rdg_payer payer)
{
	struct rdg_peer *victim;
	bool room;

	if ((payer.user || payer.node) && rdg_quota_join(peer, payer))
		return -ENOMEM;

	while ((victim = rdg_quota_take_victim(peer, &room))) {
		rdg_peer_lock(victim);
		if (!victim->dead && rdg_peer_is_dormant(victim)) {
			rdg_count(victim->rn, peers_evicted);
			rdg_peer_unlink(victim);
		}
		rdg_peer_unlock(victim);
		rdg_peer_put(victim);
		cond_resched();
	}
	return room ? 0 : -ENOBUFS;
}

void rdg_quota_leave(struct rdg_peer *peer)
{
	struct rdg_quota *quota = peer->place.quota;

	spin_lock_bh(&rdg_quotas_lock);
	rdg_place_unlist(&peer->place);
	if (quota)
		rdg_quota_count(peer, -1);
	if (quota && !quota->peers)
		rb_erase(&quota->node, &rdg_quotas);
	else
		quota = NULL;
	peer->place.quota = NULL;
	spin_unlock_bh(&rdg_quotas_lock);

	if (quota)
		rdg_user_put(quota->payer.user);
	kfree(quota);
}

/* The peer is dormant. It stays listed if it wakes, and is passed over then. */
void rdg_quota_offer(struct rdg_peer *peer)
{
	struct rdg_place *place = &peer->place;

	lockdep_assert_held(&peer->lock);

	spin_lock(&rdg_quotas_lock);
	if (list_empty(&place->in_table)) {
		list_add_tail(&place->in_table, &peer->rn->peers->dormant);
		if (place->quota)
			list_add_tail(&place->in_quota,
				      &place->quota->dormant[rdg_peer_is_lane(peer)]);
	}
	spin_unlock(&rdg_quotas_lock);
}

/* Returns who pays for a peer that is locked. A user comes with a reference. */
struct rdg_payer rdg_quota_payer(const struct rdg_peer *peer)
{
	struct rdg_payer payer = {};

	lockdep_assert_held(&peer->lock);

	if (peer->place.quota)
		payer = peer->place.quota->payer;
	if (payer.user)
		rdg_user_get(payer.user);
	return payer;
}
