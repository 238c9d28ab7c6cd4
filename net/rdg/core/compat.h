/* SPDX-License-Identifier: GPL-2.0 */
/* Every difference between the supported kernels. probes.c tells which of them this one has. */
#ifndef _RDG_COMPAT_H
#define _RDG_COMPAT_H

#include <linux/hrtimer.h>
#include <linux/mm.h>
#include <linux/net.h>
#include <linux/sysctl.h>
#include <linux/uio.h>
#include <net/ipv6.h>
#include <net/net_namespace.h>
#include <net/sock.h>

#include "rdg_probes.h"

/* Older kernels find the end of a sysctl table by an empty entry, not by its size. */
#ifdef RDG_HAVE_SYSCTL_SIZE
#define RDG_SYSCTL_SENTINEL	0
#else
#define RDG_SYSCTL_SENTINEL	1
#define register_net_sysctl_sz(net, path, table, ...) register_net_sysctl(net, path, table)
#endif

#ifdef RDG_HAVE_CONST_CTL_TABLE
#define RDG_SYSCTL_CONST	const
#else
#define RDG_SYSCTL_CONST
#endif

#ifndef RDG_HAVE_ITER_IOV_ADDR
static inline void __user *iter_iov_addr(const struct iov_iter *iter)
{
	return (iter_is_ubuf(iter) ? iter->ubuf : iter->iov->iov_base) + iter->iov_offset;
}
#endif

/* This is the type of the address that bind and connect are given. */
#ifndef RDG_HAVE_SOCKADDR_UNSIZED
#define sockaddr_unsized sockaddr
#endif

/* While IPv6 could be a module, others had to call it through a table. */
#ifdef RDG_HAVE_IPV6_STUB
#include <net/ipv6_stubs.h>
#define ip6_dst_lookup_flow(...) ipv6_stub->ipv6_dst_lookup_flow(__VA_ARGS__)
#endif

#ifdef RDG_HAVE_GUP_VMAS
#define pin_user_pages_remote(mm, start, count, flags, pages, locked) \
	pin_user_pages_remote(mm, start, count, flags, pages, NULL, locked)
#endif

#ifndef RDG_HAVE_HRTIMER_SETUP
static inline void hrtimer_setup(struct hrtimer *timer,
				 enum hrtimer_restart (*function)(struct hrtimer *),
				 clockid_t clock, enum hrtimer_mode mode)
{
	hrtimer_init(timer, clock, mode);
	timer->function = function;
}
#endif

#ifdef RDG_HAVE_CUSTOM_SOCKOPT
#define RDG_CLAIMS_SOCKET_OPTIONS	true
#else
#define RDG_CLAIMS_SOCKET_OPTIONS	false
#endif

/* Have the options of SOL_SOCKET passed to the family, if the kernel can do that. */
static inline void rdg_claim_socket_options(struct socket *sock)
{
#ifdef RDG_HAVE_CUSTOM_SOCKOPT
	set_bit(SOCK_CUSTOM_SOCKOPT, &sock->flags);
#endif
}

/* A socket that may not sleep may be in softirq, where the task's page is not its to use. */
static inline void rdg_sock_set_allocation(struct sock *sk, gfp_t gfp)
{
	sk->sk_allocation = gfp;
#ifdef RDG_HAVE_USE_TASK_FRAG
	sk->sk_use_task_frag = gfpflags_allow_blocking(gfp);
#endif
}

#endif /* _RDG_COMPAT_H */
