# SPDX-License-Identifier: GPL-2.0
"""Measures rdg beside mainline RDS on one pair of VMs, and prints Markdown tables."""

import argparse
from pathlib import Path

from vm import Cluster, Machine

from .costs import costs
from .fabric import fabric, ranks
from .groups import groups
from .instructions import instructions
from .library import messenger, store
from .queues import queues
from .regions import regions
from .rig import Rig
from .scale import peers, sockets
from .sharing import pings, storm
from .speed import speed
from .stress import failover, flood, outage, overload
from .tcp import fallback, tcp

PARTS = {part.__name__: part for part in (
    speed, costs, instructions, queues, regions, sockets, overload, flood, outage, failover,
    fallback, peers, groups, pings, storm, tcp, messenger, store, fabric, ranks)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="the build tree")
    parser.add_argument("--kernel", choices=("6.1", "6.12", "newest", "arm64"), default="6.12")
    parser.add_argument("--cpus", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=2, help="of each timed run")
    parser.add_argument("parts", nargs="*", choices=[[], *PARTS], help="the default is all")
    args = parser.parse_args()

    machine = Machine(args.out, args.kernel, args.cpus)
    print(f"Linux {args.kernel}, {args.cpus} CPUs a node, MTU 9000, {args.rounds} rounds")
    with Cluster(machine) as cluster:
        a, b = cluster.start(2)
        rig = Rig(cluster, a, b, args.rounds, args.seconds, machine.directory)
        rig.on_both("modprobe rds_rdma; cd /proc/sys/net/core; "
                    "echo 1048576 | tee wmem_max >rmem_max")
        for name in args.parts or PARTS:
            PARTS[name](rig)
        a.check()
        b.check()


main()
