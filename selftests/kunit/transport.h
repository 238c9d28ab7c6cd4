/* SPDX-License-Identifier: GPL-2.0 */
/* What main.c needs to know of the fake transports. */
#ifndef _RDG_KUNIT_TRANSPORT_H
#define _RDG_KUNIT_TRANSPORT_H

#include "transport/transport.h"

extern const struct rdg_transport rig_transport, rig_tcp_transport;

#endif /* _RDG_KUNIT_TRANSPORT_H */
