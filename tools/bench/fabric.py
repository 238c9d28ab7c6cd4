# SPDX-License-Identifier: GPL-2.0
"""The libfabric provider, beside bare rdg and libfabric's own providers."""

import statistics
from collections import defaultdict
from contextlib import ExitStack

from vm import Node, Process

from .rig import Rig, memory_used, running, summary, table

# ofi_rxm sizes its queue for 1024 peers by default, which is more than soft-RoCE allows.
PROGRAM = "FI_UNIVERSE_SIZE=32 FI_PROVIDER_PATH=$RDG_OUT/lib/libfabric exec fabric"
PROVIDERS = "rdg", "tcp;ofi_rxm", "verbs;ofi_rxm"
# For each: the program's work, the size, and the test of rdg perf that it is compared with.
WORKS = {
    "64 B round trips, 1/s": ("rtt", 64, "rtt"),
    "64 B sends, 1/s": ("send", 64, "stream"),
    "64 B injects, 1/s": ("inject", 64, "stream"),
    "8 KiB sends, MB/s": ("send", 8 << 10, "stream"),
    "64 KiB sends, MB/s": ("send", 64 << 10, "stream"),
    "256 KiB sends, MB/s": ("send", 256 << 10, "stream"),
    "1 MiB sends, MB/s": ("send", 1 << 20, "read"),
    "16 MiB sends, MB/s": ("send", 16 << 20, "read"),
}
# On each node. With more than 8, ofi_rxm does not fit in a guest's memory.
RANKS = {2: PROVIDERS, 4: PROVIDERS, 8: PROVIDERS, 32: PROVIDERS[:1]}


def command(mode: str, provider: str, node: Node, other: Node) -> str:
    return f"{PROGRAM} {mode} '{provider}' {node.ip} {other.ip}"


def fabric(rig: Rig) -> None:
    def measure(client: Process, work: str, size: int) -> float:
        client.write(f"{work} {size} {rig.seconds}\n")
        return float(client.readline(120))

    def bare(test: str, size: int) -> float:
        return float(rig.perf(f"{test} -s {size}")["bytes_per_second"]) / size

    samples: dict[str, list[list[float]]] = defaultdict(list)
    with ExitStack() as stack:
        stack.enter_context(running(rig.b, "exec rdg perf server", "Listening"))
        clients = []
        for provider in PROVIDERS:
            stack.enter_context(running(rig.b, command("serve", provider, rig.b, rig.a), "ready"))
            clients.append(stack.enter_context(
                running(rig.a, command("ask", provider, rig.a, rig.b), "ready")))
        for _ in range(rig.rounds):
            for name, (work, size, test) in WORKS.items():
                rates = [bare(test, size), *(measure(client, work, size) for client in clients)]
                samples[name].append([rate * (size / 1e6 if "MB" in name else 1) for rate in rates])
    table("The libfabric provider; the goal is 85% for rates and bandwidth",
          ["Work", "Bare rdg", *PROVIDERS, "Share of bare rdg"],
          [[name, *map(summary, zip(*runs)), f"{statistics.median(r[1] / r[0] for r in runs):.0%}"]
           for name, runs in samples.items()])


def start_ranks(rig: Rig, provider: str, count: int) -> list[float]:
    """Returns the seconds of both steps, and the MiB that a rank then takes."""
    def memory() -> int:
        anonymous = int(rig.a.run("grep AnonPages /proc/meminfo").stdout.split()[1]) * 1024
        return memory_used(rig.a) + anonymous

    def step(jobs: list[Process]) -> float:
        return max(float(job.readline(60)) for job in jobs)

    rig.on_both("while pgrep -x fabric; do sleep 0.2; done; sleep 2")
    before = memory()
    with ExitStack() as stack:
        jobs = [stack.enter_context(running(node, f"{command('ranks', provider, node, other)} "
                                                  f"{count}"))
                for node, other in ((rig.a, rig.b), (rig.b, rig.a))]
        opening = step(jobs)
        for job in jobs:
            job.write("\n")
        exchange = step(jobs)
        taken = memory() - before
    return [opening, exchange, taken / count / (1 << 20)]


def ranks(rig: Rig) -> None:
    rows: list[list[object]] = []
    for count, providers in RANKS.items():
        rounds = [[start_ranks(rig, provider, count) for provider in providers]
                  for _ in range(rig.rounds)]
        rows += [[2 * count, provider, *map(summary, zip(*runs))]
                 for provider, runs in zip(providers, zip(*rounds))]
    table("Ranks on two nodes", ["Ranks", "Provider", "Until all have an endpoint, s",
                                 "A message from each to each, s", "MiB for each rank"], rows)
