// SPDX-License-Identifier: GPL-2.0
/* The fuzzer's model of regions and leases, in both directions. */

#include "fuzz.h"

/* Operations use the memory below this. */
#define FUZZ_REGIONS_AT	SZ_512K
#define FUZZ_REGION_MAX	SZ_16K
#define FUZZ_RKEY	0x600d

static struct fuzz_region *fuzz_any_region(struct fuzz *f)
{
	return &f->leases.regions[fuzz_below(f, FUZZ_REGIONS)];
}

/* No device may still hold memory of the socket at @port, or of the region with @cookie. */
void fuzz_check_invalidated(struct fuzz *f, u16 port, u64 cookie)
{
	const struct rig_link *link;
	const struct rdg_job *job;
	int slot;

	list_for_each_entry(link, &f->rig->links, node) {
		for (slot = 0; slot < RDG_LEASES; slot++) {
			job = link->registered[slot];
			fuzz_check(f, !job || (job->rkey != port && job->addr != cookie));
		}
	}
}

/* Free a region, or make one at this port in the place of one that is gone. */
void fuzz_toggle_region(struct fuzz *f, u16 port)
{
	struct fuzz_region *region = fuzz_any_region(f);
	u16 owner = region->port;

	if (owner) {
		region->port = 0;
		fuzz_check(f, !rig_free(f->rig, owner, region->cookie));
		fuzz_check_invalidated(f, 0, region->cookie);
		return;
	}
	region->offset = FUZZ_REGIONS_AT + 4 * fuzz_below(f, SZ_16K);
	region->len = 1 + fuzz_below(f, FUZZ_REGION_MAX);
	region->flags = 1 + fuzz_below(f, RDG_ACCESS_ALL);
	if (fuzz_one_in(f, 4))
		region->flags |= RDG_MR_USE_ONCE;
	region->cookie = rig_region(f->rig, port, region->offset, region->len, region->flags, 0);
	region->port = port;
	region->claim = 0;
}

void fuzz_forget_regions(struct fuzz *f, u16 port)
{
	int i;

	for (i = 0; i < FUZZ_REGIONS; i++)
		if (f->leases.regions[i].port == port)
			f->leases.regions[i].port = 0;
}

/* Return: a cookie for a datagram that says USED, whether or not it was. */
u64 fuzz_use_region(struct fuzz *f)
{
	struct fuzz_region *region = fuzz_any_region(f);

	if (region->claim)
		region->port = 0;
	return region->cookie;
}

static bool fuzz_region_allows(const struct fuzz_region *region, const struct rdg_lease_req *req)
{
	if (!region->port || !(region->flags & req->access) ||
	    req->offset + req->rest > region->len)
		return false;
	if (req->access == RDG_ACCESS_ATOMIC && (region->offset + req->offset) % sizeof(u64))
		return false;
	return !region->claim || region->claim == req->op;
}

enum fuzz_verdict fuzz_lease_req(struct fuzz *f, struct rdg_record *rec, bool wild)
{
	struct fuzz_region *region = fuzz_any_region(f);
	struct fuzz_leases *l = &f->leases;
	struct rdg_lease_req *req = &rec->lease_req;
	bool full = l->asked - l->returned == RDG_SLICES;

	if (full && !wild)
		return fuzz_return(f, rec, wild);
	*rec = (struct rdg_record) { .type = RDG_REC_LEASE_REQ };
	req->cookie = region->cookie;
	req->op = 1 + fuzz_below(f, 2);
	req->access = BIT(fuzz_below(f, 3));
	req->offset = 4 * fuzz_below(f, region->len / 8 + 1);
	req->rest = 1 + fuzz_below(f, region->len + 1);
	req->length = 1 + fuzz_below(f, req->rest);
	if (req->access == RDG_ACCESS_ATOMIC) {
		req->rest = sizeof(u64);
		req->length = sizeof(u64);
	}
	if (full)
		return FUZZ_ILLEGAL;

	l->ours[l->asked].req = *req;
	l->ours[l->asked].region = *region;
	if (!fuzz_region_allows(region, req))
		l->ours[l->asked].region.port = 0;
	else if (region->flags & RDG_MR_USE_ONCE)
		region->claim = req->op;
	l->asked++;
	return FUZZ_LEGAL;
}

enum fuzz_verdict fuzz_return(struct fuzz *f, struct rdg_record *rec, bool wild)
{
	u32 held = f->leases.answered - f->leases.returned;

	if (!held && !wild)
		return fuzz_grant(f, rec, wild);
	*rec = (struct rdg_record) { .type = RDG_REC_RETURN };
	rec->lease_return.count = 1 + fuzz_below(f, wild ? min(held + 2, RDG_SLICES) : held);
	rec->lease_return.unused = fuzz_below(f, BIT(rec->lease_return.count));
	if (rec->lease_return.count > held)
		return FUZZ_ILLEGAL;
	f->leases.returned += rec->lease_return.count;
	return FUZZ_LEGAL;
}

/* The lease's address tells fuzz_job() which slice of which operation it was for. */
enum fuzz_verdict fuzz_lease(struct fuzz *f, struct rdg_record *rec, bool wild)
{
	struct fuzz_leases *l = &f->leases;
	const struct rdg_lease_req *req = &l->theirs[l->leased % RDG_SLICES];
	struct fuzz_datagram *d = &f->tx.datagrams[req->cookie];

	if (l->leased == l->taken && !wild)
		return fuzz_grant(f, rec, wild);
	*rec = (struct rdg_record) { .type = RDG_REC_LEASE };
	if (l->leased == l->taken)
		return FUZZ_ILLEGAL;

	l->leased++;
	if (wild || fuzz_one_in(f, 10)) {
		rec->lease.denial = 1 + fuzz_below(f, 3);
		d->causes |= FUZZ_NO_LEASE;
		return FUZZ_LEGAL;
	}
	rec->lease.addr = req->cookie << 32 | req->offset;
	rec->lease.rkey = FUZZ_RKEY;
	if (req->access == RDG_ACCESS_ATOMIC)
		d->causes |= FUZZ_CUT_OFF;
	return FUZZ_LEGAL;
}

/* A LEASE_REQ, a LEASE or a RETURN. */
void fuzz_lease_record(struct fuzz *f, const struct rdg_record *rec)
{
	struct fuzz_leases *l = &f->leases;

	if (rec->type == RDG_REC_LEASE_REQ) {
		if (fuzz_check(f, l->taken - l->back < RDG_SLICES) &&
		    fuzz_check(f, rec->lease_req.cookie && rec->lease_req.cookie <= f->tx.count))
			l->theirs[l->taken++ % RDG_SLICES] = rec->lease_req;
	} else if (rec->type == RDG_REC_RETURN) {
		fuzz_check(f, rec->lease_return.count <= l->leased - l->back);
		l->back += rec->lease_return.count;
	} else if (fuzz_check(f, l->answered != l->asked)) {
		fuzz_check(f, !rec->lease.denial == !!l->ours[l->answered].region.port);
		fuzz_check(f, rec->lease.denial || l->answered < l->exposed);
		l->answered++;
	}
}

static void fuzz_expose(struct fuzz *f, struct rdg_job *job)
{
	struct fuzz_leases *l = &f->leases;
	const struct fuzz_region *region;
	const struct rdg_lease_req *req;

	while (l->exposed != l->asked && !l->ours[l->exposed].region.port)
		l->exposed++;
	if (!fuzz_check(f, l->exposed != l->asked))
		return;
	region = &l->ours[l->exposed].region;
	req = &l->ours[l->exposed++].req;
	fuzz_check(f, job->access == req->access);
	fuzz_check(f, rig_span_is(f->rig, &job->span, region->offset + req->offset, req->length));
	/* These are the device's to choose, and fuzz_check_invalidated() looks for them. */
	job->addr = region->cookie;
	job->rkey = region->port;
	fuzz_tally[FUZZ_EXPOSURES]++;
}

static void fuzz_transfer(struct fuzz *f, const struct rdg_job *job)
{
	u32 offset = lower_32_bits(job->addr);
	struct fuzz_datagram *d;

	if (!fuzz_check(f, job->rkey == FUZZ_RKEY))
		return;
	d = &f->tx.datagrams[upper_32_bits(job->addr)];
	/* After its status the program may have reused the buffer. */
	fuzz_check(f, job->access == d->send.access && !d->has_status);
	fuzz_check(f, job->access != RDG_ACCESS_ATOMIC || !d->moved);
	fuzz_check(f, rig_span_is(f->rig, &job->span, offset,
				  min(d->send.bytes - offset, RDG_SLICE_MAX)));
	d->moved |= BIT(offset / RDG_SLICE_MAX);
	fuzz_tally[FUZZ_TRANSFERS]++;
}

void fuzz_job(struct rig *rig, struct rdg_job *job)
{
	if (job->is_lease)
		fuzz_expose(rig->priv, job);
	else
		fuzz_transfer(rig->priv, job);
}

void fuzz_leases_new_link(struct fuzz *f)
{
	struct fuzz_leases *l = &f->leases;

	l->asked = 0;
	l->exposed = 0;
	l->answered = 0;
	l->returned = 0;
	l->taken = 0;
	l->leased = 0;
	l->back = 0;
}
