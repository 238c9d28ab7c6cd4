# SPDX-License-Identifier: GPL-2.0
"""Regions whose pages are pinned only while a peer uses them."""

import errno
import mmap
import os
import select
import struct
import tempfile

import regions as r
from admin_lib import query
from lib import (black_hole, context, scenario, total, tune, wait_for_count, wait_for_zero,
                 wait_until)
from onesided_faults import assert_all_released, pins
from regions import REMOTE_ERROR, SUCCESS, Pair, atomic, free_mr, transfer, write
from release_lib import releases
from sockets import SOL_RDG, Buffer, Sockets, fails_with

ON_DEMAND = r.MR_READ | r.MR_WRITE | r.MR_ATOMIC | r.MR_ON_DEMAND
TIB = 1 << 40
MAP_FIXED = 0x10
UFFD_API, UFFDIO_API, UFFDIO_REGISTER, MODE_MISSING = 0xaa, 0xc018aa3f, 0xc020aa00, 1


def offer(pair, memory, flags=ON_DEMAND):
    return r.rdg_get_mr(pair.owner, memory, flags)


def stall(memory):
    """Makes each fault in the memory wait. Returns a function that ends that, with zeroes."""
    process = memory.owner
    fd = process.call("userfaultfd", 0)
    process.call("ioctl", fd, UFFDIO_API, process.place(struct.pack("3Q", UFFD_API, 0, 0)))
    process.call("ioctl", fd, UFFDIO_REGISTER,
                 process.place(struct.pack("4Q", memory.address, memory.length, MODE_MISSING, 0)))
    return lambda: process.call("close", fd)


def scattered_transfers(pair, node):
    memory = pair.owner.owner.map(TIB)
    cookie = offer(pair, memory)
    assert not node.counters()["pinned_pages"]
    size = 3000001 // context.slow
    local, word = pair.local(size, misalign=77), pair.local(8)
    for offset in 0, context.rng.randrange(1 << 32, TIB // 2), TIB - size:
        local.fill(offset % 1000)
        assert pair.run(write(cookie, local, offset=offset)) == SUCCESS
        assert memory[offset:offset + size].holds(offset % 1000)
        memory[offset:offset + size].fill(5)
        assert pair.run(transfer(cookie, local, offset=offset)) == SUCCESS and local.holds(5)

    assert pair.run(transfer(cookie, local[:9000], offset=1 << 31)) == SUCCESS
    assert bytes(local[:9000]) == bytes(9000)
    assert pair.run(transfer(cookie, local[:2], offset=TIB - 1)) == REMOTE_ERROR
    if context.atomics:
        assert pair.run(atomic(r.FADD, cookie, word, 7, offset=1 << 30)) == SUCCESS
        assert r.number(memory[1 << 30:][:8]) == 7
    shown, = query(node, "region show")
    assert (shown["bytes"], shown["on_demand"]) == (TIB, True)
    assert node.counters()["leases_deferred"]
    wait_for_zero("pinned_pages", "faults", on=[node])
    free_mr(pair.owner, cookie)
    assert pair.run(transfer(cookie, word)) == REMOTE_ERROR


@scenario(also="tcp newest debug")
def test_a_terabyte(a, b):
    scattered_transfers(Pair(a, b), b)
    assert_all_released(a, b)
    assert total("connects", a, b) == 1


def test_within_one_node(a):
    scattered_transfers(Pair(a, a), a)


@scenario(only="stock")
def test_a_file_that_is_larger_than_the_owners_memory(a, b):
    group, size = "/sys/fs/cgroup/owner", 24 << 20
    b.run(f"echo +memory >/sys/fs/cgroup/cgroup.subtree_control; mkdir {group}; "
          f"echo 12M >{group}/memory.max")
    pair = Pair(a, b)
    process, local = pair.owner.owner, pair.local(size)
    b.write(f"{group}/cgroup.procs", process.process.pid)
    period = bytes(pair.local(65521, pattern=0))
    with tempfile.NamedTemporaryFile(dir=context.out) as file:
        file.write((period * (size // len(period) + 1))[:size])
        file.flush()
        fd = process.call("openat", -1, process.place(os.fsencode(file.name) + b"\0"),
                          os.O_RDONLY)
        cookie = offer(pair, process.map(size, mmap.MAP_SHARED, fd))
        assert pair.run(transfer(cookie, local), timeout=120) == SUCCESS and local.holds(0)
        assert pair.run(write(cookie, local[:8])) == REMOTE_ERROR
    events = dict(map(str.split, b.read(f"{group}/memory.events").splitlines()))
    assert int(events["max"]) and not int(events["oom_kill"]), events
    process.exit()
    b.run(f"rmdir {group}")


def test_pieces_fit_the_limit(a, b):
    limit = 4
    pair = Pair(a, b)
    process = Sockets(b, uid=1000, prefix=f"prlimit --memlock={limit * context.page}")
    pair.owner = process.open(b.ip, 4001)
    pair.to = pair.owner.name
    size = 20 * limit * context.page // context.slow
    memory, local = process.map(size + 100), pair.local(size, pattern=3)
    cookie = offer(pair, memory)
    assert pair.run(write(cookie, local, offset=100)) == SUCCESS and memory[100:].holds(3)
    assert b.counters()["leases_granted"] >= size // (limit * context.page)

    # A pinned region leaves one page, and then none.
    wait_for_zero("pinned_pages", on=[b])
    r.get_mr(pair.owner, process.buffer((limit - 1) * context.page))
    assert pair.run(transfer(cookie, local[:3 * context.page], offset=101)) == SUCCESS
    assert local[:3 * context.page].holds(4)
    wait_until(lambda: b.counters()["pinned_pages"] == limit - 1, "the last lease has ended")
    last = r.get_mr(pair.owner, process.buffer(1))
    pair.start(transfer(cookie, local[:8]))
    wait_for_count("faults", b)
    free_mr(pair.owner, last)
    assert r.statuses(pair.initiator) == [(0, SUCCESS)]

    wait_until(lambda: b.counters()["pinned_pages"] == limit - 1, "that lease has ended")
    r.get_mr(pair.owner, process.buffer(1))
    tune(b, heartbeat_ms=300 * context.slow, dead_timeout_ms=1000 * context.slow)
    assert pair.run(transfer(cookie, local[:8])) == REMOTE_ERROR
    assert b.counters()["pins_denied"]


def test_bad_calls_change_nothing(a):
    sock = Sockets(a).open()
    memory = sock.owner.buffer(8)
    for address, length, error in [(memory.address, 0, errno.EINVAL),
                                   (memory.address, TIB + 1, errno.EMSGSIZE),
                                   ((1 << 64) - 8, 16, errno.EINVAL),
                                   (0xffff800000000000, 8, errno.EFAULT)]:
        with fails_with(error):
            r.rdg_get_mr(sock, Buffer(sock.owner, address, length), ON_DEMAND)
    with fails_with(errno.EINVAL):
        r.rdg_get_mr(sock, memory, r.MR_ON_DEMAND)
    sock = Sockets(a, uid=1000, prefix="prlimit --memlock=0").open()
    with fails_with(errno.EPERM):
        r.rdg_get_mr(sock, sock.owner.buffer(8), ON_DEMAND)
    assert not a.counters()["regions"]


@scenario(also="6.1")
def test_an_access_sees_what_is_mapped_then(a, b):
    pair = Pair(a, b)
    process, page = pair.owner.owner, context.page
    memory, local = process.map(64 * page), pair.local(64 * page, pattern=1)
    cookie = offer(pair, memory)
    assert pair.run(write(cookie, local)) == SUCCESS

    process.call("mprotect", memory.address, page, mmap.PROT_READ)
    process.call("mprotect", memory.address + page, page, 0)
    process.call("munmap", memory.address + 63 * page, page)
    for operation, status in [(write(cookie, local[:8]), REMOTE_ERROR),
                              (transfer(cookie, local[:8]), SUCCESS),
                              (transfer(cookie, local[:8], offset=page), REMOTE_ERROR),
                              (transfer(cookie, local[2 * page:], offset=2 * page), REMOTE_ERROR),
                              (transfer(cookie, local[:8], offset=63 * page - 8), SUCCESS)]:
        assert pair.run(operation) == status

    process.map(64 * page, MAP_FIXED | mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, at=memory.address)
    memory.fill(9)
    assert pair.run(transfer(cookie, local)) == SUCCESS and local.holds(9)
    assert total("connects", a, b) == 1


@scenario(also="debug")
def test_fork_and_munmap_during_transfers(a, b):
    pair = Pair(a, b)
    process, size, times = pair.owner.owner, (1 << 20) // context.slow, 30
    memory, local = process.map(size), pair.local(size, pattern=1)
    cookie = offer(pair, memory)
    pair.start(write(cookie, local), times=times)
    wait_for_count("leases_granted", b)
    forks = 0
    while a.counters()["tx_queued"] > 1:
        assert process.ask(f"child fill {memory.address} {size} 2\nchild peek 0 0") == "\n"
        forks += 1
    assert r.statuses(pair.initiator, times) == [(0, SUCCESS)] * times
    assert forks and memory.holds(1) and pair.owner.drain() == times

    granted = b.counters()["leases_granted"]
    pair.start(write(cookie, local), times=times)
    wait_for_count("leases_granted", b, least=granted + 1)
    process.call("munmap", memory.address, size)
    assert r.statuses(pair.initiator, times)[-1] == (0, REMOTE_ERROR)
    pair.owner.close()
    assert_all_released(a, b)
    assert total("connects", a, b) == 1


def test_a_region_stays_with_its_address_space(a, b):
    pair = Pair(a, b)
    process, local = pair.owner.owner, pair.local(8)
    memory = pair.remote(8, pattern=1)

    # A child registers the memory on the socket that it shares, and exits.
    stored = process.map(8, mmap.MAP_SHARED | mmap.MAP_ANONYMOUS)
    arguments = struct.pack("3QII16x", memory.address, 8, stored.address, ON_DEMAND, 0)
    assert process.call("child setsockopt", pair.owner.fd, SOL_RDG, r.RDG_GET_MR,
                        process.place(arguments), len(arguments)) == 0
    assert pair.run(transfer(r.number(stored), local)) == REMOTE_ERROR

    # The guests have no address randomisation, so the new program has memory at the same place.
    cookie = offer(pair, memory)
    assert pair.run(transfer(cookie, local)) == SUCCESS and local.holds(1)
    # A fault that is stuck keeps the old address space in being.
    stuck = process.map(context.page)
    stall(stuck)
    waiter = pair.initiator.owner.open(a.ip)
    waiter.send(b"", pair.to, control=[transfer(offer(pair, stuck), pair.local(8))])
    wait_for_count("faults", b)
    assert int(process.ask("exec")) == process.arena
    memory.fill(2)
    assert pair.run(transfer(cookie, local)) == REMOTE_ERROR and local.holds(1)
    assert b.counters()["regions"] == 3


@scenario(also="6.1 newest debug", leaks=True)
def test_a_slow_fault_delays_no_other_socket(a, b):
    pair = Pair(a, b)
    process, size, waiters = pair.owner.owner, 2 * context.page + 300000, 20
    memory, local = process.map(4 << 20), pair.local(size, pattern=1)
    release = stall(memory[:2 << 20])
    cookie = offer(pair, memory)

    # They outnumber a link's leases. The first has a write behind it that must not overtake.
    pair.start(write(cookie, local, offset=(2 << 20) - 8, token=1))
    pair.start(write(cookie, pair.local(8, pattern=7), offset=2 << 20, token=2))
    slow = [pair.initiator.owner.open(a.ip) for _ in range(waiters)]
    for sock in slow:
        sock.send(b"", pair.to, control=[transfer(cookie, pair.local(8))])
    wait_for_count("faults", b, least=waiters + 1)

    other, pinned = pair.initiator.owner.open(a.ip), r.get_mr(pair.owner, pair.remote(size))
    for operation in write(pinned, local), write(cookie, local, offset=3 << 20):
        other.send(b"passing", pair.to, control=[operation])
        assert r.statuses(other) == [(0, SUCCESS)] and pair.owner.recv() == b"passing"
    assert not pair.initiator.poll(select.POLLIN, 0)

    slow.pop().close()
    b.run(f"rdg peer reset {a.ip}")
    wait_for_count("resumes", b)
    wait_for_count("faults", b, least=waiters)
    release()
    assert r.statuses(pair.initiator, 2) == [(1, SUCCESS), (2, SUCCESS)]
    assert all(r.statuses(sock) == [(0, SUCCESS)] for sock in slow)
    assert memory[2 << 20:][:8].holds(7) and memory[(2 << 20) + 8:][:size - 16].holds(17)


@scenario(also="debug")
def test_a_free_waits_for_no_fault(a, b):
    """So many faults are stuck that some wait for their turn."""
    pair = Pair(a, b)
    memory, local, count = pair.owner.owner.map(context.page), pair.local(8, pattern=1), 70
    release = stall(memory)
    cookie = offer(pair, memory)
    socks = [pair.initiator.owner.open(a.ip) for _ in range(count)]
    for sock in socks:
        sock.send(b"", pair.to, control=[write(cookie, local)])
    wait_for_count("faults", b, least=count)
    free_mr(pair.owner, cookie)
    assert all(r.statuses(sock) == [(0, REMOTE_ERROR)] for sock in socks)
    pair.owner.close()

    release()
    wait_for_zero("faults", on=[b])
    assert bytes(memory[:8]) == bytes(8) and not pins(b)


@scenario(params="max_mrs=1", rdma_only=True)
def test_both_kinds_of_region_share_one_mr(a, b):
    pair = Pair(a, b)
    memory, local = pair.remote(r.LEASED, pattern=1), pair.local(r.LEASED)
    cookies = offer(pair, memory), r.get_mr(pair.owner, memory)
    # The requests gather while there is no link, and then share a frame.
    with black_hole(b):
        for cookie in cookies * 4:
            pair.start(transfer(cookie, local))
    assert r.statuses(pair.initiator, 8) == [(0, SUCCESS)] * 8
    assert b.counters()["mr_waits"] and not b.counters()["link_end_lease_timeout"]


@scenario(only="releases", roce_only=True)
def test_the_first_release_is_refused(a, b):
    releases(a)[0].load(a)
    pair = Pair(a, b)
    memory, local = pair.remote(8, pattern=1), pair.local(8, pattern=2)
    assert pair.run(write(offer(pair, memory), local)) == r.OTHER_ERROR and memory.holds(1)
    assert pair.run(write(r.get_mr(pair.owner, memory), local)) == SUCCESS
