/* SPDX-License-Identifier: GPL-2.0 */
/* Which candidate carries the link, and whose request wins: failover.c and handshake.c. */

#define has(set, c)	((set) >> (c) & 1)
#define on_alternate(c)	((c) & 1)
#define over_tcp(c)	((c) >> 1)
#define PREFERRED	(1 << 0 | 1 << 2)

/* With one candidate faults and won races are not recorded, to leave room for larger bounds. */
#define has_choice	(CANDIDATES != 1)

#define usable		(me.epoch -> CANDIDATES : CANDIDATES & PREFERRED)
#define best(set)	(has(set, 0) -> 0 : (has(set, 1) -> 1 : (has(set, 2) -> 2 : 3)))
#define gets_through(k)	(!outage || !has((k -> DEAD1 : DEAD0), peer[k].in_use))

/* Node 0 has the lower address. */
#define attempt_wins(c)	(!me.yield && (me.in_use == c -> n == 0 : me.in_use > c))

/* The next request may be several attempts away, so the promise to yield must last. */
#ifdef BREAK_YIELD_LAPSES
#define owes_turn	me.won
#else
#define owes_turn	(me.won || me.yield)
#endif

hidden byte choices;

/* Take the best candidate that has not failed, or else the next one in turn. */
inline advance() {
	me.failed = me.failed | 1 << me.in_use;
	choices = usable & ~me.failed;
	choices = (choices -> choices : usable & ~((2 << me.in_use) - 1));
	choices = (choices -> choices : usable);
	me.in_use = best(choices)
}

inline failover_link_end() {
	if
	:: me.state == CONNECTING -> me.yield = owes_turn && why != RACE
	:: else
	fi;
	if
	:: why == MOVE -> me.in_use = me.target
#ifndef BREAK_NO_FAILOVER
	:: why == FAULT && has_choice -> advance()
#endif
	:: else
	fi;
	me.won = false;
	me.target = 0
}

inline failover_link_up() {
	me.failed = 0;
	me.yield = false
}

/* A link on a candidate that dies falls silent, and each end notices in its own time. */
inline begin_outage() {
	outage = true;
	joined = joined && (gets_through(0) || gets_through(1));
	asking[0] = asking[0] && gets_through(0);
	asking[1] = asking[1] && gets_through(1)
}
