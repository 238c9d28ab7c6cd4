// SPDX-License-Identifier: MIT
/*
 * How a peer's end is noticed, and what follows.
 *
 * A job has a pair for every two of its processes, far more than a user may have watches. So a
 * peer is watched only while something has been waiting for it in vain, or while it is a stranger,
 * whose state nobody else would ever free.
 *
 * The end has two steps. rdgfi_peer_end() stops all sending. Once the peer's last datagrams have
 * been read, what is left fails, and the peer stands for whichever socket has that address next.
 */

#include "endpoint.h"

#define RDGFI_QUIET_TICKS	2
#define RDGFI_PROBE_TICKS_MAX	64
/* Without a count from the kernel, read until the socket is empty or has given so many. */
#define RDGFI_DRAIN_MAX		65536

void rdgfi_peer_end(struct rdgfi_peer *peer, int error)
{
	if (peer->error)
		return;
	peer->error = error;
	peer->drain_until = peer->ep->received + RDGFI_DRAIN_MAX;
	rdg_list_add(&peer->ep->ending, &peer->ending_node);
	rdgfi_timer_set(peer->ep->domain, RDGFI_RETRY_MS);
}

/*
 * End all that needs the peer, but with @patient not what only waits for a record from it. Whole
 * messages that came from it stay.
 */
void rdgfi_peer_fail(struct rdgfi_peer *peer, int error, bool patient)
{
	peer->gone = true;
	rdgfi_transfers_abort(peer, error);
	if (!patient) {
		rdgfi_sends_end(&peer->tx.awaiting, error);
		rdgfi_receives_end(peer->ep, peer->rx.posted, error);
	}
	rdgfi_sends_end(&peer->tx.queued, error);
	rdgfi_outbound_begin(peer);
	rdgfi_inbound_begin(peer, 0);
	rdgfi_notes_drop(peer);
}

static void rdgfi_peer_finish(struct rdgfi_peer *peer)
{
	char text[RDG_ADDRESS_TEXT];
	int error = peer->error;

	rdgfi_inform(FI_LOG_EP_DATA, "%s is given up: %s\n", rdg_address_text(&peer->address, text),
		     rdg_strerror(error));
	/* The kernel would go on trying to reach the node, and keep room in the socket for that. */
	if (error == ETIMEDOUT)
		rdg_withdraw_to(peer->ep->fd, &peer->address);
	/*
	 * A watch that began after the close does not wait for what the closed socket still has to
	 * send. So that is given up only at the second refusal, with no word in between.
	 */
	rdgfi_peer_fail(peer, error, error == ECONNREFUSED && !peer->gone);
	peer->error = 0;
	rdg_list_remove(&peer->ending_node);
	rdg_list_remove(&peer->blocked_node);
	rdgfi_need_ticks(peer->ep->domain);
}

/* @drained says that the socket was empty just now. */
void rdgfi_peers_finish(struct rdgfi_endpoint *ep, bool drained)
{
	struct rdgfi_peer *peer;

	rdg_list_for_each(peer, &ep->ending, ending_node)
		if (drained || ep->received >= peer->drain_until)
			rdgfi_peer_finish(peer);
}

static void rdgfi_peer_watch(struct rdgfi_peer *peer)
{
	struct rdgfi_endpoint *ep = peer->ep;

	if (peer->watched || ep->short_of_watches)
		return;
	peer->watched = !rdg_watch_begin(ep->fd, &peer->address);
	if (peer->watched)
		return;
	if (errno == ENOBUFS || errno == ENOMEM) {
		ep->short_of_watches = true;
		FI_WARN_SPARSE(&rdgfi_provider, FI_LOG_EP_DATA,
			       "peers go unwatched; see net.rdg.max_user_watches\n");
	} else {
		rdgfi_peer_end(peer, errno);
	}
}

static void rdgfi_peer_unwatch(struct rdgfi_peer *peer)
{
	if (peer->watched)
		rdg_watch_end(peer->ep->fd, &peer->address);
	peer->watched = false;
}

void rdgfi_peer_watch_ended(struct rdgfi_peer *peer, const struct rdg_watch_event *event)
{
	peer->watched = false;
	rdgfi_need_ticks(peer->ep->domain);
	/* The node takes no watch. Until it does, the reports on our probes tell of an end. */
	peer->unwatchable = event->error == EOPNOTSUPP || event->error == ENOBUFS;
	if (peer->unwatchable)
		return;
	rdgfi_peer_end(peer, event->error);
	peer->drain_until = peer->ep->received + event->unread;
}

/* A datagram to the peer has failed. */
void rdgfi_peer_missed(struct rdgfi_peer *peer, int error)
{
	peer->tx.reached = false;
	/* A watch does not mistake the next socket on that port for the one that has closed. */
	if (error == ECONNREFUSED && !peer->unwatchable) {
		rdgfi_peer_watch(peer);
		if (peer->watched)
			return;
	}
	rdgfi_peer_end(peer, error);
}

static bool rdgfi_peer_is_needed(const struct rdgfi_peer *peer)
{
	const struct rdg_list *lists[] = {
		&peer->tx.queued, &peer->tx.confirming, &peer->tx.awaiting, &peer->notes,
		&peer->transfers, &peer->draining, &peer->rx.posted[false], &peer->rx.posted[true],
	};

	for (size_t i = 0; i < count_of(lists); i++)
		if (!rdg_list_is_empty(lists[i]))
			return true;
	return peer->tx.refused;
}

/*
 * A peer may have restarted before the watch began, or have given us up in an outage that we
 * did not notice. Its answer to a probe shows that. Probes come ever more seldom.
 */
static void rdgfi_peer_probe(struct rdgfi_peer *peer)
{
	if (!powerof2(peer->quiet_ticks) && peer->quiet_ticks % RDGFI_PROBE_TICKS_MAX)
		return;
	if (!peer->watched || peer->unwatchable || peer->tx.refused ||
	    !rdg_list_is_empty(&peer->tx.awaiting) || !rdg_list_is_empty(&peer->tx.queued)) {
		peer->tx.probe_due = true;
		rdgfi_peer_mark_due(peer);
	}
}

/* Returns whether the peer needs another tick. */
static bool rdgfi_peer_tick(struct rdgfi_peer *peer)
{
	bool needed = rdgfi_peer_is_needed(peer), overdue, kept;

	if (peer->gone && !needed && !peer->rx.messages) {
		rdgfi_peer_unwatch(peer);
		rdgfi_peer_free(peer);
		return false;
	}
	peer->quiet_ticks = needed ? peer->quiet_ticks + 1 : 0;
	overdue = peer->quiet_ticks >= RDGFI_QUIET_TICKS;
	/* Dead nodes may be what fills the socket, although nothing waits for them. */
	kept = !peer->gone && (peer->index == FI_ADDR_NOTAVAIL || peer->ep->full);
	if (overdue || (kept && !peer->unwatchable))
		rdgfi_peer_watch(peer);
	else if (!needed)
		rdgfi_peer_unwatch(peer);
	if (overdue)
		rdgfi_peer_probe(peer);
	return needed || peer->ep->short_of_watches || peer->ep->full;
}

bool rdgfi_peers_tick(struct rdgfi_endpoint *ep)
{
	struct rdgfi_peer *peer;
	bool again = false;

	ep->short_of_watches = false;
	rdg_list_for_each(peer, &ep->peers, node)
		again |= peer->error || rdgfi_peer_tick(peer);
	return again;
}
