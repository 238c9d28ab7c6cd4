// SPDX-License-Identifier: GPL-2.0
/*
 * Regions of three kinds: "pinned"; "resident", which is on demand with every page
 * present; and "fresh", which is on demand and has never been touched.
 *
 *   regions offer ADDRESS KIND			answers each datagram with the cookie
 *   regions read|write SIZE ADDRESS SECONDS	prints MB/s
 *   regions register SIZE KIND			prints the microseconds to register and free
 */

#include <sys/mman.h>

#include "transfer.h"

#define PORT		6100
#define REGION_SIZE	(256UL << 20)
#define REGISTRATIONS	20

static void *map(size_t size, bool populate)
{
	return (void *)must((long)mmap(NULL, size, PROT_READ | PROT_WRITE,
				       MAP_PRIVATE | MAP_ANONYMOUS |
				       (populate ? MAP_POPULATE : MAP_NORESERVE), -1, 0), "mmap");
}

static uint64_t get_region(int fd, void *memory, size_t size, const char *kind)
{
	uint64_t cookie;
	struct rdg_get_mr args = {
		.addr = (uintptr_t)memory, .length = size, .cookie_addr = (uintptr_t)&cookie,
		.flags = RDG_MR_READ | RDG_MR_WRITE,
	};

	if (strcmp(kind, "pinned"))
		args.flags |= RDG_MR_ON_DEMAND;
	must(setsockopt(fd, SOL_RDG, RDG_GET_MR, &args, sizeof(args)), "RDG_GET_MR");
	return cookie;
}

static void offer(const char *host, const char *kind)
{
	union address address = address_of(host, PORT);
	int fd = bound_socket(AF_RDG, &address);
	void *memory = map(REGION_SIZE, strcmp(kind, "fresh"));
	uint64_t cookie = get_region(fd, memory, REGION_SIZE, kind);
	socklen_t len;

	puts("ready");
	fflush(stdout);
	for (;;) {
		len = sizeof(address);
		must(recvfrom(fd, NULL, 0, 0, &address.sa, &len), "recvfrom");
		must(sendto(fd, &cookie, sizeof(cookie), 0, &address.sa, len), "sendto");
	}
}

static void transfer(bool write, size_t size, const char *host, double seconds)
{
	struct rds_iovec local = { (uintptr_t)map(size, true), size };
	int fd = must(socket(AF_RDG, SOCK_DGRAM, 0), "socket");
	union address address = address_of(host, PORT);
	struct rds_rdma_args args = {
		.remote_vec.bytes = size, .local_vec_addr = (uintptr_t)&local, .nr_local = 1,
		.flags = RDS_RDMA_NOTIFY_ME | RDS_RDMA_SILENT | (write ? RDS_RDMA_READWRITE : 0),
	};
	uint64_t start;

	must(connect(fd, &address.sa, sizeof(address)), "connect");
	must(send(fd, NULL, 0, 0), "send");
	must(recv(fd, &args.cookie, sizeof(args.cookie), 0), "recv");
	start = now_us();
	while (now_us() - start < seconds * 1e6 && args.remote_vec.addr < REGION_SIZE) {
		run_one(fd, &args);
		args.remote_vec.addr += size;
	}
	printf("%f\n", (double)args.remote_vec.addr / (now_us() - start));
}

static void time_registration(size_t size, const char *kind)
{
	int fd = must(socket(AF_RDG, SOCK_DGRAM, 0), "socket");
	void *memory = map(size, !strcmp(kind, "pinned"));
	struct rds_free_mr_args args = {};
	uint64_t start = 0;

	/* The first is not timed. */
	for (int i = 0; i <= REGISTRATIONS; i++) {
		args.cookie = get_region(fd, memory, size, kind);
		must(setsockopt(fd, SOL_RDS, RDS_FREE_MR, &args, sizeof(args)), "RDS_FREE_MR");
		if (!i)
			start = now_us();
	}
	printf("%f\n", (double)(now_us() - start) / REGISTRATIONS);
}

int main(int argc, char **argv)
{
	if (argc == 4 && !strcmp(argv[1], "offer"))
		offer(argv[2], argv[3]);
	else if (argc == 4 && !strcmp(argv[1], "register"))
		time_registration(atol(argv[2]), argv[3]);
	else if (argc == 5)
		transfer(!strcmp(argv[1], "write"), atol(argv[2]), argv[3], atof(argv[4]));
	else
		errx(2, "the top of regions.c has the usage");
}
