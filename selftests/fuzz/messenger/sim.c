// SPDX-License-Identifier: GPL-2.0
/* The rules of rdg(7), as far as the messenger relies on them. */

#include <sys/random.h>

#include "sim.h"

#define PORT		1000
#define REGIONS		1024

/* A datagram on its way or in an inbox; a notice; or a status. */
struct item {
	struct rdg_list		node;
	struct rdg_event	event;
	struct rdg_operation	op;
	uint64_t		id, expires_us;
	bool			confirm;
	char			bytes[];
};

static struct sim_socket {
	bool		open, full, starved, wants_output;
	uint64_t	armed_us;
	struct rdg_list	inbox, notices, statuses;
	unsigned int	unread;
	struct link {
		struct rdg_list	queue;
		bool		congested, refused;
		bool		watching;
		int		watch_error;	/* it is due once the other's queue is empty */
	} to[SOCKETS];
} sockets[SOCKETS];

static struct region {
	uint64_t	cookie;
	const char	*memory;
	size_t		len;
	int		peer;
} regions[REGIONS];

static uint64_t now_us, serial;

union rdg_address sim_address(int socket)
{
	return (union rdg_address) { .in = { AF_INET, htons(PORT + socket), { htonl(1) }, {} } };
}

static int socket_at(const union rdg_address *address)
{
	return rdg_address_port(address) - PORT;
}

static struct item *first(struct rdg_list *list)
{
	return rdg_list_first(list, struct item, node);
}

static void drop(struct item *item)
{
	rdg_list_remove(&item->node);
	free(item);
}

static void clear(struct rdg_list *list)
{
	while (list->next && first(list))
		drop(first(list));
	rdg_list_init(list);
}

static struct item *add(struct rdg_list *list, struct rdg_event event, size_t len)
{
	struct item *item = malloc(sizeof(*item) + len);

	*item = (struct item) { .event = event };
	rdg_list_add(list, &item->node);
	return item;
}

static void notify(int socket, int about, struct rdg_event event)
{
	event.address = sim_address(about);
	add(&sockets[socket].notices, event, 0);
}

static void review_watch(int socket, int about)
{
	struct link *link = &sockets[socket].to[about];

	if (!link->watching || !link->watch_error ||
	    (link->watch_error != ETIMEDOUT && first(&sockets[about].to[socket].queue)))
		return;
	link->watching = false;
	notify(socket, about, (struct rdg_event) {
		.type = RDG_EVENT_WATCH, .watch = { link->watch_error, sockets[socket].unread }
	});
}

/* A datagram has left the queue from @from to @to. An orphan's has no id, and is not told of. */
static void settle(int from, int to, struct item *item, int fate, int error, int status)
{
	if (item->op.type)
		add(&sockets[from].statuses, (struct rdg_event) {
			.type = RDG_EVENT_STATUSES, .statuses = { 1, {{ item->op.token, status }} }
		}, 0);
	if ((error || item->confirm) && item->id != UINT64_MAX)
		notify(from, to, (struct rdg_event) {
			.type = RDG_EVENT_REPORT, .report = { item->id, fate, error }
		});
}

/* Only the first in a queue has left its node. That one may still arrive, or not. */
static void fail(int from, int to, struct item *item, int error, int status)
{
	bool left = item == first(&sockets[from].to[to].queue);

	settle(from, to, item, left ? RDG_FATE_UNKNOWN : RDG_FATE_NOT_DELIVERED, error, status);
	if (left && !item->op.type && now_us % 2)
		item->id = UINT64_MAX;
	else
		drop(item);
	review_watch(to, from);
}

static bool do_read(int from, const struct rdg_operation *op)
{
	const struct region *region = &regions[op->cookie % REGIONS];

	if (region->cookie != op->cookie || region->peer != from ||
	    op->offset + op->len > region->len)
		return false;
	memcpy(op->local, region->memory + op->offset, op->len);
	return true;
}

bool sim_deliver(int from, int to)
{
	struct item *item = first(&sockets[from].to[to].queue);
	int error = sockets[to].open ? 0 : ECONNREFUSED;

	if (!item)
		return false;
	if (item->op.type && !do_read(from, &item->op))
		error = EREMOTEIO;
	settle(from, to, item, error ? RDG_FATE_NOT_DELIVERED : RDG_FATE_DELIVERED, error,
	       error == EREMOTEIO ? RDS_RDMA_REMOTE_ERROR : RDS_RDMA_SUCCESS);
	if (error || item->op.type) {
		drop(item);
	} else {
		rdg_list_remove(&item->node);
		rdg_list_add(&sockets[to].inbox, &item->node);
		sockets[to].unread++;
	}
	review_watch(to, from);
	return true;
}

void sim_pass_time(uint64_t us)
{
	struct item *item;

	now_us += us;
	for (int from = 0; from < SOCKETS; from++)
		for (int to = 0; to < SOCKETS; to++)
			rdg_list_for_each(item, &sockets[from].to[to].queue, node)
				if (item->expires_us <= now_us && item->id != UINT64_MAX)
					fail(from, to, item, ETIMEDOUT, RDS_RDMA_DROPPED);
}

void sim_congest(int from, int to, bool congested)
{
	struct link *link = &sockets[from].to[to];

	link->congested = congested;
	if (!congested && link->refused) {
		link->refused = false;
		notify(from, to, (struct rdg_event) { .type = RDG_EVENT_ROOM });
	}
}

void sim_fill(int socket, bool full)
{
	sockets[socket].full = full;
}

void sim_starve(int socket)
{
	sockets[socket].starved = true;
}

static bool is_starved(int socket)
{
	bool starved = sockets[socket].starved;

	sockets[socket].starved = false;
	errno = ENOMEM;
	return starved;
}

void sim_lose(int from, int to)
{
	sockets[from].to[to].watch_error = ETIMEDOUT;
	review_watch(from, to);
}

void sim_open(int socket)
{
	sockets[socket].open = true;
}

void sim_close(int socket)
{
	struct sim_socket *s = &sockets[socket];
	struct item *item;

	clear(&s->inbox);
	clear(&s->notices);
	clear(&s->statuses);
	s->open = false;
	s->wants_output = false;
	s->unread = 0;
	s->armed_us = 0;
	for (int other = 0; other < SOCKETS; other++) {
		s->to[other].watching = false;
		rdg_list_for_each(item, &s->to[other].queue, node) {
			assert(!item->op.type);
			item->id = UINT64_MAX;
		}
		if (!sockets[other].to[socket].watch_error)
			sockets[other].to[socket].watch_error = ESHUTDOWN;
		review_watch(other, socket);
	}
}

void sim_reset(void)
{
	for (struct region *region = regions; region < regions + REGIONS; region++)
		assert(!region->cookie);
	for (struct sim_socket *s = sockets; s < sockets + SOCKETS; s++) {
		clear(&s->inbox);
		clear(&s->notices);
		clear(&s->statuses);
		s->full = false;
		s->starved = false;
		for (struct link *link = s->to; link < s->to + SOCKETS; link++) {
			clear(&link->queue);
			link->congested = false;
			link->refused = false;
		}
	}
	now_us = 1000000;
	serial = 0;
}

static int readiness(int socket)
{
	struct sim_socket *s = &sockets[socket];

	return (first(&s->inbox) || first(&s->statuses) ? RDG_READY_INPUT : 0) |
	       (first(&s->notices) ? RDG_READY_NOTICES : 0) |
	       (s->wants_output && !s->full ? RDG_READY_OUTPUT : 0) |
	       (s->armed_us && s->armed_us <= now_us ? RDG_READY_TIMER : 0);
}

bool sim_is_ready(int socket)
{
	return readiness(socket);
}

/* What follows stands in for the library's own functions, and for one of the C library's. */

ssize_t getrandom(void *buffer, size_t len, unsigned int flags)
{
	memcpy(buffer, &(uint64_t) { ++serial << 32 }, len);
	return len;
}

uint64_t rdg_now_us(void)
{
	return now_us;
}

uint64_t rdg_coarse_us(void)
{
	return now_us;
}

int rdg_loop_open(struct rdg_loop *loop, const union rdg_address *local, bool reuseport)
{
	loop->socket = socket_at(local);
	sim_open(loop->socket);
	return 0;
}

void rdg_loop_close(struct rdg_loop *loop)
{
	sim_close(loop->socket);
}

/* Only a close waits, and it must need nothing from the other sockets. */
int rdg_loop_wait(struct rdg_loop *loop, int timeout_ms)
{
	assert(!timeout_ms || readiness(loop->socket));
	return readiness(loop->socket);
}

void rdg_loop_arm(struct rdg_loop *loop, uint64_t when_us)
{
	sockets[loop->socket].armed_us = when_us;
}

void rdg_loop_want_output(struct rdg_loop *loop, bool wanted)
{
	sockets[loop->socket].wants_output = wanted;
}

bool rdg_loop_is_full(struct rdg_loop *loop)
{
	return sockets[loop->socket].full;
}

int rdg_set_option(int fd, int name, int value)
{
	return 0;
}

int rdg_watch_begin(int fd, const union rdg_address *address)
{
	int about = socket_at(address);
	struct link *link = &sockets[fd].to[about];

	if (!link->watching) {
		link->watching = true;
		link->watch_error = sockets[about].open ? 0 : ECONNREFUSED;
		review_watch(fd, about);
	}
	return 0;
}

int rdg_watch_end(int fd, const union rdg_address *address)
{
	sockets[fd].to[socket_at(address)].watching = false;
	return 0;
}

int rdg_withdraw(int fd, uint64_t id)
{
	struct item *item;

	for (int to = 0; to < SOCKETS; to++)
		rdg_list_for_each(item, &sockets[fd].to[to].queue, node)
			if (item->id == id)
				fail(fd, to, item, ECANCELED, RDS_RDMA_CANCELED);
	return 0;
}

int rdg_withdraw_to(int fd, const union rdg_address *address)
{
	struct item *item;

	rdg_list_for_each(item, &sockets[fd].to[socket_at(address)].queue, node)
		if (item->id != UINT64_MAX)
			fail(fd, socket_at(address), item, ECANCELED, RDS_RDMA_CANCELED);
	return 0;
}

int rdg_region_register(int fd, const void *memory, size_t len, uint32_t flags,
			const union rdg_address *peer, uint64_t *cookie)
{
	if (is_starved(fd))
		return -1;
	while (regions[++serial % REGIONS].cookie)
		;
	regions[serial % REGIONS] = (struct region) { serial, memory, len, socket_at(peer) };
	*cookie = serial;
	return 0;
}

int rdg_region_free(int fd, uint64_t cookie)
{
	assert(regions[cookie % REGIONS].cookie == cookie);
	regions[cookie % REGIONS].cookie = 0;
	return 0;
}

int rdg_region_revoke(int fd, uint64_t cookie)
{
	if (is_starved(fd))
		return -1;
	notify(fd, fd, (struct rdg_event) { .type = RDG_EVENT_REGION, .region = { cookie } });
	return rdg_region_free(fd, cookie);
}

ssize_t rdg_sendv(int fd, const union rdg_address *to, const struct iovec *vectors, size_t count,
		  const struct rdg_send_options *options)
{
	struct link *link = &sockets[fd].to[socket_at(to)];
	struct rdg_event event = { .type = RDG_EVENT_DATAGRAM, .address = sim_address(fd) };
	struct item *item;
	char *end;

	link->refused |= link->congested && !sockets[fd].full;
	if (link->congested || sockets[fd].full)
		return rdg_fail(EAGAIN);
	if (is_starved(fd))
		return -1;
	for (size_t i = 0; i < count; i++)
		event.datagram.len += vectors[i].iov_len;
	item = add(&link->queue, event, event.datagram.len);
	end = item->bytes;
	for (size_t i = 0; i < count; i++)
		end = mempcpy(end, vectors[i].iov_base, vectors[i].iov_len);
	item->id = options->id;
	item->confirm = options->flags & RDG_SEND_CONFIRM;
	item->expires_us = options->timeout_ms ? now_us + options->timeout_ms * 1000 : UINT64_MAX;
	if (options->operation)
		item->op = *options->operation;
	return event.datagram.len;
}

int rdg_receive(int fd, struct rdg_event *event, void *buffer, size_t size, int flags)
{
	struct sim_socket *s = &sockets[fd];
	struct item *item = flags & MSG_ERRQUEUE ? first(&s->notices) :
						   first(&s->statuses) ?: first(&s->inbox);

	if (!item)
		return rdg_fail(EAGAIN);
	*event = item->event;
	if (event->type == RDG_EVENT_DATAGRAM) {
		memcpy(buffer, item->bytes, MIN(size, event->datagram.len));
		s->unread--;
	}
	drop(item);
	return 0;
}

int rdg_receive_many(int fd, struct rdg_event *events, const struct iovec *buffers,
		     unsigned int count, int flags)
{
	unsigned int got = 0;

	while (got < count &&
	       !rdg_receive(fd, &events[got], buffers[got].iov_base, buffers[got].iov_len, flags))
		got++;
	return got ? (int)got : -1;
}
