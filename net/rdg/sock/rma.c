// SPDX-License-Identifier: GPL-2.0
/* Calls that name the program's memory: regions, one-sided operations and zero-copy. */

#include "internal.h"

static int rdg_get_region(struct rdg_sock *rs, const struct rds_iovec *vec, u32 flags,
			  const struct rdg_addr *peer, u64 cookie_addr, u64 *cookie)
{
	bool writable = flags & (RDG_MR_WRITE | RDG_MR_ATOMIC);
	struct rdg_addr user = *peer;
	struct rdg_pin *pin;
	int err;

	rdg_addr_set_vrf(&user, READ_ONCE(rs->ep->vrf));
	if (flags & RDG_MR_ON_DEMAND)
		pin = rdg_pin_range(&rs->pins, vec->addr, vec->bytes);
	else
		pin = rdg_pin_create(&rs->pins, vec, 1, writable);
	if (IS_ERR(pin))
		return PTR_ERR(pin);
	err = rdg_region_create(rs->regions, pin, flags, &user, cookie);
	if (err)
		return err;
	if (cookie_addr && copy_to_user(u64_to_user_ptr(cookie_addr), cookie, sizeof(*cookie))) {
		rdg_region_free(rs->regions, *cookie);
		*cookie = 0;
		return -EFAULT;
	}
	return 0;
}

/* RDS programs pass flags that say nothing about access, and expect all of it. */
static int rdg_get_rds_region(struct rdg_sock *rs, const struct rds_get_mr_args *args,
			      const struct rdg_addr *peer, u64 *cookie)
{
	u32 flags = RDG_ACCESS_ALL | (args->flags & RDS_RDMA_USE_ONCE ? RDG_MR_USE_ONCE : 0);

	return rdg_get_region(rs, &args->vec, flags, peer, args->cookie_addr, cookie);
}

static int rdg_copy_exact(void *args, size_t size, sockptr_t value, unsigned int len)
{
	if (len != size)
		return -EINVAL;
	return copy_from_sockptr(args, value, size) ? -EFAULT : 0;
}

int rdg_rds_get_mr(struct rdg_sock *rs, sockptr_t value, unsigned int len)
{
	struct rds_get_mr_args args;
	struct rdg_addr any = {};
	u64 cookie;
	int err;

	err = rdg_copy_exact(&args, sizeof(args), value, len);
	if (err)
		return err;
	return rdg_get_rds_region(rs, &args, &any, &cookie);
}

int rdg_rds_get_mr_for_dest(struct rdg_sock *rs, sockptr_t value, unsigned int len)
{
	struct rds_get_mr_for_dest_args args;
	struct rds_get_mr_args plain;
	struct rdg_addr peer;
	u64 cookie;
	u16 port;
	int err;

	err = rdg_copy_exact(&args, sizeof(args), value, len);
	if (err)
		return err;
	err = rdg_addr_from_sockaddr(&peer, &port, &args.dest_addr, sizeof(args.dest_addr));
	if (err)
		return err;
	if (rdg_addr_is_any(&peer))
		return -EINVAL;
	plain = (struct rds_get_mr_args) { args.vec, args.cookie_addr, args.flags };
	return rdg_get_rds_region(rs, &plain, &peer, &cookie);
}

int rdg_rds_free_mr(struct rdg_sock *rs, sockptr_t value, unsigned int len)
{
	struct rds_free_mr_args args;
	int err = rdg_copy_exact(&args, sizeof(args), value, len);

	if (err)
		return err;
	/* Cookie 0 asks to finish earlier frees, but each of ours is complete when it returns. */
	if (!args.cookie)
		return 0;
	return rdg_region_free(rs->regions, args.cookie);
}

int rdg_get_mr(struct rdg_sock *rs, sockptr_t value, unsigned int len)
{
	struct rdg_get_mr args;
	struct rdg_addr peer;
	bool scoped;
	u64 cookie;
	int err;

	err = rdg_copy_growing(&args, sizeof(args), value, len);
	if (err)
		return err;

	memcpy(&peer.ip, args.peer, sizeof(peer.ip));
	peer.scope = args.scope_id;
	scoped = ipv6_addr_type(&peer.ip) & IPV6_ADDR_LINKLOCAL;
	if (args.flags & ~(RDG_ACCESS_ALL | RDG_MR_USE_ONCE | RDG_MR_ON_DEMAND) ||
	    !(args.flags & RDG_ACCESS_ALL))
		return -EINVAL;
	if (!args.cookie_addr || scoped != (bool)peer.scope)
		return -EINVAL;
	return rdg_get_region(rs, &(struct rds_iovec) { args.addr, args.length }, args.flags,
			      &peer, args.cookie_addr, &cookie);
}

static void rdg_deliver_freed(struct rdg_pin *pin)
{
	rdg_notice_queue(container_of(pin->set, struct rdg_sock, pins)->ep, pin->context);
}

int rdg_free_mr(struct rdg_sock *rs, sockptr_t value, unsigned int len)
{
	struct rdg_notice *notice;
	struct rdg_free_mr args;
	struct rdg_pin *pin;
	int err;

	err = rdg_copy_growing(&args, sizeof(args), value, len);
	if (err)
		return err;
	if (args.flags || args.reserved)
		return -EINVAL;
	if (READ_ONCE(rs->ep->notices.nr_errors) >= RDG_NOTICES_MAX)
		return -ENOBUFS;
	notice = kzalloc(sizeof(*notice), GFP_KERNEL_ACCOUNT);
	if (!notice)
		return -ENOMEM;
	pin = rdg_region_take(rs->regions, args.cookie);
	if (!pin) {
		kfree(notice);
		return -EINVAL;
	}

	notice->type = RDG_MR_EVENT;
	notice->mr.cookie = args.cookie;
	pin->done = rdg_deliver_freed;
	pin->context = notice;
	rdg_pin_put(pin);
	return 0;
}

/* Handle RDMA_MAP or RDMA_DEST. If the send fails, the caller frees control->mapped. */
int rdg_attach_region(struct rdg_sock *rs, struct rdg_msg *msg, struct rdg_control *control)
{
	const void *data = CMSG_DATA(control->region);
	struct rdg_addr any = {};
	u64 cookie;
	int err;

	if (control->region->cmsg_type == RDS_CMSG_RDMA_MAP) {
		err = rdg_get_rds_region(rs, data, &any, &control->mapped);
		cookie = control->mapped;
	} else {
		memcpy(&cookie, data, sizeof(cookie));
		err = rdg_region_exists(rs->regions, cookie) ? 0 : -EINVAL;
	}
	msg->cookie = cookie;
	msg->flags = RDG_DATA_DEST;
	return err;
}

/* An operation in one form, whichever control message it came in. */
struct rdg_request {
	struct rdg_op_args	args;
	struct rdg_pin		*pin;
	u64			flags;
	u64			token;
};

static int rdg_request_transfer(struct rdg_sock *rs, struct rdg_request *request,
				const struct rds_rdma_args *rds)
{
	bool write = rds->flags & RDS_RDMA_READWRITE;
	struct rds_iovec *vecs;

	if (!rds->nr_local || rds->remote_vec.addr > U64_MAX - RDG_MAX_REGION)
		return -EINVAL;
	if (rds->nr_local > RDG_MAX_VECTORS)
		return -EMSGSIZE;
	vecs = memdup_user(u64_to_user_ptr(rds->local_vec_addr), rds->nr_local * sizeof(*vecs));
	if (IS_ERR(vecs))
		return PTR_ERR(vecs);

	*request = (struct rdg_request) {
		.args.cookie	= rds->cookie,
		.args.offset	= rds->remote_vec.addr,
		.args.access	= write ? RDG_ACCESS_WRITE : RDG_ACCESS_READ,
		.pin		= rdg_pin_create(&rs->pins, vecs, rds->nr_local, !write),
		.flags		= rds->flags,
		.token		= rds->user_token,
	};
	kfree(vecs);
	if (IS_ERR(request->pin))
		return PTR_ERR(request->pin);
	if (request->pin->len <= rds->remote_vec.bytes)
		return 0;
	rdg_pin_destroy(request->pin);
	return -EINVAL;
}

static int rdg_request_atomic(struct rdg_sock *rs, struct rdg_request *request,
			      const struct cmsghdr *cmsg)
{
	bool swap = cmsg->cmsg_type == RDS_CMSG_ATOMIC_CSWP;
	const struct rds_atomic_args *rds = CMSG_DATA(cmsg);
	struct rdg_short_atomic op;

	memcpy(&op, CMSG_DATA(cmsg), sizeof(op));
	if (cmsg->cmsg_len != CMSG_LEN(sizeof(op))) {
		op.swap_add = swap ? rds->cswp.swap : rds->fadd.add;
		op.compare = rds->cswp.compare;
		op.flags = rds->flags;
		op.user_token = rds->user_token;
	}
	if (!IS_ALIGNED(op.local_addr, sizeof(u64)))
		return -EFAULT;

	*request = (struct rdg_request) {
		.args.cookie	  = op.cookie,
		.args.offset	  = op.remote_addr,
		.args.access	  = RDG_ACCESS_ATOMIC,
		.args.swap	  = swap,
		.args.compare_add = swap ? op.compare : op.swap_add,
		.args.swap_with	  = swap ? op.swap_add : 0,
		.pin = rdg_pin_create(&rs->pins, &(struct rds_iovec) { op.local_addr, sizeof(u64) },
				      1, true),
		.flags		  = op.flags,
		.token		  = op.user_token,
	};
	return PTR_ERR_OR_ZERO(request->pin);
}

/* The memory is the program's again, so now it may hear how the send ended. */
static void rdg_deliver_status(struct rdg_pin *pin)
{
	struct rdg_sock *rs = container_of(pin->set, struct rdg_sock, pins);
	struct rdg_notice *notice = pin->context;

	if (!pin->settled || (pin->status == RDS_RDMA_SUCCESS && !notice->confirm)) {
		kfree(notice);
		return;
	}
	if (notice->type == RDS_CMSG_RDMA_STATUS)
		notice->status.status = pin->status;
	rdg_notice_queue(rs->ep, notice);
}

/* Returns the notice that @pin will deliver, or NULL if memory is short. */
static struct rdg_notice *rdg_reserve_status(struct rdg_pin *pin, u16 type, bool confirm)
{
	struct rdg_notice *notice = kzalloc(sizeof(*notice), GFP_KERNEL_ACCOUNT);

	if (!notice)
		return NULL;
	notice->type = type;
	notice->confirm = confirm;
	pin->done = rdg_deliver_status;
	pin->context = notice;
	return notice;
}

/* What this attaches goes with the msg, also if it fails. */
int rdg_attach_op(struct rdg_sock *rs, const struct rdg_origin *origin, struct rdg_send *send,
		  const struct cmsghdr *cmsg)
{
	struct rdg_request request;
	struct rdg_notice *notice;
	int access, err;

	if (cmsg->cmsg_type == RDS_CMSG_RDMA_ARGS)
		err = rdg_request_transfer(rs, &request, CMSG_DATA(cmsg));
	else
		err = rdg_request_atomic(rs, &request, cmsg);
	if (err)
		return err;
	send->msg->pin = request.pin;

	if (request.flags & RDS_RDMA_NOTIFY_ME ||
	    rdg_endpoint_wants(rs->ep, RDG_WANT_RDMA_ERRORS)) {
		notice = rdg_reserve_status(request.pin, RDS_CMSG_RDMA_STATUS,
					    request.flags & RDS_RDMA_NOTIFY_ME);
		if (!notice)
			return -ENOMEM;
		notice->status.user_token = request.token;
	}
	request.args.silent = request.flags & RDS_RDMA_SILENT;
	err = rdg_op_create(send->msg, &request.args);
	if (err)
		return err;
	err = rdg_choose_source(rs, origin, send);
	if (err)
		return err;

	/* If the device is missing now, accept the operation. Its link will decide later. */
	access = rdg_peer_access(rs->ep->rn, &send->key);
	if (access >= 0 && !(access & request.args.access))
		return -EOPNOTSUPP;
	return 0;
}

/* Pin all of @iter, and leave it as it was. */
static struct rdg_pin *rdg_pin_iter(struct rdg_pin_set *pins, struct iov_iter iter)
{
	struct rds_iovec *vecs;
	struct rdg_pin *pin;
	u32 count = 0;

	if (!user_backed_iter(&iter))
		return ERR_PTR(-EINVAL);
	vecs = kmalloc_array(iter_is_ubuf(&iter) ? 1 : iter.nr_segs, sizeof(*vecs), GFP_KERNEL);
	if (!vecs)
		return ERR_PTR(-ENOMEM);

	/* Each advance also skips the empty vectors that follow. */
	for (iov_iter_advance(&iter, 0); iov_iter_count(&iter); count++) {
		vecs[count].addr = (__force uintptr_t)iter_iov_addr(&iter);
		vecs[count].bytes = iov_iter_single_seg_count(&iter);
		iov_iter_advance(&iter, vecs[count].bytes);
	}
	pin = rdg_pin_create(pins, vecs, count, false);
	kfree(vecs);
	return pin;
}

/* Like rdg_msg_from_iter(), but the msg has a pin, whose end gives the completion. */
struct rdg_msg *rdg_msg_zerocopy(struct rdg_sock *rs, struct iov_iter *iter,
				 const struct cmsghdr *cmsg)
{
	u32 len = iov_iter_count(iter);
	/* A small datagram is cheaper to copy, so its pin has no pages. */
	bool copy = len <= RDG_MSG_SMALL;
	struct rdg_notice *notice;
	struct rdg_msg *msg;
	struct rdg_pin *pin;

	pin = copy ? rdg_pin_create(&rs->pins, NULL, 0, false) : rdg_pin_iter(&rs->pins, *iter);
	if (IS_ERR(pin))
		return ERR_CAST(pin);
	notice = rdg_reserve_status(pin, RDS_CMSG_ZCOPY_COMPLETION, true);
	if (!notice) {
		rdg_pin_destroy(pin);
		return ERR_PTR(-ENOMEM);
	}
	memcpy(&notice->zcopy_cookie, CMSG_DATA(cmsg), sizeof(u32));

	msg = copy ? rdg_msg_from_iter(iter, len, 0) : rdg_msg_from_pin(pin);
	if (IS_ERR(msg)) {
		rdg_pin_destroy(pin);
		return msg;
	}
	if (!copy)
		iov_iter_advance(iter, len);
	msg->pin = pin;
	return msg;
}
