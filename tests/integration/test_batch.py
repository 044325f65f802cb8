import json

from ripresa.errors import from_status
from ripresa.v1.engine_service_pb2 import BatchRequest
from tests.support.client import refused, state
from tests.support.flows import ask, chain, end, listen


def results(stream):
    return (result for response in stream for result in response.results)


def why(result):
    return from_status(result.error.code, result.error.message, result.error.details).reason


def test_each_call_is_judged_and_answered_by_itself(shared, client, organisation):
    client.save(chain("echo", done=end("{{ input }}")))
    asked, listening = client.run(chain(q=ask())), client.run(chain(go=listen()))
    starter = shared.client(member="sam", roles=["starter"], organisation=organisation)
    calls = [
        {"wait_run": {"run_id": asked.id}},
        {"run": {"flow": "echo", "input_json": "7"}},
        {"run": {"flow": "absent"}},
        {"run": {"graph": chain()}},
        {"decide": {"approval_id": asked.waiting.approval_id, "decision": "DECISION_APPROVE"}},
        {},
        {"signal_run": {"run_id": listening.id, "name": "go"}},
    ]
    stream = results(starter.engine.Batch(BatchRequest(calls=calls)))
    early = {each.index: each for each in (next(stream) for _ in calls[1:])}
    assert [why(early[index]) for index in range(1, 7)] == [
        *["", "flow_not_found", "permission_denied", "permission_denied", "field_missing", ""]
    ]
    assert (early[1].run.run.output_json, early[6].signal_run.run_id) == ("7", listening.id)
    client.decide(asked)
    assert [(each.index, state(each.wait_run.run)) for each in stream] == [(0, "succeeded")]


def test_large_results_are_spread_over_messages_and_a_batch_is_bounded(client):
    run = client.run(chain(done=end("{{ input ~ input }}")), "x" * 1_000_000)
    waits = [{"wait_run": {"run_id": run.id}}] * 6
    answers = results(client.engine.Batch(BatchRequest(calls=waits)))
    assert [len(json.loads(each.wait_run.run.output_json)) for each in answers] == [2_000_000] * 6
    with refused("INVALID_ARGUMENT", "value_out_of_range"):
        list(client.engine.Batch(BatchRequest(calls=[{}] * 1_001)))
