// SPDX-License-Identifier: GPL-2.0
/* The dump of groups: a message for each socket that has joined one, and for each that sends. */

#include "internal.h"
#include "mcast/internal.h"

static int rdg_fill_group(struct sk_buff *skb, const struct rdg_group *group,
			  const struct rdg_endpoint *ep, enum rdg_group_role role, u32 others)
{
	return rdg_put_addr(skb, RDG_A_REMOTE_ADDR, &group->key.addr.ip) ||
	       nla_put_u16(skb, RDG_A_REMOTE_PORT, group->key.port) ||
	       rdg_put_addr(skb, RDG_A_LOCAL_ADDR, &group->key.local.ip) ||
	       rdg_put_vrf(skb, group->key.local.scope) ||
	       nla_put_u16(skb, RDG_A_LOCAL_PORT, ep->port) ||
	       nla_put_u8(skb, RDG_A_GROUP_ROLE, role) ||
	       nla_put_u32(skb, RDG_A_GROUP_OTHERS, others) ||
	       (rdg_group_mtu(group) && nla_put_flag(skb, RDG_A_GROUP_MULTICAST));
}

static int rdg_fill_other(struct sk_buff *skb, const struct rdg_addr *addr, u16 port, u32 lag,
			  bool multicast, enum rdg_dest_wait wait)
{
	struct nlattr *nest = nla_nest_start(skb, RDG_A_GROUP_OTHER);

	if (!nest || rdg_put_addr(skb, RDG_A_REMOTE_ADDR, &addr->ip) ||
	    nla_put_u16(skb, RDG_A_REMOTE_PORT, port) || nla_put_u32(skb, RDG_A_GROUP_LAG, lag) ||
	    (multicast && nla_put_flag(skb, RDG_A_GROUP_MULTICAST)) ||
	    nla_put_u8(skb, RDG_A_DEST_WAIT, wait))
		return -EMSGSIZE;
	nla_nest_end(skb, nest);
	return 0;
}

static enum rdg_dest_wait rdg_rx_stream_wait(const struct rdg_rx_stream *rxs)
{
	if (!rxs->admitted)
		return RDG_WAIT_ADMISSION;
	return rxs->credit ? RDG_WAIT_NONE : RDG_WAIT_RECEIVER;
}

static int rdg_fill_membership(struct sk_buff *skb, struct rdg_group *group)
{
	int room = RDG_NL_MAX_NESTS;
	struct rdg_rx_stream *rxs;
	struct rb_node *next;

	if (rdg_fill_group(skb, group, group->joined_ep, RDG_ROLE_MEMBER, group->nr_rx_streams))
		return -EMSGSIZE;
	for (next = rb_first(&group->rx_streams); (rxs = rdg_rx_stream_of(rdg_step(&next)));)
		if (room-- > 0 &&
		    rdg_fill_other(skb, &rxs->source, rxs->sport,
				   rxs->admitted ? rxs->known - rxs->next : 0, rxs->gets_multicast,
				   rdg_rx_stream_wait(rxs)))
			return -EMSGSIZE;
	return 0;
}

static bool rdg_member_is_full(const struct rdg_member *member, u64 offset)
{
	return offset >= member->limit;
}

/* Add the members that give no credit, or the others, while @room lasts. */
static int rdg_fill_members(struct sk_buff *skb, struct rdg_stream *stream, bool full, int *room)
{
	u64 offset = rdg_stream_offset(stream, stream->sent);
	struct rdg_member *member;
	unsigned long addr;

	xa_for_each(&stream->members, addr, member)
		if (full == rdg_member_is_full(member, offset) && (*room)-- > 0 &&
		    rdg_fill_other(skb, &member->addr, stream->group->key.port,
				   stream->next - member->acked,
				   !rdg_member_is_direct(stream, member),
				   full ? RDG_WAIT_RECEIVER : RDG_WAIT_NONE))
			return -EMSGSIZE;
	return 0;
}

static int rdg_fill_stream(struct sk_buff *skb, struct rdg_stream *stream)
{
	int room = RDG_NL_MAX_NESTS;

	return rdg_fill_group(skb, stream->group, stream->ep, RDG_ROLE_SENDER,
			      stream->nr_members) ||
	       rdg_put_u64(skb, RDG_A_SEND_BYTES,
			   stream->total - rdg_stream_offset(stream, stream->settled)) ||
	       (stream->closing && nla_put_flag(skb, RDG_A_SOCK_ORPHAN)) ||
	       rdg_fill_members(skb, stream, true, &room) ||
	       rdg_fill_members(skb, stream, false, &room);
}

/* cb->args[1] counts the group's messages that are done, of which its member's is the first. */
static int rdg_group_dump_one(struct sk_buff *skb, struct netlink_callback *cb,
			      struct rdg_group *group)
{
	struct rdg_stream *stream;
	struct rb_node *next;
	long at = 1;
	void *hdr;

	if (!cb->args[1] && group->joined_ep) {
		hdr = rdg_dump_put(skb, cb, RDG_CMD_GROUP_GET);
		if (rdg_nlmsg_end(skb, hdr, hdr && rdg_fill_membership(skb, group)))
			return -EMSGSIZE;
	}
	if (!cb->args[1])
		cb->args[1] = at;
	for (next = rb_first(&group->streams); (stream = rdg_stream_of(rdg_step(&next)));) {
		if (at++ < cb->args[1])
			continue;
		hdr = rdg_dump_put(skb, cb, RDG_CMD_GROUP_GET);
		if (rdg_nlmsg_end(skb, hdr, hdr && rdg_fill_stream(skb, stream)))
			return -EMSGSIZE;
		cb->args[1] = at;
	}
	return 0;
}

int rdg_group_dump(struct sk_buff *skb, struct netlink_callback *cb)
{
	struct rdg_net *rn = rdg_net(sock_net(cb->skb->sk));
	unsigned long *id = rdg_dump_id(cb);
	struct rdg_group *group;
	int err = 0;

	for (; (group = rdg_group_lock_next(rn, id)); ++*id, cb->args[1] = 0) {
		err = rdg_group_dump_one(skb, cb, group);
		rdg_group_unlock(group);
		if (err)
			break;
	}
	return rdg_dump_result(skb, err);
}
