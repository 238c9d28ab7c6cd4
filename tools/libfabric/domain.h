/* SPDX-License-Identifier: MIT */
/*
 * A domain, and the objects in it that are not endpoints.
 *
 * The domain's lock guards all that changes in the domain and in its objects. The functions that
 * libfabric calls take it, and those that move data expect it held. Only a wait lets go of it.
 */
#ifndef RDGFI_DOMAIN_H
#define RDGFI_DOMAIN_H

#include <pthread.h>

#include "provider.h"

/* How often peers are looked at, while one has something waiting for it. */
#define RDGFI_TICK_MS		500
/* The kernel gives no notice when it has memory again. */
#define RDGFI_RETRY_MS		10

struct rdgfi_domain {
	struct fid_domain	api;
	struct rdgfi_instance	instance;
	struct rdgfi_fabric	*fabric;
	struct rdgfi_eq		*eq;
	pthread_mutex_t		lock;
	unsigned int		users;
	union rdg_address	address;
	enum fi_av_type		av_type;
	int			regions;	/* the socket that owns them, or -1 without RMA */

	struct rdg_list		endpoints;
	struct rdg_list		due;		/* peers that may have something to send */
	bool			flush_due;	/* before the last of the program's posts returns */
	struct rdg_list		movers;		/* peers whose transfers wait for their turn */
	size_t			pinned;		/* by those transfers */
	size_t			pin_limit;	/* for the whole process */
	struct iovec		buffers[RDG_RECEIVE_MAX];

	int			epoll;		/* has the endpoints' sockets, timer and kick */
	int			timer;
	int			kick;		/* wakes the thread that sleeps in epoll */
	uint64_t		timer_ms;	/* 0 while it is not set */
	uint64_t		tick_ms;
	unsigned int		round;		/* counts the program's calls for progress */
	unsigned int		idle;		/* those in a row that found nothing to do */
	unsigned int		closes;		/* of endpoints, which make events stale */
	unsigned int		sleepers;	/* one in epoll, and the rest on "woken" */
	bool			polling;
	bool			kicked;
	pthread_cond_t		woken;
};

/* What a queue or a counter needs so that a program can wait for it. */
struct rdgfi_wait {
	struct rdgfi_domain	*domain;
	enum fi_wait_obj	kind;
	int			epoll;		/* has "event", and the domain's epoll */
	int			event;
	bool			armed;		/* the program may be waiting on the descriptor */
	bool			raised;		/* "event" is readable */
};

struct rdgfi_completion {
	struct fi_cq_tagged_entry	entry;
	fi_addr_t			source;
	size_t				olen;
	int				error;
	union rdg_address		stranger;	/* with FI_SOURCE_ERR, or no family */
};

struct rdgfi_cq {
	struct fid_cq		api;
	struct rdgfi_wait	wait;
	unsigned int		users;
	size_t			entry_size;
	size_t			size;		/* with this many unread, posting gives EAGAIN */
	struct rdgfi_completion	*ring;
	size_t			room;		/* a power of two */
	size_t			head;
	size_t			count;
	bool			overrun;
	unsigned int		signals;
	unsigned int		signals_seen;
	unsigned int		reads;
	union rdg_address	stranger;	/* the err_data of the last error that was read */
	struct rdgfi_completion	lost;		/* takes the entries after an overrun */
};

struct rdgfi_cntr {
	struct fid_cntr		api;
	struct rdgfi_wait	wait;
	unsigned int		users;
	uint64_t		value;
	uint64_t		errors;
	bool			changed;	/* since the program last looked */
};

struct rdgfi_av_entry {
	union rdg_address	address;	/* first, as the key in the tree */
	fi_addr_t		index;
	unsigned int		inserts;
};

struct rdgfi_av {
	struct fid_av		api;
	struct rdgfi_domain	*domain;
	struct rdgfi_eq		*eq;
	unsigned int		users;
	size_t			expected;
	void			**entries;	/* each a struct rdgfi_av_entry, or NULL */
	size_t			room;
	size_t			first_free;	/* no lower index is free */
	void			*tree;
};

static inline void rdgfi_lock(struct rdgfi_domain *domain)
{
	pthread_mutex_lock(&domain->lock);
}

static inline void rdgfi_unlock(struct rdgfi_domain *domain)
{
	pthread_mutex_unlock(&domain->lock);
}

static inline const union rdg_address *rdgfi_av_address(const struct rdgfi_av *av, fi_addr_t index)
{
	return index < av->room ? av->entries[index] : NULL;
}

/* domain.c */
int rdgfi_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
		      void *context);
void rdgfi_domain_hold(struct rdgfi_domain *domain);
int rdgfi_domain_release(struct rdgfi_domain *domain, const unsigned int *users);

/* progress.c */
int rdgfi_progress_open(struct rdgfi_domain *domain);
void rdgfi_progress_close(struct rdgfi_domain *domain);
int rdgfi_listen(int epoll, int op, int fd, uint32_t events, void *object);
void rdgfi_timer_set(struct rdgfi_domain *domain, unsigned int delay_ms);
void rdgfi_flush(struct rdgfi_domain *domain);
void rdgfi_round_begin(struct rdgfi_domain *domain);
void rdgfi_progress(struct rdgfi_domain *domain);
void rdgfi_unlock_and_yield(struct rdgfi_domain *domain);
void rdgfi_wake(struct rdgfi_domain *domain);
int rdgfi_sleep_until(struct rdgfi_domain *domain, bool (*ready)(const void *arg), const void *arg,
		      int timeout_ms, bool interruptible);

/* wait.c */
int rdgfi_wait_open(struct rdgfi_wait *wait, struct rdgfi_domain *domain, enum fi_wait_obj kind);
void rdgfi_wait_close(struct rdgfi_wait *wait);
bool rdgfi_wait_is_offered(enum fi_wait_obj kind);
int rdgfi_wait_object(enum fi_wait_obj kind, int fd, int command, void *arg);
void rdgfi_wait_arm(struct rdgfi_wait *wait);
void rdgfi_wait_signal(struct rdgfi_wait *wait);
int rdgfi_trywait(struct fid_fabric *fabric, struct fid **fids, int count);

/* cq.c */
int rdgfi_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq,
		  void *context);
struct rdgfi_completion *rdgfi_cq_push(struct rdgfi_cq *cq, void *context, uint64_t flags,
				       int error);

/* cntr.c */
int rdgfi_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **cntr,
		    void *context);
void rdgfi_cntr_count(struct rdgfi_cntr *cntr, int error);

/* av.c */
int rdgfi_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av,
		  void *context);
int rdgfi_table_reserve(void ***table, size_t *room, size_t index);
fi_addr_t rdgfi_av_find(const struct rdgfi_av *av, const union rdg_address *address);

/* mr.c */
extern struct fi_ops_mr rdgfi_mr_ops;
int rdgfi_mr_control_keys(struct fid *domain, int command, void *arg);

#endif /* RDGFI_DOMAIN_H */
