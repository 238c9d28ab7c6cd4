// SPDX-License-Identifier: MIT
/* Answers each datagram with its text in upper case. One socket serves every client. */

#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <stdio.h>

#include <rdg.h>

int main(int argc, char **argv)
{
	/* A client that does not read its answers must not stop the others. */
	const struct rdg_send_options options = { .flags = RDG_SEND_DONTWAIT };
	static unsigned char text[RDG_MAX_DATAGRAM];
	union rdg_address local;
	struct rdg_event event;
	int fd;

	if (argc != 3)
		errx(2, "usage: upper-server ADDRESS PORT");
	fd = rdg_address_resolve(&local, argv[1], argv[2]) ?: rdg_socket(&local, 0);
	if (fd < 0)
		errx(1, "%s port %s: %s", argv[1], argv[2], rdg_strerror(errno));
	dprintf(1, "ready\n");

	while (!rdg_receive(fd, &event, text, sizeof(text), 0)) {
		for (size_t i = 0; i < event.datagram.len; i++)
			text[i] = toupper(text[i]);
		if (rdg_send(fd, &event.address, text, event.datagram.len, &options) < 0)
			warn("send");
	}
	err(1, "receive");
}
