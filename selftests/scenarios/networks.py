# SPDX-License-Identifier: GPL-2.0
"""Containers, routed hosts and NAT, where no RDMA device serves an address."""

from admin_lib import peer_of, ping
from lib import filter_command, parallel, scenario, tune, wait_for_count, wait_until
from pod_lib import Pod, batch, both_ways, exchange, route_pods
from sockets import RECVERR, Sockets

SERVICE, SERVICE6 = "203.0.113.200", "2001:db8:9::200"


def over_tcp(node, host):
    return peer_of(node, host)["transport"] == "tcp"


def nat(node, hook, rule):
    priority = {"prerouting": "dstnat", "postrouting": "srcnat"}[hook]
    node.run(f"nft 'table ip nat {{ chain {hook} {{ type nat hook {hook} priority {priority}; "
             f"{rule}; }}; }}'")


@scenario(tcp=True, roce_only=True, long=True)
def test_a_pod_routed_through_its_host(a, b):
    pod = Pod(a, 1).routed()
    route_pods(b, via=a)
    both_ways(pod, b)
    near, far = Sockets(pod).open(pod.ip6, 4000), Sockets(b).open(b.ip6, 4000)
    assert exchange(near, far) == near.name and over_tcp(b, pod.ip6)
    assert not a.counters()["peers"], "the host's namespace has no part in it"


@scenario(tcp=True, only="stock", long=True)
def test_pods_on_a_bridge_and_their_host(a, b):
    pods = Pod(a, 1).bridged(), Pod(a, 2).bridged()
    route_pods(b, via=a)
    socks = [Sockets(node).open(node.ip, 4000) for node in (*pods, a, b)]
    for other in socks[1:]:
        assert exchange(socks[0], other) == socks[0].name
    for other in socks[2:]:
        assert exchange(other, socks[1]) == other.name
    assert {peer["transport"] for peer in pods[0].peers()} == {"tcp"}


@scenario(tcp=True, only="stock", long=True)
def test_pods_on_the_nodes_network(a, b):
    one, two = Pod(a, 1).on_the_network(), Pod(b, 2).on_the_network("ipvlan mode l2")
    near, far = Sockets(one).open(one.ip, 4000), Sockets(two).open(two.ip, 4000)
    exchange(near, far)
    exchange(Sockets(a).open(), far)
    exchange(near, Sockets(b).open(b.ip, 4000))
    assert over_tcp(one, two.ip) and over_tcp(two, a.ip)


@scenario(tcp=True, only="stock", also="newest")
def test_a_service_address_on_lo(a, b):
    b.run(batch(f"address add {SERVICE}/32 dev lo", f"address add {SERVICE6}/128 dev lo nodad"))
    route_pods(a, via=b)
    for service in SERVICE, SERVICE6:
        exchange(Sockets(a).open(), Sockets(b).open(service, 4000))
        assert over_tcp(a, service)
    # The service's own requests leave from its address too.
    server = Sockets(a).open(a.ips[1], 4000)
    assert exchange(Sockets(b).open(SERVICE, 4001), server) == (SERVICE, 4001)


@scenario(tcp=True, only="stock")
def test_a_whole_prefix_that_is_local_and_routes_that_differ(a, b):
    """No interface has the address, and each direction takes another network."""
    b.run("ip route add local 203.0.113.0/24 dev lo")
    a.run(f"ip route add 203.0.113.0/24 via {b.ips[1]} protocol static")
    exchange(Sockets(a).open(a.ip), Sockets(b).open(SERVICE, 4000))
    b.run("ip route delete local 203.0.113.0/24 dev lo")


@scenario(tcp=True, only="stock", long=True)
def test_an_overlay_with_small_packets(a, b):
    for node, other in (a, b), (b, a):
        node.run(batch(f"link add overlay group 9 mtu 1280 up type vxlan id 1 dstport 4789 "
                       f"remote {other.ip}", f"address add 203.0.113.{node.number}/24 dev overlay"))
    exchange(Sockets(a).open(), Sockets(b).open("203.0.113.2", 4000))
    assert over_tcp(a, "203.0.113.2")


@scenario(driver="tcp", only="stock")
def test_a_firewall_that_lets_only_one_end_connect(a, b):
    """The lower address wins a race, and here its own requests never arrive."""
    tune(a, connect_timeout_ms=1500)
    b.run(filter_command("wall", "tcp dport 619 counter name hits drop"))
    ends = [Sockets(node).open(node.ip, 4000) for node in (a, b)]
    ends[0].send(b"from inside", ends[1].name)
    wait_for_count("connects", a)
    ends[1].send(b"from outside", ends[0].name)
    assert ends[0].recv() == b"from outside" and ends[1].recv() == b"from inside"
    assert a.counters()["rejected_race"]


@scenario(driver="tcp", only="stock")
def test_pods_behind_masquerade(a, b):
    one, two = Pod(a, 1).bridged(), Pod(a, 2).bridged()
    nat(a, "postrouting", "ip saddr 203.0.113.0/24 oif eth0 masquerade")
    client, server = Sockets(one).open(one.ip, 4001, RECVERR), Sockets(b).open(b.ip, 4000)
    decoy = Sockets(a).open(a.ip, 4001)
    assert exchange(client, server) == (a.ip, 4001)
    assert peer_of(b, a.ip)["nat"]

    # The server must not take the host for the pod, although its request would get there first.
    one.run(filter_command("gag", "tcp sport 619 drop"))
    one.run(f"rdg peer reset {b.ip}")
    wait_for_count("link_end_disconnected", b)
    server.send(b"for the pod", (a.ip, 4001))
    wait_for_count("link_end_timeout", one)
    one.run("nft delete table netdev gag")
    assert client.recv() == b"for the pod" and not decoy.drain()
    assert not b.counters()["connects"] and not b.counters()["peer_restarts"]

    # One address is one node, and the first keeps it.
    second = two.run(f"rdg ping -c1 -W2 {b.ip}", check=False)
    assert second.status and b.counters()["rejected_busy"]
    exchange(client, server)
    assert not b.counters()["peer_restarts"]


@scenario(driver="tcp", only="stock", long=True)
def test_a_published_port(a, b):
    pod = Pod(a, 1).bridged()
    nat(a, "prerouting", f"iif eth0 tcp dport 619 dnat to {pod.ip}")
    server = Sockets(pod).open("0.0.0.0", 4000)
    assert exchange(Sockets(b).open(b.ip, 4001), server, to=(a.ip, 4000)) == (b.ip, 4001)
    assert peer_of(pod, b.ip)["nat"]


@scenario(driver="tcp", only="stock", long=True)
def test_a_nat_that_takes_the_privilege_away(a, b):
    pod = Pod(a, 1).bridged()
    nat(a, "postrouting", "oif eth0 meta l4proto tcp masquerade to :30000-31000")
    assert "changed our privileged port" in pod.run(f"rdg ping -c1 -W2 {b.ip} 2>&1 || :").stdout
    assert b.counters()["rejected_untrusted"] and not b.counters()["peers"]


@scenario(driver="tcp", only="stock")
def test_a_namespace_takes_the_initial_ones_settings(a, b):
    def settings(node):
        return node.run("cd /proc/sys/net/rdg; cat tcp tcp_port").stdout.split()

    tune(a, b, tcp_port=620)
    pod = Pod(a, 1).routed()
    route_pods(b, via=a)
    assert settings(pod) == ["1", "620"]
    pod.run(ping(b.ip))
    # So does one that any user can make, where only the host's root can change them.
    rootless = "setpriv --reuid 65534 unshare -Urn sh -c"
    assert a.run(f"{rootless} 'cat /proc/sys/net/rdg/tcp'").stdout == "1\n"
    assert a.run(f"{rootless} 'echo 0 >/proc/sys/net/rdg/tcp'", check=False).status
    holder = a.start(f"exec {rootless} 'echo ready; exec sleep 600'")
    holder.expect("ready")
    assert a.run(f"nsenter -n -t {holder.pid} sysctl net.rdg.tcp=0").stdout == "net.rdg.tcp = 0\n"
    tune(a, tcp=0)
    assert settings(pod) == ["1", "620"] and settings(Pod(a, 2).routed()) == ["0", "620"]


@scenario(driver="tcp", only="stock")
def test_a_users_namespaces_share_one_limit(a):
    """Each has a second namespace inside, and pings five addresses of that."""
    script = """
        unshare -n sh -c 'echo $$; exec rdg cat -l 4000' | { read -r pid
        ip link add out up type veth peer name in netns $pid; ip address add 10.0.0.9/24 dev out
        nsenter -n -t $pid sh -c 'for n in 1 2 3 4 5; do ip address add 10.0.0.$n/24 dev in; done
            ip link set in up'
        rdg cat -l 4000 &
        for n in 1 2 3 4 5; do rdg ping -c1 -W 2 10.0.0.$n; done | grep -c '^64 bytes'; wait; }"""

    def answers(uid):
        user = a.start(f"exec setpriv --reuid {uid} unshare -Urn bash")
        user.write(script + "\n")
        return int(user.readline())

    tune(a, max_user_tcp=18)
    assert answers(1000) == 5
    assert answers(1000) == 4 and answers(1001) == 5


@scenario(driver="tcp", leaks=True, long=True)
def test_a_pod_is_deleted_with_its_connections(a, b):
    """It has a listener, a handshake, a link under load and an orphan. Then the module goes."""
    def veths():
        return a.run("ip -o link show group 9").stdout.count("\n")

    one, two = Pod(a, 1).routed(), Pod(a, 2).routed()
    route_pods(b, via=a)
    tune(one, heartbeat_ms=300, dead_timeout_ms=2000, orphan_timeout_ms=500)
    for pod in one, two:
        pod.start("exec rdg perf server").expect("^Listening")
        b.start(f"exec rdg perf stream -c -s 30000 -t 600 {pod.ip}")
        b.start(f"exec connects churn {pod.ip} 619 {b.ip} 1 {600 + pod.number} 1").expect("^ready")
    wait_until(lambda: min(parallel(lambda pod: pod.counters()["rx_datagrams"], (one, two))) > 5,
               "the load runs")
    Sockets(one).open(one.ip).send(b"never", ("203.0.113.99", 4000))
    assert veths() == 2
    one.delete()
    wait_until(lambda: veths() == 1, "the namespace has gone, and its interface with it", 30)

    a.run("kill -KILL $(ip netns pids pod2)")
    a.unload()
    assert ":619 " not in two.run("ss -Htan").stdout
    assert b.counters()["link_end_goodbye"]
