// SPDX-License-Identifier: GPL-2.0
/* Parsers for everything a peer can send. They keep no state. */

#include <asm/byteorder.h>
#include <linux/build_bug.h>
#include <linux/errno.h>

#include "wire.h"

static_assert(sizeof(struct rdg_wire_hello) == 48);
static_assert(sizeof(struct rdg_wire_frame) == 16);
static_assert(sizeof(struct rdg_wire_record) == 8);
static_assert(sizeof(struct rdg_wire_first) == 4);
static_assert(sizeof(struct rdg_wire_grant) == 8);
static_assert(sizeof(struct rdg_wire_refuse) == 9);
static_assert(sizeof(struct rdg_wire_lease_req) == 33);
static_assert(sizeof(struct rdg_wire_lease) == 13);
static_assert(sizeof(struct rdg_wire_return) == 3);
static_assert(sizeof(struct rdg_wire_path) == 28);

void rdg_hello_build(struct rdg_wire_hello *wire, const struct rdg_hello *hello)
{
	*wire = (struct rdg_wire_hello) {
		.magic		= cpu_to_be32(RDG_MAGIC),
		.length		= sizeof(*wire),
		.version	= hello->version,
		.min_version	= RDG_VERSION,
		.reject		= hello->reject,
		.features	= cpu_to_be32(hello->features),
		.frame_size	= cpu_to_be32(hello->frame_size),
		.tos		= hello->tos,
		.flags		= hello->path_probe ? RDG_HELLO_PATH_PROBE : 0,
		.ticket		= cpu_to_be32(hello->ticket),
		.node		= cpu_to_be64(hello->node),
		.epoch		= cpu_to_be64(hello->epoch),
		.next		= cpu_to_be64(hello->next),
	};
}

/*
 * Return: 0, -EPROTONOSUPPORT if no version is in common, or -EPROTO. Of a
 * reject only the cause is read, so that any version can understand it.
 */
int rdg_hello_parse(struct rdg_hello *hello, const void *data, size_t len)
{
	const struct rdg_wire_hello *wire = data;

	/* The CM pads private data, so @len is only an upper bound. */
	if (len < sizeof(*wire) || be32_to_cpu(wire->magic) != RDG_MAGIC ||
	    wire->length < sizeof(*wire) || wire->length > len)
		return -EPROTO;

	*hello = (struct rdg_hello) { .reject = wire->reject };
	if (hello->reject)
		return 0;
	if (wire->version < RDG_VERSION || wire->min_version > RDG_VERSION)
		return -EPROTONOSUPPORT;

	hello->version = RDG_VERSION;
	hello->features = be32_to_cpu(wire->features) & RDG_FEATURES;
	hello->frame_size = be32_to_cpu(wire->frame_size);
	hello->tos = wire->tos;
	hello->path_probe = wire->flags & RDG_HELLO_PATH_PROBE;
	hello->ticket = be32_to_cpu(wire->ticket);
	hello->node = be64_to_cpu(wire->node);
	hello->epoch = be64_to_cpu(wire->epoch);
	hello->next = be64_to_cpu(wire->next);
	if (!hello->node || hello->frame_size < RDG_FRAME_MIN ||
	    hello->frame_size > RDG_FRAME_MAX)
		return -EPROTO;
	return 0;
}

/* Return: the bytes consumed, or -EPROTO. */
int rdg_header_parse(struct rdg_header *hdr, const void *data, size_t len)
{
	const struct rdg_wire_frame *wire = data;

	if (len < sizeof(*wire) || wire->flags & ~RDG_FRAME_FLAGS ||
	    wire->close > RDG_CLOSE_FAILBACK)
		return -EPROTO;

	hdr->flags = wire->flags;
	hdr->close = wire->close;
	hdr->credits = be16_to_cpu(wire->credits);
	hdr->seq = be32_to_cpu(wire->seq);
	hdr->ack = be64_to_cpu(wire->ack);
	return sizeof(*wire);
}

static bool rdg_lease_req_parse(struct rdg_record *rec, const struct rdg_wire_lease_req *req)
{
	rec->cookie = be64_to_cpu(req->cookie);
	rec->op = be64_to_cpu(req->op);
	rec->value = be64_to_cpu(req->offset);
	rec->slice = be32_to_cpu(req->length);
	rec->total = be32_to_cpu(req->rest);
	rec->access = req->access;
	if (rec->access == RDG_ACCESS_ATOMIC)
		return rec->slice == sizeof(u64) && rec->total == sizeof(u64);
	return (rec->access == RDG_ACCESS_READ || rec->access == RDG_ACCESS_WRITE) &&
	       rec->slice && rec->slice <= RDG_SLICE_MAX && rec->slice <= rec->total;
}

/* The records that belong to no flow. */
static bool rdg_portless_parse(struct rdg_record *rec, const void *body, u32 len)
{
	const struct rdg_wire_refuse *refuse = body;
	const struct rdg_wire_lease *lease = body;
	const struct rdg_wire_return *ret = body;
	const struct rdg_wire_path *path = body;

	switch (rec->type) {
	case RDG_REC_REFUSE:
		if (len != sizeof(*refuse))
			return false;
		rec->value = be64_to_cpu(refuse->seq);
		rec->cause = refuse->cause;
		return true;
	case RDG_REC_LEASE_REQ:
		return len == sizeof(struct rdg_wire_lease_req) && rdg_lease_req_parse(rec, body);
	case RDG_REC_LEASE:
		if (len != sizeof(*lease))
			return false;
		rec->value = be64_to_cpu(lease->addr);
		rec->rkey = be32_to_cpu(lease->rkey);
		rec->cause = lease->denial;
		return true;
	case RDG_REC_RETURN:
		if (len != sizeof(*ret))
			return false;
		rec->value = ret->count;
		rec->unused = be16_to_cpu(ret->unused);
		return ret->count && ret->count <= RDG_SLICES && !(rec->unused >> ret->count);
	case RDG_REC_PATH:
		if (len != sizeof(*path))
			return false;
		rec->payload = path->addr;
		rec->len = sizeof(path->addr);
		rec->value = be64_to_cpu(path->secret);
		rec->rkey = be32_to_cpu(path->ticket);
		return !rec->value == !rec->rkey;
	default:
		return false;
	}
}

/* Take the cookie off the front of the body. */
static bool rdg_flags_parse(struct rdg_record *rec, u32 *len)
{
	const struct rdg_wire_cookie *cookie = (const void *)rec->payload;

	if ((rec->type != RDG_REC_DATA && rec->type != RDG_REC_FIRST) || *len < sizeof(*cookie))
		return false;
	rec->cookie = be64_to_cpu(cookie->cookie);
	rec->payload += sizeof(*cookie);
	*len -= sizeof(*cookie);
	return rec->flags == RDG_DATA_DEST || rec->flags == RDG_DATA_USED ||
	       (rec->flags == (RDG_DATA_USED | RDG_DATA_SILENT) && !*len);
}

static bool rdg_body_parse(struct rdg_record *rec, const u8 *body, u32 len)
{
	u32 extra = rec->sport || rec->dport ? 0 : RDG_PORT0_EXTRA;
	const struct rdg_wire_grant *grant = (const void *)body;
	const struct rdg_wire_first *first = (const void *)body;

	switch (rec->type) {
	case RDG_REC_DATA:
		rec->len = len;
		rec->total = len;
		return true;
	case RDG_REC_FIRST:
		if (len < sizeof(*first) + RDG_FRAGMENT_MIN)
			return false;
		rec->payload += sizeof(*first);
		rec->len = len - sizeof(*first);
		rec->total = be32_to_cpu(first->total);
		return rec->total > rec->len && rec->total <= RDG_MAX_DATAGRAM + extra;
	case RDG_REC_MORE:
		rec->len = len;
		return !rec->sport && len >= RDG_FRAGMENT_MIN;
	case RDG_REC_LAST:
		rec->len = len;
		return !rec->sport && len;
	case RDG_REC_ABORT:
	case RDG_REC_END:
		return !rec->sport && !len;
	case RDG_REC_GRANT:
		if (rec->sport || len != sizeof(*grant))
			return false;
		rec->value = be64_to_cpu(grant->limit);
		return true;
	default:
		return !rec->sport && !rec->dport && rdg_portless_parse(rec, body, len);
	}
}

/* Return: the bytes consumed, or -EPROTO. */
int rdg_record_parse(struct rdg_record *rec, const void *data, size_t len)
{
	const struct rdg_wire_record *wire = data;
	u32 body, rest;

	if (len < sizeof(*wire))
		return -EPROTO;
	body = be16_to_cpu(wire->length);
	if (body > len - sizeof(*wire))
		return -EPROTO;

	*rec = (struct rdg_record) {
		.payload	= (const u8 *)(wire + 1),
		.type		= wire->type,
		.flags		= wire->flags,
		.sport		= be16_to_cpu(wire->sport),
		.dport		= be16_to_cpu(wire->dport),
	};
	rest = body;
	if ((rec->flags && !rdg_flags_parse(rec, &rest)) ||
	    !rdg_body_parse(rec, rec->payload, rest))
		return -EPROTO;
	return sizeof(*wire) + body;
}
