// SPDX-License-Identifier: MIT

#include "timer.h"

/* Make room for @count timers in all, so that setting one cannot fail. */
int rdg_timers_reserve(struct rdg_timers *timers, size_t count)
{
	struct rdg_timer **heap;

	if (count <= timers->room)
		return 0;
	heap = reallocarray(timers->heap, 2 * count, sizeof(*heap));
	if (!heap)
		return -ENOMEM;
	timers->heap = heap;
	timers->room = 2 * count;
	return 0;
}

static void rdg_timer_put(struct rdg_timers *timers, struct rdg_timer *timer, size_t index)
{
	timers->heap[index] = timer;
	timer->index = index;
}

/* The heap has a hole at @index. Move that up or down until @timer belongs in it. */
static void rdg_timer_place(struct rdg_timers *timers, struct rdg_timer *timer, size_t index)
{
	struct rdg_timer **heap = timers->heap;
	size_t child;

	for (; index && timer->when_us < heap[(index - 1) / 2]->when_us; index = (index - 1) / 2)
		rdg_timer_put(timers, heap[(index - 1) / 2], index);
	for (; (child = 2 * index + 1) < timers->count; index = child) {
		if (child + 1 < timers->count && heap[child + 1]->when_us < heap[child]->when_us)
			child++;
		if (timer->when_us <= heap[child]->when_us)
			break;
		rdg_timer_put(timers, heap[child], index);
	}
	rdg_timer_put(timers, timer, index);
}

/* A timer that is set already keeps its time. */
void rdg_timer_set(struct rdg_timers *timers, struct rdg_timer *timer, uint64_t when_us)
{
	if (timer->when_us)
		return;
	timer->when_us = when_us;
	rdg_timer_place(timers, timer, timers->count++);
}

void rdg_timer_clear(struct rdg_timers *timers, struct rdg_timer *timer)
{
	if (!timer->when_us)
		return;
	timer->when_us = 0;
	if (timer->index != --timers->count)
		rdg_timer_place(timers, timers->heap[timers->count], timer->index);
}

void rdg_timers_expire(struct rdg_timers *timers, uint64_t now_us)
{
	while (timers->count && timers->heap[0]->when_us <= now_us) {
		struct rdg_timer *timer = timers->heap[0];

		rdg_timer_clear(timers, timer);
		timer->expired(timer);
	}
}
