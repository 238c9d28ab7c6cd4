// SPDX-License-Identifier: MIT
/*
 * Large payloads. The sender offers its buffer as a region on demand, which pins nothing, and
 * the receiver reads that into its own. A read pins its whole destination, so the payload goes
 * in pieces, and peers take turns at the few that fit within pin_bytes.
 */

#include "internal.h"

#define RDG_PIECE_MAX		(1U << 20)
#define RDG_PIECE_MIN		4096U
/* pin_bytes holds so many of the largest pieces, and one peer may have so many under way. */
#define RDG_PIECES		8
#define RDG_PEER_PIECES		6

/*
 * A read that takes this long is given up, to free its pages. Its peer may be unreachable, or
 * may be waiting for pages itself, which its own reads from us have pinned. That peer then gets
 * one small piece at a time, with no timeout, and larger ones again as they succeed.
 */
#define RDG_READ_MS		2000
#define RDG_PIECE_PATIENT	16384U

struct rdg_read {
	struct rdg_fetch	*fetch;
	size_t			offset;
	size_t			len;
	uint64_t		sent_us;	/* 0 if it has no timeout */
};

/* Returns -EAGAIN, with the peer blocked, if the kernel has no room for the region now. */
int rdg_offer_open(struct rdg_offer *offer, struct rdg_peer *peer, const void *data, size_t len,
		   void (*closed)(struct rdg_offer *offer))
{
	if (offer->cookie || len <= RDG_MAX_INLINE)
		return 0;
	offer->closed = closed;
	if (!rdg_region_register(peer->m->loop.socket, data, len, RDG_MR_READ | RDG_MR_ON_DEMAND,
				 &peer->address, &offer->cookie))
		return 0;
	return errno == ENOBUFS || errno == ENOMEM ? rdg_peer_retry_soon(peer) : -errno;
}

/* If the cookie is not 0 afterwards, the offer's closed() follows. */
void rdg_offer_revoke(struct rdg_offer *offer, struct rdg_messenger *m)
{
	if (!offer->cookie || rdg_is_listed(&offer->node))
		return;
	if (!rdg_region_revoke(m->loop.socket, offer->cookie)) {
		rdg_list_add(&m->revoked, &offer->node);
		return;
	}
	/* The kernel has no room for the notice, so wait for the region here. */
	rdg_region_free(m->loop.socket, offer->cookie);
	offer->cookie = 0;
}

void rdg_offer_returned(struct rdg_messenger *m, uint64_t cookie)
{
	struct rdg_offer *offer;

	rdg_list_for_each(offer, &m->revoked, node) {
		if (offer->cookie == cookie) {
			rdg_list_remove(&offer->node);
			offer->cookie = 0;
			offer->closed(offer);
			return;
		}
	}
}

static size_t rdg_largest_piece(const struct rdg_messenger *m)
{
	return MAX(MIN(m->opt.pin_bytes / RDG_PIECES, RDG_PIECE_MAX), RDG_PIECE_MIN);
}

/* The caller has filled in the first group of fields, and zeroed the rest. */
void rdg_fetch_start(struct rdg_fetch *fetch)
{
	struct rdg_peer *peer = fetch->peer;

	fetch->id = peer->m->next_id++;
	fetch->failed_at = fetch->len;
	if (!peer->piece)
		peer->piece = rdg_largest_piece(peer->m);
	rdg_list_add(&peer->fetches, &fetch->node);
	rdg_peer_mark_due(peer);
}

/* Once no read is under way, the fetch ends or goes back to the first piece that failed. */
static void rdg_fetch_review(struct rdg_fetch *fetch)
{
	if (fetch->reads)
		return;
	if (!fetch->error && fetch->failed_at < fetch->len) {
		fetch->next = fetch->failed_at;
		fetch->failed_at = fetch->len;
		rdg_list_add(&fetch->peer->fetches, &fetch->node);
	} else if (fetch->error || fetch->next == fetch->len) {
		fetch->peer = NULL;
		fetch->done(fetch, fetch->error);
	}
}

/* The fetch's done() follows when the buffer is free, which may be before this returns. */
void rdg_fetch_abort(struct rdg_fetch *fetch, int error)
{
	if (!fetch->peer || fetch->error)
		return;
	fetch->error = error;
	rdg_list_remove(&fetch->node);
	if (fetch->reads)
		rdg_withdraw(fetch->peer->m->loop.socket, fetch->id);
	rdg_fetch_review(fetch);
}

/* A status does not say that time ran out, and the kernel's clock is coarse. */
static bool rdg_read_timed_out(const struct rdg_read *read, int status)
{
	return status != RDS_RDMA_REMOTE_ERROR && read->sent_us &&
	       rdg_now_us() - read->sent_us >= RDG_READ_MS * 1000 / 2;
}

void rdg_read_ended(const struct rds_rdma_notify *status)
{
	struct rdg_read *read = (struct rdg_read *)(uintptr_t)status->user_token;
	struct rdg_fetch *fetch = read->fetch;
	struct rdg_peer *peer = fetch->peer;
	struct rdg_messenger *m = peer->m;

	if (status->status == RDS_RDMA_SUCCESS) {
		peer->piece = MIN(MAX(peer->piece, 2 * read->len), rdg_largest_piece(m));
	} else if (!fetch->error && rdg_read_timed_out(read, status->status)) {
		m->stats.read_retries++;
		peer->piece = MIN(peer->piece, RDG_PIECE_PATIENT);
		fetch->failed_at = MIN(fetch->failed_at, read->offset);
		rdg_list_remove(&fetch->node);
	} else {
		rdg_fetch_abort(fetch, peer->error ?: EREMOTEIO);
	}
	peer->pinned -= read->len;
	m->stats.pinned_bytes -= read->len;
	free(read);
	fetch->reads--;
	rdg_peer_mark_due(peer);
	rdg_fetch_review(fetch);
}

static int rdg_read_send(struct rdg_read *read)
{
	struct rdg_fetch *fetch = read->fetch;
	const struct rdg_operation op = {
		.type	= RDG_READ,
		.flags	= RDS_RDMA_NOTIFY_ME | RDS_RDMA_SILENT,
		.cookie	= fetch->cookie,
		.offset	= read->offset,
		.local	= fetch->buffer + read->offset,
		.len	= read->len,
		.token	= (uintptr_t)read,
	};
	struct rdg_send_options options = {
		.flags		= RDG_SEND_TIMEOUT,
		.timeout_ms	= read->sent_us ? RDG_READ_MS : 0,
		.id		= fetch->id,
		.from		= fetch->from,
		.operation	= &op,
	};

	return rdg_peer_try(fetch->peer, NULL, 0, &options);
}

static int rdg_fetch_read_piece(struct rdg_fetch *fetch)
{
	struct rdg_read *read = malloc(sizeof(*read));
	struct rdg_peer *peer = fetch->peer;
	size_t len = MIN(peer->piece, fetch->len - fetch->next);
	int err;

	if (!read)
		return -ENOMEM;
	*read = (struct rdg_read) {
		fetch, fetch->next, len, peer->piece > RDG_PIECE_PATIENT ? rdg_now_us() : 0
	};
	err = rdg_read_send(read);
	if (err) {
		free(read);
		return err;
	}
	fetch->reads++;
	fetch->next += len;
	peer->pinned += len;
	peer->m->stats.pinned_bytes += len;
	return 0;
}

static bool rdg_peer_may_read(const struct rdg_peer *peer)
{
	size_t pieces = peer->piece > RDG_PIECE_PATIENT ? RDG_PEER_PIECES : 1;

	return !rdg_list_is_empty(&peer->fetches) && rdg_peer_may_send(peer) &&
	       peer->pinned < pieces * peer->piece;
}

void rdg_reader_review(struct rdg_peer *peer)
{
	if (rdg_peer_may_read(peer))
		rdg_list_add(&peer->m->readers, &peer->reader_node);
}

/* A peer's fetches take turns as well, so that a short one does not wait for a long one. */
static void rdg_reader_take_turn(struct rdg_peer *peer)
{
	struct rdg_fetch *fetch = rdg_list_first(&peer->fetches, struct rdg_fetch, node);
	int err = rdg_fetch_read_piece(fetch);

	if (!err) {
		rdg_list_remove(&fetch->node);
		if (fetch->next < fetch->len)
			rdg_list_add(&peer->fetches, &fetch->node);
	} else if (err == -ENOMEM) {
		/* The rest of the process has pinned most of what RLIMIT_MEMLOCK allows. */
		peer->piece = MAX(peer->piece / 2, RDG_PIECE_MIN);
		rdg_peer_retry_soon(peer);
	} else if (err != -EAGAIN) {
		rdg_fetch_abort(fetch, -err);
	}
}

void rdg_readers_advance(struct rdg_messenger *m)
{
	struct rdg_peer *peer;

	while (m->stats.pinned_bytes < m->opt.pin_bytes &&
	       (peer = rdg_list_first(&m->readers, struct rdg_peer, reader_node))) {
		rdg_list_remove(&peer->reader_node);
		if (rdg_peer_may_read(peer))
			rdg_reader_take_turn(peer);
		rdg_reader_review(peer);
	}
}
