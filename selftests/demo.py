#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""`make demo`: checked datagrams between two VMs, across a broken connection."""

import random
import sys
import time
from pathlib import Path

TOP = Path(__file__).resolve().parents[1]
sys.path += [str(TOP / "tools"), str(TOP / "selftests/scenarios")]

from lib import black_hole, context, total, wait_for_count, wait_for_one_qp_each  # noqa: E402
from traffic import Traffic  # noqa: E402
from vm import Cluster, Machine  # noqa: E402

PROCESSES = 4


def step(text):
    print(f"\n== {text}", flush=True)


def show(node, command):
    print(f"{node}# {command}\n{node.run(command).stdout}", end="", flush=True)


def watch(traffic, seconds):
    for _ in range(seconds):
        time.sleep(1)
        print(f"   {traffic.arrived} datagrams have crossed", flush=True)


def demonstrate(a, b):
    show(a, "rdg dev show")
    show(a, f"rdg ping -c 2 {b.ip}")

    step(f"{PROCESSES} processes on each node send to all, 0 bytes to 1 MiB, and check every byte")
    with Traffic(a, b, processes=PROCESSES, largest=1 << 20, pause_ms=20) as traffic:
        traffic.flows()
        watch(traffic, 3)
        show(a, "rdg socket show")
        show(a, f"rdg peer show {b.ip}")

        step(f"{b} drops all RDMA packets until the queue pair dies")
        with black_hole(b):
            wait_for_count("link_end_retry_exceeded", a, b)
            watch(traffic, 2)
            show(a, f"rdg peer show {b.ip}")

        step("The network is back; the programs have noticed nothing")
        traffic.flows()
        watch(traffic, 3)

    step("Result")
    wait_for_one_qp_each(a, b)
    show(a, f"rdg -s peer show {b.ip}")
    show(a, "rdma res show qp type RC")
    a.check()
    b.check()
    print(f"\nAll {traffic.totals['delivered']} datagrams arrived once, in order and intact, "
          f"over one queue pair.\nThe kernel resent {total('tx_resent', a, b)} of them.")


def main(out, kernel):
    machine = Machine(Path(out), kernel)
    context.slow, context.rng = machine.slow, random.Random()
    step(f"Booting two soft-RoCE VMs on Linux {kernel}")
    with Cluster(machine) as cluster:
        demonstrate(*cluster.start(2))


if __name__ == "__main__":
    main(*sys.argv[1:])
