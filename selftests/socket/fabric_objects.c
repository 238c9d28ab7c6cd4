// SPDX-License-Identifier: GPL-2.0
/* The libfabric provider's fi_getinfo(), address vectors, queues, counters and waits. */

#include <rdma/fi_atomic.h>

#include "fabric.h"

static struct fi_info *found;

/* It frees @hints. */
static int ask(struct fi_info *hints, const char *node, const char *service, uint64_t flags)
{
	int err;

	loopback_up();
	fi_freeinfo(found);
	found = NULL;
	err = fi_getinfo(API, node, service, flags, hints, &found);
	fi_freeinfo(hints);
	return err;
}

#define ASK_WITH(...) ({					\
	struct fi_info *hints = hints_for("rdg", FI_MSG);	\
								\
	hints->__VA_ARGS__;					\
	ask(hints, NULL, NULL, 0);				\
})

RDG_TEST(hints_that_cannot_be_met)
{
	const int results[] = {
		ASK_WITH(caps = FI_ATOMIC),
		ASK_WITH(caps = FI_MSG | FI_FENCE),
		ASK_WITH(caps = FI_RMA | FI_RMA_EVENT),
		ASK_WITH(caps = FI_MSG | FI_READ),
		ASK_WITH(caps = FI_MSG | FI_SOURCE_ERR),
		ASK_WITH(caps = FI_MSG | FI_REMOTE_COMM),
		ASK_WITH(addr_format = FI_SOCKADDR_IB),
		ASK_WITH(tx_attr->caps = FI_TAGGED),
		ASK_WITH(tx_attr->op_flags = FI_COMMIT_COMPLETE),
		ASK_WITH(tx_attr->msg_order = FI_ORDER_WAR),
		ASK_WITH(tx_attr->comp_order = FI_ORDER_STRICT),
		ASK_WITH(tx_attr->inject_size = 4097),
		ASK_WITH(tx_attr->size = 16385),
		ASK_WITH(tx_attr->tclass = fi_tc_dscp_set(10)),
		ASK_WITH(rx_attr->iov_limit = 5),
		ASK_WITH(ep_attr->type = FI_EP_MSG),
		ASK_WITH(ep_attr->max_msg_size = (1 << 30) + 1),
		ASK_WITH(ep_attr->tx_ctx_cnt = FI_SHARED_CONTEXT),
		ASK_WITH(domain_attr->data_progress = FI_PROGRESS_AUTO),
		ASK_WITH(domain_attr->cq_data_size = 9),
		ASK_WITH(domain_attr->name = strdup("eth9")),
		ASK_WITH(fabric_attr->name = strdup("192.0.2.0/24")),
		ask(NULL, "192.0.2.77", NULL, FI_SOURCE),
		ask(NULL, "localhost", NULL, FI_NUMERICHOST),
		ask(NULL, "127.0.0.1", "65536", 0),
		ask(NULL, NULL, NULL, FI_SOURCE),
	};
	struct fi_info *hints = hints_for("rdg", FI_RMA);

	for (int i = 0; i < count_of(results); i++) {
		EXPECT_EQ(-FI_ENODATA, results[i])
			TH_LOG("case %d", i);
	}
	hints->domain_attr->mr_mode = 0;
	EXPECT_EQ(-FI_ENODATA, ask(hints, NULL, NULL, 0));
}

RDG_TEST(only_what_was_asked_for_is_enabled)
{
	struct node *node = OPEN(.caps = FI_TAGGED | FI_SEND);

	ASSERT_EQ(0, ASK_WITH(caps = FI_TAGGED | FI_SEND));
	EXPECT_EQ(FI_TAGGED | FI_SEND | FI_LOCAL_COMM, found->caps);
	EXPECT_EQ(0, found->mode | found->domain_attr->mr_mode);
	ASSERT_EQ(0, ASK_WITH(caps = FI_RMA));
	EXPECT_EQ(FI_RMA | FI_READ | FI_WRITE, found->tx_attr->caps);
	EXPECT_EQ(FI_RMA | FI_REMOTE_READ | FI_REMOTE_WRITE, found->rx_attr->caps);
	EXPECT_EQ(FI_MR_PROV_KEY, found->domain_attr->mr_mode);
	ASSERT_EQ(0, ASK_WITH(tx_attr->op_flags = FI_DELIVERY_COMPLETE));
	EXPECT_EQ(FI_DELIVERY_COMPLETE, found->tx_attr->op_flags);
	ASSERT_EQ(0, ask(NULL, NULL, NULL, 0));
	EXPECT_EQ(ALL_CAPS, found->caps & (ALL_CAPS | FI_SOURCE_ERR));
	EXPECT_TRUE(found->domain_attr->domain == node->s.domain);
	EXPECT_TRUE(found->fabric_attr->fabric == node->s.fabric);

	EXPECT_EQ(-FI_EOPNOTSUPP, fi_inject(node->ep, "", 1, to(node, node)));
	EXPECT_EQ(-FI_EOPNOTSUPP, trecv_with(node, ANY, 1, 0, 1, 0));
	EXPECT_EQ(-FI_ENOSYS, fi_atomicvalid(node->ep, FI_UINT64, FI_SUM, &(size_t) { 0 }));
}

static bool is_at(const void *address, const char *ip, int port)
{
	const struct addr wanted = addr_of(ip, port);

	return address && !memcmp(address, &wanted.sa, wanted.len);
}

RDG_TEST(node_and_service)
{
	ASSERT_EQ(0, ask(NULL, "127.0.0.9", "4000", FI_SOURCE));
	EXPECT_TRUE(is_at(found->src_addr, "127.0.0.9", 4000) && !found->dest_addr && !found->next);
	ASSERT_EQ(0, ask(NULL, "fi_sockaddr_in6://[::1]:4001", NULL, 0));
	EXPECT_TRUE(is_at(found->dest_addr, "::1", 4001) && is_at(found->src_addr, "::1", 0));
	EXPECT_EQ(FI_SOCKADDR_IN6, found->addr_format);
	ASSERT_EQ(0, ask(NULL, NULL, "4002", FI_SOURCE));
	EXPECT_TRUE(is_at(found->src_addr, "127.0.0.1", 4002));
	EXPECT_TRUE(is_at(found->next->src_addr, "::1", 4002));
	setenv("FI_RDG_IFACE", "eth9", 1);
	EXPECT_EQ(-FI_ENODATA, ask(NULL, NULL, NULL, 0));
}

RDG_TEST(an_endpoint_has_states)
{
	struct node *node = OPEN(.disabled = true), *other = OPEN();
	struct addr name = addr_of("0.0.0.0", 4000);
	struct fid_ep *bare;
	struct fid_eq *eq;
	size_t len = 4;

	EXPECT_EQ(-FI_EOPBADSTATE, trecv_with(node, ANY, 1, 0, 1, 0));
	EXPECT_EQ(-FI_EINVAL, fi_ep_bind(node->ep, &node->s.cq->fid, FI_RECV));
	EXPECT_EQ(-FI_EDOMAIN, fi_ep_bind(node->ep, &other->s.av->fid, 0));
	EXPECT_EQ(-FI_EADDRINUSE, fi_setname(&node->ep->fid, &other->name, sizeof(other->name)));
	ASSERT_EQ(0, fi_setname(&node->ep->fid, &name.sa, name.len) || fi_enable(node->ep));
	EXPECT_EQ(-FI_ETOOSMALL, fi_getname(&node->ep->fid, &node->name, &len));
	ASSERT_EQ(0, fi_getname(&node->ep->fid, &node->name, &len));
	EXPECT_TRUE(is_at(&node->name, "127.0.0.1", 4000));
	introduce(other, node);

	ASSERT_EQ(0, ask(NULL, "127.0.0.1", NULL, FI_SOURCE));
	ASSERT_EQ(0, fi_endpoint(node->s.domain, found, &bare, NULL));
	EXPECT_EQ(-FI_ENOCQ, fi_enable(bare));
	ASSERT_EQ(0, fi_ep_bind(bare, &node->s.cq->fid, FI_TRANSMIT | FI_RECV));
	EXPECT_EQ(-FI_ENOAV, fi_enable(bare));
	ASSERT_EQ(0, fi_eq_open(node->s.fabric, &(struct fi_eq_attr) {}, &eq, NULL) ||
		  fi_ep_bind(bare, &eq->fid, 0));
	EXPECT_EQ(-FI_EBUSY, fi_close(&eq->fid));
	EXPECT_EQ(0, fi_close(&bare->fid) || fi_close(&eq->fid));

	EXPECT_EQ(-FI_EBUSY, fi_close(&node->s.cq->fid));
	EXPECT_EQ(-FI_EBUSY, fi_close(&node->s.av->fid));
	EXPECT_EQ(-FI_EBUSY, fi_close(&node->s.domain->fid));
	EXPECT_EQ(-FI_EBUSY, fi_close(&node->s.fabric->fid));
	close_node(node);
}

RDG_TEST(address_vectors)
{
	struct node *node = OPEN();

	for (int type = FI_AV_MAP; type <= FI_AV_TABLE; type++) {
		struct sockaddr_in names[3] = { node->name, {}, node->name }, name;
		size_t len = sizeof(name);
		fi_addr_t at[4];
		struct fid_av *av;
		int errors[3];
		char text[64];

		ASSERT_EQ(0, fi_av_open(node->s.domain, &(struct fi_av_attr) { .type = type }, &av,
					NULL));
		names[2].sin_port = htons(77);
		EXPECT_EQ(2, fi_av_insert(av, names, 3, at, FI_SYNC_ERR, errors));
		EXPECT_TRUE(at[0] == 0 && at[1] == FI_ADDR_NOTAVAIL && at[2] == 1);
		EXPECT_TRUE(!errors[0] && errors[1] == FI_EINVAL && !errors[2]);
		EXPECT_EQ(0, fi_av_remove(av, at, 1, 0));
		EXPECT_EQ(-FI_EINVAL, fi_av_lookup(av, 0, &name, &len));

		EXPECT_EQ(4, fi_av_insertsym(av, "192.0.2.255", 2, "5000", 2, at, 0, NULL));
		EXPECT_TRUE(at[0] == 0 && at[1] == 2 && at[3] == 4);
		ASSERT_EQ(0, fi_av_lookup(av, at[3], &name, &len));
		len = sizeof(text);
		EXPECT_TRUE(fi_av_straddr(av, &name, text, &len) == text);
		EXPECT_STREQ("fi_sockaddr_in://192.0.3.0:5001", text);
		EXPECT_EQ(strlen(text) + 1, len);
		EXPECT_EQ(1, fi_av_insertsvc(av, text, NULL, at, 0, NULL));
		EXPECT_EQ(4, at[0]);
		EXPECT_EQ(0, fi_close(&av->fid));
	}
	EXPECT_EQ(-FI_EINVAL, fi_inject(node->ep, "", 1, 5));
}

RDG_TEST(every_format_is_its_own_size)
{
	static const size_t sizes[] = { 0, 8, 24, 40, 48 };
	struct node *sender = OPEN();

	for (int format = FI_CQ_FORMAT_CONTEXT; format <= FI_CQ_FORMAT_TAGGED; format++) {
		struct fi_cq_tagged_entry wanted = {
			CONTEXT(7), FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA, 5, NULL, ~3ULL, 3
		};
		struct node *node = OPEN(.format = format);
		fi_addr_t peer = to(sender, node);
		char entries[200] = {};

		for (int i = 0; i < 2; i++) {
			ASSERT_EQ(0, trecv_with(node, ANY, 9, 3, 7, 0));
			ASSERT_EQ(0, tsend_with(sender, peer, 5, 3, 1, FI_REMOTE_CQ_DATA));
		}
		run_a_while();
		ASSERT_EQ(2, fi_cq_read(node->s.cq, entries, 3));
		EXPECT_EQ(0, memcmp(entries, &wanted, sizes[format]));
		EXPECT_EQ(0, memcmp(entries + sizes[format], &wanted, sizes[format]));
		EXPECT_EQ(0, entries[2 * sizes[format]]);
	}
}

static long sread(void *node)
{
	struct fi_cq_tagged_entry entry;

	return fi_cq_sread(((struct node *)node)->s.cq, &entry, 1, NULL, -1) != -FI_EAGAIN;
}

RDG_TEST(errors_keep_their_place_but_can_be_taken_first)
{
	struct node *node = OPEN();
	struct fi_cq_err_entry entry = {};
	fi_addr_t self = to(node, node);

	for (int i = 1; i <= 200; i++)
		ASSERT_EQ(0, i % 100 ? fi_write(node->ep, "", 0, NULL, self, 0, 0, CONTEXT(i)) :
			  trecv_with(node, ANY, 0, 0, i, FI_PEEK));
	EXPECT_TRUE(fi_cq_readerr(node->s.cq, &entry, 0) == 1 && entry.op_context == CONTEXT(100));
	EXPECT_STREQ(strerror(ENOMSG), fi_cq_strerror(node->s.cq, entry.prov_errno, NULL, NULL, 0));
	EXPECT_TRUE(gives(node, 1, FI_RMA | FI_WRITE, 0));
	EXPECT_EQ(197, fi_cq_read(node->s.cq, inbox, 500));
	EXPECT_EQ(-FI_EAVAIL, fi_cq_read(node->s.cq, inbox, 500));
}

RDG_TEST(blocking_reads)
{
	struct node *node = OPEN(.wait = FI_WAIT_UNSPEC), *other = OPEN();
	struct blocked first, second;
	__s64 start = now_ms();

	EXPECT_EQ(-FI_EINVAL, fi_cq_sread(other->s.cq, inbox, 1, NULL, 0));
	EXPECT_EQ(-FI_EAGAIN, fi_cq_sread(node->s.cq, inbox, 1, NULL, 30));
	EXPECT_LE(30, now_ms() - start);
	node->stopped = true;

	/* One is woken by a message, and the other by a completion that a third thread causes. */
	ASSERT_EQ(0, trecv_with(node, ANY, LARGE, 1, 1, 0) || trecv_with(node, ANY, 1, 2, 2, 0));
	block(&first, sread, node);
	block(&second, sread, node);
	tsend(other, node, LARGE, 1);
	EXPECT_TRUE(gives(other, 1, FI_TAGGED | FI_SEND, 0));
	ASSERT_SOON(first.done || second.done);
	ASSERT_EQ(0, fi_tinject(node->ep, "", 0, to(node, node), 2));
	EXPECT_EQ(2, result_of(&first) + result_of(&second));

	block(&first, sread, node);
	block(&second, sread, node);
	EXPECT_EQ(0, fi_cq_signal(node->s.cq));
	EXPECT_EQ(0, result_of(&first) + result_of(&second));
}

RDG_TEST(a_descriptor)
{
	struct node *node = OPEN(.wait = FI_WAIT_FD), *other = OPEN();
	struct fid *fid = &node->s.cq->fid;
	struct fi_cq_err_entry entry;
	int fd;

	EXPECT_EQ(-FI_ENODATA, fi_control(&other->s.cq->fid, FI_GETWAIT, &fd));
	ASSERT_EQ(0, fi_control(fid, FI_GETWAIT, &fd));
	ASSERT_EQ(0, trecv_with(node, ANY, 1, 1, 1, 0) || fi_trywait(node->s.fabric, &fid, 1));
	EXPECT_EQ(0, poll_for(fd, POLLIN, 0));
	ASSERT_EQ(0, fi_cancel(&node->ep->fid, CONTEXT(1)));
	EXPECT_EQ(POLLIN, poll_for(fd, POLLIN, 0));
	EXPECT_EQ(-FI_EAGAIN, fi_trywait(node->s.fabric, &fid, 1));
	EXPECT_TRUE(gives(node, 1, FI_TAGGED | FI_RECV, FI_ECANCELED));
	EXPECT_EQ(0, fi_trywait(node->s.fabric, &fid, 1) || poll_for(fd, POLLIN, 0));

	/* A large message takes several steps, and the descriptor must show each. */
	ASSERT_EQ(0, trecv_with(node, ANY, MIB, 2, 2, 0));
	tsend(other, node, MIB, 2);
	while (!fi_trywait(node->s.fabric, &fid, 1))
		ASSERT_TRUE(becomes(fd, POLLIN));
	EXPECT_TRUE(take_entry(&node->s, &entry, NULL) && entry.len == MIB);
}

static long wait_for_three(void *cntr)
{
	return !fi_cntr_wait(cntr, 3, -1);
}

RDG_TEST(counters)
{
	struct node *node = OPEN(.disabled = true, .selective = FI_SELECTIVE_COMPLETION);
	struct fi_cntr_attr attr = { .wait_obj = FI_WAIT_FD };
	struct fid_cntr *sends, *receives, *moves;
	struct blocked waiter;
	fi_addr_t self;
	uint64_t key;

	ASSERT_EQ(0, fi_cntr_open(node->s.domain, &attr, &sends, NULL) ||
		  fi_cntr_open(node->s.domain, &attr, &receives, NULL) ||
		  fi_cntr_open(node->s.domain, &attr, &moves, NULL));
	ASSERT_EQ(0, fi_ep_bind(node->ep, &sends->fid, FI_SEND) ||
		  fi_ep_bind(node->ep, &receives->fid, FI_RECV) ||
		  fi_ep_bind(node->ep, &moves->fid, FI_READ | FI_WRITE));
	EXPECT_EQ(-FI_EINVAL, fi_ep_bind(node->ep, &moves->fid, FI_SEND));
	EXPECT_EQ(-FI_EBADFLAGS, fi_ep_bind(node->ep, &moves->fid, FI_REMOTE_WRITE));
	ASSERT_EQ(0, fi_enable(node->ep));
	self = to(node, node);
	key = fi_mr_key(register_memory(node, inbox, 8, FI_REMOTE_READ | FI_REMOTE_WRITE));

	EXPECT_EQ(-FI_ETIMEDOUT, fi_cntr_wait(sends, 1, 10));
	ASSERT_EQ(0, fi_recv(node->ep, inbox, MIB, NULL, ANY, NULL) ||
		  fi_recv(node->ep, inbox, MIB, NULL, ANY, NULL));
	ASSERT_EQ(0, fi_inject(node->ep, "", 1, self) ||
		  fi_send(node->ep, patterns, MIB, NULL, self, NULL) ||
		  fi_inject_write(node->ep, "", 1, self, 0, key) ||
		  fi_read(node->ep, inbox + 8, 1, NULL, self, 0, key, NULL));
	EXPECT_EQ(0, fi_cntr_wait(sends, 2, -1) || fi_cntr_wait(receives, 2, -1) ||
		  fi_cntr_wait(moves, 2, -1));
	EXPECT_TRUE(is_quiet(node) && fi_cntr_read(sends) == 2 && !fi_cntr_readerr(sends));

	/* An error is counted apart, ends a wait, and has an entry although none was asked for. */
	ASSERT_EQ(0, fi_read(node->ep, inbox, 1, NULL, self, 8, key, CONTEXT(4)));
	EXPECT_EQ(-FI_EAVAIL, fi_cntr_wait(moves, 3, -1));
	EXPECT_TRUE(fi_cntr_readerr(moves) == 1 && gives(node, 4, FI_RMA | FI_READ, FI_EACCES));

	block(&waiter, wait_for_three, sends);
	EXPECT_EQ(0, fi_cntr_add(sends, 1));
	EXPECT_EQ(1, result_of(&waiter));
	EXPECT_EQ(0, fi_cntr_set(sends, 9) || fi_cntr_seterr(sends, 4) || fi_cntr_adderr(sends, 1));
	EXPECT_TRUE(fi_cntr_read(sends) == 9 && fi_cntr_readerr(sends) == 5);
	EXPECT_EQ(-FI_EBUSY, fi_close(&sends->fid));
}
