// SPDX-License-Identifier: GPL-2.0
/*
 * What one greedy user can take from the others, within a node.
 * Also on: debug.
 */

#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "cgroup.h"
#include "group.h"

#define GREEDY		1000
#define MODEST		1001

/* The saved id stays root's, and with it the way back. */
static void become(uid_t uid)
{
	ASSERT_OK(setresuid(0, 0, 0));
	ASSERT_OK(setresuid(uid, uid, 0));
}

static int on_lane(int lane)
{
	int fd = local().fd;

	ASSERT_OK(ioctl(fd, SIOCRDSSETTOS, &(__u8){ lane }));
	return fd;
}

static struct addr loopback(int index, int port)
{
	struct addr to = addr_of("127.1.0.0", port);

	to.in.sin_addr.s_addr += htonl(index);
	return to;
}

/* Return: how many new peers the calling user could make. */
static int take_peers(bool lanes)
{
	int count, fd = local().fd;

	for (count = 0; ; count++) {
		if (send_seq(lanes ? on_lane(count + 1) : fd, loopback(lanes ? 0 : count + 1, 0), 0,
			     0, MSG_DONTWAIT) < 0)
			break;
	}
	ASSERT_EQ(ENOBUFS, errno);
	return count;
}

static void incast(struct sock rx)
{
	const int senders = 40 / slow;

	for (int i = 0; i < senders; i++)
		ASSERT_EQ(MIB, send_seq(on_lane(i), rx.addr, MIB, 0, 0));
	ASSERT_SOON(counter("rx_reservation_waits") >= senders - 2 && counter("rx_bytes"));
	settle(rx.fd);
	EXPECT_GE(3 * MIB, counter("rx_bytes"));
	for (int i = 0; i < senders; i++)
		ASSERT_TRUE(gets_seq(rx.fd, MIB, 0));
	EXPECT_EQ(0, counter("tx_resent") + counter("failed_refused"));
}

RDG_TEST(large_datagrams_wait_at_their_senders)
{
	new_namespace();
	incast(local());
}

RDG_TEST(so_they_do_for_a_worker)
{
	int fd;

	new_namespace();
	fd = unbound();
	set_option(fd, SOL_RDG, RDG_REUSEPORT, 1);
	ASSERT_OK(bind_to(fd, addr_of("127.0.0.1", 4000)));
	incast((struct sock) { fd, name_of(fd) });
}

RDG_TEST(small_datagrams_add_little_for_each_sender)
{
	const int senders = 20 / slow, size = 32 * KIB;
	struct sock rx;

	new_namespace();
	rx = with_buffers(local(), size);
	EXPECT_TRUE(passes(local().fd, rx, 16 * KIB));
	EXPECT_EQ(0, counter("tx_reservations"));
	for (int i = 0; i < senders; i++)
		ASSERT_EQ(8 * KIB, send_seq(on_lane(i), rx.addr, 8 * KIB, 0, 0));
	for (int i = 0; i < senders; i++)
		congest_with(on_lane(i), rx.addr, 8 * KIB);
	EXPECT_GE(2 * size + senders * 32 * KIB + 16 * KIB, counter("rx_bytes"));
}

RDG_TEST(large_datagrams_starve_no_small_ones)
{
	const int len = 100 * KIB, count = 20;
	struct sock rx, large, little;
	int got_large = 0, got_small = 0;

	new_namespace();
	rx = with_buffers(local(), 128 * KIB);
	large = with_buffers(bound("127.0.0.2", 0), 8 * MIB);
	little = local();
	for (int i = 0; i < count; i++)
		ASSERT_EQ(len, send_seq(large.fd, rx.addr, len, 0, 0));
	ASSERT_SOON(counter("rx_reservation_waits"));
	for (int i = 0; i < 12; i++)
		ASSERT_EQ(FILLER, send_seq(little.fd, rx.addr, FILLER, 0, 0));
	settle(little.fd);
	ASSERT_LT(0, queued(little.fd, SIOCOUTQ));

	/* The reader is slow, so that the large ones could keep its buffer full. */
	while (got_small < 12) {
		if (receive(rx.fd, 0).len == len)
			got_large++;
		else
			got_small++;
		settle(large.fd);
	}
	EXPECT_GT(count, got_large);
}

RDG_TEST(a_waiting_datagram_follows_its_port)
{
	struct sock old, new, tx;

	new_namespace();
	old = local();
	tx = with_buffers(local(), 8 * MIB);
	for (int seq = 0; seq < 3; seq++)
		ASSERT_EQ(MIB, send_seq(tx.fd, old.addr, MIB, seq, 0));
	ASSERT_SOON(counter("rx_reservation_waits"));
	ASSERT_OK(cancel(tx.fd, old.addr));
	ASSERT_EQ(MIB, send_seq(tx.fd, old.addr, MIB, 3, 0));
	ASSERT_SOON(counter("rx_reservation_waits") == 2);
	close(old.fd);
	ASSERT_SOON(counter("failed_refused"));
	new = bound("127.0.0.1", port_of(old.addr));
	EXPECT_TRUE(passes(tx.fd, new, MIB));
}

RDG_TEST(a_group_buries_no_member)
{
	struct addr to = addr_of("239.1.2.3", 6000);
	const int senders = 12;
	struct sock member;

	new_namespace();
	write_file(SYSCTL "max_user_group_bytes", "2000000");
	member = bound("127.0.0.1", 6000);
	ASSERT_OK(join(member.fd, "239.1.2.3"));

	int fds[senders];

	for (int i = 0; i < senders; i++) {
		fds[i] = local().fd;
		ASSERT_OK(await_members(fds[i], to, 1));
	}
	for (int i = 0; i < senders; i++)
		ASSERT_EQ(MIB, send_seq(fds[i], to, MIB, 0, 0));
	ASSERT_SOON(counter("group_rx_datagrams") == 2);
	settle(member.fd);
	EXPECT_EQ(2, counter("group_rx_datagrams"));
	EXPECT_GE(6, counter("group_rx_pulls"));
	for (int i = 0; i < senders; i++)
		ASSERT_TRUE(gets_seq(member.fd, MIB, 0));
	EXPECT_EQ(0, counter("group_dropped"));
}

RDG_TEST(a_member_that_leaves_pays_no_longer)
{
	struct sock member;

	new_namespace();
	write_file(SYSCTL "max_groups", "4");
	become(MODEST);
	member = bound("127.0.0.1", 6000);
	ASSERT_OK(join(member.fd, "239.1.2.1"));
	ASSERT_OK(join(member.fd, "239.1.2.2"));
	EXPECT_ERRNO(ENOBUFS, join(member.fd, "239.1.2.3"));

	/* Another user's sender keeps the first group alive. */
	become(GREEDY);
	ASSERT_OK(await_members(local().fd, addr_of("239.1.2.1", 6000), 1));
	ASSERT_OK(membership(member.fd, IP_DROP_MEMBERSHIP, "239.1.2.1", "0.0.0.0"));
	EXPECT_EQ(0, sys(join(member.fd, "239.1.2.3")));
	EXPECT_EQ(3, counter("groups"));
}

RDG_TEST(nobody_takes_the_whole_table)
{
	new_namespace();
	write_file(SYSCTL "max_peers", "64");
	/* Each local peer counts for both its ends. */
	become(GREEDY);
	EXPECT_EQ(12, take_peers(true));
	EXPECT_EQ(12, take_peers(false));
	become(MODEST);
	EXPECT_TRUE(passes(local().fd, local(), 1));
	EXPECT_TRUE(passes(on_lane(200), local(), 1));
	EXPECT_EQ(2, counter("send_peer_limit"));
}

RDG_TEST(a_scan_of_ports_leaves_few_flows)
{
	struct sock tx;

	new_namespace();
	tx = local();
	for (int port = 1; port <= 1000; port++)
		ASSERT_EQ(0, send_seq(tx.fd, addr_of("127.0.0.1", port), 0, 0, 0));
	ASSERT_SOON(counter("failed_refused") == 1000);
	settle(tx.fd);
	EXPECT_GT(300, counter("rx_flows"));
}

/* Return: what @body returned, in a child that is @uid's and has namespaces of its own. */
static int in_container(uid_t uid, int (*body)(void))
{
	int result, ends[2];

	ASSERT_OK(pipe(ends));
	if (!fork()) {
		ASSERT_OK(setresuid(uid, uid, uid));
		ASSERT_OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
		ASSERT_OK(unshare(CLONE_NEWUSER | CLONE_NEWNET));
		result = body();
		ASSERT_EQ(sizeof(result), write(ends[1], &result, sizeof(result)));
		pause();
	}
	close(ends[1]);
	ASSERT_EQ(sizeof(result), read(ends[0], &result, sizeof(result)));
	return result;
}

static int take_some_peers(void)
{
	int count = 0, fd = local().fd;

	while (count < 600 / slow && send_seq(fd, loopback(count, 0), 0, 0, 0) == 0)
		count++;
	return count;
}

RDG_TEST(namespaces_multiply_nothing)
{
	char dir[] = CGROUPS "/rdg-test-XXXXXX", home[PATH_MAX], limit[16];
	const int first = 600 / slow;

	/* A container takes the limits of the initial namespace. */
	ASSERT_OK(setns(open("/proc/1/ns/net", O_RDONLY), CLONE_NEWNET));
	snprintf(limit, sizeof(limit), "%d", first + 10);
	write_file(SYSCTL "max_user_peers", limit);
	enter_cgroup(dir, home);
	EXPECT_EQ(first, in_container(GREEDY + 10, take_some_peers));
	ASSERT_SOON(charged("kernel") > first * 32 * KIB);
	write_file(home, "0");
	EXPECT_EQ(10, in_container(GREEDY + 10, take_some_peers));
	EXPECT_EQ(first, in_container(MODEST + 10, take_some_peers));
	write_file(SYSCTL "max_user_peers", "1024");
}

static long pin(int fd, size_t len)
{
	void *memory = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct rds_get_mr_args args = { .vec = { (uintptr_t)memory, len } };

	return sys(setsockopt(fd, SOL_RDS, RDS_GET_MR, &args, sizeof(args)));
}

/* Return: a child that has tried to pin, and has stopped. It exits with the errno. */
static pid_t child_pins(int fd, size_t len)
{
	pid_t child = fork();
	int error;

	if (!child) {
		error = -pin(fd, len);
		raise(SIGSTOP);
		_exit(error);
	}
	ASSERT_EQ(child, waitpid(child, NULL, WUNTRACED));
	return child;
}

static int exits_with(pid_t child)
{
	int status;

	kill(child, SIGCONT);
	ASSERT_EQ(child, waitpid(child, &status, 0));
	return WEXITSTATUS(status);
}

RDG_TEST(exiting_multiplies_no_pins)
{
	pid_t children[3];
	int shared, own;

	ASSERT_OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit) { 256 * KIB, 256 * KIB }));
	become(GREEDY);
	shared = local().fd;
	own = local().fd;

	/* The living have a limit each. */
	for (int i = 0; i < ARRAY_SIZE(children); i++)
		children[i] = child_pins(shared, 192 * KIB);
	EXPECT_EQ(0, exits_with(children[0]));
	EXPECT_EQ(0, pin(own, 64 * KIB));
	EXPECT_EQ(0, exits_with(children[1]) | exits_with(children[2]));
	EXPECT_EQ(-ENOMEM, pin(own, 64 * KIB));
	EXPECT_EQ(ENOMEM, exits_with(child_pins(shared, 64 * KIB)));

	become(MODEST);
	EXPECT_EQ(0, exits_with(child_pins(local().fd, 64 * KIB)));
	become(GREEDY);
	close(shared);
	EXPECT_EQ(0, pin(own, 64 * KIB));
}

/* The first process of a PID namespace cannot finish its exit until the others are reaped. */
RDG_TEST(a_process_that_is_still_exiting_has_left_nothing)
{
	int shared, go[2];
	pid_t first, zombie;
	char statm[64];

	ASSERT_OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit) { 256 * KIB, 256 * KIB }));
	ASSERT_OK(unshare(CLONE_NEWPID));
	ASSERT_OK(pipe(go));
	become(GREEDY);
	shared = local().fd;
	first = fork();
	if (!first)
		_exit(read(go[0], statm, 1) != 1 || pin(shared, 256 * KIB));
	zombie = fork();
	if (!zombie)
		_exit(0);
	ASSERT_EQ(1, write(go[1], "", 1));

	snprintf(statm, sizeof(statm), "/proc/%d/statm", first);
	ASSERT_SOON(!atoi(read_file(statm)));
	EXPECT_EQ(0, pin(shared, 64 * KIB));
	EXPECT_EQ(0, exits_with(zombie));
	EXPECT_EQ(0, exits_with(first));
	EXPECT_EQ(-ENOMEM, pin(shared, 64 * KIB));
}

static atomic_bool reserved_enough;

static void *keep_reserving(void *arg)
{
	for (int i = 0; !reserved_enough; i++)
		set_option(*(int *)arg, SOL_SOCKET, SO_RESERVE_MEM, i % 3 * 64 * KIB);
	return NULL;
}

/* Linux 6.1 acts on this option itself, and only for a socket in a cgroup. */
RDG_TEST(reserved_memory_is_given_back)
{
	char dir[] = CGROUPS "/rdg-test-XXXXXX", home[PATH_MAX];
	struct sock tx = local(), rx;
	pthread_t thread;

	enter_cgroup(dir, home);
	rx = local();
	ASSERT_EQ(0, pthread_create(&thread, NULL, keep_reserving, &rx.fd));
	for (int i = 0; i < 1000 / slow; i++)
		ASSERT_TRUE(passes(tx.fd, rx, i % 5 * 3000));
	reserved_enough = true;
	pthread_join(thread, NULL);
	set_option(rx.fd, SOL_SOCKET, SO_RESERVE_MEM, 4 * MIB);
	close(rx.fd);
	ASSERT_SOON(charged("sock") < MIB);
	write_file(home, "0");
	ASSERT_OK(rmdir(dir));
}
