// SPDX-License-Identifier: GPL-2.0
/* librdg's helpers: addresses, options that become control messages, and typed events. */

#include <rdg.h>

#include "helpers.h"

struct end {
	int			fd;
	union rdg_address	address;
};

static struct end open_end(const char *text)
{
	struct end end;

	ASSERT_OK(rdg_address_parse(&end.address, text));
	end.fd = rdg_socket(&end.address, 0);
	ASSERT_LE(0, end.fd);
	ASSERT_OK(rdg_local_address(end.fd, &end.address));
	return end;
}

static struct rdg_event next_event(struct end end, enum rdg_event_type type)
{
	struct rdg_event event;

	ASSERT_OK(rdg_next_event(end.fd, &event, inbox, FILLER, PATIENCE_MS));
	ASSERT_EQ(type, event.type);
	return event;
}

static bool is_at(const union rdg_address *address, const char *want)
{
	char text[RDG_ADDRESS_TEXT];

	return !strcmp(rdg_address_text(address, text), want);
}

RDG_TEST(addresses)
{
	static const char * const good[][2] = {
		{ "192.0.2.1:4000", "192.0.2.1:4000" },
		{ "[2001:DB8:0::1]:65535", "[2001:db8::1]:65535" },
		{ "[::ffff:192.0.2.1]:0", "192.0.2.1:0" },
		{ "[fe80::1%lo]:7", "[fe80::1%lo]:7" },
		{ "[::1%1]:7", "[::1]:7" },
	};
	static const char * const bad[] = {
		"", ":", ":1", "192.0.2.1", "192.0.2.1:", "192.0.2.1:65536", "192.0.2.1:-1",
		"192.0.2.1: 1", "192.0.2.1:1x", "192.0.2.1:18446744073709551617", "::1:7", "[::1]",
	};
	union rdg_address address, previous = {};

	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		ASSERT_OK(rdg_address_parse(&address, good[i][0]));
		EXPECT_TRUE(is_at(&address, good[i][1]));
		EXPECT_EQ(0, rdg_address_compare(&address, &address));
		EXPECT_GT(0, (long)rdg_address_compare(&address, &previous) *
			     rdg_address_compare(&previous, &address));
		previous = address;
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		EXPECT_ERRNO(EINVAL, rdg_address_parse(&address, bad[i]))
			TH_LOG("for \"%s\"", bad[i]);
	}
	EXPECT_ERRNO(EINVAL, rdg_address_make(&address, "10.1", 1));
	EXPECT_ERRNO(EINVAL, rdg_address_make(&address, "localhost", 1));
	ASSERT_OK(rdg_address_resolve(&address, "localhost", "9"));
	EXPECT_TRUE(is_at(&address, "127.0.0.1:9") || is_at(&address, "[::1]:9"));
}

RDG_TEST(datagrams_and_their_addresses)
{
	struct end from = open_end("0.0.0.0:4001"), to = open_end("[::]:4002");
	const struct iovec buffers[] = { { inbox, 1 }, { inbox + 1, 1 }, { inbox + 2, 1 } };
	union rdg_address source, destination;
	struct rdg_event event, events[3];

	EXPECT_ERRNO(EADDRINUSE, rdg_socket(&to.address, 0));
	ASSERT_OK(rdg_address_make(&source, "127.0.0.5", 0));
	ASSERT_OK(rdg_address_make(&destination, "127.0.0.6", 4002));
	ASSERT_OK(rdg_set_option(to.fd, RDG_PKTINFO, 1));
	ASSERT_EQ(3 * FILLER, rdg_send(from.fd, &destination, pattern(1), 3 * FILLER,
				       &(struct rdg_send_options) { .from = &source }));
	event = next_event(to, RDG_EVENT_DATAGRAM);
	EXPECT_TRUE(is_at(&event.address, "127.0.0.5:4001"));
	EXPECT_TRUE(is_at(&event.datagram.to, "127.0.0.6:0"));
	EXPECT_EQ(3 * FILLER, event.datagram.len);
	EXPECT_NE(0, event.datagram.node);
	EXPECT_EQ(0, memcmp(inbox, pattern(1), FILLER));

	ASSERT_EQ(0, rdg_send(from.fd, &destination, NULL, 0, NULL));
	ASSERT_EQ(1, rdg_send(from.fd, &destination, "x", 1, NULL));
	ASSERT_SOON(!queued(from.fd, SIOCOUTQ));
	ASSERT_EQ(2, rdg_receive_many(to.fd, events, buffers, 3, 0));
	EXPECT_TRUE(events[0].type == RDG_EVENT_DATAGRAM && !events[0].datagram.len);
	EXPECT_TRUE(events[1].datagram.len == 1 && inbox[1] == 'x');
	EXPECT_ERRNO(EAGAIN, rdg_next_event(to.fd, &event, NULL, 0, 0));

	EXPECT_ERRNO(EINVAL, rdg_send(from.fd, &destination, NULL, 0,
				      &(struct rdg_send_options) { .flags = 1U << 31 }));
	EXPECT_ERRNO(EINVAL, rdg_send(from.fd, &destination, NULL, 0,
				      &(struct rdg_send_options) { .reserved[6] = 1 }));
}

RDG_TEST(notices)
{
	struct rdg_send_options options = { .flags = RDG_SEND_CONFIRM, .id = 42 };
	struct end from = open_end("127.0.0.1:0"), to = open_end("127.0.0.1:0");
	struct rdg_event event;

	ASSERT_EQ(1, rdg_send(from.fd, &to.address, "x", 1, &options));
	event = next_event(from, RDG_EVENT_REPORT);
	EXPECT_TRUE(event.report.id == 42 && event.report.fate == RDG_FATE_DELIVERED);
	EXPECT_EQ(0, rdg_address_compare(&event.address, &to.address));

	/* With the receiver full, one datagram runs out of time and another is withdrawn. */
	ASSERT_OK(rdg_set_option(from.fd, RDG_DEST_EVENTS, 1));
	congest(from.fd, name_of(to.fd));
	ASSERT_OK(rdg_withdraw_to(from.fd, &to.address));
	next_event(from, RDG_EVENT_ROOM);
	while (!rdg_receive(from.fd, &event, NULL, 0, MSG_ERRQUEUE))
		ASSERT_EQ(RDG_EVENT_ROOM, event.type);
	ASSERT_EQ(50000, rdg_send(from.fd, &to.address, inbox, 50000, &options));
	options.flags |= RDG_SEND_TIMEOUT;
	options.timeout_ms = 1;
	options.id = 43;
	ASSERT_EQ(1, rdg_send(from.fd, &to.address, "x", 1, &options));
	event = next_event(from, RDG_EVENT_REPORT);
	EXPECT_TRUE(event.report.id == 43 && event.report.error == ETIMEDOUT);
	ASSERT_OK(rdg_withdraw(from.fd, 42));
	event = next_event(from, RDG_EVENT_REPORT);
	EXPECT_TRUE(event.report.id == 42 && event.report.error == ECANCELED);

	ASSERT_OK(rdg_watch_begin(from.fd, &to.address));
	ASSERT_OK(rdg_watch_end(from.fd, &to.address));
	EXPECT_ERRNO(ENOENT, rdg_watch_end(from.fd, &to.address));
	ASSERT_OK(rdg_watch_begin(from.fd, &to.address));
	settle(from.fd);
	close(to.fd);
	EXPECT_EQ(ESHUTDOWN, next_event(from, RDG_EVENT_WATCH).watch.error);
}

static int status_of(struct end from, struct end to, struct rdg_operation op)
{
	struct rdg_event event;

	op.flags = RDS_RDMA_NOTIFY_ME | RDS_RDMA_SILENT;
	op.token = 7;
	ASSERT_EQ(0, rdg_send(from.fd, &to.address, NULL, 0,
			      &(struct rdg_send_options) { .operation = &op }));
	event = next_event(from, RDG_EVENT_STATUSES);
	ASSERT_TRUE(event.statuses.count == 1 && event.statuses.status->user_token == 7);
	return event.statuses.status->status;
}

RDG_TEST(regions_and_operations)
{
	struct end user = open_end("127.0.0.1:0"), owner = open_end("127.0.0.1:0");
	struct rdg_send_options options = {};
	uint64_t memory[2] = { 1, 2 }, word = 10;
	struct rdg_operation op = { .offset = 8, .local = &word, .len = 8 };

	ASSERT_OK(rdg_region_register(owner.fd, memory, sizeof(memory),
				      RDG_MR_READ | RDG_MR_WRITE | RDG_MR_ATOMIC, &user.address,
				      &options.cookie));
	ASSERT_EQ(0, rdg_send(owner.fd, &user.address, NULL, 0, &options));
	op.cookie = next_event(user, RDG_EVENT_DATAGRAM).datagram.cookie;
	op.type = RDG_WRITE;
	EXPECT_TRUE(!status_of(user, owner, op) && memory[1] == 10);
	op.type = RDG_FETCH_ADD;
	op.operand = 5;
	EXPECT_TRUE(!status_of(user, owner, op) && memory[1] == 15 && word == 10);
	op.type = RDG_COMPARE_SWAP;
	op.compare = 15;
	EXPECT_TRUE(!status_of(user, owner, op) && memory[1] == 5 && word == 15);
	op.type = RDG_READ;
	op.offset = 0;
	EXPECT_TRUE(!status_of(user, owner, op) && word == 1);

	ASSERT_OK(rdg_region_revoke(owner.fd, op.cookie));
	EXPECT_EQ(op.cookie, next_event(owner, RDG_EVENT_REGION).region.cookie);
	EXPECT_EQ(RDS_RDMA_REMOTE_ERROR, status_of(user, owner, op));

	options = (struct rdg_send_options) {
		.offer = { memory, sizeof(memory) }, .offer_cookie = &op.cookie,
	};
	ASSERT_EQ(0, rdg_send(owner.fd, &user.address, NULL, 0, &options));
	EXPECT_EQ(op.cookie, next_event(user, RDG_EVENT_DATAGRAM).datagram.cookie);
	ASSERT_OK(rdg_region_free(owner.fd, op.cookie));
	EXPECT_EQ(0, counter("regions"));
}

RDG_TEST(more_statuses_than_one_event_holds)
{
	struct end user = open_end("127.0.0.1:0"), owner = open_end("127.0.0.1:0");
	struct rdg_operation op = {
		.type = RDG_READ, .flags = RDS_RDMA_NOTIFY_ME, .local = inbox, .len = 8,
	};
	const struct rdg_send_options options = { .operation = &op };
	uint64_t seen = 0;

	ASSERT_OK(rdg_region_register(owner.fd, patterns, 8, RDG_MR_READ, NULL, &op.cookie));
	for (; op.token < 20; op.token++)
		ASSERT_EQ(0, rdg_send(user.fd, &owner.address, NULL, 0, &options));
	ASSERT_SOON(!queued(user.fd, SIOCOUTQ));
	while (seen != (1 << 20) - 1) {
		struct rdg_statuses statuses = next_event(user, RDG_EVENT_STATUSES).statuses;

		ASSERT_GE(RDG_EVENT_BATCH, statuses.count);
		while (statuses.count--)
			seen ^= 1 << statuses.status[statuses.count].user_token;
	}
}

RDG_TEST(zero_copy)
{
	const struct rdg_send_options options = { .flags = RDG_SEND_ZEROCOPY, .zerocopy_id = 9 };
	struct end from = open_end("127.0.0.1:0"), to = open_end("127.0.0.1:0");
	struct rdg_event event;

	ASSERT_OK(rdg_set_option(from.fd, RDG_ZEROCOPY, 1));
	ASSERT_EQ(8000, rdg_send(from.fd, &to.address, patterns, 8000, &options));
	EXPECT_EQ(8000, next_event(to, RDG_EVENT_DATAGRAM).datagram.len);
	event = next_event(from, RDG_EVENT_COMPLETIONS);
	EXPECT_TRUE(event.completions.num == 1 && event.completions.cookies[0] == 9);
}
