// SPDX-License-Identifier: MIT
/* Records to and from bytes. */

#include <assert.h>
#include <endian.h>

#include "wire.h"

static_assert(sizeof(struct rdg_wire_head) == 40, "the head has no padding");

static bool rdg_has_payload(const struct rdg_record *rec)
{
	return rdg_is_request(rec) || rec->type == RDG_REC_REPLY;
}

/* The length of the payload that follows the head and the program's header. */
static size_t rdg_inline_len(const struct rdg_record *rec)
{
	return rdg_has_payload(rec) && !rec->cookie ? rec->length : 0;
}

static bool rdg_record_is_valid(const struct rdg_record *rec)
{
	bool large = rec->length > RDG_MAX_INLINE;

	/* The messenger skips a type that a later version has added. */
	if (rec->type > RDG_REC_LOST)
		return true;
	if (rdg_has_payload(rec) && (rec->length > RDG_MAX_PAYLOAD || (bool)rec->cookie != large))
		return false;
	if (rdg_is_request(rec))
		return rec->depth <= RDG_MAX_DEPTH && rec->header_len <= RDG_MAX_HEADER;
	if (rec->type == RDG_REC_WINDOW && (!rec->status || !rec->length))
		return false;
	return rec->type && !rec->header_len && rec->status <= INT32_MAX;
}

/*
 * Parse the first record in @bytes. Returns its length; or -EPROTONOSUPPORT, with only the type
 * and the id filled in; or -EPROTO.
 */
ssize_t rdg_record_parse(struct rdg_record *rec, const void *bytes, size_t len)
{
	struct rdg_wire_head head = {};
	size_t size;

	memcpy(&head, bytes, MIN(len, sizeof(head)));
	if (len < offsetof(struct rdg_wire_head, length) || be32toh(head.magic) != RDG_WIRE_MAGIC)
		return -EPROTO;
	*rec = (struct rdg_record) {
		.type		= head.type,
		.flags		= head.flags,
		.depth		= be16toh(head.depth),
		.status		= be32toh(head.status),
		.id		= be64toh(head.id),
		.length		= be64toh(head.length),
		.cookie		= be64toh(head.cookie),
		.header_len	= be16toh(head.header_len),
	};
	if (head.version != RDG_WIRE_VERSION)
		return -EPROTONOSUPPORT;
	if (head.size < sizeof(head) || !rdg_record_is_valid(rec))
		return -EPROTO;
	size = head.size + rec->header_len + rdg_inline_len(rec);
	if (size > len)
		return -EPROTO;
	rec->header = (const char *)bytes + head.size;
	rec->data = (const char *)rec->header + rec->header_len;
	return size;
}

void rdg_batch_init(struct rdg_batch *batch)
{
	batch->count = 0;
	batch->vectors[0] = (struct iovec) { batch->bytes, 0 };
	batch->vectors[1] = (struct iovec) {};
}

static void rdg_batch_put(struct rdg_batch *batch, const void *bytes, size_t len)
{
	if (len)
		memcpy(batch->bytes + batch->vectors->iov_len, bytes, len);
	batch->vectors->iov_len += len;
}

/* Returns false if there is no room. An empty batch takes any record. */
bool rdg_batch_add(struct rdg_batch *batch, const struct rdg_record *rec)
{
	const struct rdg_wire_head head = {
		.magic		= htobe32(RDG_WIRE_MAGIC),
		.version	= RDG_WIRE_VERSION,
		.type		= rec->type,
		.size		= sizeof(head),
		.flags		= rec->flags,
		.id		= htobe64(rec->id),
		.length		= htobe64(rec->length),
		.cookie		= htobe64(rec->cookie),
		.status		= htobe32(rec->status),
		.header_len	= htobe16(rec->header_len),
		.depth		= htobe16(rec->depth),
	};
	size_t len = rdg_inline_len(rec), room = sizeof(batch->bytes) - batch->vectors->iov_len;
	bool fits = sizeof(head) + rec->header_len + len <= room;

	if (batch->count && (!fits || batch->vectors[1].iov_len))
		return false;
	rdg_batch_put(batch, &head, sizeof(head));
	rdg_batch_put(batch, rec->header, rec->header_len);
	if (fits)
		rdg_batch_put(batch, rec->data, len);
	else
		batch->vectors[1] = (struct iovec) { (void *)rec->data, len };
	batch->count++;
	return true;
}

int rdg_refusal_errno(uint32_t refusal)
{
	static const int errors[] = {
		[RDG_REFUSE_VERSION]	= EPROTONOSUPPORT,
		[RDG_REFUSE_NO_HANDLER]	= ECONNREFUSED,
		[RDG_REFUSE_TOO_LARGE]	= EMSGSIZE,
		[RDG_REFUSE_BUSY]	= EBUSY,
		[RDG_REFUSE_NO_MEMORY]	= ENOMEM,
		[RDG_REFUSE_UNREADABLE]	= EREMOTEIO,
		[RDG_REFUSE_CANCELLED]	= ECANCELED,
	};

	return refusal && refusal <= RDG_REFUSE_CANCELLED ? errors[refusal] : ECONNREFUSED;
}
