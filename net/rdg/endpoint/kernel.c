// SPDX-License-Identifier: GPL-2.0
/* The kernel's own endpoints, which all send from port 0. */

#include "internal.h"

/* Replies that nobody reads must not hold the echo buffer for ever. */
#define RDG_ECHO_TIMEOUT	(10 * HZ)
/* Groups ask again for what is lost, so the messages for a dead node can be dropped. */
#define RDG_KERNEL_TIMEOUT	(30 * HZ)

/**
 * rdg_kernel_endpoint_create() - make an endpoint from which the module itself can send
 * @rn: the namespace
 *
 * It sends from port 0, receives nothing, and drops what is not delivered in 30 seconds.
 *
 * Context: Process context. May sleep.
 * Return: A reference to the endpoint, or NULL if memory is short.
 */
struct rdg_endpoint *rdg_kernel_endpoint_create(struct rdg_net *rn)
{
	return rdg_endpoint_alloc(rn, RDG_ENDPOINT_KERNEL, RDG_KERNEL_TIMEOUT);
}

struct rdg_endpoint *rdg_echo_endpoint_create(struct rdg_net *rn)
{
	return rdg_endpoint_alloc(rn, RDG_ENDPOINT_ECHO, RDG_ECHO_TIMEOUT);
}

/*
 * Send a copy of @skb back to @sport. A requester that does not read its replies is
 * refused. To withhold credit instead would also stop its neighbours in the flow to port 0.
 * Returns 0 or an enum rdg_refusal_cause.
 */
int rdg_echo(struct rdg_peer *peer, const struct sk_buff *skb, u16 sport)
{
	struct rdg_send send = { .dport = sport, .msg = rdg_msg_from_skb(skb) };

	if (!send.msg)
		return RDG_REFUSE_ECHO_BUSY;
	if (rdg_endpoint_queue(peer->rn->endpoints->echo, peer, &send)) {
		rdg_msg_free(send.msg);
		return RDG_REFUSE_ECHO_BUSY;
	}
	rdg_count(peer->rn, rx_echoes);
	return 0;
}
