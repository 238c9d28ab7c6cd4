# SPDX-License-Identifier: GPL-2.0
"""Regions and one-sided operations, on the sockets of sockets.py."""

import socket
import struct

from sockets import SOL_RDG, SOL_RDS, Sockets, pack_name

GET_MR, FREE_MR, RDS_RECVERR, CONG_MONITOR, GET_MR_FOR_DEST = 2, 3, 5, 6, 7
ZEROCOPY, RDG_GET_MR = 6, 7
ARGS, DEST, MAP, STATUS, CONG_UPDATE, FADD, CSWP, MASKED_FADD = range(1, 9)
ZCOPY_COOKIE, ZCOPY_COMPLETION = 12, 13
WRITE, FENCE, INVALIDATE, USE_ONCE, NOTIFY_ME, SILENT = 1, 2, 4, 8, 0x20, 0x40
MR_READ, MR_WRITE, MR_ATOMIC, MR_USE_ONCE, MR_ON_DEMAND = 1, 2, 4, 8, 0x10
SUCCESS, REMOTE_ERROR, CANCELED, DROPPED, OTHER_ERROR = range(5)
MSG_ZEROCOPY = 0x4000000
# The shortest read that takes a lease and the device, and does not come in frames.
LEASED = 16385


def number(buffer):
    return int.from_bytes(bytes(buffer), "little")


def _register(sock, level, option, layout):
    cookie = sock.owner.buffer(8)
    sock.set(option, layout(cookie.address), level)
    return number(cookie)


def get_mr(sock, buffer, flags=0, peer=None):
    head = pack_name((peer, 0)).ljust(128, b"\0") if peer else b""
    return _register(sock, SOL_RDS, GET_MR_FOR_DEST if peer else GET_MR,
                     lambda at: head + struct.pack("4Q", buffer.address, buffer.length, at, flags))


def rdg_get_mr(sock, buffer, flags, peer=None, tail=b""):
    address = socket.inet_pton(socket.AF_INET6, f"::ffff:{peer}" if peer else "::")
    return _register(sock, SOL_RDG, RDG_GET_MR, lambda at: struct.pack(
        "3QII16s", buffer.address, buffer.length, at, flags, 0, address) + tail)


def free_mr(sock, cookie, flags=0):
    sock.set(FREE_MR, struct.pack("QQ", cookie, flags), SOL_RDS)


def map_region(buffer, cookie=None, flags=0):
    return SOL_RDS, MAP, struct.pack("4Q", buffer.address, buffer.length,
                                     cookie.address if cookie else 0, flags)


def dest(cookie):
    return SOL_RDS, DEST, struct.pack("Q", cookie)


def transfer(cookie, *local, offset=0, flags=NOTIFY_ME, token=0, remote_length=None):
    """A read, or with WRITE in `flags` a write."""
    owner = local[0].owner
    vectors = owner.buffer(16 * len(local))
    owner.poke(vectors.address, b"".join(struct.pack("QQ", v.address, v.length) for v in local))
    if remote_length is None:
        remote_length = sum(vector.length for vector in local)
    return SOL_RDS, ARGS, struct.pack("7Q", cookie, offset, remote_length, vectors.address,
                                      len(local), flags, token)


def write(cookie, *local, flags=NOTIFY_ME, **others):
    return transfer(cookie, *local, flags=flags | WRITE, **others)


def atomic(kind, cookie, result, *operands, offset=0, flags=NOTIFY_ME, token=0):
    return SOL_RDS, kind, struct.pack("9Q", cookie, result.address, offset,
                                      *(*operands, 0, 0, 0)[:4], flags, token)


def statuses(sock, count=1, timeout=30):
    """Waits for so many (token, status)."""
    found = []
    while len(found) < count:
        message = sock.recvmsg(timeout=timeout)
        assert not message.source and {kind for _, kind, _ in message.control} == {STATUS}, message
        found += [struct.unpack_from("Qi", data) for _, _, data in message.control]
    return found


def cookie_of(message):
    (level, kind, data), = message.control
    assert (level, kind) == (SOL_RDS, DEST)
    return struct.unpack("Q", data)[0]


class Pair:
    """A socket that owns memory, and one that operates on it."""

    def __init__(self, initiator, owner, port=4000, source_port=0, **process):
        self.owner = Sockets(owner, **process).open(owner.ip, port)
        self.initiator = Sockets(initiator, **process).open(initiator.ip, source_port)
        self.to = owner.ip, port
        self.remote, self.local = self.owner.owner.buffer, self.initiator.owner.buffer

    def start(self, operation, data=b"done", **others):
        self.initiator.send(data, self.to, control=[operation], **others)

    def run(self, operation, data=b"done", timeout=30):
        """Returns the status. On success the datagram has arrived, and is taken."""
        self.start(operation, data)
        (_, status), = statuses(self.initiator, timeout=timeout)
        if status == SUCCESS:
            assert self.owner.recv() == data
        return status
