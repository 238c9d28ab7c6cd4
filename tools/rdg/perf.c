// SPDX-License-Identifier: GPL-2.0
/* rdg perf: the client. */

#include <limits.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#include "perf.h"

#define PAIRS_MAX	1024
#define DEPTH_MAX	256
/* Percentiles come from each pair's latest so many calls. */
#define SAMPLES		250000

static const struct field result_fields[] = {
	{ "test",		HEAD },
	{ "family",		MAIN },
	{ "size",		MAIN },
	{ "count",		MAIN },
	{ "per_second",		MAIN },
	{ "bytes_per_second",	MAIN },
	{ "p50_us",		MAIN },
	{ "p90_us",		MAIN },
	{ "p99_us",		MAIN },
	{ "max_us",		MAIN },
	{ "wakeups",		STATS },
	{ "pairs",		DETAILS },
	{ "depth",		DETAILS },
	{ "reply",		DETAILS },
	{ "checked",		DETAILS },
	{}
};

static const char * const families[] = {
	[PERF_RDG] = "rdg", [PERF_RDS] = "rds", [PERF_TCP] = "tcp", NULL
};

struct run {
	const char *name;
	struct perf_plan plan;
	unsigned int pairs, depth;
	int64_t duration_us;
	union rdg_address server;
};

static const struct run presets[] = {
	{ "stream", { .test = PERF_STREAM, .size = 8192, .reply = 8 },	  1, 1 },
	{ "rtt",    { .test = PERF_CALLS,  .size = 64 },		  1, 1 },
	{ "calls",  { .test = PERF_CALLS,  .size = 256, .reply = 64 },	  8, 8 },
	{ "read",   { .test = PERF_READ,   .size = 1 << 20, .reply = 8 }, 1, 1 },
	{ "write",  { .test = PERF_WRITE,  .size = 1 << 20, .reply = 8 }, 1, 1 },
	{}
};

/* Shared with the parent. */
struct outcome {
	struct perf_tally tally;
	uint32_t samples[SAMPLES];
};

static void stream(const struct run *run, struct perf_end *end)
{
	/* Under emulation, reading the clock costs as much as a small send. */
	const uint64_t stride = MAX(4096 / run->plan.size, 1);
	int64_t end_us = now_us() + run->duration_us;

	for (uint64_t number = 1; number % stride || now_us() < end_us; number++)
		perf_send(end, number, run->plan.size, NULL);
}

static void ask(struct perf_end *end, uint64_t number)
{
	const struct rdg_send_options offer = {
		.flags = RDG_SEND_USE_ONCE, .offer = { end->block, end->plan.size },
	};

	if (end->plan.test == PERF_READ)
		perf_fill(end, end->block, end->plan.size, number);
	if (perf_is_rdma(&end->plan))
		perf_send(end, number, sizeof(number), &offer);
	else
		perf_send(end, number, end->plan.size, NULL);
}

static void calls(const struct run *run, struct perf_end *end, struct outcome *outcome)
{
	int64_t start_us = now_us(), now = start_us, asked_us[DEPTH_MAX];
	uint64_t asked = 0, answered = 0;

	do {
		while (asked - answered < run->depth &&
		       (!asked || now < start_us + run->duration_us)) {
			asked_us[asked % DEPTH_MAX] = now;
			ask(end, ++asked);
		}
		perf_receive(end, answered + 1, run->plan.reply, NULL);
		now = now_us();
		outcome->samples[answered % SAMPLES] = now - asked_us[answered % DEPTH_MAX];
		answered++;
		if (run->plan.test == PERF_WRITE)
			perf_check(end, end->block, run->plan.size, answered);
	} while (answered < asked || now < start_us + run->duration_us);
	outcome->tally = (struct perf_tally) { answered, now - start_us };
}

/* Closing @ready says that this pair is set up; the end of @ready_end, that all are. */
static noreturn void run_pair(const struct run *run, struct outcome *outcome, int ready_end,
			      int ready)
{
	struct perf_end end = { .plan = run->plan, .peer = run->server };
	struct perf_tally theirs;
	char text[RDG_ADDRESS_TEXT];
	uint64_t port;

	end.control = socket(run->server.sa.sa_family, SOCK_STREAM, 0);
	if (connect(end.control, &run->server.sa, sizeof(run->server)))
		fail("%s: %m. Is \"rdg perf server\" running there?",
		     rdg_address_host(&run->server, text));
	perf_open(&end);
	perf_tell(end.control, &end.plan, sizeof(end.plan));
	perf_hear(end.control, &port, sizeof(port));
	end.peer.in.sin_port = htons(port);
	perf_send(&end, 0, sizeof(uint64_t), NULL);
	perf_receive(&end, 0, sizeof(uint64_t), NULL);

	close(ready);
	if (read(ready_end, text, 1))
		fail("Cannot wait for the other pairs: %m");
	if (run->plan.test == PERF_STREAM)
		stream(run, &end);
	else
		calls(run, &end, outcome);

	perf_send(&end, PERF_LAST, perf_is_rdma(&end.plan) ? sizeof(uint64_t) : run->plan.size,
		  NULL);
	perf_hear(end.control, &theirs, sizeof(theirs));
	if (run->plan.test == PERF_STREAM)
		outcome->tally = theirs;
	outcome->tally.wakeups = theirs.wakeups + perf_wakeups();
	exit(0);
}

static int by_value(const void *a, const void *b)
{
	return (*(uint32_t *)a > *(uint32_t *)b) - (*(uint32_t *)a < *(uint32_t *)b);
}

static void add_percentiles(json_object *result, const struct run *run,
			    const struct outcome *outcomes, uint64_t total)
{
	uint32_t *all = must(calloc(MIN(total, (uint64_t)run->pairs * SAMPLES), sizeof(*all)));
	size_t count = 0;

	for (unsigned int i = 0; i < run->pairs; i++) {
		size_t taken = MIN(outcomes[i].tally.count, SAMPLES);

		memcpy(all + count, outcomes[i].samples, taken * sizeof(*all));
		count += taken;
	}
	qsort(all, count, sizeof(*all), by_value);
	record_set_number(result, "p50_us", all[count / 2]);
	record_set_number(result, "p90_us", all[count * 9 / 10]);
	record_set_number(result, "p99_us", all[count * 99 / 100]);
	record_set_number(result, "max_us", all[count - 1]);
	free(all);
}

static void report(const struct run *run, const struct outcome *outcomes)
{
	json_object *result = record_new(result_fields, NULL);
	uint64_t count = 0, elapsed_us = 1, wakeups = 0;
	double rate;

	for (unsigned int i = 0; i < run->pairs; i++) {
		count += outcomes[i].tally.count;
		wakeups += outcomes[i].tally.wakeups;
		elapsed_us = MAX(elapsed_us, outcomes[i].tally.elapsed_us);
	}
	rate = (double)count * USEC_PER_SEC / elapsed_us;
	record_set(result, "test", safe_string(run->name));
	record_set(result, "family", safe_string(families[run->plan.family]));
	record_set_number(result, "size", run->plan.size);
	record_set_number(result, "count", count);
	record_set_number(result, "per_second", rate + 0.5);
	record_set_number(result, "bytes_per_second", rate * run->plan.size);
	record_set_number(result, "wakeups", wakeups);
	record_set_number(result, "pairs", run->pairs);
	record_set(result, "checked", must(json_object_new_boolean(run->plan.check)));
	if (run->plan.test != PERF_STREAM) {
		record_set_number(result, "depth", run->depth);
		record_set_number(result, "reply", run->plan.reply);
		add_percentiles(result, run, outcomes, count);
	}
	print_record(result_fields, result);
	json_object_put(result);
}

static void run_pairs(const struct run *run)
{
	size_t size = run->pairs * sizeof(struct outcome);
	struct outcome *outcomes = mmap(NULL, size, PROT_READ | PROT_WRITE,
					MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	int ready[2], status, failed = 0;

	if (outcomes == MAP_FAILED || pipe(ready))
		fail("Cannot prepare the run: %m");
	for (unsigned int i = 0; i < run->pairs; i++) {
		pid_t child = fork();

		if (child < 0)
			fail("Cannot start a process: %m");
		if (!child)
			run_pair(run, &outcomes[i], ready[0], ready[1]);
	}
	close(ready[0]);
	close(ready[1]);
	while (wait(&status) > 0)
		failed += !!status;
	if (failed)
		fail("%d of %u pairs failed", failed, run->pairs);
	report(run, outcomes);
	munmap(outcomes, size);
}

static enum perf_family parse_family(const char *name)
{
	for (int i = 0; families[i]; i++)
		if (!strcmp(name, families[i]))
			return i;
	usage_error("Family \"%s\" is unknown", name);
}

static void parse_option(struct run *run, int letter)
{
	struct perf_plan *plan = &run->plan;

	if (letter == 'f')
		plan->family = parse_family(optarg);
	else if (letter == 's')
		plan->size = parse_number(optarg, "size", sizeof(uint64_t), perf_is_rdma(plan) ?
					  PERF_TRANSFER_MAX : RDG_MAX_DATAGRAM);
	else if (letter == 'r')
		plan->reply = parse_number(optarg, "reply", sizeof(uint64_t), RDG_MAX_DATAGRAM);
	else if (letter == 'b')
		plan->buffer = parse_number(optarg, "buffer", 1, INT_MAX);
	else if (letter == 'n')
		run->pairs = parse_number(optarg, "number of pairs", 1, PAIRS_MAX);
	else if (letter == 'q')
		run->depth = parse_number(optarg, "depth", 1, DEPTH_MAX);
	else if (letter == 't')
		run->duration_us = parse_seconds(optarg, "time");
	else
		plan->check = true;
}

static void perf_run(char **args)
{
	const struct run *preset = presets;
	bool server = take_keyword(&args, "server");
	uint16_t port = PERF_PORT;
	const char *word;
	struct run run;
	int letter;

	word = server ? "stream" : take_word(&args, "A test");
	while (!abbreviates(word, preset->name))
		if (!(++preset)->name)
			usage_error("Test \"%s\" is unknown", word);
	run = *preset;
	run.plan.magic = PERF_MAGIC;
	run.duration_us = 5 * USEC_PER_SEC;
	while ((letter = take_option(args, server ? ":P:" : run.plan.test == PERF_CALLS ?
				     ":P:f:s:b:n:t:cr:q:" : ":P:f:s:b:n:t:c")) != -1) {
		if (letter == 'P')
			port = parse_number(optarg, "port", 1, UINT16_MAX);
		else
			parse_option(&run, letter);
	}
	args += optind - 1;
	if (server) {
		end_of_args(args);
		perf_serve(port);
	}

	run.server = parse_address(take_word(&args, "The address"), port);
	end_of_args(args);
	run.plan.reply = run.plan.reply ?: run.plan.size;
	if (perf_is_rdma(&run.plan) && run.plan.family == PERF_TCP)
		usage_error("TCP has no one-sided operations");
	run_pairs(&run);
}

const struct object perf_object = {
	.name = "perf",
	.usage = "Usage: rdg perf server [ -P PORT ]\n"
		 "       rdg perf { stream | read | write } [ OPTIONS ] ADDRESS\n"
		 "       rdg perf { rtt | calls } [ OPTIONS ] [ -r BYTES ] [ -q DEPTH ] ADDRESS\n"
		 "OPTIONS := { -f { rdg | rds | tcp } | -s BYTES | -t SECONDS | -n PAIRS |\n"
		 "             -b BYTES | -c | -P PORT }\n",
	.run = perf_run,
};
