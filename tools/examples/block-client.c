// SPDX-License-Identifier: MIT
/* Stores blocks at block-server, fetches them back, and compares. */

#include <string.h>
#include <sys/random.h>

#include "block.h"

static unsigned char written[BLOCKS][BLOCK_SIZE], fetched[BLOCK_SIZE];

/* The request lends the buffer for one operation; by the reply the loan has ended. */
static void call(int fd, struct request request, void *buffer)
{
	const struct rdg_send_options options = {
		.flags = RDG_SEND_USE_ONCE, .offer = { buffer, BLOCK_SIZE },
	};

	if (rdg_send(fd, NULL, &request, sizeof(request), &options) < 0)
		err(1, "send");
	if (recv(fd, &request, sizeof(request), 0) < 0)
		err(1, "recv");
}

int main(int argc, char **argv)
{
	union rdg_address server;
	int fd;

	if (argc != 3)
		errx(2, "usage: block-client ADDRESS PORT");
	fd = rdg_address_resolve(&server, argv[1], argv[2]) ?: rdg_socket(NULL, 0);
	if (fd < 0 || connect(fd, &server.sa, sizeof(server)))
		errx(1, "%s port %s: %s", argv[1], argv[2], rdg_strerror(errno));
	if (getrandom(written, sizeof(written), 0) != sizeof(written))
		err(1, "getrandom");

	for (int i = 0; i < BLOCKS; i++)
		call(fd, (struct request) { .store = 1, .block = i }, written[i]);
	for (int i = 0; i < BLOCKS; i++) {
		call(fd, (struct request) { .block = i }, fetched);
		if (memcmp(fetched, written[i], BLOCK_SIZE))
			errx(1, "block %d differs", i);
	}
	printf("%d blocks verified\n", BLOCKS);
	return 0;
}
