// SPDX-License-Identifier: GPL-2.0
/* A namespace's listeners, and the checks on who may ask them for a link. */

#include <rdma/ib_addr.h>
#include <rdma/ib_cm.h>

#include "internal.h"

#define RDG_BACKLOG	1024

struct rdg_listener {
	struct rdg_net		*rn;
	struct rdma_cm_id	*ids[2];	/* IPv4, IPv6 */
	struct work_struct	work;
	int			err;
};

/* The CM gives link-local addresses no scope, so take the interface's. */
static int rdg_cm_addr(struct rdg_addr *addr, u16 *port, struct rdma_cm_id *id,
		       const struct sockaddr_storage *name)
{
	union rdg_sockaddr copy;

	memcpy(&copy, name, sizeof(copy));
	copy.in6.sin6_scope_id = id->route.addr.dev_addr.bound_dev_if;
	return rdg_addr_from_sockaddr(addr, port, &copy, sizeof(copy));
}

/*
 * The source address is only a claim. A privileged port says that a kernel or
 * root made it, and on RoCE the GID says where our packets would really go.
 */
static bool rdg_request_key(struct rdg_net *rn, struct rdma_cm_id *id, struct rdg_peer_key *key)
{
	const struct rdma_addr *addr = &id->route.addr;
	u16 port;

	if (rdg_cm_addr(&key->local, &port, id, &addr->src_addr) ||
	    rdg_cm_addr(&key->remote, &port, id, &addr->dst_addr) || port >= PROT_SOCK)
		return false;
	if (rdma_protocol_roce(id->device, id->port_num) &&
	    memcmp(&id->route.path_rec->dgid, &key->remote.ip, sizeof(key->remote.ip)))
		return false;
	/* Two of this node's own addresses never talk through a device. */
	return rdg_addr_is_local(rn->net, &key->local) && !rdg_addr_is_local(rn->net, &key->remote);
}

/* A non-zero return destroys @id, which for a request is the new one. */
static int rdg_listener_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	const struct rdma_conn_param *param = &event->param.conn;
	struct rdg_net *rn = id->context;
	struct rdg_peer_key key = {};
	struct rdg_qp *qp;

	if (event->event != RDMA_CM_EVENT_CONNECT_REQUEST)
		return 0;
	if (!rdg_request_key(rn, id, &key)) {
		rdg_count(rn, rejected_untrusted);
		return -EACCES;
	}
	qp = rdg_qp_alloc(rn, &key, GFP_KERNEL);
	if (!qp)
		return -ENOMEM;

	qp->id = id;
	qp->passive = true;
	qp->rd_atomic_in = param->responder_resources;
	qp->rd_atomic_out = param->initiator_depth;
	if (!rdg_link_events->request(&qp->link, rn, &key, param->private_data,
				      param->private_data_len, &qp->hello)) {
		rdma_reject(id, &qp->hello, sizeof(qp->hello), IB_CM_REJ_CONSUMER_DEFINED);
		rdg_qp_free(qp);
		return -ECONNREFUSED;
	}

	/* The peer may close it at any time, but that waits for this handler. */
	id->context = qp;
	id->event_handler = rdg_qp_cm_event;
	rdg_qp_step(qp, RDG_QP_ACCEPT);
	return 0;
}

static int rdg_listen_on(struct rdg_net *rn, bool v4, struct rdma_cm_id **result)
{
	struct rdg_addr any = rdg_addr_any(v4);
	union rdg_sockaddr name;
	struct rdma_cm_id *id;
	int err;

	id = rdma_create_id(rn->net, rdg_listener_event, rn, RDMA_PS_TCP, IB_QPT_RC);
	if (IS_ERR(id))
		return PTR_ERR(id);

	rdg_addr_to_sockaddr(&name, &any, RDG_CM_PORT);
	err = rdma_set_afonly(id, 1);
	if (!err)
		err = rdma_bind_addr(id, &name.sa);
	if (!err)
		err = rdma_listen(id, RDG_BACKLOG);
	if (err)
		rdma_destroy_id(id);
	else
		*result = id;
	return err;
}

static void rdg_listen_work(struct work_struct *work)
{
	struct rdg_listener *listener = container_of(work, struct rdg_listener, work);

	listener->err = rdg_listen_on(listener->rn, true, &listener->ids[0]);
	if (!listener->err && ipv6_mod_enabled())
		listener->err = rdg_listen_on(listener->rn, false, &listener->ids[1]);
}

void rdg_verbs_unlisten(void *data)
{
	struct rdg_listener *listener = data;
	int i;

	for (i = 0; i < ARRAY_SIZE(listener->ids); i++)
		if (listener->ids[i])
			rdma_destroy_id(listener->ids[i]);
	kfree(listener);
}

void *rdg_verbs_listen(struct rdg_net *rn)
{
	struct rdg_listener *listener = kzalloc(sizeof(*listener), GFP_KERNEL);
	int err;

	if (!listener)
		return ERR_PTR(-ENOMEM);
	listener->rn = rn;

	/* The port is privileged. Our caller may not be, but a worker is. */
	INIT_WORK(&listener->work, rdg_listen_work);
	queue_work(rdg_peer_wq, &listener->work);
	flush_work(&listener->work);
	err = listener->err;
	if (!err)
		return listener;

	pr_warn_ratelimited("rdg: cannot listen on RDMA CM port %d: %pe\n", RDG_CM_PORT,
			    ERR_PTR(err));
	rdg_verbs_unlisten(listener);
	return ERR_PTR(err);
}
