// SPDX-License-Identifier: GPL-2.0
/* /proc/net/rdg. New columns go at the end of a line. */

#include <linux/proc_fs.h>
#include <linux/seq_file.h>
#include <linux/seq_file_net.h>

#include "internal.h"
#include "sock/internal.h"

#define RDG_STATE_NAME(id, name) \
	[RDG_PEER_##id] = #name,

static const char * const rdg_state_names[] = { RDG_STATES(RDG_STATE_NAME) };

static const char * const rdg_transport_names[] = {
	[RDG_TRANSPORT_LOOP]	= "loop",
	[RDG_TRANSPORT_RDMA]	= "rdma",
	[RDG_TRANSPORT_TCP]	= "tcp",
};

static void rdg_seq_addr(struct seq_file *seq, const struct rdg_addr *addr)
{
	seq_setwidth(seq, 15);
	if (!addr)
		seq_putc(seq, '-');
	else if (rdg_addr_is_v4(addr))
		seq_printf(seq, "%pI4", &addr->ip.s6_addr32[3]);
	else if (rdg_addr_scope_id(addr))
		seq_printf(seq, "%pI6c%%%u", &addr->ip, addr->scope);
	else
		seq_printf(seq, "%pI6c", &addr->ip);
	seq_pad(seq, ' ');
}

/* In both tables position 0 is the heading, and any other is an id plus one. */

static void *rdg_peers_seq_start(struct seq_file *seq, loff_t *pos)
{
	unsigned long id = *pos - 1;
	struct rdg_peer *peer;

	if (!*pos)
		return SEQ_START_TOKEN;
	peer = rdg_peer_lock_next(rdg_net(seq_file_net(seq)), &id);
	if (peer)
		*pos = id + 1;
	return peer;
}

static void rdg_peers_seq_stop(struct seq_file *seq, void *v)
{
	struct rdg_peer *peer = v;

	if (v && v != SEQ_START_TOKEN)
		rdg_peer_unlock(peer);
}

static void *rdg_peers_seq_next(struct seq_file *seq, void *v, loff_t *pos)
{
	rdg_peers_seq_stop(seq, v);
	++*pos;
	return rdg_peers_seq_start(seq, pos);
}

static int rdg_peers_seq_show(struct seq_file *seq, void *v)
{
	const struct rdg_peer *peer = v;
	const struct rdg_link *link;

	if (v == SEQ_START_TOKEN) {
		seq_puts(seq, "local           remote          tos state      device     qpn   rtt_us     queued    unacked reconnects reason         transport\n");
		return 0;
	}
	if (peer->key.mirror)
		return SEQ_SKIP;

	link = rdg_peer_device_link(peer);
	rdg_seq_addr(seq, &peer->key.local);
	rdg_seq_addr(seq, &peer->key.remote);
	seq_printf(seq, "%3u %-10s %-8s %5u %8u %10llu %10llu %10u %-14s %s\n",
		   peer->key.tos, rdg_state_names[peer->state], link ? link->device : "-",
		   link ? link->qpn : 0, peer->rtt_us, peer->tx.cost - peer->tx.unacked_cost,
		   peer->tx.unacked_cost, rdg_peer_reconnects(peer),
		   rdg_reason_name(peer->reason), rdg_transport_names[rdg_peer_transport(peer)]);
	return 0;
}

static const struct seq_operations rdg_peers_ops = {
	.start	= rdg_peers_seq_start,
	.next	= rdg_peers_seq_next,
	.stop	= rdg_peers_seq_stop,
	.show	= rdg_peers_seq_show,
};

static void *rdg_sockets_seq_start(struct seq_file *seq, loff_t *pos)
{
	unsigned long id = *pos - 1;
	struct rdg_endpoint *ep;

	if (!*pos)
		return SEQ_START_TOKEN;
	ep = rdg_endpoint_lock_next(rdg_net(seq_file_net(seq)), &id);
	if (ep)
		*pos = id + 1;
	return ep;
}

static void rdg_sockets_seq_stop(struct seq_file *seq, void *v)
{
	struct rdg_endpoint *ep = v;

	if (v && v != SEQ_START_TOKEN)
		rdg_endpoint_unlock(ep);
}

static void *rdg_sockets_seq_next(struct seq_file *seq, void *v, loff_t *pos)
{
	rdg_sockets_seq_stop(seq, v);
	++*pos;
	return rdg_sockets_seq_start(seq, pos);
}

static int rdg_sockets_seq_show(struct seq_file *seq, void *v)
{
	const struct rdg_endpoint *ep = v;
	const struct rdg_sock *rs;
	bool bound, connected;

	if (v == SEQ_START_TOKEN) {
		seq_puts(seq, "local            port remote           port     recv_q     send_q   uid      inode state\n");
		return 0;
	}

	rs = ep->sk ? rdg_sk(ep->sk) : NULL;
	bound = rdg_endpoint_is_bound(ep);
	connected = rs && ep->remote.connected;
	rdg_seq_addr(seq, bound ? &ep->addr : NULL);
	seq_printf(seq, "%5u ", bound ? ep->port : 0);
	rdg_seq_addr(seq, connected ? &ep->remote.addr : NULL);
	seq_printf(seq, "%5u %10llu %10llu %5u %10lu %s\n",
		   connected ? ep->remote.port : 0, ep->rcvbuf.cost, ep->sndbuf.cost,
		   from_kuid_munged(seq_user_ns(seq), ep->uid),
		   rs ? rdg_sock_inode(rs) : 0, rs ? "open" : "orphan");
	return 0;
}

static const struct seq_operations rdg_sockets_ops = {
	.start	= rdg_sockets_seq_start,
	.next	= rdg_sockets_seq_next,
	.stop	= rdg_sockets_seq_stop,
	.show	= rdg_sockets_seq_show,
};

static int rdg_counters_show(struct seq_file *seq, void *v)
{
	struct rdg_net *rn = rdg_net(seq_file_single_net(seq));
	int id;

	for (id = 0; id < RDG_C_MAX; id++)
		seq_printf(seq, "%s %llu\n", rdg_counter_name(id), rdg_counter_read(rn, id));
	return 0;
}

/**
 * rdg_proc_init() - create /proc/net/rdg
 * @rn: the namespace
 *
 * Context: As the namespace is set up. May sleep.
 * Return: 0 or -ENOMEM.
 */
int rdg_proc_init(struct rdg_net *rn)
{
	struct proc_dir_entry *dir = proc_net_mkdir(rn->net, "rdg", rn->net->proc_net);

	if (!dir)
		return -ENOMEM;
	if (proc_create_net("peers", 0444, dir, &rdg_peers_ops, sizeof(struct seq_net_private)) &&
	    proc_create_net("sockets", 0444, dir, &rdg_sockets_ops,
			    sizeof(struct seq_net_private)) &&
	    proc_create_net_single("counters", 0444, dir, rdg_counters_show, NULL))
		return 0;
	rdg_proc_exit(rn);
	return -ENOMEM;
}

/**
 * rdg_proc_exit() - remove /proc/net/rdg, and wait for its readers
 * @rn: the namespace
 *
 * Context: As the namespace ends. May sleep.
 */
void rdg_proc_exit(struct rdg_net *rn)
{
	remove_proc_subtree("rdg", rn->net->proc_net);
}
