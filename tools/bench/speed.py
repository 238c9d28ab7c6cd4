# SPDX-License-Identifier: GPL-2.0
"""Rates and round trips: rdg, mainline RDS, TCP and raw RC verbs, interleaved."""

import re
import statistics
import sys
import time
from collections import defaultdict
from dataclasses import dataclass

from matplotlib.figure import Figure

from .rig import COLOURS, FAMILIES, Rig, figure_text, running, summary, table

TRANSPORTS = ("rdg", "rds", "tcp", "raw")
# Mainline refuses a datagram that is larger than its send buffer.
BULK = "stream -s 262144 -b 1048576"
UNITS = {"per_second": ("1/s", 1), "bytes_per_second": ("MB/s", 1e-6), "p50_us": ("ms", 1e-3)}


@dataclass(frozen=True)
class Work:
    name: str
    arguments: str
    key: str
    qperf: str = ""
    tcp: bool = True
    beside: str = ""
    program: str = "rdg perf"


WORKS = [
    Work("64 B stream", "stream -s 64", "per_second", "-m 64 rc_bw"),
    Work("8 KiB stream", "stream -s 8192", "bytes_per_second", "-m 8192 rc_bw"),
    Work("256 KiB stream", BULK, "bytes_per_second", "-m 262144 rc_bw"),
    Work("Calls, 8 pairs", "calls", "per_second"),
    Work("64 B round trip", "rtt", "p50_us", "-m 64 rc_lat"),
    Work("Round trip beside a stream", "rtt", "p50_us", beside=BULK),
    Work("256 KiB stream beside round trips", BULK, "bytes_per_second", beside="rtt"),
    Work("1 MiB RDMA read", "read", "bytes_per_second", tcp=False),
    Work("1 MiB RDMA write", "write", "bytes_per_second", tcp=False),
    Work("8 KiB RDMA reads", "read", "per_second", tcp=False, program="reads"),
]


def raw(rig: Rig, work: Work) -> float:
    text = rig.a.run(f"qperf {rig.b.ip} -cm1 -uu -v -t {rig.seconds:.0f} {work.qperf}", 120).stdout
    found = {name: float(value) for name, value in re.findall(r"(\w+) += +([\d.]+)", text)}
    if work.key == "p50_us":
        return 2 * found["latency"] / 1000  # qperf gives nanoseconds, one way
    return found["msg_rate" if work.key == "per_second" else "bw"]


def reads(rig: Rig, work: Work, family: int, net: int) -> float:
    ours, theirs = rig.a.ips[net], rig.b.ips[net]
    with running(rig.b, f"exec reads offer {family} {theirs}", "ready"):
        return float(rig.a.run(
            f"reads {work.arguments} {family} {ours} {theirs} {rig.seconds}", 60).stdout)


def measure(rig: Rig, work: Work, transport: str, net: int = 0) -> float:
    if work.program == "reads":
        return reads(rig, work, FAMILIES[transport], net)
    if transport == "raw":
        return raw(rig, work)
    # The other work outlasts the measured one, so its own figure would be too good.
    other = rig.a.start(f"rdg perf {work.beside} -f {transport} -t {rig.seconds + 1.5} "
                        f"{rig.b.ips[net]}") if work.beside else None
    # Round trips are quick until the stream has started, and those would decide the median.
    time.sleep(0.5 if other else 0)
    value: float = rig.perf(f"{work.arguments} -f {transport}", net)[work.key]
    if other:
        other.wait(180)
    return value


def gain(work: Work, ours: list[float], theirs: list[float]) -> float:
    """The median of the rounds' ratios, as the host's speed drifts between rounds."""
    ratio = statistics.median(a / b for a, b in zip(ours, theirs))
    return 1 / ratio if work.key == "p50_us" else ratio


def share(results: dict[str, list[float]], work: Work, other: str) -> str:
    return f"{gain(work, results['rdg'], results[other]):.0%}" if other in results else ""


def plot(rig: Rig, gains: dict[str, dict[str, float]]) -> None:
    figure = Figure(figsize=(8, 4.8), layout="constrained")
    axes = figure.subplots()
    for place, transport in enumerate(("rdg", "tcp", "raw")):
        rows = [(n + (place - 1) * 0.27, row[transport])
                for n, row in enumerate(gains.values()) if transport in row]
        bars = axes.barh([y for y, _ in rows], [x - 1 for _, x in rows], 0.25, left=1,
                         label=transport, color=COLOURS[transport])
        axes.bar_label(bars, [figure_text(x) for _, x in rows], padding=2, fontsize=8)
    axes.axvline(1, color=COLOURS["rds"], label="mainline RDS")
    axes.set(xscale="log", xlabel="Times as fast as mainline RDS", xmargin=0.1,
             title="Emulated soft-RoCE")
    axes.set_yticks(range(len(gains)), list(gains))
    axes.invert_yaxis()
    axes.legend(loc="lower right")
    rig.save(figure, "speed")


def speed(rig: Rig) -> None:
    samples: dict[Work, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with running(rig.b, "exec rdg perf server", "Listening"), running(rig.b, "exec qperf"):
        for number in range(rig.rounds):
            for work in WORKS:
                print(f"Round {number + 1}: {work.name}", file=sys.stderr)
                for transport in TRANSPORTS:
                    if {"raw": work.qperf, "tcp": work.tcp}.get(transport, True):
                        value = measure(rig, work, transport)
                        samples[work][transport].append(value * UNITS[work.key][1])

    rows, gains = [], {}
    for work, results in samples.items():
        gains[work.name] = {transport: gain(work, values, results["rds"])
                            for transport, values in results.items()}
        rows.append([f"{work.name}, {UNITS[work.key][0]}",
                     *(summary(results[t]) if t in results else "" for t in TRANSPORTS),
                     figure_text(gains[work.name]["rdg"]), share(results, work, "raw")])
    table("Medians, and half the range",
          ["Work", "rdg", "Mainline RDS", "TCP", "Raw RC", "rdg's gain on RDS", "Share of raw"],
          rows)
    plot(rig, gains)
