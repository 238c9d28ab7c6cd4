// SPDX-License-Identifier: GPL-2.0
/* Answers each datagram with its text in upper case. One socket serves every client. */

#include <ctype.h>

#include "example.h"

int main(int argc, char **argv)
{
	static unsigned char text[RDG_MAX_DATAGRAM];
	int fd;

	if (argc != 3)
		errx(2, "usage: upper-server ADDRESS PORT");
	fd = server_socket(argv[1], argv[2]);

	for (;;) {
		struct sockaddr_storage client;
		socklen_t size = sizeof(client);
		ssize_t len = recvfrom(fd, text, sizeof(text), 0, (void *)&client, &size);

		if (len < 0)
			err(1, "recvfrom");
		for (ssize_t i = 0; i < len; i++)
			text[i] = toupper(text[i]);
		/* A client that does not read its answers must not stop the others. */
		if (sendto(fd, text, len, MSG_DONTWAIT, (void *)&client, size) < 0)
			warn("sendto");
	}
}
