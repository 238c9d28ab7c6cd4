/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Two nodes and the peer between them. Each step is one hold of a peer's lock.
 *
 * Every interleaving is checked for this: a datagram arrives at most once and in
 * order; what its sender is told is true; only a restart leaves it in doubt; no
 * node sees a protocol error; and when the protocol has no step left, every
 * datagram is settled. Fragments, flow credit and livelock are not modelled.
 *
 * The Makefile sets these bounds, and each BREAK_* breaks one rule:
 *   SENDS0, SENDS1	datagrams from each node, at most 2
 *   FAILURES		links that break, or attempts that time out too early
 *   RESTARTS		crashes, goodbyes, and peers forgotten
 *   REFUSALS		datagrams that find no socket
 *   WITHDRAWALS	datagrams that time out or are cancelled
 */

#include "state.pml"
#include "link.pml"
#include "frame.pml"

byte failures = FAILURES;
byte restarts = RESTARTS;
byte refusals = REFUSALS;
byte withdrawals = WITHDRAWALS;

#define has_reply	(me.state == CONNECTING && me.hello.node)
#define leads_nowhere	(me.state != DOWN && !joined && !asking[n])

/* Its sockets are gone, so nobody is told of their datagrams. */
inline boot() {
	link_end(true);
	mine(0).fate = (settled(mine(0)) -> mine(0).fate : UNKNOWN);
	mine(1).fate = (settled(mine(1)) -> mine(1).fate : UNKNOWN);
	me.flow = false;
	me.node = 0;
	me.stopping = false;
	node_id[n]++
}

inline connect() {
	me.state = CONNECTING;
	asking[n] = true
}

/* What a node must do sooner or later. */
active [2] proctype duties() {
end:	do
	:: d_step { me.state == DOWN && !me.stopping && has_dests -> connect() }
	:: d_step { asking[other] ->
		asking[other] = false;
		set_hello(request, node_id[other], peer[other].epoch, peer[other].rx_next);
		take_request(true) }
	:: d_step { has_reply -> take_reply() }
	:: d_step { frame_due && has_credit -> transmit(false) }
	:: d_step { len(inbox[n]) -> receive(true) }
	:: d_step { leads_nowhere -> link_end(false) }
	:: d_step { me.stopping && me.state == DOWN -> boot() }
	od
}

inline withdraw() {
	i = (settled(mine(0)) -> 1 : 0);
	mine(i).fate = (mine(i).fate == QUEUED -> NOT_DELIVERED : UNKNOWN)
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
		set_hello(stale[other], 0, 0, 0);
		take_request(false) }
	:: d_step { end_ready && has_credit -> transmit(true) }
	:: d_step { is_up && me.flow && !me.opened && !has_dests -> flow_reset() }
	:: d_step { me.state == UP && !me.close_due && is_empty ->
		me.close_due = ASK; me.state = CLOSING }
	:: d_step { refusals && inbox[n] ? [_, _, _, DATA, _] -> refusals--; receive(false) }
	:: d_step { withdrawals && has_dests -> withdrawals--; withdraw() }
	:: d_step { failures && (joined || asking[n]) -> failures--; link_end(false) }
	:: d_step { restarts -> lose_epoch(); boot() }
	:: d_step { restarts && is_up -> lose_epoch(); me.stopping = true; leave(GOODBYE) }
	:: d_step { restarts && me.state == DOWN && me.epoch && !has_dests ->
		lose_epoch(); forget(); me.node = 0; me.watch = false }
	od
}

#define at_rest(k)	((peer[k].state == DOWN || peer[k].state == UP) && \
			 settled(sender[k].datagram[0]) && settled(sender[k].datagram[1]))

/* No deadlock: while anything is unfinished, some node has a duty. */
never {
	do
	:: assert((at_rest(0) && at_rest(1)) || enabled(0) || enabled(1))
	od
}
