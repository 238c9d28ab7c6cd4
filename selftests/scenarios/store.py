# SPDX-License-Identifier: GPL-2.0
"""The mirrored block store, under Debian's nbdkit and fio."""

import re
import signal

from admin_lib import NOBODY, reset_from_each_end, wait_for_peer
from lib import context, device_removed, note, parallel, scenario, total, wait_until

USER = f"prlimit --memlock=8388608 {NOBODY}"
NBDKIT = f"{USER} nbdkit -U - ./nbdkit-rdgstore-plugin.so"
# It writes each block once, with a checksum, and saves which writes were acknowledged.
FIO = ("fio --name=check --ioengine=nbd --uri=$uri --rw=write --bsrange=4k-256k --iodepth=8 "
       "--verify=crc32c --verify_fatal=1")


def start_server(node, number):
    server = node.start(f"cd /tmp/store; exec {USER} ./store-server {number} {node.ip}:400{number}")
    server.expect("^ready")
    return server


def nbdkit(b, numbers, command):
    servers = " ".join(f"server={b.ip}:400{number}" for number in numbers)
    return f"cd /tmp/store; exec {NBDKIT} {servers} --run '{command}'"


@scenario(only="stock", tcp=True, roce_only=True)
def test_no_acknowledged_write_is_lost(a, b):
    def written():
        return int(b.run("stat -c %b /tmp/store/2").stdout) * 512

    def goes_on():
        before = written()
        wait_until(lambda: fio.status is not None or written() > before + (1 << 20),
                   "fio has written more", 60)
        assert fio.status is None, fio

    parallel(lambda node: node.run(f"rm -rf /tmp/store; {USER} mkdir /tmp/store"), (a, b))
    # That user may have no access to the build tree.
    for node in a, b:
        node.run("install $RDG_OUT/lib/nbdkit-* $RDG_OUT/bin/store-server /tmp/store")
    b.run(f"{USER} truncate -s 500M /tmp/store/1 /tmp/store/2")
    servers = [start_server(b, number) for number in (1, 2)]
    job = f"{FIO} --randseed={context.seed}"
    fio = a.start(nbdkit(b, (1, 2), f"{job} --rate=4m --fsync=50 --trigger-file=/tmp/store/stop"))
    goes_on()
    reset_from_each_end(a, b, goes_on)
    with device_removed(b):
        wait_for_peer(a, b.ip, 40, transport="tcp", state="up")
        goes_on()
        assert total("transport_moves", a, b) and not fio.stderr, fio
        servers[0].signal(signal.SIGKILL)
        goes_on()
        a.run(f"{USER} touch /tmp/store/stop")
        result = fio.wait(60)
        assert f"{b.ip}:4001 is dropped" in result.stderr and "4002" not in result.stderr, fio

        # The stale copy is never taken for a good one, whether it answers or not.
        assert "refused" in a.run(nbdkit(b, (1, 2), "true"), check=False).stderr
        start_server(b, 1)
        check = a.run(nbdkit(b, (1, 2), f"{job} --verify_only --verify_state_load=1"), 120)
    assert f"{b.ip}:4001 has missed writes" in check.stderr, check
    verified = int(re.search(r"issued rwts: total=(\d+)", check.stdout)[1])
    acknowledged = int(re.search(r"issued rwts: total=\d+,(\d+)", result.stdout)[1])
    note(f"{acknowledged} writes, {verified} verified")
    assert verified >= acknowledged - 8 > 0, check
    assert b.run("cmp /tmp/store/[12]", check=False).status == 1

    # Nor is a blank one, or one that has gone on alone.
    for number in 3, 4, 5:
        b.run(f"{USER} truncate -s 1M /tmp/store/{number}")
        start_server(b, number)
    a.run(nbdkit(b, (3, 4), "true"))
    assert f"{b.ip}:4005 has missed writes" in a.run(nbdkit(b, (5, 4), "true")).stderr
    a.run(nbdkit(b, (3,), "true"))
    assert "without the other" in a.run(nbdkit(b, (3, 4), "true"), check=False).stderr
    parallel(lambda node: node.run("rm -r /tmp/store"), (a, b))
