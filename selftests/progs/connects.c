// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: connects { hold | churn } TO PORT FROM SOURCES FIRST_PORT PORTS
 *
 * Makes a TCP connection from each of PORTS ports of each of SOURCES consecutive IPv4
 * addresses, says nothing on it, and prints "ready". Then it holds them, or keeps replacing
 * each with a new one, until it is killed.
 */

#include <poll.h>

#include "prog.h"

static int dial(const union address *from, const union address *to)
{
	int fd = must(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), "socket");
	const struct linger reset = { .l_onoff = 1 };

	set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	must(setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset)), "setsockopt");
	must(bind(fd, &from->sa, sizeof(from->in)), "bind");
	if (connect(fd, &to->sa, sizeof(to->in)) && errno != EINPROGRESS)
		err(1, "connect");
	must(poll(&(struct pollfd){ fd, POLLOUT, 0 }, 1, -1), "poll");
	return fd;
}

int main(int argc, char **argv)
{
	int ports, count, *fds;
	union address to;

	if (argc != 8)
		errx(2, "{ hold | churn } TO PORT FROM SOURCES FIRST_PORT PORTS");
	to = address_of(argv[2], atoi(argv[3]));
	ports = atoi(argv[7]);
	count = atoi(argv[5]) * ports;
	fds = calloc(count, sizeof(*fds));

	for (long i = 0; i < count || !strcmp(argv[1], "churn"); i++) {
		int slot = i % count;
		union address from = address_of(argv[4], atoi(argv[6]) + slot % ports);

		from.in.sin_addr.s_addr = htonl(ntohl(from.in.sin_addr.s_addr) + slot / ports);
		if (i >= count)
			close(fds[slot]);
		fds[slot] = dial(&from, &to);
		if (i == count - 1)
			dprintf(STDOUT_FILENO, "ready\n");
	}
	pause();
	return 0;
}
