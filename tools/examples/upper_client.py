#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Sends each word to upper_server.py, and prints the answer."""

import socket
import sys

from rdg_socket import RDG_DELIVERY_TIMEOUT, RDG_MAX_DATAGRAM, SOL_RDG, rdg_socket


def ask(host: str, port: str, words: list[str]) -> None:
    family, _, _, _, server = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)[0]
    with rdg_socket(family) as sock:
        # Without a timeout, a node that is down is retried for ever.
        sock.setsockopt(SOL_RDG, RDG_DELIVERY_TIMEOUT, 30000)
        # On a connected socket, a datagram that cannot be delivered fails the next call.
        sock.connect(server)
        for word in words:
            sock.send(word.encode())
            print(sock.recv(RDG_MAX_DATAGRAM).decode())


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit("usage: upper_client.py HOST PORT WORD...")
    ask(sys.argv[1], sys.argv[2], sys.argv[3:])
