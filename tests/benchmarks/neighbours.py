"""A small run's latency and the engine's memory, beside each of the `loads`."""

import os
import resource
import subprocess
import sys
import time

from tests.benchmarks.loads import LOADS
from tests.benchmarks.timing import cpu_seconds, peak_megabytes
from tests.benchmarks.with_ripresa import flows
from tests.support.flows import output
from tests.support.shell import ROOT

# The memory limit in the Kubernetes manifest. The kernel refuses the engine any more.
CAP = 2 << 30
SECONDS = 10
# Part of the name of the loads to try.
ONLY = os.environ.get("ONLY", "")


def latencies(client, load):
    """Of small runs that arrive 100 a second. One that is late counts from when it was due."""
    taken, due = [], time.perf_counter()
    while load.poll() is None:
        time.sleep(max(due - time.perf_counter(), 0))
        assert output(client.run("logic", {"n": 1})) == {"n": 58}
        taken.append(time.perf_counter() - due)
        # After a stall, those that were due meanwhile would have waited for the rest of it.
        while (due := due + 0.01) < time.perf_counter() - 0.01:
            taken.append(time.perf_counter() - due)
    return sorted(taken)


def measure(rig, scale):
    for number, name in enumerate(LOADS):
        if ONLY not in name:
            continue
        worker = rig.worker(engine := rig.engine())
        resource.prlimit(engine.pid, resource.RLIMIT_DATA, (CAP, CAP))
        small = rig.client(engine, organisation="small")
        small.save(flows()[0])
        token = rig.token(organisation=f"load-{number}")
        command = [sys.executable, "-m", "tests.benchmarks.loads", name, engine.address, token]
        with subprocess.Popen(
            [*command, str(SECONDS * scale)], cwd=ROOT, stdout=subprocess.PIPE
        ) as load:
            assert load.stdout.readline() == b"ready\n"
            before = cpu_seconds(engine.pid)
            taken = latencies(small, load)
            answered, refused = map(int, load.stdout.read().split())
        yield f"{name}: p50, ms", 1e3 * taken[len(taken) // 2]
        yield "    p99, ms", 1e3 * taken[len(taken) * 99 // 100]
        yield "    the most, ms", 1e3 * taken[-1]
        yield "    the engine's peak, MB", peak_megabytes(engine.pid)
        yield (
            "    the engine's CPU, % of a core",
            100 * (cpu_seconds(engine.pid) - before) / (SECONDS * scale),
        )
        yield "    the load's calls answered", answered
        yield "    and refused", refused
        worker.kill(), engine.kill()
        # What the load has left unfinished would be the next one's neighbour.
        rig.sql("DELETE FROM ripresa.waits")
