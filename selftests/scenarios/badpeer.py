# SPDX-License-Identifier: GPL-2.0
"""The module against a peer of our own, which first keeps the protocol and then breaks it.

The test peer has the lowest address, so its requests win any race.
"""

import contextlib
import errno
import re
import socket

import wire
from lib import TRACING, context, scenario, tune, wait_until
from sockets import DELIVERED, NOT_DELIVERED, RECVERR, UNKNOWN, Sockets
from traffic import Traffic
from wire import (ABORT, AGREED, ASK, DATA, END, GRANT, LAST, MORE, REFUSE, STAY, Datagram, first,
                  grant, record, refuse)
from wire_tcp import peer_to

PORT, OUR_PORT, UNBOUND = 4000, 77, 4001
PIECE = bytes(1024)


class Target:
    """The node under test, with a socket at PORT and time for a peer that lives on the host."""

    def __init__(self, node, **settings):
        self.node = node
        self.socket = Sockets(node).open(node.ip, PORT, RECVERR)
        self.counters = node.counters
        self.set(connect_timeout_ms=60000, dead_timeout_ms=600000, **settings)

    def set(self, **settings):
        tune(self.node, **settings)

    def stop_reconnecting(self):
        self.set(backoff_min_ms=60000, backoff_max_ms=60000)

    @contextlib.contextmanager
    def counts(self, counter, case=""):
        before = self.counters()[counter]
        try:
            yield
            wait_until(lambda: self.counters()[counter] > before, f"{counter} rises")
            assert self.counters()[counter] == before + 1
        except Exception as error:
            error.add_note(f"in the case: {case or counter}")
            raise


@contextlib.contextmanager
def beside_traffic(node, bystander):
    """Yields the Target, whose link to the bystander must carry on untouched."""
    target = Target(node)
    bystander.sysctl("net.rdg.dead_timeout_ms", 600000)
    with Traffic(node, bystander, processes=1, largest=4096, pause_ms=200) as traffic:
        traffic.flows()
        before = bystander.counters()
        yield target
        traffic.flows()
    after = bystander.counters()
    changed = [name for name in after if after[name] != before[name]]
    assert not [name for name in changed if name.startswith("link_end_")], changed


@scenario(roce_only=True, also="tcp")
def test_keeping_the_protocol(a, b):
    target, peer = Target(b), peer_to(a, b.ip)
    target.stop_reconnecting()
    sock, us = target.socket, (a.ip, OUR_PORT)
    hello = peer.connect()

    # Together these need grants, and the long ones fragments.
    for size in 0, 1, 4000, 9000, 20000, 5:
        data = context.rng.randbytes(size)
        peer.send_datagram(OUR_PORT, PORT, data)
        assert sock.recvmsg()[:2] == (data, us)
    data = context.rng.randbytes(10000)
    peer.send_datagram(OUR_PORT, 0, data)
    assert peer.take() == Datagram(0, OUR_PORT, data)

    # That echo spent the flow's credit.
    with target.counts("tx_flow_stalls"):
        sock.send(b"held", us, id=1)
    peer.probe()
    assert not peer.inbox
    peer.send(grant(OUR_PORT, 1 << 20))
    while not peer.inbox:
        peer.receive()
    peer.send_now(refuse(peer.rx_next - 1))
    assert peer.take().data == b"held"
    assert sock.notice() == (us, 1, NOT_DELIVERED, errno.ECONNREFUSED)

    peer.send_datagram(OUR_PORT, UNBOUND, b"nobody")
    peer.until(lambda: peer.refused)
    assert peer.refused == [(peer.tx_next - 1, 1)]

    peer.send(first(PORT, 5000, PIECE, OUR_PORT), record(ABORT, PORT))
    peer.send_datagram(OUR_PORT, PORT, b"after the abort")
    assert sock.recv() == b"after the abort"

    # A resume brings again what we say did not arrive, and repeats the grants.
    peer.probe()
    sock.send(b"again", us, id=2, confirm=True)
    peer.send()
    while not peer.inbox:
        peer.receive()
    peer.inbox.clear()
    peer.rx_next -= 1
    with target.counts("link_end_disconnected"):
        peer.disconnect()
    limits = peer.limit.copy()
    peer.limit.clear()
    assert peer.connect() == hello._replace(next=peer.tx_next)
    assert peer.take().data == b"again" and peer.limit == limits
    peer.probe()
    assert sock.notice() == (us, 2, DELIVERED, 0)
    assert target.counters()["tx_resent"] == 1

    peer.send(close=ASK)
    peer.until(lambda: peer.close == STAY)
    peer.send(*(record(END, port) for port in (0, PORT, UNBOUND)))
    peer.until(lambda: peer.ended == [OUR_PORT])
    with target.counts("link_end_idle"):
        peer.send(close=ASK)
        peer.until(lambda: peer.close == AGREED)
        peer.disconnect()

    # A restart leaves in doubt what was sent, and only what follows reaches us.
    assert peer.connect().epoch != hello.epoch
    sock.send(b"in doubt", us, id=3)
    with target.counts("link_end_disconnected"):
        peer.disconnect()
    sock.send(b"new", us)
    peer.restart()
    with target.counts("peer_restarts"):
        peer.connect()
    assert sock.notice() == (us, 3, UNKNOWN, errno.ECONNRESET)
    assert peer.take().data == b"new"

    with target.counts("link_end_goodbye"):
        peer.send(close=wire.GOODBYE)
        peer.wait_for_end()
    assert not target.counters()["link_end_protocol"]


@scenario(roce_only=True)
def test_requests(a, b, c):
    with beside_traffic(b, c) as target:
        target.stop_reconnecting()
        peer = peer_to(a, b.ip)
        with target.counts("rejected_untrusted"):
            assert peer.request(port=1024).magic == bytes(4)
        for versions in {"version": 0}, {"version": 3, "min_version": 2}:
            with target.counts("rejected_version", versions):
                assert peer.request(**versions).reject == wire.VERSION

        # A later version's request. Peer checks that the reply has version 1 and no new feature.
        peer.connect(version=9, features=0xffffffff, length=56, extra=b"\xff" * 8)
        peer.send_datagram(OUR_PORT, 0, b"hello")
        assert peer.take().data == b"hello"
        peer.probe()
        with target.counts("link_end_disconnected"):
            peer.disconnect()

        for wrong in ({"magic": b"RDS!"}, {"length": 47}, {"length": 57}, {"reject": 1},
                      {"frame_size": 4095}, {"frame_size": 65537}, {"node": 0},
                      {"node": peer.node ^ 1}, {"next": 0}, {"next": 2}):
            with target.counts("rejected_invalid", wrong):
                assert peer.request(**wrong).reject == wire.INVALID

        # A request that no frame follows does not end the epoch.
        epoch = peer.epoch
        with target.counts("link_end_disconnected"):
            stale = peer_to(a, b.ip)
            assert stale.request(port=601).epoch != epoch
            stale.disconnect()
        assert peer.connect().epoch == epoch

        with target.counts("rejected_busy", "the address of a live peer"):
            assert peer_to(c, b.ip).request().reject == wire.BUSY


@scenario(roce_only=True)
def test_replies(a, b, c):
    a.unload()
    peer = peer_to(a, b.ip)
    peer.listen()
    with beside_traffic(b, c) as target:
        target.set(backoff_max_ms=10)
        target.socket.send(b"patient", (a.ip, OUR_PORT))
        for cause, counter in ((wire.RACE, "race"), (wire.BUSY, "busy"), (wire.LIMIT, "peer_limit"),
                               (wire.VERSION, "version"), (wire.INVALID, "protocol"),
                               (200, "disconnected")):
            peer.requested()
            with target.counts(f"link_end_{counter}"):
                peer.reject(cause)
        for wrong, counter in (({"magic": b"RDS!"}, "protocol"), ({"epoch": 0}, "protocol"),
                               ({"version": 2, "min_version": 2}, "version")):
            request = peer.requested()
            with target.counts(f"link_end_{counter}", wrong):
                peer.accept(request, **wrong)
                peer.wait_for_end()

        peer.accept(peer.requested())
        assert peer.take() == Datagram(PORT, OUR_PORT, b"patient")
        peer.probe()
        request = peer.requested()
        assert request.epoch == peer.epoch
        with target.counts("link_end_protocol", "a resume past what was sent"):
            peer.accept(request, next=2)
            peer.wait_for_end()

        peer.requested()
        target.socket.send(b"unwanted", (a.ip, OUR_PORT), id=1)
        with target.counts("link_end_denied_by_peer"):
            peer.reject(wire.DENIED)
        assert target.socket.notice()[1:] == (1, NOT_DELIVERED, errno.EPERM)


BEGUN = first(UNBOUND, 3000, PIECE)
# Each case has the name under which its error is traced.
BAD_RECORDS = {
    "half a record header": ("record_cut_short", [bytes([DATA, 0, 0, 0])]),
    "a record past the frame's end": ("record_cut_short", [record(DATA, UNBOUND, b"x", length=2)]),
    "an unknown type": ("record_type", [record(0x7f)]),
    "an unknown record flag": ("record_flags", [record(DATA, UNBOUND, bytes(8), flags=0x80)]),
    "a short FIRST": ("record_length", [first(UNBOUND, 3000, PIECE[1:])]),
    "a FIRST of over 1 MiB": ("datagram_total", [first(UNBOUND, (1 << 20) + 1, PIECE)]),
    "DATA inside a datagram": ("datagram_unfinished", [BEGUN, record(DATA, UNBOUND)]),
    "MORE of nothing": ("datagram_not_begun", [record(MORE, UNBOUND, PIECE)]),
    "MORE past the total": ("fragment_misses_total", [BEGUN, record(MORE, UNBOUND, 2 * PIECE)]),
    "LAST short of the total": ("fragment_misses_total", [BEGUN, record(LAST, UNBOUND, PIECE)]),
    "ABORT of nothing": ("datagram_not_begun", [record(ABORT, UNBOUND)]),
    "END inside a datagram": ("datagram_unfinished", [BEGUN, record(END, UNBOUND)]),
    "a short GRANT": ("record_length", [record(GRANT, UNBOUND, bytes(7))]),
    "a long REFUSE": ("record_length", [record(REFUSE, 0, bytes(10))]),
    "a PATH with no secret": ("path_half_offer", [record(wire.PATH, 0, bytes(8) + b"\1" * 20)]),
    "a short CANDIDATES": ("record_length", [record(wire.CANDIDATES, 0, b"\1")]),
    "a WATCH that does nothing": ("watch_op", [record(wire.WATCH, 0, bytes(21))]),
    "a PAUSE without the feature": ("record_type", [record(wire.PAUSE, 0, bytes(5))]),
    "REFUSE of what was never sent": ("refuse_of_no_datagram", [refuse(0)]),
}
BAD_HEADERS = {
    "an unknown flag": ("frame_flags", {"flags": 0x10}),
    "an unknown close": ("frame_close", {"close": 8}),
    "AGREED without ASK": ("agreed_without_ask", {"close": AGREED}),
    "too many credits": ("frame_too_many_credits", {"credits": 65535}),
    "a gap in the numbers": ("frame_seq", {"seq": 1}),
    "an ack of what was never sent": ("ack_of_unsent", {"ack": 1}),
}


@scenario(also="debug", roce_only=True)
def test_frames(a, b, c):
    with beside_traffic(b, c) as target:
        target.stop_reconnecting()
        peer = peer_to(a, b.ip)
        b.write(f"{TRACING}/events/rdg/rdg_protocol_error/enable", 1)
        errors = []

        @contextlib.contextmanager
        def ends_link(case, error):
            if error:
                errors.append(error)
            with target.counts("link_end_protocol" if error else "link_end_qp_error", case):
                peer.restart()
                peer.connect()
                yield
                peer.wait_for_end()

        for case, (error, records) in BAD_RECORDS.items():
            with ends_link(case, error):
                peer.send(*records)
        for case, (error, header) in BAD_HEADERS.items():
            with ends_link(case, error):
                peer.send(**header)
        for size in 0, 15:
            with ends_link(f"a frame of {size} bytes", "frame_too_short"):
                peer.send_bytes(bytes(size))
        # Soft-RoCE does not report this as a length error.
        with ends_link("a frame longer than the buffer", context.tcp and "frame_too_long"):
            peer.send_bytes(bytes(32769))

        with ends_link("an ack that goes back", "ack_goes_back"):
            peer.send_datagram(OUR_PORT, 0, b"")
            peer.take()
            peer.probe()
            peer.send(ack=0)
        with ends_link("REFUSE of a refusal", "refuse_of_no_datagram"):
            peer.send_datagram(OUR_PORT, UNBOUND, b"")
            while not peer.refused:
                peer.receive()
            peer.send_now(refuse(0))
        with ends_link("no link credit", "frame_without_credit"):
            # With no credits from us it soon cannot send us any. Over TCP it gives four times
            # its ring at first, and each of its last four frames may give as many again.
            ring = int(b.read("/proc/sys/net/rdg/rx_ring"))
            for _ in range(5 * 4 * ring + 1 if context.tcp else ring):
                peer.send_now(credits=0)

        # The first datagram fills the smallest buffer, so the first credit is all there is.
        target.socket.set(socket.SO_RCVBUF, 0, socket.SOL_SOCKET)
        filler = record(DATA, PORT, bytes(4000))
        with ends_link("no flow credit", "datagram_without_credit"):
            peer.send(*[filler] * 8)
        assert target.socket.drain() == 2
        with ends_link("END to gain credit", "end_without_credit"):
            peer.send(filler, record(END, PORT))

        b.write(f"{TRACING}/events/rdg/rdg_protocol_error/enable", 0)
        trace = b.read(f"{TRACING}/trace")
        assert re.findall(rf"rdg_protocol_error: .* remote=::ffff:{a.ip} error=(\w+)",
                          trace) == errors

        # The peer itself is none the worse.
        peer.connect()
        peer.send_datagram(OUR_PORT, 0, b"still here")
        assert peer.take().data == b"still here"
