// SPDX-License-Identifier: MIT
/* The blocking calls. They run the messenger while they wait, so its handler goes on serving. */

#include "internal.h"

struct rdg_wait {
	struct rdg_result	*result;
	bool			over;
};

static void rdg_wait_done(void *arg, const struct rdg_result *result)
{
	struct rdg_wait *wait = arg;

	*wait->result = *result;
	wait->over = true;
}

int rdg_call_wait(struct rdg_messenger *m, const union rdg_address *to,
		  const struct rdg_call_args *args, struct rdg_result *result)
{
	struct rdg_wait wait = { .result = result };
	struct rdg_call_args own = *args;

	own.done = rdg_wait_done;
	own.arg = &wait;
	/* The calls that this one causes must be deep enough to run on top of our handler. */
	own.depth = MAX(args->depth, m->floor);
	*result = (struct rdg_result) { .outcome = RDG_NOT_RUN };
	if (m->in_task)
		result->error = EDEADLK;
	else if (m->floor > RDG_MAX_DEPTH)
		result->error = ELOOP;
	else if (!rdg_call_start(m, to, &own))
		result->error = errno;
	else
		while (!wait.over)
			rdg_messenger_run(m, -1);
	return result->error ? rdg_fail(result->error) : 0;
}

int rdg_messenger_flush(struct rdg_messenger *m, int timeout_ms)
{
	uint64_t end_us = rdg_now_us() + timeout_ms * 1000LL;

	if (m->running)
		return rdg_fail(EDEADLK);
	while (m->stats.calls || m->stats.requests) {
		int64_t left_us = end_us - rdg_now_us();

		if (timeout_ms >= 0 && left_us <= 0)
			return rdg_fail(ETIMEDOUT);
		if (rdg_messenger_run(m, timeout_ms < 0 ? -1 : (left_us + 999) / 1000) < 0)
			return -1;
	}
	return 0;
}
