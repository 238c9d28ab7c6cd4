#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Runs the test suites and prints KTAP. `make test` builds what this needs, then calls it."""

import argparse
import os
import random
import subprocess
import sys
from pathlib import Path

TOP = Path(__file__).resolve().parents[1]
# Last, so that a scenario's name cannot hide a standard module.
sys.path += [str(TOP / "tools"), str(TOP / "selftests/scenarios")]

from driver import suites  # noqa: E402
from driver.report import Report  # noqa: E402
from driver.runner import Runner  # noqa: E402
from lib import context, note  # noqa: E402
from vm import KERNELS  # noqa: E402


def run_on_host(out, wanted, report):
    for suite in filter(wanted.__contains__, suites.programs()):
        failures = len(report.failures)
        with subprocess.Popen(suites.harness_command(out, suite, wanted[suite]), shell=True,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                              text=True) as process:
            try:
                suites.report_cases(report, suite, process.stdout)
                assert process.wait() == 0 or len(report.failures) > failures, "bad exit status"
            except AssertionError as error:
                note(error)
                report.result(suite, False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=TOP / "build", help="the build tree")
    parser.add_argument("--suite", default="", help="suite or suite.test, or a comma list")
    parser.add_argument("kernels", nargs="+", choices=[*KERNELS, "host"])
    args = parser.parse_args()
    out = args.out.resolve()
    try:
        wanted = suites.select(args.suite)
        tests = suites.discover(out, wanted)
    except LookupError as error:
        parser.error(str(error))

    report = Report()
    context.seed = int(os.environ.get("SEED") or random.randrange(1 << 31))
    note(f"SEED={context.seed}")
    for kernel in args.kernels:
        report.prefix = f"{kernel}: "
        before = report.count
        if kernel == "host":
            run_on_host(out, wanted, report)
        else:
            Runner(out, kernel, report).run(tests)
        if report.count == before:
            report.result("no tests ran", False)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
