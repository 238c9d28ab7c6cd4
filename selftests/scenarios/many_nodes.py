# SPDX-License-Identifier: GPL-2.0
"""A cluster of namespaces in one guest, all to all over TCP."""

import time

from lib import context, note, scenario, wait_until
from pod_lib import FORWARD, Pod, batch
from traffic import Traffic

# Thousands of links share two emulated CPUs, so their timers must be slow.
SETTINGS = {"heartbeat_ms": 20000, "dead_timeout_ms": 120000, "connect_timeout_ms": 30000}


def make_pods(host, count):
    pods = [Pod(host, number) for number in range(1, count + 1)]
    host.run(f"{FORWARD}; " + batch(*(line for pod in pods for line in pod.routed_outside)), 120)
    settings = "".join(f"echo {value} >/proc/sys/net/rdg/{name}; "
                       for name, value in SETTINGS.items())
    host.run("set -e\n" + "\n".join(
        f"{pod.prefix} sh -c '{settings}{batch(*pod.routed_inside)}'" for pod in pods), 120)
    return pods


def total(host, name):
    """Sums a counter over the pods, through a process that is in each."""
    text = host.run("for pid in $(pgrep -P 1 -x checker); do "
                    f"echo \"$(</proc/$pid/net/rdg/counters)\"; done | grep -w {name}", 120).stdout
    return sum(map(int, text.split()[1::2]))


def all_to_all(host, count):
    def struck(name, least):
        wait_until(lambda: total(host, name) >= least, f"{name} reaches {least}", 120, 1)

    pods = make_pods(host, count)
    links = count * (count - 1)
    started = time.monotonic()
    with Traffic(*pods, processes=1, largest=20000, pause_ms=40 * count, lossy=True) as traffic:
        traffic.flows(300)
        note(f"{links // 2} links were up after {time.monotonic() - started:.0f} s")
        reset, cut, lossy, restarted = context.rng.sample(pods, 4)

        reset.run("; ".join(f"rdg peer reset {pod.ip}" for pod in pods), 300)
        struck("resumes", 2 * (count - 1))

        lossy.run("tc qdisc add dev eth0 root netem loss 10% delay 5ms reorder 25%")
        cut.run("cd /proc/sys/net/rdg; echo 500 >heartbeat_ms; echo 1000 >dead_timeout_ms")
        host.run(f"ip link set to{cut.name} down")
        wait_until(lambda: cut.counters()["link_end_silent"] >= count - 1, "a node is cut off", 120)
        cut.run("cd /proc/sys/net/rdg; echo 20000 >heartbeat_ms; echo 120000 >dead_timeout_ms")
        host.run(batch(f"link set to{cut.name} up", f"route add {cut.ip} dev to{cut.name}"))
        wait_until(lambda: "dropped 0," not in lossy.run("tc -s qdisc show dev eth0").stdout,
                   "packets are lost", 120)

        traffic.kill(restarted)
        wait_until(lambda: not restarted.counters()["sockets"], "its ports are free", 120)
        traffic.revive(restarted)
        traffic.flows(300)
        assert total(host, "tcp_links") >= links and not total(host, "link_end_protocol")
        note(f"{total(host, 'resumes') // 2} links resumed")
    note(dict(traffic.totals))
    # Only the node whose program was away may have refused a datagram.
    assert traffic.totals["reported"] == traffic.totals["ECONNREFUSED"], traffic.totals


@scenario(driver="tcp", only="stock", long=True)
def test_12_namespaces(a):
    all_to_all(a, 12)


@scenario(driver="tcp", only="stock", long=True)
def test_64_namespaces(a):
    all_to_all(a, 64)
