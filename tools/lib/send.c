// SPDX-License-Identifier: MIT
/*
 * Options become control messages. Only those that are asked for are added, so operations
 * and offers work on a socket of mainline RDS too.
 */

#include "util.h"

#define RDG_SEND_FLAGS	(RDG_SEND_DONTWAIT | RDG_SEND_CONFIRM | RDG_SEND_TIMEOUT | \
			 RDG_SEND_ZEROCOPY | RDG_SEND_USE_ONCE)
#define RDG_CONTROLS	7

/* The caller has room for every kind at once, and none is larger than an atomic. */
static void rdg_put_control(struct msghdr *msg, int level, int type, const void *data, size_t len)
{
	struct cmsghdr *cmsg = (void *)((char *)msg->msg_control + msg->msg_controllen);

	*cmsg = (struct cmsghdr) {
		.cmsg_len = CMSG_LEN(len), .cmsg_level = level, .cmsg_type = type,
	};
	memcpy(CMSG_DATA(cmsg), data, len);
	msg->msg_controllen += CMSG_SPACE(len);
}

static void rdg_put_transfer(struct msghdr *msg, const struct rdg_operation *op,
			     struct rds_iovec *local)
{
	const struct rds_rdma_args args = {
		.cookie		= op->cookie,
		.remote_vec	= { op->offset, op->len },
		.local_vec_addr	= (uintptr_t)local,
		.nr_local	= 1,
		.flags		= op->flags | (op->type == RDG_WRITE ? RDS_RDMA_READWRITE : 0),
		.user_token	= op->token,
	};

	*local = (struct rds_iovec) { (uintptr_t)op->local, op->len };
	rdg_put_control(msg, SOL_RDS, RDS_CMSG_RDMA_ARGS, &args, sizeof(args));
}

static void rdg_put_atomic(struct msghdr *msg, const struct rdg_operation *op)
{
	struct rds_atomic_args args = {
		.cookie		= op->cookie,
		.local_addr	= (uintptr_t)op->local,
		.remote_addr	= op->offset,
		.flags		= op->flags,
		.user_token	= op->token,
	};

	if (op->type == RDG_FETCH_ADD) {
		args.fadd.add = op->operand;
		rdg_put_control(msg, SOL_RDS, RDS_CMSG_ATOMIC_FADD, &args, sizeof(args));
	} else {
		args.cswp.compare = op->compare;
		args.cswp.swap = op->operand;
		rdg_put_control(msg, SOL_RDS, RDS_CMSG_ATOMIC_CSWP, &args, sizeof(args));
	}
}

static void rdg_put_memory(struct msghdr *msg, const struct rdg_send_options *options,
			   struct rds_iovec *local)
{
	const struct rdg_operation *op = options->operation;

	if (op && op->type <= RDG_WRITE)
		rdg_put_transfer(msg, op, local);
	else if (op)
		rdg_put_atomic(msg, op);
	if (options->offer.iov_base) {
		const struct rds_get_mr_args args = {
			.vec		= { (uintptr_t)options->offer.iov_base,
					    options->offer.iov_len },
			.cookie_addr	= (uintptr_t)options->offer_cookie,
			.flags		= options->flags & RDG_SEND_USE_ONCE ?
					  RDS_RDMA_USE_ONCE : 0,
		};

		rdg_put_control(msg, SOL_RDS, RDS_CMSG_RDMA_MAP, &args, sizeof(args));
	}
	if (options->cookie)
		rdg_put_control(msg, SOL_RDS, RDS_CMSG_RDMA_DEST, &options->cookie,
				sizeof(options->cookie));
	if (options->flags & RDG_SEND_ZEROCOPY)
		rdg_put_control(msg, SOL_RDS, RDS_CMSG_ZCOPY_COOKIE, &options->zerocopy_id,
				sizeof(options->zerocopy_id));
}

static void rdg_put_delivery(struct msghdr *msg, const struct rdg_send_options *options)
{
	const struct rdg_msg_id id = {
		.id = options->id, .flags = options->flags & RDG_SEND_CONFIRM ? RDG_MSG_CONFIRM : 0,
	};

	if (id.id || id.flags)
		rdg_put_control(msg, SOL_RDG, RDG_MSG_ID, &id, sizeof(id));
	if (options->flags & RDG_SEND_TIMEOUT)
		rdg_put_control(msg, SOL_RDG, RDG_MSG_TIMEOUT, &options->timeout_ms,
				sizeof(options->timeout_ms));
	if (options->from) {
		const struct in6_pktinfo info = {
			rdg_address_mapped(options->from), rdg_address_scope(options->from)
		};

		rdg_put_control(msg, IPPROTO_IPV6, IPV6_PKTINFO, &info, sizeof(info));
	}
}

static bool rdg_options_are_valid(const struct rdg_send_options *options)
{
	const struct rdg_operation *op = options->operation;

	if (options->flags & ~RDG_SEND_FLAGS ||
	    !rdg_is_zero(options->reserved, sizeof(options->reserved)))
		return false;
	return !op || (op->type >= RDG_READ && op->type <= RDG_COMPARE_SWAP &&
		       rdg_is_zero(op->reserved, sizeof(op->reserved)));
}

ssize_t rdg_sendv(int fd, const union rdg_address *to, const struct iovec *vectors, size_t count,
		  const struct rdg_send_options *options)
{
	union {
		struct cmsghdr	header;
		char		room[RDG_CONTROLS * CMSG_SPACE(sizeof(struct rds_atomic_args))];
	} control;
	struct msghdr msg = {
		.msg_name	= (void *)to,
		.msg_namelen	= to ? rdg_address_size(to) : 0,
		.msg_iov	= (struct iovec *)vectors,
		.msg_iovlen	= count,
		.msg_control	= &control,
	};
	struct rds_iovec local;
	int flags = 0;

	if (options) {
		if (!rdg_options_are_valid(options))
			return rdg_fail(EINVAL);
		rdg_put_delivery(&msg, options);
		rdg_put_memory(&msg, options, &local);
		if (options->flags & RDG_SEND_DONTWAIT)
			flags |= MSG_DONTWAIT;
		if (options->flags & RDG_SEND_ZEROCOPY)
			flags |= MSG_ZEROCOPY;
	}
	/* The kernel has less to copy and check for sendto(). */
	if (count == 1 && !msg.msg_controllen)
		return sendto(fd, vectors->iov_base, vectors->iov_len, flags, msg.msg_name,
			      msg.msg_namelen);
	return sendmsg(fd, &msg, flags);
}

ssize_t rdg_send(int fd, const union rdg_address *to, const void *data, size_t len,
		 const struct rdg_send_options *options)
{
	return rdg_sendv(fd, to, &(struct iovec) { (void *)data, len }, 1, options);
}
