# SPDX-License-Identifier: GPL-2.0
"""What every measurement has: two nodes, and ways to show a result."""

import contextlib
import json
import signal
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from vm import Cluster, Node, Process, parallel

FAMILIES = {"rdg": 18, "rds": 21}
COLOURS = {"rdg": "#1b6ca8", "rds": "#c2571a", "udp": "#c2571a", "tcp": "#8a8a8a",
           "raw": "#3d8b5f"}


@dataclass(frozen=True)
class Rig:
    cluster: Cluster
    a: Node
    b: Node
    rounds: int
    seconds: float
    plots: Path

    def on_both(self, command: str, timeout: float = 60) -> list[str]:
        return parallel(lambda node: node.run(command, timeout).stdout, (self.a, self.b))

    def reload(self) -> None:
        """Ends every connection of both transports."""
        parallel(lambda node: node.unload(120), (self.a, self.b))
        self.on_both("until modprobe -r rds_rdma; do sleep 1; done; modprobe rds_rdma", 180)
        parallel(lambda node: node.load(), (self.a, self.b))

    def perf(self, arguments: str, net: int = 0) -> dict[str, Any]:
        command = f"rdg -j perf {arguments} -t {self.seconds} {self.b.ips[net]}"
        result: dict[str, Any] = json.loads(self.a.run(command, 40 + self.seconds).stdout)
        return result

    def save(self, figure: Figure, name: str) -> None:
        figure.savefig(self.plots / f"{name}.png", dpi=100)
        print(f"Plot: {self.plots / name}.png\n")


@contextlib.contextmanager
def running(node: Node, command: str, ready: str = "") -> Iterator[Process]:
    process = node.start(command)
    if ready:
        process.expect(ready, 120)
    yield process
    process.signal(signal.SIGKILL)
    process.wait(120, check=False)


def memory_used(node: Node) -> int:
    """Bytes that are neither free, in a per-CPU list of free pages, nor a process's or a file's."""
    text = node.run("echo 3 >/proc/sys/vm/drop_caches; echo 1 >/proc/sys/vm/stat_refresh; "
                    "cat /proc/meminfo; grep -w count /proc/zoneinfo").stdout
    rows = [line.split() for line in text.splitlines()]
    kib = {row[0].rstrip(":"): int(row[1]) for row in rows}
    listed = sum(int(row[1]) for row in rows if row[0] == "count:") * node.machine.page // 1024
    return 1024 * (kib["MemTotal"] - kib["MemFree"] - kib["Cached"] - kib["AnonPages"] - listed)


def figure_text(value: float) -> str:
    return f"{float(f'{value:.3g}'):,g}"


def summary(samples: Sequence[float]) -> str:
    """The median, and half the range as a share of it."""
    middle = statistics.median(samples)
    spread = (max(samples) - min(samples)) / 2 / middle if middle else 0
    return f"{figure_text(middle)} ±{spread:.0%}"


def table(title: str, heads: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print(f"\n{title}\n")
    for row in [heads, ["---"] * len(heads), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)
