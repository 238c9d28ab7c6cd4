# SPDX-License-Identifier: GPL-2.0
"""What librdg costs: its messenger beside bare sockets, and the block store beside plain NBD."""

import json
import statistics
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack

from .rig import Rig, figure_text, running, summary, table

BULK = 16 << 20
# The limit that most users have. Bare reads need more, and have it as root.
USER = "prlimit --memlock=8388608 setpriv --reuid 1000 --regid 1000 --clear-groups"
DISK_MIB = 64
FIO_WORKS = {
    "4 KiB random writes, one at a time, 1/s": ("randwrite", "4k", 1),
    "4 KiB random reads, one at a time, 1/s": ("randread", "4k", 1),
    "4 KiB random writes, 16 at a time, 1/s": ("randwrite", "4k", 16),
    "4 KiB random reads, 16 at a time, 1/s": ("randread", "4k", 16),
    "1 MiB writes, 4 at a time, MiB/s": ("write", "1m", 4),
    "1 MiB reads, 4 at a time, MiB/s": ("read", "1m", 4),
}


def messenger(rig: Rig) -> None:
    def ours(depth: int, request: int, reply: int) -> float:
        return float(rig.a.run(f"{USER} calls call {rig.b.ip} {rig.seconds} {depth} {request} "
                               f"{reply}", 120).stdout)

    def bare_calls(depth: int) -> float:
        return float(rig.perf(f"calls -n 1 -q {depth}")["per_second"])

    def bare_reads() -> float:
        return float(rig.perf(f"read -s {BULK}")["bytes_per_second"]) / 1e6

    works: dict[str, tuple[Callable[[], float], Callable[[], float]]] = {
        "Small calls, one at a time, 1/s": (lambda: ours(1, 256, 64), lambda: bare_calls(1)),
        "Small calls, 8 at a time, 1/s": (lambda: ours(8, 256, 64), lambda: bare_calls(8)),
        "Small calls, 64 at a time, 1/s": (lambda: ours(64, 256, 64), lambda: bare_calls(64)),
        "16 MiB requests, MB/s": (lambda: ours(1, BULK, 8) * BULK / 1e6, bare_reads),
        "16 MiB replies, MB/s": (lambda: ours(1, 8, BULK) * BULK / 1e6, bare_reads),
    }
    samples: dict[str, list[list[float]]] = defaultdict(list)
    with running(rig.b, "exec rdg perf server", "Listening"), \
            running(rig.b, f"exec {USER} calls serve {rig.b.ip}", "ready"):
        for _ in range(rig.rounds):
            for name, pair in works.items():
                samples[name].append([measure() for measure in pair])
    table("The messenger; the goal is 90%", ["Work", "Messenger", "Bare sockets", "Share"],
          [[name, *map(summary, zip(*pairs)), f"{statistics.median(a / b for a, b in pairs):.0%}"]
           for name, pairs in samples.items()])

    deaths = []
    for _ in range(rig.rounds):
        rig.b.start(f"exec calls serve {rig.b.ip}").expect("ready")
        deaths.append(ours(1, 8, 1))
    print(f"A call that kills its server fails after {summary(deaths)} ms, "
          f"and at worst {figure_text(max(deaths))}; the goal is 1000\n")


def fio(rig: Rig, uri: str) -> list[float]:
    """One run does every work in turn, as fio takes long to start."""
    jobs = " ".join(f"--name={rw} --stonewall --rw={rw} --bs={size} --iodepth={depth}"
                    for rw, size, depth in FIO_WORKS.values())
    rig.a.run(f"fio --ioengine=nbd --uri='{uri}' --time_based --runtime={rig.seconds:.0f} "
              f"--output-format=json --output=/tmp/fio.json {jobs}", 300)
    return [job["read"]["iops"] + job["write"]["iops"]
            for job in json.loads(rig.a.read("/tmp/fio.json"))["jobs"]]


def store(rig: Rig) -> None:
    a, b = rig.a, rig.b
    samples: dict[str, list[list[float]]] = defaultdict(list)
    b.run(f"for n in 0 1 2 3; do head -c {DISK_MIB}M /dev/zero >/tmp/disk$n; done")
    with ExitStack() as stack:
        # Each nbdkit says that it is ready by writing its process id.
        nbdkit = "exec 2>&1 nbdkit -f -P /dev/stderr"
        stack.enter_context(running(b, f"{nbdkit} -p 10809 file /tmp/disk0", r"^\d+"))
        for n in 1, 2, 3:
            stack.enter_context(running(b, f"exec store-server /tmp/disk{n} {b.ip}:{6200 + n}",
                                        "ready"))
        for name, disks in ("two", (1, 2)), ("one", (3,)):
            servers = " ".join(f"server={b.ip}:{6200 + n}" for n in disks)
            stack.enter_context(running(
                a, f"{nbdkit} -U /tmp/{name} $RDG_OUT/lib/nbdkit-rdgstore-plugin.so {servers}",
                r"^\d+"))
        stack.enter_context(running(a, f"{nbdkit} -U /tmp/relay nbd hostname={b.ip}", r"^\d+"))
        uris = {"Store, two copies": "nbd+unix:///?socket=/tmp/two",
                "Store, one copy": "nbd+unix:///?socket=/tmp/one",
                "nbdkit over TCP, through a local nbdkit": "nbd+unix:///?socket=/tmp/relay",
                "nbdkit over TCP": f"nbd://{b.ip}"}
        for _ in range(rig.rounds):
            for name, uri in uris.items():
                samples[name].append(fio(rig, uri))
    rig.on_both("rm -f /tmp/disk* /tmp/{one,two,relay}")
    first, *_, last = samples.values()
    table("The block store, measured by fio", ["Work", *samples, "Two copies against TCP"],
          [[name, *(summary([run[n] for run in runs]) for runs in samples.values()),
            figure_text(statistics.median(x[n] / y[n] for x, y in zip(first, last)))]
           for n, name in enumerate(FIO_WORKS)])
