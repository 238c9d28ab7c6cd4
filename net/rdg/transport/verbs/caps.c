// SPDX-License-Identifier: GPL-2.0
/* What a device can do for us: from its attributes where they tell, and else from its driver. */

#include <rdma/ib_sa.h>

#include "imitation.h"
#include "internal.h"

#define RDG_DRIVER_INLINE		BIT(0)	/* it does inline sends for the kernel */
#define RDG_DRIVER_ATOMICS		BIT(1)	/* and atomics, where it advertises them */
#define RDG_DRIVER_NO_LOCAL_INV		BIT(2)
#define RDG_DRIVER_NO_MRS		BIT(3)

/*
 * No attribute tells these. A driver that is not listed gets neither inline sends nor atomics,
 * which is safe on all. bnxt_re is one: it grants inline sends and then sends them empty, and
 * it puts an atomic's addend in another field than its own library does.
 */
static const u8 rdg_driver_traits[] = {
	/* The tests run both on these two, as far as iWARP has them. */
	[RDMA_DRIVER_RXE]	= RDG_DRIVER_INLINE | RDG_DRIVER_ATOMICS,
	[RDMA_DRIVER_SIW]	= RDG_DRIVER_INLINE,
	/* It advertises atomics, but refuses to post them. */
	[RDMA_DRIVER_MLX5]	= RDG_DRIVER_INLINE,
	/* These two post atomics, and ignore the inline flag. */
	[RDMA_DRIVER_MLX4]	= RDG_DRIVER_ATOMICS,
	[RDMA_DRIVER_HFI1]	= RDG_DRIVER_ATOMICS,
	/* These three copy inline data from the CPU's address, and have no atomics for us. */
	[RDMA_DRIVER_CXGB4]	= RDG_DRIVER_INLINE,
	[RDMA_DRIVER_ERDMA]	= RDG_DRIVER_INLINE,
	[RDMA_DRIVER_IRDMA]	= RDG_DRIVER_INLINE,
	/* It posts both. */
	[RDMA_DRIVER_QEDR]	= RDG_DRIVER_INLINE | RDG_DRIVER_ATOMICS,
	/* It posts both too. It advertises fast registration, but has no opcode to undo that. */
	[RDMA_DRIVER_HNS]	= RDG_DRIVER_INLINE | RDG_DRIVER_ATOMICS | RDG_DRIVER_NO_LOCAL_INV,
	/* It takes an MR's iova for a DMA address, and we do not show those to peers. */
	[RDMA_DRIVER_OCRDMA]	= RDG_DRIVER_NO_MRS,
};

static bool rdg_is_imitation(const struct ib_device *ib)
{
	return IS_ENABLED(CONFIG_RDG_DEBUG) && ib->attrs.vendor_id == RDG_IMITATION_VENDOR;
}

static u8 rdg_traits(const struct ib_device *ib)
{
	u32 id = rdg_is_imitation(ib) ? rdg_imitated_driver(ib) : ib->ops.driver_id;

	return id < ARRAY_SIZE(rdg_driver_traits) ? rdg_driver_traits[id] : 0;
}

static bool rdg_has_cm(struct ib_device *ib)
{
	u32 port;

	rdma_for_each_port(ib, port)
		if (rdma_cap_ib_cm(ib, port) || rdma_cap_iw_cm(ib, port))
			return true;
	return false;
}

static enum rdg_dev_lack rdg_find_lack(struct ib_device *ib, const struct rdg_caps *caps)
{
	if (!ib->kverbs_provider)
		return RDG_LACK_KERNEL_VERBS;
	if (!rdg_has_cm(ib))
		return RDG_LACK_CONNECTIONS;
	if (caps->max_ring < (int)RDG_LINK_CREDITS || ib->attrs.max_send_sge < 1 ||
	    ib->attrs.max_recv_sge < 1)
		return RDG_LACK_QUEUE_ROOM;
	return RDG_LACK_NONE;
}

/* Returns the enum rdg_access that the device can do, as initiator and as owner. */
static u8 rdg_find_access(const struct ib_device *ib, const struct rdg_caps *caps)
{
	const struct ib_device_attr *attrs = &ib->attrs;

	if (!(attrs->device_cap_flags & IB_DEVICE_MEM_MGT_EXTENSIONS) || !caps->mr_page_size ||
	    attrs->max_fast_reg_page_list_len < caps->mr_pages ||
	    rdg_traits(ib) & RDG_DRIVER_NO_MRS)
		return 0;
	if (attrs->max_qp_rd_atom < 1 || attrs->max_qp_init_rd_atom < 1)
		return RDG_ACCESS_WRITE;
	/* The iWARP CM never lets a queue pair answer atomics, whatever the device could do. */
	if (attrs->atomic_cap == IB_ATOMIC_NONE || !(rdg_traits(ib) & RDG_DRIVER_ATOMICS) ||
	    rdma_protocol_iwarp(ib, rdma_start_port(ib)))
		return RDG_ACCESS_READ | RDG_ACCESS_WRITE;
	return RDG_ACCESS_ALL;
}

void rdg_caps_read(struct rdg_caps *caps, struct ib_device *ib)
{
	/* The pages of a span are not contiguous, so an MR's pages may be no larger. */
	u64 page_sizes = ib->attrs.page_size_cap & GENMASK_ULL(PAGE_SHIFT, 0);

	if (page_sizes) {
		caps->mr_page_size = rounddown_pow_of_two(page_sizes);
		caps->mr_pages = DIV_ROUND_UP(RDG_SLICE_MAX, caps->mr_page_size) + 1;
	}
	caps->max_ring = min(ib->attrs.max_qp_wr, ib->attrs.max_cqe / 2) - RDG_OTHER_SLOTS;
	caps->may_inline = rdg_traits(ib) & RDG_DRIVER_INLINE;
	caps->local_inv = !(rdg_traits(ib) & RDG_DRIVER_NO_LOCAL_INV);
	caps->lack = rdg_find_lack(ib, caps);
	caps->access = caps->lack ? 0 : rdg_find_access(ib, caps);
}

/*
 * Returns the longest packet for a multicast group that @id has joined, or an error. On
 * InfiniBand a group has an MTU of its own, and switches silently drop what is longer.
 */
int rdg_multicast_mtu(const struct rdma_cm_id *id, union ib_gid *mgid)
{
	struct ib_sa_mcmember_rec group;
	struct ib_port_attr port;
	int err;

	err = ib_query_port(id->device, id->port_num, &port);
	if (err)
		return err;
	group.mtu = port.active_mtu;
	if (rdma_cap_ib_mcast(id->device, id->port_num))
		err = ib_sa_get_mcmember_rec(id->device, id->port_num, mgid, &group);
	else if (rdg_is_imitation(id->device))
		group.mtu = rdg_imitated_group_mtu(id->device);
	if (err)
		return err;
	return ib_mtu_enum_to_int(min_t(int, port.active_mtu, group.mtu));
}
