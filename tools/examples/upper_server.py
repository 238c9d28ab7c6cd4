#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Answers each datagram with its text in upper case. One socket serves every client."""

import socket
import sys

from rdg_socket import RDG_MAX_DATAGRAM, rdg_socket


def serve(host: str, port: str) -> None:
    family, _, _, _, local = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)[0]
    with rdg_socket(family) as sock:
        sock.bind(local)
        print("ready", flush=True)
        while True:
            text, client = sock.recvfrom(RDG_MAX_DATAGRAM)
            try:
                # A client that does not read its answers must not stop the others.
                sock.sendto(text.upper(), socket.MSG_DONTWAIT, client)
            except OSError as error:
                print(f"{client}: {error}", file=sys.stderr)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: upper_server.py ADDRESS PORT")
    serve(sys.argv[1], sys.argv[2])
