#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Usage: releases.sh KERNEL_DIR DIRECTORY
#
# Builds each release in selftests/releases from the repository's history, once
# for each kernel, and copies it to DIRECTORY/VERSION. That holds the release's
# source, guest.ko and bin/. A release whose commit is missing is left out, and
# its tests then say so.
set -euo pipefail
shopt -s inherit_errexit

here=$(dirname "$(realpath "$0")")
# shellcheck source=tools/vm/cache.sh
. "$here/cache.sh"
top=$here/../.. kernel=$(realpath "$1") out=$2

make_release() {
	unset MAKEFLAGS MAKELEVEL
	git -C "$top" archive "$1" | tar -x
	make KDIR="$kernel/build" O=build module tools
	strip --strip-debug -o guest.ko build/host/rdg.ko
	mv build/bin .
	rm -r build
}

rm -rf "$out"
mkdir -p "$out"
grep '^[^#]' "$top/selftests/releases" | while read -r version commit; do
	git -C "$top" cat-file -e "$commit" 2>/dev/null || continue
	built=$(cached "release-${commit:0:12}-${kernel##*/}" make_release "$commit")
	# A copy, because a guest is sure to see the build tree and may not see the cache.
	cp -a "$built" "$out/$version"
done
