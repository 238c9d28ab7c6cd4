/* SPDX-License-Identifier: GPL-2.0 */
/* What pins, ranges and faults share. */
#ifndef _RDG_MEM_INTERNAL_H
#define _RDG_MEM_INTERNAL_H

#include "pin.h"

/* pin.c */
u32 rdg_vec_pages(const struct rds_iovec *vec);
void rdg_pin_enlist(struct rdg_pin *pin, struct rdg_pin_set *set);
bool rdg_mm_charge(struct mm_struct *mm, u32 pages, u64 limit);
void rdg_unpin_pages(struct mm_struct *mm, struct page **pages, u32 count, u32 charged, bool dirty);

/* range.c */
bool rdg_range_is_live(const struct rdg_range *range);
void rdg_range_free(struct rdg_range *range);
void rdg_part_unpin(struct rdg_pin *part);

#endif /* _RDG_MEM_INTERNAL_H */
