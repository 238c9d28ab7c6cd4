// SPDX-License-Identifier: MIT

#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#include "loop.h"

static int rdg_loop_listen(struct rdg_loop *loop, int op, int fd, uint32_t events)
{
	return epoll_ctl(loop->epoll, op, fd, &(struct epoll_event) { events, { .fd = fd } });
}

static int rdg_loop_create(struct rdg_loop *loop, const union rdg_address *local, bool reuseport)
{
	const struct timeval nap = { .tv_usec = RDG_NAP_US };

	loop->socket = rdg_socket(NULL, 0);
	if (loop->socket < 0 || (reuseport && rdg_set_option(loop->socket, RDG_REUSEPORT, 1)) ||
	    setsockopt(loop->socket, SOL_SOCKET, SO_RCVTIMEO, &nap, sizeof(nap)) ||
	    bind(loop->socket, &local->sa, rdg_address_size(local)))
		return -1;
	loop->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (loop->timer < 0)
		return -1;
	loop->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (loop->epoll < 0 || rdg_loop_listen(loop, EPOLL_CTL_ADD, loop->socket, EPOLLIN))
		return -1;
	return rdg_loop_listen(loop, EPOLL_CTL_ADD, loop->timer, EPOLLIN);
}

/* The caller closes the loop even if this fails. */
int rdg_loop_open(struct rdg_loop *loop, const union rdg_address *local, bool reuseport)
{
	*loop = (struct rdg_loop) { -1, -1, -1 };
	return rdg_loop_create(loop, local, reuseport) ? -errno : 0;
}

void rdg_loop_close(struct rdg_loop *loop)
{
	close(loop->epoll);
	close(loop->timer);
	close(loop->socket);
}

/* Returns RDG_READY_* flags, or a negative errno. */
int rdg_loop_wait(struct rdg_loop *loop, int timeout_ms)
{
	struct epoll_event events[2];
	int count = epoll_wait(loop->epoll, events, 2, timeout_ms), ready = 0;

	if (count < 0)
		return -errno;
	for (const struct epoll_event *event = events; event < events + count; event++) {
		if (event->events & EPOLLIN)
			ready |= event->data.fd == loop->timer ? RDG_READY_TIMER : RDG_READY_INPUT;
		if (event->events & EPOLLOUT)
			ready |= RDG_READY_OUTPUT;
		if (event->events & EPOLLERR)
			ready |= RDG_READY_NOTICES;
	}
	return ready;
}

/* This also forgets that the timer has fired. A time of 0 stops it. */
void rdg_loop_arm(struct rdg_loop *loop, uint64_t when_us)
{
	const struct itimerspec when = {
		.it_value = { when_us / 1000000, when_us % 1000000 * 1000 },
	};

	timerfd_settime(loop->timer, TFD_TIMER_ABSTIME, &when, NULL);
}

void rdg_loop_want_output(struct rdg_loop *loop, bool wanted)
{
	rdg_loop_listen(loop, EPOLL_CTL_MOD, loop->socket, EPOLLIN | (wanted ? EPOLLOUT : 0));
}

bool rdg_loop_is_full(struct rdg_loop *loop)
{
	return rdg_socket_is_full(loop->socket);
}

static uint64_t rdg_clock_us(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000ULL + now.tv_nsec / 1000;
}

uint64_t rdg_now_us(void)
{
	return rdg_clock_us(CLOCK_MONOTONIC);
}

/* This one moves every few milliseconds, and is cheaper to read. */
uint64_t rdg_coarse_us(void)
{
	return rdg_clock_us(CLOCK_MONOTONIC_COARSE);
}
