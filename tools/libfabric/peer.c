// SPDX-License-Identifier: MIT
/* Peers. One exists only once the endpoint has had to do with that address. */

#include <search.h>

#include "endpoint.h"

#define RDGFI_STRANGERS_MAX	65536

struct rdgfi_peer *rdgfi_peer_find(struct rdgfi_endpoint *ep, const union rdg_address *address)
{
	struct rdgfi_peer **found = tfind(address, &ep->peer_tree, rdg_address_order);

	return found ? *found : NULL;
}

static struct rdgfi_peer *rdgfi_peer_create(struct rdgfi_endpoint *ep,
					    const union rdg_address *address, fi_addr_t index)
{
	struct rdgfi_peer *peer = malloc(sizeof(*peer));

	if (!peer)
		return NULL;
	*peer = (struct rdgfi_peer) { .address = *address, .ep = ep, .index = index };
	if (!tsearch(peer, &ep->peer_tree, rdg_address_order)) {
		free(peer);
		return NULL;
	}
	rdg_list_init(&peer->tx.queued);
	rdg_list_init(&peer->tx.confirming);
	rdg_list_init(&peer->tx.awaiting);
	rdg_list_init(&peer->tx.moving);
	for (int tagged = 0; tagged < RDGFI_KINDS; tagged++) {
		rdg_list_init(&peer->rx.posted[tagged]);
		rdg_list_init(&peer->rx.unexpected[tagged]);
	}
	rdg_list_init(&peer->notes);
	rdg_list_init(&peer->transfers);
	rdg_list_init(&peer->draining);
	rdgfi_outbound_begin(peer);
	rdg_list_add(&ep->peers, &peer->node);
	ep->nr_peers++;
	ep->nr_strangers += index == FI_ADDR_NOTAVAIL;
	return peer;
}

/* Returns the sender of a datagram, or NULL if it is new and there is no room for it. */
struct rdgfi_peer *rdgfi_peer_heard(struct rdgfi_endpoint *ep, const union rdg_address *address)
{
	struct rdgfi_peer *peer = ep->last_heard;

	if (!peer || memcmp(&peer->address, address, sizeof(*address)))
		peer = rdgfi_peer_find(ep, address);
	if (!peer) {
		fi_addr_t index = rdgfi_av_find(ep->av, address);

		if (index == FI_ADDR_NOTAVAIL && ep->nr_strangers >= RDGFI_STRANGERS_MAX)
			return NULL;
		peer = rdgfi_peer_create(ep, address, index);
	}
	if (peer && peer->index == FI_ADDR_NOTAVAIL && !peer->watched)
		rdgfi_need_ticks(ep->domain);
	ep->last_heard = peer;
	return peer;
}

int rdgfi_peer_get(struct rdgfi_endpoint *ep, fi_addr_t index, struct rdgfi_peer **peer)
{
	const union rdg_address *address;

	*peer = index < ep->by_index_room ? ep->by_index[index] : NULL;
	if (*peer)
		return 0;
	address = rdgfi_av_address(ep->av, index);
	if (!address)
		return -FI_EINVAL;
	if (rdgfi_table_reserve(&ep->by_index, &ep->by_index_room, index))
		return -FI_ENOMEM;
	*peer = rdgfi_peer_find(ep, address) ?: rdgfi_peer_create(ep, address, index);
	ep->by_index[index] = *peer;
	return *peer ? 0 : -FI_ENOMEM;
}

static void rdgfi_peer_unindex(struct rdgfi_peer *peer)
{
	if (peer->index < peer->ep->by_index_room)
		peer->ep->by_index[peer->index] = NULL;
	peer->ep->nr_strangers -= peer->index == FI_ADDR_NOTAVAIL;
}

/* @address has been inserted at @index, or removed if that is FI_ADDR_NOTAVAIL. */
void rdgfi_peers_reindex(struct rdgfi_av *av, const union rdg_address *address, fi_addr_t index)
{
	struct rdgfi_endpoint *ep;

	rdg_list_for_each(ep, &av->domain->endpoints, node) {
		struct rdgfi_peer *peer = ep->av == av ? rdgfi_peer_find(ep, address) : NULL;

		if (peer) {
			rdgfi_peer_unindex(peer);
			peer->index = index;
			ep->nr_strangers += index == FI_ADDR_NOTAVAIL;
			rdgfi_need_ticks(av->domain);
		}
	}
}

/* It has no operations and no messages. */
void rdgfi_peer_free(struct rdgfi_peer *peer)
{
	struct rdgfi_endpoint *ep = peer->ep;

	rdgfi_notes_drop(peer);
	rdgfi_credit_set(peer, 0, 0);
	rdgfi_peer_unindex(peer);
	rdg_list_remove(&peer->node);
	rdg_list_remove(&peer->due_node);
	rdg_list_remove(&peer->blocked_node);
	rdg_list_remove(&peer->ending_node);
	rdg_list_remove(&peer->mover_node);
	tdelete(peer, &ep->peer_tree, rdg_address_order);
	ep->last_heard = NULL;
	ep->nr_peers--;
	free(peer);
}

struct rdgfi_note *rdgfi_note_create(struct rdgfi_peer *peer, uint8_t type, uint64_t id)
{
	struct rdgfi_note *note = malloc(sizeof(*note));

	if (note) {
		*note = (struct rdgfi_note) { .id = id, .type = type };
		peer->nr_notes++;
	}
	return note;
}

/* @note may be NULL. */
void rdgfi_note_free(struct rdgfi_peer *peer, struct rdgfi_note *note)
{
	if (!note)
		return;
	rdg_list_remove(&note->node);
	peer->nr_notes--;
	free(note);
}

/* The kernel would keep a note to a dead node for ever. A live one learns more by asking. */
void rdgfi_note_send(struct rdgfi_peer *peer, struct rdgfi_note *note)
{
	if (peer->gone) {
		rdgfi_note_free(peer, note);
		return;
	}
	rdg_list_add(&peer->notes, &note->node);
	rdgfi_peer_mark_due(peer);
}

void rdgfi_notes_drop(struct rdgfi_peer *peer)
{
	struct rdgfi_note *note;

	rdg_list_for_each(note, &peer->notes, node)
		rdgfi_note_free(peer, note);
}
