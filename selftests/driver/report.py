# SPDX-License-Identifier: GPL-2.0
"""KTAP output."""

import os
import time
from dataclasses import dataclass

from lib import note

SLOWEST = 10


@dataclass(frozen=True)
class Outcome:
    name: str
    ok: bool
    seconds: float
    skipped: str = ""  # the reason


class Recorder:
    """Times one cluster's tests, and passes their outcomes to `deliver`."""

    def __init__(self, deliver):
        self.failures = 0
        self.prefix = ""
        self._deliver = deliver
        self.start_clock()

    def start_clock(self):
        self._started = time.monotonic()

    def result(self, name, ok, skipped=""):
        self.failures += not ok
        self._deliver(Outcome(self.prefix + name, ok, time.monotonic() - self._started, skipped))
        self.start_clock()

    def skip(self, name, reason):
        """CI has all that any test needs, so there a skip is a failure."""
        if os.environ.get("CI"):
            note(f"CI may not skip a test: {reason}")
            self.result(name, False)
        else:
            self.result(name, True, reason)


class Report:
    """One flat list of results, with the plan at the end."""

    def __init__(self):
        self.outcomes = []
        self._started = time.monotonic()
        print("KTAP version 1", flush=True)

    def add(self, outcome):
        self.outcomes.append(outcome)
        remark = f"SKIP {outcome.skipped}" if outcome.skipped else f"{outcome.seconds:.1f} s"
        print(f"{'ok' if outcome.ok else 'not ok'} {len(self.outcomes)} {outcome.name} # {remark}",
              flush=True)

    def finish(self):
        """Returns the exit status."""
        failed = [outcome for outcome in self.outcomes if not outcome.ok]
        skipped = sum(bool(outcome.skipped) for outcome in self.outcomes)
        print(f"1..{len(self.outcomes)}")
        note(f"The run took {time.monotonic() - self._started:.0f} s. The slowest tests:")
        for outcome in sorted(self.outcomes, key=lambda outcome: -outcome.seconds)[:SLOWEST]:
            note(f"{outcome.seconds:6.1f} s  {outcome.name}")
        for outcome in failed:
            note(f"failed: {outcome.name}")
        print(f"{len(self.outcomes) - len(failed) - skipped} passed, {len(failed)} failed" +
              (f", {skipped} skipped" if skipped else ""))
        return 1 if failed else 0
