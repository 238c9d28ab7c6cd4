/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Hellos, frame headers and records in their parsed form, in host order.
 *
 * The parsers are pure functions of their input, so they can be fuzzed in user space.
 * One that returns -EPROTO leaves the reason in the error field of its result.
 */
#ifndef _RDG_WIRE_PARSE_H
#define _RDG_WIRE_PARSE_H

#include "errors.h"
#include "wire.h"

/* The parser reads no more of a record than this. Whatever follows is payload. */
#define RDG_RECORD_FIXED_MAX	(sizeof(struct rdg_wire_record) + sizeof(struct rdg_wire_lease_req))

struct rdg_hello {
	union {
		u64	node;
		u64	secret;		/* in place of @node, if there is a @ticket */
	};
	u64	epoch;
	u64	next;
	u32	features;
	u32	frame_size;
	u32	ticket;
	bool	path_probe;
	u8	version;		/* the highest that both ends speak */
	u8	reject;			/* enum rdg_reject */
	u8	tos;
	u8	transport;
	u8	queue;
	u8	queues;			/* 0 from a node that knows none */
	u8	error;			/* enum rdg_proto_error */
};

struct rdg_header {
	u64	ack;
	u32	seq;
	u16	credits;
	u8	flags;			/* RDG_FRAME_* */
	u8	close;			/* enum rdg_close */
	u8	error;			/* enum rdg_proto_error */
};

struct rdg_lease_req {
	u64	cookie;
	u64	op;
	u64	offset;
	u32	length;
	u32	rest;
	u8	access;			/* enum rdg_access */
};

struct rdg_record {
	u8	type;			/* enum rdg_record_type; it selects from the union */
	u8	flags;			/* RDG_DATA_* */
	u16	sport;
	u16	dport;
	u8	error;			/* enum rdg_proto_error */
	u32	len;			/* of the payload, which is the record's last bytes */
	const u8 *payload;		/* of use only if the caller had the whole record */
	union {
		struct {		/* DATA and FIRST */
			u64	cookie;	/* only with @flags */
			u32	total;	/* the length of the datagram */
		} data;
		struct {
			u64	limit;
		} grant;
		struct {
			u64	seq;
			u8	cause;	/* enum rdg_refusal_cause */
		} refuse;
		struct rdg_lease_req lease_req;	/* also of a FETCH */
		struct {
			u8	flags;	/* RDG_BYTES_* */
		} bytes;
		struct {
			u64	addr;
			u32	rkey;
			u8	denial;	/* enum rdg_denial */
		} lease;
		struct {
			u8	count;
			u16	unused;
		} lease_return;
		struct {
			u64	op;
			u32	length;
		} ready;
		struct {
			u64	secret;
			u32	ticket;
			u8	addr[16];
		} path;
		struct {
			u8	set;
			u8	target;
		} candidates;
		struct {
			u64	id;
			u64	age_us;
			u16	sport;
			u16	dport;
			u8	op;	/* enum rdg_watch_op */
		} watch;
		struct {
			u16	sport;
			u16	dport;
			u8	paused;	/* unless it is 0 */
		} pause;
		struct {		/* RESERVE, and with only @id ADMIT */
			u32	id;
			u32	len;
			u16	sport;
		} reserve;
	};
};

static inline bool rdg_record_has_flow(const struct rdg_record *rec)
{
	return (rec->type >= RDG_REC_DATA && rec->type <= RDG_REC_GRANT) ||
	       rec->type == RDG_REC_RESERVE || rec->type == RDG_REC_ADMIT;
}

static inline bool rdg_record_begins_datagram(const struct rdg_record *rec)
{
	return rec->type == RDG_REC_DATA || rec->type == RDG_REC_FIRST;
}

static inline bool rdg_record_ends_datagram(const struct rdg_record *rec)
{
	return rec->type == RDG_REC_DATA || rec->type == RDG_REC_LAST;
}

void rdg_hello_build(struct rdg_wire_hello *wire, const struct rdg_hello *hello);
int rdg_hello_parse(struct rdg_hello *hello, const void *data, size_t len);
int rdg_header_parse(struct rdg_header *hdr, const void *data, size_t len);
int rdg_record_parse(struct rdg_record *rec, const void *data, size_t len);

#endif /* _RDG_WIRE_PARSE_H */
