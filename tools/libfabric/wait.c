// SPDX-License-Identifier: MIT
/*
 * Wait objects. A descriptor is readable when the domain has work, which may lead to a
 * completion, and when a completion has been queued since the program last found none.
 */

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "domain.h"

/* A program that would yield loses nothing if it sleeps instead. */
bool rdgfi_wait_is_offered(enum fi_wait_obj kind)
{
	return kind == FI_WAIT_NONE || kind == FI_WAIT_UNSPEC || kind == FI_WAIT_FD ||
	       kind == FI_WAIT_YIELD;
}

int rdgfi_wait_object(enum fi_wait_obj kind, int fd, int command, void *arg)
{
	if (command == FI_GETWAITOBJ) {
		*(enum fi_wait_obj *)arg = kind;
		return 0;
	}
	if (command != FI_GETWAIT)
		return -FI_ENOSYS;
	if (kind != FI_WAIT_FD)
		return -FI_ENODATA;
	*(int *)arg = fd;
	return 0;
}

/* The caller closes it even if this fails. */
int rdgfi_wait_open(struct rdgfi_wait *wait, struct rdgfi_domain *domain, enum fi_wait_obj kind)
{
	*wait = (struct rdgfi_wait) { .domain = domain, .kind = kind, .epoll = -1, .event = -1 };
	if (kind != FI_WAIT_FD)
		return rdgfi_wait_is_offered(kind) ? 0 : -FI_ENOSYS;
	wait->armed = true;
	wait->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (wait->epoll < 0)
		return -errno;
	wait->event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (wait->event < 0)
		return -errno;
	return rdgfi_listen(wait->epoll, EPOLL_CTL_ADD, wait->event, EPOLLIN, NULL) ?:
	       rdgfi_listen(wait->epoll, EPOLL_CTL_ADD, domain->epoll, EPOLLIN, NULL);
}

void rdgfi_wait_close(struct rdgfi_wait *wait)
{
	close(wait->epoll);
	close(wait->event);
}

/* The program has seen all that there is, and may now wait on the descriptor. */
void rdgfi_wait_arm(struct rdgfi_wait *wait)
{
	eventfd_t count;

	if (wait->raised)
		eventfd_read(wait->event, &count);
	wait->raised = false;
	wait->armed = wait->kind == FI_WAIT_FD;
}

void rdgfi_wait_signal(struct rdgfi_wait *wait)
{
	if (wait->domain->sleepers)
		rdgfi_wake(wait->domain);
	if (wait->armed) {
		wait->armed = false;
		wait->raised = !eventfd_write(wait->event, 1);
	}
}

static int rdgfi_trywait_one(struct fid *fid)
{
	struct rdgfi_cntr *cntr = rdg_container_of(fid, struct rdgfi_cntr, api);
	struct rdgfi_cq *cq = rdg_container_of(fid, struct rdgfi_cq, api);
	struct rdgfi_wait *wait = fid->fclass == FI_CLASS_CQ ? &cq->wait : &cntr->wait;
	bool busy;

	if (wait->kind != FI_WAIT_FD)
		return -FI_EINVAL;
	rdgfi_lock(wait->domain);
	rdgfi_progress(wait->domain);
	if (fid->fclass == FI_CLASS_CQ) {
		busy = cq->count || cq->overrun || cq->signals != cq->signals_seen;
		cq->signals_seen = cq->signals;
	} else {
		busy = cntr->changed;
		cntr->changed = false;
	}
	if (!busy)
		rdgfi_wait_arm(wait);
	rdgfi_unlock(wait->domain);
	return busy ? -FI_EAGAIN : 0;
}

int rdgfi_trywait(struct fid_fabric *fabric, struct fid **fids, int count)
{
	int err = 0;

	for (int i = 0; i < count && !err; i++) {
		if (fids[i]->fclass == FI_CLASS_CQ || fids[i]->fclass == FI_CLASS_CNTR)
			err = rdgfi_trywait_one(fids[i]);
		else if (fids[i]->fclass != FI_CLASS_EQ)
			err = -FI_EINVAL;
	}
	return err;
}
