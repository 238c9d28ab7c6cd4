// SPDX-License-Identifier: GPL-2.0
/*
 * The same datagrams to several nodes, through a group or by a loop of sends.
 *
 *   fanout receive LOCAL COUNT
 *   fanout group|loop LOCAL COUNT SIZE MEMBER...	prints the seconds that it took
 */

#include "bench.h"

#define GROUP		"239.1.2.3"
#define PORT		6000
#define MEMBERS_MAX	8

static char data[RDG_MAX_DATAGRAM];

static void receive(int fd, const union rdg_address *group, int count)
{
	struct ip_mreq mreq = { .imr_multiaddr = group->in.sin_addr };

	must(setsockopt(fd, IPPROTO_IP, IP_ADD_MEMBERSHIP, &mreq, sizeof(mreq)), "join");
	puts("ready");
	fflush(stdout);
	while (count--)
		must(recv(fd, data, sizeof(data), 0), "recv");
}

static void send_all(int fd, const union rdg_address *to, int targets, int count, size_t size)
{
	struct linger linger = { 1, 120 };
	uint64_t start = now_us();

	for (int i = 0; i < count * targets; i++)
		must(rdg_send(fd, &to[i % targets], data, size, NULL), "send");
	must(setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof(linger)), "linger");
	close(fd);
	printf("%f\n", (now_us() - start) / 1e6);
}

int main(int argc, char **argv)
{
	union rdg_address group = address_of(GROUP, PORT), local, members[MEMBERS_MAX];
	struct rdg_group_open open = { .members = argc - 5 };
	int fd;

	if (argc < 4 || argc > 5 + MEMBERS_MAX)
		errx(2, "the top of fanout.c has the usage");
	local = address_of(argv[2], PORT);
	fd = must(rdg_socket(&local, 0), "socket");

	if (argc == 4) {
		receive(fd, &group, atoi(argv[3]));
	} else if (!strcmp(argv[1], "group")) {
		memcpy(&open.group, &group, sizeof(group));
		must(setsockopt(fd, SOL_RDG, RDG_GROUP_OPEN, &open, sizeof(open)), "open");
		send_all(fd, &group, 1, atoi(argv[3]), atoi(argv[4]));
	} else {
		for (int i = 5; i < argc; i++)
			members[i - 5] = address_of(argv[i], PORT);
		send_all(fd, members, argc - 5, atoi(argv[3]), atoi(argv[4]));
	}
	return 0;
}
