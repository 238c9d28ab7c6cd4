// SPDX-License-Identifier: GPL-2.0
/* rdg cat: standard input to a port, or a port to standard output. */

#include <poll.h>
#include <unistd.h>

#include "cli.h"

struct cat {
	union rdg_address local, remote;
	bool listen, keep;
	int timeout_ms;
	size_t size;
	int fd;
};

static char buffer[RDG_MAX_DATAGRAM];

static void parse_cat(struct cat *cat, char **args)
{
	const char *address;
	bool sending = false;
	uint16_t port;
	int letter;

	while ((letter = take_option(args, ":lks:W:I:")) != -1) {
		sending |= letter != 'l' && letter != 'k';
		if (letter == 'l')
			cat->listen = true;
		else if (letter == 'k')
			cat->keep = true;
		else if (letter == 's')
			cat->size = parse_number(optarg, "size", 1, RDG_MAX_DATAGRAM);
		else if (letter == 'W')
			cat->timeout_ms = parse_seconds(optarg, "timeout") / 1000;
		else
			cat->local = parse_address(optarg, 0);
	}
	if (cat->listen && sending)
		usage_error("Options -s, -W and -I are for sending");

	args += optind - 1;
	address = cat->listen && !(args[0] && args[1]) ? "::" : take_word(&args, "The address");
	port = parse_number(take_word(&args, "The port"), "port", 1, 65535);
	end_of_args(args);
	*(cat->listen ? &cat->local : &cat->remote) = parse_address(address, port);
}

static void cat_receive(const struct cat *cat)
{
	ssize_t len;

	while ((len = recv(cat->fd, buffer, sizeof(buffer), 0)) || cat->keep) {
		if (len < 0)
			fail("Cannot receive: %m");
		fwrite(buffer, 1, len, stdout);
		flush_output();
	}
}

/* Return: how many datagrams have been delivered since the last call. */
static unsigned int take_reports(const struct cat *cat)
{
	struct rdg_report report;
	unsigned int count;

	for (count = 0; endpoint_report(cat->fd, &report); count++)
		if (report.fate != RDG_FATE_DELIVERED)
			fail_to_send(&cat->remote, report.error);
	return count;
}

/* Each read is a datagram, and so the end of the input is an empty one. */
static void cat_send(const struct cat *cat)
{
	struct pollfd events[] = { { .fd = STDIN_FILENO, .events = POLLIN }, { .fd = cat->fd } };
	const struct rdg_send_options confirm = { .flags = RDG_SEND_CONFIRM };
	struct pollfd *input = &events[0];
	unsigned int unconfirmed = 0;
	ssize_t len;

	endpoint_set(cat->fd, RDG_DELIVERY_TIMEOUT, cat->timeout_ms);
	endpoint_connect(cat->fd, &cat->remote);
	while (input->fd >= 0 || unconfirmed) {
		if (poll(events, MNL_ARRAY_SIZE(events), -1) < 0)
			fail("Cannot wait for input: %m");
		unconfirmed -= take_reports(cat);
		if (!input->revents)
			continue;

		len = read(input->fd, buffer, cat->size);
		if (len < 0)
			fail("Cannot read the input: %m");
		if (len || !cat->keep) {
			endpoint_send(cat->fd, &cat->remote, buffer, len, &confirm);
			unconfirmed++;
		}
		if (!len)
			input->fd = -1;
	}
}

static void cat_run(char **args)
{
	struct cat cat = { .size = 65536 };

	parse_cat(&cat, args);
	cat.fd = endpoint_open(&cat.local);
	if (cat.listen)
		cat_receive(&cat);
	else
		cat_send(&cat);
	close(cat.fd);
}

const struct object cat_object = {
	.name = "cat",
	.usage = "Usage: rdg cat [ -k ] [ -s BYTES ] [ -W SECONDS ] [ -I SOURCE ] ADDRESS PORT\n"
		 "       rdg cat -l [ -k ] [ ADDRESS ] PORT\n",
	.run = cat_run,
};
