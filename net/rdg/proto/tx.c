// SPDX-License-Identifier: GPL-2.0
/*
 * Deciding when to send a frame.
 *
 * An idle link sends at once. While it is busy, datagrams gather until they fill a frame,
 * or until the next completion sends them together. No timer here holds a datagram back.
 */

#include "internal.h"

/*
 * A frame that only returns credits costs the other end a credit to return in turn. With
 * fewer than this, such frames and their replies would keep causing one another.
 */
#define RDG_CREDIT_BATCH	3

static bool rdg_data_is_due(const struct rdg_peer *peer)
{
	return !rdg_peer_is_gathering(peer) && rdg_data_ready(peer);
}

static bool rdg_credits_are_due(const struct rdg_link_state *ls)
{
	return ls->rx_owed >= RDG_CREDIT_BATCH && ls->rx_owed >= ls->rx_credits;
}

static bool rdg_ack_is_due(const struct rdg_peer *peer)
{
	return peer->ls.ack_due && peer->ls.ack_sent != peer->rx.next;
}

static bool rdg_control_is_due(const struct rdg_peer *peer)
{
	return peer->ls.flags_due || peer->ls.close_due || peer->alternate.offer_due ||
	       peer->failover.record_due || !list_empty(&peer->rx.refusals) ||
	       !list_empty(&peer->rx.grants);
}

static bool rdg_frame_is_due(const struct rdg_peer *peer)
{
	switch (peer->state) {
	case RDG_PEER_CONFIRMING:
		return peer->ls.flags_due;
	case RDG_PEER_LEAVING:
		return peer->ls.close_due;
	case RDG_PEER_UP:
	case RDG_PEER_CLOSING:
		return rdg_data_is_due(peer) || rdg_credits_are_due(&peer->ls) ||
		       rdg_ack_is_due(peer) || rdg_control_is_due(peer) ||
		       (peer->has_handlers && rdg_handlers_are_due(peer));
	default:
		return false;
	}
}

/* The last credit is kept for a frame that returns some, or both ends could run out for good. */
static bool rdg_has_link_credit(const struct rdg_link_state *ls)
{
	return ls->tx_credits > 1 || (ls->tx_credits && ls->rx_owed);
}

/* Fill @frame and hand it to the link, which may have ended when this returns. */
static void rdg_frame_send(struct rdg_peer *peer, struct rdg_tx_frame *frame)
{
	bool idle = peer->tx.acked == peer->tx.next && !peer->ls.inflight_data;
	struct rdg_link_state *ls = &peer->ls;
	bool has_data, has_pins, done = false;
	enum rdg_reason reason;
	u32 len;

	rdg_frame_build(peer, frame);
	len = frame->len;
	has_data = frame->has_data;
	has_pins = frame->nr_pins;
	/* On a busy link, datagrams gather until a completion comes, so there must be one. */
	frame->lone = !has_pins && (!has_data || (idle && !ls->batching && !rdg_data_ready(peer)));
	rdg_count(peer->rn, tx_frames);
	if (!has_data)
		rdg_count(peer->rn, tx_frames_control);
	else if (ls->tx_credits == 1)
		rdg_count(peer->rn, tx_link_stalls);

	reason = rdg_link_send(peer->link, frame, &done);
	if (reason) {
		rdg_peer_link_end(peer, reason);
	} else if (done) {
		rdg_count(peer->rn, tx_frames_lone);
	} else {
		ls->inflight_bytes += len;
		ls->inflight_data += has_data;
		ls->frames_sent++;
		/* The memory's owner may want it back at any time, and we would not hear. */
		if (ls->had_payload && has_pins)
			rdg_link_recall_pins(peer);
	}
}

/**
 * rdg_peer_transmit() - send whatever is due and has credit
 * @peer: the peer
 *
 * The link may have ended when this returns.
 *
 * Context: The caller holds the peer's lock, and no lock that nests inside that.
 */
void rdg_peer_transmit(struct rdg_peer *peer)
{
	struct rdg_link_state *ls = &peer->ls;
	struct rdg_tx_frame *frame;
	enum rdg_reason reason;

	lockdep_assert_held(&peer->lock);

	if (peer->has_handlers && rdg_peer_is_up(peer)) {
		reason = rdg_handlers_prepare(peer);
		if (reason)
			rdg_peer_link_end(peer, reason);
	}

	while (rdg_frame_is_due(peer) && rdg_has_link_credit(ls)) {
		frame = peer->link->ops->get_frame(peer->link);
		if (!frame)
			return;
		rdg_frame_send(peer, frame);
	}
}

/**
 * rdg_peer_send_or_connect() - send msgs that were just queued, or connect for them
 * @peer: the peer
 * @more: whether another will follow at once
 *
 * Context: The caller holds the peer's lock, and no lock that nests inside that.
 */
void rdg_peer_send_or_connect(struct rdg_peer *peer, bool more)
{
	if (more)
		peer->ls.batching = true;
	if (peer->link)
		rdg_peer_transmit(peer);
	else
		rdg_peer_wake_at(peer, peer->attempts.next_at);
}

/*
 * A close may be waiting for pins that frames in flight hold, and the other end decides how fast
 * those complete. The first mark has the oldest such wait, and the second all later ones.
 */
void rdg_link_recall_pins(struct rdg_peer *peer)
{
	struct rdg_link_state *ls = &peer->ls;
	struct rdg_frame_mark *mark = &ls->recalls[ls->recalls[0].set];

	if (!peer->link || ls->frames_sent == ls->frames_done)
		return;
	if (!mark->set)
		mark->since = jiffies;
	mark->set = true;
	mark->number = ls->frames_sent;
}

bool rdg_link_keeps_pins(const struct rdg_peer *peer, unsigned long timeout)
{
	const struct rdg_frame_mark *mark = &peer->ls.recalls[0];

	return mark->set && time_is_before_jiffies(mark->since + timeout);
}

static void rdg_frame_done(struct rdg_link_state *ls)
{
	ls->frames_done++;
	while (unlikely(ls->recalls[0].set) && ls->recalls[0].number == ls->frames_done) {
		ls->recalls[0] = ls->recalls[1];
		ls->recalls[1].set = false;
	}
}

void rdg_on_link_sent(struct rdg_link *link, u32 len, bool has_data)
{
	struct rdg_peer *peer = rdg_peer_lock_link(link);

	if (!peer)
		return;
	rdg_frame_done(&peer->ls);
	peer->ls.inflight_bytes -= len;
	peer->ls.last_sent = jiffies;
	if (has_data)
		peer->ls.inflight_data--;
	rdg_peer_transmit(peer);
	rdg_peer_unlock(peer);
}

/* This follows each frame that comes in, so it also sends whatever that frame called for. */
void rdg_on_link_posted(struct rdg_link *link, unsigned int frames)
{
	struct rdg_peer *peer = rdg_peer_lock_link(link);

	if (!peer)
		return;
	peer->ls.rx_owed += frames;
	rdg_peer_transmit(peer);
	rdg_peer_unlock(peer);
}

/* The timer is left running when a frame takes the ack along, so it may be early for the next. */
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
