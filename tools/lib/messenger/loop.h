/* SPDX-License-Identifier: MIT */
/* The socket, and a timer, behind one descriptor. The fuzzer has a simulation in its place. */
#ifndef LIBRDG_LOOP_H
#define LIBRDG_LOOP_H

#include "../util.h"

#define RDG_READY_INPUT		0x1
#define RDG_READY_OUTPUT	0x2
#define RDG_READY_NOTICES	0x4
#define RDG_READY_TIMER		0x8

/* How long a receive may block. The kernel rounds it up to its next tick. */
#define RDG_NAP_US		4000

struct rdg_loop {
	int	socket;
	int	timer;
	int	epoll;
};

int rdg_loop_open(struct rdg_loop *loop, const union rdg_address *local, bool reuseport);
void rdg_loop_close(struct rdg_loop *loop);
int rdg_loop_wait(struct rdg_loop *loop, int timeout_ms);
void rdg_loop_arm(struct rdg_loop *loop, uint64_t when_us);
void rdg_loop_want_output(struct rdg_loop *loop, bool wanted);
bool rdg_loop_is_full(struct rdg_loop *loop);
uint64_t rdg_now_us(void);
uint64_t rdg_coarse_us(void);

#endif /* LIBRDG_LOOP_H */
