// SPDX-License-Identifier: MIT
/* The server's view of a client: which of its requests may begin. */

#include "internal.h"

static struct rdg_session *rdg_session_find(struct rdg_peer *peer, const union rdg_address *local)
{
	struct rdg_session *session;

	rdg_list_for_each(session, &peer->sessions, node)
		if (!rdg_address_compare(&session->local, local))
			break;
	return session;
}

static struct rdg_session *rdg_session_create(struct rdg_peer *peer, const union rdg_address *local)
{
	struct rdg_session *session = malloc(sizeof(*session));

	if (!session)
		return NULL;
	*session = (struct rdg_session) { .peer = peer, .local = *local };
	rdg_list_init(&session->requests);
	rdg_list_init(&session->answers);
	rdg_list_init(&session->parked);
	for (unsigned int depth = 0; depth < RDG_DEPTHS; depth++)
		rdg_list_init(&session->waiting[depth]);
	rdg_list_add(&peer->sessions, &session->node);
	peer->m->stats.clients++;
	return session;
}

/* It has no requests. */
void rdg_session_free(struct rdg_session *session)
{
	session->peer->m->stats.clients--;
	rdg_list_remove(&session->starved_node);
	rdg_list_remove(&session->node);
	free(session);
}

/* The client has gone, or has begun again. */
void rdg_session_forget(struct rdg_session *session)
{
	struct rdg_served *served;

	session->window_for = 0;
	rdg_list_for_each(served, &session->requests, node)
		rdg_served_forget(served);
}

/*
 * A client forgets a server that it cannot reach, and our watch on it need not have ended. So
 * we ask about a large reply that is not being taken.
 */
void rdg_session_tick(struct rdg_session *session)
{
	struct rdg_record reminder = { .type = RDG_REC_REMINDER };
	struct rdg_served *served;

	rdg_list_for_each(served, &session->requests, node) {
		if (served->offer.cookie && !served->cancelled) {
			reminder.id = served->id;
			break;
		}
	}
	if (reminder.id && reminder.id == session->offered)
		rdg_send_aside(session->peer->m, &session->peer->address,
			       rdg_source(&session->local), &reminder, 0);
	session->offered = reminder.id;
}

bool rdg_sessions_need_watch(struct rdg_peer *peer)
{
	struct rdg_session *session;
	struct rdg_served *served;

	rdg_list_for_each(session, &peer->sessions, node) {
		if (rdg_list_is_empty(&session->requests))
			continue;
		/* Those that are forgotten are the older ones. */
		served = rdg_container_of(session->requests.prev, struct rdg_served, node);
		if (!served->forgotten)
			return true;
	}
	return false;
}

/* One client counts for at most a quarter of total_bytes, so that it cannot use that up. */
static uint64_t rdg_session_share(const struct rdg_session *session)
{
	return MIN(session->load.bytes, session->peer->m->opt.total_bytes / 4);
}

void rdg_session_charge(struct rdg_session *session, unsigned int depth, int calls, int64_t bytes)
{
	struct rdg_messenger *m = session->peer->m;
	uint64_t share = rdg_session_share(session);
	struct rdg_session *starved;

	rdg_load_add(&session->load, depth, calls, bytes);
	rdg_load_add(&m->load, depth, calls, rdg_session_share(session) - share);
	if (calls >= 0 && bytes >= 0)
		return;
	/* Those that have waited go first. */
	rdg_list_for_each(starved, &m->starved, starved_node)
		rdg_peer_mark_due(starved->peer);
	rdg_peer_mark_due(session->peer);
}

/*
 * Admission knows only the size of a request, and many small ones may ask for large replies.
 * Replies are taken whatever any handler does, so waiting for that needs no exception for depth.
 */
bool rdg_session_is_clogged(const struct rdg_session *session)
{
	const struct rdg_messenger *m = session->peer->m;

	return session->reply_bytes >= m->opt.client_bytes ||
	       (session->reply_bytes && m->load.bytes >= m->opt.total_bytes);
}

static void rdg_session_unpark(struct rdg_session *session)
{
	struct rdg_served *served;

	rdg_list_for_each(served, &session->parked, queue_node) {
		rdg_list_move(&session->peer->m->ready[served->request.depth], &served->queue_node);
	}
}

static bool rdg_session_admit_one(struct rdg_session *session, unsigned int depth)
{
	struct rdg_served *served = rdg_list_first(&session->waiting[depth], struct rdg_served,
						   queue_node);
	struct rdg_messenger *m = session->peer->m;
	const struct rdg_limit client = { m->opt.client_calls, m->opt.client_bytes };
	const struct rdg_limit total = { UINT32_MAX, m->opt.total_bytes };

	if (!served || !rdg_load_admits(&session->load, client, depth))
		return false;
	/* Messages keep their order, so a small one must not overtake a large one. */
	if (served->request.flags & RDG_CALL_ONE_WAY && session->fetching_message[depth])
		return false;
	if (!rdg_load_admits(&m->load, total, depth)) {
		rdg_list_add(&m->starved, &session->starved_node);
		return false;
	}
	rdg_list_remove(&session->starved_node);
	rdg_served_admit(served);
	return true;
}

static bool rdg_session_send_window(struct rdg_session *session)
{
	const struct rdg_messenger_options *opt = &session->peer->m->opt;
	const struct rdg_record rec = {
		.type	= RDG_REC_WINDOW,
		.id	= session->window_for,
		.status	= opt->client_calls,
		.length	= opt->client_bytes,
	};

	return rdg_peer_send_record(session->peer, &rec, rdg_source(&session->local));
}

void rdg_session_advance(struct rdg_session *session)
{
	if (session->window_for && rdg_session_send_window(session))
		session->window_for = 0;
	while (rdg_peer_may_send(session->peer) && !rdg_list_is_empty(&session->answers))
		rdg_answers_transmit(session);
	if (!rdg_session_is_clogged(session))
		rdg_session_unpark(session);
	for (unsigned int depth = session->peer->m->nr_depths; session->nr_waiting && depth--;)
		while (rdg_session_admit_one(session, depth))
			;
}

static void rdg_answer_aside(struct rdg_messenger *m, const struct rdg_event *event,
			     const struct rdg_record *answer)
{
	rdg_send_aside(m, &event->address, rdg_source(&event->datagram.to), answer, 0);
}

void rdg_refuse(struct rdg_messenger *m, const struct rdg_event *event, uint64_t id,
		enum rdg_refusal refusal)
{
	const struct rdg_record answer = { .type = RDG_REC_REFUSAL, .id = id, .status = refusal };

	m->stats.refused++;
	rdg_answer_aside(m, event, &answer);
}

/*
 * A first request may come from the next socket on the port. Then it must not go with the last
 * one's end, so learn of that now. If it is the last one's after all, a new watch will tell.
 */
static void rdg_session_begin_again(struct rdg_session *session)
{
	rdg_take_notices(session->peer->m);
	rdg_session_forget(session);
	session->renewed = session->peer->error;
}

/* A client that keeps to its window meets this only if it has begun again, or many are waiting. */
static bool rdg_session_is_overrun(const struct rdg_session *session)
{
	const struct rdg_messenger *m = session->peer->m;
	unsigned int most = 3 * (m->opt.client_calls + RDG_DEPTHS);

	return session->nr_waiting + session->load.calls >= most ||
	       (session->nr_waiting && m->waiting_bytes >= RDG_WAITING_MAX);
}

/* Returns 0, or why the request is refused. */
static enum rdg_refusal rdg_take_request(struct rdg_messenger *m, struct rdg_session *session,
					 const struct rdg_event *event,
					 const struct rdg_record *rec)
{
	struct rdg_peer *peer;

	if (!m->opt.handler)
		return RDG_REFUSE_NO_HANDLER;
	if (!session && m->stats.clients >= m->opt.max_clients)
		return RDG_REFUSE_BUSY;
	peer = rdg_peer_get(m, &event->address);
	if (!peer)
		return RDG_REFUSE_NO_MEMORY;
	if (!session)
		session = rdg_session_create(peer, &event->datagram.to);
	if (!session)
		return RDG_REFUSE_NO_MEMORY;

	if (rec->flags & RDG_REC_FIRST)
		rdg_session_begin_again(session);
	if (rdg_session_is_overrun(session))
		return RDG_REFUSE_BUSY;
	if (rdg_served_create(session, rec))
		return RDG_REFUSE_NO_MEMORY;
	if (rec->flags & RDG_REC_FIRST)
		session->window_for = rec->id;
	return 0;
}

static struct rdg_served *rdg_session_lookup(struct rdg_session *session, uint64_t id)
{
	struct rdg_served *served;

	rdg_list_for_each(served, &session->requests, node)
		if (served->id == id && !served->forgotten)
			break;
	return served;
}

/* Take any record that a client sends. */
void rdg_sessions_receive(struct rdg_messenger *m, const struct rdg_event *event,
			  const struct rdg_record *rec)
{
	struct rdg_peer *peer = rdg_peer_find(m, &event->address);
	struct rdg_session *session = peer ? rdg_session_find(peer, &event->datagram.to) : NULL;
	struct rdg_served *served;
	enum rdg_refusal refusal;

	if (rdg_is_request(rec)) {
		refusal = rdg_take_request(m, session, event, rec);
		if (refusal)
			rdg_refuse(m, event, rec->id, refusal);
		return;
	}
	served = session ? rdg_session_lookup(session, rec->id) : NULL;
	if (!served)
		rdg_answer_aside(m, event,
				 &(struct rdg_record) { .type = RDG_REC_LOST, .id = rec->id });
	else if (rec->type == RDG_REC_CANCEL)
		rdg_served_cancel(served);
}
