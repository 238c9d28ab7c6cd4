# SPDX-License-Identifier: GPL-2.0
"""Runs tests on one cluster, booting as seldom as it can."""

import contextlib
import dataclasses
import random
import time
import traceback

from lib import LACKS, Skip, context, note
from vm import Cluster, GuestError, parallel

from . import probes


class Runner:
    def __init__(self, name, report):
        self.name = name
        self.report = report
        self.cluster = None
        self._boot = None

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        if kind is None:
            self._retire()
        self._discard()

    def run(self, job):
        test, machine = job.test, job.boot.machine
        if test.nodes and job.boot != self._boot:
            self._retire()
        self.report.prefix = f"{job.platform}: "
        context.out, context.debug, context.slow = machine.out, machine.debug, machine.slow
        context.iwarp, context.tcp = job.driver == "siw", job.driver == "tcp"
        context.imitated = bool(job.nic)
        context.atomics = not context.iwarp and LACKS.get(job.nic) != "atomics"
        context.page = machine.page
        context.rng = random.Random(f"{context.seed} {test.name}")
        if test.nodes and not self.cluster:
            self.cluster, self._boot = Cluster(machine, self.name), job.boot
            for node in self.cluster.nodes if machine.kernel == "coverage" else ():
                node.before_stop = probes.save_coverage
        nodes = self.cluster.nodes[:test.nodes] if test.nodes else []

        with self._failure_of(test.name, nodes):
            if nodes:
                self._prepare(nodes, dataclasses.replace(test.needs.setup, driver=job.driver,
                                                         nic=job.nic))
            try:
                test.body(self.report, *nodes)
            except Skip as reason:
                parallel(self._finish, nodes)
                self.report.skip(test.name, str(reason))
                return
            parallel(self._finish, nodes)
            if not test.has_cases:
                self.report.result(test.name, True)
            if test.needs.reboot:
                self._retire()

    def _prepare(self, nodes, setup):
        down = [node.name for node in nodes if not node.up]
        started = time.monotonic()
        self.cluster.start(len(nodes), setup)
        if down:
            note(f"{self.name} booted {', '.join(down)} in {time.monotonic() - started:.1f} s")
            self.report.start_clock()

    def _finish(self, node):
        if node.up:
            node.clean()
        node.check()
        for line in node.console.excused():
            note(f"accepted a known warning on {node}: {line}")

    def _retire(self):
        """Stops the nodes, after a leak scan: too slow to follow every test."""
        nodes = [node for node in self.cluster.nodes if node.up] if self.cluster else []
        if nodes and self.cluster.machine.leaks:
            with self._failure_of("kmemleak", nodes):
                leaks = sum(parallel(probes.leaks, nodes), [])
                assert not leaks, f"{len(leaks)} leaks\n{''.join(leaks[:5])}"
                parallel(lambda node: node.check(), nodes)
                self.report.result("kmemleak", True)
        for node in nodes:
            if node.alive:
                node.before_stop(node)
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
