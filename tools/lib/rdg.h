/* SPDX-License-Identifier: MIT */
/*
 * librdg: helpers for rdg sockets, in librdg(3), and the messenger, in rdg_messenger(3).
 *
 * A function that fails returns -1 or NULL, and sets errno. Begin every structure that you
 * fill in with zeros: those are the defaults, and later versions give a meaning to "reserved".
 */
#ifndef LIBRDG_H
#define LIBRDG_H

#include <netinet/in.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <linux/rdg.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Addresses */

union rdg_address {
	struct sockaddr		sa;
	struct sockaddr_in	in;
	struct sockaddr_in6	in6;
};

/* Room for the text of any address, with its interface and its port. */
#define RDG_ADDRESS_TEXT	72

int rdg_address_make(union rdg_address *address, const char *host, uint16_t port);
int rdg_address_resolve(union rdg_address *address, const char *name, const char *port);
int rdg_address_parse(union rdg_address *address, const char *text);
const char *rdg_address_host(const union rdg_address *address, char text[RDG_ADDRESS_TEXT]);
const char *rdg_address_text(const union rdg_address *address, char text[RDG_ADDRESS_TEXT]);
uint16_t rdg_address_port(const union rdg_address *address);
socklen_t rdg_address_size(const union rdg_address *address);
void rdg_address_normalize(union rdg_address *address);
int rdg_address_compare(const union rdg_address *a, const union rdg_address *b);

/* Sockets */

int rdg_family(void);
int rdg_socket(const union rdg_address *local, int flags);
int rdg_local_address(int fd, union rdg_address *local);
int rdg_set_option(int fd, int name, int value);
int rdg_watch_begin(int fd, const union rdg_address *address);
int rdg_watch_end(int fd, const union rdg_address *address);
int rdg_withdraw(int fd, uint64_t id);
int rdg_withdraw_to(int fd, const union rdg_address *address);
const char *rdg_strerror(int error);

/* Regions */

int rdg_region_register(int fd, const void *memory, size_t len, uint32_t flags,
			const union rdg_address *peer, uint64_t *cookie);
int rdg_region_free(int fd, uint64_t cookie);
int rdg_region_revoke(int fd, uint64_t cookie);

/* Sending */

enum rdg_operation_type {
	RDG_READ = 1,
	RDG_WRITE,
	RDG_FETCH_ADD,
	RDG_COMPARE_SWAP,
};

struct rdg_operation {
	uint32_t	type;		/* enum rdg_operation_type */
	uint32_t	flags;		/* RDS_RDMA_NOTIFY_ME, RDS_RDMA_SILENT */
	uint64_t	cookie;		/* the remote region */
	uint64_t	offset;		/* the place in it */
	void		*local;		/* an atomic stores the old 8 bytes here */
	size_t		len;		/* of a read or a write */
	uint64_t	operand;	/* what an atomic adds, or swaps in */
	uint64_t	compare;
	uint64_t	token;		/* comes back in the status */
	uint64_t	reserved[2];
};

#define RDG_SEND_DONTWAIT	0x1
#define RDG_SEND_CONFIRM	0x2	/* report the delivery too */
#define RDG_SEND_TIMEOUT	0x4	/* use timeout_ms, and not the socket's timeout */
#define RDG_SEND_ZEROCOPY	0x8	/* the completion will name zerocopy_id */
#define RDG_SEND_USE_ONCE	0x10	/* the region in "offer" serves one operation */

struct rdg_send_options {
	uint32_t			flags;		/* RDG_SEND_* */
	uint32_t			timeout_ms;
	uint64_t			id;		/* for its report, and rdg_withdraw() */
	const union rdg_address		*from;		/* the source, on a wildcard socket */
	const struct rdg_operation	*operation;	/* runs before the datagram arrives */
	struct iovec			offer;		/* register this, and pass its cookie on */
	uint64_t			*offer_cookie;	/* receives that cookie */
	uint64_t			cookie;		/* pass on this region's cookie */
	uint32_t			zerocopy_id;
	uint32_t			reserved[7];
};

ssize_t rdg_send(int fd, const union rdg_address *to, const void *data, size_t len,
		 const struct rdg_send_options *options);
ssize_t rdg_sendv(int fd, const union rdg_address *to, const struct iovec *vectors, size_t count,
		  const struct rdg_send_options *options);

/* Receiving */

enum rdg_event_type {
	RDG_EVENT_OTHER,	/* something that this version does not know */
	RDG_EVENT_DATAGRAM,
	RDG_EVENT_STATUSES,	/* one-sided operations have ended */
	RDG_EVENT_COMPLETIONS,	/* zero-copy sends have ended, and no datagram was waiting */
	RDG_EVENT_CONGESTION,
	/* The rest are notices, which come with MSG_ERRQUEUE. */
	RDG_EVENT_REPORT,
	RDG_EVENT_ROOM,
	RDG_EVENT_PEER,
	RDG_EVENT_WATCH,
	RDG_EVENT_REGION,
	RDG_EVENT_GROUP,
};

#define RDG_EVENT_BATCH		8

struct rdg_datagram {
	size_t			len;	/* all of it, which is more than the buffer if it was cut */
	uint64_t		cookie;	/* of a region that came with it, or 0 */
	uint64_t		node;	/* with RDG_PKTINFO, the sender's node id... */
	union rdg_address	to;	/* ...and the local address or group, with port 0 */
};

struct rdg_statuses {
	uint32_t		count;
	struct rds_rdma_notify	status[RDG_EVENT_BATCH];
};

struct rdg_event {
	uint32_t		type;		/* enum rdg_event_type */
	union rdg_address	address;	/* the sender, or whom a notice is about */
	union {
		struct rdg_datagram	datagram;
		struct rdg_statuses	statuses;
		uint64_t		congestion;	/* see RDS_CMSG_CONG_UPDATE */
		struct rdg_report	report;
		struct rdg_peer_event	peer;
		struct rdg_watch_event	watch;
		struct rdg_mr_event	region;
		struct rdg_group_event	group;
	};
	struct rds_zcopy_cookies	completions;	/* they also come with datagrams */
	struct rdg_group_position	position;	/* with RDG_GROUP_POSITION */
	uint64_t			reserved[4];
};

#define RDG_RECEIVE_MAX		32

int rdg_receive(int fd, struct rdg_event *event, void *buffer, size_t size, int flags);
int rdg_receive_many(int fd, struct rdg_event *events, const struct iovec *buffers,
		     unsigned int count, int flags);
int rdg_next_event(int fd, struct rdg_event *event, void *buffer, size_t size, int timeout_ms);

/* The messenger */

#define RDG_MAX_PAYLOAD		(1U << 30)
#define RDG_MAX_INLINE		65536U		/* a larger payload goes by one-sided read */
#define RDG_MAX_HEADER		256U
#define RDG_MAX_DEPTH		15U

struct rdg_messenger;
struct rdg_call;

#define RDG_CALL_ONE_WAY	0x1

struct rdg_request {
	union rdg_address	from;
	uint32_t		flags;		/* RDG_CALL_* */
	uint32_t		depth;
	const void		*header;
	size_t			header_len;
	void			*data;
	size_t			len;
	void			*user;		/* for the program */
};

#define RDG_MESSENGER_REUSEPORT	0x1
#define RDG_MESSENGER_NODELAY	0x2	/* what a callback sends leaves at once */

struct rdg_messenger_options {
	void		(*handler)(void *arg, struct rdg_request *request);
	void		(*cancelled)(void *arg, struct rdg_request *request);
	void		*(*alloc)(void *arg, size_t len);	/* for payloads that arrive */
	void		(*free)(void *arg, void *payload);
	void		*arg;

	uint32_t	flags;		/* RDG_MESSENGER_* */
	uint32_t	max_payload;	/* of a request or a reply that it takes */
	uint32_t	max_clients;
	uint32_t	client_calls;
	uint64_t	client_bytes;
	uint64_t	total_bytes;
	uint64_t	pin_bytes;
	uint64_t	reserved[6];
};

enum rdg_outcome {
	RDG_REPLIED,		/* or, for a one-way message, given to the handler */
	RDG_HANDLER_FAILED,
	RDG_NOT_RUN,
	RDG_MAY_HAVE_RUN,
};

struct rdg_result {
	uint32_t	outcome;	/* enum rdg_outcome */
	int32_t		error;		/* 0, the handler's error, or an errno */
	void		*reply;		/* the program's to free, unless it gave the buffer */
	size_t		len;
	uint64_t	reserved[2];
};

struct rdg_call_args {
	const void	*data;
	size_t		len;
	const void	*header;	/* a few more bytes, which reach the handler apart */
	size_t		header_len;
	void		*reply;		/* where the reply goes; NULL to have it allocated */
	size_t		reply_size;
	void		(*done)(void *arg, const struct rdg_result *result);
	void		*arg;

	uint32_t	flags;		/* RDG_CALL_* */
	uint32_t	timeout_ms;	/* 0 for no deadline */
	uint32_t	depth;		/* one more than that of the request that waits for it */
	uint32_t	reserved[9];
};

struct rdg_messenger_stats {
	uint64_t	calls;		/* its own that have not ended */
	uint64_t	requests;	/* of others, until their answers are taken */
	uint64_t	clients;
	uint64_t	held_bytes;	/* in those requests and their replies */
	uint64_t	pinned_bytes;	/* by its reads */
	uint64_t	malformed;	/* these three count events */
	uint64_t	refused;
	uint64_t	read_retries;
	uint64_t	reserved[8];
};

struct rdg_messenger *rdg_messenger_open(const union rdg_address *local,
					 const struct rdg_messenger_options *options);
int rdg_messenger_close(struct rdg_messenger *messenger);
int rdg_messenger_fd(const struct rdg_messenger *messenger);
int rdg_messenger_socket(const struct rdg_messenger *messenger);
int rdg_messenger_run(struct rdg_messenger *messenger, int timeout_ms);
int rdg_messenger_flush(struct rdg_messenger *messenger, int timeout_ms);
void rdg_messenger_get_stats(const struct rdg_messenger *messenger,
			     struct rdg_messenger_stats *stats);

struct rdg_call *rdg_call_start(struct rdg_messenger *messenger, const union rdg_address *to,
				const struct rdg_call_args *args);
void rdg_call_cancel(struct rdg_call *call);
int rdg_call_wait(struct rdg_messenger *messenger, const union rdg_address *to,
		  const struct rdg_call_args *args, struct rdg_result *result);

int rdg_reply(struct rdg_request *request, int error, const void *data, size_t len);
int rdg_reply_in_place(struct rdg_request *request, int error, const void *data, size_t len,
		       void (*release)(void *arg), void *arg);

#ifdef __cplusplus
}
#endif

#endif /* LIBRDG_H */
