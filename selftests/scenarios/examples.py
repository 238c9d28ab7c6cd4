# SPDX-License-Identifier: GPL-2.0
"""The programs in tools/examples, with C and Python at either end."""

from lib import PYTHON, scenario

EXAMPLES = f"{PYTHON} $RDG_TOP/tools/examples"


@scenario(only="stock")
def test_clients_and_servers(a, b):
    servers = [b.start("exec upper-server :: 4000"),
               b.start(f"exec {EXAMPLES}/upper_server.py {b.ip6} 4001")]
    servers[0].expect("^ready")

    def ask(client, host, port):
        assert a.run(f"{client} {host} {port} one '' Two").stdout == "ONE\n\nTWO\n"

    ask("upper-client", b.ip, 4000)
    servers[1].expect("^ready")
    ask("upper-client", b.ip6, 4001)
    ask(f"{EXAMPLES}/upper_client.py", b.ip, 4000)

    refused = a.run(f"upper-client {b.ip} 4002 word", check=False)
    assert refused.status == 1 and "Connection refused" in refused.stderr, refused
    assert not any(server.stderr for server in servers)


def test_block_service(a, b):
    server = b.start(f"exec block-server {b.ip} 4000")
    server.expect("^ready")
    assert a.run(f"block-client {b.ip} 4000").stdout == "16 blocks verified\n"
    counters = b.counters()
    assert counters["rdma_reads"] == counters["rdma_writes"] == 16 and not server.stderr
