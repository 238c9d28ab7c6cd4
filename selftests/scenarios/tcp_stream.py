# SPDX-License-Identifier: GPL-2.0
"""The TCP listener and its streams, against clients of our own that break the rules."""

import contextlib
import re
import socket
import struct

import regions as r
import wire
from admin_lib import ping
from badpeer import OUR_PORT, PORT, Target, beside_traffic
from lib import (TRACING, context, scenario, tune, until_counted, wait_for_count, wait_for_zero,
                 wait_until)
from pod_lib import Pod, batch
from sockets import Sockets
from wire_tcp import (ADD, ANSWER, FRAME, READ, REPLY, REQUEST, SWAP, WRITE, TcpPeer, dial, ends,
                      pdu, read_pdu)

HELLO = wire.HELLO.pack(*wire.Hello(node=1))


@scenario(driver="tcp", also="debug")
def test_requests_that_never_come(a, b):
    client, ports = Sockets(a), iter(range(512, 600))
    request = pdu(REQUEST, ends(a.ip, b.ip) + HELLO)

    @contextlib.contextmanager
    def ended(counter):
        with until_counted(counter, b):
            sock = dial(client, a.ip, next(ports), b.ip)
            yield sock
            assert not read_pdu(sock)

    tune(b, dead_timeout_ms=60000)
    for garbage in (b"GET / HTTP/1.0\r\n\r\n", bytes(8), pdu(FRAME, bytes(16)), pdu(REPLY, HELLO),
                    pdu(REQUEST, length=79), pdu(REQUEST, length=288), pdu(REQUEST, length=1 << 31),
                    request + b"x"):
        with ended("rejected_invalid") as sock:
            sock.send(garbage)
    for head in b"", request[:5], request[:-1]:
        with ended("tcp_handshakes_aborted") as sock:
            sock.send(head)
            client.call("shutdown", sock.fd, socket.SHUT_WR)

    for port in 511, 1024:
        with until_counted("rejected_untrusted", b), contextlib.suppress(ConnectionResetError):
            assert not read_pdu(dial(client, a.ip, port, b.ip))

    # Neither silence nor a trickle moves the deadline.
    tune(b, dead_timeout_ms=1000 * context.slow)
    with ended("tcp_handshakes_expired"):
        pass
    with ended("tcp_handshakes_expired") as sock, contextlib.suppress(ConnectionError):
        for byte in request[:-1]:
            sock.send(bytes([byte]), flags=socket.MSG_NOSIGNAL)
            sock.poll(0, 0.1)
        raise AssertionError("it was allowed to trickle on")
    assert not b.counters()["tcp_handshakes"] and not b.counters()["accepts"]

    # The rules need no request. Otherwise that may come in any pieces.
    b.run(f"rdg acl deny {a.ip}")
    _, _, reply = read_pdu(dial(client, a.ip, next(ports), b.ip))
    assert wire.Hello(*wire.HELLO.unpack(reply)).reject == wire.DENIED
    assert not b.counters()["peers"] and not b.counters()["links"]
    b.run("rdg acl flush")
    tune(b, dead_timeout_ms=60000, connect_timeout_ms=60000)
    sock = dial(client, a.ip, next(ports), b.ip)
    for piece in request[:3], request[3:8], request[8:9], request[9:]:
        sock.send(piece)
    assert read_pdu(sock)[0] == REPLY and b.counters()["accepts"] == 1

    # A request is no way past the limit. It takes a frame to end a handshake.
    if not context.debug:
        for tos in range(1, 70):
            hello = wire.HELLO.pack(*wire.Hello(node=1, tos=tos))
            dial(client, a.ip, 900 + tos, b.ip).send(pdu(REQUEST, ends(a.ip, b.ip) + hello))
        wait_for_count("accepts", b, least=70)
        wait_until(lambda: b.counters()["links"] == b.counters()["peers"] == 64, "six are gone")
        assert b.counters()["tcp_handshakes_evicted"] == 6 and not read_pdu(sock)


@scenario(driver="tcp", only="stock")
def test_a_flood_keeps_nobody_out(a, b):
    def held():
        return b.counters()["tcp_handshakes"]

    def get_in():
        for node in a, pod:
            node.run(ping(b.ip))
            node.run(f"rdg peer reset {b.ip}; {ping(b.ip)}")

    tune(b, dead_timeout_ms=600000)
    pod = Pod(a, 0).on_the_network()
    pod.run(batch(*(f"address add 192.0.2.{n}/24 dev eth0" for n in range(101, 111))))
    flood = f"ulimit -n 4096; exec connects {{}} {b.ip} 619 {pod.ip} {{}} {{}} {{}}".format

    pod.start(flood("hold", 1, 512, 100)).expect("^ready")
    wait_for_count("tcp_handshakes_evicted", b, least=100 - 64)
    assert held() == 64
    pod.start(flood("hold", 11, 700, 60)).expect("^ready", 60)
    wait_for_count("tcp_handshakes_evicted", b, least=100 + 660 - 512)
    assert held() == 512 and len(b.tcp_connections()) == 512
    get_in()

    evicted = b.counters()["tcp_handshakes_evicted"]
    floods = [pod.start(flood("churn", 11, port, 60)) for port in (800, 2000)]
    wait_for_count("tcp_handshakes_evicted", b, least=evicted + 100)
    get_in()
    counters = b.counters()
    assert counters["rejected_untrusted"] and counters["tcp_handshakes"] <= 513
    assert counters["peers"] == 2 and all(flood.status is None for flood in floods)
    pod.delete()
    wait_for_zero("tcp_handshakes", on=[b])


class Leases:
    """The test peer's side of one-sided operations."""

    def __init__(self, peer):
        self.peer = peer

    def next(self, kind):
        self.peer.until(lambda: self.peer.leasing)
        found, body = self.peer.leasing.pop(0)
        assert found == kind
        return body

    def take(self, cookie, length, access, offset=0):
        """Returns the rkey."""
        self.peer.send(wire.record(wire.LEASE_REQ, 0, struct.pack(
            ">QQQIIB", cookie, 1, offset, length, length, access)))
        _, rkey, denial = struct.unpack(">QIB", self.next(wire.LEASE))
        assert not denial
        return rkey

    def give_back(self):
        self.peer.send(wire.record(wire.RETURN, 0, b"\1\0\0"))

    def grant(self):
        self.next(wire.LEASE_REQ)
        self.peer.send(wire.record(wire.LEASE, 0, struct.pack(">QIB", 0, 5, 0)))

    def pdus(self):
        self.peer.probe()
        found, self.peer.pdus = self.peer.pdus, []
        return found


@scenario(driver="tcp")
def test_transfers_by_the_book(a, b):
    target, peer = Target(b), TcpPeer(a, b.ip)
    sock, leases = target.socket, Leases(peer)
    region = sock.owner.buffer(10000, misalign=4000)
    cookie = r.rdg_get_mr(sock, region, r.MR_READ | r.MR_WRITE | r.MR_ATOMIC)
    peer.connect()

    def transfer(kind, body, length, access):
        data = pdu(kind, body, leases.take(cookie, length, access, offset=8))
        for piece in data[:3], data[3:11], data[11:]:
            peer.write(piece)
        answers = leases.pdus()
        leases.give_back()
        return answers

    data = context.rng.randbytes(9000)
    assert not transfer(WRITE, data, 9000, r.MR_WRITE)
    assert bytes(region) == bytes(8) + data + bytes(992)
    assert transfer(READ, b"", 9000, r.MR_READ) == [(ANSWER, 0, data)]
    old = r.number(region[8:16])
    assert transfer(SWAP, struct.pack(">QQ", old, 40), 8, r.MR_ATOMIC) == \
        [(ANSWER, 0, old.to_bytes(8))]
    assert transfer(ADD, (2).to_bytes(8), 8, r.MR_ATOMIC) == [(ANSWER, 0, (40).to_bytes(8))]
    assert r.number(region[8:16]) == 42

    local = sock.owner.buffer(100)
    sock.send(b"", (a.ip, OUR_PORT), control=[r.transfer(7, local)])
    sock.send(b"", (a.ip, OUR_PORT), control=[r.write(7, region[8:16])])
    leases.grant()
    assert leases.pdus() == [(READ, 5, b"")]
    peer.write(pdu(ANSWER, data[:100]))
    leases.next(wire.RETURN)
    peer.take()
    peer.probe()
    leases.grant()
    assert leases.pdus() == [(WRITE, 5, (42).to_bytes(8, "little"))] and bytes(local) == data[:100]


@scenario(driver="tcp", also="debug")
def test_bad_pdus(a, b, c):
    with beside_traffic(b, c) as target:
        target.stop_reconnecting()
        peer = TcpPeer(a, b.ip)
        sock, leases, errors = target.socket, Leases(peer), []
        region = sock.owner.buffer(131072, pattern=1)
        cookie = r.rdg_get_mr(sock, region, r.MR_READ | r.MR_WRITE | r.MR_ATOMIC)
        b.write(f"{TRACING}/trace", "")
        b.write(f"{TRACING}/events/rdg/rdg_protocol_error/enable", 1)

        @contextlib.contextmanager
        def ends_link(error):
            errors.append(error)
            with target.counts("link_end_protocol", f"{len(errors)}, {error}"):
                peer.restart()
                peer.connect()
                yield
                peer.wait_for_end()

        for error, data in (("pdu_type", pdu(0)), ("pdu_type", pdu(REPLY, HELLO)),
                            ("pdu_length", pdu(WRITE, length=131073)),
                            ("pdu_length", pdu(SWAP, bytes(8))),
                            ("pdu_lease", pdu(WRITE, b"x")), ("pdu_lease", pdu(READ, lease=255)),
                            ("pdu_answer", pdu(ANSWER, b"x"))):
            with ends_link(error):
                peer.write(data)
        # A lease allows one transfer, of its own kind and length, until it is returned.
        for access, kind, body in ((r.MR_READ, WRITE, bytes(8)), (r.MR_WRITE, READ, b""),
                                   (r.MR_WRITE, WRITE, bytes(9)), (r.MR_WRITE, ADD, b"\1" * 8)):
            with ends_link("pdu_lease"):
                peer.write(pdu(kind, body, leases.take(cookie, 8, access)))
        with ends_link("pdu_lease"):
            peer.write(2 * pdu(READ, lease=leases.take(cookie, 8, r.MR_READ)))
        with ends_link("pdu_lease"):
            rkey = leases.take(cookie, 8, r.MR_WRITE)
            leases.give_back()
            peer.write(pdu(WRITE, bytes(8), rkey))
        assert region.holds(1)

        # We read nothing, so the last answers cannot leave.
        errors.append("return_before_answer")
        with target.counts("link_end_protocol"):
            peer.restart()
            peer.connect()
            rkeys = [leases.take(cookie, 131072, r.MR_READ) for _ in range(16)]
            peer.write(b"".join(pdu(READ, lease=rkey) for rkey in rkeys))
            peer.send_now(wire.record(wire.RETURN, 0, b"\x10\0\0"))
        r.free_mr(sock, cookie)

        with ends_link("pdu_answer"):
            sock.send(b"", (a.ip, OUR_PORT), control=[r.transfer(7, region[:100])])
            leases.grant()
            leases.pdus()
            peer.write(pdu(ANSWER, bytes(101)))
        assert region.holds(1)

        b.write(f"{TRACING}/events/rdg/rdg_protocol_error/enable", 0)
        assert re.findall(r"rdg_protocol_error: .* error=(\w+)", b.read(f"{TRACING}/trace")) == \
            errors
        b.write(f"{TRACING}/trace", "")


@scenario(driver="tcp", only="stock")
def test_an_answer_that_never_comes_holds_up_no_close(a, b):
    target, peer = Target(b), TcpPeer(a, b.ip)
    target.stop_reconnecting()
    # On a link that is up, the new timeout could pass before the old heartbeat has asked.
    target.set(heartbeat_ms=200, dead_timeout_ms=2000)
    owner = target.socket.owner
    read = r.transfer(7, owner.buffer(100))
    with target.counts("link_end_lease_timeout"):
        peer.connect()
        target.socket.send(b"", (a.ip, OUR_PORT), control=[read])
        Leases(peer).grant()
        # A close that came before the lease would have nothing to wait for.
        peer.probe()
        owner.process.close_stdin()
        with contextlib.suppress(wire.LinkDown):
            peer.until(lambda: False)
    owner.process.wait()


@scenario(driver="tcp", only="stock")
def test_a_link_that_is_half_closed(a, b):
    def connections():
        return {tuple(line.split()[3:]) for node in (a, b)
                for line in node.run("ss -Htn state connected").stdout.splitlines()}

    # Those of an earlier test's programs may still be in TIME-WAIT.
    earlier = connections()
    target, peer = Target(b), TcpPeer(a, b.ip)
    target.stop_reconnecting()
    peer.connect()
    peer.send_datagram(OUR_PORT, PORT, b"before the end")
    assert len(connections() - earlier) == 2
    with target.counts("link_end_disconnected"):
        peer.write(pdu(FRAME, bytes(10), length=1000))
        peer.process.call("shutdown", peer.sock.fd, socket.SHUT_WR)
        peer.wait_for_end()
    assert target.socket.recv() == b"before the end"
    wait_until(lambda: connections() <= earlier, "no connection lingers")
    wait_for_zero("links", "rx_buffers", "tx_buffers", on=[b])
