# SPDX-License-Identifier: GPL-2.0
"""Runs clusters side by side. Each has a process, as scenarios share the global `context`."""

import multiprocessing
import multiprocessing.connection
import os
import threading

from lib import context

from .report import Outcome, Recorder
from .runner import Runner


def _end_with_parent():
    """The guests in turn end with this process."""
    multiprocessing.parent_process().join()
    os._exit(1)


def _work(number, jobs, pipe):
    """Sends the parent notes, outcomes, and None to ask for the index of the next job."""
    def send(message):
        with sending:
            pipe.send(message)

    threading.Thread(target=_end_with_parent, daemon=True).start()
    sending = threading.Lock()
    context.write = send
    with Runner(f"cluster{number}", Recorder(send)) as runner:
        while (index := send(None) or pipe.recv()) is not None:
            runner.run(jobs[index])


def run_side_by_side(queue, clusters, report):
    """A test's notes are held back until its result, unless no other test can come between."""
    clusters = min(clusters, len(queue.jobs))
    workers, held, dismissed = {}, {}, set()
    for number in range(1, clusters + 1):
        ours, theirs = multiprocessing.Pipe()
        workers[ours] = multiprocessing.get_context("fork").Process(
            target=_work, args=(number, queue.jobs, theirs), daemon=True)
        held[ours] = []
        workers[ours].start()
        theirs.close()

    def release(pipe):
        while held[pipe]:
            context.write(held[pipe].pop(0))

    def serve(pipe):
        message = pipe.recv()
        if message is None:
            index = queue.take(pipe)
            pipe.send(index)
            if index is None:
                dismissed.add(pipe)
        elif isinstance(message, Outcome):
            release(pipe)
            report.add(message)
        else:
            held[pipe].append(message)
            if clusters == 1:
                release(pipe)

    while workers:
        for pipe in multiprocessing.connection.wait(workers):
            try:
                serve(pipe)
            except (EOFError, ConnectionError):
                release(pipe)
                worker = workers.pop(pipe)
                worker.join()
                if worker.exitcode or pipe not in dismissed:
                    report.add(Outcome(f"a cluster's process ended with status {worker.exitcode}",
                                       False, 0))
