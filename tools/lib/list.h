/* SPDX-License-Identifier: MIT */
/*
 * Circular lists. Unlike those of <sys/queue.h>, a node knows whether it is in a list, and can
 * leave it without naming it. Much of an object's state is which list it is in.
 */
#ifndef LIBRDG_LIST_H
#define LIBRDG_LIST_H

#include "util.h"

/* A node that is all zeros is in no list. */
struct rdg_list {
	struct rdg_list	*next;
	struct rdg_list	*prev;
};

static inline void rdg_list_init(struct rdg_list *head)
{
	*head = (struct rdg_list) { head, head };
}

static inline bool rdg_list_is_empty(const struct rdg_list *head)
{
	return head->next == head;
}

static inline bool rdg_is_listed(const struct rdg_list *node)
{
	return node->next;
}

/* A node that is in a list keeps its place. */
static inline void rdg_list_add(struct rdg_list *head, struct rdg_list *node)
{
	if (rdg_is_listed(node))
		return;
	*node = (struct rdg_list) { head, head->prev };
	node->prev->next = node;
	head->prev = node;
}

static inline void rdg_list_remove(struct rdg_list *node)
{
	if (!rdg_is_listed(node))
		return;
	node->prev->next = node->next;
	node->next->prev = node->prev;
	*node = (struct rdg_list) {};
}

/* The node goes to the end of this list, from whichever it is in. */
static inline void rdg_list_move(struct rdg_list *head, struct rdg_list *node)
{
	rdg_list_remove(node);
	rdg_list_add(head, node);
}

static inline void *rdg_list_object(const struct rdg_list *head, struct rdg_list *node,
				    size_t offset)
{
	return node == head ? NULL : (char *)node - offset;
}

/* The first object of @type in the list, or NULL. */
#define rdg_list_first(head, type, member) ({					\
	const struct rdg_list *head_ = (head);					\
										\
	(type *)rdg_list_object(head_, head_->next, offsetof(type, member));	\
})

/* The loop's body may remove or free @pos, and no other. */
#define rdg_list_for_each(pos, head, member)					\
	for (struct rdg_list *head_ = (head), *next_ = head_->next;		\
	     (pos = rdg_list_object(head_, next_, offsetof(typeof(*pos), member))) &&	\
	     (next_ = next_->next);)

#endif /* LIBRDG_LIST_H */
