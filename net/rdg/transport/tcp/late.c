// SPDX-License-Identifier: GPL-2.0
/*
 * Reporting short frames late, so that datagrams gather as they do on an RDMA link.
 *
 * There, a frame completes after a round trip, and what is sent meanwhile shares the next. A write
 * to a socket ends at once, and so each datagram of a busy link would get a packet of its own.
 * TCP's acks cannot stand in for completions, as the other end may delay them by 40 ms. So a frame
 * is reported when the next one comes in, or at the latest after two round trips.
 */

#include <net/tcp.h>

#include "core/compat.h"
#include "internal.h"

/* On a long path, a larger batch is not worth more than this. */
#define RDG_TCP_LATE_MAX_US	2000U

/* Report the frames that wait for that. The caller does not hold the peer's lock. */
void rdg_tcp_late_report(struct rdg_tcp_link *tl)
{
	struct rdg_tcp_late *late = &tl->late;
	u32 lens[ARRAY_SIZE(late->lens)];
	u32 i, count;

	if (!READ_ONCE(late->count))
		return;
	spin_lock_bh(&tl->lock);
	count = late->count;
	memcpy(lens, late->lens, sizeof(lens));
	WRITE_ONCE(late->count, 0);
	hrtimer_try_to_cancel(&late->timer);
	spin_unlock_bh(&tl->lock);

	for (i = 0; i < count; i++)
		rdg_link_events->sent(&tl->link, lens[i], true);
}

static enum hrtimer_restart rdg_tcp_late_timer(struct hrtimer *timer)
{
	struct rdg_tcp_link *tl = container_of(timer, struct rdg_tcp_link, late.timer);

	rdg_count(tl->rn, tcp_batch_timeouts);
	rdg_tcp_late_report(tl);
	return HRTIMER_NORESTART;
}

/* @frame is written. Returns whether it will be reported later; if not, the caller does that. */
bool rdg_tcp_late_add(struct rdg_tcp_link *tl, const struct rdg_tx_frame *frame)
{
	/* TCP keeps its estimate times eight. */
	u64 wait_us = min(READ_ONCE(tcp_sk(tl->ts.sock->sk)->srtt_us) / 4, RDG_TCP_LATE_MAX_US);
	struct rdg_tcp_late *late = &tl->late;

	lockdep_assert_held(&tl->lock);

	/* A frame with pages is of a large datagram, whose next part should follow at once. */
	if (!frame->has_data || frame->nr_vecs > 1 || late->count == ARRAY_SIZE(late->lens))
		return false;
	late->lens[late->count] = frame->len;
	WRITE_ONCE(late->count, late->count + 1);
	/* The timer looks at the count without the lock, so it starts only now. */
	if (late->count == 1)
		hrtimer_start(&late->timer, wait_us * NSEC_PER_USEC, HRTIMER_MODE_REL_SOFT);
	return true;
}

void rdg_tcp_late_init(struct rdg_tcp_link *tl)
{
	hrtimer_setup(&tl->late.timer, rdg_tcp_late_timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_SOFT);
}
