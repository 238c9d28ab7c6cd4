/* SPDX-License-Identifier: GPL-2.0 */
/* What the C examples share. */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <err.h>
#include <netdb.h>
#include <stdio.h>
#include <sys/socket.h>

#include <linux/rdg.h>

/* rdg takes the addresses that UDP does, though its ports are its own. */
static inline struct addrinfo *resolve(const char *host, const char *port)
{
	struct addrinfo hints = { .ai_socktype = SOCK_DGRAM }, *info;
	int error = getaddrinfo(host, port, &hints, &info);

	if (error)
		errx(1, "%s port %s: %s", host, port, gai_strerror(error));
	return info;
}

/* The family is AF_RDG, unless the module was loaded with another. */
static inline int rdg_socket(void)
{
	FILE *file = fopen("/proc/sys/net/rdg/family", "r");
	int family, fd;

	if (!file || fscanf(file, "%d", &family) != 1)
		errx(1, "the rdg module is not loaded");
	fclose(file);
	fd = socket(family, SOCK_SEQPACKET, 0);
	if (fd < 0)
		err(1, "socket");
	return fd;
}

static inline int server_socket(const char *host, const char *port)
{
	struct addrinfo *local = resolve(host, port);
	int fd = rdg_socket();

	if (bind(fd, local->ai_addr, local->ai_addrlen))
		err(1, "bind");
	fputs("ready\n", stdout);
	fflush(stdout);
	return fd;
}

#endif /* EXAMPLE_H */
