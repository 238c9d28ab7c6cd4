# SPDX-License-Identifier: GPL-2.0
"""Datagrams between healthy nodes."""

from lib import note
from sockets import Sockets
from traffic import Traffic


def test_smoke(a, b):
    server = Sockets(b).open(b.ip, 4000)
    client = Sockets(a).open(a.ip)
    client.send(b"hello", server.name)
    assert server.recv() == b"hello"
    with Traffic(a, b, count=300, largest=1 << 20) as traffic:
        traffic.settle()
    note(traffic.totals)
    note({k: v for k, v in a.counters().items() if v})
