#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Sends each word to upper_server.py, and prints the answer."""

import sys

import rdg


def ask(host: str, port: int, words: list[str]) -> None:
    with rdg.socket() as sock:
        # Without a timeout, a node that is down is retried for ever.
        sock.setsockopt(rdg.SOL_RDG, rdg.RDG_DELIVERY_TIMEOUT, 30000)
        # On a connected socket, a datagram that cannot be delivered fails the next call.
        sock.connect((host, port))
        for word in words:
            sock.send(word.encode())
            print(sock.recv(rdg.RDG_MAX_DATAGRAM).decode())


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit("usage: upper_client.py HOST PORT WORD...")
    ask(sys.argv[1], int(sys.argv[2]), sys.argv[3:])
