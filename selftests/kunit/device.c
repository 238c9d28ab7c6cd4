// SPDX-License-Identifier: GPL-2.0
/* The fake transports, in the place of verbs and TCP. They also say which addresses are local. */

#include "rig.h"
#include "transport.h"

#define RIG_PACKET_MAX	4096

struct rig_ud {
	struct rdg_ud	base;
	u8		packet[RIG_PACKET_MAX];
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
static enum rdg_reason rig_link_send(struct rdg_link *base, struct rdg_tx_frame *frame, bool *done)
{
	struct rig_link *link = rig_link_of(base);
	struct rig *rig = plugged;
	u32 i, len = 0;

	if (rig->broken || frame->nr_vecs > base->max_vecs || frame->len > rig->hello.frame_size) {
		rdg_tx_frame_done(frame);
		return RDG_REASON_QP_ERROR;
	}
	for (i = 0; i < frame->nr_vecs; i++) {
		memcpy(rig->flat + len, bvec_virt(&frame->vecs[i]), frame->vecs[i].bv_len);
		len += frame->vecs[i].bv_len;
	}
	rig->room--;
	rig->frames++;
	rdg_tx_frame_done(frame);
	if (rig->finishes_lone && frame->lone) {
		*done = true;
	} else {
		link->inflight_bytes += len;
		link->inflight_data += frame->has_data;
	}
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

static struct rdg_tx_frame *rig_stream_get_frame(struct rdg_link *base)
{
	return rig_link_of(base)->unpushed ? NULL : &plugged->frame;
}

static enum rdg_reason rig_stream_send(struct rdg_link *base, struct rdg_tx_frame *frame,
				       bool *done)
{
	rig_link_of(base)->unpushed = true;
	return RDG_REASON_NONE;
}

static void rig_stream_push(struct rdg_link *base)
{
	struct rig_link *link = rig_link_of(base);

	might_sleep();
	if (link->closed || !link->unpushed || !plugged->room)
		return;
	KUNIT_EXPECT_EQ(plugged->test, rig_link_send(base, &plugged->frame, NULL),
			RDG_REASON_NONE);
	link->unpushed = false;
	rig_flush(plugged);
}

/* A link that sends only in process context, and has no one-sided work. */
static const struct rdg_link_ops rig_stream_ops = {
	.connect	= rig_link_connect,
	.get_frame	= rig_stream_get_frame,
	.send		= rig_stream_send,
	.push		= rig_stream_push,
	.close		= rig_link_close,
};

struct rig_link *rig_link_create(struct rig *rig, enum rdg_transport_id transport,
				 const struct rdg_peer_key *ends)
{
	struct rig_link *link = kzalloc(sizeof(*link), GFP_ATOMIC);

	if (!link)
		return NULL;
	rdg_link_init(&link->base, transport, rig->pushes ? &rig_stream_ops : &rig_link_ops,
		      RIG_FRAME_SIZE);
	link->base.max_vecs = rig->max_vecs;
	link->base.access = rig->pushes ? 0 : rig->access;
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
		rdg_link_cancel_push(&link->base);
		rdg_link_events->release(&link->base);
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
		rdg_link_events->sent(&link->base, len, has_data);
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
	if (job->is_lease ? link->registered[job->slot] : job->priv) {
		list_del(&job->node);
		if (job->is_lease)
			link->registered[job->slot] = NULL;
		job->events->done(&link->base, job);
		return true;
	}

	if (rig->hooks && rig->hooks->job)
		rig->hooks->job(rig, job);
	job->priv = link;
	if (job->is_lease) {
		list_del(&job->node);
		job->reg_failed = rig->no_mrs;
		link->registered[job->slot] = job->reg_failed ? NULL : job;
	}
	job->events->posted(&link->base, job, false);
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
		count += !!link->registered[slot];
	return count;
}

static struct rdg_link *rig_create_link(enum rdg_transport_id id, const struct rdg_peer_key *key)
{
	struct rig_link *link = plugged->no_links ? NULL : rig_link_create(plugged, id, key);

	return link ? &link->base : NULL;
}

static struct rdg_link *rig_create_rdma_link(struct rdg_net *rn, const struct rdg_peer_key *key)
{
	return rig_create_link(RDG_TRANSPORT_RDMA, key);
}

static struct rdg_link *rig_create_tcp_link(struct rdg_net *rn, const struct rdg_peer_key *key)
{
	return rig_create_link(RDG_TRANSPORT_TCP, key);
}

static int rig_get_device(struct net *net, const struct rdg_addr *addr,
			  struct rdg_device_info *info)
{
	if (info)
		*info = (struct rdg_device_info) { .name = "rig", .access = plugged->access };
	return 0;
}

bool __wrap_rdg_addr_is_local(struct net *net, const struct rdg_addr *addr)
{
	u32 ip = ntohl(rdg_addr_v4(addr));

	return ip == RIG_LOCAL || (ip == RIG_ALT_LOCAL && plugged->has_alternate);
}

bool __wrap_rdg_addr_find_local(struct net *net, const struct rdg_prefix *prefix, int vrf,
				struct rdg_addr *addr)
{
	*addr = rig_addr(RIG_ALT_LOCAL);
	return plugged->has_alternate && rdg_prefix_holds(prefix, addr);
}

static struct rig_ud *rig_ud_of(struct rdg_ud *ud)
{
	return container_of(ud, struct rig_ud, base);
}

static void rig_ud_close(struct rdg_ud *ud)
{
	plugged->ud = NULL;
	kfree(rig_ud_of(ud));
}

static int rig_ud_mtu(const struct rdg_ud *ud)
{
	return plugged->mtu;
}

static void *rig_ud_buffer(struct rdg_ud *ud)
{
	return plugged->ud_room ? rig_ud_of(ud)->packet : NULL;
}

static void rig_ud_send(struct rdg_ud *ud, u32 len)
{
	KUNIT_EXPECT_LE(plugged->test, len, plugged->mtu);
	plugged->ud_room--;
	if (plugged->hooks && plugged->hooks->packet)
		plugged->hooks->packet(plugged, rig_ud_of(ud)->packet, len);
}

static const struct rdg_ud_ops rig_ud_ops = {
	.mtu	= rig_ud_mtu,
	.buffer	= rig_ud_buffer,
	.send	= rig_ud_send,
	.close	= rig_ud_close,
};

static struct rdg_ud *rig_open_ud(struct rdg_net *rn, const struct rdg_group_key *key, bool receive,
				  struct rdg_ud_client *client)
{
	struct rig_ud *ud;

	if (plugged->mtu <= 0 || WARN_ON(plugged->ud))
		return NULL;
	ud = kzalloc(sizeof(*ud), GFP_KERNEL);
	if (!ud)
		return NULL;
	ud->base = (struct rdg_ud) { &rig_ud_ops, client };
	plugged->ud = &ud->base;
	return plugged->ud;
}

void rig_multicast(struct rig *rig, u32 source, const void *data, u32 len)
{
	KUNIT_ASSERT_NOT_NULL(rig->test, rig->ud);
	rig->ud->client->receive(rig->ud->client, htonl(source), data, len);
}

void rig_kick_group(struct rig *rig)
{
	rig->ud->client->wake(rig->ud->client);
}

static bool rig_rdma_is_on(const struct rdg_net *rn)
{
	return !plugged->no_rdma;
}

static bool rig_tcp_is_on(const struct rdg_net *rn)
{
	return rdg_cfg(rn, tcp);
}

/* Requests come from rig_knock(), so a listener is needed only to be asked about devices. */
static void *rig_listen(struct rdg_net *rn)
{
	return rn;
}

static void rig_unlisten(void *listener)
{
}

static bool rig_may_serve(void *listener, const struct rdg_addr *addr)
{
	return !plugged->no_device;
}

const struct rdg_transport rig_transport = {
	.is_on		= rig_rdma_is_on,
	.create_link	= rig_create_rdma_link,
	.listen		= rig_listen,
	.unlisten	= rig_unlisten,
	.may_serve	= rig_may_serve,
	.get_device	= rig_get_device,
	.open_ud	= rig_open_ud,
};

const struct rdg_transport rig_tcp_transport = {
	.is_on		= rig_tcp_is_on,
	.create_link	= rig_create_tcp_link,
};
