#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Usage: vmlinux.sh VMLINUZ > vmlinux
#
# Unpacks a Debian kernel, which QEMU then starts at its PVH entry. An emulated
# CPU would spend up to six seconds on this at every boot.
set -euo pipefail

image=$1

# field OFFSET SIZE: a number from the header of the x86 boot protocol.
field() {
	od -An -j "$1" -N "$2" -t "u$2" "$image"
}

start=$((($(field 0x1f1 1) + 1) * 512 + $(field 0x248 4)))
# The payload ends in its unpacked size, which is not part of the stream.
length=$(($(field 0x24c 4) - 4))
dd if="$image" iflag=skip_bytes,count_bytes skip=$start count=$length bs=1M status=none | zstd -dc
