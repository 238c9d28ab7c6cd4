/* SPDX-License-Identifier: GPL-2.0 */
/*
 * rdg perf. Each pair of processes has a TCP connection, over which the client
 * sends a plan and the server answers with its port and, at the end, its tally.
 * Every datagram begins with its number.
 */
#ifndef RDG_PERF_H
#define RDG_PERF_H

#include "cli.h"

#define PERF_PORT	18618
#define PERF_MAGIC	0x7264677065726631	/* "rdgperf1" */
#define PERF_LAST	UINT64_MAX
#define PERF_TRANSFER_MAX (64 << 20)
#define PERF_PATIENCE	60			/* seconds of silence that end a run */

enum perf_test { PERF_STREAM, PERF_CALLS, PERF_READ, PERF_WRITE };
enum perf_family { PERF_RDG, PERF_RDS, PERF_TCP };

/* Both of these are only 64-bit numbers, so that perf_tell() can swap them. */
struct perf_plan {
	uint64_t magic, test, family, size, reply, buffer, check;
};

struct perf_tally {
	uint64_t count, elapsed_us, wakeups;
};

struct perf_end {
	struct perf_plan plan;
	int control, fd;
	union rdg_address peer;
	uint64_t *data;		/* for a datagram */
	uint8_t *block;		/* for a transfer */
};

static inline bool perf_is_rdma(const struct perf_plan *plan)
{
	return plan->test == PERF_READ || plan->test == PERF_WRITE;
}

/* perf_end.c */
uint64_t perf_wakeups(void);
void perf_tell(int fd, const void *numbers, size_t size);
void perf_hear(int fd, void *numbers, size_t size);
uint16_t perf_open(struct perf_end *end);
void perf_fill(const struct perf_end *end, void *data, size_t len, uint64_t number);
void perf_check(const struct perf_end *end, const void *data, size_t len, uint64_t number);
void perf_send(struct perf_end *end, uint64_t number, size_t len,
	       const struct rdg_send_options *options);
bool perf_receive(struct perf_end *end, uint64_t number, size_t len, uint64_t *cookie);

/* perf_server.c */
noreturn void perf_serve(uint16_t port);

#endif /* RDG_PERF_H */
