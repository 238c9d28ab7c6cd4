# SPDX-License-Identifier: GPL-2.0
"""The first release knew no NIC's habits, so it shows that each imitation has its NIC's fault."""

import regions as r
from groups import exchange, member_on, sender_to
from lib import black_hole, parallel, scenario, total, wait_for_count
from nics import device_mrs
from regions import Pair, get_mr, transfer
from release_lib import releases
from sockets import Sockets
from vm import NICS


def unmended(nic, **marks):
    return scenario(only="nic", long=True, load=False, nic=nic, driver=NICS.get(nic, "rxe"),
                    **marks)


def load_first_release(*nodes, params=""):
    parallel(lambda node: releases(node)[0].load(node, params), nodes)


def echo(a, b):
    client = Sockets(a).open(a.ip)
    client.send(b"", (b.ip, 0))
    return client


@unmended("bnxt_re")
def test_inline_frames_arrive_empty(a, b):
    load_first_release(a, b)
    echo(a, b)
    wait_for_count("link_end_protocol", b, least=2)
    assert not b.counters()["rx_echoes"]


@unmended("bnxt_re")
def test_an_atomic_adds_nothing(a, b):
    load_first_release(a, b, params="max_inline=0")
    pair = Pair(a, b)
    word = pair.remote(8)
    assert pair.run(r.atomic(r.FADD, get_mr(pair.owner, word), pair.local(8), 7)) == r.SUCCESS
    assert r.number(word) == 0


@unmended("erdma")
def test_an_ipv4_only_device_fails_the_load(a):
    assert a.run(f"insmod {releases(a)[0].module}", check=False).status
    assert "cannot listen" in a.console.text()


@unmended("hns")
def test_each_returned_lease_resets_the_link(a, b):
    load_first_release(a, b)
    pair = Pair(a, b)
    pair.start(transfer(get_mr(pair.owner, pair.remote(8)), pair.local(8)))
    wait_for_count("link_end_qp_error", b, least=2)


@unmended("half_pages")
def test_an_mr_has_a_page_size_that_the_device_lacks(a, b):
    load_first_release(a, b)
    pair = Pair(a, b)
    assert pair.run(transfer(get_mr(pair.owner, pair.remote(8)), pair.local(8))) == r.OTHER_ERROR


@unmended("mlx5")
def test_a_quiet_link_holds_mrs(a, b):
    load_first_release(a, b)
    echo(a, b).recv()
    assert device_mrs(a) == 13


@unmended("cxgb4")
def test_so_does_one_on_iwarp(a, b):
    test_a_quiet_link_holds_mrs(a, b)


@unmended("iwpmd")
def test_a_mapped_port_is_always_refused(a, b):
    load_first_release(a, b)
    echo(a, b)
    wait_for_count("rejected_untrusted", b, least=3)
    assert not b.counters()["accepts"]


@unmended("mlx4")
def test_long_multicast_packets_vanish(a, b):
    load_first_release(a, b)
    member = member_on(b)
    exchange(sender_to(a, [b]), [member], [4000])
    assert total("group_tx_repairs", a)


@unmended("qedr", reboot=True)
def test_a_link_that_never_came_up_never_closes(a, b):
    load_first_release(a)
    with black_hole(b):
        echo(a, b)
        wait_for_count("link_end_timeout", a, least=3)
    assert a.counters()["links"] >= 3
    assert "ib_drain" in a.run("cat /proc/[0-9]*/stack", check=False).stdout
    a.crash()
