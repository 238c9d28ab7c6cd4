# SPDX-License-Identifier: GPL-2.0
"""Overload, floods and outages."""

import json
import signal
import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from matplotlib.figure import Figure

from vm import Node
from vm.faults import black_hole, device_removed

from .rig import COLOURS, FAMILIES, Rig, figure_text, memory_used, running, summary, table

LOADS = (1, 2, 4, 7, 10)
OVERLOAD_SECONDS = 6


def sums(text: str) -> list[float]:
    rows = [line.split() for line in text.splitlines() if line != "ready"]
    return [sum(map(int, column)) / OVERLOAD_SECONDS for column in zip(*rows)]


def offer(rig: Rig, transport: str, rate: float) -> tuple[float, float]:
    """Returns the requests that were worked on, and those that were resent, a second."""
    resent = rig.a.counters()["tx_resent"]
    receivers = rig.b.start(f"overload {transport} receive {rig.b.ip} {OVERLOAD_SECONDS}")
    receivers.expect("ready")
    senders = rig.a.run(f"overload {transport} send {rig.b.ip} {OVERLOAD_SECONDS} {rate}", 60)
    resent = rig.a.counters()["tx_resent"] - resent
    return sums(receivers.wait().stdout)[0], sums(senders.stdout)[1] + resent / OVERLOAD_SECONDS


def overload(rig: Rig) -> None:
    hogs = f"for i in $(seq {2 * rig.b.machine.cpus}); do while :; do :; done & done; wait"
    with running(rig.b, hogs):
        capacity, _ = offer(rig, "rdg", 5000)
        runs = [{transport: offer(rig, transport, load * capacity) for transport in ("rdg", "udp")}
                for load in LOADS]
    table(f"Requests a second at starved receivers, which can take {capacity:.0f}",
          ["Offered load", "rdg goodput", "rdg resends", "UDP goodput", "UDP resends"],
          [[f"{load}x", *(f"{value:.0f}" for value in (*run["rdg"], *run["udp"]))]
           for load, run in zip(LOADS, runs)])

    figure = Figure(figsize=(8, 3.2), layout="constrained")
    for index, title in enumerate(("Goodput", "Resends")):
        axes = figure.add_subplot(1, 2, index + 1)
        for transport, label in ("rdg", "rdg"), ("udp", "UDP with acks and timers"):
            axes.plot(LOADS, [run[transport][index] for run in runs], "o-", label=label,
                      color=COLOURS[transport], clip_on=False)
        axes.set(title=title, xlabel="Offered load, times capacity", ylabel="Requests a second")
        axes.set_ylim(0, 1.15 * max(value[index] for run in runs for value in run.values()) or 1)
    figure.axes[0].legend(loc="lower right")
    rig.save(figure, "overload")


def flood(rig: Rig) -> None:
    a, b = rig.a, rig.b
    rows = []
    with running(b, "exec rdg perf server", "Listening"):
        for size in 0, 1:
            idle = rig.perf("rtt")
            with running(b, f"exec crowd hold 18 {b.ip} 1", "ready"):
                before = memory_used(b)
                with running(a, f"crowd flood 18 {a.ip} 8 {b.ip} {size}", "ready"):
                    busy = rig.perf("rtt")
                    held = memory_used(b) - before
                    assert b.counters()["rx_flow_stalls"]
            rows.append([size, figure_text(held / 1e6),
                         *(f"{run['p50_us'] / 1000:.2f} / {run['p99_us'] / 1000:.2f}"
                           for run in (idle, busy))])
            # The senders' ports are taken until their datagrams have been refused.
            while a.counters()["orphans"]:
                time.sleep(0.1)
    table("A flood from 8 sockets at a stopped reader, and another socket's round trip",
          ["Bytes", "MB held by the receiver", "Idle ms, median / p99", "In the flood"], rows)


def outage(rig: Rig) -> None:
    a, b = rig.a, rig.b
    rows = []
    for name, family in FAMILIES.items():
        delays = []
        with running(a, f"exec crowd await {family} {a.ip} 1 {b.ip}", "ready") as pinger:
            for number in range(rig.rounds):
                with black_hole(a), black_hole(b):
                    # Steps of a part of a second meet each phase of the retries.
                    time.sleep(8 + number / rig.rounds)
                ended = time.monotonic()
                pinger.readline(120)
                delays.append(time.monotonic() - ended)
        rows.append([name, summary(delays), f"{max(delays):.2f}"])
    table("Seconds from the end of an 8 s black hole to the first reply",
          ["Transport", "Median", "Worst"], rows)


def failover(rig: Rig) -> None:
    a, b = rig.a, rig.b
    faults: dict[str, Callable[[Node], AbstractContextManager[object]]] = {
        "The network goes silent": black_hole, "The device is removed": device_removed}
    rig.on_both("rdma link add rxe1 type rxe netdev eth1 && "
                "rdg path add 192.0.2.0/24 via 198.51.100.0/24")
    rows = []
    for name, fault in faults.items():
        pauses = []
        for _ in range(rig.rounds):
            pinger = a.start(f"exec rdg -j ping -i 0.02 -W 30 {b.ip}")
            time.sleep(2)
            with fault(b):
                a.run(f"until rdg peer show {b.ip} | grep -q 'state up .* path alternate'; "
                      "do sleep 1; done; sleep 0.5")
                pinger.signal(signal.SIGINT)
                pauses.append(json.loads(pinger.wait().stdout)["rtt_max_us"] / 1e6)
            a.run(f"rdg peer move {b.ip} preferred")
        rows.append([name, summary(pauses), f"{max(pauses):.2f}"])
    rig.on_both("rdg path delete 192.0.2.0/24 && rdma link delete rxe1")
    table("Seconds for which a failover holds up a ping", ["Fault", "Median", "Worst"], rows)
