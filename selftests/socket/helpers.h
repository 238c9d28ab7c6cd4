/* SPDX-License-Identifier: GPL-2.0 */
/* Sockets, checked datagrams and notices, and every suite's main(). */
#ifndef HELPERS_H
#define HELPERS_H

#include <arpa/inet.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <linux/rdg.h>
#include <linux/sockios.h>

#include "harness.h"

#define KIB		1024
#define MIB		(1024 * KIB)
#define COST(len)	((long)(len) + RDG_DATAGRAM_OVERHEAD)
/* No test binds this port, and the kernel never picks it. */
#define CLOSED_PORT	9
#define SYSCTL		"/proc/sys/net/rdg/"
/* The length of the datagrams that congest() sends. */
#define FILLER		1000
#define NR_PATTERNS	65536

static int family;
static unsigned char patterns[RDG_MAX_DATAGRAM + NR_PATTERNS];
static unsigned char inbox[RDG_MAX_DATAGRAM + 1];

struct addr {
	union {
		struct sockaddr		sa;
		struct sockaddr_in	in;
		struct sockaddr_in6	in6;
	};
	socklen_t len;
};

struct sock {
	int		fd;
	struct addr	addr;
};

static inline struct addr addr_of(const char *ip, int port)
{
	struct addr a = { .in6 = { .sin6_port = htons(port) } };
	bool v6 = strchr(ip, ':');

	a.sa.sa_family = v6 ? AF_INET6 : AF_INET;
	a.len = v6 ? sizeof(a.in6) : sizeof(a.in);
	inet_pton(a.sa.sa_family, ip, v6 ? (void *)&a.in6.sin6_addr : &a.in.sin_addr);
	return a;
}

static inline int port_of(struct addr a)
{
	return ntohs(a.in.sin_port);
}

static inline bool same_addr(struct addr a, struct addr b)
{
	return a.len == b.len && !memcmp(&a.sa, &b.sa, a.len);
}

static inline struct addr name_of(int fd)
{
	struct addr a = { .len = sizeof(a.in6) };

	ASSERT_OK(getsockname(fd, &a.sa, &a.len));
	return a;
}

static inline int bind_to(int fd, struct addr a)
{
	return bind(fd, &a.sa, a.len);
}

static inline int connect_to(int fd, struct addr a)
{
	return connect(fd, &a.sa, a.len);
}

static inline int disconnect(int fd)
{
	return connect_to(fd, (struct addr) { .sa.sa_family = AF_UNSPEC, .len = 2 });
}

static inline int unbound(void)
{
	int fd = sys(socket(family, SOCK_SEQPACKET, 0));

	ASSERT_LE(0, fd);
	return fd;
}

static inline struct sock bound(const char *ip, int port)
{
	int fd = unbound();

	ASSERT_OK(bind_to(fd, addr_of(ip, port)));
	return (struct sock) { fd, name_of(fd) };
}

static inline struct sock local(void)
{
	return bound("127.0.0.1", 0);
}

static inline void set_option(int fd, int level, int name, int value)
{
	ASSERT_OK(setsockopt(fd, level, name, &value, sizeof(value)));
}

static inline int get_option(int fd, int level, int name)
{
	socklen_t len = sizeof(int);
	int value;

	ASSERT_OK(getsockopt(fd, level, name, &value, &len));
	return value;
}

/* Of both buffers. The kernel doubles what it is given. */
static inline struct sock with_buffers(struct sock s, int size)
{
	set_option(s.fd, SOL_SOCKET, SO_SNDBUFFORCE, size / 2);
	set_option(s.fd, SOL_SOCKET, SO_RCVBUFFORCE, size / 2);
	return s;
}

/* A socket that is quick to fill. */
static inline struct sock small(void)
{
	return with_buffers(local(), 32 * KIB);
}

static inline int queued(int fd, int request)
{
	int amount;

	ASSERT_OK(ioctl(fd, request, &amount));
	return amount;
}

static inline int poll_for(int fd, int events, int timeout_ms)
{
	struct pollfd p = { .fd = fd, .events = events };

	return poll(&p, 1, timeout_ms) < 0 ? -1 : p.revents;
}

static inline int events_now(int fd)
{
	return poll_for(fd, POLLIN | POLLOUT, 0);
}

static inline bool becomes(int fd, int event)
{
	return poll_for(fd, event, PATIENCE_MS) & event;
}

static inline long long counter(const char *name)
{
	return read_field("/proc/thread-self/net/rdg/counters", name);
}

/* The content of the datagram numbered @seq. */
static inline void *pattern(unsigned int seq)
{
	return patterns + seq % NR_PATTERNS;
}

static inline long send_seq(int fd, struct addr to, size_t len, unsigned int seq, int flags)
{
	return sendto(fd, pattern(seq), len, flags, &to.sa, to.len);
}

/* Send with one control message. */
static inline long send_cmsg(int fd, struct addr to, int level, int type, void *data, size_t size)
{
	struct cmsghdr control[16] = { { CMSG_LEN(size), level, type } };
	struct iovec iov = { pattern(0), FILLER };
	struct msghdr msg = { &to.sa, to.len, &iov, 1, control, CMSG_SPACE(size), 0 };

	memcpy((char *)control + CMSG_LEN(0), data, size);
	return sendmsg(fd, &msg, MSG_DONTWAIT);
}

static inline long send_id(int fd, struct addr to, __u64 id, int flags)
{
	struct rdg_msg_id value = { .id = id, .flags = flags };

	return send_cmsg(fd, to, SOL_RDG, RDG_MSG_ID, &value, sizeof(value));
}

/* What recvmsg() gave. The payload is in inbox. */
struct input {
	long		len;		/* or a negative errno */
	int		flags;
	struct addr	from;
	int		level;		/* these describe the first control message */
	int		type;
	size_t		size;
	union {
		struct rdg_report	report;
		struct rdg_pktinfo	pktinfo;
		struct rdg_watch_event	watch;
		struct rdg_mr_event	mr;
		struct rdg_group_position position;
		struct in_pktinfo	ip;
		struct in6_pktinfo	ip6;
		__u64		mask;
		struct timeval		tv;
		struct timespec		ts;
		unsigned char		bytes[256];
	};
};

static inline struct input receive_into(int fd, size_t room, size_t control_room, int flags)
{
	struct iovec iov = { inbox, room };
	struct cmsghdr control[16] = {};
	struct input in = {};
	struct msghdr msg = { &in.from, sizeof(in.from.in6), &iov, 1, control, control_room, 0 };

	in.len = sys(recvmsg(fd, &msg, flags));
	in.flags = msg.msg_flags;
	in.from.len = msg.msg_namelen;
	if (in.len >= 0 && CMSG_FIRSTHDR(&msg)) {
		in.level = control->cmsg_level;
		in.type = control->cmsg_type;
		in.size = control->cmsg_len - CMSG_LEN(0);
		memcpy(in.bytes, (char *)control + CMSG_LEN(0), in.size);
	}
	return in;
}

static inline struct input receive(int fd, int flags)
{
	return receive_into(fd, sizeof(inbox), 128, flags);
}

/* Wait for the next datagram, and say whether it is the one given. */
static inline bool gets_seq(int fd, size_t len, unsigned int seq)
{
	long got = becomes(fd, POLLIN) ? sys(recv(fd, inbox, sizeof(inbox), 0)) : -ETIMEDOUT;
	bool right = got == len && !memcmp(inbox, pattern(seq), len);

	if (!right)
		TH_LOG("wanted datagram %u of %zu bytes; recv gave %ld", seq, len, got);
	return right;
}

static inline bool passes(int from, struct sock to, size_t len)
{
	return send_seq(from, to.addr, len, len, 0) == len && gets_seq(to.fd, len, len);
}

static inline struct input next_notice(int fd, int type)
{
	struct input in;

	ASSERT_TRUE(becomes(fd, POLLERR));
	in = receive(fd, MSG_ERRQUEUE);
	ASSERT_EQ(0, in.len);
	ASSERT_EQ(MSG_ERRQUEUE, in.flags);
	ASSERT_EQ(SOL_RDG, in.level);
	ASSERT_EQ(type, in.type);
	return in;
}

/* Wait for the next report, and say whether it is the one given. */
static inline bool gets_report(int fd, struct addr to, __u64 id, int error)
{
	struct rdg_report want = { id, error ? RDG_FATE_NOT_DELIVERED : RDG_FATE_DELIVERED, error };
	struct input in = next_notice(fd, RDG_REPORT);
	bool right = in.size == sizeof(want) && !memcmp(&in.report, &want, sizeof(want)) &&
		     same_addr(in.from, to);

	if (!right)
		TH_LOG("report of id %llu, fate %u, error %u, port %d", in.report.id,
		       in.report.fate, in.report.error, port_of(in.from));
	return right;
}

/*
 * Let all that can move from @fd to sockets on 127.0.0.1 move. An echo brings back
 * the acks for what went before it, but also grants, whose effect takes another.
 */
static inline void settle(int fd)
{
	struct addr from = name_of(fd);
	/* Each pair of addresses has a link of its own, and the echo must take the same. */
	bool own_link = from.sa.sa_family == AF_INET && from.in.sin_addr.s_addr;
	struct sock probe = own_link ? bound(inet_ntoa(from.in.sin_addr), 0) : local();
	struct sock echo = { probe.fd, addr_of("127.0.0.1", RDG_ECHO_PORT) };
	int quiet = 0, tos;

	/* So has each lane. */
	if (!getsockopt(fd, SOL_IP, IP_TOS, &tos, &(socklen_t){ sizeof(tos) }))
		set_option(probe.fd, SOL_IP, IP_TOS, tos);
	while (quiet < 3) {
		int before = queued(fd, SIOCOUTQ);

		ASSERT_TRUE(passes(probe.fd, echo, 1));
		quiet = queued(fd, SIOCOUTQ) == before ? quiet + 1 : 0;
	}
	close(probe.fd);
}

/* Send until only a read at @to can make room. Return: the number of datagrams. */
static inline int congest_with(int fd, struct addr to, size_t len)
{
	int sent = 0, refusals = 0;

	while (refusals < 2) {
		if (refusals)
			settle(fd);
		if (send_seq(fd, to, len, sent, MSG_DONTWAIT) == len) {
			sent++;
			refusals = 0;
		} else {
			ASSERT_TRUE(errno == EAGAIN || errno == ENOBUFS);
			refusals++;
		}
	}
	return sent;
}

static inline int congest(int fd, struct addr to)
{
	return congest_with(fd, to, FILLER);
}

/* Read what congest() sent. */
static inline bool drains(int fd, int count)
{
	for (int seq = 0; seq < count; seq++)
		if (!gets_seq(fd, FILLER, seq))
			return false;
	return true;
}

static inline bool is_empty(int fd)
{
	settle(fd);
	return receive(fd, MSG_DONTWAIT).len == -EAGAIN && receive(fd, MSG_ERRQUEUE).len == -EAGAIN;
}

static inline int cancel(int fd, struct addr to)
{
	return setsockopt(fd, SOL_RDS, RDS_CANCEL_SENT_TO, &to.sa, to.len);
}

static inline int watch(int fd, struct addr who, __u32 flags)
{
	struct rdg_watch args = { .flags = flags };

	memcpy(&args.addr, &who.sa, who.len);
	return setsockopt(fd, SOL_RDG, RDG_WATCH, &args, sizeof(args));
}

static inline struct rdg_watch_event watch_event(int fd, struct addr who)
{
	struct input in = next_notice(fd, RDG_WATCH_EVENT);

	ASSERT_TRUE(same_addr(who, in.from));
	return in.watch;
}

int main(int argc, char **argv)
{
	__u32 state = 1;

	family = atoi(read_file(SYSCTL "family"));
	for (size_t i = 0; i < sizeof(patterns); i++) {
		state = state * 1664525 + 1013904223;
		patterns[i] = state >> 24;
	}
	return run_suite(argc, argv);
}

#endif /* HELPERS_H */
