// SPDX-License-Identifier: GPL-2.0
/*
 * Watching a socket on this node. The scenario "servers" has what takes two.
 * Also on: debug.
 */

#include <assert.h>

#include "helpers.h"

static_assert(sizeof(struct rdg_watch) == 136);

static void expect_gone(void)
{
	ASSERT_SOON(!counter("watches") && !counter("watchers"));
}

RDG_TEST(close_and_absence)
{
	struct sock client, server;

	new_namespace();
	client = local();
	server = bound("::", 4000);
	server.addr = addr_of("127.0.0.1", 4000);
	ASSERT_OK(watch(client.fd, server.addr, 0));
	ASSERT_OK(watch(client.fd, server.addr, 0));
	ASSERT_OK(watch(client.fd, addr_of("127.0.0.1", RDG_ECHO_PORT), 0));
	ASSERT_SOON(counter("watchers") == 2);
	EXPECT_TRUE(is_empty(client.fd));

	/* A quick restart is an event, and the only one. */
	close(server.fd);
	server.fd = bound("::", 4000).fd;
	EXPECT_EQ(ESHUTDOWN, watch_event(client.fd, server.addr).error);
	close(server.fd);
	EXPECT_TRUE(is_empty(client.fd));

	ASSERT_OK(watch(client.fd, server.addr, 0));
	EXPECT_EQ(ECONNREFUSED, watch_event(client.fd, server.addr).error);
	EXPECT_EQ(0, counter("rx_refused_no_port"));
	close(client.fd);
	expect_gone();
}

RDG_TEST(an_ended_watch_gives_no_notice)
{
	struct sock server;
	int client;

	new_namespace();
	server = local();
	client = unbound();
	for (int round = 0; round < 50; round++) {
		ASSERT_OK(watch(client, server.addr, 0));
		if (round % 2)
			ASSERT_SOON(counter("watchers"));
		ASSERT_OK(watch(client, server.addr, RDG_WATCH_END));
	}
	EXPECT_ERRNO(ENOENT, watch(client, server.addr, RDG_WATCH_END));
	expect_gone();
	close(server.fd);
	EXPECT_TRUE(is_empty(client));
}

RDG_TEST(the_last_datagrams_come_first)
{
	struct sock client = small(), late = small(), other = local(), server = small();
	int sent = congest(server.fd, client.addr), sent_late, read = 0;
	struct rdg_watch_event event;

	/* The notice does not travel on this lane, and must wait for it all the same. */
	set_option(server.fd, SOL_IP, IP_TOS, 32);
	sent_late = congest(server.fd, late.addr);
	ASSERT_OK(watch(client.fd, server.addr, 0));
	ASSERT_OK(watch(other.fd, server.addr, 0));
	settle(client.fd);
	close(server.fd);
	ASSERT_OK(watch(late.fd, server.addr, 0));

	/* One watcher that does not read holds up no other. */
	EXPECT_EQ(ESHUTDOWN, watch_event(other.fd, server.addr).error);
	settle(client.fd);
	EXPECT_FALSE((events_now(client.fd) | events_now(late.fd)) & POLLERR);

	for (; queued(client.fd, SIOCINQ) && !(events_now(client.fd) & POLLERR); settle(client.fd))
		ASSERT_TRUE(gets_seq(client.fd, FILLER, read++));
	event = watch_event(client.fd, server.addr);
	EXPECT_EQ(ESHUTDOWN, event.error);
	EXPECT_LE(sent - read, event.unread);
	for (; read < sent; read++)
		ASSERT_EQ(FILLER, receive(client.fd, MSG_DONTWAIT).len);

	EXPECT_TRUE(drains(late.fd, sent_late));
	EXPECT_EQ(ESHUTDOWN, watch_event(late.fd, server.addr).error);
}

RDG_TEST(a_watch_keeps_an_idle_link)
{
	struct sock client, server;

	new_namespace();
	write_file(SYSCTL "heartbeat_ms", "100");
	write_file(SYSCTL "idle_timeout_ms", "1");
	client = local();
	server = local();
	ASSERT_OK(watch(client.fd, server.addr, 0));
	ASSERT_SOON(counter("tx_frames") > 30);
	EXPECT_EQ(0, counter("link_end_idle"));
	EXPECT_FALSE(events_now(client.fd) & POLLERR);
	ASSERT_OK(watch(client.fd, server.addr, RDG_WATCH_END));
	ASSERT_SOON(!counter("peers"));
}

RDG_TEST(limits_at_both_ends)
{
	struct sock clients[4], server;

	new_namespace();
	server = local();
	write_file(SYSCTL "max_user_watches", "3");
	write_file(SYSCTL "max_watchers", "8");
	for (int i = 0; i < ARRAY_SIZE(clients); i++)
		clients[i] = local();
	for (int i = 0; i < 3; i++)
		ASSERT_OK(watch(clients[i].fd, server.addr, 0));
	EXPECT_EQ(ENOBUFS, watch_event(clients[2].fd, server.addr).error);

	write_file(SYSCTL "max_user_watches", "2");
	EXPECT_ERRNO(ENOBUFS, watch(clients[3].fd, server.addr, 0));
	EXPECT_EQ(2, counter("watch_limit"));
	close(clients[0].fd);
	ASSERT_OK(watch(clients[3].fd, server.addr, 0));
	settle(clients[3].fd);
	close(server.fd);
	EXPECT_EQ(ESHUTDOWN, watch_event(clients[1].fd, server.addr).error);
	EXPECT_EQ(ESHUTDOWN, watch_event(clients[3].fd, server.addr).error);
	expect_gone();
}

RDG_TEST(a_crowd_of_watchers)
{
	struct sock clients[900], server;
	const int count = ARRAY_SIZE(clients) / slow;

	new_namespace();
	server = local();
	for (int i = 0; i < count; i++) {
		clients[i] = local();
		ASSERT_OK(watch(clients[i].fd, server.addr, 0));
	}
	ASSERT_SOON(counter("watchers") == count);
	close(server.fd);
	for (int i = 0; i < count; i++)
		ASSERT_EQ(ESHUTDOWN, watch_event(clients[i].fd, server.addr).error);
	expect_gone();
}

RDG_TEST(bad_arguments)
{
	struct sock s = local();
	struct {
		struct rdg_watch	watch;
		__u64			more;
	} args = { .more = 1 };

	memcpy(&args.watch.addr, &s.addr, s.addr.len);
	EXPECT_ERRNO(EINVAL, setsockopt(s.fd, SOL_RDG, RDG_WATCH, &args, sizeof(args.watch) - 1));
	EXPECT_ERRNO(E2BIG, setsockopt(s.fd, SOL_RDG, RDG_WATCH, &args, sizeof(args)));
	args.watch.reserved = 1;
	EXPECT_ERRNO(EINVAL, setsockopt(s.fd, SOL_RDG, RDG_WATCH, &args, sizeof(args.watch)));
	EXPECT_ERRNO(EINVAL, watch(s.fd, s.addr, 2));
	EXPECT_ERRNO(EINVAL, watch(s.fd, addr_of("0.0.0.0", 1), 0));
	EXPECT_ERRNO(EINVAL, watch(s.fd, addr_of("239.1.1.1", 1), 0));
	EXPECT_ERRNO(EAFNOSUPPORT, watch(s.fd, addr_of("::1", 1), 0));
	EXPECT_ERRNO(ENETUNREACH, watch(s.fd, addr_of("192.0.2.1", 1), 0));
}
