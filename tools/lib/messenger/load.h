/* SPDX-License-Identifier: MIT */
/*
 * Counting calls against limits, in a way that cannot deadlock.
 *
 * A handler may wait for a call of its own, which is one deeper than its request. If limits
 * held for all calls alike, two programs could fill them with requests whose handlers wait
 * for calls that then have no room. So a call may pass a limit if none that is as deep is
 * counted. The deepest call of all can then always go on, and the excess is one for each depth.
 */
#ifndef LIBRDG_LOAD_H
#define LIBRDG_LOAD_H

#include "../util.h"

#define RDG_DEPTHS	(RDG_MAX_DEPTH + 1)

struct rdg_limit {
	uint32_t	calls;
	uint64_t	bytes;
};

struct rdg_load {
	uint32_t	calls;
	uint64_t	bytes;
	uint32_t	at_depth[RDG_DEPTHS];
};

/* A limit is tested before a call is added, so that small calls cannot starve a large one. */
static inline bool rdg_load_admits(const struct rdg_load *load, struct rdg_limit limit,
				   unsigned int depth)
{
	if (load->calls < limit.calls && load->bytes < limit.bytes)
		return true;
	for (; depth < RDG_DEPTHS; depth++)
		if (load->at_depth[depth])
			return false;
	return true;
}

/* @calls is 1, -1, or 0 if only the bytes change. */
static inline void rdg_load_add(struct rdg_load *load, unsigned int depth, int calls, int64_t bytes)
{
	load->calls += calls;
	load->at_depth[depth] += calls;
	load->bytes += bytes;
}

#endif /* LIBRDG_LOAD_H */
