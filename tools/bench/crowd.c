// SPDX-License-Identifier: GPL-2.0
/*
 * Many sockets or many peers. FAMILY is a number, and ports count up from 10000.
 *
 *   crowd hold FAMILY ADDRESS N		bind, and never read
 *   crowd flood FAMILY ADDRESS N TO SIZE	from N processes, until each is blocked
 *   crowd touch FAMILY ADDRESS N PREFIX	ping PREFIX1 to PREFIXN, in hex
 *   crowd serve FAMILY ADDRESS N		echo on N sockets
 *   crowd spread FAMILY ADDRESS N TO		call those from N sockets; prints calls a second
 *   crowd await FAMILY ADDRESS 1 TO		ping for ever; prints each wait over a second
 */

#include <sys/epoll.h>
#include <sys/param.h>

#include "bench.h"

#define PORT		10000
#define IN_FLIGHT	8
#define CALLS		20000

static char data[RDG_MAX_DATAGRAM];
static int count, *fds;

static void send_to(int fd, size_t len, const union rdg_address *to)
{
	must(rdg_send(fd, to, data, len, NULL), "send");
}

static void ping(const char *host)
{
	union rdg_address to = address_of(host, RDG_ECHO_PORT);

	send_to(*fds, 0, &to);
	must(recv(*fds, data, sizeof(data), 0), "recv");
}

static void flood(const char *host, size_t len)
{
	union rdg_address to = address_of(host, PORT);

	for (int i = 0; i < count; i++)
		if (!must(fork(), "fork"))
			for (;;)
				send_to(fds[i], len, &to);
}

static void serve(void)
{
	int poller = must(epoll_create1(0), "epoll_create1");
	struct epoll_event events[IN_FLIGHT];
	union rdg_address from;

	for (int i = 0; i < count; i++)
		must(epoll_ctl(poller, EPOLL_CTL_ADD, fds[i],
			       &(struct epoll_event){ EPOLLIN, { .fd = fds[i] } }), "epoll_ctl");
	dprintf(STDOUT_FILENO, "ready\n");
	for (;;) {
		for (int n = epoll_wait(poller, events, IN_FLIGHT, -1); n-- > 0;) {
			int fd = events[n].data.fd;
			socklen_t len = sizeof(from);

			must(recvfrom(fd, data, sizeof(data), 0, &from.sa, &len), "recvfrom");
			send_to(fd, 64, &from);
		}
	}
}

static void spread(const char *host)
{
	union rdg_address to = address_of(host, 0);
	uint64_t start_us = now_us();

	for (int call = 0; call < CALLS + IN_FLIGHT; call++) {
		if (call >= IN_FLIGHT)
			must(recv(fds[(call - IN_FLIGHT) % count], data, sizeof(data), 0), "recv");
		to.in.sin_port = htons(PORT + call % count);
		if (call < CALLS)
			send_to(fds[call % count], 64, &to);
	}
	printf("%.0f\n", CALLS * 1e6 / (now_us() - start_us));
}

static void await(const char *host)
{
	ping(host);
	dprintf(STDOUT_FILENO, "ready\n");
	for (;; usleep(10000)) {
		uint64_t start_us = now_us();

		ping(host);
		if (now_us() - start_us > 1000000)
			dprintf(STDOUT_FILENO, "%.3f\n", (now_us() - start_us) / 1e6);
	}
}

int main(int argc, char **argv)
{
	const char *mode = argc > 4 ? argv[1] : "";
	char host[RDG_ADDRESS_TEXT];

	count = argc > 4 ? atoi(argv[4]) : 0;
	fds = calloc(count, sizeof(*fds));
	for (int i = 0; i < (strcmp(mode, "touch") ? count : 1); i++) {
		union rdg_address local = address_of(argv[3], PORT + i);

		fds[i] = bound_socket(atoi(argv[2]), &local);
	}

	if (!strcmp(mode, "touch") && argc == 6) {
		for (int i = 1; i <= count; i++) {
			snprintf(host, sizeof(host), "%s%x", argv[5], i);
			ping(host);
		}
		return 0;
	}
	if (!strcmp(mode, "spread") && argc == 6) {
		spread(argv[5]);
		return 0;
	}
	if (!strcmp(mode, "serve"))
		serve();
	else if (!strcmp(mode, "await") && argc == 6)
		await(argv[5]);
	else if (!strcmp(mode, "flood") && argc == 7)
		flood(argv[5], atoi(argv[6]));
	else if (strcmp(mode, "hold"))
		errx(2, "the usage is at the top of crowd.c");
	dprintf(STDOUT_FILENO, "ready\n");
	pause();
	return 0;
}
