# SPDX-License-Identifier: GPL-2.0
"""A group of three members, beside a loop of unicast sends."""

from collections import defaultdict

from vm import Node, parallel

from .rig import Rig, summary, table

COUNTS = {1024: 3000, 262144: 40}


def bytes_sent(node: Node) -> int:
    return int(node.read("/sys/class/net/eth0/statistics/tx_bytes"))


def groups(rig: Rig) -> None:
    for node in rig.cluster.nodes[2:]:
        node.boot()
    sender, *members = rig.cluster.nodes
    hosts = " ".join(member.ip for member in members)
    copies, rates = defaultdict(list), defaultdict(list)
    for _ in range(rig.rounds):
        for size, count in COUNTS.items():
            for way in "group", "loop":
                readers = parallel(lambda node: node.start(f"fanout receive {node.ip} {count}"),
                                   members)
                for reader in readers:
                    reader.expect("ready")
                before = bytes_sent(sender)
                run = sender.run(f"fanout {way} {sender.ip} {count} {size} {hosts}", 180)
                copies[size, way].append((bytes_sent(sender) - before) / count / size)
                rates[size, way].append(count / float(run.stdout))
                for reader in readers:
                    reader.wait()
    for node in members[1:]:
        node.check()
        node.crash()
    table("To three members: the sender's Ethernet bytes over one copy's payload, and the rate",
          ["Bytes", "Way", "Copies on the wire", "Datagrams a second"],
          [[*key, summary(copies[key]), summary(rates[key])] for key in copies])
