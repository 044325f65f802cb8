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
    request(name, url)  for `logic by h2load` and `effects by h2load`: what makes one run
    await finished()    if it has this: by workload, how many runs have succeeded, by its own store

Each checks its own result. At the end, the store must have every run that the callers counted.
"""

import argparse
import asyncio
import gc
import json
import random
import re
import statistics
import time
from collections import Counter
from functools import partial

import uvloop

from tests.benchmarks import h2load

# Arrivals a second, for the latency under randomly spaced arrivals. Every contender can keep up.
ARRIVALS = 100
FAN_OUT_ITEMS, FAN_OUT_WIDTH = 1_000, 50
BY_H2LOAD = dict.fromkeys(["logic by h2load", "effects by h2load"], h2load.CALLERS)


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
    async with contender(settings) as it:
        # Or the callers would stand still whenever the collector goes through what was imported.
        gc.freeze()
        round, finished = _Round(it, settings), getattr(it, "finished", None)
        before = finished and await finished()
        posts_before = await _posts(settings.shop)
        for name, callers in it.callers.items():
            if not settings.only or name in settings.only.split(","):
                await round.measure(name, callers)
        posts = 3 * round.runs["effects"] + round.fan_out_items * round.runs["fan-out"]
        assert await _posts(settings.shop) - posts_before == posts
        if finished:
            after = await finished()
            stored = {name: after.get(name, 0) - before.get(name, 0) for name in round.runs}
            assert stored == round.runs, f"the store has {stored}; the callers had {round.runs}"
    return round.figures


class _Round:
    def __init__(self, it, settings):
        self._it, self._shop, self._scale = it, settings.shop, settings.scale
        self._seconds = 5 * settings.scale
        # Only a round that is too short to measure anything gets fewer items and callers.
        self._most_callers = int(1_000 * settings.scale)
        self.fan_out_items = min(FAN_OUT_ITEMS, int(10_000 * settings.scale))
        self.figures, self.runs = {}, Counter()

    async def measure(self, name, callers):
        if name == "timers":
            rates = await self._it.timers(int(10_000 * self._scale))
            self.figures |= {f"timers{variant}": rate for variant, rate in rates.items()}
        elif name == "fan-out":
            run = self._timed(name, self._shop, list(range(self.fan_out_items)))
            await closed(run, callers, self._seconds / 2)
            self.figures[name] = self.fan_out_items * (await closed(run, callers, self._seconds))[0]
        elif name in BY_H2LOAD:
            self.figures[name] = await self._by_h2load(name.removesuffix(" by h2load"), callers)
        else:
            await self._by_own_client(name, min(callers, self._most_callers))

    async def _by_own_client(self, name, callers):
        figures, seconds = self.figures, self._seconds
        run = self._timed(name, self._shop) if name == "effects" else self._timed(name)
        await closed(run, callers, seconds / 5)
        figures[name], _ = await closed(run, callers, seconds)
        if name != "subflow":
            _, latencies = await closed(run, 1, seconds / 5)
            figures[f"{name} p50"] = 1e3 * statistics.median(latencies)
        if name == "logic":
            figures["logic p99"] = await _open(run, seconds)
        if name == "effects":
            slow = self._timed(name, self._shop + "slow")
            figures["slow effects p99"] = await _open(slow, seconds)

    async def _by_h2load(self, name, callers):
        """By a count and not a time, which would leave an unknown number of runs under way."""
        request, rate = self._it.request(name, self._shop), 0
        # The first goes warm up, and show how many runs take about the time that is wanted.
        for seconds in (0, self._seconds / 5, self._seconds):
            count = max(int(rate * seconds), 4 * callers)
            rate = await h2load.send(request, count)
            self.runs[name] += count
        return rate

    def _timed(self, name, *arguments):
        """A function that runs a workload once, counts it, and returns its latency in seconds."""
        workload = partial(getattr(self._it, re.sub(r"\W", "_", name)), *arguments)

        async def run():
            began = time.perf_counter()
            own = await workload()
            self.runs[name] += 1
            return own or time.perf_counter() - began

        return run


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
