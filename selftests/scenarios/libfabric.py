# SPDX-License-Identifier: GPL-2.0
"""The libfabric provider, under Debian's own programs and Open MPI."""

import contextlib
import errno
import re
import signal

from admin_lib import join_networks, reset_from_each_end, wait_for_peer
from lib import (black_hole, context, crashed, note, parallel, scenario, total, tune,
                 wait_for_one_qp_each, wait_until)

FABRIC = "FI_PROVIDER_PATH=$RDG_OUT/lib/libfabric"
# The first line is the manual's. With no other transport, nothing can go around the provider.
MPIRUN = ("mpirun --mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include rdg "
          "--mca btl self -x FI_PROVIDER_PATH --allow-run-as-root --bind-to none "
          "--mca plm_rsh_agent $RDG_TOP/selftests/progs/launcher.sh --mca oob_tcp_if_include eth0")


@contextlib.contextmanager
def mpi(nodes, ranks, arguments):
    """Runs so many ranks of mpicheck on each node, and expects them to end well after the block."""
    a = nodes[0]
    a.run("rm -rf /tmp/mpi; mkdir /tmp/mpi")
    hosts = ",".join(f"{node.ip}:{ranks}" for node in nodes)
    job = a.start(f"{FABRIC} exec {MPIRUN} -H {hosts} $RDG_OUT/selftests/mpicheck {arguments}")
    for node in nodes[1:]:
        command = wait_until(lambda: a.run("cat /tmp/mpi/command", check=False).stdout,
                             "mpirun starts its daemon", 60, 0.3)
        node.start(command)
    yield job
    a.run("touch /tmp/mpi/stop")
    assert job.wait(300).stdout.endswith("ok\n"), job


def goes_on(job):
    """Waits for a round that began after this call."""
    def rounds():
        assert job.status is None, job
        return job.stdout.count("round")

    before = rounds()
    wait_until(lambda: rounds() > before + bool(before), "a round ends", 60)


def assert_rdg_carried_it(a, b):
    wait_for_one_qp_each(a, b)
    assert all(counters["rdma_reads"] and counters["rx_datagrams"] > 50
               for counters in parallel(lambda node: node.counters(), (a, b)))


@scenario(only="stock", cpus=1)
def test_mpi_through_resets(a, b):
    with mpi((a, b), 2, f"rounds {context.seed}") as job:
        goes_on(job)
        reset_from_each_end(a, b, lambda: goes_on(job))
        goes_on(job)
        assert_rdg_carried_it(a, b)


@scenario(only="stock", cpus=1, long=True)
def test_many_ranks_share_one_queue_pair(a, b):
    with mpi((a, b), 8, f"rounds {context.seed}") as job:
        goes_on(job)
        assert_rdg_carried_it(a, b)
        for _ in range(3):
            reset_from_each_end(a, b, lambda: goes_on(job))
        assert_rdg_carried_it(a, b)


@scenario(only="stock", cpus=1, long=True)
def test_mpi_on_one_node(a):
    with mpi((a,), 4, f"rounds {context.seed}") as job:
        for _ in range(5):
            goes_on(job)
        assert a.counters()["rx_datagrams"] > 500 and not a.rc_qps()


@scenario(only="stock", cpus=1, long=True, rxe=2, tcp=True, roce_only=True)
def test_mpi_through_failover_and_fallback(a, b):
    join_networks(a, b, failback_ms=0)
    with mpi((a, b), 2, f"rounds {context.seed}") as job:
        goes_on(job)
        with black_hole(b) as hole:
            wait_for_peer(a, b.ip, 60, path="alternate", transport="rdma", state="up")
            goes_on(job)
            assert hole.dropped
            with black_hole(b, net=1):
                wait_for_peer(a, b.ip, 60, transport="tcp", state="up")
                goes_on(job)
        goes_on(job)
    assert total("transport_moves", a, b)


@scenario(only="stock", cpus=1, long=True)
def test_the_largest_message(a, b):
    with mpi((a, b), 1, "largest"):
        pass
    assert b.counters()["rdma_reads"] >= 1024


@scenario(only="stock", long=True)
def test_fi_info(a):
    listed = a.run(f"{FABRIC} fi_info -p rdg -t FI_EP_RDM -c 'FI_TAGGED|FI_RMA'").stdout
    assert re.match(r"provider: rdg\s+fabric: 192.0.2.0/24\s+domain: eth0\s", listed), listed
    # Without a device or TCP, an interface is of no use.
    assert ("eth1" in listed) == context.tcp and "domain: lo" in listed
    assert a.run(f"{FABRIC} fi_info -p rdg -c FI_ATOMIC", check=False).status == errno.ENODATA
    a.unload()
    result = a.run(f"{FABRIC} FI_LOG_LEVEL=warn fi_info -p rdg", check=False)
    assert result.status == errno.ENODATA and "modprobe rdg" in result.stderr, result
    a.load()


@scenario(only="stock", cpus=1, long=True)
def test_fi_pingpong(a, b):
    for mode in "msg", "tagged":
        command = f"{FABRIC} fi_pingpong -p rdg -e rdm -m {mode} -c -I 3 -S all"
        server = b.start(command)
        wait_until(lambda: b.run("ss -Hltn sport 47592").stdout, "the server listens", 30)
        sizes = re.findall(r"(?m)^(\S+) +3 +=3 ", a.run(f"{command} {b.ip}", 200).stdout)
        assert {"1", "64k", "6m"} <= {*sizes}, sizes
        server.wait()
    assert_rdg_carried_it(a, b)


def start_target(b):
    target = b.start(f"{FABRIC} exec fabriccheck target {b.ip}")
    target.expect("ready")
    return target


@scenario(only="stock", cpus=1, long=True)
def test_rma_keeps_its_order(a, b):
    def rounds():
        for _ in range(10):
            goes_on(job)

    target = start_target(b)
    job = a.start(f"{FABRIC} exec fabriccheck rma {a.ip} {b.ip} {context.seed}")
    for _ in range(5):
        rounds()
        reset_from_each_end(a, b, rounds)
    assert target.status is None, target
    note(f"{job.stdout.count('round')} rounds, {a.counters()['rdma_replayed']} replayed")
    assert a.counters()["rdma_writes"] > 100
    job.signal(signal.SIGKILL)


@scenario(only="stock", cpus=1, long=True)
def test_a_node_dies(a, b):
    tune(a, heartbeat_ms=300, dead_timeout_ms=2000)
    start_target(b)
    job = a.start(f"{FABRIC} exec fabriccheck wait {a.ip} {b.ip}")
    job.expect("ready")
    with crashed(b):
        job.write("\n")
        *errors, talks = job.wait(60).stdout.splitlines()[1:]
    assert sorted(errors) == [f"{what}: Connection timed out"
                              for what in ("offer", "read", "receive", "send")], job
    assert int(talks.split()[1]) > 10, job
