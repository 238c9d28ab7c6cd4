/* SPDX-License-Identifier: GPL-2.0 */
/* Getting a link and ending it: handshake.c and state.c. */

#define resumes(h)		(me.epoch && h.epoch == me.epoch)
#define consistent(h)	(!resumes(h) || (h.node == me.node && \
				 h.next >= me.tx_acked && h.next <= me.tx_next))
#define names(k, e)		(peer[k].epoch == e || peer[k].hello.epoch == e || \
				 stale[k].epoch == e)

#ifdef BREAK_MOVE_FORGETS
#define ends_epoch	(why == AGREED || why == GOODBYE || why == MOVE)
#else
#define ends_epoch	(why == AGREED || why == GOODBYE)
#endif

#ifdef BREAK_ALTERNATE_BEGINS
#define path_allows	true
#else
#define path_allows	(!on_alternate(request_on) || resumes(request))
#endif

hidden Hello request;
hidden byte request_on;

/* No alternate path outlives the epoch, so an end with no link starts again from the best. */
inline end_epoch() {
	forget();
	me.watch = false;
	me.in_use = 0
}

inline link_end(cause) {
	/* An end that has decided on its last frame keeps to that, whatever crosses it. */
	why = (me.state == LEAVING -> me.reason : cause);
	if
	:: asking[n] && strays ->
		set_hello(stale[n], node_id[n], me.epoch, me.rx_next);
		stale_on[n] = me.in_use
	:: else
	fi;
	failover_link_end();
	if
	:: ends_epoch -> end_epoch()
	:: else -> me.watch = me.watch && me.state != CLOSING
	fi;
	do
	:: inbox[n] ? _, _, _, _, _, _
	:: empty(inbox[n]) -> break
	od;
	asking[n] = false;
	joined = false;
	set_hello(me.hello, 0, 0, 0);
	me.close_due = 0;
	me.reason = 0;
	me.probe_due = false;
	me.ack_sent = 0;
	me.state = DOWN
}

inline commit() {
	if
	:: resumes(me.hello) ->
#if defined(BREAK_RESUME_POINT)
		rewind(me.tx_acked)
#elif defined(BREAK_HELLO_ACKS)
		rewind(me.hello.next);
		rx_ack(me.hello.next)
#else
		rewind(me.hello.next)
#endif
	:: else ->
		/* This is what raises RDG_PEER_RESTARTED. */
		assert(!me.node || me.node == me.hello.node || epoch_lost);
		forget();
		me.node = me.hello.node;
		me.epoch = me.hello.epoch
	fi;
	set_hello(me.hello, 0, 0, 0)
}

inline take_reply() {
	assert(consistent(me.hello));
	assert(!on_alternate(me.in_use) || resumes(me.hello));
	commit();
	me.won = false;
	me.state = CONFIRMING;
	me.probe_due = true
}

inline accept(live) {
	/* A random epoch is one that nobody holds. */
	fresh = 1;
	do
	:: names(0, fresh) || names(1, fresh) || request.epoch == fresh -> fresh++
	:: else -> break
	od;
	set_hello(me.hello, request.node, (resumes(request) -> me.epoch : fresh), request.next);
	me.state = ACCEPTING;
	me.in_use = request_on;
	if
	:: live ->
		set_hello(peer[other].hello, node_id[n], me.hello.epoch,
			  (resumes(request) -> me.rx_next : 0));
		joined = true
	:: else
	fi;
#ifdef BREAK_EARLY_COMMIT
	commit();
	set_hello(me.hello, me.node, me.epoch, me.tx_next)
#endif
}

/*
 * A reject needs no message: it leaves the connector with a link that leads nowhere,
 * and such links end by themselves. That is a fault, unless this says otherwise.
 */
inline reject(live, cause) {
	peer[other].reason = (live && has_choice -> cause : peer[other].reason)
}

inline take_request(live) {
	if
	:: path_allows && (me.state == ACCEPTING ||
			   (me.state == CONNECTING && !attempt_wins(request_on))) -> link_end(RACE)
	:: else
	fi;
	if
	:: !path_allows
	:: path_allows && me.state == CONNECTING -> me.won = has_choice; reject(live, RACE)
	:: path_allows && me.state == DOWN && !me.stopping ->
		if
		:: consistent(request) -> accept(live)
		:: else -> assert(!live)
		fi
	:: else -> reject(live, BUSY)
	fi
}

inline leave(how) {
	me.close_due = how;
	me.reason = how;
	me.state = LEAVING
}

#define unacked_refusal(k)	(me.unacked[k].type == REFUSE)
#define has_refusals		(me.refusals || unacked_refusal(0) || unacked_refusal(1) || \
				 unacked_refusal(2) || unacked_refusal(3) || \
				 unacked_refusal(4) || unacked_refusal(5))
#define is_empty		(!me.flow && !me.inflow && !has_refusals)

#ifdef BREAK_AGREE_BUSY
#define may_agree	true
#else
#define may_agree	is_empty
#endif

inline closing(how) {
	if
	:: how == ASK && me.state != LEAVING ->
		if
		:: may_agree -> leave(AGREED)
		:: else ->
			me.state = (me.close_due == ASK -> UP : me.state);
#ifndef BREAK_NO_STAY
			me.close_due = STAY
#endif
		fi
	:: how == STAY && me.state == CLOSING -> me.state = UP
	:: how == AGREED -> assert(me.state != UP); link_end(AGREED)
	:: how == GOODBYE || how == MOVE -> link_end(how)
	:: else
	fi
}
