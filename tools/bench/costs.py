# SPDX-License-Identifier: GPL-2.0
"""What a datagram costs in events, which emulation does not stretch as it does time."""

import re
from collections import Counter

from .rig import FAMILIES, Rig, figure_text, running, table
from .speed import WORKS

# Both transports use the same driver, so its counters and a probe on it count both alike.
PROBE = """cd /sys/kernel/tracing; echo 0 >tracing_on
    echo 'p:bench/completion rxe_cq_post' >kprobe_events; echo 1 >events/bench/enable"""
UNPROBE = "cd /sys/kernel/tracing; echo 0 >events/bench/enable; : >kprobe_events"
READ = """cd /sys/class/infiniband/rxe0/ports/1/hw_counters
    cat sent_pkts rdma_sends /sys/kernel/tracing/kprobe_profile"""
EVENTS = ("Packets", "SEND work requests", "Completions", "Wake-ups of the programs")


def events(rig: Rig) -> Counter[str]:
    totals: Counter[str] = Counter()
    for text in rig.on_both(READ):
        totals.update(dict(zip(EVENTS, map(int, re.findall(r"\d+", text)))))
    return totals


def events_for_each(rig: Rig, arguments: str) -> tuple[list[str], int]:
    """Runs rdg perf. Returns the events for each datagram, and how many datagrams there were."""
    before = events(rig)
    result = rig.perf(arguments)
    used = events(rig) - before + Counter({EVENTS[-1]: result["wakeups"]})
    datagrams = result["count"] * (1 if result["test"] == "stream" else 2)
    return [figure_text(used[event] / datagrams) for event in EVENTS], datagrams


def costs(rig: Rig) -> None:
    rows = []
    rig.on_both(PROBE)
    with running(rig.b, "exec rdg perf server", "Listening"):
        for work in WORKS[:5]:
            for family in FAMILIES:
                figures, _ = events_for_each(rig, f"{work.arguments} -f {family}")
                rows.append([work.name, family, *figures])
    rig.on_both(UNPROBE)
    table("Events on both nodes, for each datagram", ["Work", "Transport", *EVENTS], rows)
