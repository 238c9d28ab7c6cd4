/* SPDX-License-Identifier: MIT */
/* Timers, in a binary heap with the earliest on top. */
#ifndef LIBRDG_TIMER_H
#define LIBRDG_TIMER_H

#include "../util.h"

struct rdg_timer {
	uint64_t	when_us;	/* 0 while it is not set */
	size_t		index;
	void		(*expired)(struct rdg_timer *timer);
};

struct rdg_timers {
	struct rdg_timer	**heap;
	size_t			count;
	size_t			room;
};

int rdg_timers_reserve(struct rdg_timers *timers, size_t count);
void rdg_timer_set(struct rdg_timers *timers, struct rdg_timer *timer, uint64_t when_us);
void rdg_timer_clear(struct rdg_timers *timers, struct rdg_timer *timer);
void rdg_timers_expire(struct rdg_timers *timers, uint64_t now_us);

/* Returns 0 if no timer is set. */
static inline uint64_t rdg_timers_next(const struct rdg_timers *timers)
{
	return timers->count ? timers->heap[0]->when_us : 0;
}

#endif /* LIBRDG_TIMER_H */
