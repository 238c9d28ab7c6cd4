/* SPDX-License-Identifier: GPL-2.0 */
/* One one-sided operation, from its sendmsg to its status. */
#ifndef TRANSFER_H
#define TRANSFER_H

#include "../../selftests/progs/prog.h"

/* @fd is connected. The operation's datagram is empty. */
static inline void run_one(int fd, const struct rds_rdma_args *args)
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(*args))];
	} control = { .header = { CMSG_LEN(sizeof(*args)), SOL_RDS, RDS_CMSG_RDMA_ARGS } };
	struct msghdr msg = { .msg_control = &control, .msg_controllen = sizeof(control) };
	struct rds_rdma_notify status;

	memcpy(CMSG_DATA(&control.header), args, sizeof(*args));
	must(sendmsg(fd, &msg, 0), "sendmsg");
	must(recvmsg(fd, &msg, 0), "recvmsg");
	memcpy(&status, CMSG_DATA(&control.header), sizeof(status));
	if (status.status != RDS_RDMA_SUCCESS)
		errx(1, "status %d", status.status);
}

#endif /* TRANSFER_H */
