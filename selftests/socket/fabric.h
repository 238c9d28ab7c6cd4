/* SPDX-License-Identifier: GPL-2.0 */
/* Endpoints of the libfabric provider for the tests. Each has a domain of its own. */
#ifndef FABRIC_TEST_H
#define FABRIC_TEST_H

#include <net/if.h>
#include <sys/wait.h>

#include "../progs/station.h"
#include "helpers.h"

#define NODES		8
#define ALL_CAPS	(FI_MSG | FI_TAGGED | FI_RMA | FI_DIRECTED_RECV | FI_SOURCE)
#define ANY		FI_ADDR_UNSPEC
#define EAGER		(64 * KIB)
#define LARGE		(EAGER + 1)
#define CONTEXT(n)	((void *)(uintptr_t)(n))
#define IOV(buf, len)	(&(struct iovec) { buf, len })

struct node {
	struct station		s;
	struct fid_ep		*ep;
	struct sockaddr_in	name;
	bool			stopped;
};

struct setup {
	uint64_t		caps;
	enum fi_cq_format	format;
	enum fi_wait_obj	wait;
	uint64_t		selective;
	size_t			queue_size;
	const char		*port;
	bool			disabled;
};

static struct node nodes[NODES];
static int nr_nodes;
static fi_addr_t last_source;

/* libfabric takes a second to start, so it does that once, before the tests fork. */
static void __attribute__((constructor)) load_provider(void)
{
	struct fi_info *info;

	setenv("FI_PROVIDER_PATH", PROVIDER_PATH, 1);
	setenv("FI_PROVIDER", "rdg", 1);
	ok(fi_getinfo(API, NULL, NULL, FI_PROV_ATTR_ONLY, NULL, &info), "fi_getinfo");
	fi_freeinfo(info);
}

static inline void loopback_up(void)
{
	struct ifreq request = { .ifr_name = "lo", .ifr_flags = IFF_UP };
	int fd = socket(AF_INET, SOCK_DGRAM, 0);

	ASSERT_OK(ioctl(fd, SIOCSIFFLAGS, &request));
	close(fd);
}

static inline struct node *open_node(struct setup setup)
{
	struct node *node = &nodes[nr_nodes++];
	struct fi_info *info;

	loopback_up();
	info = find_info("rdg", setup.caps ?: ALL_CAPS, "127.0.0.1", setup.port);
	info->tx_attr->size = setup.queue_size ?: info->tx_attr->size;
	info->rx_attr->size = setup.queue_size ?: info->rx_attr->size;
	open_station(&node->s, info, setup.format ?: FI_CQ_FORMAT_TAGGED, setup.wait,
		     setup.selective);
	fi_freeinfo(info);
	node->ep = node->s.ep;
	node->stopped = false;
	ASSERT_EQ(0, setup.disabled ? 0 : fi_enable(node->ep));
	ASSERT_EQ(0, fi_getname(&node->ep->fid, &node->name, &(size_t) { sizeof(node->name) }));
	return node;
}

#define OPEN(...)	open_node((struct setup) { __VA_ARGS__ })

static inline void close_node(struct node *node)
{
	ASSERT_EQ(0, fi_close(&node->ep->fid) || fi_close(&node->s.cq->fid) ||
		  fi_close(&node->s.av->fid) || fi_close(&node->s.domain->fid) ||
		  fi_close(&node->s.fabric->fid));
	*node = (struct node) { .name = node->name, .stopped = true };
}

/* The address of @other in the vector of @node. */
static inline fi_addr_t to(struct node *node, const struct node *other)
{
	return insert(&node->s, &other->name);
}

static inline void run_nodes(void)
{
	for (struct node *node = nodes; node < nodes + nr_nodes; node++)
		if (!node->stopped)
			fi_cq_read(node->s.cq, NULL, 0);
}

#define RUN_UNTIL(condition) do {						\
	__s64 deadline = now_ms() + PATIENCE_MS;				\
	bool met;								\
										\
	while (!(met = (condition)) && now_ms() < deadline)			\
		run_nodes();							\
	ASSERT_TRUE(met)							\
		TH_LOG("waited in vain for %s", #condition);			\
} while (0)

static inline struct fi_cq_err_entry next(struct node *node)
{
	struct fi_cq_err_entry entry;

	RUN_UNTIL(take_entry(&node->s, &entry, &last_source));
	return entry;
}

/* Whether the next entry is that of @context, with these flags and this error. */
static inline bool gives(struct node *node, long context, uint64_t flags, int error)
{
	struct fi_cq_err_entry entry = next(node);

	if (entry.op_context == CONTEXT(context) && entry.flags == flags && entry.err == error)
		return true;
	TH_LOG("context %p, flags %#lx, error %d", entry.op_context, entry.flags, entry.err);
	return false;
}

/* Within one host, this is ample for all that is under way to end. */
static inline void run_a_while(void)
{
	for (__s64 end = now_ms() + 30 * slow, i = 0; i < 20 || now_ms() < end; i++)
		run_nodes();
}

static inline bool is_quiet(struct node *node)
{
	run_a_while();
	return fi_cq_read(node->s.cq, NULL, 0) == -FI_EAGAIN;
}

static inline long tsend_with(struct node *node, fi_addr_t peer, size_t len, uint64_t tag,
			      long context, uint64_t flags)
{
	const struct fi_msg_tagged msg = {
		IOV(pattern(tag), len), NULL, 1, peer, tag, 0, CONTEXT(context), ~tag
	};

	return fi_tsendmsg(node->ep, &msg, flags);
}

/* Its payload is the pattern of its tag, and its context is that too. */
static inline void tsend(struct node *node, struct node *other, size_t len, uint64_t tag)
{
	ASSERT_EQ(0, tsend_with(node, to(node, other), len, tag, tag, 0));
}

static inline long trecv_with(struct node *node, fi_addr_t peer, size_t len, uint64_t tag,
			      long context, uint64_t flags)
{
	const struct fi_msg_tagged msg = {
		IOV(inbox, len), NULL, 1, peer, tag, 0, CONTEXT(context), 0
	};

	return fi_trecvmsg(node->ep, &msg, flags);
}

/* Receive one that tsend() sent. Other entries are skipped. */
static inline bool receives(struct node *node, size_t len, uint64_t tag)
{
	struct fi_cq_err_entry entry;

	ASSERT_EQ(0, trecv_with(node, ANY, MIB, tag, -1, FI_COMPLETION));
	do
		entry = next(node);
	while (entry.op_context != CONTEXT(-1));
	return !entry.err && entry.len == len && !memcmp(inbox, pattern(tag), len);
}

/* The first message to a peer waits for the kernel's report, and this gets that over with. */
static inline void introduce(struct node *node, struct node *other)
{
	ASSERT_EQ(0, tsend_with(node, to(node, other), 1, 999, 999, FI_COMPLETION));
	ASSERT_TRUE(receives(other, 1, 999) && gives(node, 999, FI_TAGGED | FI_SEND, 0));
}

static inline struct fid_mr *register_memory(struct node *node, void *memory, size_t len,
					     uint64_t access)
{
	struct fid_mr *mr;

	ASSERT_EQ(0, fi_mr_reg(node->s.domain, memory, len, access, 0, 0, 0, &mr, NULL));
	return mr;
}

#endif /* FABRIC_TEST_H */
