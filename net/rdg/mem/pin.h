/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Pinned memory. A pin lasts until neither the protocol nor a device refers to it.
 * Its owner hears of the end only after that, and so may then reuse the memory.
 */
#ifndef _RDG_MEM_PIN_H
#define _RDG_MEM_PIN_H

#include <linux/bvec.h>
#include <linux/highmem.h>
#include <linux/mm.h>
#include <linux/rdg.h>

#include "core/netns.h"

/* Pinned user memory without a gap. */
struct rdg_span {
	struct page	**pages;
	u32		offset;		/* in the first page */
	u32		len;
};

static inline u32 rdg_span_pages(const struct rdg_span *span)
{
	return DIV_ROUND_UP(span->offset + span->len, PAGE_SIZE);
}

/* List @span in @vecs, a page in each. Returns how many that took. */
static inline u32 rdg_span_bvecs(const struct rdg_span *span, struct bio_vec *vecs)
{
	u32 i, offset = span->offset, left = span->len;

	for (i = 0; left; left -= vecs[i++].bv_len, offset = 0)
		vecs[i] = (struct bio_vec) {
			span->pages[i], min_t(u32, left, PAGE_SIZE - offset), offset
		};
	return i;
}

/* Returns what @span has from its byte @at on, but no more than @max bytes. */
static inline struct rdg_span rdg_span_part(const struct rdg_span *span, u32 at, u32 max)
{
	return (struct rdg_span) {
		.pages	= span->pages + (span->offset + at) / PAGE_SIZE,
		.offset	= offset_in_page(span->offset + at),
		.len	= min(span->len - at, max),
	};
}

/* Map the page that has the byte @at of @span, and return that byte. Undo with kunmap_local(). */
static inline void *rdg_span_map(const struct rdg_span *span, u32 at)
{
	at += span->offset;
	return kmap_local_page(span->pages[at / PAGE_SIZE]) + offset_in_page(at);
}

/* A part of an address space that is not pinned. Its keeper holds @mm and @process. */
struct rdg_range {
	struct mm_struct	*mm;
	struct pid		*process;
	unsigned long		addr;
	u64			len;
	u64			max_pinned;	/* the owner's limit, in pages */
	kuid_t			uid;		/* whose share of the slow workers it uses */
};

/* The pins of one owner, such as a socket. It must be drained before it is freed. */
struct rdg_pin_set {
	struct rdg_net		*rn;
	struct work_struct	work;

	/* Protects the rest. */
	spinlock_t		lock;
	unsigned int		nr_pins;
	unsigned int		nr_cancelled;	/* of those, the ones that a cancel waits for */
	unsigned int		nr_idle;	/* and those that @work has yet to finish */
	struct rdg_pinner	*pinner;	/* referenced: the last to have made a pin */
	struct list_head	idle;		/* no longer referenced, for @work to unpin */
};

/* Whoever holds the first reference may write @done, @context, @settled and @status. */
struct rdg_pin {
	refcount_t		ref;
	struct rdg_pin_set	*set;
	struct list_head	node;		/* in set->idle */
	struct mm_struct	*mm;		/* NULL if the pages are the kernel's */
	struct rdg_pinner	*pinner;	/* referenced, if it is for the long term */
	struct rdg_range	*range;		/* or NULL; with it, the pin has no pages */
	struct rdg_pin		*whole;		/* or NULL: the range that this is a part of */
	/* Optional. It is called once the memory is unpinned, and may sleep only without @mm. */
	void			(*done)(struct rdg_pin *pin);
	void			*context;	/* for @done */
	bool			settled;	/* its msg was accepted, and has met its fate */
	u8			status;		/* then, of an operation: RDS_RDMA_* */
	bool			cancelled;
	bool			writable;
	unsigned long		recalled_at;	/* when its owner wanted it back, or 0 */
	struct page		**pages;
	u32			nr_pages;
	u32			len;
	u32			nr_spans;
	struct rdg_span		spans[];
};

static inline struct rdg_pin *rdg_pin_get(struct rdg_pin *pin)
{
	refcount_inc(&pin->ref);
	return pin;
}

/* The pin's owner is done with it, and may be waiting for devices to let go. */
static inline void rdg_pin_recall(struct rdg_pin *pin)
{
	WRITE_ONCE(pin->recalled_at, jiffies | 1);
}

/* Was @pin, which may be NULL, recalled more than @timeout ago? */
static inline bool rdg_pin_is_overdue(const struct rdg_pin *pin, unsigned long timeout)
{
	unsigned long since = pin ? READ_ONCE((pin->whole ?: pin)->recalled_at) : 0;

	return since && time_is_before_jiffies(since + timeout);
}

static inline bool rdg_pin_set_is_empty(const struct rdg_pin_set *set)
{
	return !READ_ONCE(set->nr_pins);
}

struct rdg_pin *rdg_pin_create(struct rdg_pin_set *set, const struct rds_iovec *vecs, u32 count,
			       bool writable);
struct rdg_pin *rdg_pin_kernel(struct rdg_pin_set *set, const struct bio_vec *vecs, u32 len,
			       u32 offset);
struct rdg_pin *rdg_pin_range(struct rdg_pin_set *set, u64 addr, u64 len);
struct rdg_pin *rdg_pin_resident(struct rdg_pin *whole, u64 at, u32 len, bool writable);
void rdg_pin_destroy(struct rdg_pin *pin);
void rdg_pin_put(struct rdg_pin *pin);
void rdg_pin_put_now(struct rdg_pin *pin);
void rdg_pin_set_init(struct rdg_pin_set *set, struct rdg_net *rn);
void rdg_pin_cancel(struct rdg_pin *pin);
void rdg_pin_set_wait_cancelled(struct rdg_pin_set *set);
void rdg_pin_set_drain(struct rdg_pin_set *set);
struct rdg_span rdg_pin_span(const struct rdg_pin *pin, u32 at, u32 max);

#endif /* _RDG_MEM_PIN_H */
