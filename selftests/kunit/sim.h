/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Simulated time. In this build the module's jiffies, timers and work items are
 * the test's to advance and to run, in its own thread. So a test does the same
 * every time, however slow the machine, and an hour costs no time at all.
 */
#ifndef _RDG_SIM_H
#define _RDG_SIM_H

#include <linux/types.h>

/* Run the timer or work item that is due first. Return: false if none is due. */
bool sim_step(void);
/* Move the clock on to @until, or to the next timer if that comes sooner. */
void sim_advance(unsigned long until);
/* Move the clock on, as if the machine had been suspended. */
void sim_skip(unsigned long delay);
/*
 * Fail the @nth allocation that timers and work items make from now on, or with 0
 * none. Return: false if the allocation that the last call chose has not come.
 */
bool sim_fail_nth(unsigned int nth);
/* Whether no timer or work item is pending. */
bool sim_is_empty(void);

/*
 * A call that would sleep runs whatever is due, and after that calls @hook until
 * what it waits for has happened. If @hook returns false, it really sleeps.
 */
void sim_while_asleep(bool (*hook)(void *data), void *data);

#endif /* _RDG_SIM_H */
