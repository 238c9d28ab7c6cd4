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

#include "transfer.h"

#define PORT		6101
#define READ_SIZE	8192
#define REGION_SIZE	(64 * READ_SIZE)

static alignas(65536) char memory[REGION_SIZE];

static int open_socket(const char *family, const char *host, int port)
{
	int fd = must(socket(atoi(family), SOCK_SEQPACKET, 0), "socket");
	union address address = address_of(host, port);

	must(bind(fd, &address.sa, sizeof(address.in)), "bind");
	return fd;
}

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(struct rds_get_mr_args))];
};

/* Mainline RDS can register memory only for a connection, and so only in a sendmsg. */
static void offer(int fd)
{
	struct rds_get_mr_args args = { .vec = { (uintptr_t)memory, REGION_SIZE } };
	union control control = {
		.header = { CMSG_LEN(sizeof(args)), SOL_RDS, RDS_CMSG_RDMA_MAP }
	};
	union address from;
	struct msghdr msg = {
		.msg_name = &from, .msg_control = &control, .msg_controllen = sizeof(control),
	};

	memcpy(CMSG_DATA(&control.header), &args, sizeof(args));
	puts("ready");
	fflush(stdout);
	for (;;) {
		msg.msg_namelen = sizeof(from);
		if (must(recvfrom(fd, NULL, 0, MSG_TRUNC, &from.sa, &msg.msg_namelen), "recv") == 1)
			must(sendmsg(fd, &msg, 0), "sendmsg");
	}
}

static uint64_t ask_for_cookie(int fd)
{
	union control control = {};
	struct msghdr msg = { .msg_control = &control, .msg_controllen = sizeof(control) };
	uint64_t cookie;

	must(send(fd, "", 1, 0), "send");
	must(recvmsg(fd, &msg, 0), "recvmsg");
	memcpy(&cookie, CMSG_DATA(&control.header), sizeof(cookie));
	return cookie;
}

static void read_on(int fd, const char *host, double seconds)
{
	struct rds_iovec local = { (uintptr_t)memory, READ_SIZE };
	union address owner = address_of(host, PORT);
	struct rds_rdma_args args = {
		.remote_vec.bytes = READ_SIZE, .local_vec_addr = (uintptr_t)&local, .nr_local = 1,
		.flags = RDS_RDMA_NOTIFY_ME,
	};
	uint64_t start, count = 0;

	must(connect(fd, &owner.sa, sizeof(owner.in)), "connect");
	args.cookie = ask_for_cookie(fd);
	for (start = now_us(); now_us() - start < seconds * 1e6; count++) {
		args.remote_vec.addr = count * READ_SIZE % REGION_SIZE;
		run_one(fd, &args);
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
