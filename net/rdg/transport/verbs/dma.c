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
	WARN_ON_ONCE(dma->cpu_owns == to_cpu || len > dma->len);
	dma->cpu_owns = to_cpu;
	if (to_cpu && dma->dir != DMA_TO_DEVICE)
		memcpy(dma->cpu, dma->bounce, len);
	else if (!to_cpu && dma->dir != DMA_FROM_DEVICE)
		memcpy(dma->bounce, dma->cpu, len);
}

/* Turn @page and @offset into those of what the device shall see. */
static bool rdg_dma_bounce_get(struct rdg_dma *dma, struct page **page, u32 *offset)
{
	dma->bounce = kmalloc(dma->len, GFP_ATOMIC | __GFP_NOWARN);
	if (!dma->bounce)
		return false;
	dma->cpu_owns = true;
	rdg_dma_hand_over(dma, dma->len, false);
	*page = virt_to_page(dma->bounce);
	*offset = offset_in_page(dma->bounce);
	return true;
}

/* KASAN then catches a device that still uses the address. */
static void rdg_dma_bounce_put(struct rdg_dma *dma)
{
	kfree(dma->bounce);
}

static void rdg_dma_check_post(const struct rdg_dma *dma, u32 offset, u32 len)
{
	WARN_ON_ONCE(!dma->len || dma->cpu_owns || offset + len > dma->len);
}

/*
 * Every other span has its entries merged into one, as an IOMMU may, and the rest of them
 * spoilt. Atomics of several peers must meet in one word, so they get no copy of it.
 */
static void rdg_dma_sg_bounce_get(struct rdg_domain *dom, struct rdg_dma_sg *sg, u32 len)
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
	for (i = 0; i < sg->table.orig_nents; device += first[i++].length)
		sg_dma_address(first + i) = (uintptr_t)device;
	if (atomic_inc_return(&dom->spans) % 2)
		return;

	for (i = 1; i < sg->table.orig_nents; i++) {
		sg_dma_address(first + i) = 0;
		sg_dma_len(first + i) = 1;
	}
	sg_dma_len(first) = len;
	sg->table.nents = 1;
}

static void rdg_dma_sg_hand_over(struct rdg_dma_sg *sg)
{
	if (sg->bounce && sg->dir == DMA_FROM_DEVICE)
		sg_copy_from_buffer(sg->entries, sg->table.orig_nents,
				    page_address(sg->bounce) + sg->entries->offset,
				    page_size(sg->bounce) - sg->entries->offset);
}

static void rdg_dma_sg_bounce_put(struct rdg_dma_sg *sg)
{
	if (sg->bounce)
		put_page(sg->bounce);
}

#else

static void rdg_dma_sg_bounce_get(struct rdg_domain *dom, struct rdg_dma_sg *sg, u32 len) { }
static void rdg_dma_sg_hand_over(struct rdg_dma_sg *sg) { }
static void rdg_dma_sg_bounce_put(struct rdg_dma_sg *sg) { }
static void rdg_dma_hand_over(struct rdg_dma *dma, u32 len, bool to_cpu) { }
static void rdg_dma_bounce_put(struct rdg_dma *dma) { }
static void rdg_dma_check_post(const struct rdg_dma *dma, u32 offset, u32 len) { }

static bool rdg_dma_bounce_get(struct rdg_dma *dma, struct page **page, u32 *offset)
{
	return true;
}

#endif

static void rdg_dma_count(struct rdg_domain *dom, int change)
{
	atomic_add(change, &dom->mappings);
	rdg_count_add(dom->rn, dma_mappings, change);
}

/* Map what @dma describes, which lies at @offset in @page. */
static int rdg_dma_attach(struct rdg_domain *dom, struct rdg_dma *dma, struct page *page,
			  u32 offset)
{
	struct ib_device *device = dom->pd->device;

	if (!rdg_dma_bounce_get(dma, &page, &offset))
		goto fail;
	dma->addr = ib_dma_map_page(device, page, offset, dma->len, dma->dir);
	if (ib_dma_mapping_error(device, dma->addr)) {
		rdg_dma_bounce_put(dma);
		goto fail;
	}
	rdg_dma_count(dom, 1);
	return 0;

fail:
	dma->len = 0;
	return -ENOMEM;
}

/* Map a part of a compound page, and hold a reference to that until it is unmapped. */
int rdg_dma_map(struct rdg_domain *dom, struct rdg_dma *dma, struct page *page, u32 offset,
		u32 len, enum dma_data_direction dir)
{
	int err;

	*dma = (struct rdg_dma) {
		.cpu = page_address(page) + offset, .page = page, .len = len, .dir = dir,
	};
	err = rdg_dma_attach(dom, dma, page, offset);
	if (!err)
		get_page(page);
	return err;
}

/* A new buffer, which goes with its mapping. It shares no cache line with anything else. */
int rdg_dma_alloc(struct rdg_domain *dom, struct rdg_dma *dma, u32 size,
		  enum dma_data_direction dir, gfp_t gfp)
{
	void *cpu;
	int err;

	cpu = rdg_net_zalloc(dom->rn, ALIGN(size, dma_get_cache_alignment()), gfp | __GFP_NOWARN);
	if (!cpu)
		return -ENOMEM;
	*dma = (struct rdg_dma) { .cpu = cpu, .len = size, .dir = dir };
	err = rdg_dma_attach(dom, dma, virt_to_page(cpu), offset_in_page(cpu));
	if (err)
		kfree(cpu);
	return err;
}

void rdg_dma_unmap(struct rdg_domain *dom, struct rdg_dma *dma)
{
	ib_dma_unmap_page(dom->pd->device, dma->addr, dma->len, dma->dir);
	rdg_dma_bounce_put(dma);
	if (dma->page)
		put_page(dma->page);
	else
		kfree(dma->cpu);
	dma->len = 0;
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

static void rdg_span_to_sg(struct scatterlist *sg, const struct rdg_span *span)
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
		rdg_dma_sg_bounce_get(dom, sg, span->len);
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
