// SPDX-License-Identifier: GPL-2.0
/* The parser for every message of a group. It keeps no state. */

#include <asm/byteorder.h>
#include <linux/build_bug.h>
#include <linux/errno.h>

#include "group.h"

static_assert(RDG_GROUP_HDR == 56 && RDG_GROUP_HDR <= RDG_PORT0_EXTRA);

/**
 * rdg_group_build() - write the header of a group's message
 * @wire: receives it
 * @hdr: its fields
 *
 * Context: Any context.
 */
void rdg_group_build(struct rdg_wire_group *wire, const struct rdg_group_hdr *hdr)
{
	*wire = (struct rdg_wire_group) {
		.magic		= cpu_to_be32(RDG_GROUP_MAGIC),
		.type		= hdr->type,
		.flags		= hdr->flags,
		.port		= cpu_to_be16(hdr->port),
		.group		= hdr->group,
		.source		= hdr->source,
		.stream		= cpu_to_be64(hdr->stream),
		.seq		= cpu_to_be64(hdr->seq),
		.cookie		= cpu_to_be64(hdr->cookie),
		.offset		= cpu_to_be32(hdr->offset),
		.length		= cpu_to_be32(hdr->length),
		.join_id	= cpu_to_be32(hdr->join_id),
		.sport		= cpu_to_be16(hdr->sport),
	};
}

/* A multicast datagram comes in parts, of which only the last may be short. */
static bool rdg_group_part_is_valid(const struct rdg_group_hdr *hdr, size_t body)
{
	u32 left;

	if (hdr->length > RDG_MAX_DATAGRAM || hdr->offset > hdr->length)
		return false;
	if (!body)
		return !hdr->length;
	left = hdr->length - hdr->offset;
	return body == left || (body < left && body >= RDG_GROUP_PART_MIN);
}

static bool rdg_group_is_valid(const struct rdg_group_hdr *hdr, size_t body, bool multicast)
{
	switch (hdr->type) {
	case RDG_GROUP_DATA:
		if (!multicast)
			return !hdr->offset && body == hdr->length && body <= RDG_MAX_DATAGRAM;
		return rdg_group_part_is_valid(hdr, body);
	case RDG_GROUP_PULL:
		return hdr->length > RDG_GROUP_SMALL && hdr->length <= RDG_MAX_DATAGRAM;
	case RDG_GROUP_BEACON:
		return true;
	case RDG_GROUP_POLL:
		return !multicast && hdr->seq <= hdr->sent && hdr->sent < RDG_GROUP_SEQ_MAX &&
		       hdr->timeout_ms && hdr->timeout_ms <= RDG_GROUP_TIMEOUT_MAX;
	case RDG_GROUP_ACK:
		return !multicast && hdr->credit <= RDG_GROUP_CREDIT &&
		       body <= RDG_GROUP_WINDOW / 8;
	case RDG_GROUP_END:
	case RDG_GROUP_SEEK:
	case RDG_GROUP_JOIN:
	case RDG_GROUP_LEAVE:
		return !multicast;
	default:
		return false;
	}
}

/**
 * rdg_group_parse() - read and check the header of a group's message
 * @hdr: receives its fields
 * @wire: the header
 * @body: how many bytes follow it
 * @multicast: whether it came by multicast, and not over a peer
 *
 * Context: Any context.
 * Return: 0 or -EPROTO.
 */
int rdg_group_parse(struct rdg_group_hdr *hdr, const struct rdg_wire_group *wire, size_t body,
		    bool multicast)
{
	*hdr = (struct rdg_group_hdr) {
		.type		= wire->type,
		.flags		= wire->flags,
		.port		= be16_to_cpu(wire->port),
		.group		= wire->group,
		.source		= wire->source,
		.stream		= be64_to_cpu(wire->stream),
		.seq		= be64_to_cpu(wire->seq),
		.cookie		= be64_to_cpu(wire->cookie),
		.offset		= be32_to_cpu(wire->offset),
		.length		= be32_to_cpu(wire->length),
		.join_id	= be32_to_cpu(wire->join_id),
		.sport		= be16_to_cpu(wire->sport),
	};
	if (be32_to_cpu(wire->magic) != RDG_GROUP_MAGIC || hdr->seq >= RDG_GROUP_SEQ_MAX)
		return -EPROTO;
	return rdg_group_is_valid(hdr, body, multicast) ? 0 : -EPROTO;
}
