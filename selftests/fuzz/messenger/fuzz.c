// SPDX-License-Identifier: GPL-2.0
/*
 * Two messengers with small limits call each other, and a stranger sends them whatever it likes.
 * The input chooses each step: calls, replies, deliveries, delays, faults and restarts.
 *
 * Afterwards the network works again. Every call must then have ended once, and its outcome must
 * be true. A call that met no fault must have been answered, whatever the stranger did.
 */

#include <stdio.h>

#include "messenger/wire.h"
#include "sim.h"

#define STRANGER	2
#define CALLS		96
#define OVERHEARD	4
#define LARGEST		200000

enum conduct { ECHO, COPY, FAIL, HOLD, CALL_BACK, CONDUCTS };

struct call {
	struct rdg_call		*handle;
	int			from, to;
	enum conduct		conduct;
	uint32_t		flags, depth, len, reply_len;
	char			*data, *reply;
	bool			may_fail;
	int			ends, runs;
	struct rdg_result	result;
	struct rdg_request	*held;
	struct call		*parent;
};

static struct rdg_messenger *messengers[STRANGER];
static struct call calls[CALLS];
static int nr_calls;
static bool faulted;
static char pattern[LARGEST + CALLS];
/* The last ids that the stranger has been sent, so that it can answer. */
static uint64_t overheard[OVERHEARD];

static const uint8_t *input, *input_end;

static unsigned int choose(unsigned int count)
{
	return input < input_end ? *input++ % count : 0;
}

static uint32_t choose_size(void)
{
	static const uint32_t sizes[] = {
		0, 1, 100, 5000, RDG_MAX_INLINE, RDG_MAX_INLINE + 1, LARGEST
	};

	return sizes[choose(sizeof(sizes) / sizeof(*sizes))];
}

static const char *bytes_of(const struct call *call)
{
	return pattern + (call - calls);
}

static void answer(struct call *call)
{
	struct rdg_request *request = call->held;
	char *reply;

	call->held = NULL;
	if (!request)
		return;
	if (call->conduct == ECHO) {
		assert(!rdg_reply(request, 0, request->data, request->len));
	} else if (call->conduct == COPY) {
		assert(!rdg_reply(request, 0, bytes_of(call), call->reply_len));
	} else {
		reply = memcpy(malloc(call->reply_len), bytes_of(call), call->reply_len);
		assert(!rdg_reply_in_place(request, call->conduct == FAIL, reply, call->reply_len,
					   free, reply));
	}
}

static void check_reply(const struct call *call, const struct rdg_result *result)
{
	bool one_way = call->flags & RDG_CALL_ONE_WAY;

	assert(result->len == (one_way ? 0 : call->conduct == ECHO ? call->len : call->reply_len));
	assert(!result->len || !memcmp(result->reply, bytes_of(call), result->len));
	assert(result->error == (!one_way && call->conduct == FAIL));
}

static void done(void *arg, const struct rdg_result *result)
{
	struct call *call = arg;

	assert(!call->ends++);
	call->result = *result;
	if (result->outcome > RDG_HANDLER_FAILED)
		assert(result->error && !result->reply);
	else if (call->to != STRANGER)
		check_reply(call, result);
	/* The sanitizer will object if anything uses these again. */
	free(call->data);
	free(call->reply ?: result->reply);
	if (call->parent)
		answer(call->parent);
}

static bool start_call(int from, int to, struct call *parent)
{
	const union rdg_address address = sim_address(to);
	struct call *call = &calls[nr_calls];
	struct rdg_call_args args = {
		.header = &call, .header_len = sizeof(call), .done = done, .arg = call,
	};

	if (nr_calls == CALLS)
		return false;
	nr_calls++;
	*call = (struct call) { .from = from, .to = to, .parent = parent };
	call->conduct = choose(CONDUCTS);
	call->len = choose_size();
	call->reply_len = choose_size();
	call->flags = choose(4) == 3 ? RDG_CALL_ONE_WAY : 0;
	call->depth = parent ? parent->depth + 1 : 0;
	call->data = memcpy(malloc(call->len), bytes_of(call), call->len);
	args.data = call->data;
	args.len = call->len;
	args.flags = call->flags;
	args.depth = call->depth;
	if (choose(2)) {
		args.reply_size = LARGEST;
		call->reply = malloc(args.reply_size);
		args.reply = call->reply;
	}
	args.timeout_ms = choose(8) == 7 ? 1 + choose(256) * 20 : 0;
	call->may_fail = args.timeout_ms || to == STRANGER;
	call->handle = rdg_call_start(messengers[from], &address, &args);
	assert(call->handle);
	return true;
}

static void check_order(const struct call *message)
{
	for (const struct call *call = message + 1; call < calls + nr_calls; call++)
		assert(!call->runs || call->from != message->from || call->to != message->to ||
		       call->depth != message->depth || !(call->flags & RDG_CALL_ONE_WAY));
}

static void handle(void *arg, struct rdg_request *request)
{
	const union rdg_address stranger = sim_address(STRANGER);
	struct call *call;

	if (!rdg_address_compare(&request->from, &stranger)) {
		assert(!rdg_reply(request, 0, pattern, choose_size()));
		return;
	}
	call = *(struct call * const *)request->header;
	assert(!call->runs++);
	assert(request->len == call->len && request->flags == call->flags);
	assert(!call->len || !memcmp(request->data, bytes_of(call), call->len));
	if (call->flags & RDG_CALL_ONE_WAY)
		check_order(call);
	call->held = request;
	request->user = call;
	if (call->conduct == HOLD || (call->conduct == CALL_BACK && call->depth < RDG_MAX_DEPTH &&
				      start_call(call->to, call->from, call)))
		return;
	answer(call);
}

static void cancelled(void *arg, struct rdg_request *request)
{
	struct call *call = request->user;

	assert(call->held == request && (call->may_fail || faulted));
	if (choose(2))
		answer(call);
}

static void open_messenger(int socket)
{
	const struct rdg_messenger_options options = {
		.handler = handle, .cancelled = cancelled, .client_calls = 3,
		.client_bytes = 100000, .total_bytes = 150000, .pin_bytes = 256 << 10,
	};
	const union rdg_address address = sim_address(socket);

	messengers[socket] = rdg_messenger_open(&address, &options);
	assert(messengers[socket]);
}

static void close_messenger(int socket)
{
	rdg_messenger_close(messengers[socket]);
	for (struct call *call = calls; call < calls + nr_calls; call++) {
		assert(call->from != socket || call->ends);
		if (call->to == socket)
			call->held = NULL;
	}
}

/* A messenger runs only if its descriptor says so, so that a lost wake-up shows as a hang. */
static bool run(int socket)
{
	static char bytes[RDG_WIRE_MAX];
	struct rdg_record rec;
	struct rdg_event event;

	if (!sim_is_ready(socket))
		return false;
	if (socket != STRANGER)
		return rdg_messenger_run(messengers[socket], 0) > 0;
	if (rdg_receive(socket, &event, bytes, sizeof(bytes), 0))
		return !rdg_receive(socket, &event, NULL, 0, MSG_ERRQUEUE);
	assert(rdg_record_parse(&rec, bytes, event.datagram.len) > 0);
	memmove(overheard + 1, overheard, sizeof(overheard) - sizeof(*overheard));
	overheard[0] = rec.id;
	return true;
}

/* Returns whether anything happened. */
static bool run_all_once(void)
{
	bool busy = false;

	for (int from = 0; from < SOCKETS; from++) {
		for (int to = 0; to < SOCKETS; to++)
			while (sim_deliver(from, to))
				busy = true;
		busy |= run(from);
	}
	return busy;
}

/* It begins with records that are well formed, so that the fuzzer gets past the parser. */
static void send_as_stranger(int to)
{
	const union rdg_address address = sim_address(to);
	struct rdg_batch batch;

	rdg_batch_init(&batch);
	for (int count = choose(4); count--;) {
		struct rdg_record rec = { .header = pattern, .data = pattern };

		rec.type = choose(RDG_REC_LOST + 2);
		rec.flags = choose(2);
		rec.depth = choose(RDG_MAX_DEPTH + 2);
		rec.status = choose(10);
		rec.id = choose(2) ? overheard[choose(OVERHEARD)] : choose(4);
		rec.length = choose_size();
		rec.cookie = rec.length > RDG_MAX_INLINE ? 1 + choose(256) : 0;
		rdg_batch_add(&batch, &rec);
	}
	for (int count = choose(4); count--;) {
		size_t at = choose(256);

		if (at < batch.vectors->iov_len)
			batch.bytes[at] = choose(256);
	}
	if (choose(4) == 3) {
		size_t len = choose(256);

		batch.vectors[1] = (struct iovec) {
			(void *)input, MIN(len, (size_t)(input_end - input))
		};
		input += batch.vectors[1].iov_len;
	}
	rdg_sendv(STRANGER, &address, batch.vectors, batch.vectors[1].iov_len ? 2 : 1,
		  &(struct rdg_send_options) {});
}

static void cause_fault(int socket, int other)
{
	faulted |= other != STRANGER;
	if (choose(2)) {
		sim_lose(socket, other);
	} else if (other == STRANGER) {
		sim_close(other);
		sim_open(other);
	} else {
		close_messenger(other);
		for (int count = choose(3); count--;)
			sim_deliver(socket, other);
		open_messenger(other);
	}
}

static void step(void)
{
	int kind = choose(16), socket = choose(STRANGER), other = choose(SOCKETS);
	struct call *call = &calls[choose(MAX(nr_calls, 1))];

	if (kind < 4) {
		start_call(socket, other, NULL);
	} else if (kind < 7) {
		run_all_once();
	} else if (kind == 7) {
		run(other);
	} else if (kind == 8) {
		sim_deliver(choose(SOCKETS), other);
	} else if (kind == 9) {
		sim_pass_time(choose(256) * 10001);
	} else if (kind == 10 && nr_calls && call->conduct == HOLD) {
		answer(call);
	} else if (kind == 11 && nr_calls && !call->ends) {
		call->may_fail = true;
		rdg_call_cancel(call->handle);
	} else if (kind == 12) {
		send_as_stranger(socket);
	} else if (kind == 13) {
		sim_congest(socket, other, choose(2));
	} else if (kind == 14 && other) {
		sim_fill(socket, other == 1);
	} else if (kind == 14) {
		sim_starve(socket);
	} else if (kind == 15) {
		cause_fault(socket, other);
	}
}

static bool is_idle(void)
{
	struct rdg_messenger_stats stats;

	for (int socket = 0; socket < STRANGER; socket++) {
		rdg_messenger_get_stats(messengers[socket], &stats);
		if (stats.calls || stats.requests || stats.clients)
			return false;
		assert(!stats.held_bytes && !stats.pinned_bytes);
	}
	return true;
}

static void let_everything_end(void)
{
	int rounds = 0;

	sim_close(STRANGER);
	for (int socket = 0; socket < STRANGER; socket++) {
		sim_fill(socket, false);
		for (int to = 0; to < SOCKETS; to++)
			sim_congest(socket, to, false);
	}
	do {
		assert(rounds++ < 4 * CALLS);
		while (run_all_once())
			;
		for (struct call *call = calls; call < calls + nr_calls; call++)
			if (call->conduct == HOLD)
				answer(call);
		while (run_all_once())
			;
		sim_pass_time(1000000);
	} while (!is_idle());
}

int fuzz_one(const uint8_t *data, size_t size) __asm__("LLVMFuzzerTestOneInput");

int fuzz_one(const uint8_t *data, size_t size)
{
	if (!pattern[1])
		for (size_t i = 0; i < sizeof(pattern); i++)
			pattern[i] = i % 251;
	input = data;
	input_end = data + size;
	nr_calls = 0;
	faulted = false;
	memset(overheard, 0, sizeof(overheard));
	sim_reset();
	sim_open(STRANGER);
	open_messenger(0);
	open_messenger(1);

	while (input < input_end)
		step();
	let_everything_end();
	for (const struct call *call = calls; call < calls + nr_calls; call++) {
		bool answered = call->result.outcome <= RDG_HANDLER_FAILED;

		assert(call->ends == 1 && (answered || call->may_fail || faulted));
		assert(call->result.outcome != RDG_NOT_RUN || !call->runs);
		assert(!answered || call->runs || call->to == STRANGER);
	}
	close_messenger(0);
	close_messenger(1);
	return 0;
}
