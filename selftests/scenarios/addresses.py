# SPDX-License-Identifier: GPL-2.0
"""Addresses that come, go and move; interfaces, marks and VRFs."""

import errno
import socket
import struct

import regions as r
from admin_lib import check_errors, hold_back, ping, query
from lib import address_removed, context, parallel, scenario, tune, wait_until
from pod_lib import batch, exchange
from sockets import DELIVERED, RECVERR, Sockets, fails_with

IP_PKTINFO, IP_FREEBIND, SO_MARK = 8, 15, 36
SERVICE = "192.0.2.77"
IN_RED = "ip vrf exec red"


def service(verb, node):
    node.run(f"ip address {verb} {SERVICE}/24 dev eth0")


def fate(sock, to, data=b""):
    sock.send(data, to, confirm=True)
    return sock.notice(30).error


def ifindex(node, name):
    return int(node.read(f"/sys/class/net/{name}/ifindex"))


def test_a_server_binds_before_its_address_comes(a, b):
    client, server = Sockets(a).open(a.ip), Sockets(b).open()
    server.set(IP_FREEBIND, 1, socket.IPPROTO_IP)
    server.bind((SERVICE, 4000))
    b.sysctl("net.ipv4.ip_nonlocal_bind", 1)
    second = server.owner.open(SERVICE, 4001)
    b.sysctl("net.ipv4.ip_nonlocal_bind", 0)
    with fails_with(errno.EADDRNOTAVAIL):
        server.send(b"forged", client.name)

    client.send(b"early", server.name)
    service("add", b)
    assert server.recv(30) == b"early"
    exchange(client, second)
    service("delete", b)
    with fails_with(errno.EADDRNOTAVAIL):
        server.send(b"forged", client.name)
    assert not client.drain()


@scenario(also="tcp", uses="ipv6")
def test_a_wildcard_answers_from_the_address_that_was_asked(a, b):
    second6 = "2001:db8:1::77"
    service("add", b)
    b.run(f"ip address add {second6}/64 dev eth0 nodad preferred_lft 0")
    clients, server = Sockets(a), Sockets(b).open("::", 4000)
    for host, level, option in ((SERVICE, socket.IPPROTO_IP, IP_PKTINFO),
                                (second6, socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO)):
        server.set(option, 1, level)
        client = clients.open()
        client.connect((host, 4000))
        client.send(b"who?")
        request = server.recvmsg(timeout=30)
        (_, _, info), = request.control
        assert struct.unpack_from("i" if host == SERVICE else "16xi", info) == (ifindex(b, "eth0"),)
        server.send(b"me", request.source, control=request.control)
        assert client.recvmsg()[:2] == (b"me", (host, 4000))
    service("delete", b)
    b.run(f"ip address delete {second6}/64 dev eth0")


@scenario(also="tcp")
def test_every_client_follows_a_service_address(a, b):
    tune(a, b, dead_timeout_ms=2000 * context.slow)
    processes = {node: Sockets(node) for node in (a, b)}
    servers = {node: process.open("0.0.0.0", 4000) for node, process in processes.items()}
    clients = [process.open(host, 0, RECVERR)
               for node, process in processes.items() for host in (None, node.ip)]
    for home, other in (a, b), (b, a), (a, b):
        service("add", home)
        other.run("ip neighbour flush dev eth0")
        for client in clients:
            # What was sent into the old link is in doubt, and is reported so.
            assert fate(client, (SERVICE, 4000), b"first") in (0, errno.ECONNRESET)
            assert not fate(client, (SERVICE, 4000), b"second")
        assert servers[home].drain() >= len(clients) and not servers[other].drain()
        service("delete", home)


def test_a_wildcard_chooses_again(a, b):
    tune(a, dead_timeout_ms=2000 * context.slow)
    service("add", a)
    a.run(f"ip route add {b.ip} dev eth0 src {SERVICE} protocol static")
    process, server = Sockets(a), Sockets(b).open(b.ip, 4000)
    client, named = process.open(None, 0, RECVERR), process.open(SERVICE, 0, RECVERR)
    assert exchange(client, server)[0] == SERVICE
    stopped = server.owner.open(b.ip)
    hold_back(client, stopped)
    named.send(b"patient", stopped.name)

    service("delete", a)
    assert exchange(client, server)[0] == a.ip
    report = client.notice(30)
    assert (report.to, report.error) == (stopped.name, errno.EADDRNOTAVAIL)
    wait_until(lambda: not client.unsettled, "all that cannot be sent is reported")

    # A socket that named the address waits for it, as it would for a node.
    with fails_with(errno.EADDRNOTAVAIL):
        named.send(b"forged", server.name)
    assert named.unsettled
    service("add", a)
    while stopped.recv(30) != b"patient":
        pass
    service("delete", a)


def test_a_short_absence_is_not_noticed(a, b):
    tune(a, dead_timeout_ms=60000)
    process, server = Sockets(a), Sockets(b).open(b.ip, 4000)
    clients = process.open(None, 0, RECVERR), process.open(a.ip, 0, RECVERR)
    for client in clients:
        exchange(client, server)
    with address_removed(a):
        for client in clients:
            client.send(b"meanwhile", server.name, confirm=True)
    a.run(f"rdg peer reset {b.ip}")
    assert [client.notice(30).fate for client in clients] == [DELIVERED] * 2


@scenario(rxe=2, only="stock", also="tcp")
def test_interfaces_and_marks(a, b):
    clients, servers = Sockets(a), Sockets(b)
    by_device = [servers.open(), servers.open()]
    for net, server in enumerate(by_device):
        server.bind_to_device(f"eth{net}")
        server.bind(("0.0.0.0", 4000))
    for net, server in enumerate(by_device):
        assert exchange(clients.open(), server, (b.ips[net], 4000))[0] == a.ips[net]
    by_device[0].close()
    assert fate(clients.open(), (b.ip, 4000)) == errno.ECONNREFUSED

    # An interface or a mark picks the source. One that no link can follow changes nothing.
    service("add", a)
    a.run(batch(f"route add {b.ip} dev eth0 src {SERVICE} table 7 protocol static",
                "rule add fwmark 7 table 7 protocol static",
                "rule add fwmark 8 prohibit protocol static",
                f"route add {b.ip} dev eth1 table 9 protocol static",
                "rule add fwmark 9 table 9 protocol static"))
    client, server = clients.open(), servers.open(b.ip, 4001)
    for mark, source in (0, a.ip), (7, SERVICE), (8, a.ip), (9, a.ip), (10, a.ip):
        client.set(SO_MARK, mark, socket.SOL_SOCKET)
        assert exchange(client, server)[0] == source
    client = clients.open()
    client.bind_to_device("eth1")
    assert exchange(client, server)[0] == a.ip
    service("delete", a)


def make_vrfs(*nodes):
    parallel(lambda node: node.run(batch(
        "link add red group 9 up type vrf table 10", "link set eth1 master red",
        "route add unreachable default table 10 protocol static",
        f"address replace {node.ip6s[1]}/64 dev eth1 nodad")), nodes)


@scenario(driver="tcp", only="stock", also="6.1 newest")
def test_vrfs_over_tcp(a, b):
    make_vrfs(a, b)
    inside = {node: Sockets(node, prefix=IN_RED) for node in (a, b)}
    outside = {node: Sockets(node) for node in (a, b)}
    red, plain = inside[b].open("::", 4000), outside[b].open("::", 4000)
    for host, source in (b.ips[1], a.ips[1]), (b.ip6s[1], a.ip6s[1]):
        assert exchange(inside[a].open(), red, (host, 4000))[0] == source
    assert exchange(outside[a].open(), plain, (b.ip, 4000))[0] == a.ip
    assert exchange(inside[b].open(b.ips[1]), red, (b.ips[1], 4000))[0] == b.ips[1]
    assert {peer["remote"]: peer["vrf"] for peer in query(a, "peer")} == {
        b.ip: None, b.ips[1]: "red", b.ip6s[1]: "red"}
    assert {sock["vrf"] for sock in query(b, "socket show port 4000")} == {None, "red"}

    # Nothing crosses between the two, not even with a cookie or within a node.
    cookie = r.get_mr(red, inside[b].buffer(8))
    stranger = outside[a].open()
    stranger.send(b"", (b.ip, 4000), control=[r.write(cookie, outside[a].buffer(8))])
    assert r.statuses(stranger) == [(0, r.REMOTE_ERROR)]
    plain.close()
    assert fate(outside[a].open(), (b.ip, 4000)) == errno.ECONNREFUSED
    assert fate(outside[b].open(), ("127.0.0.1", 4000)) == errno.ECONNREFUSED
    with fails_with(errno.ENETUNREACH):
        inside[a].open().send(b"", (b.ip, 4000))
    for process, host in (inside[b], b.ip), (outside[b], b.ips[1]):
        with fails_with(errno.EADDRNOTAVAIL):
            process.open(host)

    # The option does what the cgroup's hook did, and a group keeps to its VRF too.
    member, sender = inside[b].open(b.ips[1], 4001), outside[a].open()
    member.join("239.1.2.3")
    sender.bind_to_device("eth1")
    sender.bind((a.ips[1], 0))
    sender.await_members(("239.1.2.3", 4001), 1)
    sender.send(100000, ("239.1.2.3", 4001))
    assert member.recvmsg().source == sender.name

    # With this setting the ordinary listener serves every VRF.
    b.sysctl("net.ipv4.tcp_l3mdev_accept", 1)
    tune(b, tcp=0)
    tune(b, tcp=1)
    a.run(f"{IN_RED} {ping(b.ips[1])}")
    b.sysctl("net.ipv4.tcp_l3mdev_accept", 0)


@scenario(driver="tcp", only="stock", long=True)
def test_one_address_in_two_vrfs(a, b):
    make_vrfs(a, b)
    for node in a, b:
        node.run(f"ip address add {node.ip}/24 dev eth1")
    for prefix in "", IN_RED:
        exchange(Sockets(a, prefix=prefix).open(a.ip, 4000),
                 Sockets(b, prefix=prefix).open(b.ip, 4000))
    assert sorted(peer["vrf"] or "" for peer in query(b, "peer")) == ["", "red"]
    for node in a, b:
        node.run(f"ip address delete {node.ip}/24 dev eth1")


@scenario(rxe=2, only="stock", rdma_only=True, roce_only=True)
def test_vrfs_over_rdma(a, b):
    make_vrfs(a, b)
    cause = "RDMA cannot follow this VRF"
    check_errors(a, 2, {f"{IN_RED} {ping(b.ips[1])}": cause,
                        f"rdg dev get {a.ips[1]} vrf red": cause})
    with fails_with(errno.EXDEV):
        Sockets(a, prefix=IN_RED).open(a.ips[1])
    tune(a, b, tcp=1)
    a.run(f"{IN_RED} {ping(b.ips[1])}")
    assert query(a, "peer")[0]["transport"] == "tcp"
