// SPDX-License-Identifier: GPL-2.0
/* The parser of a TCP stream. It takes the bytes as they come, cut anywhere. */

#include <linux/build_bug.h>
#include <linux/errno.h>
#include <linux/minmax.h>
#include <linux/string.h>

#include "pdu.h"

static_assert(sizeof(struct rdg_wire_pdu) == 8);
static_assert(sizeof(struct rdg_wire_ends) == 32);

static const struct {
	u32	min;
	u32	max;
} rdg_pdu_lengths[] = {
	[RDG_PDU_REQUEST] = { sizeof(struct rdg_wire_ends) + sizeof(struct rdg_wire_hello),
			      sizeof(struct rdg_wire_ends) + RDG_HELLO_MAX },
	[RDG_PDU_REPLY]	  = { sizeof(struct rdg_wire_hello), RDG_HELLO_MAX },
	[RDG_PDU_FRAME]	  = { 0, RDG_FRAME_MAX },
	[RDG_PDU_WRITE]	  = { 1, RDG_SLICE_MAX },
	[RDG_PDU_READ]	  = { 0, 0 },
	[RDG_PDU_ADD]	  = { sizeof(u64), sizeof(u64) },
	[RDG_PDU_SWAP]	  = { 2 * sizeof(u64), 2 * sizeof(u64) },
	[RDG_PDU_ANSWER]  = { 1, RDG_SLICE_MAX },
};

static enum rdg_proto_error rdg_pdu_check(const struct rdg_pdu_reader *reader)
{
	u32 length = be32_to_cpu(reader->header.length);
	u8 type = reader->header.type;

	if (reader->greeting && type != reader->greeting)
		return RDG_ERR_PDU_TYPE;
	if (!reader->greeting && (type < RDG_PDU_FRAME || type > RDG_PDU_ANSWER))
		return RDG_ERR_PDU_TYPE;
	if (type == RDG_PDU_FRAME && length > reader->frame_size)
		return RDG_ERR_FRAME_TOO_LONG;
	if (length < rdg_pdu_lengths[type].min || length > rdg_pdu_lengths[type].max)
		return RDG_ERR_PDU_LENGTH;
	return RDG_ERR_NONE;
}

/**
 * rdg_pdu_read() - take the next bytes of a stream, up to the end of a PDU
 * @reader: the position, which this moves on
 * @part: receives what the bytes were
 * @data: the bytes
 * @len: how many there are, at least 1
 *
 * After an error the stream is of no more use.
 *
 * Context: Any context.
 * Return: How many bytes were taken, at least 1; or -EPROTO, with the reason in part->error.
 */
int rdg_pdu_read(struct rdg_pdu_reader *reader, struct rdg_pdu_part *part, const u8 *data, u32 len)
{
	u32 missing = sizeof(reader->header) - reader->header_bytes;
	u32 used = min(len, missing);

	*part = (struct rdg_pdu_part) { .first = missing };
	if (missing) {
		memcpy((u8 *)&reader->header + reader->header_bytes, data, used);
		reader->header_bytes += used;
		if (used < missing)
			return used;
		part->error = rdg_pdu_check(reader);
		if (part->error)
			return -EPROTO;
	}

	part->type = reader->header.type;
	part->lease = reader->header.lease;
	part->total = be32_to_cpu(reader->header.length);
	part->offset = reader->body_bytes;
	part->len = min(len - used, part->total - part->offset);
	part->data = data + used;
	reader->body_bytes += part->len;
	part->last = reader->body_bytes == part->total;
	if (part->last)
		*reader = (struct rdg_pdu_reader) { .frame_size = reader->frame_size };
	return used + part->len;
}
