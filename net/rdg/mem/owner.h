/* SPDX-License-Identifier: GPL-2.0 */
/* What all the namespaces that one unprivileged user has made may hold together. */
#ifndef _RDG_MEM_OWNER_H
#define _RDG_MEM_OWNER_H

#include "core/netns.h"

bool rdg_owner_add_connection(struct rdg_net *rn);
void rdg_owner_del_connection(struct rdg_net *rn);

#endif /* _RDG_MEM_OWNER_H */
