/* SPDX-License-Identifier: GPL-2.0 */
/* What a listener's ports and its handshakes share. Both run in its work, under its lock. */
#ifndef _RDG_TRANSPORT_TCP_LISTEN_H
#define _RDG_TRANSPORT_TCP_LISTEN_H

#include "internal.h"

/* A socket that wakes the listener's work. */
struct rdg_tcp_watched {
	struct rdg_tcp_sock	ts;
	struct rdg_tcp_listener	*listener;
	atomic_t		woken;
};

struct rdg_tcp_listener {
	struct rdg_net		*rn;
	struct list_head	node;		/* in rdg_tcp_listeners */
	atomic_t		scan_due;	/* the VRFs may have changed */
	struct delayed_work	work;
	struct work_struct	settings_work;

	/* Protects the rest, and the handshakes. */
	struct mutex		lock;
	bool			stopping;
	struct list_head	ports;
	int			port;		/* their number; 0 while they are closed */
	int			err;		/* why they could not be opened */
	struct list_head	handshakes;	/* the oldest first */
};

/* listen.c */
void rdg_listener_watch(struct rdg_tcp_listener *listener, struct rdg_tcp_watched *watched,
			struct socket *sock);

/* handshake.c */
void rdg_handshake_begin(struct rdg_tcp_listener *listener, struct socket *sock);
void rdg_handshakes_run(struct rdg_tcp_listener *listener);
void rdg_handshakes_free(struct rdg_tcp_listener *listener);

#endif /* _RDG_TRANSPORT_TCP_LISTEN_H */
