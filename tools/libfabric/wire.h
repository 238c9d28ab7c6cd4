/* SPDX-License-Identifier: MIT */
/* The provider's records. Documentation/libfabric.md describes the protocol. */
#ifndef RDGFI_WIRE_H
#define RDGFI_WIRE_H

#include <assert.h>
#include <endian.h>

#include "util.h"

#define RDGFI_MAGIC		0x7266
#define RDGFI_WIRE_VERSION	1

/* Both ends rely on these, so they are part of the wire version. */
#define RDGFI_MESSAGE_MAX	(1U << 30)
#define RDGFI_EAGER_MAX		65536U
#define RDGFI_VECTORS		4U
#define RDGFI_SENDS_MAX		16384U
#define RDGFI_BASE_CREDIT	32768U
#define RDGFI_OVERHEAD		128U	/* what an eager message costs beyond its length */
#define RDGFI_DATAGRAM_MAX	(RDGFI_EAGER_MAX + 8192)

enum rdgfi_record_type {
	/* These make up the sender's stream, and all but ASK take the next id. */
	RDGFI_EAGER = 1,
	RDGFI_OFFER,
	RDGFI_WRITTEN,
	RDGFI_ASK,
	/* These are about a stream. */
	RDGFI_CANCEL,
	RDGFI_CREDIT,
	RDGFI_DONE,
};

#define RDGFI_TAGGED		0x01
#define RDGFI_HAS_DATA		0x02
#define RDGFI_FIRST		0x04
#define RDGFI_ASKS		0x08
#define RDGFI_ON_DELIVERY	0x10
#define RDGFI_ON_MATCH		0x20

struct rdgfi_head {
	uint16_t	magic;
	uint8_t		version;
	uint8_t		type;
	uint8_t		size;
	uint8_t		flags;
	uint16_t	reserved;
	uint32_t	length;
	uint32_t	value;
	uint64_t	id;
	uint64_t	tag;
	uint64_t	data;
};

/* The body of an offer has one of these for each of the sender's vectors. */
struct rdgfi_segment {
	uint64_t	cookie;
	uint64_t	length;
};

static_assert(sizeof(struct rdgfi_head) == 40 && sizeof(struct rdgfi_segment) == 16, "padding");

/* A head in the host's order. */
struct rdgfi_record {
	uint8_t		type;
	uint8_t		flags;
	uint32_t	length;		/* of the body */
	uint32_t	value;
	uint64_t	id;
	uint64_t	tag;
	uint64_t	data;
};

static inline void rdgfi_record_encode(void *to, const struct rdgfi_record *rec)
{
	const struct rdgfi_head head = {
		.magic		= htobe16(RDGFI_MAGIC),
		.version	= RDGFI_WIRE_VERSION,
		.type		= rec->type,
		.size		= sizeof(head),
		.flags		= rec->flags,
		.length		= htobe32(rec->length),
		.value		= htobe32(rec->value),
		.id		= htobe64(rec->id),
		.tag		= htobe64(rec->tag),
		.data		= htobe64(rec->data),
	};

	memcpy(to, &head, sizeof(head));
}

/* Returns the size of the head, or 0 unless the @len bytes begin with a whole record. */
static inline size_t rdgfi_record_decode(struct rdgfi_record *rec, const void *from, size_t len)
{
	struct rdgfi_head head;

	if (len < sizeof(head))
		return 0;
	memcpy(&head, from, sizeof(head));
	*rec = (struct rdgfi_record) {
		.type	= head.type,
		.flags	= head.flags,
		.length	= be32toh(head.length),
		.value	= be32toh(head.value),
		.id	= be64toh(head.id),
		.tag	= be64toh(head.tag),
		.data	= be64toh(head.data),
	};
	if (head.magic != htobe16(RDGFI_MAGIC) || head.version != RDGFI_WIRE_VERSION ||
	    head.size < sizeof(head) || head.size > len || rec->length > len - head.size)
		return 0;
	return head.size;
}

#endif /* RDGFI_WIRE_H */
