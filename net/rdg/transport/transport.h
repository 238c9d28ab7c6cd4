/* SPDX-License-Identifier: GPL-2.0 */
/* A transport is a way to make links. main.c has the list of them. */
#ifndef _RDG_TRANSPORT_TRANSPORT_H
#define _RDG_TRANSPORT_TRANSPORT_H

#include "link.h"
#include "ud.h"

struct rdg_device_info {
	char	name[64];
	u32	links;
	u32	max_sge;
	u32	max_qp;
	u8	protocol;	/* enum rdg_dev_protocol */
	u8	access;		/* the enum rdg_access that its links can do */
	u8	lack;		/* enum rdg_dev_lack: why it is not used */
};

/* Only @serves and @create_link are required, and only those two must not sleep. */
struct rdg_transport {
	/* As the module loads and unloads. No namespace is set up at either time. */
	int (*init)(void);
	void (*exit)(void);

	/* Can it join @ends? With @local, both addresses are this node's. */
	bool (*serves)(struct rdg_net *rn, const struct rdg_peer_key *ends, bool local);
	/* Returns a link that is ready for its connect operation, or NULL if memory is short. */
	struct rdg_link *(*create_link)(struct rdg_net *rn, const struct rdg_peer_key *ends);

	/*
	 * Take requests for links in a namespace. Returns the argument
	 * of @unlisten, or an error.
	 */
	void *(*listen)(struct rdg_net *rn);
	/* When this returns, no request is being reported. */
	void (*unlisten)(void *listener);

	/* The enum rdg_access that its links can do. It is read only if there is no @get_device. */
	u8 access;
	/* Find the device of a local address. @info may be NULL. Returns 0, -ENODEV or -ENOMEM. */
	int (*get_device)(struct net *net, const struct rdg_addr *addr,
			  struct rdg_device_info *info);
	/* Describe the first device at or after @index, and move @index to it. */
	bool (*next_device)(struct net *net, unsigned long *index, struct rdg_device_info *info);

	/* Returns NULL if it cannot multicast from key->local. Without @receive it only sends. */
	struct rdg_ud *(*open_ud)(struct rdg_net *rn, const struct rdg_group_key *key, bool receive,
				  struct rdg_ud_client *client);
};

/* A position among the devices of all transports. A walk starts from zero. */
struct rdg_device_pos {
	unsigned long	transport;
	unsigned long	index;
};

int rdg_transports_register(const struct rdg_transport * const *transports,
			    unsigned int count, const struct rdg_link_events *events);
void rdg_transports_unregister(void);
struct rdg_link *rdg_link_create(struct rdg_net *rn, const struct rdg_peer_key *ends, bool local);
int rdg_device_find(struct rdg_net *rn, const struct rdg_addr *addr, struct rdg_device_info *info);
int rdg_check_bindable(struct rdg_net *rn, const struct rdg_addr *addr,
		       struct rdg_device_info *info);
bool rdg_device_next(struct net *net, struct rdg_device_pos *pos, struct rdg_device_info *info);
int rdg_transport_access(struct rdg_net *rn, const struct rdg_peer_key *ends);
struct rdg_ud *rdg_ud_open(struct rdg_net *rn, const struct rdg_group_key *key, bool receive,
			   struct rdg_ud_client *client);
int rdg_listeners_get(struct rdg_net *rn);
void rdg_listeners_put(struct rdg_net *rn);
bool rdg_net_is_unused(const struct rdg_net *rn);
int rdg_listeners_init(struct rdg_net *rn);
void rdg_listeners_exit(struct rdg_net *rn);

#endif /* _RDG_TRANSPORT_TRANSPORT_H */
