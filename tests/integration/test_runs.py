"""`Run`, and reading a run back."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from google.protobuf.json_format import ParseDict
from grpc_status import rpc_status

from ripresa.names import word
from ripresa.v1.engine_service_pb2 import (
    ResumeRequest,
    RunRequest,
    ValidateRequest,
    ValidateResponse,
)
from ripresa.v1.graph_pb2 import LOG_LEVEL_WARNING
from ripresa.v1.run_pb2 import Run
from ripresa.v1.run_service_pb2 import GetRunRequest, ListStepsRequest
from tests.support.client import open_channel, reason, refused, state
from tests.support.flows import ask, assign, chain, delay, end, graph, log, output, post
from tests.support.mock import Answer

BIG = 9007199254740993


def stored_runs(shared, organisation):
    return shared.sql(
        "SELECT r.id FROM ripresa.runs r JOIN ripresa.organisations o ON o.id = organisation_id"
        " WHERE o.name = %s",
        organisation,
    )


def test_a_run_with_no_wait_ends_in_the_call_and_reads_back_the_same(client):
    warning = {"log": {"message": "n is {{ vars.n }}", "level": "LOG_LEVEL_WARNING"}}
    flow = chain(a=assign(n="{{ input.n * 2 }}"), b=warning)
    response = client.start(flow, {"n": 21}, labels={"team": "shop"})
    run = response.run
    assert (response.started, state(run), output(run)) == (True, "succeeded", {"n": 42})
    assert client.wait(run) == run
    run.input_json = '{"n": 21}'
    assert client.get(run) == run
    _, first, second = client.steps(run.id)
    assert (first.node_id, first.port, first.output_json) == ("a", "ok", '{"n":42}')
    assert (second.message, second.level) == ("n is 42", LOG_LEVEL_WARNING)


def test_a_failed_run_is_a_normal_reply(client):
    run = client.run(chain(stop={"end": {"fail": "no \0 stock"}}))
    assert (state(run), reason(run)) == ("failed", "ended_with_failure")
    assert client.get(run).failure == run.failure
    assert (run.failure.node_id, run.failure.message) == ("stop", "no \0 stock")


def test_numbers_and_text_come_through_a_park_a_condition_and_a_request_unchanged(client, mock):
    echo = mock.endpoint(lambda call: Answer(body=call.body))
    value = {"big": BIG, "whole": 3, "decimal": 3.0, "text": "a\0é🚀{{ 7 * 7 }}"}
    flow = graph(
        "start>keep keep>call call>pause pause>same same.then>done",
        keep=assign(v="{{ input }}"),
        call=post(echo.url, body="{{ vars.v }}"),
        pause=delay(0.4),
        same={"condition": {"when": f"steps.call.body.big == {BIG} != {BIG - 1}"}},
        done=end("{{ [vars.v, steps.call.body] }}"),
    )
    run = client.wait(client.run(flow, value))
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    assert (echo.calls[0].body.decode(), run.output_json) == (text, f"[{text},{text}]")


def test_a_struct_gives_integers_and_refuses_one_that_it_cannot_hold(client):
    def run(input):
        request = ParseDict({"input": input}, RunRequest(graph=chain(done=end("{{ input }}"))))
        return client.engine.Run(request).run

    assert run({"n": 3, "list": [1.5, None]}).output_json == '{"list":[1.5,null],"n":3}'
    with refused("INVALID_ARGUMENT", "payload_invalid") as seen:
        run({"ids": [BIG]})
    assert "input.ids[0]" in seen.message
    assert "input_json" in seen.message


@pytest.mark.parametrize(
    ("fields", "why", "says"),
    [
        ({"input_json": "{"}, "payload_invalid", "not valid JSON"),
        ({"input_json": '"\\ud800"'}, "payload_invalid", "not valid JSON"),
        ({"input_json": json.dumps("x" * 5_000_000)}, "payload_too_large", "1 MiB"),
        ({"input_json": "[" * 65 + "]" * 65}, "payload_too_large", "64 deep"),
        ({"input_json": '{"n": "one"}'}, "input_invalid", "input.n: "),
        ({"request_id": "a\0"}, "field_invalid", "request_id"),
        ({"request_id": "a" * 257}, "value_out_of_range", "request_id"),
        ({"labels": {"a": "\0"}}, "field_invalid", "label"),
        ({"version": 2}, "field_invalid", "version"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_is_refused_and_stores_nothing(client, shared, organisation, fields, why, says):
    schema = {"properties": {"n": {"type": "integer"}}}
    with refused("INVALID_ARGUMENT", why) as seen:
        client.start(chain(start={"trigger": {"input_schema": schema}}), **fields)
    assert says in seen.message
    assert stored_runs(shared, organisation) == []


def test_bytes_that_are_no_request_get_a_reason(shared):
    metadata = [("authorization", f"Bearer {shared.token()}")]
    with (
        open_channel(shared.engines[0].address) as channel,
        refused("INVALID_ARGUMENT", "payload_invalid"),
    ):
        channel.unary_unary("/ripresa.v1.EngineService/Run")(b"\x0a\x01\xff", metadata=metadata)


def test_an_invalid_graph_gets_all_its_findings_with_the_error(client):
    flow = graph("start>a a>b", a=log("{{ steps.x }}"), b=delay("31d"), c=log())
    findings = client.engine.Validate(ValidateRequest(graph=flow)).findings
    assert {(word(each, "reason"), each.node_id, each.field) for each in findings} == {
        ("value_out_of_range", "b", "delay.duration"),
        ("node_unreachable", "c", "id"),
        ("reference_unknown", "a", "log.message"),
    }
    for call in (client.start, client.save):
        with refused("INVALID_ARGUMENT", "value_out_of_range") as seen:
            call(flow)
        assert rpc_status.from_call(seen.error).details[1].Unpack(details := ValidateResponse())
        assert details.findings == findings


def test_an_error_with_thousands_of_findings_still_reaches_the_caller(client):
    flow = graph("", **{f"é{index}": log() for index in range(1_500)})
    assert len(client.engine.Validate(ValidateRequest(graph=flow)).findings) == 100
    for _ in range(10):  # Near their limit, clients drop trailers at random.
        with refused("INVALID_ARGUMENT", "field_invalid") as seen:
            client.save(flow)
    assert "3,000 errors" in seen.message


def test_twenty_calls_with_one_request_id_make_one_run_and_one_effect(client, mock):
    charge = mock.endpoint()
    client.save(chain(charge=post(charge.url)))
    with ThreadPoolExecutor(20) as pool:
        calls = [
            pool.submit(client.start, "flow", {"a": 1, "b": 2}, request_id="r") for _ in range(20)
        ]
    responses = [call.result() for call in calls]
    assert len({(each.run.id, state(each.run)) for each in responses}) == 1
    assert (sum(each.started for each in responses), state(responses[0].run)) == (1, "succeeded")
    assert not client.start("flow", {"b": 2, "a": 1}, request_id="r").started
    with refused("ALREADY_EXISTS", "request_id_reused"):
        client.start("flow", {"a": True, "b": 2}, request_id="r")
    with refused("ALREADY_EXISTS", "request_id_reused"):
        client.start(chain(), {"a": 1, "b": 2}, request_id="r")
    assert len(charge.calls) == 1


def test_a_repeated_request_gets_its_run_even_if_the_flow_would_now_refuse_it(client):
    client.save(chain())
    first = client.run("flow", request_id="r")
    client.save(chain(start={"trigger": {"input_schema": {"required": ["id"]}}}))
    assert client.run("flow", request_id="r").id == first.id


def test_a_detached_run_returns_once_stored_and_goes_on(client, mock):
    slow = mock.endpoint(Answer(gate=(gate := threading.Event())))
    run = client.run(chain(call=post(slow.url)), detach=True)
    assert state(run) == state(client.get(run)) == "running"
    assert not client.steps(run.id)[1].HasField("elapsed")
    gate.set()
    assert state(client.wait(run)) == "succeeded"


def test_a_run_goes_on_if_its_caller_hangs_up(client, mock):
    first, second = mock.endpoint(Answer(gate=(gate := threading.Event()))), mock.endpoint()
    call = client.engine.Run.future(RunRequest(graph=chain(a=post(first.url), b=post(second.url))))
    first.called()
    assert call.cancel()
    gate.set()
    assert state(client.wait(Run(id=second.called().key.split(":")[0]))) == "succeeded"


def test_wait_run_does_not_return_for_a_run_that_is_only_parked(client):
    with pytest.raises(grpc.RpcError) as raised:
        client.wait(client.run(chain(q=ask())), seconds=0.5)
    assert raised.value.code() == grpc.StatusCode.DEADLINE_EXCEEDED


@pytest.mark.parametrize("size", [1, 2, 3, 100])
def test_steps_page_in_order_of_entry_with_the_open_ones_in_place(client, mock, size):
    flow = graph(
        "start>rows rows.body>cells cells.body>call cells.done>last last.then>q",
        rows={"foreach": {"items": "[1, 2]"}},
        cells={"repeat": {"times": 2}},
        call=post(mock.endpoint().url),
        last={"condition": {"when": "item == 2"}},
        q=ask(),
    )
    request, steps = ListStepsRequest(run_id=client.run(flow).id, page_size=size), []
    while not steps or request.page_token:
        page = client.runs.ListSteps(request)
        assert 0 < len(page.steps) <= size
        steps += page.steps
        request.page_token = page.next_page_token
    assert [step.node_id for step in steps] == [
        *["start", "rows", "cells", "call", "call", "last", "cells", "call", "call", "last", "q"]
    ]
    assert [step.node_id for step in steps if not step.HasField("elapsed")] == ["rows", "q"]


def test_a_loop_that_collects_too_much_fails_and_its_history_can_be_read(client, mock):
    flow = graph(
        "start>each each.body>call",
        each={"foreach": {"items": "input", "collect": "steps.call.body"}},
        call=post(mock.endpoint(Answer(body="x" * 100_000)).url),
    )
    run = client.run(flow, list(range(100)))
    assert reason(run) == "payload_too_large"
    assert "8 MiB" in run.failure.message
    assert client.visits(run) == ["start", "each", *["call"] * 84]


def test_a_history_far_larger_than_a_grpc_message_can_be_read(client):
    flow = chain(**{f"n{index}": log("{{ input }}{{ input }}") for index in range(12)})
    steps = client.steps(client.run(flow, "x" * 1_000_000).id)
    assert [len(step.message) for step in steps[1:]] == [2_000_000] * 12


def test_an_operator_can_read_the_continuation(client):
    run = client.run(chain(a=assign(n=1), q=ask(), b=log()))
    assert not client.get(run).HasField("continuation")
    continuation = client.get(run, include_continuation=True).continuation
    assert (continuation.wait.visit.node_id, continuation.variables[0].value_json) == ("q", "1")


def test_ids_and_pages_that_make_no_sense(client):
    with refused("INVALID_ARGUMENT", "field_missing"):
        client.runs.GetRun(GetRunRequest())
    with refused("INVALID_ARGUMENT", "field_missing"):
        client.engine.Run(RunRequest())
    for stranger in (Run(id="nonsense\0"), Run(id="00000000-0000-0000-0000-000000000000")):
        for call in (client.get, client.wait, client.visits):
            with refused("NOT_FOUND", "run_not_found"):
                call(stranger)
        assert client.resume(stranger) == ["not_found"]
    with refused("INVALID_ARGUMENT", "field_invalid"):
        client.runs.ListSteps(ListStepsRequest(run_id=client.run(chain()).id, page_token="-1"))
    with refused("INVALID_ARGUMENT", "value_out_of_range"):
        list(client.engine.Resume(ResumeRequest(run_ids=["x"] * 1_001)))
