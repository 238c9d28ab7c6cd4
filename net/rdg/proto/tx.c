// SPDX-License-Identifier: GPL-2.0
/*
 * Deciding when to send a frame.
 *
 * An idle link sends at once. While frames are in flight datagrams gather, and
 * the next completion sends them together; no timer ever holds one back.
 */

#include "internal.h"

/*
 * With this many frames of data in flight, only a full frame may follow. A lone
 * reply must not wait for the completion of the last, which may come late.
 */
static u32 rdg_gather_depth(const struct rdg_link_state *ls)
{
	return ls->batching ? 1 : 2;
}

static bool rdg_frame_due(const struct rdg_peer *peer)
{
	const struct rdg_link_state *ls = &peer->ls;

	switch (peer->state) {
	case RDG_PEER_CONFIRMING:
		return ls->flags_due;
	case RDG_PEER_LEAVING:
		return ls->close_due;
	case RDG_PEER_UP:
	case RDG_PEER_CLOSING:
		break;
	default:
		return false;
	}

	if (rdg_data_ready(peer) &&
	    (ls->inflight_data < rdg_gather_depth(ls) || peer->tx.ready_cost >= ls->frame_size))
		return true;
	/* For fewer, a reply and such a frame would draw another, and two ends never rest. */
	if (ls->rx_owed >= 3 && ls->rx_owed >= ls->rx_credits)
		return true;
	if (rdg_handlers_are_due(peer) || peer->paths.offer_due)
		return true;
	return ls->flags_due || ls->close_due || (ls->ack_due && ls->ack_sent != peer->rx.next) ||
	       !list_empty(&peer->rx.refusals) || !list_empty(&peer->rx.grants);
}

/* Send whatever is due. The link may have ended when this returns. */
void rdg_peer_transmit(struct rdg_peer *peer)
{
	struct rdg_link_state *ls = &peer->ls;
	struct rdg_tx_frame *frame;
	enum rdg_reason reason;

	lockdep_assert_held(&peer->lock);

	if (rdg_peer_is_up(peer)) {
		reason = rdg_handlers_prepare(peer);
		if (reason)
			rdg_peer_link_end(peer, reason);
	}

	while (rdg_frame_due(peer)) {
		/* The last credit is kept for a frame that returns some. */
		if (ls->tx_credits <= !ls->rx_owed)
			return;
		frame = peer->link->ops->get_frame(peer->link);
		if (!frame)
			return;

		rdg_frame_build(peer, frame);
		ls->inflight_bytes += frame->len;
		ls->inflight_data += frame->has_data;
		rdg_count(peer->rn, tx_frames);
		if (!frame->has_data)
			rdg_count(peer->rn, tx_frames_control);
		else if (ls->tx_credits == 1)
			rdg_count(peer->rn, tx_link_stalls);

		reason = rdg_link_send(peer->link, frame);
		if (reason)
			rdg_peer_link_end(peer, reason);
	}
}

void rdg_peer_push(struct rdg_peer *peer, bool more)
{
	if (more)
		peer->ls.batching = true;
	if (peer->link)
		rdg_peer_transmit(peer);
	else
		rdg_peer_wake_at(peer, peer->attempts.next_at);
}

void rdg_on_link_sent(struct rdg_link *link, u32 len, bool has_data)
{
	struct rdg_peer *peer = link->peer;

	spin_lock_bh(&peer->lock);
	if (peer->link == link) {
		peer->ls.inflight_bytes -= len;
		peer->ls.inflight_data -= has_data;
		rdg_peer_transmit(peer);
	}
	spin_unlock_bh(&peer->lock);
}

/* Follows each frame that comes in, and sends whatever that frame called for. */
void rdg_on_link_posted(struct rdg_link *link, unsigned int buffers)
{
	struct rdg_peer *peer = link->peer;

	spin_lock_bh(&peer->lock);
	if (peer->link == link) {
		peer->ls.rx_owed += buffers;
		rdg_peer_transmit(peer);
	}
	spin_unlock_bh(&peer->lock);
}

/* It is not moved for each ack that a frame takes along, so it may be early. */
void rdg_peer_ack_timer(struct timer_list *timer)
{
	struct rdg_peer *peer = container_of(timer, struct rdg_peer, rx.ack_timer);

	spin_lock(&peer->lock);
	if (peer->link && peer->ls.ack_owed) {
		if (time_is_after_jiffies(peer->ls.ack_at))
			mod_timer(timer, peer->ls.ack_at);
		else
			peer->ls.ack_due = true;
		rdg_peer_transmit(peer);
	}
	spin_unlock(&peer->lock);
}
