// SPDX-License-Identifier: GPL-2.0
/* Binding, connecting, source addresses and the echo port. */

#include "helpers.h"

#define NOBODY	65534

static struct addr source_seen(int from, struct addr to, int at)
{
	ASSERT_EQ(1, sys(send_seq(from, to, 1, 0, 0)));
	ASSERT_TRUE(becomes(at, POLLIN));
	return receive(at, 0).from;
}

static long try_bind(const char *ip, int port)
{
	int fd = unbound();
	long result = sys(bind_to(fd, addr_of(ip, port)));

	close(fd);
	return result;
}

RDG_TEST(both_types_and_families)
{
	static const char * const ips[] = { "127.0.0.1", "127.9.8.7", "::1" };

	for (int i = 0; i < ARRAY_SIZE(ips); i++) {
		int fd = socket(family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
		struct sock a = bound(ips[i], 5000);

		EXPECT_EQ(family, get_option(fd, SOL_SOCKET, SO_DOMAIN));
		EXPECT_EQ(SOCK_DGRAM, get_option(fd, SOL_SOCKET, SO_TYPE));
		EXPECT_EQ(-EAGAIN, receive(fd, 0).len);
		ASSERT_OK(bind_to(fd, addr_of(ips[i], 5001)));

		EXPECT_TRUE(same_addr(addr_of(ips[i], 5000), a.addr));
		EXPECT_TRUE(same_addr(a.addr, source_seen(a.fd, name_of(fd), fd)));
		EXPECT_TRUE(same_addr(name_of(fd), source_seen(fd, a.addr, a.fd)));
		EXPECT_TRUE(same_addr(a.addr, source_seen(a.fd, a.addr, a.fd)));
	}
}

RDG_TEST(bindings_that_overlap)
{
	struct sock one = bound("127.0.0.1", 5010), two = bound("127.0.0.2", 5010);
	struct addr any = addr_of("0.0.0.0", 5010);
	int fd = unbound();

	EXPECT_EQ(-EADDRINUSE, try_bind("127.0.0.1", 5010));
	EXPECT_EQ(-EADDRINUSE, try_bind("::ffff:127.0.0.1", 5010));
	EXPECT_EQ(-EADDRINUSE, try_bind("0.0.0.0", 5010));
	EXPECT_EQ(-EADDRINUSE, try_bind("::", 5010));
	EXPECT_EQ(0, try_bind("::1", 5010));
	EXPECT_TRUE(passes(one.fd, two, 10));
	EXPECT_TRUE(passes(two.fd, one, 20));

	/* The ports are not UDP's. */
	EXPECT_EQ(0, bind_to(socket(AF_INET, SOCK_DGRAM, 0), any));

	bound("0.0.0.0", 5011);
	EXPECT_EQ(-EADDRINUSE, try_bind("127.0.0.3", 5011));
	EXPECT_EQ(0, try_bind("::1", 5011));
	bound("::", 5012);
	EXPECT_EQ(-EADDRINUSE, try_bind("127.0.0.3", 5012));
	EXPECT_EQ(-EADDRINUSE, try_bind("::1", 5012));

	set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	EXPECT_ERRNO(EADDRINUSE, bind_to(fd, one.addr));
}

RDG_TEST(wildcards_and_autobind)
{
	struct sock any4 = bound("0.0.0.0", 5020), any6 = bound("::", 5021);
	struct sock v4 = bound("127.0.0.5", 0), v6 = bound("::1", 0);
	int sender = unbound(), connector = unbound();
	struct addr seen;

	EXPECT_LE(32768, port_of(v4.addr));
	EXPECT_TRUE(same_addr(v4.addr, source_seen(v4.fd, addr_of("127.0.0.6", 5020), any4.fd)));
	EXPECT_TRUE(same_addr(v4.addr, source_seen(v4.fd, addr_of("127.0.0.6", 5021), any6.fd)));
	EXPECT_TRUE(same_addr(v6.addr, source_seen(v6.fd, addr_of("::1", 5021), any6.fd)));
	EXPECT_TRUE(same_addr(addr_of("127.0.0.5", 5021), source_seen(any6.fd, v4.addr, v4.fd)));
	EXPECT_TRUE(same_addr(addr_of("::1", 5021), source_seen(any6.fd, v6.addr, v6.fd)));

	/* A v4-mapped address is the IPv4 address, and comes back as one. */
	EXPECT_TRUE(same_addr(addr_of("127.0.0.7", 5022), bound("::ffff:127.0.0.7", 5022).addr));
	seen = source_seen(any4.fd, addr_of("::ffff:127.0.0.5", port_of(v4.addr)), v4.fd);
	EXPECT_TRUE(same_addr(addr_of("127.0.0.5", 5020), seen));

	EXPECT_TRUE(same_addr(addr_of("0.0.0.0", 0), name_of(sender)));
	seen = source_seen(sender, v4.addr, v4.fd);
	EXPECT_LE(32768, port_of(seen));
	EXPECT_TRUE(same_addr(addr_of("0.0.0.0", port_of(seen)), name_of(sender)));
	EXPECT_TRUE(same_addr(seen, source_seen(sender, v4.addr, v4.fd)));
	EXPECT_TRUE(passes(v4.fd, (struct sock) { sender, seen }, 30));

	ASSERT_OK(connect_to(connector, v6.addr));
	seen = name_of(connector);
	EXPECT_LE(32768, port_of(seen));
	EXPECT_TRUE(same_addr(addr_of("::", port_of(seen)), seen));
}

RDG_TEST(connect_filters_input)
{
	struct sock s = local(), partner = local(), stranger = local();
	struct sock namesake = bound("127.0.0.2", port_of(partner.addr));
	struct addr peer = { .len = sizeof(peer.in6) };

	/* What is queued already stays. */
	ASSERT_EQ(FILLER, send_id(stranger.fd, s.addr, 1, RDG_MSG_CONFIRM));
	ASSERT_TRUE(gets_report(stranger.fd, s.addr, 1, 0));
	ASSERT_OK(connect_to(s.fd, partner.addr));
	EXPECT_TRUE(gets_seq(s.fd, FILLER, 0));
	ASSERT_OK(getpeername(s.fd, &peer.sa, &peer.len));
	EXPECT_TRUE(same_addr(partner.addr, peer));

	ASSERT_EQ(FILLER, send_id(stranger.fd, s.addr, 2, RDG_MSG_CONFIRM));
	EXPECT_TRUE(gets_report(stranger.fd, s.addr, 2, ECONNREFUSED));
	ASSERT_EQ(FILLER, send_id(namesake.fd, s.addr, 3, RDG_MSG_CONFIRM));
	EXPECT_TRUE(gets_report(namesake.fd, s.addr, 3, ECONNREFUSED));
	EXPECT_TRUE(passes(partner.fd, s, 10));

	EXPECT_EQ(20, send(s.fd, pattern(1), 20, 0));
	EXPECT_TRUE(gets_seq(partner.fd, 20, 1));
	EXPECT_TRUE(passes(s.fd, stranger, 30));

	ASSERT_OK(connect_to(s.fd, stranger.addr));
	EXPECT_TRUE(passes(stranger.fd, s, 40));

	ASSERT_OK(disconnect(s.fd));
	EXPECT_ERRNO(ENOTCONN, getpeername(s.fd, &peer.sa, &peer.len));
	EXPECT_ERRNO(EDESTADDRREQ, send(s.fd, "", 1, 0));
	EXPECT_TRUE(same_addr(s.addr, name_of(s.fd)));
	EXPECT_TRUE(passes(namesake.fd, s, 50));
}

RDG_TEST(pktinfo)
{
	static const char * const ips[] = { "::ffff:127.0.0.8", "::1" };
	struct sock any = bound("::", 5030), sender = bound("::", 0);
	__u64 node = 0;

	set_option(any.fd, SOL_RDG, RDG_PKTINFO, 1);
	for (int i = 0; i < ARRAY_SIZE(ips); i++) {
		struct addr to = addr_of(ips[i], 5030);
		struct input in;

		ASSERT_EQ(1, send_seq(sender.fd, to, 1, 0, 0));
		EXPECT_EQ(MSG_CTRUNC, receive_into(any.fd, 1, CMSG_LEN(8), MSG_PEEK).flags);
		in = receive(any.fd, 0);
		ASSERT_EQ(SOL_RDG, in.level);
		ASSERT_EQ(RDG_PKTINFO, in.type);
		EXPECT_EQ(sizeof(in.pktinfo), in.size);
		EXPECT_EQ(0, memcmp(in.pktinfo.addr, &to.in6.sin6_addr, 16));
		EXPECT_NE(0, in.pktinfo.node);
		node = node ?: in.pktinfo.node;
		EXPECT_EQ(node, in.pktinfo.node);
	}
}

RDG_TEST(only_low_ports_need_privilege)
{
	EXPECT_EQ(0, try_bind("127.0.0.1", 1));
	ASSERT_OK(setuid(NOBODY));
	EXPECT_EQ(-EACCES, try_bind("127.0.0.1", 1));
	EXPECT_EQ(-EACCES, try_bind("::", 1023));
	EXPECT_EQ(0, try_bind("127.0.0.1", 1024));
	EXPECT_TRUE(passes(unbound(), bound("127.0.0.1", 65535), 10));
}

RDG_TEST(port_zero_echoes)
{
	static const int sizes[] = { 0, 1, 5000, RDG_MAX_DATAGRAM };
	struct sock v4 = { unbound(), addr_of("127.0.0.2", RDG_ECHO_PORT) };
	struct sock v6 = { unbound(), addr_of("::1", RDG_ECHO_PORT) };

	for (int i = 0; i < ARRAY_SIZE(sizes); i++) {
		EXPECT_TRUE(passes(v4.fd, v4, sizes[i]));
		EXPECT_TRUE(passes(v6.fd, v6, sizes[i]));
	}
	EXPECT_TRUE(same_addr(v4.addr, source_seen(v4.fd, v4.addr, v4.fd)));
	ASSERT_OK(connect_to(v6.fd, v6.addr));
	EXPECT_TRUE(passes(v6.fd, v6, 10));
}

RDG_TEST(unread_echoes_are_refused)
{
	struct addr echo = addr_of("127.0.0.1", RDG_ECHO_PORT);
	struct sock deaf = small(), other = { local().fd, echo };
	int sent = 0;

	set_option(deaf.fd, SOL_RDG, RDG_RECVERR, 1);
	while (!(events_now(deaf.fd) & POLLERR)) {
		ASSERT_EQ(64 * KIB, send_seq(deaf.fd, echo, 64 * KIB, sent, 0));
		ASSERT_GT(100, ++sent);
	}
	EXPECT_TRUE(gets_report(deaf.fd, echo, 0, ENOBUFS));
	EXPECT_TRUE(passes(other.fd, other, 10));
}
