// SPDX-License-Identifier: MIT
/*
 * Matching. A message takes the oldest receive that fits it, and a receive the oldest message.
 * Directed receives have lists at their peer, so that other peers' traffic does not slow them.
 */

#include "endpoint.h"

static bool rdgfi_is_tagged(const struct rdgfi_message *message)
{
	return message->rec.flags & RDGFI_TAGGED;
}

static bool rdgfi_tag_fits(const struct rdgfi_message *message, uint64_t tag, uint64_t ignore)
{
	return !rdgfi_is_tagged(message) || !((message->rec.tag ^ tag) & ~ignore);
}

static struct rdgfi_receive *rdgfi_find_posted(struct rdg_list *posted,
					       const struct rdgfi_message *message)
{
	struct rdgfi_receive *receive;

	rdg_list_for_each(receive, posted + rdgfi_is_tagged(message), node)
		if (rdgfi_tag_fits(message, receive->tag, receive->ignore))
			break;
	return receive;
}

/* @peer is NULL for any source. */
static struct rdgfi_message *rdgfi_find_unexpected(struct rdgfi_endpoint *ep,
						   struct rdgfi_peer *peer,
						   const struct rdgfi_call *call)
{
	bool tagged = call->kind & FI_TAGGED;
	struct rdgfi_message *message;

	if (peer) {
		rdg_list_for_each(message, &peer->rx.unexpected[tagged], peer_node)
			if (rdgfi_tag_fits(message, call->msg.tag, call->msg.ignore))
				break;
	} else {
		rdg_list_for_each(message, &ep->unexpected[tagged], node)
			if (rdgfi_tag_fits(message, call->msg.tag, call->msg.ignore))
				break;
	}
	return message;
}

/* @message is on the stack, and its body is in the domain's buffers. */
int rdgfi_message_arrived(struct rdgfi_message *message, const void *body)
{
	struct rdgfi_peer *peer = message->peer;
	struct rdgfi_receive *directed = rdgfi_find_posted(peer->rx.posted, message);
	struct rdgfi_receive *receive = rdgfi_find_posted(peer->ep->posted, message);
	size_t cost = message->rec.type == RDGFI_EAGER ? rdgfi_cost(message->len) : 0;
	struct rdgfi_message *kept;

	if (directed && (!receive || directed->order < receive->order))
		receive = directed;
	if (receive && cost) {
		rdgfi_credit_set(peer, peer->rx.credit - MIN(cost, peer->rx.credit), peer->rx.held);
		rdgfi_receive_copy(receive, message, body);
		return 0;
	}
	if (cost > peer->rx.credit)
		return -FI_ENOSPC;
	kept = rdgfi_message_keep(message, body);
	if (!kept)
		return -FI_ENOMEM;
	if (receive) {
		rdgfi_receive_take(receive, kept);
	} else {
		rdg_list_add(&peer->ep->unexpected[rdgfi_is_tagged(kept)], &kept->node);
		rdg_list_add(&peer->rx.unexpected[rdgfi_is_tagged(kept)], &kept->peer_node);
	}
	return 0;
}

/* Their payloads are gone. One that was claimed stays, and gives an error when it is read. */
void rdgfi_offers_drop(struct rdgfi_peer *peer)
{
	struct rdgfi_message *message;

	for (int tagged = 0; tagged < RDGFI_KINDS && peer->rx.offers; tagged++)
		rdg_list_for_each(message, &peer->rx.unexpected[tagged], peer_node)
			if (message->rec.type == RDGFI_OFFER)
				rdgfi_message_free(message);
}

void rdgfi_message_cancelled(struct rdgfi_peer *peer, uint64_t id)
{
	struct rdgfi_message *message;

	for (int tagged = 0; tagged < RDGFI_KINDS; tagged++) {
		rdg_list_for_each(message, &peer->rx.unexpected[tagged], peer_node) {
			if (message->rec.id == id) {
				rdgfi_message_free(message);
				return;
			}
		}
	}
}

static void rdgfi_message_show(struct rdgfi_message *message, const struct rdgfi_call *call)
{
	rdgfi_message_report(message, call->msg.context, call->kind, 0)->entry.len = message->len;
	if (call->flags & FI_DISCARD) {
		rdgfi_message_answer(message, false);
		rdgfi_message_free(message);
	} else if (call->flags & FI_CLAIM) {
		message->claim = call->msg.context;
		rdg_list_remove(&message->peer_node);
		rdg_list_move(&message->peer->ep->claimed, &message->node);
	}
}

static struct rdgfi_message *rdgfi_find_claimed(struct rdgfi_endpoint *ep, void *context)
{
	struct rdgfi_message *message;

	rdg_list_for_each(message, &ep->claimed, node)
		if (message->claim == context)
			break;
	return message;
}

static int rdgfi_receive_create(struct rdgfi_endpoint *ep, const struct rdgfi_call *call,
				struct rdgfi_receive **created)
{
	struct rdgfi_receive *receive = rdgfi_side_get(&ep->rx, sizeof(*receive));
	int err;

	if (!receive)
		return -FI_ENOMEM;
	err = rdgfi_vectors_set(&receive->buffer, call->msg.msg_iov, call->msg.iov_count);
	if (err || (call->flags & FI_MULTI_RECV && receive->buffer.count != 1)) {
		rdgfi_side_put(&ep->rx, &receive->node);
		return err ?: -FI_EINVAL;
	}
	receive->context = call->msg.context;
	receive->flags = call->flags | call->kind;
	receive->tag = call->msg.tag;
	receive->ignore = call->msg.ignore;
	receive->order = ep->next_order++;
	receive->used = 0;
	receive->least = MAX(ep->min_multi_recv, 1);
	receive->users = 0;
	receive->error = 0;
	*created = receive;
	return 0;
}

static int rdgfi_claimed_take(struct rdgfi_endpoint *ep, const struct rdgfi_call *call)
{
	struct rdgfi_message *message = rdgfi_find_claimed(ep, call->msg.context);
	struct rdgfi_receive *receive;
	int err;

	if (!message)
		return -FI_EINVAL;
	if (call->flags & FI_DISCARD) {
		rdgfi_message_show(message, call);
		return 0;
	}
	err = rdgfi_receive_create(ep, call, &receive);
	if (!err)
		rdgfi_receive_take(receive, message);
	return err;
}

/* The entry is the only answer to a peek, so it is written even if completion is selective. */
static void rdgfi_peek(struct rdgfi_endpoint *ep, struct rdgfi_peer *peer,
		       const struct rdgfi_call *call)
{
	struct rdgfi_message *message = rdgfi_find_unexpected(ep, peer, call);

	if (message)
		rdgfi_message_show(message, call);
	else
		rdgfi_cq_push(ep->rx.cq, call->msg.context, call->kind, FI_ENOMSG)->entry.tag =
			call->msg.tag;
}

static int rdgfi_receive_match(struct rdgfi_endpoint *ep, const struct rdgfi_call *call)
{
	struct rdgfi_message *message;
	struct rdgfi_receive *receive;
	struct rdgfi_peer *peer = NULL;
	int err;

	if (ep->caps & FI_DIRECTED_RECV && call->msg.addr != FI_ADDR_UNSPEC) {
		err = rdgfi_peer_get(ep, call->msg.addr, &peer);
		if (err)
			return err;
		rdgfi_need_ticks(ep->domain);
	}
	if (call->flags & FI_PEEK) {
		rdgfi_peek(ep, peer, call);
		return 0;
	}
	err = rdgfi_receive_create(ep, call, &receive);
	if (err)
		return err;
	rdg_list_add((peer ? peer->rx.posted : ep->posted) + !!(call->kind & FI_TAGGED),
		     &receive->node);
	do
		message = rdgfi_find_unexpected(ep, peer, call);
	while (message && rdgfi_receive_take(receive, message));
	return 0;
}

ssize_t rdgfi_receive_post(struct rdgfi_endpoint *ep, const struct rdgfi_call *call)
{
	uint64_t action = call->flags & (FI_PEEK | FI_CLAIM | FI_DISCARD);

	if (action == FI_DISCARD || action == (FI_PEEK | FI_CLAIM | FI_DISCARD))
		return -FI_EBADFLAGS;
	if (action & FI_CLAIM && !call->msg.context)
		return -FI_EINVAL;
	if (action & FI_PEEK)
		rdgfi_progress(ep->domain);
	if (!rdgfi_side_has_room(&ep->rx, ep->domain))
		return -FI_EAGAIN;
	if (action & FI_CLAIM && !(action & FI_PEEK))
		return rdgfi_claimed_take(ep, call);
	return rdgfi_receive_match(ep, call);
}

bool rdgfi_receive_cancel(struct rdgfi_endpoint *ep, struct rdg_list *posted, void *context)
{
	struct rdgfi_receive *receive;

	for (int tagged = 0; tagged < RDGFI_KINDS; tagged++) {
		rdg_list_for_each(receive, &posted[tagged], node) {
			if (receive->context == context) {
				rdgfi_receive_end(ep, receive, FI_ECANCELED);
				return true;
			}
		}
	}
	return false;
}

void rdgfi_receives_end(struct rdgfi_endpoint *ep, struct rdg_list *posted, int error)
{
	struct rdgfi_receive *receive;

	for (int tagged = 0; tagged < RDGFI_KINDS; tagged++)
		rdg_list_for_each(receive, &posted[tagged], node)
			rdgfi_receive_end(ep, receive, error);
}
