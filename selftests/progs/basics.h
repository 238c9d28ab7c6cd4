/* SPDX-License-Identifier: GPL-2.0 */
/* What the programs of the tests share with those of the benchmark. */
#ifndef BASICS_H
#define BASICS_H

#include <err.h>
#include <stdint.h>
#include <time.h>

static inline long must(long result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);
	return result;
}

static inline uint64_t now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000ULL + now.tv_nsec / 1000;
}

#endif /* BASICS_H */
