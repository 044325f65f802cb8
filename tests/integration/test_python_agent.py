"""`ripresa.Agent` against an engine."""

import asyncio
import signal
import subprocess
import sys
import threading
import time

import pytest

import ripresa
from ripresa.names import word
from tests.support.calling_in import agent_token, serving
from tests.support.client import state
from tests.support.flows import act, chain, end, graph, output
from tests.support.rig import clean_environment
from tests.support.waiting import until

PATIENT = """
import sys, ripresa
agent = ripresa.Agent()

@agent.command
def work():
    print("begun", flush=True)
    return sys.stdin.readline().strip()

agent.serve()
"""


@pytest.fixture
def serve(shared, client):
    token = agent_token(client)
    return lambda *functions, **options: serving(shared.engines[0], token, *functions, **options)


def test_functions_plain_and_async_are_commands(client, serve):
    keys = []

    def double(n: int):
        return 2 * n

    async def flaky(call: ripresa.Call):
        keys.append((call.idempotency_key, time.monotonic()))
        if len(keys) == 1:
            raise ripresa.TryAgain("busy", after=0.2)

    flow = chain(
        a=act("double", arguments={"n": "{{ input }}"}),
        b=act("flaky", retry={"backoff": "1ms"}),
        done=end("{{ [steps.a, steps.b] }}"),
    )
    with serve(double, flaky):
        assert output(client.wait(client.run(flow, 21))) == [42, {}]
        wrong, unknown = client.run(flow, "21"), client.run(chain(a=act("triple")))
        assert "`n`: Expected `int`, got `str`" in client.wait(wrong).failure.message
        assert "no such command; it has double, flaky" in client.wait(unknown).failure.message
    (first, then), (second, now) = keys
    assert (first, now - then >= 0.2) == (second, True)


def test_it_takes_no_more_than_it_can_begin(client, serve):
    together = threading.Barrier(3, timeout=30)

    def work():
        together.wait()

    each = {"foreach": {"items": "[1, 2, 3, 4]", "concurrency": 4}}
    with serve(work, concurrency=2):
        run = client.run(graph("start>each each.body>a", each=each, a=act()))
        until(lambda: together.n_waiting == 2)
        states = sorted(word(wait.command, "state") for wait in client.get(run).waits)
        assert states == ["queued", "queued", "taken", "taken"]
        together.wait()
        together.wait()
        assert state(client.wait(run)) == "succeeded"


def test_progress_is_shown_and_a_cancel_arrives(client, serve):
    stopped = set()

    def plain(call: ripresa.Call):
        call.progress({"percent": 40})
        until(lambda: call.cancelled)
        stopped.add("plain")

    async def awaited(call: ripresa.Call):
        call.progress({"percent": 40})
        try:
            await asyncio.Future()
        finally:
            stopped.add("awaited")

    with serve(plain, awaited):
        runs = [client.run(chain(a=act(name)), detach=True) for name in ("plain", "awaited")]
        for run in runs:
            client.when(run, lambda now: now.waiting.command.progress_json == '{"percent":40}')
            client.cancel(run)
        until(lambda: len(stopped) == 2)


def test_it_stops_though_more_results_wait_than_it_has_room_for(shared, client, serve, monkeypatch):
    monkeypatch.setattr("ripresa.agents.agent._PATIENCE_SECONDS", 0)
    done = threading.Semaphore(0)

    def work():
        done.release()

    runs = [client.run(chain(do=act())) for _ in range(3)]
    with shared.connect() as other:
        # No result can be stored while this lasts.
        other.execute("SELECT FROM ripresa.waits WHERE run_id = %s FOR UPDATE", [runs[0].id])
        with serve(work, concurrency=1):
            assert all(done.acquire(timeout=30) for _ in runs)
            time.sleep(0.1)  # For the last result to join the others.
        assert state(client.get(runs[0])) == "waiting"


def test_a_plain_function_is_told_to_stop_when_its_agent_gives_up(shared, client):
    agent, calls = ripresa.Agent(shared.engines[0].address, agent_token(client)), []
    over = threading.Event()

    @agent.command
    def work(call: ripresa.Call):
        calls.append(call)
        over.wait()

    async def main():
        task = asyncio.create_task(agent.serve_async())
        await asyncio.to_thread(until, lambda: calls)
        task.cancel()
        await asyncio.wait([task])

    client.run(chain(a=act(timeout="1h")), detach=True)
    try:
        asyncio.run(main())
        assert calls[0].cancelled
    finally:
        over.set()


def test_a_members_token_ends_it_with_a_clear_error(shared, client):
    agent = ripresa.Agent(shared.engines[0].address, client.token)
    agent.command(lambda: None, name="work")
    with pytest.raises(ripresa.NotAllowed, match="needs the agent's token"):
        agent.serve()


def test_it_outlasts_its_engine_and_drains_on_sigterm(rig):
    client = rig.up(claim_seconds=2)
    environment = clean_environment(address=rig.engines[0].address, token=agent_token(client))
    flow = chain(a=act(at_most_once=True), done=end("{{ steps.a }}"))
    first, pipes = client.run(flow), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", PATIENT], env=environment, **pipes) as agent:
        try:
            assert agent.stdout.readline() == b"begun\n"
            rig.engines[0].kill()
            agent.send_signal(signal.SIGTERM)
            # Its lease runs out while it has nobody to renew it with.
            until(lambda: rig.sql("SELECT 1 FROM ripresa.commands WHERE lease_until < now()"))
            rig.engines[0].restart()
            until(lambda: rig.sql("SELECT 1 FROM ripresa.commands WHERE lease_until > now()"))
            second = rig.client().run(flow)
            assert agent.communicate(b"done\n", timeout=30) == (b"", None)
            assert agent.returncode == 0
        finally:
            agent.kill()
    assert output(client.wait(first)) == "done"
    assert client.get(second).waiting.command.hand_outs == 0
