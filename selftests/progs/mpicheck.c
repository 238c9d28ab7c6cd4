// SPDX-License-Identifier: GPL-2.0
/*
 * An ordinary MPI program that checks all that it receives.
 *
 *   mpicheck rounds SEED	prints "round N" until /tmp/mpi/stop exists, and then "ok"
 *   mpicheck largest		rank 0 sends 1 GiB to the last rank
 */

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <mpi.h>

#define WORLD		MPI_COMM_WORLD
#define RANKS_MAX	64
#define BURST		6
#define WORDS_MAX	65536
#define TAG_OTHER	100

#define check(condition)	check_at(condition, __LINE__)

static int rank, size;
static unsigned int seed;

static void check_at(int condition, int line)
{
	if (!condition)
		errx(1, "rank %d: the check in line %d has failed", rank, line);
}

/* Every rank can work out what any other sends in this round. */
static unsigned int mix(int from, int to, int number)
{
	unsigned int x = (seed + from * 7919 + to * 104729 + number) * 2654435761U;

	return (x ^ x >> 15) * 2246822519U;
}

/* Lengths are spread over every power of two, from nothing to 256 KiB. */
static int words_of(int from, int to, int number)
{
	unsigned int x = mix(from, to, number);

	return (x >> 16) >> (x >> 8 & 0xff) % 17;
}

static void fill(unsigned int *words, size_t count, unsigned int first)
{
	for (size_t i = 0; i < count; i++)
		words[i] = first + i;
}

static int holds(const unsigned int *words, size_t count, unsigned int first)
{
	for (size_t i = 0; i < count; i++)
		if (words[i] != (unsigned int)(first + i))
			return 0;
	return 1;
}

static MPI_Status receive_any(unsigned int *words, int way)
{
	MPI_Message message;
	MPI_Status status;
	int found = 0;

	if (way == 0) {
		MPI_Recv(words, WORDS_MAX, MPI_UNSIGNED, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD,
			 &status);
	} else if (way == 1) {
		while (!found)
			MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, &status);
		MPI_Get_count(&status, MPI_UNSIGNED, &found);
		MPI_Recv(words, found, MPI_UNSIGNED, status.MPI_SOURCE, status.MPI_TAG, WORLD,
			 &status);
	} else {
		MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &message, &status);
		MPI_Mrecv(words, WORDS_MAX, MPI_UNSIGNED, &message, &status);
	}
	return status;
}

/*
 * Each rank sends a burst to every rank, and takes its own with wildcards, in order. Over any
 * provider, Open MPI 4.1 never acknowledges a synchronous send that MPI_Mrecv() takes.
 */
static void wildcards(int synchronous)
{
	static unsigned int words[WORDS_MAX], *sent[RANKS_MAX * BURST];
	MPI_Request requests[RANKS_MAX * BURST];
	int next[RANKS_MAX] = {};

	for (int i = 0; i < size * BURST; i++) {
		int to = i / BURST, number = i % BURST, count = words_of(rank, to, number);

		sent[i] = realloc(sent[i], sizeof(*words) * (count + 1));
		fill(sent[i], count, mix(rank, to, number));
		if (synchronous && number == 1)
			MPI_Issend(sent[i], count, MPI_UNSIGNED, to, number, WORLD, &requests[i]);
		else
			MPI_Isend(sent[i], count, MPI_UNSIGNED, to, number, WORLD, &requests[i]);
	}
	for (int i = 0; i < size * BURST; i++) {
		MPI_Status status = receive_any(words, i % (synchronous ? 2 : 3));
		int from = status.MPI_SOURCE, number = next[from]++, count;

		MPI_Get_count(&status, MPI_UNSIGNED, &count);
		check(status.MPI_TAG == number && count == words_of(from, rank, number));
		check(holds(words, count, mix(from, rank, number)));
	}
	MPI_Waitall(size * BURST, requests, MPI_STATUSES_IGNORE);
	MPI_Barrier(WORLD);
}

static void cancellation_and_truncation(void)
{
	int left = (rank + size - 1) % size, pair[2] = { rank, rank }, got = -1, result;
	MPI_Request request;
	MPI_Status status;

	MPI_Irecv(&got, 1, MPI_INT, left, TAG_OTHER + 1, WORLD, &request);
	MPI_Cancel(&request);
	MPI_Wait(&request, &status);
	MPI_Test_cancelled(&status, &result);
	check(result);

	MPI_Send(pair, 2, MPI_INT, (rank + 1) % size, TAG_OTHER, WORLD);
	MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
	MPI_Error_class(MPI_Recv(&got, 1, MPI_INT, left, TAG_OTHER, WORLD, &status), &result);
	MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
	check(result == MPI_ERR_TRUNCATE && got == left);
}

static void collectives(int root)
{
	static unsigned int out[WORDS_MAX], in[WORDS_MAX];
	int count = words_of(root, root, BURST), share = count / size, sum;

	fill(out, count, seed + rank);
	MPI_Allreduce(out, in, count, MPI_UNSIGNED, MPI_SUM, WORLD);
	for (int i = 0; i < count; i++)
		check(in[i] == size * (seed + i) + size * (size - 1) / 2);
	MPI_Alltoall(out, share, MPI_UNSIGNED, in, share, MPI_UNSIGNED, WORLD);
	for (int from = 0; from < size; from++)
		check(holds(in + from * share, share, seed + from + rank * share));
	MPI_Allgather(out, share, MPI_UNSIGNED, in, share, MPI_UNSIGNED, WORLD);
	for (int from = 0; from < size; from++)
		check(holds(in + from * share, share, seed + from));
	MPI_Bcast(out, count, MPI_UNSIGNED, root, WORLD);
	check(holds(out, count, seed + root));
	MPI_Scan(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD);
	check(sum == rank * (rank + 1) / 2);
}

static void rounds(void)
{
	for (int round = 1, stop = 0; !stop; round++, seed += 1000003) {
		wildcards(round % 2);
		cancellation_and_truncation();
		collectives(round % size);
		stop = !rank && !access("/tmp/mpi/stop", F_OK);
		MPI_Allreduce(MPI_IN_PLACE, &stop, 1, MPI_INT, MPI_LOR, WORLD);
		if (!rank)
			printf("round %d\n", round);
	}
}

static void largest(void)
{
	const int count = (1 << 30) / sizeof(unsigned int);
	unsigned int *words = malloc(1 << 30);

	if (!rank) {
		fill(words, count, 1);
		MPI_Send(words, count, MPI_UNSIGNED, size - 1, 0, WORLD);
	} else if (rank == size - 1) {
		MPI_Recv(words, count, MPI_UNSIGNED, 0, 0, WORLD, MPI_STATUS_IGNORE);
		check(holds(words, count, 1));
	}
	free(words);
}

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(WORLD, &rank);
	MPI_Comm_size(WORLD, &size);
	if (argc == 3 && !strcmp(argv[1], "rounds") && size <= RANKS_MAX) {
		seed = strtoul(argv[2], NULL, 10);
		rounds();
	} else if (argc == 2 && !strcmp(argv[1], "largest")) {
		largest();
	} else {
		errx(2, "the top of mpicheck.c has the usage");
	}
	MPI_Barrier(WORLD);
	if (!rank)
		puts("ok");
	MPI_Finalize();
}
