/* SPDX-License-Identifier: GPL-2.0 */
/* What the kernel's own <linux/types.h> has beyond the exported one. */
#ifndef _SHIM_TYPES_H
#define _SHIM_TYPES_H

#include_next <linux/types.h>
#include <stdbool.h>
#include <stddef.h>

#define u8		__u8
#define u16		__u16
#define u32		__u32
#define u64		__u64
#define __packed	__attribute((packed))

#endif
