# SPDX-License-Identifier: GPL-2.0
"""Network namespaces that stand in for nodes, and the ways in which containers are wired."""

import json

from lib import wait_for_zero
from regions import SUCCESS, get_mr, statuses, write
from sockets import RECVERR, Sockets

FORWARD = "sysctl -q net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1"
GATEWAY, GATEWAY6 = "169.254.1.1", "fe80::1"


def batch(*commands):
    """Returns a command line in which one ip(8) does them all."""
    return "ip -batch - <<END\n" + "\n".join(commands) + "\nEND"


class Pod:
    """A named namespace on `host`, with as much of a Node's interface as most helpers need."""

    up = True

    def __init__(self, host, number):
        self.host, self.number = host, number
        self.name = f"pod{number}"
        self.ip, self.ip6 = f"203.0.113.{number}", f"2001:db8:9::{number}"
        self.prefix = f"nsenter --net=/run/netns/{self.name}"

    def __repr__(self):
        return self.name

    def _inside(self, command):
        return f"exec {self.prefix} bash -c '" + command.replace("'", "'\\''") + "'"

    def start(self, command):
        return self.host.start(self._inside(command))

    def run(self, command, *arguments, **others):
        return self.host.run(self._inside(command), *arguments, **others)

    def sysctl(self, name, value):
        self.run(f"echo {value} >/proc/sys/{name.replace('.', '/')}")

    def counters(self):
        return {name: int(value) for name, value in
                map(str.split, self.run("echo \"$(</proc/net/rdg/counters)\"").stdout.splitlines())}

    def peers(self):
        return json.loads(self.run("rdg -j peer").stdout)

    def _address(self, length, length6):
        return [f"address add {self.ip}/{length} dev eth0",
                f"address add {self.ip6}/{length6} dev eth0 nodad", "link set eth0 up"]

    @property
    def veth(self):
        """The commands for ip(8) on the host that make the pod, and a veth to it."""
        return [f"netns add {self.name}",
                f"link add to{self.name} group 9 up type veth peer name eth0 netns {self.name}"]

    @property
    def routed_outside(self):
        return [*self.veth, f"address add {GATEWAY}/32 dev to{self.name}",
                f"address add {GATEWAY6}/64 dev to{self.name} nodad",
                f"route add {self.ip} dev to{self.name}",
                f"route add {self.ip6} dev to{self.name}"]

    @property
    def routed_inside(self):
        return [*self._address(32, 128), f"route add default via {GATEWAY} dev eth0 onlink",
                f"route add ::/0 via {GATEWAY6} dev eth0"]

    def routed(self):
        """One address of each family, on a veth through which the host routes."""
        self.host.run(f"{FORWARD}; {batch(*self.routed_outside)}")
        self.run(batch(*self.routed_inside))
        return self

    def bridged(self):
        """On a bridge of the host's, which is its gateway."""
        self.host.run(f"{FORWARD}; [ -e /sys/class/net/pods ] || " + batch(
            "link add pods group 9 up type bridge", "address add 203.0.113.254/24 dev pods"))
        self.host.run(batch(*self.veth, f"link set to{self.name} master pods"))
        self.run(batch(*self._address(24, 64), "route add default via 203.0.113.254"))
        return self

    def on_the_network(self, kind="macvlan mode bridge"):
        """With an address of the nodes' own network, on an interface stacked on the host's."""
        self.ip, self.ip6 = f"192.0.2.{100 + self.number}", f"2001:db8:1::{100 + self.number}"
        self.host.run(batch(f"netns add {self.name}",
                            f"link add link eth0 name new netns {self.name} type {kind}"))
        self.run(batch("link set new name eth0", *self._address(24, 64)))
        return self

    def delete(self):
        """As a container runtime does it: the processes are killed, and the name goes."""
        self.host.run(f"kill -KILL $(ip netns pids {self.name}); ip netns delete {self.name}")


def route_pods(node, via):
    """Has a node reach the pods through their host."""
    node.run(batch(f"route add 203.0.113.0/24 via {via.ip} protocol static",
                   f"route add 2001:db8:9::/64 via {via.ip6} protocol static"))


def exchange(client, server, to=None):
    """A write and its datagram go one way, and an answer comes back. Returns the source seen."""
    region, local = server.owner.buffer(300000), client.owner.buffer(300000, pattern=1)
    client.send(b"written", to or server.name, control=[write(get_mr(server, region), local)])
    message = server.recvmsg(timeout=30)
    assert message.data == b"written" and region.holds(1)
    assert statuses(client) == [(0, SUCCESS)]
    server.send(b"answered", message.source)
    assert client.recvmsg()[:2] == (b"answered", to or server.name)
    return message.source


def both_ways(one, other, hosts=None):
    """Each end in turn begins a first connection, from an unbound socket."""
    ends = list(zip((one, other), hosts or (one.ip, other.ip)))
    for (client, _), (server, host) in ends, reversed(ends):
        processes = Sockets(client), Sockets(server)
        exchange(processes[0].open(None, 0, RECVERR), processes[1].open(host, 4000))
        for process in processes:
            process.exit()
        forget(one, other)


def forget(*nodes):
    """Has idle peers close and go."""
    settings = "cd /proc/sys/net/rdg; echo {} >idle_timeout_ms; echo {} >heartbeat_ms"
    for node in nodes:
        node.run(settings.format(1, 100))
    wait_for_zero("peers", on=nodes)
    for node in nodes:
        node.run(settings.format(300000, 1000))
