// SPDX-License-Identifier: MIT
/* Opening a socket, and the calls that are socket options. */

#include <stdio.h>
#include <unistd.h>

#include "util.h"

int rdg_family(void)
{
	FILE *file = fopen("/proc/sys/net/rdg/family", "re");
	int family, found;

	if (!file)
		return rdg_fail(errno == ENOENT ? EAFNOSUPPORT : errno);
	found = fscanf(file, "%d", &family);
	fclose(file);
	return found == 1 ? family : rdg_fail(EIO);
}

int rdg_socket(const union rdg_address *local, int flags)
{
	int family = rdg_family(), fd, error;

	if (family < 0)
		return -1;
	fd = socket(family, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0);
	if (fd < 0 || !local || !bind(fd, &local->sa, rdg_address_size(local)))
		return fd;
	error = errno;
	close(fd);
	return rdg_fail(error);
}

int rdg_local_address(int fd, union rdg_address *local)
{
	socklen_t len = sizeof(*local);

	memset(local, 0, sizeof(*local));
	return getsockname(fd, &local->sa, &len);
}

int rdg_set_option(int fd, int name, int value)
{
	return setsockopt(fd, SOL_RDG, name, &value, sizeof(value));
}

static int rdg_watch_change(int fd, const union rdg_address *address, uint32_t flags)
{
	struct rdg_watch watch = { .flags = flags };

	memcpy(&watch.addr, address, rdg_address_size(address));
	return setsockopt(fd, SOL_RDG, RDG_WATCH, &watch, sizeof(watch));
}

int rdg_watch_begin(int fd, const union rdg_address *address)
{
	return rdg_watch_change(fd, address, 0);
}

int rdg_watch_end(int fd, const union rdg_address *address)
{
	return rdg_watch_change(fd, address, RDG_WATCH_END);
}

int rdg_withdraw(int fd, uint64_t id)
{
	return setsockopt(fd, SOL_RDG, RDG_CANCEL, &id, sizeof(id));
}

int rdg_withdraw_to(int fd, const union rdg_address *address)
{
	return setsockopt(fd, SOL_RDS, RDS_CANCEL_SENT_TO, address,
			  address ? rdg_address_size(address) : 0);
}

int rdg_region_register(int fd, const void *memory, size_t len, uint32_t flags,
			const union rdg_address *peer, uint64_t *cookie)
{
	struct rdg_get_mr args = {
		.addr		= (uintptr_t)memory,
		.length		= len,
		.cookie_addr	= (uintptr_t)cookie,
		.flags		= flags,
	};

	if (peer) {
		const struct in6_addr ip = rdg_address_mapped(peer);

		memcpy(args.peer, &ip, sizeof(ip));
		args.scope_id = IN6_IS_ADDR_LINKLOCAL(&ip) ? rdg_address_scope(peer) : 0;
	}
	return setsockopt(fd, SOL_RDG, RDG_GET_MR, &args, sizeof(args));
}

int rdg_region_free(int fd, uint64_t cookie)
{
	const struct rds_free_mr_args args = { .cookie = cookie };

	return setsockopt(fd, SOL_RDS, RDS_FREE_MR, &args, sizeof(args));
}

int rdg_region_revoke(int fd, uint64_t cookie)
{
	const struct rdg_free_mr args = { .cookie = cookie };

	return setsockopt(fd, SOL_RDG, RDG_FREE_MR, &args, sizeof(args));
}

/* The C library's words for these would send the reader the wrong way. */
const char *rdg_strerror(int error)
{
	switch (error) {
	case EAFNOSUPPORT:
		if (rdg_family() < 0)
			return "The rdg module is not loaded. Run \"modprobe rdg\" as root";
		break;
	case ENODEV:
		return "No RDMA device serves this address. For TCP, set net.rdg.tcp to 1";
	case ENXIO:
		return "No host has this name";
	case ESHUTDOWN:
		return "The other socket has closed";
	}
	return strerror(error);
}
