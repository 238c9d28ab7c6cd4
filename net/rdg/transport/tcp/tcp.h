/* SPDX-License-Identifier: GPL-2.0 */
/* The transport over the kernel's TCP sockets. */
#ifndef _RDG_TRANSPORT_TCP_TCP_H
#define _RDG_TRANSPORT_TCP_TCP_H

#include "transport/transport.h"

extern const struct rdg_transport rdg_tcp_transport;

#endif /* _RDG_TRANSPORT_TCP_TCP_H */
