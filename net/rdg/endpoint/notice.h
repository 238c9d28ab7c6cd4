/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Notices: what a socket is told besides its datagrams. They do not go on sk_error_queue,
 * which drops entries when the socket is full. A notice that must not be lost has its
 * memory before the event that it tells of.
 */
#ifndef _RDG_ENDPOINT_NOTICE_H
#define _RDG_ENDPOINT_NOTICE_H

#include <linux/rbtree.h>
#include <linux/rdg.h>

#include "core/addr.h"

/* With this many unread notices of a kind, whatever might cause another is refused. */
#define RDG_NOTICES_MAX		4096

struct rdg_endpoint;
struct rdg_net;

/* What a socket has asked to be told. */
enum rdg_want {
	RDG_WANT_REPORTS,
	RDG_WANT_DEST_EVENTS,
	RDG_WANT_PEER_EVENTS,
	RDG_WANT_GROUP_EVENTS,
	RDG_WANT_CONG_UPDATES,
	RDG_WANT_RDMA_ERRORS,
};

/* Whoever allocates a notice fills it in. The endpoint owns it while it is queued. */
struct rdg_notice {
	struct list_head	node;
	struct rdg_addr		addr;
	u16			port;
	u16			type;		/* that of its control message */
	bool			confirm;	/* it is wanted on success too */
	union {
		struct rb_node	by_addr;	/* of a peer event: in the endpoint's index */
		struct rdg_group_position position;	/* of RDG_GROUP_LOST */
	};
	union {
		struct rdg_report	report;
		struct rdg_dest_event	dest;
		struct rdg_peer_event	peer;
		struct rdg_group_event	group;
		struct rdg_watch_event	watch;
		struct rdg_mr_event	mr;
		struct rds_rdma_notify	status;
		u32			zcopy_cookie;
	};
};

/* How far a socket has come in the log of peer events. It is under the log's lock. */
struct rdg_subscriber {
	struct list_head	node;
	u64			read;		/* all until then are in its notices */
	u64			woken_for;
	bool			has_news;	/* this is also read without the lock */
};

/* An endpoint's unread notices, under its lock. The counts may also be read without that. */
struct rdg_notices {
	/* These are read with MSG_ERRQUEUE, peer events first. */
	struct list_head	peer_events;	/* at most one for each address */
	struct rb_root		peer_index;
	unsigned int		nr_peer_events;
	struct list_head	errors;		/* reports, and all other events */
	unsigned int		nr_errors;

	/* These are RDS's, and come with plain recvmsg. */
	struct list_head	statuses;	/* of one-sided operations */
	struct list_head	completions;	/* of zero-copy sends */
	unsigned int		nr_statuses;	/* of both kinds */
	u64			cong_cleared;	/* for RDS_CMSG_CONG_UPDATE */
};

void rdg_notice_queue(struct rdg_endpoint *ep, struct rdg_notice *notice);
bool rdg_notice_has_group_room(struct rdg_endpoint *ep);
void rdg_notice_group_event(struct rdg_endpoint *ep, const struct rdg_addr *addr, u16 port,
			    const struct rdg_group_event *event,
			    struct rdg_group_position position);
void rdg_notice_want(struct rdg_endpoint *ep, enum rdg_want want, bool on);
int rdg_subscriber_catch_up(struct rdg_endpoint *ep);
struct rdg_notice *rdg_notice_take_error(struct rdg_endpoint *ep);
void rdg_notice_return_error(struct rdg_endpoint *ep, struct rdg_notice *notice);
struct rdg_notice *rdg_notice_take_status(struct rdg_endpoint *ep, u16 type);
void rdg_notice_return_statuses(struct rdg_endpoint *ep, struct list_head *taken);
u64 rdg_notice_take_cong_update(struct rdg_endpoint *ep, bool peek);
void rdg_notice_return_cong_update(struct rdg_endpoint *ep, u64 cleared);

#endif /* _RDG_ENDPOINT_NOTICE_H */
