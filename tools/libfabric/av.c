// SPDX-License-Identifier: MIT
/* Address vectors. Both kinds are a table, and an fi_addr_t is an index in it. */

#include <ctype.h>
#include <netdb.h>
#include <search.h>
#include <stdio.h>

#include "endpoint.h"

#define RDGFI_AV_MAX	(1U << 24)

/* One call that inserts, and where its results go. */
struct rdgfi_insertion {
	struct rdgfi_av	*av;
	fi_addr_t	*indices;
	int		*errors;
	size_t		tried;
	int		inserted;
};

static struct rdgfi_av *rdgfi_av_of(void *fid)
{
	return rdg_container_of(fid, struct rdgfi_av, api);
}

/* Grow a table of pointers until it has @index. New places are NULL. */
int rdgfi_table_reserve(void ***table, size_t *room, size_t index)
{
	size_t larger = MAX(2 * *room, index + 1);
	void **grown;

	if (index < *room)
		return 0;
	grown = reallocarray(*table, larger, sizeof(*grown));
	if (!grown)
		return -FI_ENOMEM;
	memset(grown + *room, 0, (larger - *room) * sizeof(*grown));
	*table = grown;
	*room = larger;
	return 0;
}

fi_addr_t rdgfi_av_find(const struct rdgfi_av *av, const union rdg_address *address)
{
	struct rdgfi_av_entry **found = tfind(address, &av->tree, rdg_address_order);

	return found ? (*found)->index : FI_ADDR_NOTAVAIL;
}

static int rdgfi_av_add(struct rdgfi_av *av, const union rdg_address *address, fi_addr_t *index)
{
	struct rdgfi_av_entry *entry;

	if (address->sa.sa_family != av->domain->address.sa.sa_family ||
	    rdg_address_is_any(address) || rdg_address_port(address) == RDG_ECHO_PORT)
		return -FI_EADDRNOTAVAIL;
	*index = rdgfi_av_find(av, address);
	if (*index != FI_ADDR_NOTAVAIL) {
		entry = av->entries[*index];
		entry->inserts++;
		return 0;
	}

	while (av->first_free < av->room && av->entries[av->first_free])
		av->first_free++;
	if (av->first_free == RDGFI_AV_MAX)
		return -FI_ENOSPC;
	if (rdgfi_table_reserve(&av->entries, &av->room, av->first_free))
		return -FI_ENOMEM;
	entry = malloc(sizeof(*entry));
	if (!entry)
		return -FI_ENOMEM;
	*entry = (struct rdgfi_av_entry) { *address, av->first_free, 1 };
	if (!tsearch(entry, &av->tree, rdg_address_order)) {
		free(entry);
		return -FI_ENOMEM;
	}
	av->entries[entry->index] = entry;
	rdgfi_peers_reindex(av, address, entry->index);
	*index = entry->index;
	return 0;
}

static int rdgfi_insertion_begin(struct rdgfi_insertion *insertion, struct fid_av *api,
				 fi_addr_t *indices, uint64_t flags, void *context)
{
	*insertion = (struct rdgfi_insertion) {
		rdgfi_av_of(api), indices, flags & FI_SYNC_ERR ? context : NULL
	};
	if (flags & ~(FI_MORE | FI_SYNC_ERR))
		return -FI_EBADFLAGS;
	return flags & FI_SYNC_ERR && !context ? -FI_EINVAL : 0;
}

/* @err is that of making the address. */
static void rdgfi_insert(struct rdgfi_insertion *insertion, const union rdg_address *address,
			 int err)
{
	fi_addr_t index;

	if (!err) {
		rdgfi_lock(insertion->av->domain);
		err = rdgfi_av_add(insertion->av, address, &index);
		rdgfi_unlock(insertion->av->domain);
	}
	if (err)
		rdgfi_warn(FI_LOG_AV, "address %zu: %s\n", insertion->tried, fi_strerror(-err));
	if (insertion->indices)
		insertion->indices[insertion->tried] = err ? FI_ADDR_NOTAVAIL : index;
	if (insertion->errors)
		insertion->errors[insertion->tried] = -err;
	insertion->tried++;
	insertion->inserted += !err;
}

static int rdgfi_av_insert(struct fid_av *api, const void *addresses, size_t count,
			   fi_addr_t *indices, uint64_t flags, void *context)
{
	size_t size = rdg_address_size(&rdgfi_av_of(api)->domain->address);
	struct rdgfi_insertion insertion;
	union rdg_address address;
	int err;

	err = rdgfi_insertion_begin(&insertion, api, indices, flags, context);
	for (const char *next = addresses; insertion.tried < count && !err; next += size)
		rdgfi_insert(&insertion, &address, rdgfi_address_read(&address, next, size));
	return err ?: insertion.inserted;
}

/* Find the node that comes @step after @node: the next number, or the next of host10, host11. */
static int rdgfi_resolve_after(union rdg_address *address, const char *node, size_t step,
			       const char *service, int family)
{
	size_t stem = strlen(node);
	char name[NI_MAXHOST];

	if (!step)
		return rdgfi_address_resolve(address, node, service, family, 0);
	if (!rdgfi_address_resolve(address, node, service, family, FI_NUMERICHOST)) {
		uint32_t *low = family == AF_INET ? &address->in.sin_addr.s_addr :
						    &address->in6.sin6_addr.s6_addr32[3];

		*low = htonl(ntohl(*low) + step);
		return 0;
	}
	while (stem && isdigit((unsigned char)node[stem - 1]))
		stem--;
	if (!node[stem] || stem >= sizeof(name))
		return -FI_EINVAL;
	snprintf(name, sizeof(name), "%.*s%0*llu", (int)stem, node, (int)strlen(node + stem),
		 strtoull(node + stem, NULL, 10) + step);
	return rdgfi_address_resolve(address, name, service, family, 0);
}

static int rdgfi_av_insertsym(struct fid_av *api, const char *node, size_t nodes,
			      const char *service, size_t ports, fi_addr_t *indices, uint64_t flags,
			      void *context)
{
	int family = rdgfi_av_of(api)->domain->address.sa.sa_family, err;
	struct rdgfi_insertion insertion;

	err = rdgfi_insertion_begin(&insertion, api, indices, flags, context);
	if (err || !node || nodes > RDGFI_AV_MAX || ports > UINT16_MAX)
		return err ?: -FI_EINVAL;
	for (size_t n = 0; n < nodes; n++) {
		union rdg_address address = {};
		size_t port;

		err = rdgfi_resolve_after(&address, node, n, service, family);
		port = rdg_address_port(&address);
		for (size_t p = port; p < port + ports; p++) {
			address.in.sin_port = htons(p);
			rdgfi_insert(&insertion, &address, p > UINT16_MAX ? -FI_EINVAL : err);
		}
	}
	return insertion.inserted;
}

static int rdgfi_av_insertsvc(struct fid_av *api, const char *node, const char *service,
			      fi_addr_t *index, uint64_t flags, void *context)
{
	return rdgfi_av_insertsym(api, node, 1, service, 1, index, flags, context);
}

static int rdgfi_av_remove(struct fid_av *api, fi_addr_t *indices, size_t count, uint64_t flags)
{
	struct rdgfi_av *av = rdgfi_av_of(api);
	int err = 0;

	if (flags)
		return -FI_EBADFLAGS;
	rdgfi_lock(av->domain);
	for (const fi_addr_t *index = indices; index < indices + count; index++) {
		struct rdgfi_av_entry *entry = *index < av->room ? av->entries[*index] : NULL;

		if (!entry) {
			err = -FI_EINVAL;
		} else if (!--entry->inserts) {
			rdgfi_peers_reindex(av, &entry->address, FI_ADDR_NOTAVAIL);
			tdelete(entry, &av->tree, rdg_address_order);
			av->entries[*index] = NULL;
			av->first_free = MIN(av->first_free, *index);
			free(entry);
		}
	}
	rdgfi_unlock(av->domain);
	return err;
}

static int rdgfi_av_lookup(struct fid_av *api, fi_addr_t index, void *buf, size_t *len)
{
	struct rdgfi_av *av = rdgfi_av_of(api);
	const union rdg_address *address;

	rdgfi_lock(av->domain);
	address = rdgfi_av_address(av, index);
	if (address)
		*len = rdgfi_address_copy(buf, *len, address);
	rdgfi_unlock(av->domain);
	return address ? 0 : -FI_EINVAL;
}

static const char *rdgfi_av_straddr(struct fid_av *api, const void *bytes, char *buf, size_t *len)
{
	char text[RDG_ADDRESS_TEXT];
	union rdg_address address;

	if (rdgfi_address_read(&address, bytes,
			       rdg_address_size(&rdgfi_av_of(api)->domain->address)))
		return NULL;
	*len = snprintf(buf, *len, "fi_sockaddr_in%s://%s",
			address.sa.sa_family == AF_INET6 ? "6" : "",
			rdg_address_text(&address, text)) + 1;
	return buf;
}

static int rdgfi_av_bind(struct fid *fid, struct fid *eq, uint64_t flags)
{
	return rdgfi_eq_bind(&rdgfi_av_of(fid)->eq, eq, flags);
}

static int rdgfi_av_close(struct fid *fid)
{
	struct rdgfi_av *av = rdgfi_av_of(fid);

	if (rdgfi_domain_release(av->domain, &av->users))
		return -FI_EBUSY;
	rdgfi_eq_unbind(av->eq);
	tdestroy(av->tree, free);
	free(av->entries);
	free(av);
	return 0;
}

static struct fi_ops rdgfi_av_fid_ops = {
	.size		= sizeof(struct fi_ops),
	.close		= rdgfi_av_close,
	.bind		= rdgfi_av_bind,
	.control	= RDGFI_NOSYS,
	.ops_open	= RDGFI_NOSYS,
};

static struct fi_ops_av rdgfi_av_ops = {
	.size		= sizeof(struct fi_ops_av),
	.insert		= rdgfi_av_insert,
	.insertsvc	= rdgfi_av_insertsvc,
	.insertsym	= rdgfi_av_insertsym,
	.remove		= rdgfi_av_remove,
	.lookup		= rdgfi_av_lookup,
	.straddr	= rdgfi_av_straddr,
	.av_set		= RDGFI_NOSYS,
};

int rdgfi_av_open(struct fid_domain *parent, struct fi_av_attr *attr, struct fid_av **api,
		  void *context)
{
	struct rdgfi_domain *domain = rdg_container_of(parent, struct rdgfi_domain, api);
	struct rdgfi_av *av;

	if (attr->name || attr->flags & ~FI_SYMMETRIC)
		return -FI_ENOSYS;
	if (attr->type > FI_AV_TABLE)
		return -FI_EINVAL;
	av = malloc(sizeof(*av));
	if (!av)
		return -FI_ENOMEM;
	*av = (struct rdgfi_av) {
		.api		= { { FI_CLASS_AV, context, &rdgfi_av_fid_ops }, &rdgfi_av_ops },
		.domain		= domain,
		.expected	= attr->count,
	};
	attr->type = attr->type ?: domain->av_type ?: FI_AV_TABLE;
	rdgfi_domain_hold(domain);
	*api = &av->api;
	return 0;
}
