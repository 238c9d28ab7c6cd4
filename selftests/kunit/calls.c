// SPDX-License-Identifier: GPL-2.0
/* The sockets' calls, made as a program makes them. */

#include <linux/mm.h>
#include <linux/net.h>

#include "rig.h"
#include "sock/sock.h"

union rig_control {
	struct cmsghdr	first;
	u8		bytes[CMSG_SPACE(sizeof(struct rdg_msg_id)) +
			      CMSG_SPACE(sizeof(struct rds_atomic_args))];
};

static struct sockaddr_in rig_name(u32 ip, u16 port)
{
	return (struct sockaddr_in) { AF_INET, htons(port), { htonl(ip) } };
}

static unsigned long rig_memory(struct rig *rig, u32 offset)
{
	return rig->user + PAGE_SIZE + offset;
}

/* Return: the user address of a copy, which lasts until the next. */
static void __user *rig_place(struct rig *rig, const void *data, size_t len)
{
	void __user *at = (void __user *)rig->user;

	KUNIT_ASSERT_EQ(rig->test, copy_to_user(at, data, len), 0);
	return at;
}

int rig_open(struct rig *rig, u16 port)
{
	struct sockaddr_in name = rig_name(RIG_LOCAL, port);
	struct socket **sock = &rig->sockets[port - 1];
	int err;

	KUNIT_ASSERT_EQ(rig->test, sock_create_kern(&init_net, rdg_family, SOCK_DGRAM, 0, sock), 0);
	err = kernel_bind(*sock, (struct sockaddr *)&name, sizeof(name));
	if (err)
		rig_close(rig, port);
	return err;
}

void rig_close(struct rig *rig, u16 port)
{
	struct socket *sock = rig->sockets[port - 1];

	rig->sockets[port - 1] = NULL;
	if (sock)
		sock_release(sock);
}

int rig_option(struct rig *rig, u16 port, int level, int name, const void *value, u32 len)
{
	struct socket *sock = rig->sockets[port - 1];

	return do_sock_setsockopt(sock, false, level, name,
				  USER_SOCKPTR(rig_place(rig, value, len)), len);
}

void rig_set(struct rig *rig, u16 port, int name, int value)
{
	KUNIT_ASSERT_EQ(rig->test, rig_option(rig, port, SOL_RDG, name, &value, sizeof(value)), 0);
}

static void rig_add_cmsg(struct msghdr *msg, int level, int type, const void *data, size_t len)
{
	struct cmsghdr *cmsg = msg->msg_control + msg->msg_controllen;

	*cmsg = (struct cmsghdr) { CMSG_LEN(len), level, type };
	memcpy(CMSG_DATA(cmsg), data, len);
	msg->msg_controllen += CMSG_SPACE(len);
}

static void rig_add_op(struct rig *rig, struct msghdr *msg, const struct rig_send *send)
{
	struct rds_iovec local = { rig_memory(rig, send->offset), send->bytes };
	struct rds_atomic_args atomic = {
		.cookie		= send->cookie,
		.local_addr	= local.addr,
		.remote_addr	= send->offset,
		.fadd.add	= 1,
		.flags		= RDS_RDMA_NOTIFY_ME,
		.user_token	= send->id,
	};
	struct rds_rdma_args transfer = {
		.cookie		= send->cookie,
		.remote_vec	= { send->offset, send->bytes },
		.local_vec_addr	= (__force uintptr_t)rig_place(rig, &local, sizeof(local)),
		.nr_local	= 1,
		.flags		= RDS_RDMA_NOTIFY_ME,
		.user_token	= send->id,
	};

	if (send->access == RDG_ACCESS_WRITE)
		transfer.flags |= RDS_RDMA_READWRITE;
	if (send->silent)
		transfer.flags |= RDS_RDMA_SILENT;
	if (send->access == RDG_ACCESS_ATOMIC)
		rig_add_cmsg(msg, SOL_RDS, RDS_CMSG_ATOMIC_FADD, &atomic, sizeof(atomic));
	else
		rig_add_cmsg(msg, SOL_RDS, RDS_CMSG_RDMA_ARGS, &transfer, sizeof(transfer));
}

/* Return: 0, or the error. */
int rig_sendmsg(struct rig *rig, const struct rig_send *send)
{
	struct sockaddr_in name = rig_name(send->to ?: RIG_REMOTE, send->dport);
	struct kvec vec = { (void *)(send->data ?: rig->pattern), send->len };
	struct rdg_msg_id id = { send->id, RDG_MSG_CONFIRM };
	union rig_control control;
	struct msghdr msg = {
		.msg_name	= &name,
		.msg_namelen	= sizeof(name),
		.msg_control	= &control,
		.msg_flags	= MSG_DONTWAIT,
	};

	if (send->id)
		rig_add_cmsg(&msg, SOL_RDG, RDG_MSG_ID, &id, sizeof(id));
	if (send->access)
		rig_add_op(rig, &msg, send);
	return min(kernel_sendmsg(rig->sockets[send->sport - 1], &msg, &vec, 1, send->len), 0);
}

void rig_send(struct rig *rig, u16 sport, u16 dport, u32 len)
{
	struct rig_send send = { .sport = sport, .dport = dport, .len = len };

	KUNIT_ASSERT_EQ(rig->test, rig_sendmsg(rig, &send), 0);
}

void rig_cancel(struct rig *rig, u16 sport)
{
	KUNIT_ASSERT_EQ(rig->test, rig_option(rig, sport, SOL_RDS, RDS_CANCEL_SENT_TO, "", 0), 0);
}

int rig_recv(struct rig *rig, u16 port)
{
	struct kvec vec = { rig->received, RIG_PAYLOAD_MAX };
	struct msghdr msg = {};

	return kernel_recvmsg(rig->sockets[port - 1], &msg, &vec, 1, vec.iov_len, MSG_DONTWAIT);
}

/* Return: the type of the first control message, which is in @control; or -EAGAIN. */
static int rig_recv_control(struct rig *rig, u16 port, union rig_control *control, size_t room,
			    int flags)
{
	struct msghdr msg = { .msg_control = control, .msg_controllen = room };

	control->first.cmsg_type = -EAGAIN;
	kernel_recvmsg(rig->sockets[port - 1], &msg, NULL, 0, 0, flags | MSG_DONTWAIT);
	return control->first.cmsg_type;
}

int rig_notice(struct rig *rig, u16 port, void *notice, size_t size)
{
	union rig_control control = {};
	int type = rig_recv_control(rig, port, &control, sizeof(control), MSG_ERRQUEUE);

	memcpy(notice, CMSG_DATA(&control.first), size);
	return type;
}

int rig_status(struct rig *rig, u16 port, u64 *id)
{
	const size_t room = CMSG_SPACE(sizeof(struct rds_rdma_notify));
	union rig_control control;
	struct rds_rdma_notify *notify = CMSG_DATA(&control.first);

	/* With no status to give, the call would take a datagram. */
	if (rig_recv_control(rig, port, &control, room, MSG_PEEK) != RDS_CMSG_RDMA_STATUS)
		return -EAGAIN;
	rig_recv_control(rig, port, &control, room, 0);
	if (id)
		*id = notify->user_token;
	return notify->status;
}

u64 rig_region(struct rig *rig, u16 port, u32 offset, u32 len, u32 flags, u32 peer)
{
	struct rdg_get_mr args = { rig_memory(rig, offset), len, rig->user, flags };
	struct rdg_addr only = rig_addr(peer);
	u64 cookie;

	if (peer)
		memcpy(args.peer, &only.ip, sizeof(args.peer));
	KUNIT_ASSERT_EQ(rig->test, rig_option(rig, port, SOL_RDG, RDG_GET_MR, &args, sizeof(args)),
			0);
	KUNIT_ASSERT_EQ(rig->test, get_user(cookie, (u64 __user *)rig->user), 0);
	return cookie;
}

int rig_free(struct rig *rig, u16 port, u64 cookie)
{
	struct rds_free_mr_args args = { cookie };

	return rig_option(rig, port, SOL_RDS, RDS_FREE_MR, &args, sizeof(args));
}

bool rig_span_is(struct rig *rig, const struct rdg_span *span, u32 offset, u32 len)
{
	bool same = span->len == len && span->offset == offset_in_page(offset);
	struct page *page;
	u32 i;

	for (i = 0; same && i < rdg_span_pages(span); i++) {
		if (get_user_pages_fast(rig_memory(rig, offset + i * PAGE_SIZE), 1, 0, &page) != 1)
			return false;
		same = page == span->pages[i];
		put_page(page);
	}
	return same;
}
