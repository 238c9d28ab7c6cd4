/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A stateful fuzzer. It plays the remote node, the device, the clock and the
 * programs, in a seeded random order. Its records are always well formed, but
 * some come at a time when Documentation/protocol.md forbids them.
 *
 * A model of the protocol says which those are. Exactly they must end the link,
 * and whatever happens the promises must hold: each datagram arrives once, whole
 * and in order, or is reported with a true fate and a cause that did occur; credit
 * is respected; only the bytes asked for are exposed, and none after their free;
 * no call sleeps for ever; and every object goes in the end.
 *
 * "tx" is what the module sends, and "rx" what it receives.
 */
#ifndef _RDG_FUZZ_H
#define _RDG_FUZZ_H

#include <linux/prandom.h>

#include "rig.h"

#define FUZZ_STEPS	300
#define FUZZ_RECORDS	3	/* in a frame */
#define FUZZ_NUMBERS	2048	/* more than a round uses in either direction */
#define FUZZ_PORTS	(RIG_SOCKETS + 1)
#define FUZZ_REGIONS	3
#define FUZZ_LARGEST	20000U

enum fuzz_verdict {
	FUZZ_LEGAL,
	FUZZ_ILLEGAL,
	/* It needs more credit than we know of, but the grant may be on its way. */
	FUZZ_UNSURE,
};

/* What may have happened to a datagram, and so may be reported. */
enum fuzz_cause {
	FUZZ_REFUSED	= BIT(0),
	FUZZ_CANCELLED	= BIT(1),
	FUZZ_TIMED_OUT	= BIT(2),
	FUZZ_RESTARTED	= BIT(3),
	FUZZ_DENIED	= BIT(4),
	FUZZ_NO_LEASE	= BIT(5),
	FUZZ_CUT_OFF	= BIT(6),
};

/* These must each happen in a run, or it has proved less than it claims. */
enum fuzz_event {
	FUZZ_TAKES, FUZZ_RECEIVES, FUZZ_FAILURES, FUZZ_REFUSALS, FUZZ_ERRORS, FUZZ_RESUMES,
	FUZZ_RESTARTS, FUZZ_TRANSFERS, FUZZ_EXPOSURES, FUZZ_SLEEPS, FUZZ_ORPHANS, FUZZ_EVENTS
};

extern unsigned int fuzz_tally[FUZZ_EVENTS];

/* One that a socket has sent. Its id is its index, and 0 is not used. */
struct fuzz_datagram {
	struct rig_send	send;
	u8		causes;
	u8		moved;		/* a bit for each slice that was transferred */
	bool		left;		/* it has had a number */
	bool		taken;
	bool		ruled_out;	/* it was reported as not delivered */
	bool		reported;
	bool		has_status;
	bool		orphaned;
};

struct fuzz_flow {
	u64	used;
	u64	limit;
	u32	id;		/* of the unfinished datagram, or 0 */
	u32	total;
	u32	at;
	bool	wanted;		/* rx: it began while a socket was there */
};

struct fuzz_tx {
	struct fuzz_datagram	datagrams[FUZZ_STEPS + 1];
	u32			count;
	u32			last_taken[RIG_SOCKETS][FUZZ_PORTS];
	bool			timeouts[RIG_SOCKETS];
	struct fuzz_flow	flows[FUZZ_PORTS];
	/* We see each record at once, but it counts as on the wire until we take it. */
	u64			acked, taken, seen;
	struct {
		u8	type;
		u32	subject;	/* the datagram's id, or the flow's port */
	} records[FUZZ_NUMBERS];
};

struct fuzz_rx {
	/* What a record changes. It is put back if the module rejects an unsure one. */
	struct fuzz_rx_state {
		struct fuzz_flow flows[FUZZ_PORTS];
		u64		next;
		u32		count;
		u32		queued[RIG_SOCKETS];
	} now, before;
	u64			acked;
	u32			read[RIG_SOCKETS];
	struct {
		u32	id;
		u32	len;
	} queues[RIG_SOCKETS][FUZZ_NUMBERS];
	enum { FUZZ_QUEUED, FUZZ_TO_REFUSE, FUZZ_WAS_REFUSED } fates[FUZZ_NUMBERS];
};

struct fuzz_region {
	u64	cookie;
	u32	offset;
	u32	len;
	u32	flags;
	u16	port;		/* 0 once it is freed */
	u64	claim;		/* the one operation that it serves, or 0 */
};

struct fuzz_leases {
	struct fuzz_region regions[FUZZ_REGIONS];
	/* Our asks. A region without a port stands for a denial. */
	struct {
		struct fuzz_region region;
		struct rdg_lease_req req;
	} ours[FUZZ_NUMBERS];
	u32 asked, exposed, answered, returned;
	/* The module's. */
	struct rdg_lease_req theirs[RDG_SLICES];
	u32 taken, leased, back;
};

struct fuzz {
	struct rig		*rig;
	struct rnd_state	random;
	const char		*failure;
	unsigned int		naps;		/* steps taken while the present call sleeps */
	u32			credits;	/* for our frames */
	u32			their_credits;
	u32			owed;
	struct fuzz_tx		tx;
	struct fuzz_rx		rx;
	struct fuzz_leases	leases;
	u8			buffer[FUZZ_LARGEST];
};

/* KUnit's own checks may sleep, and the hooks may not. Return: @condition. */
#define fuzz_check(f, condition) \
	fuzz_note(f, condition, KBUILD_BASENAME ".c:" __stringify(__LINE__) ": " #condition)

static inline bool fuzz_note(struct fuzz *f, bool holds, const char *what)
{
	if (!holds && !f->failure)
		f->failure = what;
	return holds;
}

static inline u32 fuzz_below(struct fuzz *f, u32 limit)
{
	return prandom_u32_state(&f->random) % limit;
}

static inline bool fuzz_one_in(struct fuzz *f, u32 times)
{
	return !fuzz_below(f, times);
}

static inline void fuzz_flow_reset(struct fuzz_flow *flow)
{
	*flow = (struct fuzz_flow) { .limit = RDG_FLOW_CREDIT };
}

static inline void fuzz_flow_abandon(struct fuzz_flow *flow)
{
	if (flow->id)
		flow->used -= rdg_cost(flow->total);
	flow->id = 0;
}

/* fuzz.c */
const u8 *fuzz_bytes(struct fuzz *f, u32 id, u32 at, u32 len);

/* fuzz_tx.c */
void fuzz_send(struct fuzz *f, u16 port);
void fuzz_excuse(struct fuzz *f, u16 port, enum fuzz_cause cause);
void fuzz_tx_orphan(struct fuzz *f, u16 port);
void fuzz_tx_record(struct fuzz *f, const struct rdg_record *rec);
void fuzz_take(struct fuzz *f, u64 end);
enum fuzz_verdict fuzz_refuse(struct fuzz *f, struct rdg_record *rec, bool wild);
enum fuzz_verdict fuzz_grant(struct fuzz *f, struct rdg_record *rec, bool wild);
void fuzz_tx_new_link(struct fuzz *f, bool resumes);
void fuzz_read_reports(struct fuzz *f);
void fuzz_tx_finish(struct fuzz *f);

/* fuzz_rx.c */
enum fuzz_verdict fuzz_data(struct fuzz *f, struct rdg_record *rec, bool wild);
void fuzz_rx_record(struct fuzz *f, const struct rdg_record *rec);
void fuzz_rx_ack(struct fuzz *f, u64 ack);
void fuzz_rx_new_link(struct fuzz *f, bool resumes);
bool fuzz_recv(struct fuzz *f, u16 port);

/* fuzz_leases.c */
void fuzz_toggle_region(struct fuzz *f, u16 port);
void fuzz_forget_regions(struct fuzz *f, u16 port);
void fuzz_check_invalidated(struct fuzz *f, u16 port, u64 cookie);
u64 fuzz_use_region(struct fuzz *f);
enum fuzz_verdict fuzz_lease_req(struct fuzz *f, struct rdg_record *rec, bool wild);
enum fuzz_verdict fuzz_return(struct fuzz *f, struct rdg_record *rec, bool wild);
enum fuzz_verdict fuzz_lease(struct fuzz *f, struct rdg_record *rec, bool wild);
void fuzz_lease_record(struct fuzz *f, const struct rdg_record *rec);
void fuzz_job(struct rig *rig, struct rdg_job *job);
void fuzz_leases_new_link(struct fuzz *f);

#endif /* _RDG_FUZZ_H */
