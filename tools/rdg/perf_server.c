// SPDX-License-Identifier: GPL-2.0
/* rdg perf server: a process for each connection, which does as its plan says. */

#include <limits.h>
#include <sys/wait.h>
#include <unistd.h>

#include "perf.h"

#define SERVERS_MAX	4096

static bool is_sound(const struct perf_plan *plan)
{
	return plan->magic == PERF_MAGIC && plan->test <= PERF_WRITE && plan->family <= PERF_TCP &&
	       plan->size >= sizeof(uint64_t) && plan->reply >= sizeof(uint64_t) &&
	       plan->size <= (perf_is_rdma(plan) ? PERF_TRANSFER_MAX : RDG_MAX_DATAGRAM) &&
	       plan->reply <= RDG_MAX_DATAGRAM && plan->buffer <= INT_MAX;
}

static void serve_transfers(struct perf_end *end)
{
	bool write = end->plan.test == PERF_WRITE;
	struct rdg_operation op = {
		.type = write ? RDG_WRITE : RDG_READ, .flags = write ? 0 : RDS_RDMA_FENCE,
		.local = end->block, .len = end->plan.size,
	};
	const struct rdg_send_options options = { .operation = &op };
	uint64_t cookie;

	/* The next request proves that the last transfer is over. */
	for (uint64_t number = 1; perf_receive(end, number, sizeof(number), &cookie); number++) {
		if (write)
			perf_fill(end, end->block, op.len, number);
		else if (number > 1)
			perf_check(end, end->block, op.len, number - 1);
		op.cookie = cookie;
		perf_send(end, number, sizeof(number), &options);
	}
}

static noreturn void serve(int control)
{
	struct perf_end end = { .control = control };
	struct perf_tally tally = {};
	uint64_t port, cookie;
	int64_t start_us;

	alarm(PERF_PATIENCE);
	perf_hear(control, &end.plan, sizeof(end.plan));
	alarm(0);
	if (!is_sound(&end.plan))
		fail("A client sent a plan that this version does not understand");
	port = perf_open(&end);
	perf_tell(control, &port, sizeof(port));

	/* Number 0 sets the connection up, and shows where to answer. */
	perf_receive(&end, 0, sizeof(uint64_t), &cookie);
	perf_send(&end, 0, sizeof(uint64_t), NULL);

	start_us = now_us();
	if (perf_is_rdma(&end.plan)) {
		serve_transfers(&end);
	} else {
		while (perf_receive(&end, tally.count + 1, end.plan.size, NULL)) {
			if (!tally.count++)
				start_us = now_us();
			if (end.plan.test == PERF_CALLS)
				perf_send(&end, tally.count, end.plan.reply, NULL);
		}
	}
	tally.elapsed_us = now_us() - start_us;
	tally.wakeups = perf_wakeups();
	perf_tell(control, &tally, sizeof(tally));
	exit(0);
}

void perf_serve(uint16_t port)
{
	struct sockaddr_in6 any = { AF_INET6, htons(port) };
	int fd = socket(AF_INET6, SOCK_STREAM, 0), servers = 0;

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) ||
	    setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int)) ||
	    bind(fd, (struct sockaddr *)&any, sizeof(any)) || listen(fd, SERVERS_MAX))
		fail("Cannot listen on TCP port %u: %m", port);
	printf("Listening on TCP port %u\n", port);
	flush_output();

	for (;;) {
		int control = accept(fd, NULL, NULL);
		pid_t child;

		if (control < 0)
			continue;
		while (waitpid(-1, NULL, servers < SERVERS_MAX ? WNOHANG : 0) > 0)
			servers--;
		child = fork();
		if (!child) {
			close(fd);
			serve(control);
		}
		servers += child > 0;
		close(control);
	}
}
