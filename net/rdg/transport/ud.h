/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The whole interface between a group and unreliable multicast below it.
 * Packets may be lost, repeated or out of order. The caller makes one call at a time.
 */
#ifndef _RDG_UD_H
#define _RDG_UD_H

#include "core/addr.h"

struct rdg_group;
struct rdg_net;
struct rdg_ud;

/* It sleeps, as closing does. Without @receive it only sends. */
struct rdg_ud *rdg_ud_open(struct rdg_net *rn, struct rdg_group *group,
			   const struct rdg_addr *local, const struct rdg_addr *addr, bool receive);
void rdg_ud_close(struct rdg_ud *ud);
/* Return: the longest packet; 0 while it joins; or -EIO, and then it must be closed. */
int rdg_ud_mtu(const struct rdg_ud *ud);
/* Return: room for a packet; or NULL, and then rdg_group_kick() follows. */
void *rdg_ud_buffer(struct rdg_ud *ud);
void rdg_ud_send(struct rdg_ud *ud, u32 len);

/* Calls up, in any context but hardirq, until the close returns. */
void rdg_group_kick(struct rdg_group *group);
/* @source is the sender's address, or 0 if the network does not tell. */
void rdg_group_heard(struct rdg_group *group, __be32 source, const void *data, u32 len);

#endif /* _RDG_UD_H */
