"""`import ripresa`."""

import asyncio
import inspect
import itertools
import math
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import uuid4

import pytest

import ripresa
from ripresa.v1.admin_service_pb2 import ListMembersRequest
from ripresa.v1.engine_service_pb2 import BatchStreamResponse
from ripresa_cli.local.processes import free_port
from tests.support.flows import chain, end, listen, post, trigger
from tests.support.mock import Answer
from tests.support.shell import ROOT
from tests.support.waiting import until

REFUND = {
    "name": "refund",
    "nodes": [
        {"id": "start", "trigger": {"key": "{{ input.id }}", "event": "returned"}},
        {"id": "ask", "approval": {"title": "Refund?", "deadline": 3600, "on_timeout": "skip"}},
        {"id": "paid", "signal": {"name": "paid"}},
        {"id": "done", "end": {"output": "{{ [input.id, steps.paid] }}"}},
    ],
    "wires": [
        {"source": "start", "target": "ask"},
        {"source": "ask", "port": "approved", "target": "paid"},
        {"source": "paid", "target": "done"},
    ],
}


class Awaiting:
    """Lets one test drive the async client as it does the other."""

    def __init__(self, runner, client):
        self._runner, self._client = runner, client

    def __getattr__(self, name):
        async def call(*args, **kwargs):
            result = getattr(self._client, name)(*args, **kwargs)
            return [each async for each in result] if inspect.isasyncgen(result) else await result

        return lambda *args, **kwargs: self._runner.run(call(*args, **kwargs))


@pytest.fixture(params=["sync", "async"])
def connect(request):
    with asyncio.Runner() as runner:
        made = []

        def connect(*args, **options):
            is_sync = request.param == "sync"
            client = (
                ripresa.Client(*args, **options)
                if is_sync
                else Awaiting(runner, ripresa.AsyncClient(*args, **options))
            )
            made.append(client)
            return client

        yield connect
        for client in made:
            client.close()


@pytest.fixture
def ours(connect, shared, organisation):
    return connect(shared.engines[0].address, shared.token(organisation=organisation))


def test_a_flows_whole_life_in_plain_values(ours):
    assert (ours.validate(REFUND), ours.save_flow(REFUND).version) == ([], 1)
    assert ours.get_flow("refund").graph["nodes"][1]["approval"]["deadline"] == "3600"
    run = ours.run("refund", {"id": 2**70}, labels={"team": "shop"})
    assert (run.state, run.waiting.kind, run.failure, run.labels) == (
        "waiting",
        "approval",
        None,
        {"team": "shop"},
    )
    assert timedelta(0) < run.waiting.wake_time - datetime.now(UTC) <= timedelta(hours=1)
    [approval] = ours.approvals(decidable=True)
    assert [(vote.member, vote.decision) for vote in ours.approve(approval).decisions] == [
        ("ada", "approve")
    ]
    ours.signal(ripresa.Key("refund", str(2**70)), "paid", {"é": None})
    assert list(ours.watch(run))[-1].run.result() == ours.wait(run).output == [2**70, {"é": None}]
    assert [step.node_id for step in ours.steps(run.id)] == ["start", "ask", "paid", "done"]
    assert (ours.get_run(run).input, "state='succeeded'" in repr(ours.get_run(run))) == (
        {"id": 2**70},
        True,
    )

    [second] = ours.fire("returned", {"id": 2}).runs
    ours.reject(second)
    with pytest.raises(ripresa.RunFailed) as raised:
        ours.wait(second).result()
    assert raised.value.reason == "approval_rejected"
    ours.delete_run(second)
    ours.delete_flow("refund")
    assert ([each.id for each in ours.runs()], list(ours.flows())) == ([run.id], [])


def test_a_graph_may_be_a_path_and_text_is_never_one_for_run(ours):
    path = ROOT / "examples" / "refund.yaml"
    assert (ours.validate(path), ours.save_flow(str(path)).name) == ([], "refund")
    assert ours.run(path, {"amount": Decimal("19.99")}).result() == {"refunded": 19.99}
    with pytest.raises(ripresa.NotFound, match="give it as a `Path`"):
        ours.run(str(path))


def test_pythons_own_types_reach_a_run_in_its_input_a_signal_and_a_form(ours):
    form = {"type": "object", "properties": {"limit": {"type": "number"}}}
    ask = {"id": "ask", "approval": {"title": "Refund?", "approvers": "ada", "form": form}}
    ours.save_flow({**REFUND, "nodes": [REFUND["nodes"][0], ask, *REFUND["nodes"][2:]]})
    id = uuid4()
    run = ours.run("refund", {"id": id}, request_id=id, labels={"order": id})
    [vote] = ours.approve(run, form={"limit": Decimal("0.10")}).decisions
    ours.signal(ripresa.Key("refund", id), "other")
    [unread] = ours.get_run(run).unread_signals
    ours.signal(run, "paid", {"on": date(2030, 1, 31)})
    assert ours.wait(run).result() == [str(id), {"on": "2030-01-31"}]
    assert (vote.form, run.labels) == ({"limit": 0.1}, {"order": str(id)})
    assert (unread.name, unread.count) == ("other", 1)


def test_a_run_says_whether_the_call_started_it(ours):
    ours.save_flow(REFUND)
    first = ours.run("refund", {"id": 1}, request_id="r")
    again = ours.run("refund", {"id": 1}, request_id="r")
    other = ours.run("refund", {"id": 1, "note": "under a key in use"})
    assert [(run.id, run.started) for run in (first, again, other)] == [
        *[(first.id, True), (first.id, False), (first.id, False)]
    ]
    assert ("started=False" in repr(other), ours.get_run(first).started) == (True, None)


def test_zero_is_a_request_id_like_any_other(ours):
    assert [ours.run(chain(), request_id=0).started for _ in range(2)] == [True, False]


def test_a_timeout_may_be_endless(ours):
    assert ours.run(chain(), timeout=math.inf).state == "succeeded"


def test_a_failed_runs_error_can_cross_to_another_process(ours):
    run = ours.run(chain(done=end("{{ 1 // input }}")), 0)
    with pytest.raises(ripresa.RunFailed) as raised:
        run.result()
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (copy.run, copy.reason, str(copy)) == (run, run.failure.reason, str(raised.value))


def test_a_retry_keeps_an_effects_key_unless_asked_for_a_fresh_one(ours, mock):
    server = mock.endpoint(Answer(500))
    run = ours.run(chain(call=post(server.url)))
    for fresh_key in (False, True):
        ours.wait(ours.retry(run, fresh_key=fresh_key))
    first, second, third = (call.key for call in server.calls)
    assert first == second != third


def test_a_request_over_the_limit_is_refused_without_a_try(connect):
    ours = connect(f"127.0.0.1:{free_port()}", "t", patience=1_000)
    with pytest.raises(ripresa.Invalid, match="the limit is 8 MiB") as raised:
        ours.run("flow", "x" * ripresa.LARGEST_REQUEST, timeout=5)
    assert raised.value.reason == "payload_too_large"


def test_lists_are_iterators_over_all_their_pages(ours):
    runs = [ours.run(chain()).id for _ in range(55)]
    assert [run.id for run in ours.runs(states=["succeeded"])] == runs[::-1]
    assert [member.name for member in ours.each(ListMembersRequest())] == ["ada"]


def test_runs_are_found_by_their_key_in_any_flow(ours):
    def run(flow, key, **nodes):
        return ours.run(chain(flow, start=trigger(key="{{ input }}"), **nodes), key).id

    first, _, second, third = (
        run("a", "k"),
        run("a", "j"),
        run("a", "k"),
        run("b", "k", go=listen()),
    )
    assert [each.id for each in ours.runs(key="k")] == [third, second, first]
    assert [each.id for each in ours.runs(key="k", flow="a")] == [second, first]
    assert [each.id for each in ours.runs(key="k", states=["waiting"])] == [third]


def test_errors_are_typed_and_carry_the_reason(ours):
    with pytest.raises(ripresa.NotFound) as raised:
        ours.run("absent")
    assert raised.value.reason == "flow_not_found"
    with pytest.raises(ripresa.Invalid) as raised:
        ours.save_flow({**REFUND, "wires": []})
    assert [each.node_id for each in raised.value.findings] == ["ask", "paid", "done"]
    first = ours.run(chain(go=listen()), 1, request_id="r")
    with pytest.raises(ripresa.AlreadyExists) as raised:
        ours.run(chain(go=listen()), 2, request_id="r")
    assert raised.value.metadata == {"run_id": first.id}
    with pytest.raises(ripresa.Timeout):
        ours.wait(first, timeout=0.1)
    with pytest.raises(ripresa.Conflict):
        ours.retry(ours.cancel(first))
    with pytest.raises(ValueError, match="not JSON compliant"):
        ours.run(chain(), float("nan"))


def test_an_engine_that_stays_away_is_reported_and_a_bad_token_at_once(connect, shared):
    with pytest.raises(ripresa.Unavailable):
        connect(f"127.0.0.1:{free_port()}", "t", patience=0.2).run("flow")
    with pytest.raises(ripresa.NotAllowed):
        connect(shared.engines[0].address, "wrong").run("flow")


def test_a_retry_across_the_engines_death_starts_no_second_run(connect, rig, mock):
    token, gate = rig.up(claim_seconds=2).token, threading.Event()
    first, second = mock.endpoint(), mock.endpoint(Answer(gate=gate), Answer())
    client = connect(rig.engines[0].address, token)
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(client.run, chain(a=post(first.url), b=post(second.url)))
        second.called()
        rig.engines[0].restart()
    gate.set()
    assert pending.result().started
    assert (client.wait(pending.result()).state, rig.count("runs"), len(first.calls)) == (
        "succeeded",
        1,
        1,
    )


def test_a_long_wait_outlasts_restarts_that_lie_further_apart_than_its_patience(connect, rig):
    own = rig.up()
    run, client = (
        own.run(chain(go=listen())),
        connect(rig.engines[0].address, own.token, patience=6),
    )
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(client.wait, run.id)
        for healthy_seconds in (0.3, 6):
            time.sleep(healthy_seconds)
            rig.engines[0].restart()
        rig.client().signal(run)
    assert pending.result().state == "succeeded"


def test_a_timeout_holds_over_all_the_tries(connect):
    with pytest.raises(ripresa.Timeout):
        connect(f"127.0.0.1:{free_port()}", "t", patience=1_000).run("flow", timeout=0.3)


def test_the_async_client_batches_one_turns_calls_and_sends_a_lone_one_plain(shared, client):
    client.save(chain(done=end("{{ 10 // input }}")))
    parked, sent = client.run(chain(go=listen())), []

    class Spied(ripresa.AsyncClient):
        def _send(self, request):
            sent.append(1)
            return super()._send(request)

        def _batch_stream(self, messages):
            async def noted(counts):
                async for message in messages:
                    counts.append(len(message.calls))
                    yield message

            sent.append(counts := [])
            return super()._batch_stream(noted(counts))

    async def main():
        async with Spied(shared.engines[0].address, client.token) as ours:
            await ours.run("flow", 1)
            slow = asyncio.create_task(ours.wait(parked.id))
            calls = [ours.run("flow", n) for n in (1, 2, 0)] + [ours.run("absent")]
            *runs, error = await asyncio.gather(*calls, return_exceptions=True)
            assert ([run.output for run in runs], type(error)) == ([10, 5, None], ripresa.NotFound)
            assert not slow.done()
            await ours.run("flow", 1)
            assert len(await asyncio.gather(*(ours.run("flow", 1) for _ in range(1_002)))) == 1_002
            slow.cancel()

    asyncio.run(main())
    assert sent == [1, [5, 1, 994, 0], [8]]


def test_one_turns_calls_are_split_far_below_the_largest_request(shared, client):
    sizes = []

    class Spied(ripresa.AsyncClient):
        def _batch_stream(self, messages):
            async def noted():
                async for message in messages:
                    sizes.append(message.ByteSize())
                    yield message

            return super()._batch_stream(noted())

    async def main():
        async with Spied(shared.engines[0].address, client.token) as ours:
            calls = (ours.run("absent", "x" * 16_000) for _ in range(600))
            return await asyncio.gather(*calls, return_exceptions=True)

    assert {error.reason for error in asyncio.run(main())} == {"flow_not_found"}
    assert max(sizes) < ripresa.LARGEST_REQUEST / 4 < ripresa.LARGEST_REQUEST < sum(sizes)


def test_a_wait_that_times_out_gives_up_its_place_though_its_stream_goes_on(rig):
    own = rig.up(run_limit=2)  # So five may wait.
    parked = own.run(chain(go=listen()))

    async def main():
        async with ripresa.AsyncClient(rig.engines[0].address, own.token, patience=0) as ours:
            lasting = asyncio.gather(ours.wait(parked.id), ours.wait(parked.id))
            for _ in range(12):
                with pytest.raises(ripresa.Timeout):
                    await ours.wait(parked.id, timeout=0.05)
            await ours.signal(parked.id, "go")
            return [run.state for run in await lasting]

    assert asyncio.run(main()) == ["succeeded"] * 2


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_busy_callers_ride_out_restarts_and_each_call_starts_one_run(rig, how):
    own = rig.up()
    own.save(chain(done=end("{{ input }}")))
    numbers = itertools.count()

    async def main():
        async def caller():
            while not restarts.done():
                assert (await ours.run("flow", n := next(numbers))).result() == n

        def restart_twice():
            for _ in range(2):
                goal = rig.count("runs") + 100
                until(lambda goal=goal: rig.count("runs") > goal)
                engine.stop() if how == signal.SIGTERM else engine.kill()
                loop.call_soon_threadsafe(engine.start)

        loop, engine = asyncio.get_running_loop(), rig.engines[0]
        async with ripresa.AsyncClient(engine.address, own.token) as ours:
            restarts = asyncio.create_task(asyncio.to_thread(restart_twice))
            await asyncio.gather(restarts, *(caller() for _ in range(16)))

    asyncio.run(main())
    assert rig.count("runs") == next(numbers)


def test_a_batch_with_a_bad_token_is_refused_at_once(shared):
    async def main():
        async with ripresa.AsyncClient(shared.engines[0].address, "wrong", patience=0) as ours:
            calls = []
            for _ in range(200):  # So that some are being written when the refusal comes.
                calls += [asyncio.create_task(ours.run("flow")) for _ in range(2)]
                await asyncio.sleep(0.0002)
            return await asyncio.gather(*calls, return_exceptions=True)

    assert {error.reason for error in asyncio.run(main())} == {"token_invalid"}


def test_a_retry_whose_stream_ends_unanswered_is_not_sent_again(shared, client):
    parked = client.run(chain(go=listen()))

    class CutOff(ripresa.AsyncClient):
        async def _batch_stream(self, messages):
            """Ends with no error, as when the engine dies during a write."""
            await anext(messages)
            yield BatchStreamResponse()

    async def main():
        async with CutOff(shared.engines[0].address, client.token) as ours:
            calls = ours.retry(parked.id), ours.signal(parked.id, "other")
            return await asyncio.gather(*calls, return_exceptions=True)

    error, signalled = asyncio.run(main())
    assert (type(error), signalled) == (ripresa.Unavailable, parked.id)


def test_a_cancel_that_comes_with_the_answer_is_not_lost(shared, client):
    async def main():
        class Cancelling(ripresa.AsyncClient):
            async def _send(self, request):
                reply = await super()._send(request)
                asyncio.get_running_loop().call_soon(task.cancel)
                return reply

        async def work():
            await ours.run(chain(), timeout=30)
            await asyncio.sleep(0)

        async with Cancelling(shared.engines[0].address, client.token) as ours:
            await asyncio.wait([task := asyncio.create_task(work())])
        return task.cancelled()

    assert asyncio.run(main())


def test_closing_the_client_ends_its_calls_with_an_error(shared, client, aside):
    parked = client.run(chain(go=listen()))
    with ripresa.Client(shared.engines[0].address, client.token) as ours:
        waiting, changes = aside(ours.wait, parked.id), ours.watch(parked.id)
        next(changes)
    for call in (waiting.result, lambda: list(changes), lambda: ours.get_run(parked.id)):
        with pytest.raises(ripresa.Error, match="the client is closed"):
            call()


@pytest.mark.parametrize("waits", [1, 2], ids=["alone", "batched"])
def test_closing_the_async_client_cancels_no_task_of_its_callers(shared, client, waits):
    parked = client.run(chain(go=listen()))

    async def main():
        async def watch():
            async for _ in other.watch(parked.id):
                watching.set()

        watching = asyncio.Event()
        async with ripresa.AsyncClient(shared.engines[0].address, client.token) as ours:
            other = ours.as_caller(client.token)
            calls = [other.wait(parked.id) for _ in range(waits)]
            under_way = asyncio.gather(*calls, watch(), return_exceptions=True)
            await watching.wait()
        later = ours.get_run(parked.id), ours.run("flow"), ours.run("flow"), watch()
        return await under_way + await asyncio.gather(*later, return_exceptions=True)

    assert {repr(each) for each in asyncio.run(main())} == {"Error('the client is closed')"}


def test_a_program_that_never_closes_its_client_ends_quietly(shared, client):
    client.save(chain())
    program = f"""
import asyncio, ripresa
async def main():
    ours = ripresa.AsyncClient({shared.engines[0].address!r}, {client.token!r})
    print(len(await asyncio.gather(ours.run("flow"), ours.run("flow"))))
asyncio.run(main())
"""
    command = [sys.executable, "-c", program]
    assert subprocess.check_output(command, text=True, stderr=subprocess.STDOUT) == "2\n"


def test_importing_the_client_loads_nothing_of_the_engine():
    program = "import ripresa, sys; ripresa.Client, ripresa.AsyncClient; print(*sys.modules)"
    loaded = {
        name.partition(".")[0]
        for name in subprocess.check_output([sys.executable, "-c", program], text=True).split()
    }
    assert "grpc" in loaded
    assert loaded.isdisjoint(
        {"engine_service", "gateway_worker", "ripresa_cli", "psycopg", "jinja2", "yaml"}
    )


def test_reading_a_flow_loads_neither_the_engine_nor_grpc():
    program = "import ripresa, sys; ripresa.load_flow('examples/refund.yaml'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True, cwd=ROOT).split()
    assert "yaml" in loaded
    assert {"engine_service", "ripresa_cli", "grpc"}.isdisjoint(loaded)
