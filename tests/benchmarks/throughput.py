"""Runs a second with 64 callers, and latency with one, over plain RPCs."""

import asyncio
import statistics
import sys
import time
import urllib.request
from pathlib import Path

import grpc
import uvloop

from ripresa_cli.local.processes import Process, free_port
from tests.benchmarks.workloads import Workloads, flows

CALLERS = 64


def measure(rig, scale):
    # The timers' pauses are short only to save time. They must park, as long ones would.
    client = rig.up(inline_delay_seconds=0.001)
    port = free_port()
    shop = Process([sys.executable, Path(__file__).with_name("shop.py"), str(port)])
    rig.callback(shop.kill)
    for flow in flows(f"http://127.0.0.1:{port}/"):
        client.save(flow)
    yield from uvloop.run(_measure(rig, rig.token(), scale, port))


async def _measure(rig, token, scale, shop_port):
    figures, effects = {}, 0
    async with grpc.aio.insecure_channel(rig.engines[0].address) as channel:
        workloads = Workloads(channel, token)
        for _ in range(3):
            for name in ("logic", "effects", "approval"):
                rate, loaded = await _load(getattr(workloads, name), CALLERS, 5 * scale)
                _, alone = await _load(getattr(workloads, name), 1, scale)
                effects += (len(loaded) + len(alone)) * (name == "effects")
                figures.setdefault(f"{name}, runs/s", []).append(rate)
                figures.setdefault(f"{name}, p50 ms", []).append(statistics.median(alone) * 1e3)
            rate = await workloads.timers(int(10_000 * scale), rig)
            figures.setdefault("timers, runs/s", []).append(rate)
    assert await asyncio.to_thread(_posts, shop_port) == 3 * effects
    return [(name, statistics.median(rounds)) for name, rounds in figures.items()]


async def _load(workload, callers, seconds):
    latencies, began = [], time.perf_counter()

    async def caller():
        while time.perf_counter() - began < seconds:
            latencies.append(await workload())

    await asyncio.gather(*(caller() for _ in range(callers)))
    return len(latencies) / (time.perf_counter() - began), latencies


def _posts(port):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"http://127.0.0.1:{port}/"
    ) as reply:
        return int(reply.read())
