"""Upgrades a busy installation from the last release, in the order that the docs give."""

import asyncio
import random
import time

import pytest
import tenacity

import ripresa
from engine_service.store import schema
from ripresa.v1.run_service_pb2 import CancelRunRequest
from tests.chaos import checker, workload
from tests.stored.release import Release
from tests.support.client import state
from tests.support.flows import chain, delay, post
from tests.support.mock import Answer
from tests.support.rig import Rig
from tests.support.waiting import until

# What the release can run. It has no branches, and its retry of a payment takes a new key.
ROOTS = ["effects", "loop", "large", "approval", "signals", "parent", "cancelled"]
CHILDREN = ["quick", "forever"]
CALLERS = 3 * len(ROOTS)
# More than the attempts that would abandon a run.
REFUSALS = 6


class OldClient(ripresa.AsyncClient):
    """Clients are upgraded last. The release's puts no cancel in a batch."""

    async def _call_with_retries(self, request):
        if isinstance(request, CancelRunRequest):
            return await tenacity.AsyncRetrying(**self._retry_policy())(self._send, request)
        return await super()._call_with_retries(request)


class Installation:
    """Two engines, each with a worker that calls it alone."""

    def __init__(self, rig, release):
        self.rig = rig
        self.engines = [rig.engine(**release.settings) for _ in range(2)]
        self.workers = [rig.worker(engine, **release.settings) for engine in self.engines]

    def replace_worker(self, number):
        self.workers[number].stop()
        self.workers[number] = self.rig.worker(self.engines[number])
        until(lambda: "working for the engine" in self.workers[number].log.read_text())

    def replace_engine(self, number):
        self.engines[number].stop()
        self.engines[number] = self.rig.engine(address=self.engines[number].address)


@pytest.fixture
def release(tmp_path):
    return Release(tmp_path / "release")


@pytest.fixture
def rig(postgres, tmp_path, release):
    with Rig(postgres.url, tmp_path, migrate=release.migrate) as rig:
        # The back-off keeps its minute, so that a resume which breaks cannot pass unseen.
        rig.settings |= {"claim_seconds": 4, "inline_delay_seconds": 0.2}
        yield rig


def test_a_roll_from_the_release_loses_no_run_and_repeats_no_effect(rig, release, mock):
    installation = Installation(rig, release)
    server = mock.endpoint(lambda _: time.sleep(0.05) or Answer())
    every_flow = workload.flows(server.url, payments_url=server.url)
    flows = {name: every_flow[name] for name in (*ROOTS, *CHILDREN)}
    tokens = [rig.token("ada"), rig.token("bob")]
    for flow in flows.values():
        rig.client(token=tokens[0]).save(flow)

    def roll(accepted):
        def let_runs_pass():
            enough = len(accepted.runs) + CALLERS
            until(lambda: len(accepted.runs) > enough)

        let_runs_pass()
        assert schema.migrate(rig.url)
        restarted = rig.engine(wait=False, **release.settings)
        let_runs_pass()
        installation.replace_worker(0)
        installation.replace_worker(1)
        installation.replace_engine(0)
        let_runs_pass()
        leave_new_runs_to_the_old_engine(installation, mock)
        installation.replace_engine(1)
        let_runs_pass()
        until(lambda: not restarted.alive)
        assert "the schema is newer than this version knows" in restarted.log.read_text()

    async def roll_under_load():
        chance, engines = random.Random(1), installation.engines
        load = workload.load(
            engines, tokens, chance, CALLERS, roots=ROOTS, patience=20, client_type=OldClient
        )
        async with load as accepted:
            await asyncio.to_thread(roll, accepted)
        return accepted

    # The services end with the thread that started them, so check before the loop's threads end.
    with asyncio.Runner() as runner, rig.connect(autocommit=True) as connection:
        accepted = runner.run(roll_under_load())
        # With no fault to excuse it, the checker allows no repeat and no unknown outcome.
        assert checker.check(connection, flows, accepted, server.calls, {}, [], ROOTS) == []
    assert [worker.log.name for worker in rig.workers if "broke" in worker.log.read_text()] == []


def leave_new_runs_to_the_old_engine(installation, mock):
    """For a while, the only worker is one that calls an engine which cannot read two runs."""
    rig, (new, old) = installation.rig, installation.engines
    client = rig.client(new, organisation="apart")
    busy = mock.endpoint(Answer(503), Answer(503), Answer(503), Answer())
    failed = client.run(chain(pay=post(busy.url, retry={"attempts": 2, "backoff": "500ms"})))
    assert state(client.wait(failed)) == "failed"
    with_limits = chain(pause=delay(0.3))
    with_limits.limits.passes = 5
    client.save(with_limits)

    def refusals(run):
        return old.log.read_text().count(f"run {run.id} broke")

    installation.workers[0].stop()
    began = time.monotonic()
    runs = {
        # A retry keeps the first visit's key, in a format that the release does not have.
        "this engine reads 1": client.retry(failed),
        "a field that this engine does not know": client.run(with_limits.name),
    }
    for cause, run in runs.items():
        until(lambda run=run: refusals(run) >= REFUSALS)
        waiting = client.when(run, lambda now: now.waiting.last_error).waiting
        assert (waiting.attempts, cause in waiting.last_error) == (0, True), waiting
    assert time.monotonic() - began > 1.3, "the pauses between the refusals did not grow"

    installation.replace_worker(0)
    refused_so_far = [(run, refusals(run)) for run in runs.values()]
    for run, refused in refused_so_far:
        assert state(client.wait(run)) == "succeeded"
        assert refusals(run) <= refused + 3, "the old engine's worker kept the run to itself"
        client.delete(run)  # The checker would take it for a run that nobody started.
    assert [call.key for call in busy.calls] == [busy.calls[0].key] * 4
