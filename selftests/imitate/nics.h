/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The NICs that can be imitated, as their drivers in Linux 6.12 describe them. Where only
 * firmware knows a limit, the value is a small one that the driver's source allows.
 */
#ifndef IMITATE_NICS_H
#define IMITATE_NICS_H

#include <rdma/ib_verbs.h>

#define ATOMICS		(BIT(IB_WR_ATOMIC_CMP_AND_SWP) | BIT(IB_WR_ATOMIC_FETCH_AND_ADD))
#define FROM_4K		GENMASK_ULL(30, 12)

/* A limit of 0 leaves the soft device's own. */
struct nic {
	const char		*name;
	enum rdma_driver_id	driver;
	int			max_sge;
	int			max_sge_rd;
	int			max_qp_wr;
	u32			max_sgl_rd;	/* above this, the core's rdma_rw uses an MR */
	u32			mr_pages;
	u64			page_sizes;
	u32			max_inline;	/* without any, a request for some is granted 0 */
	u32			missing;	/* BIT() of each opcode that it refuses */
	enum ib_mtu		group_mtu;	/* longer multicast packets vanish */
	bool			no_atomics;	/* it does not advertise any */
	bool			empty_inline;	/* an inline send leaves without its data */
	bool			adds_nothing;	/* fetch-and-add loses its addend */
	bool			lazy_flush;	/* it flushes no queue pair that never came up */
	bool			ipv4_only;
	bool			maps_ports;	/* a connection gets another source port */
};

static const struct nic nics[] = {
	{
		"mlx5", RDMA_DRIVER_MLX5, .max_sge = 30, .max_sge_rd = 30, .max_sgl_rd = 3,
		.page_sizes = FROM_4K, .max_inline = 312, .missing = ATOMICS,
	}, {
		/* It stands for InfiniBand, with the group MTU that OpenSM gives by default. */
		"mlx4", RDMA_DRIVER_MLX4, .max_sge = 30, .max_sge_rd = 30, .mr_pages = 511,
		.page_sizes = FROM_4K, .group_mtu = IB_MTU_2048,
	}, {
		"bnxt_re", RDMA_DRIVER_BNXT_RE, .max_sge = 6, .max_sge_rd = 6,
		.page_sizes = FROM_4K, .max_inline = 96, .empty_inline = true, .adds_nothing = true,
	}, {
		"hns", RDMA_DRIVER_HNS, .page_sizes = FROM_4K, .max_inline = 32,
		.missing = BIT(IB_WR_LOCAL_INV),
	}, {
		/* It has the SGE and inline limits of the first generation. */
		"irdma", RDMA_DRIVER_IRDMA, .max_sge = 3, .max_sge_rd = 1,
		.page_sizes = SZ_4K | SZ_2M | SZ_1G, .max_inline = 48, .missing = ATOMICS,
		.no_atomics = true,
	}, {
		"qedr", RDMA_DRIVER_QEDR, .max_sge = 4, .max_sge_rd = 4, .page_sizes = FROM_4K,
		.max_inline = 256, .lazy_flush = true,
	}, {
		"hfi1", RDMA_DRIVER_HFI1, .max_qp_wr = 16383, .page_sizes = PAGE_SIZE,
	}, {
		"cxgb4", RDMA_DRIVER_CXGB4, .max_sge = 4, .max_sge_rd = 1, .max_qp_wr = 8190,
		.mr_pages = 128, .max_inline = 64, .missing = ATOMICS,
	}, {
		"erdma", RDMA_DRIVER_ERDMA, .max_sge = 6, .max_sge_rd = 1, .max_qp_wr = 8192,
		.max_inline = 64, .ipv4_only = true,
	}, {
		/* Any iWARP NIC whose node runs the port mapper, while the other node does not. */
		"iwpmd", RDMA_DRIVER_CXGB4, .max_inline = 64, .maps_ports = true,
	}, {
		/* No such NIC is known. Its queues are too short for rdg. */
		"tiny", RDMA_DRIVER_UNKNOWN, .max_qp_wr = 64,
	}, {
		/* As irdma is to a kernel with 64 KiB pages, but on any kernel. */
		"half_pages", RDMA_DRIVER_RXE, .page_sizes = PAGE_SIZE / 2 | SZ_2M,
	}, {
		"ocrdma", RDMA_DRIVER_OCRDMA, .page_sizes = FROM_4K,
	},
};

#endif /* IMITATE_NICS_H */
