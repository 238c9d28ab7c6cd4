// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: switch LISTENING_FD...
 *
 * An Ethernet switch for QEMU's stream back end, with one port for each node.
 * QEMU's own hub would copy every frame to every node, and would die with the
 * guest that hosts it. Here a node may stop reading, die in the middle of a
 * frame or come back, and the others do not notice.
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <net/ethernet.h>
#include <poll.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define MAX_PORTS	4
#define PREFIX		sizeof(uint32_t)	/* a frame's length, big-endian */

struct port {
	int listener;
	int fd;			/* -1 while the node is down */
	size_t in_length;
	size_t out_start, out_end;
	uint8_t in[256 << 10];
	uint8_t out[32 << 20];	/* so deep that only a stopped node loses frames */
};

static struct port ports[MAX_PORTS];
static int port_count;

static void unplug(struct port *port)
{
	close(port->fd);
	port->fd = -1;
	port->in_length = 0;
	port->out_start = 0;
	port->out_end = 0;
}

static void enqueue(struct port *port, const uint8_t *frame, size_t length)
{
	if (port->fd < 0 || length > sizeof(port->out) - port->out_end)
		return;
	memcpy(port->out + port->out_end, frame, length);
	port->out_end += length;
}

/* Node N has the address 52:54:00:00:<network>:N. Anything else is flooded. */
static void forward(struct port *from, const uint8_t *frame, size_t length)
{
	const uint8_t *to = frame + PREFIX;
	int flood = memcmp(to, "\x52\x54\x00\x00", 4);

	for (int i = 0; i < port_count; i++)
		if (&ports[i] != from && (flood || to[ETH_ALEN - 1] == i + 1))
			enqueue(&ports[i], frame, length);
}

static void receive(struct port *port)
{
	ssize_t n = read(port->fd, port->in + port->in_length, sizeof(port->in) - port->in_length);
	uint8_t *next = port->in;
	uint32_t length;

	if (n <= 0) {
		unplug(port);
		return;
	}
	port->in_length += n;
	while (port->in_length >= PREFIX) {
		memcpy(&length, next, PREFIX);
		length = PREFIX + ntohl(length);
		if (length > port->in_length)
			break;
		if (length >= PREFIX + ETH_HLEN)
			forward(port, next, length);
		next += length;
		port->in_length -= length;
	}
	memmove(port->in, next, port->in_length);
}

static void transmit(struct port *port)
{
	size_t left = port->out_end - port->out_start;
	ssize_t n = send(port->fd, port->out + port->out_start, left, MSG_DONTWAIT | MSG_NOSIGNAL);

	if (n < 0) {
		if (errno != EAGAIN)
			unplug(port);
		return;
	}
	port->out_start += n;
	left -= n;
	/* Moving no more than was sent keeps the cost linear. */
	if (left <= port->out_start) {
		memmove(port->out, port->out + port->out_start, left);
		port->out_start = 0;
		port->out_end = left;
	}
}

int main(int argc, char **argv)
{
	struct pollfd fds[MAX_PORTS];

	port_count = argc - 1;
	if (port_count > MAX_PORTS)
		errx(2, "at most %d ports", MAX_PORTS);
	for (int i = 0; i < port_count; i++) {
		ports[i].listener = atoi(argv[i + 1]);
		ports[i].fd = -1;
	}

	for (;;) {
		for (int i = 0; i < port_count; i++) {
			if (ports[i].out_end)
				transmit(&ports[i]);
			fds[i].fd = ports[i].fd < 0 ? ports[i].listener : ports[i].fd;
			fds[i].events = POLLIN | (ports[i].out_end ? POLLOUT : 0);
		}
		if (poll(fds, port_count, -1) < 0)
			err(1, "poll");
		for (int i = 0; i < port_count; i++) {
			if (!(fds[i].revents & ~POLLOUT))
				continue;
			if (ports[i].fd < 0)
				ports[i].fd = accept(ports[i].listener, NULL, NULL);
			else
				receive(&ports[i]);
		}
	}
}
