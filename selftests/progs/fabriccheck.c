// SPDX-License-Identifier: GPL-2.0
/*
 * What MPI does not show of the libfabric provider, between two nodes.
 *
 *   fabriccheck target LOCAL		gives out the key of a region, and checks what is written
 *   fabriccheck rma LOCAL REMOTE SEED	checks the order of operations, and prints "round N"
 *   fabriccheck wait LOCAL REMOTE	prints "ready", reads a line, and posts operations that
 *					need the target. It prints their errors, and meanwhile
 *					talks to another endpoint of its own node
 */

#include <stdio.h>

#include <arpa/inet.h>

#include "station.h"

#define CAPS		(FI_TAGGED | FI_RMA | FI_DIRECTED_RECV | FI_SOURCE | FI_SOURCE_ERR)
#define PORT		"6400"
#define WORDS		(1 << 19)

enum { TAG_KEY, TAG_CHECK, TAG_UNHEARD };

static unsigned int memory[3][WORDS];
static struct station self;

static void start(struct station *s, const char *host, const char *port)
{
	open_station(s, find_info("rdg", CAPS, host, port), FI_CQ_FORMAT_TAGGED, FI_WAIT_UNSPEC, 0);
	ok(fi_enable(s->ep), "fi_enable");
}

/* A stranger is no failure, and joins the address vector. */
static struct fi_cq_err_entry next(struct station *s, fi_addr_t *source)
{
	struct fi_cq_err_entry entry;

	while (!take_entry(s, &entry, source))
		fi_cq_sread(s->cq, NULL, 0, NULL, -1);
	if (entry.err == FI_EADDRNOTAVAIL) {
		*source = insert(s, entry.err_data);
		entry.err = 0;
	}
	return entry;
}

static void complete(struct station *s, int count)
{
	fi_addr_t source;

	while (count--)
		ok(-next(s, &source).err, "an operation");
}

static void check(const unsigned int *words, size_t count, unsigned int value, const char *what)
{
	for (size_t i = 0; i < count; i++)
		if (words[i] != value + i)
			errx(1, "%s: word %zu of %zu is wrong", what, i, count);
}

static void target(void)
{
	struct fi_cq_err_entry entry;
	unsigned int request[2];
	struct fid_mr *mr;
	fi_addr_t source;
	uint64_t key;

	ok(fi_mr_reg(self.domain, memory[0], sizeof(memory[0]), FI_REMOTE_READ | FI_REMOTE_WRITE, 0,
		     0, 0, &mr, NULL), "fi_mr_reg");
	key = fi_mr_key(mr);
	puts("ready");
	for (;;) {
		ok(fi_trecv(self.ep, request, sizeof(request), NULL, FI_ADDR_UNSPEC, 0, TAG_CHECK,
			    NULL), "fi_trecv");
		entry = next(&self, &source);
		ok(-entry.err, "a receive");
		if (entry.tag == TAG_CHECK)
			check(memory[0], request[0], request[1], "a send after a write");
		ok(fi_tsend(self.ep, &key, sizeof(key), NULL, source, entry.tag, NULL), "fi_tsend");
		complete(&self, 1);
	}
}

/* It gives two completions. The answer is always the key. */
static void call(int tag, const unsigned int request[2], uint64_t *key)
{
	ok(fi_trecv(self.ep, key, sizeof(*key), NULL, 0, tag, 0, NULL), "fi_trecv");
	ok(fi_tsend(self.ep, request, request ? 8 : 0, NULL, 0, tag, NULL), "fi_tsend");
}

/* Nothing here waits for anything before it, so only the provider keeps the order. */
static void rma(uint64_t key)
{
	for (int round = 1;; round++) {
		size_t count = (random() % WORDS >> random() % 19) + 1, len = count * sizeof(int);
		const unsigned int request[] = { count, random() };
		/* A short read takes another way through the kernel than a long write. */
		size_t tail = round % 2 ? count : 1, skip = count - tail;

		for (size_t i = 0; i < count; i++) {
			memory[0][i] = round;
			memory[1][i] = request[1] + i;
		}
		ok(fi_write(self.ep, memory[0], len, NULL, 0, 0, key, NULL), "fi_write");
		ok(fi_write(self.ep, memory[1], len, NULL, 0, 0, key, NULL), "fi_write");
		ok(fi_read(self.ep, memory[2], tail * sizeof(int), NULL, 0, skip * sizeof(int), key,
			   NULL), "fi_read");
		call(TAG_CHECK, request, &key);
		complete(&self, 5);
		check(memory[2], tail, request[1] + skip, "a read after a write");
		printf("round %d\n", round);
	}
}

static void wait_in_vain(uint64_t key, const char *host)
{
	struct sockaddr_in6 name;
	struct station other;
	fi_addr_t neighbour, source;
	int failed = 0, talks = 0;

	start(&other, host, NULL);
	ok(fi_getname(&other.ep->fid, &name, &(size_t) { sizeof(name) }), "fi_getname");
	neighbour = insert(&self, &name);
	ok(fi_tsend(self.ep, memory[0], sizeof(memory[0]), NULL, 0, TAG_UNHEARD, "offer"),
	   "fi_tsend");
	puts("ready");
	getchar();
	ok(fi_trecv(self.ep, memory[1], 1, NULL, 0, TAG_UNHEARD, 0, "receive"), "fi_trecv");
	ok(fi_read(self.ep, memory[2], sizeof(memory[2]), NULL, 0, 0, key, "read"), "fi_read");
	ok(fi_tsendmsg(self.ep, &(struct fi_msg_tagged) { .tag = TAG_UNHEARD, .context = "send" },
		       FI_TRANSMIT_COMPLETE), "fi_tsendmsg");
	for (; failed < 4; talks++) {
		struct fi_cq_err_entry entry;

		ok(fi_trecv(other.ep, memory[1], sizeof(memory[1]), NULL, FI_ADDR_UNSPEC, 0, 0,
			    NULL), "fi_trecv");
		ok(fi_tsend(self.ep, memory[0], 100000, NULL, neighbour, 0, NULL), "fi_tsend");
		complete(&other, 1);
		for (; (entry = next(&self, &source)).op_context; failed++)
			printf("%s: %s\n", (char *)entry.op_context, fi_strerror(entry.err));
		ok(-entry.err, "a send to the neighbour");
	}
	printf("talks %d\n", talks);
}

int main(int argc, char **argv)
{
	uint64_t key;

	if (argc < 3)
		errx(2, "the top of fabriccheck.c has the usage");
	setlinebuf(stdout);
	start(&self, argv[2], argc == 3 ? PORT : NULL);
	if (argc == 3)
		target();
	if (fi_av_insertsvc(self.av, argv[3], PORT, NULL, 0, NULL) != 1)
		errx(1, "fi_av_insertsvc failed");
	call(TAG_KEY, NULL, &key);
	complete(&self, 2);
	if (argc == 5) {
		srandom(strtoul(argv[4], NULL, 10));
		rma(key);
	}
	wait_in_vain(key, argv[2]);
}
