// SPDX-License-Identifier: GPL-2.0
/*
 * A group's UD queue pair. Its buffers are mapped for its whole life, so closing
 * needs no drain. Any failure ends it, and the group opens another.
 */

#include <rdma/ib_sa.h>

#include "internal.h"

#define RDG_UD_SIZE	4096U
#define RDG_UD_TX	32U
#define RDG_UD_RX	128U
/* The top bit makes it a key that only privileged programs may send with. */
#define RDG_UD_QKEY	(0x80000000 | RDG_CM_PORT)
/* The device puts the packet's network header in front of it. */
#define RDG_UD_GRH	((u32)sizeof(union rdma_network_hdr))

struct rdg_ud_buf {
	struct ib_cqe		cqe;
	struct rdg_dma		dma;
};

struct rdg_ud_qp {
	struct rdg_ud		base;
	struct rdma_cm_id	*id;
	struct rdg_device_user	user;
	struct rdg_peer_key	key;		/* the group stands as the remote address */
	struct rdg_domain	dom;
	struct ib_cq		*cq;
	struct ib_qp		*qp;
	bool			receive;
	bool			failed;

	/* Set by the CM's handler, with @mtu last. */
	struct ib_ah		*ah;
	union ib_gid		mgid;
	u16			mlid;
	bool			attached;
	u32			mtu;

	/* Protects these, and keeps receives from being posted during the close. */
	spinlock_t		lock;
	bool			closing;
	bool			starved;
	u32			tx_posted;
	u32			tx_done;

	struct rdg_ud_buf	tx[RDG_UD_TX];
	struct rdg_ud_buf	rx[RDG_UD_RX];
};

static struct rdg_ud_qp *rdg_ud_qp(const struct rdg_ud *base)
{
	return container_of(base, struct rdg_ud_qp, base);
}

static void rdg_ud_wake(struct rdg_ud_qp *ud)
{
	ud->base.client->wake(ud->base.client);
}

static void rdg_ud_fail(struct rdg_ud_qp *ud)
{
	WRITE_ONCE(ud->failed, true);
	rdg_ud_wake(ud);
}

static void rdg_ud_device_removed(struct rdg_device_user *user)
{
	rdg_ud_fail(container_of(user, struct rdg_ud_qp, user));
}

static void rdg_ud_completion_failed(struct rdg_ud_qp *ud, const struct ib_wc *wc,
				     enum rdg_opcode opcode)
{
	if (wc->status != IB_WC_WR_FLUSH_ERR)
		rdg_completion_log(&ud->key, ud->dom.pd->device, wc, opcode);
	rdg_ud_fail(ud);
}

static int rdg_ud_post_recv(struct rdg_ud_qp *ud, struct rdg_ud_buf *buf)
{
	struct ib_sge sge = rdg_dma_sge(&ud->dom, &buf->dma, 0, buf->dma.len);
	struct ib_recv_wr wr = { .wr_cqe = &buf->cqe, .sg_list = &sge, .num_sge = 1 };
	int err = 0;

	spin_lock_bh(&ud->lock);
	if (!ud->closing)
		err = ib_post_recv(ud->qp, &wr, NULL);
	spin_unlock_bh(&ud->lock);
	return err;
}

static void rdg_ud_rx_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct rdg_ud_buf *buf = container_of(wc->wr_cqe, struct rdg_ud_buf, cqe);
	union rdma_network_hdr *hdr = buf->dma.cpu;
	struct rdg_ud_qp *ud = cq->cq_context;
	bool ipv4;

	if (wc->status != IB_WC_SUCCESS || wc->byte_len < RDG_UD_GRH) {
		rdg_ud_completion_failed(ud, wc, RDG_OPCODE_RECV);
		return;
	}
	rdg_dma_for_cpu(&ud->dom, &buf->dma, wc->byte_len);
	if (wc->wc_flags & IB_WC_WITH_NETWORK_HDR_TYPE)
		ipv4 = wc->network_hdr_type == RDMA_NETWORK_IPV4;
	else
		ipv4 = rdma_protocol_roce(ud->id->device, ud->id->port_num) &&
		       ib_get_rdma_header_version(hdr) == 4;
	ud->base.client->receive(ud->base.client, ipv4 ? hdr->roce4grh.saddr : 0, hdr + 1,
				 wc->byte_len - RDG_UD_GRH);
	rdg_dma_for_device(&ud->dom, &buf->dma, wc->byte_len);
	if (rdg_ud_post_recv(ud, buf))
		rdg_ud_fail(ud);
}

static void rdg_ud_tx_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct rdg_ud_buf *buf = container_of(wc->wr_cqe, struct rdg_ud_buf, cqe);
	struct rdg_ud_qp *ud = cq->cq_context;
	bool wake;

	if (wc->status != IB_WC_SUCCESS) {
		rdg_ud_completion_failed(ud, wc, RDG_OPCODE_SEND);
		return;
	}
	rdg_dma_for_cpu(&ud->dom, &buf->dma, RDG_UD_SIZE);
	spin_lock_bh(&ud->lock);
	ud->tx_done++;
	wake = ud->starved && ud->tx_posted - ud->tx_done <= RDG_UD_TX / 2;
	if (wake)
		ud->starved = false;
	spin_unlock_bh(&ud->lock);
	if (wake)
		rdg_ud_wake(ud);
}

/* Each buffer is one signalled request, so their number bounds the use of the SQ. */
static void *rdg_ud_buffer(struct rdg_ud *base)
{
	struct rdg_ud_qp *ud = rdg_ud_qp(base);
	bool full;

	spin_lock_bh(&ud->lock);
	full = ud->tx_posted - ud->tx_done == RDG_UD_TX;
	if (full)
		ud->starved = true;
	spin_unlock_bh(&ud->lock);
	return full ? NULL : ud->tx[ud->tx_posted % RDG_UD_TX].dma.cpu;
}

static void rdg_ud_send(struct rdg_ud *base, u32 len)
{
	struct rdg_ud_qp *ud = rdg_ud_qp(base);
	struct rdg_ud_buf *buf = &ud->tx[ud->tx_posted % RDG_UD_TX];
	struct ib_sge sge;
	struct ib_ud_wr wr = {
		.wr.wr_cqe	= &buf->cqe,
		.wr.opcode	= IB_WR_SEND,
		.wr.send_flags	= IB_SEND_SIGNALED,
		.wr.sg_list	= &sge,
		.wr.num_sge	= 1,
		.ah		= ud->ah,
		.remote_qpn	= IB_MULTICAST_QPN,
		.remote_qkey	= RDG_UD_QKEY,
	};
	int err;

	/* Completions come in order, so after a failed post none may follow. */
	if (READ_ONCE(ud->failed))
		return;
	rdg_dma_for_device(&ud->dom, &buf->dma, len);
	sge = rdg_dma_sge(&ud->dom, &buf->dma, 0, len);
	spin_lock_bh(&ud->lock);
	ud->tx_posted++;
	spin_unlock_bh(&ud->lock);
	err = ib_post_send(ud->qp, &wr.wr, NULL);
	if (err)
		rdg_ud_fail(ud);
	else
		rdg_count(ud->dom.rn, group_tx_packets);
}

static int rdg_ud_mtu(const struct rdg_ud *base)
{
	const struct rdg_ud_qp *ud = rdg_ud_qp(base);

	/* No event tells that our address has gone, and a NIC would send on regardless. */
	if (READ_ONCE(ud->failed) || rdg_cm_gid_is_lost(ud->id))
		return -EIO;
	/* Pairs with rdg_ud_joined(). */
	return smp_load_acquire(&ud->mtu);
}

static int rdg_ud_joined(struct rdg_ud_qp *ud, struct rdma_ud_param *param)
{
	struct ib_ah *ah;
	int mtu, err;

	ud->mgid = rdma_ah_read_grh(&param->ah_attr)->dgid;
	mtu = rdg_multicast_mtu(ud->id, &ud->mgid);
	if (mtu < 0)
		return mtu;
	ah = rdma_create_ah(ud->dom.pd, &param->ah_attr, RDMA_CREATE_AH_SLEEPABLE);
	if (IS_ERR(ah))
		return PTR_ERR(ah);
	ud->ah = ah;

	if (ud->receive) {
		ud->mlid = rdma_ah_get_dlid(&param->ah_attr);
		err = ib_attach_mcast(ud->qp, &ud->mgid, ud->mlid);
		if (err)
			return err;
		ud->attached = true;
	}
	/* Pairs with rdg_ud_mtu(). */
	smp_store_release(&ud->mtu, min_t(u32, mtu, RDG_UD_SIZE - RDG_UD_GRH));
	return 0;
}

static int rdg_ud_cm_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct rdg_ud_qp *ud = id->context;

	if (ud->closing)
		return 0;
	if (event->event == RDMA_CM_EVENT_MULTICAST_JOIN && !ud->ah &&
	    !rdg_ud_joined(ud, &event->param.ud))
		rdg_ud_wake(ud);
	else
		rdg_ud_fail(ud);
	return 0;
}

/* The id does not own the queue pair, so we take that through its states ourselves. */
static int rdg_ud_start(struct rdg_ud_qp *ud)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_INIT };
	int mask, err;

	err = rdma_init_qp_attr(ud->id, &attr, &mask);
	if (err)
		return err;
	attr.qkey = RDG_UD_QKEY;
	err = ib_modify_qp(ud->qp, &attr, mask);
	if (err)
		return err;
	attr.qp_state = IB_QPS_RTR;
	err = ib_modify_qp(ud->qp, &attr, IB_QP_STATE);
	if (err)
		return err;
	attr.qp_state = IB_QPS_RTS;
	return ib_modify_qp(ud->qp, &attr, IB_QP_STATE | IB_QP_SQ_PSN);
}

static int rdg_ud_create(struct rdg_ud_qp *ud)
{
	struct ib_device *device = ud->id->device;
	struct ib_qp_init_attr attr = {
		.qp_type		= IB_QPT_UD,
		.sq_sig_type		= IB_SIGNAL_REQ_WR,
		.cap.max_send_wr	= RDG_UD_TX,
		.cap.max_recv_wr	= ud->receive ? RDG_UD_RX : 1,
		.cap.max_send_sge	= 1,
		.cap.max_recv_sge	= 1,
	};
	struct ib_pd *pd;
	struct ib_cq *cq;
	struct ib_qp *qp;

	if (rdma_protocol_iwarp(device, ud->id->port_num) ||
	    !device->attrs.max_mcast_grp || device->attrs.max_qp_wr < RDG_UD_RX)
		return -EOPNOTSUPP;
	pd = ib_alloc_pd(device, 0);
	if (IS_ERR(pd))
		return PTR_ERR(pd);
	ud->dom.pd = pd;
	cq = ib_alloc_cq_any(device, ud, RDG_UD_TX + RDG_UD_RX, IB_POLL_SOFTIRQ);
	if (IS_ERR(cq))
		return PTR_ERR(cq);
	ud->cq = cq;
	attr.send_cq = cq;
	attr.recv_cq = cq;
	qp = ib_create_qp(pd, &attr);
	if (IS_ERR(qp))
		return PTR_ERR(qp);
	ud->qp = qp;
	return rdg_ud_start(ud);
}

static int rdg_ud_fill(struct rdg_ud_qp *ud)
{
	struct rdg_ud_buf *buf;
	int err;

	for (buf = ud->tx; buf < ud->tx + RDG_UD_TX; buf++) {
		buf->cqe.done = rdg_ud_tx_done;
		err = rdg_dma_alloc(&ud->dom, &buf->dma, RDG_UD_SIZE, DMA_TO_DEVICE, GFP_KERNEL);
		if (err)
			return err;
		rdg_dma_for_cpu(&ud->dom, &buf->dma, RDG_UD_SIZE);
	}
	for (buf = ud->rx; ud->receive && buf < ud->rx + RDG_UD_RX; buf++) {
		buf->cqe.done = rdg_ud_rx_done;
		err = rdg_dma_alloc(&ud->dom, &buf->dma, RDG_UD_SIZE, DMA_FROM_DEVICE, GFP_KERNEL);
		if (err)
			return err;
		err = rdg_ud_post_recv(ud, buf);
		if (err)
			return err;
	}
	return 0;
}

static void rdg_ud_unmap(struct rdg_ud_qp *ud, struct rdg_ud_buf *bufs, unsigned int count)
{
	for (; count && bufs->dma.len; count--, bufs++)
		rdg_dma_unmap(&ud->dom, &bufs->dma);
}

static void rdg_ud_close(struct rdg_ud *base)
{
	struct rdg_ud_qp *ud = rdg_ud_qp(base);

	rdma_lock_handler(ud->id);
	spin_lock_bh(&ud->lock);
	ud->closing = true;
	spin_unlock_bh(&ud->lock);
	rdma_unlock_handler(ud->id);

	if (ud->attached)
		ib_detach_mcast(ud->qp, &ud->mgid, ud->mlid);
	if (ud->qp)
		ib_destroy_qp(ud->qp);
	if (ud->cq)
		ib_free_cq(ud->cq);
	if (ud->ah)
		rdma_destroy_ah(ud->ah, RDMA_DESTROY_AH_SLEEPABLE);
	rdg_ud_unmap(ud, ud->tx, RDG_UD_TX);
	rdg_ud_unmap(ud, ud->rx, RDG_UD_RX);
	WARN_ON_ONCE(atomic_read(&ud->dom.mappings));
	if (ud->dom.pd)
		ib_dealloc_pd(ud->dom.pd);
	rdma_destroy_id(ud->id);
	rdg_device_detach(&ud->user);
	kvfree(ud);
}

static const struct rdg_ud_ops rdg_ud_ops = {
	.mtu	= rdg_ud_mtu,
	.buffer	= rdg_ud_buffer,
	.send	= rdg_ud_send,
	.close	= rdg_ud_close,
};

static int rdg_ud_join(struct rdg_ud_qp *ud, const struct rdg_group_key *key)
{
	u8 state = ud->receive ? FULLMEMBER_JOIN : SENDONLY_FULLMEMBER_JOIN;
	union rdg_sockaddr group;
	int err;

	rdg_addr_to_sockaddr(&group, &key->addr, 0);
	err = rdg_cm_bind(ud->id, &key->local, 0);
	if (err)
		return err;
	err = rdg_device_attach(&ud->user, ud->id);
	if (err)
		return err;
	err = rdg_ud_create(ud);
	if (err)
		return err;
	err = rdg_ud_fill(ud);
	if (err)
		return err;
	return rdma_join_multicast(ud->id, &group.sa, BIT(state), NULL);
}

struct rdg_ud *rdg_verbs_open_ud(struct rdg_net *rn, const struct rdg_group_key *key, bool receive,
				 struct rdg_ud_client *client)
{
	struct rdg_ud_qp *ud = kvzalloc(sizeof(*ud), GFP_KERNEL);

	if (!ud)
		return NULL;
	ud->base.ops = &rdg_ud_ops;
	ud->base.client = client;
	ud->user.removed = rdg_ud_device_removed;
	ud->key.local = key->local;
	ud->key.remote = key->addr;
	ud->dom.rn = rn;
	ud->receive = receive;
	spin_lock_init(&ud->lock);
	ud->id = rdg_cm_create_id(rn, rdg_ud_cm_event, ud, IB_QPT_UD);
	if (IS_ERR(ud->id)) {
		kvfree(ud);
		return NULL;
	}
	if (rdg_ud_join(ud, key)) {
		rdg_ud_close(&ud->base);
		return NULL;
	}
	return &ud->base;
}
