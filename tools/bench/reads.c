// SPDX-License-Identifier: GPL-2.0
/*
 * Reads of 8 KiB from one region, one after another, with calls that mainline RDS has too.
 *
 *   reads offer FAMILY LOCAL				answers one byte with the cookie
 *   reads silent|told FAMILY LOCAL REMOTE SECONDS	prints the reads in a second
 *
 * A silent read has no datagram. With "told", each sends the region's owner eight bytes.
 */

#include "transfer.h"

#define PORT		6101
#define READ_SIZE	8192
#define REGION_SIZE	(64 * READ_SIZE)

static char memory[REGION_SIZE] __attribute__((aligned(65536)));

static int open_socket(const char *family, const char *host, int port)
{
	int fd = must(socket(atoi(family), SOCK_SEQPACKET, 0), "socket");
	union address address = address_of(host, port);

	must(bind(fd, &address.sa, sizeof(address.in)), "bind");
	return fd;
}

static void offer(int fd)
{
	uint64_t cookie;
	struct rds_get_mr_args args = { { (uintptr_t)memory, REGION_SIZE }, (uintptr_t)&cookie };
	union address from;
	socklen_t len;

	puts("ready");
	fflush(stdout);
	for (;;) {
		len = sizeof(from);
		if (must(recvfrom(fd, NULL, 0, MSG_TRUNC, &from.sa, &len), "recvfrom") != 1)
			continue;
		/* Mainline registers memory only once it has a connection. */
		must(setsockopt(fd, SOL_RDS, RDS_GET_MR, &args, sizeof(args)), "RDS_GET_MR");
		must(sendto(fd, &cookie, sizeof(cookie), 0, &from.sa, len), "sendto");
	}
}

static void read_on(int fd, bool silent, const char *host, double seconds)
{
	struct rds_iovec local = { (uintptr_t)memory, READ_SIZE };
	union address owner = address_of(host, PORT);
	struct rds_rdma_args args = {
		.remote_vec.bytes = READ_SIZE, .local_vec_addr = (uintptr_t)&local, .nr_local = 1,
		.flags = RDS_RDMA_NOTIFY_ME | (silent ? RDS_RDMA_SILENT : 0),
	};
	uint64_t start, count = 0;

	must(connect(fd, &owner.sa, sizeof(owner.in)), "connect");
	must(send(fd, "", 1, 0), "send");
	must(recv(fd, &args.cookie, sizeof(args.cookie), 0), "recv");
	for (start = now_us(); now_us() - start < seconds * 1e6; count++) {
		args.remote_vec.addr = count * READ_SIZE % REGION_SIZE;
		run_one(fd, &args, silent ? 0 : sizeof(uint64_t));
	}
	printf("%f\n", count * 1e6 / (now_us() - start));
}

int main(int argc, char **argv)
{
	if (argc == 4 && !strcmp(argv[1], "offer"))
		offer(open_socket(argv[2], argv[3], PORT));
	else if (argc == 6)
		read_on(open_socket(argv[2], argv[3], 0), !strcmp(argv[1], "silent"), argv[4],
			atof(argv[5]));
	else
		errx(2, "the top of reads.c has the usage");
}
