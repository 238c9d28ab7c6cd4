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
# A kernel of another architecture comes with its own programs.
programs=$kernel/root
[ -d "$programs" ] || programs=
cp "$programs/bin/busybox" "$root/bin"
cp "$(dirname "$0")/guest/init" "$root"

modules=(virtio_pci virtio_net virtio_console 9pnet_virtio 9p rdma_rxe rdma_ucm)
# Older kernels' soft-RoCE asks for this checksum by name, so it is not a dependency.
! grep -q crc32_generic "$kernel/lib/modules/$release/modules.dep" || modules+=(crc32_generic)

/sbin/modprobe -C /dev/null -d "$kernel" -S "$release" --show-depends -a "${modules[@]}" |
	awk '$1 == "insmod" && !seen[$2]++ { printf "%02d %s\n", n++, $2 }' |
	while read -r order module; do
		xzcat -f "$module" >"$root/modules/$order-$(basename "$module" .xz)"
	done

cd "$root"
find . | cpio --quiet -o -H newc -R 0:0
