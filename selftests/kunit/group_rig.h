/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The rig with a group on it. The group's messages are logged as text, each
 * with a "*" if it was multicast. Beacons that are multicast are left out.
 *
 *   DATA3, DATA3@968	datagram 3, or its part from that offset on
 *   PULL3
 *   POLL3-5		the member is owed from 3, and all below 5 have left
 *   ACK3, ACK3/5	all below 3 are queued; with 5 as the first byte of its wants
 *   END, LEAVE3	either has a "!" if it says BROKEN
 *   BEACON, SEEK, JOIN
 */
#ifndef _RDG_GROUP_RIG_H
#define _RDG_GROUP_RIG_H

#include "wire/group.h"
#include "rig.h"

#define RIG_GROUP	0xe9fc0001	/* 233.252.0.1, which is kept for documentation */
#define RIG_GROUP_PORT	1
#define RIG_MTU		1024

struct group_rig {
	struct rig		*rig;
	struct seq_buf		log;
	struct rdg_group_hdr	last[RDG_GROUP_LEAVE + 1];	/* by type */
	u8			*message;	/* our last */
	u64			stream;		/* for our messages, as is the next */
	u32			join_id;
};

struct group_rig *group_rig_create(struct kunit *test);
/* Send a message with @len bytes after it: over the peer, or by multicast. */
void group_post(struct group_rig *gr, struct rdg_group_hdr hdr, const void *body, u32 len);
void group_cast(struct group_rig *gr, struct rdg_group_hdr hdr, const void *body, u32 len);
/* Let the group do what is due. Return: the log since the last call. */
const char *group_sent(struct group_rig *gr);
/* Check the next notice of the socket at port 1. */
void group_expect_event(struct group_rig *gr, enum rdg_group_change change, int error);

#endif /* _RDG_GROUP_RIG_H */
