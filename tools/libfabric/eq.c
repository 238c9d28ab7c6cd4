// SPDX-License-Identifier: MIT
/*
 * Event queues. Every control operation ends before it returns, and there are no connections,
 * so a queue stays empty. Many programs open one all the same.
 */

#include <sys/eventfd.h>
#include <unistd.h>

#include "domain.h"

struct rdgfi_eq {
	struct fid_eq		api;
	struct rdgfi_fabric	*fabric;
	enum fi_wait_obj	kind;
	int			fd;	/* never readable */
	atomic_uint		users;
};

static ssize_t rdgfi_eq_read(struct fid_eq *api, uint32_t *event, void *buf, size_t len,
			     uint64_t flags)
{
	return -FI_EAGAIN;
}

static ssize_t rdgfi_eq_readerr(struct fid_eq *api, struct fi_eq_err_entry *buf, uint64_t flags)
{
	return -FI_EAGAIN;
}

static ssize_t rdgfi_eq_sread(struct fid_eq *api, uint32_t *event, void *buf, size_t len,
			      int timeout, uint64_t flags)
{
	if (rdg_container_of(api, struct rdgfi_eq, api)->kind == FI_WAIT_NONE)
		return -FI_EINVAL;
	poll(NULL, 0, timeout);
	return -FI_EAGAIN;
}

static const char *rdgfi_eq_strerror(struct fid_eq *api, int error, const void *data, char *buf,
				     size_t len)
{
	return rdgfi_describe(error, buf, len);
}

static int rdgfi_eq_control(struct fid *fid, int command, void *arg)
{
	struct rdgfi_eq *eq = rdg_container_of(fid, struct rdgfi_eq, api);

	return rdgfi_wait_object(eq->kind, eq->fd, command, arg);
}

/* An object keeps its queue in @slot. That only stops the queue from closing. */
int rdgfi_eq_bind(struct rdgfi_eq **slot, struct fid *fid, uint64_t flags)
{
	if (fid->fclass != FI_CLASS_EQ || *slot)
		return -FI_EINVAL;
	if (flags)
		return -FI_ENOSYS;
	*slot = rdg_container_of(fid, struct rdgfi_eq, api);
	(*slot)->users++;
	return 0;
}

/* @eq may be NULL. */
void rdgfi_eq_unbind(struct rdgfi_eq *eq)
{
	if (eq)
		eq->users--;
}

static int rdgfi_eq_close(struct fid *fid)
{
	struct rdgfi_eq *eq = rdg_container_of(fid, struct rdgfi_eq, api);

	if (eq->users)
		return -FI_EBUSY;
	close(eq->fd);
	eq->fabric->users--;
	free(eq);
	return 0;
}

static struct fi_ops rdgfi_eq_fid_ops = {
	.size		= sizeof(struct fi_ops),
	.close		= rdgfi_eq_close,
	.bind		= RDGFI_NOSYS,
	.control	= rdgfi_eq_control,
	.ops_open	= RDGFI_NOSYS,
};

static struct fi_ops_eq rdgfi_eq_ops = {
	.size		= sizeof(struct fi_ops_eq),
	.read		= rdgfi_eq_read,
	.readerr	= rdgfi_eq_readerr,
	.write		= RDGFI_NOSYS,
	.sread		= rdgfi_eq_sread,
	.strerror	= rdgfi_eq_strerror,
};

int rdgfi_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **api,
		  void *context)
{
	struct rdgfi_eq *eq;
	int fd;

	if (attr->flags & ~FI_AFFINITY || !rdgfi_wait_is_offered(attr->wait_obj))
		return -FI_ENOSYS;
	fd = eventfd(0, EFD_CLOEXEC);
	if (fd < 0)
		return -errno;
	eq = malloc(sizeof(*eq));
	if (!eq) {
		close(fd);
		return -FI_ENOMEM;
	}
	*eq = (struct rdgfi_eq) {
		.api	= { { FI_CLASS_EQ, context, &rdgfi_eq_fid_ops }, &rdgfi_eq_ops },
		.fabric	= rdg_container_of(fabric, struct rdgfi_fabric, api),
		.kind	= attr->wait_obj,
		.fd	= fd,
	};
	eq->fabric->users++;
	*api = &eq->api;
	return 0;
}
