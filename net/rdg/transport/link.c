// SPDX-License-Identifier: GPL-2.0
/* What all links share, whatever their transport. */

#include "link.h"

static void rdg_link_push_work(struct work_struct *work)
{
	struct rdg_link *link = container_of(work, struct rdg_link, push_work);

	link->ops->push(link);
}

void rdg_link_init(struct rdg_link *link, const struct rdg_link_ops *ops, u32 frame_size)
{
	link->ops = ops;
	link->frame_size = frame_size;
	INIT_WORK(&link->push_work, rdg_link_push_work);
}

void rdg_link_push(struct rdg_link *link)
{
	queue_work(rdg_link_wq, &link->push_work);
}

void rdg_link_cancel_push(struct rdg_link *link)
{
	cancel_work_sync(&link->push_work);
}

enum rdg_reason rdg_link_send(struct rdg_link *link, struct rdg_tx_frame *frame)
{
	enum rdg_reason reason = link->ops->send(link, frame);

	if (!reason && link->ops->push)
		rdg_link_push(link);
	return reason;
}

/* The device has let go of the frame. */
void rdg_tx_frame_done(struct rdg_tx_frame *frame)
{
	while (frame->nr_pins)
		rdg_pin_put(frame->pins[--frame->nr_pins]);
}
