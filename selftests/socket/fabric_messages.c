// SPDX-License-Identifier: GPL-2.0
/* The libfabric provider's messages and RMA, in each of their forms. */

#include <sys/resource.h>
#include <sys/syscall.h>
#include <linux/capability.h>

#include "fabric.h"

#define SENT	(FI_TAGGED | FI_SEND)
#define GOT	(FI_TAGGED | FI_RECV)

RDG_TEST(sizes_and_vectors)
{
	static const size_t sizes[] = { 0, 1, 2048, 2049, 32 * KIB, EAGER, LARGE, MIB };
	struct node *a = OPEN(), *b = OPEN();

	for (int i = 0; i < 2 * count_of(sizes); i++) {
		size_t len = sizes[i / 2], cut = len / 3, half = len / 2;
		unsigned char *data = pattern(i);
		struct iovec out[] = { { data, cut }, { NULL, 0 }, { data + cut, len - cut } };
		struct iovec in[] = { { inbox + len - half, half }, { inbox, len - half } };
		struct fi_cq_err_entry entry;

		memset(inbox, 0, len + 1);
		ASSERT_EQ(0, fi_sendv(a->ep, out, NULL, 3, to(a, b), CONTEXT(1)));
		/* Every other one is unexpected. */
		EXPECT_TRUE(i % 2 || is_quiet(b));
		ASSERT_EQ(0, fi_recvv(b->ep, in, NULL, 2, ANY, CONTEXT(2)));
		entry = next(b);
		EXPECT_TRUE(!entry.err && entry.len == len && entry.flags == (FI_MSG | FI_RECV));
		EXPECT_EQ(0, memcmp(in[0].iov_base, data, half) || inbox[len] ||
			  memcmp(inbox, data + half, len - half));
		EXPECT_TRUE(gives(a, 1, FI_MSG | FI_SEND, 0));
	}
}

RDG_TEST(bad_calls)
{
	struct node *a = OPEN();
	struct iovec five[5] = {};
	fi_addr_t self = to(a, a);

	EXPECT_EQ(-FI_EINVAL, fi_sendv(a->ep, five, NULL, 5, self, NULL));
	EXPECT_EQ(-FI_EINVAL, fi_recvv(a->ep, five, NULL, 5, ANY, NULL));
	EXPECT_EQ(-FI_EINVAL, trecv_with(a, 7, 1, 0, 1, 0));
	EXPECT_EQ(-FI_EINVAL, trecv_with(a, ANY, 1, 0, 1, FI_CLAIM));
	EXPECT_EQ(-FI_EMSGSIZE, fi_inject(a->ep, patterns, 4097, self));
	EXPECT_EQ(-FI_EMSGSIZE, fi_send(a->ep, patterns, (1 << 30) + 1, NULL, self, NULL));
	EXPECT_EQ(-FI_EBADFLAGS, tsend_with(a, self, 1, 0, 1, FI_FENCE));
	EXPECT_EQ(-FI_EBADFLAGS, trecv_with(a, ANY, 1, 0, 1, FI_DISCARD));
}

/* The first uses the credit up, so the others wait and would share a datagram. */
RDG_TEST(a_bad_buffer_fails_alone)
{
	struct node *a = OPEN(), *b = OPEN();

	introduce(a, b);
	tsend(a, b, 31000, 1);
	EXPECT_TRUE(gives(a, 1, SENT, 0));
	tsend(a, b, 8000, 2);
	ASSERT_EQ(0, fi_tsend(a->ep, CONTEXT(4096), 8000, NULL, to(a, b), 3, CONTEXT(3)));
	for (int tag = 3; tag <= 12; tag++)
		tsend(a, b, tag % 3 ? 8000 : 10, tag);
	EXPECT_TRUE(gives(a, 2, SENT, 0) && gives(a, 3, SENT, FI_EFAULT));
	for (int tag = 2; tag <= 12; tag++)
		EXPECT_TRUE(receives(b, tag % 3 ? 8000 : 10, tag));
}

RDG_TEST(injects_and_data)
{
	struct node *a = OPEN(), *b = OPEN();
	fi_addr_t peer = to(a, b);
	char byte = 'a';

	ASSERT_EQ(0, fi_injectdata(a->ep, &byte, 1, 1ULL << 63, peer));
	byte++;
	ASSERT_EQ(0, fi_sendmsg(a->ep, &(struct fi_msg) { IOV(&byte, 1), NULL, 1, peer, a, 5 },
				FI_INJECT | FI_MORE | FI_REMOTE_CQ_DATA));
	byte++;
	ASSERT_EQ(0, fi_inject(a->ep, &byte, 1, peer));
	byte++;

	/* They have left, although the sender never calls again. */
	a->stopped = true;
	for (int i = 0; i < 3; i++) {
		struct fi_cq_err_entry entry;

		ASSERT_EQ(0, fi_recv(b->ep, inbox, 1, NULL, ANY, NULL));
		entry = next(b);
		EXPECT_EQ('a' + i, inbox[0]);
		EXPECT_EQ(FI_MSG | FI_RECV | (i < 2 ? FI_REMOTE_CQ_DATA : 0), entry.flags);
		EXPECT_EQ(i == 0 ? 1ULL << 63 : i == 1 ? 5 : 0, entry.data);
	}
	EXPECT_TRUE(gives(a, (long)a, FI_MSG | FI_SEND, 0) && is_quiet(a));

	/* Any post without FI_MORE ends the wait for more. */
	ASSERT_EQ(0, tsend_with(a, peer, 1, 1, 1, FI_MORE) || trecv_with(a, ANY, 1, 2, 2, 0));
	EXPECT_TRUE(receives(b, 1, 1));
}

RDG_TEST(tags_sources_and_order)
{
	struct node *a = OPEN(), *b = OPEN(), *c = OPEN(), *deaf = OPEN(.caps = FI_TAGGED);
	fi_addr_t from_a = to(c, a);

	/* The oldest receive that fits wins, whether it is directed or not. */
	ASSERT_EQ(0, fi_recv(c->ep, inbox, 9, NULL, ANY, CONTEXT(9)) ||
		  trecv_with(c, from_a, 9, 0x11, 1, 0) ||
		  fi_trecv(c->ep, inbox, 9, NULL, ANY, 0x1f, 0xf, CONTEXT(2)) ||
		  trecv_with(c, from_a, 9, 0x11, 3, 0) || trecv_with(c, ANY, 9, 0x11, 4, 0));
	for (int i = 1; i <= 2; i++) {
		tsend(a, c, 1, 0x11);
		EXPECT_TRUE(gives(c, i, GOT, 0) && last_source == from_a);
	}
	tsend(b, c, 1, 0x11);
	EXPECT_TRUE(gives(c, 4, GOT, 0) && last_source == FI_ADDR_NOTAVAIL);

	/* So does the oldest message, whether it waits at its sender or not. */
	tsend(b, c, 5, 7);
	run_a_while();
	tsend(a, c, LARGE, 7);
	tsend(a, c, 6, 7);
	run_a_while();
	ASSERT_EQ(0, trecv_with(c, from_a, MIB, 7, 5, 0));
	EXPECT_EQ(LARGE, next(c).len);
	from_a = to(c, b);
	EXPECT_TRUE(receives(c, 5, 7) && last_source == from_a);
	EXPECT_TRUE(receives(c, 6, 7));

	/* Without the capabilities, the source is neither looked at nor told. */
	ASSERT_EQ(0, trecv_with(deaf, to(deaf, a), 9, 8, 6, 0) || to(deaf, b) != 1);
	tsend(b, deaf, 1, 8);
	EXPECT_TRUE(gives(deaf, 6, GOT, 0) && last_source == FI_ADDR_NOTAVAIL);
}

RDG_TEST(an_unknown_source_as_an_error)
{
	struct node *a = OPEN(), *b = OPEN(.caps = FI_TAGGED | FI_SOURCE | FI_SOURCE_ERR);
	struct fi_cq_err_entry entry;

	ASSERT_EQ(0, trecv_with(b, ANY, 9, 1, 1, 0));
	tsend(a, b, 3, 1);
	entry = next(b);
	EXPECT_TRUE(entry.err == FI_EADDRNOTAVAIL && entry.len == 3 && entry.tag == 1);
	ASSERT_EQ(sizeof(a->name), entry.err_data_size);
	EXPECT_EQ(0, insert(&b->s, entry.err_data));
	tsend(a, b, 3, 2);
	EXPECT_TRUE(receives(b, 3, 2) && last_source == 0);
}

RDG_TEST(truncation)
{
	static const size_t cases[][2] = { { 100, 10 }, { 1, 0 }, { MIB, LARGE }, { MIB, 0 } };
	struct node *a = OPEN(), *b = OPEN(.selective = FI_SELECTIVE_COMPLETION);

	for (int i = 0; i < count_of(cases); i++) {
		size_t len = cases[i][0], room = cases[i][1];
		struct fi_cq_err_entry entry;

		memset(inbox, 0, room + 1);
		ASSERT_EQ(0, trecv_with(b, ANY, room, i, 1, 0) ||
			  tsend_with(a, to(a, b), len, i, 2, FI_REMOTE_CQ_DATA));
		entry = next(b);
		EXPECT_TRUE(entry.err == FI_ETRUNC && entry.op_context == CONTEXT(1));
		EXPECT_TRUE(entry.len == room && entry.olen == len - room);
		EXPECT_TRUE(entry.tag == i && entry.data == ~(long)i);
		EXPECT_EQ(GOT | FI_REMOTE_CQ_DATA, entry.flags);
		EXPECT_EQ(0, memcmp(inbox, pattern(i), room) || inbox[room]);
		EXPECT_TRUE(gives(a, 2, SENT, 0));
	}
}

RDG_TEST(peek_claim_and_discard)
{
	struct node *a = OPEN(), *b = OPEN();

	for (size_t len = 10; len <= MIB; len += MIB - 10) {
		struct fi_cq_err_entry entry;

		ASSERT_EQ(0, trecv_with(b, ANY, 0, 1, 9, FI_PEEK));
		EXPECT_TRUE(gives(b, 9, GOT, FI_ENOMSG));
		for (int tag = 1; tag <= 3; tag++)
			ASSERT_EQ(0, tsend_with(a, to(a, b), len, tag, tag,
						FI_MATCH_COMPLETE | FI_REMOTE_CQ_DATA));
		run_a_while();
		ASSERT_EQ(0, trecv_with(b, to(b, a), 0, 1, 9, FI_PEEK));
		entry = next(b);
		EXPECT_TRUE(!entry.err && entry.len == len && entry.data == ~1ULL && !entry.buf);

		ASSERT_EQ(0, trecv_with(b, ANY, 0, 1, 11, FI_PEEK | FI_CLAIM) || next(b).err ||
			  trecv_with(b, ANY, 0, 2, 12, FI_PEEK | FI_CLAIM) || next(b).err);
		ASSERT_EQ(0, trecv_with(b, ANY, 0, 1, 9, FI_PEEK));
		EXPECT_TRUE(gives(b, 9, GOT, FI_ENOMSG) && is_quiet(a));
		ASSERT_EQ(0, trecv_with(b, ANY, 0, 3, 13, FI_PEEK | FI_DISCARD) || next(b).err);
		EXPECT_TRUE(gives(a, 3, SENT, 0));
		ASSERT_EQ(0, trecv_with(b, ANY, 0, 0, 12, FI_CLAIM | FI_DISCARD) || next(b).err);
		EXPECT_TRUE(gives(a, 2, SENT, 0));
		ASSERT_EQ(0, trecv_with(b, ANY, MIB, 0, 11, FI_CLAIM));
		EXPECT_TRUE(next(b).len == len && !memcmp(inbox, pattern(1), len));
		EXPECT_TRUE(gives(a, 1, SENT, 0));
	}
}

RDG_TEST(cancelling)
{
	struct node *a = OPEN(), *b = OPEN();

	ASSERT_EQ(0, trecv_with(b, to(b, a), 9, 1, 1, 0) || trecv_with(b, ANY, 9, 1, 2, 0));
	ASSERT_EQ(0, fi_cancel(&b->ep->fid, CONTEXT(1)) || fi_cancel(&b->ep->fid, CONTEXT(77)));
	EXPECT_TRUE(gives(b, 1, GOT, FI_ECANCELED));
	tsend(a, b, 1, 1);
	EXPECT_TRUE(gives(b, 2, GOT, 0) && gives(a, 1, SENT, 0));

	/* The receiver forgets a message that was withdrawn, unless it has claimed it. */
	tsend(a, b, MIB, 3);
	tsend(a, b, MIB, 4);
	tsend(a, b, 5, 3);
	EXPECT_TRUE(gives(a, 3, SENT, 0) && is_quiet(b));
	ASSERT_EQ(0, trecv_with(b, ANY, 0, 4, 4, FI_PEEK | FI_CLAIM) || next(b).err);
	for (int tag = 3; tag <= 4; tag++) {
		ASSERT_EQ(0, fi_cancel(&a->ep->fid, CONTEXT(tag)));
		EXPECT_TRUE(gives(a, tag, SENT, FI_ECANCELED));
	}
	run_a_while();
	EXPECT_TRUE(receives(b, 5, 3));
	ASSERT_EQ(0, trecv_with(b, ANY, MIB, 0, 4, FI_CLAIM));
	EXPECT_TRUE(gives(b, 4, GOT, FI_ECONNABORTED));
}

static long post_multi(struct node *node, size_t len, long context)
{
	const struct fi_msg msg = { IOV(inbox, len), NULL, 1, ANY, CONTEXT(context), 0 };

	return fi_recvmsg(node->ep, &msg, FI_MULTI_RECV);
}

RDG_TEST(multi_receive)
{
	struct node *a = OPEN(), *b = OPEN(), *silent = OPEN(.selective = FI_SELECTIVE_COMPLETION);
	struct fi_cq_err_entry entry;
	size_t least = 100;

	ASSERT_EQ(0, fi_setopt(&b->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least,
			       sizeof(least)));
	ASSERT_EQ(0, fi_send(a->ep, pattern(1), LARGE, NULL, to(a, b), NULL) ||
		  fi_send(a->ep, pattern(2), 50, NULL, to(a, b), NULL) || !is_quiet(b));
	/* The small one uses the buffer up, but the large one is the last to be in it. */
	ASSERT_EQ(0, post_multi(b, LARGE + 149, 1));
	entry = next(b);
	EXPECT_TRUE(entry.buf == inbox + LARGE && entry.len == 50);
	EXPECT_EQ(FI_MSG | FI_RECV, entry.flags);
	EXPECT_TRUE(gives(b, 1, FI_MSG | FI_RECV | FI_MULTI_RECV, 0));
	EXPECT_EQ(0, memcmp(inbox, pattern(1), LARGE) || memcmp(inbox + LARGE, pattern(2), 50));

	ASSERT_EQ(0, post_multi(b, 150, 2) || fi_inject(a->ep, patterns, 50, to(a, b)) ||
		  fi_inject(a->ep, patterns, 101, to(a, b)));
	EXPECT_TRUE(gives(b, 2, FI_MSG | FI_RECV, 0) && gives(b, 2, FI_MSG | FI_RECV, FI_ETRUNC));
	EXPECT_TRUE(gives(b, 2, FI_MULTI_RECV, 0));
	ASSERT_EQ(0, post_multi(b, 150, 3) || fi_cancel(&b->ep->fid, CONTEXT(3)));
	EXPECT_TRUE(gives(b, 3, FI_MSG | FI_RECV | FI_MULTI_RECV, FI_ECANCELED));

	ASSERT_EQ(0, post_multi(silent, 150, 4) || fi_inject(a->ep, "", 1, to(a, silent)));
	EXPECT_TRUE(gives(silent, 4, FI_MULTI_RECV, 0));
}

RDG_TEST(completion_levels)
{
	struct node *a = OPEN(), *b = OPEN();
	uint64_t flags = FI_TRANSMIT | FI_DELIVERY_COMPLETE;
	fi_addr_t peer = to(a, b);
	int filler = local().fd;

	introduce(a, b);
	b->stopped = true;
	ASSERT_EQ(0, fi_control(&a->ep->fid, FI_SETOPSFLAG, &flags));
	ASSERT_EQ(0, tsend_with(a, peer, 1, 4, 4, FI_MATCH_COMPLETE) ||
		  fi_tsend(a->ep, pattern(3), 1, NULL, peer, 3, CONTEXT(3)) ||
		  tsend_with(a, peer, 1, 2, 2, FI_TRANSMIT_COMPLETE));
	EXPECT_TRUE(gives(a, 2, SENT, 0) && is_quiet(a));

	/* With the receiver's socket full, a message can be sent but not transmitted. */
	congest(filler, addr_of("127.0.0.1", ntohs(b->name.sin_port)));
	ASSERT_EQ(0, tsend_with(a, peer, 1, 5, 5, FI_TRANSMIT_COMPLETE) ||
		  tsend_with(a, peer, 1, 1, 1, FI_INJECT_COMPLETE));
	EXPECT_TRUE(gives(a, 1, SENT, 0) && is_quiet(a));
	b->stopped = false;
	EXPECT_EQ(3 + 5, (long)next(a).op_context + (long)next(a).op_context);
	EXPECT_TRUE(is_quiet(a) && receives(b, 1, 4) && gives(a, 4, SENT, 0));
}

RDG_TEST(reads_and_writes)
{
	struct node *a = OPEN(), *b = OPEN();
	unsigned char *region = calloc(1, MIB);
	struct fid_mr *mr = register_memory(b, region, MIB, FI_REMOTE_READ | FI_REMOTE_WRITE);
	uint64_t key = fi_mr_key(mr), base, raw, mapped;
	const struct fi_rma_iov places[] = { { 1000, 10, key }, { 0, 0, 0 }, { 0, 20, key } };
	const struct iovec parts[] = { { patterns, 25 }, { patterns + 25, 5 } };
	fi_addr_t peer = to(a, b);
	struct fi_cq_err_entry entry;

	/* The target need not call the provider. */
	b->stopped = true;
	ASSERT_EQ(0, fi_write(a->ep, pattern(1), MIB - 1, NULL, peer, 1, key, CONTEXT(1)) ||
		  fi_read(a->ep, inbox, MIB, NULL, peer, 0, key, CONTEXT(2)));
	EXPECT_TRUE(gives(a, 1, FI_RMA | FI_WRITE, 0) && gives(a, 2, FI_RMA | FI_READ, 0));
	EXPECT_EQ(0, inbox[0] || memcmp(inbox + 1, pattern(1), MIB - 1));
	ASSERT_EQ(0, fi_writemsg(a->ep, &(struct fi_msg_rma) {
		parts, NULL, 2, peer, places, 3, CONTEXT(3), 0
	}, FI_INJECT | FI_DELIVERY_COMPLETE));
	EXPECT_TRUE(gives(a, 3, FI_RMA | FI_WRITE, 0));
	EXPECT_EQ(0, memcmp(region + 1000, patterns, 10) || memcmp(region, patterns + 10, 20));
	b->stopped = false;

	ASSERT_EQ(0, fi_inject_writedata(a->ep, "data", 4, 77, peer, 8, key));
	entry = next(b);
	EXPECT_EQ(FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA, entry.flags);
	EXPECT_TRUE(entry.data == 77 && !entry.op_context && !memcmp(region + 8, "data", 4));
	ASSERT_EQ(0, fi_writedata(a->ep, NULL, 0, NULL, 78, peer, 0, key, CONTEXT(4)));
	EXPECT_TRUE(next(b).data == 78 && gives(a, 4, FI_RMA | FI_WRITE, 0) && is_quiet(a));

	ASSERT_EQ(0, fi_mr_raw_attr(mr, &base, (uint8_t *)&raw, &(size_t) { sizeof(raw) }, 0));
	ASSERT_EQ(0, fi_mr_map_raw(a->s.domain, base, (uint8_t *)&raw, sizeof(raw), &mapped, 0));
	EXPECT_EQ(key, mapped);
	free(region);
}

RDG_TEST(access_is_checked)
{
	struct node *a = OPEN(), *b = OPEN();
	struct fid_mr *mr = register_memory(b, inbox, 100, FI_REMOTE_READ);
	uint64_t key = fi_mr_key(mr);
	fi_addr_t peer = to(a, b);
	char bytes[2];

	ASSERT_EQ(0, fi_writedata(a->ep, "x", 1, NULL, 7, peer, 0, key, CONTEXT(1)) ||
		  fi_read(a->ep, bytes, 2, NULL, peer, 99, key, CONTEXT(2)) ||
		  fi_read(a->ep, bytes, 2, NULL, peer, 98, key, CONTEXT(3)));
	EXPECT_TRUE(gives(a, 1, FI_RMA | FI_WRITE, FI_EACCES) && is_quiet(b) && !inbox[0]);
	EXPECT_TRUE(gives(a, 2, FI_RMA | FI_READ, FI_EACCES) && gives(a, 3, FI_RMA | FI_READ, 0));
	ASSERT_EQ(0, fi_close(&mr->fid));
	ASSERT_EQ(0, fi_read(a->ep, bytes, 1, NULL, peer, 0, key, CONTEXT(4)));
	EXPECT_TRUE(gives(a, 4, FI_RMA | FI_READ, FI_EACCES));
	introduce(a, b);
}

RDG_TEST(more_than_the_process_may_pin)
{
	struct node *a, *b;
	char *memory = malloc(16 * MIB);
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct caps[2] = { { 1 << CAP_NET_ADMIN, 1 << CAP_NET_ADMIN, 0 } };

	ASSERT_OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit) { MIB, MIB }));
	ASSERT_OK(syscall(SYS_capset, &header, caps));
	a = OPEN();
	b = OPEN();
	for (int i = 0; i < 8; i++)
		memcpy(memory + i * MIB, pattern(i), MIB);
	for (int i = 0; i < 2; i++) {
		struct node *from = i ? a : b, *node = i ? b : a;
		char *data = memory + i * 4 * MIB;

		ASSERT_EQ(0, fi_send(from->ep, data, 4 * MIB, NULL, to(from, node), NULL) ||
			  fi_recv(node->ep, data + 8 * MIB, 4 * MIB, NULL, ANY, NULL));
	}
	EXPECT_EQ(0, next(a).err || next(a).err || next(b).err || next(b).err);
	EXPECT_EQ(0, memcmp(memory, memory + 8 * MIB, 8 * MIB));
	free(memory);
}
