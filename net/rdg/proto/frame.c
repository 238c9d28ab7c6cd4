// SPDX-License-Identifier: GPL-2.0
/* Packing records into a frame: control records first, then the flows in turn. */

#include <linux/highmem.h>
#include <trace/events/rdg.h>

#include "internal.h"

#define RDG_RECORD_HDR		((u32)sizeof(struct rdg_wire_record))
/* For RDG_MIXED_TIME after small and bulk flows were both ready, inflight_bytes is divided. */
#define RDG_MIXED_DIVISOR	8
#define RDG_MIXED_TIME		(HZ / 10)

struct rdg_builder {
	struct rdg_peer		*peer;
	struct rdg_tx_frame	*frame;
	u32			max_len;
	u32			max_vecs;
	u8			flags;
	bool			data_first;
};

static bool rdg_ends_in_stage(const struct rdg_tx_frame *frame)
{
	return frame->nr_vecs && frame->vecs[frame->nr_vecs - 1].bv_page == frame->stage_page;
}

/* How many vectors would still be free after staging more bytes? It is -1 if none could be. */
static int rdg_spare_vecs(const struct rdg_builder *b)
{
	int spare = b->max_vecs - b->frame->nr_vecs;

	return rdg_ends_in_stage(b->frame) ? spare : spare - 1;
}

static u32 rdg_stage_room(const struct rdg_builder *b)
{
	if (rdg_spare_vecs(b) < 0)
		return 0;
	return min(RDG_STAGE_SIZE - b->frame->staged, b->max_len - b->frame->len);
}

static void *rdg_stage(struct rdg_tx_frame *frame, u32 len)
{
	void *at = frame->stage + frame->staged;

	if (!rdg_ends_in_stage(frame))
		frame->vecs[frame->nr_vecs++] = (struct bio_vec) {
			.bv_page	= frame->stage_page,
			.bv_offset	= offset_in_page(frame->stage) + frame->staged,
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

/**
 * rdg_frame_put_control() - add a record that belongs to no flow
 * @b: the frame
 * @type: an enum rdg_record_type
 * @len: the length of its body
 *
 * Context: The caller holds the peer's lock.
 * Return: The body, for the caller to fill in; or NULL if it does not fit.
 */
void *rdg_frame_put_control(struct rdg_builder *b, u8 type, u32 len)
{
	return rdg_put_record(b, type, 0, 0, len, len);
}

static u32 rdg_cookie_size(const struct rdg_msg *msg)
{
	return msg->flags && !msg->flow->partial ? sizeof(struct rdg_wire_cookie) : 0;
}

/* Like rdg_put_record(), for a part of @msg. Only its first part has the sender and the cookie. */
static void *rdg_put_part(struct rdg_builder *b, struct rdg_msg *msg, u8 type, u32 len, u32 staged)
{
	u16 sport = msg->flow->partial ? 0 : msg->sendq->sport;
	u32 extra = rdg_cookie_size(msg);
	struct rdg_wire_cookie *body;

	body = rdg_put_record(b, type, sport, msg->flow->port, extra + len, extra + staged);
	if (!body || !extra)
		return body;
	((struct rdg_wire_record *)body - 1)->flags = msg->flags;
	body->cookie = cpu_to_be64(msg->cookie);
	return body + 1;
}

static void rdg_number(struct rdg_builder *b, struct rdg_numbered *num)
{
	struct rdg_peer *peer = b->peer;

	num->seq = peer->tx.next++;
	list_move_tail(&num->node, &peer->tx.unacked);
	if (peer->tx.next - peer->tx.acked >= RDG_WINDOW / 2)
		b->flags |= RDG_FRAME_ACK_NOW;
}

static bool rdg_window_open(const struct rdg_peer *peer)
{
	return peer->tx.next - peer->tx.acked < RDG_WINDOW;
}

/**
 * rdg_peer_may_number() - ask whether a handler could send a numbered record now
 * @peer: the peer
 *
 * Context: The caller holds the peer's lock.
 * Return: Whether rdg_frame_put_numbered() would take one for a new frame.
 */
bool rdg_peer_may_number(const struct rdg_peer *peer)
{
	return peer->state == RDG_PEER_UP && rdg_window_open(peer);
}

/**
 * rdg_frame_put_numbered() - add a handler's record that arrives exactly once in its epoch
 * @b: the frame
 * @num: has the record's type. The protocol keeps it until the handler's released operation
 * @len: the length of its body
 *
 * Context: The caller holds the peer's lock.
 * Return: The body, for the caller to fill in; or NULL if the record must wait.
 */
void *rdg_frame_put_numbered(struct rdg_builder *b, struct rdg_numbered *num, u32 len)
{
	void *body;

	if (!rdg_peer_may_number(b->peer))
		return NULL;
	body = rdg_frame_put_control(b, num->type, len);
	if (body)
		rdg_number(b, num);
	return body;
}

static void rdg_put_refusals(struct rdg_builder *b)
{
	struct rdg_refusal *refusal, *next;
	struct rdg_wire_refuse *wire;

	list_for_each_entry_safe(refusal, next, &b->peer->rx.refusals, num.node) {
		wire = rdg_frame_put_control(b, RDG_REC_REFUSE, sizeof(*wire));
		if (!wire)
			return;
		wire->seq = cpu_to_be64(refusal->refused);
		wire->cause = refusal->cause;
		rdg_number(b, &refusal->num);
	}
}

static bool rdg_put_admit(struct rdg_builder *b, struct rdg_rx_flow *flow)
{
	struct rdg_wire_admit *wire;

	wire = rdg_put_record(b, RDG_REC_ADMIT, 0, flow->port, sizeof(*wire), sizeof(*wire));
	if (!wire)
		return false;
	wire->id = cpu_to_be32(flow->reservation.id);
	flow->reservation.admit_due = false;
	return true;
}

static void rdg_put_grants(struct rdg_builder *b)
{
	struct rdg_wire_grant *wire;
	struct rdg_rx_flow *flow, *next;

	list_for_each_entry_safe(flow, next, &b->peer->rx.grants, grant_node) {
		if (flow->reservation.admit_due && !rdg_put_admit(b, flow))
			return;
		wire = rdg_put_record(b, RDG_REC_GRANT, 0, flow->port, sizeof(*wire),
				      sizeof(*wire));
		if (!wire)
			return;
		wire->limit = cpu_to_be64(flow->limit);
		list_del_init(&flow->grant_node);
	}
}

/* Ask for room for @msg; or with none, withdraw the last such request. */
static bool rdg_put_reserve(struct rdg_builder *b, struct rdg_tx_flow *flow,
			    const struct rdg_msg *msg)
{
	struct rdg_wire_reserve *wire;

	wire = rdg_put_record(b, RDG_REC_RESERVE, 0, flow->port, sizeof(*wire), sizeof(*wire));
	if (!wire)
		return false;
	*wire = (struct rdg_wire_reserve) { .id = cpu_to_be32(++flow->reserve_id) };
	if (msg) {
		wire->length = cpu_to_be32(msg->len);
		wire->sport = cpu_to_be16(msg->sendq->sport);
		rdg_count(b->peer->rn, tx_reservations);
	}
	flow->reserving = msg;
	flow->admitted = false;
	flow->unreserve_due = false;
	flow->opened = true;
	return true;
}

static void rdg_msg_begun(struct rdg_msg *msg)
{
	struct rdg_tx_flow *flow = msg->flow;

	msg->reserved = !!flow->reserving;
	flow->reserving = NULL;
	flow->used += rdg_msg_credit(msg);
	flow->opened = true;
	if (unlikely(!flow->port))
		rdg_pings_msg_begun(msg);
}

/* The datagram's last byte is in the frame. The flow's next send queue has its turn. */
static void rdg_msg_framed(struct rdg_builder *b, struct rdg_msg *msg)
{
	struct rdg_sendq *sendq = msg->sendq;
	struct rdg_peer *peer = b->peer;

	rdg_number(b, &msg->num);
	if (unlikely(!msg->flow->port))
		rdg_pings_msg_framed(msg);
	if (msg->ack_now || msg->pin)
		b->flags |= RDG_FRAME_ACK_NOW;
	peer->tx.unacked_cost += rdg_cost(msg->len);
	msg->flow->unnumbered -= rdg_cost(msg->len);
	peer->stats.tx_datagrams++;
	peer->stats.tx_bytes += msg->len;

	msg->flow->partial = false;
	if (!list_is_last(&sendq->turn, &msg->flow->turns))
		list_move_tail(&sendq->turn, &msg->flow->turns);
	rdg_tx_flow_set_next(sendq, rdg_msg_after(msg));
}

static bool rdg_put_small(struct rdg_builder *b, struct rdg_msg *msg)
{
	void *body = rdg_put_part(b, msg, RDG_REC_DATA, msg->len, msg->len);

	if (!body)
		return false;
	memcpy(body, msg->data, msg->len);
	rdg_msg_begun(msg);
	rdg_msg_framed(b, msg);
	return true;
}

/*
 * Returns how much of @rest fits into the frame behind a header of @hdr bytes. Pages go by
 * reference, unless so few vectors are left that copying carries more. Then @copy is set.
 */
static u32 rdg_bulk_fit(const struct rdg_builder *b, const struct bio_vec *from,
			struct bvec_iter rest, u32 hdr, bool *copy)
{
	u32 room = rdg_stage_room(b), want, by_copy, by_ref = 0;
	int vecs = rdg_spare_vecs(b);

	if (room < hdr)
		return 0;
	want = min(rest.bi_size, b->max_len - b->frame->len - hdr);
	by_copy = min(want, room - hdr);
	while (vecs-- > 0 && by_ref < want) {
		u32 len = mp_bvec_iter_len(from, rest);

		by_ref += len;
		bvec_iter_advance_single(from, &rest, len);
	}
	by_ref = min(by_ref, want);
	*copy = by_copy > by_ref;
	return max(by_copy, by_ref);
}

static void rdg_put_payload(struct rdg_tx_frame *frame, const struct bio_vec *from,
			    struct bvec_iter *rest, u32 len, bool copy)
{
	while (len) {
		struct bio_vec vec = copy ? bvec_iter_bvec(from, *rest) :
					    mp_bvec_iter_bvec(from, *rest);

		vec.bv_len = min(vec.bv_len, len);
		if (copy) {
			memcpy_from_bvec(rdg_stage(frame, vec.bv_len), &vec);
		} else {
			frame->vecs[frame->nr_vecs++] = vec;
			frame->len += vec.bv_len;
		}
		bvec_iter_advance_single(from, rest, vec.bv_len);
		len -= vec.bv_len;
	}
}

/**
 * rdg_frame_put_span() - add a handler's record, with as much payload as fits
 * @b: the frame
 * @type: an enum rdg_record_type
 * @len: the length of its body before the payload
 * @pin: has the payload. The frame takes its own reference if it needs one
 * @span: the payload, which is not empty. What is added is taken off its front
 *
 * Context: The caller holds the peer's lock.
 * Return: The body, for the caller to fill in; or NULL if nothing fits.
 */
void *rdg_frame_put_span(struct rdg_builder *b, u8 type, u32 len, struct rdg_pin *pin,
			 struct rdg_span *span)
{
	struct rdg_tx_frame *frame = b->frame;
	struct bio_vec vecs[RDG_FRAME_VECS];
	struct rdg_span front = *span;
	struct bvec_iter rest = {};
	bool copy = false;
	u32 payload;
	void *body;

	front.len = min_t(u32, span->len, ARRAY_SIZE(vecs) * PAGE_SIZE - span->offset);
	rdg_span_bvecs(&front, vecs);
	rest.bi_size = front.len;
	payload = rdg_bulk_fit(b, vecs, rest, RDG_RECORD_HDR + len, &copy);
	if (!payload)
		return NULL;
	body = rdg_put_record(b, type, 0, 0, len + payload, len);
	rdg_put_payload(frame, vecs, &rest, payload, copy);
	if (!copy)
		frame->pins[frame->nr_pins++] = rdg_pin_get(pin);
	b->peer->ls.had_payload = true;
	*span = rdg_span_part(span, payload, span->len);
	return body;
}

static bool rdg_put_bulk(struct rdg_builder *b, struct rdg_msg *msg)
{
	u32 hdr = RDG_RECORD_HDR + rdg_cookie_size(msg);
	struct rdg_tx_flow *flow = msg->flow;
	struct rdg_wire_first *first;
	bool copy = false;
	u32 len, extra = 0;
	u8 type;

	if (!flow->partial)
		flow->rest = (struct bvec_iter) { .bi_size = msg->len };

	len = rdg_bulk_fit(b, msg->vecs, flow->rest, hdr, &copy);
	if (len == flow->rest.bi_size) {
		type = flow->partial ? RDG_REC_LAST : RDG_REC_DATA;
	} else {
		type = flow->partial ? RDG_REC_MORE : RDG_REC_FIRST;
		if (type == RDG_REC_FIRST) {
			extra = sizeof(*first);
			len = rdg_bulk_fit(b, msg->vecs, flow->rest, hdr + extra, &copy);
		}
		if (len < RDG_FRAGMENT_MIN)
			return false;
	}

	first = rdg_put_part(b, msg, type, extra + len, extra);
	if (type == RDG_REC_FIRST)
		first->total = cpu_to_be32(msg->len);
	rdg_put_payload(b->frame, msg->vecs, &flow->rest, len, copy);
	if (msg->zerocopy && !copy)
		b->frame->pins[b->frame->nr_pins++] = rdg_pin_get(msg->pin);

	if (!flow->partial)
		rdg_msg_begun(msg);
	flow->partial = true;
	if (!flow->rest.bi_size)
		rdg_msg_framed(b, msg);
	return true;
}

static bool rdg_put_msg(struct rdg_builder *b, struct rdg_msg *msg)
{
	return rdg_msg_is_small(msg) ? rdg_put_small(b, msg) : rdg_put_bulk(b, msg);
}

/* Add one record from @flow. Returns false if it does not fit. */
static bool rdg_put_turn(struct rdg_builder *b, struct rdg_tx_flow *flow)
{
	struct rdg_msg *msg = rdg_tx_flow_next_msg(flow);

	if (flow->abort_due) {
		if (!rdg_put_record(b, RDG_REC_ABORT, 0, flow->port, 0, 0))
			return false;
		flow->abort_due = false;
	} else if (flow->unreserve_due) {
		if (!rdg_put_reserve(b, flow, NULL))
			return false;
	} else if (flow->end_due) {
		if (!rdg_put_record(b, RDG_REC_END, 0, flow->port, 0, 0))
			return false;
		flow->end_due = false;
		rdg_number(b, &flow->end);
		/* New datagrams for the flow must wait for this ack, so ask for it at once. */
		b->flags |= RDG_FRAME_ACK_NOW;
	} else if (rdg_tx_flow_must_reserve(flow, msg)) {
		if (!rdg_put_reserve(b, flow, msg))
			return false;
	} else {
		if (!rdg_put_msg(b, msg))
			return false;
		b->frame->has_data = true;
		return true;
	}
	rdg_tx_flow_schedule(flow);
	return true;
}

/* Let the flows of @queue take turns. Returns whether any had one. */
static bool rdg_put_flows(struct rdg_builder *b, struct list_head *queue)
{
	struct rdg_tx_flow *flow;
	bool any = false;

	while (!list_empty(queue) && rdg_window_open(b->peer)) {
		flow = list_first_entry(queue, struct rdg_tx_flow, turn);
		if (!rdg_put_turn(b, flow))
			break;
		if (flow->queue == queue && !list_is_last(&flow->turn, queue))
			list_move_tail(&flow->turn, queue);
		any = true;
	}
	return any;
}

/* A small datagram cannot overtake what the link already has, so then the link is given less. */
static u32 rdg_inflight_limit(const struct rdg_peer *peer)
{
	u32 limit = rdg_cfg(peer->rn, inflight_bytes);

	if (peer->ls.mixed && jiffies - peer->ls.mixed_at < RDG_MIXED_TIME)
		return limit / RDG_MIXED_DIVISOR;
	return limit;
}

/**
 * rdg_peer_takes_payload() - ask whether the link is below net.rdg.inflight_bytes
 * @peer: the peer
 *
 * Context: The caller holds the peer's lock.
 * Return: Whether a datagram or a handler's payload may go into a new frame.
 */
bool rdg_peer_takes_payload(const struct rdg_peer *peer)
{
	return peer->ls.inflight_bytes < rdg_inflight_limit(peer);
}

bool rdg_data_ready(const struct rdg_peer *peer)
{
	return peer->state == RDG_PEER_UP &&
	       (!list_empty(&peer->tx.small) || !list_empty(&peer->tx.bulk)) &&
	       rdg_peer_takes_payload(peer) && rdg_window_open(peer);
}

/* Small datagrams go first, unless they left no room for large ones last time. */
static void rdg_put_data(struct rdg_builder *b)
{
	struct rdg_peer *peer = b->peer;
	struct rdg_link_state *ls = &peer->ls;
	u64 first = peer->tx.next;
	bool served;

	if (!list_empty(&peer->tx.small) && !list_empty(&peer->tx.bulk)) {
		ls->mixed = true;
		ls->mixed_at = jiffies;
	}
	served = ls->bulk_first && rdg_put_flows(b, &peer->tx.bulk);
	rdg_put_flows(b, &peer->tx.small);
	if (rdg_put_flows(b, &peer->tx.bulk))
		served = true;
	ls->bulk_first = !served && !list_empty(&peer->tx.bulk);
	ls->batching = peer->tx.next - first > 1;
}

/* Datagrams and the handlers' payloads take turns at going first. */
static void rdg_put_payloads(struct rdg_builder *b)
{
	struct rdg_peer *peer = b->peer;
	bool handlers = peer->has_handlers && rdg_peer_is_up(peer);

	if (handlers && !b->data_first)
		rdg_handlers_put_payloads(peer, b);
	if (rdg_data_ready(peer))
		rdg_put_data(b);
	if (handlers && b->data_first)
		rdg_handlers_put_payloads(peer, b);
}

/*
 * An ack says "delivered", so it must stop short of a datagram whose refusal
 * is still to be sent.
 */
static u64 rdg_ack_number(struct rdg_peer *peer)
{
	const struct rdg_refusal *refusal;

	refusal = list_first_entry_or_null(&peer->rx.refusals, struct rdg_refusal, num.node);
	return refusal ? refusal->refused : peer->rx.next;
}

/* Fill @frame with whatever is due and fits, and spend a link credit on it. */
void rdg_frame_build(struct rdg_peer *peer, struct rdg_tx_frame *frame)
{
	struct rdg_link_state *ls = &peer->ls;
	struct rdg_builder b = {
		.peer		= peer,
		.frame		= frame,
		.max_len	= ls->frame_size,
		.max_vecs	= peer->link->max_vecs,
		.flags		= ls->flags_due,
		.data_first	= ls->had_payload,
	};
	struct rdg_wire_frame *hdr;

	frame->staged = 0;
	frame->len = 0;
	frame->nr_vecs = 0;
	frame->has_data = false;
	ls->had_payload = false;
	hdr = rdg_stage(frame, sizeof(*hdr));
	hdr->seq = cpu_to_be32(lower_32_bits(peer->tx.next));
	hdr->close = RDG_CLOSE_NONE;

	/* Handlers come first, so that a record never trails a datagram that depends on it. */
	if (peer->has_handlers && rdg_peer_is_up(peer))
		rdg_handlers_put_records(peer, &b);
	/* Until the acceptor has answered, it may not have the epoch. */
	if (peer->state != RDG_PEER_CONFIRMING) {
		if (peer->alternate.offer_due)
			rdg_path_put_offer(peer, &b);
		if (peer->failover.record_due)
			rdg_failover_put_record(peer, &b);
		rdg_put_refusals(&b);
		rdg_put_grants(&b);
	}
	/* Refusals that did not fit hold the ack back, so they go before any data or close. */
	if (list_empty(&peer->rx.refusals)) {
		rdg_put_payloads(&b);
		hdr->close = ls->close_due;
		ls->close_due = RDG_CLOSE_NONE;
	}

	ls->tx_credits--;
	if (ls->tx_credits <= 1 && (frame->has_data || ls->had_payload))
		b.flags |= RDG_FRAME_STARVED;
	if (b.flags & RDG_FRAME_PROBE)
		ls->probe_sent = ktime_get();
	ls->flags_due = 0;
	ls->ack_owed = false;
	ls->ack_due = false;
	ls->ack_sent = rdg_ack_number(peer);
	hdr->flags = b.flags;
	hdr->ack = cpu_to_be64(ls->ack_sent);
	hdr->credits = cpu_to_be16(ls->rx_owed);
	trace_rdg_frame_tx(&peer->key, frame->len, be32_to_cpu(hdr->seq), ls->ack_sent,
			   ls->rx_owed, b.flags);
	ls->rx_credits += ls->rx_owed;
	ls->rx_owed = 0;
}
