// SPDX-License-Identifier: GPL-2.0
/*
 * One node's share of an all-to-all exchange; scenarios/traffic.py runs it and
 * does the accounting. A datagram's length and bytes follow from its sender,
 * receiver and number, so the receiver checks every byte.
 *
 * Each process has one socket, known by its rank among all nodes' sockets. The
 * parent prints "ready", and takes three lines: start, stop sending, and quit.
 * The processes print what they have done so far:
 *
 *   S RANK TO COUNT			sent
 *   R RANK FROM LIFE FIRST END		received, with no gap
 *   F RANK TO NUMBER FATE ERROR	reported as failed
 *   O RANK READS WRITES ATOMICS	verified since the last such line
 *   D RANK				has stopped, and all it sent is settled
 */

#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "prog.h"

#define BURST		16
#define POOL_SLACK	65536

enum { START, STOP, QUIT, SIGNALS };

struct header {
	__u32 life;		/* counts the sending node's restarts */
	__u32 number;
	__u64 check;
	/* The rest is zero without one-sided operations. */
	__u64 cookie;
	__u32 seen_life, seen;	/* how far the sender has read the receiver's datagrams */
	__u64 op;
};

/* What this process knows of one other. */
struct partner {
	union address address;
	__u32 sent, sent_logged, confirmed;
	__u32 life, first, end;
	bool congested;
};

static unsigned int seed, life, processes, largest, count, pause_ms, timeout_ms, lossy, ops;
static unsigned int rank, total, verified[4];
static struct partner *partners;
static __u8 pool[RDG_MAX_DATAGRAM + POOL_SLACK];
static int fd, signals[SIGNALS][2];

#include "checker_ops.h"

static char log_text[PIPE_BUF];
static size_t log_length;

/* Writes of up to PIPE_BUF do not mix with other processes'. */
static void log_flush(void)
{
	must(write(STDOUT_FILENO, log_text, log_length), "write");
	log_length = 0;
}

static void log_line(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	log_length += vsprintf(log_text + log_length, format, arguments);
	va_end(arguments);
	if (log_length > sizeof(log_text) - 100)
		log_flush();
}

static void log_received(unsigned int from)
{
	struct partner *p = &partners[from];

	if (p->first != p->end)
		log_line("R %u %u %u %u %u\n", rank, from, p->life, p->first, p->end);
	p->first = p->end;
}

static void log_progress(void)
{
	for (unsigned int i = 0; i < total; i++) {
		if (partners[i].sent != partners[i].sent_logged)
			log_line("S %u %u %u\n", rank, i, partners[i].sent);
		partners[i].sent_logged = partners[i].sent;
		log_received(i);
	}
	if (ops)
		log_line("O %u %u %u %u\n", rank, verified[OP_READ], verified[OP_WRITE],
			 verified[OP_ATOMIC]);
	memset(verified, 0, sizeof(verified));
	log_flush();
}

static __u64 mix(__u64 state, __u64 value)
{
	state = (state ^ value ^ state >> 29) * 0x9e3779b97f4a7c15ULL;
	return (state ^ state >> 32) * 0xd6e8feb86659fd93ULL + 1;
}

/* Fill in @header's check, and return the datagram's length and its place in the pool. */
static size_t describe(struct header *header, unsigned int from, unsigned int to, __u8 **body)
{
	__u64 hash = mix(mix(mix(mix(seed, from), to), header->life), header->number);
	unsigned int kind = (hash >> 52) % 1000;
	size_t limit = kind < 750 ? 200 : kind < 950 ? 4096 : kind < 998 ? 40000 : largest;
	size_t length = (hash >> 24) % (MIN(limit, largest) + 1);

	/* Both extremes occur in every run. */
	if (!header->number && to % processes == 0 && from % processes < 2)
		length = from % processes ? 0 : largest;
	header->check = hash;
	*body = pool + (hash >> 8) % POOL_SLACK;
	/* After a gap, only a header can tell which datagram this is. */
	return lossy ? MAX(length, sizeof(*header)) : length;
}

static bool confirms(void)
{
	return rank % 3 == 2;
}

static unsigned int rank_of(const union address *address)
{
	unsigned int index = ntohs(address->in.sin_port) - ntohs(partners->address.in.sin_port);
	union address first = *address;

	first.in.sin_port = partners->address.in.sin_port;
	for (unsigned int i = 0; i < total && index < processes; i += processes)
		if (!memcmp(&partners[i].address, &first, sizeof(first)))
			return i + index;
	errx(1, "%u: an unknown address", rank);
}

static bool send_one(unsigned int to)
{
	struct partner *p = &partners[to];
	struct header header = { .life = life, .number = p->sent };
	__u8 *body;
	size_t length = describe(&header, rank, to, &body), head = MIN(length, sizeof(header));
	struct iovec iov[] = { { &header, head }, { body, length - head } };
	struct {
		struct cmsghdr header;
		struct rdg_msg_id id;
		struct cmsghdr op_header;
		union op_args args;
	} control = {
		.header = { CMSG_LEN(sizeof(control.id)), SOL_RDG, RDG_MSG_ID },
		.id = { .id = p->sent, .flags = confirms() ? RDG_MSG_CONFIRM : 0 },
		.op_header = { CMSG_LEN(sizeof(control.args)), SOL_RDS, 0 },
	};
	struct msghdr msg = { &p->address, sizeof(p->address), iov, 2, &control, 0, 0 };
	struct rds_iovec local;

	if (ops) {
		header.cookie = our_cookie;
		header.seen_life = p->life;
		header.seen = p->end;
		control.op_header.cmsg_type = op_choose(&header, to, &control.args, &local);
	}
	msg.msg_controllen = header.op ? sizeof(control) : control.header.cmsg_len;
	if (sendmsg(fd, &msg, MSG_DONTWAIT) >= 0) {
		op_sent(&header, to);
		p->sent++;
		return true;
	}
	if (errno == EAGAIN) {
		/* If it is the socket that is full, no notice will name this destination. */
		p->congested = poll(&(struct pollfd){ fd, POLLOUT, 0 }, 1, 0) > 0;
	} else if (errno == EOPNOTSUPP && header.op == OP_ATOMIC) {
		no_atomics = true;
	} else if (errno != ENOBUFS && errno != EADDRNOTAVAIL) {
		err(1, "%u: send to %u", rank, to);
	}
	return false;
}

/* Return: whether there is more to send that is not known to be congested. */
static bool send_burst(void)
{
	static unsigned int next;
	unsigned int sent = 0;

	for (unsigned int skipped = 0; skipped < total; next++) {
		unsigned int to = (rank + next) % total;
		struct partner *p = &partners[to];

		if (p->congested || p->sent == count) {
			skipped++;
			continue;
		}
		skipped = 0;
		if (!send_one(to) || ++sent == BURST) {
			next++;
			return true;
		}
	}
	return false;
}

static bool receive_one(void)
{
	static __u8 data[RDG_MAX_DATAGRAM + 1];
	union address source = {};
	struct {
		struct cmsghdr header;
		struct rds_rdma_notify notify;
	} control;
	struct iovec iov = { data, sizeof(data) };
	struct msghdr msg = { &source, sizeof(source), &iov, 1, &control, sizeof(control), 0 };
	ssize_t length = recvmsg(fd, &msg, MSG_DONTWAIT);
	size_t head = MIN((size_t)length, sizeof(struct header));
	struct header header;
	struct partner *p;
	unsigned int from;
	__u8 *body;

	if (length < 0 && errno == EAGAIN)
		return false;
	must(length, "recvmsg");
	if (!msg.msg_namelen) {
		verified[op_status(&control.notify)]++;
		return true;
	}
	from = rank_of(&source);
	p = &partners[from];

	header = (struct header) { .life = p->life, .number = p->end };
	if (lossy)
		memcpy(&header, data, sizeof(header));
	if (describe(&header, from, rank, &body) != (size_t)length ||
	    memcmp(data, &header, head) || memcmp(data + head, body, length - head))
		errx(1, "%u: %zd bytes from %u are not datagram %u", rank, length, from,
		     header.number);

	if (ops)
		op_received(&header, from);
	if (header.life != p->life || header.number != p->end) {
		log_received(from);
		p->life = header.life;
		p->first = header.number;
	}
	p->end = header.number + 1;
	return true;
}

static bool receive_notice(void)
{
	struct {
		struct cmsghdr header;
		struct rdg_report report;
	} control;
	struct rdg_report *report = &control.report;
	union address about = {};
	struct msghdr msg = { &about, sizeof(about), NULL, 0, &control, sizeof(control), 0 };
	unsigned int to;

	if (recvmsg(fd, &msg, MSG_ERRQUEUE) < 0) {
		if (errno != EAGAIN)
			err(1, "recvmsg");
		return false;
	}
	to = rank_of(&about);
	if (control.header.cmsg_type == RDG_DEST_EVENT) {
		partners[to].congested = false;
		return true;
	}
	/* A failed operation is reported at once, before the datagrams ahead of it. */
	if (confirms() && report->id != partners[to].confirmed++ && !ops)
		errx(1, "%u: report %llu about %u is out of turn", rank, report->id, to);
	if (report->fate != RDG_FATE_DELIVERED)
		log_line("F %u %u %llu %u %u\n", rank, to, report->id, report->fate, report->error);
	return true;
}

static bool all_sent(void)
{
	for (unsigned int i = 0; i < total; i++)
		if (partners[i].sent != count)
			return false;
	return true;
}

static bool settled(void)
{
	return !unsettled(fd) && !ops_pending();
}

static void forget_congestion(void)
{
	for (unsigned int i = 0; i < total; i++)
		partners[i].congested = false;
}

static void exchange(void)
{
	struct pollfd events[] = {
		{ fd, 0, 0 }, { signals[STOP][0], POLLIN, 0 }, { signals[QUIT][0], POLLIN, 0 },
	};
	const unsigned int tick_ms = 50 * (total / 2 + 2);
	__u64 tick = 0, resume = 0;
	bool more = true, done = false;

	while (!events[2].revents) {
		bool sending = events[1].fd >= 0, paused = sending && now_us() < resume;

		events[0].events = POLLIN | (sending && more && !paused ? POLLOUT : 0);
		must(poll(events, ARRAY_SIZE(events), paused ? pause_ms : tick_ms), "poll");
		for (int i = 0; i < 4 * BURST && events[0].revents & POLLIN && receive_one(); i++)
			;
		while (events[0].revents & POLLERR && receive_notice())
			more = true;
		if (events[0].revents & POLLOUT) {
			more = send_burst();
			resume = now_us() + pause_ms * 1000;
		}
		if (events[1].revents || (!more && all_sent()))
			events[1].fd = -1;

		if (now_us() < tick)
			continue;
		tick = now_us() + tick_ms * 1000;
		/* The socket may have had room again by the time that send_one() asked. */
		forget_congestion();
		more = true;
		if (!sending && !done && settled()) {
			log_line("D %u\n", rank);
			done = true;
		}
		log_progress();
	}
}

static void run(void)
{
	char byte;

	for (int i = 0; i < SIGNALS; i++)
		close(signals[i][1]);
	must(read(signals[START][0], &byte, 1), "read");
	if (ops)
		ops_start(pool);
	exchange();
	while (receive_one() || receive_notice())
		;
	for (unsigned int i = 0; confirms() && i < total; i++)
		if (partners[i].confirmed != partners[i].sent)
			errx(1, "%u: %u reports for %u datagrams to %u", rank,
			     partners[i].confirmed, partners[i].sent, i);
	log_progress();
	exit(0);
}

static void start_process(void)
{
	fd = bound_socket(AF_RDG, &partners[rank].address);
	set_option(fd, SOL_RDG, RDG_RECVERR, 1);
	set_option(fd, SOL_RDG, RDG_DEST_EVENTS, 1);
	set_option(fd, SOL_RDG, RDG_DELIVERY_TIMEOUT, rank % 2 ? timeout_ms : 0);
	if (!must(fork(), "fork"))
		run();
	close(fd);
}

int main(int argc, char **argv)
{
	unsigned int node, port, *numbers[] = {
		&node, &port, &seed, &life, &processes, &largest, &count, &pause_ms, &timeout_ms,
		&lossy, &ops,
	};
	const int first_host = 1 + ARRAY_SIZE(numbers);
	int status, failed = 0;
	char line[16];

	if (argc <= first_host)
		errx(2, "NODE PORT SEED LIFE PROCS LARGEST COUNT PAUSE TIMEOUT LOSSY OPS HOST...");
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		*numbers[i] = strtol(argv[1 + i], NULL, 0);

	total = (argc - first_host) * processes;
	if (ops && (!lossy || total > OP_RANKS || largest < 10000))
		errx(2, "operations need LOSSY, a LARGEST of 10000 and few processes");
	partners = calloc(total, sizeof(*partners));
	for (unsigned int i = 0; i < total; i++)
		partners[i].address = address_of(argv[first_host + i / processes],
						 port + i % processes);
	for (size_t i = 0; i < MAX(largest, OP_MAX) + POOL_SLACK; i += sizeof(__u64))
		memcpy(pool + i, &(__u64){ mix(mix(seed, i), 0) }, sizeof(__u64));

	for (int i = 0; i < SIGNALS; i++)
		must(pipe(signals[i]), "pipe");
	for (rank = node * processes; rank < (node + 1) * processes; rank++)
		start_process();
	dprintf(STDOUT_FILENO, "ready\n");

	for (int i = 0; i < SIGNALS; i++) {
		if (!fgets(line, sizeof(line), stdin))
			errx(2, "too few commands");
		close(signals[i][1]);
	}
	while (wait(&status) > 0)
		failed |= status;
	return !!failed;
}
