/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A real peer and real sockets over a fake link, whose other end is the test.
 * No timer runs, so a test sees the same frames every time.
 *
 * What the peer sends is logged as text. Frames are parted by "|", and those
 * with only a header are left out:
 *
 *   D1>7, F1>7		DATA or FIRST, from port 1 to port 7
 *   M7, L7, A7, E7, G7	MORE, LAST, ABORT, END or GRANT for port 7
 *   R3			REFUSE of number 3
 *   ASK, STAY, ...	the close field
 */
#ifndef _RDG_RIG_H
#define _RDG_RIG_H

#include <kunit/test.h>
#include <linux/seq_buf.h>

#include "peer/peer.h"

#define RIG_SOCKETS	2	/* at ports 1 and 2 */
#define RIG_FRAME_SIZE	16384U
#define RIG_PAYLOAD_MAX	65536U
#define RIG_PLENTY	1000

struct rig {
	struct kunit		*test;
	struct rdg_net		*rn;
	struct rdg_peer		*peer;
	struct socket		*sockets[RIG_SOCKETS];
	struct rdg_link		link;
	u64			counters[RDG_C_MAX];	/* when the test began */

	/* The test may set these. */
	struct rdg_hello	hello;		/* for the next link */
	u32			max_vecs;	/* likewise */
	unsigned int		room;		/* frames that the link will still take */
	struct rdg_header	reply;		/* the ack and credits of our next frame */

	/* What the peer has sent. */
	struct rdg_frame	frame;
	struct rdg_header	last;
	unsigned int		frames;
	struct seq_buf		log;
	u8			*payload;	/* of every datagram, end to end */
	u32			payload_len;
	u32			inflight_bytes;
	u32			inflight_data;

	u8			*pattern;	/* what every datagram starts with */
	u8			*flat;
	struct rdg_arrival	arrival;	/* our next frame */
};

/* A suite with these two finds a connected rig in test->priv. */
int rig_init(struct kunit *test);
void rig_exit(struct kunit *test);

/* Replace the link. The request names the peer's epoch, with @next. */
void rig_request(struct rig *rig, u64 next);
/* Also confirm it, and leave both ends with plenty of link credits. */
void rig_connect(struct rig *rig, u64 next);
/* Make room in the link, and complete frames until the peer has no more. */
void rig_flush(struct rig *rig);
/* Let a long time pass, and the next heartbeat come. */
void rig_idle(struct rig *rig);

void rig_send(struct rig *rig, u16 sport, u16 dport, u32 len);
void rig_cancel(struct rig *rig, u16 sport);
/* Return: the length of the next datagram at the socket, or -EAGAIN. */
int rig_recv(struct rig *rig, u16 port);

/* Add a record to our next frame. @value is the total, limit or number, if it has one. */
void rig_record(struct rig *rig, u8 type, u16 dport, u64 value, u32 len);
void rig_deliver(struct rig *rig, enum rdg_close close);
void rig_ack(struct rig *rig, u64 ack);
void rig_grant(struct rig *rig, u16 dport, u64 limit);

/* Return: the log since the last call. */
const char *rig_sent(struct rig *rig);

/* How far a counter has moved during the test. */
u64 rig_count_id(struct rig *rig, enum rdg_counter id);
#define rig_count(rig, name)	rig_count_id(rig, RDG_C_##name)

#endif /* _RDG_RIG_H */
