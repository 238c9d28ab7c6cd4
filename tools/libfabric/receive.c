// SPDX-License-Identifier: MIT
/* A message and the receive that it has matched, up to the completion. */

#include "endpoint.h"

#define RDGFI_RX_KINDS	(FI_MSG | FI_TAGGED | FI_RECV)

/* The allocator adds up to 16 bytes. */
static_assert(sizeof(struct rdgfi_message) + 16 <= RDGFI_OVERHEAD, "a message's cost is too low");

/* The caller has checked the credit. The copy takes over the note. */
struct rdgfi_message *rdgfi_message_keep(const struct rdgfi_message *message, const void *body)
{
	struct rdgfi_message *kept = malloc(sizeof(*kept) + message->rec.length);
	struct rdgfi_peer *peer = message->peer;
	size_t cost = rdgfi_cost(message->len);

	if (!kept)
		return NULL;
	*kept = (struct rdgfi_message) {
		.peer = peer, .done = message->done, .rec = message->rec, .len = message->len,
	};
	memcpy(kept->body, body, message->rec.length);
	peer->rx.messages++;
	if (message->rec.type == RDGFI_EAGER)
		rdgfi_credit_set(peer, peer->rx.credit - cost, peer->rx.held + cost);
	else
		peer->rx.offers++;
	return kept;
}

void rdgfi_message_free(struct rdgfi_message *message)
{
	struct rdgfi_peer *peer = message->peer;

	if (message->rec.type == RDGFI_EAGER)
		rdgfi_credit_set(peer, peer->rx.credit, peer->rx.held - rdgfi_cost(message->len));
	else
		peer->rx.offers--;
	/* A tick frees a peer that is gone. */
	if (!--peer->rx.messages && peer->gone)
		rdgfi_need_ticks(peer->ep->domain);
	rdgfi_note_free(peer, message->done);
	rdg_list_remove(&message->node);
	rdg_list_remove(&message->peer_node);
	free(message);
}

void rdgfi_message_answer(struct rdgfi_message *message, bool failed)
{
	if (!message->done)
		return;
	message->done->failed = failed;
	rdgfi_note_send(message->peer, message->done);
	message->done = NULL;
	message->peer->ep->domain->flush_due = true;
}

static bool rdgfi_source_is_error(const struct rdgfi_peer *peer)
{
	return peer->ep->caps & FI_SOURCE_ERR && peer->index == FI_ADDR_NOTAVAIL;
}

/* Returns an entry that has all that the sender gave, for the caller to add the length. */
struct rdgfi_completion *rdgfi_message_report(const struct rdgfi_message *message, void *context,
					      uint64_t flags, int error)
{
	const struct rdgfi_peer *peer = message->peer;
	struct rdgfi_completion *completion = rdgfi_cq_push(peer->ep->rx.cq, context, flags, error);

	if (message->rec.flags & RDGFI_HAS_DATA) {
		completion->entry.flags |= FI_REMOTE_CQ_DATA;
		completion->entry.data = message->rec.data;
	}
	if (flags & FI_TAGGED)
		completion->entry.tag = message->rec.tag;
	if (peer->ep->caps & FI_SOURCE)
		completion->source = peer->index;
	if (rdgfi_source_is_error(peer)) {
		completion->error = error ?: FI_EADDRNOTAVAIL;
		completion->stranger = peer->address;
	}
	return completion;
}

/* It has left its list early, and no message is being read into it. */
static void rdgfi_receive_fail(struct rdgfi_endpoint *ep, struct rdgfi_receive *receive)
{
	uint64_t flags = receive->flags & (RDGFI_RX_KINDS | FI_MULTI_RECV);

	rdgfi_cq_push(ep->rx.cq, receive->context, flags, receive->error)->entry.tag = receive->tag;
	rdgfi_cntr_count(ep->counters[RDGFI_COUNT_RECEIVES], receive->error);
	rdgfi_side_put(&ep->rx, &receive->node);
}

void rdgfi_receive_end(struct rdgfi_endpoint *ep, struct rdgfi_receive *receive, int error)
{
	rdg_list_remove(&receive->node);
	receive->error = error;
	if (!receive->users)
		rdgfi_receive_fail(ep, receive);
}

/* Find the place for @len bytes, or as many as fit. A receive that is used up leaves its list. */
static void rdgfi_receive_place(struct rdgfi_receive *receive, size_t len,
				struct rdgfi_vectors *place)
{
	*place = receive->buffer;
	place->len = MIN(len, receive->buffer.len - receive->used);
	if (receive->flags & FI_MULTI_RECV) {
		place->iov[0] = (struct iovec) {
			(char *)place->iov[0].iov_base + receive->used, place->len
		};
		receive->used += place->len;
	}
	if (!(receive->flags & FI_MULTI_RECV) ||
	    receive->buffer.len - receive->used < receive->least)
		rdg_list_remove(&receive->node);
	receive->users++;
}

static void rdgfi_receive_complete(struct rdgfi_receive *receive, struct rdgfi_message *message,
				   const struct rdgfi_vectors *place, int error)
{
	bool last = !--receive->users && !rdg_is_listed(&receive->node);
	bool release = last && receive->flags & FI_MULTI_RECV && !receive->error;
	struct rdgfi_endpoint *ep = message->peer->ep;
	struct rdgfi_completion *completion;

	/* A message that is cut short is no failure of its sender's. */
	rdgfi_message_answer(message, error);
	if (!error && place->len < message->len)
		error = FI_ETRUNC;
	if (error || receive->flags & FI_COMPLETION || rdgfi_source_is_error(message->peer)) {
		completion = rdgfi_message_report(message, receive->context,
						  receive->flags & RDGFI_RX_KINDS, error);
		if (!error || error == FI_ETRUNC) {
			completion->entry.len = place->len;
			completion->olen = message->len - place->len;
		}
		if (receive->flags & FI_MULTI_RECV)
			completion->entry.buf = place->iov[0].iov_base;
		if (release && !completion->error) {
			completion->entry.flags |= FI_MULTI_RECV;
			release = false;
		}
	}
	if (release)
		rdgfi_cq_push(ep->rx.cq, receive->context, FI_MULTI_RECV, 0);
	rdgfi_cntr_count(ep->counters[RDGFI_COUNT_RECEIVES], error);
	if (last && receive->error)
		rdgfi_receive_fail(ep, receive);
	else if (last)
		rdgfi_side_put(&ep->rx, &receive->node);
}

/* Returns whether the receive can take a further message. */
bool rdgfi_receive_copy(struct rdgfi_receive *receive, struct rdgfi_message *message,
			const void *body)
{
	struct rdgfi_vectors place;
	bool more;

	rdgfi_receive_place(receive, message->len, &place);
	more = rdg_is_listed(&receive->node);
	rdgfi_scatter(&place, body, place.len);
	rdgfi_receive_complete(receive, message, &place, 0);
	return more;
}

static void rdgfi_fetch_done(struct rdgfi_transfer *transfer)
{
	struct rdgfi_message *message = transfer->owner;

	/* The program gave no key. The sender has withdrawn its buffer, or has gone. */
	rdgfi_receive_complete(message->receive, message, &transfer->local,
			       transfer->error == FI_EACCES ? FI_ECONNABORTED : transfer->error);
	rdgfi_message_free(message);
}

static bool rdgfi_fetch_start(struct rdgfi_receive *receive, struct rdgfi_message *message)
{
	struct rdgfi_transfer plan = {
		.peer = message->peer, .done = rdgfi_fetch_done, .owner = message,
	}, *transfer;
	struct rdgfi_segment segment;
	bool more;

	message->receive = receive;
	rdgfi_receive_place(receive, message->len, &plan.local);
	more = rdg_is_listed(&receive->node);
	for (size_t i = 0; i < message->rec.length / sizeof(segment); i++) {
		memcpy(&segment, message->body + i * sizeof(segment), sizeof(segment));
		plan.remote[i].key = be64toh(segment.cookie);
		plan.remote[i].len = be64toh(segment.length);
	}
	transfer = plan.local.len ? malloc(sizeof(*transfer)) : NULL;
	if (transfer) {
		*transfer = plan;
		rdgfi_transfer_start(transfer);
		message->peer->ep->domain->flush_due = true;
	} else {
		plan.error = plan.local.len ? FI_ENOMEM : 0;
		rdgfi_fetch_done(&plan);
	}
	return more;
}

/* The same as rdgfi_receive_copy(), for a message that was kept. */
bool rdgfi_receive_take(struct rdgfi_receive *receive, struct rdgfi_message *message)
{
	bool more;

	rdg_list_remove(&message->node);
	rdg_list_remove(&message->peer_node);
	if (message->rec.type == RDGFI_OFFER)
		return rdgfi_fetch_start(receive, message);
	more = rdgfi_receive_copy(receive, message, message->body);
	rdgfi_message_free(message);
	return more;
}
