# SPDX-License-Identifier: GPL-2.0
"""The Python package, and through it the messenger between nodes."""

import errno
import os

from admin_lib import reset_from_each_end, wait_for_peer
from lib import PYTHON, black_hole, context, device_removed, scenario, total, tune, wait_until

PROGS = f"{PYTHON} $RDG_TOP/selftests/progs"


@scenario(only="stock", load=False)
def test_package(a):
    unloaded = a.run(f"{PYTHON} -c 'import rdg; rdg.socket()'", check=False)
    assert 'OSError: [Errno 97] The rdg module is not loaded. Run "modprobe rdg"' in unloaded.stderr
    a.load("family=19")
    assert a.run(f"{PROGS}/package_tests.py", 120).stdout.endswith("passed\n")


@scenario(only="stock", tcp=True, roce_only=True)
def test_calls_through_faults(a, b):
    def flows():
        def replies():
            client.write("\n")
            return int(client.readline())

        before = replies()
        wait_until(lambda: replies() > before + 16, "calls are answered", 60, 0.2)

    # The server has a wildcard, and must answer from each address that is called.
    second = "192.0.2.102"
    b.run(f"ip address add {second}/24 dev eth0")
    server = b.start(f"exec {PROGS}/rpccheck.py serve 4000")
    server.expect("^ready", 60)
    client = a.start(f"exec {PROGS}/rpccheck.py call {context.seed} {b.ip} {second} {b.ip6} 4000")
    flows()
    reset_from_each_end(a, b, flows)
    with device_removed(b):
        wait_for_peer(a, b.ip, 40, transport="tcp", state="up")
        flows()
        assert total("transport_moves", a, b) and a.counters()["rdma_reads"]

        tune(a, b, heartbeat_ms=200, dead_timeout_ms=2000)
        with black_hole(a, drivers=["tcp"]) as hole:
            failures = client.wait(60).stdout.splitlines()[-8:]
            assert all(os.strerror(errno.ETIMEDOUT) in line for line in failures), failures
            wait_until(lambda: not total("regions", a, b) and not total("pinned_pages", a, b),
                       "the server has let go of the client", 30)
            assert hole.dropped
    assert not server.stderr
    b.run(f"ip address delete {second}/24 dev eth0")


GIB = """
import asyncio, os, resource, sys, zlib, rdg
async def handler(request):
    return b"%d" % zlib.crc32(request) if request else bytes(range(256)) * (1 << 22)
async def main():
    if sys.argv[1] == "serve":
        server = await rdg.rpc.serve(handler, ("", 4000))
        print("ready", flush=True)
        await server.serve_forever()
    async with rdg.rpc.Client() as client:
        data = await client.call((sys.argv[1], 4000), b"")
        assert int(await client.call((sys.argv[1], 4000), data)) == zlib.crc32(data)
        print(len(data), data[-256:] == bytes(range(256)))
resource.setrlimit(resource.RLIMIT_MEMLOCK, (8 << 20, 8 << 20))
os.setuid(1000)
asyncio.run(main())
"""


@scenario(only="stock", long=True)
def test_a_gibibyte_each_way(a, b):
    b.start(f"exec {PYTHON} -c '{GIB}' serve").expect("^ready", 60)
    assert a.run(f"{PYTHON} -c '{GIB}' {b.ip}", 600).stdout == f"{1 << 30} True\n"
