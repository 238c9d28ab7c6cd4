# SPDX-License-Identifier: GPL-2.0
"""rdg perf. Only its sums are checked; what it measures is for the benchmark."""

import json

from lib import scenario


@scenario(params="af_rds=1", only="stock")
def test_each_test_and_family(a, b):
    server = b.start("exec rdg perf server -P 7000")
    server.expect("^Listening")
    runs = [f"stream -s 70000 -b 100000 {b.ip}", f"rtt -f rds {b.ip6}",
            f"calls -f tcp -n 2 -q 3 -r 9 {b.ip}", f"read -s 200000 {b.ip}",
            f"write -s 200000 {b.ip}"]
    batch = "".join(f"perf {run.replace(' ', ' -c -t 0.1 -P 7000 ', 1)}\n" for run in runs)
    stream, rtt, calls, read, write = map(json.loads,
                                          a.run("rdg -j -b -", 60, input=batch).stdout.splitlines())
    assert stream["count"] and stream["p50_us"] is None and stream["checked"]
    assert 0 < rtt["p50_us"] <= rtt["p99_us"] <= rtt["max_us"] and rtt["family"] == "rds"
    assert (calls["pairs"], calls["depth"], calls["reply"]) == (2, 3, 9) and calls["count"] >= 6
    counters = b.counters()
    assert (counters["rdma_reads"], counters["rdma_writes"]) == (read["count"], write["count"])
    assert not server.stderr

    absent = a.run(f"rdg perf rtt {b.ip}", check=False)
    assert absent.status == 2 and 'Is "rdg perf server" running' in absent.stderr
