// SPDX-License-Identifier: GPL-2.0
/* Network namespaces keep everything apart, and can end at any time. */

#include "helpers.h"

static int this_namespace(void)
{
	return open("/proc/thread-self/ns/net", O_RDONLY);
}

static __u64 node_id(struct sock s)
{
	set_option(s.fd, SOL_RDG, RDG_PKTINFO, 1);
	ASSERT_EQ(1, send_seq(s.fd, s.addr, 1, 0, 0));
	return receive(s.fd, 0).pktinfo.node;
}

RDG_TEST(same_address_stays_apart)
{
	struct sock rx = bound("127.0.0.1", 5000), tx = local(), only_outer = local();
	struct sock inner_rx, inner_tx;
	int outer = this_namespace();

	new_namespace();
	EXPECT_EQ(0, counter("sockets"));
	inner_rx = bound("127.0.0.1", 5000);
	inner_tx = bound("127.0.0.1", 5001);
	write_file(SYSCTL "orphan_timeout_ms", "1234");

	/* A socket belongs where it was made, wherever its user is now. */
	EXPECT_TRUE(passes(tx.fd, rx, 10));
	EXPECT_EQ(0, counter("tx_datagrams"));
	EXPECT_TRUE(passes(inner_tx.fd, inner_rx, 20));
	EXPECT_EQ(1, counter("tx_datagrams"));
	ASSERT_EQ(FILLER, send_id(inner_tx.fd, only_outer.addr, 1, RDG_MSG_CONFIRM));
	EXPECT_TRUE(gets_report(inner_tx.fd, only_outer.addr, 1, ECONNREFUSED));
	EXPECT_TRUE(is_empty(inner_rx.fd));
	EXPECT_NE(node_id(rx), node_id(inner_rx));

	ASSERT_OK(setns(outer, CLONE_NEWNET));
	EXPECT_TRUE(is_empty(rx.fd));
	EXPECT_TRUE(is_empty(only_outer.fd));
	EXPECT_NE(1234, atoi(read_file(SYSCTL "orphan_timeout_ms")));
}

RDG_TEST(container_root_cannot_lift_limits)
{
	ASSERT_OK(unshare(CLONE_NEWUSER | CLONE_NEWNET));
	EXPECT_ERRNO(EACCES, open(SYSCTL "max_peers", O_WRONLY));
	EXPECT_TRUE(passes(unbound(), bound("127.0.0.1", 1), 10));
}

RDG_TEST(peers_are_limited)
{
	struct sock tx, rx;

	new_namespace();
	write_file(SYSCTL "max_user_peers", "1");
	tx = local();
	rx = bound("0.0.0.0", 5000);
	EXPECT_TRUE(passes(tx.fd, (struct sock) { rx.fd, addr_of("127.0.0.1", 5000) }, 10));
	EXPECT_ERRNO(ENOBUFS, send_seq(tx.fd, addr_of("127.0.0.2", 5000), 1, 0, 0));
	EXPECT_EQ(1, counter("send_peer_limit"));

	write_file(SYSCTL "max_user_peers", "2");
	EXPECT_TRUE(passes(tx.fd, (struct sock) { rx.fd, addr_of("127.0.0.2", 5000) }, 20));
}

/* Fill a namespace with orphans, backlogs and echoes, and say when traffic flows. */
static void load(int ready)
{
	struct addr echo = addr_of("127.0.0.2", RDG_ECHO_PORT);
	struct sock orphan = local(), stalled = local(), busy = bound("::", 0);

	congest_with(orphan.fd, stalled.addr, 8 * KIB);
	close(orphan.fd);

	for (int seq = 0;; seq++) {
		send_seq(busy.fd, echo, 300 * KIB, seq, 0);
		send_seq(busy.fd, addr_of("::1", CLOSED_PORT), 300 * KIB, seq, 0);
		recv(busy.fd, inbox, 1, MSG_DONTWAIT);
		if (seq == 1)
			ASSERT_EQ(1, write(ready, "", 1));
	}
}

/* Return: whether a namespace could be made, which the limit allows once the last has gone. */
static bool run_and_kill(void)
{
	int ready[2], status;
	bool loaded;
	pid_t child;

	ASSERT_OK(pipe(ready));
	child = fork();
	ASSERT_LE(0, child);
	if (!child) {
		if (unshare(CLONE_NEWNET))
			_exit(0);
		load(ready[1]);
	}
	close(ready[1]);
	loaded = read(ready[0], inbox, 1) == 1;
	close(ready[0]);
	if (loaded)
		kill(child, SIGKILL);
	ASSERT_EQ(child, waitpid(child, &status, 0));
	ASSERT_EQ(loaded ? SIGKILL : 0, status);
	return loaded;
}

RDG_TEST(deleted_under_load)
{
	struct sock tx = local(), rx = local();

	/* The limit is the new user namespace's own. */
	ASSERT_OK(unshare(CLONE_NEWUSER));
	write_file("/proc/self/uid_map", "0 0 1");
	write_file("/proc/self/setgroups", "deny");
	write_file("/proc/self/gid_map", "0 0 1");
	write_file("/proc/sys/user/max_net_namespaces", "1");
	for (int round = 0; round < 3; round++) {
		ASSERT_SOON(run_and_kill());
		EXPECT_TRUE(passes(tx.fd, rx, 100 * KIB));
	}
}
