// SPDX-License-Identifier: MIT
/* Completion queues. Errors and successes share one ring, which grows as it is needed. */

#include "domain.h"

#define RDGFI_CQ_SIZE_MIN	65536U
#define RDGFI_CQ_SIZE_MAX	(1U << 24)
#define RDGFI_CQ_FIRST_ROOM	64
/* A read that finds entries does not look at the sockets, but for one in so many. */
#define RDGFI_POLL_EVERY	16

/* A thread in fi_cq_sread(). */
struct rdgfi_cq_sleeper {
	const struct rdgfi_cq	*cq;
	unsigned int		signals;
};

static struct rdgfi_cq *rdgfi_cq_of(void *fid)
{
	return rdg_container_of(fid, struct rdgfi_cq, api);
}

static struct rdgfi_completion *rdgfi_cq_at(const struct rdgfi_cq *cq, size_t place)
{
	return &cq->ring[(cq->head + place) & (cq->room - 1)];
}

static void rdgfi_cq_grow(struct rdgfi_cq *cq)
{
	size_t room = MAX(2 * cq->room, RDGFI_CQ_FIRST_ROOM);
	struct rdgfi_completion *ring = reallocarray(cq->ring, room, sizeof(*ring));

	if (!ring) {
		rdgfi_warn(FI_LOG_CQ, "no memory for a completion\n");
		cq->overrun = true;
		return;
	}
	/* The entries that had wrapped around now follow the others. */
	memcpy(ring + cq->room, ring, cq->head * sizeof(*ring));
	cq->ring = ring;
	cq->room = room;
}

/* Returns the new entry, for the caller to fill in further. */
struct rdgfi_completion *rdgfi_cq_push(struct rdgfi_cq *cq, void *context, uint64_t flags,
				       int error)
{
	struct rdgfi_completion *completion = &cq->lost;

	if (cq->count == cq->room && !cq->overrun)
		rdgfi_cq_grow(cq);
	if (!cq->overrun)
		completion = rdgfi_cq_at(cq, cq->count++);
	completion->entry = (struct fi_cq_tagged_entry) { .op_context = context, .flags = flags };
	completion->source = FI_ADDR_NOTAVAIL;
	completion->olen = 0;
	completion->error = error;
	completion->stranger.sa.sa_family = AF_UNSPEC;
	rdgfi_wait_signal(&cq->wait);
	return completion;
}

static void rdgfi_cq_pop(struct rdgfi_cq *cq)
{
	cq->head = (cq->head + 1) & (cq->room - 1);
	cq->count--;
}

/* Each format is the beginning of the next. */
static ssize_t rdgfi_cq_take(struct rdgfi_cq *cq, char *buf, size_t count, fi_addr_t *sources)
{
	size_t taken = 0;

	if (!cq->count) {
		rdgfi_wait_arm(&cq->wait);
		return cq->overrun ? -FI_EOVERRUN : -FI_EAGAIN;
	}
	if (cq->ring[cq->head].error)
		return -FI_EAVAIL;
	for (; taken < count && cq->count && !cq->ring[cq->head].error; taken++) {
		memcpy(buf + taken * cq->entry_size, &cq->ring[cq->head].entry, cq->entry_size);
		if (sources)
			sources[taken] = cq->ring[cq->head].source;
		rdgfi_cq_pop(cq);
	}
	return taken;
}

static void rdgfi_cq_progress(struct rdgfi_cq *cq, size_t count)
{
	struct rdgfi_domain *domain = cq->wait.domain;

	if (!cq->count || !count || ++cq->reads % RDGFI_POLL_EVERY == 0)
		rdgfi_progress(domain);
	else
		rdgfi_round_begin(domain);
}

static ssize_t rdgfi_cq_readfrom(struct fid_cq *api, void *buf, size_t count, fi_addr_t *sources)
{
	struct rdgfi_cq *cq = rdgfi_cq_of(api);
	ssize_t result;

	rdgfi_lock(cq->wait.domain);
	rdgfi_cq_progress(cq, count);
	result = rdgfi_cq_take(cq, buf, count, sources);
	if (result == -FI_EAGAIN)
		rdgfi_unlock_and_yield(cq->wait.domain);
	else
		rdgfi_unlock(cq->wait.domain);
	return result;
}

static ssize_t rdgfi_cq_read(struct fid_cq *api, void *buf, size_t count)
{
	return rdgfi_cq_readfrom(api, buf, count, NULL);
}

static bool rdgfi_cq_is_ready(const void *arg)
{
	const struct rdgfi_cq_sleeper *sleeper = arg;

	return sleeper->cq->count || sleeper->cq->overrun ||
	       sleeper->cq->signals != sleeper->signals;
}

/* A signal ends every wait that is under way, or if there is none, the next. */
static ssize_t rdgfi_cq_sreadfrom(struct fid_cq *api, void *buf, size_t count, fi_addr_t *sources,
				  const void *condition, int timeout)
{
	struct rdgfi_cq *cq = rdgfi_cq_of(api);
	ssize_t result;

	if (cq->wait.kind == FI_WAIT_NONE)
		return -FI_EINVAL;
	rdgfi_lock(cq->wait.domain);
	if (cq->count)
		rdgfi_cq_progress(cq, count);
	else
		rdgfi_sleep_until(cq->wait.domain, rdgfi_cq_is_ready,
				  &(struct rdgfi_cq_sleeper) { cq, cq->signals_seen }, timeout,
				  true);
	if (!cq->count)
		cq->signals_seen = cq->signals;
	result = rdgfi_cq_take(cq, buf, count, sources);
	rdgfi_unlock(cq->wait.domain);
	return result;
}

static ssize_t rdgfi_cq_sread(struct fid_cq *api, void *buf, size_t count, const void *condition,
			      int timeout)
{
	return rdgfi_cq_sreadfrom(api, buf, count, NULL, condition, timeout);
}

/* The program's structure may be that of another version, so only known fields are written. */
static void rdgfi_cq_take_error(struct rdgfi_cq *cq, size_t place, struct fi_cq_err_entry *error)
{
	const struct rdgfi_completion *completion = rdgfi_cq_at(cq, place);
	bool sized = FI_VERSION_GE(cq->wait.domain->fabric->api.api_version, FI_VERSION(1, 5));
	const union rdg_address *stranger = &completion->stranger;
	size_t len = stranger->sa.sa_family ? rdg_address_size(stranger) : 0;

	memcpy(error, &completion->entry, sizeof(completion->entry));
	error->olen = completion->olen;
	error->err = completion->error;
	error->prov_errno = completion->error;
	if (sized && error->err_data_size) {
		len = MIN(len, error->err_data_size);
		memcpy(error->err_data, stranger, len);
	} else {
		cq->stranger = *stranger;
		error->err_data = len ? &cq->stranger : NULL;
	}
	if (sized)
		error->err_data_size = len;
	for (; place; place--)
		*rdgfi_cq_at(cq, place) = *rdgfi_cq_at(cq, place - 1);
	rdgfi_cq_pop(cq);
}

static ssize_t rdgfi_cq_readerr(struct fid_cq *api, struct fi_cq_err_entry *error, uint64_t flags)
{
	struct rdgfi_cq *cq = rdgfi_cq_of(api);
	size_t place = 0;
	bool found;

	rdgfi_lock(cq->wait.domain);
	/* A counter may have told the program of an error that is not at the head yet. */
	while (place < cq->count && !rdgfi_cq_at(cq, place)->error)
		place++;
	found = place < cq->count;
	if (found)
		rdgfi_cq_take_error(cq, place, error);
	rdgfi_unlock(cq->wait.domain);
	return found ? 1 : -FI_EAGAIN;
}

static int rdgfi_cq_signal(struct fid_cq *api)
{
	struct rdgfi_cq *cq = rdgfi_cq_of(api);

	if (cq->wait.kind == FI_WAIT_NONE)
		return -FI_EINVAL;
	rdgfi_lock(cq->wait.domain);
	cq->signals++;
	rdgfi_wait_signal(&cq->wait);
	rdgfi_unlock(cq->wait.domain);
	return 0;
}

static const char *rdgfi_cq_strerror(struct fid_cq *api, int error, const void *data, char *buf,
				     size_t len)
{
	return rdgfi_describe(error, buf, len);
}

static int rdgfi_cq_control(struct fid *fid, int command, void *arg)
{
	const struct rdgfi_wait *wait = &rdgfi_cq_of(fid)->wait;

	return rdgfi_wait_object(wait->kind, wait->epoll, command, arg);
}

static void rdgfi_cq_free(struct rdgfi_cq *cq)
{
	rdgfi_wait_close(&cq->wait);
	free(cq->ring);
	free(cq);
}

static int rdgfi_cq_close(struct fid *fid)
{
	struct rdgfi_cq *cq = rdgfi_cq_of(fid);

	if (rdgfi_domain_release(cq->wait.domain, &cq->users))
		return -FI_EBUSY;
	rdgfi_cq_free(cq);
	return 0;
}

static struct fi_ops rdgfi_cq_fid_ops = {
	.size		= sizeof(struct fi_ops),
	.close		= rdgfi_cq_close,
	.bind		= RDGFI_NOSYS,
	.control	= rdgfi_cq_control,
	.ops_open	= RDGFI_NOSYS,
};

static struct fi_ops_cq rdgfi_cq_ops = {
	.size		= sizeof(struct fi_ops_cq),
	.read		= rdgfi_cq_read,
	.readfrom	= rdgfi_cq_readfrom,
	.readerr	= rdgfi_cq_readerr,
	.sread		= rdgfi_cq_sread,
	.sreadfrom	= rdgfi_cq_sreadfrom,
	.signal		= rdgfi_cq_signal,
	.strerror	= rdgfi_cq_strerror,
};

int rdgfi_cq_open(struct fid_domain *parent, struct fi_cq_attr *attr, struct fid_cq **api,
		  void *context)
{
	static const size_t entry_sizes[] = {
		[FI_CQ_FORMAT_UNSPEC]	= sizeof(struct fi_cq_entry),
		[FI_CQ_FORMAT_CONTEXT]	= sizeof(struct fi_cq_entry),
		[FI_CQ_FORMAT_MSG]	= sizeof(struct fi_cq_msg_entry),
		[FI_CQ_FORMAT_DATA]	= sizeof(struct fi_cq_data_entry),
		[FI_CQ_FORMAT_TAGGED]	= sizeof(struct fi_cq_tagged_entry),
	};
	struct rdgfi_domain *domain = rdg_container_of(parent, struct rdgfi_domain, api);
	struct rdgfi_cq *cq;
	int err;

	if (attr->flags & ~FI_AFFINITY)
		return -FI_EBADFLAGS;
	if (attr->format > FI_CQ_FORMAT_TAGGED || attr->wait_cond > FI_CQ_COND_THRESHOLD ||
	    attr->size > RDGFI_CQ_SIZE_MAX)
		return -FI_EINVAL;
	cq = malloc(sizeof(*cq));
	if (!cq)
		return -FI_ENOMEM;
	*cq = (struct rdgfi_cq) {
		.api		= { { FI_CLASS_CQ, context, &rdgfi_cq_fid_ops }, &rdgfi_cq_ops },
		.entry_size	= entry_sizes[attr->format],
		.size		= MAX(attr->size, RDGFI_CQ_SIZE_MIN),
	};
	err = rdgfi_wait_open(&cq->wait, domain, attr->wait_obj);
	if (err) {
		rdgfi_cq_free(cq);
		return err;
	}
	attr->format = attr->format ?: FI_CQ_FORMAT_CONTEXT;
	rdgfi_domain_hold(domain);
	*api = &cq->api;
	return 0;
}
