// SPDX-License-Identifier: GPL-2.0
/*
 * Soft-RoCE reads and writes memory with the CPU, so it forgives a missing sync,
 * a wrong direction and a use after unmap. Debug builds therefore show the device
 * only a bounce buffer, which nothing but a sync copies, and track who owns it.
 */

#include "internal.h"

#ifdef CONFIG_RDG_DEBUG

static void rdg_dma_hand_over(struct rdg_dma *dma, u32 len, bool to_cpu)
{
	void *cpu = page_address(dma->page) + dma->offset;
	void *device = page_address(dma->bounce);

	WARN_ON_ONCE(dma->cpu_owns == to_cpu || len > dma->len);
	dma->cpu_owns = to_cpu;
	if (to_cpu && dma->dir != DMA_TO_DEVICE)
		memcpy(cpu, device, len);
	else if (!to_cpu && dma->dir != DMA_FROM_DEVICE)
		memcpy(device, cpu, len);
}

static struct page *rdg_dma_bounce_get(struct rdg_dma *dma, u32 *offset)
{
	dma->bounce = alloc_pages(GFP_ATOMIC | __GFP_COMP | __GFP_NOWARN, get_order(dma->len));
	if (!dma->bounce)
		return NULL;
	dma->cpu_owns = true;
	rdg_dma_hand_over(dma, dma->len, false);
	*offset = 0;
	return dma->bounce;
}

/* KASAN then catches a device that still uses the address. */
static void rdg_dma_bounce_put(struct rdg_dma *dma)
{
	put_page(dma->bounce);
}

static void rdg_dma_check_post(const struct rdg_dma *dma, u32 offset, u32 len)
{
	WARN_ON_ONCE(!dma->page || dma->cpu_owns || offset + len > dma->len);
}

/*
 * Merge the entries into one, as an IOMMU may, and spoil the others. Atomics of
 * several peers must meet in one word, so they get no copy of it.
 */
static void rdg_dma_sg_bounce_get(struct rdg_dma_sg *sg, u32 len)
{
	struct scatterlist *first = sg->entries;
	unsigned int i;
	void *device;

	sg->bounce = sg->dir == DMA_BIDIRECTIONAL ? NULL :
		     alloc_pages(GFP_KERNEL | __GFP_COMP | __GFP_NOWARN,
				 get_order(first->offset + len));
	if (!sg->bounce)
		return;
	device = page_address(sg->bounce) + first->offset;
	sg_copy_to_buffer(first, sg->table.orig_nents, device, len);
	for (i = 0; i < sg->table.orig_nents; i++) {
		sg_dma_address(first + i) = i ? 0 : (uintptr_t)device;
		sg_dma_len(first + i) = i ? 1 : len;
	}
	sg->table.nents = 1;
}

static void rdg_dma_sg_hand_over(struct rdg_dma_sg *sg)
{
	if (sg->bounce && sg->dir == DMA_FROM_DEVICE)
		sg_copy_from_buffer(sg->entries, sg->table.orig_nents,
				    page_address(sg->bounce) + sg->entries->offset,
				    sg_dma_len(sg->entries));
}

static void rdg_dma_sg_bounce_put(struct rdg_dma_sg *sg)
{
	if (sg->bounce)
		put_page(sg->bounce);
}

#else

static void rdg_dma_sg_bounce_get(struct rdg_dma_sg *sg, u32 len) { }
static void rdg_dma_sg_hand_over(struct rdg_dma_sg *sg) { }
static void rdg_dma_sg_bounce_put(struct rdg_dma_sg *sg) { }
static void rdg_dma_hand_over(struct rdg_dma *dma, u32 len, bool to_cpu) { }
static void rdg_dma_bounce_put(struct rdg_dma *dma) { }
static void rdg_dma_check_post(const struct rdg_dma *dma, u32 offset, u32 len) { }

static struct page *rdg_dma_bounce_get(struct rdg_dma *dma, u32 *offset)
{
	return dma->page;
}

#endif

void rdg_dma_count(struct rdg_domain *dom, int change)
{
	atomic_add(change, &dom->mappings);
	rdg_count_add(dom->rn, dma_mappings, change);
}

int rdg_dma_map(struct rdg_domain *dom, struct rdg_dma *dma, struct page *page, u32 offset,
		u32 len, enum dma_data_direction dir)
{
	struct ib_device *device = dom->pd->device;
	struct page *visible;

	*dma = (struct rdg_dma) { .page = page, .offset = offset, .len = len, .dir = dir };
	visible = rdg_dma_bounce_get(dma, &offset);
	if (!visible)
		goto fail;
	dma->addr = ib_dma_map_page(device, visible, offset, len, dir);
	if (ib_dma_mapping_error(device, dma->addr)) {
		rdg_dma_bounce_put(dma);
		goto fail;
	}
	get_page(page);
	rdg_dma_count(dom, 1);
	return 0;

fail:
	dma->page = NULL;
	return -ENOMEM;
}

/* A new buffer, which goes with its mapping. */
int rdg_dma_alloc(struct rdg_domain *dom, struct rdg_dma *dma, u32 size,
		  enum dma_data_direction dir, gfp_t gfp)
{
	struct page *page = alloc_pages(gfp | __GFP_COMP | __GFP_NOWARN, get_order(size));
	int err;

	if (!page)
		return -ENOMEM;
	err = rdg_dma_map(dom, dma, page, 0, size, dir);
	put_page(page);
	return err;
}

void rdg_dma_unmap(struct rdg_domain *dom, struct rdg_dma *dma)
{
	ib_dma_unmap_page(dom->pd->device, dma->addr, dma->len, dma->dir);
	rdg_dma_bounce_put(dma);
	put_page(dma->page);
	dma->page = NULL;
	rdg_dma_count(dom, -1);
}

void rdg_dma_for_cpu(struct rdg_domain *dom, struct rdg_dma *dma, u32 len)
{
	ib_dma_sync_single_for_cpu(dom->pd->device, dma->addr, len, dma->dir);
	rdg_dma_hand_over(dma, len, true);
}

void rdg_dma_for_device(struct rdg_domain *dom, struct rdg_dma *dma, u32 len)
{
	rdg_dma_hand_over(dma, len, false);
	ib_dma_sync_single_for_device(dom->pd->device, dma->addr, len, dma->dir);
}

struct ib_sge rdg_dma_sge(struct rdg_domain *dom, const struct rdg_dma *dma, u32 offset, u32 len)
{
	rdg_dma_check_post(dma, offset, len);
	return (struct ib_sge) {
		.addr	= dma->addr + offset,
		.length	= len,
		.lkey	= dom->pd->local_dma_lkey,
	};
}

void rdg_span_to_sg(struct scatterlist *sg, const struct rdg_span *span)
{
	u32 offset = span->offset, left = span->len, i;

	sg_init_table(sg, rdg_span_pages(span));
	for (i = 0; left; i++, offset = 0) {
		sg_set_page(&sg[i], span->pages[i], min_t(u32, left, PAGE_SIZE - offset), offset);
		left -= sg[i].length;
	}
}

int rdg_dma_map_sg(struct rdg_domain *dom, struct rdg_dma_sg *sg, const struct rdg_span *span,
		   enum dma_data_direction dir)
{
	struct ib_device *device = dom->pd->device;

	rdg_span_to_sg(sg->entries, span);
	sg->table = (struct sg_table) { .sgl = sg->entries, .orig_nents = rdg_span_pages(span) };
	sg->dir = dir;
	if (ib_dma_map_sgtable_attrs(device, &sg->table, dir, 0))
		return -ENOMEM;
	if (ib_uses_virt_dma(device))
		rdg_dma_sg_bounce_get(sg, span->len);
	rdg_dma_count(dom, 1);
	return 0;
}

void rdg_dma_sg_for_cpu(struct rdg_domain *dom, struct rdg_dma_sg *sg)
{
	if (ib_uses_virt_dma(dom->pd->device))
		rdg_dma_sg_hand_over(sg);
	else
		dma_sync_sgtable_for_cpu(dom->pd->device->dma_device, &sg->table, sg->dir);
}

/* The program may be using the memory again, so a bounce buffer is not copied back. */
void rdg_dma_unmap_sg(struct rdg_domain *dom, struct rdg_dma_sg *sg)
{
	ib_dma_unmap_sgtable_attrs(dom->pd->device, &sg->table, sg->dir, DMA_ATTR_SKIP_CPU_SYNC);
	rdg_dma_sg_bounce_put(sg);
	rdg_dma_count(dom, -1);
}
