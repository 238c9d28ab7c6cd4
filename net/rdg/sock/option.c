// SPDX-License-Identifier: GPL-2.0
/* Socket options, at SOL_RDG, SOL_RDS and SOL_IP. Each is a row of rdg_options[]. */

#include "internal.h"

/*
 * An option is either an int, or has a structure that its own functions copy. If it lacks
 * the function for a direction, then it does not exist in that direction.
 */
struct rdg_option {
	int	level;
	int	name;
	/* @set_int is called with the socket's lock held. Both are given @arg. */
	int	(*set_int)(struct rdg_sock *rs, int arg, int value);
	int	(*get_int)(struct rdg_sock *rs, int arg);
	int	arg;
	int	(*set)(struct rdg_sock *rs, sockptr_t value, unsigned int len);
	int	(*get)(struct rdg_sock *rs, char __user *value, int __user *len);
};

/* Read a structure that may be newer and longer than ours. */
int rdg_copy_growing(void *args, size_t size, sockptr_t value, unsigned int len)
{
	if (len < size || sockptr_is_kernel(value))
		return -EINVAL;
	if (len > SZ_4K)
		return -E2BIG;
	return copy_struct_from_user(args, size, value.user, len);
}

int rdg_put_int(int number, char __user *value, int __user *len)
{
	int room;

	if (get_user(room, len))
		return -EFAULT;
	if (room < (int)sizeof(number))
		return -EINVAL;
	if (copy_to_user(value, &number, sizeof(number)) || put_user(sizeof(number), len))
		return -EFAULT;
	return 0;
}

static int rdg_set_want(struct rdg_sock *rs, int want, int on)
{
	rdg_notice_want(rs->ep, want, on);
	return 0;
}

static int rdg_get_want(struct rdg_sock *rs, int want)
{
	return rdg_endpoint_wants(rs->ep, want);
}

static int rdg_set_pktinfo(struct rdg_sock *rs, int arg, int on)
{
	WRITE_ONCE(rs->pktinfo, on != 0);
	return 0;
}

static int rdg_get_pktinfo(struct rdg_sock *rs, int arg)
{
	return READ_ONCE(rs->pktinfo);
}

static int rdg_set_timeout(struct rdg_sock *rs, int arg, int ms)
{
	if (ms < 0)
		return -EINVAL;
	WRITE_ONCE(rs->timeout_ms, ms);
	rdg_endpoint_set_timeout(rs->ep, msecs_to_jiffies(ms));
	return 0;
}

static int rdg_get_timeout(struct rdg_sock *rs, int arg)
{
	return READ_ONCE(rs->timeout_ms);
}

/* The core refuses SO_ZEROCOPY to families that it does not know, so this sets the same flag. */
static int rdg_set_zerocopy(struct rdg_sock *rs, int arg, int on)
{
	sock_valbool_flag(&rs->sk, SOCK_ZEROCOPY, on);
	return 0;
}

static int rdg_get_zerocopy(struct rdg_sock *rs, int arg)
{
	return sock_flag(&rs->sk, SOCK_ZEROCOPY);
}

static int rdg_cancel_sent_to(struct rdg_sock *rs, sockptr_t value, unsigned int len)
{
	union rdg_sockaddr name;
	struct rdg_addr addr;
	u16 port;
	int err;

	if (!rdg_endpoint_is_bound(rs->ep))
		return -ENOTCONN;
	if (!len) {
		rdg_cancel(rs, NULL, 0);
		return 0;
	}

	len = min_t(unsigned int, len, sizeof(name));
	if (copy_from_sockptr(&name, value, len))
		return -EFAULT;
	err = rdg_addr_from_sockaddr(&addr, &port, &name, len);
	if (err)
		return err;
	rdg_cancel(rs, &addr, port);
	return 0;
}

static const struct rdg_option rdg_options[] = {
	{ SOL_RDG, RDG_RECVERR,		  rdg_set_want, rdg_get_want, RDG_WANT_REPORTS },
	{ SOL_RDG, RDG_DEST_EVENTS,	  rdg_set_want, rdg_get_want, RDG_WANT_DEST_EVENTS },
	{ SOL_RDG, RDG_PEER_EVENTS,	  rdg_set_want, rdg_get_want, RDG_WANT_PEER_EVENTS },
	{ SOL_RDG, RDG_GROUP_EVENTS,	  rdg_set_want, rdg_get_want, RDG_WANT_GROUP_EVENTS },
	{ SOL_RDG, RDG_PKTINFO,		  rdg_set_pktinfo, rdg_get_pktinfo },
	{ SOL_RDG, RDG_DELIVERY_TIMEOUT,  rdg_set_timeout, rdg_get_timeout },
	{ SOL_RDG, RDG_ZEROCOPY,	  rdg_set_zerocopy, rdg_get_zerocopy },
	{ SOL_RDG, RDG_GET_MR,		  .set = rdg_get_mr },
	{ SOL_RDG, RDG_GROUP_OPEN,	  .set = rdg_group_open_option },
	{ SOL_RDG, RDG_GROUP_MEMBERS,	  .get = rdg_group_members_option },
	{ SOL_RDS, RDS_CONG_MONITOR,	  rdg_set_want, rdg_get_want, RDG_WANT_CONG_UPDATES },
	{ SOL_RDS, RDS_RECVERR,		  rdg_set_want, rdg_get_want, RDG_WANT_RDMA_ERRORS },
	{ SOL_RDS, RDS_CANCEL_SENT_TO,	  .set = rdg_cancel_sent_to },
	{ SOL_RDS, RDS_GET_MR,		  .set = rdg_rds_get_mr },
	{ SOL_RDS, RDS_GET_MR_FOR_DEST,	  .set = rdg_rds_get_mr_for_dest },
	{ SOL_RDS, RDS_FREE_MR,		  .set = rdg_rds_free_mr },
	{ SOL_IP,  IP_ADD_MEMBERSHIP,	  .set = rdg_add_membership },
	{ SOL_IP,  IP_DROP_MEMBERSHIP,	  .set = rdg_drop_membership },
};

static const struct rdg_option *rdg_option_find(int level, int name)
{
	int i;

	for (i = 0; i < ARRAY_SIZE(rdg_options); i++)
		if (rdg_options[i].level == level && rdg_options[i].name == name)
			return &rdg_options[i];
	return NULL;
}

static int rdg_option_set_int(struct rdg_sock *rs, const struct rdg_option *option, sockptr_t value,
			      unsigned int len)
{
	int number, err;

	if (len < sizeof(number))
		return -EINVAL;
	if (copy_from_sockptr(&number, value, sizeof(number)))
		return -EFAULT;

	lock_sock(&rs->sk);
	err = option->set_int(rs, option->arg, number);
	release_sock(&rs->sk);
	/* Some options change what POLLOUT means, so whoever polls must look again. */
	rs->sk.sk_write_space(&rs->sk);
	return err;
}

int rdg_setsockopt(struct socket *sock, int level, int name, sockptr_t value, unsigned int len)
{
	const struct rdg_option *option = rdg_option_find(level, name);
	struct rdg_sock *rs = rdg_sk(sock->sk);

	if (option && option->set_int)
		return rdg_option_set_int(rs, option, value, len);
	if (option && option->set)
		return option->set(rs, value, len);
	return -ENOPROTOOPT;
}

int rdg_getsockopt(struct socket *sock, int level, int name, char __user *value, int __user *len)
{
	const struct rdg_option *option = rdg_option_find(level, name);
	struct rdg_sock *rs = rdg_sk(sock->sk);

	if (option && option->get_int)
		return rdg_put_int(option->get_int(rs, option->arg), value, len);
	if (option && option->get)
		return option->get(rs, value, len);
	if (level == SOL_RDS)
		return rdg_rds_info(sock->sk, name, value, len);
	return -ENOPROTOOPT;
}
