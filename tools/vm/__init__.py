# SPDX-License-Identifier: GPL-2.0
"""Boots up to four soft-RoCE guests and runs commands in them.

    with Cluster(Machine(Path("build"), "6.12")) as cluster:
        a, b = cluster.start(2)
        print(a.run(f"ip route get {b.ip}").stdout)
"""

from .agent import GuestError, Process, Result, Timeout
from .cluster import Cluster, parallel
from .node import NICS, Node, Setup
from .qemu import KERNELS, Machine

__all__ = ["KERNELS", "NICS", "Cluster", "GuestError", "Machine", "Node", "Process", "Result",
           "Setup", "Timeout", "parallel"]
