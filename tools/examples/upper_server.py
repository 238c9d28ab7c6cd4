#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Answers each datagram with its text in upper case. One socket serves every client."""

import socket
import sys

import rdg


def serve(host: str, port: int) -> None:
    with rdg.socket() as sock:
        sock.bind((host, port))
        print("ready", flush=True)
        while True:
            text, client = sock.recvfrom(rdg.RDG_MAX_DATAGRAM)
            try:
                # A client that does not read its answers must not stop the others.
                sock.sendto(text.upper(), socket.MSG_DONTWAIT, client)
            except OSError as error:
                print(f"{client}: {error}", file=sys.stderr)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: upper_server.py ADDRESS PORT")
    serve(sys.argv[1], int(sys.argv[2]))
