// SPDX-License-Identifier: GPL-2.0
/* Memory that is only named, and parts of it that are pinned for one transfer. */

#include <linux/pagemap.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "core/compat.h"
#include "internal.h"
#include "slow.h"

/* Pages that a device wrote to, and that somebody has locked. */
struct rdg_locked_pages {
	struct rdg_slow_work	slow;
	struct mm_struct	*mm;
	struct page		**pages;
	u32			count;
};

bool rdg_range_is_live(const struct rdg_range *range)
{
	return rdg_process_is_live(range->process, range->mm, false);
}

void rdg_range_free(struct rdg_range *range)
{
	put_pid(range->process);
	kfree(range);
}

/**
 * rdg_pin_range() - make a pin that only names memory of the calling process
 * @set: the set of pins
 * @addr: where the memory begins
 * @len: its length
 *
 * Nothing need be mapped there. rdg_pin_resident() pins parts of it, under the
 * RLIMIT_MEMLOCK that the process has now. The caller has the first reference.
 *
 * Context: Process context. May sleep.
 * Return: The pin; or -EINVAL, -EMSGSIZE, -EFAULT, -EPERM or -ENOMEM.
 */
struct rdg_pin *rdg_pin_range(struct rdg_pin_set *set, u64 addr, u64 len)
{
	u64 limit = rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT;
	struct rdg_range *range;
	struct rdg_pin *pin;

	if (len > RDG_MAX_ON_DEMAND)
		return ERR_PTR(-EMSGSIZE);
	if (!len || len > ULONG_MAX || addr > ULONG_MAX - len)
		return ERR_PTR(-EINVAL);
	if (!access_ok(u64_to_user_ptr(addr), len))
		return ERR_PTR(-EFAULT);
	if (ns_capable_noaudit(&init_user_ns, CAP_IPC_LOCK))
		limit = S64_MAX;
	if (!limit) {
		rdg_count(set->rn, pins_denied);
		return ERR_PTR(-EPERM);
	}

	range = kmalloc(sizeof(*range), GFP_KERNEL_ACCOUNT);
	if (!range)
		return ERR_PTR(-ENOMEM);
	pin = rdg_pin_create(set, NULL, 0, false);
	if (IS_ERR(pin)) {
		kfree(range);
		return pin;
	}
	*range = (struct rdg_range) {
		.mm = pin->mm, .process = get_pid(task_tgid(current)), .addr = addr, .len = len,
		.max_pinned = limit, .uid = rdg_current_uid(),
	};
	pin->range = range;
	return pin;
}

/* This neither faults nor waits for the mmap lock, behind which another's fault may be stuck. */
static bool rdg_pin_without_fault(struct rdg_pin *pin, unsigned long addr, u32 pages)
{
	unsigned int flags = FOLL_NOFAULT | (pin->writable ? FOLL_WRITE : 0);
	long got = 0;

	if (!mmget_not_zero(pin->mm))
		return false;
	if (mmap_read_trylock(pin->mm)) {
		got = pin_user_pages_remote(pin->mm, addr & PAGE_MASK, pages, flags, pin->pages,
					    NULL);
		mmap_read_unlock(pin->mm);
	}
	/* If the owner has exited meanwhile, taking its memory down is too slow to do here. */
	mmput_async(pin->mm);
	pin->nr_pages = max(got, 0L);
	return got == pages;
}

/**
 * rdg_pin_resident() - pin a part of a range, if that can be done at once
 * @whole: a pin from rdg_pin_range(). The new pin refers to it until it is unpinned
 * @at: where the part begins in it
 * @len: the length of the part
 * @writable: whether a device may write to it
 *
 * Like direct I/O, this pins for one transfer and not for the long term. So it also
 * takes files' pages. The caller has the first reference.
 *
 * Context: Process context, of any task. May sleep, but waits for no page fault.
 * Return: The pin; or NULL if a page is not there, or the limit or memory is short.
 */
struct rdg_pin *rdg_pin_resident(struct rdg_pin *whole, u64 at, u32 len, bool writable)
{
	struct rds_iovec vec = { whole->range->addr + at, len };
	u32 pages = rdg_vec_pages(&vec);
	struct rdg_pin *pin;

	pin = kzalloc(struct_size(pin, spans, 1), GFP_KERNEL);
	if (!pin)
		return NULL;
	pin->mm = whole->mm;
	pin->writable = writable;
	if (!rdg_range_is_live(whole->range) ||
	    !rdg_mm_charge(pin->mm, pages, whole->range->max_pinned))
		goto free;
	pin->pages = kmalloc_array(pages, sizeof(*pin->pages), GFP_KERNEL);
	if (!pin->pages || !rdg_pin_without_fault(pin, vec.addr, pages))
		goto drop_pages;

	pin->len = len;
	pin->spans[pin->nr_spans++] = (struct rdg_span) {
		.pages = pin->pages, .offset = offset_in_page(vec.addr), .len = len,
	};
	pin->whole = rdg_pin_get(whole);
	mmgrab(pin->mm);
	rdg_count_add(whole->set->rn, pinned_pages, pages);
	rdg_pin_enlist(pin, whole->set);
	return pin;

drop_pages:
	rdg_unpin_pages(pin->mm, pin->pages, pin->nr_pages, pages, false);
free:
	kfree(pin);
	return NULL;
}

static void rdg_locked_pages_unpin(struct rdg_slow_work *slow)
{
	struct rdg_locked_pages *locked = container_of(slow, struct rdg_locked_pages, slow);

	rdg_unpin_pages(locked->mm, locked->pages, locked->count, locked->count, true);
	mmdrop(locked->mm);
	kfree(locked);
}

/* The pages stay charged to their owner meanwhile, which bounds this work. */
static bool rdg_part_unpin_later(struct rdg_pin *part)
{
	struct rdg_locked_pages *locked = kmalloc(sizeof(*locked), GFP_KERNEL);

	if (!locked)
		return false;
	*locked = (struct rdg_locked_pages) {
		.slow.func = rdg_locked_pages_unpin,
		.mm = part->mm, .pages = part->pages, .count = part->nr_pages,
	};
	mmgrab(part->mm);
	if (rdg_slow_queue(&locked->slow, part->whole->range->uid, UINT_MAX))
		return true;
	mmdrop(part->mm);
	kfree(locked);
	return false;
}

static bool rdg_part_try_dirty(const struct rdg_pin *part)
{
	u32 i;

	for (i = 0; i < part->nr_pages; i++) {
		struct folio *folio = page_folio(part->pages[i]);

		if (folio_test_dirty(folio))
			continue;
		if (!folio_trylock(folio))
			return false;
		folio_mark_dirty(folio);
		folio_unlock(folio);
	}
	return true;
}

/* Dirtying a page takes its lock, which a slow file system may hold for as long as it likes. */
void rdg_part_unpin(struct rdg_pin *part)
{
	bool locked = part->writable && !rdg_part_try_dirty(part);

	if (!locked || !rdg_part_unpin_later(part))
		rdg_unpin_pages(part->mm, part->pages, part->nr_pages, part->nr_pages, locked);
}
