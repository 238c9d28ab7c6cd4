# SPDX-License-Identifier: GPL-2.0
"""KTAP output."""

import time

from lib import note


class Report:
    """One flat list of results, with the plan at the end."""

    def __init__(self):
        self.passed = 0
        self.failures = []
        self.prefix = ""
        self.start_clock()
        print("KTAP version 1", flush=True)

    @property
    def count(self):
        return self.passed + len(self.failures)

    def start_clock(self):
        self._started = time.monotonic()

    def result(self, name, ok):
        name = self.prefix + name
        if ok:
            self.passed += 1
        else:
            self.failures.append(name)
        seconds = time.monotonic() - self._started
        print(f"{'ok' if ok else 'not ok'} {self.count} {name} # {seconds:.1f} s", flush=True)
        self.start_clock()

    def finish(self):
        """Returns the exit status."""
        print(f"1..{self.count}")
        for name in self.failures:
            note(f"failed: {name}")
        print(f"{self.passed} passed, {len(self.failures)} failed")
        return 1 if self.failures else 0
