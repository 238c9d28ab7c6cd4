#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Usage: coverage.sh DIRECTORY
#
# Reports on the counts that the tests have left in DIRECTORY/gcov, one directory
# for each boot. The module and its KUnit build have a tree each, so each is read
# by itself before the two are added up.
set -euo pipefail
shopt -s nullglob

out=$1 floor=98
tracefiles=()

for tree in . kunit; do
	counts=("$out"/gcov/*/"$tree"/net)
	[ ${#counts[@]} != 0 ] || continue
	tracefiles+=(--add-tracefile "$out/gcov/$tree.json")
	gcovr "${counts[@]}" --root "$out/$tree" --filter net/rdg/ --json "$out/gcov/$tree.json"
done
gcovr "${tracefiles[@]}" --root "$out" --filter net/rdg/ --fail-under-line $floor \
	--print-summary --txt --html-details "$out/gcov/index.html"
