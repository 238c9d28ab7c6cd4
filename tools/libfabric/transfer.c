// SPDX-License-Identifier: MIT
/*
 * One-sided reads and writes, for RMA and for large messages. The kernel pins an operation's
 * whole local buffer, so a transfer goes in pieces, and peers take turns at the few that fit
 * within the process's limit.
 */

#include "endpoint.h"

#define RDGFI_PIECE_MAX		(1U << 20)
#define RDGFI_PIECE_MIN		4096U
/* The limit holds so many of the largest pieces. One peer leaves a quarter of it to the others. */
#define RDGFI_PIECES		8
/* Stalled peers may hold all of the limit. Then others have one such piece each, from a reserve. */
#define RDGFI_PIECE_SPARE	65536U
/* A piece is charged for the pages that it only partly covers, which also bounds their number. */
#define RDGFI_PIECE_EXTRA	16384U
/* This is ten seconds. */
#define RDGFI_REFUSALS_MAX	(10000 / RDGFI_RETRY_MS)

struct rdgfi_piece {
	struct rdg_list		node;
	struct rdgfi_transfer	*transfer;
	size_t			charge;
};

/* RLIMIT_MEMLOCK is the process's, so all domains count here. */
static atomic_size_t rdgfi_pinned;

static size_t rdgfi_largest_piece(const struct rdgfi_domain *domain)
{
	return MAX(MIN(domain->pin_limit / RDGFI_PIECES, RDGFI_PIECE_MAX), RDGFI_PIECE_MIN);
}

/* The caller has allocated it, filled in the first group of fields, and zeroed the rest. */
void rdgfi_transfer_start(struct rdgfi_transfer *transfer)
{
	struct rdgfi_peer *peer = transfer->peer;

	if (!peer->piece)
		peer->piece = rdgfi_largest_piece(peer->ep->domain);
	rdg_list_init(&transfer->pieces);
	rdg_list_add(&peer->transfers, &transfer->node);
	rdgfi_mover_review(peer);
	rdgfi_need_ticks(peer->ep->domain);
}

/* No further piece of it will begin. */
static void rdgfi_transfer_drain(struct rdgfi_transfer *transfer)
{
	struct rdgfi_peer *peer = transfer->peer;

	rdg_list_move(&peer->draining, &transfer->node);
	if (peer->tx.barrier == transfer) {
		peer->tx.barrier = NULL;
		rdgfi_peer_mark_due(peer);
	}
}

static void rdgfi_transfer_review(struct rdgfi_transfer *transfer)
{
	if (!rdg_list_is_empty(&transfer->pieces) ||
	    (!transfer->error && transfer->next < transfer->local.len))
		return;
	rdg_list_remove(&transfer->node);
	transfer->done(transfer);
	free(transfer);
}

/* Its done() follows when the buffer is free, which may be before this returns. */
void rdgfi_transfer_abort(struct rdgfi_transfer *transfer, int error)
{
	if (!transfer->error) {
		transfer->error = error;
		if (transfer->next < transfer->local.len)
			rdgfi_transfer_drain(transfer);
		if (!rdg_list_is_empty(&transfer->pieces))
			rdg_withdraw(transfer->peer->ep->fd, (uintptr_t)transfer);
	}
	rdgfi_transfer_review(transfer);
}

void rdgfi_transfers_abort(struct rdgfi_peer *peer, int error)
{
	struct rdgfi_transfer *transfer;

	rdg_list_for_each(transfer, &peer->draining, node)
		rdgfi_transfer_abort(transfer, error);
	rdg_list_for_each(transfer, &peer->transfers, node)
		rdgfi_transfer_abort(transfer, error);
}

static void rdgfi_piece_free(struct rdgfi_piece *piece)
{
	struct rdgfi_peer *peer = piece->transfer->peer;

	peer->pinned -= piece->charge;
	peer->ep->domain->pinned -= piece->charge;
	rdgfi_pinned -= piece->charge;
	rdg_list_remove(&piece->node);
	free(piece);
}

/* They were aborted, and the socket has closed, so no status will come. */
void rdgfi_transfers_discard(struct rdgfi_peer *peer)
{
	struct rdgfi_transfer *transfer;
	struct rdgfi_piece *piece;

	rdg_list_for_each(transfer, &peer->draining, node) {
		rdg_list_for_each(piece, &transfer->pieces, node)
			rdgfi_piece_free(piece);
		rdgfi_transfer_review(transfer);
	}
}

void rdgfi_piece_ended(const struct rds_rdma_notify *status)
{
	struct rdgfi_piece *piece = (struct rdgfi_piece *)(uintptr_t)status->user_token;
	struct rdgfi_transfer *transfer = piece->transfer;
	struct rdgfi_peer *peer = transfer->peer;

	rdgfi_piece_free(piece);
	if (status->status == RDS_RDMA_SUCCESS) {
		peer->quiet_ticks = 0;
		peer->piece = MIN(2 * peer->piece, rdgfi_largest_piece(peer->ep->domain));
		rdgfi_transfer_review(transfer);
	} else {
		rdgfi_transfer_abort(transfer, status->status == RDS_RDMA_REMOTE_ERROR ? FI_EACCES :
					       peer->error ?: FI_EIO);
	}
	rdgfi_mover_review(peer);
}

/* A piece lies within one local and one remote vector. */
static void rdgfi_transfer_locate(const struct rdgfi_transfer *transfer, size_t most,
				  struct rdg_operation *op)
{
	const struct fi_rma_iov *remote = transfer->remote;
	const struct iovec *local = transfer->local.iov;
	size_t here = transfer->next, there = transfer->next;

	for (; here >= local->iov_len; local++)
		here -= local->iov_len;
	for (; there >= remote->len; remote++)
		there -= remote->len;
	op->local = (char *)local->iov_base + here;
	op->cookie = remote->key;
	op->offset = remote->addr + there;
	op->len = MIN(MIN(local->iov_len - here, remote->len - there),
		      MIN(transfer->local.len - transfer->next, most));
}

static int rdgfi_piece_begin(struct rdgfi_transfer *transfer, size_t most)
{
	struct rdgfi_piece *piece = malloc(sizeof(*piece));
	struct rdgfi_peer *peer = transfer->peer;
	struct rdg_operation op = {
		.type	= transfer->write ? RDG_WRITE : RDG_READ,
		.flags	= RDS_RDMA_NOTIFY_ME | RDS_RDMA_SILENT,
		.token	= (uintptr_t)piece,
	};
	int err;

	if (!piece)
		return -ENOMEM;
	rdgfi_transfer_locate(transfer, most, &op);
	err = rdgfi_output(peer, NULL, 0, &(struct rdg_send_options) {
		.id = (uintptr_t)transfer, .operation = &op,
	});
	if (err) {
		free(piece);
		return err;
	}
	*piece = (struct rdgfi_piece) { {}, transfer, op.len + RDGFI_PIECE_EXTRA };
	rdg_list_add(&transfer->pieces, &piece->node);
	peer->pinned += piece->charge;
	peer->ep->domain->pinned += piece->charge;
	rdgfi_pinned += piece->charge;
	transfer->next += op.len;
	transfer->refusals = 0;
	return 0;
}

static bool rdgfi_peer_may_move(const struct rdgfi_peer *peer)
{
	return !rdg_list_is_empty(&peer->transfers) && rdgfi_peer_may_send(peer) &&
	       peer->pinned <= peer->ep->domain->pin_limit / RDGFI_PIECES * (RDGFI_PIECES - 3);
}

void rdgfi_mover_review(struct rdgfi_peer *peer)
{
	if (rdgfi_peer_may_move(peer))
		rdg_list_add(&peer->ep->domain->movers, &peer->mover_node);
}

static void rdgfi_mover_take_turn(struct rdgfi_peer *peer, size_t most)
{
	struct rdgfi_transfer *transfer;
	int err;

	transfer = rdg_list_first(&peer->transfers, struct rdgfi_transfer, node);
	err = rdgfi_piece_begin(transfer, MIN(most, peer->piece));
	if (!err && transfer->next == transfer->local.len) {
		rdgfi_transfer_drain(transfer);
	} else if (err == -ENOMEM && ++transfer->refusals < RDGFI_REFUSALS_MAX) {
		/* The rest of the process has pinned most of what RLIMIT_MEMLOCK allows. */
		peer->piece = MAX(peer->piece / 2, RDGFI_PIECE_MIN);
		rdgfi_peer_retry_soon(peer);
	} else if (err && err != -EAGAIN) {
		rdgfi_transfer_abort(transfer, -err);
	}
}

/* A domain can always have one piece, since only the end of its own makes it try again. */
void rdgfi_movers_advance(struct rdgfi_domain *domain)
{
	struct rdgfi_peer *peer;

	while ((!domain->pinned || rdgfi_pinned < domain->pin_limit) &&
	       (peer = rdg_list_first(&domain->movers, struct rdgfi_peer, mover_node))) {
		rdg_list_remove(&peer->mover_node);
		if (rdgfi_peer_may_move(peer))
			rdgfi_mover_take_turn(peer, RDGFI_PIECE_MAX);
		rdgfi_mover_review(peer);
	}
	rdg_list_for_each(peer, &domain->movers, mover_node) {
		if (rdgfi_pinned >= domain->pin_limit + domain->pin_limit / 3)
			break;
		if (!peer->pinned && rdgfi_peer_may_move(peer))
			rdgfi_mover_take_turn(peer, RDGFI_PIECE_SPARE);
	}
}
