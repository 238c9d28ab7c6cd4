# SPDX-License-Identifier: GPL-2.0
"""Regions on demand, beside pinned ones."""

from collections import defaultdict

from .rig import Rig, running, summary, table

KINDS = {"pinned": "Pinned", "resident": "On demand, resident", "fresh": "On demand, untouched"}
SIZES = {"1 MiB": 1 << 20, "256 MiB": 1 << 28, "1 TiB": 1 << 40}
WORKS = {"1 MiB reads, MB/s": "read 1048576", "1 MiB writes, MB/s": "write 1048576",
         "4 KiB reads, MB/s": "read 4096"}


def regions(rig: Rig) -> None:
    samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(rig.rounds):
        for name, work in WORKS.items():
            for kind in KINDS:
                with running(rig.b, f"exec regions offer {rig.b.ip} {kind}", "ready"):
                    rate = rig.a.run(f"regions {work} {rig.b.ip} {rig.seconds}", 120).stdout
                samples[name][kind].append(float(rate))
        for name, size in SIZES.items():
            for kind in "pinned", "fresh":
                if kind == "fresh" or size <= 1 << 30:
                    time = rig.a.run(f"regions register {size} {kind}", 120).stdout
                    samples[f"Registering and freeing {name}, us"][kind].append(float(time))
    table("One operation at a time, each on the next part of a region", ["Work", *KINDS.values()],
          [[name, *(summary(row[kind]) if kind in row else "" for kind in KINDS)]
           for name, row in samples.items()])
