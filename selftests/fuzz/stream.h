/* SPDX-License-Identifier: GPL-2.0 */
#ifndef FUZZ_STREAM_H
#define FUZZ_STREAM_H

#include <linux/types.h>

void check_stream(const u8 *data, size_t len);

#endif /* FUZZ_STREAM_H */
