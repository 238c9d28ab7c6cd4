/* SPDX-License-Identifier: GPL-2.0 */
/* The model's state, and what happens to numbered records. Names follow net/rdg/proto. */

mtype = { DOWN, CONNECTING, ACCEPTING, CONFIRMING, UP, CLOSING, LEAVING };
mtype = { ASK, STAY, AGREED, GOODBYE, MOVE };
/* A link ends for one of the last three above, or for one of these. */
mtype = { FAULT, DISCONNECT, RACE, BUSY };
mtype = { DATA, END, REFUSE };
mtype = { QUEUED, NUMBERED, DELIVERED, NOT_DELIVERED, UNKNOWN };

#define ANY		255
#define MAX_DATAGRAMS	2
#define MAX_RECORDS	(3 * MAX_DATAGRAMS)

typedef Hello {
	byte node;		/* 0 if there is no hello */
	byte epoch;
	byte next
};

typedef Record {
	mtype type;
	byte value		/* DATA: which datagram; REFUSE: the number refused */
};

typedef Peer {
	mtype state;
	mtype close_due;
	mtype reason;		/* why it is leaving, or the RACE or BUSY that its request met */
	byte node;
	byte epoch;
	byte tx_next;
	byte tx_acked;
	byte rx_next;
	byte ack_sent;
	byte refusals;		/* a bit for each refused number, until that is framed */
	Record unacked[MAX_RECORDS];
	Hello hello;		/* theirs, until it is committed to */
	bool flow;
	bool opened;
	bool ending;		/* the flow's END has a number */
	bool inflow;
	bool probe_due;
	bool watch;
	bool stopping;
	bool won;		/* this attempt has won a race */
	bool yield;		/* one did and still failed, so the next request wins */
	unsigned in_use : 2;	/* the candidate of the link, or of the next attempt */
	unsigned target : 2;	/* where a MOVE goes */
	unsigned failed : 4	/* a bit for each candidate that failed since a link was up */
};

Peer peer[2];
byte node_id[2] = 1;

/* The network. Requests outlive their links; nothing else does. */
bool joined;			/* both ends hold the same link */
bool asking[2];			/* the request for its present link is on its way */
Hello stale[2];			/* so is one for an earlier link */
byte stale_on[2];		/* the candidate of that one */
byte strays = STRAYS;		/* how many more such requests may arrive */
bool outage;			/* DEAD0 and DEAD1 have taken effect */
/* seq, ack, close, its target, and one record. The length stands for the link credits. */
chan inbox[2] = [2] of { byte, byte, mtype, byte, mtype, byte };

/* What the checks know, by sender. */
typedef Datagram {
	mtype fate;
#ifdef REACH
	byte sent_over;		/* a bit for each transport */
#endif
	bool arrived
};

typedef Sender {
	byte sent;
	Datagram datagram[MAX_DATAGRAMS]
};

Sender sender[2];
bool epoch_lost;		/* a node has restarted, or forgotten a peer */

/* Each process acts for one node. */
#define n		(_pid & 1)
#define me		peer[n]
#define other		(1 - n)
#define mine(i)		sender[n].datagram[i]
#define theirs(i)	sender[other].datagram[i]
#define any_mine(f)	(mine(0).fate == f || mine(1).fate == f)
#define has_dests	(any_mine(QUEUED) || any_mine(NUMBERED))
#define is_up		(me.state == UP || me.state == CLOSING)

hidden byte i, at, fresh, why;

#define set_hello(h, its_node, its_epoch, its_next) \
	h.node = its_node; h.epoch = its_epoch; h.next = its_next

inline flow_reset() {
	me.opened = false;
	me.ending = false;
	me.flow = has_dests
}

inline clear_record() {
	me.unacked[at].type = 0;
	me.unacked[at].value = 0
}

/* Finish with the oldest numbered record. */
inline release_first(new_fate) {
	at = me.tx_acked;
	i = me.unacked[at].value;
	if
	:: me.unacked[at].type == DATA && mine(i).fate == NUMBERED ->
		mine(i).fate = new_fate;
		/* Only a real restart may leave a datagram in doubt: no idle close does. */
		assert(new_fate != UNKNOWN || epoch_lost)
	:: me.unacked[at].type == END -> flow_reset()
	:: else
	fi;
	clear_record();
	me.tx_acked++
}

inline rx_ack(number) {
	assert(number >= me.tx_acked && number <= me.tx_next);
	do
	:: me.tx_acked < number -> release_first(DELIVERED)
	:: else -> break
	od;
	skip
}

inline rewind(number) {
	do
	:: me.tx_next > number ->
		me.tx_next--;
		at = me.tx_next;
		i = me.unacked[at].value;
		if
		:: me.unacked[at].type == DATA && mine(i).fate == NUMBERED -> mine(i).fate = QUEUED
		:: me.unacked[at].type == END -> me.ending = false
		:: me.unacked[at].type == REFUSE -> me.refusals = me.refusals | 1 << i
		:: else
		fi;
		clear_record()
	:: else -> break
	od;
	skip
}

inline forget() {
#ifdef BREAK_REPLAY
	rewind(me.tx_acked);
#endif
	do
	:: me.tx_acked < me.tx_next -> release_first(UNKNOWN)
	:: else -> break
	od;
	flow_reset();
	me.refusals = 0;
	me.inflow = false;
	me.failed = 0;
	me.epoch = 0;
	me.tx_next = 0;
	me.tx_acked = 0;
	me.rx_next = 0
}

/* What a sender was told is true. */
#define truthful(d)	((d.fate != DELIVERED || d.arrived) && \
			 (d.fate != NOT_DELIVERED || !d.arrived))
#define settled(d)	(d.fate != QUEUED && d.fate != NUMBERED)
#define all(check)	(check(mine(0)) && check(mine(1)) && check(theirs(0)) && check(theirs(1)))
