// SPDX-License-Identifier: MIT
/*
 * The store's client, as a plugin for nbdkit.
 *
 * A write is acknowledged once every mirror that is in use has it. Before a mirror is dropped,
 * the other records a higher generation, so that the stale copy is never taken for a good one.
 */

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#define NBDKIT_API_VERSION	2
#define THREAD_MODEL		NBDKIT_THREAD_MODEL_PARALLEL
#include <nbdkit-plugin.h>

#include "store.h"

#define MIRRORS		2
/* A dead server is noticed much sooner. This is for one that hangs. */
#define TIMEOUT_MS	30000

struct mirror {
	const char		*name;
	union rdg_address	address;
	struct store_info	info;
	atomic_bool		in_use;
};

static struct mirror mirrors[MIRRORS];
static int nr_mirrors;
static int64_t size;

/* The lock is held to drop a mirror, and protects the generation. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t generation;

/* Each of nbdkit's threads has a messenger of its own, so that they need share nothing. */
static pthread_key_t messenger_key;

static void close_messenger(void *messenger)
{
	rdg_messenger_close(messenger);
}

static struct rdg_messenger *own_messenger(void)
{
	/* Sixteen threads share the process's RLIMIT_MEMLOCK. */
	const struct rdg_messenger_options options = { .pin_bytes = 512 << 10 };
	struct rdg_messenger *messenger = pthread_getspecific(messenger_key);

	if (!messenger) {
		messenger = rdg_messenger_open(NULL, &options);
		if (!messenger)
			nbdkit_error("%s", rdg_strerror(errno));
		pthread_setspecific(messenger_key, messenger);
	}
	return messenger;
}

/* One operation, on one mirror or on both at once. */
struct job {
	enum store_op	op;
	uint64_t	offset;
	const void	*data;
	void		*reply;
	uint32_t	len;		/* of whichever of those two there is */
	struct part {
		const struct job	*job;
		bool			waiting;
		int			error;
	} parts[MIRRORS];
};

static void part_done(void *arg, const struct rdg_result *result)
{
	struct part *part = arg;

	part->waiting = false;
	part->error = result->error;
	if (!part->job->reply)
		free(result->reply);
	else if (!part->error && result->len != part->job->len)
		part->error = EIO;
}

static void start_part(struct rdg_messenger *messenger, struct job *job, int which)
{
	const struct store_command command = {
		mirrors[which].info.token, htobe64(job->offset), htobe32(job->len), htobe32(job->op)
	};
	struct part *part = &job->parts[which];
	const struct rdg_call_args args = {
		.header	= &command,	.header_len	= sizeof(command),
		.data	= job->data,	.len		= job->data ? job->len : 0,
		.reply	= job->reply,	.reply_size	= job->len,
		.done	= part_done,	.arg		= part,
		.timeout_ms = TIMEOUT_MS,
	};

	*part = (struct part) { job };
	part->waiting = rdg_call_start(messenger, &mirrors[which].address, &args);
	if (!part->waiting)
		part->error = errno;
}

static void finish_job(struct rdg_messenger *messenger, struct job *job)
{
	while (job->parts[0].waiting || job->parts[1].waiting)
		rdg_messenger_run(messenger, -1);
	for (int i = 0; i < MIRRORS; i++)
		if (job->parts[i].error)
			nbdkit_error("%s: %s", mirrors[i].name, rdg_strerror(job->parts[i].error));
}

static bool run_on(struct rdg_messenger *messenger, int which, struct job job)
{
	start_part(messenger, &job, which);
	finish_job(messenger, &job);
	return !job.parts[which].error;
}

/* Even a promotion that fails may have run, so each has a new generation. */
static void next_generation(void)
{
	generation = ((generation >> 32) + 1) << 32;
	/* The tokens are random, and new at each open. */
	generation |= (uint32_t)(mirrors[0].info.token ^ mirrors[1].info.token);
}

static bool promote(struct rdg_messenger *messenger, int which)
{
	return run_on(messenger, which, (struct job) { STORE_PROMOTE, generation });
}

/* Go on without a mirror that has failed. Returns false if the other cannot take over. */
static bool drop(struct rdg_messenger *messenger, int which)
{
	bool dropped;

	pthread_mutex_lock(&lock);
	if (mirrors[which].in_use && mirrors[!which].in_use) {
		next_generation();
		if (promote(messenger, !which)) {
			mirrors[which].in_use = false;
			nbdkit_error("%s is dropped, and one copy is left", mirrors[which].name);
		}
	}
	dropped = !mirrors[which].in_use;
	pthread_mutex_unlock(&lock);
	return dropped;
}

static int io_failed(void)
{
	nbdkit_set_error(EIO);
	return -1;
}

static int run_on_all(struct job job)
{
	struct rdg_messenger *messenger = own_messenger();

	if (!messenger)
		return io_failed();
	for (int i = 0; i < MIRRORS; i++)
		if (mirrors[i].in_use)
			start_part(messenger, &job, i);
	finish_job(messenger, &job);
	for (int i = 0; i < MIRRORS; i++)
		if (job.parts[i].error && !drop(messenger, i))
			return io_failed();
	return 0;
}

static int store_pwrite(void *handle, const void *data, uint32_t len, uint64_t offset,
			uint32_t flags)
{
	return run_on_all((struct job) { STORE_WRITE, offset, data, .len = len });
}

static int store_flush(void *handle, uint32_t flags)
{
	return run_on_all((struct job) { STORE_FLUSH });
}

static int store_pread(void *handle, void *data, uint32_t len, uint64_t offset, uint32_t flags)
{
	const struct job job = { STORE_READ, offset, .reply = data, .len = len };
	struct rdg_messenger *messenger = own_messenger();

	for (int i = 0; messenger && i < MIRRORS; i++) {
		if (mirrors[i].in_use && run_on(messenger, i, job))
			return 0;
		if (!drop(messenger, i))
			break;
	}
	return io_failed();
}

static int store_config(const char *key, const char *value)
{
	if (strcmp(key, "server") || nr_mirrors == MIRRORS) {
		nbdkit_error("the only parameter is server=HOST:PORT, once or twice");
		return -1;
	}
	if (rdg_address_parse(&mirrors[nr_mirrors].address, value)) {
		nbdkit_error("%s: %s", value, rdg_strerror(errno));
		return -1;
	}
	mirrors[nr_mirrors++].name = value;
	return 0;
}

/* Every server must answer, because one that does not may have the only good copy. */
static bool open_mirrors(struct rdg_messenger *messenger)
{
	size = INT64_MAX;
	for (int i = 0; i < nr_mirrors; i++) {
		struct store_info *info = &mirrors[i].info;
		const struct job job = { STORE_OPEN, .reply = info, .len = sizeof(*info) };

		if (!run_on(messenger, i, job))
			return false;
		if (be64toh(info->generation) > generation)
			generation = be64toh(info->generation);
		if (be64toh(info->size) < (uint64_t)size)
			size = be64toh(info->size);
	}
	return true;
}

static bool choose_mirrors(struct rdg_messenger *messenger)
{
	for (int i = 0; i < nr_mirrors; i++) {
		uint64_t its = be64toh(mirrors[i].info.generation);

		mirrors[i].in_use = its == generation;
		if (its >> 32 < generation >> 32) {
			nbdkit_error("%s has missed writes, and is not used", mirrors[i].name);
		} else if (its != generation) {
			nbdkit_error("each copy has been used without the other");
			return false;
		}
	}
	/* From now on any other copy is behind, be it one that is left out or a blank one. */
	next_generation();
	for (int i = 0; i < nr_mirrors; i++)
		if (mirrors[i].in_use && !promote(messenger, i))
			return false;
	return true;
}

static int store_get_ready(void)
{
	struct rdg_messenger *messenger;
	bool ready;

	if (!nr_mirrors) {
		nbdkit_error("server=HOST:PORT is missing");
		return -1;
	}
	pthread_key_create(&messenger_key, close_messenger);
	messenger = own_messenger();
	ready = messenger && open_mirrors(messenger) && choose_mirrors(messenger);
	/* nbdkit may fork next, and a messenger belongs to one process. */
	rdg_messenger_close(messenger);
	pthread_setspecific(messenger_key, NULL);
	return ready ? 0 : -1;
}

static void *store_open(int readonly)
{
	return NBDKIT_HANDLE_NOT_NEEDED;
}

static int64_t store_get_size(void *handle)
{
	return size;
}

static struct nbdkit_plugin plugin = {
	.name		= "rdgstore",
	.config		= store_config,
	.config_help	= "server=HOST:PORT  A store-server. Give two, or the one that is left.",
	.get_ready	= store_get_ready,
	.open		= store_open,
	.get_size	= store_get_size,
	.pread		= store_pread,
	.pwrite		= store_pwrite,
	.flush		= store_flush,
};

NBDKIT_REGISTER_PLUGIN(plugin)
