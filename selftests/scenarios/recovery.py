# SPDX-License-Identifier: GPL-2.0
"""Faults after which traffic must come back unaided, with nothing lost."""

import signal

from lib import (address_removed, black_hole, context, device_removed, gave_up, netem, parallel,
                 scenario, total, tune, wait_for_count, wait_for_one_qp_each, wait_for_zero,
                 wait_until)
from sockets import Sockets
from traffic import Traffic


def out_of_order(node):
    if not context.iwarp and not context.tcp:
        return int(node.read("/sys/class/infiniband/rxe0/ports/1/hw_counters/out_of_seq_request"))
    names, values, *_ = map(str.split, node.read("/proc/net/netstat").splitlines())
    return int(values[names.index("TCPOFOQueue")])


@scenario(netem=True, long=True)
def test_loss_and_reordering(a, b):
    with Traffic(a, b) as traffic:
        traffic.flows()
        with netem(a, "loss 3%") as lost, netem(b, f"delay {3 * context.slow}ms reorder 50%"):
            wait_until(lambda: lost.dropped >= 5, "packets are lost", 30)
            traffic.flows()
            wait_until(lambda: out_of_order(a), "packets are reordered")


@scenario(long=True)
def test_black_hole_in_one_direction(a, b):
    client = Sockets(a).open(a.ip)
    with Traffic(a, b) as traffic:
        traffic.flows()
        # Handshakes get through this one, so the datagram is certain to leave, and again.
        with black_hole(b, only="meta length > 4000"):
            client.send(5000, (b.ip, 0))
            wait_for_count("tx_resent", a)
        with black_hole(b):
            wait_for_count("link_end_timeout", a, b, least=total("link_end_timeout", a, b) + 1)
        traffic.flows()
    assert len(client.recv()) == 5000 and not client.drain()
    assert gave_up(a, b) and total("resumes", a, b) >= 2
    wait_for_one_qp_each(a, b)


def test_both_ends_reset_with_handshakes_lost(a, b):
    other = {a: b, b: a}
    with Traffic(a, b) as traffic:
        traffic.flows()
        with black_hole(a), black_hole(b):
            parallel(lambda node: node.run(f"rdg peer reset {other[node].ip}"), (a, b))
            wait_for_count("link_end_timeout", a, b, least=2)
        traffic.flows()
        for _ in range(2 if context.debug else 5):
            parallel(lambda node: node.run(f"rdg peer reset {other[node].ip}"), (a, b))
            traffic.flows()
    assert total("link_end_reset", a, b) > 2
    wait_for_one_qp_each(a, b)


@scenario(also="6.1 newest", rdma_only=True)
def test_device_removed_and_added(a, b):
    with Traffic(a, b) as traffic:
        for node in a, b:
            traffic.flows()
            before = node.counters()
            with device_removed(node):
                wait_for_count("link_end_no_device", node, least=before["link_end_no_device"] + 1)
                assert not node.counters()["dma_mappings"]
        traffic.flows()
    assert total("link_end_device_removed", a, b)


def test_address_removed_and_restored(a, b):
    with Traffic(a, b) as traffic:
        traffic.flows()
        with address_removed(a):
            wait_for_count("link_end_no_device", a)
        traffic.flows()


@scenario(only="stock", rdma_only=True)
def test_address_goes_before_its_gid(a, b):
    # A backlog of changes keeps the GID table behind.
    backlog = "".join(f"address {verb} 203.0.113.{n}/32 dev eth0\n"
                      for verb in ("add", "delete") for n in range(1, 200))
    with Traffic(a, b, pause_ms=1) as traffic:
        for _ in range(3):
            traffic.flows()
            before = total("link_end_no_device", a)
            a.run("chrt -f 10 ip -batch -", input=f"{backlog}address delete {a.ip}/24 dev eth0\n")
            wait_for_count("link_end_no_device", a, least=before + 1)
            a.run(f"ip address add {a.ip}/24 dev eth0")
        traffic.flows()


@scenario(roce_only=True, rdma_only=True)
def test_address_resolves_without_an_event(a, b):
    """The CM sleeps until a neighbour changes, and can miss that. Here only a route changes."""
    def resolving():
        return "ADDR_QUERY" in a.run("rdma resource show cm_id").stdout

    tune(a, connect_timeout_ms=60000)
    a.run("ip neighbour flush all; "
          f"ip neighbour replace {b.ip} lladdr 52:54:00:00:00:02 dev eth0; "
          f"ip route add {b.ip} via 192.0.2.99")
    client = Sockets(a).open(a.ip)
    client.send(b"patient", (b.ip, 0))
    wait_until(resolving, "the CM waits for the absent gateway")
    a.run(f"ip route delete {b.ip}")
    assert client.recv() == b"patient"
    assert a.counters()["connects"] == 1
    a.run(f"ip neighbour delete {b.ip} dev eth0")


@scenario(load=False)
def test_peer_loads_its_module_late(a, b):
    a.load()
    client = Sockets(a).open(a.ip)
    client.send(b"early", (b.ip, 0))
    wait_for_count("link_end_no_listener", a, least=3)
    b.load()
    assert client.recv() == b"early"


def test_nothing_waits_for_a_black_holed_peer(a, b):
    """The guest's commands time out, and fail the test, if they wait for the peer."""
    tune(a, orphan_timeout_ms=3600000)
    # An unload does wait for soft-iWARP's connect, which nothing can cancel.
    syn_retries = a.read("/proc/sys/net/ipv4/tcp_syn_retries").strip()
    a.sysctl("net.ipv4.tcp_syn_retries", 2)
    Sockets(b).open(b.ip, 4000)
    closer, victim = Sockets(a), Sockets(a)
    socks = [process.open(a.ip) for process in (closer, victim)]
    socks[0].send(b"", (b.ip, 0))
    socks[0].recv()
    with black_hole(a), black_hole(b) as hole:
        for sock in socks:
            sock.fill(50000, (b.ip, 4000))
        closer.exit()
        victim.process.signal(signal.SIGKILL)
        victim.process.wait(check=False)
        assert a.counters()["orphans"] == 2
        a.run(f"rdg peer reset {b.ip}")
        a.unload()
        assert hole.dropped and not a.rc_qps() and not a.tcp_connections()
    a.sysctl("net.ipv4.tcp_syn_retries", syn_retries)


@scenario(driver="siw", only="debug")
def test_no_worker_hangs_behind_a_blocking_connect(a, b):
    client = Sockets(a).open(a.ip)
    with black_hole(b):
        client.send(b"patient", (b.ip, 0))
        wait_for_count("link_end_timeout", a)
        stacks = a.run("cat /proc/[0-9]*/stack", check=False).stdout
    assert "siw_connect" in stacks and "rdg_qp_close_work" not in stacks, stacks
    assert client.recv() == b"patient"


@scenario(leaks=True, also="debug")
def test_objects_go_when_peers_do(a, b):
    with Traffic(a, b, pause_ms=0) as traffic:
        for node, other in [(a, b), (b, a)] * (1 if context.debug else 3):
            traffic.flows()
            node.run(f"rdg peer reset {other.ip}")
    assert total("link_end_reset", a, b) and total("resumes", a, b)
    tune(a, b, idle_timeout_ms=100, heartbeat_ms=200)
    wait_for_zero("sockets", "peers", "links", "tx_flows", "rx_flows", "tx_queued", "tx_buffers",
                  "rx_buffers", "dma_mappings", on=(a, b))
    assert not a.rc_qps() and not b.rc_qps()


def test_address_moves_to_another_node(a, b):
    service = "192.0.2.50", 4000
    old, new = (Sockets(node).open("0.0.0.0", 4000) for node in (a, b))
    client = old.owner.open(a.ip)
    a.run(f"ip address add {service[0]}/24 dev eth0")
    client.send(b"here", service, confirm=True)
    assert old.recv() == b"here" and not client.notice().error
    a.run(f"ip address delete {service[0]}/24 dev eth0")
    b.run(f"ip address add {service[0]}/24 dev eth0")
    wait_for_count("link_end_disconnected", a)
    client.send(b"there", service)
    assert new.recv() == b"there"
    b.run(f"ip address delete {service[0]}/24 dev eth0")
