// SPDX-License-Identifier: GPL-2.0
/*
 * What one socket sends to one group. A datagram is sent once every member has
 * given credit for it, and stays in the socket's buffer until each has acked it
 * or gone. So the slowest member sets the pace.
 */

#include <linux/random.h>
#include <trace/events/rdg.h>

#include "internal.h"

/*
 * One lost part costs a member the whole datagram. This many, behind all that its credit allows,
 * still fit its receive ring.
 */
#define RDG_PARTS_MAX	96

struct rdg_group_hdr rdg_stream_hdr(const struct rdg_stream *stream, enum rdg_group_type type)
{
	return (struct rdg_group_hdr) {
		.type = type, .stream = stream->key.id, .sport = stream->ep->port,
	};
}

/* Returns the cost of all datagrams below @seq, which is not settled. */
u64 rdg_stream_offset(struct rdg_stream *stream, u64 seq)
{
	const struct rdg_datagram *dgram = xa_load(&stream->datagrams, seq);

	return dgram ? dgram->offset : stream->total;
}

static bool rdg_stream_multicasts_bytes(const struct rdg_stream *stream, u32 len, u32 mtu)
{
	return len <= RDG_GROUP_SMALL ||
	       (stream->all_take_long && len <= RDG_PARTS_MAX * (mtu - RDG_GROUP_HDR));
}

/* Returns false if the multicast has no room for the rest. */
static bool rdg_stream_multicast(struct rdg_stream *stream, struct rdg_datagram *dgram, u32 mtu)
{
	bool bytes = rdg_stream_multicasts_bytes(stream, dgram->len, mtu);
	struct rdg_group_hdr hdr = rdg_stream_hdr(stream, bytes ? RDG_GROUP_DATA : RDG_GROUP_PULL);
	struct rdg_group *group = stream->group;
	struct rdg_ud *ud = group->rdma.ud;
	u32 len = 0;

	/* If this fails, members get no cookie and ask for the datagram as for a lost one. */
	if (!bytes && !dgram->cookie)
		dgram->cookie = rdg_rma_export(group->rn, dgram->msg, RDG_GROUP_HDR,
					       group->key.local.scope);
	hdr.seq = stream->sent;
	hdr.length = dgram->len;
	hdr.cookie = dgram->cookie;

	do {
		void *packet = ud->ops->buffer(ud);

		if (!packet)
			return false;
		hdr.offset = stream->fragment;
		rdg_group_put_header(group, &hdr, packet);
		if (bytes) {
			len = min(dgram->len - hdr.offset, mtu - RDG_GROUP_HDR);
			rdg_msg_read(dgram->msg, RDG_GROUP_HDR + hdr.offset,
				     packet + RDG_GROUP_HDR, len);
		}
		trace_rdg_group_tx(&group->key, &group->key.addr, &hdr);
		ud->ops->send(ud, RDG_GROUP_HDR + len);
		stream->fragment += len;
	} while (bytes && stream->fragment < dgram->len);
	return true;
}

/* Has a socket that closed before this one opened, on the same port, datagrams left? */
static bool rdg_stream_has_elder(const struct rdg_stream *stream)
{
	const struct rdg_stream *other;
	struct rb_node *next;

	for (next = rb_first(&stream->group->streams); (other = rdg_stream_of(rdg_step(&next)));)
		if (other->serial < stream->serial && other->ep->port == stream->ep->port &&
		    READ_ONCE(other->ep->closing) && other->settled != other->next)
			return true;
	return false;
}

static void rdg_stream_transmit(struct rdg_stream *stream)
{
	u32 mtu = stream->nr_hearing ? rdg_group_mtu(stream->group) : 0;
	struct rdg_datagram *dgram;

	if (stream->fenced && rdg_stream_has_elder(stream))
		return;
	stream->fenced = false;
	for (; (dgram = xa_load(&stream->datagrams, stream->sent)); stream->sent++) {
		if (dgram->offset >= stream->limit ||
		    (mtu && !rdg_stream_multicast(stream, dgram, mtu)))
			return;
		stream->fragment = 0;
		dgram->stamp = jiffies;
	}
}

/* Finish with the oldest datagram. */
static void rdg_stream_settle(struct rdg_stream *stream)
{
	struct rdg_datagram *dgram = xa_erase(&stream->datagrams, stream->settled);
	const struct rdg_group_key *key = &stream->group->key;
	enum rdg_failure failure = dgram->failure;
	enum rdg_fate fate = RDG_FATE_NOT_DELIVERED;
	struct rdg_endpoint *ep = stream->ep;

	if (failure && stream->settled < stream->sent)
		fate = RDG_FATE_UNKNOWN;
	else if (dgram->reached)
		fate = RDG_FATE_DELIVERED;
	else if (!failure)
		failure = RDG_FAIL_NO_PORT;
	stream->settled++;
	if (!failure)
		rdg_count(ep->rn, group_tx_delivered);
	else if (failure == RDG_FAIL_NO_PORT)
		rdg_count(ep->rn, group_tx_unheard);
	else
		rdg_count(ep->rn, group_tx_failed);

	rdg_sndbuf_settle(ep, &stream->account, rdg_cost(dgram->len), dgram->msg, key, failure,
			  fate);

	if (dgram->cookie)
		rdg_rma_unexport(ep->rn, dgram->cookie);
	rdg_msg_free(dgram->msg);
	kfree(dgram);
}

/* Give up every datagram, and so every member that lacks one. */
void rdg_stream_abort(struct rdg_stream *stream, enum rdg_failure failure)
{
	struct rdg_member *member;
	unsigned long addr;

	xa_for_each(&stream->members, addr, member)
		if (member->acked != stream->next)
			rdg_member_remove(stream, member, failure);
	while (stream->settled != stream->next)
		rdg_stream_settle(stream);
	stream->sent = stream->next;
	stream->fragment = 0;
	rdg_group_kick(stream->group);
}

static void rdg_stream_free(struct rdg_stream *stream)
{
	struct rdg_group *group = stream->group;
	struct rdg_member *member;
	unsigned long addr;

	xa_for_each(&stream->members, addr, member)
		rdg_member_remove(stream, member, RDG_FAIL_NONE);
	rb_erase(&stream->key.node, &group->streams);
	group->nr_streams--;
	/* A stream may have been waiting for this one. */
	if (stream->next)
		rdg_group_kick(group);
	rdg_uncount(group->rn, group_streams);
	rdg_endpoint_put(stream->ep);
	rdg_user_put(stream->user);
	kfree(stream);
}

/* Take stock of the members. Returns the first datagram that one of them lacks. */
static u64 rdg_stream_scan_members(struct rdg_stream *stream)
{
	struct rdg_member *member;
	u64 acked = stream->next;
	unsigned long addr;

	stream->limit = U64_MAX;
	stream->nr_hearing = 0;
	stream->all_take_long = true;
	xa_for_each(&stream->members, addr, member) {
		acked = min(acked, member->acked);
		stream->limit = min(stream->limit, member->limit);
		if (rdg_member_is_direct(stream, member))
			continue;
		stream->nr_hearing++;
		stream->all_take_long &= member->takes_long;
	}
	return acked;
}

/* Do all that is due. Only the group's work may call this once the stream is closing. */
void rdg_stream_run(struct rdg_stream *stream)
{
	struct rdg_member *member;
	unsigned long addr;
	u32 before;
	u64 acked;

	lockdep_assert_held(&stream->group->lock);

	list_del_init(&stream->ready_node);
	if (stream->closing && stream->settled != stream->next &&
	    rdg_group_due(stream->group, stream->ep->orphan_until))
		rdg_stream_abort(stream, RDG_FAIL_ORPHAN_TIMEOUT);

	do {
		before = stream->nr_members;
		acked = rdg_stream_scan_members(stream);
		rdg_stream_transmit(stream);
		while (stream->settled < min(acked, stream->sent))
			rdg_stream_settle(stream);
		xa_for_each(&stream->members, addr, member)
			rdg_member_serve(stream, member);
	} while (stream->nr_members != before);

	if (stream->closing && stream->settled == stream->next)
		rdg_stream_free(stream);
}

static int rdg_stream_enqueue(struct rdg_stream *stream, struct rdg_msg *msg, u32 len)
{
	struct rdg_datagram *dgram = kzalloc(sizeof(*dgram), GFP_KERNEL_ACCOUNT);
	struct rdg_group_hdr hdr = rdg_stream_hdr(stream, RDG_GROUP_DATA);
	struct rdg_endpoint *ep = stream->ep;

	if (!dgram || xa_insert(&stream->datagrams, stream->next, dgram, GFP_KERNEL_ACCOUNT)) {
		kfree(dgram);
		return -ENOMEM;
	}
	*dgram = (struct rdg_datagram) {
		.msg = msg, .offset = stream->total, .stamp = jiffies, .len = len,
	};
	hdr.seq = stream->next++;
	hdr.length = len;
	rdg_group_put_header(stream->group, &hdr, rdg_msg_head(msg));
	stream->total += rdg_cost(len);

	rdg_sndbuf_charge(ep, &stream->account, rdg_cost(len));
	rdg_count(ep->rn, group_tx_datagrams);
	return 0;
}

/**
 * rdg_stream_send() - queue a datagram for a group
 * @stream: the stream
 * @send: its msg, which begins with RDG_GROUP_HDR bytes of room
 *
 * On success the stream owns the msg, and otherwise the caller does.
 *
 * Context: Process context. May sleep.
 * Return: 0, -ENOMEM, or an error of rdg_sndbuf_admit().
 */
int rdg_stream_send(struct rdg_stream *stream, const struct rdg_send *send)
{
	struct rdg_group *group = stream->group;
	struct rdg_endpoint *ep = stream->ep;
	int err;

	mutex_lock(&group->lock);
	err = rdg_sndbuf_admit(ep, &stream->account.dest, send);
	if (err || !send->msg)
		goto unlock;
	err = rdg_stream_enqueue(stream, send->msg, send->msg->len - RDG_GROUP_HDR);
	if (err)
		goto unlock;

	/* While all hear the multicast, a send costs the same however many they are. */
	if (stream->nr_members && stream->nr_hearing == stream->nr_members &&
	    rdg_group_mtu(group)) {
		rdg_stream_transmit(stream);
		rdg_group_wake_at(group, jiffies + rdg_poll_delay(stream));
	} else {
		rdg_stream_run(stream);
	}
unlock:
	mutex_unlock(&group->lock);
	return err;
}

/**
 * rdg_stream_members() - count a stream's members
 * @stream: the stream
 *
 * Context: Any context.
 * Return: How many it has admitted.
 */
u32 rdg_stream_members(const struct rdg_stream *stream)
{
	return READ_ONCE(stream->nr_members);
}

/* The socket's streams only grow in number until it closes, so a walk needs no lock. */
#define rdg_for_each_stream(stream, ms) \
	list_for_each_entry_lockless(stream, &(ms)->streams, sock_node)

static bool rdg_stream_is_to(const struct rdg_stream *stream, const struct rdg_addr *addr, u16 port)
{
	return stream->group->key.port == port && rdg_addr_same(&stream->group->key.addr, addr);
}

/**
 * rdg_stream_find() - look for a socket's stream to a group
 * @ms: the socket's part in groups
 * @addr: the group's address
 * @dport: its port
 * @present: whether the host must have the stream's source
 *
 * A socket has several once it has had to choose its source again.
 *
 * Context: Any context but hardirq.
 * Return: The stream, which lasts as long as the socket; or NULL.
 */
struct rdg_stream *rdg_stream_find(struct rdg_mcast_sock *ms, const struct rdg_addr *addr,
				   u16 dport, bool present)
{
	struct rdg_stream *stream;

	rdg_for_each_stream(stream, ms) {
		const struct rdg_addr *source = &stream->group->key.local;

		if (rdg_stream_is_to(stream, addr, dport) &&
		    rdg_endpoint_is_in_vrf_of(ms->ep, source) &&
		    (!present || rdg_addr_is_local(ms->ep->rn->net, source)))
			return stream;
	}
	return NULL;
}

static struct rdg_stream *rdg_stream_create(struct rdg_group *group, struct rdg_mcast_sock *ms)
{
	struct rdg_endpoint *ep = ms->ep;
	struct rdg_stream *stream;

	if (group->nr_streams >= RDG_MAX_SENDERS) {
		rdg_count(ep->rn, group_limit);
		return ERR_PTR(-ENOBUFS);
	}
	stream = kzalloc(sizeof(*stream), GFP_KERNEL_ACCOUNT);
	if (!stream)
		return ERR_PTR(-ENOMEM);

	rdg_endpoint_get(ep);
	stream->ep = ep;
	stream->user = rdg_user_get(ep->user);
	stream->group = group;
	stream->beacon_at = jiffies;
	stream->serial = group->next_serial++;
	stream->fenced = rdg_stream_has_elder(stream);
	rdg_group_account_init(&stream->account, group->key.port);
	INIT_LIST_HEAD(&stream->ready_node);
	xa_init(&stream->datagrams);
	xa_init(&stream->members);
	do
		stream->key.id = get_random_u64();
	while (!rdg_keyed_add(&group->streams, &stream->key));
	group->nr_streams++;
	group->siblings_due = true;
	list_add_tail_rcu(&stream->sock_node, &ms->streams);
	rdg_count(ep->rn, group_streams);
	return stream;
}

/**
 * rdg_stream_open() - find or create a socket's stream to a group
 * @ms: the socket's part in groups
 * @key: the group
 *
 * Context: The caller holds the socket's lock. May sleep.
 * Return: The stream, which lasts as long as the socket; or -ENOBUFS or -ENOMEM.
 */
struct rdg_stream *rdg_stream_open(struct rdg_mcast_sock *ms, const struct rdg_group_key *key)
{
	struct rdg_endpoint *ep = ms->ep;
	struct rdg_stream *stream;
	struct rdg_group *group;
	unsigned int count = 0;

	rdg_for_each_stream(stream, ms) {
		if (!memcmp(&stream->group->key, key, sizeof(*key)))
			return stream;
		count++;
	}
	if (count >= RDG_MAX_GROUPS) {
		rdg_count(ep->rn, group_limit);
		return ERR_PTR(-ENOBUFS);
	}

	group = rdg_group_lock(ep, key);
	if (IS_ERR(group))
		return ERR_CAST(group);
	stream = rdg_stream_create(group, ms);
	rdg_group_kick_unlock(group);
	return stream;
}

/**
 * rdg_streams_list() - describe the members of all a socket's streams
 * @ms: the socket's part in groups
 * @entries: zeroed memory for the descriptions
 * @room: how many fit there
 *
 * Context: Process context. May sleep.
 * Return: How many members there are, which may be more than @room.
 */
u32 rdg_streams_list(struct rdg_mcast_sock *ms, struct rdg_group_member *entries, u32 room)
{
	struct rdg_member *member;
	struct rdg_stream *stream;
	unsigned long addr;
	u32 count = 0;

	rdg_for_each_stream(stream, ms) {
		const struct rdg_group_key *key = &stream->group->key;

		mutex_lock(&stream->group->lock);
		xa_for_each(&stream->members, addr, member) {
			if (count++ >= room)
				continue;
			memcpy(entries->group, &key->addr.ip, sizeof(entries->group));
			memcpy(entries->addr, &member->addr.ip, sizeof(entries->addr));
			entries->node = member->node;
			entries->port = key->port;
			if (rdg_member_is_direct(stream, member))
				entries->flags = RDG_MEMBER_DIRECT;
			entries++;
		}
		mutex_unlock(&stream->group->lock);
	}
	return count;
}

/**
 * rdg_streams_cancel() - withdraw what a socket has queued for a group
 * @ms: the socket's part in groups
 * @addr: the group's address, or NULL for every group
 * @dport: its port
 *
 * Context: Process context. May sleep.
 */
void rdg_streams_cancel(struct rdg_mcast_sock *ms, const struct rdg_addr *addr, u16 dport)
{
	struct rdg_stream *stream;

	rdg_for_each_stream(stream, ms) {
		if (addr && !rdg_stream_is_to(stream, addr, dport))
			continue;
		mutex_lock(&stream->group->lock);
		rdg_stream_abort(stream, RDG_FAIL_CANCELLED);
		rdg_stream_scan_members(stream);
		mutex_unlock(&stream->group->lock);
	}
}

/**
 * rdg_streams_release() - let go of a closing socket's streams
 * @ms: the socket's part in groups
 * @keep: whether they may finish sending
 *
 * Each stream's group frees it once it is empty. The caller must not use @ms again.
 *
 * Context: Follows rdg_endpoint_release(). May sleep.
 */
void rdg_streams_release(struct rdg_mcast_sock *ms, bool keep)
{
	struct rdg_stream *stream, *next;

	list_for_each_entry_safe(stream, next, &ms->streams, sock_node) {
		mutex_lock(&stream->group->lock);
		stream->closing = true;
		if (!keep)
			rdg_stream_abort(stream, RDG_FAIL_ORPHAN_LIMIT);
		rdg_group_kick_unlock(stream->group);
	}
}
