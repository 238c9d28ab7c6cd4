// SPDX-License-Identifier: GPL-2.0
/*
 * A sender to one group, or a member of it; scenarios/group_traffic.py runs it
 * and does the accounting. A datagram's length and bytes follow from its sender
 * and number. A member checks every byte, and ends at a repeat, or at a gap of
 * which it was not told.
 *
 *   groupcheck send LOCAL GROUP PORT SEED ID LARGEST PAUSE_MS	takes "quit"
 *   groupcheck join LOCAL GROUP PORT SEED			takes "rejoin" and "quit"
 *
 * They print "ready", and then:
 *
 *   E CHANGE ADDRESS NUMBER	the sender's event, read before it sent NUMBER
 *   F NUMBER			reported as failed, to some member
 *   D COUNT			has stopped, and all it sent is settled
 *   J				is about to join
 *   R ID FIRST END		received, with no gap
 */

#include <arpa/inet.h>
#include <poll.h>
#include <sys/param.h>

#include "prog.h"

#define SENDERS		16
#define FIRST_PORT	7000
#define POOL_SLACK	65536
#define BURST		8

struct header {
	__u32 number;
	__u32 length;
};

static struct sender {
	__u32 first, end;
	unsigned int gaps;	/* that it may still have */
} senders[SENDERS];

static __u8 pool[RDG_MAX_DATAGRAM + POOL_SLACK], buffer[RDG_MAX_DATAGRAM];
static union address group;
static unsigned int seed;
static __u32 number;
static int fd;

static __u64 hash(unsigned int id, __u32 n)
{
	__u64 state = (seed + ((__u64)id << 32 | n)) * 0x9e3779b97f4a7c15ULL;

	return (state ^ state >> 31) * 0xd6e8feb86659fd93ULL >> 8;
}

/* Return: a command's first letter, or 0 once @fd has @events or the time is up. */
static char await(short events, int timeout_ms)
{
	struct pollfd fds[] = { { STDIN_FILENO, POLLIN, 0 }, { fd, events, 0 } };
	char line[16];

	must(poll(fds, ARRAY_SIZE(fds), timeout_ms), "poll");
	if (!fds[0].revents)
		return 0;
	return must(read(STDIN_FILENO, line, sizeof(line)), "read") ? line[0] : 'q';
}

static void read_notices(void)
{
	for (;;) {
		union {
			char bytes[CMSG_SPACE(sizeof(struct rdg_group_event))];
			struct cmsghdr header;
		} control;
		union address from;
		struct msghdr msg = { &from, sizeof(from), NULL, 0, &control, sizeof(control), 0 };
		const struct rdg_group_event *event = (void *)CMSG_DATA(&control.header);
		const struct rdg_report *report = (void *)CMSG_DATA(&control.header);

		if (recvmsg(fd, &msg, MSG_ERRQUEUE) < 0)
			return;
		if (control.header.cmsg_type == RDG_REPORT && report->error != ECONNREFUSED)
			printf("F %llu\n", report->id);
		else if (control.header.cmsg_type == RDG_REPORT)
			continue;
		else if (event->change == RDG_GROUP_LOST)
			senders[ntohs(from.in.sin_port) - FIRST_PORT].gaps++;
		else
			printf("E %u %s %u\n", event->change, inet_ntoa(from.in.sin_addr), number);
	}
}

static bool send_next(unsigned int id, size_t largest)
{
	__u64 key = hash(id, number);
	unsigned int kind = (key >> 40) % 1000;
	size_t limit = kind < 700 ? 1100 : kind < 960 ? 9000 : kind < 998 ? 40000 : largest;
	struct header header = { number, (key >> 16) % (MIN(limit, largest) - sizeof(header) + 1) };
	struct iovec iov[] = {
		{ &header, sizeof(header) }, { pool + key % POOL_SLACK, header.length }
	};
	union {
		char bytes[CMSG_SPACE(sizeof(__u64))];
		struct cmsghdr header;
	} control = { .header = { CMSG_LEN(sizeof(__u64)), SOL_RDG, RDG_MSG_ID } };
	struct msghdr msg = { &group, sizeof(group), iov, 2, &control, sizeof(control), 0 };

	memcpy(CMSG_DATA(&control.header), &(__u64){ number }, sizeof(__u64));
	if (sendmsg(fd, &msg, MSG_DONTWAIT) < 0 && errno == EAGAIN)
		return false;
	if (errno)
		err(1, "sendmsg");
	number++;
	return true;
}

static void run_sender(unsigned int id, size_t largest, int pause_ms)
{
	int queued;
	bool sent;

	set_option(fd, SOL_RDG, RDG_RECVERR, 1);
	do {
		read_notices();
		errno = 0;
		sent = send_next(id, largest);
	} while (!await(sent ? 0 : POLLOUT, !sent ? 1000 : number % BURST ? 0 : pause_ms));

	do {
		usleep(50000);
		queued = unsettled(fd);
		read_notices();
	} while (queued);
	printf("D %u\n", number);
}

static void log_received(unsigned int id)
{
	if (senders[id].first != senders[id].end)
		printf("R %u %u %u\n", id, senders[id].first, senders[id].end);
	senders[id].first = senders[id].end;
}

static void check(unsigned int id, size_t length)
{
	const struct header *header = (void *)buffer;
	struct sender *sender = &senders[id];

	if (id >= SENDERS || length != sizeof(*header) + header->length ||
	    memcmp(header + 1, pool + hash(id, header->number) % POOL_SLACK, header->length))
		errx(1, "a datagram of %zu bytes from sender %u is damaged", length, id);
	if (header->number < sender->end)
		errx(1, "%u from sender %u came again, or late", header->number, id);
	if (header->number > sender->end) {
		/* The notice is queued before whatever follows the gap. */
		read_notices();
		if (!sender->gaps--)
			errx(1, "sender %u skipped from %u to %u", id, sender->end, header->number);
		log_received(id);
		sender->first = header->number;
	}
	sender->end = header->number + 1;
}

static void drain(void)
{
	union address from;
	ssize_t length;

	while ((length = recvfrom(fd, buffer, sizeof(buffer), MSG_DONTWAIT, &from.sa,
				  &(socklen_t){ sizeof(from) })) >= 0)
		check(ntohs(from.in.sin_port) - FIRST_PORT, length);
	if (errno != EAGAIN)
		err(1, "recvfrom");
	read_notices();
	for (unsigned int id = 0; id < SENDERS; id++)
		log_received(id);
}

static void set_membership(int option)
{
	struct ip_mreq mreq = { .imr_multiaddr = group.in.sin_addr };

	must(setsockopt(fd, IPPROTO_IP, option, &mreq, sizeof(mreq)), "membership");
}

static void run_member(void)
{
	char command;

	do {
		for (unsigned int id = 0; id < SENDERS; id++)
			senders[id].gaps = 1;
		puts("J");
		set_membership(IP_ADD_MEMBERSHIP);
		while (!(command = await(POLLIN, -1))) {
			drain();
			usleep(20000);
		}
		set_membership(IP_DROP_MEMBERSHIP);
		drain();
	} while (command == 'r');
}

int main(int argc, char **argv)
{
	bool sends = argc == 9 && !strcmp(argv[1], "send");
	union address local;

	if (!sends && (argc != 6 || strcmp(argv[1], "join")))
		errx(2, "the top of groupcheck.c has the usage");
	group = address_of(argv[3], atoi(argv[4]));
	seed = atoi(argv[5]);
	for (size_t i = 0; i < sizeof(pool) / sizeof(__u64); i++)
		memcpy(pool + i * sizeof(__u64), &(__u64){ hash(SENDERS, i) }, sizeof(__u64));
	local = address_of(argv[2], sends ? FIRST_PORT + atoi(argv[6]) : atoi(argv[4]));
	fd = bound_socket(AF_RDG, &local);
	set_option(fd, SOL_RDG, RDG_GROUP_EVENTS, 1);
	setlinebuf(stdout);
	puts("ready");

	if (sends)
		run_sender(atoi(argv[6]), atoi(argv[7]), atoi(argv[8]));
	else
		run_member();
	return 0;
}
