// SPDX-License-Identifier: MIT
/* Sending without waiting. A peer that cannot be sent to is blocked until it is worth a new try. */

#include <sys/epoll.h>

#include "endpoint.h"

static int rdgfi_peer_block(struct rdgfi_peer *peer)
{
	rdg_list_add(&peer->ep->blocked, &peer->blocked_node);
	rdgfi_need_ticks(peer->ep->domain);
	return -EAGAIN;
}

void rdgfi_peer_unblock(struct rdgfi_peer *peer)
{
	rdg_list_remove(&peer->blocked_node);
	rdgfi_peer_mark_due(peer);
}

/* Returns -EAGAIN, for the caller to pass on. */
int rdgfi_peer_retry_soon(struct rdgfi_peer *peer)
{
	rdgfi_timer_set(peer->ep->domain, RDGFI_RETRY_MS);
	return rdgfi_peer_block(peer);
}

static void rdgfi_output_set_full(struct rdgfi_endpoint *ep, bool full)
{
	if (ep->full != full)
		rdgfi_listen(ep->domain->epoll, EPOLL_CTL_MOD, ep->fd,
			     full ? EPOLLIN | EPOLLOUT : EPOLLIN, ep);
	ep->full = full;
}

/* Let all blocked peers try again. The one that went first last time goes last. */
void rdgfi_output_resume(struct rdgfi_endpoint *ep)
{
	struct rdgfi_peer *first = rdg_list_first(&ep->blocked, struct rdgfi_peer, blocked_node);
	struct rdgfi_peer *peer;

	rdgfi_output_set_full(ep, false);
	rdg_list_for_each(peer, &ep->blocked, blocked_node)
		if (peer != first)
			rdgfi_peer_unblock(peer);
	if (first)
		rdgfi_peer_unblock(first);
}

/* The socket never blocks. Returns 0; -EAGAIN, with the peer blocked; or an error of sendmsg. */
int rdgfi_output(struct rdgfi_peer *peer, const struct iovec *vectors, size_t count,
		 const struct rdg_send_options *options)
{
	struct rdgfi_endpoint *ep = peer->ep;

	/*
	 * A full socket is followed by POLLOUT, and a congested destination by a notice. Both
	 * give EAGAIN. If the socket is not full and a second try fails too, it is the latter.
	 */
	for (int tries = 1; !ep->full; tries++) {
		if (rdg_sendv(ep->fd, &peer->address, vectors, count, options) >= 0)
			return 0;
		if (errno == ENOBUFS)
			return rdgfi_peer_retry_soon(peer);
		if (errno != EAGAIN)
			return -errno;
		if (tries == 2)
			break;
		rdgfi_output_set_full(ep, rdg_socket_is_full(ep->fd));
	}
	return rdgfi_peer_block(peer);
}
