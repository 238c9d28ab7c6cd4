# SPDX-License-Identifier: GPL-2.0
"""Which tests run where, by their marks, and which cluster takes which."""

import os
from dataclasses import dataclass

from lib import LACKS, OVER_TCP
from vm import KERNELS, NICS, Machine

from .suites import Test

# "siw" is the debug kernel with soft-iWARP in place of soft-RoCE. A NIC's name is the
# kernel "nic" with that imitation.
PLATFORMS = (*KERNELS, "siw", *OVER_TCP, *NICS)
SCOPES = {
    "quick": "each test on its usual kernels, but for the long ones",
    "short": "each test wherever it can run, but for the long ones",
    "all": "each test wherever it can run",
    "soak": "the soak tests, which no other scope has",
}


@dataclass(frozen=True)
class Boot:
    """What tests must agree on to share their nodes."""

    machine: Machine
    # Soft-iWARP's use of socket locks must not stay in lockdep's memory for other tests.
    iwarp: bool


@dataclass(frozen=True)
class Job:
    test: Test
    platform: str
    boot: Boot
    driver: str

    @property
    def nic(self):
        return self.platform if self.platform in NICS else self.test.needs.setup.nic


def can_run(test: Test, platform: str) -> bool:
    needs = test.needs
    if platform == "coverage":
        # That kernel has what the debug kernel has but the checkers, at a stock kernel's speed.
        return can_run(test, "6.12") or can_run(test, "debug")
    if platform == "siw":
        # A lone node sends nothing through its device.
        return can_run(test, "debug") and test.nodes > 1 and not needs.roce_only and \
            needs.setup.driver == "rxe" and not needs.setup.nic
    if platform in OVER_TCP:
        return can_run(test, OVER_TCP[platform]) and test.nodes and not needs.rdma_only and \
            needs.only != "releases" and needs.setup.driver == "rxe" and \
            not needs.setup.nic and not needs.setup.tcp
    if platform in NICS:
        # Tests for the stock kernels alone count on soft-RoCE, and those of releases on no NIC.
        like = "siw" if NICS[platform] == "siw" else "newest"
        return can_run(test, like) and can_run(test, "6.12") and test.nodes > 1 and \
            needs.setup.driver != "tcp" and needs.uses != LACKS.get(platform)
    return platform in needs.kernels


def is_wanted(test: Test, platform: str, scope: str) -> bool:
    needs = test.needs
    if not can_run(test, platform):
        return False
    if test.named:
        return True
    if needs.soak != (scope == "soak") or (needs.long and scope != "all"):
        return False
    return scope != "quick" or platform in needs.usual_kernels


def make_job(out, test: Test, platform: str) -> Job:
    kernel, driver = platform, test.needs.setup.driver
    if platform == "siw":
        kernel, driver = "debug", "siw"
    elif platform in OVER_TCP:
        kernel, driver = OVER_TCP[platform], "tcp"
    elif platform in NICS:
        kernel, driver = "nic", NICS[platform]
    leaks = kernel == "debug" and (test.nodes == 1 or test.needs.leaks or
                                   os.environ.get("LEAKS") == "all")
    machine = Machine(out, kernel, test.needs.cpus, leaks)
    return Job(test, platform, Boot(machine, driver == "siw"), driver)


class Queue:
    """Hands jobs out so that few nodes are booted, and the long jobs do not come last."""

    def __init__(self, jobs: list[Job]) -> None:
        self.jobs = jobs
        # Tests with many nodes take longest, and short ones that end a boot go last.
        self._waiting = sorted(range(len(jobs)), key=lambda index: (
            not jobs[index].test.needs.long, jobs[index].test.needs.reboot,
            -jobs[index].test.nodes))
        self._clusters = {}  # by worker: its Boot, and how many nodes it has up

    def take(self, worker) -> int | None:
        """Returns the index of the worker's next job."""
        def boots(index, cluster):
            job = self.jobs[index]
            return max(job.test.nodes - (cluster[1] if cluster[0] == job.boot else 0), 0)

        def cost(index):
            served = any(not boots(index, other) for other in self._clusters.values())
            # Rather than boot what another cluster has already, boot what none has.
            return (0, 0) if not boots(index, ours) else (2, boots(index, ours)) if served \
                else (1, 0)

        ours = self._clusters.pop(worker, (None, 0))
        if not self._waiting:
            return None
        index = min(self._waiting, key=cost)
        self._waiting.remove(index)
        job = self.jobs[index]
        up = max(job.test.nodes, ours[1] if ours[0] == job.boot else 0)
        if not job.test.needs.reboot:
            self._clusters[worker] = job.boot, up
        return index
