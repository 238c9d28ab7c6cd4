# SPDX-License-Identifier: GPL-2.0
"""One-sided operations and zero-copy, between healthy nodes and within one."""

import errno
import json
import select
import socket
import struct

import regions as r
from lib import black_hole, context, scenario, total, wait_for_zero
from regions import REMOTE_ERROR, SUCCESS, Pair, atomic, free_mr, get_mr, transfer, write
from sockets import RECVERR, SOL_RDS, Sockets, fails_with


def transfers(pair):
    """The first comes before any connection exists."""
    for size in 1, 4096, 300001, (16 << 20) // context.slow + 5:
        region = pair.remote(size + 200, pattern=1, misalign=context.rng.randrange(4096))
        cookie = get_mr(pair.owner, region)
        local = pair.local(size, misalign=context.rng.randrange(4096))
        assert pair.run(transfer(cookie, local, offset=100, flags=r.NOTIFY_ME | r.FENCE)) == SUCCESS
        assert local.holds(101)

        local.fill(777)
        pair.start(write(cookie, local, offset=100, flags=0))
        assert pair.owner.recv(30) == b"done" and region[100:-100].holds(777)
        assert region[:100].holds(1) and region[-100:].holds(101 + size)
        free_mr(pair.owner, cookie, r.INVALIDATE)


def vectors(pair):
    count = 1024 // context.slow
    cuts = sorted(context.rng.sample(range(1, 200000), count - 1))
    pieces = [slice(*ends) for ends in zip([0, *cuts], [*cuts, 200000])]
    region, local = pair.remote(200000), pair.local(200000, pattern=0)
    cookie = get_mr(pair.owner, region)
    backwards = [local[piece] for piece in reversed(pieces)]
    assert pair.run(write(cookie, *backwards)) == SUCCESS
    assert region[:backwards[0].length].holds(cuts[-1]) and region[-cuts[0]:].holds(0)
    local.fill(5)
    assert pair.run(transfer(cookie, *backwards)) == SUCCESS and local.holds(0)


def atomics(pair):
    word, result = pair.remote(16)[8:], pair.local(8)
    cookie = get_mr(pair.owner, word)
    if not context.atomics and pair.to[0] != pair.initiator.name[0]:
        with fails_with(errno.EOPNOTSUPP):
            pair.start(atomic(r.FADD, cookie, result, 7))
        return
    oracle = SOL_RDS, r.CSWP, struct.pack("7Q", cookie, result.address, 0, 50, 1 << 40,
                                          r.NOTIFY_ME, 0)
    for operation, old, new in [(atomic(r.FADD, cookie, result, 7), 0, 7),
                                (atomic(r.CSWP, cookie, result, 8, 99), 7, 7),
                                (atomic(r.CSWP, cookie, result, 7, 1 << 40), 7, 1 << 40),
                                (oracle, 1 << 40, 50)]:
        assert pair.run(operation) == SUCCESS
        assert (r.number(result), r.number(word)) == (old, new)


@scenario(also="tcp tcp-debug 6.1 newest")
def test_between_nodes(a, b):
    pair = Pair(a, b)
    for check in transfers, vectors, atomics:
        check(pair)
    pair.owner.close()
    wait_for_zero("regions", "pinned_pages", "mrs", on=(a, b))
    assert total("connects", a, b) == 1


def test_within_one_node(a):
    pair = Pair(a, a)
    for check in transfers, vectors, atomics:
        check(pair)
    assert not a.rc_qps()


def test_cookies_by_control_message(a, b):
    pair = Pair(a, b)
    region, stored, local = pair.remote(9000, pattern=3), pair.remote(8), pair.local(9000)
    back = pair.initiator.name
    pair.owner.send(50000, back, control=[r.map_region(region, stored, r.USE_ONCE)])
    once = r.cookie_of(pair.initiator.recvmsg())
    assert once == r.number(stored)
    with black_hole(b):
        pair.start(transfer(once, local), times=2)
    assert sorted(r.statuses(pair.initiator, 2)) == [(0, SUCCESS), (0, REMOTE_ERROR)]
    assert pair.owner.recv() == b"done" and local.holds(3)
    with fails_with(errno.EINVAL):
        free_mr(pair.owner, once)

    lasting = get_mr(pair.owner, region)
    pair.owner.send(b"", back, control=[r.dest(lasting)])
    assert r.cookie_of(pair.initiator.recvmsg()) == lasting
    shown, = json.loads(b.run("rdg -j region show").stdout)
    assert (shown["access"], shown["bytes"], shown["port"]) == ("rwa", 9000, 4000)
    assert shown["processes"][0]["pid"] == pair.owner.owner.process.pid

    # Silent operations leave no datagram, and the others keep their order.
    for token in range(20):
        pair.start(write(lasting, local[:100], token=token, flags=r.NOTIFY_ME | r.SILENT), b"")
    pair.start(transfer(lasting, local, token=20, flags=r.NOTIFY_ME | r.SILENT), b"first")
    pair.initiator.send(b"second", pair.to)
    assert [pair.owner.recv() for _ in range(2)] == [b"first", b"second"]
    assert r.statuses(pair.initiator, 21) == [(token, SUCCESS) for token in range(21)]


def test_bad_cookies_hurt_nobody(a, b, c):
    pair = Pair(a, b)
    region, local = pair.remote(200000, pattern=1), pair.local(200001, pattern=2)
    good, freed = get_mr(pair.owner, region), get_mr(pair.owner, region)
    free_mr(pair.owner, freed)
    for_c = get_mr(pair.owner, region, peer=c.ip)
    read_only = r.rdg_get_mr(pair.owner, region, r.MR_READ, peer=a.ip)
    write_only = r.rdg_get_mr(pair.owner, region, r.MR_WRITE)
    bad = [*(write(cookie, local[:8]) for cookie in (0, good ^ 1, freed, for_c, read_only)),
           write(good, local), write(good, local[:2], offset=199999),
           write(good, local[:2], offset=1 << 63), transfer(write_only, local[:8])]
    if context.atomics:
        bad += [atomic(r.FADD, write_only, local[:8], 1),
                atomic(r.FADD, good, local[:8], 1, offset=4)]
    for operation in bad:
        assert pair.run(operation) == REMOTE_ERROR
    assert region.holds(1) and local.holds(2) and not pair.owner.drain()

    # Without NOTIFY_ME, only RDS_RECVERR brings a status, and only for a failure.
    pair.initiator.set(r.RDS_RECVERR, 1, SOL_RDS)
    pair.initiator.set(RECVERR, 1)
    pair.start(transfer(read_only, local[:8], flags=0, token=1))
    pair.start(transfer(freed, local[:8], flags=0, token=2))
    assert r.statuses(pair.initiator) == [(2, REMOTE_ERROR)]
    assert pair.initiator.notice().error == errno.EREMOTEIO

    third = Sockets(c).open(c.ip)
    copy = third.owner.buffer(100)
    for cookie in good, for_c:
        third.send(b"", pair.to, control=[transfer(cookie, copy)])
        assert r.statuses(third) == [(0, SUCCESS)] and copy.holds(1)
    assert total("epochs", a, b, c) == 4 and not total("resumes", a, b, c)
    assert a.counters()["failed_remote"] == len(bad) + 1


def test_bad_calls_change_nothing(a):
    pair = Pair(a, a, uid=1000, prefix=f"prlimit --memlock={16 * context.page}")
    sock, small, large = pair.initiator, pair.local(100), pair.local(16 * context.page + 1)
    process, nowhere, huge = sock.owner, type(small)(sock.owner, 4096, 8), pair.local(8)
    read_only = pair.local(4096, pattern=1)
    process.call("mprotect", read_only.address, 4096, 1)
    theirs = get_mr(pair.owner, pair.remote(8))
    too_long = type(small)(process, huge.address, (1 << 30) + 1)

    for buffer, error in [(small[:0], errno.EINVAL), (too_long, errno.EMSGSIZE),
                          (nowhere, errno.EFAULT), (read_only, errno.EFAULT),
                          (large, errno.ENOMEM)]:
        with fails_with(error):
            get_mr(sock, buffer)
        for operation in r.map_region(buffer), transfer(theirs, buffer):
            with fails_with(error):
                pair.start(operation)
    for control, error in [([transfer(theirs, small, remote_length=99)], errno.EINVAL),
                           ([transfer(theirs, *[small] * 1025)], errno.EMSGSIZE),
                           ([transfer(theirs, small)] * 2, errno.EINVAL),
                           ([transfer(theirs, small), r.map_region(small)], errno.EINVAL),
                           ([r.map_region(small, nowhere)], errno.EFAULT),
                           ([r.dest(theirs)], errno.EINVAL),
                           ([(SOL_RDS, r.ARGS, bytes(48))], errno.EINVAL),
                           ([atomic(r.FADD, theirs, small[4:12], 1)], errno.EFAULT),
                           ([atomic(r.MASKED_FADD, theirs, small, 1)], errno.EOPNOTSUPP)]:
        with fails_with(error):
            sock.send(b"x", pair.to, control=control)
    with fails_with(errno.ENETUNREACH):
        process.open().send(b"x", ("203.0.113.1", 1), control=[r.map_region(small)])
    for flags, tail, error in (0, b"", errno.EINVAL), (0x21, b"", errno.EINVAL), \
            (r.MR_READ, b"\1" * 8, errno.E2BIG):
        with fails_with(error):
            r.rdg_get_mr(sock, small, flags, tail=tail)
    with fails_with(errno.EINVAL):
        free_mr(sock, theirs)

    counters = a.counters()
    assert (counters["regions"], counters["pinned_pages"], counters["pins_denied"]) == (1, 1, 3)
    assert not counters["tx_datagrams"]
    r.rdg_get_mr(sock, read_only, r.MR_READ, tail=bytes(8))
    get_mr(sock, large[:15 * context.page])


@scenario(params="max_mrs=1 max_sge=2", rdma_only=True)
def test_one_mr_is_enough_both_ways(a, b):
    pairs = Pair(a, b), Pair(b, a)
    work = []
    for pair in pairs:
        region, local = pair.remote(600000, pattern=1), pair.local(600000)
        work.append((transfer(get_mr(pair.owner, region), local), local))
    for pair, (operation, _) in zip(pairs, work):
        pair.start(operation, times=4)
    echo = Sockets(a).open()
    echo.send(b"plain", (b.ip, 0))
    assert echo.recv() == b"plain"
    for pair, (_, local) in zip(pairs, work):
        assert r.statuses(pair.initiator, 4) == [(0, SUCCESS)] * 4 and local.holds(1)
    assert a.counters()["mr_waits"] and b.counters()["mr_waits"]


def test_large_transfer_lets_others_pass(a, b):
    pair = Pair(a, b)
    size = (64 << 20) // context.slow
    cookie = get_mr(pair.owner, pair.remote(size))
    other, word = pair.initiator.owner.open(), pair.local(8)
    pair.start(write(cookie, pair.local(size)))
    other.send(b"small", pair.to, control=[transfer(cookie, word)])
    assert [pair.owner.recv(60) for _ in range(2)] == [b"small", b"done"]


@scenario(also="tcp 6.1")
def test_zerocopy(a, b):
    for node in b, a:
        pair = Pair(a, node)
        sock, copy = pair.initiator, pair.remote(1 << 20)
        sizes = 1, 1793, 100000, 1 << 20

        def send(size, flags=r.MSG_ZEROCOPY):
            sock.send(pair.local(size, pattern=size, misalign=size % 4096), pair.to, flags=flags,
                      control=[(SOL_RDS, r.ZCOPY_COOKIE, struct.pack("I", size))])

        with fails_with(errno.EINVAL):
            send(100)
        sock.set(r.ZEROCOPY, 1)
        with fails_with(errno.EINVAL):
            send(100, flags=0)
        for size in sizes:
            send(size)
            assert pair.owner.recv_into(copy) == size and copy[:size].holds(size)

        done = []
        while len(done) < len(sizes):
            assert sock.poll(select.POLLIN)
            (_, kind, data), = sock.recvmsg(socket.MSG_DONTWAIT).control
            count, *cookies = struct.unpack("9I", data)
            assert kind == r.ZCOPY_COMPLETION
            done += cookies[:count]
        assert done == list(sizes)
    assert a.counters()["tx_zerocopy"] == 6 and not a.counters()["pinned_pages"]
