// SPDX-License-Identifier: GPL-2.0
/* The kernel's own datagrams, regions and reads, on behalf of groups. */

#include "proto/peer.h"

/* What may wait for one peer. Short messages get twice this, so that data cannot shut them out. */
#define RDG_SERVICE_BACKLOG	SZ_4M
#define RDG_SERVICE_SHORT	128

/* There is no limit for the whole port, which dead nodes could fill. */
int rdg_service_admit(const struct rdg_dest_account *account, const struct rdg_msg *msg)
{
	u32 limit = RDG_SERVICE_BACKLOG << (msg->len <= RDG_SERVICE_SHORT);

	return account && account->cost >= limit ? -EBUSY : 0;
}

static int rdg_service_send(const struct rdg_route *route, enum rdg_own_endpoint port,
			    const struct rdg_addr *to, struct rdg_msg *msg)
{
	struct rdg_send send = { .key.local = route->local, .key.remote = *to, .msg = msg,
				 .user = route->user };

	return rdg_endpoint_send(route->rn->own[port], &send);
}

/* It takes @msg over, which may be NULL. Return: as rdg_endpoint_send(). */
int rdg_service_post(const struct rdg_route *route, const struct rdg_addr *to, struct rdg_msg *msg)
{
	int err = msg ? rdg_service_send(route, RDG_OWN_GROUPS, to, msg) : -ENOMEM;

	if (err && msg)
		rdg_msg_free(msg);
	return err;
}

/* Find the first other node, at or after @id, whose link came up after link_ups was @since. */
bool rdg_service_next_linked(const struct rdg_route *route, u64 since, unsigned long *id,
			     struct rdg_addr *remote)
{
	struct rdg_peer *peer;
	bool found;

	for (; (peer = rdg_peer_lock_next(route->rn, id)); ++*id) {
		found = rdg_peer_is_up(peer) && !peer->local && peer->up_stamp > since &&
			!rdg_addr_cmp(&peer->key.local, &route->local);
		*remote = peer->key.remote;
		rdg_peer_unlock(peer);
		if (found)
			return true;
	}
	return false;
}
