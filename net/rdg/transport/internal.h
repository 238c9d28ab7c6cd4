/* SPDX-License-Identifier: GPL-2.0 */
/* What the files of the registry share. */
#ifndef _RDG_TRANSPORT_INTERNAL_H
#define _RDG_TRANSPORT_INTERNAL_H

#include "transport.h"

/* By enum rdg_transport_id. One that is not built is NULL. */
extern const struct rdg_transport * const *rdg_transports;

#endif /* _RDG_TRANSPORT_INTERNAL_H */
