// SPDX-License-Identifier: GPL-2.0
/* The table of the verbs transport, and its devices, whose links must end when they go. */

#include <linux/wait.h>

#include "internal.h"
#include "verbs.h"

/* Protects rdg_devices, and the users of each. */
static DEFINE_MUTEX(rdg_devices_lock);
static DEFINE_XARRAY(rdg_devices);	/* by the device's index */
static DECLARE_WAIT_QUEUE_HEAD(rdg_detach_wait);

static struct ib_client rdg_ib_client;

static const char * const rdg_lacks[] = {
	[RDG_LACK_KERNEL_VERBS]	= "its driver serves only user space",
	[RDG_LACK_CONNECTIONS]	= "it has no connection manager",
	[RDG_LACK_QUEUE_ROOM]	= "its queues are too small",
};

/* An address may have gained its device. On RoCE its GID comes a moment after the address. */
static void rdg_device_event(struct ib_event_handler *handler, struct ib_event *event)
{
	rdg_verbs_listen_again(NULL);
}

/* A device that we cannot use is listed all the same, so that the administrator can see why. */
static int rdg_device_add(struct ib_device *ib)
{
	struct rdg_device *device;
	int err;

	device = kzalloc(sizeof(*device), GFP_KERNEL);
	if (!device)
		return -ENOMEM;
	device->ib = ib;
	INIT_LIST_HEAD(&device->users);
	rdg_teardowns_init(&device->teardowns);
	rdg_caps_read(&device->caps, ib);
	device->max_inline = device->caps.may_inline ? RDG_INLINE_MAX : 0;

	mutex_lock(&rdg_devices_lock);
	err = xa_insert(&rdg_devices, ib->index, device, GFP_KERNEL);
	mutex_unlock(&rdg_devices_lock);
	if (err) {
		kfree(device);
		return err;
	}
	ib_set_client_data(ib, &rdg_ib_client, device);
	INIT_IB_EVENT_HANDLER(&device->events, ib, rdg_device_event);
	ib_register_event_handler(&device->events);

	if (device->caps.lack)
		pr_notice("rdg: skipping %s: %s\n", dev_name(&ib->dev),
			  rdg_lacks[device->caps.lack]);
	rdg_verbs_listen_again(NULL);
	return 0;
}

/*
 * Every id must go now, before the CM hears of the removal. The CM lets a device go as soon as
 * its last id is detached, and only then releases that id's GID, in a table that may be freed.
 */
static void rdg_device_remove(struct ib_device *ib, void *data)
{
	struct rdg_device *device = data;
	struct rdg_device_user *user;

	ib_unregister_event_handler(&device->events);
	mutex_lock(&rdg_devices_lock);
	xa_erase(&rdg_devices, ib->index);
	list_for_each_entry(user, &device->users, node)
		user->removed(user);
	mutex_unlock(&rdg_devices_lock);

	wait_event(rdg_detach_wait, list_empty_careful(&device->users));
	/* A listener that has lost its id tries to bind another at once. */
	rdg_verbs_listen_flush();
	/* The last user may still be inside rdg_device_detach(). */
	mutex_lock(&rdg_devices_lock);
	kfree(device);
	mutex_unlock(&rdg_devices_lock);
}

static struct ib_client rdg_ib_client = {
	.name		= "rdg",
	.add		= rdg_device_add,
	.remove		= rdg_device_remove,
	.no_kverbs_req	= true,
};

/* Returns the device to which @id is bound, or NULL if it has none that we can use. */
static struct rdg_device *rdg_device_lookup(const struct rdma_cm_id *id)
{
	struct rdg_device *device = id->device ? xa_load(&rdg_devices, id->device->index) : NULL;

	lockdep_assert_held(&rdg_devices_lock);

	if (!device || device->caps.lack)
		return NULL;
	return rdg_cm_gid_is_lost(id) ? NULL : device;
}

/* Returns 0 or -ENODEV. */
int rdg_device_attach(struct rdg_device_user *user, const struct rdma_cm_id *id)
{
	struct rdg_device *device;

	mutex_lock(&rdg_devices_lock);
	device = rdg_device_lookup(id);
	user->device = device;
	if (device)
		list_add(&user->node, &device->users);
	if (device && user->is_qp) {
		device->nr_qps++;
		user->vector = device->next_vector++ % max(device->ib->num_comp_vectors, 1);
	}
	mutex_unlock(&rdg_devices_lock);
	return device ? 0 : -ENODEV;
}

/* The user's id is destroyed. It may never have been attached. */
void rdg_device_detach(struct rdg_device_user *user)
{
	if (!user->device)
		return;

	mutex_lock(&rdg_devices_lock);
	if (user->is_qp)
		user->device->nr_qps--;
	list_del(&user->node);
	user->device = NULL;
	mutex_unlock(&rdg_devices_lock);
	wake_up(&rdg_detach_wait);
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
	info->access = device->caps.access;
	info->lack = device->caps.lack;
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

/* Find the device that serves a local address. Returns 0, -ENODEV, -EXDEV or -ENOMEM. */
static int rdg_verbs_get_device(struct net *net, const struct rdg_addr *addr,
				struct rdg_device_info *info)
{
	struct rdg_device *device = NULL;
	struct rdma_cm_id *id;
	int err;

	id = rdma_create_id(net, rdg_ignore_event, NULL, RDMA_PS_TCP, IB_QPT_RC);
	if (IS_ERR(id))
		return -ENOMEM;

	err = rdg_cm_bind(id, addr, 0);
	if (!err) {
		mutex_lock(&rdg_devices_lock);
		device = rdg_device_lookup(id);
		if (device && info)
			rdg_device_describe(device, info);
		mutex_unlock(&rdg_devices_lock);
	}
	rdma_destroy_id(id);
	if (err == -ENOMEM || err == -EXDEV)
		return err;
	return device ? 0 : -ENODEV;
}

static int rdg_verbs_init(void)
{
	int err = rdg_verbs_listen_init();

	if (err)
		return err;
	err = ib_register_client(&rdg_ib_client);
	if (err)
		rdg_verbs_listen_exit();
	return err;
}

static void rdg_verbs_exit(void)
{
	ib_unregister_client(&rdg_ib_client);
	rdg_verbs_listen_exit();
}

const struct rdg_transport rdg_verbs_transport = {
	.init		= rdg_verbs_init,
	.exit		= rdg_verbs_exit,
	.create_link	= rdg_qp_create_link,
	.listen		= rdg_verbs_listen,
	.unlisten	= rdg_verbs_unlisten,
	.may_serve	= rdg_verbs_may_serve,
	.get_device	= rdg_verbs_get_device,
	.next_device	= rdg_verbs_next_device,
	.open_ud	= rdg_verbs_open_ud,
};
