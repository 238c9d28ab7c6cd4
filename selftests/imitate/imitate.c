// SPDX-License-Identifier: GPL-2.0
/*
 * Makes soft-RoCE and soft-iWARP devices behave like a named NIC, for tests.
 *
 * A device that is added while the parameter "nic" has a name gets that NIC's limits, and some
 * of its operations are replaced. Consumers that are loaded later, and the RDMA core itself,
 * then meet the NIC's habits. Queue pairs of user space, and the management ones, are left alone.
 *
 * Every imitation frees send slots as late as any NIC does: when the completion of a later
 * signalled request is polled. The module cannot be unloaded, as devices point into it.
 */

#include <linux/module.h>
#include <rdma/iw_cm.h>

#include "nics.h"
#include "transport/verbs/imitation.h"

static char nic_name[16];
module_param_string(nic, nic_name, sizeof(nic_name), 0644);
MODULE_PARM_DESC(nic, "The NIC that new soft devices imitate");

/* A send queue. The completion of a signalled request frees the unsignalled ones before it too. */
struct queue {
	u32		size;
	u32		used;
	u32		unsignalled;	/* since the last signalled request */
	u32		nr_signalled;
	bool		came_up;
	bool		flushed;
	struct {
		struct ib_cqe	*cqe;
		u32		slots;
	} signalled[];
};

/* Its lock also protects each queue, and keeps posts in the order in which they are counted. */
static DEFINE_XARRAY_FLAGS(queues, XA_FLAGS_LOCK_IRQ);
/* The operations that soft-RoCE and soft-iWARP had. */
static typeof_member(struct ib_device, ops) soft_ops[2];

static const struct nic *nic_of(const struct ib_device *ib)
{
	return &nics[ib->attrs.fw_ver];
}

static typeof(*soft_ops) *soft(const struct ib_device *ib)
{
	return &soft_ops[ib->ops.driver_id == RDMA_DRIVER_SIW];
}

static unsigned long queue_index(const struct ib_qp *qp)
{
	return (unsigned long)qp / sizeof(long);
}

static int nic_create_qp(struct ib_qp *qp, struct ib_qp_init_attr *attr, struct ib_udata *udata)
{
	const struct ib_device_attr *limits = &qp->device->attrs;
	const struct nic *nic = nic_of(qp->device);
	struct ib_qp_cap *cap = &attr->cap;
	struct queue *queue;
	int err;

	if (udata || attr->qp_type == IB_QPT_GSI)
		return soft(qp->device)->create_qp(qp, attr, udata);
	if (cap->max_send_sge > limits->max_send_sge || cap->max_send_wr > limits->max_qp_wr ||
	    (nic->max_inline && cap->max_inline_data > nic->max_inline))
		return -EINVAL;

	queue = kzalloc(struct_size(queue, signalled, cap->max_send_wr), GFP_KERNEL);
	if (!queue)
		return -ENOMEM;
	queue->size = cap->max_send_wr;
	err = xa_insert_irq(&queues, queue_index(qp), queue, GFP_KERNEL);
	if (!err)
		err = soft(qp->device)->create_qp(qp, attr, udata);
	if (err) {
		xa_erase_irq(&queues, queue_index(qp));
		kfree(queue);
	}
	cap->max_inline_data = min(cap->max_inline_data, nic->max_inline);
	return err;
}

static int nic_destroy_qp(struct ib_qp *qp, struct ib_udata *udata)
{
	kfree(xa_erase_irq(&queues, queue_index(qp)));
	return soft(qp->device)->destroy_qp(qp, udata);
}

static int nic_modify_qp(struct ib_qp *qp, struct ib_qp_attr *attr, int mask,
			 struct ib_udata *udata)
{
	struct queue *queue = xa_load(&queues, queue_index(qp));

	if (queue && mask & IB_QP_STATE) {
		if (attr->qp_state == IB_QPS_RTR)
			queue->came_up = true;
		if (attr->qp_state == IB_QPS_ERR && !queue->came_up &&
		    nic_of(qp->device)->lazy_flush)
			return 0;
	}
	return soft(qp->device)->modify_qp(qp, attr, mask, udata);
}

static bool nic_refuses(const struct ib_device *ib, const struct ib_send_wr *wr)
{
	if (wr->opcode < 32 && nic_of(ib)->missing & BIT(wr->opcode))
		return true;
	if (wr->opcode == IB_WR_RDMA_READ || wr->opcode == IB_WR_RDMA_READ_WITH_INV)
		return wr->num_sge > ib->attrs.max_sge_rd;
	return wr->num_sge > ib->attrs.max_send_sge;
}

union any_wr {
	struct ib_send_wr	wr;
	struct ib_rdma_wr	rdma;
	struct ib_atomic_wr	atomic;
	struct ib_reg_wr	reg;
	struct ib_ud_wr		ud;
};

/* Make a copy of one request, spoilt as the NIC would spoil it. */
static void nic_copy_wr(const struct ib_qp *qp, union any_wr *copy, const struct ib_send_wr *wr)
{
	const struct nic *nic = nic_of(qp->device);

	if (qp->qp_type == IB_QPT_UD) {
		copy->ud = *ud_wr(wr);
		/* No receiver has this key. */
		if (nic->group_mtu && wr->sg_list->length > ib_mtu_enum_to_int(nic->group_mtu))
			copy->ud.remote_qkey = 1;
	} else if (wr->opcode == IB_WR_REG_MR) {
		copy->reg = *reg_wr(wr);
	} else if (wr->opcode == IB_WR_SEND || wr->opcode == IB_WR_LOCAL_INV) {
		copy->wr = *wr;
		if (nic->empty_inline && wr->send_flags & IB_SEND_INLINE)
			copy->wr.num_sge = 0;
	} else if (BIT(wr->opcode) & ATOMICS) {
		copy->atomic = *atomic_wr(wr);
		if (nic->adds_nothing && wr->opcode == IB_WR_ATOMIC_FETCH_AND_ADD)
			copy->atomic.compare_add = 0;
	} else {
		copy->rdma = *rdma_wr(wr);
	}
	copy->wr.next = NULL;
}

static int nic_post_one(struct ib_qp *qp, struct queue *queue, const struct ib_send_wr *wr)
{
	const struct ib_send_wr *bad;
	union any_wr copy;
	int err;

	if (nic_refuses(qp->device, wr))
		return -EINVAL;
	if (WARN_ONCE(queue->used == queue->size && !queue->flushed, "send queue overflow"))
		return -ENOMEM;

	/* The marker of a drain is taken, and never completes. */
	if (nic_of(qp->device)->lazy_flush && !queue->came_up)
		return 0;

	nic_copy_wr(qp, &copy, wr);
	err = soft(qp->device)->post_send(qp, &copy.wr, &bad);
	if (err || queue->flushed)
		return err;

	queue->used++;
	if (wr->send_flags & IB_SEND_SIGNALED) {
		queue->signalled[queue->nr_signalled].cqe = wr->wr_cqe;
		queue->signalled[queue->nr_signalled++].slots = queue->unsignalled + 1;
		queue->unsignalled = 0;
	} else {
		queue->unsignalled++;
	}
	return 0;
}

static int nic_post_send(struct ib_qp *qp, const struct ib_send_wr *wr,
			 const struct ib_send_wr **bad)
{
	struct queue *queue = xa_load(&queues, queue_index(qp));
	unsigned long flags;
	int err = 0;

	if (!queue)
		return soft(qp->device)->post_send(qp, wr, bad);

	xa_lock_irqsave(&queues, flags);
	for (; wr && !err; wr = wr->next) {
		*bad = wr;
		err = nic_post_one(qp, queue, wr);
	}
	xa_unlock_irqrestore(&queues, flags);
	return err;
}

/* Soft-iWARP lets later requests complete before a read, so any of them may be the one. */
static void nic_completed(struct queue *queue, const struct ib_wc *wc)
{
	u32 i;

	if (wc->status != IB_WC_SUCCESS)
		queue->flushed = true;
	for (i = 0; i < queue->nr_signalled; i++) {
		if (queue->signalled[i].cqe != wc->wr_cqe)
			continue;
		queue->used -= queue->signalled[i].slots;
		queue->signalled[i] = queue->signalled[--queue->nr_signalled];
		return;
	}
}

static int nic_poll_cq(struct ib_cq *cq, int room, struct ib_wc *wc)
{
	int i, count = soft(cq->device)->poll_cq(cq, room, wc);
	struct queue *queue;
	unsigned long flags;

	xa_lock_irqsave(&queues, flags);
	for (i = 0; i < count; i++) {
		queue = xa_load(&queues, queue_index(wc[i].qp));
		if (!queue)
			continue;
		nic_completed(queue, &wc[i]);
		/* The opcode of a failure is undefined, and NICs add a code of their own. */
		if (wc[i].status != IB_WC_SUCCESS) {
			wc[i].opcode = IB_WC_LSO;
			wc[i].vendor_err = 0x100 + wc[i].status;
		}
	}
	xa_unlock_irqrestore(&queues, flags);
	return count;
}

static struct ib_mr *nic_alloc_mr(struct ib_pd *pd, enum ib_mr_type type, u32 pages)
{
	if (pages > pd->device->attrs.max_fast_reg_page_list_len)
		return ERR_PTR(-EINVAL);
	return soft(pd->device)->alloc_mr(pd, type, pages);
}

static int nic_map_mr_sg(struct ib_mr *mr, struct scatterlist *sg, int count, unsigned int *offset)
{
	if (!(mr->device->attrs.page_size_cap & mr->page_size))
		return -EINVAL;
	return soft(mr->device)->map_mr_sg(mr, sg, count, offset);
}

static bool nic_refuses_family(const struct iw_cm_id *id)
{
	return nic_of(id->device)->ipv4_only && id->local_addr.ss_family != AF_INET;
}

static int nic_listen(struct iw_cm_id *id, int backlog)
{
	if (nic_refuses_family(id))
		return -EAFNOSUPPORT;
	return soft(id->device)->iw_create_listen(id, backlog);
}

static int nic_connect(struct iw_cm_id *id, struct iw_cm_conn_param *param)
{
	if (nic_refuses_family(id))
		return -EAFNOSUPPORT;
	/* The port is at the same place in both families. With 0, TCP chooses one. */
	if (nic_of(id->device)->maps_ports)
		((struct sockaddr_in *)&id->local_addr)->sin_port = 0;
	return soft(id->device)->iw_connect(id, param);
}

static void nic_set_limits(struct ib_device *ib, const struct nic *nic)
{
	struct ib_device_attr *attrs = &ib->attrs;

	attrs->fw_ver = nic - nics;
	attrs->vendor_id = RDG_IMITATION_VENDOR;
	rdg_imitated_driver(ib) = nic->driver;
	rdg_imitated_group_mtu(ib) = nic->group_mtu ? nic->group_mtu : IB_MTU_4096;
	attrs->max_send_sge = min_not_zero(attrs->max_send_sge, nic->max_sge);
	attrs->max_sge_rd = min_not_zero(attrs->max_sge_rd, nic->max_sge_rd);
	attrs->max_qp_wr = min_not_zero(attrs->max_qp_wr, nic->max_qp_wr);
	attrs->max_fast_reg_page_list_len = min_not_zero(attrs->max_fast_reg_page_list_len,
							 nic->mr_pages);
	attrs->max_sgl_rd = nic->max_sgl_rd;
	if (nic->page_sizes)
		attrs->page_size_cap = nic->page_sizes;
	if (nic->no_atomics)
		attrs->atomic_cap = IB_ATOMIC_NONE;
}

static int nic_add(struct ib_device *ib)
{
	const struct nic *nic = nics;

	while (!sysfs_streq(nic->name, nic_name))
		if (++nic == nics + ARRAY_SIZE(nics))
			return -ENODEV;
	if (ib->ops.driver_id != RDMA_DRIVER_RXE && ib->ops.driver_id != RDMA_DRIVER_SIW)
		return -ENODEV;

	nic_set_limits(ib, nic);
	*soft(ib) = ib->ops;
	ib->ops.create_qp = nic_create_qp;
	ib->ops.destroy_qp = nic_destroy_qp;
	ib->ops.modify_qp = nic_modify_qp;
	ib->ops.post_send = nic_post_send;
	ib->ops.poll_cq = nic_poll_cq;
	ib->ops.alloc_mr = nic_alloc_mr;
	ib->ops.map_mr_sg = nic_map_mr_sg;
	if (ib->ops.iw_connect) {
		ib->ops.iw_create_listen = nic_listen;
		ib->ops.iw_connect = nic_connect;
	}
	return 0;
}

static struct ib_client nic_client = { .name = "imitate", .add = nic_add };

static int __init imitate_init(void)
{
	return ib_register_client(&nic_client);
}

module_init(imitate_init);

MODULE_DESCRIPTION("Imitations of RDMA NICs, for the tests of rdg");
MODULE_LICENSE("GPL");
