/* SPDX-License-Identifier: GPL-2.0 */
/* Pinned user memory. */
#ifndef _RDG_MEM_PIN_H
#define _RDG_MEM_PIN_H

#include <linux/mm.h>

struct rdg_pin;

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

void rdg_pin_put(struct rdg_pin *pin);

#endif /* _RDG_MEM_PIN_H */
