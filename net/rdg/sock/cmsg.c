// SPDX-License-Identifier: GPL-2.0
/* Sorting out a send's control messages. Nothing here has an effect. */

#include "internal.h"

/* Read a structure that may be older and shorter, or newer and longer, than ours. */
static int rdg_cmsg_struct(void *dst, size_t size, size_t min, struct cmsghdr *cmsg)
{
	size_t len = cmsg->cmsg_len - sizeof(*cmsg);

	if (len < min)
		return -EINVAL;
	if (len > size && memchr_inv(CMSG_DATA(cmsg) + size, 0, len - size))
		return -E2BIG;
	memcpy_and_pad(dst, size, CMSG_DATA(cmsg), len, 0);
	return 0;
}

static int rdg_parse_id(struct cmsghdr *cmsg, struct rdg_msg_id *id)
{
	int err = rdg_cmsg_struct(id, sizeof(*id), sizeof(id->id), cmsg);

	if (err)
		return err;
	if (id->flags & ~RDG_MSG_CONFIRM || id->reserved)
		return -EINVAL;
	return 0;
}

/* Put @cmsg in @slot, unless that is taken or @cmsg has fewer than @size bytes. */
static int rdg_claim(const struct cmsghdr **slot, const struct cmsghdr *cmsg, size_t size)
{
	if (*slot || cmsg->cmsg_len < CMSG_LEN(size))
		return -EINVAL;
	*slot = cmsg;
	return 0;
}

static int rdg_parse_rds(const struct cmsghdr *cmsg, struct rdg_control *control)
{
	switch (cmsg->cmsg_type) {
	case RDS_CMSG_RDMA_ARGS:
		return rdg_claim(&control->op, cmsg, sizeof(struct rds_rdma_args));
	case RDS_CMSG_ATOMIC_FADD:
	case RDS_CMSG_ATOMIC_CSWP:
		if (cmsg->cmsg_len == CMSG_LEN(sizeof(struct rdg_short_atomic)))
			return rdg_claim(&control->op, cmsg, sizeof(struct rdg_short_atomic));
		return rdg_claim(&control->op, cmsg, sizeof(struct rds_atomic_args));
	case RDS_CMSG_MASKED_ATOMIC_FADD:
	case RDS_CMSG_MASKED_ATOMIC_CSWP:
		return -EOPNOTSUPP;
	case RDS_CMSG_RDMA_MAP:
		return rdg_claim(&control->region, cmsg, sizeof(struct rds_get_mr_args));
	case RDS_CMSG_RDMA_DEST:
		return rdg_claim(&control->region, cmsg, sizeof(rds_rdma_cookie_t));
	case RDS_CMSG_ZCOPY_COOKIE:
		return rdg_claim(&control->zcopy, cmsg, sizeof(u32));
	default:
		return -EINVAL;
	}
}

static int rdg_parse_rdg(struct cmsghdr *cmsg, struct rdg_control *control)
{
	if (cmsg->cmsg_type == RDG_MSG_ID && !control->has_id) {
		control->has_id = true;
		return rdg_parse_id(cmsg, &control->id);
	}
	if (cmsg->cmsg_type == RDG_MSG_TIMEOUT && !control->has_timeout) {
		control->has_timeout = true;
		return rdg_cmsg_struct(&control->timeout_ms, sizeof(u32), sizeof(u32), cmsg);
	}
	return -EINVAL;
}

int rdg_parse_control(struct msghdr *msg, struct rdg_control *control)
{
	struct cmsghdr *cmsg;
	int err = 0;

	for_each_cmsghdr(cmsg, msg) {
		if (!CMSG_OK(msg, cmsg))
			return -EINVAL;
		if (cmsg->cmsg_level == SOL_RDS)
			err = rdg_parse_rds(cmsg, control);
		else if (cmsg->cmsg_level == SOL_RDG)
			err = rdg_parse_rdg(cmsg, control);
		else if (cmsg->cmsg_level == SOL_IP && cmsg->cmsg_type == IP_PKTINFO)
			control->pktinfo[true] = cmsg;
		else if (cmsg->cmsg_level == SOL_IPV6 && cmsg->cmsg_type == IPV6_PKTINFO)
			control->pktinfo[false] = cmsg;
		if (err)
			return err;
	}
	/* A datagram has only one cookie and one pin, and an operation needs both. */
	if (control->op && (control->region || control->zcopy))
		return -EINVAL;
	return 0;
}
