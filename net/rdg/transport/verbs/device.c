// SPDX-License-Identifier: GPL-2.0
/* The table of the verbs transport, and its devices, whose links must end when they go. */

#include <linux/wait.h>

#include "internal.h"
#include "verbs.h"

/* Protects rdg_devices, and the links of each. */
static DEFINE_MUTEX(rdg_devices_lock);
static DEFINE_XARRAY(rdg_devices);	/* by the device's index */
static DECLARE_WAIT_QUEUE_HEAD(rdg_detach_wait);

static struct ib_client rdg_ib_client;

static int rdg_device_add(struct ib_device *ib)
{
	struct rdg_device *device;
	int err;

	device = kzalloc(sizeof(*device), GFP_KERNEL);
	if (!device)
		return -ENOMEM;
	device->ib = ib;
	INIT_LIST_HEAD(&device->qps);

	mutex_lock(&rdg_devices_lock);
	err = xa_insert(&rdg_devices, ib->index, device, GFP_KERNEL);
	mutex_unlock(&rdg_devices_lock);
	if (err)
		kfree(device);
	else
		ib_set_client_data(ib, &rdg_ib_client, device);
	return err;
}

static void rdg_device_remove(struct ib_device *ib, void *data)
{
	struct rdg_device *device = data;
	struct rdg_qp *qp;

	mutex_lock(&rdg_devices_lock);
	xa_erase(&rdg_devices, ib->index);
	list_for_each_entry(qp, &device->qps, device_node)
		rdg_link_failed(&qp->link, RDG_REASON_DEVICE_REMOVED);
	mutex_unlock(&rdg_devices_lock);

	wait_event(rdg_detach_wait, !READ_ONCE(device->nr_qps));
	kfree(device);
}

static struct ib_client rdg_ib_client = {
	.name	= "rdg",
	.add	= rdg_device_add,
	.remove	= rdg_device_remove,
};

/* Returns the completion vector that the link should use, or -ENODEV. */
int rdg_device_attach(struct rdg_qp *qp)
{
	struct ib_device *ib = qp->id->device;
	int vector = -ENODEV;

	mutex_lock(&rdg_devices_lock);
	qp->device = xa_load(&rdg_devices, ib->index);
	if (qp->device) {
		list_add(&qp->device_node, &qp->device->qps);
		qp->device->nr_qps++;
		vector = qp->device->next_vector++ % max(ib->num_comp_vectors, 1);
	}
	mutex_unlock(&rdg_devices_lock);
	return vector;
}

void rdg_device_detach(struct rdg_qp *qp)
{
	if (!qp->device)
		return;

	mutex_lock(&rdg_devices_lock);
	list_del(&qp->device_node);
	/* The device may be freed once this is zero. */
	smp_store_release(&qp->device->nr_qps, qp->device->nr_qps - 1);
	mutex_unlock(&rdg_devices_lock);
	wake_up(&rdg_detach_wait);
}

/* Returns the enum rdg_access that the device can do, as initiator and as owner. */
u8 rdg_device_access(const struct ib_device *ib)
{
	if (!(ib->attrs.device_cap_flags & IB_DEVICE_MEM_MGT_EXTENSIONS) ||
	    ib->attrs.max_fast_reg_page_list_len < RDG_SLICE_PAGES)
		return 0;
	/* mlx5 advertises atomics, but posts them only for user space. */
	if (ib->attrs.atomic_cap == IB_ATOMIC_NONE || ib->ops.driver_id == RDMA_DRIVER_MLX5)
		return RDG_ACCESS_READ | RDG_ACCESS_WRITE;
	return RDG_ACCESS_ALL;
}

static void rdg_device_describe(const struct rdg_device *device, struct rdg_device_info *info)
{
	const struct ib_device *ib = device->ib;
	u32 port = rdma_start_port(ib);

	lockdep_assert_held(&rdg_devices_lock);

	strscpy(info->name, dev_name(&ib->dev), sizeof(info->name));
	info->links = device->nr_qps;
	info->max_sge = ib->attrs.max_send_sge;
	info->max_qp = ib->attrs.max_qp;
	info->access = rdg_device_access(ib);
	if (rdma_protocol_iwarp(ib, port))
		info->protocol = RDG_DEV_IWARP;
	else if (rdma_protocol_roce(ib, port))
		info->protocol = RDG_DEV_ROCE;
	else
		info->protocol = RDG_DEV_INFINIBAND;
}

/* Describe the first device at or after @index, which is moved to it. */
static bool rdg_verbs_next_device(struct net *net, unsigned long *index,
				  struct rdg_device_info *info)
{
	struct rdg_device *device;

	mutex_lock(&rdg_devices_lock);
	while ((device = xa_find(&rdg_devices, index, ULONG_MAX, XA_PRESENT)) &&
	       !rdma_dev_access_netns(device->ib, net))
		++*index;
	if (device)
		rdg_device_describe(device, info);
	mutex_unlock(&rdg_devices_lock);
	return device;
}

static int rdg_ignore_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	return 0;
}

/* Find the device that serves a local address. Returns 0, -ENODEV or -ENOMEM. */
static int rdg_verbs_get_device(struct net *net, const struct rdg_addr *addr,
				struct rdg_device_info *info)
{
	struct rdg_device *device = NULL;
	union rdg_sockaddr name;
	struct rdma_cm_id *id;
	int err;

	id = rdma_create_id(net, rdg_ignore_event, NULL, RDMA_PS_TCP, IB_QPT_RC);
	if (IS_ERR(id))
		return -ENOMEM;

	rdg_addr_to_sockaddr(&name, addr, 0);
	err = rdma_bind_addr(id, &name.sa);
	if (!err && id->device) {
		mutex_lock(&rdg_devices_lock);
		device = xa_load(&rdg_devices, id->device->index);
		if (device && info)
			rdg_device_describe(device, info);
		mutex_unlock(&rdg_devices_lock);
	}
	rdma_destroy_id(id);
	if (err == -ENOMEM)
		return err;
	return device ? 0 : -ENODEV;
}

static int rdg_verbs_init(void)
{
	return ib_register_client(&rdg_ib_client);
}

static void rdg_verbs_exit(void)
{
	ib_unregister_client(&rdg_ib_client);
}

/* A device that is missing now may come, so it is the attempt that fails without one. */
static bool rdg_verbs_serves(struct rdg_net *rn, const struct rdg_peer_key *ends, bool local)
{
	return !local;
}

const struct rdg_transport rdg_verbs_transport = {
	.init		= rdg_verbs_init,
	.exit		= rdg_verbs_exit,
	.serves		= rdg_verbs_serves,
	.create_link	= rdg_qp_create_link,
	.listen		= rdg_verbs_listen,
	.unlisten	= rdg_verbs_unlisten,
	.get_device	= rdg_verbs_get_device,
	.next_device	= rdg_verbs_next_device,
	.open_ud	= rdg_verbs_open_ud,
};
