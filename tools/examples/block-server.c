// SPDX-License-Identifier: MIT
/* Stores and fetches blocks by reading and writing its clients' memory. */

#include "block.h"

static unsigned char disk[BLOCKS][BLOCK_SIZE];

static void serve(int fd, const struct rdg_event *event, const struct request *request)
{
	const struct rdg_operation op = {
		.type	= request->store ? RDG_READ : RDG_WRITE,
		.cookie	= event->datagram.cookie,
		.local	= disk[request->block],
		.len	= BLOCK_SIZE,
		.token	= request->block,
	};
	const struct rdg_send_options options = { .operation = &op };

	/* The reply arrives only once the block has moved. */
	if (rdg_send(fd, &event->address, request, sizeof(*request), &options) < 0)
		warn("send");
}

static void complain(const struct rdg_statuses *failed)
{
	for (unsigned int i = 0; i < failed->count; i++)
		warnx("block %d: status %d", (int)failed->status[i].user_token,
		      failed->status[i].status);
}

int main(int argc, char **argv)
{
	union rdg_address local;
	struct request request;
	struct rdg_event event;
	int fd;

	if (argc != 3)
		errx(2, "usage: block-server ADDRESS PORT");
	fd = rdg_address_resolve(&local, argv[1], argv[2]) ?: rdg_socket(&local, 0);
	/* With RDS_RECVERR, and without NOTIFY_ME, only failures bring a status. */
	if (fd < 0 || setsockopt(fd, SOL_RDS, RDS_RECVERR, &(int){ 1 }, sizeof(int)))
		errx(1, "%s port %s: %s", argv[1], argv[2], rdg_strerror(errno));
	dprintf(1, "ready\n");

	while (!rdg_receive(fd, &event, &request, sizeof(request), 0)) {
		if (event.type == RDG_EVENT_STATUSES)
			complain(&event.statuses);
		else if (event.datagram.len == sizeof(request) && request.block < BLOCKS)
			serve(fd, &event, &request);
	}
	err(1, "receive");
}
