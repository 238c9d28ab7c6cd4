// SPDX-License-Identifier: GPL-2.0
/* The linker sends the module's uses of each NAME here to __wrap_NAME; Kbuild has the list. */

#include <linux/sched.h>
#include <linux/timer.h>

#include "core/netns.h"
#include "sim.h"

#define SIM_EVENTS	512

typeof(mod_timer) __wrap_mod_timer;
typeof(timer_reduce) __wrap_timer_reduce;
typeof(timer_delete_sync) __wrap_timer_delete_sync;
typeof(queue_work_on) __wrap_queue_work_on, __real_queue_work_on;
typeof(mod_delayed_work_on) __wrap_mod_delayed_work_on;
typeof(cancel_work) __wrap_cancel_work, __wrap_cancel_work_sync;
typeof(cancel_delayed_work) __wrap_cancel_delayed_work;
typeof(schedule) __wrap_schedule, __real_schedule;

/* It soon wraps around, as the real one does. */
unsigned long __wrap_jiffies = -60UL * HZ;

/* In the order in which they are due. */
static struct sim_event {
	void		*item;
	bool		is_timer;
	unsigned long	at;
} sim_events[SIM_EVENTS];
static unsigned int sim_count;

static unsigned int sim_nth;
static bool (*sim_hook)(void *data);
static void *sim_hook_data;

static struct sim_event *sim_find(const void *item)
{
	struct sim_event *event;

	for (event = sim_events; event < sim_events + sim_count; event++)
		if (event->item == item)
			return event;
	return NULL;
}

static bool sim_cancel(const void *item)
{
	struct sim_event *event = sim_find(item);

	if (event)
		memmove(event, event + 1, (sim_events + --sim_count - event) * sizeof(*event));
	return event;
}

/* Return: whether @item was pending already. */
static bool sim_schedule(void *item, bool is_timer, unsigned long at)
{
	bool pending = sim_cancel(item);
	unsigned int i = sim_count;

	if (WARN_ON(sim_count == SIM_EVENTS))
		return pending;
	for (sim_count++; i && time_after(sim_events[i - 1].at, at); i--)
		sim_events[i] = sim_events[i - 1];
	sim_events[i] = (struct sim_event) { item, is_timer, at };
	return pending;
}

bool sim_step(void)
{
	struct timer_list *timer = sim_events->item;
	struct work_struct *work = sim_events->item;
	bool is_timer = sim_events->is_timer;

	if (!sim_count || time_is_after_jiffies(sim_events->at))
		return false;
	sim_cancel(sim_events->item);
	swap(current->fail_nth, sim_nth);
	if (is_timer) {
		local_bh_disable();
		timer->function(timer);
		local_bh_enable();
	} else {
		work->func(work);
	}
	swap(current->fail_nth, sim_nth);
	return true;
}

bool sim_fail_nth(unsigned int nth)
{
	swap(nth, sim_nth);
	return !nth;
}

void sim_advance(unsigned long until)
{
	if (sim_count && time_before(sim_events->at, until))
		until = sim_events->at;
	if (time_is_after_jiffies(until))
		sim_skip(until - jiffies);
}

void sim_skip(unsigned long delay)
{
	WRITE_ONCE(jiffies, jiffies + delay);
}

bool sim_is_empty(void)
{
	return !sim_count;
}

void sim_while_asleep(bool (*hook)(void *data), void *data)
{
	sim_hook = hook;
	sim_hook_data = data;
}

/* Returning is a spurious wake-up, after which the caller tests its condition again. */
void __wrap_schedule(void)
{
	unsigned int state = READ_ONCE(current->__state);

	__set_current_state(TASK_RUNNING);
	if (sim_step() || (sim_hook && sim_hook(sim_hook_data)))
		return;
	set_current_state(state);
	__real_schedule();
}

int __wrap_mod_timer(struct timer_list *timer, unsigned long expires)
{
	return sim_schedule(timer, true, expires);
}

int __wrap_timer_reduce(struct timer_list *timer, unsigned long expires)
{
	const struct sim_event *event = sim_find(timer);

	return (event && time_before_eq(event->at, expires)) || sim_schedule(timer, true, expires);
}

int __wrap_timer_delete_sync(struct timer_list *timer)
{
	return sim_cancel(timer);
}

bool __wrap_queue_work_on(int cpu, struct workqueue_struct *wq, struct work_struct *work)
{
	/* The kernel's hash tables resize themselves from inline code. */
	if (wq != rdg_peer_wq && wq != rdg_link_wq && wq != rdg_group_wq && wq != rdg_push_wq)
		return __real_queue_work_on(cpu, wq, work);
	return !sim_find(work) && !sim_schedule(work, false, jiffies);
}

bool __wrap_mod_delayed_work_on(int cpu, struct workqueue_struct *wq, struct delayed_work *dwork,
				unsigned long delay)
{
	return sim_schedule(&dwork->work, false, jiffies + delay);
}

bool __wrap_cancel_work(struct work_struct *work)
{
	return sim_cancel(work);
}

bool __wrap_cancel_work_sync(struct work_struct *work)
{
	return sim_cancel(work);
}

bool __wrap_cancel_delayed_work(struct delayed_work *dwork)
{
	return sim_cancel(&dwork->work);
}
