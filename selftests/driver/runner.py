# SPDX-License-Identifier: GPL-2.0
"""Runs tests on one kernel, booting as seldom as it can."""

import contextlib
import dataclasses
import os
import random
import shutil
import time
import traceback

from lib import context, note
from vm import Cluster, GuestError, Machine, parallel

from . import probes


class Runner:
    def __init__(self, out, kernel, report):
        self.out = out
        self.kernel = kernel
        self.report = report
        self.cluster = None
        self.driver = os.environ.get("DRIVER")

    def run(self, tests):
        machine = Machine(self.out, self.kernel)
        context.kernel, context.debug, context.slow = self.kernel, machine.debug, machine.slow
        shutil.rmtree(machine.directory / "logs", ignore_errors=True)
        tests = [test for test in tests
                 if not (test.needs.stock_only if machine.debug else test.needs.debug_only)]
        if self.driver:
            tests = [test for test in tests if not test.needs.roce_only]
        # Tests that share a boot go together, and those that end one go last.
        tests.sort(key=lambda test: (not test.needs.kunit, not self._leaks(test),
                                     test.needs.cpus != Machine.cpus, test.needs.cpus,
                                     test.needs.reboot))
        try:
            for test in tests:
                self._run(test)
            self._retire()
        finally:
            self._discard()

    def _leaks(self, test):
        return self.kernel == "debug" and (test.nodes == 1 or test.needs.leaks or
                                           os.environ.get("LEAKS") == "all")

    def _run(self, test):
        machine = Machine(self.out, self.kernel, test.needs.cpus, test.needs.kunit,
                          self._leaks(test))
        if self.cluster and self.cluster.machine != machine:
            self._retire()
        self.cluster = self.cluster or Cluster(machine)
        context.rng = random.Random(f"{context.seed} {test.name}")
        nodes = self.cluster.nodes[:test.nodes]
        setup = dataclasses.replace(test.needs.setup, driver=self.driver or test.needs.setup.driver)
        context.iwarp = setup.driver == "siw"

        with self._failure_of(test.name, nodes):
            self._prepare(nodes, setup)
            test.body(self.report, *nodes)
            parallel(self._finish, nodes)
            if not test.has_cases:
                self.report.result(test.name, True)
            if test.needs.reboot:
                self._retire()

    def _prepare(self, nodes, setup):
        down = [node.name for node in nodes if not node.up]
        started = time.monotonic()
        if down:
            note(f"booting {', '.join(down)} on {self.kernel}")
        self.cluster.start(len(nodes), setup)
        if down:
            note(f"booted in {time.monotonic() - started:.1f} s")
            self.report.start_clock()

    def _finish(self, node):
        if node.up:
            node.clean()
            if self.kernel == "coverage":
                probes.save_coverage(node)
        node.check()

    def _retire(self):
        """Stops the nodes, after a leak scan: too slow to follow every test."""
        nodes = [node for node in self.cluster.nodes if node.up] if self.cluster else []
        if nodes and self.cluster.machine.leaks:
            with self._failure_of("kmemleak", nodes):
                leaks = sum(parallel(probes.leaks, nodes), [])
                assert not leaks, f"{len(leaks)} leaks\n{''.join(leaks[:5])}"
                parallel(lambda node: node.check(), nodes)
                self.report.result("kmemleak", True)
        self._discard()

    def _discard(self):
        if self.cluster:
            self.cluster.close()
            self.cluster = None

    @contextlib.contextmanager
    def _failure_of(self, name, nodes):
        """Reports an exception as a failed test, after which no node is trusted."""
        self.report.start_clock()
        for node in nodes:
            node.console.mark()
        try:
            yield
        except Exception as error:
            frames = [frame for frame in traceback.extract_tb(error.__traceback__)
                      if "/scenarios/" in frame.filename]
            note("".join(traceback.format_list(frames) + traceback.format_exception_only(error)))
            for description in parallel(self._describe, nodes):
                note(description)
            self.report.result(name, False)
            self._discard()

    @staticmethod
    def _describe(node):
        parts = []
        if node.alive:
            parts += [f"still running: {process}" for process in node.processes()[:8]]
            with contextlib.suppress(GuestError):
                parts.append(probes.stuck_tasks(node))
                counters = (f"{name}={value}" for name, value in node.counters().items() if value)
                parts.append("counters: " + " ".join(counters))
        return "\n".join([f"--- {node}: {node.console.path}", *parts, node.console.excerpt()])
