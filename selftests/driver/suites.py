# SPDX-License-Identifier: GPL-2.0
"""Finds the tests: kselftest programs, scenarios and KUnit suites."""

import importlib
import inspect
import os
import re
import shlex
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from lib import Needs, context, note
from vm import Setup

SELFTESTS = Path(__file__).resolve().parents[1]
KUNIT = "/sys/kernel/debug/kunit"
SOAK_ROUNDS = 200
RESULT = re.compile(r"(ok|not ok) \d+ (?:- )?(.*?)(?: # (\w+).*)?$")


@dataclass
class Test:
    """What runs between two resets of the nodes."""

    name: str
    nodes: int
    needs: Needs
    body: Callable  # takes the report and the nodes
    has_cases: bool = False  # the body reports results of its own
    named: bool = False  # SUITE gave its full name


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
        failures = report.failures
        report_cases(report, suite, iter(lambda: process.readline(300), ""))
        process.wait(check=report.failures == failures)

    # These suites take seconds, and meet most of the differences between kernels.
    mark = re.search(r"Also on: (\w+)\.", (SELFTESTS / f"socket/{suite}.c").read_text())
    needs = Needs(also=f"6.1 newest {mark[1] if mark else ''}")
    if suite.startswith("fabric_"):
        needs = Needs(only="stock")
    return Test(suite, 1, needs, body, has_cases=True)


def run_kunit(node, params):
    """The suites run as the module loads. Returns the output of each."""
    # Cases choose the allocation that is to fail. These let it be any, and keep that quiet.
    for kind in "failslab", "fail_page_alloc":
        for name in "ignore-gfp-wait", "verbose":
            node.write(f"/sys/kernel/debug/{kind}/{name}", 0)
    node.load(params, 120, node.machine.directory / "kunit/rdg.ko")
    suites = node.run(f"ls {KUNIT}").stdout.split()
    assert suites, "the module has no KUnit suites"
    return {suite: node.read(f"{KUNIT}/{suite}/results") for suite in suites}


def kunit_cases(report, node):
    for suite, results in run_kunit(node, f"fuzz_seed={context.seed}").items():
        report_cases(report, f"kunit.{suite}", results.splitlines(True), indent="    ")
        assert re.search(r"^ok ", results, re.M) or re.search(r"^ +not ok ", results, re.M), \
            f"{suite} failed outside its cases"


def kunit_soak(report, node):
    """Each load runs further rounds of the fuzzer, with the seeds that come next."""
    deadline = time.monotonic() + int(os.environ.get("FUZZ_SECONDS", 600))
    seed, tally = context.seed, Counter()
    while time.monotonic() < deadline:
        results = run_kunit(node, f"fuzz_seed={seed} fuzz_rounds={SOAK_ROUNDS}")["rdg_fuzz"]
        assert re.search(r"^ok ", results, re.M), re.sub(r"(?m)^ *ok .*\n", "", results)
        tally.update({what: int(n) for n, what in re.findall(r"tally: (\d+) (.*)", results)})
        seed += SOAK_ROUNDS
        node.unload()
        node.check()
    note(f"{seed - context.seed} rounds: {dict(tally)}")


def kunit_tests(cases):
    if {*cases} - {"soak"}:
        raise LookupError("KUnit's cases run together, as SUITE=kunit")
    needs = Needs(Setup(load=False), only="debug", rdma_only=True)
    if cases:
        return [Test("kunit.soak", 1, needs, kunit_soak, named=True)]
    return [Test("kunit", 1, needs, kunit_cases, has_cases=True),
            Test("kunit.soak", 1, replace(needs, soak=True), kunit_soak)]


def scenario_tests(suite, cases):
    """A scenario is a function test_*, with one parameter for each node."""
    tests = []
    for name, function in vars(importlib.import_module(f"scenarios.{suite}")).items():
        if not name.startswith("test_") or not inspect.isfunction(function):
            continue
        name = name.removeprefix("test_")
        needs = getattr(function, "needs", Needs())
        named = name in cases or f"test_{name}" in cases
        if named or not cases:
            tests.append(Test(f"{suite}.{name}", len(inspect.signature(function).parameters),
                              needs, lambda report, *nodes, run=function: run(*nodes),
                              named=named))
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
            tests += kunit_tests(cases)
        elif suite in programs():
            tests.append(harness_test(out, suite, cases))
        else:
            tests += scenario_tests(suite, cases)
    return tests
