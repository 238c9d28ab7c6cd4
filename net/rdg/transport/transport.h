/* SPDX-License-Identifier: GPL-2.0 */
/* A transport is a way to make links. main.c has the table of them. */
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

/* Only @create_link is required. That, @is_on and @may_serve must not sleep. */
struct rdg_transport {
	/* As the module loads and unloads. No namespace is set up at either time. */
	int (*init)(void);
	void (*exit)(void);

	/* Has the administrator turned it on? While it is off, it is only asked to listen. */
	bool (*is_on)(const struct rdg_net *rn);
	/* Returns a link that is ready for its connect operation, or NULL if memory is short. */
	struct rdg_link *(*create_link)(struct rdg_net *rn, const struct rdg_peer_key *ends);

	/*
	 * Take requests for links in a namespace. Returns the argument of the next three,
	 * or an error.
	 */
	void *(*listen)(struct rdg_net *rn);
	/* The settings have changed. Returns 0, or why it cannot listen as they say. */
	int (*relisten)(void *listener);
	/* When this returns, no request is being reported. */
	void (*unlisten)(void *listener);
	/* Might a local address have a device? This runs under RCU, and may overlap @unlisten. */
	bool (*may_serve)(void *listener, const struct rdg_addr *addr);

	/* Find the device of a local address. @info may be NULL. It fails as rdg_device_find(). */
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

/* transport.c */
int rdg_transports_register(const struct rdg_transport * const *transports,
			    const struct rdg_link_events *events);
void rdg_transports_unregister(void);
bool rdg_transport_is_on(const struct rdg_net *rn, enum rdg_transport_id id);
bool rdg_transport_is_allowed(struct rdg_net *rn, enum rdg_transport_id id,
			      const struct rdg_peer_key *key);
struct rdg_link *rdg_link_create(struct rdg_net *rn, enum rdg_transport_id id,
				 const struct rdg_peer_key *ends);
int rdg_device_find(struct rdg_net *rn, enum rdg_transport_id id, const struct rdg_addr *addr,
		    struct rdg_device_info *info);
int rdg_check_bindable(struct rdg_net *rn, enum rdg_transport_id id, const struct rdg_addr *addr,
		       struct rdg_device_info *info);
bool rdg_device_next(struct net *net, struct rdg_device_pos *pos, struct rdg_device_info *info);
int rdg_transport_access(struct rdg_net *rn, const struct rdg_peer_key *key);
struct rdg_ud *rdg_ud_open(struct rdg_net *rn, enum rdg_transport_id id,
			   const struct rdg_group_key *key, bool receive,
			   struct rdg_ud_client *client);

/* listeners.c */
int rdg_listeners_get(struct rdg_net *rn);
void rdg_listeners_put(struct rdg_net *rn);
int rdg_listeners_update(struct rdg_net *rn);
bool rdg_transport_may_serve(struct rdg_net *rn, enum rdg_transport_id id,
			     const struct rdg_addr *addr);
bool rdg_net_is_unused(const struct rdg_net *rn);
int rdg_listeners_init(struct rdg_net *rn);
void rdg_listeners_exit(struct rdg_net *rn);

#endif /* _RDG_TRANSPORT_TRANSPORT_H */
