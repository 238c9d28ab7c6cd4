// SPDX-License-Identifier: GPL-2.0
/* Calls that a work item makes under a peer's lock. */

#include "internal.h"

/* The lock is dropped after so many calls, so that the link is not kept waiting. */
#define RDG_CALL_BATCH	64

static struct rdg_peer_call *rdg_call_take(struct rdg_calls *calls)
{
	struct rdg_peer_call *call;

	spin_lock(&calls->lock);
	call = list_first_entry_or_null(&calls->due, struct rdg_peer_call, node);
	if (call)
		list_del_init(&call->node);
	spin_unlock(&calls->lock);
	return call;
}

static void rdg_calls_work(struct work_struct *work)
{
	struct rdg_peer *peer = container_of(work, struct rdg_peer, calls.work);
	struct rdg_peer_call *call;
	int budget;

	do {
		rdg_peer_lock(peer);
		for (budget = RDG_CALL_BATCH; budget; budget--) {
			call = rdg_call_take(&peer->calls);
			if (!call)
				break;
			call->run(call);
		}
		rdg_peer_transmit(peer);
		rdg_peer_unlock(peer);
		cond_resched();
	} while (!budget);
	rdg_peer_put(peer);
}

void rdg_calls_init(struct rdg_calls *calls)
{
	INIT_WORK(&calls->work, rdg_calls_work);
	spin_lock_init(&calls->lock);
	INIT_LIST_HEAD(&calls->due);
}

/**
 * rdg_peer_call() - have a call made soon, unless it is due already
 * @peer: the peer
 * @call: the call
 *
 * Context: Bottom halves are off. The caller holds a lock that the owner of @call takes before
 *	it cancels that.
 */
void rdg_peer_call(struct rdg_peer *peer, struct rdg_peer_call *call)
{
	spin_lock(&peer->calls.lock);
	if (list_empty(&call->node))
		list_add_tail(&call->node, &peer->calls.due);
	/* The work takes our lock, so it cannot drop this reference before we have taken it. */
	if (queue_work(rdg_peer_wq, &peer->calls.work))
		rdg_peer_get(peer);
	spin_unlock(&peer->calls.lock);
}

/**
 * rdg_peer_call_cancel() - undo rdg_peer_call()
 * @peer: the peer
 * @call: the call, which need not be due
 *
 * Context: The caller holds the peer's lock.
 * Return: Whether it was due.
 */
bool rdg_peer_call_cancel(struct rdg_peer *peer, struct rdg_peer_call *call)
{
	bool due;

	lockdep_assert_held(&peer->lock);

	spin_lock(&peer->calls.lock);
	due = !list_empty(&call->node);
	list_del_init(&call->node);
	spin_unlock(&peer->calls.lock);
	return due;
}
