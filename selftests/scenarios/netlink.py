# SPDX-License-Identifier: GPL-2.0
"""The generic netlink family in a guest, message by message, without the rdg command."""

import socket
import struct

from sockets import Sockets

NETLINK_GENERIC, GENL_ID_CTRL, CTRL_CMD_GETFAMILY = 16, 0x10, 3
NLM_F_REQUEST, NLM_F_ACK, NLM_F_DUMP, NLA_F_NESTED = 1, 4, 0x300, 0x8000


def attributes(data):
    """Returns each attribute's type, with its flags, and its value."""
    found = []
    while data:
        length, kind = struct.unpack_from("HH", data)
        found.append((kind, data[4:length]))
        data = data[length + -length % 4:]
    return found


class Netlink:
    def __init__(self, node):
        self.process = Sockets(node)
        self._sock = self.process.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_GENERIC)
        self._room = self.process.buffer(32768)
        self._family = GENL_ID_CTRL
        self._family, = (int.from_bytes(attrs[1], "little")
                         for attrs in map(dict, self.dump(CTRL_CMD_GETFAMILY))
                         if attrs[2] == b"rdg\0")

    def _exchange(self, command, flags, attrs):
        """Returns the answer's messages, and the errno that ended it."""
        body = b"".join(struct.pack("HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)
                        for kind, value in attrs.items())
        self._sock.send(struct.pack("IHH8xB3x", 20 + len(body), self._family,
                                    NLM_F_REQUEST | flags, command) + body)
        messages, data = [], b""
        while True:
            data = data or bytes(self._room[:self._sock.recv_into(self._room)])
            length, kind, error = struct.unpack_from("IH10xi", data)
            if kind != self._family:
                return messages, -error
            messages.append(attributes(data[20:length]))
            data = data[length:]

    def dump(self, command):
        messages, error = self._exchange(command, NLM_F_DUMP, {})
        assert not error, error
        return messages

    def request(self, command, attrs):
        """Returns 0 or the errno."""
        return self._exchange(command, NLM_F_ACK, attrs)[1]
