/* SPDX-License-Identifier: MIT */
/*
 * A block store that mirrors each write to two servers. The plugin makes all the decisions,
 * and a server only reads and writes its file. Documentation/tutorial.md walks through it, and
 * says what it leaves out.
 */
#ifndef STORE_H
#define STORE_H

#include <endian.h>
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>

#include <rdg.h>

/* nbdkit asks for no more than this at a time. */
#define STORE_MAX_IO	(64 << 20)

enum store_op {
	STORE_OPEN,	/* the reply is a struct store_info */
	STORE_READ,	/* the reply is the data */
	STORE_WRITE,	/* the payload is the data */
	STORE_FLUSH,
	STORE_PROMOTE,	/* record, on the disk, the generation that is in @offset */
};

/* The header of every call. Numbers are big-endian. */
struct store_command {
	uint64_t	token;
	uint64_t	offset;
	uint32_t	len;		/* of a read */
	uint32_t	op;
};

struct store_info {
	/* Each open makes a new one. So a second client, or a restart, cannot go unnoticed. */
	uint64_t	token;
	uint64_t	size;
	/*
	 * The upper half counts up, and a copy with a lower count has missed writes. The lower
	 * half is random, and tells apart two copies that have each gone on alone.
	 */
	uint64_t	generation;
};

#endif /* STORE_H */
