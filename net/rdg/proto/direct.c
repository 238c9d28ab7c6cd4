// SPDX-License-Identifier: GPL-2.0
/*
 * Direct delivery, from an address to itself. Both ends of such a peer are here, so a datagram
 * whose flow is idle and has credit needs no msg, frame or ack. It spends that credit and is
 * handed up as any other is, and so the same bounds hold. All other cases use the link.
 */

#include "internal.h"

/* Could a datagram of this cost begin at once, with nothing of the flow's ahead of it? */
static bool rdg_tx_flow_is_clear(const struct rdg_tx_flow *flow, u32 cost)
{
	return !flow->nr_msgs && !flow->queue && !flow->refused && !rdg_is_numbered(&flow->end) &&
	       xa_empty(&flow->pauses) && flow->used < flow->limit &&
	       flow->used + cost <= flow->limit + RDG_FLOW_OVERDRAFT;
}

/* A withdrawn datagram's ABORT or RESERVE may still be in a frame. */
static bool rdg_rx_flow_is_clear(const struct rdg_rx_flow *rx, const struct rdg_tx_flow *tx)
{
	return !rx->partial && !rx->reservation.len && rx->used == tx->used;
}

/* A sender that took no notice of a PAUSE on its way could overfill a worker. */
static bool rdg_mirror_is_quiet(const struct rdg_peer *mirror)
{
	return !mirror->has_handlers ||
	       (!mirror->ls.inflight_bytes && !rdg_handlers_are_due(mirror));
}

static void rdg_direct_count(struct rdg_peer *peer, struct rdg_peer *mirror, u32 len)
{
	struct rdg_net *rn = peer->rn;

	rdg_peer_touch(peer);
	rdg_peer_touch(mirror);
	peer->stats.tx_datagrams++;
	peer->stats.tx_bytes += len;
	mirror->stats.rx_datagrams++;
	mirror->stats.rx_bytes += len;
	rdg_count(rn, tx_datagrams);
	rdg_count(rn, tx_delivered);
	rdg_count(rn, tx_direct);
	rdg_count(rn, rx_datagrams);
	rdg_count_add(rn, tx_bytes, len);
	rdg_count_add(rn, rx_bytes, len);
}

/* Both peers are locked. This takes @skb over, and returns whether it was delivered. */
static bool rdg_direct_deliver(struct rdg_tx_flow *tx, struct rdg_rx_flow *rx, u16 sport,
			       struct sk_buff *skb)
{
	u32 len = skb->len;

	rx->used += rdg_cost(len);
	rx->sport = sport;
	rx->flags = 0;
	if (rdg_upper->deliver(rx, skb)) {
		/* It goes over the link instead, where a refusal leads to a report. */
		rx->used = tx->used;
		return false;
	}

	tx->used = rx->used;
	tx->limit = rx->limit;
	tx->last_used = jiffies;
	list_del_init(&rx->grant_node);
	rdg_direct_count(tx->peer, rx->peer, len);
	return true;
}

/**
 * rdg_peer_send_direct() - try to deliver a datagram without the link
 * @peer: a peer from an address to itself
 * @sport: the sender's port, from which no earlier datagram to that address is unsettled
 * @dport: the receiver's port, which is not 0
 * @skb: the datagram, which this takes over
 *
 * The link may have ended when this returns.
 *
 * Context: The caller holds the peer's lock, and no lock that nests inside that.
 * Return: Whether it was delivered. If not, nothing has happened, and it must be sent as a msg.
 */
bool rdg_peer_send_direct(struct rdg_peer *peer, u16 sport, u16 dport, struct sk_buff *skb)
{
	struct rdg_tx_flow *tx = xa_load(&peer->tx.flows, dport);
	struct rdg_rx_flow *rx = NULL;
	struct rdg_peer *mirror;
	bool delivered = false;

	lockdep_assert_held(&peer->lock);

	if (peer->state != RDG_PEER_UP || !peer->link->other_end || !tx ||
	    !rdg_tx_flow_is_clear(tx, rdg_cost(skb->len))) {
		consume_skb(skb);
		return false;
	}

	/* The two ends are released together, so while ours is open the other keeps its peer. */
	mirror = peer->link->other_end->peer;
	spin_lock_nested(&mirror->lock, SINGLE_DEPTH_NESTING);
	if (mirror->link == peer->link->other_end && mirror->state == RDG_PEER_UP &&
	    rdg_mirror_is_quiet(mirror))
		rx = rdg_rx_flow_find(mirror, dport);
	if (rx && rdg_rx_flow_is_clear(rx, tx)) {
		delivered = rdg_direct_deliver(tx, rx, sport, skb);
		/* Only a refusal or a worker's pause can have left anything to send. */
		if (unlikely(!delivered || mirror->has_handlers))
			rdg_peer_transmit(mirror);
	} else {
		consume_skb(skb);
	}
	spin_unlock(&mirror->lock);
	return delivered;
}
