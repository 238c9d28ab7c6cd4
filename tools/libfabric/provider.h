/* SPDX-License-Identifier: MIT */
/* What the provider advertises, and what all of its files need. */
#ifndef RDGFI_PROVIDER_H
#define RDGFI_PROVIDER_H

#include <net/if.h>
#include <stdatomic.h>

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>

#include "list.h"
#include "wire.h"

#define RDGFI_INJECT_MAX	4096U
#define RDGFI_RECEIVES_MAX	65536U
#define RDGFI_REGIONS_MAX	65536U

#define RDGFI_LEVELS		(FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | \
				 FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)
/* An endpoint can have these as its default flags. */
#define RDGFI_TX_FLAGS		(FI_COMPLETION | FI_INJECT | RDGFI_LEVELS)
#define RDGFI_RX_FLAGS		(FI_COMPLETION | FI_MULTI_RECV | FI_TRANSMIT_COMPLETE | \
				 FI_DELIVERY_COMPLETE)

#define rdgfi_warn(subsystem, ...)	FI_WARN(&rdgfi_provider, subsystem, __VA_ARGS__)
#define rdgfi_inform(subsystem, ...)	FI_INFO(&rdgfi_provider, subsystem, __VA_ARGS__)

/* libfabric calls an entry of a table without looking, so this fills those that are not offered. */
#define RDGFI_NOSYS		((void *)rdgfi_nosys)

/* An open fabric or domain, which fi_getinfo() must be able to find by its names. */
struct rdgfi_instance {
	struct rdg_list	node;
	struct fid	*fid;
	char		fabric[FI_NAME_MAX];
	char		domain[IF_NAMESIZE];	/* empty for a fabric */
};

struct rdgfi_fabric {
	struct fid_fabric	api;
	struct rdgfi_instance	instance;
	atomic_uint		users;
};

/* A local address that rdg can use. */
struct rdgfi_interface {
	union rdg_address	address;
	char			name[IF_NAMESIZE];
	char			subnet[FI_NAME_MAX];
	bool			loopback;
	int			rank;		/* the best has the lowest */
};

/* provider.c */
extern struct fi_provider rdgfi_provider;
ssize_t rdgfi_nosys(void);
size_t rdgfi_unexpected_max(void);
void rdgfi_instance_add(struct rdgfi_instance *instance);
void rdgfi_instance_remove(struct rdgfi_instance *instance);
struct fid *rdgfi_instance_find(const char *fabric, const char *domain, const struct fid *wanted);
const char *rdgfi_describe(int error, char *buf, size_t len);

/* address.c */
int rdgfi_address_read(union rdg_address *address, const void *bytes, size_t len);
int rdgfi_address_resolve(union rdg_address *address, const char *node, const char *service,
			  int family, uint64_t flags);
size_t rdgfi_address_copy(void *to, size_t room, const union rdg_address *address);
int rdgfi_interfaces(struct rdgfi_interface **list, const union rdg_address *source,
		     const union rdg_address *destination);

/* hints.c */
int rdgfi_info_describe(struct fi_info *info, uint32_t version, const struct fi_info *hints,
			bool loopback);
uint64_t rdgfi_with_modifiers(uint64_t caps);
bool rdgfi_info_is_possible(const struct fi_info *info);

/* info.c */
int rdgfi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
		  const struct fi_info *hints, struct fi_info **info);

/* eq.c */
struct rdgfi_eq;
int rdgfi_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **eq,
		  void *context);
int rdgfi_eq_bind(struct rdgfi_eq **slot, struct fid *fid, uint64_t flags);
void rdgfi_eq_unbind(struct rdgfi_eq *eq);

#endif /* RDGFI_PROVIDER_H */
