#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The cache of what takes long to fetch or build. Other scripts source this one.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/rdg

# cached NAME COMMAND...: fills $cache/NAME by running COMMAND in it, once.
cached() {
	local dir=$cache/$1

	mkdir -p "$cache"
	(
		flock 9
		[ ! -e "$dir/.complete" ] || exit 0
		echo "Preparing $dir"
		rm -rf "$dir"
		mkdir "$dir"
		cd "$dir" || exit
		"${@:2}"
		touch .complete
	) 9>"$dir.lock" >&2
	echo "$dir"
}
