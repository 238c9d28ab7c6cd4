// SPDX-License-Identifier: GPL-2.0
/* Pinning memory, and unpinning it again, which only rdg_pin_release() does. */

#include <linux/mm.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/wait_bit.h>

#include "internal.h"

/* A larger pin is not worth the time with bottom halves off. Nor is its array from vmalloc(). */
#define RDG_UNPIN_NOW_MAX	17

u32 rdg_vec_pages(const struct rds_iovec *vec)
{
	return DIV_ROUND_UP(offset_in_page(vec->addr) + (u32)vec->bytes, PAGE_SIZE);
}

static int rdg_pin_measure(struct rdg_pin *pin, const struct rds_iovec *vecs, u32 count, u32 *pages)
{
	u32 i;

	for (i = 0; i < count; i++) {
		if (vecs[i].bytes > RDG_MAX_REGION - pin->len)
			return -EMSGSIZE;
		if (!vecs[i].bytes || vecs[i].addr > ULONG_MAX - vecs[i].bytes)
			return -EINVAL;
		pin->len += vecs[i].bytes;
		*pages += rdg_vec_pages(&vecs[i]);
	}
	return 0;
}

void rdg_pin_enlist(struct rdg_pin *pin, struct rdg_pin_set *set)
{
	refcount_set(&pin->ref, 1);
	pin->set = set;
	spin_lock_bh(&set->lock);
	WRITE_ONCE(set->nr_pins, set->nr_pins + 1);
	spin_unlock_bh(&set->lock);
}

bool rdg_mm_charge(struct mm_struct *mm, u32 pages, u64 limit)
{
	if (atomic64_add_return(pages, &mm->pinned_vm) <= limit)
		return true;
	atomic64_sub(pages, &mm->pinned_vm);
	return false;
}

static int rdg_pin_charge(struct rdg_net *rn, struct rdg_pinner *pinner, u32 pages)
{
	u64 limit = rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT;

	if (!pages ||
	    (!rdg_pinner_is_barred(pinner, limit) && rdg_mm_charge(current->mm, pages, limit)))
		return 0;
	if (capable(CAP_IPC_LOCK)) {
		atomic64_add(pages, &current->mm->pinned_vm);
		return 0;
	}
	rdg_count(rn, pins_denied);
	return limit ? -ENOMEM : -EPERM;
}

static int rdg_pin_vec(struct rdg_pin *pin, const struct rds_iovec *vec)
{
	unsigned int flags = FOLL_LONGTERM | (pin->writable ? FOLL_WRITE : 0);
	u32 end = pin->nr_pages + rdg_vec_pages(vec);
	unsigned long addr = vec->addr & PAGE_MASK;

	pin->spans[pin->nr_spans++] = (struct rdg_span) {
		.pages	= pin->pages + pin->nr_pages,
		.offset	= offset_in_page(vec->addr),
		.len	= vec->bytes,
	};
	while (pin->nr_pages < end) {
		/* Interrupts are off while a batch is pinned, so keep the batches short. */
		int got = pin_user_pages_fast(addr, min(end - pin->nr_pages, 512U), flags,
					      pin->pages + pin->nr_pages);

		if (got <= 0)
			return got == -ENOMEM ? got : -EFAULT;
		pin->nr_pages += got;
		addr += got * PAGE_SIZE;
		cond_resched();
	}
	return 0;
}

/* This also frees the array, and takes @charged pages off the owner's count. */
void rdg_unpin_pages(struct mm_struct *mm, struct page **pages, u32 count, u32 charged, bool dirty)
{
	unpin_user_pages_dirty_lock(pages, count, dirty);
	kvfree(pages);
	atomic64_sub(charged, &mm->pinned_vm);
	/* A fault may be waiting for room under the limit. */
	smp_mb__after_atomic();
	wake_up_var(&mm->pinned_vm);
}

/**
 * rdg_pin_create() - pin memory of the calling process
 * @set: the set of pins
 * @vecs: the memory
 * @count: how many vectors it has, which may be 0
 * @writable: whether a device may write to it
 *
 * The pages count against RLIMIT_MEMLOCK. The caller has the first reference.
 *
 * Context: Process context. May sleep.
 * Return: The pin; or -EINVAL, -EMSGSIZE, -EFAULT, -EPERM or -ENOMEM.
 */
struct rdg_pin *rdg_pin_create(struct rdg_pin_set *set, const struct rds_iovec *vecs, u32 count,
			       bool writable)
{
	struct rdg_pin *pin;
	u32 i, pages = 0;
	int err;

	if (!current->mm)
		return ERR_PTR(-EFAULT);
	pin = kzalloc(struct_size(pin, spans, count), GFP_KERNEL_ACCOUNT);
	if (!pin)
		return ERR_PTR(-ENOMEM);
	pin->mm = current->mm;
	pin->writable = writable;
	err = rdg_pin_measure(pin, vecs, count, &pages);
	if (err)
		goto free;
	pin->pinner = rdg_pinner_current(set);
	err = pin->pinner ? rdg_pin_charge(set->rn, pin->pinner, pages) : -ENOMEM;
	if (err)
		goto free;

	pin->pages = kvmalloc_array(pages, sizeof(*pin->pages), GFP_KERNEL_ACCOUNT);
	err = pin->pages ? 0 : -ENOMEM;
	for (i = 0; !err && i < count; i++)
		err = rdg_pin_vec(pin, &vecs[i]);
	if (err)
		goto drop_pages;

	mmgrab(pin->mm);
	atomic_long_add(pages, &pin->pinner->pages);
	rdg_count_add(set->rn, pinned_pages, pages);
	rdg_pin_enlist(pin, set);
	return pin;

drop_pages:
	rdg_unpin_pages(pin->mm, pin->pages, pin->nr_pages, pages, false);
free:
	rdg_pinner_put(pin->pinner);
	kfree(pin);
	return ERR_PTR(err);
}

/**
 * rdg_pin_kernel() - make a pin of the kernel's own pages
 * @set: the set of pins
 * @vecs: the pages. Either one vector within a page, or several that are whole but for the last
 * @len: their length in all
 * @offset: how many bytes to leave out at the start, within the first page
 *
 * The pin takes its own references to the pages. The caller has its first reference.
 *
 * Context: Process context. May sleep.
 * Return: The pin, or NULL if memory is short.
 */
struct rdg_pin *rdg_pin_kernel(struct rdg_pin_set *set, const struct bio_vec *vecs, u32 len,
			       u32 offset)
{
	struct page **pages = kmalloc_array(PFN_UP(len), sizeof(*pages), GFP_KERNEL);
	struct rdg_pin *pin = kzalloc(struct_size(pin, spans, 1), GFP_KERNEL);
	u32 start = vecs->bv_offset + offset;
	unsigned int i;

	if (!pin || !pages) {
		kfree(pin);
		kfree(pages);
		return NULL;
	}
	for (; pin->nr_pages < PFN_UP(len); vecs++) {
		for (i = 0; i < PFN_UP(vecs->bv_len); i++) {
			get_page(vecs->bv_page);
			pages[pin->nr_pages++] = vecs->bv_page + i;
		}
	}
	pin->pages = pages;
	pin->len = len - offset;
	pin->spans[pin->nr_spans++] = (struct rdg_span) { pages, start, pin->len };
	rdg_pin_enlist(pin, set);
	return pin;
}

static void rdg_pin_release(struct rdg_pin *pin)
{
	if (pin->mm) {
		if (pin->whole)
			rdg_part_unpin(pin);
		else
			rdg_unpin_pages(pin->mm, pin->pages, pin->nr_pages, pin->nr_pages,
					pin->writable);
		if (pin->pinner)
			atomic_long_sub(pin->nr_pages, &pin->pinner->pages);
		rdg_pinner_put(pin->pinner);
		mmdrop(pin->mm);
		rdg_count_add(pin->set->rn, pinned_pages, -(s64)pin->nr_pages);
	} else {
		release_pages(pin->pages, pin->nr_pages);
		kfree(pin->pages);
	}
}

/* With its last pin the set may go, so this wakes whoever waits for that. */
static void rdg_pin_free(struct rdg_pin *pin, bool was_idle)
{
	struct rdg_pin_set *set = pin->set;

	spin_lock_bh(&set->lock);
	WRITE_ONCE(set->nr_pins, set->nr_pins - 1);
	if (pin->cancelled)
		WRITE_ONCE(set->nr_cancelled, set->nr_cancelled - 1);
	set->nr_idle -= was_idle;
	spin_unlock_bh(&set->lock);
	kfree(pin);
	/* Pairs with the barrier in wait_var_event(). The wake-up only hashes the address. */
	smp_mb();
	wake_up_var(&set->nr_pins);
}

static void rdg_pin_unpin(struct rdg_pin *pin, bool was_idle)
{
	rdg_pin_release(pin);
	if (pin->done)
		pin->done(pin);
	if (pin->whole)
		rdg_pin_put(pin->whole);
	if (pin->range)
		rdg_range_free(pin->range);
	rdg_pin_free(pin, was_idle);
}

/**
 * rdg_pin_destroy() - wait until the caller has the only reference, and unpin
 * @pin: the pin, to which nothing may add a reference any more
 *
 * Context: Process context. May sleep.
 */
void rdg_pin_destroy(struct rdg_pin *pin)
{
	wait_var_event(pin, refcount_dec_if_one(&pin->ref));
	rdg_pin_unpin(pin, false);
}

/**
 * rdg_pin_put() - drop a reference
 * @pin: the pin
 *
 * After the last one, a work item unpins the memory and calls pin->done.
 *
 * Context: Any context but hardirq.
 */
void rdg_pin_put(struct rdg_pin *pin)
{
	struct rdg_pin_set *set = pin->set;

	if (!refcount_dec_and_test(&pin->ref)) {
		/* The wake-up only hashes the address, so @pin may be gone by then. */
		smp_mb__after_atomic();
		wake_up_var(pin);
		return;
	}
	spin_lock_bh(&set->lock);
	list_add_tail(&pin->node, &set->idle);
	set->nr_idle++;
	queue_work(rdg_peer_wq, &set->work);
	spin_unlock_bh(&set->lock);
}

/* Marking a page as dirty may sleep. A buffer that is used again and again is dirty already. */
static bool rdg_pin_needs_dirtying(const struct rdg_pin *pin)
{
	u32 i;

	for (i = 0; pin->writable && i < pin->nr_pages; i++)
		if (!folio_test_dirty(page_folio(pin->pages[i])))
			return true;
	return false;
}

/**
 * rdg_pin_put_now() - drop a reference, and if possible unpin without waiting for a work item
 * @pin: the pin of a msg
 *
 * Context: Any context but hardirq. The caller holds no lock that pin->done takes.
 */
void rdg_pin_put_now(struct rdg_pin *pin)
{
	struct rdg_pin_set *set = pin->set;
	bool now = false;

	/*
	 * It must not overtake the pins that the work item has. Nor may it drop the last reference
	 * to its pinner, and so to its address space; the set's stays while we hold this lock.
	 */
	spin_lock_bh(&set->lock);
	if (pin->pinner && pin->pinner == set->pinner && !set->nr_idle &&
	    pin->nr_pages <= RDG_UNPIN_NOW_MAX && !rdg_pin_needs_dirtying(pin))
		now = refcount_dec_if_one(&pin->ref);
	if (now) {
		pin->writable = false;
		rdg_pin_release(pin);
	}
	spin_unlock_bh(&set->lock);
	if (!now) {
		rdg_pin_put(pin);
		return;
	}
	if (pin->done)
		pin->done(pin);
	rdg_pin_free(pin, false);
}

static void rdg_pin_set_work(struct work_struct *work)
{
	struct rdg_pin_set *set = container_of(work, struct rdg_pin_set, work);
	struct rdg_pin *pin, *next;
	LIST_HEAD(pins);

	spin_lock_bh(&set->lock);
	list_splice_init(&set->idle, &pins);
	spin_unlock_bh(&set->lock);

	list_for_each_entry_safe(pin, next, &pins, node)
		rdg_pin_unpin(pin, true);
}

/**
 * rdg_pin_set_init() - prepare an empty set of pins
 * @set: the set of pins
 * @rn: the namespace
 *
 * Context: Any context.
 */
void rdg_pin_set_init(struct rdg_pin_set *set, struct rdg_net *rn)
{
	*set = (struct rdg_pin_set) { .rn = rn, .idle = LIST_HEAD_INIT(set->idle) };
	spin_lock_init(&set->lock);
	INIT_WORK(&set->work, rdg_pin_set_work);
}

/**
 * rdg_pin_cancel() - make rdg_pin_set_wait_cancelled() wait for a pin
 * @pin: the pin, which is referenced and not yet cancelled
 *
 * Context: Any context but hardirq.
 */
void rdg_pin_cancel(struct rdg_pin *pin)
{
	spin_lock_bh(&pin->set->lock);
	pin->cancelled = true;
	WRITE_ONCE(pin->set->nr_cancelled, pin->set->nr_cancelled + 1);
	spin_unlock_bh(&pin->set->lock);
}

/**
 * rdg_pin_set_wait_cancelled() - wait until the cancelled pins are unpinned
 * @set: the set of pins
 *
 * The program may then reuse their memory at once.
 *
 * Context: Process context. Sleeps until then, or until a fatal signal.
 */
void rdg_pin_set_wait_cancelled(struct rdg_pin_set *set)
{
	wait_var_event_killable(&set->nr_pins, !READ_ONCE(set->nr_cancelled));
}

/**
 * rdg_pin_set_drain() - wait until every pin is unpinned
 * @set: the set of pins
 *
 * A dead or stubborn peer can delay this only until its link ends. The set may then be
 * freed.
 *
 * Context: Process context. May sleep.
 */
void rdg_pin_set_drain(struct rdg_pin_set *set)
{
	wait_var_event(&set->nr_pins, !READ_ONCE(set->nr_pins));
	/* Whoever has freed the last pin may still hold the lock. */
	spin_lock_bh(&set->lock);
	spin_unlock_bh(&set->lock);
	cancel_work_sync(&set->work);
	rdg_pinner_put(set->pinner);
}

/**
 * rdg_pin_span() - find a part of a pin's memory
 * @pin: the pin
 * @at: the byte at which the part begins
 * @max: the most bytes that are wanted
 *
 * Context: Any context.
 * Return: The part. It is shorter than @max if the vector that holds @at ends sooner.
 */
struct rdg_span rdg_pin_span(const struct rdg_pin *pin, u32 at, u32 max)
{
	const struct rdg_span *span = pin->spans;

	for (; at >= span->len; span++)
		at -= span->len;
	return rdg_span_part(span, at, max);
}
