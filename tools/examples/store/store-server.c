// SPDX-License-Identifier: MIT
/* One copy of the store: the file FILE, and its generation in FILE.generation. */

#include <err.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/random.h>
#include <unistd.h>

#include "store.h"

struct copy {
	int			fd, generation_fd;
	uint64_t		size;
	struct store_info	info;
};

/* Returns the handler's error for a read or a write of @len bytes that gave @done. */
static int io_error(ssize_t done, size_t len)
{
	if (done < 0)
		return errno;
	return (size_t)done == len ? 0 : EIO;
}

static bool fits(const struct copy *copy, uint64_t offset, size_t len)
{
	return len <= STORE_MAX_IO && offset <= copy->size && len <= copy->size - offset;
}

static void serve_read(const struct copy *copy, struct rdg_request *request, uint64_t offset,
		       size_t len)
{
	void *data = malloc(len);
	int error = data ? io_error(pread(copy->fd, data, len, offset), len) : ENOMEM;

	/* A large reply is read straight from this buffer, which is freed after that. */
	rdg_reply_in_place(request, error, data, error ? 0 : len, free, data);
}

static int promote(struct copy *copy, uint64_t generation)
{
	int error = ESTALE;

	if (be64toh(generation) > be64toh(copy->info.generation))
		error = io_error(pwrite(copy->generation_fd, &generation, sizeof(generation), 0),
				 sizeof(generation));
	if (!error)
		copy->info.generation = generation;
	return error;
}

static void serve_command(struct copy *copy, struct rdg_request *request,
			  const struct store_command *command)
{
	uint64_t offset = be64toh(command->offset);
	uint32_t op = be32toh(command->op), len = be32toh(command->len);
	int error = EINVAL;

	if (op == STORE_READ && fits(copy, offset, len)) {
		serve_read(copy, request, offset, len);
		return;
	}
	if (op == STORE_WRITE && fits(copy, offset, request->len))
		error = io_error(pwrite(copy->fd, request->data, request->len, offset),
				 request->len);
	else if (op == STORE_FLUSH)
		error = fdatasync(copy->fd) ? errno : 0;
	else if (op == STORE_PROMOTE)
		error = promote(copy, command->offset);
	rdg_reply(request, error, NULL, 0);
}

static void new_token(struct copy *copy)
{
	if (getrandom(&copy->info.token, sizeof(copy->info.token), 0) < 0)
		err(1, "getrandom");
}

static void handle(void *arg, struct rdg_request *request)
{
	const struct store_command *command = request->header;
	struct copy *copy = arg;

	if (request->header_len != sizeof(*command)) {
		rdg_reply(request, EINVAL, NULL, 0);
	} else if (be32toh(command->op) == STORE_OPEN) {
		new_token(copy);
		rdg_reply(request, 0, &copy->info, sizeof(copy->info));
	} else if (command->token != copy->info.token) {
		rdg_reply(request, ESTALE, NULL, 0);
	} else {
		serve_command(copy, request, command);
	}
}

static void open_copy(struct copy *copy, const char *path)
{
	int directory;
	char *name;

	copy->fd = open(path, O_RDWR);
	if (copy->fd < 0 || flock(copy->fd, LOCK_EX | LOCK_NB))
		err(1, "%s", path);
	copy->size = lseek(copy->fd, 0, SEEK_END);
	copy->info.size = htobe64(copy->size);
	new_token(copy);

	/* A new, empty file stands for generation 0. Its name must outlast a crash too. */
	if (asprintf(&name, "%s.generation", path) < 0)
		err(1, "asprintf");
	copy->generation_fd = open(name, O_RDWR | O_CREAT | O_SYNC, 0600);
	if (copy->generation_fd < 0 ||
	    read(copy->generation_fd, &copy->info.generation, sizeof(copy->info.generation)) < 0)
		err(1, "%s", name);
	directory = open(dirname(name), O_RDONLY);
	if (directory < 0 || fsync(directory))
		err(1, "the directory of %s", path);
	close(directory);
	free(name);
}

int main(int argc, char **argv)
{
	struct copy copy = {};
	const struct rdg_messenger_options options = {
		.handler = handle, .arg = &copy, .max_payload = STORE_MAX_IO,
	};
	struct rdg_messenger *messenger = NULL;
	union rdg_address local;

	if (argc != 3)
		errx(2, "usage: store-server FILE ADDRESS:PORT");
	open_copy(&copy, argv[1]);
	if (!rdg_address_parse(&local, argv[2]))
		messenger = rdg_messenger_open(&local, &options);
	if (!messenger)
		errx(1, "%s: %s", argv[2], rdg_strerror(errno));
	dprintf(STDOUT_FILENO, "ready\n");

	while (rdg_messenger_run(messenger, -1) >= 0 || errno == EINTR)
		;
	err(1, "run");
}
