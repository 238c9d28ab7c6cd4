/* SPDX-License-Identifier: GPL-2.0 */
/* Each user's share of what belongs to the host, so that none can take it all. */
#ifndef _RDG_MEM_USER_H
#define _RDG_MEM_USER_H

#include <linux/uidgid.h>

#include "core/netns.h"

struct rdg_user;

struct rdg_user *rdg_user_get(struct rdg_net *rn, kuid_t uid);
void rdg_user_put(struct rdg_net *rn, struct rdg_user *user);
kuid_t rdg_user_uid(const struct rdg_user *user);
bool rdg_user_add_peer(struct rdg_net *rn, struct rdg_user *user);
void rdg_user_del_peer(struct rdg_net *rn, struct rdg_user *user);
bool rdg_user_add_group(struct rdg_net *rn, struct rdg_user *user);
void rdg_user_del_group(struct rdg_net *rn, struct rdg_user *user);
bool rdg_user_add_watch(struct rdg_net *rn, struct rdg_user *user);
void rdg_user_del_watch(struct rdg_net *rn, struct rdg_user *user);
bool rdg_user_add_connect(struct rdg_net *rn, struct rdg_user *user, bool retry);
bool rdg_user_del_connect(struct rdg_net *rn, struct rdg_user *user);
bool rdg_user_add_orphan(struct rdg_net *rn, struct rdg_user *user, u64 cost);
void rdg_user_del_orphan(struct rdg_net *rn, struct rdg_user *user, u64 cost);
int rdg_users_init(struct rdg_net *rn);
void rdg_users_exit(struct rdg_net *rn);

#endif /* _RDG_MEM_USER_H */
