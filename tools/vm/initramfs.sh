#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Usage: initramfs.sh KERNEL_DIR > initramfs.cpio
#
# Packs busybox, guest/init and the modules that every boot needs. Nothing is
# compressed, because an emulated CPU would have to undo it.
set -euo pipefail

kernel=$(realpath "$1")
release=$(ls "$kernel/lib/modules")
root=$(mktemp -d)
trap 'rm -r "$root"' EXIT

mkdir "$root"/{bin,etc,host,modules,proc,root}
cp /bin/busybox "$root/bin"
cp "$(dirname "$0")/guest/init" "$root"

/sbin/modprobe -C /dev/null -d "$kernel" -S "$release" --show-depends -a \
	virtio_pci virtio_net virtio_console 9pnet_virtio 9p \
	crc32_generic rdma_rxe rdma_ucm |
	awk '$1 == "insmod" && !seen[$2]++ { printf "%02d %s\n", n++, $2 }' |
	while read -r order module; do
		xzcat -f "$module" >"$root/modules/$order-$(basename "$module" .xz)"
	done

cd "$root"
find . | cpio --quiet -o -H newc -R 0:0
