// SPDX-License-Identifier: MIT
/* Reading the socket, and checking what peers send. */

#include "endpoint.h"

/* One for each of the peer's sends, as many for those that it cancelled, and ours. */
#define RDGFI_NOTES_MAX		(3 * RDGFI_SENDS_MAX)

static void rdgfi_take_report(struct rdgfi_endpoint *ep, struct rdgfi_peer *peer,
			      const struct rdg_report *report)
{
	/* We withdraw datagrams only from a peer that has timed out. */
	int error = report->error == ECANCELED ? ETIMEDOUT : report->error;

	/* The program cannot tell in any other way that such a send has failed. */
	if (report->id == RDGFI_ID_SILENT)
		rdgfi_cq_push(ep->tx.cq, ep->api.fid.context, FI_SEND, error);
	/* A transfer's statuses tell all. */
	if (!peer || (report->id && report->id % 2 == 0))
		return;
	if (report->id > RDGFI_ID_PLAIN)
		rdgfi_sends_confirmed(peer, report->id, error);
	if (!error) {
		peer->tx.reached = true;
		peer->quiet_ticks = 0;
	} else if (report->error != ECANCELED) {
		rdgfi_peer_missed(peer, error);
	}
}

void rdgfi_take_notices(struct rdgfi_endpoint *ep)
{
	struct rdg_event event;

	while (!rdg_receive(ep->fd, &event, NULL, 0, MSG_ERRQUEUE)) {
		struct rdgfi_peer *peer = rdgfi_peer_find(ep, &event.address);

		if (event.type == RDG_EVENT_REGION)
			rdgfi_send_revoked(ep, event.region.cookie);
		else if (event.type == RDG_EVENT_REPORT)
			rdgfi_take_report(ep, peer, &event.report);
		else if (peer && event.type == RDG_EVENT_WATCH)
			rdgfi_peer_watch_ended(peer, &event.watch);
		else if (peer && event.type == RDG_EVENT_ROOM)
			rdgfi_peer_unblock(peer);
	}
}

/* Set the message's length. Returns false if the body is not valid. */
static bool rdgfi_message_measure(struct rdgfi_message *message, const char *body)
{
	const struct rdgfi_record *rec = &message->rec;
	struct rdgfi_segment segment;

	if (rec->type != RDGFI_OFFER) {
		message->len = rec->type == RDGFI_EAGER ? rec->length : rec->tag;
		return rec->length <= RDGFI_EAGER_MAX;
	}
	if (rec->length % sizeof(segment) || rec->length > RDGFI_VECTORS * sizeof(segment))
		return false;
	message->len = 0;
	for (size_t at = 0; at < rec->length; at += sizeof(segment)) {
		memcpy(&segment, body + at, sizeof(segment));
		if (!segment.length || be64toh(segment.length) > RDGFI_MESSAGE_MAX - message->len)
			return false;
		message->len += be64toh(segment.length);
	}
	return true;
}

static int rdgfi_take_message(struct rdgfi_message *message, const char *body)
{
	const struct rdgfi_record *rec = &message->rec;
	struct rdgfi_peer *peer = message->peer;
	struct rdgfi_note *done = NULL;
	int err = 0;

	if (!rdgfi_message_measure(message, body))
		return -FI_EREMOTEIO;
	if (rec->type == RDGFI_OFFER || rec->flags & (RDGFI_ON_DELIVERY | RDGFI_ON_MATCH)) {
		if (peer->nr_notes >= RDGFI_NOTES_MAX)
			return -FI_ENOSPC;
		done = rdgfi_note_create(peer, RDGFI_DONE, rec->id);
		if (!done)
			return -FI_ENOMEM;
	}
	message->done = rec->type == RDGFI_OFFER ||
			(rec->type == RDGFI_EAGER && rec->flags & RDGFI_ON_MATCH) ? done : NULL;
	if (message->done)
		done = NULL;

	if (rec->type != RDGFI_WRITTEN)
		err = rdgfi_message_arrived(message, body);
	else if (peer->ep->caps & FI_REMOTE_WRITE && peer->ep->rx.cq)
		rdgfi_message_report(message, NULL, FI_RMA | FI_REMOTE_WRITE, 0)->entry.len =
			message->len;
	if (err)
		rdgfi_note_free(peer, done ?: message->done);
	else if (done)
		rdgfi_note_send(peer, done);
	return err;
}

/*
 * An id that is not the next one means that one end has restarted or given the other up. What
 * comes is taken all the same, and a grant tells the peer where our knowledge begins.
 */
static int rdgfi_take_in_stream(struct rdgfi_message *message, const char *body)
{
	const struct rdgfi_record *rec = &message->rec;
	bool answer = rec->type == RDGFI_ASK || rec->flags & RDGFI_ASKS;
	struct rdgfi_peer *peer = message->peer;
	int err = 0;

	if (!rec->id)
		return -FI_EREMOTEIO;
	if (rec->id != peer->rx.next_id) {
		rdgfi_inbound_begin(peer, rec->id);
		answer |= !(rec->flags & RDGFI_FIRST);
	}
	if (rec->value > peer->rx.credit)
		rdgfi_credit_claim(peer, rec->value);
	if (rec->type != RDGFI_ASK) {
		peer->rx.next_id++;
		peer->quiet_ticks = 0;
		err = rdgfi_take_message(message, body);
	}
	if (answer)
		rdgfi_credit_grant(peer);
	return err;
}

static int rdgfi_take_record(struct rdgfi_message *message, const char *body)
{
	struct rdgfi_peer *peer = message->peer;

	switch (message->rec.type) {
	case RDGFI_EAGER:
	case RDGFI_OFFER:
	case RDGFI_WRITTEN:
	case RDGFI_ASK:
		return rdgfi_take_in_stream(message, body);
	case RDGFI_CANCEL:
		rdgfi_message_cancelled(peer, message->rec.id);
		break;
	case RDGFI_CREDIT:
		rdgfi_sends_granted(peer, &message->rec);
		break;
	case RDGFI_DONE:
		peer->quiet_ticks = 0;
		rdgfi_send_answered(peer, &message->rec);
		break;
	}
	return 0;
}

/* The records before a fault have counted. */
static int rdgfi_take_records(struct rdgfi_endpoint *ep, const union rdg_address *from,
			      const char *bytes, size_t len)
{
	struct rdgfi_message message;
	size_t head;
	int err;

	head = len > RDGFI_DATAGRAM_MAX ? 0 : rdgfi_record_decode(&message.rec, bytes, len);
	if (!head)
		return -FI_EREMOTEIO;
	message.peer = rdgfi_peer_heard(ep, from);
	if (!message.peer)
		return -FI_ENOSPC;
	message.peer->gone = false;
	message.peer->tx.reached = true;
	do {
		err = rdgfi_take_record(&message, bytes + head);
		bytes += head + message.rec.length;
		len -= head + message.rec.length;
		if (err || !len)
			return err;
		head = rdgfi_record_decode(&message.rec, bytes, len);
	} while (head);
	return -FI_EREMOTEIO;
}

static void rdgfi_take_datagram(struct rdgfi_endpoint *ep, const struct rdg_event *event,
				const char *bytes)
{
	char text[RDG_ADDRESS_TEXT];
	struct rdgfi_peer *peer;
	int err;

	/* This may already be from the successor of a peer that is ending. */
	rdgfi_peers_finish(ep, false);
	err = rdgfi_take_records(ep, &event->address, bytes, event->datagram.len);
	ep->received++;
	if (!err)
		return;
	FI_WARN_SPARSE(&rdgfi_provider, FI_LOG_EP_DATA, "a datagram from %s is dropped: %s\n",
		       rdg_address_text(&event->address, text),
		       err == -FI_EREMOTEIO ? "it is malformed" : "there is no room for it");
	peer = rdgfi_peer_find(ep, &event->address);
	if (peer)
		rdgfi_peer_end(peer, -err);
}

/* One batch is read, so that the program can post further receives before the next. */
void rdgfi_take_input(struct rdgfi_endpoint *ep)
{
	const struct iovec *buffers = ep->domain->buffers;
	struct rdg_event events[RDG_RECEIVE_MAX];
	const struct rdgfi_cq *cq = ep->rx.cq;
	int count;

	/* Multi-receive buffers and writes with data give entries that nobody has counted on. */
	if (cq && cq->count >= cq->size + RDGFI_RECEIVES_MAX + RDGFI_SENDS_MAX)
		return;
	count = rdg_receive_many(ep->fd, events, buffers, RDG_RECEIVE_MAX, 0);
	for (int i = 0; i < count; i++) {
		if (events[i].type == RDG_EVENT_DATAGRAM) {
			rdgfi_take_datagram(ep, &events[i], buffers[i].iov_base);
		} else if (events[i].type == RDG_EVENT_STATUSES) {
			for (unsigned int j = 0; j < events[i].statuses.count; j++)
				rdgfi_piece_ended(&events[i].statuses.status[j]);
		}
	}
	rdgfi_peers_finish(ep, count < RDG_RECEIVE_MAX);
}
