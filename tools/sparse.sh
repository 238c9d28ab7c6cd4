#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Kbuild's CHECK for `make lint`: sparse, failing on what it finds in our files.
# Its remarks on the kernel's own headers are not ours to fix.
set -euo pipefail

report=$(sparse "$@" 2>&1) || {
	echo "$report" >&2
	exit 1
}
if grep -E ': (warning|error): ' <<<"$report" | grep -qv '/usr/src/linux-headers-'; then
	echo "$report" >&2
	exit 1
fi
