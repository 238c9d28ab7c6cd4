// SPDX-License-Identifier: GPL-2.0
/*
 * Datagrams between two sockets of one process, in batches.
 *
 *   local FAMILY ADDRESS SIZE	prints the nanoseconds for one send and one receive
 */

#include "bench.h"

#define BATCH		8
#define WARM_UP		100
#define BATCHES		1000

static char data[RDG_MAX_DATAGRAM];

static void exchange(int sender, int receiver, const union rdg_address *to, size_t size,
		     int batches)
{
	while (batches--) {
		for (int i = 0; i < BATCH; i++)
			must(rdg_send(sender, to, data, size, NULL), "send");
		for (int i = 0; i < BATCH; i++)
			must(recv(receiver, data, sizeof(data), 0), "recv");
	}
}

int main(int argc, char **argv)
{
	union rdg_address from, to;
	int sender, receiver;
	uint64_t start;

	if (argc != 4)
		errx(2, "the top of local.c has the usage");
	from = address_of(argv[2], 6000);
	to = address_of(argv[2], 6001);
	sender = bound_socket(atoi(argv[1]), &from);
	receiver = bound_socket(atoi(argv[1]), &to);

	exchange(sender, receiver, &to, atoi(argv[3]), WARM_UP);
	start = now_us();
	exchange(sender, receiver, &to, atoi(argv[3]), BATCHES);
	printf("%f\n", (now_us() - start) * 1e3 / (BATCHES * BATCH));
}
