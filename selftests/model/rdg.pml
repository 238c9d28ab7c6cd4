/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Two nodes and the peer between them. Each step is one hold of a peer's lock.
 * The link changes its transport and path after a fault, or by MOVE. That stands
 * for FAILBACK too, which differs only in what prompts it.
 *
 * Every interleaving is checked for this: a datagram arrives at most once and in
 * order; what its sender is told is true; only a restart leaves it in doubt; no
 * node sees a protocol error; and when the protocol has no step left, every
 * datagram is settled. With LIVE, the last check is for livelock instead.
 *
 * Fragments, flow credit, timers, path probes and the TCP stream are not modelled.
 * Both ends have the same candidates, and an epoch stands for its tickets.
 *
 * The Makefile sets these bounds, and each BREAK_* breaks one rule:
 *   SENDS0, SENDS1	datagrams from each node, at most 2
 *   FAILURES		links that break, or attempts that time out too early
 *   RESTARTS		crashes, goodbyes, and peers forgotten
 *   REFUSALS		datagrams that find no socket
 *   WITHDRAWALS	datagrams that time out or are cancelled
 *   CANDIDATES		a bit for each: 0 RDMA, 1 its alternate, 2 TCP, 3 its alternate
 *   MOVES		links that an end closes in order to go to another candidate
 *   DEAD0, DEAD1	candidates on which, from some moment on, no request of that node
 *			arrives. A link on one that is in both sets breaks at that moment
 *   STRAYS		requests that arrive after their attempt has ended, or ANY
 */

#include "state.pml"
#include "failover.pml"
#include "link.pml"
#include "frame.pml"

byte failures = FAILURES;
byte restarts = RESTARTS;
byte refusals = REFUSALS;
byte withdrawals = WITHDRAWALS;
byte moves = MOVES;

#define has_reply	(me.state == CONNECTING && me.hello.node)
#define leads_nowhere	(me.state != DOWN && !joined && !asking[n])
#define turned_away	(me.reason == RACE || me.reason == BUSY)
#define may_fail	(failures && (joined || asking[n] || turned_away))
#define may_move(c)	(moves && is_up && has(CANDIDATES, c) && me.in_use != c)

/* Its sockets are gone, so nobody is told of their datagrams. */
inline boot() {
	me.reason = GOODBYE;
	link_end(GOODBYE);
	mine(0).fate = (settled(mine(0)) -> mine(0).fate : UNKNOWN);
	mine(1).fate = (settled(mine(1)) -> mine(1).fate : UNKNOWN);
	me.flow = false;
	me.node = 0;
	me.stopping = false;
	me.yield = false;
	node_id[n]++
}

inline connect() {
	assert(me.epoch || !on_alternate(me.in_use));
	me.state = CONNECTING;
	asking[n] = gets_through(n)
}

/* What a node must do sooner or later. */
active [2] proctype duties() {
end:	do
	:: d_step { me.state == DOWN && !me.stopping && has_dests -> connect() }
	:: d_step { asking[other] ->
		asking[other] = false;
		set_hello(request, node_id[other], peer[other].epoch, peer[other].rx_next);
		request_on = peer[other].in_use;
		take_request(true) }
	:: d_step { has_reply -> take_reply() }
	:: d_step { frame_due && has_credit -> transmit(false) }
	:: d_step { len(inbox[n]) -> receive(true) }
	:: d_step { leads_nowhere -> why = (turned_away -> me.reason : FAULT); link_end(why) }
	:: d_step { me.stopping && me.state == DOWN -> boot() }
	od
}

inline withdraw() {
	i = (settled(mine(0)) -> 1 : 0);
	mine(i).fate = (mine(i).fate == QUEUED -> NOT_DELIVERED : UNKNOWN)
}

inline drop_stale(k) {
	set_hello(stale[k], 0, 0, 0);
	stale_on[k] = 0
}

inline spend_stray() {
	drop_stale(other);
	strays = (strays == ANY -> ANY : strays - 1);
	if
	:: !strays -> drop_stale(n)
	:: else
	fi
}

inline move(c) {
	moves--;
	me.target = c;
	leave(MOVE)
}

inline lose_epoch() {
	restarts--;
	epoch_lost = true
}

/* What may happen, but must not be needed for progress. */
active [2] proctype chances() {
end:	do
	:: d_step { sender[n].sent < (n -> SENDS1 : SENDS0) && !me.stopping ->
		mine(sender[n].sent).fate = QUEUED; sender[n].sent++; me.flow = true }
	:: d_step { me.state == DOWN && !me.stopping && me.watch -> connect() }
	:: d_step { stale[other].node ->
		set_hello(request, stale[other].node, stale[other].epoch, stale[other].next);
		request_on = stale_on[other];
		spend_stray();
		take_request(false) }
	:: d_step { end_ready && has_credit -> transmit(true) }
	:: d_step { is_up && me.flow && !me.opened && !has_dests -> flow_reset() }
	:: d_step { me.state == UP && !me.close_due && is_empty ->
		me.close_due = ASK; me.state = CLOSING }
	:: d_step { refusals && inbox[n] ? [_, _, _, _, DATA, _] -> refusals--; receive(false) }
	:: d_step { withdrawals && has_dests -> withdrawals--; withdraw() }
	:: d_step { may_fail -> failures--; link_end(FAULT) }
#if has_choice
	:: d_step { may_fail -> failures--; link_end(DISCONNECT) }
	:: d_step { leads_nowhere && me.state != CONNECTING -> link_end(DISCONNECT) }
	:: d_step { !outage && (DEAD0 || DEAD1) -> begin_outage() }
	:: d_step { may_move(0) -> move(0) }
	:: d_step { may_move(1) -> move(1) }
	:: d_step { may_move(2) -> move(2) }
	:: d_step { may_move(3) -> move(3) }
#endif
	:: d_step { restarts -> lose_epoch(); boot() }
	:: d_step { restarts && is_up -> lose_epoch(); me.stopping = true; leave(GOODBYE) }
	:: d_step { restarts && me.state == DOWN && me.epoch && !has_dests ->
		lose_epoch(); end_epoch(); me.node = 0; me.yield = false }
	od
}

#include "progress.pml"
