// SPDX-License-Identifier: GPL-2.0
/*
 * Tearing a link down. It is disconnected at once, so that the other end does not take its silence
 * for an outage. Destroying it then takes a series of commands to the device. If all links that
 * failed together gave theirs at once, the attempts to replace them would wait behind those and
 * time out. So each device destroys only a few at a time.
 */

#include <linux/iopoll.h>

#include "internal.h"

/* A driver may never finish with a link, so the next batch begins after this time anyway. */
#define RDG_BATCH_TIME_MAX	(HZ / 4)
/* Links that wait belong to no quota, so there must not be more of them. */
#define RDG_WAITING_MAX		1024

/* All namespaces share the devices. */
static unsigned int rdg_teardown_limit(void)
{
	return rdg_cfg(rdg_net(&init_net), max_reconnects);
}

/* Returns whether the link may be destroyed now. If not, its destroy work will run when it may. */
static bool rdg_teardown_begin(struct rdg_teardowns *all, struct rdg_qp *qp)
{
	unsigned int limit = rdg_teardown_limit();
	/* Failed attempts were paced as they began. For pins, a free or a close may be waiting. */
	bool now = !qp->link.was_up || qp->link.has_pins || rdg_ring_has_pins(qp);

	spin_lock_bh(&all->lock);
	now |= all->running < limit || all->nr_waiting >= RDG_WAITING_MAX;
	if (now) {
		all->running++;
	} else {
		rdg_count(qp->rn, teardowns_paced);
		list_add_tail(&qp->destroy_node, &all->waiting);
		queue_delayed_work(rdg_close_wq, &qp->destroy_work,
				   (1 + all->nr_waiting++ / limit) * RDG_BATCH_TIME_MAX);
	}
	spin_unlock_bh(&all->lock);
	return now;
}

static void rdg_teardown_unlist(struct rdg_teardowns *all, struct rdg_qp *qp)
{
	lockdep_assert_held(&all->lock);

	list_del_init(&qp->destroy_node);
	all->nr_waiting--;
	all->running++;
}

static void rdg_teardown_end(struct rdg_teardowns *all)
{
	struct rdg_qp *next;

	spin_lock_bh(&all->lock);
	all->running--;
	while (all->nr_waiting && all->running < rdg_teardown_limit()) {
		next = list_first_entry(&all->waiting, struct rdg_qp, destroy_node);
		rdg_teardown_unlist(all, next);
		/* If its time has just run out, it is running already, and must not run twice. */
		if (cancel_delayed_work(&next->destroy_work))
			queue_delayed_work(rdg_close_wq, &next->destroy_work, 0);
	}
	spin_unlock_bh(&all->lock);
}

/* Destroying the id waits for a running handler. */
static void rdg_qp_destroy(struct rdg_qp *qp)
{
	if (qp->user.device) {
		rdg_rings_destroy(qp);
		rdg_teardown_end(&qp->user.device->teardowns);
	}
	/* A wedged CM may never let the id go, and operations must go on over TCP. */
	rdg_link_events->drained(&qp->link);
	if (qp->id)
		rdma_destroy_id(qp->id);
	rdg_device_detach(&qp->user);
	rdg_qp_free(qp);
}

static void rdg_qp_destroy_work(struct work_struct *work)
{
	struct rdg_qp *qp = container_of(work, struct rdg_qp, destroy_work.work);
	struct rdg_teardowns *all = &qp->user.device->teardowns;

	spin_lock_bh(&all->lock);
	if (!list_empty(&qp->destroy_node))
		rdg_teardown_unlist(all, qp);
	spin_unlock_bh(&all->lock);
	rdg_qp_destroy(qp);
}

/*
 * An address goes a moment before its GID. A disconnect that is sent in between
 * has no route, which on soft-RoCE ends the port's management queue pair for good.
 */
static bool rdg_qp_gid_is_stale(const struct rdg_qp *qp)
{
	const struct rdma_dev_addr *addr = &qp->id->route.addr.dev_addr;

	return addr->sgid_attr && rdma_protocol_roce(qp->id->device, qp->id->port_num) &&
	       !rdg_addr_is_local(addr->net, &qp->key.local) && !rdg_cm_gid_is_lost(qp->id);
}

/* The peer posts no more sends, and with @closing set nothing posts a receive or queues work. */
static void rdg_qp_close_work(struct work_struct *work)
{
	struct rdg_qp *qp = container_of(work, struct rdg_qp, close_work);
	bool stale;

	cancel_work_sync(&qp->setup_work);
	cancel_delayed_work_sync(&qp->rw_work);
	cancel_delayed_work_sync(&qp->mr_work);
	if (qp->id) {
		read_poll_timeout(rdg_qp_gid_is_stale, stale, !stale, 10 * USEC_PER_MSEC,
				  USEC_PER_SEC, false, qp);
		if (qp->id->qp)
			rdma_disconnect(qp->id);
	}
	if (!qp->user.device || rdg_teardown_begin(&qp->user.device->teardowns, qp))
		rdg_qp_destroy(qp);
}

void rdg_teardown_init(struct rdg_qp *qp)
{
	INIT_WORK(&qp->close_work, rdg_qp_close_work);
	INIT_DELAYED_WORK(&qp->destroy_work, rdg_qp_destroy_work);
	INIT_LIST_HEAD(&qp->destroy_node);
}

void rdg_teardowns_init(struct rdg_teardowns *all)
{
	spin_lock_init(&all->lock);
	INIT_LIST_HEAD(&all->waiting);
}
