"""No caller harms another. How long a small run takes meanwhile is for the benchmarks to say."""

import asyncio
import json
import queue
import threading

import grpc
import pytest

from ripresa.v1 import engine_service_pb2 as engine_pb
from ripresa.v1 import run_service_pb2 as run_pb
from ripresa_cli.local.processes import free_port
from tests.benchmarks.loads import MEGABYTE_OF_LISTS, MEGABYTE_OF_ROWS, Caller, batch_of
from tests.benchmarks.timing import peak_megabytes
from tests.integration.test_telemetry import scrape
from tests.support.client import refused, state
from tests.support.flows import assign, chain, end, listen, output, post, trigger
from tests.support.mock import Answer
from tests.support.waiting import until

LIMIT = {"memory_limit": "500MB"}
SORTS = "{{ input" + " | sort(attribute='sku')" * 3 + " | length }}"
COSTLY_SCHEMA = {"items": {"anyOf": [{"const": -n} for n in range(1, 90)] + [{"type": "integer"}]}}


def at_once(engine, token, count, rpc, request, meanwhile=lambda: None, **options):
    """The last reply to each of many calls, or `None` for one that was refused."""

    async def main():
        caller = Caller(engine.address, token, 0)
        calls = asyncio.gather(*(caller.call(rpc, request, **options) for _ in range(count)))
        await asyncio.to_thread(meanwhile)
        return await calls

    return asyncio.run(main())


@pytest.mark.parametrize(
    ("flow", "input"),
    [
        (chain(**{f"n{n}": assign(a=SORTS) for n in range(400)}), MEGABYTE_OF_ROWS),
        (chain(start=trigger(input_schema=COSTLY_SCHEMA)), json.dumps([1] * 100_000)),
    ],
    ids=["expressions", "schemas"],
)
def test_small_runs_go_on_beside_heavy_ones(rig, flow, input):
    heavy, other = rig.client(rig.engine()), rig.client(organisation="other")
    heavy.save(flow)
    heavy.save(chain("small"))
    other.save(chain())
    results = heavy.engine.Batch(batch_of(7, flow="flow", input_json=input))
    # Each takes several passes of the event loop, and a heavy run that kept it would end in one.
    for _ in range(25):
        assert state(other.run("flow")) == state(heavy.run("small")) == "succeeded"
    assert len(heavy.list_runs(flow="flow", states=["RUN_STATE_SUCCEEDED"])) < 7
    results.cancel()


def test_validations_whose_callers_have_hung_up_are_dropped(rig):
    client = rig.client(rig.engine())
    sums = (" + ".join(f"input.a{n}_{m}" for m in range(55)) for n in range(1_999))
    large = chain(**{f"n{n}": assign(a=f"{{{{ {sum} }}}}") for n, sum in enumerate(sums)})
    request = engine_pb.ValidateRequest(graph=large)
    at_once(rig.engines[0], client.token, 8, "EngineService/Validate", request, timeout=1)
    # They would be ahead of it, for a minute or so.
    assert not client.engine.Validate(engine_pb.ValidateRequest(graph=chain()), timeout=10).findings


def test_runs_that_outgrow_the_memory_wait_and_lose_nothing(rig, mock):
    rig.forks = False  # A fork would count less memory as its own.
    client = rig.up(metrics_address=f"127.0.0.1:{(port := free_port())}", claim_seconds=6, **LIMIT)
    large = mock.endpoint(
        Answer(body=MEGABYTE_OF_LISTS.encode(), gate=(first := threading.Event()))
    )
    slow = mock.endpoint(Answer(gate=(second := threading.Event())))
    size = end("{{ steps.get.body | length }}")
    client.save(chain(get=post(large.url), hold=post(slow.url, at_most_once=True), done=size))
    # Together they would take 600 MB.
    runs = [client.run("flow", detach=True) for _ in range(25)]
    large.called(25)
    first.set()
    until(lambda: all(rig.row(run).node_id == "hold" for run in runs), seconds=60)

    assert 0 < len(slow.calls) < 10
    with refused("RESOURCE_EXHAUSTED", "overloaded"):
        until(lambda: not client.run(chain()))
    assert state(client.cancel(runs.pop())) == "cancelled"
    assert state(rig.client(organisation="other").run(chain(), "x" * 500_000)) == "succeeded"

    second.set()
    assert [output(client.wait(run)) for run in runs] == [349_001] * 24
    assert len(large.calls) == 25
    assert len(slow.calls) == len({call.key for call in slow.calls})
    assert peak_megabytes(rig.engines[0].pid) < 500
    until(lambda: scrape(port)["ripresa_memory_used_ratio",] < 0.005)


def test_many_callers_get_a_large_output_within_the_memory(rig):
    rig.forks = False  # A fork would count less memory as its own.
    client, output = rig.up(**LIMIT), "x" * 1_000_000
    run = client.run(chain(go=listen(), done=end("{{ [input, input] }}")), output)
    request = run_pb.WaitRunRequest(run_id=run.id)
    replies = at_once(
        rig.engines[0], client.token, 150, "RunService/WaitRun", request, lambda: client.signal(run)
    )
    assert {len(reply or b"") // 10**6 for reply in replies} == {2}
    assert peak_megabytes(rig.engines[0].pid) < 400


def test_thousands_watch_one_run_and_all_see_its_end(shared, client):
    run = client.run(chain(go=listen()))
    request = run_pb.WatchRunRequest(run_id=run.id)
    replies = at_once(
        shared.engines[0],
        client.token,
        2_000,
        "RunService/WatchRun",
        request,
        lambda: client.signal(run),
    )
    assert {state(run_pb.WatchRunResponse.FromString(each).run) for each in replies} == {
        "succeeded"
    }


def test_requests_without_a_token_or_over_the_limit_are_not_read(rig):
    rig.forks = False  # A fork would count less memory as its own.
    client = rig.client(engine := rig.engine())
    client.run(chain())
    before, largest = peak_megabytes(engine.pid), b"\0" * 8_000_000
    for rpc in ("EngineService/Run", "EngineService/BatchStream", "RunService/WatchRun"):
        assert not any(at_once(engine, "", 30, rpc, largest, metadata=()))
    assert not any(at_once(engine, client.token, 4, "EngineService/Run", b"\0" * (26 << 20)))
    assert peak_megabytes(engine.pid) < before + 15

    # These need no token, so a few are read. Health is answered all the same.
    assert all(at_once(engine, "", 30, "/grpc.health.v1.Health/Check", largest))
    assert peak_megabytes(engine.pid) < before + 120


def test_an_organisation_has_only_so_many_open_streams(rig):
    client, messages = rig.client(rig.engine(**LIMIT)), []

    def open_stream(caller):
        messages.append(sending := queue.Queue())
        sending.put(engine_pb.BatchStreamRequest(calls=[{"run": {"graph": chain()}}]))
        return next(stream := caller.engine.BatchStream(iter(sending.get, None))), stream

    streams = [open_stream(client) for _ in range(15)]
    with refused("RESOURCE_EXHAUSTED", "overloaded"):
        open_stream(client)
    messages[0].put(None)
    assert list(streams[0][1]) == []
    streams += open_stream(client), open_stream(rig.client(organisation="other"))
    for sending in messages:
        sending.put(None)


def test_a_call_with_no_request_is_refused(shared, client):
    with grpc.insecure_channel(shared.engines[0].address) as channel:
        call = channel.stream_unary("/ripresa.v1.EngineService/Run")
        with refused("INVALID_ARGUMENT", "payload_invalid"):
            call(iter([]), metadata=[("authorization", f"Bearer {client.token}")])


def test_graphs_that_would_take_too_much_memory_are_refused_before_they_are_compiled(client):
    def dense(nodes):
        return chain(
            **{f"n{n}": assign(a="{{ [" + "-input," * 1_000 + "] }}") for n in range(nodes)}
        )

    denser = chain(**{f"n{n}": assign(a="{{ [" + "-+-1," * 1_000 + "] }}") for n in range(200)})
    [finding] = client.engine.Validate(engine_pb.ValidateRequest(graph=denser)).findings
    assert "operators and marks" in finding.message
    with refused("INVALID_ARGUMENT", "payload_too_large"):
        client.engine.Simulate(engine_pb.SimulateRequest(graphs=[dense(200)] * 4))
