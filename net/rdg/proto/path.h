/* SPDX-License-Identifier: GPL-2.0 */
/* The paths and transports that may carry a peer. All of this is under the peer's lock. */
#ifndef _RDG_PROTO_PATH_H
#define _RDG_PROTO_PATH_H

#include "transport/transport.h"

/* A peer's second pair of addresses; see path.c. */
struct rdg_alternate {
	struct rdg_addr		local;		/* or zero */
	struct rdg_addr		remote;
	u64			our_secret;	/* drawn for the epoch's first offer */
	u64			their_secret;
	u32			their_ticket;
	bool			offer_due;
};

/* The choice among a peer's candidates; see failover.c. */
struct rdg_failover {
	enum rdg_candidate	in_use;		/* by the link, or by the next attempt */
	enum rdg_candidate	last_up;
	enum rdg_candidate	target;		/* if the link ends in order to move */
	/* These are sets of candidates. */
	u8			ours;		/* that this end could use, given both addresses */
	u8			theirs;		/* likewise; all, while we have no epoch */
	u8			failed;		/* since a link was last up */
	bool			record_due;	/* @ours or @target is news to the other end */

	bool			held;		/* on the alternate, by the administrator */
	enum rdg_reason		cause;		/* of the move that may be under way */
	enum rdg_reason		reason;		/* of the last move */
	u32			moves;
	unsigned long		moved_at;

	struct rdg_link		*probe;		/* tests @probed beside a link or an attempt */
	enum rdg_candidate	probed;
	unsigned long		probe_at;
	bool			healthy;	/* @probed works, since @healthy_at */
	unsigned long		healthy_at;
	unsigned int		failbacks;	/* in a row that did not last */
};

static inline enum rdg_candidate rdg_candidate(enum rdg_transport_id id, enum rdg_path path)
{
	return (id == RDG_TRANSPORT_TCP ? RDG_TCP_PREFERRED : RDG_RDMA_PREFERRED) + path;
}

static inline enum rdg_transport_id rdg_candidate_transport(enum rdg_candidate candidate)
{
	return candidate >= RDG_TCP_PREFERRED ? RDG_TRANSPORT_TCP : RDG_TRANSPORT_RDMA;
}

static inline enum rdg_path rdg_candidate_path(enum rdg_candidate candidate)
{
	return candidate % 2 ? RDG_PATH_ALTERNATE : RDG_PATH_PREFERRED;
}

#endif /* _RDG_PROTO_PATH_H */
