# SPDX-License-Identifier: GPL-2.0
"""What goes on beside checked traffic in a soak. Each lasts for a `with` block."""

import errno
import select
import socket
from collections import Counter

from admin_lib import query
from lib import tune, wait_until
from sockets import RECVERR, Sockets

PORT = 4100


class Neighbour:
    def __enter__(self):
        self.totals = Counter()
        for node in self.targets:
            self.revive(node)
        return self

    def kill(self, node):
        if server := self._servers.pop(node, None):
            self._killed.add(node)
            if node.up:
                server.owner.exit()

    def _serve(self, node):
        self._servers[node] = Sockets(node).open(node.ip, self.port)
        return self._servers[node]


class Watches(Neighbour):
    """One socket watches one on each target. It must hear of each restart, and of no other end."""

    port = PORT

    def __init__(self, node, targets):
        self.targets = targets
        self._client = Sockets(node).open(node.ip)
        self._servers, self._killed, self._watched = {}, set(), set()

    def __exit__(self, kind, *_):
        if kind is None:
            self._client.owner.exit()
            for node in self.targets:
                self.kill(node)

    def revive(self, node):
        self._serve(node)

    def _read(self):
        while self._client.poll(0, 0) & select.POLLERR:
            (host, _), cause = self._client.notice()
            node, = (node for node in self._watched if node.ip == host)
            # An outage may have lasted long enough to count as a death.
            assert node in self._killed or cause == errno.ETIMEDOUT, f"{node}: {cause}"
            self.totals[errno.errorcode[cause]] += 1
            self._watched.remove(node)
        return not self._killed & self._watched

    def flows(self, timeout):
        wait_until(self._read, "each restart is told", timeout)
        self._killed.clear()
        for node in {*self.targets} - self._watched:
            self._client.watch((node.ip, self.port))
            self._watched.add(node)


class Greedy(Neighbour):
    """A user keeps the largest datagrams queued on many lanes, for a reader that seldom reads."""

    port = PORT + 1
    LANES = 8

    def __init__(self, node, target):
        self.targets = [target]
        self._process = Sockets(node, uid=1000)
        self._socks = self._process.on_lanes(node.ip, range(1, self.LANES + 1), RECVERR)
        self._servers, self._killed = {}, set()

    def __exit__(self, kind, *_):
        if kind is not None:
            return
        wait_until(lambda: self._read() and not any(sock.unsettled for sock in self._socks),
                   "the greedy user's datagrams are settled", 120)
        self._read()
        assert self.totals["sent"] == self.totals["confirmed"] + self.totals["failed"], self.totals
        self._process.exit()
        self.kill(*self.targets)
        nodes = self._process.node, *self.targets
        tune(*nodes, idle_timeout_ms=3000)
        wait_until(lambda: not any(peer["tos"] for node in nodes for peer in query(node, "peer")),
                   "the lanes have closed", 60)
        tune(*nodes, idle_timeout_ms=300000)

    def revive(self, node):
        if node in self.targets:
            self._serve(node)

    def _read(self):
        server, = self._servers.values()
        assert query(server.owner.node, f"socket show port {self.port}")[0]["recv_bytes"] < 4 << 20
        self.totals["read"] += server.drain()
        for sock in self._socks:
            while sock.poll(0, 0) & select.POLLERR:
                self.totals["failed" if sock.notice().error else "confirmed"] += 1
        return True

    def flows(self, timeout):
        self._read()
        for sock in self._socks:
            if not sock.unsettled:
                sock.send(1 << 20, (self.targets[0].ip, self.port), confirm=True,
                          flags=socket.MSG_DONTWAIT)
                self.totals["sent"] += 1
