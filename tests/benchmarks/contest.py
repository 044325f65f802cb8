"""One round for one contender. Every contender is loaded and timed by this same code.

It needs only the standard library and uvloop, since the peers run in an environment of their own.

A contender is an async context manager that starts its services, and gives an object with:

    callers             by workload, how many callers suit it best. A workload left out is skipped.
    await logic()       one run of ten assignments and branches, which gives 58 for 1
    await effects(url)  one run of three POSTs in turn, each recorded durably
    await subflow()     one run that calls the logic flow as a child, and waits for it
    await approval()    one run that parks and is decided. Returns the seconds from decision to end.
    await commands()    one run of three calls in turn to a Python function that doubles, each
                        recorded durably, which gives 8 for 1
    await fan_out(url, items)  one run that POSTs each item, FAN_OUT_WIDTH at a time, and gives
                        the statuses. Each POST is recorded durably.
    await timers(n)     by variant, the rate at which n runs that are due at one instant finish

Each checks its own result.
"""

import argparse
import asyncio
import gc
import json
import random
import statistics
import time
from functools import partial

import uvloop

# Arrivals a second, for the latency under randomly spaced arrivals. Every contender can keep up.
ARRIVALS = 100
FAN_OUT_ITEMS, FAN_OUT_WIDTH = 1_000, 50


def main(contender):
    parser = argparse.ArgumentParser()
    for name in ("--database-url", "--folder", "--shop"):
        parser.add_argument(name, required=True)
    parser.add_argument("--variant", default="")
    parser.add_argument("--only", default="")
    parser.add_argument("--scale", type=float, default=1)
    settings = parser.parse_args()
    print(json.dumps(uvloop.run(_round(contender, settings))), flush=True)


async def _round(contender, settings):
    figures, seconds = {}, 5 * settings.scale
    async with contender(settings) as it:
        # Or the callers would stand still whenever the collector goes through what was imported.
        gc.freeze()
        for name, callers in it.callers.items():
            if settings.only and name not in settings.only.split(","):
                continue
            if name == "timers":
                rates = await it.timers(int(10_000 * settings.scale))
                figures |= {f"timers{variant}": rate for variant, rate in rates.items()}
                continue
            if name == "fan-out":
                figures[name] = await _fan_out(it, callers, settings, seconds)
                continue
            run = _Counted(
                partial(it.effects, settings.shop) if name == "effects" else getattr(it, name)
            )
            posts = await _posts(settings.shop)
            await closed(run, callers, seconds / 5)
            figures[name], _ = await closed(run, callers, seconds)
            if name != "subflow":
                figures[f"{name} p50"] = 1e3 * statistics.median(
                    (await closed(run, 1, seconds / 5))[1]
                )
            if name == "logic":
                figures["logic p99"] = await _open(run, seconds)
            if name == "effects":
                slow = _Counted(partial(it.effects, settings.shop + "slow"))
                figures["slow effects p99"] = await _open(slow, seconds)
                assert await _posts(settings.shop) - posts == 3 * (run.count + slow.count)
    return figures


async def _fan_out(it, callers, settings, seconds):
    """Items a second. Only a round that is too short to measure anything gets fewer items."""
    items = list(range(min(FAN_OUT_ITEMS, int(10_000 * settings.scale))))
    run, posts = _Counted(partial(it.fan_out, settings.shop, items)), await _posts(settings.shop)
    await closed(run, callers, seconds / 2)
    rate, _ = await closed(run, callers, seconds)
    assert await _posts(settings.shop) - posts == len(items) * run.count
    return len(items) * rate


class _Counted:
    """Runs a workload once, and returns its latency in seconds."""

    def __init__(self, workload):
        self._workload, self.count = workload, 0

    async def __call__(self):
        began = time.perf_counter()
        own = await self._workload()
        self.count += 1
        return own or time.perf_counter() - began


async def closed(run, callers, seconds):
    """Each caller starts its next run when its last has ended."""
    latencies, began = [], time.perf_counter()

    async def caller():
        latencies.append(await run())
        while time.perf_counter() - began < seconds:
            latencies.append(await run())

    await asyncio.gather(*(caller() for _ in range(callers)))
    return len(latencies) / (time.perf_counter() - began), latencies


async def _open(run, seconds):
    """The 99th percentile in milliseconds, with runs arriving at random whatever the others do."""
    spacing, runs = random.Random(0), []
    for _ in range(max(int(ARRIVALS * seconds), 2)):
        await asyncio.sleep(spacing.expovariate(ARRIVALS))
        runs.append(asyncio.create_task(run()))
    return 1e3 * statistics.quantiles(await asyncio.gather(*runs), n=100, method="inclusive")[98]


async def _posts(shop):
    host, port = shop.removeprefix("http://").rstrip("/").split(":")
    reader, writer = await asyncio.open_connection(host, int(port))
    writer.write(b"GET / HTTP/1.1\r\n\r\n")
    answer = await reader.read(1_000)
    writer.close()
    return int(answer.rpartition(b"\n")[2])
