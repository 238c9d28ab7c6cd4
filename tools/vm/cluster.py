# SPDX-License-Identifier: GPL-2.0
"""Guests wired to each other, and to nothing else."""

from __future__ import annotations

import socket
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from .node import Node, Setup
from .qemu import Machine, spawn

MAX_NODES = 4
NETWORKS = 2

T = TypeVar("T")


def parallel(action: Callable[[Node], T], nodes: Sequence[Node]) -> list[T]:
    """Applies the action to all the nodes at once."""
    pool = ThreadPoolExecutor(MAX_NODES)
    try:
        return list(pool.map(action, nodes))
    finally:
        # After an error or an interrupt, do not sit out the other nodes' timeouts.
        pool.shutdown(wait=False)


class Cluster:
    def __init__(self, machine: Machine, name: str = "") -> None:
        """The name keeps apart the logs of clusters that run side by side."""
        self.machine = machine
        self._sockets = tempfile.TemporaryDirectory(prefix="rdg-vm-")
        numbers = range(1, MAX_NODES + 1)
        self._switches = [self._start_switch([self._port(net, n) for n in numbers])
                          for net in range(NETWORKS)]
        logs = machine.directory / "logs" / name
        logs.mkdir(parents=True, exist_ok=True)
        self.nodes: list[Node] = []
        self.nodes += (Node(machine, n, [self._port(net, n) for net in range(NETWORKS)],
                            logs / f"node{n}.log", self.nodes) for n in numbers)

    def __enter__(self) -> Cluster:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def start(self, count: int, setup: Setup = Setup()) -> list[Node]:
        """Returns the first nodes, set up as asked. Those already up must be clean."""
        def prepare(node: Node) -> None:
            node.setup = setup
            if node.up:
                node.configure()
            else:
                node.boot()

        if not 1 <= count <= MAX_NODES:
            raise ValueError(f"a cluster has 1 to {MAX_NODES} nodes")
        parallel(prepare, self.nodes[:count])
        return self.nodes[:count]

    def close(self) -> None:
        for node in self.nodes:
            node.crash()
            node.console.close()
        for switch in self._switches:
            switch.kill()
            switch.wait()
        self._sockets.cleanup()

    def _port(self, network: int, node: int) -> Path:
        return Path(self._sockets.name, f"eth{network}.{node}")

    def _start_switch(self, ports: Sequence[Path]) -> subprocess.Popen[bytes]:
        listeners = [socket.socket(socket.AF_UNIX) for _ in ports]
        for listener, port in zip(listeners, ports):
            listener.bind(str(port))
            listener.listen()
        fds = [listener.fileno() for listener in listeners]
        switch = spawn([self.machine.out / "vm/switch", *fds], fds)
        for listener in listeners:
            listener.close()
        return switch
