# SPDX-License-Identifier: GPL-2.0
"""Network namespaces with a soft-RoCE device each, which older kernels cannot give them."""

import signal

from lib import scenario, wait_until
from regions import SUCCESS, get_mr, statuses, write
from sockets import RECVERR, Sockets

NETWORK = "203.0.113"


def inside(number):
    return f"ip netns exec pod{number}"


def add_pod(node, number):
    """Its MAC address is fixed, so that a neighbour's cache holds for a pod that is made again."""
    node.run(f"set -e; ip netns add pod{number}; "
             f"ip link add port{number} type veth peer name pod netns pod{number}; "
             f"ip link set port{number} master switch up; "
             f"ip -n pod{number} address add {NETWORK}.{number}/24 dev pod; "
             f"ip -n pod{number} link set pod address 52:54:00:00:99:{number:02} up; "
             f"{inside(number)} rdma link add pod{number} type rxe netdev pod")
    return Sockets(node, prefix=inside(number)).open(f"{NETWORK}.{number}", 4000, RECVERR)


def counter(node, number, name):
    line = node.run(f"{inside(number)} grep -w {name} /proc/net/rdg/counters").stdout
    return int(line.split()[1])


def devices(node):
    return node.run("ls /sys/class/infiniband").stdout.split()


def exchange(client, server):
    region, local = server.owner.buffer(300000), client.owner.buffer(300000, pattern=1)
    client.send(b"written", server.name, control=[write(get_mr(server, region), local)])
    assert server.recv(30) == b"written" and region.holds(1)
    assert statuses(client) == [(0, SUCCESS)]


@scenario(only="newest", reboot=True)
def test_two_pods_and_one_deleted_under_load(a):
    a.run("ip link add switch up type bridge")
    one, two = add_pod(a, 1), add_pod(a, 2)
    exchange(one, two)
    exchange(two, one)
    assert not a.counters()["peers"], "the host's namespace has no part in it"

    a.run(f"{inside(2)} sysctl net.rdg.heartbeat_ms=300 net.rdg.dead_timeout_ms=2000")
    server = a.start(f"exec {inside(2)} rdg perf server")
    server.expect("^Listening")
    load = a.start(f"exec {inside(1)} rdg perf stream -c -s 30000 -t 600 {NETWORK}.2")
    wait_until(lambda: counter(a, 2, "rx_datagrams") > 100, "the load runs")
    # As a container runtime does it: the processes are killed, and the name goes.
    a.run("kill -KILL $(ip netns pids pod2); ip netns delete pod2")
    wait_until(lambda: "pod2" not in devices(a), "the pod has gone, and its device with it", 30)
    load.signal(signal.SIGKILL)
    load.wait(check=False)

    exchange(one, add_pod(a, 2))
