// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: injector LOCAL REMOTE
 *        injector MODULE
 *
 * Fails the first allocation or user copy in each call, then the second, and so on
 * until the call needs no more. Prints how many faults struck, and how many of
 * them failed the call. The first form tries socket calls; the second, loading
 * the module and making a namespace.
 */

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/syscall.h>

#include "prog.h"

#define LARGE	50000

#define check(condition) ((condition) ? (void)0 : \
	errx(1, "line %d, fault %d, errno %d: %s", __LINE__, nth, last_error, #condition))

/* Return: the call's result, or a negative errno. */
#define with_fault(call)	(arm(), disarm(call))

static const char *local_host, *remote_host, *module;
static char payload[LARGE], inbox[LARGE];
static int fail_nth, nth, nr_failed, last_error;
static bool struck;

static void arm(void)
{
	must(dprintf(fail_nth, "%d", nth), "fail-nth");
}

static long disarm(long result)
{
	char left[16] = {};

	last_error = result < 0 ? errno : 0;
	must(pread(fail_nth, left, sizeof(left) - 1, 0), "fail-nth");
	must(write(fail_nth, "0", 1), "fail-nth");
	struck = !atoi(left);
	if (result >= 0)
		return result;
	nr_failed += struck;
	return -last_error;
}

static bool is_fault(long result)
{
	return struck && (result == -ENOMEM || result == -EFAULT);
}

static int unbound(void)
{
	return must(socket(AF_RDG, SOCK_DGRAM, 0), "socket");
}

static union address name_of(int fd)
{
	socklen_t len = sizeof(union address);
	union address name = {};

	must(getsockname(fd, &name.sa, &len), "getsockname");
	return name;
}

/* Its address is new each time, so that a send to it must make a peer and a flow. */
static int receiver(union address *name)
{
	static int count;

	*name = address_of("127.1.0.0", 4000);
	name->in.sin_addr.s_addr |= htonl(++count);
	return bound_socket(AF_RDG, name);
}

static void send_to(int fd, const union address *to, size_t len)
{
	must(sendto(fd, payload, len, 0, &to->sa, sizeof(*to)), "sendto");
}

static bool receives(int fd, long len)
{
	return recv(fd, inbox, sizeof(inbox), 0) == len && !memcmp(inbox, payload, len);
}

static bool echoes(int fd, const char *host)
{
	union address echo = address_of(host, RDG_ECHO_PORT);

	send_to(fd, &echo, 1);
	return receives(fd, 1);
}

static bool take_notice(int fd, bool wait)
{
	struct msghdr msg = { .msg_control = inbox, .msg_controllen = 100 };

	must(poll(&(struct pollfd){ .fd = fd }, 1, wait ? -1 : 0), "poll");
	return !recvmsg(fd, &msg, MSG_ERRQUEUE);
}

static void try_socket(void)
{
	int fd = with_fault(socket(AF_RDG, SOCK_DGRAM, 0));

	check(is_fault(fd) || echoes(fd, "127.0.0.1"));
	close(fd);
}

static void try_bind(void)
{
	union address name = address_of(local_host, 4000 + nth);
	int fd = unbound();
	long result = with_fault(bind(fd, &name.sa, sizeof(name)));

	if (result) {
		check(is_fault(result) && !name_of(fd).in.sin_port);
		must(bind(fd, &name.sa, sizeof(name)), "bind");
	}
	check(echoes(fd, local_host));
	close(fd);
}

static void try_connect(void)
{
	union address to = address_of(remote_host, RDG_ECHO_PORT);
	int fd = unbound();
	long result = with_fault(connect(fd, &to.sa, sizeof(to)));

	if (result)
		check(is_fault(result) && write(fd, payload, 1) < 0 && errno == EDESTADDRREQ);
	else
		check(write(fd, payload, 1) == 1 && receives(fd, 1));
	close(fd);
}

/* A datagram that follows shows that the first came once, or not at all. */
static void try_send(int tx, int rx, union address *to, long len)
{
	struct {
		struct cmsghdr		header;
		struct rdg_msg_id	id;
	} control = { { sizeof(control), SOL_RDG, RDG_MSG_ID }, { .flags = RDG_MSG_CONFIRM } };
	struct iovec iov[] = { { payload, len / 2 }, { payload + len / 2, len / 2 } };
	struct msghdr msg = { to, sizeof(*to), iov, 2, &control, sizeof(control), 0 };
	long result = with_fault(sendmsg(tx, &msg, 0));
	int queued = unsettled(tx);

	if (result == len)
		check(receives(rx, len) && take_notice(tx, true));
	else
		check(is_fault(result) && !queued);
	send_to(tx, to, 1);
	check(receives(rx, 1) && !take_notice(tx, false));
	close(tx);
}

static void try_send_locally(long len)
{
	union address to;
	int rx = receiver(&to);

	try_send(unbound(), rx, &to, len);
	close(rx);
}

static void try_send_small(void)
{
	try_send_locally(100);
}

static void try_send_large(void)
{
	try_send_locally(LARGE);
}

static void try_send_remote(void)
{
	union address from = address_of(local_host, 0), to = address_of(remote_host, RDG_ECHO_PORT);
	int fd = bound_socket(AF_RDG, &from);

	try_send(fd, fd, &to, 10000);
}

/* EAGAIN promises a notice, so without the memory for one it must not be given. */
static void try_send_congested(void)
{
	union address to;
	int tx = unbound(), rx = receiver(&to);
	long result;

	set_option(tx, SOL_SOCKET, SO_SNDBUF, 0);
	set_option(rx, SOL_SOCKET, SO_RCVBUF, 0);
	set_option(tx, SOL_RDG, RDG_DEST_EVENTS, 1);
	/* One fills the reader, and one waits for room. */
	for (int i = 0; i < 2; i++)
		send_to(tx, &to, LARGE);
	result = with_fault(sendto(tx, payload, 1, MSG_DONTWAIT, &to.sa, sizeof(to)));
	check(is_fault(result) || result == -EAGAIN);

	for (int i = 0; i < 2; i++)
		check(receives(rx, LARGE));
	send_to(tx, &to, 2);
	check(receives(rx, 2) && take_notice(tx, false) == (result == -EAGAIN));
	close(tx);
	close(rx);
}

static void try_group(bool in_join)
{
	static int port = 5000;
	union address name = address_of("127.0.0.1", ++port), group = address_of("239.1.2.3", port);
	struct ip_mreq mreq = { .imr_multiaddr = group.in.sin_addr };
	struct rdg_group_open open = { .members = 1 };
	int fd = bound_socket(AF_RDG, &name);
	long result = -1;

	memcpy(&open.group, &group, sizeof(group));
	if (in_join) {
		result = with_fault(setsockopt(fd, IPPROTO_IP, IP_ADD_MEMBERSHIP, &mreq,
					       sizeof(mreq)));
		check(!result || is_fault(result));
	}
	if (result)
		must(setsockopt(fd, IPPROTO_IP, IP_ADD_MEMBERSHIP, &mreq, sizeof(mreq)), "join");
	must(setsockopt(fd, SOL_RDG, RDG_GROUP_OPEN, &open, sizeof(open)), "open");
	if (!in_join) {
		try_send(fd, fd, &group, 10000);
		return;
	}
	send_to(fd, &group, 1);
	check(receives(fd, 1));
	close(fd);
}

static void try_join(void)
{
	try_group(true);
}

static void try_send_group(void)
{
	try_group(false);
}

static void try_recv(void)
{
	union address name;
	int fd = receiver(&name);
	long result;

	send_to(fd, &name, 20000);
	send_to(fd, &name, 1);
	memset(inbox, 0, sizeof(inbox));
	result = with_fault(recv(fd, inbox, sizeof(inbox), 0));
	if (result == 20000)
		check(!memcmp(inbox, payload, result));
	else
		check(is_fault(result) && receives(fd, 20000));
	check(receives(fd, 1));
	close(fd);
}

static void try_setsockopt(void)
{
	int fd = unbound(), value = 5;
	long result = with_fault(setsockopt(fd, SOL_RDG, RDG_DELIVERY_TIMEOUT, &value, 4));

	must(getsockopt(fd, SOL_RDG, RDG_DELIVERY_TIMEOUT, &value, &(socklen_t){ 4 }), "option");
	check(result ? is_fault(result) && !value : value == 5);
	close(fd);
}

static long send_with(int fd, int flags, int type, const void *args, size_t size)
{
	union address to = name_of(fd);
	struct {
		struct cmsghdr		header;
		struct rds_rdma_args	room;
	} control = { .header = { CMSG_LEN(size), SOL_RDS, type } };
	struct iovec iov = { payload, 10000 };
	struct msghdr msg = { &to, sizeof(to), &iov, 1, &control, CMSG_SPACE(size), 0 };

	memcpy(&control.room, args, size);
	return with_fault(sendmsg(fd, &msg, flags));
}

static bool has_pins(void)
{
	FILE *status = fopen("/proc/self/status", "r");
	char line[100];
	int kib = -1;

	while (fgets(line, sizeof(line), status) && sscanf(line, "VmPin: %d", &kib) != 1)
		;
	fclose(status);
	return kib;
}

/* A close cancels a datagram that uses the program's memory, even if only its ack is missing. */
static void close_when_settled(int fd)
{
	while (unsettled(fd))
		usleep(1000);
	close(fd);
}

static void check_pinning_send(int fd, long result)
{
	check(result == 10000 ? receives(fd, result) : is_fault(result) && !has_pins());
	close_when_settled(fd);
	check(!has_pins());
}

static char memory[LARGE];
static rds_rdma_cookie_t cookie;

static struct rds_get_mr_args region(void)
{
	return (struct rds_get_mr_args) { { (size_t)memory, LARGE }, (size_t)&cookie, 0 };
}

static void try_map(void)
{
	struct rds_get_mr_args args = region();
	union address name;
	int fd = receiver(&name);

	check_pinning_send(fd, send_with(fd, 0, RDS_CMSG_RDMA_MAP, &args, sizeof(args)));
}

static void try_transfer(void)
{
	struct rds_iovec local[] = { { (size_t)payload, 100 }, { (size_t)payload + 100, 20000 } };
	struct rds_rdma_args args = {
		0, { 0, LARGE }, (size_t)local, 2, RDS_RDMA_READWRITE | RDS_RDMA_NOTIFY_ME, 0
	};
	struct rds_get_mr_args map = region();
	union address name;
	int fd = receiver(&name);
	long result;

	must(setsockopt(fd, SOL_RDS, RDS_GET_MR, &map, sizeof(map)), "RDS_GET_MR");
	args.cookie = cookie;
	result = send_with(fd, 0, RDS_CMSG_RDMA_ARGS, &args, sizeof(args));
	check(is_fault(result) || (receives(fd, 10000) && !memcmp(memory, payload, 20100)));
	close_when_settled(fd);
	check(!has_pins());
}

static void try_zerocopy(void)
{
	union address name;
	int fd = receiver(&name);

	set_option(fd, SOL_RDG, RDG_ZEROCOPY, 1);
	check_pinning_send(fd, send_with(fd, MSG_ZEROCOPY, RDS_CMSG_ZCOPY_COOKIE, &nth, 4));
}

static void try_unshare(void)
{
	int home = must(open("/proc/self/ns/net", O_RDONLY), "namespace");
	long result = with_fault(unshare(CLONE_NEWNET));
	int fd = unbound();

	check(!result || is_fault(result));
	check(echoes(fd, "127.0.0.1"));
	close(fd);
	must(setns(home, CLONE_NEWNET), "setns");
	close(home);
}

static long load(void)
{
	int fd = must(open(module, O_RDONLY), module);
	long result = syscall(SYS_finit_module, fd, "", 0);

	close(fd);
	return result;
}

static void try_load(void)
{
	long result = with_fault(load());
	int fd;

	if (result) {
		/* proto_register() has its own word for it. */
		check(is_fault(result) || (struck && result == -ENOBUFS));
		check(socket(AF_RDG, SOCK_DGRAM, 0) < 0 && access("/proc/net/rdg", F_OK));
		return;
	}
	fd = unbound();
	check(echoes(fd, "127.0.0.1"));
	close(fd);
	must(syscall(SYS_delete_module, "rdg", 0), "delete_module");
}

static void sweep(const char *name, void (*try)(void))
{
	nr_failed = 0;
	nth = 0;
	do {
		nth++;
		try();
	} while (struck);
	printf("%s %d %d\n", name, nth - 1, nr_failed);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	if (argc != 2 && argc != 3)
		errx(2, "usage: injector LOCAL REMOTE | MODULE");
	fail_nth = must(open("/proc/self/fail-nth", O_RDWR), "fail-nth");
	for (int i = 0; i < LARGE; i++)
		payload[i] = i % 251;
	/* A page fault within a copy would allocate, and be counted. */
	memset(inbox, 0, sizeof(inbox));
	memset(memory, 0, sizeof(memory));

	if (argc == 2) {
		module = argv[1];
		sweep("load", try_load);
		must(load(), "load");
		sweep("unshare", try_unshare);
		return 0;
	}
	local_host = argv[1];
	remote_host = argv[2];
	sweep("socket", try_socket);
	sweep("bind", try_bind);
	sweep("connect", try_connect);
	sweep("send_small", try_send_small);
	sweep("send_large", try_send_large);
	sweep("send_remote", try_send_remote);
	sweep("send_congested", try_send_congested);
	sweep("join", try_join);
	sweep("send_group", try_send_group);
	sweep("recv", try_recv);
	sweep("setsockopt", try_setsockopt);
	sweep("map", try_map);
	sweep("transfer", try_transfer);
	sweep("zerocopy", try_zerocopy);
	return 0;
}
