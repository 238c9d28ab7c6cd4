// SPDX-License-Identifier: MIT
/*
 * What is due for a peer becomes datagrams. The kernel may refuse one, so a batch is only a
 * plan, and the peer's state changes once it has left.
 */

#include "endpoint.h"

#define RDGFI_BATCH_VECTORS	32

/* Heads and small payloads are copied to "bytes". Larger payloads stay apart, where they are. */
struct rdgfi_batch {
	struct rdgfi_peer	*peer;
	struct rdgfi_stream	stream;		/* as it will be afterwards */
	size_t			notes;
	size_t			sends;
	size_t			apart;		/* among those */
	struct rdgfi_send	*last_apart;
	bool			confirm;
	bool			silent;
	bool			starved;	/* the next send waits for credit */
	size_t			len;		/* of "bytes" */
	size_t			covered;	/* how much of that the vectors have */
	size_t			apart_len;
	size_t			count;
	struct iovec		vectors[RDGFI_BATCH_VECTORS];
	char			bytes[RDGFI_BATCH_MAX];
};

static bool rdgfi_batch_has_room(const struct rdgfi_batch *batch, size_t body, bool apart)
{
	size_t len = batch->len + sizeof(struct rdgfi_head);

	if (len + batch->apart_len + body > RDGFI_DATAGRAM_MAX)
		return false;
	if (!apart)
		return len + body <= RDGFI_BATCH_MAX;
	/* It needs a vector for the bytes before it, and leaves one for those after it. */
	return len <= RDGFI_BATCH_MAX && batch->count + RDGFI_VECTORS + 2 <= RDGFI_BATCH_VECTORS &&
	       !(batch->apart && batch->peer->tx.faulted);
}

static void rdgfi_batch_cover_bytes(struct rdgfi_batch *batch)
{
	if (batch->len > batch->covered)
		batch->vectors[batch->count++] = (struct iovec) {
			batch->bytes + batch->covered, batch->len - batch->covered
		};
	batch->covered = batch->len;
}

static void rdgfi_batch_put_apart(struct rdgfi_batch *batch, struct rdgfi_send *send)
{
	rdgfi_batch_cover_bytes(batch);
	for (size_t i = 0; i < send->buffer.count; i++)
		batch->vectors[batch->count++] = send->buffer.iov[i];
	batch->apart_len += send->buffer.len;
	batch->apart++;
	batch->last_apart = send;
}

static void rdgfi_batch_put(struct rdgfi_batch *batch, const struct rdgfi_record *rec)
{
	rdgfi_record_encode(batch->bytes + batch->len, rec);
	batch->len += sizeof(struct rdgfi_head);
}

static void rdgfi_batch_put_in_stream(struct rdgfi_batch *batch, struct rdgfi_record *rec)
{
	struct rdgfi_stream *stream = &batch->stream;

	rec->id = stream->next_id;
	rec->value = stream->credit;
	rec->flags |= stream->begun ? 0 : RDGFI_FIRST;
	rdgfi_batch_put(batch, rec);
	stream->next_id += rec->type != RDGFI_ASK;
	stream->begun = true;
	stream->asked |= rec->type == RDGFI_ASK || rec->flags & RDGFI_ASKS;
}

static void rdgfi_batch_put_segments(struct rdgfi_batch *batch, const struct rdgfi_send *send)
{
	for (size_t i = 0; i < send->buffer.count; i++) {
		const struct rdgfi_segment segment = {
			htobe64(send->cookies[i]), htobe64(send->buffer.iov[i].iov_len)
		};

		memcpy(batch->bytes + batch->len, &segment, sizeof(segment));
		batch->len += sizeof(segment);
	}
}

/* Returns the type of the send's record, or 0 if it has to wait for credit. */
static uint8_t rdgfi_batch_choose(const struct rdgfi_batch *batch, const struct rdgfi_send *send)
{
	size_t cost = rdgfi_cost(send->buffer.len);

	if (send->flags & FI_RMA)
		return RDGFI_WRITTEN;
	if (send->regions || send->buffer.len > RDGFI_EAGER_MAX)
		return RDGFI_OFFER;
	if (cost <= batch->stream.credit)
		return RDGFI_EAGER;
	/* If the last grant was too small for it, the next may be as well. */
	return cost <= batch->peer->tx.window ? 0 : RDGFI_OFFER;
}

/* Decide what the send waits for once it has left. Returns the flags that its record needs. */
static uint8_t rdgfi_batch_choose_level(struct rdgfi_batch *batch, struct rdgfi_send *send,
					uint8_t type)
{
	struct rdgfi_outbound *tx = &batch->peer->tx;

	send->next_list = &tx->awaiting;
	if (type == RDGFI_OFFER || send->flags & FI_MATCH_COMPLETE)
		return RDGFI_ON_MATCH;
	if (send->flags & FI_DELIVERY_COMPLETE)
		return RDGFI_ON_DELIVERY;
	/* Or else a program could go on sending to a dead peer, and never be told. */
	if (send->flags & FI_TRANSMIT_COMPLETE || !tx->reached) {
		send->next_list = &tx->confirming;
		batch->confirm = true;
	} else {
		send->next_list = NULL;
		batch->silent |= !(send->flags & FI_COMPLETION);
	}
	return 0;
}

/* Returns false if the send cannot be in this batch, and so no later one can. */
static bool rdgfi_batch_add_send(struct rdgfi_batch *batch, struct rdgfi_send *send)
{
	struct rdgfi_record rec = {
		.type	= rdgfi_batch_choose(batch, send),
		.flags	= (send->flags & FI_TAGGED ? RDGFI_TAGGED : 0) |
			  (send->flags & FI_REMOTE_CQ_DATA ? RDGFI_HAS_DATA : 0),
		.tag	= send->tag,
		.data	= send->data,
	};
	size_t len = send->buffer.len, left = batch->stream.credit;
	bool apart = rec.type == RDGFI_EAGER && len > RDGFI_COPY_MAX;

	if (rec.type == RDGFI_EAGER) {
		rec.length = len;
		left -= rdgfi_cost(len);
	} else if (rec.type == RDGFI_OFFER) {
		rec.length = send->buffer.count * sizeof(struct rdgfi_segment);
	}
	batch->starved = !rec.type;
	if (batch->starved || !rdgfi_batch_has_room(batch, rec.length, apart))
		return false;
	if (rec.type == RDGFI_OFFER) {
		int err = rdgfi_send_offer(send);

		if (err && err != -EAGAIN)
			rdgfi_send_end(send, -err);
		if (err)
			return err != -EAGAIN;
	}

	/* Ask early, so that the grant is here before the credit has run out. */
	if (!batch->stream.asked && (rec.type == RDGFI_OFFER ? len <= RDGFI_EAGER_MAX :
				     left < batch->peer->tx.window / 2))
		rec.flags |= RDGFI_ASKS;
	rec.flags |= rdgfi_batch_choose_level(batch, send, rec.type);
	rdgfi_batch_put_in_stream(batch, &rec);
	batch->stream.credit = left;
	batch->sends++;
	send->id = rec.id;

	if (apart) {
		rdgfi_batch_put_apart(batch, send);
	} else if (rec.type == RDGFI_EAGER) {
		rdgfi_gather(batch->bytes + batch->len, &send->buffer);
		batch->len += len;
	} else if (rec.type == RDGFI_OFFER) {
		rdgfi_batch_put_segments(batch, send);
	}
	return true;
}

static void rdgfi_batch_fill(struct rdgfi_batch *batch, struct rdgfi_peer *peer)
{
	struct rdgfi_note *note;
	struct rdgfi_send *send;

	memset(batch, 0, offsetof(struct rdgfi_batch, vectors));
	batch->peer = peer;
	batch->stream = peer->tx.stream;
	if (peer->tx.probe_due)
		rdgfi_batch_put_in_stream(batch, &(struct rdgfi_record) { .type = RDGFI_ASK });
	if (peer->rx.grant_due)
		rdgfi_batch_put(batch, &(struct rdgfi_record) {
			.type = RDGFI_CREDIT, .value = peer->rx.grant, .id = peer->rx.floor,
		});
	rdg_list_for_each(note, &peer->notes, node) {
		if (!rdgfi_batch_has_room(batch, 0, false))
			return;
		rdgfi_batch_put(batch, &(struct rdgfi_record) {
			.type = note->type, .value = note->failed, .id = note->id,
		});
		batch->notes++;
	}
	rdg_list_for_each(send, &peer->tx.queued, node)
		if (peer->tx.barrier || send->transfer || !rdgfi_batch_add_send(batch, send))
			break;
	if (batch->starved && !batch->stream.asked && rdgfi_batch_has_room(batch, 0, false))
		rdgfi_batch_put_in_stream(batch, &(struct rdgfi_record) { .type = RDGFI_ASK });
}

static void rdgfi_batch_commit(struct rdgfi_batch *batch, uint64_t report_id)
{
	struct rdgfi_peer *peer = batch->peer;

	peer->tx.stream = batch->stream;
	peer->tx.probe_due = false;
	peer->tx.refused &= !batch->sends;
	peer->rx.grant_due = false;
	peer->rx.grant = 0;
	while (batch->notes--)
		rdgfi_note_free(peer, rdg_list_first(&peer->notes, struct rdgfi_note, node));
	while (batch->sends--) {
		struct rdgfi_send *send = rdg_list_first(&peer->tx.queued, struct rdgfi_send, node);

		/* The one report on this datagram must then also tell if a silent send is lost. */
		if (!send->next_list && batch->confirm && !(send->flags & FI_COMPLETION))
			send->next_list = &peer->tx.confirming;
		if (!send->next_list) {
			rdgfi_send_end(send, 0);
			continue;
		}
		if (send->next_list == &peer->tx.confirming)
			send->id = report_id;
		send->borrowed = false;
		rdg_list_move(send->next_list, &send->node);
	}
}

/* One of the program's buffers is bad. They go one at a time until it is found. */
static void rdgfi_batch_blame(const struct rdgfi_batch *batch)
{
	batch->peer->tx.faulted = batch->apart > 1;
	if (batch->apart == 1)
		rdgfi_send_end(batch->last_apart, FI_EFAULT);
}

static void rdgfi_batch_send(struct rdgfi_batch *batch)
{
	struct rdgfi_peer *peer = batch->peer;
	uint64_t id;
	int err;

	rdgfi_batch_cover_bytes(batch);
	if (batch->confirm)
		id = peer->ep->last_confirm += 2;
	else
		id = batch->silent ? RDGFI_ID_SILENT : RDGFI_ID_PLAIN;

	err = rdgfi_output(peer, batch->vectors, batch->count,
			   !id ? NULL : &(struct rdg_send_options) {
				   .flags = batch->confirm ? RDG_SEND_CONFIRM : 0, .id = id,
			   });
	if (!err)
		rdgfi_batch_commit(batch, id);
	else if (err == -EFAULT && batch->apart)
		rdgfi_batch_blame(batch);
	else if (err == -ENOMEM)
		rdgfi_peer_retry_soon(peer);
	else if (err != -EAGAIN)
		rdgfi_peer_end(peer, -err);
}

static bool rdgfi_peer_has_output(const struct rdgfi_peer *peer)
{
	return !rdg_list_is_empty(&peer->tx.queued) || !rdg_list_is_empty(&peer->notes) ||
	       peer->rx.grant_due || peer->tx.probe_due;
}

void rdgfi_peer_flush(struct rdgfi_peer *peer)
{
	struct rdgfi_batch batch;

	peer->tx.held_back = 0;
	while (rdgfi_peer_may_send(peer) && rdgfi_peer_has_output(peer)) {
		rdgfi_batch_fill(&batch, peer);
		if (batch.len)
			rdgfi_batch_send(&batch);
		else if (!rdgfi_send_start_transfer(peer))
			break;
	}
	rdgfi_mover_review(peer);
}
