// SPDX-License-Identifier: MIT
/* Counters of completions. */

#include "domain.h"

/* A thread in fi_cntr_wait(). */
struct rdgfi_cntr_sleeper {
	const struct rdgfi_cntr	*cntr;
	uint64_t		threshold;
	uint64_t		errors;
};

static struct rdgfi_cntr *rdgfi_cntr_of(void *fid)
{
	return rdg_container_of(fid, struct rdgfi_cntr, api);
}

static void rdgfi_cntr_changed(struct rdgfi_cntr *cntr)
{
	cntr->changed = true;
	rdgfi_wait_signal(&cntr->wait);
}

/* @cntr is NULL if the endpoint has none for this kind of operation. */
void rdgfi_cntr_count(struct rdgfi_cntr *cntr, int error)
{
	if (!cntr)
		return;
	cntr->value += !error;
	cntr->errors += !!error;
	rdgfi_cntr_changed(cntr);
}

static uint64_t rdgfi_cntr_get(struct rdgfi_cntr *cntr, const uint64_t *field)
{
	uint64_t value;

	rdgfi_lock(cntr->wait.domain);
	rdgfi_progress(cntr->wait.domain);
	value = *field;
	rdgfi_unlock_and_yield(cntr->wait.domain);
	return value;
}

static int rdgfi_cntr_put(struct rdgfi_cntr *cntr, uint64_t *field, uint64_t value, bool add)
{
	rdgfi_lock(cntr->wait.domain);
	*field = add ? *field + value : value;
	rdgfi_cntr_changed(cntr);
	rdgfi_unlock(cntr->wait.domain);
	return 0;
}

static uint64_t rdgfi_cntr_read(struct fid_cntr *api)
{
	return rdgfi_cntr_get(rdgfi_cntr_of(api), &rdgfi_cntr_of(api)->value);
}

static uint64_t rdgfi_cntr_readerr(struct fid_cntr *api)
{
	return rdgfi_cntr_get(rdgfi_cntr_of(api), &rdgfi_cntr_of(api)->errors);
}

static int rdgfi_cntr_add(struct fid_cntr *api, uint64_t value)
{
	return rdgfi_cntr_put(rdgfi_cntr_of(api), &rdgfi_cntr_of(api)->value, value, true);
}

static int rdgfi_cntr_set(struct fid_cntr *api, uint64_t value)
{
	return rdgfi_cntr_put(rdgfi_cntr_of(api), &rdgfi_cntr_of(api)->value, value, false);
}

static int rdgfi_cntr_adderr(struct fid_cntr *api, uint64_t value)
{
	return rdgfi_cntr_put(rdgfi_cntr_of(api), &rdgfi_cntr_of(api)->errors, value, true);
}

static int rdgfi_cntr_seterr(struct fid_cntr *api, uint64_t value)
{
	return rdgfi_cntr_put(rdgfi_cntr_of(api), &rdgfi_cntr_of(api)->errors, value, false);
}

static bool rdgfi_cntr_is_ready(const void *arg)
{
	const struct rdgfi_cntr_sleeper *sleeper = arg;

	return sleeper->cntr->value >= sleeper->threshold ||
	       sleeper->cntr->errors != sleeper->errors;
}

static int rdgfi_cntr_wait(struct fid_cntr *api, uint64_t threshold, int timeout)
{
	struct rdgfi_cntr *cntr = rdgfi_cntr_of(api);
	int err;

	if (cntr->wait.kind == FI_WAIT_NONE)
		return -FI_EINVAL;
	rdgfi_lock(cntr->wait.domain);
	err = rdgfi_sleep_until(cntr->wait.domain, rdgfi_cntr_is_ready,
				&(struct rdgfi_cntr_sleeper) { cntr, threshold, cntr->errors },
				timeout, false);
	if (!err && cntr->value < threshold)
		err = -FI_EAVAIL;
	rdgfi_unlock(cntr->wait.domain);
	return err;
}

static int rdgfi_cntr_control(struct fid *fid, int command, void *arg)
{
	const struct rdgfi_wait *wait = &rdgfi_cntr_of(fid)->wait;

	return rdgfi_wait_object(wait->kind, wait->epoll, command, arg);
}

static int rdgfi_cntr_close(struct fid *fid)
{
	struct rdgfi_cntr *cntr = rdgfi_cntr_of(fid);

	if (rdgfi_domain_release(cntr->wait.domain, &cntr->users))
		return -FI_EBUSY;
	rdgfi_wait_close(&cntr->wait);
	free(cntr);
	return 0;
}

static struct fi_ops rdgfi_cntr_fid_ops = {
	.size		= sizeof(struct fi_ops),
	.close		= rdgfi_cntr_close,
	.bind		= RDGFI_NOSYS,
	.control	= rdgfi_cntr_control,
	.ops_open	= RDGFI_NOSYS,
};

static struct fi_ops_cntr rdgfi_cntr_ops = {
	.size		= sizeof(struct fi_ops_cntr),
	.read		= rdgfi_cntr_read,
	.readerr	= rdgfi_cntr_readerr,
	.add		= rdgfi_cntr_add,
	.set		= rdgfi_cntr_set,
	.wait		= rdgfi_cntr_wait,
	.adderr		= rdgfi_cntr_adderr,
	.seterr		= rdgfi_cntr_seterr,
};

int rdgfi_cntr_open(struct fid_domain *parent, struct fi_cntr_attr *attr, struct fid_cntr **api,
		    void *context)
{
	struct rdgfi_domain *domain = rdg_container_of(parent, struct rdgfi_domain, api);
	struct rdgfi_cntr *cntr;
	int err;

	if (attr->flags || attr->events != FI_CNTR_EVENTS_COMP)
		return -FI_EINVAL;
	cntr = calloc(1, sizeof(*cntr));
	if (!cntr)
		return -FI_ENOMEM;
	cntr->api.fid = (struct fid) { FI_CLASS_CNTR, context, &rdgfi_cntr_fid_ops };
	cntr->api.ops = &rdgfi_cntr_ops;
	rdgfi_domain_hold(domain);
	err = rdgfi_wait_open(&cntr->wait, domain, attr->wait_obj);
	if (err)
		rdgfi_cntr_close(&cntr->api.fid);
	else
		*api = &cntr->api;
	return err;
}
