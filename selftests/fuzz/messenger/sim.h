/* SPDX-License-Identifier: GPL-2.0 */
/* Sockets, a network and a clock, in place of librdg's system calls. A socket is its number. */
#ifndef SIM_H
#define SIM_H

#include <assert.h>

#include "list.h"
#include "messenger/loop.h"

#define SOCKETS		3

union rdg_address sim_address(int socket);
void sim_reset(void);
void sim_open(int socket);
void sim_close(int socket);
bool sim_is_ready(int socket);
/* Returns whether a datagram was under way. */
bool sim_deliver(int from, int to);
void sim_pass_time(uint64_t us);
void sim_congest(int from, int to, bool congested);
void sim_fill(int socket, bool full);
/* The socket's next call that can fail for want of memory does. */
void sim_starve(int socket);
/* To @from, and only to that, the node of @to has become unreachable. */
void sim_lose(int from, int to);

#endif /* SIM_H */
