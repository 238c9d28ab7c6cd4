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
	if (first) {
		count = min_t(u32, READ_ONCE(first->queues), rdg_cfg(rn, queues));
		/* It must not close as idle. This is rare, as every queue reads its cache line. */
		if (jiffies - READ_ONCE(first->queue_used) > HZ / 10)
			WRITE_ONCE(first->queue_used, jiffies);
	}
	rcu_read_unlock();
	return reciprocal_scale(jhash_2words(min(sport, dport), max(sport, dport), 0), count);
}

/*
 * Is the other end now a node that knows no queues? It would take our request for one of
 * queue 0, and answer for ever that it has that link already.
 */
bool rdg_queue_is_unknown(const struct rdg_peer *peer)
{
	struct rdg_peer_key key = peer->key;
	struct rdg_peer *first;
	bool unknown;

	if (!key.queue)
		return false;
	key.queue = 0;
	rcu_read_lock();
	first = rdg_peer_find(peer->rn, &key);
	unknown = first && READ_ONCE(first->state) == RDG_PEER_UP && !READ_ONCE(first->queues);
	rcu_read_unlock();
	return unknown;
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
