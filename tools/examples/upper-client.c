// SPDX-License-Identifier: GPL-2.0
/* Sends each word to upper-server, and prints the answer. */

#include <string.h>

#include "example.h"

int main(int argc, char **argv)
{
	static char answer[RDG_MAX_DATAGRAM];
	int fd, timeout_ms = 30000;
	struct addrinfo *server;

	if (argc < 4)
		errx(2, "usage: upper-client HOST PORT WORD...");
	server = resolve(argv[1], argv[2]);
	fd = rdg_socket();

	/* Without a timeout, a node that is down is retried for ever. */
	if (setsockopt(fd, SOL_RDG, RDG_DELIVERY_TIMEOUT, &timeout_ms, sizeof(timeout_ms)))
		err(1, "setsockopt");
	/* On a connected socket, a datagram that cannot be delivered fails the next call. */
	if (connect(fd, server->ai_addr, server->ai_addrlen))
		err(1, "connect");

	for (int i = 3; i < argc; i++) {
		ssize_t len;

		if (send(fd, argv[i], strlen(argv[i]), 0) < 0)
			err(1, "send");
		len = recv(fd, answer, sizeof(answer), 0);
		if (len < 0)
			err(1, "recv");
		printf("%.*s\n", (int)len, answer);
	}
	return 0;
}
