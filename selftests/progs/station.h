/* SPDX-License-Identifier: GPL-2.0 */
/* An endpoint of libfabric with all that it needs. Any failure ends the program. */
#ifndef STATION_H
#define STATION_H

#include <err.h>
#include <stdlib.h>

#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#define API	FI_VERSION(1, 17)

struct station {
	struct fid_fabric	*fabric;
	struct fid_domain	*domain;
	struct fid_av		*av;
	struct fid_cq		*cq;
	struct fid_ep		*ep;
};

static inline long ok(long result, const char *what)
{
	if (result < 0)
		errx(1, "%s: %s", what, fi_strerror(-result));
	return result;
}

static inline struct fi_info *hints_for(const char *provider, uint64_t caps)
{
	struct fi_info *hints = fi_allocinfo();

	hints->caps = caps;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->mr_mode = FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_VIRT_ADDR;
	hints->fabric_attr->prov_name = strdup(provider);
	return hints;
}

static inline struct fi_info *find_info(const char *provider, uint64_t caps, const char *host,
					const char *port)
{
	struct fi_info *hints = hints_for(provider, caps), *info;

	ok(fi_getinfo(API, host, port, FI_SOURCE, hints, &info), "fi_getinfo");
	fi_freeinfo(hints);
	return info;
}

/* The endpoint is not enabled yet. Its context is the station. */
static inline void open_station(struct station *s, struct fi_info *info, enum fi_cq_format format,
				enum fi_wait_obj wait, uint64_t selective)
{
	struct fi_cq_attr queue = { .format = format, .wait_obj = wait };
	struct fi_av_attr table = { .type = FI_AV_TABLE };

	ok(fi_fabric(info->fabric_attr, &s->fabric, NULL), "fi_fabric");
	ok(fi_domain(s->fabric, info, &s->domain, NULL), "fi_domain");
	ok(fi_av_open(s->domain, &table, &s->av, NULL), "fi_av_open");
	ok(fi_cq_open(s->domain, &queue, &s->cq, NULL), "fi_cq_open");
	ok(fi_endpoint(s->domain, info, &s->ep, s), "fi_endpoint");
	ok(fi_ep_bind(s->ep, &s->av->fid, 0), "fi_ep_bind");
	ok(fi_ep_bind(s->ep, &s->cq->fid, FI_TRANSMIT | FI_RECV | selective), "fi_ep_bind");
}

static inline fi_addr_t insert(struct station *s, const void *address)
{
	fi_addr_t index;

	if (fi_av_insert(s->av, address, 1, &index, 0, NULL) != 1)
		errx(1, "fi_av_insert failed");
	return index;
}

/* Returns whether there was an entry. A success has 0 in "err". @source may be NULL. */
static inline int take_entry(struct station *s, struct fi_cq_err_entry *entry, fi_addr_t *source)
{
	fi_addr_t unwanted;
	long count;

	memset(entry, 0, sizeof(*entry));
	count = fi_cq_readfrom(s->cq, entry, 1, source ?: &unwanted);
	if (count == -FI_EAVAIL)
		count = fi_cq_readerr(s->cq, entry, 0);
	return count == -FI_EAGAIN ? 0 : ok(count, "fi_cq_read");
}

#endif /* STATION_H */
