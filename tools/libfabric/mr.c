// SPDX-License-Identifier: MIT
/*
 * Memory registration. Memory that peers may reach is a region on demand, which pins nothing,
 * and its key is the cookie. Local use needs no registration.
 */

#include "domain.h"

#define RDGFI_REMOTE_ACCESS	(FI_REMOTE_READ | FI_REMOTE_WRITE)
#define RDGFI_ACCESS		(RDGFI_REMOTE_ACCESS | FI_SEND | FI_RECV | FI_READ | FI_WRITE)

struct rdgfi_mr {
	struct fid_mr		api;
	struct rdgfi_domain	*domain;
	uint64_t		cookie;	/* 0 if peers cannot reach it */
};

static int rdgfi_mr_close(struct fid *fid)
{
	struct rdgfi_mr *mr = rdg_container_of(fid, struct rdgfi_mr, api);

	if (mr->cookie)
		rdg_region_free(mr->domain->regions, mr->cookie);
	rdgfi_domain_release(mr->domain, NULL);
	free(mr);
	return 0;
}

/* A region serves all of the domain's endpoints already, and cannot count accesses. */
static int rdgfi_mr_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	return other->fclass == FI_CLASS_EP && !flags ? 0 : -FI_ENOSYS;
}

/* A raw key is the key in network order. */
static int rdgfi_mr_control(struct fid *fid, int command, void *arg)
{
	uint64_t key = htobe64(rdg_container_of(fid, struct rdgfi_mr, api)->api.key);
	const struct fi_mr_raw_attr *raw = arg;
	size_t room;

	if (command != FI_GET_RAW_MR)
		return command == FI_ENABLE || command == FI_REFRESH ? 0 : -FI_ENOSYS;
	room = *raw->key_size;
	*raw->key_size = sizeof(key);
	if (room < sizeof(key))
		return -FI_ETOOSMALL;
	*raw->base_addr = 0;
	memcpy(raw->raw_key, &key, sizeof(key));
	return 0;
}

int rdgfi_mr_control_keys(struct fid *domain, int command, void *arg)
{
	const struct fi_mr_map_raw *raw = arg;

	if (command != FI_MAP_RAW_MR)
		return command == FI_UNMAP_KEY ? 0 : -FI_ENOSYS;
	if (raw->key_size != sizeof(*raw->key))
		return -FI_EINVAL;
	memcpy(raw->key, raw->raw_key, sizeof(*raw->key));
	*raw->key = be64toh(*raw->key);
	return 0;
}

static struct fi_ops rdgfi_mr_fid_ops = {
	.size		= sizeof(struct fi_ops),
	.close		= rdgfi_mr_close,
	.bind		= rdgfi_mr_bind,
	.control	= rdgfi_mr_control,
	.ops_open	= RDGFI_NOSYS,
};

static int rdgfi_mr_reg(struct fid *fid, const void *buf, size_t len, uint64_t access,
			uint64_t offset, uint64_t requested_key, uint64_t flags,
			struct fid_mr **api, void *context)
{
	struct rdgfi_domain *domain = rdg_container_of(fid, struct rdgfi_domain, api);
	uint32_t rights = (access & FI_REMOTE_READ ? RDG_MR_READ : 0) |
			  (access & FI_REMOTE_WRITE ? RDG_MR_WRITE : 0);
	struct rdgfi_mr *mr;

	if (flags)
		return -FI_EBADFLAGS;
	if (access & ~RDGFI_ACCESS || offset || !len)
		return -FI_EINVAL;
	mr = calloc(1, sizeof(*mr));
	if (!mr)
		return -FI_ENOMEM;
	if (rights && domain->regions >= 0 &&
	    rdg_region_register(domain->regions, buf, len, rights | RDG_MR_ON_DEMAND, NULL,
				&mr->cookie)) {
		int err = -errno;

		free(mr);
		return err;
	}
	mr->api = (struct fid_mr) {
		.fid		= { FI_CLASS_MR, context, &rdgfi_mr_fid_ops },
		.mem_desc	= mr,
		.key		= domain->regions >= 0 ? mr->cookie : requested_key,
	};
	mr->domain = domain;
	rdgfi_domain_hold(domain);
	*api = &mr->api;
	return 0;
}

static int rdgfi_mr_regv(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access,
			 uint64_t offset, uint64_t requested_key, uint64_t flags,
			 struct fid_mr **api, void *context)
{
	if (count != 1)
		return -FI_EINVAL;
	return rdgfi_mr_reg(fid, iov->iov_base, iov->iov_len, access, offset, requested_key, flags,
			    api, context);
}

static int rdgfi_mr_regattr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
			    struct fid_mr **api)
{
	const struct rdgfi_fabric *fabric = rdg_container_of(fid, struct rdgfi_domain, api)->fabric;

	if (FI_VERSION_GE(fabric->api.api_version, FI_VERSION(1, 5)) && attr->auth_key_size)
		return -FI_EINVAL;
	return rdgfi_mr_regv(fid, attr->mr_iov, attr->iov_count, attr->access, attr->offset,
			     attr->requested_key, flags, api, attr->context);
}

struct fi_ops_mr rdgfi_mr_ops = {
	.size		= sizeof(struct fi_ops_mr),
	.reg		= rdgfi_mr_reg,
	.regv		= rdgfi_mr_regv,
	.regattr	= rdgfi_mr_regattr,
};
