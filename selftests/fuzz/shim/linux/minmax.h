/* SPDX-License-Identifier: GPL-2.0 */
#include <sys/param.h>

#define min	MIN
