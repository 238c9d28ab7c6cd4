# SPDX-License-Identifier: GPL-2.0
"""rdg sockets for Python. Copy this file into your program."""

import socket

SOL_RDG = 918
RDG_DELIVERY_TIMEOUT = 2
RDG_MAX_DATAGRAM = 1 << 20


def rdg_socket(addresses: socket.AddressFamily = socket.AF_INET) -> socket.socket:
    """Opens an rdg socket whose addresses are those of AF_INET or AF_INET6."""
    with open("/proc/sys/net/rdg/family") as file:
        family = int(file.read())
    # Python parses addresses by the family it is told, and does not know ours.
    fd = socket.socket(family, socket.SOCK_SEQPACKET).detach()
    return socket.socket(addresses, socket.SOCK_SEQPACKET, 0, fd)
