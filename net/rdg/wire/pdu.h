/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The byte stream of a link over TCP: a series of protocol data units (PDUs), each a header
 * and a body. Documentation/protocol.md has the rules.
 */
#ifndef _RDG_WIRE_PDU_H
#define _RDG_WIRE_PDU_H

#include <asm/byteorder.h>

#include "errors.h"
#include "wire.h"

/* Soft-iWARP and the iWARP port mapper take the TCP port with the number RDG_CM_PORT. */
#define RDG_TCP_PORT		619
/* The length of a hello is in one of its bytes. */
#define RDG_HELLO_MAX		255U

enum rdg_pdu_type {
	RDG_PDU_NONE,
	RDG_PDU_REQUEST,	/* struct rdg_wire_ends, then a hello */
	RDG_PDU_REPLY,		/* a hello */
	RDG_PDU_FRAME,
	/* Each of these four uses its lease up. */
	RDG_PDU_WRITE,		/* the bytes */
	RDG_PDU_READ,		/* nothing */
	RDG_PDU_ADD,		/* the addend */
	RDG_PDU_SWAP,		/* the value to compare with, then the new one */
	RDG_PDU_ANSWER,		/* to the oldest open READ, ADD or SWAP: the bytes or old value */
};

struct rdg_wire_pdu {
	u8	type;
	u8	lease;		/* the rkey, for a type that uses a lease; otherwise ignored */
	u8	reserved[2];
	__be32	length;		/* of the body */
} __packed;

/* The addresses as the connector knows them, by which the acceptor notices a NAT. */
struct rdg_wire_ends {
	u8	source[16];
	u8	destination[16];
} __packed;

/* A position in a stream. Set the first two fields, and zero the rest. */
struct rdg_pdu_reader {
	u8			greeting;	/* the type that must come first, until it has */
	u32			frame_size;	/* of the longest frame */
	u32			header_bytes;	/* that have come of the present PDU */
	u32			body_bytes;
	struct rdg_wire_pdu	header;
};

/* Some bytes of a PDU's body. The first part comes with the header, and may be empty. */
struct rdg_pdu_part {
	u8		type;		/* RDG_PDU_NONE while the header is incomplete */
	u8		lease;
	u8		error;		/* enum rdg_proto_error */
	bool		first;
	bool		last;
	u32		total;		/* the length of the body */
	u32		offset;		/* of @data in the body */
	u32		len;
	const u8	*data;
};

static inline struct rdg_wire_pdu rdg_pdu_header(u8 type, u8 lease, u32 length)
{
	return (struct rdg_wire_pdu) {
		.type = type, .lease = lease, .length = cpu_to_be32(length),
	};
}

int rdg_pdu_read(struct rdg_pdu_reader *reader, struct rdg_pdu_part *part, const u8 *data, u32 len);

#endif /* _RDG_WIRE_PDU_H */
