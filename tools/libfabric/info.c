// SPDX-License-Identifier: MIT
/* fi_getinfo() gives one entry for each local address that fits the request. */

#include "provider.h"

/* An address that was not given has no family. */
struct rdgfi_request {
	uint32_t		version;
	const struct fi_info	*hints;
	int			family;
	union rdg_address	source;
	union rdg_address	destination;
};

/* Both ends and the hinted format must be of one family. */
static int rdgfi_request_agree(struct rdgfi_request *request, const union rdg_address *address)
{
	if (request->family && request->family != address->sa.sa_family)
		return -FI_EINVAL;
	request->family = address->sa.sa_family;
	return 0;
}

static int rdgfi_request_take(struct rdgfi_request *request, union rdg_address *address,
			      const void *bytes, size_t len)
{
	return rdgfi_address_read(address, bytes, len) ?: rdgfi_request_agree(request, address);
}

/* The node and the service name one end, and the hints may name the other. */
static int rdgfi_request_resolve(struct rdgfi_request *request, const char *node,
				 const char *service, uint64_t flags)
{
	const struct fi_info *hints = request->hints;
	union rdg_address *named = flags & FI_SOURCE ? &request->source : &request->destination;
	int err = 0;

	if (hints && hints->addr_format > FI_SOCKADDR)
		request->family = hints->addr_format == FI_SOCKADDR_IN ? AF_INET : AF_INET6;
	if (hints && hints->src_addr && !(flags & FI_SOURCE))
		err = rdgfi_request_take(request, &request->source, hints->src_addr,
					 hints->src_addrlen);
	if (!err && hints && hints->dest_addr && (flags & FI_SOURCE || (!node && !service)))
		err = rdgfi_request_take(request, &request->destination, hints->dest_addr,
					 hints->dest_addrlen);
	if (err || (!node && !service))
		return err ?: flags & FI_SOURCE ? -FI_EINVAL : 0;

	err = rdgfi_address_resolve(named, node, service, request->family, flags);
	/* A service alone is a port at any address, of either family. */
	if (!err && (node || !(flags & FI_SOURCE)))
		err = rdgfi_request_agree(request, named);
	return err;
}

/* Returns false if the hints name another fabric or domain. */
static bool rdgfi_find_instances(struct fi_info *info, const struct fi_info *hints,
				 const struct rdgfi_interface *interface)
{
	const struct fi_fabric_attr fabric = hints && hints->fabric_attr ? *hints->fabric_attr :
					     (struct fi_fabric_attr) {};
	const struct fi_domain_attr domain = hints && hints->domain_attr ? *hints->domain_attr :
					     (struct fi_domain_attr) {};

	info->fabric_attr->fabric = (void *)rdgfi_instance_find(interface->subnet, "",
								(void *)fabric.fabric);
	info->domain_attr->domain = (void *)rdgfi_instance_find(interface->subnet, interface->name,
								(void *)domain.domain);
	return (!fabric.name || !strcmp(fabric.name, interface->subnet)) &&
	       (!domain.name || !strcmp(domain.name, interface->name)) &&
	       (!fabric.fabric || info->fabric_attr->fabric) &&
	       (!domain.domain || info->domain_attr->domain);
}

static void *rdgfi_address_duplicate(const union rdg_address *address, size_t *len)
{
	void *copy = malloc(sizeof(*address));

	*len = copy ? rdgfi_address_copy(copy, sizeof(*address), address) : 0;
	return copy;
}

static int rdgfi_info_fill(struct fi_info *info, const struct rdgfi_request *request,
			   const struct rdgfi_interface *interface)
{
	int family = interface->address.sa.sa_family;
	const struct fi_info *hints = request->hints;

	if ((request->family && request->family != family) ||
	    rdgfi_info_describe(info, request->version, hints, interface->loopback) ||
	    !rdgfi_find_instances(info, hints, interface))
		return -FI_ENODATA;
	info->addr_format = family == AF_INET ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;
	if (hints && hints->addr_format)
		info->addr_format = hints->addr_format;
	info->fabric_attr->name = strdup(interface->subnet);
	info->domain_attr->name = strdup(interface->name);
	info->src_addr = rdgfi_address_duplicate(&interface->address, &info->src_addrlen);
	if (request->destination.sa.sa_family) {
		info->dest_addr = rdgfi_address_duplicate(&request->destination,
							  &info->dest_addrlen);
		if (!info->dest_addr)
			return -FI_ENOMEM;
	}
	if (!info->fabric_attr->name || !info->domain_attr->name || !info->src_addr)
		return -FI_ENOMEM;
	return 0;
}

static int rdgfi_list_infos(const struct rdgfi_request *request, struct fi_info **tail)
{
	struct rdgfi_interface *interfaces = NULL;
	int count, err = 0;

	count = rdgfi_interfaces(&interfaces,
				 request->source.sa.sa_family ? &request->source : NULL,
				 request->destination.sa.sa_family ? &request->destination : NULL);
	if (!count)
		rdgfi_warn(FI_LOG_CORE, "no local address fits and has an RDMA device or TCP\n");
	for (int i = 0; i < count && err != -FI_ENOMEM; i++) {
		struct fi_info *info = fi_allocinfo();

		err = info ? rdgfi_info_fill(info, request, &interfaces[i]) : -FI_ENOMEM;
		if (err) {
			fi_freeinfo(info);
		} else {
			*tail = info;
			tail = &info->next;
		}
	}
	free(interfaces);
	return err == -FI_ENOMEM ? err : MIN(count, 0);
}

int rdgfi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
		  const struct fi_info *hints, struct fi_info **info)
{
	struct rdgfi_request request = { .version = version, .hints = hints };
	int err;

	*info = NULL;
	if (rdg_family() < 0) {
		rdgfi_warn(FI_LOG_CORE, "%s\n", rdg_strerror(errno));
		return -FI_ENODATA;
	}
	if (hints && (hints->handle || !rdgfi_info_is_possible(hints)))
		return -FI_ENODATA;
	err = rdgfi_request_resolve(&request, node, service, flags);
	if (err) {
		rdgfi_inform(FI_LOG_CORE, "the addresses cannot be used: %s\n", fi_strerror(-err));
		return -FI_ENODATA;
	}
	err = rdgfi_list_infos(&request, info);
	if (err) {
		fi_freeinfo(*info);
		*info = NULL;
		return err;
	}
	return *info ? 0 : -FI_ENODATA;
}
