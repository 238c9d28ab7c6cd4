// SPDX-License-Identifier: GPL-2.0
/* Stores and fetches blocks by reading and writing its clients' memory. */

#include "block.h"

static unsigned char disk[BLOCKS][BLOCK_SIZE];

static void serve(int fd)
{
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(sizeof(struct rds_rdma_notify))];
	} control = {};
	struct sockaddr_storage client;
	struct request request;
	struct iovec iov = { &request, sizeof(request) };
	struct msghdr msg = { &client, sizeof(client), &iov, 1, &control, sizeof(control), 0 };
	struct rds_iovec local = { .bytes = BLOCK_SIZE };
	struct rds_rdma_args args = {
		.remote_vec.bytes = BLOCK_SIZE, .local_vec_addr = (size_t)&local, .nr_local = 1,
	};
	ssize_t len = recvmsg(fd, &msg, 0);

	if (len < 0)
		err(1, "recvmsg");
	/* With RDS_RECVERR, and without NOTIFY_ME, only failures bring a status. */
	if (control.header.cmsg_type == RDS_CMSG_RDMA_STATUS) {
		struct rds_rdma_notify notify;

		memcpy(&notify, CMSG_DATA(&control.header), sizeof(notify));
		warnx("block %d: status %d", (int)notify.user_token, notify.status);
		return;
	}
	if (len != sizeof(request) || request.block >= BLOCKS ||
	    control.header.cmsg_type != RDS_CMSG_RDMA_DEST)
		return;

	/* The reply arrives only once the block has moved. */
	memcpy(&args.cookie, CMSG_DATA(&control.header), sizeof(args.cookie));
	local.addr = (size_t)disk[request.block];
	args.flags = request.store ? RDS_RDMA_FENCE : RDS_RDMA_READWRITE;
	args.user_token = request.block;
	if (send_with(fd, &client, msg.msg_namelen, &request, RDS_CMSG_RDMA_ARGS, &args,
		      sizeof(args)) < 0)
		warn("sendmsg");
}

int main(int argc, char **argv)
{
	int fd;

	if (argc != 3)
		errx(2, "usage: block-server ADDRESS PORT");
	fd = server_socket(argv[1], argv[2]);
	if (setsockopt(fd, SOL_RDS, RDS_RECVERR, &(int){ 1 }, sizeof(int)))
		err(1, "RDS_RECVERR");
	for (;;)
		serve(fd);
}
