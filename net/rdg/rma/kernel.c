// SPDX-License-Identifier: GPL-2.0
/* The kernel's own regions and reads, which groups use, and the state of a namespace. */

#include <linux/rhashtable.h>

#include "internal.h"

/**
 * rdg_rma_export() - let any peer read a large msg
 * @rn: the namespace
 * @msg: a msg from rdg_msg_alloc(), whose bytes must not change again
 * @offset: the first byte that they may read
 * @vrf: the VRF that they must be in, or 0
 *
 * The region has its own references to the pages.
 *
 * Context: Process context. May sleep.
 * Return: The region's cookie, or 0 if it could not be made.
 */
u64 rdg_rma_export(struct rdg_net *rn, const struct rdg_msg *msg, u32 offset, int vrf)
{
	struct rdg_pin *pin = rdg_pin_kernel(&rn->rma->pins, msg->vecs, msg->len, offset);
	struct rdg_addr any = { .scope = vrf };
	u64 cookie;

	if (!pin || rdg_region_create(rn->rma->exports, pin, RDG_MR_READ, &any, &cookie))
		return 0;
	return cookie;
}

/**
 * rdg_rma_unexport() - undo rdg_rma_export()
 * @rn: the namespace
 * @cookie: its result
 *
 * This does not wait for leases that are out, since the pages never change.
 *
 * Context: Any context but hardirq.
 */
void rdg_rma_unexport(struct rdg_net *rn, u64 cookie)
{
	struct rdg_pin *pin = rdg_region_take(rn->rma->exports, cookie);

	if (pin)
		rdg_pin_put(pin);
}

static void rdg_rma_read_done(struct rdg_pin *pin)
{
	struct rdg_kernel_read *read = pin->context;

	if (pin->settled)
		read->done(read, pin->status == RDS_RDMA_SUCCESS);
}

static int rdg_rma_read_prepare(struct rdg_net *rn, struct rdg_kernel_read *read,
				struct rdg_msg *msg)
{
	struct rdg_op_args args = {
		.cookie = read->cookie, .access = RDG_ACCESS_READ, .silent = true,
	};

	msg->pin = rdg_pin_kernel(&rn->rma->pins, read->buffer->vecs, read->buffer->len, 0);
	if (!msg->pin)
		return -ENOMEM;
	msg->pin->done = rdg_rma_read_done;
	msg->pin->context = read;
	return rdg_op_create(msg, &args);
}

/**
 * rdg_rma_read() - fill a large msg from a remote region
 * @rn: the namespace
 * @read: what to read. On success it is in use until its done() is called
 *
 * Context: Process context. May sleep, and takes the locks of peers.
 * Return: 0, -ENOMEM, or an error of rdg_endpoint_send().
 */
int rdg_rma_read(struct rdg_net *rn, struct rdg_kernel_read *read)
{
	struct rdg_send send = { .key = read->key, .user = read->user };
	int err;

	send.msg = rdg_msg_alloc(0, GFP_KERNEL);
	if (!send.msg)
		return -ENOMEM;
	err = rdg_rma_read_prepare(rn, read, send.msg);
	if (!err)
		err = rdg_endpoint_send(rn->rma->ep, &send);
	if (err)
		rdg_msg_free(send.msg);
	return err;
}

/**
 * rdg_rma_net_init() - create the table of regions
 * @rn: the namespace
 *
 * Context: As the namespace is set up. May sleep.
 * Return: 0 or -ENOMEM.
 */
int rdg_rma_net_init(struct rdg_net *rn)
{
	struct rdg_rma_net *rma = kzalloc(sizeof(*rma), GFP_KERNEL_ACCOUNT);

	if (!rma)
		return -ENOMEM;
	/* Reads have an endpoint to themselves, as each holds up the datagrams behind it. */
	rma->ep = rdg_kernel_endpoint_create(rn);
	if (!rma->ep)
		goto free;
	rma->exports = rdg_regions_create(rn);
	if (!rma->exports)
		goto put_endpoint;
	if (rdg_region_table_init(&rma->regions))
		goto destroy_exports;
	rdg_pin_set_init(&rma->pins, rn);
	rn->rma = rma;
	return 0;

destroy_exports:
	rdg_regions_destroy(rma->exports);
put_endpoint:
	rdg_endpoint_put(rma->ep);
free:
	kfree(rma);
	return -ENOMEM;
}

/**
 * rdg_rma_net_exit() - wait for the kernel's own reads, and undo rdg_rma_net_init()
 * @rn: the namespace
 *
 * Context: As the namespace ends. May sleep.
 */
void rdg_rma_net_exit(struct rdg_net *rn)
{
	struct rdg_rma_net *rma = rn->rma;

	rdg_pin_set_drain(&rma->pins);
	rdg_regions_destroy(rma->exports);
	rdg_endpoint_put(rma->ep);
	rhashtable_destroy(&rma->regions);
	kfree(rma);
}
