# SPDX-License-Identifier: GPL-2.0
"""Checked all-to-all traffic, which lasts for a `with` block.

    with Traffic(a, b) as traffic:
        a.run(f"rdg peer reset {b.ip}")
        traffic.flows()

On leaving the block each datagram must have been delivered once, in order and
intact; or, only with lossy=True, have been reported.
"""

import errno
import signal
from collections import Counter, defaultdict

from lib import context, parallel, wait_until
from sockets import NOT_DELIVERED

# More datagrams than a default send buffer holds for one destination.
BUFFER = 640


class Stream:
    """What one life of one socket sent to one address."""

    def __init__(self):
        self.sent = 0
        self.received = defaultdict(list)  # ranges, by the receiver's life
        self.failed = {}  # fate and error, by number


class Traffic:
    """`count` datagrams go between each pair of sockets, or as many as time allows.

    Each process rests for `pause_ms` after 16 datagrams. Every other one has a
    delivery timeout, if `timeout_ms` is set. With `ops`, which needs `lossy`,
    verified reads, writes and atomics go with some datagrams.
    """

    def __init__(self, *nodes, processes=2, largest=65536, count=-1, pause_ms=80, timeout_ms=0,
                 lossy=False, ops=False, hosts=None, port=5000):
        if context.debug:
            # That kernel moves some hundred packets a second, and when busy runs no command.
            processes, largest = min(processes, 4 // len(nodes)), min(largest, 140000)
            pause_ms = 3000 if pause_ms else 500
        self.nodes = nodes
        self.totals = Counter()
        self._processes = processes
        self._lossy = lossy
        self._command = (f"{port} {context.rng.randrange(1 << 31)} {{life}} {processes} {largest} "
                         f"{count} {pause_ms} {timeout_ms} {lossy:d} {ops:d} "
                         + " ".join(hosts or [node.ip for node in nodes]))
        self._lives = [0] * len(nodes)
        self._checkers = [None] * len(nodes)
        self._text = [b""] * len(nodes)
        self._streams = defaultdict(Stream)  # by sender, its life, and receiver
        self._arrivals = Counter()  # by sending and receiving node
        self._settled = set()

    def __enter__(self):
        parallel(self._start, self.nodes)
        self._tell("start")
        return self

    def __exit__(self, kind, *_):
        if kind is None:
            self._tell("stop")
            self.settle()
            self._tell("quit")
            for checker in self._checkers:
                checker.wait()
            self._collect()
            for key, stream in self._streams.items():
                self._account(*key, stream)
            self.totals = +self.totals
            assert self.totals["delivered"], "nothing was delivered"
            assert self._lossy or not self.totals["reported"], f"failures: {self.totals}"

    @property
    def arrived(self):
        """How many datagrams have crossed between nodes so far."""
        self._collect()
        return sum(n for (source, target), n in self._arrivals.items() if source != target)

    @property
    def pairs(self):
        """How many pairs of sockets a datagram has crossed between."""
        self._collect()
        return sum(bool(stream.received) for stream in self._streams.values())

    def flows(self, timeout=30):
        """Waits until new datagrams have arrived from every node at every other."""
        indexes = range(len(self.nodes))
        self._collect()
        before = self._arrivals.copy()
        wait_until(lambda: self._collect() or all(
            self._arrivals[x, y] > before[x, y] for x in indexes for y in indexes),
            "datagrams flow between all nodes", timeout)

    def settled(self):
        """Whether every process has stopped sending, and has nothing outstanding."""
        self._collect()
        return len(self._settled) == len(self.nodes) * self._processes

    def settle(self, timeout=120):
        wait_until(self.settled, "all datagrams are settled", timeout)

    def kill(self, node):
        """Ends a node's processes, as its crash or its module's removal will."""
        checker = self._checkers[self.nodes.index(node)]
        if node.up:
            checker.signal(signal.SIGKILL)
            checker.wait(check=False)

    def stop(self, node):
        """Has a node's processes stop sending, and waits until all they sent is settled."""
        index = self.nodes.index(node)
        self._checkers[index].write("stop\n")
        wait_until(lambda: self._collect() or self._ranks(index) <= self._settled,
                   f"what {node} sent is settled", 60)

    def quit(self, node):
        """Has a stopped node's processes read what is there, and exit."""
        checker = self._checkers[self.nodes.index(node)]
        checker.write("quit\n")
        checker.wait()

    def read_on(self, node):
        """How many datagrams the node's processes have read in their present life."""
        self._collect()
        index = self.nodes.index(node)
        return sum(len(numbers) for (_, _, rank), stream in self._streams.items()
                   if rank in self._ranks(index)
                   for numbers in stream.received.get(self._lives[index], ()))

    def _ranks(self, index):
        return set(range(index * self._processes, (index + 1) * self._processes))

    def revive(self, node):
        index = self.nodes.index(node)
        self._read(index)
        self._settled -= self._ranks(index)
        self._text[index] = b""
        self._lives[index] += 1
        self._start(node)
        self._checkers[index].write("start\n")

    def _start(self, node):
        index = self.nodes.index(node)
        self._checkers[index] = node.start(
            f"exec nice checker {index} " + self._command.format(life=self._lives[index]))
        self._checkers[index].expect("^ready")

    def _tell(self, command):
        for checker in self._checkers:
            checker.write(command + "\n")

    def _collect(self):
        for index in range(len(self.nodes)):
            self._read(index)

    def _read(self, index):
        checker, life = self._checkers[index], self._lives[index]
        assert not checker.errors, f"{self.nodes[index]}: {checker.stderr}"
        *lines, self._text[index] = (self._text[index] + checker.read()).split(b"\n")
        for kind, *fields in map(bytes.split, lines):
            rank, *fields = map(int, fields)
            if kind == b"D":
                self._settled.add(rank)
            elif kind == b"O":
                self.totals.update(dict(zip(("reads", "writes", "atomics"), fields)))
            elif kind == b"S":
                self._streams[rank, life, fields[0]].sent = fields[1]
            elif kind == b"F":
                to, number, *outcome = fields
                failed = self._streams[rank, life, to].failed
                assert number not in failed, f"{rank} to {to}: {number} was reported twice"
                failed[number] = outcome
            else:
                source, source_life, first, end = fields
                self._streams[source, source_life, rank].received[life].append(range(first, end))
                self._arrivals[source // self._processes, index] += end - first

    def _account(self, sender, life, receiver, stream):
        name = f"socket {sender} (life {life}) to {receiver}"
        sender_died = life < self._lives[sender // self._processes]
        last_life = self._lives[receiver // self._processes]

        def gap(numbers, excused):
            missing = [number for number in numbers if number not in stream.failed]
            # A sender that dies takes along the reports on what its buffer held.
            assert excused or not missing or (sender_died and missing[0] > stream.sent - BUFFER), \
                f"{name}: lost {missing[:10]}"
            self.totals["lost with a killed process"] += len(missing)

        end, reader = 0, 0
        for receiver_life, ranges in sorted(stream.received.items()):
            for numbers in ranges:
                assert numbers.start >= end, f"{name}: {numbers.start} came again, or late"
                # A receiver that dies takes its unread datagrams along.
                gap(range(end, numbers.start), receiver_life > reader)
                end, reader = numbers.stop, receiver_life
                self.totals["delivered"] += len(numbers)
        assert sender_died or end <= stream.sent, f"{name}: more arrived than was sent"
        gap(range(end, stream.sent), reader < last_life)

        arrivals = {number: receiver_life for receiver_life, ranges in stream.received.items()
                    for numbers in ranges for number in numbers} if stream.failed else {}
        for number, (fate, error) in stream.failed.items():
            self.totals["reported"] += 1
            self.totals[errno.errorcode[error]] += 1
            assert error != errno.EREMOTEIO or last_life, f"{name}: a good cookie was denied"
            if number in arrivals:
                assert fate != NOT_DELIVERED, f"{name}: {number} arrived, against its report"
                assert error != errno.ECONNRESET or arrivals[number] < last_life, \
                    f"{name}: {number} was replayed to a restarted node"
