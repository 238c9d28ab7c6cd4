// SPDX-License-Identifier: MIT
/* What libfabric loads: the provider, its settings and its fabrics. */

#include <stdio.h>

#include "domain.h"

#define RDGFI_UNEXPECTED_DEFAULT	(64U << 20)

static pthread_mutex_t rdgfi_instances_lock = PTHREAD_MUTEX_INITIALIZER;
static struct rdg_list rdgfi_instances = { &rdgfi_instances, &rdgfi_instances };

ssize_t rdgfi_nosys(void)
{
	return -FI_ENOSYS;
}

size_t rdgfi_unexpected_max(void)
{
	size_t bytes = RDGFI_UNEXPECTED_DEFAULT;

	fi_param_get(&rdgfi_provider, "unexpected_bytes", &bytes);
	return MIN(bytes, SIZE_MAX / 2);
}

const char *rdgfi_describe(int error, char *buf, size_t len)
{
	const char *text = error < FI_ERRNO_OFFSET ? rdg_strerror(error) : fi_strerror(error);

	if (!buf || !len)
		return text;
	snprintf(buf, len, "%s", text);
	return buf;
}

void rdgfi_instance_add(struct rdgfi_instance *instance)
{
	pthread_mutex_lock(&rdgfi_instances_lock);
	rdg_list_add(&rdgfi_instances, &instance->node);
	pthread_mutex_unlock(&rdgfi_instances_lock);
}

void rdgfi_instance_remove(struct rdgfi_instance *instance)
{
	pthread_mutex_lock(&rdgfi_instances_lock);
	rdg_list_remove(&instance->node);
	pthread_mutex_unlock(&rdgfi_instances_lock);
}

/* Returns the first that was opened with these names, and that is @wanted unless that is NULL. */
struct fid *rdgfi_instance_find(const char *fabric, const char *domain, const struct fid *wanted)
{
	struct rdgfi_instance *instance;
	struct fid *found = NULL;

	pthread_mutex_lock(&rdgfi_instances_lock);
	rdg_list_for_each(instance, &rdgfi_instances, node)
		if (!found && (!wanted || wanted == instance->fid) &&
		    !strcmp(instance->fabric, fabric) && !strcmp(instance->domain, domain))
			found = instance->fid;
	pthread_mutex_unlock(&rdgfi_instances_lock);
	return found;
}

static int rdgfi_fabric_close(struct fid *fid)
{
	struct rdgfi_fabric *fabric = rdg_container_of(fid, struct rdgfi_fabric, api);

	if (fabric->users)
		return -FI_EBUSY;
	rdgfi_instance_remove(&fabric->instance);
	free(fabric);
	return 0;
}

static struct fi_ops rdgfi_fabric_fid_ops = {
	.size		= sizeof(struct fi_ops),
	.close		= rdgfi_fabric_close,
	.bind		= RDGFI_NOSYS,
	.control	= RDGFI_NOSYS,
	.ops_open	= RDGFI_NOSYS,
};

static struct fi_ops_fabric rdgfi_fabric_ops = {
	.size		= sizeof(struct fi_ops_fabric),
	.domain		= rdgfi_domain_open,
	.passive_ep	= RDGFI_NOSYS,
	.eq_open	= rdgfi_eq_open,
	.wait_open	= RDGFI_NOSYS,
	.trywait	= rdgfi_trywait,
};

static int rdgfi_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **api, void *context)
{
	struct rdgfi_fabric *fabric = calloc(1, sizeof(*fabric));

	if (!fabric)
		return -FI_ENOMEM;
	fabric->api.fid = (struct fid) { FI_CLASS_FABRIC, context, &rdgfi_fabric_fid_ops };
	fabric->api.ops = &rdgfi_fabric_ops;
	fabric->instance.fid = &fabric->api.fid;
	snprintf(fabric->instance.fabric, sizeof(fabric->instance.fabric), "%s", attr->name);
	rdgfi_instance_add(&fabric->instance);
	*api = &fabric->api;
	return 0;
}

struct fi_provider rdgfi_provider = {
	.version	= FI_VERSION(RDG_MAJOR, RDG_MINOR),
	.fi_version	= FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION),
	.name		= "rdg",
	.getinfo	= rdgfi_getinfo,
	.fabric		= rdgfi_fabric_open,
};

FI_EXT_INI
{
	fi_param_define(&rdgfi_provider, "iface", FI_PARAM_STRING,
			"Offer only the addresses of this network interface");
	fi_param_define(&rdgfi_provider, "unexpected_bytes", FI_PARAM_SIZE_T,
			"An endpoint's shared memory for unexpected messages (default: %u)",
			RDGFI_UNEXPECTED_DEFAULT);
	return &rdgfi_provider;
}
