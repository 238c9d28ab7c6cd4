/* SPDX-License-Identifier: GPL-2.0 */
/* The checks that every datagram is settled in the end. Processes 0 and 1 are the duties. */

#define all_settled(k)	(settled(sender[k].datagram[0]) && settled(sender[k].datagram[1]))
#define at_rest(k)	((peer[k].state == DOWN || peer[k].state == UP) && all_settled(k))

#ifndef LIVE
/* No deadlock: while anything is unfinished, some node has a duty. */
never {
	do
	:: assert((at_rest(0) && at_rest(1)) || enabled(0) || enabled(1))
	od
}
#else
/* Only a node that could begin an epoch by itself is sure to get a link. */
#define waits(k, dead)	((CANDIDATES & PREFERRED & ~dead) && !all_settled(k))
#define stuck		(_last < 2 && (waits(0, DEAD0) || waits(1, DEAD1)))
#define stuck_until(c)	do :: stuck; :: stuck && (c) -> break od

/*
 * No livelock: the duties alone cannot run for ever while a datagram waits. Retrying a
 * dead candidate is no deadlock, so only this shows that the ends find one that works.
 * A run counts only if it is fair: each request arrives, and each node that has a duty
 * keeps beginning and ending links.
 */
never {
	do
	:: true
	:: stuck -> break
	od;
again:	stuck_until(!asking[0]);
	stuck_until(!asking[1]);
	stuck_until(peer[0].state == DOWN || !enabled(0));
	stuck_until(peer[0].state != DOWN || !enabled(0));
	stuck_until(peer[1].state == DOWN || !enabled(1));
	stuck_until(peer[1].state != DOWN || !enabled(1));
accept_livelock:
	stuck -> goto again
}
#endif
