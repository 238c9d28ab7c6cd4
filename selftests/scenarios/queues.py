# SPDX-License-Identifier: GPL-2.0
"""Several queues between two nodes, and busy polling."""

import errno
import socket

from admin_lib import join_networks, ping, query
from lib import (black_hole, context, parallel, scenario, total, tune, until_counted,
                 wait_for_count, wait_for_zero, wait_until)
from release_lib import releases, today
from sockets import CAME_UP, PEER_EVENTS, RECVERR, Sockets, fails_with
from traffic import Traffic

SO_BUSY_POLL = 46


def queues_of(node, other, **wanted):
    wanted["state"] = "up"
    return sorted(peer["queue"] or 0 for peer in query(node, f"peer show {other.ip}")
                  if wanted.items() <= peer.items())


def wait_for_queues(a, b, count, **wanted):
    wait_until(lambda: queues_of(a, b, **wanted) == queues_of(b, a, **wanted) == [*range(count)],
               f"{count} queues are up with {wanted}", 30)


@scenario(also="tcp debug")
def test_order_holds_through_resets_and_new_settings(a, b):
    """The ends differ at first, so the lower setting counts."""
    tune(a, queues=2)
    tune(b, queues=3)
    with Traffic(a, b, processes=4, lossy=True, ops=True) as traffic:
        wait_for_queues(a, b, 2)
        assert total("links", a) == 2
        for node, other, count in (a, b, 3), (b, a, 1), (b, a, 3):
            tune(node, queues=count)
            with until_counted("resumes", other):
                node.run(f"rdg peer reset {other.ip}")
            traffic.flows()
        wait_until(lambda: len(queues_of(a, b)) > 1, "the queues are back", 30)
    assert traffic.totals["reported"] == traffic.totals["ECONNABORTED"], traffic.totals
    assert not total("link_end_protocol", a, b)


@scenario(rxe=2, rdma_only=True, long=True)
def test_each_queue_fails_over_and_back(a, b):
    join_networks(a, b, failover_ms=1500, failback_ms=200, queues=3)
    # The pairs of this port and the next take all three queues.
    with Traffic(a, b, port=5003) as traffic:
        wait_for_queues(a, b, 3, path="preferred")
        wait_until(lambda: all(peer["alt_remote"] for node in (a, b)
                               for peer in query(node, "peer") if not peer["loopback"]),
                   "each queue knows its alternate")
        with black_hole(a), black_hole(b):
            wait_for_queues(a, b, 3, path="alternate")
            traffic.flows()
        wait_for_queues(a, b, 3, path="preferred")
        traffic.flows()
    assert total("epochs", a) == total("epochs", b) and not total("link_end_protocol", a, b)


def exchange(clients, server):
    for client in clients:
        client.send(b"one", server.name)
        client.send(b"two", server.name)
    expect_both(clients, server)


def expect_both(clients, server):
    got = [server.recvmsg()[:2] for _ in range(2 * len(clients))]
    for client in clients:
        assert [data for data, name in got if name == client.name] == [b"one", b"two"]
    wait_until(lambda: not any(client.unsettled for client in clients), "all are acked")


def open_clients(node):
    process = Sockets(node)
    return [process.open(node.ip, port, RECVERR) for port in range(5000, 5008)]


def bring_queues_up(a, b, clients, server):
    a.run(ping(b.ip))
    exchange(clients, server)
    wait_until(lambda: len(queues_of(a, b)) > 1 and queues_of(a, b) == queues_of(b, a) and all(
        peer["state"] == "up" for peer in query(a, f"peer show {b.ip}")), "the queues are up")
    exchange(clients, server)


@scenario(also="tcp")
def test_a_pair_that_changes_queue_waits_for_its_earlier_datagrams(a, b):
    tune(a, b, queues=4)
    clients, server = open_clients(a), Sockets(b).open(b.ip, 4000)
    bring_queues_up(a, b, clients, server)
    before = a.counters()["tx_fenced"]
    with black_hole(b):
        for count, data in (4, b"one"), (1, b"two"):
            tune(a, queues=count)
            for client in clients:
                client.send(data, server.name)
        assert a.counters()["tx_fenced"] > before
    expect_both(clients, server)


@scenario()
def test_a_refused_queue_holds_nothing_up_and_tells_nobody(a, b):
    tune(a, b, queues=4)
    subscriber = Sockets(a).open(a.ip, 0, PEER_EVENTS)
    a.run(ping(b.ip))
    assert subscriber.notice().events == CAME_UP
    tune(b, queues=1)
    exchange(open_clients(a), Sockets(b).open(b.ip, 4000))
    wait_for_count("rejected_denied", b)
    assert queues_of(a, b) == [0] and not a.counters()["tx_lane_fallbacks"]
    with fails_with(errno.EAGAIN):
        subscriber.recvmsg(socket.MSG_ERRQUEUE)


@scenario(also="debug", rdma_only=True)
def test_waiting_datagrams_leave_a_queue_that_a_restarted_node_refuses(a, b):
    tune(a, b, queues=4)
    clients, server = open_clients(a), Sockets(b).open(b.ip, 4000)
    bring_queues_up(a, b, clients, server)
    with black_hole(a), black_hole(b):
        a.run(f"rdg peer reset {b.ip}")
        for client in clients:
            client.send(b"one", server.name)
            client.send(b"two", server.name)
        server.owner.exit()
        b.unload()
        b.load()
        server = Sockets(b).open(b.ip, 4000)
    expect_both(clients, server)
    assert queues_of(a, b) == [0] and a.counters()["tx_lane_fallbacks"]


@scenario()
def test_the_first_queue_stays_while_another_is_in_use(a, b):
    tune(a, b, queues=15, heartbeat_ms=100)
    clients, server = open_clients(a)[:1], Sockets(b).open(b.ip, 4000)
    bring_queues_up(a, b, clients, server)
    tune(a, b, idle_timeout_ms=1000 * context.slow)
    # This lane is used later than the first queue, so by itself it would also close later.
    exchange(Sockets(a).on_lanes(a.ip, [32]), server)
    wait_until(lambda: exchange(clients, server) or a.counters()["link_end_idle"],
               "the lane is closed", 30)
    assert [peer["tos"] for peer in query(a, f"peer show {b.ip}")
            if peer["state"] == "up"] == [0, 0]
    wait_for_zero("links", on=(a, b), timeout=30)


@scenario(only="releases", load=False)
def test_a_released_node_takes_the_place_of_one_with_queues(a, b):
    for release in releases(a):
        parallel(lambda node: today(node).load(node), (a, b))
        tune(a, b, queues=4)
        clients, server = open_clients(a), Sockets(b).open(b.ip, 4000)
        bring_queues_up(a, b, clients, server)
        server.owner.exit()
        release.load(b)
        server = Sockets(b).open(b.ip, 4000)
        for _ in range(2):
            exchange(clients, server)
        assert queues_of(a, b) == [0] and not total("link_end_protocol", a, b)
        server.owner.exit()
        clients[0].owner.exit()


@scenario(also="tcp debug 6.1 newest")
def test_busy_polling(a, b):
    server, client = Sockets(b).open(b.ip, 4000), Sockets(a).open(a.ip)
    client.send(b"first", server.name)
    assert server.recv() == b"first"
    server.set(SO_BUSY_POLL, 20_000_000 * context.slow, socket.SOL_SOCKET)
    with fails_with(errno.EAGAIN):
        server.recvmsg(socket.MSG_DONTWAIT)
    assert b.counters()["busy_poll_misses"] == 1
    server.owner.exit()

    # With this setting every socket polls, and so do both ends of the calls, across a reset.
    parallel(lambda node: node.sysctl("net.core.busy_read", 100_000), (a, b))
    try:
        b.start("exec rdg perf server").expect("^Listening")
        calls = a.start(f"exec rdg perf rtt -c -t {context.slow} {b.ip}")
        wait_for_count("busy_poll_hits", b)
        with until_counted("resumes", a):
            a.run(f"rdg peer reset {b.ip}")
        calls.wait()
    finally:
        parallel(lambda node: node.sysctl("net.core.busy_read", 0), (a, b))
    assert a.counters()["busy_poll_hits"]
