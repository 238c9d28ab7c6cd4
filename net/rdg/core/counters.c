// SPDX-License-Identifier: GPL-2.0
/* The names and values of the counters. */

#include "netns.h"

#define RDG_COUNTER_NAME(name)		__stringify(name),
#define RDG_REASON_NAME(id, name) \
	[RDG_REASON_##id] = "link_end_" #name,

static const char * const rdg_counter_names[] = {
	RDG_GAUGES(RDG_COUNTER_NAME)
	RDG_TOTALS(RDG_COUNTER_NAME)
};

static const char * const rdg_link_end_names[] = {
	RDG_REASONS(RDG_REASON_NAME)
};

static_assert(ARRAY_SIZE(rdg_link_end_names) == __RDG_REASON_MAX);
/* Tables elsewhere hold counter ids in a byte. */
static_assert(RDG_C_MAX <= U8_MAX);

/**
 * rdg_counter_name() - name a counter
 * @id: the counter
 *
 * Context: Any context.
 * Return: Its released name.
 */
const char *rdg_counter_name(enum rdg_counter id)
{
	if (id < RDG_C_LINK_END)
		return rdg_counter_names[id];
	return rdg_link_end_names[id - RDG_C_LINK_END + 1];
}

/**
 * rdg_reason_name() - name the reason for the end of a link
 * @reason: the reason
 *
 * Context: Any context.
 * Return: Its released name.
 */
const char *rdg_reason_name(enum rdg_reason reason)
{
	return rdg_link_end_names[reason] + strlen("link_end_");
}

/**
 * rdg_counter_read() - add a counter up over all CPUs
 * @rn: the namespace
 * @id: the counter
 *
 * Context: Any context.
 * Return: Its value.
 */
u64 rdg_counter_read(const struct rdg_net *rn, enum rdg_counter id)
{
	s64 sum = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		sum += READ_ONCE(per_cpu_ptr(rn->mib, cpu)->value[id]);
	/* A gauge can go up on one CPU and down on another while we add. */
	return max_t(s64, sum, 0);
}
