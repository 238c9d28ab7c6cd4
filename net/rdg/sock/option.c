// SPDX-License-Identifier: GPL-2.0
/* Socket options, at SOL_RDG, SOL_RDS and SOL_IP. */

#include "sock.h"

/* Return: the enum rdg_option of a boolean option, or -ENOPROTOOPT. */
static int rdg_boolean_option(int level, int name)
{
	if (level == SOL_RDS && name == RDS_CONG_MONITOR)
		return RDG_OPT_CONG_MONITOR;
	if (level == SOL_RDS && name == RDS_RECVERR)
		return RDG_OPT_RDMA_ERRORS;
	if (level != SOL_RDG)
		return -ENOPROTOOPT;

	switch (name) {
	case RDG_RECVERR:
		return RDG_OPT_RECVERR;
	case RDG_DEST_EVENTS:
		return RDG_OPT_DEST_EVENTS;
	case RDG_PEER_EVENTS:
		return RDG_OPT_PEER_EVENTS;
	case RDG_GROUP_EVENTS:
		return RDG_OPT_GROUP_EVENTS;
	case RDG_PKTINFO:
		return RDG_OPT_PKTINFO;
	default:
		return -ENOPROTOOPT;
	}
}

static bool rdg_is_timeout_option(int level, int name)
{
	return level == SOL_RDG && name == RDG_DELIVERY_TIMEOUT;
}

/* The core keeps SO_ZEROCOPY from families that it does not know; this sets the same flag. */
static bool rdg_is_zerocopy_option(int level, int name)
{
	return level == SOL_RDG && name == RDG_ZEROCOPY;
}

/* Read a structure that may be newer and longer than ours. */
int rdg_copy_growing(void *args, size_t size, sockptr_t value, unsigned int len)
{
	if (len < size || sockptr_is_kernel(value))
		return -EINVAL;
	return len > PAGE_SIZE ? -E2BIG : copy_struct_from_user(args, size, value.user, len);
}

static int rdg_cancel_sent_to(struct rdg_sock *rs, sockptr_t value, unsigned int len)
{
	union rdg_sockaddr name;
	struct rdg_addr addr;
	u16 port = 0;
	int err;

	if (!rdg_endpoint_is_bound(rs->ep))
		return -ENOTCONN;
	if (len) {
		len = min_t(unsigned int, len, sizeof(name));
		if (copy_from_sockptr(&name, value, len))
			return -EFAULT;
		err = rdg_addr_from_sockaddr(&addr, &port, &name, len);
		if (err)
			return err;
	}
	rdg_streams_cancel(rs->ep, len ? &addr : NULL, port);
	rdg_endpoint_cancel(rs->ep, len ? &addr : NULL, port);
	rdg_pin_set_wait_cancelled(&rs->pins);
	return 0;
}

int rdg_setsockopt(struct socket *sock, int level, int name, sockptr_t value, unsigned int len)
{
	bool zerocopy = rdg_is_zerocopy_option(level, name);
	bool timeout = rdg_is_timeout_option(level, name);
	int option = rdg_boolean_option(level, name);
	struct rdg_sock *rs = rdg_sk(sock->sk);
	int number;

	if (level == SOL_RDS && name == RDS_CANCEL_SENT_TO)
		return rdg_cancel_sent_to(rs, value, len);
	if (level == SOL_IP)
		return rdg_membership_option(rs, name, value, len);
	if (level == SOL_RDG && name == RDG_GROUP_OPEN)
		return rdg_group_open_option(rs, value, len);
	if (option < 0 && !timeout && !zerocopy)
		return rdg_region_option(rs, level, name, value, len);
	if (len < sizeof(number))
		return -EINVAL;
	if (copy_from_sockptr(&number, value, sizeof(number)))
		return -EFAULT;
	if (timeout && number < 0)
		return -EINVAL;

	lock_sock(&rs->sk);
	if (timeout) {
		WRITE_ONCE(rs->timeout_ms, number);
		rdg_endpoint_set_timeout(rs->ep, msecs_to_jiffies(number));
	} else if (zerocopy) {
		sock_valbool_flag(&rs->sk, SOCK_ZEROCOPY, number);
	} else if (option == RDG_OPT_PEER_EVENTS) {
		rdg_watch_peers(rs, number);
	} else {
		assign_bit(option, &rs->options, number);
	}
	release_sock(&rs->sk);
	/* Two of them change what POLLOUT means. */
	rs->sk.sk_write_space(&rs->sk);
	return 0;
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

int rdg_getsockopt(struct socket *sock, int level, int name, char __user *value, int __user *len)
{
	int option = rdg_boolean_option(level, name);
	struct rdg_sock *rs = rdg_sk(sock->sk);
	int number;

	if (level == SOL_RDG && name == RDG_GROUP_MEMBERS)
		return rdg_group_members_option(rs, value, len);
	if (rdg_is_timeout_option(level, name))
		number = READ_ONCE(rs->timeout_ms);
	else if (rdg_is_zerocopy_option(level, name))
		number = sock_flag(&rs->sk, SOCK_ZEROCOPY);
	else if (option >= 0)
		number = rdg_option(rs, option);
	else
		return level == SOL_RDS ? rdg_rds_info(sock->sk, name, value, len) : option;
	return rdg_put_int(number, value, len);
}
