/* SPDX-License-Identifier: GPL-2.0 */
/* The transport over RDMA devices: a link is one RC queue pair. */
#ifndef _RDG_TRANSPORT_VERBS_VERBS_H
#define _RDG_TRANSPORT_VERBS_VERBS_H

#include "transport/transport.h"

extern const struct rdg_transport rdg_verbs_transport;

#endif /* _RDG_TRANSPORT_VERBS_VERBS_H */
