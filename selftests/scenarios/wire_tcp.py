# SPDX-License-Identifier: GPL-2.0
"""The second implementation of the protocol in wire.py, over TCP."""

import socket
import struct

import wire
from lib import context
from sockets import Socket, Sockets

PORT = 619
REQUEST, REPLY, FRAME, WRITE, READ, ADD, SWAP, ANSWER = range(1, 9)
HEADER = struct.Struct(">BB2xI")


def pdu(kind, body=b"", lease=0, length=None):
    return HEADER.pack(kind, lease, len(body) if length is None else length) + body


def ends(*hosts):
    return b"".join(socket.inet_pton(socket.AF_INET6, f"::ffff:{host}") for host in hosts)


def stream(process, host, port):
    """Returns a bound TCP socket, whose close is a reset."""
    sock = process.socket(socket.AF_INET, socket.SOCK_STREAM)
    sock.set(socket.SO_REUSEADDR, 1, socket.SOL_SOCKET)
    sock.set(socket.SO_LINGER, struct.pack("ii", 1, 0), socket.SOL_SOCKET)
    sock.set(socket.TCP_NODELAY, 1, socket.IPPROTO_TCP)
    sock.bind((host, port))
    return sock


def dial(process, source, port, target):
    sock = stream(process, source, port)
    sock.connect((target, PORT))
    return sock


def read_pdu(sock):
    """Returns the type, the lease and the body; or None once the connection has ended."""
    def read(size):
        return sock.recvmsg(socket.MSG_WAITALL, 30, size).data if size else b""

    try:
        header = read(HEADER.size)
        if not header:
            return None
        kind, lease, length = HEADER.unpack(header)
        return kind, lease, read(length)
    except (ConnectionResetError, BrokenPipeError):
        return None


class TcpPeer(wire.Peer):
    """It answers the commands of progs/testpeer.c itself. Transfers gather in `pdus`."""

    def __init__(self, node, remote):
        self.process = Sockets(node)
        self.local, self.remote = node.ip, remote
        self.sock = self._listener = None
        self.pdus = []
        self.restart()

    def write(self, data):
        """Like a queue pair, this tells of an ended connection only at the next receive."""
        try:
            self.sock.send(data, flags=socket.MSG_NOSIGNAL)
        except (ConnectionResetError, BrokenPipeError):
            pass

    def _tell(self, command, data=""):
        if command == "close":
            self.sock = self.sock and self.sock.close()
        else:
            self.write(pdu(FRAME if command == "send" else REPLY, bytes.fromhex(data)))

    def _ask(self, command, *words):
        return getattr(self, f"_do_{command}")(*words)

    def _do_connect(self, local, port, remote, hello):
        try:
            self.sock = dial(self.process, local, port, remote)
        except ConnectionResetError:
            return "reject", bytes(wire.HELLO.size)
        self.write(pdu(REQUEST, ends(local, remote) + bytes.fromhex(hello)))
        kind, _, reply = read_pdu(self.sock) or (REPLY, 0, bytes(wire.HELLO.size))
        assert kind == REPLY
        return "accept" if reply[:4] == b"RDG!" and not reply[7] else "reject", reply

    def _do_listen(self, local):
        self._listener = stream(self.process, local, PORT)
        self.process.call("listen", self._listener.fd, 8)

    def _do_request(self):
        self.sock = Socket(self.process, self.process.call("accept4", self._listener.fd, 0, 0, 0))
        kind, _, body = read_pdu(self.sock)
        assert kind == REQUEST and body[:32] == ends(self.remote, self.local)
        return "request", body[32:]

    def _do_recv(self):
        while (found := read_pdu(self.sock)) and found[0] != FRAME:
            self.pdus.append(found)
        return ("frame", found[2]) if found else ("down", b"")


def peer_to(node, remote):
    """Returns a test peer for the transport that the nodes use."""
    return (TcpPeer if context.tcp else wire.Peer)(node, remote)
