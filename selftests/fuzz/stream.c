// SPDX-License-Identifier: GPL-2.0
/*
 * The check of the parser of TCP streams. However the bytes are cut, it must find what a
 * plain reading of Documentation/protocol.md finds in the whole of them.
 */

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "stream.h"
#include "wire/pdu.h"

#define FRAME_SIZE	1000
#define CUTS		3

static u32 length_of(const u8 *header)
{
	return (u32)header[4] << 24 | header[5] << 16 | header[6] << 8 | header[7];
}

static bool is_valid(const u8 *header, u8 greeting)
{
	u32 length = length_of(header);

	if (greeting)
		return header[0] == greeting && length - (greeting == 1 ? 32 : 0) - 48 <= 255 - 48;
	switch (header[0]) {
	case 3:
		return length <= FRAME_SIZE;
	case 4:
	case 8:
		return length && length <= 131072;
	case 5:
	case 6:
	case 7:
		return length == 8U * (header[0] - 5);
	default:
		return false;
	}
}

/* The stream, how far the parser has come, and the start of the PDU that it is in. */
struct progress {
	const u8	*stream;
	size_t		at;
	size_t		header;
	u8		greeting;
};

/* Return: false once the stream has been found wrong. */
static bool check_part(struct progress *p, const struct rdg_pdu_part *part, int used, u32 offered)
{
	const u8 *header = p->stream + p->header;
	size_t body = p->header + 8;

	if (p->at + offered < body) {
		assert(used == (int)offered && !part->type && !part->last);
		p->at += used;
		return true;
	}
	assert((used == -EPROTO) == !is_valid(header, p->greeting));
	assert((used == -EPROTO) == (part->error != RDG_ERR_NONE));
	if (used == -EPROTO)
		return false;

	assert(part->type == header[0] && part->lease == header[1]);
	assert(part->total == length_of(header) && part->first == (p->at < body));
	assert(body + part->offset == MAX(p->at, body));
	assert(p->at + used == MIN(p->at + offered, body + part->total));
	p->at += used;
	assert(body + part->offset + part->len == p->at);
	assert(!memcmp(part->data, p->stream + body + part->offset, part->len));
	assert(part->last == (p->at == body + part->total));
	if (part->last) {
		p->header = p->at;
		p->greeting = 0;
	}
	return true;
}

/* The first bytes choose the greeting and the sizes of the pieces. The rest is the stream. */
void check_stream(const u8 *data, size_t len)
{
	struct rdg_pdu_reader reader = { .frame_size = FRAME_SIZE };
	struct progress p = { .stream = data + 1 + CUTS };
	struct rdg_pdu_part part;
	bool going = true;

	if (len <= 1 + CUTS)
		return;
	len -= 1 + CUTS;
	reader.greeting = data[0] % 3;
	p.greeting = reader.greeting;

	for (int i = 0; going && p.at < len; i++) {
		u32 size = MIN(len - p.at, 1U + data[1 + i % CUTS]);
		/* A piece of its own, so that reading past its end is caught. */
		u8 *piece = memcpy(malloc(size), p.stream + p.at, size);

		going = check_part(&p, &part, rdg_pdu_read(&reader, &part, piece, size), size);
		free(piece);
	}
}
