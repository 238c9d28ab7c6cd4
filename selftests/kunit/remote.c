// SPDX-License-Identifier: GPL-2.0
/* The test's end of the protocol: the log of what comes, and the means to send. */

#include <linux/unaligned.h>

#include "rig.h"

static void rig_log_lease_record(struct seq_buf *log, const struct rdg_record *rec)
{
	static const char * const accesses[] = {
		[RDG_ACCESS_READ] = "READ", [RDG_ACCESS_WRITE] = "WRITE",
		[RDG_ACCESS_ATOMIC] = "ATOMIC",
	};

	if (rec->type == RDG_REC_LEASE_REQ)
		seq_buf_printf(log, " %s%llu+%u", accesses[rec->lease_req.access],
			       rec->lease_req.offset, rec->lease_req.length);
	else if (rec->type == RDG_REC_FETCH)
		seq_buf_printf(log, " FETCH%llu+%u", rec->lease_req.offset, rec->lease_req.length);
	else if (rec->type == RDG_REC_BYTES)
		seq_buf_printf(log, " BYTES%u%s", rec->len, rec->bytes.flags ? "!" : "");
	else if (rec->type == RDG_REC_RETURN && rec->lease_return.unused)
		seq_buf_printf(log, " RETURN%u/%x", rec->lease_return.count,
			       rec->lease_return.unused);
	else if (rec->type == RDG_REC_RETURN)
		seq_buf_printf(log, " RETURN%u", rec->lease_return.count);
	else if (rec->type == RDG_REC_READY)
		seq_buf_printf(log, " READY%u", rec->ready.length);
	else if (rec->lease.denial)
		seq_buf_printf(log, " DENY%u", rec->lease.denial);
	else
		seq_buf_puts(log, " LEASE");
}

static void rig_log_record(struct rig *rig, const struct rdg_record *rec)
{
	static const char * const watch_ops[] = { "", "WATCH", "UNWATCH", "CLOSED" };

	if (rec->type == RDG_REC_PATH) {
		seq_buf_puts(&rig->log, rec->path.secret ? " PATH" : " NOPATH");
		rig->offer = *rec;
		return;
	}
	if (rec->type == RDG_REC_CANDIDATES) {
		seq_buf_printf(&rig->log, " CAN%x>%u", rec->candidates.set, rec->candidates.target);
		return;
	}
	if (rec->type == RDG_REC_WATCH) {
		seq_buf_printf(&rig->log, " %s%llu", watch_ops[rec->watch.op], rec->watch.id);
		return;
	}
	if (rec->type == RDG_REC_PAUSE) {
		seq_buf_printf(&rig->log, " %s%u>%u", rec->pause.paused ? "PAUSE" : "GO",
			       rec->pause.sport, rec->pause.dport);
		return;
	}
	if (rec->type == RDG_REC_RESERVE) {
		seq_buf_printf(&rig->log, " RESERVE%u>%u#%u", rec->reserve.sport, rec->dport,
			       rec->reserve.id);
		return;
	}
	if (rec->type == RDG_REC_ADMIT) {
		seq_buf_printf(&rig->log, " ADMIT%u#%u", rec->dport, rec->reserve.id);
		return;
	}
	if (rec->type >= RDG_REC_LEASE_REQ) {
		rig_log_lease_record(&rig->log, rec);
		return;
	}
	seq_buf_printf(&rig->log, " %c", "?DFMLAEGR"[rec->type]);
	if (rec->type <= RDG_REC_FIRST)
		seq_buf_printf(&rig->log, "%u>", rec->sport);
	seq_buf_printf(&rig->log, "%llu",
		       rec->type == RDG_REC_REFUSE ? rec->refuse.seq : rec->dport);
}

/* The frame is in rig->flat. Return: whether it is well formed. */
bool rig_log_frame(struct rig *rig, u32 len)
{
	static const char * const closes[] = {
		"", " ASK", " STAY", " AGREED", " GOODBYE", " DENIED", " MOVE", " FAILBACK"
	};
	int used, at = rdg_header_parse(&rig->last, rig->flat, len);
	struct rdg_record rec;

	if (at < 0)
		return false;
	if (at < len || rig->last.close)
		seq_buf_puts(&rig->log, " |");
	for (; at < len; at += used) {
		used = rdg_record_parse(&rec, rig->flat + at, len - at);
		if (used < 0)
			return false;
		rig_log_record(rig, &rec);
		if (rig->payload_len + rec.len <= RIG_PAYLOAD_MAX)
			memcpy(rig->payload + rig->payload_len, rec.payload, rec.len);
		rig->payload_len += rec.len;
		if (rig->hooks && rig->hooks->record)
			rig->hooks->record(rig, &rec);
	}
	seq_buf_puts(&rig->log, closes[rig->last.close]);
	if (rig->hooks && rig->hooks->header)
		rig->hooks->header(rig, &rig->last);
	return true;
}

/* Empty @log. Return: what it held, less the @separator before its first entry. */
const char *rig_take_text(struct rig *rig, struct seq_buf *log, const char *separator)
{
	const char *text = seq_buf_used(log) ? seq_buf_str(log) + strlen(separator) : "";

	text = kunit_kstrdup_const(rig->test, text, GFP_KERNEL);
	seq_buf_clear(log);
	return text;
}

const char *rig_sent(struct rig *rig)
{
	return rig_take_text(rig, &rig->log, " | ");
}

int rig_knock(struct rig *rig, struct rdg_peer_key ends, const struct rdg_hello *hello)
{
	struct rig_link *link = rig_link_create(rig, rig->knocks_over, &ends);
	struct rdg_wire_hello request, reply;

	KUNIT_ASSERT_NOT_NULL(rig->test, link);
	rdg_hello_build(&request, hello);
	if (rdg_link_events->request(&link->base, rig->rn, &ends, &request, sizeof(request),
				     &reply))
		rig_link_adopt(rig, link);
	else
		link->closed = true;
	KUNIT_ASSERT_EQ(rig->test, rdg_hello_parse(&rig->answer, &reply, sizeof(reply)), 0);
	KUNIT_ASSERT_EQ(rig->test, !!rig->answer.reject, link->closed);
	return rig->answer.reject;
}

int rig_knock_on_lane(struct rig *rig, u32 remote, u8 lane)
{
	struct rdg_hello hello = rig->hello;

	hello.epoch = 0;
	hello.tos = lane;
	return rig_knock(rig, rig_ends(RIG_LOCAL, remote), &hello);
}

void rig_request(struct rig *rig, u64 next)
{
	rig_drop_link(rig);
	rig_release_links(rig);
	rig->hello.next = next;
	KUNIT_ASSERT_EQ(rig->test, rig_knock(rig, rig_ends(RIG_LOCAL, RIG_REMOTE), &rig->hello), 0);
	rig->hello.epoch = rig->answer.epoch;
}

void rig_confirm(struct rig *rig)
{
	rig->reply.credits = RIG_PLENTY;
	rig_deliver(rig, RDG_CLOSE_NONE);
	KUNIT_ASSERT_EQ(rig->test, rig->peer->state, RDG_PEER_UP);
	rdg_link_events->posted(&rig->link->base, RIG_PLENTY);
}

void rig_connect(struct rig *rig, u64 next)
{
	rig_request(rig, next);
	rig_confirm(rig);
}

void rig_answer(struct rig_link *link, const struct rdg_hello *hello)
{
	struct rdg_wire_hello reply;

	link->unanswered = false;
	rdg_hello_build(&reply, hello);
	rdg_link_events->replied(&link->base, &reply, sizeof(reply));
}

/* Return: the length of what comes before the payload. */
static size_t rig_put_fields(void *body, const struct rdg_record *rec)
{
	const struct rdg_lease_req *req = &rec->lease_req;

	switch (rec->type) {
	case RDG_REC_FIRST:
		put_unaligned_be32(rec->data.total, body);
		return sizeof(struct rdg_wire_first);
	case RDG_REC_GRANT:
		put_unaligned_be64(rec->grant.limit, body);
		return sizeof(struct rdg_wire_grant);
	case RDG_REC_REFUSE:
		*(struct rdg_wire_refuse *)body = (struct rdg_wire_refuse) {
			cpu_to_be64(rec->refuse.seq), rec->refuse.cause
		};
		return sizeof(struct rdg_wire_refuse);
	case RDG_REC_BYTES:
		((struct rdg_wire_bytes *)body)->flags = rec->bytes.flags;
		return sizeof(struct rdg_wire_bytes);
	case RDG_REC_FETCH:
	case RDG_REC_LEASE_REQ:
		*(struct rdg_wire_lease_req *)body = (struct rdg_wire_lease_req) {
			cpu_to_be64(req->cookie), cpu_to_be64(req->op), cpu_to_be64(req->offset),
			cpu_to_be32(req->length), cpu_to_be32(req->rest), req->access
		};
		return sizeof(struct rdg_wire_lease_req);
	case RDG_REC_LEASE:
		*(struct rdg_wire_lease *)body = (struct rdg_wire_lease) {
			cpu_to_be64(rec->lease.addr), cpu_to_be32(rec->lease.rkey),
			rec->lease.denial
		};
		return sizeof(struct rdg_wire_lease);
	case RDG_REC_RETURN:
		*(struct rdg_wire_return *)body = (struct rdg_wire_return) {
			rec->lease_return.count, cpu_to_be16(rec->lease_return.unused)
		};
		return sizeof(struct rdg_wire_return);
	case RDG_REC_PATH:
		*(struct rdg_wire_path *)body = (struct rdg_wire_path) {
			cpu_to_be64(rec->path.secret), cpu_to_be32(rec->path.ticket)
		};
		memcpy(((struct rdg_wire_path *)body)->addr, rec->path.addr,
		       sizeof(rec->path.addr));
		return sizeof(struct rdg_wire_path);
	case RDG_REC_READY:
		*(struct rdg_wire_ready *)body = (struct rdg_wire_ready) {
			cpu_to_be64(rec->ready.op), cpu_to_be32(rec->ready.length)
		};
		return sizeof(struct rdg_wire_ready);
	case RDG_REC_CANDIDATES:
		*(struct rdg_wire_candidates *)body = (struct rdg_wire_candidates) {
			rec->candidates.set, rec->candidates.target
		};
		return sizeof(struct rdg_wire_candidates);
	case RDG_REC_WATCH:
		*(struct rdg_wire_watch *)body = (struct rdg_wire_watch) {
			cpu_to_be64(rec->watch.id), cpu_to_be64(rec->watch.age_us),
			cpu_to_be16(rec->watch.sport), cpu_to_be16(rec->watch.dport), rec->watch.op
		};
		return sizeof(struct rdg_wire_watch);
	case RDG_REC_PAUSE:
		*(struct rdg_wire_pause *)body = (struct rdg_wire_pause) {
			cpu_to_be16(rec->pause.sport), cpu_to_be16(rec->pause.dport),
			rec->pause.paused
		};
		return sizeof(struct rdg_wire_pause);
	case RDG_REC_RESERVE:
		*(struct rdg_wire_reserve *)body = (struct rdg_wire_reserve) {
			cpu_to_be32(rec->reserve.id), cpu_to_be32(rec->reserve.len),
			cpu_to_be16(rec->reserve.sport)
		};
		return sizeof(struct rdg_wire_reserve);
	case RDG_REC_ADMIT:
		((struct rdg_wire_admit *)body)->id = cpu_to_be32(rec->reserve.id);
		return sizeof(struct rdg_wire_admit);
	default:
		return 0;
	}
}

void rig_put(struct rig *rig, const struct rdg_record *rec)
{
	struct rdg_wire_record *wire = (void *)rig->next + rig->next_len;
	u8 *body = (u8 *)(wire + 1), *end = body;

	if (rec->flags) {
		put_unaligned_be64(rec->data.cookie, end);
		end += sizeof(struct rdg_wire_cookie);
	}
	end += rig_put_fields(end, rec);
	memcpy(end, rec->payload ?: rig->pattern, rec->len);
	end += rec->len;

	*wire = (struct rdg_wire_record) {
		.type	= rec->type,
		.flags	= rec->flags,
		.length	= cpu_to_be16(end - body),
		.sport	= cpu_to_be16(rec->sport),
		.dport	= cpu_to_be16(rec->dport),
	};
	rig->next_len += end - (u8 *)wire;
}

void rig_record(struct rig *rig, u8 type, u16 dport, u64 value, u32 len)
{
	struct rdg_record rec = { .type = type, .dport = dport, .len = len };

	if (rdg_record_begins_datagram(&rec)) {
		rec.sport = RIG_SPORT;
		rec.data.total = value;
	} else if (type == RDG_REC_GRANT) {
		rec.grant.limit = value;
	} else if (type == RDG_REC_REFUSE) {
		rec.refuse.seq = value;
		rec.refuse.cause = RDG_REFUSE_NO_PORT;
	} else if (type == RDG_REC_RETURN) {
		rec.lease_return.count = value;
	}
	rig_put(rig, &rec);
}

/* The pieces lie in reverse order, so that reading past the end of one gives wrong bytes. */
static void rig_scatter(struct rig *rig, struct rdg_rx_frame *rx)
{
	u32 at, len, count = 0;
	void *piece;

	for (at = 0; at < rig->next_len; at += len) {
		len = rig->next_len - at;
		if (rig->piece_size && count < RIG_PIECES - 1)
			len = min(len, rig->piece_size);
		piece = rig->scattered + RIG_FRAME_SIZE - at - len;
		rig->pieces[count++] = (struct kvec) { memcpy(piece, rig->next + at, len), len };
	}
	*rx = (struct rdg_rx_frame) {
		.pieces = rig->pieces, .nr_pieces = count, .len = rig->next_len,
	};
}

void rig_deliver_as(struct rig *rig, const struct rdg_header *hdr)
{
	struct rdg_wire_frame *wire = (void *)rig->next;
	struct rig_link *link = rig->link;
	struct rdg_rx_frame rx;

	KUNIT_ASSERT_NOT_NULL(rig->test, link);
	*wire = (struct rdg_wire_frame) {
		.flags		= hdr->flags,
		.close		= hdr->close,
		.credits	= cpu_to_be16(hdr->credits),
		.seq		= cpu_to_be32(hdr->seq),
		.ack		= cpu_to_be64(hdr->ack),
	};
	rig_scatter(rig, &rx);
	rdg_link_events->receive(&link->base, &rx);
	rig->next_len = sizeof(*wire);
	rdg_link_events->posted(&link->base, 1);
}

void rig_deliver(struct rig *rig, enum rdg_close close)
{
	bool resumes = rig->hello.epoch == rig->peer->epoch;
	struct rdg_header hdr = rig->reply;

	/* ACK_NOW keeps the ack timer out of it. */
	hdr.flags |= RDG_FRAME_ACK_NOW;
	hdr.close = close;
	hdr.seq = resumes ? lower_32_bits(rig->peer->rx.next) : 0;
	rig->reply = (struct rdg_header) { .ack = hdr.ack };
	rig_deliver_as(rig, &hdr);
}

void rig_ack(struct rig *rig, u64 ack)
{
	rig->reply.ack = ack;
	rig_deliver(rig, RDG_CLOSE_NONE);
}

void rig_grant(struct rig *rig, u16 dport, u64 limit)
{
	rig_record(rig, RDG_REC_GRANT, dport, limit, 0);
	rig_deliver(rig, RDG_CLOSE_NONE);
}
