# SPDX-License-Identifier: GPL-2.0
"""What the driver asks of a guest's kernel: leaks, coverage and stuck tasks."""

import io
import re
import shutil
import tarfile

KMEMLEAK = "/sys/kernel/debug/kmemleak"


def leaks(node):
    """Returns kmemleak's reports on the module, which must have been unloaded."""
    # An object is reported once it is 5 s old, and unchanged since the scan before.
    text = node.run(f"sleep 5 & echo scan >{KMEMLEAK}; wait; echo scan >{KMEMLEAK}; "
                    f"cat {KMEMLEAK}; echo clear >{KMEMLEAK}", 120).stdout
    # The frames of an unloaded module are bare addresses. SLUB itself leaks a cache's name
    # when an injected fault keeps that cache out of sysfs.
    return [report for report in re.split(r"(?m)^(?=unreferenced object)", text)
            if re.search(r"(?m)^ +(\[<\w+>\] )?0xffffffff[a-f]\w{7}$", report)
            and " sysfs_slab_add+" not in report]


def save_coverage(node):
    """Fetches this boot's totals, which the kernel keeps across unloads."""
    objects = node.machine.directory
    # These files claim a size of zero, which tar would believe.
    process = node.start(f"cd /sys/kernel/debug/gcov{objects} 2>/dev/null || exit 0; "
                         "mkdir -p /run/gcov; shopt -s globstar; "
                         "cp --parents **/*.gcda /run/gcov && tar -cC /run/gcov .")
    process.wait()
    if not process.output:
        return
    target = objects / "gcov" / f"{node}-{node.read('/proc/sys/kernel/random/boot_id').strip()}"
    with tarfile.open(fileobj=io.BytesIO(process.output)) as archive:
        archive.extractall(target)
    for data in target.rglob("*.gcda"):
        notes = data.with_suffix(".gcno")
        shutil.copy(objects / notes.relative_to(target), notes)


def stuck_tasks(node):
    """Returns the kernel stacks of user processes and of tasks in uninterruptible sleep."""
    return node.run("""
        for task in /proc/[0-9]*/task/*; do
            read -r stat <$task/stat || continue
            set -- ${stat##*) }
            if [[ $1 == D ]] || (( $4 > 1 && $4 != $$ )); then
                echo "${stat%)*}) $1"
                (( ++shown > 12 )) || head -n 8 $task/stack
            fi
        done 2>/dev/null""", 10, check=False).stdout
