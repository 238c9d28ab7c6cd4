/* SPDX-License-Identifier: GPL-2.0 */
/* The transport between two addresses of this node. */
#ifndef _RDG_TRANSPORT_LOOP_LOOP_H
#define _RDG_TRANSPORT_LOOP_LOOP_H

#include "transport/transport.h"

extern const struct rdg_transport rdg_loop_transport;

#endif /* _RDG_TRANSPORT_LOOP_LOOP_H */
