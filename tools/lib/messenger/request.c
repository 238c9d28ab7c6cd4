// SPDX-License-Identifier: MIT
/* One request at the server: its payload, its handler, and its answer. */

#include "internal.h"

static struct rdg_messenger *rdg_served_messenger(const struct rdg_served *served)
{
	return served->session->peer->m;
}

static bool rdg_served_is_message(const struct rdg_served *served)
{
	return served->request.flags & RDG_CALL_ONE_WAY;
}

/* Say how many bytes an admitted request holds now. */
static void rdg_served_charge(struct rdg_served *served, int calls, uint64_t bytes)
{
	int64_t change = bytes - served->charged;

	if (served->stage == RDG_STAGE_OVER)
		served->session->reply_bytes += change;
	served->charged = bytes;
	rdg_served_messenger(served)->stats.held_bytes += change;
	rdg_session_charge(served->session, served->request.depth, calls, change);
}

static int rdg_served_alloc_data(struct rdg_served *served)
{
	const struct rdg_messenger_options *opt = &rdg_served_messenger(served)->opt;

	served->request.data = opt->alloc(opt->arg, served->request.len);
	return served->request.data ? 0 : -ENOMEM;
}

static void rdg_served_free_data(struct rdg_served *served)
{
	const struct rdg_messenger_options *opt = &rdg_served_messenger(served)->opt;

	if (served->request.data)
		opt->free(opt->arg, served->request.data);
	served->request.data = NULL;
}

/* A small payload is in memory while its request waits. @sign is 1 or -1. */
static void rdg_served_count_waiting(struct rdg_served *served, int sign)
{
	struct rdg_messenger *m = rdg_served_messenger(served);
	int64_t bytes = served->cookie ? 0 : served->request.len;

	served->session->nr_waiting += sign;
	m->waiting_bytes += sign * (bytes + (int64_t)sizeof(*served));
	m->stats.held_bytes += sign * bytes;
}

void rdg_served_free(struct rdg_served *served)
{
	rdg_served_messenger(served)->stats.requests--;
	if (served->admitted)
		rdg_served_charge(served, -1, 0);
	rdg_served_free_data(served);
	rdg_list_remove(&served->node);
	free(served->copy);
	free(served);
}

static void rdg_served_release(struct rdg_task *task)
{
	struct rdg_served *served = rdg_container_of(task, struct rdg_served, task);
	void (*release)(void *arg) = served->release;
	void *arg = served->release_arg;

	rdg_served_free(served);
	release(arg);
}

/* Free @served if nothing refers to it any more. */
static void rdg_served_review(struct rdg_served *served)
{
	if (served->stage != RDG_STAGE_OVER || rdg_is_listed(&served->answer_node) ||
	    served->offer.cookie)
		return;
	if (served->release)
		rdg_task_queue(rdg_served_messenger(served), &served->task, rdg_served_release);
	else
		rdg_served_free(served);
}

static void rdg_served_offer_closed(struct rdg_offer *offer)
{
	rdg_served_review(rdg_container_of(offer, struct rdg_served, offer));
}

static void rdg_served_answer(struct rdg_served *served, struct rdg_record answer)
{
	if (served->forgotten)
		return;
	served->answer = answer;
	served->answer.id = served->id;
	rdg_list_add(&served->session->answers, &served->answer_node);
	rdg_peer_mark_due(served->session->peer);
}

static void rdg_served_enter(struct rdg_served *served, enum rdg_stage stage)
{
	struct rdg_session *session = served->session;
	unsigned int depth = served->request.depth;

	if (served->stage == RDG_STAGE_WAITING)
		rdg_served_count_waiting(served, -1);
	if (rdg_served_is_message(served) &&
	    (served->stage == RDG_STAGE_FETCHING || stage == RDG_STAGE_FETCHING)) {
		session->fetching_message[depth] = stage == RDG_STAGE_FETCHING;
		rdg_peer_mark_due(session->peer);
	}
	if (stage == RDG_STAGE_OVER)
		session->reply_bytes += served->charged;
	served->stage = stage;
	rdg_list_remove(&served->queue_node);
	if (stage == RDG_STAGE_READY)
		rdg_list_add(&session->peer->m->ready[depth], &served->queue_node);
}

/* The handler will never have it. @served may be gone afterwards. */
static void rdg_served_refuse(struct rdg_served *served, enum rdg_refusal refusal)
{
	rdg_served_messenger(served)->stats.refused += refusal != RDG_REFUSE_CANCELLED;
	rdg_served_enter(served, RDG_STAGE_OVER);
	rdg_served_free_data(served);
	/* A client could pile up refusals without reading them, unless they count as calls. */
	rdg_served_charge(served, !served->admitted, 0);
	served->admitted = true;
	rdg_served_answer(served, (struct rdg_record) {
		.type = RDG_REC_REFUSAL, .status = refusal
	});
	rdg_served_review(served);
}

int rdg_served_create(struct rdg_session *session, const struct rdg_record *rec)
{
	struct rdg_served *served = malloc(sizeof(*served) + rec->header_len);
	struct rdg_messenger *m = session->peer->m;
	bool has_data = rec->length && !rec->cookie;

	if (!served)
		return -ENOMEM;
	*served = (struct rdg_served) {
		.request = {
			.from		= session->peer->address,
			.flags		= rec->type == RDG_REC_MESSAGE ? RDG_CALL_ONE_WAY : 0,
			.depth		= rec->depth,
			.header		= served->header,
			.header_len	= rec->header_len,
			.len		= rec->length,
		},
		.session	= session,
		.id		= rec->id,
		.cookie		= rec->cookie,
	};
	memcpy(served->header, rec->header, rec->header_len);
	rdg_list_add(&session->requests, &served->node);
	rdg_list_add(&session->waiting[rec->depth], &served->queue_node);
	rdg_served_count_waiting(served, 1);
	m->nr_depths = MAX(m->nr_depths, rec->depth + 1U);
	m->stats.requests++;

	if (rec->length > m->opt.max_payload)
		rdg_served_refuse(served, RDG_REFUSE_TOO_LARGE);
	else if (has_data && rdg_served_alloc_data(served))
		rdg_served_refuse(served, RDG_REFUSE_NO_MEMORY);
	else if (has_data)
		memcpy(served->request.data, rec->data, rec->length);
	return 0;
}

static void rdg_served_fetched(struct rdg_fetch *fetch, int error)
{
	struct rdg_served *served = rdg_container_of(fetch, struct rdg_served, fetch);

	if (error)
		rdg_served_refuse(served, served->cancelled ? RDG_REFUSE_CANCELLED :
							      RDG_REFUSE_UNREADABLE);
	else
		rdg_served_enter(served, RDG_STAGE_READY);
}

void rdg_served_admit(struct rdg_served *served)
{
	served->admitted = true;
	rdg_served_charge(served, 1, served->request.len);
	if (!served->cookie) {
		rdg_served_enter(served, RDG_STAGE_READY);
		return;
	}
	if (rdg_served_alloc_data(served)) {
		rdg_served_refuse(served, RDG_REFUSE_NO_MEMORY);
		return;
	}
	rdg_served_enter(served, RDG_STAGE_FETCHING);
	served->fetch = (struct rdg_fetch) {
		.peer	= served->session->peer,
		.from	= rdg_source(&served->session->local),
		.cookie	= served->cookie,
		.buffer	= served->request.data,
		.len	= served->request.len,
		.done	= rdg_served_fetched,
	};
	rdg_fetch_start(&served->fetch);
}

/* Returns whether the handler may have it now. The sender of a message waits only for that. */
bool rdg_served_begin(struct rdg_served *served)
{
	if (!rdg_served_is_message(served) && rdg_session_is_clogged(served->session)) {
		rdg_list_move(&served->session->parked, &served->queue_node);
		return false;
	}
	rdg_served_enter(served, RDG_STAGE_RUNNING);
	if (rdg_served_is_message(served))
		rdg_served_answer(served, (struct rdg_record) { .type = RDG_REC_REPLY });
	return true;
}

/* Returns false if the batch is full, or if the peer is blocked for want of a region. */
static bool rdg_served_add_to(struct rdg_served *served, struct rdg_batch *batch)
{
	struct rdg_record *answer = &served->answer;
	int err;

	err = rdg_offer_open(&served->offer, served->session->peer, answer->data, answer->length,
			     rdg_served_offer_closed);
	if (err == -EAGAIN)
		return false;
	if (err)
		*answer = (struct rdg_record) { .type = RDG_REC_LOST, .id = served->id };
	/* The offer of a reply that was cancelled may not have come back yet. */
	answer->cookie = answer->length ? served->offer.cookie : 0;
	return rdg_batch_add(batch, answer);
}

/* Send some answers; or else leave the peer blocked or ending. */
void rdg_answers_transmit(struct rdg_session *session)
{
	struct rdg_served *served;
	struct rdg_batch batch;

	rdg_batch_init(&batch);
	rdg_list_for_each(served, &session->answers, answer_node)
		if (!rdg_served_add_to(served, &batch))
			break;
	if (!batch.count ||
	    !rdg_peer_send_or_end(session->peer, &batch, rdg_source(&session->local)))
		return;
	while (batch.count--) {
		served = rdg_list_first(&session->answers, struct rdg_served, answer_node);
		rdg_list_remove(&served->answer_node);
		rdg_served_review(served);
	}
}

static void rdg_served_tell_cancelled(struct rdg_task *task)
{
	struct rdg_served *served = rdg_container_of(task, struct rdg_served, task);
	const struct rdg_messenger_options *opt = &rdg_served_messenger(served)->opt;

	opt->cancelled(opt->arg, &served->request);
}

/* The program is not told while the handler runs, as it might answer the request under that. */
void rdg_served_review_cancel(struct rdg_served *served)
{
	struct rdg_messenger *m = rdg_served_messenger(served);

	if (served->cancelled && m->opt.cancelled && !rdg_served_is_message(served) &&
	    m->handling[served->request.depth] != served)
		rdg_task_queue(m, &served->task, rdg_served_tell_cancelled);
}

/* The client wants no reply, or has read it. @served may be gone afterwards. */
void rdg_served_cancel(struct rdg_served *served)
{
	struct rdg_messenger *m = rdg_served_messenger(served);
	bool again = served->cancelled;

	served->cancelled = true;
	switch (served->stage) {
	case RDG_STAGE_WAITING:
	case RDG_STAGE_READY:
		rdg_served_refuse(served, RDG_REFUSE_CANCELLED);
		break;
	case RDG_STAGE_FETCHING:
		rdg_fetch_abort(&served->fetch, ECANCELED);
		break;
	case RDG_STAGE_RUNNING:
		if (!again)
			rdg_served_review_cancel(served);
		break;
	case RDG_STAGE_OVER:
		if (served->answer.length)
			served->answer = (struct rdg_record) {
				.type = RDG_REC_LOST, .id = served->id
			};
		rdg_offer_revoke(&served->offer, m);
		rdg_served_review(served);
		break;
	}
}

/* Nobody waits for its answer. A message that has arrived whole is still handled. */
void rdg_served_forget(struct rdg_served *served)
{
	bool whole = !served->cookie || served->stage >= RDG_STAGE_READY;

	served->forgotten = true;
	rdg_list_remove(&served->answer_node);
	if (!rdg_served_is_message(served) || !whole || served->stage == RDG_STAGE_OVER ||
	    rdg_served_messenger(served)->closing)
		rdg_served_cancel(served);
}

static bool rdg_reply_is_wanted(const struct rdg_served *served)
{
	return !served->cancelled && !rdg_served_is_message(served);
}

static bool rdg_is_within(const void *data, const struct rdg_request *request)
{
	return (uintptr_t)data - (uintptr_t)request->data < request->len;
}

static int rdg_reply_check(int error, const void *data, size_t len)
{
	if (error < 0 || (len && !data))
		return -EINVAL;
	return len > RDG_MAX_PAYLOAD ? -EMSGSIZE : 0;
}

/*
 * With @err the reply is bad, and the client hears that it is lost. Returns what the program is
 * to get, and @served may be gone by then.
 */
static int rdg_served_end(struct rdg_served *served, int err, const struct rdg_record *reply)
{
	bool wanted = rdg_reply_is_wanted(served) && !err;
	struct rdg_messenger *m = rdg_served_messenger(served);
	unsigned int depth = served->request.depth;
	uint64_t held = wanted ? reply->length : 0;

	if (m->handling[depth] == served) {
		m->handling[depth] = NULL;
		/* Nothing waits for the calls that its handler makes from now on. */
		if (m->floor == depth + 1 && !m->in_task)
			m->depth = 0;
	}
	rdg_list_remove(&served->task.node);
	rdg_served_enter(served, RDG_STAGE_OVER);
	if (wanted && rdg_is_within(reply->data, &served->request))
		held = served->request.len;
	else
		rdg_served_free_data(served);
	rdg_served_charge(served, 0, held);
	if (!rdg_served_is_message(served))
		rdg_served_answer(served, wanted ? *reply :
						   (struct rdg_record) { .type = RDG_REC_LOST });
	rdg_served_review(served);
	rdg_settle(m);
	return err ? rdg_fail(-err) : 0;
}

int rdg_reply_in_place(struct rdg_request *request, int error, const void *data, size_t len,
		       void (*release)(void *arg), void *arg)
{
	const struct rdg_record reply = {
		.type = RDG_REC_REPLY, .status = error, .data = data, .length = len,
	};
	struct rdg_served *served = rdg_served_of(request);
	int err = rdg_reply_check(error, data, len);

	served->release = release;
	served->release_arg = arg;
	return rdg_served_end(served, err, &reply);
}

int rdg_reply(struct rdg_request *request, int error, const void *data, size_t len)
{
	struct rdg_record reply = {
		.type = RDG_REC_REPLY, .status = error, .data = data, .length = len,
	};
	struct rdg_served *served = rdg_served_of(request);
	int err = rdg_reply_check(error, data, len);

	if (!err && len && rdg_reply_is_wanted(served) && !rdg_is_within(data, request)) {
		served->copy = malloc(len);
		if (served->copy)
			reply.data = memcpy(served->copy, data, len);
		else
			err = -ENOMEM;
	}
	return rdg_served_end(served, err, &reply);
}
