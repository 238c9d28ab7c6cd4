# SPDX-License-Identifier: GPL-2.0
"""A short test under each imitation of a NIC. nics_unmended.py shows that each would notice."""

import errno

import regions as r
from admin_lib import peer_of, ping, query
from groups import exchange, member_on, sender_to
from lib import (TRACING, black_hole, context, scenario, total, tune, wait_for_count,
                 wait_for_zero, wait_until)
from onesided import atomics, vectors
from regions import SUCCESS, Pair, get_mr, transfer, write
from sockets import Sockets, fails_with
from vm import NICS

STOP_IMITATING = "echo >/sys/module/imitate/parameters/nic"


def imitating(nic, only="imitations"):
    return scenario(only=only, nic=nic, driver=NICS.get(nic, "rxe"))


def write_and_read_back(pair, size=600001):
    region, local = pair.remote(size, misalign=1234), pair.local(size, pattern=1, misalign=4000)
    cookie = get_mr(pair.owner, region)
    assert pair.run(write(cookie, local)) == SUCCESS and region.holds(1)
    region.fill(2)
    assert pair.run(transfer(cookie, local)) == SUCCESS and local.holds(2)


def works(a, b, access):
    """Datagrams and each kind of operation cross one link, which then survives a reset."""
    pair = Pair(a, b)
    for size in 1, 30, 200, 60000:
        data = context.rng.randbytes(size)
        pair.initiator.send(data, pair.to)
        assert pair.owner.recv() == data
    for check in write_and_read_back, vectors, atomics:
        check(pair)
    assert total("connects", a, b) == 1 and query(a, "dev")[0]["access"] == access
    b.run(f"rdg peer reset {a.ip}")
    write_and_read_back(pair, 100)
    return pair


def device_mrs(node):
    return node.run("rdma resource show mr").stdout.count("\n")


@imitating("mlx5")
def test_mlx5_holds_no_mr_for_a_quiet_link(a, b):
    works(a, b, "rw-")
    wait_until(lambda: not device_mrs(a) and not device_mrs(b), "the MRs have gone")
    assert a.counters()["tx_frames_inline"]


@imitating("mlx4")
def test_infiniband_keeps_to_the_groups_mtu(a, b):
    works(a, b, "rwa")
    tune(a, b, ack_delay_ms=500)
    member = member_on(b)
    exchange(sender_to(a, [b]), [member], (1900, 2100, 4000, 8192))
    assert b.counters()["group_rx_packets"] > 8 and not a.counters()["group_tx_repairs"]


@imitating("bnxt_re")
def test_bnxt_re_gets_no_inline_send_and_no_atomic(a, b):
    works(a, b, "rw-")
    assert not total("tx_frames_inline", a, b)


@imitating("hns")
def test_hns_destroys_each_mr(a, b):
    works(a, b, "rwa")
    wait_for_zero("mrs", on=[b])


@imitating("irdma", only="page_sizes")
def test_irdma(a, b):
    works(a, b, "rw-")
    assert a.counters()["tx_frames_inline"]


@imitating("half_pages")
def test_a_device_that_lacks_the_kernels_page_size(a, b):
    works(a, b, "rwa")


@imitating("qedr")
def test_qedr_closes_a_link_that_never_came_up(a, b):
    client = works(a, b, "rwa").initiator
    tune(a, backoff_min_ms=60000, backoff_max_ms=60000)
    with black_hole(b):
        client.send(b"", (b.ip, 0))
        a.run(f"rdg peer reset {b.ip}")
        wait_for_count("link_end_timeout", a)
        wait_for_zero("links", on=[a])


@imitating("hfi1")
def test_hfi1(a, b):
    works(a, b, "rwa")


@imitating("cxgb4")
def test_iwarp_has_several_reads_in_flight(a, b):
    pair = works(a, b, "rw-")
    wait_until(lambda: not device_mrs(a), "the MRs have gone")
    cookie = get_mr(pair.owner, pair.remote(1 << 20))
    with black_hole(a, only="meta length > 1400"):
        pair.start(transfer(cookie, pair.local(1 << 20)))
        wait_for_count("mrs", a, least=2)
    assert r.statuses(pair.initiator) == [(0, SUCCESS)]


@imitating("erdma")
def test_erdma_serves_ipv4_and_harms_no_other_device(a, b):
    assert f"cannot listen on {a.ip6}, " in a.console.text()
    works(a, b, "rw-")
    for node in a, b:
        node.run("rdma link delete siw0; rdma link add siw0 type siw netdev eth0; "
                 f"{STOP_IMITATING}; rdma link add siw1 type siw netdev eth1")
    a.run(f"{ping(b.ip)} && {ping(b.ip6s[1])}")


@imitating("iwpmd")
def test_a_mapped_port_needs_the_administrators_consent(a, b):
    tune(b, iwarp_any_port=0)
    client = Sockets(a).open(a.ip)
    client.send(b"mapped", (b.ip, 0))
    wait_for_count("rejected_untrusted", b)
    assert "see net.rdg.iwarp_any_port" in b.console.text()
    tune(b, iwarp_any_port=1)
    assert client.recv() == b"mapped"
    write_and_read_back(Pair(a, b))


@imitating("ocrdma")
def test_ocrdma_carries_only_datagrams(a, b):
    pair = Pair(a, b)
    a.run(ping(b.ip))
    with fails_with(errno.EOPNOTSUPP):
        pair.start(transfer(1, pair.local(8)))


@imitating("tiny")
def test_a_device_that_cannot_be_used_is_skipped(a, b):
    for node in a, b:
        node.run(f"{STOP_IMITATING}; rdma link add rxe1 type rxe netdev eth1")
    assert a.console.text().count("rdg: skipping rxe0: its queues are too small") == 1
    assert [dev["lacks"] for dev in query(a, "dev")] == ["queue_room", None]
    with fails_with(errno.ENODEV):
        Sockets(a).open(a.ip)
    a.run(ping(b.ips[1]))


@imitating("mlx5")
def test_a_failed_completion_is_shown(a, b):
    """The imitation gives a failure the vendor code 0x100 plus its status, and a false opcode."""
    tune(a, b, dead_timeout_ms=60000)
    tune(a, ack_timeout_us=30000)
    client = Sockets(a).open(a.ip)
    a.run(f"{ping(b.ip)}; cd {TRACING}; echo >trace; "
          "echo 1 >events/rdg/rdg_completion_error/enable")
    assert peer_of(a, b.ip)["wc_status"] is None
    with black_hole(b):
        client.send(b"", (b.ip, 0))
        wait_for_count("link_end_retry_exceeded", a)
    assert "wc_opcode send wc_status 12 wc_vendor_err 268" in a.run("rdg -d peer").stdout
    assert "status=12 vendor_err=0x10c opcode=send" in a.read(f"{TRACING}/trace")
    assert f"rxe0: send failed with ::ffff:{b.ip}: transport retry counter exceeded " \
        "(status 12, vendor_err 0x10c)" in a.console.text()
