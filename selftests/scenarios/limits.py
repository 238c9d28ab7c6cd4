# SPDX-License-Identifier: GPL-2.0
"""Overload: what a stopped reader, a dead node or a greedy user may cost, and whom."""

import errno
import socket

from lib import (black_hole, context, note, parallel, scenario, total, tune, wait_for_count,
                 wait_for_zero, wait_until)
from sockets import DEST_EVENTS, OVERHEAD, Sockets, fails_with

BASE_WINDOW = 16384


def unread(node, port):
    rows = (line.split() for line in node.read("/proc/net/rdg/sockets").splitlines())
    return next(int(row[4]) for row in rows if row[1] == str(port))


def flood(nodes, server, size, sockets):
    """Fills every buffer on the way to a server that does not read. Returns the count."""
    to = server.name

    def send(node):
        process = Sockets(node)
        socks = [process.open(node.ip) for _ in range(sockets)]
        for sock in socks:
            sock.set(socket.SO_SNDBUF, 65536 // context.slow, socket.SOL_SOCKET)
        sent = 0
        while True:
            before = node.counters()["tx_delivered"]
            more = sum(sock.fill(size, to) for sock in socks)
            sent += more
            # An echo crosses behind whatever still had credit, and brings its ack.
            socks[0].send(b"", (to[0], 0))
            socks[0].recv()
            wait_until(lambda: node.counters()["tx_delivered"] > before, "the echo is acked")
            if not more and node.counters()["tx_delivered"] == before + 1:
                return sent

    return sum(parallel(send, nodes))


@scenario(only="stock")
def test_receive_bound_with_three_senders(a, b, c, d):
    process = Sockets(a)
    buffer = int(a.read("/proc/sys/net/core/rmem_default"))
    for port, size in (4000, 0), (4001, 100000):
        server = process.open(a.ip, port)
        sent = flood((b, c, d), server, size, 3)
        held = unread(a, port)
        note(f"{size}-byte datagrams: {sent} accepted, {held} bytes of cost held")
        assert buffer <= held <= 2 * buffer + 3 * (BASE_WINDOW + 2 * (size + OVERHEAD))
        server.discard(sent)
        assert not server.drain()
    assert a.counters()["rx_flow_stalls"] >= 6 and not total("tx_resent", b, c, d)


def test_live_destination_beside_dead_and_stalled_ones(a, b):
    process = Sockets(b)
    live, *stalled = (process.open(b.ip, 4000 + n) for n in range(9))
    for size in 1000, 1 << 20:
        client = Sockets(a).open(a.ip)
        for n, server in enumerate(stalled):
            client.fill(size, (f"192.0.2.{100 + n}", 4000) if n % 2 else server.name)
        for _ in range(3):
            client.send(size, live.name)
            live.discard(1)
        assert client.unsettled
    assert a.counters()["send_congested"] >= 16


def test_one_user_with_many_absent_addresses(a, b):
    tune(a, max_user_peers=300 // context.slow, max_user_connects=16)
    hog = Sockets(a, uid=1000).open(a.ip6)
    with fails_with(errno.ENOBUFS):
        for n in range(2000):
            hog.send(b"x", (f"2001:db8:1::1:{n:x}", 4000))
    assert n == 300 // context.slow
    wait_for_count("connects_deferred", a)

    other = Sockets(a, uid=1001).open(a.ip6)
    other.send(b"mine", (b.ip6, 0))
    assert other.recv() == b"mine"
    counters = a.counters()
    assert counters["peers"] == n + 1 and counters["send_peer_limit"] == 1

    tune(a, orphan_timeout_ms=0)
    hog.close()
    wait_until(lambda: a.counters()["peers"] == 1, "the absent peers are forgotten")
    assert a.counters()["failed_orphan_timeout"] == n


def test_peer_limit(a, b):
    tune(b, max_peers=1)
    first, second = (Sockets(a).open(host) for host in (a.ip, a.ip6))
    first.send(b"one", (b.ip, 0))
    assert first.recv() == b"one"
    second.send(b"two", (b.ip6, 0))
    wait_for_count("link_end_peer_limit", a)
    assert b.counters()["rejected_limit"]
    tune(b, heartbeat_ms=100, idle_timeout_ms=100)
    assert second.recv(20) == b"two"


def test_orphans_have_limits(a, b):
    tune(a, orphan_max_bytes=100000, orphan_timeout_ms=3600000)
    server = Sockets(b).open(b.ip, 4000)
    greedy, modest = Sockets(a, uid=1000), Sockets(a, uid=1001)
    with black_hole(b):
        for process in greedy, greedy, modest:
            sock = process.open(a.ip)
            sock.send(10000, server.name, times=3)
            sock.close()
        counters = a.counters()
        assert counters["orphans"] == 2 and counters["failed_orphan_limit"] == 3
    server.discard(6)
    wait_for_zero("orphans", on=[a])
    assert not server.drain()


def test_withdrawn_datagrams_leave_no_flows(a):
    sock = Sockets(a).open(a.ip)
    for port in range(1, 20):
        sock.send(b"x", ("192.0.2.99", port))
        if port > 1:
            sock.cancel(("192.0.2.99", port))
    assert a.counters()["tx_flows"] == 1


def test_room_that_another_destination_makes(a):
    process = Sockets(a)
    sock, first, second = process.open(a.ip, 0, DEST_EVENTS), ("192.0.2.98", 1), ("192.0.2.99", 1)
    sock.send(1 << 20, first)
    sock.fill(1000, second)
    sock.cancel(first)
    assert sock.notice().to == second
    sock.send(1000, second, flags=socket.MSG_DONTWAIT)


def test_unread_echoes_silence_no_other_peer(a, b):
    process = Sockets(b)
    for _ in range(17):
        hog = process.open("127.0.0.1")
        hog.set(socket.SO_RCVBUF, 0, socket.SOL_SOCKET)
        hog.send(70000, ("127.0.0.1", 0), times=3)
    wait_for_count("rx_refused_echo_busy", b)
    client = Sockets(a).open(a.ip)
    client.send(b"ping", (b.ip, 0))
    assert client.recv() == b"ping"
