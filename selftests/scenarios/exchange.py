# SPDX-License-Identifier: GPL-2.0
"""Datagrams between nodes: addresses, sharing of the queue pair, and close."""

import errno
import signal
import socket
import struct

import sockets
from lib import (black_hole, context, note, parallel, scenario, total, tune, wait_for_count,
                 wait_for_one_qp_each, wait_for_zero, wait_until)
from sockets import Sockets, fails_with
from traffic import Traffic


@scenario(only="stock", long=True)
def test_all_to_all_through_qp_errors(a, b, c):
    # TCP goes on retrying, so there only the heartbeat ends a link.
    ended = "link_end_silent" if context.tcp else "link_end_retry_exceeded"
    tune(a, b, c, dead_timeout_ms=5000 if context.tcp else 60000)
    with Traffic(a, b, c, processes=32, largest=1 << 20, pause_ms=500) as traffic:
        traffic.flows(60)
        wait_for_one_qp_each(a, b, c)
        for victim in a, b:
            errors = total(ended, a, b, c)
            with black_hole(victim):
                wait_for_count(ended, a, b, c, least=errors + 2)
            traffic.flows(60)
        wait_until(lambda: traffic.pairs == 96 ** 2, "each socket has reached every other", 60)
    note(dict(traffic.totals))
    assert total("tx_resent", a, b, c)
    wait_for_one_qp_each(a, b, c)


@scenario(mtu=1500, also="tcp 6.1 newest", uses="ipv6")
def test_ipv6_with_small_packets(a, b):
    with Traffic(a, b, hosts=[a.ip6, b.ip6], largest=1 << 20, count=50, pause_ms=20) as traffic:
        traffic.settle()
    assert traffic.totals["delivered"] == 16 * 50
    wait_for_one_qp_each(a, b)


@scenario(driver="siw", only="debug")
def test_iwarp_through_a_reset(a, b):
    with Traffic(a, b, lossy=True, ops=True) as traffic:
        traffic.flows()
        a.run(f"rdg peer reset {b.ip}")
        wait_for_count("resumes", a)
        traffic.flows()
    assert traffic.totals["reads"] + traffic.totals["writes"] and not traffic.totals["reported"]
    assert "dev siw0" in a.run(f"rdg peer show {b.ip}").stdout


@scenario(uses="ipv6", also="tcp")
def test_link_local_addresses(a, b):
    scope = int(a.read("/sys/class/net/eth0/ifindex"))
    server = Sockets(b).open("::", 4000)
    client = Sockets(a).open()
    client.send(b"near", (f"fe80::5054:ff:fe00:{b.number}", 4000, scope))
    message = server.recvmsg()
    assert message.data == b"near" and message.source[0] == f"fe80::5054:ff:fe00:{a.number}"
    server.send(b"back", (*message.source, scope))
    assert client.recv() == b"back"
    assert f"fe80::5054:ff:fe00:{b.number}%{scope} " in a.read("/proc/net/rdg/peers")


def test_close_on_a_cold_connection(a, b):
    server = Sockets(b).open(b.ip, 4000)
    process = Sockets(a)
    client = process.open(a.ip)
    with black_hole(b):
        client.send(200, server.name, times=100)
        process.exit()
        assert a.counters()["orphans"] == 1
    server.discard(100)
    wait_for_zero("sockets", on=[a])
    assert a.counters()["tx_delivered"] == 100 and not server.drain()


def test_simultaneous_connects(a, b):
    tune(a, b, connect_timeout_ms=60000)
    ends = {node: Sockets(node).open(node.ip, 4000) for node in (a, b)}
    # Each node's request is sent again by the CM while its own is still out.
    with black_hole(a) as one, black_hole(b) as other:
        ends[a].send(b"from a", (b.ip, 4000))
        ends[b].send(b"from b", (a.ip, 4000))
        wait_for_count("connects", a, b, least=2)
        wait_until(lambda: one.dropped and other.dropped, "both requests are out")
    assert ends[a].recv(30) == b"from b" and ends[b].recv(30) == b"from a"
    assert total("link_end_race", a, b)
    wait_for_one_qp_each(a, b)


def test_echo_needs_no_socket(a, b):
    client = Sockets(a).open()
    for data in b"", b"ping", context.rng.randbytes(40000):
        client.send(data, (b.ip, 0))
        assert client.recvmsg()[:2] == (data, (b.ip, 0))
    assert b.counters()["rx_echoes"] == 3


@scenario(rxe=2, uses="ipv6")
def test_wildcards_follow_the_route(a, b):
    server = Sockets(b).open("::", 4000, sockets.PKTINFO)
    client = Sockets(a).open("::")
    nodes = set()
    for ours, theirs in zip((*a.ips, a.ip6), (*b.ips, b.ip6)):
        client.send(b"there", (theirs, 4000))
        message = server.recvmsg()
        node, local = struct.unpack("Q16s", message.control[0][2])
        nodes.add(node)
        assert message.source == (ours, client.name[1])
        assert socket.inet_ntop(socket.AF_INET6, local).removeprefix("::ffff:") == theirs
        server.send(b"back", message.source)
        assert client.recvmsg()[:2] == (b"back", (theirs, 4000))
    assert len(nodes) == 1
    if context.tcp:
        assert len(a.tcp_connections()) == 3
    else:
        assert sorted(qp["ifname"] for qp in a.rc_qps()) == [a.setup.driver + n for n in "001"]


@scenario(rdma_only=True)
def test_each_bad_address_has_its_errno(a):
    process = Sockets(a)
    for host, error in (a.ips[1], errno.ENODEV), ("192.0.2.99", errno.EADDRNOTAVAIL):
        with fails_with(error):
            process.open(host)
    for source, host, error in [(None, "198.51.100.9", errno.ENODEV),
                                (None, "203.0.113.9", errno.ENETUNREACH),
                                (None, "2001:db8:9::9", errno.ENETUNREACH),
                                (None, "192.0.2.255", errno.EACCES),
                                (a.ip, "192.0.2.255", errno.EACCES),
                                ("127.0.0.1", "192.0.2.9", errno.ENETUNREACH),
                                (a.ip, "2001:db8:1::9", errno.EAFNOSUPPORT)]:
        with fails_with(error):
            process.open(source).send(b"x", (host, 4000))
    assert not a.counters()["peers"]


@scenario(rxe=0, params="family=19")
def test_another_family_and_no_device(a):
    assert a.read("/proc/sys/net/rdg/family") == "19\n"
    with fails_with(errno.EAFNOSUPPORT):
        Sockets(a).open()
    sock = Sockets(a, family=19).open("127.0.0.1")
    sock.send(b"self", sock.name)
    assert sock.recv() == b"self"


@scenario(load=False)
def test_bad_parameters_fail_the_load(a):
    for params in "family=2", "family=999", "max_sge=1":
        assert a.run(f"insmod {a.machine.module} {params}", check=False).status
    assert "address family 2 is taken" in a.run("dmesg").stdout
    a.load()


def test_datagrams_share_frames(a, b):
    server = Sockets(b).open(b.ip, 4000)
    client = Sockets(a).open(a.ip)
    with black_hole(b):
        client.send(64, server.name, times=200)
    server.discard(200)
    sent = a.counters()
    assert sent["tx_frames"] - sent["tx_frames_control"] < 20, sent


def test_an_idle_link_sends_at_once_and_a_busy_one_gathers(a, b):
    b.start("exec rdg perf server").expect("^Listening")
    # Many more lone frames leave than the send queue has slots for. They must be sent
    # inline, and most NICs cannot do that with a frame of this size.
    counter = "tx_frames" if context.imitated else "tx_frames_lone"
    rounds = a.start(f"exec rdg perf rtt -c -t 600 {b.ip}")
    wait_until(lambda: a.counters()[counter] > 200, "the frames have left")
    rounds.signal(signal.SIGKILL)
    rounds.wait(check=False)

    before = a.counters()
    a.run(f"rdg perf stream -c -s 64 -t 0.5 {b.ip}")
    sent = {name: count - before[name] for name, count in a.counters().items()}
    assert sent["tx_frames"] - sent["tx_frames_control"] < sent["tx_datagrams"] / 2, sent
    assert bool(sent["tcp_batch_timeouts"]) == context.tcp
    assert not total("resumes", a, b)


def test_large_frames_are_not_copied(a, b):
    server, client = Sockets(b).open(b.ip, 4000), Sockets(a).open(a.ip)
    # The sizes between a small datagram and half a page matter where pages are large.
    for size in 2000, 5000, 15000, 20000, 32768, 60000:
        kept = b.counters()["rx_frames_kept"]
        data = context.rng.randbytes(size)
        client.send(data, server.name, times=2)
        assert server.recv() == server.recv() == data
        assert (b.counters()["rx_frames_kept"] > kept) == (size > 16384), size


@scenario(params="max_sge=2 max_inline=0")
def test_smallest_rings(a, b):
    tune(a, b, rx_ring=4, tx_ring=2, inflight_bytes=4096)
    # Without a pause, traffic within each node would take the CPU from the slow link.
    pause_ms = 0 if context.debug else 80
    with Traffic(a, b, processes=3, largest=1 << 20, pause_ms=pause_ms) as traffic:
        traffic.flows()
        # Soft-iWARP may overlook a link's first frame, and that attempt can end in an error.
        errors = total("link_end_qp_error", a, b) if context.iwarp else 0
        wait_until(lambda: traffic.arrived > 5000 // context.slow**2, "enough has moved", 60)
    for counters in parallel(lambda node: node.counters(), (a, b)):
        assert not counters["tx_frames_inline"] and counters["tx_link_stalls"]
        assert not counters["link_end_protocol"]
    assert total("link_end_qp_error", a, b) == errors
