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

#include "core/addr.h"
#include "wire/parse.h"

#define RDG_STAGE_SIZE		8192U
#define RDG_FRAME_VECS		8U

#define RDG_SLICE_PAGES		(DIV_ROUND_UP(RDG_SLICE_MAX, PAGE_SIZE) + 1)
/* Returned leases may await their invalidation while as many more are asked for. */
#define RDG_LEASES		(2 * RDG_SLICES)

struct rdg_net;
struct rdg_pin;

/*
 * A frame on its way out. Headers and small datagrams are copied to @stage,
 * which the link owns. @vecs lists the frame's bytes in order: pieces of
 * @stage, and other pages, to which the link takes its own references.
 */
struct rdg_tx_frame {
	struct page	*stage;
	u32		staged;
	u32		len;
	u32		nr_vecs;
	bool		has_data;
	struct bio_vec	vecs[RDG_FRAME_VECS];
	u32		nr_pins;
	struct rdg_pin	*pins[RDG_FRAME_VECS];	/* until rdg_tx_frame_done() */
};

/* Pinned user memory without a gap. */
struct rdg_span {
	struct page	**pages;
	u32		offset;		/* in the first page */
	u32		len;
};

/*
 * At most a slice of memory, to expose to the other end or to transfer to or
 * from it. It stays valid until rdg_link_job_done() or rdg_link_release().
 */
struct rdg_job {
	struct list_head node;		/* the link's to use... */
	void		*priv;		/* ...as is this */
	struct rdg_span	span;
	u64		addr;		/* with @rkey: set by exposing, used by a transfer */
	u32		rkey;
	u8		access;		/* enum rdg_access */
	u8		slot;		/* of an exposure: unique, below RDG_LEASES */
	bool		is_lease;
	bool		refused;	/* out: it could not be exposed, and is done with */
	bool		used;		/* a transfer was made */
	bool		swap;		/* an atomic that compares and swaps */
	u64		compare_add;
	u64		swap_with;
};

/* A frame that has come in, at the start of a compound page. */
struct rdg_rx_frame {
	struct page	*page;
	u32		len;
	bool		may_keep;	/* the link can do without the page */
	bool		kept;		/* out: a socket now shares the page */
	bool		starved;	/* out: the sender wants more credits */
};

static inline u32 rdg_span_pages(const struct rdg_span *span)
{
	return DIV_ROUND_UP(span->offset + span->len, PAGE_SIZE);
}

struct rdg_link;

struct rdg_link_ops {
	/* Leads to rdg_link_replied() or rdg_link_failed(). */
	void (*connect)(struct rdg_link *link, const struct rdg_wire_hello *hello);
	/* NULL only while frames are in flight. */
	struct rdg_tx_frame *(*get_frame)(struct rdg_link *link);
	/* Leads to rdg_link_sent(), unless it gives a reason to end the link. */
	enum rdg_reason (*send)(struct rdg_link *link, struct rdg_tx_frame *frame);
	/* Both keep their order, and lead to rdg_link_job_posted(). */
	void (*reg)(struct rdg_link *link, struct rdg_job *job);
	void (*transfer)(struct rdg_link *link, struct rdg_job *job);
	/* The CPU sees what was written when this returns. Like send(), it may fail. */
	enum rdg_reason (*invalidate)(struct rdg_link *link, struct rdg_job *job);
	/* Leads to rdg_link_release(). */
	void (*close)(struct rdg_link *link);
};

struct rdg_link {
	const struct rdg_link_ops *ops;
	struct rdg_peer	*peer;		/* referenced; set once, by the peer */
	struct rdg_rma_link	*rdma;		/* the peer's, made on first use */
	u32		frame_size;	/* the longest frame it can receive */
	/* The rest is valid once a reply or a frame has arrived. */
	u32		max_vecs;
	u32		qpn;
	u8		access;		/* the enum rdg_access that it is able to do */
	const char	*device;	/* NULL if there is none */
	u8		gids[2][16] __aligned(8); /* ours and theirs, with a device */
	u32		tx_depth;
	u32		rx_depth;
};

/* Calls up to the protocol. */
bool rdg_link_request(struct rdg_link *link, struct rdg_net *rn,
		      const struct rdg_peer_key *key, const void *data, size_t len,
		      struct rdg_wire_hello *reply);
void rdg_link_replied(struct rdg_link *link, const void *data, size_t len);
void rdg_link_receive(struct rdg_link *link, struct rdg_rx_frame *rx);
void rdg_link_posted(struct rdg_link *link, unsigned int buffers);
void rdg_link_sent(struct rdg_link *link, u32 len, bool has_data);
void rdg_tx_frame_done(struct rdg_tx_frame *frame);
/* The job is ahead of any frame sent from now on. With @more, another call follows at once. */
void rdg_link_job_posted(struct rdg_link *link, struct rdg_job *job, bool more);
/* It was transferred or invalidated. For a transfer this may overtake the above. */
void rdg_link_job_done(struct rdg_link *link, struct rdg_job *job);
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
	u8	access;		/* as in a link */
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
