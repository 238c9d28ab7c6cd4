/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Unreliable multicast, which a transport may offer besides its links. Packets may
 * be lost, repeated or out of order. The client makes one call at a time.
 */
#ifndef _RDG_TRANSPORT_UD_H
#define _RDG_TRANSPORT_UD_H

#include "core/addr.h"

/* Calls up. They come in any context but hardirq, until the close returns. */
struct rdg_ud_client {
	/* The result of the operation mtu or buffer may have changed. */
	void (*wake)(struct rdg_ud_client *client);
	/* @source is the sender's address, or 0 if the network does not tell. */
	void (*receive)(struct rdg_ud_client *client, __be32 source, const void *data, u32 len);
};

/* One local address's use of one multicast address. */
struct rdg_ud {
	const struct rdg_ud_ops	*ops;
	struct rdg_ud_client	*client;
};

struct rdg_ud_ops {
	/* Returns the longest packet; 0 while it joins; or -EIO, and then it must be closed. */
	int (*mtu)(const struct rdg_ud *ud);
	/* Returns room for a packet; or NULL, and then the client is woken when there is some. */
	void *(*buffer)(struct rdg_ud *ud);
	/* Send the first @len bytes of that room. */
	void (*send)(struct rdg_ud *ud, u32 len);
	/* This sleeps, and frees @ud. */
	void (*close)(struct rdg_ud *ud);
};

#endif /* _RDG_TRANSPORT_UD_H */
