// SPDX-License-Identifier: GPL-2.0
/*
 * A receiving flow: reassembly, delivery, and the credit that its socket grants.
 *
 * A socket that has room always grants the base window, so a peer never waits
 * for credit that another one holds. Larger windows come out of the room that
 * is not yet promised.
 */

#include "handler.h"

/* Half of it is left at any time, which is what a sender needs to END a flow. */
#define RDG_BASE_WINDOW		(2 * RDG_FLOW_CREDIT)
/* Groups have credit of their own, so this need only keep the link busy. */
#define RDG_PORT0_WINDOW	SZ_256K
/* What one flow can add to a full socket: its window, and a datagram at either end. */
#define RDG_FLOW_OVERRUN	((u64)RDG_BASE_WINDOW + 2 * rdg_cost(RDG_MAX_DATAGRAM))
/* Longer payloads go in single pages, which atomic allocations can count on. */
#define RDG_LINEAR_MAX		SKB_WITH_OVERHEAD(SZ_4K)
#define RDG_RX_GFP		(GFP_ATOMIC | __GFP_NOWARN)

static struct rdg_rx_flow *rdg_rx_flow_get(struct rdg_peer *peer, u16 port)
{
	struct rdg_rx_flow *flow = xa_load(&peer->rx.flows, port);

	if (flow)
		return flow;
	flow = kzalloc(sizeof(*flow), GFP_ATOMIC);
	if (!flow)
		return NULL;
	if (xa_insert(&peer->rx.flows, port, flow, GFP_ATOMIC)) {
		kfree(flow);
		return NULL;
	}

	flow->peer = peer;
	flow->port = port;
	flow->limit = RDG_FLOW_CREDIT;
	INIT_LIST_HEAD(&flow->grant_node);
	INIT_LIST_HEAD(&flow->stall_node);
	rdg_count(peer->rn, rx_flows);
	return flow;
}

/* Like rdg_endpoint_unlock() and its lookups, but with bottom halves off already. */
static void rdg_rx_flow_lock(struct rdg_endpoint *ep)
{
	spin_lock(&ep->lock);
	__release(&ep->lock);
}

static void rdg_rx_flow_unlock(struct rdg_endpoint *ep)
{
	__acquire(&ep->lock);
	spin_unlock(&ep->lock);
}

/* Leave the port, which is locked on entry and not on return. */
static void rdg_rx_flow_detach(struct rdg_rx_flow *flow)
{
	struct rdg_endpoint *ep = flow->ep;

	list_del_init(&flow->stall_node);
	ep->rx_promised -= flow->promised;
	ep->nr_flows--;
	flow->promised = 0;
	flow->ep = NULL;
	rdg_rx_flow_unlock(ep);
	rdg_endpoint_put(ep);
}

/* Return: the open port that the flow leads to, locked; or NULL. */
static struct rdg_endpoint *rdg_rx_flow_lock_endpoint(struct rdg_rx_flow *flow)
{
	struct rdg_endpoint *ep = flow->ep;

	lockdep_assert_held(&flow->peer->lock);

	if (ep) {
		rdg_rx_flow_lock(ep);
		if (!ep->closing)
			return ep;
		rdg_rx_flow_detach(flow);
	}

	ep = rdg_endpoint_lookup(flow->peer->rn, &flow->peer->key.local, flow->port);
	if (!ep)
		return NULL;
	rdg_rx_flow_lock(ep);
	flow->ep = ep;
	ep->nr_flows++;
	if (!ep->closing)
		return ep;
	rdg_rx_flow_detach(flow);
	return NULL;
}

static bool rdg_endpoint_rx_above(const struct rdg_endpoint *ep, u32 level)
{
	/* A cgroup in debt gets no more, unless there is nothing to read. */
	return ep->rx_cost && (ep->rx_cost >= level || ep->sk->sk_forward_alloc < 0);
}

static u64 rdg_rx_flow_left(const struct rdg_rx_flow *flow)
{
	return flow->limit > flow->used ? flow->limit - flow->used : 0;
}

/* Only a peer that keeps starting afresh, each time with new credit, can pass this. */
static u64 rdg_endpoint_raise_ceiling(struct rdg_endpoint *ep)
{
	unsigned int flows = ep->nr_flows + ep->nr_rx_streams;
	u64 buffer = READ_ONCE(ep->sk->sk_rcvbuf);

	/* One flow may sit on credit for the whole buffer while the others fill it. */
	if (flows > 1)
		buffer *= 2;
	ep->rx_ceiling = max(ep->rx_ceiling, buffer + flows * RDG_FLOW_OVERRUN);
	return ep->rx_ceiling;
}

static u32 rdg_rx_flow_window(struct rdg_rx_flow *flow, struct rdg_endpoint *ep)
{
	u32 rcvbuf = READ_ONCE(ep->sk->sk_rcvbuf);
	s64 room;

	lockdep_assert_held(&ep->lock);

	rdg_endpoint_raise_ceiling(ep);
	if (rdg_endpoint_rx_above(ep, rcvbuf)) {
		if (rdg_rx_flow_left(flow) < RDG_FLOW_CREDIT && list_empty(&flow->stall_node)) {
			list_add_tail(&flow->stall_node, &ep->stalled);
			rdg_count(ep->rn, rx_flow_stalls);
		}
		return 0;
	}

	list_del_init(&flow->stall_node);
	room = rcvbuf - ep->rx_cost - (ep->rx_promised - flow->promised);
	return max_t(s64, RDG_BASE_WINDOW, min_t(s64, room, rcvbuf / ep->nr_flows));
}

static bool rdg_rx_flow_is_service(const struct rdg_rx_flow *flow)
{
	return flow->port == RDG_ECHO_PORT && flow->sport == RDG_ECHO_PORT;
}

/* Top the credit up if that is due, and unlock what rdg_rx_flow_lock_endpoint() gave. */
static void rdg_rx_flow_grant_unlock(struct rdg_rx_flow *flow, struct rdg_endpoint *ep)
{
	/* With no socket the datagrams must still come, to be refused. */
	u32 window = ep ? rdg_rx_flow_window(flow, ep) :
		     rdg_rx_flow_is_service(flow) ? RDG_PORT0_WINDOW : RDG_BASE_WINDOW;
	/* A frame that leaves for an ack anyway takes the grant along for nothing. */
	u32 low = flow->peer->ls.ack_due ? window - window / 8 : window / 2;

	if (rdg_rx_flow_left(flow) < low) {
		flow->limit = flow->used + window;
		if (list_empty(&flow->grant_node))
			list_add_tail(&flow->grant_node, &flow->peer->rx.grants);
	}
	if (ep) {
		ep->rx_promised += rdg_rx_flow_left(flow) - flow->promised;
		flow->promised = rdg_rx_flow_left(flow);
		rdg_rx_flow_unlock(ep);
	}
}

static bool rdg_endpoint_drained(const struct rdg_endpoint *ep)
{
	return ep->closing || !rdg_endpoint_rx_above(ep, READ_ONCE(ep->sk->sk_rcvbuf) / 2);
}

/* The socket has read a datagram, or closed: let its senders go on. */
void rdg_rx_flows_unstall(struct rdg_endpoint *ep)
{
	struct rdg_rx_flow *flow;
	struct rdg_peer *peer;
	u16 port;

	for (;;) {
		spin_lock_bh(&ep->lock);
		if (ep->feeds_stalled && rdg_endpoint_drained(ep)) {
			ep->feeds_stalled = false;
			rdg_groups_resume(ep);
		}
		flow = list_first_entry_or_null(&ep->stalled, struct rdg_rx_flow, stall_node);
		if (!flow || !rdg_endpoint_drained(ep)) {
			spin_unlock_bh(&ep->lock);
			return;
		}
		list_del_init(&flow->stall_node);
		peer = flow->peer;
		port = flow->port;
		refcount_inc(&peer->ref);
		spin_unlock_bh(&ep->lock);

		spin_lock_bh(&peer->lock);
		flow = xa_load(&peer->rx.flows, port);
		if (flow) {
			rdg_rx_flow_grant_unlock(flow, rdg_rx_flow_lock_endpoint(flow));
			rdg_peer_transmit(peer);
		}
		spin_unlock_bh(&peer->lock);
		rdg_peer_put(peer);
	}
}

/* Share the page that the payload came in, where that saves more than it wastes. */
static bool rdg_payload_may_stay(const struct rdg_rx_frame *rx, const void *data, u32 len)
{
	return data && rx->may_keep && len >= page_size(virt_to_head_page(data)) / 2;
}

static struct sk_buff *rdg_payload_share(struct rdg_rx_frame *rx, void *data, u32 len, u32 headroom)
{
	struct sk_buff *skb = alloc_skb(headroom, RDG_RX_GFP);
	struct page *page = virt_to_head_page(data);

	if (!skb)
		return NULL;
	skb_reserve(skb, headroom);
	get_page(page);
	skb_add_rx_frag(skb, 0, page, data - page_address(page), len, page_size(page));
	rx->kept = true;
	return skb;
}

static struct sk_buff *rdg_payload_alloc(u32 len, u32 headroom)
{
	bool linear = headroom + len <= RDG_LINEAR_MAX;
	struct sk_buff *skb;
	int err;

	if (linear)
		skb = alloc_skb(headroom + len, RDG_RX_GFP);
	else
		skb = alloc_skb_with_frags(headroom, len, 0, &err, RDG_RX_GFP);
	if (!skb)
		return NULL;
	skb_reserve(skb, headroom);
	if (linear) {
		__skb_put(skb, len);
	} else {
		skb->len = len;
		skb->data_len = len;
	}
	return skb;
}

static struct sk_buff *rdg_payload_copy(const struct rdg_rx_frame *rx, const void *data, u32 len,
					u32 headroom)
{
	struct sk_buff *skb = rdg_payload_alloc(len, headroom);
	struct iov_iter iter;

	if (!skb || !len)
		return skb;
	if (likely(data)) {
		skb_store_bits(skb, 0, data, len);
	} else {
		iter = rx->iter;
		WARN_ON_ONCE(skb_copy_datagram_from_iter(skb, 0, &iter, len));
	}
	return skb;
}

/* Make an skb of the record's payload, which @rx has reached. A cookie goes in its headroom. */
static struct sk_buff *rdg_payload_skb(const struct rdg_record *rec, struct rdg_rx_frame *rx)
{
	u32 headroom = rec->flags & RDG_DATA_DEST ? sizeof(rec->data.cookie) : 0;
	/* After an empty payload the frame may have no piece left to look at. */
	void *data = rec->len ? rdg_rx_frame_contiguous(rx, rec->len) : NULL;
	struct sk_buff *skb;

	if (headroom + rec->len > RDG_LINEAR_MAX && rdg_payload_may_stay(rx, data, rec->len))
		skb = rdg_payload_share(rx, data, rec->len, headroom);
	else
		skb = rdg_payload_copy(rx, data, rec->len, headroom);
	if (skb && headroom)
		*rdg_skb_cookie(skb) = rec->data.cookie;
	return skb;
}

void rdg_skb_chain_add(struct rdg_skb_chain *chain, struct sk_buff *skb)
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
static void rdg_endpoint_enqueue(struct rdg_endpoint *ep, struct sk_buff *skb)
{
	struct sock *sk = ep->sk;

	ep->rx_cost += rdg_cost(skb->len);
	sk_mem_charge(sk, skb->truesize);
	if (sk->sk_forward_alloc < 0 && !__sk_mem_schedule(sk, -sk->sk_forward_alloc, SK_MEM_RECV))
		rdg_count(ep->rn, charge_failed);
	rdg_sock_enqueue(sk, skb);
}

/* Return: whether the socket took @skb, for which a group had given credit. */
bool rdg_endpoint_deliver(struct rdg_endpoint *ep, struct sk_buff *skb)
{
	const struct rdg_skb_cb *cb = rdg_skb_cb(skb);
	bool taken;

	spin_lock_bh(&ep->lock);
	taken = !ep->closing && rdg_sock_accepts(ep->sk, &cb->from, cb->port);
	if (taken) {
		rdg_endpoint_raise_ceiling(ep);
		rdg_endpoint_enqueue(ep, skb);
	}
	spin_unlock_bh(&ep->lock);
	return taken;
}

/* May a group give credit? If not, rdg_groups_resume() will say when. */
bool rdg_endpoint_has_room(struct rdg_endpoint *ep)
{
	bool full;

	spin_lock_bh(&ep->lock);
	full = ep->closing || rdg_endpoint_rx_above(ep, READ_ONCE(ep->sk->sk_rcvbuf));
	ep->feeds_stalled |= full;
	spin_unlock_bh(&ep->lock);
	return !full;
}

/* Return: 0 if the socket took in->parts.head, or why not. */
static int rdg_rx_flow_deliver(struct rdg_rx_flow *flow)
{
	struct rdg_endpoint *ep = rdg_rx_flow_lock_endpoint(flow);
	struct rdg_peer *peer = flow->peer;
	struct sk_buff *skb = flow->parts.head;
	int cause = RDG_REFUSE_NO_PORT;

	if (flow->flags & RDG_DATA_SILENT) {
		cause = 0;
	} else if (skb && rdg_rx_flow_is_service(flow)) {
		cause = rdg_port0_receive(peer, skb);
		flow->parts.head = NULL;
	} else if (skb && flow->port == RDG_ECHO_PORT) {
		cause = rdg_echo(peer, skb, flow->sport);
	} else if (skb && ep &&
		   ep->rx_cost + rdg_cost(skb->len) > rdg_endpoint_raise_ceiling(ep)) {
		cause = RDG_REFUSE_OVERRUN;
	} else if (skb && ep && rdg_sock_accepts(ep->sk, &peer->key.remote, flow->sport)) {
		*rdg_skb_cb(skb) = (struct rdg_skb_cb) {
			.from	= peer->key.remote,
			.port	= flow->sport,
			.to	= peer->key.local.ip,
			.node	= peer->node,
			.has_cookie = flow->flags & RDG_DATA_DEST,
		};
		rdg_endpoint_enqueue(ep, skb);
		flow->parts.head = NULL;
		cause = 0;
	}
	rdg_rx_flow_grant_unlock(flow, ep);
	return cause;
}

static int rdg_rx_flow_finish(struct rdg_rx_flow *flow)
{
	struct rdg_peer *peer = flow->peer;
	int cause;

	if (flow->flags & RDG_DATA_USED)
		rdg_handlers_cookie_used(peer, flow->cookie);
	cause = rdg_rx_flow_deliver(flow);
	if (cause) {
		int err = rdg_peer_refuse(peer, cause);

		if (err)
			return err;
	} else {
		peer->stats.rx_datagrams++;
		peer->stats.rx_bytes += flow->total;
		rdg_count(peer->rn, rx_datagrams);
		rdg_count_add(peer->rn, rx_bytes, flow->total);
	}

	consume_skb(flow->parts.head);
	flow->parts.head = NULL;
	flow->partial = false;
	peer->rx.next++;
	peer->last_used = jiffies;
	return 0;
}

/* Return: whether the payload is worth keeping, or a negative error. */
static int rdg_rx_flow_begin(struct rdg_rx_flow *flow, const struct rdg_record *rec)
{
	struct rdg_endpoint *ep;

	if (flow->partial)
		return rdg_protocol_error(&flow->peer->key, RDG_ERR_DATAGRAM_UNFINISHED);
	if (!rdg_rx_flow_left(flow))
		return rdg_protocol_error(&flow->peer->key, RDG_ERR_DATAGRAM_WITHOUT_CREDIT);

	flow->partial = true;
	flow->used += rdg_cost(rec->data.total);
	flow->total = rec->data.total;
	flow->missing = rec->data.total;
	flow->sport = rec->sport;
	flow->flags = rec->flags;
	flow->cookie = rec->data.cookie;
	if (rec->type == RDG_REC_DATA)
		return !(rec->flags & RDG_DATA_SILENT);

	/* Grant now, so that the next datagram can follow this one at once. */
	ep = rdg_rx_flow_lock_endpoint(flow);
	rdg_rx_flow_grant_unlock(flow, ep);
	return ep || flow->port == RDG_ECHO_PORT;
}

/* An error ends the link, and that discards whatever was begun here. */
int rdg_rx_flow_data(struct rdg_peer *peer, const struct rdg_record *rec,
		    struct rdg_rx_frame *rx)
{
	bool first = rec->type == RDG_REC_DATA || rec->type == RDG_REC_FIRST;
	bool last = rec->type == RDG_REC_DATA || rec->type == RDG_REC_LAST;
	struct rdg_rx_flow *flow = rdg_rx_flow_get(peer, rec->dport);
	int keep;

	if (!flow)
		return -ENOMEM;

	keep = first ? rdg_rx_flow_begin(flow, rec) : !!flow->parts.head;
	if (keep < 0)
		return keep;
	if (!flow->partial)
		return rdg_protocol_error(&peer->key, RDG_ERR_DATAGRAM_NOT_BEGUN);
	if (last ? rec->len != flow->missing : rec->len >= flow->missing)
		return rdg_protocol_error(&peer->key, RDG_ERR_FRAGMENT_MISSES_TOTAL);
	if (keep) {
		struct sk_buff *skb = rdg_payload_skb(rec, rx);

		if (!skb)
			return -ENOMEM;
		rdg_skb_chain_add(&flow->parts, skb);
	}
	flow->missing -= rec->len;
	return last ? rdg_rx_flow_finish(flow) : 0;
}

static void rdg_rx_flow_discard(struct rdg_rx_flow *flow)
{
	if (!flow->partial)
		return;
	consume_skb(flow->parts.head);
	flow->parts.head = NULL;
	flow->partial = false;
	flow->used -= rdg_cost(flow->total);
}

int rdg_rx_flow_abort(struct rdg_peer *peer, u16 port)
{
	struct rdg_rx_flow *flow = xa_load(&peer->rx.flows, port);

	if (!flow || !flow->partial)
		return rdg_protocol_error(&peer->key, RDG_ERR_DATAGRAM_NOT_BEGUN);
	rdg_rx_flow_discard(flow);
	return 0;
}

static void rdg_rx_flow_free(struct rdg_rx_flow *flow)
{
	if (flow->ep) {
		rdg_rx_flow_lock(flow->ep);
		rdg_rx_flow_detach(flow);
	}
	list_del(&flow->grant_node);
	xa_erase(&flow->peer->rx.flows, flow->port);
	rdg_uncount(flow->peer->rn, rx_flows);
	kfree(flow);
}

int rdg_rx_flow_end(struct rdg_peer *peer, u16 port)
{
	struct rdg_rx_flow *flow = xa_load(&peer->rx.flows, port);

	/* All that the flow carried may have been lost with a link, and withdrawn. */
	if (flow) {
		if (flow->partial)
			return rdg_protocol_error(&peer->key, RDG_ERR_DATAGRAM_UNFINISHED);
		if (rdg_rx_flow_left(flow) < RDG_FLOW_CREDIT)
			return rdg_protocol_error(&peer->key, RDG_ERR_END_WITHOUT_CREDIT);
		rdg_rx_flow_free(flow);
	}
	peer->rx.next++;
	return 0;
}

/* Grants have no numbers, so the next link states every one again. */
void rdg_rx_flows_link_down(struct rdg_peer *peer)
{
	struct rdg_rx_flow *flow;
	unsigned long port;

	xa_for_each(&peer->rx.flows, port, flow) {
		rdg_rx_flow_discard(flow);
		list_move_tail(&flow->grant_node, &peer->rx.grants);
	}
}

void rdg_rx_flows_end_epoch(struct rdg_peer *peer)
{
	struct rdg_rx_flow *flow;
	unsigned long port;

	xa_for_each(&peer->rx.flows, port, flow)
		rdg_rx_flow_free(flow);
}
