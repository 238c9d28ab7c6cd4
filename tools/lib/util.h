/* SPDX-License-Identifier: MIT */
/* What the files of the library and of the libfabric provider share. Programs do not see it. */
#ifndef LIBRDG_UTIL_H
#define LIBRDG_UTIL_H

#include <errno.h>
#include <poll.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "rdg.h"

#define rdg_container_of(ptr, type, member)	((type *)((char *)(ptr) - offsetof(type, member)))

static inline int rdg_fail(int error)
{
	errno = error;
	return -1;
}

static inline bool rdg_socket_is_full(int fd)
{
	struct pollfd ready = { .fd = fd, .events = POLLOUT };

	return poll(&ready, 1, 0) < 0 || !(ready.revents & POLLOUT);
}

/* A field that only a later version knows must not be ignored. */
static inline bool rdg_is_zero(const void *bytes, size_t len)
{
	static const uint64_t zeros[8];

	return !memcmp(bytes, zeros, len);
}

/* The kernel's structures hold an IPv4 address in its mapped form. */
static inline struct in6_addr rdg_address_mapped(const union rdg_address *address)
{
	if (address->sa.sa_family == AF_INET6)
		return address->in6.sin6_addr;
	return (struct in6_addr) {
		.s6_addr32 = { 0, 0, htonl(0xffff), address->in.sin_addr.s_addr }
	};
}

static inline uint32_t rdg_address_scope(const union rdg_address *address)
{
	return address->sa.sa_family == AF_INET6 ? address->in6.sin6_scope_id : 0;
}

static inline bool rdg_address_is_any(const union rdg_address *address)
{
	if (address->sa.sa_family == AF_INET)
		return address->in.sin_addr.s_addr == INADDR_ANY;
	return IN6_IS_ADDR_UNSPECIFIED(&address->in6.sin6_addr);
}

/* For the trees of tsearch(3), whose objects begin with their address. */
static inline int rdg_address_order(const void *a, const void *b)
{
	return rdg_address_compare(a, b);
}

#endif /* LIBRDG_UTIL_H */
