import json
import queue
import time

from ripresa.errors import from_status
from ripresa.v1.engine_service_pb2 import BatchRequest, BatchStreamRequest
from tests.support.client import refused, state
from tests.support.flows import ask, chain, end, listen


def results(stream):
    return (result for response in stream for result in response.results)


class Stream:
    def __init__(self, client):
        self._unsent = queue.SimpleQueue()
        self.results = results(client.engine.BatchStream(iter(self._unsent.get, None)))

    def send(self, *calls, hang_ups=()):
        self._unsent.put(BatchStreamRequest(calls=calls, hang_ups=hang_ups))

    def ask(self, *calls, **fields):
        self.send(*calls, **fields)
        return next(self.results)

    def close(self):
        self._unsent.put(None)
        return list(self.results)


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


def test_a_stream_takes_more_calls_while_earlier_ones_wait_and_ends_after_the_last(client):
    kept, dropped = (client.run(chain(go=listen())) for _ in range(2))
    stream = Stream(client)
    stream.send({"wait_run": {"run_id": dropped.id}}, {"wait_run": {"run_id": kept.id}})
    assert stream.ask({"run": {"graph": chain()}}).index == 2
    refusal = stream.ask({"run": {"flow": "absent"}}, hang_ups=[0, 2, 77])
    assert (refusal.index, why(refusal)) == (3, "flow_not_found")
    client.signal(kept)
    assert [(each.index, state(each.wait_run.run)) for each in stream.close()] == [(1, "succeeded")]


def test_a_stream_is_bounded_as_a_whole(client):
    stream = Stream(client)
    stream.send(*[{}] * 1_000)
    assert len([next(stream.results) for _ in range(1_000)]) == 1_000
    with refused("INVALID_ARGUMENT", "value_out_of_range"):
        stream.ask({})


def test_an_open_stream_outlasts_neither_a_role_nor_a_token(shared, client):
    client.save(chain())
    client.manage("SaveMember", member={"name": "sam", "roles": ["ROLE_STARTER"]})
    made = client.manage("CreateToken", member="sam")
    stream, call = Stream(shared.client(token=made.secret)), {"run": {"flow": "flow"}}
    assert stream.ask(call).run.started
    client.manage("SaveMember", member={"name": "sam", "roles": ["ROLE_VIEWER"]})
    time.sleep(1)
    assert why(stream.ask(call)) == "permission_denied"
    client.manage("RevokeToken", token_id=made.token.id)
    time.sleep(1)
    with refused("UNAUTHENTICATED", "token_invalid"):
        stream.ask(call)
    assert len(client.list_runs()) == 1


def test_a_call_that_meets_an_outage_takes_no_earlier_wait_with_it(rig):
    proxy, client = rig.proxied()
    run, stream = client.run(chain(go=listen())), Stream(client)
    stream.ask({"wait_run": {"run_id": run.id}}, {"run": {"graph": chain()}})
    time.sleep(1)  # The token is no longer cached.
    proxy.go_down()
    for _ in range(10):
        stream.send({"run": {"graph": chain()}})
    assert why(next(stream.results)) == "store_unavailable"
    proxy.come_back()
    # They were refused together. None had queued, to be made long after it was sent.
    assert {why(next(stream.results)) for _ in range(9)} == {"store_unavailable"}
    client.cancel(run)
    assert [(each.index, state(each.wait_run.run)) for each in stream.close()] == [(0, "cancelled")]


def test_signals_to_one_run_keep_their_order_and_a_resend_among_them_is_known(client):
    run = client.run(chain(a=listen(), b=listen(), done=end("{{ [steps.a, steps.b] }}")))
    calls = [
        {"signal_run": {"run_id": run.id, "name": "go", "payload_json": text, "request_id": id}}
        for id, text in ("x1", "x1", "x9", "y2")
    ]
    found = {
        each.index: why(each) for each in results(client.engine.Batch(BatchRequest(calls=calls)))
    }
    assert found == {0: "", 1: "", 2: "request_id_reused", 3: ""}
    assert client.wait(run).output_json == "[1,2]"
