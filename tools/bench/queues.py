# SPDX-License-Identifier: GPL-2.0
"""Several queues, and busy polling. Emulation cannot time these, so this only counts."""

import re
from dataclasses import replace

from vm import Cluster

from .costs import EVENTS, PROBE, events_for_each
from .rig import Rig, figure_text, running, table

# In a guest the slow path has no tracepoint. Its stack trace tells whose lock was taken.
TRACE = """cd /sys/kernel/tracing; echo 8192 >buffer_size_kb; echo 0 >events/bench/enable
    echo 'p:locks/taken native_queued_spin_lock_slowpath' >>kprobe_events
    echo 1 >events/locks/enable; echo 1 >options/stacktrace; : >trace; echo 1 >tracing_on"""
UNTRACE = """cd /sys/kernel/tracing; echo 0 >tracing_on; grep -A1 '=> _raw_spin_lock' trace
    echo 0 >events/locks/enable; echo -:locks/taken >>kprobe_events; echo 1 >events/bench/enable"""
CASES = [
    ("Calls, 8 pairs", "calls", 1, 0),
    ("Calls, 8 pairs", "calls", 4, 0),
    ("64 B streams, 8 pairs", "stream -s 64 -n 8", 1, 0),
    ("64 B streams, 8 pairs", "stream -s 64 -n 8", 4, 0),
    ("64 B round trip", "rtt", 1, 0),
    ("64 B round trip", "rtt", 1, 20000),
]


def contended(rig: Rig, arguments: str) -> float:
    """How often rdg found one of its spinlocks taken, for each thousand datagrams."""
    rig.on_both(TRACE)
    _, datagrams = events_for_each(rig, arguments)
    traces = rig.on_both(UNTRACE, 300)
    assert any(traces), "no lock of the whole kernel was ever contended, so the probe is wrong"
    return 1000 * len(re.findall(r"=> _*rdg_", "".join(traces))) / datagrams


def queues(rig: Rig) -> None:
    rows = []
    with Cluster(replace(rig.cluster.machine, cpus=2), "queues") as cluster:
        a, b = cluster.start(2)
        rig = replace(rig, cluster=cluster, a=a, b=b)
        rig.on_both(PROBE)
        for name, arguments, count, busy_us in CASES:
            rig.on_both(f"sysctl net.rdg.queues={count} net.core.busy_read={busy_us}")
            with running(b, "exec rdg perf server", "Listening"):
                a.run(f"rdg peer reset {b.ip}", check=False)
                rig.perf(arguments)
                figures, _ = events_for_each(rig, arguments)
                rows.append([name, count, busy_us, figure_text(contended(rig, arguments)),
                             *figures])
        a.check()
        b.check()
    table("With two CPUs a node: contended locks for each 1,000 datagrams, and events for each",
          ["Work", "Queues", "Busy poll, us", "Contended locks of rdg", *EVENTS], rows)
