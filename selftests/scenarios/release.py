# SPDX-License-Identifier: GPL-2.0
"""Today's code beside each release: mixed nodes, upgrades, old programs and old files."""

import errno
import json
import socket

from admin_lib import hold_back, query, run_all
from group_traffic import GroupTraffic
from lib import (black_hole, note, parallel, scenario, total, until_counted, wait_for_count,
                 wait_until)
from release_lib import releases, today
from sockets import REUSEPORT, SO_SNDBUFFORCE, Sockets
from traffic import Traffic

guard = scenario(only="releases", load=False)


def mixtures(a, b):
    """The lower address wins races and sends scouts, so each build has each address in turn."""
    for release in releases(a):
        for old, new in (a, b), (b, a):
            builds = {old: release, new: today(new)}
            parallel(lambda node: builds[node].load(node), (a, b))
            note(f"{old} runs {release.version}")
            yield builds


def reset_from_each_end(builds, traffic):
    traffic.flows()
    for node, other in zip(builds, reversed(builds)):
        with until_counted("resumes", node), until_counted("resumes", other):
            node.run(f"{builds[node].rdg} peer reset {other.ip}")
        traffic.flows()
        assert node.counters()["link_end_reset"]


@guard
def test_datagrams_and_operations(a, b):
    def each_has_made_each_operation():
        return all(counters[name] for counters in (a.counters(), b.counters())
                   for name in ("rdma_reads", "rdma_writes", "rdma_atomics"))

    for builds in mixtures(a, b):
        with Traffic(a, b, largest=1 << 20, lossy=True, ops=True) as traffic:
            reset_from_each_end(builds, traffic)
            wait_until(each_has_made_each_operation, "each node has made each operation", 30)
        assert all(traffic.totals[kind] for kind in ("reads", "writes", "atomics"))
        # A reset fails an atomic that is under way, and nothing else.
        assert traffic.totals["reported"] == traffic.totals["ECONNABORTED"], traffic.totals
        assert not total("peer_restarts", a, b) and not total("link_end_protocol", a, b)


@guard
def test_groups(a, b):
    def each_has_heard_and_pulled():
        return all(counters["group_rx_packets"] and counters["group_rx_pulls"]
                   for counters in (a.counters(), b.counters()))

    for builds in mixtures(a, b):
        with GroupTraffic([a, b], [a, b], pause_ms=100) as traffic:
            reset_from_each_end(builds, traffic)
            wait_until(each_has_heard_and_pulled, "each node has pulled a datagram", 30)
        assert not traffic.totals["reported"] and not traffic.totals["drops"], traffic.totals
        assert not total("group_rx_invalid", a, b) and not total("link_end_protocol", a, b)


@guard
def test_watches_and_workers(a, b):
    for release in releases(a):
        parallel(lambda node: (release if node is a else today(node)).load(node), (a, b))
        process, client = Sockets(b), Sockets(a).open(a.ip)
        worker = process.open(b.ip, 4000, REUSEPORT)
        for _ in "before the link is up", "and afterwards":
            worker.watch(client.name)
            assert worker.notice() == (client.name, errno.EOPNOTSUPP)

        # The release cannot pause one sender, so a full worker withholds the node's credit.
        worker.discard(hold_back(client, worker))
        assert not total("link_end_protocol", a, b) and not a.counters()["failed_refused"]
        process.exit()
        client.owner.exit()


@guard
def test_incast(a, b):
    """The release cannot wait for room, so each of its lanes has credit for one datagram."""
    lanes, size = 6, 1 << 20
    for release in releases(a):
        parallel(lambda node: (release if node is a else today(node)).load(node), (a, b))
        server, process = Sockets(b).open(b.ip, 4000), Sockets(a)
        for sock in process.on_lanes(a.ip, range(lanes)):
            sock.set(SO_SNDBUFFORCE, 4 * size, socket.SOL_SOCKET)
            sock.send(size, server.name, times=3)
        wait_for_count("rx_flow_stalls", b, least=lanes)
        wait_for_count("rx_datagrams", b, least=lanes)
        assert query(b, "socket")[0]["recv_bytes"] <= 2 * lanes * size
        server.discard(3 * lanes)
        assert not total("link_end_protocol", a, b) and not a.counters()["failed_refused"]
        process.exit()
        server.owner.exit()


@guard
def test_upgrade_and_downgrade(a, b):
    """Node b changes its module twice, while a runs the release and never stops sending."""
    def change(build):
        """Returns how many datagrams b's old module queued that no program read."""
        traffic.flows()
        traffic.stop(b)
        # What a sends into this hole is certain to be in doubt when the module goes.
        with until_counted("failed_restarted", a), black_hole(b, only="meta length > 1000") as hole:
            wait_until(lambda: hole.dropped, "a datagram is lost")
            traffic.quit(b)
            unread = b.counters()["rx_datagrams"] - traffic.read_on(b)
            build.load(b)
        traffic.revive(b)
        traffic.flows()
        return unread

    for release in releases(a):
        parallel(release.load, (a, b))
        with Traffic(a, b, lossy=True) as traffic:
            unread = change(today(b)) + change(release)
        note(dict(traffic.totals))
        # Queued is delivered, although the program may then close its socket without reading.
        assert traffic.totals["lost with a killed process"] <= unread
        assert traffic.totals["ECONNRESET"] == a.counters()["failed_restarted"]
        assert not total("link_end_protocol", a, b)


@guard
def test_programs(a, b):
    parallel(lambda node: today(node).load(node), (a, b))
    for release in releases(a):
        old, python = release.programs, f"python3 -S {release.source}/tools/examples"
        servers = [b.start(f"exec {old}/{command}") for command in (
            "upper-server :: 4000", f"block-server {b.ip} 4001", "rdg perf server")]
        for server in servers:
            server.expect("^(ready|Listening)")
        listener = b.start(f"exec {old}/rdg cat -l 4002")
        wait_until(lambda: " 4002 " in b.read("/proc/net/rdg/sockets"), "cat listens")

        expected = {
            f"{old}/upper-client {b.ip} 4000 one": "ONE\n",
            f"{python}/upper_client.py {b.ip6} 4000 two": "TWO\n",
            f"{old}/block-client {b.ip} 4001": "16 blocks verified\n",
            f"{old}/rdg ping -c1 -W 10 {b.ip}": " received 1 ",
            f"{old}/rdg -j perf read -c -t 0.1 {b.ip}": '"checked":true',
            f"{old}/rdg cat {b.ip} 4002 <<<three": "",
            f"{old}/rdg peer reset {b.ip}": "",
            f"{old}/rdg stats": "link_end_reset",
        }
        for (command, text), result in zip(expected.items(), run_all(a, expected), strict=True):
            assert result.status == 0 and text in result.stdout, f"{command}: {result}"
        assert listener.wait().stdout == "three\n"
        for server in servers:
            assert not server.stderr
            server.signal()
            server.wait(check=False)


RULES = ["acl allow 192.0.2.0/24", "acl deny 192.0.2.77", "acl deny 0.0.0.0/0", "acl deny ::/0",
         "path add 192.0.2.0/24 via 198.51.100.0/24", "path add 2001:db8:1::/64 via 203.0.113.0/24",
         "path add 203.0.113.128/25 via 2001:db8:2::/64",
         *(f"acl allow 2001:db8:{n:x}::/{48 + n % 81}" for n in range(1020))]


@guard
def test_rules_file(a):
    """It has the most rules that the release allows. It must also survive a downgrade."""
    def listing(build):
        text = a.run(f"{build.rdg} -j -b -", input="acl\npath\n").stdout
        return [(rule["prefix"], rule.get("action"), rule.get("via"))
                for table in map(json.loads, text.splitlines()) for rule in table]

    for release in releases(a):
        release.load(a)
        a.run(f"{release.rdg} -b -", input="\n".join(RULES))
        rules = listing(release)
        assert len(rules) == len(RULES)
        for saver, loader in (release, today(a)), (today(a), release):
            a.run(f"{{ {saver.rdg} acl save; {saver.rdg} path save; }} >/tmp/rules")
            loader.load(a)
            a.run(f"{loader.rdg} -batch /tmp/rules")
            assert listing(loader) == rules
