// SPDX-License-Identifier: MIT
/* Sends, reads and writes, from the call to the completion. They leave in the order posted. */

#include "endpoint.h"

#define RDGFI_TX_KINDS		(FI_MSG | FI_TAGGED | FI_RMA | FI_SEND | FI_READ | FI_WRITE)
/* So many sends to a peer leave at once, before later ones wait to share a datagram. */
#define RDGFI_PROMPT_SENDS	4
/* Streams begin this far apart, so that an answer to an old one matches nothing in the new. */
#define RDGFI_STREAM_GAP	(1ULL << 32)

void rdgfi_outbound_begin(struct rdgfi_peer *peer)
{
	struct rdgfi_outbound *tx = &peer->tx;

	tx->first_id = MAX(peer->ep->next_stream, tx->stream.next_id + 1);
	peer->ep->next_stream = tx->first_id + RDGFI_STREAM_GAP;
	tx->stream = (struct rdgfi_stream) { tx->first_id, RDGFI_BASE_CREDIT };
	tx->window = RDGFI_BASE_CREDIT;
	tx->probe_due = false;
	tx->refused = false;
	tx->reached = false;
}

static void rdgfi_send_release(struct rdgfi_endpoint *ep, struct rdgfi_send *send)
{
	if (send->copy || send->transfer) {
		free(send->copy);
		free(send->transfer);
	}
	rdgfi_side_put(&ep->tx, &send->node);
}

static void rdgfi_send_complete(struct rdgfi_endpoint *ep, struct rdgfi_send *send, int error)
{
	struct rdgfi_cntr *cntr = ep->counters[send->flags & FI_SEND ? RDGFI_COUNT_SENDS :
					       send->flags & FI_READ ? RDGFI_COUNT_READS :
								       RDGFI_COUNT_WRITES];

	if (error || send->flags & FI_COMPLETION)
		rdgfi_cq_push(ep->tx.cq, send->context, send->flags & RDGFI_TX_KINDS, error);
	rdgfi_cntr_count(cntr, error);
	rdgfi_send_release(ep, send);
}

/*
 * After a success the peer has finished reading. After a failure it may not have, and must not
 * get what the program puts in the buffer next, so the completion waits for the regions.
 */
void rdgfi_send_end(struct rdgfi_send *send, int error)
{
	struct rdgfi_endpoint *ep = send->peer->ep;

	send->borrowed = false;
	for (size_t i = send->regions; i--;) {
		if (rdg_region_revoke(ep->fd, send->cookies[i])) {
			/* The kernel has no room for the notice, so wait for the region here. */
			rdg_region_free(ep->fd, send->cookies[i]);
			send->cookies[i] = send->cookies[--send->regions];
		}
	}
	if (!error || !send->regions) {
		rdgfi_send_complete(ep, send, error);
		return;
	}
	send->peer = NULL;
	send->error = error;
	rdg_list_move(&ep->revoking, &send->node);
}

void rdgfi_send_revoked(struct rdgfi_endpoint *ep, uint64_t cookie)
{
	struct rdgfi_send *send;

	rdg_list_for_each(send, &ep->revoking, node) {
		for (size_t i = 0; i < send->regions; i++) {
			if (send->cookies[i] != cookie)
				continue;
			send->cookies[i] = send->cookies[--send->regions];
			if (!send->regions)
				rdgfi_send_complete(ep, send, send->error);
			return;
		}
	}
}

/* The socket has closed, which has freed the regions. */
void rdgfi_sends_discard(struct rdgfi_endpoint *ep)
{
	struct rdgfi_send *send;

	rdg_list_for_each(send, &ep->revoking, node)
		rdgfi_send_release(ep, send);
}

void rdgfi_sends_end(struct rdg_list *sends, int error)
{
	struct rdgfi_send *send;

	rdg_list_for_each(send, sends, node)
		rdgfi_send_end(send, error);
}

/* The kernel has reported on a datagram. Its sends are next to each other in the list. */
void rdgfi_sends_confirmed(struct rdgfi_peer *peer, uint64_t id, int error)
{
	struct rdgfi_send *send;

	rdg_list_for_each(send, &peer->tx.confirming, node) {
		if (send->id > id)
			break;
		if (send->id == id)
			rdgfi_send_end(send, error);
	}
}

void rdgfi_send_answered(struct rdgfi_peer *peer, const struct rdgfi_record *rec)
{
	struct rdgfi_send *send;

	rdg_list_for_each(send, &peer->tx.awaiting, node) {
		if (send->id == rec->id) {
			rdgfi_send_end(send, rec->value ? FI_EREMOTEIO : 0);
			return;
		}
	}
}

/* The id of a grant is the first that the peer knows of, so it will answer no earlier one. */
void rdgfi_sends_granted(struct rdgfi_peer *peer, const struct rdgfi_record *rec)
{
	struct rdgfi_outbound *tx = &peer->tx;
	struct rdgfi_send *send;

	if (rec->id < tx->first_id || rec->id > tx->stream.next_id)
		return;
	rdg_list_for_each(send, &tx->awaiting, node) {
		if (send->id >= rec->id)
			break;
		rdgfi_send_end(send, FI_ECONNRESET);
	}
	tx->stream.credit = MIN((uint64_t)tx->stream.credit + rec->value, UINT32_MAX);
	tx->stream.asked = false;
	tx->refused = false;
	tx->window = tx->stream.credit;
	rdgfi_peer_mark_due(peer);
}

static int rdgfi_send_keep_copy(struct rdgfi_send *send)
{
	if (send->buffer.len) {
		send->copy = malloc(send->buffer.len);
		if (!send->copy)
			return -FI_ENOMEM;
		rdgfi_gather(send->copy, &send->buffer);
		send->buffer.iov[0] = (struct iovec) { send->copy, send->buffer.len };
		send->buffer.count = 1;
	}
	send->borrowed = false;
	return 0;
}

/* Let the peer's node read the buffer. Returns -EAGAIN, with the peer blocked, if not yet. */
int rdgfi_send_offer(struct rdgfi_send *send)
{
	struct rdgfi_peer *peer = send->peer;

	if (send->borrowed && rdgfi_send_keep_copy(send))
		return rdgfi_peer_retry_soon(peer);
	for (; send->regions < send->buffer.count; send->regions++) {
		const struct iovec *iov = &send->buffer.iov[send->regions];

		if (rdg_region_register(peer->ep->fd, iov->iov_base, iov->iov_len,
					RDG_MR_READ | RDG_MR_ON_DEMAND, &peer->address,
					&send->cookies[send->regions]))
			return errno == ENOBUFS || errno == ENOMEM ? rdgfi_peer_retry_soon(peer) :
								     -errno;
	}
	return 0;
}

/* The target hears of a write's data by a record, which can leave only now that it is in place. */
static void rdgfi_send_moved(struct rdgfi_transfer *transfer)
{
	struct rdgfi_send *send = transfer->owner;

	send->transfer = NULL;
	if (transfer->error || !(send->flags & FI_REMOTE_CQ_DATA)) {
		rdgfi_send_end(send, transfer->error);
		return;
	}
	rdg_list_move(&send->peer->tx.queued, &send->node);
	rdgfi_peer_mark_due(send->peer);
}

/* Returns false unless a read or a write was next, and could begin. */
bool rdgfi_send_start_transfer(struct rdgfi_peer *peer)
{
	struct rdgfi_send *send = rdg_list_first(&peer->tx.queued, struct rdgfi_send, node);

	if (!send || !send->transfer || peer->tx.barrier)
		return false;
	rdg_list_move(&peer->tx.moving, &send->node);
	peer->tx.barrier = send->transfer;
	rdgfi_transfer_start(send->transfer);
	return true;
}

static int rdgfi_send_prepare_rma(struct rdgfi_send *send, const struct rdgfi_call *call)
{
	struct rdgfi_transfer transfer = {
		.peer = send->peer, .write = send->flags & FI_WRITE,
		.done = rdgfi_send_moved, .owner = send,
	};
	size_t len = 0, count = 0;

	if (call->remote_count > RDGFI_VECTORS)
		return -FI_EINVAL;
	for (size_t i = 0; i < call->remote_count; i++) {
		len += MIN(call->remote[i].len, RDGFI_MESSAGE_MAX);
		if (call->remote[i].addr > UINT64_MAX - RDGFI_MESSAGE_MAX)
			return -FI_EINVAL;
		if (call->remote[i].len)
			transfer.remote[count++] = call->remote[i];
	}
	if (len < send->buffer.len)
		return -FI_EINVAL;
	/* The record of a write with data has the length where a message has its tag. */
	send->tag = send->buffer.len;
	if (send->borrowed && rdgfi_send_keep_copy(send))
		return -FI_ENOMEM;
	if (!send->buffer.len)
		return 0;
	transfer.local = send->buffer;
	send->transfer = malloc(sizeof(transfer));
	if (!send->transfer)
		return -FI_ENOMEM;
	*send->transfer = transfer;
	return 0;
}

static int rdgfi_send_prepare(struct rdgfi_send *send, const struct rdgfi_call *call)
{
	int err;

	send->context = call->msg.context;
	send->flags = call->flags | call->kind;
	send->tag = call->msg.tag;
	send->data = call->flags & FI_REMOTE_CQ_DATA ? call->msg.data : 0;
	send->borrowed = call->flags & FI_INJECT;
	send->copy = NULL;
	send->transfer = NULL;
	send->regions = 0;
	err = rdgfi_vectors_set(&send->buffer, call->msg.msg_iov, call->msg.iov_count);
	if (err || send->buffer.len > (send->borrowed ? RDGFI_INJECT_MAX : RDGFI_MESSAGE_MAX))
		return err ?: -FI_EMSGSIZE;
	return call->kind & FI_RMA ? rdgfi_send_prepare_rma(send, call) : 0;
}

/*
 * Small sends are much faster when they share a datagram. One can wait for others if the program
 * is sure to call again: it has said so, or it has a completion to look for.
 */
static bool rdgfi_send_may_wait(struct rdgfi_send *send)
{
	struct rdgfi_endpoint *ep = send->peer->ep;
	struct rdgfi_outbound *tx = &send->peer->tx;

	if (send->flags & FI_RMA || send->buffer.len > RDGFI_COPY_MAX || ep->domain->sleepers)
		return false;
	if (send->borrowed && (!(send->flags & FI_MORE) || rdgfi_send_keep_copy(send)))
		return false;
	tx->burst = tx->round == ep->domain->round ? tx->burst + 1 : 1;
	tx->round = ep->domain->round;
	if (!(send->flags & FI_MORE) &&
	    (tx->burst <= RDGFI_PROMPT_SENDS || !(send->flags & FI_COMPLETION)))
		return false;
	tx->held_back += sizeof(struct rdgfi_head) + send->buffer.len;
	/* The next of this size would not fit any more. */
	return tx->held_back + sizeof(struct rdgfi_head) + send->buffer.len <= RDGFI_BATCH_MAX;
}

/* An injected message never waits here, as the program need not call again to have it sent. */
static ssize_t rdgfi_send_insist(struct rdgfi_endpoint *ep, struct rdgfi_send *send)
{
	rdgfi_progress(ep->domain);
	/* A peer that is ending fails the send without looking at its buffer. */
	if (!send->borrowed || send->peer->error)
		return 0;
	send->peer->tx.refused = true;
	rdgfi_send_release(ep, send);
	return -FI_EAGAIN;
}

ssize_t rdgfi_send_post(struct rdgfi_endpoint *ep, const struct rdgfi_call *call)
{
	struct rdgfi_send *send;
	int err;

	if (!rdgfi_side_has_room(&ep->tx, ep->domain))
		return -FI_EAGAIN;
	send = rdgfi_side_get(&ep->tx, sizeof(*send));
	if (!send)
		return -FI_ENOMEM;
	err = rdgfi_peer_get(ep, call->msg.addr, &send->peer);
	if (err) {
		rdgfi_side_put(&ep->tx, &send->node);
		return err;
	}
	err = rdgfi_send_prepare(send, call);
	if (err) {
		rdgfi_send_release(ep, send);
		return err;
	}
	if (send->flags & FI_RMA && !send->transfer && !(send->flags & FI_REMOTE_CQ_DATA)) {
		rdgfi_send_end(send, 0);
		return 0;
	}

	rdg_list_add(&send->peer->tx.queued, &send->node);
	rdgfi_need_ticks(ep->domain);
	if (rdgfi_send_may_wait(send)) {
		rdgfi_peer_mark_due(send->peer);
		ep->domain->flush_due |= !!(send->flags & FI_MORE);
		/* The program may be waiting on the descriptor in another thread. */
		rdgfi_wait_signal(&ep->tx.cq->wait);
		return 0;
	}
	rdgfi_peer_flush(send->peer);
	if (!rdg_list_is_empty(&ep->domain->movers))
		rdgfi_flush(ep->domain);
	return send->borrowed ? rdgfi_send_insist(ep, send) : 0;
}

static struct rdgfi_send *rdgfi_send_find(struct rdg_list *sends, void *context)
{
	struct rdgfi_send *send;

	rdg_list_for_each(send, sends, node)
		if (send->context == context && !(send->transfer && send->transfer->error))
			break;
	return send;
}

/* One that has left may still arrive. One that waits for the kernel's report is left to that. */
bool rdgfi_send_cancel(struct rdgfi_peer *peer, void *context)
{
	struct rdgfi_send *send = rdgfi_send_find(&peer->tx.moving, context);

	if (send) {
		rdgfi_transfer_abort(send->transfer, FI_ECANCELED);
		return true;
	}
	send = rdgfi_send_find(&peer->tx.awaiting, context);
	if (send) {
		struct rdgfi_note *note = rdgfi_note_create(peer, RDGFI_CANCEL, send->id);

		if (note)
			rdgfi_note_send(peer, note);
	} else {
		send = rdgfi_send_find(&peer->tx.queued, context);
	}
	if (!send)
		return false;
	rdgfi_send_end(send, FI_ECANCELED);
	rdgfi_peer_mark_due(peer);
	return true;
}
