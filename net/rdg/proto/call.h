/* SPDX-License-Identifier: GPL-2.0 */
/* A way to have something done under a peer's lock, for code that holds another peer's. */
#ifndef _RDG_PROTO_CALL_H
#define _RDG_PROTO_CALL_H

#include <linux/spinlock.h>
#include <linux/workqueue.h>

struct rdg_peer;

/* It is part of an object that belongs to the peer, and must be cancelled before that is freed. */
struct rdg_peer_call {
	struct list_head	node;
	/* Called with the peer's lock held. The peer transmits afterwards. */
	void			(*run)(struct rdg_peer_call *call);
};

struct rdg_calls {
	struct work_struct	work;		/* it holds a reference to the peer while queued */
	/* Protects @due. */
	spinlock_t		lock;
	struct list_head	due;
};

static inline void rdg_peer_call_init(struct rdg_peer_call *call,
				      void (*run)(struct rdg_peer_call *call))
{
	INIT_LIST_HEAD(&call->node);
	call->run = run;
}

void rdg_peer_call(struct rdg_peer *peer, struct rdg_peer_call *call);
bool rdg_peer_call_cancel(struct rdg_peer *peer, struct rdg_peer_call *call);

#endif /* _RDG_PROTO_CALL_H */
