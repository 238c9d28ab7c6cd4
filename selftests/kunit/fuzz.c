// SPDX-License-Identifier: GPL-2.0
/* The fuzzer's steps and rounds. fuzz.h says what it does. */

#include <linux/module.h>
#include <linux/vmalloc.h>

#include "fuzz.h"

/* A call sleeps through so many random steps, and then its link is taken away. */
#define FUZZ_NAPS	30
#define FUZZ_DRAIN_MAX	2000

static unsigned int fuzz_seed = 1;
module_param(fuzz_seed, uint, 0444);
MODULE_PARM_DESC(fuzz_seed, "Seed of the fuzzer's first round; each further round adds 1");

static unsigned int fuzz_rounds = 30;
module_param(fuzz_rounds, uint, 0444);
MODULE_PARM_DESC(fuzz_rounds, "Rounds of the fuzzer");

unsigned int fuzz_tally[FUZZ_EVENTS];

/* Return: a part of the datagram, which lasts until the next call. It begins with its id. */
const u8 *fuzz_bytes(struct fuzz *f, u32 id, u32 at, u32 len)
{
	memcpy(f->buffer, f->rig->pattern + id + at, len);
	if (!at)
		memcpy(f->buffer, &id, sizeof(id));
	return f->buffer;
}

static void fuzz_on_record(struct rig *rig, const struct rdg_record *rec)
{
	struct fuzz *f = rig->priv;

	if (rec->type == RDG_REC_GRANT || rec->type == RDG_REC_REFUSE)
		fuzz_rx_record(f, rec);
	if (rec->type <= RDG_REC_END || rec->type == RDG_REC_REFUSE)
		fuzz_tx_record(f, rec);
	if (rec->type >= RDG_REC_LEASE_REQ && fuzz_check(f, rec->type <= RDG_REC_RETURN))
		fuzz_lease_record(f, rec);
}

static void fuzz_on_header(struct rig *rig, const struct rdg_header *hdr)
{
	struct fuzz *f = rig->priv;

	fuzz_check(f, f->their_credits > 1 || (f->their_credits && hdr->credits));
	f->their_credits--;
	f->owed++;
	f->credits += hdr->credits;
	fuzz_rx_ack(f, hdr->ack);
}

static const struct rig_hooks fuzz_hooks = {
	.record	= fuzz_on_record,
	.header	= fuzz_on_header,
	.job	= fuzz_job,
};

/* Our end commits to the epoch that the handshake has chosen. */
static void fuzz_commit(struct fuzz *f, const struct rdg_hello *theirs, u64 epoch)
{
	bool resumes = epoch == f->rig->hello.epoch;

	fuzz_check(f, !resumes || theirs->next == f->rx.now.next);
	fuzz_tx_new_link(f, resumes);
	fuzz_rx_new_link(f, resumes);
	fuzz_leases_new_link(f);
	f->rig->hello.epoch = epoch;
	f->credits = RDG_LINK_CREDITS;
	f->their_credits = RDG_LINK_CREDITS;
	f->owed = fuzz_below(f, 8);
	fuzz_tally[FUZZ_RESUMES] += resumes;
}

/* It may meet the module's link or its attempt, and no frame need follow. */
static void fuzz_request(struct fuzz *f)
{
	struct rig *rig = f->rig;
	int reject;

	rig->hello.next = f->tx.taken;
	reject = rig_knock(rig, rig_ends(RIG_LOCAL, RIG_REMOTE), &rig->hello);
	if (reject)
		fuzz_check(f, reject == RDG_REJECT_RACE || reject == RDG_REJECT_BUSY);
	else
		fuzz_commit(f, &rig->answer, rig->answer.epoch);
}

static void fuzz_accept(struct fuzz *f)
{
	struct rig *rig = f->rig;
	const struct rdg_hello *request = &rig->link->request;
	bool resumes = request->epoch && request->epoch == rig->hello.epoch;

	fuzz_commit(f, request, resumes ? request->epoch : prandom_u32_state(&f->random) | BIT(32));
	rig->hello.next = f->tx.taken;
	rig_answer(rig->link, &rig->hello);
}

static void fuzz_connect(struct fuzz *f)
{
	struct rig_link *link = f->rig->link;

	if (!link || fuzz_one_in(f, 8))
		fuzz_request(f);
	else if (fuzz_one_in(f, 8))
		rig_answer(link, &(struct rdg_hello) { .reject = RDG_REJECT_BUSY });
	else
		fuzz_accept(f);
}

static void fuzz_restart(struct fuzz *f)
{
	rig_drop_link(f->rig);
	f->rig->hello.node++;
	f->rig->hello.epoch = 0;
}

/* Return: whether we may send a frame. If not, this has taken a step towards that. */
static bool fuzz_link_is_ready(struct fuzz *f)
{
	struct rig *rig = f->rig;

	if (!rig->link || rig->link->unanswered)
		fuzz_connect(f);
	else if (rig->peer->state == RDG_PEER_LEAVING)
		rig_drop_link(rig);
	else if (!f->credits)
		rig_flush(rig);
	else
		return true;
	return false;
}

static struct rdg_header fuzz_header(struct fuzz *f)
{
	struct rdg_header hdr = { .seq = f->rx.now.next, .credits = f->owed };

	f->their_credits += f->owed;
	f->owed = 0;
	f->credits--;
	return hdr;
}

static void fuzz_deliver(struct fuzz *f, const struct rdg_header *hdr, enum fuzz_verdict verdict)
{
	struct rig *rig = f->rig;

	rig->piece_size = fuzz_one_in(f, 2) ? 0 : 1 + fuzz_below(f, 100);
	rig_deliver_as(rig, hdr);
	if (verdict == FUZZ_UNSURE && !rig->link) {
		f->rx.now = f->rx.before;
		verdict = FUZZ_ILLEGAL;
	}
	if (verdict == FUZZ_ILLEGAL) {
		rig->errors++;
		fuzz_tally[FUZZ_ERRORS]++;
	} else {
		f->tx.acked = hdr->ack;
	}
	fuzz_check(f, rig_ended(rig, PROTOCOL) == rig->errors);
}

/* A record that is not surely legal is its frame's last. */
static void fuzz_send_records(struct fuzz *f)
{
	static enum fuzz_verdict (* const makers[])(struct fuzz *, struct rdg_record *, bool) = {
		fuzz_data, fuzz_data, fuzz_data, fuzz_data, fuzz_grant, fuzz_refuse, fuzz_lease_req,
		fuzz_lease_req, fuzz_return, fuzz_lease, fuzz_lease,
	};
	enum fuzz_verdict verdict = FUZZ_LEGAL;
	struct rdg_header hdr;
	struct rdg_record rec;
	int count;

	if (!fuzz_link_is_ready(f))
		return;
	hdr = fuzz_header(f);
	for (count = fuzz_below(f, FUZZ_RECORDS + 1); count && verdict == FUZZ_LEGAL; count--) {
		int choice = fuzz_below(f, ARRAY_SIZE(makers));

		verdict = makers[choice](f, &rec, fuzz_one_in(f, 16));
		rig_put(f->rig, &rec);
	}
	fuzz_take(f, f->tx.taken + fuzz_below(f, f->tx.seen - f->tx.taken + 1));
	hdr.ack = fuzz_one_in(f, 3) ? f->tx.acked : f->tx.taken;
	hdr.flags = fuzz_below(f, RDG_FRAME_FLAGS + 1);
	fuzz_deliver(f, &hdr, verdict);
}

static void fuzz_send_bad_header(struct fuzz *f)
{
	struct rig *rig = f->rig;
	struct rdg_header hdr;
	bool too_soon;

	/* A frame that the module has not allowed is wrong whatever it says. */
	too_soon = rig->link && (rig->link->unanswered ||
				 (!f->credits && rig->peer->state != RDG_PEER_LEAVING));
	if (!too_soon && !fuzz_link_is_ready(f))
		return;
	hdr = fuzz_header(f);
	if (too_soon)
		hdr.ack = f->tx.acked;
	else if (fuzz_one_in(f, 3))
		hdr.seq++;
	else
		hdr.ack = fuzz_one_in(f, 2) ? f->tx.acked - 1 : f->tx.seen + 1;
	fuzz_deliver(f, &hdr, FUZZ_ILLEGAL);
}

static void fuzz_send_close(struct fuzz *f)
{
	enum fuzz_verdict verdict = FUZZ_LEGAL;
	struct rdg_header hdr;

	if (!fuzz_link_is_ready(f))
		return;
	hdr = fuzz_header(f);
	hdr.ack = f->tx.acked;
	hdr.close = 1 + fuzz_below(f, RDG_CLOSE_FAILBACK);
	if (hdr.close == RDG_CLOSE_AGREED && f->rig->peer->state != RDG_PEER_CLOSING)
		verdict = FUZZ_ILLEGAL;
	if (hdr.close == RDG_CLOSE_DENIED)
		fuzz_excuse(f, 0, FUZZ_DENIED);
	if (hdr.close == RDG_CLOSE_GOODBYE)
		fuzz_excuse(f, 0, FUZZ_RESTARTED);
	fuzz_deliver(f, &hdr, verdict);
}

static void fuzz_pass_time(struct fuzz *f)
{
	if (!fuzz_one_in(f, 8)) {
		rig_pass(f->rig, fuzz_below(f, 50));
		return;
	}
	f->rig->slow_release = false;
	rig_pass(f->rig, fuzz_below(f, 2 * f->rig->cfg.dead_timeout_ms));
}

/* What the remote node, the device and the clock do. */
static void fuzz_outer_step(struct fuzz *f)
{
	struct rig *rig = f->rig;
	u32 jobs;

	switch (fuzz_below(f, 100)) {
	case 0 ... 47:
		fuzz_send_records(f);
		break;
	case 48:
		fuzz_send_bad_header(f);
		break;
	case 49 ... 50:
		fuzz_send_close(f);
		break;
	case 51 ... 52:
		rig->slow_release = fuzz_one_in(f, 3);
		rig_drop_link(rig);
		break;
	case 53:
		if (fuzz_one_in(f, 2))
			fuzz_restart(f);
		else
			fuzz_request(f);
		break;
	case 54 ... 67:
		rig_flush(rig);
		break;
	case 68 ... 70:
		rig->room = fuzz_below(f, 3);
		break;
	case 71 ... 87:
		for (jobs = 1 + fuzz_below(f, 4); jobs; jobs--)
			rig_do_job(rig);
		break;
	case 88 ... 89:
		rig->slow_release = false;
		break;
	default:
		fuzz_pass_time(f);
	}
}

/* Return: true once nothing is left that the call could be waiting for. */
static bool fuzz_nap(struct rig *rig)
{
	struct fuzz *f = rig->priv;

	fuzz_tally[FUZZ_SLEEPS] += !f->naps;
	if (f->naps++ < FUZZ_NAPS) {
		fuzz_outer_step(f);
		return false;
	}
	rig->slow_release = false;
	rig_drop_link(rig);
	return true;
}

static void fuzz_open(struct fuzz *f, u16 port)
{
	int err = rig_open(f->rig, port), size = fuzz_below(f, SZ_32K);

	/* The last socket's orphan may still have the port. */
	if (fuzz_check(f, !err || err == -EADDRINUSE) && !err && fuzz_one_in(f, 2))
		rig_option(f->rig, port, SOL_SOCKET, SO_RCVBUF, &size, sizeof(size));
}

static void fuzz_close(struct fuzz *f, u16 port)
{
	fuzz_tx_orphan(f, port);
	fuzz_forget_regions(f, port);
	f->rx.read[port - 1] = f->rx.now.queued[port - 1];
	rig_close(f->rig, port);
	fuzz_check_invalidated(f, port, 0);
}

static void fuzz_call(struct fuzz *f, u16 port)
{
	switch (fuzz_below(f, 100)) {
	case 0 ... 49:
		fuzz_send(f, port);
		break;
	case 50 ... 79:
		fuzz_recv(f, port);
		break;
	case 80 ... 91:
		fuzz_toggle_region(f, port);
		break;
	case 92 ... 94:
		fuzz_excuse(f, port, FUZZ_CANCELLED);
		rig_cancel(f->rig, port);
		break;
	case 95:
		f->tx.timeouts[port - 1] = true;
		fuzz_excuse(f, port, FUZZ_TIMED_OUT);
		rig_set(f->rig, port, RDG_DELIVERY_TIMEOUT, 1 + fuzz_below(f, 500));
		break;
	default:
		fuzz_close(f, port);
	}
}

static void fuzz_step(struct fuzz *f)
{
	u16 port = 1 + fuzz_below(f, RIG_SOCKETS);

	if (!fuzz_one_in(f, 3)) {
		fuzz_outer_step(f);
	} else if (!f->rig->sockets[port - 1]) {
		fuzz_open(f, port);
	} else {
		f->naps = 0;
		rig_meanwhile(f->rig, fuzz_nap);
		fuzz_call(f, port);
		rig_meanwhile(f->rig, NULL);
	}
	fuzz_read_reports(f);
}

/* A helpful peer on a sound link must now get everything that is still owed. */
static void fuzz_drain(struct fuzz *f)
{
	struct rig *rig = f->rig;
	struct rdg_header hdr;
	struct rdg_record rec;
	int i, port;

	rig->slow_release = false;
	for (i = 0; !f->failure && fuzz_check(f, i < FUZZ_DRAIN_MAX); i++) {
		rig_pass(rig, 4);
		rig_flush(rig);
		rig_do_jobs(rig);
		if (!fuzz_link_is_ready(f))
			continue;
		if (!rig_count(rig, tx_queued) && f->rx.acked == f->rx.now.next)
			break;
		hdr = fuzz_header(f);
		fuzz_lease(f, &rec, false);
		rig_put(rig, &rec);
		fuzz_take(f, f->tx.seen);
		hdr.ack = f->tx.taken;
		hdr.flags = RDG_FRAME_ACK_NOW | RDG_FRAME_PROBE;
		hdr.close = RDG_CLOSE_STAY;
		fuzz_deliver(f, &hdr, FUZZ_LEGAL);
	}
	rig_run(rig);
	fuzz_read_reports(f);
	fuzz_tx_finish(f);
	for (port = 1; port <= RIG_SOCKETS; port++)
		while (rig->sockets[port - 1] && fuzz_recv(f, port))
			;
}

static void fuzz_configure(struct fuzz *f)
{
	struct rdg_config *cfg = &f->rig->rn->cfg;

	/* A longer backoff would be random in a way that the seed does not repeat. */
	cfg->backoff_max_ms = 1;
	cfg->orphan_timeout_ms = INT_MAX;
	cfg->idle_timeout_ms = fuzz_one_in(f, 2) ? 1000 : 0;
	cfg->inflight_bytes = SZ_4K << fuzz_below(f, 8);
	f->rig->max_vecs = 1 + fuzz_below(f, RDG_FRAME_VECS);
	f->rig->hello.frame_size = RDG_FRAME_MIN + fuzz_below(f, RIG_FRAME_SIZE - RDG_FRAME_MIN);
}

static void fuzz_free(void *f)
{
	vfree(f);
}

static void random_steps_keep_the_promises(struct kunit *test)
{
	u32 seed = *(const u32 *)test->param_value;
	struct fuzz *f = vzalloc(sizeof(*f));
	struct rig *rig = test->priv;
	int step;

	KUNIT_ASSERT_NOT_NULL(test, f);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, fuzz_free, f), 0);
	f->rig = rig;
	prandom_seed_state(&f->random, seed);
	fuzz_configure(f);
	fuzz_restart(f);
	rig->priv = f;
	rig->hooks = &fuzz_hooks;

	for (step = 0; step < FUZZ_STEPS && !f->failure; step++)
		fuzz_step(f);
	fuzz_drain(f);
	if (f->failure)
		KUNIT_FAIL(test, "with SEED=%u, by step %d: %s", seed, step, f->failure);
}

static const void *fuzz_next_seed(const void *previous, char *description)
{
	static u32 seed;

	seed = previous ? seed + 1 : fuzz_seed;
	snprintf(description, KUNIT_PARAM_DESC_SIZE, "seed %u", seed);
	return seed - fuzz_seed < fuzz_rounds ? &seed : NULL;
}

static void each_kind_of_event_has_happened(struct kunit *test)
{
	static const char * const names[FUZZ_EVENTS] = {
		"datagrams taken", "datagrams received", "failures reported", "refusals",
		"protocol errors", "resumes", "losses to a restart", "transfers", "exposures",
		"calls that slept", "datagrams orphaned",
	};
	int i;

	for (i = 0; i < FUZZ_EVENTS; i++) {
		kunit_info(test, "tally: %u %s\n", fuzz_tally[i], names[i]);
		KUNIT_EXPECT_GT_MSG(test, fuzz_tally[i], 0, "%s", names[i]);
	}
}

static struct kunit_case rdg_fuzz_cases[] = {
	KUNIT_CASE_PARAM(random_steps_keep_the_promises, fuzz_next_seed),
	KUNIT_CASE(each_kind_of_event_has_happened),
	{}
};

RIG_SUITE(rdg_fuzz);
