// SPDX-License-Identifier: MIT
/*
 * The messenger's callbacks, for the Python package.
 *
 * They cannot be written in Python: a signal's handler may raise an exception in any Python
 * code, and ctypes could only swallow that and leave the callback half done. So these append an
 * event to a queue, and the package takes it from there once the library has returned.
 */

#include <rdg.h>

/* These are in Python's stable ABI. Declaring them spares the build Python's headers. */
void *call_function(void *callable, const char *format, ...) __asm__("PyObject_CallFunction");
void *new_bytes(const char *source, ssize_t len) __asm__("PyBytes_FromStringAndSize");
char *memory_of(void *bytes) __asm__("PyBytes_AsString");
void hold(void *object) __asm__("Py_IncRef");
void let_go(void *object) __asm__("Py_DecRef");
void set_error(void *type, void *value, void *traceback) __asm__("PyErr_Restore");
void fatal_error(const char *message) __asm__("Py_FatalError");

enum { ARRIVED, CANCELLED, DONE, RELEASED };

/* Python keeps one for each call and each reply, until it has had that one's event. */
struct ticket {
	void			*post;	/* the queue's append() */
	unsigned long long	number;
	struct rdg_call		*call;	/* NULL once it has ended */
};

/* Only a want of memory for one tuple can make a post fail, and an event must not be lost. */
static void posted(void *result)
{
	if (!result)
		fatal_error("rdg: no memory for an event");
	let_go(result);
}

/* Payloads arrive straight in bytes objects. */
static void *alloc_payload(void *post, size_t len)
{
	void *bytes = new_bytes(NULL, len);

	if (bytes)
		return memory_of(bytes);
	/* The messenger fails that one call, so drop the MemoryError. */
	set_error(NULL, NULL, NULL);
	return NULL;
}

/* Returns a new reference to the object of @payload, or to an empty one. */
static void *bytes_of(char *payload)
{
	char *empty = new_bytes(NULL, 0), *bytes;

	if (!payload)
		return empty;
	bytes = payload - (memory_of(empty) - empty);
	let_go(empty);
	hold(bytes);
	return bytes;
}

static void free_payload(void *post, void *payload)
{
	void *bytes = bytes_of(payload);

	/* One reference is the payload's own. */
	let_go(bytes);
	let_go(bytes);
}

static void arrived(void *post, struct rdg_request *request)
{
	posted(call_function(post, "((ikN))", ARRIVED, (unsigned long)request,
			     bytes_of(request->data)));
}

static void cancelled(void *post, struct rdg_request *request)
{
	posted(call_function(post, "((ik))", CANCELLED, (unsigned long)request));
}

static void done(void *arg, const struct rdg_result *result)
{
	struct ticket *ticket = arg;

	ticket->call = NULL;
	posted(call_function(ticket->post, "((iKIiN))", DONE, ticket->number, result->outcome,
			     result->error, bytes_of(result->reply)));
	if (result->reply)
		free_payload(NULL, result->reply);
}

static void released(void *arg)
{
	struct ticket *ticket = arg;

	posted(call_function(ticket->post, "((iK))", RELEASED, ticket->number));
}

struct rdg_messenger *python_open(const union rdg_address *local,
				  struct rdg_messenger_options *options, void *post, int serving)
{
	options->handler = serving ? arrived : NULL;
	options->cancelled = cancelled;
	options->alloc = alloc_payload;
	options->free = free_payload;
	options->arg = post;
	return rdg_messenger_open(local, options);
}

int python_call(struct rdg_messenger *messenger, const union rdg_address *to,
		struct rdg_call_args *args, struct ticket *ticket)
{
	args->done = done;
	args->arg = ticket;
	ticket->call = rdg_call_start(messenger, to, args);
	return ticket->call ? 0 : -1;
}

void python_cancel(struct ticket *ticket)
{
	if (ticket->call)
		rdg_call_cancel(ticket->call);
}

void python_reply(struct rdg_request *request, int error, const void *data, size_t len,
		  struct ticket *ticket)
{
	rdg_reply_in_place(request, error, data, len, released, ticket);
}
