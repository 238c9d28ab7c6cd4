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

/* It takes @skb over. Return: 0, or the enum rdg_refusal_cause. */
int rdg_service_input(struct rdg_peer *peer, struct sk_buff *skb)
{
	struct rdg_send send = {};
	int cause = rdg_group_input(peer->rn, &peer->key, peer->node, skb, &send.msg);

	if (send.msg && rdg_sendq_enqueue(peer, peer->rn->own[RDG_OWN_GROUPS], &send))
		rdg_msg_free(send.msg);
	return cause;
}

static int rdg_service_send(const struct rdg_route *route, enum rdg_own_endpoint port,
			    const struct rdg_addr *to, struct rdg_msg *msg)
{
	struct rdg_send send = { .key.local = route->local, .key.remote = *to, .msg = msg };

	return rdg_endpoint_send(route->rn->own[port], route->user, &send);
}

/* It takes @msg over, which may be NULL. Return: as rdg_endpoint_send(). */
int rdg_service_post(const struct rdg_route *route, const struct rdg_addr *to, struct rdg_msg *msg)
{
	int err = msg ? rdg_service_send(route, RDG_OWN_GROUPS, to, msg) : -ENOMEM;

	if (err && msg)
		rdg_msg_free(msg);
	return err;
}

/* Let peers read a large msg from @offset on. Return: the cookie, or 0. */
u64 rdg_service_offer(struct rdg_net *rn, const struct rdg_msg *msg, u32 offset)
{
	struct rdg_pin *pin = rdg_pin_msg(rn->own[RDG_OWN_PULLS], msg, offset);
	struct rdg_addr any = {};
	u64 cookie = 0;

	if (pin && rdg_region_add(pin, RDG_MR_READ, &any, &cookie))
		rdg_pin_destroy(pin);
	return cookie;
}

/* The pages never change, so leases that are out may last. */
void rdg_service_retract(struct rdg_net *rn, u64 cookie)
{
	struct rdg_pin *pin = rdg_region_take(rn->own[RDG_OWN_PULLS], cookie);

	if (pin)
		rdg_pin_put(pin);
}

/* Fill a large msg from a region. If this returns 0, @status comes to rdg_group_pulled(). */
int rdg_service_pull(const struct rdg_route *route, const struct rdg_addr *from, u64 cookie,
		     const struct rdg_msg *buffer, struct rdg_notice *status)
{
	struct rdg_op_args args = { .cookie = cookie, .access = RDG_ACCESS_READ, .silent = true };
	struct rdg_msg *msg = rdg_msg_alloc(0, GFP_KERNEL);
	int err = -ENOMEM;

	if (!msg)
		return err;
	msg->pin = rdg_pin_msg(route->rn->own[RDG_OWN_PULLS], buffer, 0);
	if (msg->pin) {
		status->confirm = true;
		msg->pin->notice = status;
		err = rdg_msg_set_op(msg, &args) ?:
		      rdg_service_send(route, RDG_OWN_PULLS, from, msg);
	}
	if (err)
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
