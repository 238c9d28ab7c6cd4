/* SPDX-License-Identifier: GPL-2.0 */
/* The calls that join a group, and that open one for sending. */
#ifndef GROUP_H
#define GROUP_H

#include "helpers.h"

static inline int membership(int fd, int option, const char *group, const char *interface)
{
	struct ip_mreq mreq = { addr_of(group, 0).in.sin_addr, addr_of(interface, 0).in.sin_addr };

	return setsockopt(fd, IPPROTO_IP, option, &mreq, sizeof(mreq));
}

static inline int join(int fd, const char *group)
{
	return membership(fd, IP_ADD_MEMBERSHIP, group, "0.0.0.0");
}

static inline int await_members(int fd, struct addr group, int count)
{
	struct rdg_group_open args = { .members = count };

	memcpy(&args.group, &group.sa, group.len);
	return setsockopt(fd, SOL_RDG, RDG_GROUP_OPEN, &args, sizeof(args));
}

#endif /* GROUP_H */
