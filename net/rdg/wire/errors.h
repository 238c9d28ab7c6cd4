/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Every way in which a peer can break the protocol. The rdg_protocol_error tracepoint
 * shows these names, and Documentation/protocol.md explains them.
 */
#ifndef _RDG_WIRE_ERRORS_H
#define _RDG_WIRE_ERRORS_H

#define RDG_PROTO_ERRORS(X)						\
	X(NONE, none)							\
	X(HELLO_MALFORMED, hello_malformed)				\
	X(HELLO_REJECT_MISPLACED, hello_reject_misplaced)		\
	X(HELLO_REJECTED_AS_INVALID, hello_rejected_as_invalid)		\
	X(HELLO_NO_EPOCH, hello_no_epoch)				\
	X(HELLO_CONTRADICTS_EPOCH, hello_contradicts_epoch)		\
	X(HELLO_NEW_EPOCH_ON_ALTERNATE, hello_new_epoch_on_alternate)	\
	X(FRAME_TOO_SHORT, frame_too_short)				\
	X(FRAME_TOO_LONG, frame_too_long)				\
	X(FRAME_FLAGS, frame_flags)					\
	X(FRAME_CLOSE, frame_close)					\
	X(FRAME_BEFORE_REPLY, frame_before_reply)			\
	X(FRAME_WITHOUT_CREDIT, frame_without_credit)			\
	X(FRAME_TOO_MANY_CREDITS, frame_too_many_credits)		\
	X(FRAME_SEQ, frame_seq)						\
	X(ACK_GOES_BACK, ack_goes_back)					\
	X(ACK_OF_UNSENT, ack_of_unsent)					\
	X(AGREED_WITHOUT_ASK, agreed_without_ask)			\
	X(RECORD_CUT_SHORT, record_cut_short)				\
	X(RECORD_TYPE, record_type)					\
	X(RECORD_FLAGS, record_flags)					\
	X(RECORD_PORT, record_port)					\
	X(RECORD_LENGTH, record_length)					\
	X(DATAGRAM_TOTAL, datagram_total)				\
	X(DATAGRAM_WITHOUT_CREDIT, datagram_without_credit)		\
	X(DATAGRAM_UNFINISHED, datagram_unfinished)			\
	X(DATAGRAM_NOT_BEGUN, datagram_not_begun)			\
	X(FRAGMENT_MISSES_TOTAL, fragment_misses_total)			\
	X(END_WITHOUT_CREDIT, end_without_credit)			\
	X(TOO_MANY_REFUSALS, too_many_refusals)				\
	X(REFUSE_OF_NO_DATAGRAM, refuse_of_no_datagram)			\
	X(LEASE_REQ_ACCESS, lease_req_access)				\
	X(LEASE_REQ_LENGTH, lease_req_length)				\
	X(TOO_MANY_LEASE_REQS, too_many_lease_reqs)			\
	X(LEASE_UNREQUESTED, lease_unrequested)				\
	X(RETURN_COUNT, return_count)					\
	X(PATH_HALF_OFFER, path_half_offer)				\
	X(GROUP_MALFORMED, group_malformed)				\
	X(GROUP_SOURCE, group_source)					\
	X(READY_LENGTH, ready_length)					\
	X(PDU_TYPE, pdu_type)						\
	X(PDU_LENGTH, pdu_length)					\
	X(PDU_LEASE, pdu_lease)						\
	X(PDU_ANSWER, pdu_answer)					\
	X(RETURN_BEFORE_ANSWER, return_before_answer)			\
	X(WATCH_OP, watch_op)						\
	X(WATCH_ID_IN_USE, watch_id_in_use)				\
	X(BYTES_UNREQUESTED, bytes_unrequested)

#define RDG_PROTO_ERROR_ID(id, name)	RDG_ERR_##id,

enum rdg_proto_error {
	RDG_PROTO_ERRORS(RDG_PROTO_ERROR_ID)
};

#endif /* _RDG_WIRE_ERRORS_H */
