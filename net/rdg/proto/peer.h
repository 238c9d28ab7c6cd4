/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The protocol's objects. On the sending side a peer has a flow for each
 * destination port, a flow has a send queue for each socket that sends there, and a
 * send queue has that socket's msgs. On the receiving side it has an rx flow for each
 * port. The peer's lock protects them all, except where a field says otherwise.
 */
#ifndef _RDG_PEER_H
#define _RDG_PEER_H

#include <linux/timer.h>

#include "core/rules.h"
#include "endpoint/kernel.h"

/* So many unanswered attempts may mean that the other node is just slow. */
#define RDG_TIMEOUTS_PER_STEP	12

/* A numbered record, which stays on its peer's list until it is acked. */
struct rdg_numbered {
	struct list_head	node;
	u64			seq;
	u8			type;	/* RDG_REC_DATA, _END or _REFUSE */
};

/* An outgoing datagram. Once it is in a send queue, its peer's lock protects it. */
struct rdg_msg {
	struct rdg_numbered	num;		/* on no list until its last byte is framed */
	struct list_head	node;		/* in sendq->msgs */
	struct rdg_sendq	*sendq;		/* NULL once it is settled */
	struct rdg_tx_flow	*flow;

	/* The sender may set these. They go with the msg, and the first two are kfree()d. */
	struct rdg_notice	*report;	/* the protocol does not look inside it */
	void			*handler_data;	/* nor inside this */
	const struct rdg_handler *handler;
	struct rdg_pin		*pin;		/* memory that it needs until it is settled */
	u64			cookie;		/* it is sent only with @flags */
	unsigned long		stamp;		/* when it was accepted */
	u32			len;
	u16			nr_vecs;
	u8			flags;		/* RDG_DATA_* */
	u8			ack_now:1;	/* somebody waits for its ack */
	u8			held:1;		/* by its handler; it holds up those behind it */
	u8			zerocopy:1;	/* @vecs are the pages of @pin */
	union {
		DECLARE_FLEX_ARRAY(u8, data);	/* if it is small */
		DECLARE_FLEX_ARRAY(struct bio_vec, vecs);
	};
};

/* What one socket has for one destination. It exists while it has msgs. */
struct rdg_sendq {
	struct rdg_endpoint		*ep;		/* referenced */
	struct rdg_tx_flow		*flow;
	struct list_head	peer_node;
	struct list_head	turn;		/* in flow->turns, if @next may go */
	struct list_head	msgs;
	struct rdg_msg		*next;		/* the first without a number */
	u32			cost_since_ack_now;	/* cost since the last msg with ack_now */
	u64			cb[6];		/* zeroed, for the handler of its msgs */
	/* Written under the endpoint's lock too, so either lock may read them. */
	struct rb_node		ep_node;
	struct rdg_dest_account	account;
};

struct rdg_sendq_key {
	struct rdg_peer	*peer;
	u16		port;
};

struct rdg_tx_flow {
	struct rdg_peer		*peer;
	struct list_head	turn;
	struct list_head	*queue;		/* the peer's list that has @turn */
	struct list_head	turns;		/* send queues with something to send */
	u64			unnumbered;	/* cost of the msgs that have no number */
	u64			ready_cost;	/* our part of peer->tx.ready_cost */
	u64			used;		/* cost of the datagrams begun */
	u64			limit;
	struct bvec_iter	rest;		/* of the first send queue's next msg... */
	bool			partial;	/* ...if that is begun */
	bool			abort_due;
	bool			opened;		/* the other end may know of it */
	bool			end_due;
	bool			stalled;	/* it has data and no credit */
	u16			port;
	unsigned int		nr_msgs;	/* withdrawn, unacked ones too */
	unsigned long		last_used;
	struct rdg_numbered	end;
};

struct rdg_rx_flow {
	struct rdg_peer		*peer;
	struct rdg_endpoint		*ep;		/* referenced; NULL if none is bound */
	struct list_head	grant_node;	/* in peer->rx.grants */
	u64			used;
	u64			limit;
	u16			port;
	/* The unfinished datagram. Without @parts it is being discarded. */
	bool			partial;
	u16			sport;
	u8			flags;		/* RDG_DATA_* */
	u64			cookie;
	u32			total;
	u32			missing;
	struct rdg_skb_chain	parts;
	/* Under the endpoint's lock. */
	struct list_head	stall_node;
	u64			promised;
};

struct rdg_refusal {
	struct rdg_numbered	num;	/* in peer->rx.refusals until framed */
	u64			refused;
	u8			cause;
};

enum rdg_handler_id {
	RDG_HANDLER_RMA,
	RDG_HANDLERS
};

enum rdg_reach {
	RDG_REACH_UNKNOWN,
	RDG_REACH_UP,
	RDG_REACH_DOWN,
};

/* The protocol's state for one link. It starts afresh with the next. */
struct rdg_link_state {
	struct rdg_hello	hello;		/* theirs, with the agreed epoch */
	u32			frame_size;	/* of the longest frame that we may send */
	u32			tx_credits;	/* frames that we may still send */
	u32			rx_credits;	/* frames that the other end may still send */
	u32			rx_owed;	/* credits that we have yet to announce */
	u32			inflight_bytes;	/* of frames that the link has not completed */
	u32			inflight_data;	/* how many of those frames hold datagrams */

	u64			ack_sent;
	bool			ack_owed;	/* at @ack_at, unless a frame takes it sooner */
	bool			ack_due;	/* at once */
	unsigned long		ack_at;
	u8			flags_due;	/* RDG_FRAME_*, for the next frame */
	u8			close_due;	/* enum rdg_close, for the next frame */

	bool			batching;	/* more datagrams are likely to follow soon */
	bool			bulk_first;	/* the last frame had no room for a bulk flow */
	bool			mixed;		/* small flows met bulk ones at @mixed_at */
	unsigned long		mixed_at;

	bool			contested;	/* their request came while ours was out */
	bool			suspect;	/* their request came, and no frame since */
	ktime_t			probe_sent;	/* 0 once it is answered */
	unsigned long		started;
	unsigned long		last_heard;
	unsigned long		heartbeat_at;
};

/* The two networks that may carry a peer; see path.c. */
struct rdg_paths {
	enum rdg_path		in_use;		/* by the link, or by the next attempt */
	enum rdg_path		last_up;
	struct rdg_addr		local;		/* the alternate's addresses, or zero */
	struct rdg_addr		remote;
	u64			our_secret;	/* drawn for the epoch's first offer */
	u64			their_secret;
	u32			their_ticket;
	bool			offer_due;
	bool			held;		/* on the alternate, by the administrator */
	unsigned int		faults;		/* since a link was last up */
	enum rdg_reason		cause;		/* of the move that may be under way */
	enum rdg_reason		reason;		/* of the last move */
	u32			moves;
	unsigned long		moved_at;
	struct rdg_link		*probe;		/* tests the preferred path while a link is up */
	unsigned long		probe_at;
	bool			healthy;	/* the preferred path works, since @healthy_at */
	unsigned long		healthy_at;
	unsigned int		failbacks;	/* in a row that did not last */
};

/* What a peer sends. A cost is the sum of rdg_cost() over some datagrams. */
struct rdg_peer_tx {
	u64			next;		/* the number that the next record will take */
	u64			acked;		/* every number below this is settled */
	struct list_head	unacked;	/* the records in between, in order */
	struct xarray		flows;		/* by destination port */
	unsigned int		nr_flows;
	struct list_head	sendqs;		/* of all flows */
	/* The flows that can send now, sorted by the size of their next datagram. */
	struct list_head	small;
	struct list_head	bulk;
	u64			ready_cost;	/* of what those flows have yet to send */
	u64			cost;		/* of every datagram that is not settled */
	u64			unacked_cost;	/* of those that have a number */
	bool			expiring;	/* a datagram may expire at @expire_at */
	unsigned long		expire_at;
};

/* What a peer receives. */
struct rdg_peer_rx {
	u64			next;		/* the number that the next record will have */
	struct xarray		flows;		/* by destination port */
	struct list_head	grants;		/* flows whose GRANT has yet to be sent */
	struct list_head	refusals;	/* that have yet to be sent */
	unsigned int		nr_refusals;	/* those, and the sent ones until their ack */
	struct timer_list	ack_timer;
};

/* A peer's attempts to get a link. */
struct rdg_attempts {
	unsigned long		last_at;
	unsigned long		next_at;	/* none begins before this */
	unsigned int		failures;	/* in a row */
	unsigned int		timeouts;	/* a score; see RDG_TIMEOUTS_PER_STEP */
	unsigned long		setup_time;	/* how long the last link took to come up */
	bool			reconnect;	/* even with nothing to send */
	struct rdg_user		*user;		/* pays for the peer until a remote node answers */
	bool			charged;	/* the present attempt counts against @user */
};

struct rdg_peer_stats {
	u64	tx_datagrams;
	u64	tx_bytes;
	u64	rx_datagrams;
	u64	rx_bytes;
	u64	resent;
	u32	links;
};

struct rdg_peer {
	/* These are set before the peer can be found, or need no lock. */
	struct rdg_peer_key	key;
	struct rdg_net		*rn;
	u32			id;
	struct rhash_head	hash;
	refcount_t		ref;
	atomic_t		links;		/* not yet released, path probes included */
	struct rcu_head		rcu;
	struct delayed_work	work;

	/* Protects the rest, and the peer's flows, send queues and msgs. */
	spinlock_t		lock;
	bool			dead;		/* it has left the table */
	bool			local;		/* the remote address is this node's too */
	enum rdg_peer_state	state;
	enum rdg_reason		reason;		/* why the last link ended */
	u64			node;		/* the other end's id */
	u64			epoch;		/* 0 if there is none */
	struct rdg_link		*link;		/* NULL exactly when the peer is down */
	struct rdg_link_state	ls;
	struct rdg_peer_tx	tx;
	struct rdg_peer_rx	rx;
	struct rdg_attempts	attempts;
	struct rdg_paths	paths;
	u32			echo_cost;	/* the part of tx.cost that is replies */
	void			*handler_state[RDG_HANDLERS];

	bool			armed;		/* @work will run by @wake_at */
	unsigned long		wake_at;
	unsigned long		state_since;
	unsigned long		deadline;	/* of the state, or of a suspect link */
	unsigned long		last_used;

	enum rdg_reach		reach;
	u32			events;		/* RDG_PEER_*, not yet passed on to sockets */
	u64			up_stamp;	/* rdg_peers_link_ups(), when a link last came up */
	u32			rtt_us;
	struct rdg_peer_stats	stats;
};

struct rdg_builder;

extern const struct rdg_link_events rdg_peer_link_events;

static inline bool rdg_msg_is_small(const struct rdg_msg *msg)
{
	return msg->len <= RDG_MSG_SMALL;
}

static inline bool rdg_is_numbered(const struct rdg_numbered *num)
{
	return !list_empty(&num->node);
}

static inline bool rdg_peer_is_up(const struct rdg_peer *peer)
{
	return peer->state == RDG_PEER_UP || peer->state == RDG_PEER_CLOSING;
}

/* The peer's link, if it is up on a device. */
static inline const struct rdg_link *rdg_peer_device_link(const struct rdg_peer *peer)
{
	return rdg_peer_is_up(peer) && peer->link->device ? peer->link : NULL;
}

static inline u32 rdg_peer_reconnects(const struct rdg_peer *peer)
{
	return max(peer->stats.links, 1U) - 1;
}

/* Note that the peer is in use, so that its link is not closed as idle. */
static inline void rdg_peer_touch(struct rdg_peer *peer)
{
	lockdep_assert_held(&peer->lock);
	peer->last_used = jiffies;
}

/*
 * Sparse cannot follow a lock that depends on the result of a lookup. So these two hide
 * the lock from it, and leave the checking to lockdep.
 */
static inline void rdg_peer_lock(struct rdg_peer *peer)
{
	spin_lock_bh(&peer->lock);
	__release(&peer->lock);
}

static inline void rdg_peer_unlock(struct rdg_peer *peer)
{
	__acquire(&peer->lock);
	spin_unlock_bh(&peer->lock);
}

static inline void rdg_endpoint_unlock(struct rdg_endpoint *ep)
{
	__acquire(&ep->lock);
	spin_unlock_bh(&ep->lock);
}

/* Returns the link's peer, locked; or NULL if the peer has closed the link. */
static inline struct rdg_peer *rdg_peer_lock_link(const struct rdg_link *link)
{
	struct rdg_peer *peer = link->peer;

	rdg_peer_lock(peer);
	if (likely(peer->link == link))
		return peer;
	rdg_peer_unlock(peer);
	return NULL;
}

/* msg.c */
struct rdg_msg *rdg_msg_from_skb(const struct sk_buff *skb);
void rdg_msg_drop_pages(struct rdg_msg *msg);
void rdg_msg_unpin(struct rdg_msg *msg);

/* user.c */
struct rdg_user *rdg_user_get(struct rdg_net *rn, kuid_t uid);
void rdg_user_put(struct rdg_net *rn, struct rdg_user *user);
kuid_t rdg_user_uid(const struct rdg_user *user);
bool rdg_user_add_peer(struct rdg_net *rn, struct rdg_user *user);
void rdg_user_del_peer(struct rdg_net *rn, struct rdg_user *user);
bool rdg_user_add_connect(struct rdg_net *rn, struct rdg_user *user, bool retry);
bool rdg_user_del_connect(struct rdg_net *rn, struct rdg_user *user);
bool rdg_user_add_orphan(struct rdg_net *rn, struct rdg_user *user, u64 cost);
void rdg_user_del_orphan(struct rdg_net *rn, struct rdg_user *user, u64 cost);

/* port.c */
int rdg_endpoints_init(struct rdg_net *rn);
void rdg_endpoints_exit(struct rdg_net *rn);
struct rdg_endpoint *rdg_endpoint_lookup(struct rdg_net *rn, const struct rdg_addr *addr, u16 port);
struct rdg_endpoint *rdg_endpoint_lock_next(struct rdg_net *rn, unsigned long *id);
void rdg_endpoint_retire(struct rdg_endpoint *ep);

/* send queue.c */
int rdg_sendq_enqueue(struct rdg_peer *peer, struct rdg_endpoint *ep, const struct rdg_send *send);
void rdg_msg_settle(struct rdg_msg *msg, enum rdg_failure failure, enum rdg_fate fate);
void rdg_msg_destroy(struct rdg_msg *msg);
struct rdg_sendq *rdg_sendq_find(struct rdg_endpoint *ep, const struct rdg_sendq_key *key);
struct rdg_sendq *rdg_sendq_next(struct rdg_endpoint *ep, struct rdg_sendq_key *key);

/* withdraw.c */
void rdg_msg_set_deadline(struct rdg_msg *msg);
bool rdg_msg_withdraw(struct rdg_msg *msg, enum rdg_failure failure);
void rdg_sendqs_fail(struct rdg_peer *peer, enum rdg_failure failure);
void rdg_sendqs_expire(struct rdg_peer *peer);
void rdg_endpoint_fail(struct rdg_endpoint *ep, enum rdg_failure failure);
void rdg_endpoint_request_acks(struct rdg_endpoint *ep);

/* flow.c */
struct rdg_tx_flow *rdg_tx_flow_get(struct rdg_peer *peer, u16 port);
struct rdg_msg *rdg_tx_flow_next_msg(struct rdg_tx_flow *flow);
void rdg_tx_flow_schedule(struct rdg_tx_flow *flow);
void rdg_tx_flow_set_next(struct rdg_sendq *sendq, struct rdg_msg *msg);
void rdg_tx_flow_abandon(struct rdg_tx_flow *flow);
void rdg_tx_flow_grant(struct rdg_peer *peer, u16 port, u64 limit);
void rdg_tx_flow_reset(struct rdg_tx_flow *flow);
void rdg_tx_flows_sweep(struct rdg_peer *peer);
void rdg_tx_flows_link_down(struct rdg_peer *peer);

/* rx flow.c */
int rdg_rx_flow_data(struct rdg_peer *peer, const struct rdg_record *rec,
		    struct rdg_rx_frame *rx);
int rdg_rx_flow_abort(struct rdg_peer *peer, u16 port);
int rdg_rx_flow_end(struct rdg_peer *peer, u16 port);
void rdg_rx_flows_link_down(struct rdg_peer *peer);
void rdg_rx_flows_end_epoch(struct rdg_peer *peer);
void rdg_rx_flows_unstall(struct rdg_endpoint *ep);

/* echo.c */
int rdg_echo(struct rdg_peer *peer, const struct sk_buff *skb, u16 sport);

/* service.c */
int rdg_service_admit(const struct rdg_dest_account *account, const struct rdg_msg *msg);

bool rdg_data_ready(const struct rdg_peer *peer);
void rdg_frame_build(struct rdg_peer *peer, struct rdg_tx_frame *frame);

/* tx.c */
void rdg_peer_transmit(struct rdg_peer *peer);
void rdg_peer_ack_timer(struct timer_list *timer);

/* rx.c */
int rdg_peer_refuse(struct rdg_peer *peer, enum rdg_refusal_cause cause);
void rdg_peer_rewind(struct rdg_peer *peer, u64 next);
void rdg_peer_end_epoch(struct rdg_peer *peer);

/* handshake.c */
void rdg_peer_connect(struct rdg_peer *peer);
void rdg_peer_first_frame(struct rdg_peer *peer);
void rdg_path_probe_send(struct rdg_peer *peer);
bool rdg_wins_race(const struct rdg_peer_key *key);

/* path.c */
bool rdg_path_joins(const struct rdg_peer *peer, const struct rdg_addr *local,
		    const struct rdg_addr *remote);
bool rdg_path_permitted(const struct rdg_peer *peer);
bool rdg_path_usable(const struct rdg_peer *peer);
bool rdg_path_has_spare(const struct rdg_peer *peer);
bool rdg_path_may_return(const struct rdg_peer *peer);
void rdg_path_review(struct rdg_peer *peer);
void rdg_path_put_offer(struct rdg_peer *peer, struct rdg_builder *b);
void rdg_path_rx_offer(struct rdg_peer *peer, const struct rdg_record *rec);
void rdg_path_link_up(struct rdg_peer *peer);
bool rdg_path_link_end(struct rdg_peer *peer, enum rdg_reason reason);
void rdg_path_end_epoch(struct rdg_peer *peer);
void rdg_path_heartbeat(struct rdg_peer *peer);
void rdg_path_probe_done(struct rdg_peer *peer, bool welcome);
int rdg_path_move(struct rdg_peer *peer, enum rdg_path path);

/* state.c */
void rdg_peer_set_state(struct rdg_peer *peer, enum rdg_peer_state state);
void rdg_peer_wake_at(struct rdg_peer *peer, unsigned long when);
void rdg_peer_tick(struct rdg_peer *peer);
void rdg_peer_back_off(struct rdg_peer *peer);
void rdg_peer_link_up(struct rdg_peer *peer);
void rdg_peer_link_end(struct rdg_peer *peer, enum rdg_reason reason);
void rdg_peer_restart_link(struct rdg_peer *peer);
void rdg_peer_rx_close(struct rdg_peer *peer, enum rdg_close close);
void rdg_peer_leave(struct rdg_peer *peer, enum rdg_close close);
void rdg_peer_probe(struct rdg_peer *peer);
bool rdg_peer_enforce_rules(struct rdg_peer *peer);
bool rdg_peer_is_dormant(const struct rdg_peer *peer);

/* peer.c */
int rdg_peers_init(struct rdg_net *rn);
void rdg_peers_exit(struct rdg_net *rn);
struct rdg_peer *rdg_peer_lock_key(struct rdg_net *rn, const struct rdg_peer_key *key);
struct rdg_peer *rdg_peer_lock_next(struct rdg_net *rn, unsigned long *id);
void rdg_peer_unlink(struct rdg_peer *peer);
void rdg_peer_put(struct rdg_peer *peer);
void rdg_on_link_release(struct rdg_link *link);
void rdg_on_link_replied(struct rdg_link *link, const void *data, size_t len);
bool rdg_on_link_request(struct rdg_link *link, struct rdg_net *rn,
		      const struct rdg_peer_key *key, const void *data, size_t len,
		      struct rdg_wire_hello *reply);
void rdg_on_link_receive(struct rdg_link *link, struct rdg_rx_frame *rx);
void rdg_on_link_failed(struct rdg_link *link, enum rdg_reason reason);
void rdg_on_link_sent(struct rdg_link *link, u32 len, bool has_data);
void rdg_on_link_posted(struct rdg_link *link, unsigned int buffers);
struct rdg_peer *rdg_peer_lock_or_create(struct rdg_net *rn, const struct rdg_peer_key *key,
			       struct rdg_user *user);
void rdg_msg_set_held(struct rdg_msg *msg, bool held);

#endif /* _RDG_PEER_H */
