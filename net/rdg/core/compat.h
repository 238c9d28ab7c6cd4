/* SPDX-License-Identifier: GPL-2.0 */
/* Every difference between the supported kernels. */
#ifndef _RDG_COMPAT_H
#define _RDG_COMPAT_H

#include <linux/sysctl.h>
#include <linux/uio.h>
#include <net/net_namespace.h>

/* Older kernels find the end of a sysctl table by an empty entry, not by its size. */
#ifdef register_net_sysctl
#define RDG_SYSCTL_SENTINEL	0
#else
#define RDG_SYSCTL_SENTINEL	1
#define register_net_sysctl_sz(net, path, table, ...) register_net_sysctl(net, path, table)
#endif

#ifndef iter_iov_addr
static inline void __user *iter_iov_addr(const struct iov_iter *iter)
{
	return (iter_is_ubuf(iter) ? iter->ubuf : iter->iov->iov_base) + iter->iov_offset;
}
#endif

#endif /* _RDG_COMPAT_H */
