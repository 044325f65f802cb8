import json

import pytest

from ripresa.v1.engine_service_pb2 import SimulateRequest
from tests.support.client import reason, refused, state
from tests.support.flows import ask, call, chain, delay, end, graph, output, post, trigger
from tests.support.mock import Answer


def simulate(client, *graphs, input=None, mocks=(), **fields):
    mocks = {name: {"visits": visits} for name, visits in dict(mocks).items()}
    return client.engine.Simulate(
        SimulateRequest(graphs=graphs, input_json=json.dumps(input), mocks=mocks, **fields)
    )


def test_a_simulation_takes_the_steps_of_a_real_run_and_leaves_no_trace(client, mock):
    server = mock.endpoint()
    child = chain("child", q=ask(), call=post(server.url), done=end("{{ steps.q.outcome }}"))
    flow = chain(sub=call("child"), pause=delay("{{ input }}"), done=end("{{ steps.sub }}"))
    mocks = {"child.q": [{"decision": "DECISION_APPROVE"}], "child.call": [{"output_json": "{}"}]}
    simulated = simulate(client, flow, child, input="30d", mocks=mocks)
    assert (server.calls, client.list_runs(), client.list_approvals()) == ([], [], [])
    assert (simulated.run.end_time.ToDatetime() - simulated.run.start_time.ToDatetime()).days == 30

    client.save(child)
    run = client.run(flow, "0.4s")
    client.decide(client.list_runs(flow="child")[0])
    assert output(client.wait(run)) == output(simulated.run) == "approved"
    real, virtual = (
        [(each.node_id, each.port, each.durable) for each in steps]
        for steps in (client.steps(run.id), simulated.steps)
    )
    assert real == virtual


@pytest.mark.parametrize(
    "statuses", [[503, 201], [402], [409], [302], [304], [500, 409, 404], [429, 429, 429]], ids=str
)
@pytest.mark.parametrize("at_most_once", [False, True])
def test_mocked_attempts_give_what_real_ones_give(client, mock, statuses, at_most_once):
    server = mock.endpoint(*(Answer(status, b"") for status in statuses))
    retry = {"attempts": 3, "backoff": "1ms"}
    flow = graph(
        "start>call call>fine call.error>failed",
        call=post(server.url, body={"n": "{{ input }}"}, retry=retry, at_most_once=at_most_once),
        fine=end("{{ steps.call.status }}"),
        failed=end("{{ steps.call.error.reason }} {{ steps.call.error.outcome }}"),
    )
    attempts = [{"output_json": json.dumps({"status": status})} for status in statuses]
    simulated = simulate(
        client, flow, input=7, mocks={"call": [{"attempts": attempts}]}, recorded_nodes=["call"]
    )
    assert output(simulated.run) == output(client.run(flow, 7))
    [request] = simulated.requests
    body = json.loads(request.request_json)["body"]
    assert [json.loads(each.body) for each in server.calls] == [body] * request.attempts


@pytest.mark.parametrize(
    "visits",
    [
        [],
        [{}],
        [{"error": 0}],
        [{"error": 9999}],
        [{"decision": 1}],
        [{"code": "NOT_FOUND"}],
        [{"attempts": [{}]}],
        [{"attempts": [{"timeout": True}], "timeout": True}],
    ],
)
def test_a_mock_that_is_missing_or_makes_no_sense_cannot_be_caught(client, visits):
    flow = graph("start>call call.error>fine", call=post("https://example.com"), fine=end(1))
    assert reason(simulate(client, flow, mocks={"call": visits}).run) == "mock_missing"


def test_a_simulation_is_bounded(client):
    def fan(name, callee):
        return graph(
            "start>again again.body>sub", name, again={"repeat": {"times": 100}}, sub=callee
        )

    flows = [fan("a", call("b")), fan("b", call("c")), fan("c", delay("30d"))]
    assert reason(simulate(client, *flows).run) == "visit_limit"
    with refused("INVALID_ARGUMENT", "value_out_of_range"):
        simulate(client, chain(pause=delay("2d")), start_time={"seconds": 253_402_300_000})
    with refused("INVALID_ARGUMENT", "subflow_cycle"):
        simulate(client, fan("a", call("a")))


def test_a_simulation_can_be_cancelled_at_a_node_and_then_undoes(client):
    charge = {**post("https://pay.example/"), "undo": post("https://pay.example/refund")}
    flow, mocks = chain(charge=charge, pause=delay("1d")), {"charge": [{"output_json": "{}"}]}
    simulated = simulate(
        client, flow, mocks=mocks, cancel_at="pause", recorded_nodes=["charge.undo"]
    )
    assert state(simulated.run) == "cancelled"
    assert [step.node_id for step in simulated.steps if step.undo] == ["charge"]
    assert [json.loads(each.request_json)["path"] for each in simulated.requests] == ["/refund"]
    with refused("INVALID_ARGUMENT", "field_invalid"):
        simulate(client, flow, mocks=mocks, cancel_at="nowhere")


@pytest.mark.parametrize(("concurrency", "reasons"), [(1, []), (3, ["key_in_use"])])
def test_a_child_holds_its_key_until_it_ends_as_a_real_one_does(client, concurrency, reasons):
    child = chain("child", start=trigger(key="{{ input }}"))
    flow = graph(
        "start>each each.body>sub each.done>done",
        each={"foreach": {"items": "[1, 1, 2]", "concurrency": concurrency, "tolerate": 1}},
        sub=call("child", input="{{ item }}"),
        done=end("{{ steps.each.failures }}"),
    )
    client.save(child)
    simulated = output(simulate(client, flow, child).run)
    assert [failure["reason"] for failure in simulated] == reasons
    assert simulated == output(client.wait(client.run(flow)))
