// SPDX-License-Identifier: GPL-2.0
/*
 * Building frames, and deciding when to.
 *
 * An idle link sends at once. While frames are in flight datagrams gather, and
 * the next completion sends them together; no timer ever holds one back.
 */

#include <trace/events/rdg.h>

#include "peer.h"

/* With this many frames of data in flight, only a full frame may follow. */
#define RDG_GATHER_DEPTH	2

#define RDG_RECORD_HDR		((u32)sizeof(struct rdg_wire_record))

struct rdg_builder {
	struct rdg_peer		*peer;
	struct rdg_frame	*frame;
	u32			max_len;
	u32			max_vecs;
	u8			flags;
};

static bool rdg_ends_in_stage(const struct rdg_frame *frame)
{
	return frame->nr_vecs && frame->vecs[frame->nr_vecs - 1].bv_page == frame->stage;
}

/* Vectors that are still free once something has been staged. */
static int rdg_spare_vecs(const struct rdg_builder *b)
{
	return (int)b->max_vecs - b->frame->nr_vecs - !rdg_ends_in_stage(b->frame);
}

static u32 rdg_stage_room(const struct rdg_builder *b)
{
	if (rdg_spare_vecs(b) < 0)
		return 0;
	return min(RDG_STAGE_SIZE - b->frame->staged, b->max_len - b->frame->len);
}

static void *rdg_stage(struct rdg_frame *frame, u32 len)
{
	void *at = page_address(frame->stage) + frame->staged;

	if (!rdg_ends_in_stage(frame))
		frame->vecs[frame->nr_vecs++] = (struct bio_vec) {
			.bv_page	= frame->stage,
			.bv_offset	= frame->staged,
		};
	frame->vecs[frame->nr_vecs - 1].bv_len += len;
	frame->staged += len;
	frame->len += len;
	return at;
}

/* Stage a record's header and the first @staged bytes of its body, if they fit. */
static void *rdg_put_record(struct rdg_builder *b, u8 type, u16 sport, u16 dport,
			    u32 len, u32 staged)
{
	struct rdg_wire_record *rec;

	if (rdg_stage_room(b) < RDG_RECORD_HDR + staged)
		return NULL;
	rec = rdg_stage(b->frame, RDG_RECORD_HDR + staged);
	*rec = (struct rdg_wire_record) {
		.type	= type,
		.length	= cpu_to_be16(len),
		.sport	= cpu_to_be16(sport),
		.dport	= cpu_to_be16(dport),
	};
	return rec + 1;
}

static void rdg_number(struct rdg_builder *b, struct rdg_numbered *num)
{
	struct rdg_peer *peer = b->peer;

	num->seq = peer->tx_next++;
	list_move_tail(&num->node, &peer->unacked);
	if (peer->tx_next - peer->tx_acked >= RDG_WINDOW / 2)
		b->flags |= RDG_FRAME_ACK_NOW;
}

static void rdg_put_refusals(struct rdg_builder *b)
{
	struct rdg_refusal *refusal, *next;
	struct rdg_wire_refuse *wire;

	list_for_each_entry_safe(refusal, next, &b->peer->refusals, num.node) {
		wire = rdg_put_record(b, RDG_REC_REFUSE, 0, 0, sizeof(*wire), sizeof(*wire));
		if (!wire)
			return;
		wire->seq = cpu_to_be64(refusal->refused);
		wire->cause = refusal->cause;
		rdg_number(b, &refusal->num);
	}
}

static void rdg_put_grants(struct rdg_builder *b)
{
	struct rdg_wire_grant *wire;
	struct rdg_inflow *in, *next;

	list_for_each_entry_safe(in, next, &b->peer->grants, grant_node) {
		wire = rdg_put_record(b, RDG_REC_GRANT, 0, in->number, sizeof(*wire),
				      sizeof(*wire));
		if (!wire)
			return;
		wire->limit = cpu_to_be64(in->limit);
		list_del_init(&in->grant_node);
	}
}

static void rdg_msg_begun(struct rdg_msg *msg)
{
	msg->flow->used += rdg_cost(msg->len);
	msg->flow->opened = true;
}

/* The datagram's last byte is in the frame. The flow's next socket has its turn. */
static void rdg_msg_framed(struct rdg_builder *b, struct rdg_msg *msg)
{
	struct rdg_dest *dest = msg->dest;
	struct rdg_peer *peer = b->peer;

	rdg_number(b, &msg->num);
	if (msg->ack_now)
		b->flags |= RDG_FRAME_ACK_NOW;
	peer->tx_unacked_cost += rdg_cost(msg->len);
	peer->stats.tx_datagrams++;
	peer->stats.tx_bytes += msg->len;

	msg->flow->partial = false;
	list_move_tail(&dest->turn, &msg->flow->turns);
	rdg_flow_set_next(dest, list_is_last(&msg->node, &dest->msgs) ?
			  NULL : list_next_entry(msg, node));
}

static bool rdg_put_small(struct rdg_builder *b, struct rdg_msg *msg)
{
	void *body = rdg_put_record(b, RDG_REC_DATA, msg->dest->port->number, msg->flow->port,
				    msg->len, msg->len);

	if (!body)
		return false;
	memcpy(body, msg->data, msg->len);
	rdg_msg_begun(msg);
	rdg_msg_framed(b, msg);
	return true;
}

/*
 * How much of @rest fits behind @hdr staged bytes. Pages go by reference, unless
 * so few vectors are left that copying carries more.
 */
static u32 rdg_bulk_fit(const struct rdg_builder *b, const struct rdg_msg *msg,
			struct bvec_iter rest, u32 hdr, bool *copy)
{
	u32 room = rdg_stage_room(b), want, by_copy, by_ref = 0;
	int vecs = rdg_spare_vecs(b);

	if (room < hdr)
		return 0;
	want = min(rest.bi_size, b->max_len - b->frame->len - hdr);
	by_copy = min(want, room - hdr);
	while (vecs-- > 0 && by_ref < want) {
		u32 len = mp_bvec_iter_len(msg->vecs, rest);

		by_ref += len;
		bvec_iter_advance_single(msg->vecs, &rest, len);
	}
	by_ref = min(by_ref, want);
	*copy = by_copy > by_ref;
	return max(by_copy, by_ref);
}

static void rdg_put_payload(struct rdg_frame *frame, struct rdg_msg *msg, u32 len, bool copy)
{
	struct bvec_iter *rest = &msg->flow->rest;

	while (len) {
		struct bio_vec vec = mp_bvec_iter_bvec(msg->vecs, *rest);

		vec.bv_len = min(vec.bv_len, len);
		if (copy) {
			memcpy(rdg_stage(frame, vec.bv_len), bvec_virt(&vec), vec.bv_len);
		} else {
			frame->vecs[frame->nr_vecs++] = vec;
			frame->len += vec.bv_len;
		}
		bvec_iter_advance_single(msg->vecs, rest, vec.bv_len);
		len -= vec.bv_len;
	}
}

static bool rdg_put_bulk(struct rdg_builder *b, struct rdg_msg *msg)
{
	struct rdg_flow *flow = msg->flow;
	struct rdg_wire_first *first;
	bool copy = false;
	u32 len, extra = 0;
	u8 type;

	if (!flow->partial)
		flow->rest = (struct bvec_iter) { .bi_size = msg->len };

	len = rdg_bulk_fit(b, msg, flow->rest, RDG_RECORD_HDR, &copy);
	if (len == flow->rest.bi_size) {
		type = flow->partial ? RDG_REC_LAST : RDG_REC_DATA;
	} else {
		type = flow->partial ? RDG_REC_MORE : RDG_REC_FIRST;
		if (type == RDG_REC_FIRST) {
			extra = sizeof(*first);
			len = rdg_bulk_fit(b, msg, flow->rest, RDG_RECORD_HDR + extra, &copy);
		}
		if (len < RDG_FRAGMENT_MIN)
			return false;
	}

	first = rdg_put_record(b, type, flow->partial ? 0 : msg->dest->port->number,
			       flow->port, extra + len, extra);
	if (type == RDG_REC_FIRST)
		first->total = cpu_to_be32(msg->len);
	rdg_put_payload(b->frame, msg, len, copy);

	if (!flow->partial)
		rdg_msg_begun(msg);
	flow->partial = true;
	if (!flow->rest.bi_size)
		rdg_msg_framed(b, msg);
	return true;
}

/* One record from @flow. Return: false if it does not fit. */
static bool rdg_put_turn(struct rdg_builder *b, struct rdg_flow *flow)
{
	struct rdg_msg *msg = rdg_flow_next_msg(flow);

	if (flow->abort_due) {
		if (!rdg_put_record(b, RDG_REC_ABORT, 0, flow->port, 0, 0))
			return false;
		flow->abort_due = false;
	} else if (flow->end_due) {
		if (!rdg_put_record(b, RDG_REC_END, 0, flow->port, 0, 0))
			return false;
		flow->end_due = false;
		rdg_number(b, &flow->end);
		/* New datagrams wait for this ack. */
		b->flags |= RDG_FRAME_ACK_NOW;
	} else {
		if (!(rdg_msg_is_small(msg) ? rdg_put_small(b, msg) : rdg_put_bulk(b, msg)))
			return false;
		b->frame->has_data = true;
		return true;
	}
	rdg_flow_schedule(flow);
	return true;
}

static bool rdg_window_open(const struct rdg_peer *peer)
{
	return peer->tx_next - peer->tx_acked < RDG_WINDOW;
}

/* Let the flows of @queue take turns. Return: whether any had one. */
static bool rdg_put_flows(struct rdg_builder *b, struct list_head *queue)
{
	struct rdg_flow *flow;
	bool any = false;

	while (!list_empty(queue) && rdg_window_open(b->peer)) {
		flow = list_first_entry(queue, struct rdg_flow, turn);
		if (!rdg_put_turn(b, flow))
			break;
		if (flow->queue == queue)
			list_move_tail(&flow->turn, queue);
		any = true;
	}
	return any;
}

static bool rdg_data_ready(const struct rdg_peer *peer)
{
	return peer->state == RDG_PEER_UP &&
	       (!list_empty(&peer->small) || !list_empty(&peer->bulk)) &&
	       peer->ch.inflight_bytes < rdg_cfg(peer->rn, inflight_bytes) &&
	       rdg_window_open(peer);
}

/* Small datagrams go first, unless they left no room for large ones last time. */
static void rdg_put_data(struct rdg_builder *b)
{
	struct rdg_peer *peer = b->peer;
	bool served = peer->ch.bulk_first && rdg_put_flows(b, &peer->bulk);

	rdg_put_flows(b, &peer->small);
	served |= rdg_put_flows(b, &peer->bulk);
	peer->ch.bulk_first = !served && !list_empty(&peer->bulk);
	peer->gathered = list_empty(&peer->small) && list_empty(&peer->bulk) ?
			 0 : RDG_STAGE_SIZE;
}

/* An ack must not release a datagram whose refusal has yet to be framed. */
static u64 rdg_ack_number(struct rdg_peer *peer)
{
	const struct rdg_refusal *refusal;

	refusal = list_first_entry_or_null(&peer->refusals, struct rdg_refusal, num.node);
	return refusal ? refusal->refused : peer->rx_next;
}

static void rdg_build(struct rdg_peer *peer, struct rdg_frame *frame)
{
	struct rdg_channel *ch = &peer->ch;
	struct rdg_builder b = {
		.peer		= peer,
		.frame		= frame,
		.max_len	= ch->frame_size,
		.max_vecs	= peer->link->max_vecs,
		.flags		= ch->flags_due,
	};
	struct rdg_wire_frame *hdr;

	frame->staged = 0;
	frame->len = 0;
	frame->nr_vecs = 0;
	frame->has_data = false;
	hdr = rdg_stage(frame, sizeof(*hdr));
	hdr->seq = cpu_to_be32(lower_32_bits(peer->tx_next));
	hdr->close = RDG_CLOSE_NONE;

	/* Until the acceptor has answered, it may not have the epoch. */
	if (peer->state != RDG_PEER_CONFIRMING) {
		rdg_put_refusals(&b);
		rdg_put_grants(&b);
	}
	if (list_empty(&peer->refusals)) {
		if (rdg_data_ready(peer))
			rdg_put_data(&b);
		hdr->close = ch->close_due;
		ch->close_due = RDG_CLOSE_NONE;
	}

	if (--ch->tx_credits <= 1 && frame->has_data)
		b.flags |= RDG_FRAME_STARVED;
	if (b.flags & RDG_FRAME_PROBE)
		ch->probe_sent = ktime_get();
	ch->flags_due = 0;
	ch->ack_due = false;
	ch->ack_sent = rdg_ack_number(peer);
	hdr->flags = b.flags;
	hdr->ack = cpu_to_be64(ch->ack_sent);
	hdr->credits = cpu_to_be16(ch->rx_owed);
	trace_rdg_frame_tx(peer, frame->len, be32_to_cpu(hdr->seq), ch->ack_sent,
			   ch->rx_owed, b.flags);
	ch->rx_credits += ch->rx_owed;
	ch->rx_owed = 0;
}

static bool rdg_frame_due(const struct rdg_peer *peer)
{
	const struct rdg_channel *ch = &peer->ch;

	switch (peer->state) {
	case RDG_PEER_CONFIRMING:
		return ch->flags_due;
	case RDG_PEER_LEAVING:
		return ch->close_due;
	case RDG_PEER_UP:
	case RDG_PEER_CLOSING:
		break;
	default:
		return false;
	}

	if (rdg_data_ready(peer) &&
	    (ch->inflight_data < RDG_GATHER_DEPTH || peer->gathered >= RDG_STAGE_SIZE))
		return true;
	/* One credit is never worth a frame, or two idle ends would never rest. */
	if (ch->rx_owed >= 2 && ch->rx_owed >= ch->rx_credits)
		return true;
	return ch->flags_due || ch->close_due || (ch->ack_due && ch->ack_sent != peer->rx_next) ||
	       !list_empty(&peer->refusals) || !list_empty(&peer->grants);
}

/* Send whatever is due. The link may have ended when this returns. */
void rdg_peer_transmit(struct rdg_peer *peer)
{
	struct rdg_channel *ch = &peer->ch;
	struct rdg_frame *frame;
	enum rdg_reason reason;

	lockdep_assert_held(&peer->lock);

	while (rdg_frame_due(peer)) {
		/* The last credit is kept for a frame that returns some. */
		if (ch->tx_credits <= !ch->rx_owed)
			return;
		frame = peer->link->ops->get_frame(peer->link);
		if (!frame)
			return;

		rdg_build(peer, frame);
		ch->inflight_bytes += frame->len;
		ch->inflight_data += frame->has_data;
		rdg_count(peer->rn, tx_frames);
		if (!frame->has_data)
			rdg_count(peer->rn, tx_frames_control);
		else if (ch->tx_credits == 1)
			rdg_count(peer->rn, tx_link_stalls);

		reason = peer->link->ops->send(peer->link, frame);
		if (reason)
			rdg_peer_link_end(peer, reason);
	}
}

void rdg_link_sent(struct rdg_link *link, u32 len, bool has_data)
{
	struct rdg_peer *peer = link->peer;

	spin_lock_bh(&peer->lock);
	if (peer->link == link) {
		peer->ch.inflight_bytes -= len;
		peer->ch.inflight_data -= has_data;
		rdg_peer_transmit(peer);
	}
	spin_unlock_bh(&peer->lock);
}

/* Follows each rdg_link_receive(), and sends whatever that frame called for. */
void rdg_link_posted(struct rdg_link *link, unsigned int buffers)
{
	struct rdg_peer *peer = link->peer;

	spin_lock_bh(&peer->lock);
	if (peer->link == link) {
		peer->ch.rx_owed += buffers;
		rdg_peer_transmit(peer);
	}
	spin_unlock_bh(&peer->lock);
}

void rdg_peer_ack_timer(struct timer_list *timer)
{
	struct rdg_peer *peer = container_of(timer, struct rdg_peer, ack_timer);

	spin_lock(&peer->lock);
	peer->ch.ack_due = peer->ch.ack_sent != peer->rx_next;
	rdg_peer_transmit(peer);
	spin_unlock(&peer->lock);
}
