// SPDX-License-Identifier: GPL-2.0
/*
 * Soft-RoCE reads and writes memory with the CPU, so it forgives a missing sync,
 * a wrong direction and a use after unmap. Debug builds therefore show the device
 * only a bounce buffer, which nothing but a sync copies, and track who owns it.
 */

#include "verbs.h"

#ifdef CONFIG_RDG_DEBUG

static void rdg_dma_hand_over(struct rdg_dma *dma, u32 len, bool to_cpu)
{
	void *cpu = page_address(dma->page) + dma->offset;
	void *device = page_address(dma->bounce);

	WARN_ON_ONCE(dma->cpu_owns == to_cpu || len > dma->len);
	dma->cpu_owns = to_cpu;
	if (to_cpu && dma->dir == DMA_FROM_DEVICE)
		memcpy(cpu, device, len);
	else if (!to_cpu && dma->dir == DMA_TO_DEVICE)
		memcpy(device, cpu, len);
}

static struct page *rdg_dma_expose(struct rdg_dma *dma, u32 *offset)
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
static void rdg_dma_withdraw(struct rdg_dma *dma)
{
	put_page(dma->bounce);
}

static void rdg_dma_check_post(const struct rdg_dma *dma, u32 offset, u32 len)
{
	WARN_ON_ONCE(!dma->page || dma->cpu_owns || offset + len > dma->len);
}

#else

static void rdg_dma_hand_over(struct rdg_dma *dma, u32 len, bool to_cpu) { }
static void rdg_dma_withdraw(struct rdg_dma *dma) { }
static void rdg_dma_check_post(const struct rdg_dma *dma, u32 offset, u32 len) { }

static struct page *rdg_dma_expose(struct rdg_dma *dma, u32 *offset)
{
	return dma->page;
}

#endif

int rdg_dma_map(struct rdg_qp *qp, struct rdg_dma *dma, struct page *page, u32 offset,
		u32 len, enum dma_data_direction dir)
{
	struct ib_device *device = qp->id->device;
	struct page *exposed;

	*dma = (struct rdg_dma) { .page = page, .offset = offset, .len = len, .dir = dir };
	exposed = rdg_dma_expose(dma, &offset);
	if (!exposed)
		goto fail;
	dma->addr = ib_dma_map_page(device, exposed, offset, len, dir);
	if (ib_dma_mapping_error(device, dma->addr)) {
		rdg_dma_withdraw(dma);
		goto fail;
	}
	get_page(page);
	atomic_inc(&qp->mappings);
	rdg_count(qp->rn, dma_mappings);
	return 0;

fail:
	dma->page = NULL;
	return -ENOMEM;
}

void rdg_dma_unmap(struct rdg_qp *qp, struct rdg_dma *dma)
{
	ib_dma_unmap_page(qp->id->device, dma->addr, dma->len, dma->dir);
	rdg_dma_withdraw(dma);
	put_page(dma->page);
	dma->page = NULL;
	atomic_dec(&qp->mappings);
	rdg_uncount(qp->rn, dma_mappings);
}

void rdg_dma_for_cpu(struct rdg_qp *qp, struct rdg_dma *dma, u32 len)
{
	ib_dma_sync_single_for_cpu(qp->id->device, dma->addr, len, dma->dir);
	rdg_dma_hand_over(dma, len, true);
}

void rdg_dma_for_device(struct rdg_qp *qp, struct rdg_dma *dma, u32 len)
{
	rdg_dma_hand_over(dma, len, false);
	ib_dma_sync_single_for_device(qp->id->device, dma->addr, len, dma->dir);
}

struct ib_sge rdg_dma_sge(struct rdg_qp *qp, const struct rdg_dma *dma, u32 offset, u32 len)
{
	rdg_dma_check_post(dma, offset, len);
	return (struct ib_sge) {
		.addr	= dma->addr + offset,
		.length	= len,
		.lkey	= qp->pd->local_dma_lkey,
	};
}
