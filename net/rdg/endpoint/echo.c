// SPDX-License-Identifier: GPL-2.0
/*
 * Port 0. Replies are sent like any socket's datagrams, from a port that the
 * namespace owns. A requester that does not read them is refused, not held
 * back, as that would also hold back its neighbours in the flow to port 0.
 */

#include "proto/peer.h"

/* Return: 0, or the enum rdg_refusal_cause. */
int rdg_echo(struct rdg_peer *peer, const struct sk_buff *skb, u16 sport)
{
	struct rdg_send send = { .dport = sport };

	send.msg = rdg_msg_from_skb(skb);
	if (!send.msg)
		return RDG_REFUSE_ECHO_BUSY;
	if (rdg_sendq_enqueue(peer, peer->rn->own[RDG_OWN_ECHO], &send)) {
		rdg_msg_free(send.msg);
		return RDG_REFUSE_ECHO_BUSY;
	}
	rdg_count(peer->rn, rx_echoes);
	return 0;
}
