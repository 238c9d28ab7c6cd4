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

#include "bench.h"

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
	uint32_t flags = RDG_MR_READ | RDG_MR_WRITE;
	uint64_t cookie;

	if (strcmp(kind, "pinned"))
		flags |= RDG_MR_ON_DEMAND;
	must(rdg_region_register(fd, memory, size, flags, NULL, &cookie), "register");
	return cookie;
}

static void offer(const char *host, const char *kind)
{
	union rdg_address address = address_of(host, PORT);
	int fd = must(rdg_socket(&address, 0), "socket");
	void *memory = map(REGION_SIZE, strcmp(kind, "fresh"));
	struct rdg_send_options options = { .cookie = get_region(fd, memory, REGION_SIZE, kind) };
	struct rdg_event event;

	puts("ready");
	fflush(stdout);
	for (;;) {
		must(rdg_receive(fd, &event, NULL, 0, 0), "receive");
		must(rdg_send(fd, &event.address, NULL, 0, &options), "send");
	}
}

static void transfer(bool write, size_t size, const char *host, double seconds)
{
	struct rdg_operation op = {
		.type = write ? RDG_WRITE : RDG_READ, .flags = RDS_RDMA_NOTIFY_ME | RDS_RDMA_SILENT,
		.local = map(size, true), .len = size,
	};
	union rdg_address address = address_of(host, PORT);
	int fd = must(rdg_socket(NULL, 0), "socket");
	uint64_t start;

	op.cookie = ask_for_cookie(fd, &address);
	start = now_us();
	for (; now_us() - start < seconds * 1e6 && op.offset < REGION_SIZE; op.offset += size)
		run_one(fd, &op);
	printf("%f\n", (double)op.offset / (now_us() - start));
}

static void time_registration(size_t size, const char *kind)
{
	int fd = must(rdg_socket(NULL, 0), "socket");
	void *memory = map(size, !strcmp(kind, "pinned"));
	uint64_t start = 0;

	/* The first is not timed. */
	for (int i = 0; i <= REGISTRATIONS; i++) {
		must(rdg_region_free(fd, get_region(fd, memory, size, kind)), "free");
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
