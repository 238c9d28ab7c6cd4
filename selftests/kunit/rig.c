// SPDX-License-Identifier: GPL-2.0

#include <linux/prandom.h>
#include <linux/unaligned.h>

#include "rig.h"
#include "sock/sock.h"

#define RIG_LOG_SIZE	4096
#define RIG_SPORT	99

static struct rig *rig_of(struct rdg_link *link)
{
	return container_of(link, struct rig, link);
}

static void rig_log_record(struct rig *rig, const struct rdg_record *rec)
{
	seq_buf_printf(&rig->log, " %c", "?DFMLAEGR"[rec->type]);
	if (rec->type <= RDG_REC_FIRST)
		seq_buf_printf(&rig->log, "%u>", rec->sport);
	seq_buf_printf(&rig->log, "%llu", rec->type == RDG_REC_REFUSE ? rec->value : rec->dport);

	if (rig->payload_len + rec->len <= RIG_PAYLOAD_MAX)
		memcpy(rig->payload + rig->payload_len, rec->payload, rec->len);
	rig->payload_len += rec->len;
}

static bool rig_log_frame(struct rig *rig, u32 len)
{
	static const char * const closes[] = {
		"", " ASK", " STAY", " AGREED", " GOODBYE", " DENIED"
	};
	int used, at = rdg_header_parse(&rig->last, rig->flat, len);
	struct rdg_record rec;

	if (at < 0)
		return false;
	if (at < len || rig->last.close)
		seq_buf_puts(&rig->log, " |");
	for (; at < len; at += used) {
		used = rdg_record_parse(&rec, rig->flat + at, len - at);
		if (used < 0)
			return false;
		rig_log_record(rig, &rec);
	}
	seq_buf_puts(&rig->log, closes[rig->last.close]);
	return true;
}

static struct rdg_frame *rig_link_get_frame(struct rdg_link *link)
{
	struct rig *rig = rig_of(link);

	return rig->room ? &rig->frame : NULL;
}

/* A frame that breaks the link's limits ends it, which no test expects. */
static enum rdg_reason rig_link_send(struct rdg_link *link, struct rdg_frame *frame)
{
	struct rig *rig = rig_of(link);
	u32 i, len = 0;

	if (frame->nr_vecs > link->max_vecs || frame->len > rig->hello.frame_size)
		return RDG_REASON_QP_ERROR;
	for (i = 0; i < frame->nr_vecs; i++) {
		memcpy(rig->flat + len, bvec_virt(&frame->vecs[i]), frame->vecs[i].bv_len);
		len += frame->vecs[i].bv_len;
	}
	rig->room--;
	rig->frames++;
	rig->inflight_bytes += len;
	rig->inflight_data += frame->has_data;
	return len == frame->len && rig_log_frame(rig, len) ? RDG_REASON_NONE : RDG_REASON_QP_ERROR;
}

static void rig_link_close(struct rdg_link *link)
{
	rig_of(link)->inflight_bytes = 0;
	rig_of(link)->inflight_data = 0;
}

static const struct rdg_link_ops rig_link_ops = {
	.get_frame	= rig_link_get_frame,
	.send		= rig_link_send,
	.close		= rig_link_close,
};

const char *rig_sent(struct rig *rig)
{
	const char *text = seq_buf_used(&rig->log) ? seq_buf_str(&rig->log) + strlen(" | ") : "";

	text = kunit_kstrdup_const(rig->test, text, GFP_KERNEL);
	seq_buf_clear(&rig->log);
	return text;
}

u64 rig_count_id(struct rig *rig, enum rdg_counter id)
{
	return rdg_counter_read(rig->rn, id) - rig->counters[id];
}

static void rig_drop_link(struct rig *rig)
{
	if (rig->link.peer)
		rdg_link_failed(&rig->link, RDG_REASON_DISCONNECTED);
	rdg_link_release(&rig->link);
}

void rig_request(struct rig *rig, u64 next)
{
	struct rdg_wire_hello request, reply;

	rig_drop_link(rig);
	rig->link = (struct rdg_link) {
		.ops		= &rig_link_ops,
		.frame_size	= RIG_FRAME_SIZE,
		.max_vecs	= rig->max_vecs,
	};
	rig->room = RIG_PLENTY;
	rig->hello.next = next;
	rdg_hello_build(&request, &rig->hello);
	KUNIT_ASSERT_TRUE(rig->test, rdg_link_request(&rig->link, rig->rn, &rig->peer->key,
						      &request, sizeof(request), &reply));
	rig->hello.epoch = be64_to_cpu(reply.epoch);
}

void rig_connect(struct rig *rig, u64 next)
{
	rig_request(rig, next);
	rig->reply.credits = RIG_PLENTY;
	rig_deliver(rig, RDG_CLOSE_NONE);
	rdg_link_posted(&rig->link, RIG_PLENTY);
	KUNIT_ASSERT_EQ(rig->test, rig->peer->state, RDG_PEER_UP);
}

void rig_flush(struct rig *rig)
{
	rig->room = RIG_PLENTY;
	do {
		u32 len = rig->inflight_bytes;
		bool has_data = rig->inflight_data;

		rig->inflight_bytes = 0;
		rig->inflight_data -= has_data;
		rdg_link_sent(&rig->link, len, has_data);
	} while (rig->inflight_data);
}

/* The peer takes its work for queued already, so it never queues it. */
static void rig_stop_clock(struct rdg_peer *peer)
{
	cancel_delayed_work(&peer->work);
	peer->armed = true;
	peer->wake_at = jiffies;
}

void rig_idle(struct rig *rig)
{
	unsigned long port, long_ago = jiffies - 2 * rdg_cfg_jiffies(rig->rn, idle_timeout);
	struct rdg_peer *peer = rig->peer;
	struct rdg_flow *flow;

	spin_lock_bh(&peer->lock);
	xa_for_each(&peer->flows, port, flow)
		flow->last_used = long_ago;
	peer->last_used = long_ago;
	peer->ch.last_heard = jiffies;
	peer->ch.next_beat = jiffies;
	rdg_peer_tick(peer);
	rig_stop_clock(peer);
	spin_unlock_bh(&peer->lock);
}

static struct rdg_port *rig_port(struct rig *rig, u16 number)
{
	return rdg_sk(rig->sockets[number - 1]->sk)->port;
}

void rig_send(struct rig *rig, u16 sport, u16 dport, u32 len)
{
	struct rdg_send send = { .key = rig->peer->key, .dport = dport };
	struct rdg_port *port = rig_port(rig, sport);
	struct kvec vec = { rig->pattern, len };
	struct iov_iter iter;

	iov_iter_kvec(&iter, ITER_SOURCE, &vec, 1, len);
	send.msg = rdg_msg_from_iter(&iter, len, 0);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(rig->test, send.msg);
	KUNIT_ASSERT_EQ(rig->test, rdg_port_send(port, port->user, &send), 0);
}

void rig_cancel(struct rig *rig, u16 sport)
{
	rdg_port_cancel(rig_port(rig, sport), NULL, 0);
}

int rig_recv(struct rig *rig, u16 port)
{
	struct kvec vec = { rig->payload, RIG_PAYLOAD_MAX };
	struct msghdr msg = {};

	return kernel_recvmsg(rig->sockets[port - 1], &msg, &vec, 1, vec.iov_len, MSG_DONTWAIT);
}

void rig_record(struct rig *rig, u8 type, u16 dport, u64 value, u32 len)
{
	struct rdg_wire_record *rec = page_address(rig->arrival.page) + rig->arrival.len;
	u8 *body = (u8 *)(rec + 1), *end = body;

	if (type == RDG_REC_FIRST) {
		put_unaligned_be32(value, end);
		end += sizeof(u32);
	} else if (type >= RDG_REC_GRANT) {
		put_unaligned_be64(value, end);
		end += sizeof(u64);
	}
	if (type == RDG_REC_REFUSE)
		*end++ = RDG_REFUSE_NO_PORT;
	memcpy(end, rig->pattern, len);
	end += len;

	*rec = (struct rdg_wire_record) {
		.type	= type,
		.length	= cpu_to_be16(end - body),
		.sport	= cpu_to_be16(type <= RDG_REC_FIRST ? RIG_SPORT : 0),
		.dport	= cpu_to_be16(dport),
	};
	rig->arrival.len += end - (u8 *)rec;
}

void rig_deliver(struct rig *rig, enum rdg_close close)
{
	struct rdg_wire_frame *hdr = page_address(rig->arrival.page);
	bool resumes = rig->hello.epoch == rig->peer->epoch;

	/* ACK_NOW keeps the ack timer out of it. */
	*hdr = (struct rdg_wire_frame) {
		.flags		= RDG_FRAME_ACK_NOW,
		.close		= close,
		.credits	= cpu_to_be16(rig->reply.credits),
		.seq		= cpu_to_be32(resumes ? lower_32_bits(rig->peer->rx_next) : 0),
		.ack		= cpu_to_be64(rig->reply.ack),
	};
	rig->reply = (struct rdg_header) { .ack = rig->reply.ack };
	rdg_link_receive(&rig->link, &rig->arrival);
	rig->arrival.len = sizeof(*hdr);
	rdg_link_posted(&rig->link, 1);
}

void rig_ack(struct rig *rig, u64 ack)
{
	rig->reply.ack = ack;
	rig_deliver(rig, RDG_CLOSE_NONE);
}

void rig_grant(struct rig *rig, u16 dport, u64 limit)
{
	rig_record(rig, RDG_REC_GRANT, dport, limit, 0);
	rig_deliver(rig, RDG_CLOSE_NONE);
}

static void *rig_alloc(struct kunit *test, size_t size)
{
	void *memory = kunit_kzalloc(test, size, GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, memory);
	return memory;
}

static void rig_put_page(void *page)
{
	put_page(page);
}

static struct page *rig_alloc_page(struct kunit *test, size_t size)
{
	struct page *page = alloc_pages(GFP_KERNEL | __GFP_COMP, get_order(size));

	KUNIT_ASSERT_NOT_NULL(test, page);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, rig_put_page, page), 0);
	return page;
}

static void rig_open(struct rig *rig, struct socket **sock, u16 port)
{
	struct sockaddr_in name = { .sin_family = AF_INET, .sin_port = htons(port) };

	KUNIT_ASSERT_EQ(rig->test, sock_create_kern(&init_net, rdg_family, SOCK_DGRAM, 0, sock), 0);
	KUNIT_ASSERT_EQ(rig->test, kernel_bind(*sock, (struct sockaddr *)&name, sizeof(name)), 0);
}

int rig_init(struct kunit *test)
{
	struct rig *rig = rig_alloc(test, sizeof(*rig));
	struct rdg_peer_key key = {};
	struct rnd_state random;
	struct rdg_peer *peer;
	int i;

	test->priv = rig;
	rig->test = test;
	rig->rn = rdg_net(&init_net);
	rig->hello = (struct rdg_hello) {
		.version = RDG_VERSION, .frame_size = RIG_FRAME_SIZE, .node = 1
	};
	rig->max_vecs = RDG_FRAME_VECS;
	rig->frame.stage = rig_alloc_page(test, RDG_STAGE_SIZE);
	rig->arrival.page = rig_alloc_page(test, RIG_FRAME_SIZE);
	rig->arrival.len = sizeof(struct rdg_wire_frame);
	rig->flat = rig_alloc(test, RIG_FRAME_SIZE);
	rig->payload = rig_alloc(test, RIG_PAYLOAD_MAX);
	rig->pattern = rig_alloc(test, RIG_PAYLOAD_MAX);
	prandom_seed_state(&random, 1);
	prandom_bytes_state(&random, rig->pattern, RIG_PAYLOAD_MAX);
	seq_buf_init(&rig->log, rig_alloc(test, RIG_LOG_SIZE), RIG_LOG_SIZE);
	for (i = 0; i < RDG_C_MAX; i++)
		rig->counters[i] = rdg_counter_read(rig->rn, i);
	for (i = 0; i < RIG_SOCKETS; i++)
		rig_open(rig, &rig->sockets[i], i + 1);

	/* From a range that is kept for documentation. */
	ipv6_addr_set_v4mapped(htonl(0xcb007101), &key.local.ip);
	ipv6_addr_set_v4mapped(htonl(0xcb007102), &key.remote.ip);
	peer = rdg_peer_lock(rig->rn, &key, NULL);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, peer);
	rig_stop_clock(peer);
	rdg_peer_unlock(peer);
	rig->peer = peer;
	rig_connect(rig, 0);
	return 0;
}

void rig_exit(struct kunit *test)
{
	struct rig *rig = test->priv;
	int i;

	if (!rig)
		return;
	if (rig->peer) {
		KUNIT_EXPECT_NE(test, rig->peer->reason, RDG_REASON_PROTOCOL);
		KUNIT_EXPECT_NE(test, rig->peer->reason, RDG_REASON_QP_ERROR);
		rig_drop_link(rig);
		/* Its work has to run once more, to free it. */
		spin_lock_bh(&rig->peer->lock);
		rig->peer->armed = false;
		rdg_peer_unlink(rig->peer);
		spin_unlock_bh(&rig->peer->lock);
	}
	for (i = 0; i < RIG_SOCKETS; i++)
		if (rig->sockets[i])
			sock_release(rig->sockets[i]);
	KUNIT_EXPECT_EQ(test, rig_count(rig, tx_queued), 0);
	KUNIT_EXPECT_EQ(test, rig_count(rig, tx_flows), 0);
	KUNIT_EXPECT_EQ(test, rig_count(rig, rx_flows), 0);
}
