# SPDX-License-Identifier: GPL-2.0
"""A group beside a flood of pings, and many links that fail together."""

import contextlib
import time

from vm import Node, parallel

from .rig import Rig, running, summary, table

FLOODS = [(0, 0), (1, 64), (64, 64), (1, 1 << 20), (64, 8192), (16, 1 << 20)]
LINKS = 512


def group_rate(rig: Rig, count: int = 2000) -> float:
    member = rig.b.start(f"fanout receive {rig.b.ip} {count}")
    member.expect("ready")
    seconds = rig.a.run(f"fanout group {rig.a.ip} {count} 1024 {rig.b.ip}", 600).stdout
    member.wait()
    return count / float(seconds)


def pings(rig: Rig) -> None:
    rates: dict[tuple[int, int], list[float]] = {flood: [] for flood in FLOODS}
    for _ in range(rig.rounds):
        for sockets, size in FLOODS:
            with running(rig.a, f"exec pings flood {rig.b.ip} {sockets} {size}", "ready") \
                    if sockets else contextlib.nullcontext():
                rates[sockets, size].append(group_rate(rig))
    table("Datagrams of 1 KiB a second to a group, beside a flood of pings to its member",
          ["Flooding sockets", "Bytes", "Rate", "Share of the rate alone"],
          [[*flood, summary(found), summary([x / y for x, y in zip(found, rates[0, 0])])]
           for flood, found in rates.items()])


def timeouts(node: Node) -> int:
    return node.counters()["link_end_timeout"]


def storm(rig: Rig) -> None:
    a, b = rig.a, rig.b
    rows = []
    for number in range(rig.rounds):
        rig.reload()
        with running(a, f"exec pings lanes {b.ip} {b.ip6}") as lanes:
            cold = float(lanes.readline(300))
            time.sleep(2)
            before = sum(parallel(timeouts, (a, b)))
            lanes.write(f"rdg peer reset {b.ip}; rdg peer reset {b.ip6}\n")
            again = float(lanes.readline(300))
            assert a.counters()["resumes"] >= LINKS
            rows.append([number + 1, f"{cold:.2f}", f"{again:.2f}", f"{again / cold:.1f}",
                         sum(parallel(timeouts, (a, b))) - before])
    rig.reload()
    table(f"Seconds until each of {LINKS} links has answered a ping",
          ["Round", "Cold", "After a reset of all", "Ratio", "Attempts that timed out"], rows)
