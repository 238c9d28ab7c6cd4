# SPDX-License-Identifier: GPL-2.0
"""What a send and a receive cost in instructions, which no load on the host can change."""

import socket
import statistics
from dataclasses import replace

from vm import Cluster, Node

from .rig import FAMILIES, Rig, table

SIZES = {"64 B": 64, "8 KiB": 8192}


def row(name: str, node: Node, family: int, rounds: int) -> list[str]:
    def count(size: int) -> float:
        return float(node.run(f"local {family} 127.0.0.1 {size}", 300).stdout)

    return [name, *(f"{statistics.median(count(size) for _ in range(rounds)):,.0f}"
                    for size in SIZES.values())]


def instructions(rig: Rig) -> None:
    machine = replace(rig.cluster.machine, cpus=1, counting=True)
    with Cluster(machine, "instructions") as cluster:
        node, = cluster.start(1)
        rows = [row("rdg", node, FAMILIES["rdg"], rig.rounds)]
        for release in sorted(machine.directory.glob("releases/*")):
            node.unload()
            node.load(module=release / "guest.ko")
            rows.append(row(f"rdg {release.name}", node, FAMILIES["rdg"], rig.rounds))
        node.run("modprobe rds", 300)
        rows.append(row("Mainline RDS", node, FAMILIES["rds"], rig.rounds))
        rows.append(row("UDP", node, socket.AF_INET, rig.rounds))
        node.check()
    table("Instructions for one send and one receive within a node", ["Transport", *SIZES], rows)
