/* SPDX-License-Identifier: GPL-2.0 */
/* The whole interface between groups and the sockets above them. Every call may sleep. */
#ifndef _RDG_GROUP_H
#define _RDG_GROUP_H

#include "endpoint/endpoint.h"
#include "wire/group.h"

struct rdg_peer;
struct rdg_stream;

int rdg_groups_init(struct rdg_net *rn);
void rdg_groups_stop(struct rdg_net *rn);
void rdg_groups_exit(struct rdg_net *rn);

/* The caller holds the socket's lock, or is closing it. */
int rdg_group_join(struct rdg_endpoint *ep, const struct rdg_group_key *key);
bool rdg_groups_leave(struct rdg_endpoint *ep, const struct rdg_addr *addr,
		      const struct rdg_addr *local);
struct rdg_stream *rdg_stream_open(struct rdg_endpoint *ep, const struct rdg_group_key *key);

/* A stream lasts as long as its socket. */
struct rdg_stream *rdg_stream_find(struct rdg_endpoint *ep, const struct rdg_addr *addr, u16 dport);
int rdg_stream_send(struct rdg_stream *stream, const struct rdg_send *send);
u32 rdg_stream_members(const struct rdg_stream *stream);
u32 rdg_streams_list(struct rdg_endpoint *ep, struct rdg_group_member *entries, u32 room);
void rdg_streams_cancel(struct rdg_endpoint *ep, const struct rdg_addr *addr, u16 dport);
void rdg_streams_release(struct list_head *streams, bool keep);

/* Calls up to the socket. The first has its endpoint's lock held, and the second none. */
bool rdg_sock_hears_events(struct sock *sk);
void rdg_sock_group_event(struct rdg_endpoint *ep, const struct rdg_addr *addr, u16 port,
			  const struct rdg_group_event *event);
int rdg_mcast_receive(struct rdg_peer *peer, struct sk_buff *skb);

#endif /* _RDG_GROUP_H */
