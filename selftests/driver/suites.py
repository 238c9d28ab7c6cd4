# SPDX-License-Identifier: GPL-2.0
"""Finds the tests: kselftest programs, scenarios and KUnit suites."""

import importlib
import inspect
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from lib import Needs, context, note
from vm import Setup

SELFTESTS = Path(__file__).resolve().parents[1]
RESULT = re.compile(r"(ok|not ok) \d+ (?:- )?(.*?)(?: # (\w+).*)?$")


@dataclass
class Test:
    """What runs between two resets of the nodes."""

    name: str
    nodes: int
    needs: Needs
    body: Callable  # takes the report and the nodes
    has_cases: bool = False  # the body reports results of its own


def report_cases(report, suite, lines, indent=""):
    """Reports the KTAP results found at one depth, each failure after its output."""
    planned, seen, output = None, 0, []
    for line in lines:
        if plan := re.match(indent + r"1\.\.(\d+)", line):
            planned = int(plan[1])
        elif line.startswith(indent) and (result := RESULT.match(line, len(indent))):
            ok = result[1] == "ok" and result[3] != "SKIP"
            if not ok:
                note("".join(output) + line)
            report.result(f"{suite}.{result[2].removeprefix('global.')}", ok)
            seen += 1
            output.clear()
        else:
            output.append(line)
    assert seen and seen == planned, f"{seen} of {planned} cases ran\n{''.join(output)}"


def harness_command(out, suite, cases):
    # The harness calls a test without a fixture "global.name".
    names = [case if "." in case else f"global.{case}" for case in cases]
    return f"SEED={context.seed} " + shlex.join([str(out / "selftests" / suite),
                                                 *(f"-r{name}" for name in names)])


def harness_test(out, suite, cases):
    def body(report, node):
        process = node.start(harness_command(out, suite, cases) + " 2>&1")
        process.close_stdin()
        failures = len(report.failures)
        report_cases(report, suite, iter(lambda: process.readline(300), ""))
        process.wait(check=len(report.failures) == failures)

    return Test(suite, 1, Needs(), body, has_cases=True)


def kunit_test():
    def body(report, node):
        node.load(timeout=120)
        suites = node.run("ls /sys/kernel/debug/kunit").stdout.split()
        assert suites, "the module has no KUnit suites"
        for suite in suites:
            results = node.read(f"/sys/kernel/debug/kunit/{suite}/results")
            report_cases(report, f"kunit.{suite}", results.splitlines(True), indent="    ")
            assert re.search(r"^ok ", results, re.M) or re.search(r"^ +not ok ", results, re.M), \
                f"{suite} failed outside its cases"

    return Test("kunit", 1, Needs(Setup(load=False), debug_only=True, kunit=True), body,
                has_cases=True)


def scenario_tests(suite, cases):
    """A scenario is a function test_*, with one parameter for each node."""
    tests = []
    for name, function in vars(importlib.import_module(f"scenarios.{suite}")).items():
        if not name.startswith("test_") or not inspect.isfunction(function):
            continue
        name = name.removeprefix("test_")
        needs = getattr(function, "needs", Needs())
        if name in cases or f"test_{name}" in cases or not (cases or needs.on_request):
            tests.append(Test(f"{suite}.{name}", len(inspect.signature(function).parameters),
                              needs, lambda report, *nodes, run=function: run(*nodes)))
    if len(tests) < len(cases):
        raise LookupError(f"{suite} lacks one of: {', '.join(cases)}")
    return tests


def select(selection):
    """Turns "a,b.x" into {"a": [], "b": ["x"]}, and "" into every suite."""
    known = ["kunit", *programs(), *scenarios()]
    if len(set(known)) < len(known):
        raise LookupError(f"two suites share a name: {', '.join(known)}")
    wanted = {}
    for item in selection.split(",") if selection else known:
        suite, _, case = item.partition(".")
        if suite not in known:
            raise LookupError(f"no suite {suite}; there are: {', '.join(known)}")
        wanted.setdefault(suite, []).extend([case] if case else [])
    return wanted


def programs():
    return sorted(path.stem for path in SELFTESTS.glob("socket/*.c"))


def scenarios():
    return sorted(path.stem for path in SELFTESTS.glob("scenarios/*.py")
                  if re.search(r"^def test_", path.read_text(), re.M))


def discover(out, wanted):
    tests = []
    for suite, cases in wanted.items():
        if suite == "kunit":
            tests.append(kunit_test())
        elif suite in programs():
            tests.append(harness_test(out, suite, cases))
        else:
            tests += scenario_tests(suite, cases)
    return tests
