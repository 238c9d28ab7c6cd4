/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The whole interface between the protocol and the transports below it.
 *
 * A link carries frames in order, without loss, until it fails. Its peer calls
 * the operations with the peer's lock held, so they neither sleep nor call up.
 * A link calls up from softirq or process context, holding no lock of its own,
 * and delivers one frame at a time. Once the peer has closed a link it ignores
 * the link's calls.
 */
#ifndef _RDG_LINK_H
#define _RDG_LINK_H

#include <linux/bvec.h>
#include <linux/rdg_netlink.h>

#include "addr.h"
#include "wire.h"

#define RDG_STAGE_SIZE		8192U
#define RDG_FRAME_VECS		8U

struct rdg_net;

/* It has no padding, so it can be hashed as bytes. */
struct rdg_peer_key {
	struct rdg_addr	local;
	struct rdg_addr	remote;
	u16		tos;
	u16		mirror;		/* the far end of an address talking to itself */
};

/*
 * A frame on its way out. Headers and small datagrams are copied to @stage,
 * which the link owns. @vecs lists the frame's bytes in order: pieces of
 * @stage, and other pages, to which the link takes its own references.
 */
struct rdg_frame {
	struct page	*stage;
	u32		staged;
	u32		len;
	u32		nr_vecs;
	bool		has_data;
	struct bio_vec	vecs[RDG_FRAME_VECS];
};

/* A frame that has come in, at the start of a compound page. */
struct rdg_arrival {
	struct page	*page;
	u32		len;
	bool		may_keep;	/* the link can do without the page */
	bool		kept;		/* out: a socket now shares the page */
	bool		starved;	/* out: the sender wants more credits */
};

struct rdg_link;

struct rdg_link_ops {
	/* Leads to rdg_link_replied() or rdg_link_failed(). */
	void (*connect)(struct rdg_link *link, const struct rdg_wire_hello *hello);
	/* NULL only while frames are in flight. */
	struct rdg_frame *(*get_frame)(struct rdg_link *link);
	/* Leads to rdg_link_sent(), unless it gives a reason to end the link. */
	enum rdg_reason (*send)(struct rdg_link *link, struct rdg_frame *frame);
	/* Leads to rdg_link_release(). */
	void (*close)(struct rdg_link *link);
};

struct rdg_link {
	const struct rdg_link_ops *ops;
	struct rdg_peer	*peer;		/* referenced; set once, by the peer */
	u32		frame_size;	/* the longest frame it can receive */
	/* The rest is valid once a reply or a frame has arrived. */
	u32		max_vecs;
	u32		qpn;
	const char	*device;	/* NULL if there is none */
};

/* Calls up to the protocol. */
bool rdg_link_request(struct rdg_link *link, struct rdg_net *rn,
		      const struct rdg_peer_key *key, const void *data, size_t len,
		      struct rdg_wire_hello *reply);
void rdg_link_replied(struct rdg_link *link, const void *data, size_t len);
void rdg_link_receive(struct rdg_link *link, struct rdg_arrival *arrival);
void rdg_link_posted(struct rdg_link *link, unsigned int buffers);
void rdg_link_sent(struct rdg_link *link, u32 len, bool has_data);
void rdg_link_failed(struct rdg_link *link, enum rdg_reason reason);
void rdg_link_release(struct rdg_link *link);

/* The transports. Creating a link does not sleep. */
struct rdg_link *rdg_loop_create(struct rdg_net *rn, const struct rdg_peer_key *key);
struct rdg_link *rdg_verbs_create(struct rdg_net *rn, const struct rdg_peer_key *key);

struct rdg_device_info {
	char	name[64];
	u32	links;
	u32	max_sge;
	u32	max_qp;
	u8	protocol;	/* enum rdg_dev_protocol */
};

int rdg_verbs_device_of(struct net *net, const struct rdg_addr *addr,
			struct rdg_device_info *info);
bool rdg_verbs_device_next(struct net *net, unsigned long *index,
			   struct rdg_device_info *info);
int rdg_verbs_listen(struct rdg_net *rn);
void rdg_verbs_unlisten(struct rdg_net *rn);
int rdg_verbs_register(void);
void rdg_verbs_unregister(void);

#endif /* _RDG_LINK_H */
