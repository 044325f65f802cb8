"""A storm over a flow that has queues, and a connection that has a rate and a concurrency.

Each customer's caller starts runs one after another. A run calls the server, parks, and calls it
again. The checks go by what the server saw, and by what is left in the tables at the end.
"""

import asyncio
import contextlib
import json
import random
import time
from collections import defaultdict
from typing import NamedTuple

import ripresa
from ripresa_cli.local.postgres import private_postgres
from tests.chaos.storm import FAULTS, Storm
from tests.support.flows import chain, delay, post, trigger
from tests.support.mock import Answer, Mock
from tests.support.rig import Rig

CUSTOMERS, RUNS_AT_ONCE, CALLS_AT_ONCE, CALLS_A_SECOND = 8, 5, 3, 16
_KINDS = [name for name in FAULTS if "agent" not in name]
# On a busy machine the server may take this long to notice a call.
_NOTICE_SECONDS = 0.2
# In these an engine can send long after its permit, or hang up on a call that goes on.
_STALLS = ("pause_engine", "cut_connections", "restart_postgres")


class Call(NamedTuple):
    start: float
    end: float
    run: str
    node: str


class Started(NamedTuple):
    customer: int
    is_cancelled: bool


def _flow():
    def send(node):
        body, retry = {"run": "{{ run.id }}", "node": node}, {"attempts": 20, "backoff": "50ms"}
        return post(
            "", connection="api", body=body, timeout="2s", retry=retry | {"max_backoff": "1s"}
        )

    limits = [{"limit": 1, "key": "{{ input.customer }}"}, {"limit": RUNS_AT_ONCE}]
    start = trigger(concurrency=limits)
    return chain(start=start, first=send("first"), pause=delay(0.05), last=send("last"))


def play(folder, *, seed, runs, faults, kinds=_KINDS, patience=90, **engine_settings):
    """Returns the violations, and a line that says what was done."""
    chance, slowness, calls = random.Random(seed), random.Random(seed), []

    def answer(call):
        time.sleep(slowness.uniform(0.02, 0.15))
        calls.append(Call(call.time, time.monotonic(), **json.loads(call.body)))
        return Answer()

    with private_postgres(folder) as postgres, Rig(postgres.url, folder) as rig, Mock() as mock:
        server = mock.endpoint(answer)
        storm = Storm(rig, postgres, server, chance)
        rig.settings |= {
            "claim_seconds": 2,
            "retry_base_seconds": 0.2,
            "inline_delay_seconds": 0.01,
        }
        for near, far in zip(storm.proxies[:2], storm.proxies[2:], strict=True):
            rig.worker(rig.engine(database_url=near.url, **engine_settings), database_url=far.url)
        admin, limits = rig.client(), {"rate": f"{CALLS_A_SECOND}/s", "concurrency": CALLS_AT_ONCE}
        admin.manage("SaveConnection", name="api", origin=server.url, **limits)
        admin.save(_flow())
        plan = [kinds[index % len(kinds)] for index in range(faults)]
        chance.shuffle(plan)
        started = asyncio.run(_rage(rig, storm, admin.token, chance, runs, plan, patience))
        with rig.connect(autocommit=True) as connection:
            violations = [*check_leftovers(connection, started)]
    calls.sort()
    violations += [*check_runs(started, calls), *check_calls(started, calls, storm.faults)]
    done = f"{len(started):,} queued runs, {len(storm.faults)} faults, {len(calls):,} calls"
    return violations, f"seed {seed}: {done}"


async def _rage(rig, storm, token, chance, runs, plan, patience):
    """Gives the runs by id, each customer's in the order in which they were started."""
    started, is_over = {}, asyncio.Event()

    async def caller(customer, own):
        while not is_over.is_set() or len(started) < runs:
            batch = []
            for _ in range(3):
                run = await own.choice(clients).run("flow", {"customer": customer}, detach=True)
                started[run.id] = Started(customer, own.random() < 0.15)
                batch.append(run)
            for run in batch:
                if started[run.id].is_cancelled:
                    await asyncio.sleep(own.random() * 0.3)
                    with contextlib.suppress(ripresa.Conflict):  # It may have ended.
                        await own.choice(clients).cancel(run)
                await own.choice(clients).wait(run)

    async def supervise():
        while True:
            storm.revive()
            await asyncio.sleep(0.3)

    async with contextlib.AsyncExitStack() as stack:
        clients = [
            await stack.enter_async_context(ripresa.AsyncClient(each.address, token, patience=120))
            for each in rig.engines
        ]
        work = [caller(number, random.Random(chance.random())) for number in range(CUSTOMERS)]
        supervisor, *callers = map(asyncio.create_task, [supervise(), *work])
        for name in plan:
            await asyncio.sleep(chance.uniform(1, 2))
            await storm.strike(name)
        is_over.set()
        while True:  # A run that is stuck is left for the checks to find.
            before = len(started)
            _, busy = await asyncio.wait(callers, timeout=patience)
            if not busy or len(started) == before:
                break
        for task in (supervisor, *callers):
            if not task.cancel():
                task.result()
    return started


def check_leftovers(connection, started):
    for id, outcome in connection.execute("SELECT id::text, outcome FROM ripresa.runs"):
        if outcome != "succeeded" and not (outcome == "cancelled" and started[id].is_cancelled):
            yield f"run {id} is {outcome}"
    leaked = "SELECT run_id FROM ripresa.places EXCEPT SELECT run_id FROM ripresa.waits"
    for (id,) in connection.execute(leaked):
        yield f"run {id} has ended, and leaked its place"


def check_runs(started, calls):
    """A run has its places at least from its first call until its last first arrives."""
    arrivals, by_customer = {}, defaultdict(list)
    for call in calls:
        arrivals.setdefault((call.run, call.node), call.start)
    for id, run in started.items():
        if (id, "last") in arrivals and not run.is_cancelled:
            by_customer[run.customer].append((arrivals[id, "first"], arrivals[id, "last"]))
    for customer, spans in by_customer.items():
        if spans != sorted(spans):
            yield f"the runs of customer {customer} went out of order"
        for _ in _crowded(spans, 1):
            yield f"customer {customer} had two runs at once"
    for _ in _crowded([span for spans in by_customer.values() for span in spans], RUNS_AT_ONCE):
        yield "the flow had too many runs at once"


def check_calls(started, calls, faults):
    def is_excused(moment):
        return any(each.name in _STALLS and each.start < moment < each.end + 1.5 for each in faults)

    # A cancel hangs up, which this server does not notice.
    spans = [(call.start, call.end) for call in calls if not started[call.run].is_cancelled]
    for moment in _crowded(spans, CALLS_AT_ONCE):
        if not is_excused(moment):
            yield "the connection had too many calls at once"
    seconds = [(call.start, call.start + 1 - _NOTICE_SECONDS) for call in calls]
    for moment in _crowded(seconds, CALLS_A_SECOND):
        if not is_excused(moment):
            yield "the connection had too many calls in a second"


def _crowded(spans, most):
    """Each moment at which a span begins, and more than `most` are open."""
    count = 0
    for moment, step in sorted([*((a, 1) for a, _ in spans), *((b, -1) for _, b in spans)]):
        count += step
        if step > 0 and count > most:
            yield moment
