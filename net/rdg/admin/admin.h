/* SPDX-License-Identifier: GPL-2.0 */
/* What the administrator sees and sets. */
#ifndef _RDG_ADMIN_H
#define _RDG_ADMIN_H

#include "core/netns.h"

/* netlink.c */
int rdg_netlink_register(void);
void rdg_netlink_unregister(void);

/* proc.c */
int rdg_proc_init(struct rdg_net *rn);
void rdg_proc_exit(struct rdg_net *rn);

/* sysctl.c */
int rdg_sysctl_init(struct rdg_net *rn);
void rdg_sysctl_exit(struct rdg_net *rn);

#endif /* _RDG_ADMIN_H */
