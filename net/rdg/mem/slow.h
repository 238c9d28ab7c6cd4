/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Work on a program's memory that may take for ever, as with FUSE or userfaultfd. It holds the
 * module, but no socket, link or namespace, and so nobody waits for it. Each user has a share
 * of the workers.
 */
#ifndef _RDG_MEM_SLOW_H
#define _RDG_MEM_SLOW_H

#include <linux/uidgid.h>
#include <linux/workqueue.h>

struct rdg_slow_work {
	void			(*func)(struct rdg_slow_work *slow);	/* it may free @slow */
	struct rdg_slow_user	*user;
	struct list_head	node;		/* while it waits for its turn */
	struct work_struct	work;
};

bool rdg_slow_queue(struct rdg_slow_work *slow, kuid_t uid, unsigned int max);

#endif /* _RDG_MEM_SLOW_H */
