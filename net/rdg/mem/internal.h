/* SPDX-License-Identifier: GPL-2.0 */
/* What pins, ranges and faults share. */
#ifndef _RDG_MEM_INTERNAL_H
#define _RDG_MEM_INTERNAL_H

#include "pin.h"
#include "user.h"

/* One process, as the maker of some pins. */
struct rdg_pinner {
	refcount_t		ref;
	struct rdg_user		*user;		/* referenced, as are the next two */
	struct pid		*process;
	struct mm_struct	*mm;
	struct list_head	node;		/* in user->pinners */
	atomic_long_t		pages;
};

/* pin.c */
u32 rdg_vec_pages(const struct rds_iovec *vec);
void rdg_pin_enlist(struct rdg_pin *pin, struct rdg_pin_set *set);
bool rdg_mm_charge(struct mm_struct *mm, u32 pages, u64 limit);
void rdg_unpin_pages(struct mm_struct *mm, struct page **pages, u32 count, u32 charged, bool dirty);

/* pinner.c */
bool rdg_process_is_live(struct pid *process, const struct mm_struct *mm, bool or_exiting);
bool rdg_pinner_is_barred(const struct rdg_pinner *pinner, u64 limit);
struct rdg_pinner *rdg_pinner_current(struct rdg_pin_set *set);
void rdg_pinner_put(struct rdg_pinner *pinner);

/* range.c */
bool rdg_range_is_live(const struct rdg_range *range);
void rdg_range_free(struct rdg_range *range);
void rdg_part_unpin(struct rdg_pin *part);

/* user.c */
kuid_t rdg_current_uid(void);

#endif /* _RDG_MEM_INTERNAL_H */
