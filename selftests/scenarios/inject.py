# SPDX-License-Identifier: GPL-2.0
"""Allocations and user copies that fail."""

import contextlib
import errno
import re
import subprocess

import regions as r
from group_traffic import GROUP
from groups import exchange, member_on, sender_to
from lib import context, note, parallel, scenario, total, wait_for_zero, wait_until
from sockets import Sockets
from traffic import Traffic

DEBUGFS = "/sys/kernel/debug"
ALLOCATORS = ("failslab", "fail_page_alloc")
EVERY_KIND = (*ALLOCATORS, "fail_usercopy")
ALL_MODULES = range(0xffffffffa0000000, 0xffffffffff000000)


def configure(node, kinds, **settings):
    for kind in kinds:
        for name, value in settings.items():
            node.write(f"{DEBUGFS}/{kind}/{name.replace('_', '-')}", value)


def code_ranges(node):
    """Returns the addresses of the module's text, and of rdg_sendmsg()."""
    base = int(node.read("/sys/module/rdg/sections/.text"), 16)
    listing = subprocess.check_output(["objdump", "-ht", node.machine.module], text=True)
    size = int(re.search(r" \.text +(\w+)", listing)[1], 16)
    send = re.search(r"(?m)^(\w+) .* \.text\t(\w+) rdg_sendmsg$", listing)
    start, length = (int(field, 16) for field in send.groups())
    return range(base, base + size), range(base + start, base + start + length)


@contextlib.contextmanager
def confined(node, text, spared=range(0)):
    """Lets faults strike only with `text` on the stack, and `spared` not."""
    configure(node, EVERY_KIND, verbose=0, require_start=text.start, require_end=text.stop,
              reject_start=spared.start, reject_end=spared.stop)
    configure(node, ALLOCATORS, ignore_gfp_wait=0)
    configure(node, ["fail_page_alloc"], min_order=0)
    yield
    configure(node, EVERY_KIND, probability=0, require_start=0, require_end=2**64 - 1,
              reject_start=0, reject_end=0)


def kernel_function(node, name, module=None):
    """Returns its addresses. The kernel lists its own symbols in order, but not a module's."""
    symbols = f"grep -F '[{module}]' /proc/kallsyms | sort" if module else "cat /proc/kallsyms"
    lines = node.run(rf"{symbols} | grep -E -A1 ' {name}(\s|$)'").stdout.splitlines()
    start, end = (int(line.split()[0], 16) for line in lines)
    return range(start, end)


def sweep(node, text, arguments, spared=range(0)):
    with confined(node, text, spared):
        results = node.run(f"injector {arguments}", 120).stdout
    assert results
    for call, struck, failed in map(str.split, results.splitlines()):
        note(f"{call}: {struck} faults struck, and {failed} failed the call")
        assert int(failed), f"no fault failed {call}"


# It takes minutes: each fault costs a load of the module, or a namespace.
@scenario(only="debug", long=True, load=False)
def test_each_fault_in_setup(a):
    # Under gcov the module calls this as it loads, and a fault there would lose its counts.
    sweep(a, ALL_MODULES, a.machine.module, kernel_function(a, "__gcov_init"))


@scenario(only="debug", leaks=True)
def test_each_fault_in_calls(a, b):
    sweep(a, code_ranges(a)[0], f"{a.ip} {b.ip}")
    wait_until(lambda: not a.counters()["sockets"], "every socket has gone")
    counters = a.counters()
    assert counters["tx_datagrams"] == counters["tx_delivered"] + counters["tx_queued"], counters


def burst(nodes, kind):
    """Fails a few allocations on each node. With many, no link would ever come up."""
    probability = context.rng.choice((10, 25, 50))

    def strike(node):
        configure(node, [kind], times=4, probability=probability)
        wait_until(lambda: not int(node.read(f"{DEBUGFS}/{kind}/times")),
                   f"{kind} has struck on {node}")
        configure(node, [kind], probability=0)

    parallel(strike, nodes)


@scenario(only="debug")
def test_random_faults_under_traffic(a, b):
    # The load takes any error from sendmsg for a failure, and the other test covers that call.
    with Traffic(a, b, processes=1, largest=20000) as traffic, \
            confined(a, *code_ranges(a)), confined(b, *code_ranges(b)):
        def has_cost_each_node_a_link():
            for kind in ALLOCATORS:
                burst((a, b), kind)
                traffic.flows()
            return all(node.counters()["link_end_no_memory"] for node in (a, b))

        traffic.flows()
        # Some faults fall on allocations that can be done without, or on the kernel's checkers.
        wait_until(has_cost_each_node_a_link, "faults have ended a link on each node", 30)

    for node in a, b:
        ends = {name: n for name, n in node.counters().items() if n and "link_end" in name}
        note(ends)
        assert "link_end_protocol" not in ends
    note(traffic.totals)


@scenario(only="debug", roce_only=True, rdma_only=True)
def test_a_queue_pair_that_cannot_be_brought_up(a, b):
    """Soft-RoCE then never flushes its receives, on the acceptor or on the connector."""
    client = Sockets(a).open(a.ip)
    for node in a, b:
        with confined(node, kernel_function(node, "rxe_qp_from_attr", "rdma_rxe")):
            configure(node, ["failslab"], times=1, probability=100)
            a.run(f"rdg peer reset {b.ip}", check=False)
            client.send(b"after all", (b.ip, 0))
            assert client.recv() == b"after all"
            assert not int(node.read(f"{DEBUGFS}/failslab/times"))
        wait_until(lambda: total("links", a, b) == 2, "the failed link has gone")


def in_spite_of_faults(call):
    def succeeds():
        try:
            call()
        except OSError as error:
            assert error.errno == errno.ENOMEM, error
            return False
        return True

    wait_until(succeeds, "the call finds memory")


@scenario(only="debug", long=True, roce_only=True)
def test_random_faults_in_devices(a, b):
    """Each round makes a link, memory regions and a group's queue pair anew, under a few faults."""
    pair, member, sender = r.Pair(a, b), member_on(b), sender_to(a, [b])
    region, local = pair.remote(20000), pair.local(20000)
    cookie, struck = r.get_mr(pair.owner, region), 0
    with confined(a, *code_ranges(a)), confined(b, *code_ranges(b)):
        for number in range(100 // context.slow):
            node, kind = context.rng.choice((a, b)), context.rng.choice(ALLOCATORS)
            region.fill(number)
            member.leave(GROUP)
            wait_until(lambda: not sender.members, "the member has left")

            configure(node, [kind], times=3, probability=context.rng.choice((2, 10, 30)))
            # A fault may fail the command itself.
            a.run(f"rdg peer reset {b.ip}", check=False)
            in_spite_of_faults(lambda: member.join(GROUP))
            assert pair.run(r.transfer(cookie, local)) == r.SUCCESS and local.holds(number)
            configure(node, [kind], probability=0)
            struck += 3 - int(node.read(f"{DEBUGFS}/{kind}/times"))

            wait_until(lambda: sender.members, "the member is admitted", 30)
            exchange(sender, [member], [100])
    note(f"{struck} faults struck")
    assert struck and not total("link_end_protocol", a, b)
    for sock in pair.owner, pair.initiator, member, sender:
        sock.close()
    wait_for_zero("sockets", "groups", "regions", "pinned_pages", on=(a, b))
