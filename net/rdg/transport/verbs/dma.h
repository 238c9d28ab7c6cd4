/* SPDX-License-Identifier: GPL-2.0 */
/* Every DMA mapping goes through here, so that debug builds can check it. */
#ifndef _RDG_DMA_H
#define _RDG_DMA_H

#include <rdma/ib_verbs.h>

#include "transport/link.h"

/* A buffer, which the device owns when it is first mapped. */
struct rdg_dma {
	u64			addr;
	void			*cpu;
	struct page		*page;		/* referenced; or NULL if @cpu is from kmalloc() */
	u32			len;		/* 0 if nothing is mapped */
	enum dma_data_direction	dir;
#ifdef CONFIG_RDG_DEBUG
	void			*bounce;
	bool			cpu_owns;
#endif
};

/* A span, mapped for the device. Only rdg_dma_sg_for_cpu() shows what the device wrote. */
struct rdg_dma_sg {
	struct sg_table		table;
	enum dma_data_direction	dir;
#ifdef CONFIG_RDG_DEBUG
	struct page		*bounce;
#endif
	struct scatterlist	entries[RDG_SLICE_PAGES];
};

/* A protection domain, and what is mapped for it. */
struct rdg_domain {
	struct rdg_net	*rn;
	struct ib_pd	*pd;
	atomic_t	mappings;
#ifdef CONFIG_RDG_DEBUG
	atomic_t	spans;		/* ever mapped */
#endif
};

int rdg_dma_map(struct rdg_domain *dom, struct rdg_dma *dma, struct page *page, u32 offset,
		u32 len, enum dma_data_direction dir);
int rdg_dma_alloc(struct rdg_domain *dom, struct rdg_dma *dma, u32 size,
		  enum dma_data_direction dir, gfp_t gfp);
void rdg_dma_unmap(struct rdg_domain *dom, struct rdg_dma *dma);
void rdg_dma_for_cpu(struct rdg_domain *dom, struct rdg_dma *dma, u32 len);
void rdg_dma_for_device(struct rdg_domain *dom, struct rdg_dma *dma, u32 len);
struct ib_sge rdg_dma_sge(struct rdg_domain *dom, const struct rdg_dma *dma, u32 offset, u32 len);
int rdg_dma_map_sg(struct rdg_domain *dom, struct rdg_dma_sg *sg, const struct rdg_span *span,
		   enum dma_data_direction dir);
void rdg_dma_sg_for_cpu(struct rdg_domain *dom, struct rdg_dma_sg *sg);
void rdg_dma_unmap_sg(struct rdg_domain *dom, struct rdg_dma_sg *sg);

#endif /* _RDG_DMA_H */
