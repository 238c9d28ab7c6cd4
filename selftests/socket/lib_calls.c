// SPDX-License-Identifier: GPL-2.0
/* The messenger: payloads, outcomes, deadlines and limits. */

#include "messenger.h"

RDG_TEST(payloads_for_a_user_with_8_mib_to_pin)
{
	const size_t sizes[] = { 0, 1, 8192, RDG_MAX_INLINE, RDG_MAX_INLINE + 1, 12 * MIB + 3 };
	const char *data = large_payload(13 * MIB);
	struct node *client, *server;
	long long reads;

	become_user(8 * MIB);
	client = OPEN();
	server = OPEN(.handler = echo);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		reads = counter("rdma_reads");
		EXPECT_TRUE(echoes(client, server, data + 1, sizes[i]));
		EXPECT_EQ(sizes[i] > RDG_MAX_INLINE, counter("rdma_reads") > reads);
	}
	RUN_UNTIL(!stats_of(server).requests);
	EXPECT_EQ(0, stats_of(server).held_bytes);
	EXPECT_EQ(0, counter("regions"));
}

RDG_TEST(the_rest_of_the_process_has_pinned_nearly_all)
{
	const char *data = large_payload(MIB);
	struct node *client, *server;
	uint64_t cookie;

	become_user(8 * MIB);
	client = OPEN();
	server = OPEN(.handler = echo);
	ASSERT_OK(rdg_region_register(unbound(), malloc(8 * MIB), 7600 * KIB, RDG_MR_READ, NULL,
				      &cookie));
	EXPECT_TRUE(echoes(client, server, data, MIB));
	EXPECT_LT(0, counter("pins_denied"));
}

RDG_TEST(a_read_that_leaves_no_page_for_its_source_is_made_smaller)
{
	const size_t len = 2 * RDG_MAX_INLINE;
	struct node *client, *server;
	struct call call;

	become_user(len);
	client = OPEN(.pin_bytes = 8 * len);
	server = OPEN(.handler = hold);
	START(&call, client, server, .reply = aligned_alloc(len, len), .reply_size = len);
	RUN_UNTIL(server->runs);
	ASSERT_OK(rdg_reply(server->held[0], 0, patterns, len));
	EXPECT_TRUE(is_echoed(&call, patterns, len));
	EXPECT_LT(0, stats_of(client).read_retries);
}

RDG_TEST(headers_errors_and_buffers)
{
	struct node *client = OPEN(), *server = OPEN(.handler = hold);
	struct rdg_request *request;
	struct call call;
	int releases = 0;

	START(&call, client, server, .header = pattern(5), .header_len = RDG_MAX_HEADER,
	      .reply = inbox, .reply_size = MIB);
	RUN_UNTIL(server->runs);
	request = server->held[0];
	EXPECT_EQ(0, rdg_address_compare(&request->from, &client->address));
	ASSERT_EQ(RDG_MAX_HEADER, request->header_len);
	EXPECT_EQ(0, memcmp(request->header, pattern(5), RDG_MAX_HEADER));
	ASSERT_OK(rdg_reply_in_place(request, 1234, pattern(6), MIB, count_release, &releases));
	EXPECT_EQ(0, releases);
	EXPECT_TRUE(ends_as(&call, RDG_HANDLER_FAILED, 1234));
	EXPECT_TRUE(call.result.reply == inbox && !memcmp(inbox, pattern(6), MIB));
	RUN_UNTIL(releases);

	START(&call, client, server, .reply = inbox, .reply_size = 10);
	RUN_UNTIL(server->runs == 2);
	ASSERT_OK(rdg_reply(server->held[1], 0, patterns, MIB));
	EXPECT_TRUE(ends_as(&call, RDG_MAY_HAVE_RUN, EMSGSIZE));
	RUN_UNTIL(!stats_of(server).requests);
}

RDG_TEST(calls_that_are_not_run)
{
	struct node *client = OPEN(), *other = OPEN(), nobody = {};
	struct node *server = OPEN(.handler = echo, .max_payload = MIB, .max_clients = 1);
	struct rdg_call_args huge = { .data = inbox, .len = RDG_MAX_PAYLOAD + 1 };
	struct rdg_result result;
	struct call call;

	ASSERT_OK(rdg_address_make(&nobody.address, "127.0.0.1", CLOSED_PORT));
	START(&call, client, &nobody);
	EXPECT_TRUE(ends_as(&call, RDG_NOT_RUN, ECONNREFUSED));
	START(&call, client, other);
	EXPECT_TRUE(ends_as(&call, RDG_NOT_RUN, ECONNREFUSED));
	START(&call, client, server, .data = patterns, .len = MIB + 1);
	EXPECT_TRUE(ends_as(&call, RDG_NOT_RUN, EMSGSIZE));
	START(&call, other, server);
	EXPECT_TRUE(ends_as(&call, RDG_NOT_RUN, EBUSY));
	START(&call, client, server, .data = (void *)4096, .len = MIB);
	EXPECT_TRUE(ends_as(&call, RDG_NOT_RUN, EREMOTEIO));
	ASSERT_OK(rdg_address_make(&nobody.address, "192.0.2.1", 1));
	START(&call, client, &nobody);
	EXPECT_TRUE(ends_as(&call, RDG_NOT_RUN, ENETUNREACH));

	EXPECT_ERRNO(EMSGSIZE, rdg_call_wait(client->m, &server->address, &huge, &result));
	EXPECT_EQ(RDG_NOT_RUN, result.outcome);
	EXPECT_EQ(0, server->runs);
	EXPECT_TRUE(echoes(client, server, "x", 1));
}

RDG_TEST(thousands_at_once)
{
	struct node *client = OPEN();
	static struct call calls[4000];

	for (int i = 0; i < 3; i++)
		OPEN(.handler = echo);
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		START(&calls[i], client, &nodes[1 + i % 3], .data = pattern(i),
		      .len = i % 500 ? i : 100000, .timeout_ms = 60000 * slow + i % 7 * 1000);
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		ASSERT_TRUE(is_echoed(&calls[i], pattern(i), i % 500 ? i : 100000));
	EXPECT_EQ(ARRAY_SIZE(calls), nodes[1].runs + nodes[2].runs + nodes[3].runs);
}

RDG_TEST(a_call_beyond_a_limit_waits)
{
	struct node *server = OPEN(.handler = hold, .client_calls = 2, .client_bytes = 1000);
	struct node *many = OPEN(), *large = OPEN();
	struct call calls[4], big, late;

	for (int i = 0; i < 3; i++)
		START(&calls[i], many, server);
	START(&big, large, server, .data = patterns, .len = 1000);
	RUN_UNTIL(server->runs == 3);
	START(&calls[3], many, server, .timeout_ms = 50);
	START(&late, large, server, .timeout_ms = 50);
	EXPECT_TRUE(ends_as(&calls[3], RDG_NOT_RUN, ETIMEDOUT));
	EXPECT_TRUE(ends_as(&late, RDG_NOT_RUN, ETIMEDOUT));
	EXPECT_EQ(3, server->runs);

	for (int i = 0; i < 3; i++)
		ASSERT_OK(rdg_reply(server->held[i], 0, NULL, 0));
	RUN_UNTIL(server->runs == 4);
	ASSERT_OK(rdg_reply(server->held[3], 0, NULL, 0));
	EXPECT_TRUE(ends_as(&calls[2], RDG_REPLIED, 0));
}

static void reply_with_a_mib(void *arg, struct rdg_request *request)
{
	((struct node *)arg)->runs++;
	ASSERT_OK(rdg_reply_in_place(request, 0, patterns, MIB, NULL, NULL));
}

RDG_TEST(a_client_that_takes_no_replies_starves_nobody)
{
	struct node *server = OPEN(.handler = reply_with_a_mib, .client_bytes = 4 * MIB,
				   .total_bytes = 4 * MIB);
	struct node *greedy = OPEN(), *modest = OPEN();
	struct call calls[20], call;

	START(&call, greedy, server);
	ASSERT_TRUE(is_echoed(&call, patterns, MIB));
	greedy->stopped = true;
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		START(&calls[i], greedy, server);
	RUN_UNTIL(stats_of(server).requests == ARRAY_SIZE(calls));
	EXPECT_EQ(4 * MIB, stats_of(server).held_bytes);
	START(&call, modest, server);
	EXPECT_TRUE(is_echoed(&call, patterns, MIB));
	greedy->stopped = false;
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		EXPECT_TRUE(is_echoed(&calls[i], patterns, MIB));
}

RDG_TEST(deadlines_and_cancellation)
{
	struct node *client = OPEN(), *server = OPEN(.handler = hold, .client_calls = 2);
	struct call timed, given_up, waiting, next;

	START(&given_up, client, server, .data = patterns, .len = MIB);
	RUN_UNTIL(server->runs);
	/* A deadline strikes only when its messenger runs. */
	client->stopped = true;
	START(&timed, client, server, .timeout_ms = 100);
	RUN_UNTIL(server->runs == 2);
	client->stopped = false;
	START(&waiting, client, server);
	START(&next, client, server);
	rdg_call_cancel(waiting.handle);
	EXPECT_EQ(0, waiting.ends);
	EXPECT_TRUE(ends_as(&waiting, RDG_NOT_RUN, ECANCELED));
	rdg_call_cancel(given_up.handle);
	EXPECT_TRUE(ends_as(&given_up, RDG_MAY_HAVE_RUN, ECANCELED));
	EXPECT_EQ(0, counter("regions"));
	EXPECT_TRUE(ends_as(&timed, RDG_MAY_HAVE_RUN, ETIMEDOUT));

	/* The handlers keep their places in the window until they answer. */
	RUN_UNTIL(server->cancels == 2);
	EXPECT_EQ(2, server->runs);
	ASSERT_OK(rdg_reply(server->held[0], 0, patterns, MIB));
	RUN_UNTIL(server->runs == 3);
	close_node(client);
	EXPECT_TRUE(ends_as(&next, RDG_MAY_HAVE_RUN, ECANCELED));
}

static void check_message(void *arg, struct rdg_request *request)
{
	struct node *node = arg;

	ASSERT_EQ(RDG_CALL_ONE_WAY, request->flags);
	ASSERT_EQ(0, memcmp(request->data, pattern(node->runs), request->len));
	node->runs++;
	ASSERT_OK(rdg_reply(request, 0, NULL, 0));
}

RDG_TEST(messages_keep_their_order_and_outlast_their_sender)
{
	struct node *client = OPEN(), *server = OPEN(.handler = check_message);

	for (int i = 0; i < 200; i++) {
		const struct rdg_call_args args = {
			.data = inbox, .len = i % 20 == 10 ? MIB : 100, .flags = RDG_CALL_ONE_WAY,
		};

		if (i == 195) {
			RUN_UNTIL(!stats_of(client).calls);
			server->stopped = true;
		}
		memcpy(inbox, pattern(i), args.len);
		ASSERT_TRUE(rdg_call_start(client->m, &server->address, &args));
	}
	close_node(client);
	server->stopped = false;
	RUN_UNTIL(server->runs == 200 && !stats_of(server).requests);
}

RDG_TEST(workers_share_a_port)
{
	const struct rdg_messenger_options options = {
		.handler = echo, .flags = RDG_MESSENGER_REUSEPORT,
	};
	struct node *one = open_at(4000, options), *two = open_at(4000, options);

	for (int i = 0; i < 2; i++)
		EXPECT_TRUE(echoes(OPEN(), one, patterns, MIB));
	EXPECT_TRUE(one->runs == 1 && two->runs == 1);
	EXPECT_FALSE(rdg_call_start(one->m, &nodes[2].address, &(struct rdg_call_args) {}));
	EXPECT_EQ(EOPNOTSUPP, errno);
}
