// SPDX-License-Identifier: GPL-2.0
/* Each wrong call gets its own errno, and changes nothing. */

#include <limits.h>
#include <net/if.h>

#include "helpers.h"

#define UNKNOWN	1000

enum state { UNBOUND, BOUND, WILDCARD, CONNECTED, CONGESTED, NR_STATES };

static const int options[][2] = {
	{ SOL_RDG, RDG_RECVERR }, { SOL_RDG, RDG_DELIVERY_TIMEOUT }, { SOL_RDG, RDG_DEST_EVENTS },
	{ SOL_RDG, RDG_PEER_EVENTS }, { SOL_RDG, RDG_PKTINFO }, { SOL_RDS, RDS_CONG_MONITOR },
};

/* The first byte that cannot be read or written, after 64 KiB that can. */
static char *bad;

/* All that a program can see of a socket. */
struct snapshot {
	struct addr	name;
	struct addr	peer;
	int		options[ARRAY_SIZE(options)];
	int		input;
	int		output;
	int		events;
};

static struct snapshot snapshot(int fd)
{
	struct snapshot s = { .name = name_of(fd), .peer.len = sizeof(s.peer.in6) };

	if (getpeername(fd, &s.peer.sa, &s.peer.len))
		EXPECT_EQ(ENOTCONN, errno);
	for (int i = 0; i < ARRAY_SIZE(options); i++)
		s.options[i] = get_option(fd, options[i][0], options[i][1]);
	s.input = queued(fd, FIONREAD);
	s.output = queued(fd, SIOCOUTQ);
	s.events = events_now(fd);
	return s;
}

static void map_bad(void)
{
	bad = mmap(NULL, 2 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	ASSERT_OK(mprotect(bad, 64 * KIB, PROT_READ | PROT_WRITE));
	bad += 64 * KIB;
}

static void expect_bad_address(int error, int fd, struct addr a)
{
	EXPECT_ERRNO(error, bind_to(fd, a));
	EXPECT_ERRNO(error, connect_to(fd, a));
	EXPECT_ERRNO(error, send_seq(fd, a, 1, 0, 0));
}

static void wrong_addresses(int fd, struct addr to)
{
	struct addr a = to;

	EXPECT_ERRNO(EINVAL, bind(fd, &to.sa, 0));
	EXPECT_ERRNO(EINVAL, connect(fd, &to.sa, 0));
	for (a.len = 1; a.len < sizeof(a.in); a.len += 7)
		expect_bad_address(EINVAL, fd, a);
	a = addr_of("::1", 5000);
	a.len--;
	expect_bad_address(EINVAL, fd, a);
	a.len = INT_MAX;
	expect_bad_address(EINVAL, fd, a);
	a = to;
	a.sa.sa_family = family;
	expect_bad_address(EAFNOSUPPORT, fd, a);

	EXPECT_ERRNO(EINVAL, connect_to(fd, addr_of("0.0.0.0", 5000)));
	EXPECT_ERRNO(EINVAL, send_seq(fd, addr_of("::", 5000), 1, 0, 0));
	EXPECT_ERRNO(EFAULT, bind(fd, (void *)bad, to.len));
	EXPECT_ERRNO(EFAULT, connect(fd, (void *)bad, to.len));
	EXPECT_ERRNO(EFAULT, sendto(fd, "", 1, 0, (void *)bad, to.len));
}

static void wrong_sends(int fd, struct addr to)
{
	static const int flags[] = { MSG_OOB, MSG_MORE, MSG_DONTROUTE, MSG_FASTOPEN };
	struct iovec halves[] = { { pattern(0), MIB / 2 }, { pattern(0), MIB / 2 + 1 } };
	struct msghdr msg = { &to.sa, to.len, halves, 2, NULL, 0, 0 };

	for (int i = 0; i < ARRAY_SIZE(flags); i++)
		EXPECT_ERRNO(EOPNOTSUPP, send_seq(fd, to, 1, 0, flags[i]));
	EXPECT_ERRNO(EMSGSIZE, send_seq(fd, to, MIB + 1, 0, 0));
	EXPECT_ERRNO(EMSGSIZE, send_seq(fd, to, INT_MAX, 0, 0));
	EXPECT_ERRNO(EMSGSIZE, sendmsg(fd, &msg, 0));

	EXPECT_ERRNO(EFAULT, sendto(fd, bad, 1, 0, &to.sa, to.len));
	EXPECT_ERRNO(EFAULT, sendto(fd, bad - 99, 100, 0, &to.sa, to.len));
	EXPECT_ERRNO(EFAULT, sendto(fd, bad - 64 * KIB, 100 * KIB, 0, &to.sa, to.len));
}

static void wrong_control_messages(int fd, struct addr to)
{
	struct {
		struct cmsghdr		header;
		struct rdg_msg_id	id;
	} two[2] = { [0 ... 1].header = { sizeof(two[0]), SOL_RDG, RDG_MSG_ID } };
	struct msghdr msg = { &to.sa, to.len, NULL, 0, two, sizeof(two), 0 };
	struct rdg_msg_id ids[2] = {};

	EXPECT_ERRNO(EINVAL, send_cmsg(fd, to, SOL_RDG, RDG_MSG_ID, ids, 0));
	EXPECT_ERRNO(EINVAL, send_cmsg(fd, to, SOL_RDG, RDG_MSG_ID, ids, 7));
	EXPECT_ERRNO(EINVAL, send_cmsg(fd, to, SOL_RDG, RDG_REPORT, ids, 16));
	EXPECT_ERRNO(EINVAL, send_cmsg(fd, to, SOL_RDS, UNKNOWN, ids, 16));
	EXPECT_ERRNO(EINVAL, send_id(fd, to, 1, RDG_MSG_CONFIRM << 1));
	ids[1].id = 1;
	EXPECT_ERRNO(E2BIG, send_cmsg(fd, to, SOL_RDG, RDG_MSG_ID, ids, sizeof(ids)));
	ids[0].reserved = 1;
	EXPECT_ERRNO(EINVAL, send_cmsg(fd, to, SOL_RDG, RDG_MSG_ID, ids, 16));

	EXPECT_ERRNO(EINVAL, sendmsg(fd, &msg, 0));
	two[0].header.cmsg_len = sizeof(two) + 1;
	EXPECT_ERRNO(EINVAL, sendmsg(fd, &msg, 0));
	two[0].header.cmsg_len = 0;
	EXPECT_ERRNO(EINVAL, sendmsg(fd, &msg, 0));
	msg.msg_control = bad;
	EXPECT_ERRNO(EFAULT, sendmsg(fd, &msg, 0));
}

static void wrong_options(int fd)
{
	socklen_t len = sizeof(int);
	int value = 1;

	for (int i = 0; i < ARRAY_SIZE(options); i++) {
		int level = options[i][0], name = options[i][1];

		EXPECT_ERRNO(EINVAL, setsockopt(fd, level, name, &value, 0));
		EXPECT_ERRNO(EINVAL, setsockopt(fd, level, name, &value, 3));
		EXPECT_ERRNO(EINVAL, setsockopt(fd, level, name, &value, -1));
		EXPECT_ERRNO(EFAULT, setsockopt(fd, level, name, bad - 3, 4));
		EXPECT_ERRNO(EINVAL, getsockopt(fd, level, name, &value, &(socklen_t){ 3 }));
		EXPECT_ERRNO(EINVAL, getsockopt(fd, level, name, &value, &(socklen_t){ -1 }));
		EXPECT_ERRNO(EFAULT, getsockopt(fd, level, name, bad, &len));
		EXPECT_ERRNO(EFAULT, getsockopt(fd, level, name, &value, (void *)bad));
		EXPECT_ERRNO(ENOPROTOOPT, setsockopt(fd, level, UNKNOWN, &value, len));
		EXPECT_ERRNO(ENOPROTOOPT, getsockopt(fd, level, 0, &value, &len));
		EXPECT_ERRNO(ENOPROTOOPT, setsockopt(fd, IPPROTO_UDP, name, &value, len));
	}
	EXPECT_ERRNO(EINVAL, setsockopt(fd, SOL_RDG, RDG_DELIVERY_TIMEOUT, &(int){ -1 }, len));
	EXPECT_ERRNO(ENOPROTOOPT, getsockopt(fd, SOL_RDS, RDS_CANCEL_SENT_TO, &value, &len));
}

static void unsupported_calls(int fd)
{
	EXPECT_ERRNO(EOPNOTSUPP, listen(fd, 1));
	EXPECT_ERRNO(EOPNOTSUPP, accept(fd, NULL, NULL));
	EXPECT_ERRNO(EOPNOTSUPP, shutdown(fd, SHUT_RDWR));
	EXPECT_ERRNO(ENODEV, (long)mmap(NULL, 4096, PROT_READ, MAP_SHARED, fd, 0));
	EXPECT_ERRNO(ENOTTY, ioctl(fd, SIOCATMARK, inbox));
	EXPECT_ERRNO(EFAULT, ioctl(fd, FIONREAD, bad));
	EXPECT_ERRNO(EFAULT, ioctl(fd, SIOCOUTQ, bad));
	EXPECT_EQ(-EOPNOTSUPP, receive(fd, MSG_OOB).len);
	EXPECT_EQ(-EAGAIN, receive(fd, MSG_ERRQUEUE).len);
}

static void wrong_for_state(int fd, enum state state, struct addr to)
{
	struct addr cut = to;

	if (state != CONNECTED)
		EXPECT_ERRNO(EDESTADDRREQ, write(fd, "", 1));
	if (state == UNBOUND) {
		EXPECT_ERRNO(EADDRINUSE, bind_to(fd, to));
		EXPECT_ERRNO(ENOTCONN, cancel(fd, to));
		EXPECT_ERRNO(EAGAIN, recv(fd, inbox, 1, MSG_DONTWAIT));
		return;
	}
	EXPECT_ERRNO(EINVAL, bind_to(fd, addr_of("127.0.0.1", 0)));
	EXPECT_ERRNO(EAFNOSUPPORT, connect_to(fd, addr_of("::1", 5000)));
	EXPECT_ERRNO(EAFNOSUPPORT, send_seq(fd, addr_of("::1", 5000), 1, 0, 0));
	EXPECT_ERRNO(EFAULT, setsockopt(fd, SOL_RDS, RDS_CANCEL_SENT_TO, bad, to.len));
	EXPECT_ERRNO(EFAULT, recv(fd, bad, 100, 0));
	EXPECT_ERRNO(EFAULT, recv(fd, bad - 5000, 50000, 0));
	EXPECT_ERRNO(EFAULT, recv(fd, bad, 100, MSG_PEEK));
	cut.len--;
	EXPECT_ERRNO(EINVAL, cancel(fd, cut));
	to.sa.sa_family = AF_UNIX;
	EXPECT_ERRNO(EAFNOSUPPORT, cancel(fd, to));
}

RDG_TEST(every_call_in_every_state)
{
	map_bad();
	for (enum state state = 0; state < NR_STATES; state++) {
		struct sock other = local(), stalled = small();
		int fd = state == UNBOUND ? unbound() :
			 state == WILDCARD ? bound("0.0.0.0", 0).fd : small().fd;
		struct addr self = addr_of("127.0.0.1", port_of(name_of(fd)));
		struct snapshot before, after;

		if (state == CONNECTED)
			ASSERT_OK(connect_to(fd, other.addr));
		if (state == CONGESTED)
			congest(fd, stalled.addr);
		if (state != UNBOUND) {
			ASSERT_EQ(50000, send_seq(other.fd, self, 50000, 1, 0));
			ASSERT_TRUE(becomes(fd, POLLIN));
		}

		before = snapshot(fd);
		wrong_addresses(fd, other.addr);
		wrong_sends(fd, other.addr);
		wrong_control_messages(fd, other.addr);
		wrong_options(fd);
		unsupported_calls(fd);
		wrong_for_state(fd, state, other.addr);
		after = snapshot(fd);
		ASSERT_EQ(0, memcmp(&before, &after, sizeof(before)))
			TH_LOG("in state %d", state);

		EXPECT_TRUE(state == UNBOUND || gets_seq(fd, 50000, 1));
		EXPECT_TRUE(passes(fd, other, 10));
	}
}

RDG_TEST(limits_of_what_is_right)
{
	struct sock tx = local(), rx = local();
	struct rdg_msg_id longer[4] = { { .id = 5, .flags = RDG_MSG_CONFIRM } };
	struct sockaddr_storage storage = {};
	struct msghdr msg = {};
	int pair[2];

	EXPECT_ERRNO(ESOCKTNOSUPPORT, socket(family, SOCK_STREAM, 0));
	EXPECT_ERRNO(ESOCKTNOSUPPORT, socket(family, SOCK_RAW, 0));
	EXPECT_ERRNO(EPROTONOSUPPORT, socket(family, SOCK_DGRAM, IPPROTO_UDP));
	EXPECT_ERRNO(EOPNOTSUPP, socketpair(family, SOCK_DGRAM, 0, pair));

	for (int i = 0; i < ARRAY_SIZE(options); i++) {
		int fd = unbound(), level = options[i][0], name = options[i][1];
		bool is_number = level == SOL_RDG && name == RDG_DELIVERY_TIMEOUT;

		EXPECT_EQ(0, get_option(fd, level, name));
		set_option(fd, level, name, INT_MAX);
		EXPECT_EQ(is_number ? INT_MAX : 1, get_option(fd, level, name));
		EXPECT_TRUE(passes(fd, rx, 10));
		set_option(fd, level, name, 0);
		EXPECT_EQ(0, get_option(fd, level, name));
	}

	memcpy(&storage, &rx.addr.sa, rx.addr.len);
	EXPECT_EQ(0, connect(tx.fd, (void *)&storage, sizeof(storage)));
	EXPECT_EQ(FILLER, send_cmsg(tx.fd, rx.addr, IPPROTO_IP, IP_TOS, pair, sizeof(int)));
	EXPECT_EQ(FILLER, send_cmsg(tx.fd, rx.addr, SOL_RDG, RDG_MSG_ID, longer, sizeof(longer)));

	/* A report survives a bad pointer. */
	map_bad();
	msg.msg_control = bad;
	msg.msg_controllen = 100;
	ASSERT_TRUE(becomes(tx.fd, POLLERR));
	EXPECT_ERRNO(EFAULT, recvmsg(tx.fd, &msg, MSG_ERRQUEUE));
	EXPECT_TRUE(gets_report(tx.fd, rx.addr, 5, 0));
}

/* These addresses lead nowhere: the namespace has no device but "lo". */
RDG_TEST(addresses_that_cannot_be_used)
{
	struct ifreq lo = { .ifr_name = "lo:1", .ifr_addr = addr_of("192.0.2.1", 0).sa };
	struct addr unrouted = addr_of("198.51.100.1", 5000);
	int fd;

	new_namespace();
	fd = unbound();
	ASSERT_OK(ioctl(socket(AF_INET, SOCK_DGRAM, 0), SIOCSIFADDR, &lo));
	write_file(SYSCTL "tcp", "0");
	EXPECT_ERRNO(ENODEV, bind_to(fd, addr_of("192.0.2.1", 5000)));
	EXPECT_ERRNO(EADDRNOTAVAIL, bind_to(fd, unrouted));
	EXPECT_ERRNO(EADDRNOTAVAIL, bind_to(fd, addr_of("2001:db8::1", 5000)));
	expect_bad_address(EINVAL, fd, addr_of("fe80::1", 5000));

	for (int i = 0; i < 2; i++) {
		EXPECT_ERRNO(ENETUNREACH, connect_to(fd, unrouted));
		EXPECT_ERRNO(ENETUNREACH, send_seq(fd, unrouted, 1, 0, 0));
		EXPECT_ERRNO(EACCES, send_seq(fd, addr_of("255.255.255.255", 5000), 1, 0, 0));
		if (!i) {
			EXPECT_ERRNO(ENETUNREACH, connect_to(fd, addr_of("2001:db8::1", 5000)));
			ASSERT_OK(bind_to(fd, addr_of("127.0.0.1", 5000)));
		}
	}
	EXPECT_EQ(0, counter("peers"));
}
