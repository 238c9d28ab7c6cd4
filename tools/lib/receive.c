// SPDX-License-Identifier: MIT
/* What recvmsg returns becomes a typed event. */

#include <poll.h>

#include "util.h"

/* The kernel gives as many statuses as fit, so there is room for exactly one batch. */
union rdg_control {
	struct cmsghdr	header;
	char		room[RDG_EVENT_BATCH * CMSG_SPACE(sizeof(struct rds_rdma_notify))];
};

/* Another version of the module may have a longer structure, or a shorter one. */
static void rdg_copy_control(void *to, size_t size, const struct cmsghdr *cmsg)
{
	size_t len = MIN(size, cmsg->cmsg_len - CMSG_LEN(0));

	memcpy(to, CMSG_DATA(cmsg), len);
	memset((char *)to + len, 0, size - len);
}

static void rdg_take_pktinfo(struct rdg_event *event, const struct cmsghdr *cmsg)
{
	union rdg_address *to = &event->datagram.to;
	struct rdg_pktinfo info;

	rdg_copy_control(&info, sizeof(info), cmsg);
	event->datagram.node = info.node;
	to->in6.sin6_family = AF_INET6;
	to->in6.sin6_scope_id = rdg_address_scope(&event->address);
	memcpy(&to->in6.sin6_addr, info.addr, sizeof(info.addr));
	rdg_address_normalize(to);
}

static void rdg_take_ours(struct rdg_event *event, const struct cmsghdr *cmsg)
{
	switch (cmsg->cmsg_type) {
	case RDG_PKTINFO:
		rdg_take_pktinfo(event, cmsg);
		break;
	case RDG_GROUP_POSITION:
		rdg_copy_control(&event->position, sizeof(event->position), cmsg);
		break;
	case RDG_REPORT:
		event->type = RDG_EVENT_REPORT;
		rdg_copy_control(&event->report, sizeof(event->report), cmsg);
		break;
	case RDG_DEST_EVENT:
		event->type = RDG_EVENT_ROOM;
		break;
	case RDG_PEER_EVENT:
		event->type = RDG_EVENT_PEER;
		rdg_copy_control(&event->peer, sizeof(event->peer), cmsg);
		break;
	case RDG_WATCH_EVENT:
		event->type = RDG_EVENT_WATCH;
		rdg_copy_control(&event->watch, sizeof(event->watch), cmsg);
		break;
	case RDG_MR_EVENT:
		event->type = RDG_EVENT_REGION;
		rdg_copy_control(&event->region, sizeof(event->region), cmsg);
		break;
	case RDG_GROUP_EVENT:
		event->type = RDG_EVENT_GROUP;
		rdg_copy_control(&event->group, sizeof(event->group), cmsg);
		break;
	}
}

static void rdg_take_rds(struct rdg_event *event, const struct cmsghdr *cmsg)
{
	struct rdg_statuses *statuses = &event->statuses;

	switch (cmsg->cmsg_type) {
	case RDS_CMSG_RDMA_DEST:
		rdg_copy_control(&event->datagram.cookie, sizeof(event->datagram.cookie), cmsg);
		break;
	case RDS_CMSG_RDMA_STATUS:
		event->type = RDG_EVENT_STATUSES;
		rdg_copy_control(&statuses->status[statuses->count++], sizeof(*statuses->status),
				 cmsg);
		break;
	case RDS_CMSG_CONG_UPDATE:
		event->type = RDG_EVENT_CONGESTION;
		rdg_copy_control(&event->congestion, sizeof(event->congestion), cmsg);
		break;
	case RDS_CMSG_ZCOPY_COMPLETION:
		if (event->type == RDG_EVENT_OTHER)
			event->type = RDG_EVENT_COMPLETIONS;
		rdg_copy_control(&event->completions, sizeof(event->completions), cmsg);
		break;
	}
}

static struct msghdr rdg_event_header(struct rdg_event *event, const struct iovec *buffer,
				      union rdg_control *control)
{
	return (struct msghdr) {
		.msg_name	= &event->address,
		.msg_namelen	= sizeof(event->address),
		.msg_iov	= (struct iovec *)buffer,
		.msg_iovlen	= 1,
		.msg_control	= control,
		.msg_controllen	= sizeof(*control),
	};
}

static void rdg_event_fill(struct rdg_event *event, struct msghdr *msg, size_t len, int flags)
{
	union rdg_address address = {};

	memcpy(&address, &event->address, MIN(msg->msg_namelen, sizeof(address)));
	memset(event, 0, sizeof(*event));
	event->address = address;
	/* Only a datagram has a sender. */
	if (msg->msg_namelen && !(flags & MSG_ERRQUEUE)) {
		event->type = RDG_EVENT_DATAGRAM;
		event->datagram.len = len;
	}
	for (struct cmsghdr *cmsg = CMSG_FIRSTHDR(msg); cmsg; cmsg = CMSG_NXTHDR(msg, cmsg)) {
		if (cmsg->cmsg_level == SOL_RDG)
			rdg_take_ours(event, cmsg);
		else if (cmsg->cmsg_level == SOL_RDS)
			rdg_take_rds(event, cmsg);
	}
}

int rdg_receive(int fd, struct rdg_event *event, void *buffer, size_t size, int flags)
{
	const struct iovec vector = { buffer, size };
	union rdg_control control;
	struct msghdr msg = rdg_event_header(event, &vector, &control);
	ssize_t len = recvmsg(fd, &msg, flags | MSG_TRUNC);

	if (len < 0)
		return -1;
	rdg_event_fill(event, &msg, len, flags);
	return 0;
}

int rdg_receive_many(int fd, struct rdg_event *events, const struct iovec *buffers,
		     unsigned int count, int flags)
{
	union rdg_control controls[RDG_RECEIVE_MAX];
	struct mmsghdr msgs[RDG_RECEIVE_MAX];
	int got;

	count = MIN(count, RDG_RECEIVE_MAX);
	for (unsigned int i = 0; i < count; i++)
		msgs[i].msg_hdr = rdg_event_header(&events[i], &buffers[i], &controls[i]);
	got = recvmmsg(fd, msgs, count, flags | MSG_TRUNC | MSG_WAITFORONE, NULL);
	for (int i = 0; i < got; i++)
		rdg_event_fill(&events[i], &msgs[i].msg_hdr, msgs[i].msg_len, flags);
	return got;
}

int rdg_next_event(int fd, struct rdg_event *event, void *buffer, size_t size, int timeout_ms)
{
	struct pollfd ready = { .fd = fd, .events = POLLIN };

	if (poll(&ready, 1, timeout_ms) < 0)
		return -1;
	if (!ready.revents)
		return rdg_fail(EAGAIN);
	/* POLLERR may also stand for the socket's error, which the plain receive returns. */
	if (ready.revents & POLLERR && !rdg_receive(fd, event, NULL, 0, MSG_ERRQUEUE))
		return 0;
	return rdg_receive(fd, event, buffer, size, MSG_DONTWAIT);
}
