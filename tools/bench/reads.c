// SPDX-License-Identifier: GPL-2.0
/*
 * Reads of 8 KiB from one region, one after another, with calls that mainline RDS has too.
 *
 *   reads offer FAMILY LOCAL			answers one byte with the cookie
 *   reads read FAMILY LOCAL REMOTE SECONDS	prints the reads in a second
 *
 * Each read sends the region's owner an empty datagram, as mainline never gives the status of
 * a read that has RDS_RDMA_SILENT.
 */

#include <stdalign.h>

#include "bench.h"

#define PORT		6101
#define READ_SIZE	8192
#define REGION_SIZE	(64 * READ_SIZE)

static alignas(65536) char memory[REGION_SIZE];

static int open_socket(const char *family, const char *host, int port)
{
	union rdg_address address = address_of(host, port);

	return bound_socket(atoi(family), &address);
}

/* Mainline RDS can register memory only for a connection, and so only in a sendmsg. */
static void offer(int fd)
{
	const struct rdg_send_options options = { .offer = { memory, REGION_SIZE } };
	union rdg_address from;

	puts("ready");
	fflush(stdout);
	for (;;) {
		socklen_t len = sizeof(from);

		if (must(recvfrom(fd, NULL, 0, MSG_TRUNC, &from.sa, &len), "recv") == 1)
			must(rdg_send(fd, &from, NULL, 0, &options), "send");
	}
}

static void read_on(int fd, const char *host, double seconds)
{
	struct rdg_operation op = {
		.type = RDG_READ, .flags = RDS_RDMA_NOTIFY_ME, .local = memory, .len = READ_SIZE,
	};
	union rdg_address owner = address_of(host, PORT);
	uint64_t start, count = 0;

	op.cookie = ask_for_cookie(fd, &owner);
	for (start = now_us(); now_us() - start < seconds * 1e6; count++) {
		op.offset = count * READ_SIZE % REGION_SIZE;
		run_one(fd, &op);
	}
	printf("%f\n", count * 1e6 / (now_us() - start));
}

int main(int argc, char **argv)
{
	if (argc == 4 && !strcmp(argv[1], "offer"))
		offer(open_socket(argv[2], argv[3], PORT));
	else if (argc == 6 && !strcmp(argv[1], "read"))
		read_on(open_socket(argv[2], argv[3], 0), argv[4], atof(argv[5]));
	else
		errx(2, "the top of reads.c has the usage");
}
