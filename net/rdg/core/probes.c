// SPDX-License-Identifier: GPL-2.0
/*
 * Questions to the kernel's headers, since distributions backport and a version tells little.
 * This is no part of the module. Kbuild compiles it once for each PROBE_X, and defines
 * RDG_HAVE_X if that succeeds. Only compat.h reads the answers.
 */

#ifdef PROBE_SYSCTL_SIZE
#include <net/net_namespace.h>
void *probe = register_net_sysctl_sz;
#endif

#ifdef PROBE_ITER_IOV_ADDR
#include <linux/uio.h>
typeof(iter_iov_addr((struct iov_iter *)NULL)) probe;
#endif

#ifdef PROBE_SOCKADDR_UNSIZED
#include <linux/socket.h>
struct sockaddr_unsized probe;
#endif

#ifdef PROBE_IPV6_STUB
#include <net/ipv6_stubs.h>
typeof(ipv6_stub->ipv6_dst_lookup_flow) probe;
#endif

#ifdef PROBE_GUP_VMAS
#include <linux/mm.h>
typeof(pin_user_pages_remote(NULL, 0, 0, 0, NULL, NULL, NULL)) probe;
#endif

#ifdef PROBE_CONST_CTL_TABLE
#include <linux/sysctl.h>
static_assert(__same_type(proc_handler,
			  int (const struct ctl_table *, int, void *, size_t *, loff_t *)));
#endif

#ifdef PROBE_USE_TASK_FRAG
#include <net/sock.h>
bool probe(const struct sock *sk);
bool probe(const struct sock *sk) { return sk->sk_use_task_frag; }
#endif

#ifdef PROBE_HRTIMER_SETUP
#include <linux/hrtimer.h>
void *probe = hrtimer_setup;
#endif

#ifdef PROBE_CUSTOM_SOCKOPT
#include <linux/net.h>
int probe = SOCK_CUSTOM_SOCKOPT;
#endif
