// SPDX-License-Identifier: GPL-2.0
/*
 * A namespace's listener, which faces whoever can reach its port.
 *
 * A connection that passes the checks on its addresses is a handshake until its first frame has
 * come. An honest node gets that far in one round trip. So at a limit the oldest handshake makes
 * way for the newest, and no number of idle connections can keep such a node out.
 */

#include "core/rules.h"
#include "internal.h"
#include "mem/owner.h"

#define RDG_TCP_BACKLOG		1024
#define RDG_HANDSHAKES_MAX	512
#define RDG_SOURCE_HANDSHAKES	64
/* Connections that one run of the work takes from each port, so that it serves the rest too. */
#define RDG_ACCEPT_BATCH	32
#define RDG_LISTEN_RETRY	HZ
/* From a lower port, a service such as FTP may send whatever bytes a user gives it. */
#define RDG_TRUSTED_PORT_MIN	512

#define RDG_REQUEST_MAX		(sizeof(struct rdg_wire_ends) + RDG_HELLO_MAX)

/* A socket that wakes the listener's work. */
struct rdg_tcp_watched {
	struct rdg_tcp_sock	ts;
	struct rdg_tcp_listener	*listener;
	atomic_t		woken;
};

struct rdg_tcp_listener {
	struct rdg_net		*rn;
	struct delayed_work	work;
	struct work_struct	settings_work;

	/* Protects the rest, and the handshakes. */
	struct mutex		lock;
	bool			stopping;
	struct rdg_tcp_watched	ports[2];	/* for IPv4 and IPv6 */
	int			port;		/* their number; 0 while they are closed */
	int			err;		/* why they could not be opened */
	struct list_head	handshakes;	/* the oldest first */
};

struct rdg_handshake {
	struct rdg_tcp_watched	watched;	/* until the request is whole */
	struct rdg_tcp_link	*link;		/* from then on; referenced */
	struct list_head	node;
	struct rdg_peer_key	ends;
	unsigned long		started;
	struct rdg_pdu_reader	reader;
	u8			request[RDG_REQUEST_MAX];
};

static void rdg_watched_wake(struct rdg_tcp_watched *watched)
{
	atomic_set(&watched->woken, 1);
	mod_delayed_work(rdg_push_wq, &watched->listener->work, 0);
}

static int rdg_listener_wake(wait_queue_entry_t *wait, unsigned int mode, int flags, void *key)
{
	rdg_watched_wake(container_of(wait, struct rdg_tcp_watched, ts.wait));
	return 0;
}

static void rdg_listener_watch(struct rdg_tcp_listener *listener, struct rdg_tcp_watched *watched,
			       struct socket *sock)
{
	watched->listener = listener;
	rdg_tcp_watch(&watched->ts, sock, rdg_listener_wake);
}

/* Returns the socket, which no longer counts as waiting for its request; or NULL. */
static struct socket *rdg_handshake_take_sock(struct rdg_handshake *hs)
{
	struct rdg_net *rn = hs->watched.listener->rn;

	if (hs->watched.ts.sock) {
		rdg_uncount(rn, tcp_handshakes);
		rdg_owner_del_connection(rn);
	}
	return rdg_tcp_unwatch(&hs->watched.ts);
}

/* If it has a link, that goes on by itself. */
static void rdg_handshake_free(struct rdg_handshake *hs)
{
	lockdep_assert_held(&hs->watched.listener->lock);

	rdg_tcp_abort(rdg_handshake_take_sock(hs));
	if (hs->link)
		rdg_tcp_link_put(hs->link);
	list_del(&hs->node);
	kfree(hs);
}

static void rdg_handshake_abort(struct rdg_handshake *hs)
{
	if (hs->link)
		rdg_tcp_evict(hs->link);
	rdg_handshake_free(hs);
}

/* Returns the length of the request once it is whole; -EAGAIN until then; or an error. */
static int rdg_handshake_read(struct rdg_handshake *hs)
{
	u8 bytes[sizeof(struct rdg_wire_pdu) + RDG_REQUEST_MAX + 1];
	struct kvec vec = { bytes, sizeof(bytes) };
	struct rdg_pdu_part part;
	struct msghdr msg = {};
	int len, used;

	while ((len = kernel_recvmsg(hs->watched.ts.sock, &msg, &vec, 1, sizeof(bytes),
				     MSG_DONTWAIT)) > 0) {
		used = rdg_pdu_read(&hs->reader, &part, bytes, len);
		/* Nothing may follow the request before it is answered. */
		if (used != len)
			return rdg_protocol_error(&hs->ends, used < 0 ? part.error :
									RDG_ERR_FRAME_BEFORE_REPLY);
		if (part.type)
			memcpy(hs->request + part.offset, part.data, part.len);
		if (part.last)
			return part.total;
	}
	return len ? len : -ECONNRESET;
}

/* Take in whatever has happened. Returns whether the handshake goes on; if not, it is freed. */
static bool rdg_handshake_run(struct rdg_handshake *hs)
{
	struct rdg_net *rn = hs->watched.listener->rn;
	int len;

	if (!hs->link) {
		len = atomic_xchg(&hs->watched.woken, 0) ? rdg_handshake_read(hs) : -EAGAIN;
		if (len == -EAGAIN)
			return true;
		if (len == -EPROTO)
			rdg_count(rn, rejected_invalid);
		else if (len < 0)
			rdg_count(rn, tcp_handshakes_aborted);
		else
			hs->link = rdg_tcp_accept(rn, rdg_handshake_take_sock(hs), &hs->ends,
						  hs->request, len);
	}
	if (hs->link && !READ_ONCE(hs->link->confirmed) && !READ_ONCE(hs->link->stopped))
		return true;
	rdg_handshake_free(hs);
	return false;
}

/* The newest handshake, which is from @source, may have passed a limit. */
static void rdg_handshakes_trim(struct rdg_tcp_listener *listener, const struct rdg_addr *source)
{
	struct rdg_handshake *hs, *next, *victim = NULL;
	unsigned int all = 0, same = 0;

	list_for_each_entry_safe(hs, next, &listener->handshakes, node) {
		if (!rdg_handshake_run(hs))
			continue;
		all++;
		if (!rdg_addr_cmp(&hs->ends.remote, source) && !same++)
			victim = hs;
	}
	if (same <= RDG_SOURCE_HANDSHAKES) {
		if (all <= RDG_HANDSHAKES_MAX)
			return;
		victim = list_first_entry(&listener->handshakes, struct rdg_handshake, node);
	}
	rdg_count(listener->rn, tcp_handshakes_evicted);
	rdg_handshake_abort(victim);
}

/*
 * TCP's own handshake has shown that the other end gets what we send to its address. A privileged
 * port says that a kernel or root made the connection. Returns whether @sock passed; if not, it
 * is released.
 */
static bool rdg_listener_check(struct rdg_net *rn, struct socket *sock, struct rdg_peer_key *ends)
{
	struct rdg_hello denied = { .version = RDG_VERSION, .reject = RDG_REJECT_DENIED };
	struct rdg_wire_hello reply;
	u16 port;

	if (rdg_tcp_get_name(sock, false, &ends->local, &port) ||
	    rdg_tcp_get_name(sock, true, &ends->remote, &port)) {
		rdg_count(rn, tcp_handshakes_aborted);
		rdg_tcp_abort(sock);
		return false;
	}
	/* Two of this node's own addresses never talk over TCP. */
	if (port >= PROT_SOCK || port < RDG_TRUSTED_PORT_MIN ||
	    !rdg_addr_is_local(rn->net, &ends->local) ||
	    rdg_addr_is_local(rn->net, &ends->remote)) {
		rdg_count(rn, rejected_untrusted);
		rdg_tcp_abort(sock);
		return false;
	}
	if (!rdg_acl_allows(rn, &ends->remote)) {
		rdg_count(rn, rejected_denied);
		rdg_hello_build(&reply, &denied);
		rdg_tcp_reject(sock, &reply);
		return false;
	}
	return true;
}

/* This takes @sock over. */
static void rdg_handshake_begin(struct rdg_tcp_listener *listener, struct socket *sock)
{
	struct rdg_peer_key ends = {};
	struct rdg_handshake *hs;

	if (!rdg_listener_check(listener->rn, sock, &ends))
		return;
	hs = kzalloc(sizeof(*hs), GFP_KERNEL);
	if (!hs || !rdg_owner_add_connection(listener->rn)) {
		kfree(hs);
		rdg_tcp_abort(sock);
		return;
	}
	hs->ends = ends;
	hs->started = jiffies;
	hs->reader.greeting = RDG_PDU_REQUEST;
	list_add_tail(&hs->node, &listener->handshakes);
	rdg_count(listener->rn, tcp_handshakes);
	rdg_listener_watch(listener, &hs->watched, sock);
	atomic_set(&hs->watched.woken, 1);
	rdg_handshakes_trim(listener, &ends.remote);
}

static void rdg_port_accept(struct rdg_tcp_watched *port)
{
	struct rdg_tcp_listener *listener = port->listener;
	struct socket *sock;
	int i, err;

	for (i = 0; i < RDG_ACCEPT_BATCH; i++) {
		err = kernel_accept(port->ts.sock, &sock, O_NONBLOCK);
		if (err == -EAGAIN)
			return;
		if (err) {
			atomic_set(&port->woken, 1);
			queue_delayed_work(rdg_push_wq, &listener->work, RDG_LISTEN_RETRY);
			return;
		}
		rdg_handshake_begin(listener, sock);
		cond_resched();
	}
	rdg_watched_wake(port);
}

/* Serve the handshakes that have news, and end those that are late. */
static void rdg_handshakes_run(struct rdg_tcp_listener *listener)
{
	unsigned long timeout = rdg_cfg_jiffies(listener->rn, dead_timeout);
	struct rdg_handshake *hs, *next;

	list_for_each_entry_safe(hs, next, &listener->handshakes, node) {
		if (!rdg_handshake_run(hs) || time_is_after_jiffies(hs->started + timeout))
			continue;
		rdg_count(listener->rn, tcp_handshakes_expired);
		rdg_handshake_abort(hs);
	}
	hs = list_first_entry_or_null(&listener->handshakes, struct rdg_handshake, node);
	if (hs)
		queue_delayed_work(rdg_push_wq, &listener->work,
				   max_t(long, hs->started + timeout - jiffies, 0));
}

/* Afterwards no socket is left that could queue the work. */
static void rdg_listener_close(struct rdg_tcp_listener *listener)
{
	struct rdg_handshake *hs, *next;
	int i;

	for (i = 0; i < ARRAY_SIZE(listener->ports); i++)
		rdg_tcp_abort(rdg_tcp_unwatch(&listener->ports[i].ts));
	list_for_each_entry_safe(hs, next, &listener->handshakes, node)
		rdg_handshake_free(hs);
	listener->port = 0;
}

static int rdg_port_open(struct rdg_tcp_listener *listener, bool v4, int number)
{
	struct rdg_tcp_watched *port = &listener->ports[v4 ? 0 : 1];
	struct rdg_addr any = rdg_addr_any(v4);
	struct socket *sock;

	if (!v4 && !ipv6_mod_enabled())
		return 0;
	sock = rdg_tcp_socket(listener->rn, SOCK_STREAM, &any, number);
	if (IS_ERR(sock))
		return PTR_ERR(sock);
	rdg_listener_watch(listener, port, sock);
	return kernel_listen(sock, RDG_TCP_BACKLOG);
}

/* Open, move or close the ports as the settings say. A program may have the port for a while. */
static void rdg_listener_configure(struct rdg_tcp_listener *listener)
{
	int port = rdg_cfg(listener->rn, tcp) ? rdg_cfg(listener->rn, tcp_port) : 0;
	int err = 0;

	if (port != listener->port) {
		rdg_listener_close(listener);
		if (port)
			err = rdg_port_open(listener, true, port);
		if (port && !err)
			err = rdg_port_open(listener, false, port);
		listener->port = port;
	}
	if (err) {
		if (err != listener->err)
			pr_warn_ratelimited("rdg: cannot listen on TCP port %d: %pe\n", port,
					    ERR_PTR(err));
		rdg_listener_close(listener);
		queue_delayed_work(rdg_push_wq, &listener->work, RDG_LISTEN_RETRY);
	}
	listener->err = err;
}

static void rdg_listener_run(struct rdg_tcp_listener *listener)
{
	int i;

	mutex_lock(&listener->lock);
	if (!listener->stopping)
		rdg_listener_configure(listener);
	for (i = 0; i < ARRAY_SIZE(listener->ports); i++)
		if (listener->ports[i].ts.sock && atomic_xchg(&listener->ports[i].woken, 0))
			rdg_port_accept(&listener->ports[i]);
	rdg_handshakes_run(listener);
	mutex_unlock(&listener->lock);
}

static void rdg_listener_work(struct work_struct *work)
{
	rdg_listener_run(container_of(work, struct rdg_tcp_listener, work.work));
}

static void rdg_listener_settings_work(struct work_struct *work)
{
	rdg_listener_run(container_of(work, struct rdg_tcp_listener, settings_work));
}

/*
 * The port is privileged. Whoever opens a namespace's first socket may not be, but a worker is.
 * This has a work item of its own, since a flush can miss one that the sockets keep rescheduling.
 */
int rdg_tcp_relisten(void *data)
{
	struct rdg_tcp_listener *listener = data;
	int err;

	queue_work(rdg_push_wq, &listener->settings_work);
	flush_work(&listener->settings_work);
	mutex_lock(&listener->lock);
	err = listener->err;
	mutex_unlock(&listener->lock);
	return err;
}

/* A port that is taken costs the namespace only its TCP, so that is no error here. */
void *rdg_tcp_listen(struct rdg_net *rn)
{
	struct rdg_tcp_listener *listener = kzalloc(sizeof(*listener), GFP_KERNEL);

	if (!listener)
		return ERR_PTR(-ENOMEM);
	listener->rn = rn;
	INIT_DELAYED_WORK(&listener->work, rdg_listener_work);
	INIT_WORK(&listener->settings_work, rdg_listener_settings_work);
	mutex_init(&listener->lock);
	INIT_LIST_HEAD(&listener->handshakes);
	if (rdg_cfg(rn, tcp))
		rdg_tcp_relisten(listener);
	return listener;
}

void rdg_tcp_unlisten(void *data)
{
	struct rdg_tcp_listener *listener = data;

	mutex_lock(&listener->lock);
	listener->stopping = true;
	rdg_listener_close(listener);
	mutex_unlock(&listener->lock);
	cancel_delayed_work_sync(&listener->work);
	kfree(listener);
}
