"""What a long queue on one key costs: other keys, idle processes, and the queue itself."""

import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from tests.benchmarks.timing import cpu_seconds, milliseconds
from tests.support.client import state
from tests.support.flows import graph, listen, trigger


def measure(rig, scale):
    client, count = rig.up(), int(10_000 * scale)
    limits = [{"limit": 1, "key": "{{ input.key }}"}, {"limit": 20}]
    holds = {"condition": {"when": "input.holds is defined"}}
    start = trigger(concurrency=limits)
    client.save(graph("start>holds holds.then>go", start=start, holds=holds, go=listen()))
    holder = client.run("flow", {"key": "full", "holds": True})

    def run_another_key():
        assert state(client.run("flow", {"key": "free"})) == "succeeded"

    def enqueue(_):
        run = client.run("flow", {"key": "full"})
        assert state(run) == "waiting"
        return run

    for queued in (0, count):
        if queued:
            began = time.perf_counter()
            with ThreadPoolExecutor(16) as callers:
                list(callers.map(enqueue, range(queued - 1)))
            last = enqueue(None)
            yield "runs that join one queue, a second", queued / (time.perf_counter() - began)
            rig.sql("VACUUM ANALYZE")
        took = milliseconds(run_another_key, max(int(200 * scale), 3))
        yield f"{queued:,} queued: a run of another key, median ms", took
        for name, share in _idle_shares(rig, max(10 * scale, 0.1)).items():
            yield f"{queued:,} queued: {name}, idle % of a core", share

    assert client.get(last).waiting.queue.ahead == count - 1
    began = time.perf_counter()
    client.signal(holder)
    assert state(client.wait(last, 900)) == "succeeded"
    yield "runs through one key, one at a time, a second", count / (time.perf_counter() - began)
    assert rig.count("places") == 0


def _idle_shares(rig, seconds):
    sessions = rig.sql("SELECT pid FROM pg_stat_activity WHERE datname = current_database()")
    groups = {
        "engine": [rig.engines[0].pid],
        "worker": [rig.workers[0].pid],
        "PostgreSQL": [pid for (pid,) in sessions],
    }

    def used():
        pids = (pid for group in groups.values() for pid in group)
        return {pid: cpu_seconds(pid) for pid in pids if psutil.pid_exists(pid)}

    before = used()
    time.sleep(seconds)
    spent = {pid: now - before[pid] for pid, now in used().items()}
    return {
        name: 100 * sum(spent.get(pid, 0) for pid in pids) / seconds
        for name, pids in groups.items()
    }
