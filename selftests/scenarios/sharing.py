# SPDX-License-Identifier: GPL-2.0
"""A node that many share, and many links that fail at once. socket/sock_share.c has the rest."""

from admin_lib import query
from lib import (black_hole, context, scenario, total, tune, until_counted, wait_for_count,
                 wait_until)
from rds import SET_TOS
from sockets import CAME_UP, PEER_EVENTS, WENT_DOWN, Sockets

MIB = 1 << 20


def on_lanes(process, host, lanes):
    socks = [process.open(host) for _ in lanes]
    for sock, lane in zip(socks, lanes):
        sock.ioctl(SET_TOS, lane)
    return socks


@scenario(also="tcp")
def test_incast(a, b):
    count = 40 // context.slow
    server = Sockets(b).open(b.ip, 4000)
    for sock in on_lanes(Sockets(a), a.ip, range(count)):
        sock.send(MIB, server.name)
    wait_for_count("rx_reservation_waits", b, least=count - 1)
    wait_for_count("rx_datagrams", b)
    assert query(b, "socket")[0]["recv_bytes"] <= 4 * MIB
    server.discard(count)
    assert not total("tx_resent", a, b)


@scenario(also="tcp debug")
def test_a_stalled_sender_gives_its_room_up(a, b):
    tune(a, b, dead_timeout_ms=600000, ack_timeout_us=30000000)
    process = Sockets(b)
    server, clients = process.open("::", 4000), Sockets(a)
    stalled, sibling = clients.open(a.ip), clients.open(a.ip6)
    for sock, host in (stalled, b.ip), (sibling, b.ip6):
        sock.send(b"", (host, 0))
        sock.recv(30)

    with black_hole(b, only="ip length > 1000 numgen inc mod 1000000 > 3") as hole:
        stalled.send(MIB, (b.ip, 4000))
        wait_until(lambda: hole.dropped, "the datagram is stuck halfway")
        # Another node does not wait at all, and another link of that node not for long.
        process.open(b.ip).send(MIB, (b.ip, 4000))
        assert server.recvmsg(timeout=30).source[0] == b.ip and not b.counters()["link_end_stalled"]
        with until_counted("link_end_stalled", b):
            sibling.send(MIB, (b.ip6, 4000))
    a.run(f"rdg peer reset {b.ip}")
    server.discard(2)


@scenario(also="tcp")
def test_no_node_takes_the_whole_table(a, b):
    tune(b, max_peers=64)
    for sock in on_lanes(Sockets(a, uid=1000), a.ip, range(1, 41)):
        sock.send(b"", (b.ip, 0))
    wait_for_count("rejected_limit", b)
    wait_until(lambda: len(query(b, "peer")) == 24, "the lanes have their share")
    for client, host in (Sockets(a).open(a.ip), b.ip), (Sockets(b).open(), "127.0.0.1"):
        client.send(b"mine", (host, 0))
        assert client.recv(30) == b"mine"


@scenario(also="debug")
def test_subscribers_cost_nothing_until_they_read(a, b):
    process = Sockets(a)
    subscribers = [process.open(None, 0, PEER_EVENTS) for _ in range(20)]
    client = process.open(a.ip)
    client.send(b"", (b.ip, 0))
    client.recv(30)
    assert subscribers[0].notice().events == CAME_UP
    b.unload()
    assert subscribers[0].notice().events == WENT_DOWN
    assert subscribers[1].notice().events == WENT_DOWN | CAME_UP
    subscribers[2].set(PEER_EVENTS, 0)
    assert subscribers[2].notice().events == WENT_DOWN | CAME_UP
    assert not any(sock.poll(0, 0) for sock in subscribers[:3])


@scenario(also="debug")
def test_links_that_fail_together_take_turns(a, b):
    count = 8
    for sock in on_lanes(Sockets(a), a.ip, range(count)):
        sock.send(b"", (b.ip, 0))
        sock.recv(30)
    tune(a, b, max_reconnects=2, connect_timeout_ms=60000)
    before = a.counters()["connects"]
    with black_hole(b):
        a.run(f"rdg peer reset {b.ip}")
        wait_for_count("connects_paced", a, least=count - 2)
        assert a.counters()["connects"] == before + 2
        # An attempt that nobody answers keeps its permit only for a part of its time.
        tune(a, connect_timeout_ms=2000)
        a.run(f"rdg peer reset {b.ip}")
        wait_for_count("connects", a, least=before + 2 + count)
    wait_for_count("resumes", a, least=count, timeout=30)
