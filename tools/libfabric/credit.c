// SPDX-License-Identifier: MIT
/*
 * The bound on unexpected messages. A peer needs credit for each eager message, and is charged
 * for its credit and for what we hold of its messages. Each peer may have RDGFI_BASE_CREDIT, and
 * any more comes out of the endpoint's pool. A peer that gets no credit keeps its payloads and
 * offers them, so we never have to stop reading the socket.
 */

#include "endpoint.h"

#define RDGFI_WINDOW_MAX	(2U << 20)
#define RDGFI_WINDOW_GROWTH	4
/* A peer that has restarted counts on its base credit, though we still hold its old messages. */
#define RDGFI_OVERDRAFT		(1U << 20)

static size_t rdgfi_less(size_t a, size_t b)
{
	return a > b ? a - b : 0;
}

void rdgfi_credit_set(struct rdgfi_peer *peer, size_t credit, size_t held)
{
	peer->ep->pool_used += rdgfi_less(credit + held, RDGFI_BASE_CREDIT) -
			       rdgfi_less(peer->rx.credit + peer->rx.held, RDGFI_BASE_CREDIT);
	peer->rx.credit = credit;
	peer->rx.held = held;
}

/* Raise the credit towards @goal, taking at most @spare from the pool. Returns the rise. */
static size_t rdgfi_credit_raise(struct rdgfi_peer *peer, size_t goal, size_t spare)
{
	size_t own = rdgfi_less(RDGFI_BASE_CREDIT, peer->rx.credit + peer->rx.held);
	size_t rise = MIN(rdgfi_less(goal, peer->rx.credit), own + spare);

	rdgfi_credit_set(peer, peer->rx.credit + rise, peer->rx.held);
	return rise;
}

/* The peer has credit that we do not know of: its first, or some from before we forgot it. */
void rdgfi_credit_claim(struct rdgfi_peer *peer, size_t claimed)
{
	size_t limit = peer->ep->pool + (claimed <= RDGFI_BASE_CREDIT ? RDGFI_OVERDRAFT : 0);

	rdgfi_credit_raise(peer, MIN(claimed, RDGFI_WINDOW_MAX),
			   rdgfi_less(limit, peer->ep->pool_used));
}

/*
 * Answer the peer, even with nothing. Credit that lies idle at all of the peers takes at most
 * half of the pool. An eighth is kept for claims, and no grant takes more than half of the rest.
 */
void rdgfi_credit_grant(struct rdgfi_peer *peer)
{
	const struct rdgfi_endpoint *ep = peer->ep;
	size_t share = MIN(ep->pool / 2 / MAX(ep->nr_peers, ep->av->expected), RDGFI_WINDOW_MAX);
	struct rdgfi_inbound *rx = &peer->rx;

	rx->window = MAX(MIN(rx->window * RDGFI_WINDOW_GROWTH, share), RDGFI_BASE_CREDIT);
	rx->grant += rdgfi_credit_raise(peer, rx->window,
					rdgfi_less(ep->pool - ep->pool / 8, ep->pool_used) / 2);
	rx->grant = MIN(rx->grant, rx->credit);
	rx->grant_due = true;
	rdgfi_peer_mark_due(peer);
}

/* Forget the peer's stream, and take it up again at @id, or when it next sends if that is 0. */
void rdgfi_inbound_begin(struct rdgfi_peer *peer, uint64_t id)
{
	rdgfi_offers_drop(peer);
	rdgfi_credit_set(peer, 0, peer->rx.held);
	peer->rx.floor = id;
	peer->rx.next_id = id;
	peer->rx.window = RDGFI_BASE_CREDIT;
	peer->rx.grant = 0;
	peer->rx.grant_due = false;
}
