// SPDX-License-Identifier: GPL-2.0
/* The fake transport. It is linked in place of verbs/, and also says which addresses are local. */

#include "rig.h"
#include "transport/ud.h"

#define RIG_PACKET_MAX	4096

struct rdg_ud {
	struct rdg_group	*group;
	u8			packet[RIG_PACKET_MAX];
};

typeof(rdg_addr_is_local) __wrap_rdg_addr_is_local;
typeof(rdg_addr_find_local) __wrap_rdg_addr_find_local;

/* KUnit runs one test at a time. */
static struct rig *plugged;

void rig_plug(struct rig *rig)
{
	plugged = rig;
}

static struct rig_link *rig_link_of(struct rdg_link *link)
{
	return container_of(link, struct rig_link, base);
}

/* Make @link the peer's current one. */
void rig_link_adopt(struct rig *rig, struct rig_link *link)
{
	rig->link = link;
	rig->room = RIG_PLENTY;
	/* The peer may have been forgotten, and made anew. */
	refcount_inc(&link->base.peer->ref);
	if (rig->peer)
		rdg_peer_put(rig->peer);
	rig->peer = link->base.peer;
}

static void rig_link_connect(struct rdg_link *base, const struct rdg_wire_hello *hello)
{
	struct rig_link *link = rig_link_of(base);

	WARN_ON(rdg_hello_parse(&link->request, hello, sizeof(*hello)));
	link->unanswered = true;
	if (link->request.path_probe)
		plugged->probe = link;
	else
		rig_link_adopt(plugged, link);
}

static struct rdg_tx_frame *rig_link_get_frame(struct rdg_link *base)
{
	return plugged->room ? &plugged->frame : NULL;
}

/* A frame that breaks the link's limits ends it, which no test expects. */
static enum rdg_reason rig_link_send(struct rdg_link *base, struct rdg_tx_frame *frame)
{
	struct rig_link *link = rig_link_of(base);
	struct rig *rig = plugged;
	u32 i, len = 0;

	if (rig->broken || frame->nr_vecs > base->max_vecs || frame->len > rig->hello.frame_size)
		return RDG_REASON_QP_ERROR;
	for (i = 0; i < frame->nr_vecs; i++) {
		memcpy(rig->flat + len, bvec_virt(&frame->vecs[i]), frame->vecs[i].bv_len);
		len += frame->vecs[i].bv_len;
	}
	rig->room--;
	rig->frames++;
	link->inflight_bytes += len;
	link->inflight_data += frame->has_data;
	return len == frame->len && rig_log_frame(rig, len) ? RDG_REASON_NONE : RDG_REASON_QP_ERROR;
}

static void rig_link_queue(struct rdg_link *base, struct rdg_job *job)
{
	job->priv = NULL;
	list_add_tail(&job->node, &rig_link_of(base)->jobs);
}

static enum rdg_reason rig_link_invalidate(struct rdg_link *base, struct rdg_job *job)
{
	if (plugged->broken)
		return RDG_REASON_QP_ERROR;
	rig_link_queue(base, job);
	return RDG_REASON_NONE;
}

static void rig_link_close(struct rdg_link *base)
{
	struct rig_link *link = rig_link_of(base);

	link->closed = true;
	if (plugged->link == link)
		plugged->link = NULL;
	if (plugged->probe == link)
		plugged->probe = NULL;
}

static const struct rdg_link_ops rig_link_ops = {
	.connect	= rig_link_connect,
	.get_frame	= rig_link_get_frame,
	.send		= rig_link_send,
	.reg		= rig_link_queue,
	.transfer	= rig_link_queue,
	.invalidate	= rig_link_invalidate,
	.close		= rig_link_close,
};

struct rig_link *rig_link_create(struct rig *rig, const struct rdg_peer_key *ends)
{
	struct rig_link *link = kzalloc(sizeof(*link), GFP_ATOMIC);

	if (!link)
		return NULL;
	link->base = (struct rdg_link) {
		.ops		= &rig_link_ops,
		.frame_size	= RIG_FRAME_SIZE,
		.max_vecs	= rig->max_vecs,
		.access		= rig->access,
	};
	link->ends = *ends;
	INIT_LIST_HEAD(&link->jobs);
	list_add_tail(&link->node, &rig->links);
	return link;
}

void rig_drop_link(struct rig *rig)
{
	if (rig->link)
		rdg_link_failed(&rig->link->base, RDG_REASON_DISCONNECTED);
}

/* Return: whether there was one to destroy. */
bool rig_release_links(struct rig *rig)
{
	struct rig_link *link, *next;
	bool any = false;

	list_for_each_entry_safe(link, next, &rig->links, node) {
		if (!link->closed || rig->slow_release)
			continue;
		list_del(&link->node);
		rdg_link_release(&link->base);
		kfree(link);
		any = true;
	}
	return any;
}

void rig_flush(struct rig *rig)
{
	struct rig_link *link = rig->link;

	if (!link)
		return;
	rig->room = RIG_PLENTY;
	do {
		u32 len = link->inflight_bytes;
		bool has_data = link->inflight_data;

		link->inflight_bytes = 0;
		link->inflight_data -= has_data;
		rdg_link_sent(&link->base, len, has_data);
	} while (link->inflight_data);
}

/* A lease comes twice, to be exposed and invalidated. A transfer is first posted, and then done. */
bool rig_do_job(struct rig *rig)
{
	struct rig_link *link = rig->link;
	struct rdg_job *job;

	job = link ? list_first_entry_or_null(&link->jobs, struct rdg_job, node) : NULL;
	if (!job)
		return false;
	if (job->is_lease ? link->leased_jobs[job->slot] : job->priv) {
		list_del(&job->node);
		if (job->is_lease)
			link->leased_jobs[job->slot] = NULL;
		rdg_link_job_done(&link->base, job);
		return true;
	}

	if (rig->hooks && rig->hooks->job)
		rig->hooks->job(rig, job);
	job->priv = link;
	if (job->is_lease) {
		list_del(&job->node);
		job->refused = rig->no_mrs;
		link->leased_jobs[job->slot] = job->refused ? NULL : job;
	}
	rdg_link_job_posted(&link->base, job, false);
	return true;
}

void rig_do_jobs(struct rig *rig)
{
	while (rig_do_job(rig))
		;
}

unsigned int rig_exposures(const struct rig_link *link)
{
	unsigned int slot, count = 0;

	for (slot = 0; slot < RDG_LEASES; slot++)
		count += !!link->leased_jobs[slot];
	return count;
}

struct rdg_link *rdg_verbs_create(struct rdg_net *rn, const struct rdg_peer_key *key)
{
	struct rig_link *link = plugged->no_links ? NULL : rig_link_create(plugged, key);

	return link ? &link->base : NULL;
}

int rdg_verbs_device_of(struct net *net, const struct rdg_addr *addr, struct rdg_device_info *info)
{
	if (info)
		*info = (struct rdg_device_info) { .name = "rig", .access = plugged->access };
	return 0;
}

bool rdg_verbs_device_next(struct net *net, unsigned long *index, struct rdg_device_info *info)
{
	return false;
}

/* Requests come from rig_knock(), so there is nothing to register or to listen on. */

int rdg_verbs_listen(struct rdg_net *rn)
{
	return 0;
}

void rdg_verbs_unlisten(struct rdg_net *rn)
{
}

int rdg_verbs_register(void)
{
	return 0;
}

void rdg_verbs_unregister(void)
{
}

bool __wrap_rdg_addr_is_local(struct net *net, const struct rdg_addr *addr)
{
	u32 ip = ntohl(rdg_addr_v4(addr));

	return ip == RIG_LOCAL || (ip == RIG_ALT_LOCAL && plugged->has_alternate);
}

bool __wrap_rdg_addr_find_local(struct net *net, const struct rdg_prefix *prefix,
				struct rdg_addr *addr)
{
	*addr = rig_addr(RIG_ALT_LOCAL);
	return plugged->has_alternate && rdg_prefix_holds(prefix, addr);
}

struct rdg_ud *rdg_ud_open(struct rdg_net *rn, struct rdg_group *group,
			   const struct rdg_addr *local, const struct rdg_addr *addr, bool receive)
{
	if (plugged->mtu <= 0 || WARN_ON(plugged->ud))
		return NULL;
	plugged->ud = kzalloc(sizeof(*plugged->ud), GFP_KERNEL);
	if (plugged->ud)
		plugged->ud->group = group;
	return plugged->ud;
}

void rdg_ud_close(struct rdg_ud *ud)
{
	plugged->ud = NULL;
	kfree(ud);
}

int rdg_ud_mtu(const struct rdg_ud *ud)
{
	return plugged->mtu;
}

void *rdg_ud_buffer(struct rdg_ud *ud)
{
	return plugged->ud_room ? ud->packet : NULL;
}

void rdg_ud_send(struct rdg_ud *ud, u32 len)
{
	KUNIT_EXPECT_LE(plugged->test, len, plugged->mtu);
	plugged->ud_room--;
	if (plugged->hooks && plugged->hooks->packet)
		plugged->hooks->packet(plugged, ud->packet, len);
}

void rig_multicast(struct rig *rig, u32 source, const void *data, u32 len)
{
	KUNIT_ASSERT_NOT_NULL(rig->test, rig->ud);
	rdg_group_heard(rig->ud->group, htonl(source), data, len);
}

void rig_kick_group(struct rig *rig)
{
	rdg_group_kick(rig->ud->group);
}
