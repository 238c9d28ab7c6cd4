// SPDX-License-Identifier: MIT
/* Addresses as programs give them, and those of this host that an endpoint can have. */

#include <glob.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

#include "provider.h"

/* An interface's rank is the sum of what speaks against it. */
#define RDGFI_RANK_IPV6		1
#define RDGFI_RANK_NO_DEVICE	2
#define RDGFI_RANK_LOOPBACK	4
#define RDGFI_RANK_OFF_ROUTE	8

int rdgfi_address_read(union rdg_address *address, const void *bytes, size_t len)
{
	memset(address, 0, sizeof(*address));
	memcpy(address, bytes, MIN(len, sizeof(*address)));
	if ((address->sa.sa_family != AF_INET && address->sa.sa_family != AF_INET6) ||
	    len < rdg_address_size(address))
		return -FI_EINVAL;
	/* A mapped address would become IPv4, and no longer fit the program's format. */
	if (address->sa.sa_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&address->in6.sin6_addr))
		return -FI_EINVAL;
	rdg_address_normalize(address);
	return 0;
}

/* Copies as much as fits, and returns the whole size. */
size_t rdgfi_address_copy(void *to, size_t room, const union rdg_address *address)
{
	if (room)
		memcpy(to, address, MIN(room, rdg_address_size(address)));
	return rdg_address_size(address);
}

/* This is libfabric's FI_ADDR_STR form, such as fi_sockaddr_in://192.0.2.1:4000. */
static int rdgfi_address_parse(union rdg_address *address, const char *text)
{
	char host[NI_MAXHOST];

	if (sscanf(text, "fi_sockaddr%*[_in6:]//%1000[^/?]", host) != 1)
		return -FI_EINVAL;
	if (!rdg_address_parse(address, host) || !rdg_address_resolve(address, host, "0"))
		return 0;
	return -FI_EADDRNOTAVAIL;
}

/* With FI_SOURCE and no @node, the result is a wildcard. @family may be AF_UNSPEC. */
int rdgfi_address_resolve(union rdg_address *address, const char *node, const char *service,
			  int family, uint64_t flags)
{
	const struct addrinfo hints = {
		.ai_family	= family,
		.ai_socktype	= SOCK_STREAM,
		.ai_flags	= (flags & FI_SOURCE ? AI_PASSIVE : 0) |
				  (flags & FI_NUMERICHOST ? AI_NUMERICHOST : 0),
	};
	struct addrinfo *found;
	int err;

	if (node && strstr(node, "://"))
		return service ? -FI_EINVAL : rdgfi_address_parse(address, node);
	/* getaddrinfo() would cut a larger number down to 16 bits. */
	if (service && strtoul(service, NULL, 10) > UINT16_MAX)
		return -FI_EINVAL;
	if (getaddrinfo(node, service, &hints, &found))
		return -FI_EADDRNOTAVAIL;
	err = rdgfi_address_read(address, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	return err;
}

static bool rdgfi_same_host(union rdg_address a, union rdg_address b)
{
	a.in.sin_port = b.in.sin_port;
	return !rdg_address_compare(&a, &b);
}

/* Returns the length of the prefix. */
static int rdgfi_mask(union rdg_address *address, const struct sockaddr *netmask)
{
	size_t start = offsetof(struct sockaddr_in, sin_addr), len = sizeof(struct in_addr);
	int bits = 0;

	if (address->sa.sa_family == AF_INET6) {
		start = offsetof(struct sockaddr_in6, sin6_addr);
		len = sizeof(struct in6_addr);
	}
	for (size_t i = start; i < start + len; i++) {
		((uint8_t *)address)[i] &= ((const uint8_t *)netmask)[i];
		bits += __builtin_popcount(((const uint8_t *)netmask)[i]);
	}
	return bits;
}

/* A NIC's interface names its RDMA device. A soft device or a bond names its interface. */
static bool rdgfi_has_device(const char *name)
{
	char path[64], text[IF_NAMESIZE];
	bool found = false;
	glob_t ports;

	snprintf(path, sizeof(path), "/sys/class/net/%s/device/infiniband", name);
	if (!access(path, F_OK))
		return true;
	if (glob("/sys/class/infiniband/*/ports/*/gid_attrs/ndevs/0", 0, NULL, &ports))
		return false;
	for (size_t i = 0; i < ports.gl_pathc && !found; i++) {
		FILE *file = fopen(ports.gl_pathv[i], "re");

		if (file) {
			found = fscanf(file, "%15s", text) == 1 && !strcmp(text, name);
			fclose(file);
		}
	}
	globfree(&ports);
	return found;
}

/* Connecting a UDP socket sends nothing, and makes the kernel choose a source. */
static union rdg_address rdgfi_route_source(union rdg_address destination)
{
	int fd = socket(destination.sa.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	union rdg_address source = {};

	if (fd < 0)
		return source;
	if (!connect(fd, &destination.sa, rdg_address_size(&destination)))
		rdg_local_address(fd, &source);
	close(fd);
	return source;
}

/* Returns false if an endpoint cannot have this address, or it is not @source. */
static bool rdgfi_interface_fill(struct rdgfi_interface *interface, const struct ifaddrs *entry,
				 const union rdg_address *source)
{
	union rdg_address *address = &interface->address, subnet;
	bool named = source && !rdg_address_is_any(source);
	char text[RDG_ADDRESS_TEXT];
	int bits, fd;

	if (!entry->ifa_addr || !entry->ifa_netmask || !(entry->ifa_flags & IFF_UP) ||
	    rdgfi_address_read(address, entry->ifa_addr, entry->ifa_addr->sa_family == AF_INET ?
			       sizeof(address->in) : sizeof(address->in6)))
		return false;
	/* A link-local address has a scope, which means nothing to the peer that is given it. */
	if (rdg_address_scope(address))
		return false;
	snprintf(interface->name, sizeof(interface->name), "%s", entry->ifa_name);
	subnet = *address;
	bits = rdgfi_mask(&subnet, entry->ifa_netmask);
	snprintf(interface->subnet, sizeof(interface->subnet), "%.46s/%d",
		 rdg_address_host(&subnet, text), bits);
	interface->loopback = address->sa.sa_family == AF_INET ?
			      ntohl(address->in.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET :
			      IN6_IS_ADDR_LOOPBACK(&address->in6.sin6_addr);
	if (named && interface->loopback && source->sa.sa_family == address->sa.sa_family) {
		union rdg_address masked = *source;

		/* The host has every address of the loopback subnet. */
		rdgfi_mask(&masked, entry->ifa_netmask);
		if (rdgfi_same_host(masked, subnet))
			*address = *source;
	}
	if (named && !rdgfi_same_host(*source, *address))
		return false;

	address->in.sin_port = 0;
	fd = rdg_socket(address, 0);
	if (fd < 0) {
		rdgfi_inform(FI_LOG_CORE, "%s: %s\n", rdg_address_host(address, text),
			     rdg_strerror(errno));
		return false;
	}
	close(fd);
	address->in.sin_port = source ? source->in.sin_port : 0;
	return true;
}

/*
 * Lists those that fit @source and can reach @destination, either of which may be NULL, with the
 * best first. Returns their number or an error. The caller frees the list.
 */
int rdgfi_interfaces(struct rdgfi_interface **list, const union rdg_address *source,
		     const union rdg_address *destination)
{
	union rdg_address routed = destination ? rdgfi_route_source(*destination) :
						 (union rdg_address) {};
	struct ifaddrs *entries;
	int count = 0, at;
	char *only = NULL;

	if (getifaddrs(&entries))
		return -errno;
	for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
		count++;
	*list = calloc(count + 1, sizeof(**list));
	count = *list ? 0 : -FI_ENOMEM;
	fi_param_get(&rdgfi_provider, "iface", &only);

	for (const struct ifaddrs *entry = entries; entry && *list; entry = entry->ifa_next) {
		struct rdgfi_interface next;
		bool on_route;

		if ((only && *only && strcmp(only, entry->ifa_name)) ||
		    !rdgfi_interface_fill(&next, entry, source))
			continue;
		on_route = rdgfi_same_host(routed, next.address);
		if (destination && (destination->sa.sa_family != next.address.sa.sa_family ||
				    (next.loopback && !on_route && !source)))
			continue;
		next.rank = (next.address.sa.sa_family == AF_INET6) * RDGFI_RANK_IPV6 +
			    !rdgfi_has_device(next.name) * RDGFI_RANK_NO_DEVICE +
			    next.loopback * RDGFI_RANK_LOOPBACK + !on_route * RDGFI_RANK_OFF_ROUTE;
		/* Equals keep the kernel's order, so that nodes which are alike choose alike. */
		for (at = count++; at && (*list)[at - 1].rank > next.rank; at--)
			(*list)[at] = (*list)[at - 1];
		(*list)[at] = next;
	}
	freeifaddrs(entries);
	return count;
}
