// SPDX-License-Identifier: GPL-2.0
/* The fuzzer's model of the datagrams that it sends to the sockets. */

#include "fuzz.h"

#define FUZZ_PART_MAX	4500U

static bool fuzz_has_socket(const struct fuzz *f, u16 port)
{
	return port <= RIG_SOCKETS && f->rig->sockets[port - 1];
}

/* Choose what an honest sender might send next on the flow. */
static u8 fuzz_next_type(struct fuzz *f, const struct fuzz_flow *flow)
{
	if (!flow->id && flow->limit >= flow->used + RDG_FLOW_CREDIT && fuzz_one_in(f, 6))
		return RDG_REC_END;
	if (!flow->id)
		return fuzz_one_in(f, 3) ? RDG_REC_FIRST : RDG_REC_DATA;
	if (fuzz_one_in(f, 8))
		return RDG_REC_ABORT;
	return flow->total - flow->at > FUZZ_PART_MAX ? RDG_REC_MORE : RDG_REC_LAST;
}

static void fuzz_choose_lengths(struct fuzz *f, const struct fuzz_flow *flow,
				struct rdg_record *rec, bool wild)
{
	u32 part = RDG_FRAGMENT_MIN + fuzz_below(f, FUZZ_PART_MAX - RDG_FRAGMENT_MIN);

	switch (rec->type) {
	case RDG_REC_DATA:
		rec->len = fuzz_below(f, fuzz_one_in(f, 3) ? FUZZ_PART_MAX : 100);
		rec->data.total = rec->len;
		break;
	case RDG_REC_FIRST:
		rec->len = part;
		rec->data.total = part + 1 + fuzz_below(f, 2 * FUZZ_PART_MAX);
		break;
	case RDG_REC_MORE:
		rec->len = part;
		break;
	case RDG_REC_LAST:
		rec->len = wild ? part : flow->total - flow->at;
		break;
	}
}

static enum fuzz_verdict fuzz_judge(const struct fuzz_flow *flow, const struct rdg_record *rec)
{
	u32 missing = flow->total - flow->at;

	switch (rec->type) {
	case RDG_REC_MORE:
		return flow->id && rec->len < missing ? FUZZ_LEGAL : FUZZ_ILLEGAL;
	case RDG_REC_LAST:
		return flow->id && rec->len == missing ? FUZZ_LEGAL : FUZZ_ILLEGAL;
	case RDG_REC_ABORT:
		return flow->id ? FUZZ_LEGAL : FUZZ_ILLEGAL;
	}
	if (flow->id)
		return FUZZ_ILLEGAL;
	if (rec->type == RDG_REC_END)
		return flow->limit >= flow->used + RDG_FLOW_CREDIT ? FUZZ_LEGAL : FUZZ_UNSURE;
	return flow->used < flow->limit ? FUZZ_LEGAL : FUZZ_UNSURE;
}

static void fuzz_rx_finish(struct fuzz *f, struct fuzz_flow *flow, u16 port)
{
	struct fuzz_rx *rx = &f->rx;
	bool queued = flow->wanted && fuzz_has_socket(f, port);

	rx->fates[rx->now.next++] = queued ? FUZZ_QUEUED : FUZZ_TO_REFUSE;
	if (queued) {
		rx->queues[port - 1][rx->now.queued[port - 1]].id = flow->id;
		rx->queues[port - 1][rx->now.queued[port - 1]++].len = flow->total;
	}
	flow->id = 0;
}

static void fuzz_rx_apply(struct fuzz *f, struct fuzz_flow *flow, struct rdg_record *rec)
{
	if (rec->type == RDG_REC_ABORT) {
		fuzz_flow_abandon(flow);
		return;
	}
	if (rec->type == RDG_REC_END) {
		fuzz_flow_reset(flow);
		f->rx.fates[f->rx.now.next++] = FUZZ_QUEUED;
		return;
	}
	if (rec->type <= RDG_REC_FIRST) {
		flow->id = ++f->rx.now.count;
		flow->total = rec->data.total;
		flow->at = 0;
		flow->used += rdg_cost(rec->data.total);
		flow->wanted = fuzz_has_socket(f, rec->dport);
	}
	rec->payload = fuzz_bytes(f, flow->id, flow->at, rec->len);
	flow->at += rec->len;
	if (flow->at == flow->total)
		fuzz_rx_finish(f, flow, rec->dport);
}

/* Any record from DATA to END. */
enum fuzz_verdict fuzz_data(struct fuzz *f, struct rdg_record *rec, bool wild)
{
	enum fuzz_verdict verdict;
	struct fuzz_flow *flow;

	*rec = (struct rdg_record) { .dport = 1 + fuzz_below(f, FUZZ_PORTS) };
	flow = &f->rx.now.flows[rec->dport - 1];
	rec->type = wild ? RDG_REC_DATA + fuzz_below(f, RDG_REC_END) : fuzz_next_type(f, flow);
	rec->sport = rec->type <= RDG_REC_FIRST ? RIG_SPORT : 0;
	fuzz_choose_lengths(f, flow, rec, wild);

	verdict = fuzz_judge(flow, rec);
	if (verdict == FUZZ_UNSURE && !wild && !fuzz_one_in(f, 8))
		return fuzz_grant(f, rec, wild);
	if (verdict == FUZZ_LEGAL && rec->type == RDG_REC_DATA && fuzz_one_in(f, 8)) {
		rec->flags = RDG_DATA_USED;
		rec->data.cookie = fuzz_use_region(f);
	}
	f->rx.before = f->rx.now;
	if (verdict != FUZZ_ILLEGAL)
		fuzz_rx_apply(f, flow, rec);
	return verdict;
}

/* A GRANT or a REFUSE. */
void fuzz_rx_record(struct fuzz *f, const struct rdg_record *rec)
{
	struct fuzz_rx *rx = &f->rx;

	if (rec->type == RDG_REC_GRANT) {
		if (fuzz_check(f, rec->dport && rec->dport <= FUZZ_PORTS))
			rx->now.flows[rec->dport - 1].limit = rec->grant.limit;
	} else if (fuzz_check(f, rec->refuse.seq < rx->now.next &&
			      rx->fates[rec->refuse.seq] != FUZZ_QUEUED)) {
		rx->fates[rec->refuse.seq] = FUZZ_WAS_REFUSED;
		fuzz_tally[FUZZ_REFUSALS]++;
	}
}

void fuzz_rx_ack(struct fuzz *f, u64 ack)
{
	if (!fuzz_check(f, ack <= f->rx.now.next))
		return;
	for (; f->rx.acked < ack; f->rx.acked++)
		fuzz_check(f, f->rx.fates[f->rx.acked] != FUZZ_TO_REFUSE);
}

void fuzz_rx_new_link(struct fuzz *f, bool resumes)
{
	int i;

	for (i = 0; i < FUZZ_PORTS; i++) {
		if (resumes)
			fuzz_flow_abandon(&f->rx.now.flows[i]);
		else
			fuzz_flow_reset(&f->rx.now.flows[i]);
	}
	if (!resumes) {
		f->rx.now.next = 0;
		f->rx.acked = 0;
	}
}

/* Return: whether there was a datagram. */
bool fuzz_recv(struct fuzz *f, u16 port)
{
	u32 *read = &f->rx.read[port - 1];
	int len = rig_recv(f->rig, port);

	if (*read == f->rx.now.queued[port - 1]) {
		fuzz_check(f, len == -EAGAIN);
		return false;
	}
	if (!fuzz_check(f, len == f->rx.queues[port - 1][*read].len))
		return false;
	fuzz_check(f, !memcmp(f->rig->received,
			      fuzz_bytes(f, f->rx.queues[port - 1][*read].id, 0, len), len));
	++*read;
	fuzz_tally[FUZZ_RECEIVES]++;
	return true;
}
