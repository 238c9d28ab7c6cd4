/* SPDX-License-Identifier: GPL-2.0 */
/* What the benchmark's programs share. Any failure ends the program. */
#ifndef BENCH_H
#define BENCH_H

#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <rdg.h>

#include "../../selftests/progs/basics.h"

static inline union rdg_address address_of(const char *host, int port)
{
	union rdg_address address;

	must(rdg_address_make(&address, host, port), host);
	return address;
}

/* For the programs that measure mainline RDS or UDP as well. */
static inline int bound_socket(int family, const union rdg_address *address)
{
	int fd = must(socket(family, family == AF_INET ? SOCK_DGRAM : SOCK_SEQPACKET, 0), "socket");

	must(bind(fd, &address->sa, rdg_address_size(address)), "bind");
	return fd;
}

/* Connect to the owner of a region, which answers one byte with its cookie. */
static inline uint64_t ask_for_cookie(int fd, const union rdg_address *owner)
{
	struct rdg_event event;

	must(connect(fd, &owner->sa, rdg_address_size(owner)), "connect");
	must(rdg_send(fd, NULL, "", 1, NULL), "send");
	must(rdg_receive(fd, &event, NULL, 0, 0), "receive");
	return event.datagram.cookie;
}

/* One operation on a connected socket, from its send to its status. */
static inline void run_one(int fd, const struct rdg_operation *op)
{
	struct rdg_event event;

	must(rdg_send(fd, NULL, NULL, 0, &(struct rdg_send_options) { .operation = op }), "send");
	must(rdg_receive(fd, &event, NULL, 0, 0), "receive");
	if (event.type != RDG_EVENT_STATUSES || event.statuses.status->status != RDS_RDMA_SUCCESS)
		errx(1, "an operation failed");
}

#endif /* BENCH_H */
