// SPDX-License-Identifier: GPL-2.0
/*
 * RDS_INFO, for rds-info. Each list has an IPv4 form and an IPv6 form, in which
 * IPv4 entries appear as mapped addresses.
 */

#include "internal.h"

/* A longer list gives ENOMEM. */
#define RDG_INFO_MAX	SZ_64M

struct rdg_info {
	struct rdg_net	*rn;
	bool		v6;
	void		*records;
	size_t		size;		/* of one */
	size_t		room;
	size_t		used;		/* beyond @room, what would be needed */
};

/* Add whichever of the two forms was asked for. */
static void rdg_info_add(struct rdg_info *info, const struct rdg_addr *addr, const void *v4,
			 const void *v6)
{
	if (!info->v6 && addr && !rdg_addr_is_v4(addr))
		return;
	if (info->used + info->size <= info->room)
		memcpy(info->records + info->used, info->v6 ? v6 : v4, info->size);
	info->used += info->size;
}

static void rdg_info_counters(struct rdg_info *info)
{
	int id;

	for (id = 0; id < RDG_C_MAX; id++) {
		struct rds_info_counter counter = { .value = rdg_counter_read(info->rn, id) };

		strscpy(counter.name, rdg_counter_name(id), sizeof(counter.name));
		rdg_info_add(info, NULL, &counter, NULL);
	}
}

static u8 rdg_info_flags(const struct rdg_peer *peer)
{
	if (rdg_peer_is_up(peer))
		return RDS_INFO_CONNECTION_FLAG_CONNECTED;
	return peer->link ? RDS_INFO_CONNECTION_FLAG_CONNECTING : 0;
}

static void rdg_info_connection(struct rdg_info *info, struct rdg_peer *peer)
{
	const struct rdg_peer_key *key = &peer->key;
	u8 flags = rdg_info_flags(peer);
	struct rds_info_connection v4 = {
		peer->tx.next, peer->rx.next, rdg_addr_v4(&key->local), rdg_addr_v4(&key->remote),
		"rdg", flags, key->tos,
	};
	struct rds6_info_connection v6 = {
		peer->tx.next, peer->rx.next, key->local.ip, key->remote.ip, "rdg", flags,
	};

	if (rdg_peer_transport(peer) == RDG_TRANSPORT_TCP) {
		strscpy(v4.transport, "tcp", sizeof(v4.transport));
		strscpy(v6.transport, "tcp", sizeof(v6.transport));
	}
	if (!key->mirror)
		rdg_info_add(info, &key->local, &v4, &v6);
}

/* The positions count from the start of the stream, as TCP's own would help to forge a segment. */
static void rdg_info_tcp(struct rdg_info *info, struct rdg_peer *peer)
{
	struct rds6_info_tcp_socket v6;
	struct rds_info_tcp_socket v4;
	struct rdg_tcp_info tcp;

	if (!rdg_peer_is_up(peer) || !peer->link->ops->get_tcp_info)
		return;
	peer->link->ops->get_tcp_info(peer->link, &tcp);
	v4 = (struct rds_info_tcp_socket) {
		rdg_addr_v4(&tcp.addrs[0]), htons(tcp.ports[0]),
		rdg_addr_v4(&tcp.addrs[1]), htons(tcp.ports[1]),
		tcp.header_left, tcp.body_left, tcp.written, tcp.written, tcp.acked, peer->key.tos,
	};
	v6 = (struct rds6_info_tcp_socket) {
		tcp.addrs[0].ip, htons(tcp.ports[0]), tcp.addrs[1].ip, htons(tcp.ports[1]),
		tcp.header_left, tcp.body_left, tcp.written, tcp.written, tcp.acked,
	};
	rdg_info_add(info, &tcp.addrs[0], &v4, &v6);
}

static void rdg_info_link(struct rdg_info *info, struct rdg_peer *peer)
{
	const struct rdg_link *link = rdg_peer_device_link(peer);
	const struct rdg_peer_key *key = &peer->key;
	struct rds6_info_rdma_connection v6;
	struct rds_info_rdma_connection v4;

	if (!link)
		return;
	/* These two structures have padding, which must not leak to the program. */
	memset(&v6, 0, sizeof(v6));
	v6.src_addr = key->local.ip;
	v6.dst_addr = key->remote.ip;
	memcpy(v6.src_gid, link->gids[0], sizeof(v6.src_gid));
	memcpy(v6.dst_gid, link->gids[1], sizeof(v6.dst_gid));
	v6.max_send_wr = link->tx_depth;
	v6.max_recv_wr = link->rx_depth;
	v6.max_send_sge = link->max_vecs;
	v6.rdma_mr_max = RDG_SLICES;
	v6.rdma_mr_size = RDG_SLICE_PAGES;
	v6.tos = key->tos;

	v4.src_addr = rdg_addr_v4(&key->local);
	v4.dst_addr = rdg_addr_v4(&key->remote);
	memcpy((void *)&v4 + offsetof(typeof(v4), src_gid),
	       (void *)&v6 + offsetof(typeof(v6), src_gid),
	       sizeof(v4) - offsetof(typeof(v4), src_gid));
	rdg_info_add(info, &key->local, &v4, &v6);
}

static void rdg_info_message(struct rdg_info *info, u64 seq, u32 len,
			     const struct rdg_peer_key *key, u16 lport, u16 fport)
{
	struct rds_info_message v4 = {
		seq, len, rdg_addr_v4(&key->local), rdg_addr_v4(&key->remote),
		htons(lport), htons(fport), 0, key->tos,
	};
	struct rds6_info_message v6 = {
		seq, len, key->local.ip, key->remote.ip, htons(lport), htons(fport), 0, key->tos,
	};

	rdg_info_add(info, &key->local, &v4, &v6);
}

static void rdg_info_outgoing(struct rdg_info *info, struct rdg_peer *peer, bool numbered)
{
	const struct rdg_sendq *sendq;
	const struct rdg_msg *msg;

	list_for_each_entry(sendq, &peer->tx.sendqs, peer_node)
		list_for_each_entry(msg, &sendq->msgs, node)
			if (rdg_is_numbered(&msg->num) == numbered)
				rdg_info_message(info, numbered ? msg->num.seq : 0, msg->len,
						 &peer->key, sendq->sport, sendq->flow->port);
}

static void rdg_info_unsent(struct rdg_info *info, struct rdg_peer *peer)
{
	rdg_info_outgoing(info, peer, false);
}

static void rdg_info_unacked(struct rdg_info *info, struct rdg_peer *peer)
{
	rdg_info_outgoing(info, peer, true);
}

static void rdg_info_unread(struct rdg_info *info, struct rdg_sock *rs)
{
	struct sk_buff *skb;

	skb_queue_walk(&rs->sk.sk_receive_queue, skb) {
		const struct rdg_skb_cb *cb = rdg_skb_cb(skb);
		struct rdg_peer_key key = { .local.ip = cb->to, .remote = cb->from };

		rdg_info_message(info, 0, skb->len, &key, rs->ep->port, cb->port);
	}
}

static void rdg_info_socket(struct rdg_info *info, struct rdg_sock *rs)
{
	u32 sndbuf = READ_ONCE(rs->sk.sk_sndbuf) / 2, rcvbuf = READ_ONCE(rs->sk.sk_rcvbuf) / 2;
	bool bound = rdg_endpoint_is_bound(rs->ep);
	struct rdg_addr local = bound ? rs->ep->addr : rdg_addr_any(true);
	__be16 port = htons(bound ? rs->ep->port : 0);
	struct rds_info_socket v4 = {
		sndbuf, rdg_addr_v4(&local), rdg_addr_v4(&rs->ep->remote.addr), port,
		htons(rs->ep->remote.port), rcvbuf, rdg_sock_inode(rs),
	};
	struct rds6_info_socket v6 = {
		sndbuf, local.ip, rs->ep->remote.addr.ip, port, htons(rs->ep->remote.port), rcvbuf,
		rdg_sock_inode(rs),
	};

	rdg_info_add(info, &local, &v4, &v6);
}

static const struct rdg_info_list {
	int	names[2];
	u8	sizes[2];
	void	(*peer)(struct rdg_info *info, struct rdg_peer *peer);
	void	(*sock)(struct rdg_info *info, struct rdg_sock *rs);
} rdg_info_lists[] = {
#define RDG_INFO_LIST(name, type) \
	.names = { RDS_INFO_##name, RDS6_INFO_##name }, \
	.sizes = { sizeof(struct rds_info_##type), sizeof(struct rds6_info_##type) }

	{ { RDS_INFO_COUNTERS, RDS_INFO_COUNTERS }, { sizeof(struct rds_info_counter) } },
	{ RDG_INFO_LIST(CONNECTIONS, connection),	  .peer = rdg_info_connection },
	{ RDG_INFO_LIST(IB_CONNECTIONS, rdma_connection), .peer = rdg_info_link },
	{ RDG_INFO_LIST(TCP_SOCKETS, tcp_socket),	  .peer = rdg_info_tcp },
	{ RDG_INFO_LIST(SEND_MESSAGES, message),	  .peer = rdg_info_unsent },
	{ RDG_INFO_LIST(RETRANS_MESSAGES, message),	  .peer = rdg_info_unacked },
	{ RDG_INFO_LIST(RECV_MESSAGES, message),	  .sock = rdg_info_unread },
	{ RDG_INFO_LIST(SOCKETS, socket),		  .sock = rdg_info_socket },
};

static void rdg_info_fill(struct rdg_info *info, const struct rdg_info_list *list)
{
	struct rdg_peer *peer;
	struct rdg_endpoint *ep;
	unsigned long id = 0;

	if (list->peer) {
		for (; (peer = rdg_peer_lock_next(info->rn, &id)); id++) {
			list->peer(info, peer);
			rdg_peer_unlock(peer);
		}
	} else if (list->sock) {
		for (; (ep = rdg_endpoint_lock_next(info->rn, &id)); id++) {
			if (ep->sk)
				list->sock(info, rdg_sk(ep->sk));
			rdg_endpoint_unlock(ep);
		}
	} else {
		rdg_info_counters(info);
	}
}

/* Returns the size of one record, with @len the size of all; or -ENOSPC, with @len the need. */
int rdg_rds_info(struct sock *sk, int name, char __user *value, int __user *len)
{
	struct rdg_info info = { .rn = rdg_sk(sk)->ep->rn };
	const struct rdg_info_list *list = rdg_info_lists;
	int room, ret;

	while (name != list->names[0] && name != list->names[1])
		if (++list == rdg_info_lists + ARRAY_SIZE(rdg_info_lists))
			return -ENOPROTOOPT;
	/* Mainline RDS lacks this list while its TCP transport is not loaded. */
	if (list->peer == rdg_info_tcp && !rdg_transport_is_on(info.rn, RDG_TRANSPORT_TCP))
		return -ENOPROTOOPT;
	info.v6 = name != list->names[0];
	info.size = list->sizes[info.v6];
	if (get_user(room, len))
		return -EFAULT;
	if (room < 0)
		return -EINVAL;

	info.room = min(room, RDG_INFO_MAX);
	info.records = kvmalloc(info.room, GFP_KERNEL_ACCOUNT);
	if (!info.records)
		return -ENOMEM;
	rdg_info_fill(&info, list);

	if (info.used > info.room)
		ret = info.used > RDG_INFO_MAX ? -ENOMEM : -ENOSPC;
	else
		ret = copy_to_user(value, info.records, info.used) ? -EFAULT : info.size;
	kvfree(info.records);
	if (put_user(info.used, len))
		return -EFAULT;
	return ret;
}
