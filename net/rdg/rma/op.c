// SPDX-License-Identifier: GPL-2.0
/*
 * One-sided operations, from sendmsg to their status.
 *
 * Sockets take turns, a slice each. One socket's operations to one destination
 * overlap only if they are of the same kind: a write that is replayed can then
 * undo no later atomic, and no read needs a fence.
 */

#include "internal.h"

/* The operation's local memory is the msg's pin. */
int rdg_op_create(struct rdg_msg *msg, const struct rdg_op_args *args)
{
	msg->op = kzalloc(sizeof(*msg->op), GFP_KERNEL_ACCOUNT);
	if (!msg->op)
		return -ENOMEM;
	msg->op->msg = msg;
	msg->op->args = *args;
	msg->cookie = args->cookie;
	msg->flags = RDG_DATA_USED | (args->silent && !msg->len ? RDG_DATA_SILENT : 0);
	return 0;
}

static struct rdg_op *rdg_op_after(struct rdg_sendq *sendq, struct rdg_op *op)
{
	return list_is_last(&op->node, &sendq->ops) ? NULL : list_next_entry(op, node);
}

static void rdg_ops_schedule(struct rdg_sendq *sendq, struct rdg_op *next)
{
	struct rdg_peer *peer = sendq->flow->peer;

	lockdep_assert_held(&peer->lock);

	sendq->next_op = next;
	if (!next ||
	    next->args.access != list_first_entry(&sendq->ops, struct rdg_op, node)->args.access)
		list_del_init(&sendq->op_turn);
	else if (list_empty(&sendq->op_turn))
		list_add_tail(&sendq->op_turn, &peer->op_turns);
}

void rdg_op_enqueue(struct rdg_op *op)
{
	struct rdg_sendq *sendq = op->msg->sendq;

	op->id = sendq->flow->peer->next_op_id++;
	list_add_tail(&op->node, &sendq->ops);
	rdg_ops_schedule(sendq, sendq->next_op ?: op);
	rdg_count_id(sendq->ep->rn,
		     op->args.access == RDG_ACCESS_READ ? RDG_C_rdma_reads :
		     op->args.access == RDG_ACCESS_WRITE ? RDG_C_rdma_writes :
							   RDG_C_rdma_atomics, 1);
}

void rdg_op_requested(struct rdg_op *op, u32 len)
{
	struct rdg_sendq *sendq = op->msg->sendq;

	op->requested += len;
	list_del_init(&sendq->op_turn);
	rdg_ops_schedule(sendq, op->requested < op->msg->pin->len ? op : rdg_op_after(sendq, op));
}

void rdg_op_finished(struct rdg_op *op, u32 len)
{
	struct rdg_msg *msg = op->msg;

	op->finished += len;
	msg->flow->peer->last_used = jiffies;
	if (msg->sendq->next == msg)
		rdg_tx_flow_set_next(msg->sendq, msg);
}

static int rdg_op_status(const struct rdg_op *op, enum rdg_failure failure)
{
	/* A refused datagram too has arrived, and so has the data before it. */
	if (!failure || failure == RDG_FAIL_NO_PORT || failure == RDG_FAIL_NO_ROOM)
		return RDS_RDMA_SUCCESS;
	if (failure == RDG_FAIL_COOKIE)
		return RDS_RDMA_REMOTE_ERROR;
	if (op->args.access == RDG_ACCESS_ATOMIC && op->begun)
		return op->finished ? RDS_RDMA_SUCCESS : RDS_RDMA_DROPPED;
	if (failure == RDG_FAIL_CANCELLED)
		return RDS_RDMA_CANCELED;
	return op->begun ? RDS_RDMA_DROPPED : RDS_RDMA_OTHER_ERROR;
}

/* Free @op. Its status goes to the socket once the device has let go. */
void rdg_op_settle(struct rdg_op *op, enum rdg_failure failure)
{
	struct rdg_sendq *sendq = op->msg->sendq;
	struct rdg_op *next = sendq->next_op == op ? rdg_op_after(sendq, op) : sendq->next_op;

	op->msg->pin->status = rdg_op_status(op, failure);
	list_del(&op->node);
	rdg_ops_schedule(sendq, next);
	rdg_slices_forget(sendq->flow->peer, op);
}

/*
 * A transfer is good only as far as the owner confirmed; and those behind it begin
 * anew, as it may overwrite them. Not even a read's completion is trusted: when its
 * queue pair fails midway, soft-RoCE may complete it as a success.
 */
static void rdg_sendq_resume_ops(struct rdg_sendq *sendq)
{
	struct rdg_op *op, *next = NULL;

	list_for_each_entry(op, &sendq->ops, node) {
		if (rdg_is_numbered(&op->msg->num))
			continue;
		if (op->args.access != RDG_ACCESS_ATOMIC) {
			op->confirmed = next ? 0 : op->confirmed;
			op->finished = op->confirmed;
		}
		if (op->begun && op->requested > op->finished)
			rdg_count(sendq->ep->rn, rdma_replayed);
		op->requested = op->finished;
		if (!next && rdg_msg_awaits_op(op->msg))
			next = op;
	}
	rdg_ops_schedule(sendq, next);
	rdg_tx_flow_set_next(sendq, sendq->next);
}

/* A link has come up, and what did not arrive over the last has lost its number. */
void rdg_ops_resume(struct rdg_peer *peer)
{
	struct rdg_sendq *sendq;

	list_for_each_entry(sendq, &peer->tx.sendqs, peer_node)
		if (!list_empty(&sendq->ops))
			rdg_sendq_resume_ops(sendq);
}
