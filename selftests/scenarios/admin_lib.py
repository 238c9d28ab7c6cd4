# SPDX-License-Identifier: GPL-2.0
"""What the admin suites share."""

import json

from lib import context, parallel, tune, until_counted, wait_until
from vm.agent import Result
from vm.qemu import TOP

VERSION = (TOP / "VERSION").read_text().strip()
NOBODY = "setpriv --reuid 65534 --regid 65534 --clear-groups"
JOIN = "rdg path add 192.0.2.0/24 via 198.51.100.0/24"


def patience():
    """Seconds for a timeout that must not strike."""
    return 10 * context.slow


def ping(host, options=""):
    return f"rdg ping -c1 -W {patience()} {options} {host}"


def query(node, words):
    return json.loads(node.run(f"rdg -j {words}").stdout)


def peer_of(node, host):
    peer, = query(node, f"peer show {host}")
    return peer


def wait_for_peer(node, host, timeout=10, **wanted):
    def matching():
        return [peer for peer in query(node, f"peer show {host}") if wanted.items() <= peer.items()]

    return wait_until(matching, f"{node} has the peer {host} with {wanted}", timeout)[0]


def join_networks(*nodes, **settings):
    """A busy host must not pass for a silent network, so failover waits longer here."""
    tune(*nodes, **{"failover_ms": 5000} | settings)
    parallel(lambda node: node.run(JOIN), nodes)


def reset_from_each_end(a, b, goes_on):
    """goes_on() waits for the test's traffic to make progress."""
    for node, other in (a, b), (b, a):
        with until_counted("link_end_reset", node):
            node.run(f"rdg peer reset {other.ip}")
        goes_on()


def run_all(node, commands):
    """Returns a Result for each command. One shell runs them all, as shells are slow to start."""
    script = "".join(f"{{ {command}; }} </dev/null; printf '\\0%d\\0' $?; printf '\\0' >&2\n"
                     for command in commands)
    result = node.run(script, 60)
    out = result.stdout.split("\0")
    return [Result(int(status), stdout, stderr) for stdout, status, stderr
            in zip(out[:-1:2], out[1::2], result.stderr.split("\0")[:-1], strict=True)]


def check_errors(node, status, cases):
    """Each command must exit with the status, and say one line that has the text in it."""
    for (command, text), result in zip(cases.items(), run_all(node, cases), strict=True):
        assert result.status == status and result.stderr.startswith("rdg: ") and \
            result.stderr.count("\n") == 1 and text in result.stderr, f"{command}: {result}"


def hold_back(sender, receiver, counter="rx_flow_stalls"):
    """Sends until datagrams wait for the receiver to read. Returns how many were sent."""
    sent = 0

    def waits():
        nonlocal sent
        # Credit that was granted before the receiver was full has to be used up too.
        full = receiver.owner.node.counters()[counter]
        sent += sender.fill(4000, receiver.name)
        sock, = query(sender.owner.node, f"socket show port {sender.name[1]}")
        return full and any(dest["waits_for"] == "receiver" for dest in sock["dests"])

    wait_until(waits, "the receiver holds the sender back")
    return sent


def start_monitor(node, command):
    """Returns once it has joined its two groups, the family's and the controller's."""
    monitor = node.start(f"exec {command}")

    def listening():
        rows = map(str.split, node.read("/proc/net/netlink").splitlines())
        return any(row[2] == str(monitor.pid) and int(row[3], 16).bit_count() == 2 for row in rows)

    wait_until(listening, "the monitor listens")
    return monitor
