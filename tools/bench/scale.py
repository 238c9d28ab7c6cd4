# SPDX-License-Identifier: GPL-2.0
"""Many sockets, and many peers."""

import time

from .rig import FAMILIES, Rig, figure_text, memory_used, running, summary, table

# A RoCE port can use only 256 addresses, so the peers are pairs of 10 and 32.
PREFIXES = "2001:db8:1::1:", "2001:db8:1::2:"


def sockets(rig: Rig) -> None:
    a, b = rig.a, rig.b
    rates: dict[int, list[float]] = {count: [] for count in (10, 100, 1000, 10000)}
    crowd = "ulimit -n 20000; exec crowd"
    for _ in range(rig.rounds):
        for count, samples in rates.items():
            with running(b, f"{crowd} serve 18 {b.ip} {count}", "ready"):
                samples.append(float(a.run(f"{crowd} spread 18 {a.ip} {count} {b.ip}", 300).stdout))
    table("64 B calls, 8 in flight, over all the sockets in turn",
          ["Sockets on each node", "Calls a second"],
          [[count, summary(samples)] for count, samples in rates.items()])


def peers(rig: Rig) -> None:
    a, b = rig.a, rig.b
    for node, prefix in zip((a, b), PREFIXES):
        node.run("ip -batch -", input="".join(f"address add {prefix}{n:x}/64 dev eth0\n"
                                              for n in range(1, 33)))
    rows = []
    for name, count in ("rdg", 32), ("rdg", 320), ("rds", 32):
        rig.reload()
        time.sleep(2)
        before = memory_used(a)
        for n in range(1, count // 32 + 1):
            a.run(f"crowd touch {FAMILIES[name]} {PREFIXES[0]}{n:x} 32 {PREFIXES[1]}", 60)
        time.sleep(3)
        assert len(a.rc_qps()) == count
        rows.append([name, count, figure_text((memory_used(a) - before) / count / 1024)])
    rig.reload()
    table("Memory for each quiet peer, soft-RoCE's queues included",
          ["Transport", "Peers", "KiB"], rows)
