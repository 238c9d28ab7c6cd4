# SPDX-License-Identifier: GPL-2.0
"""Multicast groups between nodes. socket/sock_group.c has the calls and their errors."""

import errno
import select
import socket
import struct

import wire
from admin_lib import ping, query
from group_traffic import GROUP, PORT, GroupTraffic
from lib import (TRACING, black_hole, context, crashed, scenario, total, tune, wait_for_count,
                 wait_for_zero, wait_until)
from sockets import (ADMITTED, DELIVERED, DROPPED, GROUP_EVENTS, GROUP_POSITION, LEFT, LOST,
                     PKTINFO, POSITION_FIRST, RECVERR, SOL_RDG, UNKNOWN, Sockets, fails_with)
from wire_tcp import peer_to

TO = GROUP, PORT
DATA_PACKETS = f"ip daddr {GROUP} meta length gt 200"


def member_on(node, *options):
    member = Sockets(node).open(node.ip, PORT, *options)
    member.join(GROUP)
    return member


def sender_to(node, members, *options, direct=False):
    """Returns a socket that has admitted the members' nodes, and reaches them in that way."""
    tune(node, group_timeout_ms=10000 * context.slow)
    sender = Sockets(node).open(node.ip, 7000, *options)
    sender.await_members(TO, len(members))
    direct = direct or context.iwarp or context.tcp
    wanted = {member.ip: direct or member is node for member in members}
    wait_until(lambda: sender.members == wanted, f"the members are {wanted}")
    return sender


def exchange(sender, members, sizes):
    out = sender.owner.buffer(max(sizes), 0)
    for size in sizes:
        sender.send(out[:size], TO)
        for member in members:
            got = member.owner.buffer(size + 1)
            assert member.recv_into(got) == size and got[:size].holds(0), size


@scenario(mtu=1500, roce_only=True, leaks=True, also="6.1 newest debug", rdma_only=True)
def test_small_ones_leave_once_and_large_ones_are_pulled(a, b):
    """Nothing but the beacon introduces the nodes. At this MTU a packet holds 968 bytes."""
    tune(a, b, ack_delay_ms=500)
    members = member_on(a), member_on(b, PKTINFO)
    sender = sender_to(a, (a, b))
    before = a.counters()["tx_bytes"] - a.counters()["rx_bytes"]
    sender.send(b"hello", TO, id=1, confirm=True)
    assert members[0].recv() == b"hello"
    data, source, ((level, kind, info),) = members[1].recvmsg()
    assert (data, source, level, kind) == (b"hello", sender.name, SOL_RDG, PKTINFO)
    assert socket.inet_ntoa(info[20:]) == GROUP
    assert sender.notice() == (TO, 1, DELIVERED, 0)

    large = (96 * 968 + 1, 140000) if context.debug else (96 * 968 + 1, 300000, 1 << 20)
    exchange(sender, members, (0, 1, 968, 969, 1024, 8192, 8193, 96 * 968, *large))
    wait_until(lambda: not sender.unsettled, "all are acked")
    assert b.counters()["group_rx_pulls"] == b.counters()["rdma_reads"] == len(large)
    assert a.counters()["tx_bytes"] - a.counters()["rx_bytes"] - before < 8192
    assert not total("group_tx_repairs", a) and not total("regions", a)


@scenario(roce_only=True, rdma_only=True)
def test_gaps_and_a_lost_last_datagram_are_repaired(a, b):
    member, sender = member_on(b), sender_to(a, [b])
    with black_hole(b, only=DATA_PACKETS) as hole:
        exchange(sender, [member], [1000])
        assert hole.dropped == a.counters()["group_tx_repairs"] == 1
        for number in range(10):
            sender.send(bytes([number]) * (1000 if number % 2 else 1), TO)
        assert [member.recv()[0] for _ in range(10)] == list(range(10))
    assert a.counters()["group_tx_repairs"] >= hole.dropped >= 2


@scenario(roce_only=True)
def test_a_switch_that_drops_multicast(a, b):
    """Members are found over links, whichever of member, sender and link comes last."""
    with black_hole(b, only=f"ip daddr {GROUP}") as hole:
        member, early = member_on(b), Sockets(a).open(a.ip)
        early.await_members(TO, 0)
        wait_until(lambda: hole.dropped, "a beacon is dropped")
        assert not early.members
        a.run(ping(b.ip))
        early.await_members(TO, 1)
        sender = sender_to(a, [b], direct=True)
        member.leave(GROUP)
        wait_until(lambda: not sender.members, "the member has left")
        member.join(GROUP)
        sender.await_members(TO, 1)
        exchange(sender, [member], (0, 5000, 140000 if context.debug else 1 << 20))
        assert a.counters()["group_tx_direct"] == 3 and not b.counters()["group_rx_packets"]
    wait_for_count("group_rx_packets", b)
    wait_until(lambda: sender.members == {b.ip: context.tcp}, "multicast is back")


@scenario(only="debug", driver="siw")
def test_iwarp(a, b):
    a.run(ping(b.ip))
    with GroupTraffic([a], [b]) as traffic:
        traffic.flows()
        a.run(f"rdg peer reset {b.ip}")
        traffic.flows()
    assert a.counters()["group_tx_direct"] and not a.counters()["group_tx_packets"]


@scenario(only="stock", also="tcp")
def test_a_slow_member_pushes_back(a, b, c):
    slow, quick, sender = member_on(b), member_on(c), sender_to(a, (b, c))
    accepted = 0

    def stalled():
        nonlocal accepted
        accepted += sender.fill(1000, TO)
        quick.drain()
        other = query(a, "group")[0]["others"][0]
        return other["waits_for"] == "receiver" and other["remote"] == b.ip and \
            not sender.poll(select.POLLOUT, 1)

    wait_until(stalled, "the sender is held back")
    assert accepted < 600 and not total("group_rx_overflow", b, c)
    assert f"with {b.ip} port {PORT} lag " in a.run("rdg group show").stdout
    membership, = query(b, "group")
    assert (membership["role"], membership["other_count"]) == ("member", 1)

    other = Sockets(b).open(b.ip, 4000)
    sender.send(b"unicast", other.name)
    assert other.recv() == b"unicast"
    # What an orphan holds is still owed.
    sender.close()
    assert query(a, "group")[0]["orphan"]
    wait_until(lambda: slow.drain() + quick.drain() == 0 and not a.counters()["groups"],
               "the orphan has finished")
    assert b.counters()["group_rx_datagrams"] == c.counters()["group_rx_datagrams"] == accepted
    wait_for_zero("group_feeds", on=(b, c))


@scenario(only="stock")
def test_a_dead_member_is_dropped(a, b, c):
    member, _ = member_on(b), member_on(c)
    sender = sender_to(a, (b, c), GROUP_EVENTS, RECVERR)
    assert {sender.notice(), sender.notice()} == {((node.ip, PORT), ADMITTED, 0) for node in (b, c)}
    tune(a, group_timeout_ms=3000)
    c.check()
    with crashed(c):
        sender.send(b"in doubt", TO, id=1)
        assert member.recv() == b"in doubt"
        assert sender.notice() == ((c.ip, PORT), DROPPED, errno.ETIMEDOUT)
        assert sender.notice() == (TO, 1, UNKNOWN, errno.ETIMEDOUT)
        sender.send(b"on we go", TO, id=2, confirm=True)
        assert member.recv() == b"on we go" and sender.notice() == (TO, 2, DELIVERED, 0)
    member.close()
    assert sender.notice() == ((b.ip, PORT), LEFT, 0)


@scenario(only="stock")
def test_a_member_is_told_of_a_silent_sender(a, b):
    def position(message):
        return struct.unpack_from("QI", message.control[-1][2])

    member, sender = member_on(b, GROUP_EVENTS, GROUP_POSITION), sender_to(a, [b])
    sender.send(b"before", TO, confirm=True)
    assert sender.notice().fate == DELIVERED
    tune(a, group_timeout_ms=2000)
    wait_for_count("rx_datagrams", b, least=b.counters()["rx_datagrams"] + 2)
    with black_hole(b) as hole:
        sender.send(b"lost", TO)
        assert member.notice() == (sender.name, LOST, errno.ETIMEDOUT)
        assert position(member.last_notice) == (1, 0)
    assert hole.dropped
    wait_for_count("group_admitted", a, least=2)
    sender.send(b"after", TO)
    assert [position(member.recvmsg()) for _ in range(2)] == [(0, POSITION_FIRST),
                                                              (2, POSITION_FIRST)]


def test_unloading_ends_an_orphan_and_tells_its_member(a, b):
    # Over iWARP there is no multicast, so the nodes find each other only through a link.
    a.run(ping(b.ip))
    member, sender = member_on(b, GROUP_EVENTS), sender_to(a, [b])
    member.set(socket.SO_RCVBUF, 0, socket.SOL_SOCKET)
    wait_until(lambda: sender.fill(8000, TO) == 0 and
               query(a, "group")[0]["others"][0]["waits_for"] == "receiver", "the member is full")
    name = sender.name
    sender.owner.exit()
    assert a.counters()["orphans"] == 1
    a.unload()
    assert member.notice(30)[:2] == (name, LOST)


def test_joining_by_interface(a):
    def join(index):
        member.set(socket.IP_ADD_MEMBERSHIP, socket.inet_aton(GROUP) + struct.pack("4xi", index),
                   socket.IPPROTO_IP)

    member = Sockets(a).open("0.0.0.0", PORT)
    with fails_with(errno.ENODEV):
        join(999)
    join(int(a.read("/sys/class/net/eth0/ifindex")))
    assert query(a, "group")[0]["local"] == a.ip


@scenario(only="stock")
def test_brief_senders_leave_nothing_behind(a, b):
    member_on(b)
    sender_to(a, [b]).close()
    process = Sockets(a)
    for _ in range(30):
        sender = process.open(a.ip)
        sender.send(b"x", TO)
        sender.close()
    # A feed that got no answer would last for 20 s.
    wait_for_zero("group_feeds", on=[b], timeout=10)


@scenario(roce_only=True, also="tcp-debug")
def test_rules(a, b):
    b.run(f"rdg acl deny {a.ip}")
    member, sender = member_on(b), Sockets(a).open(a.ip, 7000, GROUP_EVENTS)
    sender.await_members(TO, 0)
    wait_for_count("group_rx_denied", b)
    assert not b.counters()["group_feeds"] and not sender.members

    b.run(f"rdg acl delete {a.ip}")
    assert sender.notice() == (member.name, ADMITTED, 0)
    a.run(f"rdg acl deny {b.ip}")
    assert sender.notice() == (member.name, DROPPED, errno.EPERM)
    sender.send(b"private", TO)
    assert a.counters()["group_tx_unheard"] == 1 and not member.drain()


def test_tracepoints(a):
    a.run(f"cd {TRACING}; echo 'rdg:rdg_group_tx rdg:rdg_group_rx rdg:rdg_group_change' >set_event")
    member = member_on(a)
    exchange(sender_to(a, [a]), [member], [77])
    text = a.run(f"cd {TRACING}; cat trace; : >set_event; : >trace").stdout
    for words in "rdg_group_tx: group=::ffff:" + GROUP, "type=join", "length=77", "change=admitted":
        assert words in text, text


@scenario(roce_only=True)
def test_a_sender_that_breaks_the_rules(a, b):
    """It is the second implementation, so this also checks the layout of the messages."""
    tune(b, connect_timeout_ms=60000, dead_timeout_ms=600000, group_timeout_ms=600000)
    member, peer = member_on(b, GROUP_EVENTS), peer_to(a, b.ip)
    peer.connect()
    peer.send(wire.grant(0, 1 << 30))
    base = wire.Letter(port=PORT, group=socket.inet_aton(GROUP), source=socket.inet_aton(a.ip),
                       stream=99, sport=77)

    def post(kind, body=b"", **fields):
        peer.send_datagram(0, 0, wire.LETTER.pack(*base._replace(type=kind, **fields)) + body)

    def expect(kind, **fields):
        while True:
            data = peer.take().data
            letter = wire.Letter(*wire.LETTER.unpack_from(data))
            if letter.type == kind and fields.items() <= letter._asdict().items():
                return letter, data[wire.LETTER.size:]

    def poll(number, first, sent):
        post(wire.POLL, seq=first, value=sent, offset=number, length=600000, join_id=join_id)

    # No such stream, and then no such group.
    for port in PORT, PORT + 1:
        post(wire.JOIN, port=port, join_id=5)
        expect(wire.FINISH, port=port, join_id=5, stream=99, sport=0, source=socket.inet_aton(b.ip))

    post(wire.BEACON)
    join_id = expect(wire.JOIN, stream=99)[0].join_id
    poll(1, 10, 10)
    expect(wire.ACK, seq=10, offset=1, length=131072)
    for number in 12, 12, 9, 10 + 512, 1 << 62:
        post(wire.PART, b"late", seq=number, length=4)
    poll(2, 10, 14)
    assert expect(wire.ACK, seq=10, offset=2)[1] == bytes([0b1011])

    bad = [(0, {}), (99, {}), (wire.PART, {"length": 1}), (wire.PULL, {"length": 1 << 21}),
           (wire.POLL, {"seq": 2, "value": 1, "length": 1}), (wire.BEACON, {"magic": b"RDG!"}),
           (wire.POLL, {"seq": 2**64 - 1, "value": 2**64 - 1, "length": 1}),
           (wire.BEACON, {"source": socket.inet_aton("192.0.2.77")})]
    for kind, fields in bad:
        post(kind, **fields)
    peer.send_datagram(0, 0, b"short")
    peer.until(lambda: len(peer.refused) == len(bad) + 1)
    assert b.counters()["group_rx_invalid"] == len(bad) + 1

    for number in 11, 10:
        post(wire.PART, bytes([number]), seq=number, length=1)
    assert [member.recv() for _ in range(3)] == [b"\x0a", b"\x0b", b"late"]
    poll(3, 20, 20)
    assert member.notice() == ((a.ip, 77), LOST, errno.ECONNRESET)
    old, join_id = join_id, expect(wire.JOIN)[0].join_id
    assert join_id != old

    # What a restarted sender answers to a JOIN that was still on its way.
    poll(4, 20, 20)
    expect(wire.ACK, seq=20, offset=4)
    post(wire.FINISH, join_id=join_id, sport=0)
    assert member.notice() == ((a.ip, 77), LOST, errno.ECONNRESET)
    assert not b.counters()["link_end_protocol"]
