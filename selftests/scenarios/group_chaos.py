# SPDX-License-Identifier: GPL-2.0
"""Checked traffic to a group, with 5% loss at every node and a seeded schedule of faults."""

import contextlib
import time

from group_traffic import GROUP, GroupTraffic
from lib import (black_hole, context, crashed, device_removed, note, scenario, total, tune,
                 until_counted, wait_for_zero, wait_until)

LOSS = "numgen random mod 100 lt 5"


def reset(traffic, victim):
    for sender in traffic.senders:
        for node, other in (sender, victim), (victim, sender):
            with until_counted("resumes", node):
                node.run(f"rdg peer reset {other.ip}")


def rejoin(traffic, victim):
    with until_counted("group_admitted", traffic.senders[0]):
        traffic.rejoin(victim)


def kill(traffic, victim):
    with until_counted("group_admitted", traffic.senders[0]):
        traffic.kill(victim)
        traffic.revive(victim)


def deafen(traffic, victim):
    with until_counted("group_tx_direct", traffic.senders[-1]) as wait, \
            black_hole(victim, only=f"ip daddr {GROUP}"):
        wait()


def device(traffic, victim):
    with until_counted("link_end_device_removed", victim), device_removed(victim):
        pass
    with until_counted("group_rx_packets", victim):
        pass


@contextlib.contextmanager
def impatient(traffic):
    """Shortens the wait for a silent member. Members learn the timeout from the next poll."""
    tune(*traffic.senders, group_timeout_ms=3000)
    traffic.flows()
    yield
    tune(*traffic.senders, group_timeout_ms=10000)


def cut_off(traffic, victim):
    """The member lives on, so both sides must be told."""
    with impatient(traffic), until_counted("group_lost", victim), \
            until_counted("group_dropped", traffic.senders[0]) as wait, black_hole(victim):
        wait()


def crash(traffic, victim):
    victim.check()
    with impatient(traffic), until_counted("group_dropped", traffic.senders[0]), crashed(victim):
        traffic.kill(victim)
    traffic.revive(victim)


def pull(traffic, _victim):
    """Only one datagram in 500 is long enough to be pulled, so the faults may have met none."""
    wait_until(lambda: total("group_rx_pulls", *traffic.members), "a member has pulled", 300, 1)


def run(senders, members, faults, **load):
    nodes = list(dict.fromkeys([*senders, *members]))
    victims = [node for node in members if node not in senders]
    lost = 0
    # TCP has no device to lose, and no datagram of its goes by multicast.
    faults = [fault for fault in faults if not (context.tcp and fault in (deafen, device))]
    faults = context.rng.sample(faults, len(faults))
    if not context.debug and not context.tcp:
        faults.append(pull)
    with GroupTraffic(senders, members, **load) as traffic:
        for fault in faults:
            victim = context.rng.choice(victims)
            started = time.monotonic()
            with contextlib.ExitStack() as stack:
                # A node that crashes loses its filter.
                holes = [stack.enter_context(black_hole(node, only=LOSS)) for node in nodes
                         if fault is not crash or node is not victim]
                traffic.flows()
                fault(traffic, victim)
                traffic.flows()
                wait_until(lambda: sum(hole.dropped for hole in holes), "packets are lost", 30)
            lost += sum(hole.dropped for hole in holes)
            note(f"{fault.__name__} took {time.monotonic() - started:.0f} s")

    counts = {name: total(f"group_{name}", *nodes)
              for name in ("tx_packets", "tx_repairs", "tx_direct", "rx_pulls", "rx_invalid")}
    note(f"{lost} packets lost\n{dict(traffic.totals)}\n{counts}")
    assert counts["tx_direct" if context.tcp else "tx_repairs"] and not counts["rx_invalid"]
    assert not total("link_end_protocol", *nodes)
    wait_for_zero("groups", "group_streams", "group_members", "group_feeds", "regions", "sockets",
                  on=nodes)


FAULTS = [reset, rejoin, kill, deafen, device, cut_off, crash]


@scenario(only="stock", long=True)
def test_each_fault_once(a, b, c, d):
    run((a, b), (a, c, d), FAULTS)


@scenario(only="stock", soak=True)
def test_soak(a, b, c, d):
    """The load is all that four nodes on two cores can carry."""
    run((a, b), (a, c, d), 2 * FAULTS, pause_ms=40)


@scenario(only="debug", roce_only=True)
def test_short(a, b, c):
    tune(a, b, c, group_timeout_ms=30000)
    run((a, b), (a, c), [reset, rejoin, kill])
