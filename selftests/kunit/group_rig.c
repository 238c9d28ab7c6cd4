// SPDX-License-Identifier: GPL-2.0

#include "group_rig.h"

#define GROUP_LOG_SIZE	1024

static void group_log(struct group_rig *gr, const u8 *data, u32 len, bool multicast)
{
	static const char * const names[] = {
		"", "BEACON", "DATA", "PULL", "POLL", "END", "SEEK", "JOIN", "ACK", "LEAVE"
	};
	struct seq_buf *log = &gr->log;
	struct rdg_group_hdr hdr;

	if (rdg_group_parse(&hdr, (const void *)data, len - RDG_GROUP_HDR, multicast)) {
		seq_buf_puts(log, " malformed");
		return;
	}
	gr->last[hdr.type] = hdr;
	if (multicast && hdr.type == RDG_GROUP_BEACON)
		return;

	seq_buf_printf(log, " %s%s", multicast ? "*" : "", names[hdr.type]);
	if (hdr.type != RDG_GROUP_BEACON && (hdr.type < RDG_GROUP_END || hdr.type > RDG_GROUP_JOIN))
		seq_buf_printf(log, "%llu", hdr.seq);
	if (hdr.type == RDG_GROUP_DATA && hdr.offset)
		seq_buf_printf(log, "@%u", hdr.offset);
	if (hdr.type == RDG_GROUP_POLL)
		seq_buf_printf(log, "-%llu", hdr.sent);
	if (hdr.type == RDG_GROUP_ACK && len > RDG_GROUP_HDR)
		seq_buf_printf(log, "/%x", data[RDG_GROUP_HDR]);
	if (hdr.flags & RDG_GROUP_BROKEN)
		seq_buf_putc(log, '!');
}

static void group_log_record(struct rig *rig, const struct rdg_record *rec)
{
	if (rec->type <= RDG_REC_FIRST && !rec->sport && !rec->dport && !rec->flags)
		group_log(rig->priv, rec->payload, rec->data.total, false);
}

static void group_log_packet(struct rig *rig, const void *data, u32 len)
{
	group_log(rig->priv, data, len, true);
}

static const struct rig_hooks group_hooks = {
	.record	= group_log_record,
	.packet	= group_log_packet,
};

struct group_rig *group_rig_create(struct kunit *test)
{
	struct group_rig *gr = rig_alloc(test, sizeof(*gr));
	struct rig *rig = test->priv;

	gr->rig = rig;
	gr->message = rig_alloc(test, RIG_FRAME_SIZE);
	gr->stream = 1;
	gr->join_id = 1;
	seq_buf_init(&gr->log, rig_alloc(test, GROUP_LOG_SIZE), GROUP_LOG_SIZE);
	rig->priv = gr;
	rig->hooks = &group_hooks;
	rig->mtu = RIG_MTU;
	/* The test need not answer heartbeats while it lets the group's timeouts pass. */
	rig->rn->cfg.dead_timeout_ms = 600000;
	rig_set(rig, 1, RDG_GROUP_EVENTS, 1);
	return gr;
}

/* Return: the message, which lasts until the next. */
static const u8 *group_build(struct group_rig *gr, struct rdg_group_hdr *hdr, const void *body,
			     u32 len)
{
	u8 *message = gr->message;

	hdr->group = htonl(RIG_GROUP);
	hdr->port = RIG_GROUP_PORT;
	hdr->source = htonl(RIG_REMOTE);
	hdr->sport = hdr->type < RDG_GROUP_SEEK ? RIG_SPORT : 0;
	hdr->stream = gr->stream;
	hdr->join_id = gr->join_id;
	rdg_group_build((void *)message, hdr);
	memcpy(message + RDG_GROUP_HDR, body ?: gr->rig->pattern, len);
	return message;
}

void group_post(struct group_rig *gr, struct rdg_group_hdr hdr, const void *body, u32 len)
{
	rig_put(gr->rig, &(struct rdg_record) {
		.type		= RDG_REC_DATA,
		.payload	= group_build(gr, &hdr, body, len),
		.len		= RDG_GROUP_HDR + len,
	});
	rig_deliver(gr->rig, RDG_CLOSE_NONE);
}

void group_cast(struct group_rig *gr, struct rdg_group_hdr hdr, const void *body, u32 len)
{
	rig_multicast(gr->rig, RIG_REMOTE, group_build(gr, &hdr, body, len), RDG_GROUP_HDR + len);
}

const char *group_sent(struct group_rig *gr)
{
	struct rig *rig = gr->rig;

	/* The peer below is to hold nothing up. */
	rig_run(rig);
	rig_grant(rig, 0, SZ_1G);
	rig_flush(rig);
	return rig_take_text(rig, &gr->log, " ");
}

void group_expect_event(struct group_rig *gr, enum rdg_group_change change, int error)
{
	struct kunit *test = gr->rig->test;
	struct rdg_group_event event;

	KUNIT_ASSERT_EQ(test, rig_notice(gr->rig, 1, &event, sizeof(event)), RDG_GROUP_EVENT);
	KUNIT_EXPECT_EQ(test, event.change, change);
	KUNIT_EXPECT_EQ(test, event.error, error);
}
