#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Runs the test suites and prints KTAP. `make test` builds what this needs, then calls it."""

import argparse
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

TOP = Path(__file__).resolve().parents[1]
# Last, so that a scenario's name cannot hide a standard module.
sys.path += [str(TOP / "tools"), str(TOP / "selftests/scenarios")]

from driver import plan, suites  # noqa: E402
from driver.pool import run_side_by_side  # noqa: E402
from driver.report import Outcome, Recorder, Report  # noqa: E402
from lib import context, note  # noqa: E402


def run_on_host(out, wanted, report):
    for suite in filter(wanted.__contains__, suites.programs()):
        failures = report.failures
        with subprocess.Popen(suites.harness_command(out, suite, wanted[suite]), shell=True,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                              text=True) as process:
            try:
                suites.report_cases(report, suite, process.stdout)
                assert process.wait() == 0 or report.failures > failures, "bad exit status"
            except AssertionError as error:
                note(error)
                report.result(suite, False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=TOP / "build", help="the build tree")
    parser.add_argument("--suite", default="", help="suite or suite.test, or a comma list")
    parser.add_argument("--scope", choices=plan.SCOPES, default="quick",
                        help="; ".join(map(": ".join, plan.SCOPES.items())))
    parser.add_argument("--jobs", type=int, default=min(len(os.sched_getaffinity(0)), 8),
                        help="clusters to run side by side; by default one a core, up to 8")
    parser.add_argument("platforms", nargs="+", choices=[*plan.PLATFORMS, "host"])
    args = parser.parse_args()
    out = args.out.resolve()
    if args.jobs < 1:
        parser.error("--jobs must be 1 or more")
    try:
        wanted = suites.select(args.suite)
        tests = suites.discover(out, wanted)
    except LookupError as error:
        parser.error(str(error))

    report = Report()
    context.seed = int(os.environ.get("SEED") or random.randrange(1 << 31))
    note(f"SEED={context.seed}")
    if "host" in args.platforms:
        run_on_host(out, wanted, Recorder(report.add))
    # Whoever names a suite wants all of it, on each kernel.
    scope = "short" if args.suite and args.scope == "quick" else args.scope
    jobs = [plan.make_job(out, test, platform) for platform in args.platforms for test in tests
            if plan.is_wanted(test, platform, scope)]
    for platform in {*args.platforms} - {"host", *(job.platform for job in jobs)}:
        note(f"none of these tests runs on {platform}")
    for directory in {job.boot.machine.directory for job in jobs}:
        shutil.rmtree(directory / "logs", ignore_errors=True)
    run_side_by_side(plan.Queue(jobs), args.jobs, report)
    if not report.outcomes:
        report.add(Outcome("no tests ran", False, 0))
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
