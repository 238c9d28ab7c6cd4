/* SPDX-License-Identifier: MIT */
/* The block service: small requests, and blocks that the server moves by RDMA. */
#ifndef BLOCK_H
#define BLOCK_H

#include <err.h>
#include <errno.h>
#include <stdio.h>

#include <rdg.h>

#define BLOCK_SIZE	65536
#define BLOCKS		16

/* The request, which also comes back as the reply. */
struct request {
	unsigned char store;	/* or else fetch */
	unsigned char block;
};

#endif /* BLOCK_H */
