/* SPDX-License-Identifier: GPL-2.0 */
/* The numbered datagrams of mixed sizes that the event-driven programs move. */
#ifndef STREAM_H
#define STREAM_H

#include "helpers.h"

#define STREAM_LENGTH	200
#define STREAM_LARGEST	70000

static inline size_t stream_len(unsigned int seq)
{
	static const size_t sizes[] = { 100, 0, 3000, 1, 1500, 9000, 40 };

	return seq % 50 == 49 ? STREAM_LARGEST : sizes[seq % ARRAY_SIZE(sizes)];
}

static inline bool stream_matches(unsigned int seq, const void *data, long len)
{
	return len == stream_len(seq) && !memcmp(data, pattern(seq), len);
}

#endif /* STREAM_H */
