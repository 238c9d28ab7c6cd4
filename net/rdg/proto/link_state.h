/* SPDX-License-Identifier: GPL-2.0 */
/* The part of a peer that ends with its link. */
#ifndef _RDG_PROTO_LINK_STATE_H
#define _RDG_PROTO_LINK_STATE_H

#include <linux/ktime.h>

#include "wire/parse.h"

/* The frames below @number should have completed within dead_timeout_ms of @since. */
struct rdg_frame_mark {
	u32			number;
	bool			set;
	unsigned long		since;
};

/* The protocol's state for one link. It starts afresh with the next. */
struct rdg_link_state {
	struct rdg_hello	hello;		/* theirs, with the agreed epoch */
	u32			frame_size;	/* of the longest frame that we may send */
	u32			tx_credits;	/* frames that we may still send */
	u32			rx_credits;	/* frames that the other end may still send */
	u32			rx_owed;	/* credits that we have yet to announce */
	u32			inflight_bytes;	/* of frames that the link has not completed */
	u32			inflight_data;	/* how many of those frames hold datagrams */
	u32			frames_sent;
	u32			frames_done;
	struct rdg_frame_mark	recalls[2];	/* of pins that frames hold; see tx.c */

	u64			ack_sent;
	bool			ack_owed;	/* at @ack_at, unless a frame takes it sooner */
	bool			ack_due;	/* at once */
	unsigned long		ack_at;
	u8			flags_due;	/* RDG_FRAME_*, for the next frame */
	u8			close_due;	/* enum rdg_close, for the next frame */

	bool			batching;	/* more datagrams are likely to follow soon */
	bool			bulk_first;	/* the last frame had no room for a bulk flow */
	bool			had_payload;	/* the last frame had one from a handler */
	bool			mixed;		/* small flows met bulk ones at @mixed_at */
	unsigned long		mixed_at;

	bool			contested;	/* our request won against an equal one of theirs */
	bool			won;		/* it won against any */
	bool			suspect;	/* their request came, and no frame since */
	ktime_t			probe_sent;	/* 0 once it is answered */
	unsigned long		started;
	unsigned long		last_heard;
	unsigned long		last_sent;	/* a frame completed, or none was in flight */
	unsigned long		heartbeat_at;
	unsigned long		needed_at;	/* a socket existed, or an orphan had datagrams */
};

#endif /* _RDG_PROTO_LINK_STATE_H */
