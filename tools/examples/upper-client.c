// SPDX-License-Identifier: MIT
/* Sends each word to upper-server, and prints the answer. */

#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include <rdg.h>

int main(int argc, char **argv)
{
	/* Without a timeout, a node that is down is retried for ever. */
	const struct rdg_send_options options = { .flags = RDG_SEND_TIMEOUT, .timeout_ms = 30000 };
	static char answer[RDG_MAX_DATAGRAM];
	union rdg_address server;
	struct rdg_event event;
	int fd;

	if (argc < 4)
		errx(2, "usage: upper-client HOST PORT WORD...");
	if (rdg_address_resolve(&server, argv[1], argv[2]))
		errx(1, "%s port %s: %s", argv[1], argv[2], rdg_strerror(errno));
	fd = rdg_socket(NULL, 0);
	if (fd < 0 || rdg_set_option(fd, RDG_RECVERR, 1))
		errx(1, "%s", rdg_strerror(errno));

	for (int i = 3; i < argc; i++) {
		if (rdg_send(fd, &server, argv[i], strlen(argv[i]), &options) < 0 ||
		    rdg_next_event(fd, &event, answer, sizeof(answer), -1))
			errx(1, "%s", rdg_strerror(errno));
		if (event.type == RDG_EVENT_REPORT)
			errx(1, "%s", rdg_strerror(event.report.error));
		printf("%.*s\n", (int)event.datagram.len, answer);
	}
	return 0;
}
