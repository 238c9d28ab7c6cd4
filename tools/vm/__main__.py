# SPDX-License-Identifier: GPL-2.0
"""Boots nodes and opens a shell on each; `make shell` runs this."""

import argparse
import os
import select
import shutil
import sys
import termios
import tty
from pathlib import Path

from . import KERNELS, Cluster, Machine, Node, Process, Setup
from .qemu import TOP

ESCAPE = b"\x1d"  # Ctrl-]


def open_shell(node: Node) -> Process:
    columns, rows = shutil.get_terminal_size()
    # script(1) supplies the terminal that job control and line editing need.
    return node.start(f"cd {TOP}; TERM={os.environ.get('TERM', 'dumb')} SHELL=/bin/sh script -qc "
                      f"\"stty rows {rows} cols {columns}; PS1='{node}# ' exec bash --norc\" "
                      "/dev/null")


def interact(nodes: list[Node]) -> None:
    shells = {str(node.number).encode(): (node, open_shell(node)) for node in nodes}
    node, shell = shells[b"1"]
    while shell.status is None and node.alive:
        sys.stdout.buffer.write(shell.read())
        sys.stdout.flush()
        if not select.select([0], [], [], 0.02)[0]:
            continue
        key = os.read(0, 1)
        if key != ESCAPE:
            shell.write(key)
        elif (key := os.read(0, 1)) in shells:
            node, shell = shells[key]
            shell.write("\f")
        elif key == b"q":
            return


def main() -> None:
    parser = argparse.ArgumentParser(prog="vm", description=__doc__)
    parser.add_argument("--out", type=Path, default=TOP / "build", help="the build tree")
    parser.add_argument("--kernel", choices=KERNELS, default="6.12")
    parser.add_argument("--nodes", type=int, choices=range(1, 5), default=2)
    parser.add_argument("--cpus", type=int, default=Machine.cpus)
    parser.add_argument("--mtu", type=int, default=Setup.mtu)
    parser.add_argument("--rxe", type=int, choices=range(3), default=Setup.rxe,
                        help="soft-RoCE devices on each node")
    parser.add_argument("--load", type=int, choices=range(2), default=1,
                        help="whether to load the module")
    parser.add_argument("--params", default="", help="module parameters")
    args = parser.parse_args()
    if not sys.stdin.isatty():
        parser.error("standard input is not a terminal")

    setup = Setup(args.mtu, args.rxe, load=bool(args.load), params=args.params)
    with Cluster(Machine(args.out, args.kernel, args.cpus)) as cluster:
        print(f"Booting {args.nodes} x {args.kernel}")
        nodes = cluster.start(args.nodes, setup)
        for node in nodes:
            print(node, *node.ips, *node.ip6s, node.console.path)
        print("Ctrl-] and a digit goes to that node. Ctrl-] q, or leaving a shell, stops them all.")
        saved = termios.tcgetattr(0)
        tty.setraw(0)
        try:
            interact(nodes)
        finally:
            termios.tcsetattr(0, termios.TCSADRAIN, saved)
            print()


main()
