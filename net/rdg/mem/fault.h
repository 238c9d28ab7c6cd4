/* SPDX-License-Identifier: GPL-2.0 */
/* Faulting a program's memory in, on a peer's behalf. */
#ifndef _RDG_MEM_FAULT_H
#define _RDG_MEM_FAULT_H

#include "pin.h"
#include "slow.h"

/* Whoever starts one fills in all but @slow. */
struct rdg_fault {
	struct rdg_range	range;		/* to fault in */
	u32			needed;		/* of that; the rest is only read ahead */
	bool			write;
	bool			abandoned;	/* it may be set at any time, to save work */
	unsigned long		timeout;	/* of the wait for room under the limit */
	/*
	 * The fault has ended, and may be freed. @result is how many bytes could now be
	 * pinned; or -EFAULT, or -ENOBUFS if the limit left no room. This may sleep.
	 */
	void			(*done)(struct rdg_fault *fault, int result);
	struct rdg_slow_work	slow;
};

bool rdg_fault_start(struct rdg_fault *fault);

#endif /* _RDG_MEM_FAULT_H */
