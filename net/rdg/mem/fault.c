// SPDX-License-Identifier: GPL-2.0
/* Page faults in programs' memory, and the wait for room under their limits. */

#include <linux/memcontrol.h>
#include <linux/sched/mm.h>
#include <linux/wait_bit.h>

#include "core/compat.h"
#include "fault.h"
#include "internal.h"

/* For each user on the whole host. */
#define RDG_FAULTS_MAX		4096
/* Only rdg's own unpinning wakes the wait for room, so that also looks again this often. */
#define RDG_ROOM_POLL		(HZ / 10)

/* It takes a pin, if only for a moment, to end the sharing of a page after a fork. */
static bool rdg_fault_page(struct mm_struct *mm, unsigned long addr, bool write)
{
	struct page *page;
	int locked = 1;
	long got;

	/* A worker gets no signal, but a killable wait is not reported as a hung task. */
	if (mmap_read_lock_killable(mm))
		return false;
	got = pin_user_pages_remote(mm, addr, 1, write ? FOLL_WRITE : 0, &page, &locked);
	if (locked)
		mmap_read_unlock(mm);
	if (got == 1)
		unpin_user_page(page);
	return got == 1;
}

/* Returns whether the part that is needed could be faulted in. */
static bool rdg_fault_pages(struct rdg_fault *fault)
{
	const struct rdg_range *range = &fault->range;
	unsigned long addr = range->addr & PAGE_MASK;
	struct mem_cgroup *memcg, *old;

	if (!rdg_range_is_live(range) || !mmget_not_zero(range->mm))
		return false;
	/* The owner pays for the page cache and the page tables, as if it had faulted itself. */
	memcg = get_mem_cgroup_from_mm(range->mm);
	old = set_active_memcg(memcg);
	while (addr < range->addr + range->len && !READ_ONCE(fault->abandoned) &&
	       rdg_range_is_live(range) && rdg_fault_page(range->mm, addr, fault->write)) {
		addr += PAGE_SIZE;
		cond_resched();
	}
	set_active_memcg(old);
	mem_cgroup_put(memcg);
	mmput(range->mm);
	return addr >= range->addr + fault->needed;
}

/* Returns how many of the bytes that are needed the owner's limit has room for. */
static u32 rdg_fault_room(const struct rdg_fault *fault)
{
	const struct rdg_range *range = &fault->range;
	s64 pages = range->max_pinned - atomic64_read(&range->mm->pinned_vm);

	if (pages <= 0)
		return 0;
	if (pages > PFN_UP(fault->needed))
		return fault->needed;
	return min_t(u32, fault->needed, pages * PAGE_SIZE - offset_in_page(range->addr));
}

/* Leases come back without help, so only the owner's lasting pins can outlast this wait. */
static int rdg_fault_await_room(struct rdg_fault *fault)
{
	unsigned long deadline = jiffies + fault->timeout;
	u32 room;

	do {
		wait_var_event_timeout(&fault->range.mm->pinned_vm, (room = rdg_fault_room(fault)),
				       RDG_ROOM_POLL);
	} while (!room && !READ_ONCE(fault->abandoned) && time_is_after_jiffies(deadline));
	return room ? room : -ENOBUFS;
}

static void rdg_fault_put_range(const struct rdg_range *range)
{
	mmdrop(range->mm);
	put_pid(range->process);
}

static void rdg_fault_run(struct rdg_slow_work *slow)
{
	struct rdg_fault *fault = container_of(slow, struct rdg_fault, slow);
	int result = rdg_fault_pages(fault) ? rdg_fault_await_room(fault) : -EFAULT;

	rdg_fault_put_range(&fault->range);
	fault->done(fault, result);
}

/**
 * rdg_fault_start() - have a worker fault memory in
 * @fault: what to do. The caller holds the pin that its range is a part of
 *
 * Context: Any context but hardirq.
 * Return: true, and then fault->done() will be called; or false if the owner has too many
 *	faults, or memory is short.
 */
bool rdg_fault_start(struct rdg_fault *fault)
{
	mmgrab(fault->range.mm);
	get_pid(fault->range.process);
	fault->slow.func = rdg_fault_run;
	if (rdg_slow_queue(&fault->slow, fault->range.uid, RDG_FAULTS_MAX))
		return true;
	/* The caller's pin has references too, so this frees nothing. */
	rdg_fault_put_range(&fault->range);
	return false;
}
