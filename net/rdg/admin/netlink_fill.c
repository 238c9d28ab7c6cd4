// SPDX-License-Identifier: GPL-2.0
/* Peers and sockets as netlink attributes. Each function is non-zero if @skb is full. */

#include <net/netlink.h>

#include "admin.h"
#include "proto/peer.h"
#include "sock/sock.h"

/* Bounds the time for which one socket's report holds its lock. */
#define RDG_REPORT_SCAN		1024

int rdg_put_addr(struct sk_buff *skb, int type, const struct in6_addr *ip)
{
	return ipv6_addr_v4mapped(ip) ? nla_put_in_addr(skb, type, ip->s6_addr32[3]) :
					nla_put_in6_addr(skb, type, ip);
}

int rdg_put_u64(struct sk_buff *skb, int type, u64 value)
{
	return nla_put_u64_64bit(skb, type, value, RDG_A_PAD);
}

static int rdg_put_scope(struct sk_buff *skb, u32 scope)
{
	return scope && nla_put_u32(skb, RDG_A_IFINDEX, scope);
}

static int rdg_report_link(struct sk_buff *skb, const struct rdg_peer *peer)
{
	const struct rdg_link *link = rdg_peer_device_link(peer);
	bool up = rdg_peer_is_up(peer);

	return (link && (nla_put_string(skb, RDG_A_DEV_NAME, link->device) ||
			 nla_put_u32(skb, RDG_A_PEER_QPN, link->qpn))) ||
	       nla_put_u32(skb, RDG_A_PEER_TX_CREDITS, up ? peer->ch.tx_credits : 0) ||
	       nla_put_u32(skb, RDG_A_PEER_RX_CREDITS, up ? peer->ch.rx_credits : 0);
}

static int rdg_report_paths(struct sk_buff *skb, const struct rdg_peer *peer)
{
	const struct rdg_paths *paths = &peer->paths;
	bool alternate = rdg_path_permitted(peer);

	return (alternate || paths->moves) &&
	       (nla_put_u8(skb, RDG_A_PEER_PATH, paths->in_use) ||
		nla_put_u32(skb, RDG_A_PEER_MOVES, paths->moves) ||
		(paths->moves && nla_put_u8(skb, RDG_A_PEER_MOVE_REASON, paths->reason)) ||
		(paths->held && nla_put_flag(skb, RDG_A_PEER_HELD)) ||
		(alternate && (rdg_put_addr(skb, RDG_A_PEER_ALT_LOCAL, &paths->local.ip) ||
			       rdg_put_addr(skb, RDG_A_PEER_ALT_REMOTE, &paths->remote.ip))));
}

int rdg_report_peer(struct sk_buff *skb, const struct rdg_peer *peer)
{
	const struct rdg_peer_stats *stats = &peer->stats;

	lockdep_assert_held(&peer->lock);

	return rdg_put_addr(skb, RDG_A_LOCAL_ADDR, &peer->key.local.ip) ||
	       rdg_put_addr(skb, RDG_A_REMOTE_ADDR, &peer->key.remote.ip) ||
	       rdg_put_scope(skb, peer->key.remote.scope) ||
	       nla_put_u8(skb, RDG_A_TOS, peer->key.tos) ||
	       nla_put_u8(skb, RDG_A_PEER_STATE, peer->state) ||
	       nla_put_u8(skb, RDG_A_PEER_REASON, peer->reason) ||
	       nla_put_u32(skb, RDG_A_PEER_STATE_MS,
			   jiffies_to_msecs(min(jiffies - peer->state_since,
						msecs_to_jiffies(INT_MAX)))) ||
	       (peer->local && nla_put_flag(skb, RDG_A_PEER_LOCAL)) ||
	       (peer->node && rdg_put_u64(skb, RDG_A_PEER_NODE, peer->node)) ||
	       (peer->epoch && rdg_put_u64(skb, RDG_A_PEER_EPOCH, peer->epoch)) ||
	       (peer->rtt_us && nla_put_u32(skb, RDG_A_PEER_RTT_US, peer->rtt_us)) ||
	       rdg_report_link(skb, peer) || rdg_report_paths(skb, peer) ||
	       rdg_put_u64(skb, RDG_A_SEND_BYTES, peer->tx_cost) ||
	       rdg_put_u64(skb, RDG_A_PEER_UNACKED_BYTES, peer->tx_unacked_cost) ||
	       nla_put_u32(skb, RDG_A_PEER_FLOWS, peer->nr_flows) ||
	       nla_put_u32(skb, RDG_A_PEER_RECONNECTS, rdg_peer_reconnects(peer)) ||
	       rdg_put_u64(skb, RDG_A_PEER_TX_DATAGRAMS, stats->tx_datagrams) ||
	       rdg_put_u64(skb, RDG_A_PEER_TX_BYTES, stats->tx_bytes) ||
	       rdg_put_u64(skb, RDG_A_PEER_RX_DATAGRAMS, stats->rx_datagrams) ||
	       rdg_put_u64(skb, RDG_A_PEER_RX_BYTES, stats->rx_bytes) ||
	       rdg_put_u64(skb, RDG_A_PEER_RESENT, stats->resent);
}

/* A dest keeps its flow and peer, but their lock is not held: this is a glimpse. */
static enum rdg_dest_wait rdg_dest_wait(const struct rdg_dest *dest)
{
	if (READ_ONCE(dest->flow->peer->state) != RDG_PEER_UP)
		return RDG_WAIT_LINK;
	return READ_ONCE(dest->flow->stalled) ? RDG_WAIT_RECEIVER : RDG_WAIT_NONE;
}

/* Add the dests that wait, or those that do not, while @room lasts. */
static int rdg_report_dests(struct sk_buff *skb, struct rdg_port *port, bool waiting, int *room)
{
	struct rb_node *node = rb_first(&port->dests);
	int scan = RDG_REPORT_SCAN;

	for (; node && *room && scan--; node = rb_next(node)) {
		struct rdg_dest *dest = rb_entry(node, struct rdg_dest, port_node);
		const struct rdg_addr *remote = &dest->flow->peer->key.remote;
		enum rdg_dest_wait wait = rdg_dest_wait(dest);
		struct nlattr *nest;

		if (!!wait != waiting)
			continue;
		nest = nla_nest_start(skb, RDG_A_SOCK_DEST);
		if (!nest || rdg_put_addr(skb, RDG_A_REMOTE_ADDR, &remote->ip) ||
		    rdg_put_scope(skb, remote->scope) ||
		    nla_put_u16(skb, RDG_A_REMOTE_PORT, dest->flow->port) ||
		    rdg_put_u64(skb, RDG_A_SEND_BYTES, dest->share.cost) ||
		    nla_put_u8(skb, RDG_A_DEST_WAIT, wait))
			return -EMSGSIZE;
		nla_nest_end(skb, nest);
		--*room;
	}
	return 0;
}

static int rdg_report_stalls(struct sk_buff *skb, struct rdg_port *port)
{
	struct rdg_inflow *in;
	struct nlattr *nest;
	u32 count = 0;

	list_for_each_entry(in, &port->stalled, stall_node) {
		if (++count > RDG_NL_MAX_NESTS)
			continue;
		nest = nla_nest_start(skb, RDG_A_SOCK_STALL);
		if (!nest || rdg_put_addr(skb, RDG_A_REMOTE_ADDR, &in->peer->key.remote.ip) ||
		    rdg_put_scope(skb, in->peer->key.remote.scope))
			return -EMSGSIZE;
		nla_nest_end(skb, nest);
	}
	return nla_put_u32(skb, RDG_A_SOCK_STALLS, count);
}

static int rdg_report_sock(struct sk_buff *skb, const struct rdg_sock *rs)
{
	return rdg_put_u64(skb, RDG_A_SOCK_INODE, rdg_sock_inode(rs)) ||
	       nla_put_u32(skb, RDG_A_SOCK_SNDBUF, READ_ONCE(rs->sk.sk_sndbuf)) ||
	       nla_put_u32(skb, RDG_A_SOCK_RCVBUF, READ_ONCE(rs->sk.sk_rcvbuf)) ||
	       (rs->connected && (rdg_put_addr(skb, RDG_A_REMOTE_ADDR, &rs->remote.ip) ||
				  nla_put_u16(skb, RDG_A_REMOTE_PORT, rs->remote_port)));
}

int rdg_report_port(struct sk_buff *skb, struct rdg_port *port, struct user_namespace *ns)
{
	int room = RDG_NL_MAX_NESTS;

	lockdep_assert_held(&port->lock);

	return (rdg_port_is_bound(port) && (rdg_put_addr(skb, RDG_A_LOCAL_ADDR, &port->addr.ip) ||
					    rdg_put_scope(skb, port->addr.scope) ||
					    nla_put_u16(skb, RDG_A_LOCAL_PORT, port->number))) ||
	       (port->sk ? rdg_report_sock(skb, rdg_sk(port->sk)) :
			   nla_put_flag(skb, RDG_A_SOCK_ORPHAN)) ||
	       nla_put_u32(skb, RDG_A_SOCK_UID, from_kuid_munged(ns, rdg_user_uid(port->user))) ||
	       rdg_put_u64(skb, RDG_A_SOCK_RECV_BYTES, port->rx_cost) ||
	       rdg_put_u64(skb, RDG_A_SEND_BYTES, port->tx_cost) ||
	       nla_put_u32(skb, RDG_A_SOCK_DESTS, port->nr_dests) ||
	       rdg_report_dests(skb, port, true, &room) ||
	       rdg_report_dests(skb, port, false, &room) ||
	       rdg_report_stalls(skb, port);
}

/* The cookie is the program's secret, and is left out. */
int rdg_report_region(struct sk_buff *skb, const struct rdg_region *region)
{
	const struct rdg_port *port = region->port;

	lockdep_assert_held(&port->lock);

	return rdg_put_u64(skb, RDG_A_SOCK_INODE, rdg_sock_inode(rdg_sk(port->sk))) ||
	       (rdg_port_is_bound(port) && nla_put_u16(skb, RDG_A_LOCAL_PORT, port->number)) ||
	       (!ipv6_addr_any(&region->peer.ip) &&
		(rdg_put_addr(skb, RDG_A_REMOTE_ADDR, &region->peer.ip) ||
		 rdg_put_scope(skb, region->peer.scope))) ||
	       rdg_put_u64(skb, RDG_A_REGION_BYTES, region->pin->len) ||
	       nla_put_u32(skb, RDG_A_REGION_FLAGS, region->flags) ||
	       nla_put_u32(skb, RDG_A_REGION_LEASES, refcount_read(&region->pin->ref) - 1);
}
