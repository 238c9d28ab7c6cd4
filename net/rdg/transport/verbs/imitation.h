/* SPDX-License-Identifier: GPL-2.0 */
/*
 * selftests/imitate makes a soft device behave like a NIC. There are two things that it cannot
 * change: the driver's id, by which the soft drivers find their own devices, and the answers of
 * an InfiniBand subnet manager. So it leaves them in the attributes, for the debug build to read.
 */
#ifndef _RDG_IMITATION_H
#define _RDG_IMITATION_H

#define RDG_IMITATION_VENDOR	0x52444721	/* in vendor_id; a true one has only 24 bits */

#define rdg_imitated_driver(ib)		((ib)->attrs.vendor_part_id)
#define rdg_imitated_group_mtu(ib)	((ib)->attrs.hw_ver)

#endif /* _RDG_IMITATION_H */
