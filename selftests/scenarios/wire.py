# SPDX-License-Identifier: GPL-2.0
"""A second implementation of Documentation/protocol.md, which shares no code with the module.

It runs on the host and uses a guest's link through progs/testpeer.c. It checks
what it receives, and sends what it is told to, right or wrong. It only keeps
the records of one-sided operations, for a test to act on.
"""

import struct
import time
from collections import Counter, defaultdict, namedtuple

from lib import context

RACE, BUSY, DENIED, LIMIT, VERSION, INVALID, NO_PATH = range(1, 8)
ACK_NOW, PROBE, PROBE_REPLY, STARVED = 1, 2, 4, 8
ASK, STAY, AGREED, GOODBYE = range(1, 5)
DATA, FIRST, MORE, LAST, ABORT, END, GRANT, REFUSE = range(1, 9)
LEASE_REQ, LEASE, RETURN, PATH, READY, CANDIDATES, WATCH, PAUSE, RESERVE, ADMIT = range(9, 19)
USED = 2
FEATURES = 0x3f
BEACON, PART, PULL, POLL, FINISH, SEEK, JOIN, ACK, LEAVE = range(1, 10)
NUMBERED = DATA, LAST, END, REFUSE, WATCH
LINK_CREDITS, FLOW_CREDIT, OVERHEAD = 4, 8192, 256

HELLO = struct.Struct(">4sBBBBIIBB2xIQQQ")
FRAME = struct.Struct(">BBHIQ")
RECORD = struct.Struct(">BBHHH")
LETTER = struct.Struct(">4sBBH4s4sQQQIIIH2x")

Hello = namedtuple("Hello", "magic length version min_version reject features frame_size tos "
                   "flags ticket node epoch next",
                   defaults=(b"RDG!", 48, 1, 1, 0, 0, 4096, *[0] * 6))
Letter = namedtuple("Letter", "magic type flags port group source stream seq value offset length "
                    "join_id sport", defaults=(b"RDGM", *[0] * 12))
Offer = namedtuple("Offer", "secret ticket address")
Datagram = namedtuple("Datagram", "sport dport data")


class LinkDown(Exception):
    pass


def record(kind, dport=0, body=b"", sport=0, flags=0, length=None):
    return RECORD.pack(kind, flags, len(body) if length is None else length, sport, dport) + body


def first(dport, total, payload, sport=0):
    return record(FIRST, dport, total.to_bytes(4) + payload, sport)


def grant(dport, limit):
    return record(GRANT, dport, limit.to_bytes(8))


def refuse(number, cause=1):
    return record(REFUSE, 0, number.to_bytes(8) + bytes([cause]))


class Peer:
    """The end at `node` of a peer whose other end is at the address `remote`."""

    def __init__(self, node, remote):
        self.process = node.start("exec testpeer")
        self.local, self.remote = node.ip, remote
        self.restart()

    def restart(self):
        self.node = context.rng.randrange(1, 1 << 64)
        self._begin(0)

    def _begin(self, epoch):
        self.epoch = epoch
        self.tx_next = self.tx_acked = self.rx_next = 0
        self.used, self.limit = Counter(), defaultdict(lambda: FLOW_CREDIT)
        self.inbox, self.refused, self.ended, self.leasing = [], [], [], []
        self.offer = None

    def _tell(self, *words):
        self.process.write(" ".join(map(str, words)) + "\n")

    def _ask(self, *words):
        self._tell(*words)
        line = self.process.readline()
        assert line, f"no answer from {self.process}"
        kind, _, data = line.strip().partition(" ")
        return kind, bytes.fromhex(data)

    def _hello(self, fields, extra=b""):
        hello = Hello(node=self.node, epoch=self.epoch, next=self.rx_next)._replace(**fields)
        return (HELLO.pack(*hello) + extra).hex()

    def _new_link(self):
        self.credits, self.owed = LINK_CREDITS, 0
        self.flags = self.close = 0
        self._partial = {}

    def disconnect(self):
        self._tell("close")

    def request(self, port=600, extra=b"", **fields):
        """Returns the answer's hello, and commits to it if it accepts."""
        self.disconnect()
        kind, data = self._ask("connect", self.local, port, self.remote, self._hello(fields, extra))
        reply = Hello(*HELLO.unpack_from(data))
        if kind == "accept":
            assert reply[:5] == Hello()[:5] and reply.node and reply.epoch, reply
            assert reply.features == fields.get("features", 0) & FEATURES, reply
            if reply.epoch != self.epoch:
                self._begin(reply.epoch)
            assert self.tx_acked <= reply.next <= self.tx_next, reply
            self.tx_next = reply.next
            self._new_link()
        return reply

    def connect(self, **request):
        reply = self.request(**request)
        assert reply.node, f"rejected: {reply}"
        self.probe()
        return reply

    def listen(self):
        self._ask("listen", self.local)

    def requested(self):
        self.disconnect()
        return Hello(*HELLO.unpack_from(self._ask("request")[1]))

    def accept(self, request, **fields):
        if not request.epoch or request.epoch != self.epoch:
            self._begin(context.rng.randrange(1, 1 << 64))
        self._new_link()
        self._tell("accept", self._hello(fields))

    def reject(self, cause):
        self._tell("reject", self._hello({"reject": cause}))

    def send_bytes(self, frame):
        self._tell("send", frame.hex())

    def send_now(self, *records, flags=0, close=0, **wrong):
        """Sends a frame, whether or not there is a credit for it."""
        header = {"credits": self.owed, "seq": self.tx_next, "ack": self.rx_next} | wrong
        self.send_bytes(FRAME.pack(flags, close, *header.values()) + b"".join(records))
        self.tx_next += sum(record[0] in NUMBERED for record in records)
        self.credits -= 1
        self.owed = 0

    def send(self, *records, **header):
        self.until(lambda: self.credits > (not self.owed))
        self.send_now(*records, **header)

    def send_datagram(self, sport, dport, data, piece=4000):
        self.until(lambda: self.used[dport] < self.limit[dport])
        self.used[dport] += len(data) + OVERHEAD
        if len(data) <= piece:
            return self.send(record(DATA, dport, data, sport), flags=ACK_NOW)
        head, *middle, tail = (data[at:at + piece] for at in range(0, len(data), piece))
        self.send(first(dport, len(data), head, sport))
        for payload in middle:
            self.send(record(MORE, dport, payload))
        self.send(record(LAST, dport, tail), flags=ACK_NOW)

    def probe(self):
        """When this returns the other end has taken all that was sent."""
        self.send(flags=PROBE)
        self.flags = 0
        self.until(lambda: self.flags & PROBE_REPLY)

    def until(self, condition):
        deadline = time.monotonic() + 30 * context.slow
        while not condition():
            assert time.monotonic() < deadline, "only heartbeats come"
            self.receive()
            if self.flags & PROBE and self.credits:
                self.flags &= ~PROBE
                self.send_now(flags=PROBE_REPLY)
            elif self.owed >= 3 and self.credits and self.close < AGREED:
                self.send_now()

    def wait_for_end(self):
        """Takes frames, and answers none, until the other end disconnects."""
        try:
            while True:
                self.receive()
        except LinkDown:
            self.disconnect()

    def take(self):
        self.until(lambda: self.inbox)
        return self.inbox.pop(0)

    def receive(self):
        kind, frame = self._ask("recv")
        if kind == "down":
            raise LinkDown
        flags, close, credits, seq, ack = FRAME.unpack_from(frame)
        assert len(frame) <= Hello().frame_size and flags < 16 and seq == self.rx_next
        assert self.owed < LINK_CREDITS, "a frame came without a credit"
        self.owed += 1
        self.credits += credits
        self.flags |= flags
        self.close = close or self.close
        rest = frame[FRAME.size:]
        while rest:
            kind, flags, length, sport, dport = RECORD.unpack_from(rest)
            body, rest = rest[RECORD.size:][:length], rest[RECORD.size + length:]
            assert flags in (0, USED) and len(body) == length and (kind <= FIRST or not sport)
            self._take_record(kind, sport, dport, body)
            self.rx_next += kind in NUMBERED
        assert ack >= self.tx_acked
        self.tx_acked = ack

    def _take_record(self, kind, sport, dport, body):
        if kind == DATA:
            self.inbox.append(Datagram(sport, dport, body))
        elif kind == FIRST:
            assert len(body) >= 4 + 1024 and dport not in self._partial
            self._partial[dport] = sport, int.from_bytes(body[:4]), [body[4:]]
        elif kind == MORE:
            assert len(body) >= 1024
            self._partial[dport][2].append(body)
        elif kind == LAST:
            sport, total, pieces = self._partial.pop(dport)
            self.inbox.append(Datagram(sport, dport, b"".join([*pieces, body])))
            assert len(self.inbox[-1].data) == total
        elif kind == END:
            self.ended.append(dport)
        elif kind == GRANT:
            self.limit[dport] = max(self.limit[dport], *struct.unpack(">Q", body))
        elif kind == PATH:
            self.offer = Offer(*struct.unpack(">QI16s", body))
        elif kind in (LEASE_REQ, LEASE, RETURN):
            self.leasing.append((kind, body))
        elif kind == CANDIDATES:
            assert len(body) == 2
        else:
            assert kind == REFUSE and not dport
            self.refused.append(struct.unpack(">QB", body))
