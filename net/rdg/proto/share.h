/* SPDX-License-Identifier: GPL-2.0 */
/* A peer's part in what all peers share: the table, and the permits to connect. */
#ifndef _RDG_PROTO_SHARE_H
#define _RDG_PROTO_SHARE_H

#include "call.h"

/* A peer's place in the table; see quota.c. It changes under that file's lock. */
struct rdg_place {
	struct rdg_quota	*quota;		/* or NULL, at the accepting end of a local link */
	unsigned int		weight;
	struct list_head	in_table;	/* these are lists of dormant peers */
	struct list_head	in_quota;
};

enum rdg_permit_state {
	RDG_PERMIT_NONE,
	RDG_PERMIT_WANTED,	/* the peer is in the pacer's queue, or its call is due */
	RDG_PERMIT_HELD,
};

/* A peer's permit to connect; see pace.c. It is under the peer's lock. */
struct rdg_permit {
	enum rdg_permit_state	state;
	struct rdg_peer_call	call;
	/* These two are under the pacer's lock. */
	struct list_head	node;
	unsigned int		silences;	/* the pacer's count, when it was given */
};

/* The permits of one namespace. */
struct rdg_pacer {
	struct rdg_net		*rn;
	atomic_t		accepting;	/* peers in that state */

	/* Protects the rest. */
	spinlock_t		lock;
	unsigned int		permits;	/* given out since the last silence */
	unsigned int		overdue;	/* the others that are held */
	unsigned int		silences;
	bool			only_slow;	/* one of those others has been answered */
	bool			moving;		/* peers wait, and there is no silence */
	unsigned long		latency;	/* of the slowest recent answer */
	unsigned long		answered_at;
	struct timer_list	timer;		/* fires if peers wait and nothing moves */
	struct list_head	waiting[2];	/* the second has the peers that are out of reach */
};

#endif /* _RDG_PROTO_SHARE_H */
