// SPDX-License-Identifier: GPL-2.0
/*
 * Pings from many sockets.
 *
 *   pings flood REMOTE SOCKETS SIZE	sends as fast as it can, and reads the answers
 *   pings lanes REMOTE...		prints the seconds until every lane has answered; and the
 *					same again after each command that it reads and runs
 */

#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "bench.h"

#define LANES		256
#define SOCKETS_MAX	1024

static char data[RDG_MAX_DATAGRAM];
static struct pollfd polls[SOCKETS_MAX];

static void open_to(int index, const char *remote, __u8 lane)
{
	int fd = must(rdg_socket(NULL, 0), "socket");
	union rdg_address to = address_of(remote, RDG_ECHO_PORT);

	must(ioctl(fd, SIOCRDSSETTOS, &lane), "lane");
	must(connect(fd, &to.sa, sizeof(to)), "connect");
	polls[index] = (struct pollfd) { .fd = fd, .events = POLLIN | POLLOUT };
}

static void flood(int count, size_t size)
{
	puts("ready");
	fflush(stdout);
	for (;;) {
		must(poll(polls, count, -1), "poll");
		for (int i = 0; i < count; i++) {
			/* An echo may be refused, and that is all the same to a flood. */
			if (polls[i].revents & (POLLIN | POLLERR))
				recv(polls[i].fd, data, sizeof(data), MSG_DONTWAIT);
			if (polls[i].revents & POLLOUT)
				send(polls[i].fd, data, size, MSG_DONTWAIT);
		}
	}
}

static void ping_all(int count, const char *command)
{
	uint64_t start = now_us();

	if (command && system(command))
		exit(1);
	for (int i = 0; i < count; i++)
		must(send(polls[i].fd, data, 1, 0), "send");
	for (int i = 0; i < count; i++)
		must(recv(polls[i].fd, data, 1, 0), "recv");
	printf("%.3f\n", (now_us() - start) / 1e6);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	char command[256];
	int count = 0;

	if (argc == 5 && !strcmp(argv[1], "flood")) {
		for (; count < atoi(argv[3]) && count < SOCKETS_MAX; count++)
			open_to(count, argv[2], 0);
		flood(count, atoi(argv[4]));
	}
	for (; count < (argc - 2) * LANES && count < SOCKETS_MAX; count++)
		open_to(count, argv[2 + count / LANES], count % LANES);
	ping_all(count, NULL);
	while (fgets(command, sizeof(command), stdin))
		ping_all(count, command);
	return 0;
}
