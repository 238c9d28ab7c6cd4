# SPDX-License-Identifier: GPL-2.0
"""The TCP transport: its speed beside mainline rds_tcp, and how soon it stands in for RDMA."""

import contextlib
import json
import signal
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import cast

from vm import Timeout, parallel
from vm.faults import black_hole, device_removed, interface_down

from .rig import Rig, figure_text, running, summary, table
from .speed import BULK, UNITS, WORKS, Work, gain, measure, share

FAMILIES = ("rdg", "rds", "tcp")
# This network has no RDMA device, so both kinds of socket choose TCP there.
NET = 1
BUFFER = 1 << 20


@contextlib.contextmanager
def tcp_on(rig: Rig) -> Iterator[None]:
    rig.on_both("sysctl net.rdg.tcp=1")
    yield
    rig.on_both("sysctl net.rdg.tcp=0")


def roomy(work: Work) -> Work:
    """Mainline's sender can wait for ever for a congested port, and less often with these."""
    return replace(work, arguments=f"{work.arguments} -b {BUFFER}")


def measure_or_stall(rig: Rig, work: Work, family: str) -> float | None:
    """Returns None if mainline hung, and then gives it a fresh start."""
    try:
        return measure(rig, roomy(work) if family == "rds" else work, family, NET)
    except Timeout:
        if family != "rds":
            raise
    rig.a.run("pkill -KILL -x rdg")
    rig.b.run("pkill -KILL -P $(pgrep -ox rdg)", check=False)
    rig.on_both("until modprobe -r rds_tcp; do sleep 1; done; modprobe rds_tcp", 180)
    return None


def tcp(rig: Rig) -> None:
    samples: dict[Work, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    stalls: Counter[Work] = Counter()
    rig.on_both("modprobe rds_tcp")
    with tcp_on(rig), running(rig.b, "exec rdg perf server", "Listening"):
        for number in range(rig.rounds):
            for work in WORKS:
                print(f"Round {number + 1}: {work.name}", file=sys.stderr)
                # Of the three, only rdg has one-sided operations over TCP.
                values = {family: measure_or_stall(rig, work, family)
                          for family in (FAMILIES if work.tcp else FAMILIES[:1])}
                if None in values.values():
                    stalls[work] += 1
                    continue
                for family, value in values.items():
                    samples[work][family].append(cast(float, value) * UNITS[work.key][1])
        assert rig.a.counters()["tcp_links"]

    table("Over TCP: medians, and half the range",
          ["Work", "rdg", "Mainline rds_tcp", "Plain TCP", "rdg's gain on RDS", "Share of TCP"],
          [[f"{work.name}, {UNITS[work.key][0]}",
            *(summary(results[family]) if family in results else "" for family in FAMILIES),
            figure_text(gain(work, results["rdg"], results["rds"])) if work.tcp else "",
            share(results, work, "tcp")]
           for work in WORKS if (results := samples[work])])
    for work, count in stalls.items():
        print(f"{work.name}: rds_tcp hung in {count} of {rig.rounds} rounds, which are left out")


def restart(rig: Rig) -> None:
    """Both nodes forget their peers, and get devices that no earlier fault has harmed."""
    parallel(lambda node: node.unload(120), (rig.a, rig.b))
    rig.on_both("rdma link delete rxe0 && rdma link add rxe0 type rxe netdev eth0")
    parallel(lambda node: node.load(), (rig.a, rig.b))


def first_reply(rig: Rig, fault: contextlib.AbstractContextManager[object]) -> float:
    with fault:
        return float(json.loads(rig.a.run(f"rdg -j ping -c1 -W30 {rig.b.ip}").stdout)["rtt_max_us"])


def stall(rig: Rig, fault: contextlib.AbstractContextManager[object]) -> float:
    """The longest that a ping waits, beside a bulk stream."""
    a, b = rig.a, rig.b
    with running(b, "exec rdg perf server", "Listening"), \
            running(a, f"exec rdg perf {BULK} -t 600 {b.ip}"):
        pinger = a.start(f"exec rdg -j ping -i 0.02 -W 30 {b.ip}")
        time.sleep(2)
        assert not a.counters()["tcp_links"]
        with fault:
            time.sleep(4)
            pinger.signal(signal.SIGINT)
            result = json.loads(pinger.wait().stdout)
    assert result["received"] >= result["sent"] - 1 and a.counters()["resumes"]
    return float(result["rtt_max_us"])


@contextlib.contextmanager
def bounced(rig: Rig) -> Iterator[None]:
    with interface_down(rig.a):
        pass
    yield


def fallback(rig: Rig) -> None:
    cases: dict[str, Callable[[], float]] = {
        "First reply from a node with no device": lambda: first_reply(rig, device_removed(rig.b)),
        "First reply from a node whose RDMA is silent": lambda: first_reply(rig, black_hole(rig.b)),
        "Stall when RDMA goes silent one way": lambda: stall(rig, black_hole(rig.b)),
        "Stall when the device is removed": lambda: stall(rig, device_removed(rig.b)),
        "Stall when the interface bounces": lambda: stall(rig, bounced(rig)),
    }
    rows = []
    for name, case in cases.items():
        seconds = []
        for _ in range(rig.rounds):
            restart(rig)
            with tcp_on(rig):
                seconds.append(case() / 1e6)
        rows.append([name, summary(seconds), f"{max(seconds):.2f}"])
    restart(rig)
    table("Seconds until TCP stands in for RDMA; the goal is under 3", ["Case", "Median", "Worst"],
          rows)
