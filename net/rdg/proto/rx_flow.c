// SPDX-License-Identifier: GPL-2.0
/*
 * A receiving flow: reassembly, delivery, and the credit that its socket grants.
 *
 * A socket that has room always grants the base window, so a peer never waits
 * for credit that another one holds. Larger windows come out of the room that
 * is not yet promised.
 */

#include "peer.h"

/* Half of it is left at any time, which is what a sender needs to END a flow. */
#define RDG_BASE_WINDOW		(2 * RDG_FLOW_CREDIT)
/* Groups have credit of their own, so this need only keep the link busy. */
#define RDG_SERVICE_WINDOW	SZ_256K
/* What one flow can add to a full socket: its window, and a datagram at either end. */
#define RDG_FLOW_OVERRUN	((u64)RDG_BASE_WINDOW + 2 * rdg_cost(RDG_MAX_DATAGRAM))
/* Longer payloads go in single pages, which atomic allocations can count on. */
#define RDG_LINEAR_MAX		SKB_WITH_OVERHEAD(SZ_4K)
/* From here on sharing the receive buffer wastes less than it saves. */
#define RDG_KEEP_MIN(page)	(page_size(page) / 2)

static struct rdg_inflow *rdg_inflow_get(struct rdg_peer *peer, u16 number)
{
	struct rdg_inflow *in = xa_load(&peer->inflows, number);

	if (in)
		return in;
	in = kzalloc(sizeof(*in), GFP_ATOMIC);
	if (!in)
		return NULL;
	if (xa_insert(&peer->inflows, number, in, GFP_ATOMIC)) {
		kfree(in);
		return NULL;
	}

	in->peer = peer;
	in->number = number;
	in->limit = RDG_FLOW_CREDIT;
	INIT_LIST_HEAD(&in->grant_node);
	INIT_LIST_HEAD(&in->stall_node);
	rdg_count(peer->rn, rx_flows);
	return in;
}

/* Like rdg_port_unlock() and its lookups, but with bottom halves off already. */
static void rdg_inflow_lock(struct rdg_port *port)
{
	spin_lock(&port->lock);
	__release(&port->lock);
}

static void rdg_inflow_unlock(struct rdg_port *port)
{
	__acquire(&port->lock);
	spin_unlock(&port->lock);
}

/* Leave the port, which is locked on entry and not on return. */
static void rdg_inflow_detach(struct rdg_inflow *in)
{
	struct rdg_port *port = in->port;

	list_del_init(&in->stall_node);
	port->rx_promised -= in->promised;
	port->nr_inflows--;
	in->promised = 0;
	in->port = NULL;
	rdg_inflow_unlock(port);
	rdg_port_put(port);
}

/* Return: the open port that the flow leads to, locked; or NULL. */
static struct rdg_port *rdg_inflow_lock_port(struct rdg_inflow *in)
{
	struct rdg_port *port = in->port;

	lockdep_assert_held(&in->peer->lock);

	if (port) {
		rdg_inflow_lock(port);
		if (!port->closing)
			return port;
		rdg_inflow_detach(in);
	}

	port = rdg_port_lookup(in->peer->rn, &in->peer->key.local, in->number);
	if (!port)
		return NULL;
	rdg_inflow_lock(port);
	in->port = port;
	port->nr_inflows++;
	if (!port->closing)
		return port;
	rdg_inflow_detach(in);
	return NULL;
}

static bool rdg_port_rx_above(const struct rdg_port *port, u32 level)
{
	/* A cgroup in debt gets no more, unless there is nothing to read. */
	return port->rx_cost && (port->rx_cost >= level || port->sk->sk_forward_alloc < 0);
}

static u64 rdg_inflow_left(const struct rdg_inflow *in)
{
	return in->limit > in->used ? in->limit - in->used : 0;
}

/* Only a peer that keeps starting afresh, each time with new credit, can pass this. */
static u64 rdg_port_raise_ceiling(struct rdg_port *port)
{
	unsigned int flows = port->nr_inflows + port->nr_feeds;
	u64 buffer = READ_ONCE(port->sk->sk_rcvbuf);

	/* One flow may sit on credit for the whole buffer while the others fill it. */
	if (flows > 1)
		buffer *= 2;
	port->rx_ceiling = max(port->rx_ceiling, buffer + flows * RDG_FLOW_OVERRUN);
	return port->rx_ceiling;
}

static u32 rdg_inflow_window(struct rdg_inflow *in, struct rdg_port *port)
{
	u32 rcvbuf = READ_ONCE(port->sk->sk_rcvbuf);
	s64 room;

	lockdep_assert_held(&port->lock);

	rdg_port_raise_ceiling(port);
	if (rdg_port_rx_above(port, rcvbuf)) {
		if (rdg_inflow_left(in) < RDG_FLOW_CREDIT && list_empty(&in->stall_node)) {
			list_add_tail(&in->stall_node, &port->stalled);
			rdg_count(port->rn, rx_flow_stalls);
		}
		return 0;
	}

	list_del_init(&in->stall_node);
	room = rcvbuf - port->rx_cost - (port->rx_promised - in->promised);
	return max_t(s64, RDG_BASE_WINDOW, min_t(s64, room, rcvbuf / port->nr_inflows));
}

static bool rdg_inflow_is_service(const struct rdg_inflow *in)
{
	return in->number == RDG_ECHO_PORT && in->sport == RDG_ECHO_PORT;
}

/* Top the credit up if that is due, and unlock what rdg_inflow_lock_port() gave. */
static void rdg_inflow_grant_unlock(struct rdg_inflow *in, struct rdg_port *port)
{
	/* With no socket the datagrams must still come, to be refused. */
	u32 window = port ? rdg_inflow_window(in, port) :
		     rdg_inflow_is_service(in) ? RDG_SERVICE_WINDOW : RDG_BASE_WINDOW;
	/* A frame that leaves for an ack anyway takes the grant along for nothing. */
	u32 low = in->peer->ch.ack_due ? window - window / 8 : window / 2;

	if (rdg_inflow_left(in) < low) {
		in->limit = in->used + window;
		if (list_empty(&in->grant_node))
			list_add_tail(&in->grant_node, &in->peer->grants);
	}
	if (port) {
		port->rx_promised += rdg_inflow_left(in) - in->promised;
		in->promised = rdg_inflow_left(in);
		rdg_inflow_unlock(port);
	}
}

static bool rdg_port_drained(const struct rdg_port *port)
{
	return port->closing || !rdg_port_rx_above(port, READ_ONCE(port->sk->sk_rcvbuf) / 2);
}

/* The socket has read a datagram, or closed: let its senders go on. */
void rdg_inflows_unstall(struct rdg_port *port)
{
	struct rdg_inflow *in;
	struct rdg_peer *peer;
	u16 number;

	for (;;) {
		spin_lock_bh(&port->lock);
		if (port->feeds_stalled && rdg_port_drained(port)) {
			port->feeds_stalled = false;
			rdg_groups_resume(port);
		}
		in = list_first_entry_or_null(&port->stalled, struct rdg_inflow, stall_node);
		if (!in || !rdg_port_drained(port)) {
			spin_unlock_bh(&port->lock);
			return;
		}
		list_del_init(&in->stall_node);
		peer = in->peer;
		number = in->number;
		refcount_inc(&peer->ref);
		spin_unlock_bh(&port->lock);

		spin_lock_bh(&peer->lock);
		in = xa_load(&peer->inflows, number);
		if (in) {
			rdg_inflow_grant_unlock(in, rdg_inflow_lock_port(in));
			rdg_peer_transmit(peer);
		}
		spin_unlock_bh(&peer->lock);
		rdg_peer_put(peer);
	}
}

static struct sk_buff *rdg_payload_skb(const struct rdg_record *rec, struct rdg_arrival *arrival)
{
	u32 head = rec->flags & RDG_DATA_DEST ? sizeof(rec->cookie) : 0;
	const gfp_t gfp = GFP_ATOMIC | __GFP_NOWARN;
	bool linear = head + rec->len <= RDG_LINEAR_MAX;
	struct page *page = arrival->page;
	bool keep = arrival->may_keep && rec->len >= RDG_KEEP_MIN(page);
	struct sk_buff *skb;
	int err;

	if (linear || keep)
		skb = alloc_skb(head + (linear ? rec->len : 0), gfp);
	else
		skb = alloc_skb_with_frags(head, rec->len, 0, &err, gfp);
	if (!skb)
		return NULL;
	skb_reserve(skb, head);
	if (head)
		*rdg_skb_cookie(skb) = rec->cookie;

	if (linear) {
		skb_put_data(skb, rec->payload, rec->len);
	} else if (keep) {
		get_page(page);
		skb_add_rx_frag(skb, 0, page, rec->payload - (u8 *)page_address(page), rec->len,
				page_size(page));
		arrival->kept = true;
	} else {
		skb->len = rec->len;
		skb->data_len = rec->len;
		skb_store_bits(skb, 0, rec->payload, rec->len);
	}
	return skb;
}

void rdg_chain_add(struct rdg_chain *chain, struct sk_buff *skb)
{
	struct sk_buff *head = chain->head;

	if (!head) {
		chain->head = skb;
	} else {
		if (chain->tail == head)
			skb_shinfo(head)->frag_list = skb;
		else
			chain->tail->next = skb;
		head->len += skb->len;
		head->data_len += skb->len;
		head->truesize += skb->truesize;
	}
	chain->tail = skb;
}

/*
 * What was granted is kept whatever the cgroup says. A refused charge stays as a
 * debt in sk_forward_alloc, which sk_mem_uncharge() or the next charge pays off.
 */
static void rdg_port_enqueue(struct rdg_port *port, struct sk_buff *skb)
{
	struct sock *sk = port->sk;

	port->rx_cost += rdg_cost(skb->len);
	sk_mem_charge(sk, skb->truesize);
	if (sk->sk_forward_alloc < 0 && !__sk_mem_schedule(sk, -sk->sk_forward_alloc, SK_MEM_RECV))
		rdg_count(port->rn, charge_failed);
	rdg_sock_enqueue(sk, skb);
}

/* Return: whether the socket took @skb, for which a group had given credit. */
bool rdg_port_deliver(struct rdg_port *port, struct sk_buff *skb)
{
	const struct rdg_skb_cb *cb = rdg_skb_cb(skb);
	bool taken;

	spin_lock_bh(&port->lock);
	taken = !port->closing && rdg_sock_accepts(port->sk, &cb->from, cb->port);
	if (taken) {
		rdg_port_raise_ceiling(port);
		rdg_port_enqueue(port, skb);
	}
	spin_unlock_bh(&port->lock);
	return taken;
}

/* May a group give credit? If not, rdg_groups_resume() will say when. */
bool rdg_port_has_room(struct rdg_port *port)
{
	bool full;

	spin_lock_bh(&port->lock);
	full = port->closing || rdg_port_rx_above(port, READ_ONCE(port->sk->sk_rcvbuf));
	port->feeds_stalled |= full;
	spin_unlock_bh(&port->lock);
	return !full;
}

/* Return: 0 if the socket took in->parts.head, or why not. */
static int rdg_inflow_deliver(struct rdg_inflow *in)
{
	struct rdg_port *port = rdg_inflow_lock_port(in);
	struct rdg_peer *peer = in->peer;
	struct sk_buff *skb = in->parts.head;
	int cause = RDG_REFUSE_NO_PORT;

	if (in->flags & RDG_DATA_SILENT) {
		cause = 0;
	} else if (skb && rdg_inflow_is_service(in)) {
		cause = rdg_service_input(peer, skb);
		in->parts.head = NULL;
	} else if (skb && in->number == RDG_ECHO_PORT) {
		cause = rdg_echo(peer, skb, in->sport);
	} else if (skb && port &&
		   port->rx_cost + rdg_cost(skb->len) > rdg_port_raise_ceiling(port)) {
		cause = RDG_REFUSE_OVERRUN;
	} else if (skb && port && rdg_sock_accepts(port->sk, &peer->key.remote, in->sport)) {
		*rdg_skb_cb(skb) = (struct rdg_skb_cb) {
			.from	= peer->key.remote,
			.port	= in->sport,
			.to	= peer->key.local.ip,
			.node	= peer->node,
			.has_cookie = in->flags & RDG_DATA_DEST,
		};
		rdg_port_enqueue(port, skb);
		in->parts.head = NULL;
		cause = 0;
	}
	rdg_inflow_grant_unlock(in, port);
	return cause;
}

static int rdg_inflow_finish(struct rdg_inflow *in)
{
	struct rdg_peer *peer = in->peer;
	int cause;

	if (in->flags & RDG_DATA_USED)
		rdg_region_used(peer, in->cookie);
	cause = rdg_inflow_deliver(in);
	if (cause) {
		int err = rdg_peer_refuse(peer, cause);

		if (err)
			return err;
	} else {
		peer->stats.rx_datagrams++;
		peer->stats.rx_bytes += in->total;
		rdg_count(peer->rn, rx_datagrams);
		rdg_count_add(peer->rn, rx_bytes, in->total);
	}

	consume_skb(in->parts.head);
	in->parts.head = NULL;
	in->partial = false;
	peer->rx_next++;
	peer->last_used = jiffies;
	return 0;
}

/* Return: whether the payload is worth keeping, or a negative error. */
static int rdg_inflow_begin(struct rdg_inflow *in, const struct rdg_record *rec)
{
	struct rdg_port *port;

	if (in->partial || !rdg_inflow_left(in))
		return -EPROTO;

	in->partial = true;
	in->used += rdg_cost(rec->total);
	in->total = rec->total;
	in->missing = rec->total;
	in->sport = rec->sport;
	in->flags = rec->flags;
	in->cookie = rec->cookie;
	if (rec->type == RDG_REC_DATA)
		return !(rec->flags & RDG_DATA_SILENT);

	/* Grant now, so that the next datagram can follow this one at once. */
	port = rdg_inflow_lock_port(in);
	rdg_inflow_grant_unlock(in, port);
	return port || in->number == RDG_ECHO_PORT;
}

/* An error ends the link, and that discards whatever was begun here. */
int rdg_inflow_data(struct rdg_peer *peer, const struct rdg_record *rec,
		    struct rdg_arrival *arrival)
{
	bool first = rec->type == RDG_REC_DATA || rec->type == RDG_REC_FIRST;
	bool last = rec->type == RDG_REC_DATA || rec->type == RDG_REC_LAST;
	struct rdg_inflow *in = rdg_inflow_get(peer, rec->dport);
	int keep;

	if (!in)
		return -ENOMEM;

	keep = first ? rdg_inflow_begin(in, rec) : !!in->parts.head;
	if (keep < 0)
		return keep;
	if (!in->partial || (last ? rec->len != in->missing : rec->len >= in->missing))
		return -EPROTO;
	if (keep) {
		struct sk_buff *skb = rdg_payload_skb(rec, arrival);

		if (!skb)
			return -ENOMEM;
		rdg_chain_add(&in->parts, skb);
	}
	in->missing -= rec->len;
	return last ? rdg_inflow_finish(in) : 0;
}

static void rdg_inflow_discard(struct rdg_inflow *in)
{
	if (!in->partial)
		return;
	consume_skb(in->parts.head);
	in->parts.head = NULL;
	in->partial = false;
	in->used -= rdg_cost(in->total);
}

int rdg_inflow_abort(struct rdg_peer *peer, u16 port)
{
	struct rdg_inflow *in = xa_load(&peer->inflows, port);

	if (!in || !in->partial)
		return -EPROTO;
	rdg_inflow_discard(in);
	return 0;
}

static void rdg_inflow_free(struct rdg_inflow *in)
{
	if (in->port) {
		rdg_inflow_lock(in->port);
		rdg_inflow_detach(in);
	}
	list_del(&in->grant_node);
	xa_erase(&in->peer->inflows, in->number);
	rdg_uncount(in->peer->rn, rx_flows);
	kfree(in);
}

int rdg_inflow_end(struct rdg_peer *peer, u16 port)
{
	struct rdg_inflow *in = xa_load(&peer->inflows, port);

	/* All that the flow carried may have been lost with a link, and withdrawn. */
	if (in) {
		if (in->partial || rdg_inflow_left(in) < RDG_FLOW_CREDIT)
			return -EPROTO;
		rdg_inflow_free(in);
	}
	peer->rx_next++;
	return 0;
}

/* Grants have no numbers, so the next link states every one again. */
void rdg_inflows_link_down(struct rdg_peer *peer)
{
	struct rdg_inflow *in;
	unsigned long port;

	xa_for_each(&peer->inflows, port, in) {
		rdg_inflow_discard(in);
		list_move_tail(&in->grant_node, &peer->grants);
	}
}

void rdg_inflows_forget(struct rdg_peer *peer)
{
	struct rdg_inflow *in;
	unsigned long port;

	xa_for_each(&peer->inflows, port, in)
		rdg_inflow_free(in);
}
