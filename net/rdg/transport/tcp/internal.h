/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A link over one TCP connection.
 *
 * Bytes are read as they arrive, in the socket's callback and so under its lock. Reading never
 * waits for room: the protocol's credits bound what comes, so two ends cannot block each other.
 * A lone frame is written at once if the socket is free. Everything else that touches the socket
 * may sleep, and runs in the link's push operation.
 *
 * The socket copies what is written to it. So no page of a program stays in TCP's queues, from
 * where it could be sent again after a free, a cancel or a close has completed.
 */
#ifndef _RDG_TRANSPORT_TCP_INTERNAL_H
#define _RDG_TRANSPORT_TCP_INTERNAL_H

#include <linux/hrtimer.h>
#include <net/sock.h>

#include "transport/transport.h"
#include "wire/parse.h"
#include "wire/pdu.h"

#define RDG_TCP_FRAME_SIZE	32768U

/* A socket, and an entry in its wait queue through which we hear of its events. */
struct rdg_tcp_sock {
	struct socket		*sock;		/* or NULL */
	wait_queue_entry_t	wait;
};

/* A PDU on its way out. The rest of its body is in @job's span, or in the frame around it. */
struct rdg_tcp_pdu {
	struct list_head	node;		/* in one of the link's lists, or empty */
	struct rdg_job		*job;
	struct rdg_wire_pdu	header;
	__be64			values[2];	/* of an atomic, or of its answer */
};

struct rdg_tcp_frame {
	struct rdg_tcp_pdu	pdu;
	struct rdg_tx_frame	frame;
};

/* Frames that are written, and that the protocol still takes to be in flight; see late.c. */
struct rdg_tcp_late {
	struct hrtimer		timer;
	u32			count;
	u32			lens[2];
};

struct rdg_tcp_link {
	/* These are set before the socket can call back, or need no lock. */
	struct rdg_link		link;
	struct rdg_net		*rn;
	struct rdg_peer_key	ends;
	struct rdg_tcp_sock	ts;
	void			(*old_data_ready)(struct sock *sk);
	struct work_struct	close_work;
	atomic_t		users;		/* the protocol, and a listener that sets it up */
	struct kref		ref;		/* it keeps only the memory */
	bool			stopped;	/* it has failed, or is closed */
	bool			confirmed;	/* a frame has come */
	struct {
		struct rdg_wire_ends	ends;	/* a reply leaves this out */
		struct rdg_wire_hello	hello;
	} greeting;
	struct rdg_tcp_pdu	greeting_pdu;

	/* Receiving, under the socket's lock. */
	bool			reading;
	struct rdg_pdu_reader	reader;
	struct page		*rx_page;	/* gathers a body that comes in several parts */
	struct rdg_job		*rx_job;	/* whose bytes are arriving */
	u32			rx_credits;	/* beyond a new link's, and yet to be announced */

	/* Sending. These belong to the push operation, or while @queue is empty to @lock. */
	u32			begun;		/* what is written of the first PDU in @queue */
	struct bio_vec		vecs[1 + RDG_SLICE_PAGES + RDG_FRAME_VECS];
	u32			written;

	/* Protects the rest. */
	spinlock_t		lock;
	struct list_head	queue;		/* PDUs in the order of the stream */
	struct list_head	free_frames;
	unsigned int		nr_frames;
	unsigned long		frames_needed;	/* when none was last to spare */
	struct rdg_tcp_late	late;

	/* As the initiator of one-sided operations. */
	struct rdg_tcp_pdu	transfers[RDG_SLICES];	/* used in turn */
	unsigned int		next_transfer;
	struct list_head	awaited;	/* jobs whose answer has yet to come */

	/* As the owner. A lease's PDU has its job, and carries its answer. */
	struct rdg_tcp_pdu	leases[RDG_LEASES];
	DECLARE_BITMAP(unused, RDG_LEASES);	/* the leases that may still be used */
	struct list_head	lease_events;	/* jobs to report as registered or invalidated */
};

static inline struct rdg_tcp_link *rdg_tcp_link(struct rdg_link *link)
{
	return container_of(link, struct rdg_tcp_link, link);
}

/* beacon.c */
struct rdg_ud *rdg_tcp_open_ud(struct rdg_net *rn, const struct rdg_group_key *key, bool receive,
			       struct rdg_ud_client *client);

/* late.c */
void rdg_tcp_late_init(struct rdg_tcp_link *tl);
bool rdg_tcp_late_add(struct rdg_tcp_link *tl, const struct rdg_tx_frame *frame);
void rdg_tcp_late_report(struct rdg_tcp_link *tl);

/* link.c */
void rdg_tcp_fail(struct rdg_tcp_link *tl, enum rdg_reason reason);
void rdg_tcp_protocol_error(struct rdg_tcp_link *tl, enum rdg_proto_error error);
void rdg_tcp_link_put(struct rdg_tcp_link *tl);
void rdg_tcp_evict(struct rdg_tcp_link *tl);
struct rdg_tcp_link *rdg_tcp_accept(struct rdg_net *rn, struct socket *sock,
				    const struct rdg_peer_key *ends, const u8 *request, u32 len);

/* listen.c */
int rdg_tcp_listen_init(void);
void rdg_tcp_listen_exit(void);
void *rdg_tcp_listen(struct rdg_net *rn);
int rdg_tcp_relisten(void *data);
void rdg_tcp_unlisten(void *data);

/* rma.c */
void rdg_tcp_reg(struct rdg_link *link, struct rdg_job *job);
void rdg_tcp_transfer(struct rdg_link *link, struct rdg_job *job);
enum rdg_reason rdg_tcp_invalidate(struct rdg_link *link, struct rdg_job *job);
void rdg_tcp_jobs_init(struct rdg_tcp_link *tl);
void rdg_tcp_report_leases(struct rdg_tcp_link *tl);
void rdg_tcp_transfer_written(struct rdg_tcp_link *tl, struct rdg_job *job);
enum rdg_proto_error rdg_tcp_rx_job(struct rdg_tcp_link *tl, const struct rdg_pdu_part *part);

/* rx.c */
const void *rdg_tcp_gather(struct rdg_tcp_link *tl, const struct rdg_pdu_part *part);
int rdg_tcp_rx_start(struct rdg_tcp_link *tl);
void rdg_tcp_rx_stop(struct rdg_tcp_link *tl);

/* socket.c */
struct socket *rdg_tcp_socket(struct rdg_net *rn, int type, const struct rdg_addr *addr, u16 port);
void rdg_tcp_set_tos(struct socket *sock, u8 tos);
int rdg_tcp_get_name(struct socket *sock, bool remote, struct rdg_addr *addr, u16 *port);
void rdg_tcp_watch(struct rdg_tcp_sock *ts, struct socket *sock, wait_queue_func_t wake);
struct socket *rdg_tcp_unwatch(struct rdg_tcp_sock *ts);
void rdg_tcp_abort(struct socket *sock);
void rdg_tcp_reject(struct socket *sock, struct rdg_wire_hello *hello);

/* tx.c */
struct rdg_tx_frame *rdg_tcp_get_frame(struct rdg_link *link);
enum rdg_reason rdg_tcp_send(struct rdg_link *link, struct rdg_tx_frame *frame, bool *done);
int rdg_tcp_tx_start(struct rdg_tcp_link *tl);
int rdg_tcp_write(struct rdg_tcp_link *tl);
void rdg_tcp_tx_stop(struct rdg_tcp_link *tl);

#endif /* _RDG_TRANSPORT_TCP_INTERNAL_H */
