/* SPDX-License-Identifier: GPL-2.0 */
/* What the files of the verbs transport share. */
#ifndef _RDG_TRANSPORT_VERBS_INTERNAL_H
#define _RDG_TRANSPORT_VERBS_INTERNAL_H

#include <rdma/rdma_cm.h>

#include "dma.h"
#include "transport/transport.h"

#define RDG_RX_SIZE	32768U
/* Slots for MRs in the queue pair's send queue, or SQ: to register and to invalidate each. */
#define RDG_MR_SLOTS	(2 * RDG_SLICES)
/* Slots for transfers. The largest fits even on a device that reads into one SGE. */
#define RDG_RW_SLOTS	(RDG_SLICE_PAGES + 7)

struct rdg_device {
	struct ib_device	*ib;
	/* Under the lock of the device list. */
	struct list_head	qps;
	unsigned int		nr_qps;
	unsigned int		next_vector;
};

/* What the setup work does next. */
enum rdg_qp_step {
	RDG_QP_RESOLVE_ADDR,
	RDG_QP_RESOLVE_ROUTE,
	RDG_QP_CONNECT,
	RDG_QP_ACCEPT,
};

struct rdg_qp {
	struct rdg_link		link;
	struct rdg_net		*rn;		/* kept by the link's peer */
	struct rdg_peer_key	key;
	struct rdg_wire_hello	hello;		/* ours */
	struct work_struct	setup_work;
	struct work_struct	close_work;
	unsigned long		resolve_by;	/* the deadline for the remote address */
	u8			resolve_rounds;	/* only the setup work uses it */
	bool			passive;
	bool			established;	/* only the CM handler sets it */
	bool			never_ready;	/* the CM could not bring the QP up */
	u8			rd_atomic_in;	/* what the connector offered */
	u8			rd_atomic_out;

	/* Set by the setup work, and undone by the close work. */
	struct rdma_cm_id	*id;
	struct rdg_device	*device;
	struct list_head	device_node;
	struct rdg_domain	dom;
	struct ib_cq		*cq;
	u32			max_inline;
	u32			tx_depth;
	u32			rx_depth;

	struct work_struct	rw_work;
	struct delayed_work	mr_work;
	u32			mr_count;	/* only @mr_work changes it */

	/* Only the completion handlers, which never overlap, use these. */
	struct list_head	rx_all;
	u32			rx_count;	/* the spare is not counted */
	struct rdg_rx_buf	*rx_spare;
	unsigned long		rx_needed;	/* when the sender last wanted more */

	/* Protects the rest, and keeps receives from being posted during the drain. */
	spinlock_t		lock;
	enum rdg_qp_step	step;
	bool			in_setup;	/* the setup work is taking a step */
	bool			closing;
	struct list_head	tx_free;
	struct list_head	tx_busy;
	u32			tx_count;
	u32			tx_posted;
	unsigned long		tx_needed;	/* when every buffer was last in use */
	struct list_head	lease_jobs;	/* jobs that wait for an MR */
	struct list_head	mr_free;
	struct list_head	mr_busy;
	unsigned long		mr_needed;
	struct list_head	transfers;	/* jobs that wait to be posted */
	struct list_head	rw_busy;
	u32			rw_slots;
};

static inline struct rdg_qp *rdg_qp(struct rdg_link *link)
{
	return container_of(link, struct rdg_qp, link);
}

/* cm.c */
struct rdma_cm_id *rdg_cm_create_id(struct rdg_net *rn, rdma_cm_event_handler handler,
				    void *context, enum ib_qp_type type);
bool rdg_cm_gid_is_live(const struct rdma_cm_id *id);
enum rdg_reason rdg_error_reason(int err);
void rdg_completion_failed(struct rdg_qp *qp, const struct ib_wc *wc);
void rdg_qp_step(struct rdg_qp *qp, enum rdg_qp_step step);
int rdg_qp_cm_event(struct rdma_cm_id *id, struct rdma_cm_event *event);
void rdg_qp_free(struct rdg_qp *qp);
struct rdg_qp *rdg_qp_alloc(struct rdg_net *rn, const struct rdg_peer_key *key, gfp_t gfp);
struct rdg_link *rdg_qp_create_link(struct rdg_net *rn, const struct rdg_peer_key *key);

/* device.c */
int rdg_device_attach(struct rdg_qp *qp);
void rdg_device_detach(struct rdg_qp *qp);
u8 rdg_device_access(const struct ib_device *ib);

/* listen.c */
void rdg_verbs_unlisten(void *data);
void *rdg_verbs_listen(struct rdg_net *rn);

/* mr.c */
void rdg_mr_register(struct rdg_link *link, struct rdg_job *job);
enum rdg_reason rdg_mr_invalidate(struct rdg_link *link, struct rdg_job *job);
void rdg_mrs_init(struct rdg_qp *qp);
void rdg_mrs_destroy(struct rdg_qp *qp);

/* ring.c */
struct rdg_tx_frame *rdg_ring_get_frame(struct rdg_link *link);
enum rdg_reason rdg_ring_send(struct rdg_link *link, struct rdg_tx_frame *frame);
int rdg_rings_create(struct rdg_qp *qp, int vector);
void rdg_rings_destroy(struct rdg_qp *qp);

/* rw.c */
void rdg_rw_transfer(struct rdg_link *link, struct rdg_job *job);
void rdg_transfers_init(struct rdg_qp *qp);
void rdg_transfers_destroy(struct rdg_qp *qp);

/* ud.c */
struct rdg_ud *rdg_verbs_open_ud(struct rdg_net *rn, const struct rdg_group_key *key, bool receive,
				 struct rdg_ud_client *client);

#endif /* _RDG_TRANSPORT_VERBS_INTERNAL_H */
