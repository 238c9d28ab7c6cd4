/* SPDX-License-Identifier: GPL-2.0 */
/* A socket's send buffer, which its destinations share. All of it is under the endpoint's lock. */
#ifndef _RDG_SHARE_H
#define _RDG_SHARE_H

#include "endpoint.h"

/* Why an accepted datagram failed. */
enum rdg_failure {
	RDG_DELIVERED,
	RDG_FAIL_NO_PORT,
	RDG_FAIL_NO_ROOM,
	RDG_FAIL_DENIED,
	RDG_FAIL_RESTARTED,
	RDG_FAIL_TIMEOUT,
	RDG_FAIL_CANCELLED,
	RDG_FAIL_ORPHAN_TIMEOUT,
	RDG_FAIL_ORPHAN_LIMIT,
	RDG_FAIL_COOKIE,
	RDG_FAIL_DEVICE,
	RDG_FAIL_ATOMIC,
};

/* What one destination, a socket or a group, holds of the buffer. */
struct rdg_dest_account {
	u64			cost;
	struct list_head	refusing;	/* in port->refusing */
	struct rdg_notice	*cleared;	/* for when it stops refusing */
};

u32 rdg_sndbuf_dest_limit(const struct rdg_endpoint *ep);
int rdg_sndbuf_admit(struct rdg_endpoint *ep, struct rdg_dest_account *account, const struct rdg_send *send);
void rdg_sndbuf_charge(struct rdg_endpoint *ep, struct rdg_dest_account *account, u32 cost);
void rdg_sndbuf_uncharge(struct rdg_endpoint *ep, struct rdg_dest_account *account, u32 cost);
int rdg_failure_errno(enum rdg_failure failure);
void rdg_msg_report(struct rdg_msg *msg, struct rdg_endpoint *ep, const struct rdg_addr *to,
		    u16 dport, enum rdg_failure failure, enum rdg_fate fate);

#endif /* _RDG_SHARE_H */
