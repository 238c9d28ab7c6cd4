// SPDX-License-Identifier: GPL-2.0
/*
 * Several queues between two addresses, so that one lock and one completion queue are not the
 * limit. Each is a peer of its own, like a lane, and so has its own link, numbers and failover.
 *
 * Queue 0 is the ordinary lane. Its hellos tell how many queues both ends want, and it alone tells
 * sockets of the node's fate. What cannot have another queue falls back to it; see lane.c.
 */

#include <linux/jhash.h>

#include "internal.h"

/**
 * rdg_queue_choose() - find the queue for a pair of sockets
 * @rn: the namespace
 * @key: the key of an ordinary lane
 * @sport: the local port
 * @dport: the remote port
 *
 * Both directions take the same queue, so that an answer carries the ack of its request.
 *
 * Context: Any context but hardirq.
 * Return: The queue, which is 0 until that has had a link.
 */
u8 rdg_queue_choose(struct rdg_net *rn, const struct rdg_peer_key *key, u16 sport, u16 dport)
{
	struct rdg_peer *first;
	u32 count = 0;

	rcu_read_lock();
	first = rdg_peer_find(rn, key);
	if (first)
		count = min_t(u32, READ_ONCE(first->queues), rdg_cfg(rn, queues));
	rcu_read_unlock();
	return reciprocal_scale(jhash_2words(min(sport, dport), max(sport, dport), 0), count);
}

/**
 * rdg_queue_claim() - ask whether sockets may use a queue, and have it connect if not
 * @peer: the queue's peer
 *
 * A new queue may be out of reach while queue 0 works, as after a failover. So sockets do not
 * wait for one, but stay on queue 0 until it has an epoch.
 *
 * Context: The caller holds the peer's lock.
 * Return: Whether they may.
 */
bool rdg_queue_claim(struct rdg_peer *peer)
{
	if (peer->epoch)
		return true;
	if (!peer->link && !rdg_lane_is_refused(peer)) {
		peer->attempts.reconnect = true;
		rdg_peer_touch(peer);
		rdg_peer_wake_at(peer, peer->attempts.next_at);
	}
	return false;
}

/* Returns queue 0 beside another queue, if that is up. The caller holds RCU. */
static struct rdg_peer *rdg_queue_first(const struct rdg_peer *peer)
{
	struct rdg_peer_key key = rdg_key_fallback(peer->key);
	struct rdg_peer *first = peer->key.queue ? rdg_peer_find(peer->rn, &key) : NULL;

	/* Pairs with the release in rdg_peer_set_state(), so that we see what the link agreed. */
	return first && smp_load_acquire(&first->state) == RDG_PEER_UP ? first : NULL;
}

/* The queue was in use at @when. Queue 0 speaks for it to sockets, so must not close as idle. */
void rdg_queue_note_use(const struct rdg_peer *peer, unsigned long when)
{
	struct rdg_peer *first;

	rcu_read_lock();
	first = rdg_queue_first(peer);
	if (first && time_after(when, READ_ONCE(first->queue_used)))
		WRITE_ONCE(first->queue_used, when);
	rcu_read_unlock();
}

/* Learn from queue 0 before an attempt. Returns whether that is worth making. */
bool rdg_queue_prepare(struct rdg_peer *peer)
{
	bool unknown, restarted;
	struct rdg_peer *first;

	rcu_read_lock();
	first = rdg_queue_first(peer);
	/* A node that knows no queues would answer for ever that it has our link already. */
	unknown = first && !READ_ONCE(first->queues);
	restarted = first && READ_ONCE(first->up_stamp) > peer->up_stamp &&
		    READ_ONCE(first->node) != peer->node;
	rcu_read_unlock();

	/* With an epoch that nobody shares, the queue could never fall back. */
	if (restarted && peer->epoch)
		rdg_peer_end_epoch(peer);
	return !unknown;
}

/* May a request begin or resume the queue in @key? One that exists outlasts a lower setting. */
bool rdg_queue_is_allowed(struct rdg_net *rn, const struct rdg_peer_key *key)
{
	if (!key->queue)
		return true;
	if (key->tos || key->transport)
		return false;
	return key->queue < rdg_cfg(rn, queues) || rdg_peer_exists(rn, key);
}
