/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM rdg

#if !defined(_TRACE_RDG_H) || defined(TRACE_HEADER_MULTI_READ)
#define _TRACE_RDG_H

#include <linux/tracepoint.h>

#include "core/addr.h"
#include "core/counters.h"
#include "wire/errors.h"
#include "wire/group.h"

#undef RDG_TRACE_STATE
#undef RDG_TRACE_REASON
#undef RDG_TRACE_ERROR
#undef RDG_TRACE_OPCODE
#define RDG_TRACE_STATE(id, name)	TRACE_DEFINE_ENUM(RDG_PEER_##id);
#define RDG_TRACE_REASON(id, name)	TRACE_DEFINE_ENUM(RDG_REASON_##id);
#define RDG_TRACE_ERROR(id, name)	TRACE_DEFINE_ENUM(RDG_ERR_##id);
#define RDG_TRACE_OPCODE(id, name)	TRACE_DEFINE_ENUM(RDG_OPCODE_##id);

RDG_STATES(RDG_TRACE_STATE)
RDG_REASONS(RDG_TRACE_REASON)
RDG_PROTO_ERRORS(RDG_TRACE_ERROR)
RDG_OPCODES(RDG_TRACE_OPCODE)

#undef RDG_TRACE_STATE
#undef RDG_TRACE_REASON
#undef RDG_TRACE_ERROR
#undef RDG_TRACE_OPCODE
#define RDG_TRACE_STATE(id, name)	{ RDG_PEER_##id, #name },
#define RDG_TRACE_REASON(id, name)	{ RDG_REASON_##id, #name },
#define RDG_TRACE_ERROR(id, name)	{ RDG_ERR_##id, #name },
#define RDG_TRACE_OPCODE(id, name)	{ RDG_OPCODE_##id, #name },

#define rdg_show_state(state) \
	__print_symbolic(state, RDG_STATES(RDG_TRACE_STATE) { -1, "" })
#define rdg_show_reason(reason) \
	__print_symbolic(reason, RDG_REASONS(RDG_TRACE_REASON) { -1, "" })
#define rdg_show_error(error) \
	__print_symbolic(error, RDG_PROTO_ERRORS(RDG_TRACE_ERROR) { -1, "" })
#define rdg_show_opcode(opcode) \
	__print_symbolic(opcode, RDG_OPCODES(RDG_TRACE_OPCODE) { -1, "" })

#define RDG_PEER_FIELDS \
	__array(u8, local, 16) \
	__array(u8, remote, 16)
#define RDG_PEER_ASSIGN(peer) do { \
	const struct rdg_peer_key *key = peer; \
	memcpy(__entry->local, &key->local.ip, 16); \
	memcpy(__entry->remote, &key->remote.ip, 16); \
} while (0)
#define RDG_PEER_FORMAT		"local=%pI6c remote=%pI6c "

TRACE_EVENT(rdg_peer_state,
	TP_PROTO(const struct rdg_peer_key *peer, u8 old, u8 new, u8 reason),
	TP_ARGS(peer, old, new, reason),
	TP_STRUCT__entry(RDG_PEER_FIELDS
			 __field(u8, old)
			 __field(u8, new)
			 __field(u8, reason)),
	TP_fast_assign(RDG_PEER_ASSIGN(peer);
		       __entry->old = old;
		       __entry->new = new;
		       __entry->reason = reason;),
	TP_printk(RDG_PEER_FORMAT "old=%s new=%s last_reason=%s",
		  __entry->local, __entry->remote, rdg_show_state(__entry->old),
		  rdg_show_state(__entry->new), rdg_show_reason(__entry->reason))
);

TRACE_EVENT(rdg_protocol_error,
	TP_PROTO(const struct rdg_peer_key *peer, u8 error),
	TP_ARGS(peer, error),
	TP_STRUCT__entry(RDG_PEER_FIELDS
			 __field(u8, error)),
	TP_fast_assign(RDG_PEER_ASSIGN(peer);
		       __entry->error = error;),
	TP_printk(RDG_PEER_FORMAT "error=%s",
		  __entry->local, __entry->remote, rdg_show_error(__entry->error))
);

TRACE_EVENT(rdg_completion_error,
	TP_PROTO(const struct rdg_peer_key *peer, u32 status, u32 vendor_err, u8 opcode),
	TP_ARGS(peer, status, vendor_err, opcode),
	TP_STRUCT__entry(RDG_PEER_FIELDS
			 __field(u32, status)
			 __field(u32, vendor_err)
			 __field(u8, opcode)),
	TP_fast_assign(RDG_PEER_ASSIGN(peer);
		       __entry->status = status;
		       __entry->vendor_err = vendor_err;
		       __entry->opcode = opcode;),
	TP_printk(RDG_PEER_FORMAT "status=%u vendor_err=0x%x opcode=%s",
		  __entry->local, __entry->remote, __entry->status, __entry->vendor_err,
		  rdg_show_opcode(__entry->opcode))
);

DECLARE_EVENT_CLASS(rdg_frame,
	TP_PROTO(const struct rdg_peer_key *peer, u32 len, u32 seq, u64 ack, u16 credits, u8 flags),
	TP_ARGS(peer, len, seq, ack, credits, flags),
	TP_STRUCT__entry(RDG_PEER_FIELDS
			 __field(u64, ack)
			 __field(u32, len)
			 __field(u32, seq)
			 __field(u16, credits)
			 __field(u8, flags)),
	TP_fast_assign(RDG_PEER_ASSIGN(peer);
		       __entry->ack = ack;
		       __entry->len = len;
		       __entry->seq = seq;
		       __entry->credits = credits;
		       __entry->flags = flags;),
	TP_printk(RDG_PEER_FORMAT "len=%u seq=%u ack=%llu credits=%u flags=%s",
		  __entry->local, __entry->remote, __entry->len, __entry->seq,
		  __entry->ack, __entry->credits,
		  __print_flags(__entry->flags, "|",
				{ RDG_FRAME_ACK_NOW, "ack_now" },
				{ RDG_FRAME_PROBE, "probe" },
				{ RDG_FRAME_PROBE_REPLY, "probe_reply" },
				{ RDG_FRAME_STARVED, "starved" }))
);

DEFINE_EVENT(rdg_frame, rdg_frame_tx,
	TP_PROTO(const struct rdg_peer_key *peer, u32 len, u32 seq, u64 ack, u16 credits, u8 flags),
	TP_ARGS(peer, len, seq, ack, credits, flags)
);

DEFINE_EVENT(rdg_frame, rdg_frame_rx,
	TP_PROTO(const struct rdg_peer_key *peer, u32 len, u32 seq, u64 ack, u16 credits, u8 flags),
	TP_ARGS(peer, len, seq, ack, credits, flags)
);

TRACE_EVENT(rdg_ack,
	TP_PROTO(const struct rdg_peer_key *peer, u64 old, u64 ack),
	TP_ARGS(peer, old, ack),
	TP_STRUCT__entry(RDG_PEER_FIELDS
			 __field(u64, ack)
			 __field(u32, released)),
	TP_fast_assign(RDG_PEER_ASSIGN(peer);
		       __entry->ack = ack;
		       __entry->released = ack - old;),
	TP_printk(RDG_PEER_FORMAT "ack=%llu released=%u",
		  __entry->local, __entry->remote, __entry->ack, __entry->released)
);

DECLARE_EVENT_CLASS(rdg_flow,
	TP_PROTO(const struct rdg_peer_key *peer, u16 port, u64 used, u64 limit),
	TP_ARGS(peer, port, used, limit),
	TP_STRUCT__entry(RDG_PEER_FIELDS
			 __field(u64, used)
			 __field(u64, limit)
			 __field(u16, port)),
	TP_fast_assign(RDG_PEER_ASSIGN(peer);
		       __entry->used = used;
		       __entry->limit = limit;
		       __entry->port = port;),
	TP_printk(RDG_PEER_FORMAT "port=%u used=%llu limit=%llu",
		  __entry->local, __entry->remote, __entry->port, __entry->used, __entry->limit)
);

DEFINE_EVENT(rdg_flow, rdg_flow_stall,
	TP_PROTO(const struct rdg_peer_key *peer, u16 port, u64 used, u64 limit),
	TP_ARGS(peer, port, used, limit)
);

DEFINE_EVENT(rdg_flow, rdg_flow_grant,
	TP_PROTO(const struct rdg_peer_key *peer, u16 port, u64 used, u64 limit),
	TP_ARGS(peer, port, used, limit)
);

TRACE_EVENT(rdg_datagram_failed,
	TP_PROTO(const struct rdg_peer_key *peer, u16 port, u32 len, int error, u8 fate),
	TP_ARGS(peer, port, len, error, fate),
	TP_STRUCT__entry(RDG_PEER_FIELDS
			 __field(u32, len)
			 __field(int, error)
			 __field(u16, port)
			 __field(bool, unknown)),
	TP_fast_assign(RDG_PEER_ASSIGN(peer);
		       __entry->len = len;
		       __entry->error = error;
		       __entry->port = port;
		       __entry->unknown = fate == RDG_FATE_UNKNOWN;),
	TP_printk(RDG_PEER_FORMAT "port=%u len=%u error=%d fate=%s",
		  __entry->local, __entry->remote, __entry->port, __entry->len, __entry->error,
		  __entry->unknown ? "unknown" : "not_delivered")
);

#define RDG_GROUP_FIELDS \
	__array(u8, group, 16) \
	__array(u8, other, 16) \
	__field(u16, port)
#define RDG_GROUP_ASSIGN(key, who) do { \
	memcpy(__entry->group, &(key)->addr.ip, 16); \
	memcpy(__entry->other, &(who)->ip, 16); \
	__entry->port = (key)->port; \
} while (0)
#define RDG_GROUP_FORMAT	"group=%pI6c port=%u other=%pI6c "

DECLARE_EVENT_CLASS(rdg_group_message,
	TP_PROTO(const struct rdg_group_key *key, const struct rdg_addr *addr,
		 const struct rdg_group_hdr *hdr),
	TP_ARGS(key, addr, hdr),
	TP_STRUCT__entry(RDG_GROUP_FIELDS
			 __field(u64, stream)
			 __field(u64, seq)
			 __field(u32, length)
			 __field(u8, type)),
	TP_fast_assign(RDG_GROUP_ASSIGN(key, addr);
		       __entry->stream = hdr->stream;
		       __entry->seq = hdr->seq;
		       __entry->length = hdr->length;
		       __entry->type = hdr->type;),
	TP_printk(RDG_GROUP_FORMAT "type=%s stream=%016llx seq=%llu length=%u",
		  __entry->group, __entry->port, __entry->other,
		  __print_symbolic(__entry->type, { 1, "beacon" }, { 2, "data" }, { 3, "pull" },
				   { 4, "poll" }, { 5, "end" }, { 6, "seek" }, { 7, "join" },
				   { 8, "ack" }, { 9, "leave" }),
		  __entry->stream, __entry->seq, __entry->length)
);

DEFINE_EVENT(rdg_group_message, rdg_group_tx,
	TP_PROTO(const struct rdg_group_key *key, const struct rdg_addr *addr,
		 const struct rdg_group_hdr *hdr),
	TP_ARGS(key, addr, hdr)
);

DEFINE_EVENT(rdg_group_message, rdg_group_rx,
	TP_PROTO(const struct rdg_group_key *key, const struct rdg_addr *addr,
		 const struct rdg_group_hdr *hdr),
	TP_ARGS(key, addr, hdr)
);

TRACE_EVENT(rdg_group_change,
	TP_PROTO(const struct rdg_group_key *key, const struct rdg_addr *addr, u8 change,
		 int error),
	TP_ARGS(key, addr, change, error),
	TP_STRUCT__entry(RDG_GROUP_FIELDS
			 __field(int, error)
			 __field(u8, change)),
	TP_fast_assign(RDG_GROUP_ASSIGN(key, addr);
		       __entry->error = error;
		       __entry->change = change;),
	TP_printk(RDG_GROUP_FORMAT "change=%s error=%d",
		  __entry->group, __entry->port, __entry->other,
		  __print_symbolic(__entry->change, { 0, "admitted" }, { 1, "left" },
				   { 2, "dropped" }, { 3, "lost" }),
		  __entry->error)
);

#endif /* _TRACE_RDG_H */

#include <trace/define_trace.h>
