# SPDX-License-Identifier: GPL-2.0
"""What a sender is told: refusals, timeouts, restarts, and peers going down and up."""

import contextlib
import errno

from lib import (black_hole, crashed, scenario, total, tune, wait_for_count,
                 wait_for_zero, wait_until)
from sockets import (CAME_UP, DELIVERED, DELIVERY_TIMEOUT, NOT_DELIVERED, PEER_EVENTS, RECVERR,
                     RESTARTED, UNKNOWN, WENT_DOWN, Report, Sockets, fails_with)
from traffic import Traffic


def connected(a, b, *options):
    """Returns a client and a server between which a link is up, with nothing outstanding."""
    server = Sockets(b).open(b.ip, 4000)
    client = Sockets(a).open(a.ip, 4001, *options)
    client.send(b"first", server.name)
    assert server.recv() == b"first"
    wait_until(lambda: not client.unsettled, "the first datagram is acked")
    return client, server


def await_events(sock, events):
    """Returns the PeerEvent that completes `events`, and all that were seen."""
    seen = 0
    while seen & events != events:
        notice = sock.notice(30)
        seen |= notice.events
    return notice, seen


def test_no_such_port_reaches_a_full_socket(a, b):
    client, server = connected(a, b, RECVERR)
    wait_until(lambda: server.fill(1000, client.name) == 0 and a.counters()["rx_flow_stalls"],
               "the client's receive buffer is full")
    for number, size in enumerate((0, 100, 300000)):
        client.send(size, (b.ip, 9), id=number)
        assert client.notice() == Report((b.ip, 9), number, NOT_DELIVERED, errno.ECONNREFUSED)
    client.send(b"fine", server.name, id=7, confirm=True)
    assert client.notice() == Report(server.name, 7, DELIVERED, 0)


def test_connected_socket_gets_an_error(a, b):
    client = Sockets(a).open()
    client.connect((b.ip, 9))
    client.send(b"x")
    with fails_with(errno.ECONNREFUSED):
        client.recv()
    assert a.counters()["failed_refused"] == b.counters()["rx_refused_no_port"] == 1


def test_timeout_and_cancel_tell_each_fate(a, b):
    client, server = connected(a, b, RECVERR)
    to = server.name
    with contextlib.ExitStack() as holes:
        # Heartbeats get through this one, so the link lives until the datagram has left.
        hole = holes.enter_context(black_hole(b, only="meta length > 1000"))
        client.send(2000, to, id=1)
        wait_until(lambda: hole.dropped, "the datagram has left")
        holes.enter_context(black_hole(b))
        wait_for_count("link_end_timeout", a, least=total("link_end_timeout", a) + 1, timeout=30)
        client.send(b"stayed", to, id=2)
        client.set(DELIVERY_TIMEOUT, 50)
        assert client.notice() == Report(to, 1, UNKNOWN, errno.ETIMEDOUT)
        assert client.notice() == Report(to, 2, NOT_DELIVERED, errno.ETIMEDOUT)
        client.set(DELIVERY_TIMEOUT, 0)
        client.send(b"cancelled", to, id=3)
        client.send(b"kept", (b.ip, 0))
        client.cancel(to)
        assert client.notice() == Report(to, 3, NOT_DELIVERED, errno.ECANCELED)
    client.send(b"later", to)
    assert server.recv() == b"later" and client.recv() == b"kept"


def test_cancel_between_fragments(a, b):
    client, server = connected(a, b, RECVERR)
    tune(a, inflight_bytes=4096)
    to = server.name
    with black_hole(b, only="meta length > 1000") as hole:
        # TCP counts what its socket has taken as sent, so the datagram must be larger than that.
        client.send(1 << 20, to, id=1)
        wait_until(lambda: hole.dropped, "the first fragment has left")
        client.cancel(to)
    assert client.notice() == Report(to, 1, NOT_DELIVERED, errno.ECANCELED)
    client.send(b"next", to)
    assert server.recv() == b"next" and a.counters()["tx_aborted"] == 1


@scenario(only="stock", long=True)
def test_crash_while_busy(a, b):
    client, server = connected(a, b, RECVERR)
    watcher = Sockets(a).open(a.ip, 0, PEER_EVENTS)
    to = server.name
    with black_hole(a) as hole:
        client.send(b"in doubt", to, id=1)
        assert server.recv() == b"in doubt"
        with crashed(b):
            assert not await_events(watcher, WENT_DOWN)[0].up
            client.send(b"never left", to, id=2)
        server = Sockets(b).open(*to)
        assert hole.dropped
    assert client.notice(30) == Report(to, 1, UNKNOWN, errno.ECONNRESET)
    assert server.recv() == b"never left" and not server.drain()
    assert await_events(watcher, CAME_UP | RESTARTED)[0].up
    assert a.counters()["peer_restarts"] == 1


def test_heartbeats_find_a_silent_idle_node(a, b):
    watcher, _ = connected(a, b, PEER_EVENTS)
    first, _ = await_events(watcher, CAME_UP)
    assert first.to == (b.ip, 0) and first.node
    with black_hole(b):
        tune(a, heartbeat_ms=100, dead_timeout_ms=300)
        assert not await_events(watcher, WENT_DOWN)[0].up
        assert a.counters()["link_end_silent"]
        tune(a, dead_timeout_ms=5000)
    again, seen = await_events(watcher, CAME_UP)
    assert again.node == first.node and not seen & RESTARTED


@scenario(also="6.1")
def test_reload_while_idle(a, b):
    watcher, server = connected(a, b, PEER_EVENTS)
    first, _ = await_events(watcher, CAME_UP)
    server.owner.exit()
    b.unload()
    await_events(watcher, WENT_DOWN)
    assert a.counters()["link_end_goodbye"] == 1
    b.load()
    assert await_events(watcher, CAME_UP | RESTARTED)[0].node != first.node
    watcher.send(b"new", (b.ip, 0))
    assert watcher.recv() == b"new"


# Only a busy sender is certain to have datagrams in doubt.
@scenario(only="stock", also="tcp")
def test_reload_while_busy(a, b):
    with Traffic(a, b, lossy=True) as traffic:
        traffic.flows()
        with black_hole(a):
            traffic.kill(b)
            b.unload()
            b.load()
            traffic.revive(b)
        traffic.flows()
    assert traffic.totals["ECONNRESET"] == a.counters()["failed_restarted"] > 0


def test_idle_close_is_no_restart(a, b):
    tune(a, b, heartbeat_ms=100, idle_timeout_ms=100)
    client, server = connected(a, b, PEER_EVENTS, RECVERR)
    await_events(client, CAME_UP)
    wait_for_count("link_end_idle", a, b, least=2)
    wait_for_zero("links", on=(a, b))
    assert not a.rc_qps()
    server.send(b"again", client.name)
    assert client.recv() == b"again"
    assert not total("peer_restarts", a, b) and total("epochs", a, b) == 4
    while client.poll(0, 0):
        assert client.notice().events == CAME_UP
