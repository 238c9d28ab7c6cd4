/* SPDX-License-Identifier: MIT */
/* The messenger's records. Documentation/messenger.md is the specification. */
#ifndef LIBRDG_WIRE_H
#define LIBRDG_WIRE_H

#include "../util.h"

#define RDG_WIRE_MAGIC		0x7264676d	/* "rdgm" */
#define RDG_WIRE_VERSION	1
/* A later version may lengthen the head, as far as its one byte of size can say. */
#define RDG_WIRE_MAX		(UINT8_MAX + RDG_MAX_HEADER + RDG_MAX_INLINE)

enum rdg_record_type {
	/* From a client. */
	RDG_REC_CALL = 1,
	RDG_REC_MESSAGE,
	RDG_REC_CANCEL,
	RDG_REC_QUERY,
	/* From a server. The last three are answers, and each request gets one. */
	RDG_REC_WINDOW,
	RDG_REC_REMINDER,
	RDG_REC_REPLY,
	RDG_REC_REFUSAL,
	RDG_REC_LOST,
};

/* The client has no other request at this server, and does not know its window. */
#define RDG_REC_FIRST		0x1

/* The numbers of errors differ between architectures, so a refusal has its own. */
enum rdg_refusal {
	RDG_REFUSE_VERSION = 1,
	RDG_REFUSE_NO_HANDLER,
	RDG_REFUSE_TOO_LARGE,
	RDG_REFUSE_BUSY,
	RDG_REFUSE_NO_MEMORY,
	RDG_REFUSE_UNREADABLE,
	RDG_REFUSE_CANCELLED,
};

/* In network order. Every version begins with the same magic, version, type and id. */
struct rdg_wire_head {
	uint32_t	magic;
	uint8_t		version;
	uint8_t		type;
	uint8_t		size;		/* of this structure */
	uint8_t		flags;
	uint64_t	id;
	uint64_t	length;
	uint64_t	cookie;
	uint32_t	status;
	uint16_t	header_len;
	uint16_t	depth;
};

struct rdg_record {
	uint8_t		type;
	uint8_t		flags;
	uint16_t	depth;
	uint32_t	status;		/* a handler's error, a refusal, or a window's calls */
	uint64_t	id;
	uint64_t	length;		/* of the payload, or a window's bytes */
	uint64_t	cookie;		/* of the region that has a large payload */
	const void	*header;
	size_t		header_len;
	const void	*data;		/* a small payload */
};

/*
 * The records of one datagram. Small ones share it, which saves system calls and frames. One
 * that does not fit @bytes goes alone, and its payload is not copied.
 */
struct rdg_batch {
	unsigned int	count;
	struct iovec	vectors[2];	/* @bytes, and that payload */
	char		bytes[8192];
};

static inline bool rdg_is_request(const struct rdg_record *rec)
{
	return rec->type == RDG_REC_CALL || rec->type == RDG_REC_MESSAGE;
}

ssize_t rdg_record_parse(struct rdg_record *rec, const void *bytes, size_t len);
void rdg_batch_init(struct rdg_batch *batch);
bool rdg_batch_add(struct rdg_batch *batch, const struct rdg_record *rec);
int rdg_refusal_errno(uint32_t refusal);

#endif /* LIBRDG_WIRE_H */
