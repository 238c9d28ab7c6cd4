/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * rdg: reliable datagram sockets over RDMA. See rdg(7).
 *
 * Every structure here may grow at its end. The kernel reads missing bytes
 * as zero and refuses bytes it does not know unless they are zero. Programs
 * must accept control messages that are longer than they expect.
 */
#ifndef _UAPI_LINUX_RDG_H
#define _UAPI_LINUX_RDG_H

#include <linux/types.h>
#include <linux/rds.h>

/* The default; the sysctl net.rdg.family has the number in force. */
#define AF_RDG			18
#define PF_RDG			AF_RDG

#define SOL_RDG			918

#define RDG_MAX_DATAGRAM	(1U << 20)
/* What a datagram costs in socket buffers, on top of its length. */
#define RDG_DATAGRAM_OVERHEAD	256U
/* The most bytes in a pinned region, and in one read or write. */
#define RDG_MAX_REGION		(1U << 30)
#define RDG_MAX_ON_DEMAND	(1ULL << 40)	/* in a region with RDG_MR_ON_DEMAND */
#define RDG_MAX_VECTORS		1024U
/* The groups that a socket may join, and likewise send to. */
#define RDG_MAX_GROUPS		64U
/* The members that a sender admits to one group, and the senders to it on one address. */
#define RDG_MAX_MEMBERS		1024U
#define RDG_MAX_SENDERS		1024U
/* The sockets that may share a port. */
#define RDG_MAX_WORKERS		1024U
/* Datagrams to this port are sent back by the remote kernel. */
#define RDG_ECHO_PORT		0

/* Options at SOL_RDG. Each is an int, unless it names a structure. */
#define RDG_RECVERR		1	/* report failures as RDG_REPORT */
#define RDG_DELIVERY_TIMEOUT	2	/* milliseconds; 0 retries for ever */
#define RDG_DEST_EVENTS		3	/* send RDG_DEST_EVENT notices */
#define RDG_PEER_EVENTS		4	/* send RDG_PEER_EVENT notices */
#define RDG_PKTINFO		5	/* also the control message's type */
#define RDG_ZEROCOPY		6	/* let MSG_ZEROCOPY take effect */
#define RDG_GET_MR		7	/* set only: struct rdg_get_mr */
#define RDG_GROUP_OPEN		8	/* set only: struct rdg_group_open */
#define RDG_GROUP_MEMBERS	9	/* get only: struct rdg_group_members */
#define RDG_GROUP_EVENTS	10	/* send RDG_GROUP_EVENT notices */
#define RDG_REUSEPORT		11	/* SO_REUSEPORT, on every kernel */
#define RDG_WATCH		12	/* set only: struct rdg_watch */
#define RDG_CANCEL		13	/* set only: a __u64, the id from RDG_MSG_ID */
#define RDG_FREE_MR		14	/* set only: struct rdg_free_mr */
#define RDG_GROUP_POSITION	15	/* also the control message's type */
#define RDG_DRAIN		16	/* take no more datagrams; it cannot be undone */

/* Control messages at SOL_RDG. */
#define RDG_MSG_ID		64	/* sendmsg: struct rdg_msg_id */
#define RDG_REPORT		65	/* MSG_ERRQUEUE: struct rdg_report */
#define RDG_DEST_EVENT		66	/* MSG_ERRQUEUE: struct rdg_dest_event */
#define RDG_PEER_EVENT		67	/* MSG_ERRQUEUE: struct rdg_peer_event */
#define RDG_GROUP_EVENT		68	/* MSG_ERRQUEUE: struct rdg_group_event */
#define RDG_MSG_TIMEOUT		69	/* sendmsg: a __u32 of milliseconds; 0 retries for ever */
#define RDG_WATCH_EVENT		70	/* MSG_ERRQUEUE: struct rdg_watch_event */
#define RDG_MR_EVENT		71	/* MSG_ERRQUEUE: struct rdg_mr_event */

/* Report this datagram's fate whatever it is, delivery included. */
#define RDG_MSG_CONFIRM		0x1

/* The id alone, as 8 bytes, is also accepted. */
struct rdg_msg_id {
	__aligned_u64	id;
	__u32		flags;		/* RDG_MSG_* */
	__u32		reserved;
};

enum rdg_fate {
	RDG_FATE_DELIVERED	= 0,	/* queued at the destination socket */
	RDG_FATE_NOT_DELIVERED	= 1,	/* did not arrive, and never will */
	RDG_FATE_UNKNOWN	= 2,	/* arrives at most once */
};

/* msg_name holds the datagram's destination. */
struct rdg_report {
	__aligned_u64	id;		/* from RDG_MSG_ID, or 0 */
	__u32		fate;		/* enum rdg_fate */
	__u32		error;		/* the cause, as an errno; 0 if delivered */
};

/* msg_name holds a destination that refused a send and has room again. */
struct rdg_dest_event {
	__u32		flags;		/* none yet */
	__u32		reserved;
};

#define RDG_PEER_WENT_DOWN	0x1
#define RDG_PEER_CAME_UP	0x2
#define RDG_PEER_RESTARTED	0x4
#define RDG_PEER_OVERFLOW	0x8	/* other peers changed as well */

/* msg_name holds the peer's address, with port 0. */
struct rdg_peer_event {
	__aligned_u64	node;		/* its last known node id, or 0 */
	__u32		events;		/* RDG_PEER_*, since the last notice */
	__u32		up;		/* 1 if it is reachable now */
};

#define RDG_WATCH_END		0x1

struct rdg_watch {
	struct __kernel_sockaddr_storage addr;	/* the socket's address and port */
	__u32		flags;		/* RDG_WATCH_*; 0 begins a watch */
	__u32		reserved;
};

/* msg_name holds the address and port that were watched. */
struct rdg_watch_event {
	__u32		error;		/* the cause, as an errno */
	__u32		unread;		/* datagrams that were waiting to be read by then */
};

struct rdg_pktinfo {
	__aligned_u64	node;		/* the sender's node id */
	__u8		addr[16];	/* the local address or the group; IPv4 is v4-mapped */
};

#define RDG_MR_READ		0x1
#define RDG_MR_WRITE		0x2
#define RDG_MR_ATOMIC		0x4
#define RDG_MR_USE_ONCE		0x8
#define RDG_MR_ON_DEMAND	0x10	/* pin pages only while a peer uses them */

struct rdg_get_mr {
	__aligned_u64	addr;
	__aligned_u64	length;
	__aligned_u64	cookie_addr;	/* where to store the 64-bit cookie */
	__u32		flags;		/* RDG_MR_* */
	__u32		scope_id;	/* of a link-local peer */
	__u8		peer[16];	/* zero for any; IPv4 is v4-mapped */
};

struct rdg_free_mr {
	__aligned_u64	cookie;
	__u32		flags;		/* none yet */
	__u32		reserved;
};

/* No peer can reach the memory of this region any more. msg_name is left empty. */
struct rdg_mr_event {
	__aligned_u64	cookie;
};

struct rdg_group_open {
	struct __kernel_sockaddr_storage group;	/* its address and port */
	__u32		members;	/* wait until so many are admitted */
	__u32		flags;		/* none yet */
};

#define RDG_MEMBER_DIRECT	0x1	/* it is sent its own copy */

/* Below, IPv4 addresses are v4-mapped and ports are in host order. */
struct rdg_group_member {
	__aligned_u64	node;
	__u8		group[16];
	__u8		addr[16];
	__u16		port;
	__u16		flags;		/* RDG_MEMBER_* */
	__u32		reserved;
};

/* The admitted members of every group that the socket sends to, as many as fit. */
struct rdg_group_members {
	__u32		count;		/* all of them */
	__u32		size;		/* from one entry to the next */
	struct rdg_group_member members[];
};

enum rdg_group_change {
	RDG_GROUP_ADMITTED	= 0,	/* to a sender, of a member... */
	RDG_GROUP_LEFT		= 1,
	RDG_GROUP_DROPPED	= 2,
	RDG_GROUP_LOST		= 3,	/* to a member: this sender's datagrams may be missing */
};

/* msg_name holds the member's or the sender's address. */
struct rdg_group_event {
	__u8		group[16];
	__u16		port;
	__u16		change;		/* enum rdg_group_change */
	__u32		error;		/* why it was dropped or lost, as an errno */
};

/* It is the first datagram since the sender admitted this member, so a gap may lie before it. */
#define RDG_POSITION_FIRST	0x1

/*
 * Where a group's datagram lies among those of its sender. With the option on, RDG_GROUP_LOST
 * is followed by one too, which has the number of the first datagram that may be missing.
 */
struct rdg_group_position {
	__aligned_u64	number;		/* a sending socket counts from 0 for each group */
	__u32		flags;		/* RDG_POSITION_* */
	__u32		stream;		/* random; it tells sockets that had one port apart */
};

#endif /* _UAPI_LINUX_RDG_H */
