// SPDX-License-Identifier: MIT
/* Domains. Each stands for one local address. */

#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "endpoint.h"

#define RDGFI_PIN_MAX	(12U << 20)

void rdgfi_domain_hold(struct rdgfi_domain *domain)
{
	rdgfi_lock(domain);
	domain->users++;
	rdgfi_unlock(domain);
}

/* An object of the domain is closing. It may not while it has @users of its own. */
int rdgfi_domain_release(struct rdgfi_domain *domain, const unsigned int *users)
{
	bool busy;

	rdgfi_lock(domain);
	busy = users && *users;
	domain->users -= !busy;
	rdgfi_unlock(domain);
	return busy ? -FI_EBUSY : 0;
}

static void rdgfi_domain_free(struct rdgfi_domain *domain)
{
	rdgfi_progress_close(domain);
	close(domain->regions);
	pthread_mutex_destroy(&domain->lock);
	free(domain->buffers[0].iov_base);
	free(domain);
}

static int rdgfi_domain_close(struct fid *fid)
{
	struct rdgfi_domain *domain = rdg_container_of(fid, struct rdgfi_domain, api);

	if (domain->users)
		return -FI_EBUSY;
	rdgfi_instance_remove(&domain->instance);
	rdgfi_eq_unbind(domain->eq);
	domain->fabric->users--;
	rdgfi_domain_free(domain);
	return 0;
}

static int rdgfi_domain_bind(struct fid *fid, struct fid *eq, uint64_t flags)
{
	return rdgfi_eq_bind(&rdg_container_of(fid, struct rdgfi_domain, api)->eq, eq, flags);
}

static struct fi_ops rdgfi_domain_fid_ops = {
	.size		= sizeof(struct fi_ops),
	.close		= rdgfi_domain_close,
	.bind		= rdgfi_domain_bind,
	.control	= rdgfi_mr_control_keys,
	.ops_open	= RDGFI_NOSYS,
};

static struct fi_ops_domain rdgfi_domain_ops = {
	.size			= sizeof(struct fi_ops_domain),
	.av_open		= rdgfi_av_open,
	.cq_open		= rdgfi_cq_open,
	.endpoint		= rdgfi_endpoint_open,
	.scalable_ep		= RDGFI_NOSYS,
	.cntr_open		= rdgfi_cntr_open,
	.poll_open		= RDGFI_NOSYS,
	.stx_ctx		= RDGFI_NOSYS,
	.srx_ctx		= RDGFI_NOSYS,
	.query_atomic		= RDGFI_NOSYS,
	.query_collective	= RDGFI_NOSYS,
};

static int rdgfi_domain_start(struct rdgfi_domain *domain, const struct fi_info *info)
{
	int err = rdgfi_progress_open(domain);
	struct rlimit limit;
	char *buffers;

	if (err)
		return err;
	if (!info->src_addr || !info->domain_attr || !info->domain_attr->name ||
	    !rdgfi_info_is_possible(info) ||
	    rdgfi_address_read(&domain->address, info->src_addr, info->src_addrlen))
		return -FI_EINVAL;
	domain->address.in.sin_port = 0;
	domain->av_type = info->domain_attr->av_type;

	/* A cookie is good at any port of the node, so every endpoint shares these regions. */
	if (info->domain_attr->mr_mode & FI_MR_PROV_KEY) {
		domain->regions = rdg_socket(NULL, 0);
		if (domain->regions < 0)
			return -errno;
	}
	/* With its reserve this is half. The rest is for the pages that peers read and write. */
	getrlimit(RLIMIT_MEMLOCK, &limit);
	domain->pin_limit = MIN(limit.rlim_cur / 8 * 3, RDGFI_PIN_MAX);

	buffers = malloc(RDG_RECEIVE_MAX * RDGFI_DATAGRAM_MAX);
	if (!buffers)
		return -FI_ENOMEM;
	for (int i = 0; i < RDG_RECEIVE_MAX; i++, buffers += RDGFI_DATAGRAM_MAX)
		domain->buffers[i] = (struct iovec) { buffers, RDGFI_DATAGRAM_MAX };
	return 0;
}

int rdgfi_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **api,
		      void *context)
{
	struct rdgfi_domain *domain = calloc(1, sizeof(*domain));
	int err;

	if (!domain)
		return -FI_ENOMEM;
	domain->api = (struct fid_domain) {
		{ FI_CLASS_DOMAIN, context, &rdgfi_domain_fid_ops }, &rdgfi_domain_ops,
		&rdgfi_mr_ops
	};
	domain->fabric = rdg_container_of(fabric, struct rdgfi_fabric, api);
	domain->regions = -1;
	pthread_mutex_init(&domain->lock, NULL);
	rdg_list_init(&domain->endpoints);
	rdg_list_init(&domain->due);
	rdg_list_init(&domain->movers);
	err = rdgfi_domain_start(domain, info);
	if (err) {
		rdgfi_domain_free(domain);
		return err;
	}

	domain->instance.fid = &domain->api.fid;
	memcpy(domain->instance.fabric, domain->fabric->instance.fabric, FI_NAME_MAX);
	snprintf(domain->instance.domain, IF_NAMESIZE, "%s", info->domain_attr->name);
	rdgfi_instance_add(&domain->instance);
	domain->fabric->users++;
	*api = &domain->api;
	return 0;
}
