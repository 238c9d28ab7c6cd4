// SPDX-License-Identifier: GPL-2.0
/* Multicast groups within one node: the calls, their errors and their limits. */

#include "group.h"

#define GROUP	"239.1.2.3"

static int leave(int fd)
{
	return membership(fd, IP_DROP_MEMBERSHIP, GROUP, "0.0.0.0");
}

/* Its address is the group's. */
static struct sock member(struct sock s)
{
	ASSERT_OK(join(s.fd, GROUP));
	return (struct sock) { s.fd, addr_of(GROUP, port_of(s.addr)) };
}

static struct sock sender_to(struct sock rx, int members)
{
	struct sock tx = local();

	ASSERT_OK(await_members(tx.fd, rx.addr, members));
	return tx;
}

static bool gets_event(int fd, int change, int error)
{
	struct input in = next_notice(fd, RDG_GROUP_EVENT);
	struct rdg_group_event event;

	memcpy(&event, in.bytes, sizeof(event));
	return in.size == sizeof(event) && event.change == change && event.error == error;
}

/* Send until @rx is full, and the sender too. Return: the number of datagrams. */
static int overfill(int fd, struct sock rx)
{
	int sent = 0;

	do {
		while (send_seq(fd, rx.addr, FILLER, sent, MSG_DONTWAIT) == FILLER)
			sent++;
		ASSERT_EQ(EAGAIN, errno);
	} while (poll_for(fd, POLLOUT, 200 * slow) & POLLOUT);
	return sent;
}

RDG_TEST(every_member_gets_every_size)
{
	struct sock one = member(bound("127.0.0.1", 5000)), two = member(bound("127.0.0.2", 5000));
	struct sock outsider = bound("127.0.0.3", 5000), other_port = member(local());
	static const int sizes[] = { 0, 1, 1736, 1737, 8192, 8193, 100000, MIB };
	struct sock tx = sender_to(one, 2);

	for (int i = 0; i < ARRAY_SIZE(sizes); i++) {
		EXPECT_TRUE(passes(tx.fd, one, sizes[i]));
		EXPECT_TRUE(gets_seq(two.fd, sizes[i], sizes[i]));
	}
	/* A member may send too, and hears itself. */
	ASSERT_OK(await_members(one.fd, one.addr, 2));
	EXPECT_TRUE(passes(one.fd, one, 10));
	EXPECT_TRUE(is_empty(outsider.fd) && is_empty(other_port.fd));
}

RDG_TEST(only_the_admitted_are_owed)
{
	struct sock rx = local(), tx = local();
	struct addr group = addr_of(GROUP, port_of(rx.addr));

	set_option(tx.fd, SOL_RDG, RDG_RECVERR, 1);
	set_option(tx.fd, SOL_RDG, RDG_GROUP_EVENTS, 1);
	ASSERT_EQ(FILLER, send_id(tx.fd, group, 1, 0));
	EXPECT_TRUE(gets_report(tx.fd, group, 1, ECONNREFUSED));

	rx = member(rx);
	EXPECT_TRUE(gets_event(tx.fd, RDG_GROUP_ADMITTED, 0));
	EXPECT_TRUE(passes(tx.fd, rx, 10));
	ASSERT_OK(leave(rx.fd));
	EXPECT_TRUE(gets_event(tx.fd, RDG_GROUP_LEFT, 0));
	ASSERT_EQ(FILLER, send_id(tx.fd, group, 2, 0));
	EXPECT_TRUE(gets_report(tx.fd, group, 2, ECONNREFUSED));
	EXPECT_TRUE(is_empty(rx.fd));
}

RDG_TEST(members_are_listed)
{
	struct sock rx = member(bound("127.0.0.1", 5001));
	struct rdg_group_members *list = (void *)inbox;
	socklen_t len = sizeof(*list) + sizeof(list->members[0]) + 1;
	struct sock tx;

	member(bound("127.0.0.2", 5001));
	tx = sender_to(rx, 2);
	ASSERT_OK(getsockopt(tx.fd, SOL_RDG, RDG_GROUP_MEMBERS, list, &len));
	EXPECT_EQ(2, list->count);
	EXPECT_EQ(sizeof(*list) + list->size, len);
	EXPECT_EQ(5001, list->members[0].port);
	EXPECT_EQ(0, memcmp(list->members[0].group + 12, &rx.addr.in.sin_addr, 4));
	len = 4;
	EXPECT_ERRNO(EINVAL, getsockopt(tx.fd, SOL_RDG, RDG_GROUP_MEMBERS, list, &len));

	ASSERT_OK(fcntl(tx.fd, F_SETFL, O_NONBLOCK));
	EXPECT_ERRNO(EAGAIN, await_members(tx.fd, rx.addr, 3));
}

RDG_TEST(errors)
{
	struct sock s = local(), any = bound("0.0.0.0", 0);
	struct addr group = addr_of(GROUP, 5002);
	__u64 cookie = 1;

	EXPECT_ERRNO(ENOTCONN, join(unbound(), GROUP));
	EXPECT_ERRNO(EINVAL, join(s.fd, "192.0.2.1"));
	EXPECT_ERRNO(EINVAL, setsockopt(s.fd, IPPROTO_IP, IP_ADD_MEMBERSHIP, inbox, 7));
	EXPECT_ERRNO(ENOPROTOOPT, setsockopt(s.fd, IPPROTO_IP, IP_MULTICAST_TTL, inbox, 4));
	EXPECT_ERRNO(EAFNOSUPPORT, join(bound("::1", 0).fd, GROUP));
	EXPECT_ERRNO(EADDRNOTAVAIL, membership(s.fd, IP_ADD_MEMBERSHIP, GROUP, "127.0.0.9"));
	EXPECT_ERRNO(EADDRNOTAVAIL, leave(s.fd));
	ASSERT_OK(join(s.fd, GROUP));
	EXPECT_ERRNO(EADDRINUSE, join(s.fd, GROUP));
	EXPECT_ERRNO(ENETUNREACH, join(any.fd, GROUP));
	ASSERT_OK(membership(any.fd, IP_ADD_MEMBERSHIP, GROUP, "127.0.0.9"));

	EXPECT_ERRNO(ENETUNREACH, send_seq(any.fd, group, 1, 0, 0));
	EXPECT_ERRNO(EINVAL, send_seq(s.fd, addr_of(GROUP, 0), 1, 0, 0));
	EXPECT_ERRNO(EOPNOTSUPP, send_seq(unbound(), addr_of("ff05::1", 5002), 1, 0, 0));
	EXPECT_ERRNO(EMSGSIZE, send_seq(s.fd, group, MIB + 1, 0, 0));
	EXPECT_ERRNO(EFAULT, sendto(s.fd, NULL, 5000, 0, &group.sa, group.len));
	EXPECT_ERRNO(EOPNOTSUPP,
		     send_cmsg(s.fd, group, SOL_RDS, RDS_CMSG_RDMA_DEST, &cookie, sizeof(cookie)));
	EXPECT_ERRNO(EINVAL, await_members(s.fd, s.addr, 0));
	EXPECT_ERRNO(EINVAL, await_members(s.fd, group, RDG_MAX_MEMBERS + 1));
}

RDG_TEST(limits)
{
	struct sock s;
	char group[20];

	new_namespace();
	s = local();
	for (int i = 0; i <= RDG_MAX_GROUPS; i++) {
		int want = i < RDG_MAX_GROUPS ? 0 : -ENOBUFS;

		sprintf(group, "239.0.0.%d", i);
		ASSERT_EQ(want, sys(join(s.fd, group)));
		ASSERT_EQ(want, sys(await_members(s.fd, addr_of(group, 9), 0)));
	}
	/* One user has had half of the namespace's. */
	EXPECT_ERRNO(ENOBUFS, join(local().fd, GROUP));
	EXPECT_EQ(3, counter("group_limit"));
	close(s.fd);
	ASSERT_SOON(!counter("groups"));
	ASSERT_OK(join(local().fd, GROUP));
}

RDG_TEST(a_full_member_pushes_back_and_close_loses_nothing)
{
	struct sock rx = member(small()), tx = sender_to(rx, 1);
	int sent = overfill(tx.fd, rx);

	EXPECT_LT(sent * COST(FILLER), 600 * KIB);
	EXPECT_GT(queued(tx.fd, SIOCOUTQ), 0);
	EXPECT_TRUE(passes(tx.fd, local(), FILLER));
	close(tx.fd);
	EXPECT_TRUE(drains(rx.fd, sent));
}

RDG_TEST(a_member_that_is_given_up_is_told)
{
	for (int error = ETIMEDOUT; error; error = error == ETIMEDOUT ? ECANCELED : 0) {
		struct sock rx = member(small()), tx = sender_to(rx, 1);

		set_option(rx.fd, SOL_RDG, RDG_GROUP_EVENTS, 1);
		set_option(tx.fd, SOL_RDG, RDG_GROUP_EVENTS, 1);
		overfill(tx.fd, rx);
		if (error == ETIMEDOUT)
			set_option(tx.fd, SOL_RDG, RDG_DELIVERY_TIMEOUT, 1000 * slow);
		else
			ASSERT_OK(cancel(tx.fd, rx.addr));
		EXPECT_TRUE(gets_event(tx.fd, RDG_GROUP_DROPPED, error));
		EXPECT_TRUE(gets_event(rx.fd, RDG_GROUP_LOST, ECONNRESET));
		EXPECT_TRUE(becomes(tx.fd, POLLOUT));

		/* It asks again once it has room. */
		while (receive(rx.fd, MSG_DONTWAIT).len >= 0)
			;
		EXPECT_TRUE(gets_event(tx.fd, RDG_GROUP_ADMITTED, 0));
		EXPECT_TRUE(passes(tx.fd, rx, 10));
	}
}

static struct rdg_group_position next_position(int fd)
{
	struct input in;

	ASSERT_TRUE(becomes(fd, POLLIN));
	in = receive(fd, 0);
	ASSERT_EQ(RDG_GROUP_POSITION, in.type);
	ASSERT_EQ(0, memcmp(inbox, pattern(in.position.number), in.len));
	return in.position;
}

RDG_TEST(a_member_knows_where_the_gap_lies)
{
	struct sock rx = member(small()), tx = sender_to(rx, 1);
	struct {
		struct cmsghdr			event_header;
		struct rdg_group_event		event;
		struct cmsghdr			header;
		struct rdg_group_position	position;
	} control;
	struct msghdr msg = { .msg_control = &control, .msg_controllen = sizeof(control) };
	struct rdg_group_position position;
	int sent;

	set_option(rx.fd, SOL_RDG, RDG_GROUP_EVENTS, 1);
	set_option(rx.fd, SOL_RDG, RDG_GROUP_POSITION, 1);
	sent = overfill(tx.fd, rx);
	ASSERT_OK(cancel(tx.fd, rx.addr));
	ASSERT_TRUE(becomes(rx.fd, POLLERR));
	ASSERT_OK(recvmsg(rx.fd, &msg, MSG_ERRQUEUE));
	ASSERT_EQ(RDG_GROUP_LOST, control.event.change);
	ASSERT_EQ(RDG_GROUP_POSITION, control.header.cmsg_type);
	ASSERT_GT(sent, control.position.number);

	for (int number = 0; number < control.position.number; number++) {
		position = next_position(rx.fd);
		ASSERT_EQ(number, position.number);
		ASSERT_EQ(control.position.stream, position.stream);
		ASSERT_EQ(number ? 0 : RDG_POSITION_FIRST, position.flags);
	}
	ASSERT_OK(await_members(tx.fd, rx.addr, 1));
	for (int number = sent; number < sent + 2; number++) {
		ASSERT_EQ(FILLER, send_seq(tx.fd, rx.addr, FILLER, number, 0));
		position = next_position(rx.fd);
		EXPECT_EQ(number, position.number);
		EXPECT_EQ(number == sent ? RDG_POSITION_FIRST : 0, position.flags);
	}
}

RDG_TEST(an_orphan_goes_ahead_of_its_successor_and_its_watch)
{
	struct sock rx = member(small()), tx = sender_to(rx, 1), next;
	int sent = overfill(tx.fd, rx);

	ASSERT_OK(watch(rx.fd, tx.addr, 0));
	settle(rx.fd);
	close(tx.fd);
	next = bound("127.0.0.1", port_of(tx.addr));
	ASSERT_OK(await_members(next.fd, rx.addr, 0));
	EXPECT_FALSE(events_now(rx.fd) & POLLERR);

	/* With no member yet, this would be settled at once if it did not have to wait. */
	ASSERT_EQ(5, send_seq(next.fd, rx.addr, 5, 5, 0));
	settle(next.fd);
	EXPECT_EQ(COST(5), queued(next.fd, SIOCOUTQ));
	EXPECT_TRUE(drains(rx.fd, sent));
	EXPECT_EQ(ESHUTDOWN, watch_event(rx.fd, tx.addr).error);
	ASSERT_SOON(!queued(next.fd, SIOCOUTQ));
}

RDG_TEST(only_one_worker_is_a_member)
{
	int fds[2] = { unbound(), unbound() };

	for (int i = 0; i < 2; i++) {
		set_option(fds[i], SOL_RDG, RDG_REUSEPORT, 1);
		ASSERT_OK(bind_to(fds[i], addr_of("127.0.0.1", 5100)));
		EXPECT_EQ(i ? -EADDRINUSE : 0, sys(join(fds[i], GROUP)));
	}
	close(fds[0]);
	EXPECT_EQ(0, join(fds[1], GROUP));
}

RDG_TEST(orphans_have_limits)
{
	static const char * const limits[] = {
		SYSCTL "orphan_timeout_ms", SYSCTL "orphan_max_bytes"
	};

	for (int i = 0; i < ARRAY_SIZE(limits); i++) {
		struct sock rx, tx;

		new_namespace();
		write_file(limits[i], "100");
		rx = member(small());
		tx = sender_to(rx, 1);
		overfill(tx.fd, rx);
		close(tx.fd);
		ASSERT_SOON(!counter("group_streams"));
		EXPECT_GT(counter("group_tx_failed"), 0);
		EXPECT_EQ(0, counter("orphans"));
	}
}

RDG_TEST(a_connected_member_hears_one_sender)
{
	struct sock rx, wanted, other;

	new_namespace();
	write_file(SYSCTL "group_timeout_ms", "5000");
	rx = member(local());
	wanted = sender_to(rx, 1);
	other = sender_to(rx, 1);
	set_option(other.fd, SOL_RDG, RDG_GROUP_EVENTS, 1);
	ASSERT_OK(connect_to(rx.fd, wanted.addr));
	ASSERT_EQ(1, send_seq(other.fd, rx.addr, 1, 0, 0));
	EXPECT_TRUE(gets_event(other.fd, RDG_GROUP_LEFT, 0));
	EXPECT_TRUE(passes(wanted.fd, rx, 10));
	ASSERT_OK(disconnect(rx.fd));
	EXPECT_TRUE(gets_event(other.fd, RDG_GROUP_ADMITTED, 0));
}
