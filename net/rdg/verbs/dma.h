/* SPDX-License-Identifier: GPL-2.0 */
/* Every DMA mapping goes through here, so that debug builds can check it. */
#ifndef _RDG_DMA_H
#define _RDG_DMA_H

#include <rdma/ib_verbs.h>

#include "peer/link.h"

/* It holds a reference to its page. The device owns it when it is first mapped. */
struct rdg_dma {
	u64			addr;
	struct page		*page;		/* NULL if nothing is mapped */
	u32			offset;
	u32			len;
	enum dma_data_direction	dir;
#ifdef CONFIG_RDG_DEBUG
	struct page		*bounce;
	bool			cpu_owns;
#endif
};

/* A span, mapped for an MR. Only rdg_dma_sg_for_cpu() shows what the device wrote. */
struct rdg_dma_sg {
	struct sg_table		table;
	enum dma_data_direction	dir;
#ifdef CONFIG_RDG_DEBUG
	struct page		*bounce;
#endif
	struct scatterlist	entries[RDG_SLICE_PAGES];
};

struct rdg_qp;

void rdg_dma_count(struct rdg_qp *qp, int change);
void rdg_span_to_sg(struct scatterlist *sg, const struct rdg_span *span);
int rdg_dma_map_sg(struct rdg_qp *qp, struct rdg_dma_sg *sg, const struct rdg_span *span,
		   enum dma_data_direction dir);
void rdg_dma_sg_for_cpu(struct rdg_qp *qp, struct rdg_dma_sg *sg);
void rdg_dma_unmap_sg(struct rdg_qp *qp, struct rdg_dma_sg *sg);
int rdg_dma_map(struct rdg_qp *qp, struct rdg_dma *dma, struct page *page, u32 offset,
		u32 len, enum dma_data_direction dir);
void rdg_dma_unmap(struct rdg_qp *qp, struct rdg_dma *dma);
void rdg_dma_for_cpu(struct rdg_qp *qp, struct rdg_dma *dma, u32 len);
void rdg_dma_for_device(struct rdg_qp *qp, struct rdg_dma *dma, u32 len);
struct ib_sge rdg_dma_sge(struct rdg_qp *qp, const struct rdg_dma *dma, u32 offset, u32 len);

#endif /* _RDG_DMA_H */
