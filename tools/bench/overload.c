// SPDX-License-Identifier: GPL-2.0
/*
 * Senders that offer requests at a fixed rate to receivers that spend CPU on each.
 *
 *   overload {rdg|udp} receive ADDRESS SECONDS
 *   overload {rdg|udp} send ADDRESS SECONDS RATE
 *
 * Each process prints two numbers: a receiver what it worked on and what came
 * twice, a sender what it sent and what it resent. The first second is not counted.
 *
 * Over UDP a sender keeps a window, and resends on a timer that follows the round
 * trip and backs off, as in RFC 6298. A receiver acks a request before it works
 * on it, and works on none twice.
 */

#include <poll.h>
#include <stddef.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "bench.h"

#define SENDERS		16
#define RECEIVERS	2
#define PORT		7000
#define WORK_US		2000
#define WINDOW		32
#define NUMBERS		65536
#define RTO_MIN_US	10000
#define RTO_MAX_US	2000000
#define WARM_US		1000000

struct request {
	uint32_t sender, number;
	uint8_t payload[1016];
};

struct pending {
	uint32_t number, tries;		/* no tries: the slot is free */
	uint64_t sent_us;
};

static uint64_t start_us, end_us, counts[2];
static bool udp;

static void count(int which)
{
	counts[which] += now_us() > start_us + WARM_US;
}

static uint64_t cpu_us(void)
{
	struct timespec used;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return used.tv_sec * 1000000ULL + used.tv_nsec / 1000;
}

static void await(int fd, short events, uint64_t until_us)
{
	uint64_t now = now_us();

	if (until_us > now)
		poll(&(struct pollfd){ fd, events, 0 }, 1, (until_us - now + 999) / 1000);
}

static void receive(int fd)
{
	static bool seen[SENDERS][NUMBERS];
	struct request request;
	union rdg_address from;

	start_us = 0;
	while (!start_us || now_us() < end_us) {
		socklen_t len = sizeof(from);

		if (recvfrom(fd, &request, sizeof(request), MSG_DONTWAIT, &from.sa, &len) < 0) {
			await(fd, POLLIN, now_us() + 100000);
			continue;
		}
		if (!start_us) {
			start_us = now_us();
			end_us += start_us;
		}
		if (udp)
			sendto(fd, &request, offsetof(struct request, payload), 0, &from.sa, len);
		if (seen[request.sender][request.number]) {
			count(1);
			continue;
		}
		seen[request.sender][request.number] = true;
		for (uint64_t done = cpu_us() + WORK_US; cpu_us() < done;)
			;
		count(0);
	}
}

static void send_rdg(int fd, struct request *request, uint64_t gap_us, uint64_t due_us)
{
	while (now_us() < end_us) {
		await(-1, 0, MIN(due_us, end_us));
		if (send(fd, request, sizeof(*request), MSG_DONTWAIT) < 0) {
			await(fd, POLLOUT, end_us);
			continue;
		}
		request->number++;
		due_us += gap_us;
		count(0);
	}
}

static void take_acks(int fd, struct pending *window, int64_t *rto_us)
{
	static int64_t smooth_us, spread_us;
	struct request ack;

	while (recv(fd, &ack, sizeof(ack), MSG_DONTWAIT) > 0) {
		struct pending *slot = &window[ack.number % WINDOW];
		int64_t rtt_us = now_us() - slot->sent_us;

		if (slot->number != ack.number)
			continue;
		if (slot->tries == 1) {
			spread_us = smooth_us ? (3 * spread_us + llabs(smooth_us - rtt_us)) / 4 :
						rtt_us / 2;
			smooth_us = smooth_us ? (7 * smooth_us + rtt_us) / 8 : rtt_us;
			*rto_us = MAX(smooth_us + 4 * spread_us, RTO_MIN_US);
		}
		slot->tries = 0;
	}
}

static void send_udp(int fd, struct request *request, uint64_t gap_us, uint64_t due_us)
{
	struct pending window[WINDOW] = {}, *slot;
	int64_t rto_us = 1000000;
	uint32_t next = 0;

	while (now_us() < end_us) {
		uint64_t wake_us = end_us, now = now_us();

		take_acks(fd, window, &rto_us);
		for (; due_us <= now && !window[next % WINDOW].tries; due_us += gap_us) {
			window[next % WINDOW] = (struct pending) { next, 1, now };
			request->number = next++;
			send(fd, request, sizeof(*request), 0);
			count(0);
		}
		for (slot = window; slot < window + WINDOW; slot++) {
			uint64_t wait_us;

			if (!slot->tries)
				continue;
			wait_us = MIN(rto_us << MIN(slot->tries - 1, 8), RTO_MAX_US);
			if (slot->sent_us + wait_us <= now) {
				slot->tries++;
				slot->sent_us = now;
				request->number = slot->number;
				send(fd, request, sizeof(*request), 0);
				count(1);
			}
			wake_us = MIN(wake_us, slot->sent_us + wait_us);
		}
		await(fd, POLLIN, window[next % WINDOW].tries ? wake_us : MIN(wake_us, due_us));
	}
}

static void offer(const union rdg_address *to, unsigned int sender, double rate)
{
	int fd = must(udp ? socket(AF_INET, SOCK_DGRAM, 0) : rdg_socket(NULL, 0), "socket");
	struct request request = { .sender = sender };
	uint64_t gap_us = SENDERS * 1e6 / rate;

	must(connect(fd, &to->sa, sizeof(to->in)), "connect");
	/* Leave nothing behind for the next run. */
	must(setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 }, sizeof(struct linger)),
	     "SO_LINGER");
	start_us = now_us();
	end_us += start_us;
	(udp ? send_udp : send_rdg)(fd, &request, gap_us, start_us + gap_us * sender / SENDERS);
}

int main(int argc, char **argv)
{
	bool sending = argc == 6;

	if (argc != 5 && !sending)
		errx(2, "{rdg|udp} {receive|send} ADDRESS SECONDS [RATE]");
	udp = !strcmp(argv[1], "udp");
	end_us = WARM_US + strtod(argv[4], NULL) * 1e6;

	for (int i = 0; i < (sending ? SENDERS : RECEIVERS); i++) {
		union rdg_address address = address_of(argv[3], PORT + i % RECEIVERS);
		int fd = sending ? -1 : bound_socket(udp ? AF_INET : rdg_family(), &address);

		if (must(fork(), "fork")) {
			close(fd);
			continue;
		}
		if (sending)
			offer(&address, i, strtod(argv[5], NULL));
		else
			receive(fd);
		printf("%lu %lu\n", counts[0], counts[1]);
		return 0;
	}
	if (!sending)
		dprintf(STDOUT_FILENO, "ready\n");
	while (wait(NULL) > 0)
		;
	return 0;
}
