// SPDX-License-Identifier: GPL-2.0
/*
 * Workers that share a port.
 * Also on: debug.
 */

#include <limits.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include "helpers.h"

#define PORT	4000
#define WORKERS	4
#define SENDERS	(5 * WORKERS)

static int shareable(void)
{
	int fd = unbound();

	set_option(fd, SOL_RDG, RDG_REUSEPORT, 1);
	return fd;
}

static struct sock worker(void)
{
	struct sock s = { shareable(), addr_of("127.0.0.1", PORT) };

	ASSERT_OK(bind_to(s.fd, s.addr));
	return with_buffers(s, 32 * KIB);
}

/* Return: the index of the worker that gets the next datagram from @fd. */
static int served_by(int fd, const struct sock *workers, int count)
{
	struct pollfd polls[WORKERS + 1];

	for (int i = 0; i < count; i++)
		polls[i] = (struct pollfd) { .fd = workers[i].fd, .events = POLLIN };
	ASSERT_EQ(3, send_seq(fd, addr_of("127.0.0.1", PORT), 3, 3, 0));
	ASSERT_EQ(1, poll(polls, count, PATIENCE_MS));
	while (!polls[--count].revents)
		;
	ASSERT_TRUE(gets_seq(workers[count].fd, 3, 3));
	return count;
}

RDG_TEST(who_may_share)
{
	struct sock first;
	int stranger;

	new_namespace();
	first = worker();
	stranger = shareable();
	ASSERT_OK(fchown(stranger, 1000, 1000));
	EXPECT_ERRNO(EADDRINUSE, bind_to(stranger, first.addr));
	EXPECT_ERRNO(EADDRINUSE, bind_to(unbound(), first.addr));
	EXPECT_ERRNO(EADDRINUSE, bind_to(shareable(), addr_of("0.0.0.0", PORT)));
	EXPECT_ERRNO(EADDRINUSE, bind_to(shareable(), local().addr));
	EXPECT_EQ(1, get_option(first.fd, SOL_RDG, RDG_REUSEPORT));
	EXPECT_EQ(1, get_option(first.fd, SOL_SOCKET, SO_REUSEPORT));
}

RDG_TEST(the_ordinary_option)
{
	struct utsname system;
	int fd = unbound(), on = 1;
	long result = sys(setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &on, sizeof(on)));

	uname(&system);
	EXPECT_EQ(strncmp(system.release, "6.1.", 4) ? 0 : -EOPNOTSUPP, result);
	EXPECT_EQ(!result, get_option(fd, SOL_RDG, RDG_REUSEPORT));
	new_namespace();
	fd = unbound();
	setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &on, sizeof(on));
	EXPECT_EQ(result ? -EADDRINUSE : 0, sys(bind_to(fd, worker().addr)));
}

RDG_TEST(workers_are_limited)
{
	struct rlimit files = { 2 * RDG_MAX_WORKERS, 2 * RDG_MAX_WORKERS };
	struct sock last;

	ASSERT_OK(setrlimit(RLIMIT_NOFILE, &files));
	new_namespace();
	for (int i = 0; i < RDG_MAX_WORKERS; i++)
		last = worker();
	EXPECT_ERRNO(EADDRINUSE, bind_to(shareable(), last.addr));
	close(last.fd);
	EXPECT_EQ(0, sys(bind_to(shareable(), last.addr)));
}

RDG_TEST(senders_spread_and_stay)
{
	int homes[SENDERS], senders[SENDERS], load[WORKERS + 1] = {};
	struct sock workers[WORKERS + 1];

	new_namespace();
	for (int i = 0; i < WORKERS; i++)
		workers[i] = worker();
	for (int i = 0; i < SENDERS; i++) {
		senders[i] = local().fd;
		homes[i] = served_by(senders[i], workers, WORKERS);
		load[homes[i]]++;
	}
	for (int i = 0; i < WORKERS; i++)
		EXPECT_EQ(SENDERS / WORKERS, load[i]);

	/* A new worker takes nobody away, and gets the senders of one that leaves. */
	workers[WORKERS] = worker();
	for (int i = 0; i < SENDERS; i++) {
		set_option(senders[i], SOL_IP, IP_TOS, i % 2 * 32);
		EXPECT_EQ(homes[i], served_by(senders[i], workers, WORKERS + 1));
	}
	close(workers[0].fd);
	workers[0].fd = -1;
	for (int i = 0; i < SENDERS; i++)
		EXPECT_EQ(homes[i] ?: WORKERS, served_by(senders[i], workers, WORKERS + 1));
}

RDG_TEST(a_stopped_worker_holds_up_only_its_senders)
{
	struct sock workers[2], stuck, free;
	int sent, home;

	new_namespace();
	workers[0] = worker();
	workers[1] = worker();
	stuck = small();
	free = small();
	home = served_by(stuck.fd, workers, 2);
	ASSERT_EQ(!home, served_by(free.fd, workers, 2));

	sent = congest(stuck.fd, workers[0].addr);
	EXPECT_GE(128 * KIB, sent * COST(FILLER));
	EXPECT_EQ(1, counter("tx_pauses"));
	for (int i = 0; i < 20; i++)
		ASSERT_TRUE(passes(free.fd, workers[!home], 100 * KIB));
	/* New senders avoid it too. */
	for (int i = 0; i < 3; i++)
		EXPECT_TRUE(passes(local().fd, workers[!home], 1));
	EXPECT_EQ(0, counter("rx_flow_stalls"));
	EXPECT_TRUE(drains(workers[home].fd, sent));
}

RDG_TEST(what_is_not_queued_yet_goes_to_another)
{
	struct sock old, new, client;
	int sent, read = 0;

	new_namespace();
	old = worker();
	client = small();
	ASSERT_OK(watch(client.fd, old.addr, 0));
	sent = congest(client.fd, old.addr);
	new = worker();
	EXPECT_TRUE(is_empty(new.fd));

	set_option(old.fd, SOL_RDG, RDG_DRAIN, 1);
	while (queued(old.fd, SIOCINQ))
		ASSERT_TRUE(gets_seq(old.fd, FILLER, read++));
	ASSERT_LT(read, sent);
	while (read < sent)
		ASSERT_TRUE(gets_seq(new.fd, FILLER, read++));

	/* A worker that drains can still answer, and its watchers hear nothing until it closes. */
	EXPECT_TRUE(passes(old.fd, client, 5));
	EXPECT_TRUE(is_empty(client.fd));
	close(old.fd);
	EXPECT_EQ(ESHUTDOWN, watch_event(client.fd, old.addr).error);
}

RDG_TEST(a_lone_socket_that_drains_refuses)
{
	struct sock server = local(), client = local();
	int off = 0;

	ASSERT_EQ(FILLER, send_id(client.fd, server.addr, 1, RDG_MSG_CONFIRM));
	EXPECT_TRUE(gets_report(client.fd, server.addr, 1, 0));
	set_option(server.fd, SOL_RDG, RDG_DRAIN, 1);
	ASSERT_EQ(FILLER, send_id(client.fd, server.addr, 2, RDG_MSG_CONFIRM));
	EXPECT_TRUE(gets_report(client.fd, server.addr, 2, ECONNREFUSED));
	EXPECT_TRUE(gets_seq(server.fd, FILLER, 0));
	EXPECT_ERRNO(EINVAL, setsockopt(server.fd, SOL_RDG, RDG_DRAIN, &off, sizeof(off)));
	EXPECT_ERRNO(ENOTCONN, setsockopt(unbound(), SOL_RDG, RDG_DRAIN, &off, sizeof(off)));
}

RDG_TEST(a_connected_worker_has_its_sender)
{
	struct sock workers[2], chosen;

	new_namespace();
	workers[0] = worker();
	workers[1] = worker();
	chosen = local();
	ASSERT_OK(connect_to(workers[1].fd, chosen.addr));
	for (int i = 0; i < 3; i++) {
		EXPECT_EQ(0, served_by(local().fd, workers, 2));
		EXPECT_EQ(1, served_by(chosen.fd, workers, 2));
	}
}

RDG_TEST(refused_datagrams_give_their_credit_back)
{
	struct sock only, chosen, stranger;

	new_namespace();
	only = worker();
	chosen = local();
	stranger = local();
	ASSERT_OK(connect_to(only.fd, chosen.addr));
	for (int i = 0; i < 3; i++)
		ASSERT_EQ(20 * KIB, send_seq(stranger.fd, only.addr, 20 * KIB, i, 0));
	settle(stranger.fd);
	EXPECT_TRUE(passes(chosen.fd, only, 1));
}

/* Many senders that each overrun a little must not add up without a bound. */
RDG_TEST(a_crowd_stalls_the_flow_in_the_end)
{
	const int crowd = 640, len = 32 * KIB;
	struct sock only;

	new_namespace();
	only = worker();
	/* Larger datagrams would wait for room, and not come on the flow's credit. */
	for (int i = 0; i < crowd; i++)
		ASSERT_EQ(len, send_seq(local().fd, only.addr, len, 0, 0));
	ASSERT_SOON(counter("rx_flow_stalls"));
	settle(only.fd);
	EXPECT_GE(19 * MIB, counter("rx_bytes"));
	for (int i = 0; i < crowd; i++)
		ASSERT_TRUE(gets_seq(only.fd, len, 0));
}

struct churn {
	int		senders[WORKERS];
	atomic_bool	stop;
	atomic_long	sent;
};

static void *keep_sending(void *arg)
{
	struct churn *churn = arg;
	struct addr to = addr_of("127.0.0.1", PORT);

	for (__u32 seq = 0; !churn->stop; seq++) {
		for (__u32 i = 0; i < WORKERS; i++) {
			__u32 words[200] = { i, seq };

			if (sendto(churn->senders[i], words, sizeof(words), 0, &to.sa, to.len) > 0)
				churn->sent++;
		}
	}
	return NULL;
}

/* Return: how many datagrams were waiting. Each is the next of its sender. */
static long read_in_order(int fd, __u32 *next, int most)
{
	__u32 words[2];
	long count = 0;

	for (; count < most && recv(fd, words, sizeof(words), MSG_DONTWAIT) > 0; count++)
		ASSERT_EQ(next[words[0]]++, words[1]);
	return count;
}

RDG_TEST(workers_are_replaced_under_load)
{
	struct churn churn = {};
	__u32 next[WORKERS] = {};
	struct sock old, new;
	pthread_t thread;
	long got = 0;

	new_namespace();
	new = worker();
	for (int i = 0; i < WORKERS; i++)
		churn.senders[i] = small().fd;
	ASSERT_EQ(0, pthread_create(&thread, NULL, keep_sending, &churn));
	ASSERT_SOON(counter("tx_pauses"));
	for (int round = 0; round < 300 / slow; round++) {
		old = new;
		ASSERT_TRUE(becomes(old.fd, POLLIN));
		got += read_in_order(old.fd, next, round % 50);
		new = worker();
		set_option(old.fd, SOL_RDG, RDG_DRAIN, 1);
		got += read_in_order(old.fd, next, INT_MAX);
		close(old.fd);
	}
	churn.stop = true;
	ASSERT_SOON((got += read_in_order(new.fd, next, INT_MAX),
		     !pthread_tryjoin_np(thread, NULL)));
	ASSERT_SOON((got += read_in_order(new.fd, next, INT_MAX)) == churn.sent);
	EXPECT_EQ(0, counter("failed_refused"));
}
