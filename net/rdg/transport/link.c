// SPDX-License-Identifier: GPL-2.0
/* What all links share, whatever their transport. */

#include "link.h"

static void rdg_link_push_work(struct work_struct *work)
{
	struct rdg_link *link = container_of(work, struct rdg_link, push_work);

	link->ops->push(link);
}

/**
 * rdg_link_init() - prepare a new link
 * @link: zeroed memory, inside the transport's own object
 * @transport: that transport
 * @ops: its operations
 * @frame_size: the longest frame that it can receive, from RDG_FRAME_MIN to RDG_FRAME_MAX
 *
 * Context: Any context.
 */
void rdg_link_init(struct rdg_link *link, enum rdg_transport_id transport,
		   const struct rdg_link_ops *ops, u32 frame_size)
{
	link->transport = transport;
	link->ops = ops;
	link->frame_size = frame_size;
	INIT_WORK(&link->push_work, rdg_link_push_work);
}

/**
 * rdg_error_reason() - find the reason with which an error ends a link
 * @err: a negative error, as from a connect
 * @otherwise: the reason for an error that says nothing more exact
 *
 * Context: Any context.
 * Return: The reason.
 */
enum rdg_reason rdg_error_reason(int err, enum rdg_reason otherwise)
{
	switch (err) {
	case -ENOMEM:
		return RDG_REASON_NO_MEMORY;
	case -ENODEV:
	case -EXDEV:
	case -EADDRNOTAVAIL:
	case -EAFNOSUPPORT:
		return RDG_REASON_NO_DEVICE;
	case -ENETUNREACH:
	case -EHOSTUNREACH:
		return RDG_REASON_NO_ROUTE;
	case -ECONNREFUSED:
		return RDG_REASON_NO_LISTENER;
	case -ETIMEDOUT:
		return RDG_REASON_TIMEOUT;
	default:
		return otherwise;
	}
}

/**
 * rdg_link_push() - have the link's push operation called
 * @link: the link
 *
 * A transport calls this when it can send again, and never after rdg_link_cancel_push().
 *
 * Context: Any context.
 */
void rdg_link_push(struct rdg_link *link)
{
	queue_work(rdg_push_wq, &link->push_work);
}

/**
 * rdg_link_cancel_push() - wait until the push operation is neither due nor running
 * @link: a link that the protocol has closed
 *
 * A transport that has the operation calls this before it frees anything that it uses.
 *
 * Context: Process context. May sleep.
 */
void rdg_link_cancel_push(struct rdg_link *link)
{
	cancel_work_sync(&link->push_work);
}

/**
 * rdg_link_send() - hand a filled frame to its link
 * @link: the link
 * @frame: from the link's get_frame operation, and the link's again
 * @done: is set if the link has finished with the frame, so that no event will follow
 *
 * Context: The caller holds the peer's lock.
 * Return: 0, or the reason why the link must end.
 */
enum rdg_reason rdg_link_send(struct rdg_link *link, struct rdg_tx_frame *frame, bool *done)
{
	enum rdg_reason reason = link->ops->send(link, frame, done);

	if (!reason && !*done && link->ops->push)
		rdg_link_push(link);
	return reason;
}

/**
 * rdg_tx_frame_done() - release the pins of a frame
 * @frame: a frame whose bytes the transport no longer needs, sent or not
 *
 * Context: Any context but hardirq.
 */
void rdg_tx_frame_done(struct rdg_tx_frame *frame)
{
	while (frame->nr_pins)
		rdg_pin_put(frame->pins[--frame->nr_pins]);
}

/**
 * rdg_atomic_run() - do an atomic operation with the CPU
 * @span: eight aligned bytes
 * @swap: whether to compare and swap, and not to add
 * @compare_add: the value to compare with, or the addend
 * @swap_with: the new value
 *
 * Context: Any context.
 * Return: The old value.
 */
u64 rdg_atomic_run(const struct rdg_span *span, bool swap, u64 compare_add, u64 swap_with)
{
	atomic64_t *word = rdg_span_map(span, 0);
	u64 old;

	if (swap)
		old = atomic64_cmpxchg(word, compare_add, swap_with);
	else
		old = atomic64_fetch_add(compare_add, word);
	kunmap_local(word);
	return old;
}
