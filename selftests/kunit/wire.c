// SPDX-License-Identifier: GPL-2.0
/* The parsers, against bytes laid out as Documentation/protocol.md says. */

#include <kunit/test.h>
#include <linux/sizes.h>

#include "wire/parse.h"

static const u8 hello_bytes[48] = {
	'R', 'D', 'G', '!', 48, 1, 1, 0,
	0, 0, 0, 0, 0, 0, 0x80, 0,
	0x28, 0, 0, 0, 0, 0, 0, 0,
	1, 2, 3, 4, 5, 6, 7, 8,
	2, 0, 0, 0, 0, 0, 0, 3,
	4, 0, 0, 0, 0, 0, 0, 5,
};

static void hello_layout(struct kunit *test)
{
	struct rdg_wire_hello wire;
	struct rdg_hello hello;

	KUNIT_ASSERT_EQ(test, rdg_hello_parse(&hello, hello_bytes, sizeof(hello_bytes)), 0);
	KUNIT_EXPECT_EQ(test, hello.frame_size, 32768);
	KUNIT_EXPECT_EQ(test, hello.tos, 0x28);
	KUNIT_EXPECT_EQ(test, hello.node, 0x0102030405060708);
	KUNIT_EXPECT_EQ(test, hello.epoch, 0x0200000000000003);
	KUNIT_EXPECT_EQ(test, hello.next, 0x0400000000000005);
	rdg_hello_build(&wire, &hello);
	KUNIT_EXPECT_MEMEQ(test, &wire, hello_bytes, sizeof(hello_bytes));
}

static void hello_with_one_byte_changed(struct kunit *test)
{
	static const struct {
		u8	offset;
		u8	value;
		int	result;
	} changes[] = {
		{ 0, 'r', -EPROTO },
		{ 4, 47, -EPROTO }, { 4, 56, 0 }, { 4, 57, -EPROTO },
		{ 5, 0, -EPROTONOSUPPORT }, { 5, 255, 0 }, { 6, 2, -EPROTONOSUPPORT },
		{ 8, 0xff, 0 },
		{ 13, 1, -EPROTO }, { 14, 0x0f, -EPROTO }, { 14, 0x10, 0 },
		{ 17, 0xff, 0 },
	};
	struct rdg_hello hello;
	u8 bytes[56] = {};
	int i;

	for (i = 0; i < ARRAY_SIZE(changes); i++) {
		memcpy(bytes, hello_bytes, sizeof(hello_bytes));
		bytes[changes[i].offset] = changes[i].value;
		KUNIT_EXPECT_EQ_MSG(test, rdg_hello_parse(&hello, bytes, sizeof(bytes)),
				    changes[i].result, "change %d", i);
		if (!changes[i].result)
			KUNIT_EXPECT_TRUE(test, hello.version == RDG_VERSION && !hello.features);
	}
}

static void any_version_can_reject(struct kunit *test)
{
	static const u8 bytes[48] = { 'R', 'D', 'G', '!', 48, 9, 9, RDG_REJECT_VERSION };
	struct rdg_hello hello;

	KUNIT_ASSERT_EQ(test, rdg_hello_parse(&hello, bytes, sizeof(bytes)), 0);
	KUNIT_EXPECT_EQ(test, hello.reject, RDG_REJECT_VERSION);
}

static void header_layout(struct kunit *test)
{
	static const u8 bytes[] = { 0x0f, 5, 1, 2, 3, 4, 5, 6, 7, 0, 0, 0, 0, 0, 0, 8 };
	struct rdg_header hdr;

	KUNIT_EXPECT_EQ(test, rdg_header_parse(&hdr, bytes, 15), -EPROTO);
	KUNIT_ASSERT_EQ(test, rdg_header_parse(&hdr, bytes, 16), 16);
	KUNIT_EXPECT_EQ(test, hdr.flags, RDG_FRAME_FLAGS);
	KUNIT_EXPECT_EQ(test, hdr.close, RDG_CLOSE_DENIED);
	KUNIT_EXPECT_EQ(test, hdr.credits, 0x0102);
	KUNIT_EXPECT_EQ(test, hdr.seq, 0x03040506);
	KUNIT_EXPECT_EQ(test, hdr.ack, 0x0700000000000008);
}

static void record_limits(struct kunit *test)
{
	/* Type, flags, length, sport, dport, and the total of a FIRST. */
	static const struct {
		bool	valid;
		u8	bytes[12];
	} records[] = {
		{ false, { 0 } },
		{ true,	 { 1, 0, 0, 0, 0, 1, 0, 2 } },
		{ false, { 1, 0x80, 0, 8 } },
		{ true,	 { 2, 0, 4, 4, 0, 1, 0, 2, 0, 0, 4, 1 } },
		{ false, { 2, 0, 4, 4, 0, 1, 0, 2, 0, 0, 4, 0 } },
		{ false, { 2, 0, 4, 3, 0, 1, 0, 2, 0, 0, 4, 1 } },
		{ true,	 { 2, 0, 4, 4, 0, 1, 0, 2, 0, 16, 0, 0 } },
		{ false, { 2, 0, 4, 4, 0, 1, 0, 2, 0, 16, 0, 1 } },
		{ true,	 { 3, 0, 4, 0 } },
		{ false, { 3, 0, 3, 255 } },
		{ false, { 3, 0, 4, 0, 0, 1 } },
		{ true,	 { 4, 0, 0, 1 } },
		{ false, { 4, 0, 0, 0 } },
		{ true,	 { 5 } },
		{ false, { 5, 0, 0, 1 } },
		{ true,	 { 6 } },
		{ false, { 6, 0, 0, 0, 0, 1 } },
		{ true,	 { 7, 0, 0, 8, 0, 0, 0, 2 } },
		{ false, { 7, 0, 0, 9 } },
		{ true,	 { 8, 0, 0, 9 } },
		{ false, { 8, 0, 0, 9, 0, 0, 0, 2 } },
		{ false, { 0x7f } },
	};
	u8 *bytes = kunit_kzalloc(test, SZ_2K, GFP_KERNEL);
	struct rdg_record rec;
	int i, len;

	KUNIT_ASSERT_NOT_NULL(test, bytes);
	for (i = 0; i < ARRAY_SIZE(records); i++) {
		memcpy(bytes, records[i].bytes, sizeof(records[i].bytes));
		len = 8 + (bytes[2] << 8) + bytes[3];
		KUNIT_EXPECT_EQ_MSG(test, rdg_record_parse(&rec, bytes, len),
				    records[i].valid ? len : -EPROTO, "record %d", i);
		KUNIT_EXPECT_EQ(test, rdg_record_parse(&rec, bytes, len - 1), -EPROTO);
	}
}

static struct kunit_case rdg_wire_cases[] = {
	KUNIT_CASE(hello_layout),
	KUNIT_CASE(hello_with_one_byte_changed),
	KUNIT_CASE(any_version_can_reject),
	KUNIT_CASE(header_layout),
	KUNIT_CASE(record_limits),
	{}
};

static struct kunit_suite rdg_wire = { .name = "rdg_wire", .test_cases = rdg_wire_cases };

kunit_test_suite(rdg_wire);
