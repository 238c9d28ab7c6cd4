// SPDX-License-Identifier: GPL-2.0
/*
 * The options of ip(7) and socket(7), within a node. The scenario "addresses" has the rest.
 * Also on: debug.
 */

#include "helpers.h"

#define FOREIGN		"192.0.2.77"
#define FOREIGN6	"2001:db8::77"

static long send_from(int fd, struct addr to, const char *ip)
{
	struct addr from = addr_of(ip, 0);
	struct in6_pktinfo info6 = { .ipi6_addr = from.in6.sin6_addr };
	struct in_pktinfo info = { .ipi_spec_dst = from.in.sin_addr };

	if (from.sa.sa_family == AF_INET)
		return send_cmsg(fd, to, SOL_IP, IP_PKTINFO, &info, sizeof(info));
	return send_cmsg(fd, to, SOL_IPV6, IPV6_PKTINFO, &info6, sizeof(info6));
}

static struct input next_input(int fd)
{
	ASSERT_TRUE(becomes(fd, POLLIN));
	return receive(fd, 0);
}

RDG_TEST(a_wildcard_answers_from_the_address_that_was_asked)
{
	struct sock server = bound("::", 0), client = local();
	struct addr asked = addr_of("127.0.0.9", port_of(server.addr));
	const int kinds[][3] = {
		{ SOL_IP, IP_PKTINFO, IP_PKTINFO }, { SOL_IPV6, IPV6_RECVPKTINFO, IPV6_PKTINFO },
	};
	struct input in;

	ASSERT_OK(connect_to(client.fd, asked));
	for (int i = 0; i < ARRAY_SIZE(kinds); i++) {
		set_option(server.fd, kinds[i][0], kinds[i][1], 1);
		EXPECT_EQ(1, get_option(server.fd, kinds[i][0], kinds[i][1]));
		ASSERT_EQ(1, send(client.fd, "?", 1, 0));
		in = next_input(server.fd);
		ASSERT_EQ(kinds[i][0], in.level);
		ASSERT_EQ(kinds[i][2], in.type);
		if (in.level == SOL_IP) {
			EXPECT_EQ(asked.in.sin_addr.s_addr, in.ip.ipi_addr.s_addr);
			EXPECT_EQ(1, in.ip.ipi_ifindex);
		}
		ASSERT_EQ(FILLER,
			  send_cmsg(server.fd, in.from, in.level, in.type, in.bytes, in.size));
		EXPECT_TRUE(same_addr(asked, next_input(client.fd).from));
		set_option(server.fd, kinds[i][0], kinds[i][1], 0);
	}

	/* What one datagram names is not remembered. */
	ASSERT_OK(disconnect(client.fd));
	ASSERT_EQ(1, send_seq(server.fd, client.addr, 1, 0, 0));
	EXPECT_TRUE(same_addr(addr_of("127.0.0.1", port_of(asked)), next_input(client.fd).from));
}

RDG_TEST(a_source_for_every_datagram)
{
	struct in6_pktinfo info = { .ipi6_addr = addr_of(FOREIGN6, 0).in6.sin6_addr };
	struct sock tx = bound("::", 0), rx = bound("::1", 0);

	ASSERT_OK(setsockopt(tx.fd, SOL_IPV6, IPV6_PKTINFO, &info, sizeof(info)));
	EXPECT_ERRNO(EADDRNOTAVAIL, send_seq(tx.fd, rx.addr, 1, 0, 0));
	EXPECT_TRUE(passes(tx.fd, local(), 1));
	info.ipi6_addr = in6addr_loopback;
	ASSERT_OK(setsockopt(tx.fd, SOL_IPV6, IPV6_PKTINFO, &info, sizeof(info)));
	EXPECT_TRUE(passes(tx.fd, rx, 1));
}

RDG_TEST(nobody_poses_as_another_node)
{
	const char * const ips[][2] = { { FOREIGN, "127.0.0.1" }, { FOREIGN6, "::1" } };

	new_namespace();
	for (int i = 0; i < ARRAY_SIZE(ips); i++) {
		struct addr foreign = addr_of(ips[i][0], 5000);
		struct sock victim = bound(ips[i][1], 0);
		int fd = unbound();

		EXPECT_ERRNO(EADDRNOTAVAIL, bind_to(fd, foreign));
		set_option(fd, i ? SOL_IPV6 : SOL_IP, i ? IPV6_FREEBIND : IP_FREEBIND, 1);
		EXPECT_ERRNO(EADDRNOTAVAIL,
			     bind_to(fd, addr_of(i ? "ff02::1" : "239.1.1.1", 5000)));
		ASSERT_OK(bind_to(fd, foreign));
		EXPECT_ERRNO(EADDRNOTAVAIL, send_seq(fd, victim.addr, 1, 0, 0));
		EXPECT_ERRNO(EADDRNOTAVAIL, send_seq(fd, foreign, 1, 0, 0));
		EXPECT_ERRNO(EADDRNOTAVAIL, watch(fd, victim.addr, 0));
		if (!i)
			EXPECT_ERRNO(EADDRNOTAVAIL, send_seq(fd, addr_of("239.1.1.1", 1), 1, 0, 0));
		EXPECT_ERRNO(EADDRNOTAVAIL, send_from(unbound(), victim.addr, ips[i][0]));
		EXPECT_ERRNO(EADDRNOTAVAIL,
			     send_from(bound(ips[i][1], 0).fd, victim.addr, ips[i][0]));
		close(fd);

		write_file(i ? "/proc/sys/net/ipv6/ip_nonlocal_bind" :
			       "/proc/sys/net/ipv4/ip_nonlocal_bind", "1");
		EXPECT_ERRNO(EADDRNOTAVAIL, send_seq(bound(ips[i][0], 0).fd, victim.addr, 1, 0, 0));
		EXPECT_EQ(-EAGAIN, receive(victim.fd, MSG_DONTWAIT).len);
	}
	EXPECT_EQ(0, counter("peers"));
}

RDG_TEST(nobody_poses_as_another_user)
{
	struct sock ours = bound("127.0.0.2", 0), rx = local();
	int theirs = unbound();

	ASSERT_OK(fchown(theirs, 1000, 1000));
	ASSERT_OK(bind_to(theirs, addr_of("127.0.0.3", port_of(ours.addr))));
	EXPECT_ERRNO(EADDRINUSE, send_from(ours.fd, rx.addr, "127.0.0.3"));
	ASSERT_EQ(FILLER, send_from(ours.fd, rx.addr, "127.0.0.4"));
	EXPECT_TRUE(same_addr(addr_of("127.0.0.4", port_of(ours.addr)), next_input(rx.fd).from));
}

RDG_TEST(bad_arguments)
{
	struct sock s = bound("::", 0);
	struct addr to = addr_of("127.0.0.1", CLOSED_PORT);
	int value = 256;
	char byte = 8;

	EXPECT_ERRNO(EINVAL, send_cmsg(s.fd, to, SOL_IP, IP_PKTINFO, inbox, 11));
	EXPECT_ERRNO(EINVAL, send_cmsg(s.fd, to, SOL_IPV6, IPV6_PKTINFO, inbox, 19));
	EXPECT_ERRNO(EINVAL, send_from(s.fd, to, "::1"));
	EXPECT_ERRNO(EINVAL, setsockopt(s.fd, SOL_IPV6, IPV6_TCLASS, &value, sizeof(value)));
	EXPECT_ERRNO(EINVAL, setsockopt(s.fd, SOL_IPV6, IPV6_PKTINFO, &value, sizeof(value)));
	ASSERT_OK(setsockopt(s.fd, SOL_IP, IP_TOS, &byte, sizeof(byte)));
	EXPECT_EQ(8, get_option(s.fd, SOL_IP, IP_TOS));
	byte = 0;
	ASSERT_OK(getsockopt(s.fd, SOL_IP, IP_TOS, &byte, &(socklen_t){ sizeof(byte) }));
	EXPECT_EQ(8, byte);
	set_option(s.fd, SOL_IPV6, IPV6_TCLASS, -1);
	EXPECT_EQ(0, get_option(s.fd, SOL_IPV6, IPV6_TCLASS));
}

/* Each option that is accepted either is one that rdg(7) explains, or leaves datagrams alone. */
RDG_TEST(no_option_stops_datagrams)
{
	const int levels[] = { SOL_SOCKET, SOL_IP, SOL_IPV6 };
	int accepted[ARRAY_SIZE(levels)] = {};

	new_namespace();
	for (int i = 0; i < ARRAY_SIZE(levels); i++) {
		for (int name = 0; name < 100; name++) {
			struct sock tx = local(), rx = local();
			int value[4] = { name == SO_RESERVE_MEM ? 64 * KIB : 1 };
			socklen_t len = sizeof(int);

			/* Some take a structure, as do the timeouts. */
			while (len <= sizeof(value) &&
			       setsockopt(tx.fd, levels[i], name, value, len))
				len *= 2;
			getsockopt(tx.fd, levels[i], name, inbox, &(socklen_t){ 256 });
			if (len <= sizeof(value)) {
				ASSERT_OK(setsockopt(rx.fd, levels[i], name, value, len));
				ASSERT_TRUE(passes(tx.fd, rx, 100))
					TH_LOG("with option %d at level %d", name, levels[i]);
				accepted[i]++;
			}
			close(tx.fd);
			close(rx.fd);
		}
	}
	EXPECT_LT(20, accepted[0]);
	EXPECT_EQ(3, accepted[1]);
	EXPECT_EQ(3, accepted[2]);
}
