/* SPDX-License-Identifier: GPL-2.0 */
/* The block service: small requests, and blocks that the server moves by RDMA. */
#ifndef BLOCK_H
#define BLOCK_H

#include <string.h>

#include "example.h"

#define BLOCK_SIZE	65536
#define BLOCKS		16

/* The request, which also comes back as the reply. */
struct request {
	unsigned char store;	/* or else fetch */
	unsigned char block;
};

/* Send @request with one control message at SOL_RDS. */
static inline int send_with(int fd, void *to, socklen_t to_len, struct request *request,
			    int type, const void *args, size_t len)
{
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(sizeof(struct rds_rdma_args))];
	} control = { .header = { CMSG_LEN(len), SOL_RDS, type } };
	struct iovec iov = { request, sizeof(*request) };
	struct msghdr msg = { to, to_len, &iov, 1, &control, CMSG_SPACE(len), 0 };

	memcpy(CMSG_DATA(&control.header), args, len);
	return sendmsg(fd, &msg, 0);
}

#endif /* BLOCK_H */
