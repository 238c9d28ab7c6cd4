// SPDX-License-Identifier: GPL-2.0
/* Stores blocks at block-server, fetches them back, and compares. */

#include <sys/random.h>

#include "block.h"

static unsigned char written[BLOCKS][BLOCK_SIZE], fetched[BLOCK_SIZE];

/* The request lends the buffer for one operation; by the reply the loan has ended. */
static void call(int fd, struct request request, void *buffer)
{
	struct rds_get_mr_args map = { { (size_t)buffer, BLOCK_SIZE }, 0, RDS_RDMA_USE_ONCE };

	if (send_with(fd, NULL, 0, &request, RDS_CMSG_RDMA_MAP, &map, sizeof(map)) < 0)
		err(1, "sendmsg");
	if (recv(fd, &request, sizeof(request), 0) < 0)
		err(1, "recv");
}

int main(int argc, char **argv)
{
	struct addrinfo *server;
	int fd;

	if (argc != 3)
		errx(2, "usage: block-client ADDRESS PORT");
	server = resolve(argv[1], argv[2]);
	fd = rdg_socket();
	if (connect(fd, server->ai_addr, server->ai_addrlen))
		err(1, "connect");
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
