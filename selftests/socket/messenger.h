/* SPDX-License-Identifier: GPL-2.0 */
/* Messengers for the tests. All those of a process run from one loop. */
#ifndef MESSENGER_H
#define MESSENGER_H

#include <sys/resource.h>

#include <rdg.h>

#include "helpers.h"

#define NODES	40
#define HELD	64

struct node {
	struct rdg_messenger	*m;
	union rdg_address	address;
	bool			stopped;
	int			runs, cancels, nr_held;
	struct rdg_request	*held[HELD];
};

struct call {
	struct rdg_call		*handle;
	int			ends;
	struct rdg_result	result;
};

static struct node nodes[NODES];
static int nr_nodes;

static inline void echo(void *arg, struct rdg_request *request)
{
	((struct node *)arg)->runs++;
	ASSERT_OK(rdg_reply(request, 0, request->data, request->len));
}

static inline void hold(void *arg, struct rdg_request *request)
{
	struct node *node = arg;

	node->runs++;
	node->held[node->nr_held++] = request;
}

static inline void count_cancel(void *arg, struct rdg_request *request)
{
	((struct node *)arg)->cancels++;
}

static inline void count_release(void *arg)
{
	++*(int *)arg;
}

static inline struct node *open_at(int port, struct rdg_messenger_options options)
{
	struct node *node = &nodes[nr_nodes++];

	options.arg = node;
	options.cancelled = count_cancel;
	ASSERT_OK(rdg_address_make(&node->address, "127.0.0.1", port));
	node->m = rdg_messenger_open(&node->address, &options);
	ASSERT_TRUE(node->m);
	ASSERT_OK(rdg_local_address(rdg_messenger_socket(node->m), &node->address));
	return node;
}

#define OPEN(...)	open_at(0, (struct rdg_messenger_options) { __VA_ARGS__ })

static inline void close_node(struct node *node)
{
	rdg_messenger_close(node->m);
	node->stopped = true;
}

/* Only a messenger whose descriptor is readable runs, as in any event loop. */
static inline void run_nodes(void)
{
	struct pollfd polls[NODES];

	for (int i = 0; i < nr_nodes; i++)
		polls[i] = (struct pollfd) {
			nodes[i].stopped ? -1 : rdg_messenger_fd(nodes[i].m), POLLIN, 0
		};
	poll(polls, nr_nodes, 10);
	for (int i = 0; i < nr_nodes; i++)
		if (polls[i].revents)
			ASSERT_LE(0, rdg_messenger_run(nodes[i].m, 0));
}

/* The test's alarm ends a wait that is in vain. */
#define RUN_UNTIL(condition)	do { run_nodes(); } while (!(condition))

static inline struct rdg_messenger_stats stats_of(const struct node *node)
{
	struct rdg_messenger_stats stats;

	rdg_messenger_get_stats(node->m, &stats);
	return stats;
}

static inline void call_done(void *arg, const struct rdg_result *result)
{
	struct call *call = arg;

	ASSERT_EQ(0, call->ends);
	call->ends++;
	call->result = *result;
}

static inline void start_call(struct call *call, struct node *from, const union rdg_address *to,
			      struct rdg_call_args args)
{
	args.done = call_done;
	args.arg = call;
	*call = (struct call) { .handle = rdg_call_start(from->m, to, &args) };
	ASSERT_TRUE(call->handle);
}

#define START(call, from, to, ...) \
	start_call(call, from, &(to)->address, (struct rdg_call_args) { __VA_ARGS__ })

static inline bool ends_as(struct call *call, enum rdg_outcome outcome, int error)
{
	while (!call->ends)
		run_nodes();
	if (call->result.outcome == outcome && call->result.error == error)
		return true;
	TH_LOG("outcome %u, error %d", call->result.outcome, call->result.error);
	return false;
}

static inline bool is_echoed(struct call *call, const void *data, size_t len)
{
	bool right = ends_as(call, RDG_REPLIED, 0) && call->result.len == len &&
		     !memcmp(call->result.reply, data, len);

	free(call->result.reply);
	return right;
}

static inline bool echoes(struct node *from, struct node *to, const void *data, size_t len)
{
	struct call call;

	START(&call, from, to, .data = data, .len = len);
	return is_echoed(&call, data, len);
}

/* No two pieces of it are alike. */
static inline void *large_payload(size_t len)
{
	__u64 *words = malloc(len + 8);

	for (size_t i = 0; i <= len / 8; i++)
		words[i] = i;
	return words;
}

static inline void become_user(rlim_t memlock)
{
	ASSERT_OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit) { memlock, memlock }));
	ASSERT_OK(setuid(1000));
}

#endif /* MESSENGER_H */
