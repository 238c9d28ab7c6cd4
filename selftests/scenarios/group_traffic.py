# SPDX-License-Identifier: GPL-2.0
"""Checked traffic to one group, which lasts for a `with` block.

Members check bytes, order and gaps as they read. On leaving the block, each
datagram that was sent during an admission must have reached that member, or
have been reported; unless the member left or was killed before it read that far.
"""

import signal
from collections import Counter, defaultdict

from lib import context, parallel, wait_until
from sockets import ADMITTED, DROPPED, LEFT

GROUP, PORT = "239.1.2.3", 6000


class GroupTraffic:
    def __init__(self, senders, members, largest=1 << 20, pause_ms=600):
        if context.debug:
            largest, pause_ms = min(largest, 140000), 1500
        self.senders, self.members = senders, members
        self.totals = Counter()
        self._common = f"{GROUP} {PORT} {context.rng.randrange(1 << 31)}"
        self._pace = f"{largest} {pause_ms}"
        self._processes, self._text = {}, {}  # by role and node
        self._events = defaultdict(list)  # by sender's id and member's address
        self._received = defaultdict(list)  # likewise
        # Likewise: the events that a kill or a leave precedes, and how far the member had read.
        self._unread = defaultdict(dict)
        self._failed, self._sent = defaultdict(set), {}

    def __enter__(self):
        parallel(self.revive, self.members)
        parallel(lambda node: self._start("send", node, f"{self.senders.index(node)} {self._pace}"),
                 self.senders)
        return self

    def __exit__(self, kind, *_):
        if kind is not None:
            return
        for role, nodes in ("send", self.senders), ("join", self.members):
            for node in nodes:
                self._processes[role, node].write("quit\n")
            for node in nodes:
                self._processes[role, node].wait(120)
        self._collect()
        for sender in range(len(self.senders)):
            self.totals["sent"] += self._sent[sender]
            self.totals["reported"] += len(self._failed[sender])
            for member in self.members:
                self._account(sender, member.ip)
        assert self.totals["owed and delivered"], "nothing was owed"

    def flows(self, timeout=60):
        """Waits until each member is admitted by each sender, and gets new datagrams."""
        def arrived(key):
            events = self._events[key]
            return len(self._received[key]) > before[key] and events and events[-1][0] == ADMITTED \
                and self._received[key][-1].stop > events[-1][1] \
                and len(events) not in self._unread[key]

        self._collect()
        keys = [(n, member.ip) for n in range(len(self.senders)) for member in self.members]
        before = {key: len(self._received[key]) for key in keys}
        wait_until(lambda: self._collect() or all(map(arrived, keys)),
                   "datagrams flow to all members", timeout)

    def rejoin(self, node):
        self._excuse(node)
        self._processes["join", node].write("rejoin\n")

    def kill(self, node):
        """Ends a member's process, as its node's crash will."""
        self._excuse(node)
        if node.up:
            self._processes["join", node].signal(signal.SIGKILL)
            self._processes["join", node].wait(check=False)

    def revive(self, node):
        self._start("join", node)

    def _excuse(self, node):
        self._collect()
        for sender in range(len(self.senders)):
            self._unread[sender, node.ip][len(self._events[sender, node.ip])] = None

    def _joined(self, node):
        """What had not yet left a sender may still arrive, but as part of the next admission."""
        for sender in range(len(self.senders)):
            unread, received = self._unread[sender, node.ip], self._received[sender, node.ip]
            unread.update({index: received[-1].stop for index in unread if unread[index] is None})

    def _start(self, role, node, extra=""):
        process = node.start(f"exec nice groupcheck {role} {node.ip} {self._common} {extra}")
        process.expect("^ready", 60)
        self._processes[role, node], self._text[role, node] = process, b""

    def _collect(self):
        for (role, node), process in self._processes.items():
            assert not process.errors, f"{node}: {process.stderr}"
            *lines, self._text[role, node] = (self._text[role, node] + process.read()).split(b"\n")
            for kind, *fields in (line.decode().split() for line in lines):
                if kind == "J":
                    self._joined(node)
                    continue
                if kind == "R":
                    sender, first, end = map(int, fields)
                    self._received[sender, node.ip].append(range(first, end))
                    continue
                sender, number = self.senders.index(node), int(fields[-1])
                if kind == "E":
                    self._events[sender, fields[1]].append((int(fields[0]), number))
                elif kind == "F":
                    self._failed[sender].add(number)
                else:
                    self._sent[sender] = number

    def _account(self, sender, address):
        key, name = (sender, address), f"sender {sender} to {address}"
        numbers = [number for numbers in self._received[key] for number in numbers]
        assert numbers == sorted(set(numbers)), f"{name}: repeated, across a restart"
        assert numbers[-1] < self._sent[sender], f"{name}: more arrived than was sent"
        self.totals["delivered"] += len(numbers)

        # An event may have come just before the send that preceded its reading.
        events = [*self._events[key], (None, self._sent[sender] + 1)]
        for index in range(1, len(events), 2):
            (begin, first), (change, end) = events[index - 1:index + 1]
            assert begin == ADMITTED and change != ADMITTED, f"{name}: {events}"
            excused = index in self._unread[key]
            assert excused or change != LEFT, f"{name}: it did not leave"
            self.totals["admissions"] += 1
            self.totals["drops"] += change == DROPPED
            owed = set(range(first, end - 1))
            arrived = owed & set(numbers)
            missing = owed - arrived - self._failed[sender]
            self.totals["owed and delivered"] += len(arrived)
            # Only the end of an admission can be cut off.
            assert not missing or excused and min(missing) >= self._unread[key][index], \
                f"{name}: lost {sorted(missing)[:10]} in {events}, of which {self._unread[key]}"
