// SPDX-License-Identifier: GPL-2.0
/* The table of the TCP transport, and a link's life: connecting, accepting and closing. */

#include <net/tcp.h>

#include "core/compat.h"
#include "internal.h"
#include "mem/user.h"
#include "tcp.h"

/*
 * The source ports. A connection keeps its port from NFS and other users of privileged ones, so
 * links to all nodes crowd onto few, and the highest are never taken. The ordinary lane has its
 * own, which no number of other lanes can use up.
 */
#define RDG_PLAIN_PORT_FIRST	665
#define RDG_PLAIN_PORTS		16
#define RDG_LANE_PORT_FIRST	(RDG_PLAIN_PORT_FIRST + RDG_PLAIN_PORTS)
#define RDG_LANE_PORTS		280
/* A small datagram cannot overtake what the socket has, so that holds little beyond its window. */
#define RDG_TCP_UNSENT_MAX	(8 * RDG_TCP_FRAME_SIZE)

void rdg_tcp_fail(struct rdg_tcp_link *tl, enum rdg_reason reason)
{
	WRITE_ONCE(tl->stopped, true);
	rdg_link_failed(&tl->link, reason);
}

void rdg_tcp_protocol_error(struct rdg_tcp_link *tl, enum rdg_proto_error error)
{
	rdg_protocol_error(&tl->ends, error);
	rdg_tcp_fail(tl, RDG_REASON_PROTOCOL);
}

static void rdg_tcp_socket_error(struct rdg_tcp_link *tl, int err)
{
	/* These come from a firewall, and from routes of the types prohibit and blackhole. */
	if (err == -EPERM || err == -EACCES || err == -EINVAL)
		err = -EHOSTUNREACH;
	rdg_tcp_fail(tl, rdg_error_reason(err, RDG_REASON_DISCONNECTED));
}

static int rdg_tcp_wake(wait_queue_entry_t *wait, unsigned int mode, int flags, void *key)
{
	rdg_link_push(&container_of(wait, struct rdg_tcp_link, ts.wait)->link);
	return 0;
}

/* The link takes @sock over, even if this fails. */
static int rdg_tcp_start(struct rdg_tcp_link *tl, struct socket *sock)
{
	int err;

	tcp_sock_set_nodelay(sock->sk);
	WRITE_ONCE(tcp_sk(sock->sk)->notsent_lowat, RDG_TCP_UNSENT_MAX);
	err = rdg_tcp_tx_start(tl);
	rdg_tcp_watch(&tl->ts, sock, rdg_tcp_wake);
	return err ? err : rdg_tcp_rx_start(tl);
}

/* Returns a socket that is connecting from @port, or an error. */
static struct socket *rdg_tcp_dial(struct rdg_tcp_link *tl, u16 port)
{
	struct socket *sock = rdg_tcp_socket(tl->rn, SOCK_STREAM, &tl->ends.local, port);
	union rdg_sockaddr name;
	int len, err;

	if (IS_ERR(sock))
		return sock;
	rdg_tcp_set_tos(sock, tl->ends.tos);
	len = rdg_addr_to_sockaddr(&name, &tl->ends.remote, rdg_cfg(tl->rn, tcp_port));
	err = kernel_connect(sock, (struct sockaddr_unsized *)&name, len, O_NONBLOCK);
	if (!err || err == -EINPROGRESS)
		return sock;
	sock_release(sock);
	/* After a bind, this means that another connection joins the same addresses and ports. */
	return ERR_PTR(err == -EADDRNOTAVAIL ? -EADDRINUSE : err);
}

static int rdg_tcp_open(struct rdg_tcp_link *tl)
{
	bool plain = !rdg_key_is_lane(&tl->ends);
	u32 first = plain ? RDG_PLAIN_PORT_FIRST : RDG_LANE_PORT_FIRST;
	u32 count = plain ? RDG_PLAIN_PORTS : RDG_LANE_PORTS;
	/* The other end may still know the last connection's port, so we seldom begin with that. */
	u32 start = tl->ends.tos + tl->ends.queue + get_random_u32_below(RDG_PLAIN_PORTS), i = 0;
	struct socket *sock;

	/* With ip_nonlocal_bind, the bind would not tell us. */
	if (!rdg_addr_is_local(tl->rn->net, &tl->ends.local))
		return -EADDRNOTAVAIL;
	do {
		sock = rdg_tcp_dial(tl, first + (start + i) % count);
		cond_resched();
	} while (sock == ERR_PTR(-EADDRINUSE) && ++i < count);
	return IS_ERR(sock) ? PTR_ERR(sock) : rdg_tcp_start(tl, sock);
}

/* Returns 0, or why the connection has ended. */
static int rdg_tcp_check(struct sock *sk)
{
	int err;

	if (!READ_ONCE(sk->sk_err) && !(READ_ONCE(sk->sk_shutdown) & RCV_SHUTDOWN))
		return 0;
	/* The bytes that came with the end are read under this lock, and may tell its cause. */
	lock_sock(sk);
	err = sock_error(sk);
	release_sock(sk);
	return err ? err : -ECONNRESET;
}

static void rdg_tcp_push(struct rdg_link *link)
{
	struct rdg_tcp_link *tl = rdg_tcp_link(link);
	int err = 0;

	if (!READ_ONCE(tl->stopped) && !tl->ts.sock)
		err = rdg_tcp_open(tl);
	while (!err && !READ_ONCE(tl->stopped)) {
		rdg_tcp_report_leases(tl);
		err = rdg_tcp_write(tl);
		cond_resched();
	}
	if (err == -EAGAIN)
		err = rdg_tcp_check(tl->ts.sock->sk);
	if (err)
		rdg_tcp_socket_error(tl, err);
}

static void rdg_tcp_link_free(struct kref *ref)
{
	kfree(container_of(ref, struct rdg_tcp_link, ref));
}

void rdg_tcp_link_put(struct rdg_tcp_link *tl)
{
	kref_put(&tl->ref, rdg_tcp_link_free);
}

static void rdg_tcp_release(struct rdg_tcp_link *tl)
{
	rdg_owner_del_connection(tl->rn);
	rdg_uncount(tl->rn, tcp_links);
	rdg_uncount(tl->rn, links);
	rdg_link_events->release(&tl->link);
	rdg_tcp_link_put(tl);
}

static void rdg_tcp_close_work(struct work_struct *work)
{
	struct rdg_tcp_link *tl = container_of(work, struct rdg_tcp_link, close_work);

	/* A push may be opening the socket. Any later one finds the link stopped. */
	rdg_link_cancel_push(&tl->link);
	rdg_tcp_rx_stop(tl);
	rdg_tcp_abort(rdg_tcp_unwatch(&tl->ts));
	/* Until now, an event of the socket could queue the push again. */
	rdg_link_cancel_push(&tl->link);
	hrtimer_cancel(&tl->late.timer);
	rdg_tcp_tx_stop(tl);
	rdg_tcp_release(tl);
}

static void rdg_tcp_unuse(struct rdg_tcp_link *tl)
{
	if (atomic_dec_and_test(&tl->users))
		queue_work(rdg_push_wq, &tl->close_work);
}

/* End a link to which the caller has only a reference, unless its teardown has begun. */
void rdg_tcp_evict(struct rdg_tcp_link *tl)
{
	if (!atomic_inc_not_zero(&tl->users))
		return;
	rdg_tcp_fail(tl, RDG_REASON_DISCONNECTED);
	rdg_tcp_unuse(tl);
}

static void rdg_tcp_close(struct rdg_link *link)
{
	struct rdg_tcp_link *tl = rdg_tcp_link(link);

	WRITE_ONCE(tl->stopped, true);
	rdg_tcp_unuse(tl);
}

static void rdg_tcp_connect(struct rdg_link *link, const struct rdg_wire_hello *hello)
{
	struct rdg_tcp_link *tl = rdg_tcp_link(link);

	memcpy(tl->greeting.ends.source, &tl->ends.local.ip, sizeof(struct in6_addr));
	memcpy(tl->greeting.ends.destination, &tl->ends.remote.ip, sizeof(struct in6_addr));
	tl->greeting.hello = *hello;
	tl->greeting_pdu.header = rdg_pdu_header(RDG_PDU_REQUEST, 0, sizeof(tl->greeting));
	tl->reader.greeting = RDG_PDU_REPLY;
	rdg_link_push(link);
}

static void rdg_tcp_get_info(struct rdg_link *link, struct rdg_tcp_info *info)
{
	struct rdg_tcp_link *tl = rdg_tcp_link(link);
	struct sock *sk = tl->ts.sock->sk;
	struct rdg_pdu_reader reader;
	u32 header_left;

	/* The socket's lock cannot be taken inside the peer's, so this may be inconsistent. */
	reader = data_race(tl->reader);
	header_left = sizeof(reader.header) - reader.header_bytes;
	*info = (struct rdg_tcp_info) {
		.addrs		= { tl->ends.local, tl->ends.remote },
		.ports		= { ntohs(inet_sk(sk)->inet_sport), ntohs(sk->sk_dport) },
		.header_left	= header_left,
		.written	= READ_ONCE(tl->written),
	};
	if (!header_left)
		info->body_left = be32_to_cpu(reader.header.length) - reader.body_bytes;
	info->acked = info->written -
		      (READ_ONCE(tcp_sk(sk)->write_seq) - READ_ONCE(tcp_sk(sk)->snd_una));
}

static unsigned int rdg_tcp_poll(struct rdg_link *link)
{
#ifdef CONFIG_NET_RX_BUSY_POLL
	return READ_ONCE(rdg_tcp_link(link)->ts.sock->sk->sk_napi_id);
#else
	return 0;
#endif
}

static const struct rdg_link_ops rdg_tcp_ops = {
	.connect	= rdg_tcp_connect,
	.get_frame	= rdg_tcp_get_frame,
	.send		= rdg_tcp_send,
	.push		= rdg_tcp_push,
	.close		= rdg_tcp_close,
	.poll		= rdg_tcp_poll,
	.get_tcp_info	= rdg_tcp_get_info,
	.reg		= rdg_tcp_reg,
	.transfer	= rdg_tcp_transfer,
	.invalidate	= rdg_tcp_invalidate,
};

static struct rdg_tcp_link *rdg_tcp_alloc(struct rdg_net *rn, const struct rdg_peer_key *ends,
					  gfp_t gfp)
{
	struct rdg_tcp_link *tl = rdg_net_zalloc(rn, sizeof(*tl), gfp | __GFP_NOWARN);

	if (!tl || !rdg_owner_add_connection(rn)) {
		kfree(tl);
		return NULL;
	}
	rdg_link_init(&tl->link, RDG_TRANSPORT_TCP, &rdg_tcp_ops, RDG_TCP_FRAME_SIZE);
	tl->link.max_vecs = RDG_FRAME_VECS;
	tl->link.access = RDG_ACCESS_ALL;
	tl->rn = rn;
	tl->ends = *ends;
	tl->reader.frame_size = RDG_TCP_FRAME_SIZE;
	atomic_set(&tl->users, 1);
	kref_init(&tl->ref);
	INIT_WORK(&tl->close_work, rdg_tcp_close_work);
	spin_lock_init(&tl->lock);
	INIT_LIST_HEAD(&tl->queue);
	INIT_LIST_HEAD(&tl->free_frames);
	list_add(&tl->greeting_pdu.node, &tl->queue);
	rdg_tcp_late_init(tl);
	rdg_tcp_jobs_init(tl);
	rdg_count(rn, links);
	rdg_count(rn, tcp_links);
	return tl;
}

/*
 * Handle the body of a REQUEST, from a connection that has passed the checks. This takes @sock
 * over. Returns a reference to the link if a peer took that, and otherwise NULL.
 */
struct rdg_tcp_link *rdg_tcp_accept(struct rdg_net *rn, struct socket *sock,
				    const struct rdg_peer_key *ends, const u8 *request, u32 len)
{
	const struct rdg_wire_ends *theirs = (const struct rdg_wire_ends *)request;
	struct rdg_tcp_link *tl = rdg_tcp_alloc(rn, ends, GFP_KERNEL);
	int err;

	if (!tl) {
		rdg_tcp_abort(sock);
		return NULL;
	}
	tl->link.nat = memcmp(theirs->source, &ends->remote.ip, sizeof(theirs->source)) ||
		       memcmp(theirs->destination, &ends->local.ip, sizeof(theirs->destination));
	/* A peer that takes the link may close it at once, and the teardown must wait for us. */
	atomic_inc(&tl->users);
	if (!rdg_link_events->request(&tl->link, rn, ends, theirs + 1, len - sizeof(*theirs),
				      &tl->greeting.hello)) {
		rdg_tcp_reject(sock, &tl->greeting.hello);
		rdg_tcp_release(tl);
		return NULL;
	}

	tl->greeting_pdu.header = rdg_pdu_header(RDG_PDU_REPLY, 0, sizeof(tl->greeting.hello));
	rdg_tcp_set_tos(sock, tl->greeting.hello.tos);
	err = rdg_tcp_start(tl, sock);
	if (err)
		rdg_tcp_socket_error(tl, err);
	else
		rdg_link_push(&tl->link);
	kref_get(&tl->ref);
	rdg_tcp_unuse(tl);
	return tl;
}

static struct rdg_link *rdg_tcp_create_link(struct rdg_net *rn, const struct rdg_peer_key *ends)
{
	struct rdg_tcp_link *tl = rdg_tcp_alloc(rn, ends, GFP_ATOMIC);

	return tl ? &tl->link : NULL;
}

static bool rdg_tcp_is_on(const struct rdg_net *rn)
{
	return rdg_cfg(rn, tcp);
}

/* One device stands for the IP stack, and serves every address. */
static int rdg_tcp_get_device(struct net *net, const struct rdg_addr *addr,
			      struct rdg_device_info *info)
{
	if (info)
		*info = (struct rdg_device_info) {
			.name		= "tcp",
			.links		= rdg_counter_read(rdg_net(net), RDG_C_tcp_links),
			.protocol	= RDG_DEV_TCP,
			.access		= RDG_ACCESS_ALL,
		};
	return 0;
}

static bool rdg_tcp_next_device(struct net *net, unsigned long *index, struct rdg_device_info *info)
{
	return !*index && !rdg_tcp_get_device(net, NULL, info);
}

const struct rdg_transport rdg_tcp_transport = {
	.init		= rdg_tcp_listen_init,
	.exit		= rdg_tcp_listen_exit,
	.is_on		= rdg_tcp_is_on,
	.create_link	= rdg_tcp_create_link,
	.listen		= rdg_tcp_listen,
	.relisten	= rdg_tcp_relisten,
	.unlisten	= rdg_tcp_unlisten,
	.get_device	= rdg_tcp_get_device,
	.next_device	= rdg_tcp_next_device,
	.open_ud	= rdg_tcp_open_ud,
};
