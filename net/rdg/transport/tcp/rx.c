// SPDX-License-Identifier: GPL-2.0
/* Reading a link's stream, from the socket's callback. */

#include "internal.h"

#define RDG_TCP_RX_ORDER	get_order(RDG_TCP_FRAME_SIZE)
/* Credits must also cover the frames that wait in the sender's socket. */
#define RDG_TCP_CREDIT_FACTOR	4

/* Returns the whole body with its last part, and NULL before. It is no longer than a frame. */
const void *rdg_tcp_gather(struct rdg_tcp_link *tl, const struct rdg_pdu_part *part)
{
	void *body = page_address(tl->rx_page);

	if (part->len == part->total)
		return part->data;
	memcpy(body + part->offset, part->data, part->len);
	return part->last ? body : NULL;
}

static void rdg_tcp_rx_frame(struct rdg_tcp_link *tl, const void *data, u32 len)
{
	struct kvec piece = { (void *)data, len };
	struct rdg_rx_frame rx = { .pieces = &piece, .nr_pieces = 1, .len = len };
	struct page *spare = NULL;

	/* A socket may keep our page only if its replacement is already in hand. */
	if (data == page_address(tl->rx_page) && len > page_size(tl->rx_page) / 2)
		spare = rdg_net_alloc_pages(tl->rn, RDG_TCP_RX_ORDER, GFP_ATOMIC);
	rx.keep_size = spare ? page_size(spare) : 0;
	WRITE_ONCE(tl->confirmed, true);
	rdg_link_events->receive(&tl->link, &rx);
	if (rx.kept) {
		swap(tl->rx_page, spare);
		rdg_count(tl->rn, rx_frames_kept);
	}
	if (spare)
		put_page(spare);

	/* A link credit stands for no buffer here, so the first frame earns all the rest. */
	rdg_link_events->posted(&tl->link, 1 + tl->rx_credits);
	tl->rx_credits = 0;
	rdg_tcp_late_report(tl);
}

static enum rdg_proto_error rdg_tcp_rx_part(struct rdg_tcp_link *tl,
					    const struct rdg_pdu_part *part)
{
	const void *body;

	switch (part->type) {
	case RDG_PDU_NONE:
		return RDG_ERR_NONE;
	case RDG_PDU_REPLY:
		body = rdg_tcp_gather(tl, part);
		if (body)
			rdg_link_events->replied(&tl->link, body, part->total);
		return RDG_ERR_NONE;
	case RDG_PDU_FRAME:
		body = rdg_tcp_gather(tl, part);
		if (body)
			rdg_tcp_rx_frame(tl, body, part->total);
		return RDG_ERR_NONE;
	default:
		return rdg_tcp_rx_job(tl, part);
	}
}

static void rdg_tcp_rx_bytes(struct rdg_tcp_link *tl, const u8 *data, u32 len)
{
	enum rdg_proto_error error;
	struct rdg_pdu_part part;
	int used;

	for (; len && !READ_ONCE(tl->stopped); data += used, len -= used) {
		used = rdg_pdu_read(&tl->reader, &part, data, len);
		error = used < 0 ? part.error : rdg_tcp_rx_part(tl, &part);
		if (error) {
			rdg_tcp_protocol_error(tl, error);
			return;
		}
	}
}

static int rdg_tcp_rx_skb(read_descriptor_t *desc, struct sk_buff *skb, unsigned int offset,
			  size_t len)
{
	struct rdg_tcp_link *tl = desc->arg.data;
	struct skb_seq_state state;
	unsigned int done, block;
	const u8 *data;

	skb_prepare_seq_read(skb, offset, offset + len, &state);
	for (done = 0; done < len; done += block) {
		block = min_t(size_t, skb_seq_read(done, &data, &state), len - done);
		if (!block) {
			/* The packet lies in a device's memory, which the CPU cannot read. */
			rdg_tcp_fail(tl, RDG_REASON_DISCONNECTED);
			break;
		}
		rdg_tcp_rx_bytes(tl, data, block);
	}
	skb_abort_seq_read(&state);
	return len;
}

/* TCP calls this with the socket locked: from softirq, or as the lock's owner lets go. */
static void rdg_tcp_data_ready(struct sock *sk)
{
	struct rdg_tcp_link *tl = sk->sk_user_data;
	read_descriptor_t desc = { .arg.data = tl, .count = 1 };

	tl->reading = true;
	tl->ts.sock->ops->read_sock(sk, &desc, rdg_tcp_rx_skb);
	tl->reading = false;
}

/* Begin to read the link's socket, with whatever has come already. Returns 0 or an error. */
int rdg_tcp_rx_start(struct rdg_tcp_link *tl)
{
	struct sock *sk = tl->ts.sock->sk;
	int err = -EBUSY;

	tl->rx_credits = RDG_TCP_CREDIT_FACTOR * rdg_cfg(tl->rn, rx_ring) - RDG_LINK_CREDITS;
	tl->rx_page = rdg_net_alloc_pages(tl->rn, RDG_TCP_RX_ORDER, GFP_KERNEL);
	if (!tl->rx_page)
		return -ENOMEM;
	rdg_count(tl->rn, rx_buffers);

	lock_sock(sk);
	write_lock_bh(&sk->sk_callback_lock);
	/* A BPF program may have put the socket in a map, and so have taken its callbacks. */
	if (!sk->sk_user_data) {
		tl->old_data_ready = sk->sk_data_ready;
		sk->sk_user_data = tl;
		sk->sk_data_ready = rdg_tcp_data_ready;
		err = 0;
	}
	write_unlock_bh(&sk->sk_callback_lock);
	if (!err)
		rdg_tcp_data_ready(sk);
	release_sock(sk);
	if (err)
		net_warn_ratelimited("rdg: a BPF socket map has taken a TCP connection of ours\n");
	return err;
}

/* Undo as much of rdg_tcp_rx_start() as was done. When this returns, nothing is being read. */
void rdg_tcp_rx_stop(struct rdg_tcp_link *tl)
{
	if (tl->old_data_ready) {
		struct sock *sk = tl->ts.sock->sk;

		lock_sock(sk);
		write_lock_bh(&sk->sk_callback_lock);
		sk->sk_data_ready = tl->old_data_ready;
		sk->sk_user_data = NULL;
		write_unlock_bh(&sk->sk_callback_lock);
		release_sock(sk);
	}
	if (tl->rx_page) {
		put_page(tl->rx_page);
		rdg_uncount(tl->rn, rx_buffers);
	}
}
