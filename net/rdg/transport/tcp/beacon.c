// SPDX-License-Identifier: GPL-2.0
/*
 * Unreliable multicast over UDP, with the TCP port's number. It carries only the beacons by which
 * members find a group's senders. The group's datagrams go over links.
 */

#include <linux/igmp.h>
#include <linux/inetdevice.h>
#include <linux/poll.h>

#include "internal.h"
#include "wire/group.h"

/* Packets that one run of the work reads, so that a flood cannot keep it for ever. */
#define RDG_UDP_BATCH	64

struct rdg_udp {
	struct rdg_ud		ud;
	struct rdg_net		*rn;
	struct rdg_group_key	key;
	u16			port;
	int			ifindex;	/* of key.local, when it was opened */
	struct socket		*sock;
	struct rdg_tcp_sock	ts;
	struct work_struct	work;
	u8			packet[RDG_GROUP_HDR];
};

static struct rdg_udp *rdg_udp(const struct rdg_ud *ud)
{
	return container_of(ud, struct rdg_udp, ud);
}

static void rdg_udp_work(struct work_struct *work)
{
	struct rdg_udp *udp = container_of(work, struct rdg_udp, work);
	u8 packet[RDG_GROUP_HDR];
	struct kvec vec = { packet, sizeof(packet) };
	struct sockaddr_in from;
	int i, len;

	for (i = 0; i < RDG_UDP_BATCH; i++) {
		struct msghdr msg = { .msg_name = &from, .msg_namelen = sizeof(from) };

		len = kernel_recvmsg(udp->sock, &msg, &vec, 1, sizeof(packet), MSG_DONTWAIT);
		if (len < 0)
			return;
		if (ntohs(from.sin_port) == udp->port)
			udp->ud.client->receive(udp->ud.client, from.sin_addr.s_addr, packet, len);
	}
	queue_work(rdg_push_wq, work);
}

static int rdg_udp_wake(wait_queue_entry_t *wait, unsigned int mode, int flags, void *key)
{
	if (key_to_poll(key) & EPOLLIN)
		queue_work(rdg_push_wq, &container_of(wait, struct rdg_udp, ts.wait)->work);
	return 0;
}

static int rdg_udp_mtu(const struct rdg_ud *ud)
{
	const struct rdg_udp *udp = rdg_udp(ud);

	if (!rdg_cfg(udp->rn, tcp) || udp->port != rdg_cfg(udp->rn, tcp_port) ||
	    udp->ifindex != rdg_addr_ifindex(udp->rn->net, &udp->key.local))
		return -EIO;
	return sizeof(udp->packet);
}

static void *rdg_udp_buffer(struct rdg_ud *ud)
{
	return rdg_udp(ud)->packet;
}

/* A beacon that cannot leave is as good as lost, and another follows. */
static void rdg_udp_send(struct rdg_ud *ud, u32 len)
{
	struct rdg_udp *udp = rdg_udp(ud);
	struct kvec vec = { udp->packet, len };
	union rdg_sockaddr to;
	struct msghdr msg = { .msg_name = &to, .msg_flags = MSG_DONTWAIT };

	msg.msg_namelen = rdg_addr_to_sockaddr(&to, &udp->key.addr, udp->port);
	kernel_sendmsg(udp->sock, &msg, &vec, 1, len);
}

static void rdg_udp_close(struct rdg_ud *ud)
{
	struct rdg_udp *udp = rdg_udp(ud);

	rdg_tcp_unwatch(&udp->ts);
	cancel_work_sync(&udp->work);
	sock_release(udp->sock);
	kfree(udp);
}

static const struct rdg_ud_ops rdg_udp_ops = {
	.mtu	= rdg_udp_mtu,
	.buffer	= rdg_udp_buffer,
	.send	= rdg_udp_send,
	.close	= rdg_udp_close,
};

static int rdg_udp_set(struct socket *sock, int name, const void *value, unsigned int len)
{
	return sock->ops->setsockopt(sock, SOL_IP, name, KERNEL_SOCKPTR((void *)value), len);
}

static int rdg_udp_configure(struct rdg_udp *udp, bool receive)
{
	struct ip_mreqn mreq = {
		.imr_multiaddr.s_addr	= rdg_addr_v4(&udp->key.addr),
		.imr_address.s_addr	= rdg_addr_v4(&udp->key.local),
		.imr_ifindex		= udp->ifindex,
	};
	const int off = 0;
	int err;

	/* Otherwise the socket would get the packets of whatever any other socket has joined. */
	err = rdg_udp_set(udp->sock, IP_MULTICAST_ALL, &off, sizeof(off));
	/* This node's other addresses are told over the loop. */
	if (!err)
		err = rdg_udp_set(udp->sock, IP_MULTICAST_LOOP, &off, sizeof(off));
	if (!err)
		err = rdg_udp_set(udp->sock, IP_MULTICAST_IF, &mreq, sizeof(mreq));
	if (!err && receive)
		err = rdg_udp_set(udp->sock, IP_ADD_MEMBERSHIP, &mreq, sizeof(mreq));
	return err;
}

struct rdg_ud *rdg_tcp_open_ud(struct rdg_net *rn, const struct rdg_group_key *key, bool receive,
			       struct rdg_ud_client *client)
{
	struct rdg_udp *udp = rdg_net_zalloc(rn, sizeof(*udp), GFP_KERNEL);

	if (!udp)
		return NULL;
	udp->ud = (struct rdg_ud) { &rdg_udp_ops, client };
	udp->rn = rn;
	udp->key = *key;
	udp->port = rdg_cfg(rn, tcp_port);
	udp->ifindex = rdg_addr_ifindex(rn->net, &key->local);
	INIT_WORK(&udp->work, rdg_udp_work);

	udp->sock = rdg_tcp_socket(rn, SOCK_DGRAM, &key->addr, udp->port);
	if (IS_ERR(udp->sock)) {
		kfree(udp);
		return NULL;
	}
	rdg_tcp_watch(&udp->ts, udp->sock, rdg_udp_wake);
	if (udp->ifindex && !rdg_udp_configure(udp, receive))
		return &udp->ud;
	rdg_udp_close(&udp->ud);
	return NULL;
}
