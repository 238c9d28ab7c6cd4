# SPDX-License-Identifier: GPL-2.0
"""What a server and its clients need between nodes: watches, workers, lanes and quick frees."""

import errno
import select
import signal
import socket
import struct
import time

import regions as r
from admin_lib import hold_back, join_networks, query, wait_for_peer
from failover import connect
from lib import (black_hole, context, scenario, total, tune, until_counted, wait_for_zero,
                 wait_until)
from onesided_faults import stuck_halfway
from sockets import CANCEL, DELIVERED, DRAIN, FREE_MR, NOT_DELIVERED, RECVERR, REUSEPORT, Sockets


def watched(client, server, node):
    client.watch((node.ip, server.name[1]))
    # The answer to this acks the watch too.
    client.send(b"", (node.ip, 0))
    assert client.recv() == b""


def is_quiet(sock):
    return not sock.poll(0, 0) & select.POLLERR


@scenario(also="tcp debug")
def test_a_watch_outlasts_links_but_not_its_socket(a, b):
    tune(a, dead_timeout_ms=600000)
    client, server = Sockets(a).open(a.ip), Sockets(b).open("0.0.0.0", 4000)
    name = b.ip, 4000
    client.watch((b.ip, 4001))
    assert client.notice() == ((b.ip, 4001), errno.ECONNREFUSED)
    watched(client, server, b)
    assert b.counters()["watchers"] == 1
    for node, other in (a, b), (b, a):
        with until_counted("resumes", a), until_counted("resumes", b):
            node.run(f"rdg peer reset {other.ip}")

    sent = hold_back(server, client)
    server.owner.process.signal(signal.SIGKILL)
    server.owner.process.wait(check=False)
    again = Sockets(b).open(b.ip, 4000)
    watched(Sockets(a).open(a.ip), again, b)
    assert is_quiet(client)
    client.discard(sent)
    assert client.notice() == (name, errno.ESHUTDOWN)

    watched(client, again, b)
    with black_hole(a), black_hole(b):
        again.owner.exit()
        b.unload()
        b.load()
    # The TCP connection of soft-iWARP outlasts the module, and may still bring word of the close.
    causes = errno.ECONNRESET, errno.ESHUTDOWN if context.iwarp else None
    assert client.notice() in [(name, cause) for cause in causes]
    assert is_quiet(client) and not total("watches", a) and not total("link_end_protocol", a, b)


@scenario(rxe=2)
def test_a_node_is_unreachable_only_on_every_path(a, b):
    timeout = 2 * context.slow
    join_networks(a, b, failover_ms=timeout * 700, dead_timeout_ms=timeout * 1000)
    client, server = Sockets(a).open(a.ip), Sockets(b).open(b.ip, 4000)
    connect(a, b)
    watched(client, server, b)
    with black_hole(b):
        wait_for_peer(a, b.ip, 30, state="up", path="alternate")
        # No new lane can begin on the alternate path.
        client.set(socket.IP_TOS, 32, socket.IPPROTO_IP)
        client.send(b"by the ordinary lane", server.name)
        assert server.recv(30) and is_quiet(client)
        client.set(socket.IP_TOS, 0, socket.IPPROTO_IP)
        started = time.monotonic()
        with black_hole(b, net=1):
            assert client.notice(30) == (server.name, errno.ETIMEDOUT)
            assert time.monotonic() - started >= timeout

    # Once the node is back, it is told to forget the watch.
    client.send(b"back", server.name)
    assert server.recv(30) == b"back"
    wait_for_zero("watchers", on=[b])
    assert is_quiet(client)


@scenario(also="tcp")
def test_a_stopped_worker_and_a_new_link(a, b):
    server, clients = Sockets(b), Sockets(a)
    workers = [server.open(b.ip, 4000, REUSEPORT) for _ in range(2)]
    stuck, free = senders = [clients.open(a.ip, 0, RECVERR) for _ in workers]
    name = workers[0].name
    for sender, worker in zip(senders, workers):
        sender.send(b"first", name)
        assert worker.recvmsg()[:2] == (b"first", sender.name)

    sent = hold_back(stuck, workers[0], "rx_pauses")
    with until_counted("tx_pauses", a):
        a.run(f"rdg peer reset {b.ip}")
    for _ in range(4):
        free.send(200000, name)
        workers[1].discard(1)
    assert stuck.unsettled and not b.counters()["rx_flow_stalls"]
    assert all(sock["worker"] for sock in query(b, "socket"))
    assert not workers[1].drain()

    # The other worker gets what the stopped one had not been given.
    workers[0].set(DRAIN, 1)
    queued = workers[0].drain()
    assert 0 < queued < sent
    workers[1].discard(sent - queued)
    assert is_quiet(stuck) and not workers[1].drain()


def numbered(sock, to, numbers):
    for number in numbers:
        sock.send(str(number).encode(), to)


@scenario(also="tcp")
def test_a_server_restarts_beside_a_dead_client(a, b):
    client, process = Sockets(a).open(a.ip, 4000), Sockets(b)
    old = process.open(b.ip, 4000, RECVERR)
    with black_hole(a):
        old.send(b"0", client.name, id=1)
        old.send(b"late", client.name, id=2, ms=50)
        old.send(b"unwanted", client.name, id=3)
        old.send(b"1", client.name, id=4, ms=600000)
        old.set(CANCEL, struct.pack("Q", 3))
        assert sorted(old.notice()[1:] for _ in range(2)) == [
            (2, NOT_DELIVERED, errno.ETIMEDOUT), (3, NOT_DELIVERED, errno.ECANCELED)]
        old.close()

        new = process.open(b.ip, 4000)
        new.set(socket.SO_SNDBUF, 0, socket.SOL_SOCKET)
        sent = new.fill(1000, client.name)
        assert not new.poll(select.POLLOUT, 0) and b.counters()["orphans"] == 1
        new.set(socket.SO_SNDBUF, 200000, socket.SOL_SOCKET)
        assert new.poll(select.POLLOUT, 0)
    assert [client.recv(30) for _ in range(2)] == [b"0", b"1"]
    client.discard(sent)
    assert not client.drain()


@scenario(also="tcp debug")
def test_lanes_by_option(a, b):
    pair = r.Pair(a, b)
    client, server = pair.initiator, pair.owner
    client.set(RECVERR, 1)
    tune(b, max_tos=32)
    region, local = pair.remote(300000), pair.local(300000, pattern=1)
    cookie = r.get_mr(server, region)

    # All of this waits behind the first lane. The other node refuses the third.
    with black_hole(b) as hole:
        for index, tos in enumerate((0, 32, 64)):
            client.set(socket.IP_TOS, tos, socket.IPPROTO_IP)
            numbered(client, pair.to, range(5 * index, 5 * index + 5))
        pair.start(r.write(cookie, local), b"15")
        # An outage that all lanes share takes none from its socket.
        wait_until(lambda: hole.dropped and a.counters()["link_end_timeout"], "attempts fail", 30)
    assert [server.recv(30) for _ in range(16)] == [str(number).encode() for number in range(16)]
    assert region.holds(1) and r.statuses(client) == [(0, r.SUCCESS)]
    client.send(b"later", pair.to, confirm=True)
    assert client.notice().fate == DELIVERED and server.recv() == b"later"

    lanes = {peer["tos"]: peer["tx_datagrams"] for peer in query(a, "peer")}
    assert (lanes[0], lanes[32], lanes.get(64, 0)) == (12, 5, 0), lanes
    assert a.counters()["tx_lane_fallbacks"] and not a.counters()["failed_denied"]

    client = client.owner.open(a.ip6)
    client.set(socket.IPV6_TCLASS, 16, socket.IPPROTO_IPV6)
    client.send(b"six", (b.ip6, 0))
    assert client.recv() == b"six"
    assert [peer["tos"] for peer in query(b, f"peer show {a.ip6}")] == [16]


def test_a_free_does_not_wait_for_a_dead_peer(a, b):
    tune(b, dead_timeout_ms=600000)
    pair = r.Pair(a, b)
    region, local = pair.remote(2 << 20), pair.local(2 << 20, pattern=1)
    cookie = r.get_mr(pair.owner, region)
    with stuck_halfway(b) as hole:
        pair.start(r.write(cookie, local))
        wait_until(lambda: hole.dropped, "the transfer is stuck halfway")
        with black_hole(b), black_hole(a):
            pair.owner.set(FREE_MR, struct.pack("Q8x", cookie))
            assert is_quiet(pair.owner) and b.counters()["pinned_pages"]
            tune(b, dead_timeout_ms=200)
            assert pair.owner.notice(30).cookie == cookie
            assert not b.counters()["pinned_pages"]
            region.fill(9)
    assert r.statuses(pair.initiator) == [(0, r.REMOTE_ERROR)] and region.holds(9)
