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
 * @ops: its operations
 * @frame_size: the longest frame that it can receive, from RDG_FRAME_MIN to RDG_FRAME_MAX
 *
 * Context: Any context.
 */
void rdg_link_init(struct rdg_link *link, const struct rdg_link_ops *ops, u32 frame_size)
{
	link->ops = ops;
	link->frame_size = frame_size;
	INIT_WORK(&link->push_work, rdg_link_push_work);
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
	queue_work(rdg_link_wq, &link->push_work);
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
 *
 * Context: The caller holds the peer's lock.
 * Return: 0, or the reason why the link must end.
 */
enum rdg_reason rdg_link_send(struct rdg_link *link, struct rdg_tx_frame *frame)
{
	enum rdg_reason reason = link->ops->send(link, frame);

	if (!reason && link->ops->push)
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
