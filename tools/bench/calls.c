// SPDX-License-Identifier: GPL-2.0
/*
 * Calls through the messenger. A request's header says how long the reply is to be.
 *
 *   calls serve ADDRESS
 *   calls call ADDRESS SECONDS DEPTH REQUEST REPLY	prints the calls in a second
 *
 * A server that is asked for a reply of one byte is killed instead. Its client then prints how
 * many milliseconds that call took to fail.
 */

#include <errno.h>
#include <signal.h>
#include <sys/param.h>

#include "bench.h"

#define PORT		6102
#define LARGEST		(16 << 20)
/* Every call has a deadline, as a careful program's would. */
#define TIMEOUT_MS	60000

static char request[LARGEST], reply[LARGEST];

struct run {
	struct rdg_messenger	*messenger;
	union rdg_address	server;
	struct rdg_call_args	args;
	uint64_t		count, end_us;
};

static void answer(void *arg, struct rdg_request *asked)
{
	uint32_t len = *(const uint32_t *)asked->header;

	if (len == 1)
		raise(SIGKILL);
	must(rdg_reply_in_place(asked, 0, reply, len, NULL, arg), "reply");
}

static void call(struct run *run)
{
	if (!rdg_call_start(run->messenger, &run->server, &run->args))
		err(1, "call");
}

static void answered(void *arg, const struct rdg_result *result)
{
	struct run *run = arg;

	if (result->error || result->len != run->args.reply_size)
		errx(1, "outcome %u: %s", result->outcome, rdg_strerror(result->error));
	run->count++;
	if (now_us() < run->end_us)
		call(run);
}

static void call_on(struct run *run, double seconds, int depth)
{
	uint64_t start_us;

	/* The first call sets the link up and touches the buffers, and is not timed. */
	call(run);
	must(rdg_messenger_flush(run->messenger, -1), "flush");
	start_us = now_us();
	run->end_us = start_us + seconds * 1e6;
	run->count = 0;
	while (depth--)
		call(run);
	must(rdg_messenger_flush(run->messenger, -1), "flush");
	printf("%f\n", run->count * 1e6 / (now_us() - start_us));
}

static void time_death(struct run *run)
{
	uint64_t start_us = now_us();
	struct rdg_result result;

	if (!rdg_call_wait(run->messenger, &run->server, &run->args, &result) || errno != ESHUTDOWN)
		err(1, "the server should have died");
	printf("%f\n", (now_us() - start_us) / 1e3);
}

int main(int argc, char **argv)
{
	const struct rdg_messenger_options options = { .handler = answer };
	bool serving = argc == 3;
	struct run run = {};
	uint32_t reply_len;

	if (!serving && argc != 7)
		errx(2, "the top of calls.c has the usage");
	run.server = address_of(argv[2], PORT);
	run.messenger = serving ? rdg_messenger_open(&run.server, &options) :
				  rdg_messenger_open(NULL, NULL);
	if (!run.messenger)
		err(1, "open");
	memset(serving ? reply : request, 1, LARGEST);
	if (serving) {
		dprintf(STDOUT_FILENO, "ready\n");
		for (;;)
			must(rdg_messenger_run(run.messenger, -1), "run");
	}

	reply_len = MIN(atoi(argv[6]), LARGEST);
	run.args = (struct rdg_call_args) {
		.data = request, .len = MIN(atoi(argv[5]), LARGEST),
		.header = &reply_len, .header_len = sizeof(reply_len),
		.reply = reply, .reply_size = reply_len,
		.done = answered, .arg = &run, .timeout_ms = TIMEOUT_MS,
	};
	if (reply_len == 1)
		time_death(&run);
	else
		call_on(&run, atof(argv[3]), atoi(argv[4]));
	return 0;
}
