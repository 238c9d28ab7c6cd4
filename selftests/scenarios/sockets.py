# SPDX-License-Identifier: GPL-2.0
"""Sockets in a guest, driven call by call from the host.

    server = Sockets(b).open(b.ip, 4000)
    Sockets(a).open(a.ip).send(b"hello", server.name)
    assert server.recv() == b"hello"

A call that fails raises OSError.
"""

import contextlib
import errno
import mmap
import os
import select
import socket
import struct
import termios
from collections import namedtuple
from dataclasses import dataclass

from lib import Timeout, context

AF_RDG, SOL_RDG, SOL_RDS = 18, 918, 276
RECVERR, DELIVERY_TIMEOUT, DEST_EVENTS, PEER_EVENTS, PKTINFO = range(1, 6)
GROUP_OPEN, GROUP_MEMBERS, GROUP_EVENTS = range(8, 11)
REUSEPORT, WATCH, CANCEL, FREE_MR, GROUP_POSITION, DRAIN = range(11, 17)
MSG_ID, REPORT, DEST_EVENT, PEER_EVENT, GROUP_EVENT = range(64, 69)
MSG_TIMEOUT, WATCH_EVENT, MR_EVENT = range(69, 72)
ADMITTED, LEFT, DROPPED, LOST = range(4)
POSITION_FIRST = 1
RDS_CANCEL_SENT_TO = 1
SET_TOS, GET_TOS = 0x89E0, 0x89E1
SO_SNDBUFFORCE = 32
DELIVERED, NOT_DELIVERED, UNKNOWN = range(3)
WENT_DOWN, CAME_UP, RESTARTED = 1, 2, 4
OVERHEAD = 256
SCRATCH = 4 << 20
MAP_NORESERVE = 0x4000

Report = namedtuple("Report", "to id fate error")
DestEvent = namedtuple("DestEvent", "to flags")
PeerEvent = namedtuple("PeerEvent", "to node events up")
GroupEvent = namedtuple("GroupEvent", "who change error")
WatchEvent = namedtuple("WatchEvent", "who error")
MrEvent = namedtuple("MrEvent", "nobody cookie")
Message = namedtuple("Message", "data source control")

NOTICES = {REPORT: (Report, "QII"), DEST_EVENT: (DestEvent, "I"), PEER_EVENT: (PeerEvent, "QII"),
           GROUP_EVENT: (GroupEvent, "18xHI"), WATCH_EVENT: (WatchEvent, "I"),
           MR_EVENT: (MrEvent, "Q")}
MSGHDR = struct.Struct("QI4xQQQQi4x")
CMSGHDR = struct.Struct("Qii")


def pack_name(name):
    host, port, *scope = name
    if ":" in host:
        return struct.pack("H2s4x16sI", socket.AF_INET6, port.to_bytes(2),
                           socket.inet_pton(socket.AF_INET6, host), *scope or [0])
    return struct.pack("H2s4s8x", socket.AF_INET, port.to_bytes(2), socket.inet_aton(host))


def unpack_name(raw):
    family, port = int.from_bytes(raw[:2], "little"), int.from_bytes(raw[2:4])
    if not family:
        return None
    host = socket.inet_ntop(family, raw[4:8] if family == socket.AF_INET else raw[8:24])
    return host, port


def pack_control(messages):
    return b"".join(CMSGHDR.pack(CMSGHDR.size + len(data), level, kind) + data +
                    bytes(-len(data) % 8) for level, kind, data in messages)


def unpack_control(raw):
    while raw:
        length, level, kind = CMSGHDR.unpack_from(raw)
        yield level, kind, raw[CMSGHDR.size:length]
        raw = raw[length + -length % 8:]


@contextlib.contextmanager
def fails_with(number):
    try:
        yield
    except OSError as error:
        assert error.errno == number, f"{error}, not {errno.errorcode[number]}"
    else:
        raise AssertionError(f"no error, where {errno.errorcode[number]} was due")


@dataclass(frozen=True)
class Buffer:
    """Memory in a guest's process. A slice of it is a Buffer too."""

    owner: "Sockets"
    address: int
    length: int

    def __getitem__(self, part):
        start, stop, _ = part.indices(self.length)
        return Buffer(self.owner, self.address + start, stop - start)

    def __bytes__(self):
        return self.owner.peek(self.address, self.length)

    def fill(self, pattern):
        self.owner.tell(f"fill {self.address} {self.length} {pattern}")
        self.owner.peek(self.address, 0)

    def holds(self, pattern):
        return self.owner.ask(f"same {self.address} {self.length} {pattern}") == "1\n"


class Sockets:
    """One process. `prefix` goes before its command, for example "ip netns exec x"."""

    def __init__(self, node, uid=0, prefix="", family=AF_RDG):
        self.node = node
        self.process = node.start(f"ulimit -n 65536; exec {prefix} syscalls")
        self.family = family
        self.arena = self._free = int(self.process.readline())
        self._heap = self.arena + SCRATCH
        self._pending = ""
        if uid:
            self.call("setuid", uid)

    def socket(self, family, kind, protocol=0):
        return Socket(self, self.call("socket", family, kind, protocol))

    def open(self, host=None, port=0, *options):
        """Returns a socket, bound if a host is given, with these boolean options on."""
        sock = self.socket(self.family, socket.SOCK_SEQPACKET)
        for option in options:
            sock.set(option, 1)
        if host:
            sock.bind((host, port))
        return sock

    def on_lanes(self, host, lanes, *options):
        socks = [self.open(host, 0, *options) for _ in lanes]
        for sock, lane in zip(socks, lanes):
            sock.ioctl(SET_TOS, lane)
        return socks

    def exit(self):
        self.process.close_stdin()
        self.process.wait()

    def poke(self, address, data):
        self.tell(f"poke {address} {data.hex()}")

    def peek(self, address, length):
        return bytes.fromhex(self.ask(f"peek {address} {length}"))

    def buffer(self, length, pattern=None, misalign=0):
        """Returns lasting memory on pages of its own: zeroes, or the pattern from there on."""
        buffer = Buffer(self, self._heap + misalign, length)
        self._heap += (misalign + length + 2 * context.page - 1) & -context.page
        if pattern is not None:
            buffer.fill(pattern)
        return buffer

    def map(self, length, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_NORESERVE, fd=-1, at=0):
        """Returns a new mapping. That of a file is read-only."""
        access = mmap.PROT_READ | (mmap.PROT_WRITE if fd < 0 else 0)
        return Buffer(self, self.call("mmap", at, length, access, flags, fd, 0), length)

    def place(self, data, room=0):
        """Returns the address of a copy, which lasts until the next call but one."""
        address = self._free
        self._free += (len(data) + room + 8) & ~7
        self.poke(address, data)
        return address

    def repeat(self, times, name, *arguments, timeout=30):
        """Returns how many calls succeeded, and the last result or negative errno."""
        self._free = self.arena
        reply = self.ask(" ".join(map(str, (name, times, *map(int, arguments)))), timeout)
        return tuple(map(int, reply.split()))

    def call(self, name, *arguments, times=1, timeout=30):
        _, result = self.repeat(times, name, *arguments, timeout=timeout)
        if result < 0:
            raise OSError(-result, f"{name}: {os.strerror(-result)}")
        return result

    def tell(self, command):
        """The command goes with the next that has an answer."""
        self._pending += command + "\n"

    def ask(self, command, timeout=30):
        self.process.write(f"{self._pending}{command}\n")
        self._pending = ""
        reply = self.process.readline(timeout)
        assert reply, f"no answer from {self.process}"
        return reply


class Socket:
    """Where a payload is an int, it stands for so many arbitrary bytes. It may be a Buffer."""

    def __init__(self, owner, fd):
        self.owner = owner
        self.fd = fd

    def _with_bytes(self, name, *arguments):
        *numbers, data = arguments
        return self.owner.call(name, self.fd, *numbers, self.owner.place(data), len(data))

    def bind(self, name):
        self._with_bytes("bind", pack_name(name))

    def connect(self, name):
        self._with_bytes("connect", pack_name(name))

    def close(self):
        self.owner.call("close", self.fd)

    def set(self, option, value, level=SOL_RDG):
        self._with_bytes("setsockopt", level, option,
                         struct.pack("i", value) if isinstance(value, int) else value)

    def get(self, option, room, level=SOL_RDG):
        """Returns the call's result and the value. `needed` is the length, also on failure."""
        length = self.owner.place(struct.pack("i", room))
        value = self.owner.place(b"", room)
        try:
            result = self.owner.call("getsockopt", self.fd, level, option, room and value, length)
        finally:
            self.needed, = struct.unpack("i", self.owner.peek(length, 4))
        return result, self.owner.peek(value, self.needed)

    def cancel(self, name):
        self.set(RDS_CANCEL_SENT_TO, pack_name(name), SOL_RDS)

    def watch(self, name, flags=0):
        self.set(WATCH, struct.pack("128sI4x", pack_name(name), flags))

    def bind_to_device(self, name):
        self.set(socket.SO_BINDTODEVICE, name.encode(), socket.SOL_SOCKET)

    def join(self, group, option=socket.IP_ADD_MEMBERSHIP):
        self.set(option, socket.inet_aton(group) + bytes(4), socket.IPPROTO_IP)

    def leave(self, group):
        self.join(group, socket.IP_DROP_MEMBERSHIP)

    def await_members(self, name, count):
        self.set(GROUP_OPEN, struct.pack("128sI4x", pack_name(name), count))

    @property
    def members(self):
        """For each admitted address, whether it is sent its own copy."""
        _, raw = self.get(GROUP_MEMBERS, 4096)
        return {socket.inet_ntoa(address): bool(flags)
                for address, flags in struct.iter_unpack("36x4s2xH4x", raw[8:])}

    @property
    def name(self):
        name = self.owner.place(bytes(28))
        self.owner.call("getsockname", self.fd, name, self.owner.place(struct.pack("i", 28)))
        return unpack_name(self.owner.peek(name, 28))

    def ioctl(self, request, value=0):
        address = self.owner.place(struct.pack("i", value))
        self.owner.call("ioctl", self.fd, request, address)
        return struct.unpack("i", self.owner.peek(address, 4))[0]

    @property
    def unsettled(self):
        """The cost of what was accepted, and neither acked nor reported."""
        return self.ioctl(termios.TIOCOUTQ)

    def poll(self, events, timeout=10):
        entry = self.owner.place(struct.pack("ihh", self.fd, events, 0))
        seconds, part = divmod(timeout * context.slow, 1)
        limit = self.owner.place(struct.pack("qq", int(seconds), int(part * 1e9)))
        self.owner.call("ppoll", entry, 1, limit, timeout=timeout + 30)
        return struct.unpack("ihh", self.owner.peek(entry, 8))[2]

    def _msghdr(self, name, data, control):
        """Returns its address. The name and the control messages follow it."""
        place = self.owner.place
        header = place(b"", MSGHDR.size)
        addresses = place(name), place(control)
        if isinstance(data, Buffer):
            self._data, length = data.address, data.length
        elif isinstance(data, int):
            self._data, length = place(b"", data), data
        else:
            self._data, length = place(data), len(data)
        self.owner.poke(header, MSGHDR.pack(
            addresses[0] if name else 0, len(name), place(struct.pack("QQ", self._data, length)),
            1, addresses[1] if control else 0, len(control), 0))
        return header

    def _outgoing(self, data, to, control):
        return self._msghdr(pack_name(to) if to else b"", data, pack_control(control))

    def send(self, data, to=None, *, id=None, confirm=False, ms=None, control=(), flags=0, times=1):
        if ms is not None:
            control = [*control, (SOL_RDG, MSG_TIMEOUT, struct.pack("I", ms))]
        if id is not None or confirm:
            control = [*control, (SOL_RDG, MSG_ID, struct.pack("QI4x", id or 0, confirm))]
        return self.owner.call("sendmsg", self.fd, self._outgoing(data, to, control), flags,
                               times=times)

    def fill(self, data, to, refusal=errno.EAGAIN):
        """Sends without waiting until that is refused. Returns how many were accepted."""
        done, result = self.owner.repeat(10**6, "sendmsg", self.fd, self._outgoing(data, to, ()),
                                         socket.MSG_DONTWAIT)
        assert result == -refusal, f"sendmsg gave {result}"
        return done

    def drain(self):
        """Discards the datagrams that are there. Returns how many."""
        done, result = self.owner.repeat(10**6, "recvmsg", self.fd, self._msghdr(b"", 0, b""),
                                         socket.MSG_DONTWAIT)
        assert result == -errno.EAGAIN, f"recvmsg gave {result}"
        return done

    def discard(self, count):
        """Waits for so many datagrams."""
        self.owner.call("recvmsg", self.fd, self._msghdr(b"", 0, b""), 0, times=count)

    def recvmsg(self, flags=0, timeout=10, size=65536):
        microseconds = round(timeout * context.slow * 10**6)
        self.set(socket.SO_RCVTIMEO, struct.pack("qq", *divmod(microseconds, 10**6)),
                 socket.SOL_SOCKET)
        header = self._msghdr(bytes(28), size, bytes(256))
        length = self.owner.call("recvmsg", self.fd, header, flags, timeout=timeout + 30)
        raw = self.owner.peek(header, self._data + length - header)
        name, _, _, _, control, control_length, _ = MSGHDR.unpack_from(raw)
        return Message(raw[self._data - header:], unpack_name(raw[name - header:]),
                       list(unpack_control(raw[control - header:][:control_length])))

    def recv_into(self, buffer):
        return self.owner.call("recvmsg", self.fd, self._msghdr(b"", buffer, b""), 0)

    def recv(self, timeout=10):
        return self.recvmsg(timeout=timeout).data

    def notice(self, timeout=10):
        """Waits for the next Report, or event of any kind."""
        if not self.poll(0, timeout) & select.POLLERR:
            raise Timeout(f"no notice came within {timeout * context.slow} s")
        self.last_notice = message = self.recvmsg(socket.MSG_ERRQUEUE)
        (_, kind, data), = (cmsg for cmsg in message.control if cmsg[1] != GROUP_POSITION)
        shape, layout = NOTICES[kind]
        return shape(message.source, *struct.unpack_from(layout, data))
