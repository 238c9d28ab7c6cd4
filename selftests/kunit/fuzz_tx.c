// SPDX-License-Identifier: GPL-2.0
/* The fuzzer's model of the datagrams that the sockets send. */

#include <linux/unaligned.h>

#include "fuzz.h"

static struct fuzz_datagram *fuzz_tx_end(struct fuzz *f)
{
	return &f->tx.datagrams[f->tx.count] + 1;
}

void fuzz_send(struct fuzz *f, u16 port)
{
	u32 id = f->tx.count + 1, most = fuzz_one_in(f, 4) ? FUZZ_LARGEST : 200;
	struct rig_send send = { .sport = port, .id = id };
	int err;

	send.dport = 1 + fuzz_below(f, FUZZ_PORTS);
	send.len = sizeof(id) + fuzz_below(f, most - sizeof(id));
	send.data = fuzz_bytes(f, id, 0, send.len);
	if (fuzz_one_in(f, 4)) {
		send.access = BIT(fuzz_below(f, 3));
		send.cookie = id;
		send.bytes = 1 + fuzz_below(f, fuzz_one_in(f, 8) ? 3 * RDG_SLICE_MAX : 9000);
		if (send.access == RDG_ACCESS_ATOMIC)
			send.bytes = sizeof(u64);
	}

	/* It may be on the wire before the call returns. */
	f->tx.datagrams[++f->tx.count] = (struct fuzz_datagram) {
		.send = send, .causes = f->tx.timeouts[port - 1] ? FUZZ_TIMED_OUT : 0,
	};
	err = rig_sendmsg(f->rig, &send);
	if (err && fuzz_check(f, err == -EAGAIN))
		f->tx.count--;
}

/* From now on @cause may fail what is outstanding from this port, or with 0 from any. */
void fuzz_excuse(struct fuzz *f, u16 port, enum fuzz_cause cause)
{
	struct fuzz_datagram *d;

	for (d = &f->tx.datagrams[1]; d != fuzz_tx_end(f); d++) {
		if (port && (d->send.sport != port || d->orphaned))
			continue;
		/* What has not left must wait for the next epoch. */
		if (cause != FUZZ_RESTARTED || d->left)
			d->causes |= cause;
	}
}

/* The socket is closing, which cancels its operations and nothing else. */
void fuzz_tx_orphan(struct fuzz *f, u16 port)
{
	struct fuzz_datagram *d;

	for (d = &f->tx.datagrams[1]; d != fuzz_tx_end(f); d++) {
		if (d->send.sport != port || d->orphaned)
			continue;
		d->orphaned = true;
		fuzz_tally[FUZZ_ORPHANS] += !d->reported;
		if (d->send.access)
			d->causes |= FUZZ_CANCELLED;
	}
	f->tx.timeouts[port - 1] = false;
}

static bool fuzz_has_moved(const struct fuzz_datagram *d)
{
	return d->moved == BIT(DIV_ROUND_UP(d->send.bytes, RDG_SLICE_MAX)) - 1;
}

static void fuzz_tx_number(struct fuzz *f, u8 type, u32 subject)
{
	if (!fuzz_check(f, f->tx.seen < FUZZ_NUMBERS))
		return;
	f->tx.records[f->tx.seen].type = type;
	f->tx.records[f->tx.seen++].subject = subject;
}

static bool fuzz_tx_begin(struct fuzz *f, struct fuzz_flow *flow, const struct rdg_record *rec)
{
	u32 id = get_unaligned((u32 *)rec->payload);
	const struct rig_send *send;

	if (!fuzz_check(f, !flow->id && flow->used < flow->limit) ||
	    !fuzz_check(f, id && id <= f->tx.count))
		return false;
	send = &f->tx.datagrams[id].send;
	flow->id = id;
	flow->total = rec->data.total;
	flow->at = 0;
	flow->used += rdg_cost(rec->data.total);
	return fuzz_check(f, fuzz_has_moved(&f->tx.datagrams[id])) &&
	       fuzz_check(f, rec->data.total == send->len && rec->data.cookie == send->cookie) &&
	       fuzz_check(f, rec->sport == send->sport && rec->dport == send->dport);
}

static void fuzz_tx_part(struct fuzz *f, struct fuzz_flow *flow, const struct rdg_record *rec)
{
	bool last = rec->type == RDG_REC_DATA || rec->type == RDG_REC_LAST;

	if ((rec->type <= RDG_REC_FIRST && !fuzz_tx_begin(f, flow, rec)) ||
	    !fuzz_check(f, flow->id && rec->len <= flow->total - flow->at))
		return;
	fuzz_check(f, !memcmp(rec->payload, fuzz_bytes(f, flow->id, flow->at, rec->len), rec->len));
	flow->at += rec->len;
	if (!fuzz_check(f, last ? flow->at == flow->total : flow->at < flow->total) || !last)
		return;
	f->tx.datagrams[flow->id].left = true;
	fuzz_tx_number(f, RDG_REC_DATA, flow->id);
	flow->id = 0;
}

/* A record of a flow, or a REFUSE, which matters here for its number. */
void fuzz_tx_record(struct fuzz *f, const struct rdg_record *rec)
{
	struct fuzz_flow *flow;

	if (rec->type == RDG_REC_REFUSE) {
		fuzz_tx_number(f, rec->type, 0);
		return;
	}
	if (!fuzz_check(f, rec->dport && rec->dport <= FUZZ_PORTS))
		return;
	flow = &f->tx.flows[rec->dport - 1];
	if (rec->type == RDG_REC_ABORT) {
		fuzz_check(f, flow->id);
		fuzz_flow_abandon(flow);
	} else if (rec->type == RDG_REC_END) {
		fuzz_check(f, !flow->id && flow->limit >= flow->used + RDG_FLOW_CREDIT);
		fuzz_tx_number(f, rec->type, rec->dport);
	} else {
		fuzz_tx_part(f, flow, rec);
	}
}

static void fuzz_take_datagram(struct fuzz *f, u32 id)
{
	struct fuzz_datagram *d = &f->tx.datagrams[id];
	u32 *last = &f->tx.last_taken[d->send.sport - 1][d->send.dport - 1];

	fuzz_check(f, !d->taken);
	fuzz_check(f, !d->ruled_out);
	fuzz_check(f, id > *last);
	*last = id;
	d->taken = true;
	fuzz_tally[FUZZ_TAKES]++;
}

/* The records below @end arrive. */
void fuzz_take(struct fuzz *f, u64 end)
{
	for (; f->tx.taken < end; f->tx.taken++) {
		u32 subject = f->tx.records[f->tx.taken].subject;

		if (f->tx.records[f->tx.taken].type == RDG_REC_DATA)
			fuzz_take_datagram(f, subject);
		else if (f->tx.records[f->tx.taken].type == RDG_REC_END)
			fuzz_flow_reset(&f->tx.flows[subject - 1]);
	}
}

enum fuzz_verdict fuzz_refuse(struct fuzz *f, struct rdg_record *rec, bool wild)
{
	struct fuzz_tx *tx = &f->tx;
	u64 number = tx->taken + fuzz_below(f, 3);
	bool legal = number < tx->seen && tx->records[number].type == RDG_REC_DATA;

	/* Refusing what we have taken and not yet acked would be a lie that nobody can see. */
	if (wild && tx->acked && fuzz_one_in(f, 2)) {
		number = tx->acked - 1;
		legal = false;
	}
	if (!legal && !wild)
		return fuzz_grant(f, rec, wild);
	*rec = (struct rdg_record) {
		.type = RDG_REC_REFUSE, .refuse = { number, RDG_REFUSE_NO_PORT },
	};
	if (!legal) {
		/* The module acks what comes before the number, and then finds the fault. */
		if (number >= tx->taken && number < tx->seen) {
			fuzz_take(f, number);
			tx->acked = number;
		}
		return FUZZ_ILLEGAL;
	}
	fuzz_take(f, number);
	tx->datagrams[tx->records[number].subject].causes |= FUZZ_REFUSED;
	tx->taken++;
	tx->acked = tx->taken;
	f->rx.fates[f->rx.now.next++] = FUZZ_QUEUED;
	return FUZZ_LEGAL;
}

/* The module ignores some grants, so our limit is only a bound on its own. */
enum fuzz_verdict fuzz_grant(struct fuzz *f, struct rdg_record *rec, bool wild)
{
	struct fuzz_flow *flow;

	*rec = (struct rdg_record) { .type = RDG_REC_GRANT };
	rec->dport = 1 + fuzz_below(f, FUZZ_PORTS);
	flow = &f->tx.flows[rec->dport - 1];
	rec->grant.limit = wild ? fuzz_below(f, SZ_1M) :
				  flow->used + fuzz_below(f, 4 * RDG_FLOW_CREDIT);
	flow->limit = max(flow->limit, rec->grant.limit);
	return FUZZ_LEGAL;
}

/* What was on the old link's wire is lost. */
void fuzz_tx_new_link(struct fuzz *f, bool resumes)
{
	struct fuzz_tx *tx = &f->tx;
	const struct rig_send *send;
	int i;

	for (i = 0; i < FUZZ_PORTS; i++)
		fuzz_flow_abandon(&tx->flows[i]);
	for (; tx->seen != tx->taken; tx->seen--) {
		if (tx->records[tx->seen - 1].type != RDG_REC_DATA)
			continue;
		send = &tx->datagrams[tx->records[tx->seen - 1].subject].send;
		tx->flows[send->dport - 1].used -= rdg_cost(send->len);
	}
	if (resumes)
		return;

	fuzz_excuse(f, 0, FUZZ_RESTARTED);
	for (i = 0; i < FUZZ_PORTS; i++)
		fuzz_flow_reset(&tx->flows[i]);
	tx->acked = 0;
	tx->taken = 0;
	tx->seen = 0;
}

static enum fuzz_cause fuzz_cause_of(int error)
{
	switch (error) {
	case ECONNREFUSED:
		return FUZZ_REFUSED;
	case ECANCELED:
		return FUZZ_CANCELLED;
	case ETIMEDOUT:
		return FUZZ_TIMED_OUT;
	case ECONNRESET:
		return FUZZ_RESTARTED;
	case EPERM:
		return FUZZ_DENIED;
	case EREMOTEIO:
	case EOPNOTSUPP:
		return FUZZ_NO_LEASE;
	case ECONNABORTED:
		return FUZZ_CUT_OFF;
	default:
		return 0;
	}
}

static void fuzz_check_report(struct fuzz *f, u16 port, const struct rdg_report *report)
{
	struct fuzz_datagram *d;

	if (!fuzz_check(f, report->id && report->id <= f->tx.count))
		return;
	d = &f->tx.datagrams[report->id];
	fuzz_check(f, d->send.sport == port && !d->reported);
	d->reported = true;
	if (report->fate == RDG_FATE_DELIVERED) {
		fuzz_check(f, d->taken && !report->error);
		return;
	}
	fuzz_tally[FUZZ_FAILURES]++;
	fuzz_tally[FUZZ_RESTARTS] += report->error == ECONNRESET;
	fuzz_check(f, d->causes & fuzz_cause_of(report->error));
	d->ruled_out = report->fate == RDG_FATE_NOT_DELIVERED;
	fuzz_check(f, d->ruled_out ? !d->taken : d->left);
}

static void fuzz_check_status(struct fuzz *f, u64 id, int status)
{
	struct fuzz_datagram *d;

	if (!fuzz_check(f, id && id <= f->tx.count))
		return;
	d = &f->tx.datagrams[id];
	fuzz_check(f, d->send.access && !d->has_status);
	fuzz_check(f, status == RDS_RDMA_SUCCESS ? fuzz_has_moved(d) : d->causes);
	d->has_status = true;
}

void fuzz_read_reports(struct fuzz *f)
{
	struct rdg_report report;
	int port, status;
	u64 id;

	for (port = 1; port <= RIG_SOCKETS; port++) {
		if (!f->rig->sockets[port - 1])
			continue;
		while (rig_notice(f->rig, port, &report, sizeof(report)) == RDG_REPORT)
			fuzz_check_report(f, port, &report);
		while ((status = rig_status(f->rig, port, &id)) >= 0)
			fuzz_check_status(f, id, status);
	}
}

/* Nothing is outstanding. A closed socket hears no report, but its datagrams are still owed. */
void fuzz_tx_finish(struct fuzz *f)
{
	const struct fuzz_datagram *d;

	for (d = &f->tx.datagrams[1]; d != fuzz_tx_end(f); d++) {
		fuzz_check(f, d->taken || d->causes);
		fuzz_check(f, d->orphaned || (d->reported && d->has_status == !!d->send.access));
	}
}
