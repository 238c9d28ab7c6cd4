/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A real peer and real sockets over a fake transport, whose other end is the
 * test. Time is simulated, and no timer or work item runs until the test says so.
 *
 * What the peer sends is logged as text. Frames are parted by "|", and those
 * with only a header are left out:
 *
 *   D1>7, F1>7		DATA or FIRST, from port 1 to port 7
 *   M7, L7, A7, E7, G7	MORE, LAST, ABORT, END or GRANT for port 7
 *   R3			REFUSE of number 3
 *   READ0+8, ...	a LEASE_REQ: the access, the offset and the length
 *   FETCH0+8, BYTES8	the same for a FETCH; so many bytes, with a "!" for USE_ONCE
 *   LEASE, DENY1	a LEASE that grants, or one with denial 1
 *   RETURN2, RETURN2/1	RETURN of two, and the same with bit 0 of unused set
 *   PATH, NOPATH	an offer of an alternate address, or its withdrawal
 *   CANf>1		CANDIDATES: the set in hex, and the target
 *   WATCH0, UNWATCH0, CLOSED0	the three operations of WATCH, with the id
 *   PAUSE1>7, GO1>7	a PAUSE of port 1's datagrams to port 7, and its end
 *   RESERVE1>7#3, ADMIT7#3	a RESERVE with id 3, from port 0 if it only withdraws; its ADMIT
 *   ASK, STAY, ...	the close field
 */
#ifndef _RDG_RIG_H
#define _RDG_RIG_H

#include <kunit/test.h>
#include <linux/seq_buf.h>

#include "proto/internal.h"
#include "sim.h"

#define RIG_SOCKETS	2	/* at ports 1 and 2 */
#define RIG_SPORT	99	/* the source of our datagrams */
#define RIG_FRAME_SIZE	16384U
#define RIG_PAYLOAD_MAX	65536U
#define RIG_MEMORY	SZ_1M
#define RIG_PIECES	64
#define RIG_PLENTY	1000

/* From ranges that are kept for documentation. The test is the remote end. */
#define RIG_LOCAL	0xcb007101	/* 203.0.113.1 */
#define RIG_REMOTE	0xcb007102
#define RIG_ALT_LOCAL	0xc6336401	/* 198.51.100.1 */
#define RIG_ALT_REMOTE	0xc6336402

struct rig;

struct rig_link {
	struct rdg_link		base;
	struct list_head	node;		/* in rig->links, until it is released */
	struct rdg_peer_key	ends;
	struct rdg_hello	request;	/* the peer's, if it asked for this link */
	bool			unanswered;
	bool			closed;
	bool			unpushed;	/* a frame waits for the push operation */
	u32			inflight_bytes;
	u32			inflight_data;
	struct list_head	jobs;
	struct rdg_job		*registered[RDG_LEASES];
};

/* For a test that wants more than the log. All but the last may have the peer's lock held. */
struct rig_hooks {
	void (*record)(struct rig *rig, const struct rdg_record *rec);
	/* It follows the frame's records. */
	void (*header)(struct rig *rig, const struct rdg_header *hdr);
	void (*packet)(struct rig *rig, const void *data, u32 len);
	/* The device is about to expose memory, or to begin a transfer. */
	void (*job)(struct rig *rig, struct rdg_job *job);
};

struct rig {
	struct kunit		*test;
	struct rdg_net		*rn;
	struct rdg_peer		*peer;		/* referenced */
	struct socket		*sockets[RIG_SOCKETS];
	struct list_head	links;
	struct rig_link		*link;		/* the peer's link or attempt, or NULL */
	struct rig_link		*probe;
	struct rdg_ud		*ud;
	u64			counters[RDG_C_MAX];	/* when the test began */
	struct rdg_config	cfg;			/* likewise */

	/* The test may set these, and anything in rn->cfg. */
	const struct rig_hooks	*hooks;
	void			*priv;
	struct rdg_hello	hello;		/* for the next link */
	u32			max_vecs;	/* likewise */
	u8			access;		/* likewise */
	bool			pushes;		/* likewise: see rig_stream_ops */
	bool			finishes_lone;	/* the link gives those no sent event */
	u32			piece_size;	/* if not 0, our frames arrive cut up */
	unsigned int		room;		/* frames that the link will still take */
	struct rdg_header	reply;		/* the ack and credits of our next frame */
	bool			slow_release;	/* closed links are not destroyed yet */
	u8			knocks_over;	/* the enum rdg_transport_id of our requests */
	bool			no_rdma;	/* that transport is off */
	bool			no_device;	/* it is on, and its listener has found none */
	bool			no_links;	/* there is no memory for one */
	bool			no_mrs;		/* the device refuses to expose memory */
	bool			broken;		/* the device fails whatever is posted */
	bool			has_alternate;	/* RIG_ALT_LOCAL is an address of the node */
	int			mtu;		/* of multicast packets; 0 for none */
	unsigned int		ud_room;	/* packets that may still be multicast */
	unsigned int		errors;		/* links that it expects to end in an error */

	/* What the peer has sent. */
	struct rdg_tx_frame	frame;
	struct rdg_header	last;
	struct rdg_record	offer;		/* its last PATH */
	struct rdg_hello	answer;		/* to our last request */
	unsigned int		frames;
	struct seq_buf		log;
	u8			*payload;	/* of every datagram, end to end */
	u32			payload_len;

	u8			*received;	/* by the last rig_recv() */
	u8			*pattern;	/* what every datagram starts with */
	u8			*flat;
	u8			*next;		/* our next frame */
	u32			next_len;
	u8			*scattered;	/* its pieces */
	struct kvec		pieces[RIG_PIECES];
	unsigned long		user;		/* a page for arguments, then RIG_MEMORY */
	bool			(*meanwhile)(struct rig *rig);
};

static inline struct rdg_addr rig_addr(u32 ip)
{
	return rdg_addr_from_v4(htonl(ip), 0);
}

static inline struct rdg_peer_key rig_ends(u32 local, u32 remote)
{
	return (struct rdg_peer_key) { rig_addr(local), rig_addr(remote) };
}

/* rig.c: the test's life, and time. */

/* Register the cases in NAME_cases. Each finds a connected rig in test->priv. */
#define RIG_SUITE(suite)				\
	static struct kunit_suite suite##_suite = {	\
		.name		= #suite,		\
		.init		= rig_init,		\
		.exit		= rig_exit,		\
		.test_cases	= suite##_cases,	\
	};						\
	kunit_test_suite(suite##_suite)

int rig_init(struct kunit *test);
void rig_exit(struct kunit *test);
void *rig_alloc(struct kunit *test, size_t size);
/* Destroy closed links, and run the timers and work items that are due. */
void rig_run(struct rig *rig);
/* Let time pass, with our end silent; or with it answering. */
void rig_pass(struct rig *rig, unsigned int ms);
void rig_wait(struct rig *rig, unsigned int ms);
/* Let a long time pass, and the next heartbeat come. */
void rig_idle(struct rig *rig);
/*
 * The next call that sleeps calls @meanwhile, and again until that returns true.
 * If it sleeps on after that, the test fails.
 */
void rig_meanwhile(struct rig *rig, bool (*meanwhile)(struct rig *rig));
/* How far a counter has moved during the test. */
u64 rig_count_id(struct rig *rig, enum rdg_counter id);
#define rig_count(rig, name)	rig_count_id(rig, RDG_C_##name)
#define rig_ended(rig, reason)	rig_count_id(rig, rdg_link_end_counter(RDG_REASON_##reason))

/* device.c: the fake transport. */

void rig_plug(struct rig *rig);
struct rig_link *rig_link_create(struct rig *rig, enum rdg_transport_id transport,
				 const struct rdg_peer_key *ends);
void rig_link_adopt(struct rig *rig, struct rig_link *link);
void rig_drop_link(struct rig *rig);
bool rig_release_links(struct rig *rig);
/* Make room in the link, and complete frames until the peer has no more. */
void rig_flush(struct rig *rig);
/* The device takes one step with its oldest job. Return: false if it has none. */
bool rig_do_job(struct rig *rig);
void rig_do_jobs(struct rig *rig);
unsigned int rig_exposures(const struct rig_link *link);
void rig_multicast(struct rig *rig, u32 source, const void *data, u32 len);
/* Have the group look at its queue pair again. */
void rig_kick_group(struct rig *rig);

/* remote.c: our end of the protocol. */

bool rig_log_frame(struct rig *rig, u32 len);
const char *rig_take_text(struct rig *rig, struct seq_buf *log, const char *separator);
/* Return: the log since the last call. */
const char *rig_sent(struct rig *rig);
/* Ask for a link. Return: 0, or the enum rdg_reject. */
int rig_knock(struct rig *rig, struct rdg_peer_key ends, const struct rdg_hello *hello);
/* The same for a new epoch, with our usual hello. */
int rig_knock_on_lane(struct rig *rig, u32 remote, u8 lane);
/* Replace the link. The request names the peer's epoch, with @next. */
void rig_request(struct rig *rig, u64 next);
/* Send the first frame, and leave both ends with plenty of link credits. */
void rig_confirm(struct rig *rig);
/* Both of those. */
void rig_connect(struct rig *rig, u64 next);
/* Answer the peer's request. */
void rig_answer(struct rig_link *link, const struct rdg_hello *hello);
/* Add a record, in its parsed form, to our next frame. */
void rig_put(struct rig *rig, const struct rdg_record *rec);
/* The same in short. @value is the total, limit or number, if it has one. */
void rig_record(struct rig *rig, u8 type, u16 dport, u64 value, u32 len);
/* Send that frame: with this header, or with one that is right. */
void rig_deliver_as(struct rig *rig, const struct rdg_header *hdr);
void rig_deliver(struct rig *rig, enum rdg_close close);
void rig_ack(struct rig *rig, u64 ack);
void rig_grant(struct rig *rig, u16 dport, u64 limit);

/* calls.c: the sockets' calls, none of which waits for input or for room. */

struct rig_send {
	u16		sport;
	u16		dport;
	u32		to;		/* RIG_REMOTE if 0 */
	const void	*data;		/* the pattern if NULL */
	u32		len;
	u64		id;		/* if not 0, its report and its status have this */
	/* An operation, if @access is set. Its local memory is at the same offset. */
	u8		access;
	u64		cookie;
	u32		offset;
	u32		bytes;
	bool		silent;
};

int rig_open(struct rig *rig, u16 port);
void rig_close(struct rig *rig, u16 port);
int rig_option(struct rig *rig, u16 port, int level, int name, const void *value, u32 len);
void rig_set(struct rig *rig, u16 port, int name, int value);
int rig_sendmsg(struct rig *rig, const struct rig_send *send);
void rig_send(struct rig *rig, u16 sport, u16 dport, u32 len);
void rig_cancel(struct rig *rig, u16 sport);
/* Return: the length of the next datagram, which is then in rig->received; or -EAGAIN. */
int rig_recv(struct rig *rig, u16 port);
/* Return: the type of the next notice, of which @size bytes are copied; or -EAGAIN. */
int rig_notice(struct rig *rig, u16 port, void *notice, size_t size);
/* Return: the next status of an operation, or -EAGAIN. @id may be NULL. */
int rig_status(struct rig *rig, u16 port, u64 *id);
/* Return: the cookie of a region at @offset of the memory, for @peer or for any. */
u64 rig_region(struct rig *rig, u16 port, u32 offset, u32 len, u32 flags, u32 peer);
int rig_free(struct rig *rig, u16 port, u64 cookie);
/* Return: whether @span is exactly those bytes of the memory. */
bool rig_span_is(struct rig *rig, const struct rdg_span *span, u32 offset, u32 len);

#endif /* _RDG_RIG_H */
