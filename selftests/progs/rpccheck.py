# SPDX-License-Identifier: GPL-2.0
"""Checked calls between nodes, made and served by a user who may pin 8 MiB.

  rpccheck.py serve PORT
  rpccheck.py call SEED ADDRESS... PORT     from 8 tasks, each until its first failure

A request begins with its number. The reply is the request, unless that has run before.
"""

import asyncio
import collections
import itertools
import os
import random
import resource
import sys

from rdg import rpc

SIZES = 8, 300, 8000, 65536, 70000, 2 << 20


async def serve(port):
    runs = collections.Counter()

    async def handler(request):
        runs[request[:8]] += 1
        return request if runs[request[:8]] == 1 else b"it has run twice"

    server = await rpc.serve(handler, ("::", port))
    print("ready", flush=True)
    await server.serve_forever()


async def call(seed, servers):
    rng = random.Random(seed)
    pattern = rng.randbytes(max(SIZES) + 256)
    numbers, ends = itertools.count(), collections.Counter()

    async def call_on(client):
        while True:
            request = next(numbers).to_bytes(8, "big") + \
                pattern[rng.randrange(256):][:rng.choice(SIZES) - 8]
            try:
                assert await client.call(rng.choice(servers), request) == request
            except rpc.CallError as error:
                ends["failed"] += 1
                print(error, flush=True)
                return
            ends["replied"] += 1

    # Each line of input asks for the count of replies.
    asyncio.get_running_loop().add_reader(
        0, lambda: os.read(0, 100) and print(ends["replied"], flush=True))
    async with rpc.Client() as client:
        await asyncio.gather(*(call_on(client) for _ in range(8)))


resource.setrlimit(resource.RLIMIT_MEMLOCK, (8 << 20, 8 << 20))
os.setuid(1000)
if sys.argv[1] == "serve":
    asyncio.run(serve(int(sys.argv[2])))
else:
    asyncio.run(call(sys.argv[2], [(host, int(sys.argv[-1])) for host in sys.argv[3:-1]]))
