// SPDX-License-Identifier: GPL-2.0
/*
 * The receiver's side of a reservation. A datagram that is too large for its flow's credit is
 * announced with RESERVE, and waits at its sender for ADMIT. It then costs no credit.
 *
 * Credit cannot be taken back, but a reservation ends with its link. So a sender that has stalled
 * can be made to give its room up, and loses nothing by that.
 */

#include "internal.h"

/*
 * While others wait for a datagram's room, its link must bring so much in each period. The
 * datagram itself gets many periods for that, since a busy link serves its flows in turn.
 */
#define RDG_PROGRESS_MIN	SZ_32K
#define RDG_PROGRESS_PERIOD	HZ
#define RDG_SLOW_CHECKS_MAX	30

static void rdg_reservation_check_later(struct rdg_peer *peer, struct rdg_reservation *res)
{
	res->peer_bytes = peer->rx.bytes;
	res->check_at = jiffies + RDG_PROGRESS_PERIOD;
	list_add_tail(&res->node, &peer->rx.admitted);
}

/**
 * rdg_rx_flow_admit() - let the datagram come that a flow has reserved room for
 * @flow: the rx flow
 *
 * The ADMIT leaves with the next rdg_peer_transmit().
 *
 * Context: The caller holds the peer's lock.
 */
void rdg_rx_flow_admit(struct rdg_rx_flow *flow)
{
	struct rdg_reservation *res = &flow->reservation;
	struct rdg_peer *peer = flow->peer;

	lockdep_assert_held(&peer->lock);

	res->admitted = true;
	res->admit_due = true;
	res->missing = res->len;
	rdg_reservation_check_later(peer, res);
	list_move_tail(&flow->grant_node, &peer->rx.grants);
	rdg_peer_wake_at(peer, res->check_at);
}

void rdg_reservation_end(struct rdg_rx_flow *flow)
{
	if (likely(!flow->reservation.len))
		return;
	if (flow->reservation.admitted)
		list_del(&flow->reservation.node);
	rdg_upper->unreserve(flow);
	flow->reservation = (struct rdg_reservation) {};
}

/* A RESERVE takes the place of the flow's last one. */
int rdg_reservation_begin(struct rdg_rx_flow *flow, const struct rdg_record *rec)
{
	if (!rdg_peer_can_reserve(flow->peer, flow->port))
		return rdg_protocol_error(&flow->peer->key, RDG_ERR_RECORD_TYPE);
	if (flow->partial)
		return rdg_protocol_error(&flow->peer->key, RDG_ERR_DATAGRAM_UNFINISHED);

	rdg_reservation_end(flow);
	if (!rec->reserve.len)
		return 0;
	flow->reservation.id = rec->reserve.id;
	flow->reservation.len = rec->reserve.len;
	flow->reservation.sport = rec->reserve.sport;
	if (rdg_upper->reserve(flow))
		rdg_rx_flow_admit(flow);
	return 0;
}

/* Does the peer sit on room that others wait for? */
bool rdg_reservations_have_stalled(struct rdg_peer *peer)
{
	struct rdg_reservation *res;
	struct rdg_rx_flow *flow;
	u32 missing;

	while ((res = list_first_entry_or_null(&peer->rx.admitted, struct rdg_reservation, node))) {
		if (time_is_after_jiffies(res->check_at)) {
			rdg_peer_wake_at(peer, res->check_at);
			break;
		}
		flow = container_of(res, struct rdg_rx_flow, reservation);
		missing = flow->partial ? flow->missing : res->len;
		if (res->missing - missing >= RDG_PROGRESS_MIN) {
			res->missing = missing;
			res->slow_checks = 0;
		}
		if ((++res->slow_checks > RDG_SLOW_CHECKS_MAX ||
		     peer->rx.bytes - res->peer_bytes < RDG_PROGRESS_MIN) &&
		    rdg_upper->is_in_the_way(flow))
			return true;
		list_del(&res->node);
		rdg_reservation_check_later(peer, res);
	}
	return false;
}
