# SPDX-License-Identifier: GPL-2.0
"""Checked traffic on three nodes, under a seeded random schedule of faults."""

import contextlib
import os
import time
from collections import Counter

from admin_lib import JOIN, join_networks, wait_for_peer
from group_traffic import GroupTraffic
from lib import (address_removed, black_hole, context, crashed, device_removed, interface_down,
                 link_down, netem, note, parallel, scenario, tune, until_counted,
                 wait_for_one_qp_each, wait_for_zero, wait_until)
from neighbours import Greedy, Watches
from traffic import Traffic

OBJECTS = ("sockets", "peers", "links", "tx_flows", "rx_flows", "tx_queued", "tx_buffers",
           "rx_buffers", "dma_mappings", "regions", "pinned_pages", "mrs")


@contextlib.contextmanager
def tcp_off(node):
    tune(node, tcp=0)
    yield
    tune(node, tcp=1)


class Chaos:
    """Each fault takes a victim and a bystander, and waits for proof that it struck."""

    def __init__(self, nodes, traffic):
        self.nodes = nodes
        self.mortal = nodes  # those that may restart
        self.traffic = traffic
        self.struck, self.seconds = Counter(), Counter()
        self.faults = 0  # each reset of a burst counts
        self.companions = []  # they have kill(), revive() and flows(), as the traffic has
        self.burst = 3 if context.debug else 12  # the most resets in one fault
        self._past = Counter()  # the counters of modules that are gone

    @property
    def counters(self):
        return sum(map(Counter, parallel(lambda node: node.counters(), self.nodes)), self._past)

    def strike(self, fault):
        started = time.monotonic()
        victim = context.rng.choice(self.mortal if fault in RESTARTS else self.nodes)
        fault(self, victim, context.rng.choice([node for node in self.nodes if node is not victim]))
        for traffic in self.traffic, *self.companions:
            traffic.flows(120)
        self.faults += 1
        self.struck[fault.__name__] += 1
        self.seconds[fault.__name__] += round(time.monotonic() - started)

    def _reset(self, node, other):
        count = context.rng.randint(2, self.burst)
        pauses = (f"0.{context.rng.randrange(200):03}" for _ in range(count))
        before = node.counters()["link_end_reset"]
        with until_counted("link_end_reset", node):
            node.run(f"for pause in {' '.join(pauses)}; do "
                     f"rdg peer reset {other.ip} && sleep $pause || exit; done", 120)
        # A reset may find no link, or one on each of several lanes.
        self.faults += min(count, node.counters()["link_end_reset"] - before) - 1

    def reset_one_end(self, victim, other):
        self._reset(victim, other)

    def reset_both_ends(self, victim, other):
        across = {victim: other, other: victim}
        parallel(lambda node: node.run(f"rdg peer reset {across[node].ip}"), (victim, other))
        self._reset(other, victim)

    def hole(self, victim, other):
        with black_hole(victim, source=context.rng.choice((other, None))) as hole:
            wait_until(lambda: hole.dropped, "packets are dropped")
            time.sleep(context.rng.uniform(0, 4))

    def loss(self, victim, other):
        with netem(victim, "loss 5% delay 2ms reorder 25%") as lost:
            wait_until(lambda: lost.dropped >= 5, "packets are lost", 30)

    def device(self, victim, other):
        if context.tcp:
            with interface_down(victim), until_counted("link_end_no_device", victim):
                return
        wait_until(lambda: any(qp["state"] == "RTS" for qp in victim.rc_qps()), "a link is up")
        with until_counted("link_end_device_removed", victim), device_removed(victim):
            time.sleep(context.rng.uniform(0, 1))

    def address(self, victim, other):
        with address_removed(victim), until_counted("link_end_no_device", victim):
            pass

    def _fail_over(self, victim, other, fault):
        with until_counted("path_moves", victim):
            path = wait_for_peer(victim, other.ip, 30, state="up")["path"]
            with fault(victim, net=("preferred", "alternate").index(path)):
                wait_for_peer(victim, other.ip, 30, state="up",
                              path="alternate" if path == "preferred" else "preferred")
                self.traffic.flows(60)

    def network_silent(self, victim, other):
        self._fail_over(victim, other, black_hole)

    def network_device(self, victim, other):
        self._fail_over(victim, other, link_down if context.tcp else device_removed)

    def _carried_by(self, victim, other, transport):
        wait_for_peer(victim, other.ip, 60, state="up", transport=transport)
        self.traffic.flows(60)

    def rdma_silent(self, victim, other):
        self._carried_by(victim, other, "rdma")
        with until_counted("transport_moves", victim), black_hole(victim):
            self._carried_by(victim, other, "tcp")
            self._reset(victim, other)

    def rdma_device(self, victim, other):
        self._carried_by(victim, other, "rdma")
        with until_counted("link_end_device_removed", victim), device_removed(victim):
            self._carried_by(victim, other, "tcp")

    def _leave_tcp(self, victim, other, fault):
        """The hold ends as the fault begins, so that RDMA is there to move to."""
        victim.run(f"rdg transport hold {other.ip} tcp")
        self._carried_by(victim, other, "tcp")
        with until_counted("transport_moves", victim), fault:
            victim.run(f"rdg transport delete {other.ip}")
            self._carried_by(victim, other, "rdma")

    def tcp_silent(self, victim, other):
        self._leave_tcp(victim, other, black_hole(victim, drivers=["tcp"]))

    def tcp_off(self, victim, other):
        self._leave_tcp(victim, other, tcp_off(victim))

    def both_silent(self, victim, other):
        with black_hole(victim, drivers=["rxe", "tcp"]), until_counted("link_end_timeout", other):
            pass

    @contextlib.contextmanager
    def _restart(self, victim, other):
        self._past += Counter(victim.counters())
        with until_counted("epochs", other):
            yield
            for traffic in self.traffic, *self.companions:
                traffic.revive(victim)

    def _kill(self, victim):
        for traffic in self.traffic, *self.companions:
            traffic.kill(victim)

    def reload(self, victim, other):
        with self._restart(victim, other):
            self._kill(victim)
            victim.unload()
            victim.load()

    def crash(self, victim, other):
        victim.check()
        with self._restart(victim, other), crashed(victim):
            self._kill(victim)


RESTARTS = Chaos.reload, Chaos.crash
QUICK = [Chaos.reset_one_end, Chaos.reset_both_ends, Chaos.hole, Chaos.loss, Chaos.device,
         Chaos.address, Chaos.reload]


def run(nodes, schedule, pause_ms=100, largest=1 << 20):
    with Traffic(*nodes, processes=3, largest=largest, timeout_ms=1500 * context.slow,
                 pause_ms=pause_ms, lossy=True, ops=True) as traffic:
        traffic.flows()
        chaos = Chaos(nodes, traffic)
        for fault in schedule(chaos):
            chaos.strike(fault)
    counters = chaos.counters
    note(f"faults: {dict(chaos.struck)}\ntheir seconds: {dict(chaos.seconds)}\n"
         f"datagrams: {dict(traffic.totals)}\n"
         f"{counters['resumes'] // 2} links resumed, {counters['tx_resent']} datagrams resent, "
         f"{counters['rdma_replayed']} operations replayed")
    kinds = ("reads", "writes", "atomics")[:2 + context.atomics]
    assert all(traffic.totals[kind] for kind in kinds)
    assert counters["resumes"] and not counters["link_end_protocol"]
    if counters["transport_moves"]:
        note(f"{counters['transport_moves'] // 2} moves between transports")
        tune(*nodes, tcp=0)
    wait_for_one_qp_each(*nodes)
    if counters["path_moves"]:
        note(f"{counters['path_moves'] // 2} moves")
        parallel(lambda node: node.run(JOIN.replace("add", "delete")), nodes)
    tune(*nodes, heartbeat_ms=200, idle_timeout_ms=100, forget_timeout_ms=1000)
    wait_for_zero(*OBJECTS, on=nodes, timeout=30)


@scenario(netem=True, also="debug")
def test_each_fault_once(a, b, c):
    run((a, b, c), lambda chaos: context.rng.sample(QUICK, len(QUICK)))


NETWORK = [Chaos.network_silent, Chaos.network_device]


@scenario(rxe=2, long=True)
def test_either_network_fails(a, b):
    join_networks(a, b)
    run((a, b), lambda chaos: context.rng.sample(2 * NETWORK, 4))


TRANSPORT = [Chaos.rdma_silent, Chaos.rdma_device, Chaos.tcp_silent, Chaos.tcp_off,
             Chaos.both_silent]


def mix_transports(*nodes):
    tune(*nodes, failover_ms=2500 * context.slow, failback_ms=10,
         connect_timeout_ms=1000 * context.slow)


@scenario(tcp=True, roce_only=True, long=True)
def test_either_transport_fails(a, b):
    mix_transports(a, b)
    run((a, b), lambda chaos: context.rng.sample(TRANSPORT, len(TRANSPORT)))


@scenario(tcp=True, netem=True, soak=True)
def test_soak_on_two_transports(a, b, c):
    mix_transports(a, b, c)
    faults = [*TRANSPORT, Chaos.reset_both_ends, Chaos.loss]
    run((a, b, c), lambda chaos: context.rng.choices(faults, k=30), pause_ms=15)


@scenario(rxe=2, soak=True)
def test_soak_on_two_networks(a, b, c):
    join_networks(a, b, c, failback_ms=2000)
    run((a, b, c), lambda chaos: context.rng.choices([*NETWORK, Chaos.reset_both_ends], k=30),
        pause_ms=15)


@scenario(netem=True, soak=True)
def test_soak(a, b, c):
    """A group, watches and a greedy user go on beside the traffic. The group's sender lives."""
    wanted = [int(os.environ[name]) for name in ("FAULTS", "DATAGRAMS")]
    largest = int(os.environ.get("LARGEST", 1 << 20))

    def schedule(chaos):
        faults = [*QUICK, Chaos.crash]
        with GroupTraffic([a], [b, c], largest) as group, Watches(a, [b, c]) as watches, \
                Greedy(a, b) as greedy:
            chaos.mortal, chaos.companions = [b, c], [group, watches, greedy]
            yield from context.rng.sample(faults, len(faults))
            chaos.burst *= 4
            while chaos.faults < wanted[0] or chaos.traffic.arrived < wanted[1]:
                yield from context.rng.choices(faults, (100, 60, 6, 4, 4, 2, 4, 1), k=10)
                note(f"{chaos.faults} faults, {chaos.traffic.arrived} datagrams")
        note(f"group: {dict(group.totals)}\nwatches: {dict(watches.totals)}\n"
             f"greedy user: {dict(greedy.totals)}")

    run((a, b, c), schedule, int(os.environ.get("PAUSE_MS", 15)), largest)
