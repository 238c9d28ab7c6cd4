// SPDX-License-Identifier: GPL-2.0
/* What the client and the server of rdg perf both do. */

#include <endian.h>
#include <netinet/tcp.h>
#include <sys/resource.h>

#include "perf.h"

/* A prime, so that bytes out of place would show. */
#define PATTERN_PERIOD	251

uint64_t perf_wakeups(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_nvcsw;
}

void perf_tell(int fd, const void *numbers, size_t size)
{
	uint64_t wire[sizeof(struct perf_plan) / sizeof(uint64_t)];

	for (size_t i = 0; i < size / sizeof(*wire); i++)
		wire[i] = htobe64(((const uint64_t *)numbers)[i]);
	if (send(fd, wire, size, MSG_NOSIGNAL) != (ssize_t)size)
		fail("The other end has gone: %m");
}

void perf_hear(int fd, void *numbers, size_t size)
{
	uint64_t *number = numbers;

	if (recv(fd, numbers, size, MSG_WAITALL) != (ssize_t)size)
		fail("The other end has given up. Its output says why");
	for (size_t i = 0; i < size / sizeof(*number); i++)
		number[i] = be64toh(number[i]);
}

static void option(int fd, int level, int name, const void *value, socklen_t len)
{
	if (setsockopt(fd, level, name, value, len))
		fail("Cannot configure the socket: %m");
}

static uint16_t bind_beside(int fd, int control)
{
	union rdg_address local;

	rdg_local_address(control, &local);
	local.in.sin_port = 0;
	rdg_address_normalize(&local);
	if (bind(fd, &local.sa, rdg_address_size(&local)))
		fail_to_bind(&local, errno);
	rdg_local_address(fd, &local);
	return rdg_address_port(&local);
}

/* Make the buffers and the socket that the plan calls for. Return: its port. */
uint16_t perf_open(struct perf_end *end)
{
	const struct perf_plan *plan = &end->plan;
	struct timeval patience = { PERF_PATIENCE };
	int buffer = plan->buffer;

	end->data = must(calloc(1, RDG_MAX_DATAGRAM));
	end->block = perf_is_rdma(plan) ? must(calloc(1, plan->size)) : NULL;
	if (plan->family == PERF_TCP) {
		end->fd = end->control;
		option(end->fd, IPPROTO_TCP, TCP_NODELAY, &(int){ plan->test != PERF_STREAM },
		       sizeof(int));
	} else if (plan->family == PERF_RDS) {
		end->fd = socket(AF_RDS, SOCK_SEQPACKET, 0);
		if (end->fd < 0)
			fail("Cannot open the socket: %m. Is its module loaded?");
	} else {
		end->fd = rdg_socket(NULL, 0);
		if (end->fd < 0)
			fail_to_open();
	}

	option(end->fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	option(end->fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	if (buffer) {
		option(end->fd, SOL_SOCKET, SO_SNDBUF, &buffer, sizeof(buffer));
		option(end->fd, SOL_SOCKET, SO_RCVBUF, &buffer, sizeof(buffer));
	}
	return plan->family == PERF_TCP ? 0 : bind_beside(end->fd, end->control);
}

void perf_fill(const struct perf_end *end, void *data, size_t len, uint64_t number)
{
	for (size_t i = 0; end->plan.check && i < len; i++)
		((uint8_t *)data)[i] = (number + i) % PATTERN_PERIOD;
}

void perf_check(const struct perf_end *end, const void *data, size_t len, uint64_t number)
{
	for (size_t i = 0; end->plan.check && i < len; i++)
		if (((const uint8_t *)data)[i] != (number + i) % PATTERN_PERIOD)
			fail("Byte %zu of message %llu is wrong", i, (unsigned long long)number);
}

void perf_send(struct perf_end *end, uint64_t number, size_t len,
	       const struct rdg_send_options *options)
{
	const union rdg_address *to = end->plan.family == PERF_TCP ? NULL : &end->peer;

	*end->data = htobe64(number);
	perf_fill(end, end->data + 1, len - sizeof(number), number);
	if (rdg_send(end->fd, to, end->data, len, options) != (ssize_t)len)
		fail("Cannot send: %m");
}

/* With @cookie, also learn that and the sender. Return: false for the last datagram. */
bool perf_receive(struct perf_end *end, uint64_t number, size_t len, uint64_t *cookie)
{
	int flags = end->plan.family == PERF_TCP ? MSG_WAITALL : 0;
	ssize_t got;

	/* A TCP socket has neither. */
	if (cookie && end->plan.family != PERF_TCP) {
		struct rdg_event event = {};

		got = rdg_receive(end->fd, &event, end->data, len, 0);
		if (!got)
			got = event.datagram.len;
		end->peer = event.address;
		*cookie = event.datagram.cookie;
	} else {
		got = recv(end->fd, end->data, len, flags);
	}
	if (got < 0)
		fail("Cannot receive: %m");
	if ((size_t)got == len && be64toh(*end->data) == PERF_LAST)
		return false;
	if ((size_t)got != len || be64toh(*end->data) != number)
		fail("Message %llu is missing or cut short", (unsigned long long)number);
	perf_check(end, end->data + 1, len - sizeof(number), number);
	return true;
}
