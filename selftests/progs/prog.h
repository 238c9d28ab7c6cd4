/* SPDX-License-Identifier: GPL-2.0 */
/* What the guests' programs share. Any failure ends the program. */
#ifndef PROG_H
#define PROG_H

#include <err.h>
#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include <linux/rdg.h>
#include <linux/sockios.h>

#include "basics.h"

#define ARRAY_SIZE(array)	(sizeof(array) / sizeof(*(array)))

union address {
	struct sockaddr		sa;
	struct sockaddr_in	in;
	struct sockaddr_in6	in6;
};

static inline union address address_of(const char *host, int port)
{
	struct addrinfo hints = { .ai_flags = AI_NUMERICHOST }, *info;
	union address address = {};

	if (getaddrinfo(host, NULL, &hints, &info))
		errx(2, "%s is not an address", host);
	memcpy(&address, info->ai_addr, info->ai_addrlen);
	freeaddrinfo(info);
	/* Both families keep the port in the same place. */
	address.in.sin_port = htons(port);
	return address;
}

static inline int bound_socket(int family, const union address *address)
{
	int fd = must(socket(family, SOCK_DGRAM, 0), "socket");

	must(bind(fd, &address->sa, sizeof(*address)), "bind");
	return fd;
}

static inline void set_option(int fd, int level, int name, int value)
{
	must(setsockopt(fd, level, name, &value, sizeof(value)), "setsockopt");
}

/* The cost of the datagrams whose fate the socket does not know yet. */
static inline int unsettled(int fd)
{
	int cost;

	must(ioctl(fd, SIOCOUTQ, &cost), "SIOCOUTQ");
	return cost;
}

#endif /* PROG_H */
