// SPDX-License-Identifier: MIT
/* What sends and receives share: their place in a queue, and their vectors. */

#include "endpoint.h"

/* Every operation that is accepted can then be sure of a place for its completion. */
static bool rdgfi_side_is_full(const struct rdgfi_side *side)
{
	return side->count >= side->size || side->cq->count >= side->cq->size;
}

/* A program may well retry in a loop without reading its queue, so this works for it. */
bool rdgfi_side_has_room(struct rdgfi_side *side, struct rdgfi_domain *domain)
{
	if (!rdgfi_side_is_full(side))
		return true;
	rdgfi_progress(domain);
	return !rdgfi_side_is_full(side);
}

/* Returns memory for an operation, which begins with its node. */
void *rdgfi_side_get(struct rdgfi_side *side, size_t size)
{
	struct rdg_list *node = side->spare.prev;

	if (rdg_list_is_empty(&side->spare))
		node = calloc(1, size);
	else
		rdg_list_remove(node);
	side->count += !!node;
	return node;
}

/* The memory stays valid until the endpoint closes. */
void rdgfi_side_put(struct rdgfi_side *side, struct rdg_list *node)
{
	rdg_list_move(&side->spare, node);
	side->count--;
}

void rdgfi_side_close(struct rdgfi_side *side)
{
	while (!rdg_list_is_empty(&side->spare)) {
		struct rdg_list *node = side->spare.next;

		rdg_list_remove(node);
		free(node);
	}
}

int rdgfi_vectors_set(struct rdgfi_vectors *vectors, const struct iovec *iov, size_t count)
{
	vectors->count = 0;
	vectors->len = 0;
	if (count > RDGFI_VECTORS)
		return -FI_EINVAL;
	for (size_t i = 0; i < count; i++) {
		if (__builtin_add_overflow(vectors->len, iov[i].iov_len, &vectors->len))
			return -FI_EMSGSIZE;
		if (iov[i].iov_len)
			vectors->iov[vectors->count++] = iov[i];
	}
	return 0;
}

void rdgfi_gather(void *to, const struct rdgfi_vectors *vectors)
{
	for (size_t i = 0; i < vectors->count; i++)
		to = mempcpy(to, vectors->iov[i].iov_base, vectors->iov[i].iov_len);
}

void rdgfi_scatter(const struct rdgfi_vectors *vectors, const void *from, size_t len)
{
	for (const struct iovec *iov = vectors->iov; len; iov++) {
		size_t part = MIN(len, iov->iov_len);

		memcpy(iov->iov_base, from, part);
		from = (const char *)from + part;
		len -= part;
	}
}
