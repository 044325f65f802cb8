"""The CPU time and the WAL that one run takes, with 64 callers."""

import asyncio
import os
from functools import partial

import uvloop

import ripresa
from tests.benchmarks.side_by_side import open_shop
from tests.benchmarks.timing import cpu_seconds, wal_bytes
from tests.benchmarks.with_ripresa import Contender, flows


def measure(rig, scale):
    author = rig.up()
    for flow in flows():
        author.save(flow)
    author.decide(first := author.run("approval", {"n": 1}))
    author.wait(first)  # The worker has started, so its start-up is not counted.
    url = rig.enter_context(open_shop())

    def readings():
        backends = rig.sql(
            "SELECT pid FROM pg_stat_activity WHERE backend_type <> 'autovacuum worker'"
        )
        return {
            "PostgreSQL, CPU µs": 1e6 * sum(cpu_seconds(pid) for (pid,) in backends),
            "engine, CPU µs": 1e6 * cpu_seconds(rig.engines[0].pid),
            "worker, CPU µs": 1e6 * cpu_seconds(rig.workers[0].pid),
            "client, CPU µs": 1e6 * cpu_seconds(os.getpid()),
            "WAL, bytes": wal_bytes(rig),
        }

    async def load(name, each):
        async with ripresa.AsyncClient(rig.engines[0].address, author.token) as client:
            run = getattr(Contender(rig, client), name)
            run = partial(run, url) if name == "effects" else run

            async def caller():
                for _ in range(each):
                    await run()

            await asyncio.gather(*(caller() for _ in range(64)))

    for name in ("logic", "effects", "subflow", "approval"):
        uvloop.run(load(name, 1 + int(20 * scale)))
        before, each = readings(), max(int(200 * scale), 1)
        uvloop.run(load(name, each))
        for what, after in readings().items():
            yield f"{name}: {what}", max(after - before[what], 0) / (64 * each)
