/* SPDX-License-Identifier: GPL-2.0 */
/* Sending and receiving frames: tx.c and rx.c. A frame here has at most one record. */

hidden byte seq, ack, wish, goal, kind, arg;

#ifdef BREAK_SEND_CLOSING
#define may_send	is_up
#else
#define may_send	(me.state == UP)
#endif

#define data_ready	(may_send && any_mine(QUEUED) && !me.ending)
#define end_ready	(may_send && me.opened && !me.ending && !has_dests)
#define frame_due	((me.state == CONFIRMING && me.probe_due) || \
			 (me.state == LEAVING && me.close_due) || \
			 (is_up && (data_ready || me.probe_due || me.close_due || me.refusals || \
				    me.ack_sent != me.rx_next)))
#define has_credit	(!joined || len(inbox[other]) < 2)

/* The oldest number whose refusal has yet to be framed, or else rx_next. */
inline first_refused(result) {
	result = 0;
	do
	:: result < me.rx_next && !(me.refusals & 1 << result) -> result++
	:: else -> break
	od;
	skip
}

inline transmit(with_end) {
	seq = me.tx_next;
	kind = 0;
	arg = 0;
	wish = 0;
	if
	:: me.state != CONFIRMING && me.refusals ->
		kind = REFUSE;
		first_refused(arg);
		me.refusals = me.refusals & ~(1 << arg)
	:: !me.refusals && data_ready ->
		kind = DATA;
		arg = (mine(0).fate == QUEUED -> 0 : 1);
		mine(arg).fate = NUMBERED;
#ifdef REACH
		mine(arg).sent_over = mine(arg).sent_over | 1 << over_tcp(me.in_use);
#endif
		me.opened = true
	:: !me.refusals && with_end ->
		kind = END;
		me.ending = true
	:: else
	fi;
	if
	:: kind ->
		me.unacked[seq].type = kind;
		me.unacked[seq].value = arg;
		me.tx_next++
	:: else
	fi;
	if
	:: !me.refusals -> wish = me.close_due; me.close_due = 0
	:: else
	fi;
#ifdef BREAK_ACK_REFUSED
	me.ack_sent = me.rx_next;
#else
	first_refused(me.ack_sent);
#endif
	goal = (wish == MOVE -> me.target : 0);
	me.probe_due = false;
	if
	:: joined -> inbox[other] ! seq, me.ack_sent, wish, goal, kind, arg
	:: else
	fi
}

inline rx_record(bound) {
	if
	:: kind == DATA && bound ->
		/* Once, even across restarts, and in order. */
		assert(!theirs(arg).arrived && !theirs(1).arrived);
#ifdef REACH
		/* This fails on purpose, to show that a search gets here. */
		assert(theirs(arg).sent_over != 3 || me.in_use != REACH);
#endif
		theirs(arg).arrived = true
	:: kind == DATA && !bound -> me.refusals = me.refusals | 1 << me.rx_next
	:: kind == REFUSE ->
		rx_ack(arg);
		assert(me.unacked[arg].type == DATA);
		release_first(NOT_DELIVERED)
	:: else
	fi;
	me.inflow = kind == DATA || (me.inflow && kind != END);
	me.rx_next = me.rx_next + (kind != 0)
}

inline receive(bound) {
	inbox[n] ? seq, ack, wish, goal, kind, arg;
	if
	:: me.state == ACCEPTING -> commit(); me.probe_due = true
	:: else -> assert(me.state != CONNECTING)
	fi;
	if
	:: me.state == LEAVING
	:: else ->
		failover_link_up();
		me.target = goal;
		me.watch = me.watch || !is_up;
		me.state = (is_up -> me.state : UP);
		assert(seq == me.rx_next);
		rx_record(bound);
		rx_ack(ack)
	fi;
	closing(wish);
	assert(all(truthful))
}
