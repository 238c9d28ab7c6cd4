/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The checker's one-sided operations, at most one at a time to each partner.
 * Every process offers one region, whose cookie is in each of its datagrams.
 */
#ifndef CHECKER_OPS_H
#define CHECKER_OPS_H

#define OP_MAX		300000
#define OP_SLACK	4096
#define OP_RANKS	16

enum op { OP_NONE, OP_READ, OP_WRITE, OP_ATOMIC };

static struct {
	__u64 counters[OP_RANKS];
	__u8 source[OP_MAX + OP_SLACK];
	__u8 slots[OP_RANKS][OP_MAX];
} region;

static struct target {
	__u64 cookie;
	enum op op;		/* that awaits its status */
	__u64 op_cookie, hash;
	__u32 write_end;	/* the slot is busy until so many datagrams are seen */
	__u32 seen;
	__u64 least, most;	/* what the counter may hold */
	__u64 fetched;
	__u8 buffer[OP_MAX];
} targets[OP_RANKS];

static __u64 our_cookie;
static bool no_atomics;

union op_args {
	struct rds_rdma_args transfer;
	struct rds_atomic_args atomic;
};

static void ops_start(const __u8 *pool)
{
	struct rds_get_mr_args args = { { (uintptr_t)&region, sizeof(region) },
					(uintptr_t)&our_cookie, 0 };

	memcpy(region.source, pool, sizeof(region.source));
	must(setsockopt(fd, SOL_RDS, RDS_GET_MR, &args, sizeof(args)), "RDS_GET_MR");
}

static size_t op_length(__u64 hash)
{
	return 1 + (hash >> 20) % (hash & 0x700 ? 10000 : MIN(largest, OP_MAX));
}

static size_t op_offset(__u64 hash)
{
	return (hash >> 40) % OP_SLACK;
}

/* Choose the operation that goes with a datagram. Return: its control message's type. */
static int op_choose(struct header *header, unsigned int to, union op_args *args,
		     struct rds_iovec *local)
{
	const __u64 flags = RDS_RDMA_NOTIFY_ME, hash = header->check;
	struct target *t = &targets[to];

	header->op = t->op || !t->cookie ? OP_NONE : hash % 4;
	if (header->op == OP_WRITE && t->seen < t->write_end)
		header->op = OP_NONE;
	if (header->op == OP_ATOMIC && no_atomics)
		header->op = OP_NONE;
	*local = (struct rds_iovec) { (uintptr_t)t->buffer, op_length(hash) };
	args->transfer = (struct rds_rdma_args) {
		t->cookie, { region.source + op_offset(hash) - (__u8 *)&region, local->bytes },
		(uintptr_t)local, 1, flags, to,
	};

	if (header->op == OP_WRITE) {
		local->addr = (uintptr_t)region.source + op_offset(hash);
		args->transfer.remote_vec.addr = region.slots[rank] - (__u8 *)&region;
		args->transfer.flags |= RDS_RDMA_READWRITE;
	} else if (header->op == OP_ATOMIC) {
		args->atomic = (struct rds_atomic_args) {
			t->cookie, (uintptr_t)&t->fetched, rank * sizeof(__u64),
			.fadd.add = 1, .flags = flags, .user_token = to,
		};
		return RDS_CMSG_ATOMIC_FADD;
	}
	return RDS_CMSG_RDMA_ARGS;
}

static void op_sent(const struct header *header, unsigned int to)
{
	struct target *t = &targets[to];

	if (!header->op)
		return;
	t->op = header->op;
	t->op_cookie = t->cookie;
	t->hash = header->check;
	if (t->op == OP_WRITE)
		t->write_end = header->number + 1;
}

static void op_received(const struct header *header, unsigned int from)
{
	struct target *t = &targets[from];

	if (t->cookie != header->cookie) {
		t->cookie = header->cookie;
		t->least = 0;
		/* An earlier life of ours may have counted there. */
		t->most = life ? UINT32_MAX : 0;
	}
	if (header->seen_life == life)
		t->seen = header->seen;
	if (header->op == OP_WRITE &&
	    memcmp(region.slots[from], region.source + op_offset(header->check),
		   op_length(header->check)))
		errx(1, "%u: datagram %u from %u came before its data", rank, header->number, from);
}

/* Return: the operation, if it succeeded. */
static enum op op_status(const struct rds_rdma_notify *notify)
{
	unsigned int to = notify->user_token;
	struct target *t = &targets[to];
	enum op op = t->op;

	if (!op)
		errx(1, "%u: a second status from %u", rank, to);
	t->op = OP_NONE;
	if (op == OP_ATOMIC && t->op_cookie == t->cookie) {
		if (notify->status == RDS_RDMA_DROPPED) {
			t->most++;
		} else if (!notify->status) {
			if (t->fetched < t->least || t->fetched > t->most)
				errx(1, "%u: %u counts %llu, not %llu to %llu", rank, to,
				     t->fetched, t->least, t->most);
			t->least = t->fetched + 1;
			t->most = t->least;
		}
	}
	if (notify->status)
		return OP_NONE;
	if (op == OP_READ &&
	    memcmp(t->buffer, region.source + op_offset(t->hash), op_length(t->hash)))
		errx(1, "%u: a read from %u is wrong", rank, to);
	return op;
}

static bool ops_pending(void)
{
	for (unsigned int i = 0; i < OP_RANKS; i++)
		if (targets[i].op)
			return true;
	return false;
}

#endif /* CHECKER_OPS_H */
