"""What one run costs at two sizes, the second ten times the first: WAL, time and peak memory.

To try one case, small:  ONLY=collects make bench ARGS="growth --scale 0.1"
"""

import hashlib
import os
import random
import time
from typing import NamedTuple

from tests.benchmarks.side_by_side import open_shop
from tests.benchmarks.timing import peak_megabytes, wal_bytes
from tests.support.flows import assign, delay, end, graph, output, post

# Part of the name of the cases to try.
ONLY = os.environ.get("ONLY", "")
# An expression for 64 characters that differ on each pass.
DIGEST = "index | string | hash('sha256')"


class Job(NamedTuple):
    wires: str
    nodes: dict
    input: object
    output: object


def text(length, seed=0):
    """Random, or PostgreSQL would compress away what is being measured."""
    return random.Random(seed).randbytes(length // 2).hex()


def digests(count):
    return [hashlib.sha256(str(index).encode()).hexdigest() for index in range(count)]


def over_a_list(count, length, body):
    nodes = {
        "each": {"foreach": {"items": "input"}},
        "it": body,
        "done": end("{{ steps.each.passes }}"),
    }
    items = [{"n": n, "text": text(length, n)} for n in range(count)]
    return Job("start>each each.body>it each.done>done", nodes, items, count)


def posts_over_a_list(count, call):
    return over_a_list(count, 10_000, call)


def parks(count, call):
    return over_a_list(count, 1_000, delay(0.002))


def collects(count, call):
    nodes = {
        "each": {"foreach": {"items": "input", "collect": DIGEST}},
        "call": call,
        "done": end("{{ steps.each.results }}"),
    }
    return Job("start>each each.body>call each.done>done", nodes, [0] * count, digests(count))


def appends(count, call):
    nodes = {
        "begin": assign(all=[]),
        "again": {"repeat": {"times": count}},
        "call": call,
        "add": assign(all=f"{{{{ vars.all + [{DIGEST}] }}}}"),
        "done": end("{{ vars.all }}"),
    }
    wires = "start>begin begin>again again.body>call call>add again.done>done"
    return Job(wires, nodes, {}, digests(count))


def beside_a_variable(count, call):
    nodes = {
        "keep": assign(large="{{ input }}"),
        "again": {"repeat": {"times": count}},
        "call": call,
        "done": end("{{ vars.large | length }}"),
    }
    wires = "start>keep keep>again again.body>call again.done>done"
    return Job(wires, nodes, text(10_000 * count), 10_000 * count)


def concurrent(count, call):
    nodes = {
        "each": {"foreach": {"items": "input", "concurrency": 50, "collect": "item"}},
        "call": call,
        "done": end("{{ steps.each.results }}"),
    }
    items = list(range(count))
    return Job("start>each each.body>call each.done>done", nodes, items, items)


# By name: what makes the job, and its smaller count.
CASES = {
    "POSTs over a list, 10 kB an item": (posts_over_a_list, 10),
    "POSTs in a loop that collects": (collects, 200),
    "POSTs in a loop that appends to a variable": (appends, 200),
    "POSTs beside a variable of 10 kB for each": (beside_a_variable, 10),
    "passes that park, 1 kB an item": (parks, 100),
    "POSTs in a concurrent loop, 50 at a time": (concurrent, 10_000),
}


def measure(rig, scale):
    client = rig.up(inline_delay_seconds=0.001, pass_limit=1_000_000, visit_limit=1_000_000)
    [engine] = rig.engines
    call = post(rig.enter_context(open_shop()), body={"n": "{{ index }}"})

    def cost(job):
        client.save(graph(job.wires, **job.nodes))
        wal, began = wal_bytes(rig), time.perf_counter()
        run = client.wait(client.run("flow", job.input, detach=True), seconds=3_600)
        seconds = time.perf_counter() - began
        assert output(run) == job.output
        return {
            "WAL, kB": (wal_bytes(rig) - wal) / 1e3,
            "time, ms": 1e3 * seconds,
            "the engine's peak, MB": peak_megabytes(engine.pid),
        }

    for name, (make, count) in CASES.items():
        if ONLY not in name:
            continue
        engine.restart()
        client = rig.client(token=client.token)
        # To warm up. It parks, so it also waits until the worker has found the new engine.
        cost(parks(1, call)), cost(make(1, call))
        count = max(int(count * scale), 1)
        small, large = cost(make(count, call)), cost(make(10 * count, call))
        for what in small:
            yield f"{count:,} {name}: {what}", small[what]
            yield f"    {10 * count:,}", large[what]
            yield "    times as much", large[what] / small[what]
