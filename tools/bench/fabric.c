// SPDX-License-Identifier: GPL-2.0
/*
 * Tagged messages over any provider of libfabric, with blocking waits.
 *
 *   fabric serve PROVIDER LOCAL REMOTE
 *   fabric ask PROVIDER LOCAL REMOTE	reads lines "rtt|send|inject SIZE SECONDS", and prints
 *					for each the round trips or messages in a second
 *   fabric ranks PROVIDER LOCAL REMOTE COUNT
 *
 * The last starts so many processes, as does the other node. It prints the seconds until all have
 * an endpoint, waits for a line, and prints those until each has had a message from every other.
 */

#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>

#include "../../selftests/progs/station.h"
#include "bench.h"

#define PORT		6300
#define WINDOW		64
#define LARGEST		(16 << 20)
/* The tag of END also has the number of messages that came before it. */
#define TAG_PING	1
#define TAG_DATA	2
#define TAG_END		3
#define TAG_BITS	2

static const char *provider;
static struct station self;
static char buffer[LARGEST];
static uint64_t sending, answers;

static void open_endpoint(const char *host, int port)
{
	struct fi_info *info = find_info(provider, FI_TAGGED, host, NULL);

	((struct sockaddr_in *)info->src_addr)->sin_port = htons(port);
	open_station(&self, info, FI_CQ_FORMAT_TAGGED, FI_WAIT_UNSPEC, 0);
	ok(fi_enable(self.ep), "fi_enable");
}

static void add_peer(const char *host, int port)
{
	union rdg_address address = address_of(host, port);

	insert(&self, &address);
}

static void post_receive(void)
{
	ok(fi_trecv(self.ep, buffer, LARGEST, NULL, FI_ADDR_UNSPEC, 0, ~0ULL, NULL), "fi_trecv");
}

/* Returns how many of @entries are receives. Each of those is posted again. */
static int complete(struct fi_cq_tagged_entry entries[WINDOW], int timeout_ms)
{
	long count = fi_cq_sread(self.cq, entries, WINDOW, NULL, timeout_ms);
	struct fi_cq_err_entry error = {};
	int receives = 0;

	if (count == -FI_EAVAIL && fi_cq_readerr(self.cq, &error, 0) == 1)
		ok(-error.err, "an operation");
	for (int i = 0; count != -FI_EAGAIN && i < ok(count, "fi_cq_sread"); i++) {
		if (entries[i].flags & FI_RECV) {
			entries[receives++] = entries[i];
			post_receive();
		} else {
			sending--;
		}
	}
	return receives;
}

static void count_answers(int timeout_ms)
{
	struct fi_cq_tagged_entry entries[WINDOW];

	answers += complete(entries, timeout_ms);
}

/* No completion tells of room, so a refused send is tried again after a millisecond. */
static void transmit(fi_addr_t to, size_t len, uint64_t tag, bool inject)
{
	long err;

	while ((err = inject ? fi_tinject(self.ep, buffer, len, to, tag) :
			       fi_tsend(self.ep, buffer, len, NULL, to, tag, NULL)) == -FI_EAGAIN)
		count_answers(1);
	ok(err, "a send");
	sending += !inject;
}

static void serve(void)
{
	struct fi_cq_tagged_entry entries[WINDOW];
	uint64_t got = 0, end = 0;

	for (;;) {
		int count = complete(entries, -1);

		for (int i = 0; i < count; i++) {
			if (entries[i].tag == TAG_PING)
				transmit(0, entries[i].len, TAG_PING, true);
			else if (entries[i].tag == TAG_DATA)
				got++;
			else
				end = entries[i].tag;
		}
		if (end && got == end >> TAG_BITS) {
			transmit(0, 0, TAG_END, true);
			got = 0;
			end = 0;
		}
	}
}

static void exchange(size_t len, uint64_t tag)
{
	answers = 0;
	transmit(0, len, tag, true);
	while (!answers)
		count_answers(-1);
}

static double measure(const char *work, size_t len, double seconds)
{
	/* Under emulation, reading the clock costs as much as a small send. */
	const uint64_t stride = MAX(4096 / len, 1), window = MIN(WINDOW, MAX(LARGEST / 2 / len, 2));
	bool rtt = !strcmp(work, "rtt"), inject = !strcmp(work, "inject");
	uint64_t start = now_us(), count;

	for (count = 0; count % stride || now_us() - start < seconds * 1e6; count++) {
		while (sending >= window)
			count_answers(-1);
		if (rtt)
			exchange(len, TAG_PING);
		else
			transmit(0, len, TAG_DATA, inject);
	}
	if (!rtt)
		exchange(0, count << TAG_BITS | TAG_END);
	return count * 1e6 / (now_us() - start);
}

static void ask(void)
{
	double seconds;
	char work[16];
	size_t len;

	exchange(1, TAG_PING);
	while (scanf("%15s %zu %lf", work, &len, &seconds) == 3 && len && len <= LARGEST)
		printf("%f\n", measure(work, len, seconds));
}

/* It writes a byte to @report after each of its two steps, and reads one from @go between them. */
static void run_rank(char **hosts, int rank, int count, int report, int go)
{
	char byte;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	open_endpoint(hosts[0], PORT + 1 + rank);
	for (int i = 0; i < 2 * count; i++) {
		if (i != rank)
			add_peer(hosts[i / count], PORT + 1 + i % count);
		post_receive();
	}
	must(write(report, "", 1), "write");
	must(read(go, &byte, 1), "read");
	for (int i = 0; i < 2 * count - 1; i++)
		transmit((rank + i) % (2 * count - 1), 64, TAG_DATA, false);
	while (sending || answers < 2ULL * count - 1)
		count_answers(-1);
	must(write(report, "", 1), "write");
	/* Others may still need this one to accept their connections. */
	for (;;)
		count_answers(-1);
}

static void print_time_of_step(uint64_t start, int report, int count)
{
	char byte;

	while (count--)
		must(read(report, &byte, 1), "read");
	printf("%f\n", (now_us() - start) / 1e6);
}

static void run_ranks(char **hosts, int count)
{
	uint64_t start = now_us();
	int report[2], go[2];

	must(pipe(report), "pipe");
	must(pipe(go), "pipe");
	for (int rank = 0; rank < count; rank++)
		if (!must(fork(), "fork"))
			run_rank(hosts, rank, count, report[1], go[0]);
	print_time_of_step(start, report[0], count);
	getchar();
	start = now_us();
	must(write(go[1], buffer, count), "write");
	print_time_of_step(start, report[0], count);
	pause();
}

int main(int argc, char **argv)
{
	if (argc < 5 || argc != 5 + !strcmp(argv[1], "ranks"))
		errx(2, "the top of fabric.c has the usage");
	setlinebuf(stdout);
	provider = argv[2];
	if (argc == 6)
		run_ranks(argv + 3, atoi(argv[5]));

	/* Bare rdg's programs have touched their memory too. */
	memset(buffer, 1, LARGEST);
	open_endpoint(argv[3], PORT);
	add_peer(argv[4], PORT);
	for (int i = 0; i < WINDOW; i++)
		post_receive();
	puts("ready");
	if (!strcmp(argv[1], "serve"))
		serve();
	ask();
}
