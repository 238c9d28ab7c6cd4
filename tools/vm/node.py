# SPDX-License-Identifier: GPL-2.0
"""One guest."""

import json
import re
import socket
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .agent import Agent, GuestError, Message, Process, Result
from .console import Console
from .qemu import TOP, Machine, spawn

GUEST = TOP / "tools/vm/guest"
NETWORK_TOOLS = re.compile(r"\b(ip|tc|nft|rdma link)\s")
# Busybox is linked statically, so an emulated CPU starts it much sooner than kmod.
UNLOAD = ("[ -d /sys/module/rdg ] || exit 0; "
          "while read n </sys/module/rdg/refcnt && ((n)); do busybox sleep 0.02; done; "
          "exec busybox rmmod rdg")

# The imitations of selftests/imitate that pass the suites, and the soft driver below each.
NICS = {"mlx5": "rxe", "mlx4": "rxe", "bnxt_re": "rxe", "hns": "rxe", "irdma": "rxe",
        "qedr": "rxe", "hfi1": "rxe", "cxgb4": "siw", "erdma": "siw", "iwpmd": "siw"}


@dataclass(frozen=True)
class Setup:
    """What can change without a reboot."""

    mtu: int = 9000
    rxe: int = 1  # soft-RoCE devices: none, rxe0 on eth0, or also rxe1 on eth1
    # Or "tcp", for no device and TCP on; or, except on Debian's kernels as they come, "siw".
    driver: str = "rxe"
    tcp: bool = False  # TCP is on beside the devices
    nic: str = ""  # one of NICS, for the devices to imitate
    netem: bool = False  # idle netem qdiscs, for faults.netem() to change
    load: bool = True
    params: str = ""


class Node:
    def __init__(self, machine: Machine, number: int, ports: Sequence[Path], log: Path,
                 neighbours: Sequence["Node"]) -> None:
        self.machine = machine
        self.neighbours = neighbours  # all the cluster's nodes, this one included
        self.number = number
        self.name = f"node{number}"
        self.ips = (f"192.0.2.{number}", f"198.51.100.{number}")
        self.ip6s = (f"2001:db8:1::{number}", f"2001:db8:2::{number}")
        self.ip, self.ip6 = self.ips[0], self.ip6s[0]
        self.setup = Setup()
        self.console = Console(log)
        # Called before the power is cut on purpose, to fetch what would be lost.
        self.before_stop: Callable[[Node], None] = lambda node: None
        self._ports = ports
        self._qemu: subprocess.Popen[bytes] | None = None
        self._agent: Agent
        # The network settings in force, or None if a command may have changed the network.
        # Repairing it after every test would cost seconds on the debug kernel.
        self._network: tuple[object, ...] | None = None

    def __repr__(self) -> str:
        return self.name

    @property
    def up(self) -> bool:
        """Whether the node was booted, and not crashed on purpose since."""
        return self._qemu is not None

    @property
    def alive(self) -> bool:
        return self.up and not self._agent.dead

    def boot(self) -> None:
        assert not self.up, f"{self} is up"
        ours, theirs = socket.socketpair()
        with theirs:
            fd = theirs.fileno()
            self._qemu = spawn(
                self.machine.command(self.number, self.console.path, fd, self._ports), [fd])
        agent = self._agent = Agent(self.name, ours, self.machine.slow)
        agent.wait(lambda: agent.ready, 180, lambda: "the end of its boot")
        self._network = None
        self.configure()

    def crash(self) -> None:
        """Cuts the power: the node says goodbye to nobody."""
        if self._qemu:
            self._qemu.kill()
            self._qemu.wait()
            self._qemu = None

    def configure(self) -> None:
        """Applies self.setup to a node on which the module is not loaded."""
        network = (self.setup.mtu, self.setup.rxe, int(self.setup.netem), self.setup.driver,
                   self.machine.directory, self.setup.nic)
        if network != self._network:
            self.run(f"{GUEST}/network {' '.join(map(str, network))}", 60)
            self._network = network
        if self.setup.load:
            self.load()

    def clean(self) -> None:
        """Removes processes, packet filters, qdiscs, named namespaces and the module."""
        # The signal spares only the agent, which is process 1, and its sender.
        self.run(f"kill -KILL -1 2>/dev/null; {UNLOAD}")
        if self._network is None:
            self.run(f"{GUEST}/clean", 60)

    def start(self, command: str) -> Process:
        if NETWORK_TOOLS.search(command):
            self._network = None
        return self._agent.start(command)

    def run(self, command: str, timeout: float = 30, check: bool = True,
            input: str | bytes = b"") -> Result:
        process = self.start(command)
        process.write(input)
        process.close_stdin()
        return process.wait(timeout, check)

    def processes(self) -> list[Process]:
        """The commands that have not ended."""
        return list(self._agent.running.values())

    def load(self, params: str | None = None, timeout: float = 60,
             module: Path | None = None) -> None:
        params = self.setup.params if params is None else params
        self.run(f"busybox insmod {module or self.machine.module} {params}", timeout)
        if self.setup.nic == "iwpmd" and not module:
            self.sysctl("net.rdg.iwarp_any_port", 1)
        if (self.setup.tcp or self.setup.driver == "tcp") and not module:
            self.sysctl("net.rdg.tcp", 1)

    def unload(self, timeout: float = 30) -> None:
        """Unloads the module, if loaded, as soon as its last socket has closed."""
        self.run(UNLOAD, timeout)

    def read(self, path: str) -> str:
        return self._agent.start(path, Message.READ_FILE).wait().stdout

    def write(self, path: str, value: object) -> None:
        """Writes a line to a file that exists."""
        self._agent.start(f"{path}\0{value}\n", Message.WRITE_FILE).wait()

    def sysctl(self, name: str, value: object) -> None:
        self.write(f"/proc/sys/{name.replace('.', '/')}", value)

    def counters(self) -> dict[str, int]:
        lines = self.read("/proc/net/rdg/counters").splitlines()
        return {name: int(value) for name, value in map(str.split, lines)}

    def rc_qps(self) -> list[dict[str, Any]]:
        qps = json.loads(self.run("rdma -j res show qp").stdout)
        return [qp for qp in qps if qp.get("type") == "RC"]

    def tcp_connections(self) -> list[str]:
        """One line of ss(8) for each established connection of the module's."""
        return self.run("ss -Htn state established '( sport = 619 or dport = 619 )'") \
            .stdout.splitlines()

    def check(self) -> None:
        """Raises GuestError if the node is dead or silent, or its kernel complained."""
        if self.up:
            self.read("/proc/uptime")
        if trouble := self.console.trouble():
            raise GuestError(f"{self}: {trouble[0]}")
