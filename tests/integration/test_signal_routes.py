"""Events that a trigger picks with `when`, or turns into signals."""

import json
import threading
from datetime import timedelta
from signal import SIGTERM

import ripresa
from engine_service.store.enrolment import directly
from ripresa.v1.flow_service_pb2 import DeleteFlowRequest
from ripresa.v1.run_service_pb2 import FireEventRequest, ListKeptSignalsRequest
from tests.support.client import pages, reason, refused
from tests.support.flows import chain, end, graph, listen, output, parallel, post, trigger
from tests.support.mock import Answer
from tests.support.shell import Shell
from tests.support.waiting import until

KEY = "{{ input.invoice }}"
PAID = {"event": "psp", "when": "event.type == 'paid'", "key": KEY, "name": "paid"}
START = trigger(event="psp", when="event.type == 'created'", key=KEY, signals=[PAID])
TWO_PAYMENTS = chain(
    start=START,
    a=listen("paid"),
    b=listen("paid"),
    done=end(["{{ steps.a.n }}", "{{ steps.b.n }}"]),
)


def fire(client, type, invoice="A", n=0, request_id=""):
    payload = json.dumps({"type": type, "invoice": invoice, "n": n})
    request = FireEventRequest(event="psp", payload_json=payload, request_id=request_id)
    return client.runs.FireEvent(request)


def test_one_event_starts_a_run_and_others_signal_it(client):
    client.save(TWO_PAYMENTS)
    assert fire(client, "voided").ByteSize() == 0
    [run] = fire(client, "created").runs
    for n in (1, 1, 2):
        [signal] = fire(client, "paid", n=n, request_id=f"r{n}").signals
        assert (signal.flow, signal.key, signal.name, signal.run_id) == (
            "flow",
            "A",
            "paid",
            run.id,
        )
    assert output(client.wait(run)) == [1, 2]
    with refused("FAILED_PRECONDITION", "run_ended"):
        fire(client, "paid")
    client.flows.DeleteFlow(DeleteFlowRequest(name="flow"))
    assert fire(client, "paid").ByteSize() == 0


def test_signals_that_come_first_are_kept_once_and_in_order(client):
    client.save(TWO_PAYMENTS)
    for n in (1, 1, 2):
        assert fire(client, "paid", n=n, request_id=f"r{n}").signals[0].run_id == ""
    fire(client, "paid", "another", n=9)
    assert output(client.wait(client.run("flow", {"invoice": "A"}))) == [1, 2]


def test_kept_signals_are_listed_until_a_run_collects_them(client, shared, organisation):
    def kept(client=client, **wanted):
        request = ListKeptSignalsRequest(page_size=2, **wanted)
        return list(pages(client.runs.ListKeptSignals, request))

    client.save(TWO_PAYMENTS)
    for n, invoice in enumerate("ABAC"):
        fire(client, "paid", invoice, n)
    assert [each.key for each in kept()] == list("CABA")
    [signal] = kept(flow="flow", key="B")
    lifetime = signal.expire_time.ToDatetime() - signal.receive_time.ToDatetime()
    assert (signal.name, signal.event, lifetime) == ("paid", "psp", timedelta(days=7))
    assert kept(flow="other") == kept(shared.client(organisation=f"{organisation}2")) == []
    client.wait(client.run("flow", {"invoice": "A"}))
    assert [each.key for each in kept()] == list("CB")


def test_a_signal_for_a_failed_run_is_kept_for_its_retry(client, mock):
    gate = threading.Event()
    flaky = mock.endpoint(Answer(400, gate=gate), Answer())
    nodes = {"work": post(flaky.url), "a": listen("paid"), "b": listen("paid")}
    done = end(["{{ steps.a.n }}", "{{ steps.b.n }}"])
    # This version routes nothing, so its `signal` nodes do not look for kept signals.
    client.save(chain(start=trigger(key=KEY), **nodes, done=done))
    run = client.run("flow", {"invoice": "A"}, detach=True)
    client.save(TWO_PAYMENTS)
    fire(client, "paid", n=1, request_id="r1")
    gate.set()
    assert reason(client.wait(run)) == "http_status"
    assert fire(client, "paid", n=1, request_id="r1").signals[0].run_id == run.id
    assert fire(client, "paid", n=2).signals[0].run_id == ""
    client.retry(run)
    assert output(client.wait(run)) == [1, 2]


def test_a_kept_signal_comes_before_a_later_one_and_before_a_deadline_of_zero(client):
    nodes = {"go": listen(), "a": listen("paid", deadline="0s"), "b": listen("paid")}
    client.save(chain(start=START, **nodes, done=end(["{{ steps.a.n }}", "{{ steps.b.n }}"])))
    fire(client, "paid", n=1, request_id="r1")
    [run] = fire(client, "created").runs
    fire(client, "paid", n=2), fire(client, "paid", n=1, request_id="r1")
    client.signal(run)
    assert output(client.wait(run)) == [1, 2]


def test_a_branch_takes_a_kept_signal(client):
    nodes = {"race": parallel(need=1), "a": listen("paid"), "b": listen("never")}
    wires = "start>race race.branch>a race.branch>b race.done>done"
    client.save(graph(wires, start=START, **nodes, done=end("{{ steps.race.finished }}")))
    fire(client, "paid")
    assert output(client.wait(*fire(client, "created").runs)) == ["a"]


def test_no_signal_is_lost_to_a_run_that_starts_at_the_same_moment(client, aside):
    client.save(chain(start=START, a=listen("paid"), done=end("{{ steps.a.n }}")))
    for n in range(20):
        sending, starting = (aside(fire, client, type, f"I{n}", n) for type in ("paid", "created"))
        assert sending.result().signals
        assert output(client.wait(*starting.result().runs, seconds=10)) == n


def test_a_kept_signal_is_forgotten_only_when_old(client, shared):
    client.save(chain(start=START, a=listen("paid", deadline="0s")))
    for age, why in ((timedelta(hours=1), "unspecified"), (timedelta(0), "signal_timeout")):
        fire(client, "paid", invoice := str(age))
        directly(shared.url, lambda store, age=age: store.routes.forget_kept(age))
        assert reason(client.wait(*fire(client, "created", invoice).runs)) == why


def test_a_when_that_fails_is_that_flows_refusal_alone(client):
    client.save(chain("odd", start=trigger(event="psp", when="input.invoice")))
    client.save(TWO_PAYMENTS)
    fired = fire(client, "created")
    assert [run.flow for run in fired.runs] == ["flow"]
    assert [(each.flow, each.message[:12]) for each in fired.refusals] == [("odd", "trigger.when")]


def test_the_command_line_and_the_client_give_a_type_and_say_where_a_signal_went(
    client, shared, tmp_path
):
    client.save(TWO_PAYMENTS)
    address, payload = shared.engines[0].address, {"invoice": "A", "n": 1}
    shell = Shell(tmp_path, address=address, token=client.token)
    said = shell("fire", "psp", "--type", "paid", "--payload", json.dumps(payload))
    assert said == "signal paid for flow:A: kept, as there is no run yet\n"
    assert shell("kept-signals").splitlines()[1].split()[:3] == ["flow:A", "paid", "psp"]
    with ripresa.Client(address, client.token) as python:
        assert [each.name for each in python.kept_signals(flow="flow", key="A")] == ["paid"]
        [run] = python.fire("psp", payload, type="created").runs
        assert [each.run_id for each in python.fire("psp", payload, type="paid").signals] == [
            run.id
        ]


def test_an_event_says_when_a_run_had_its_key_already(client, shared, tmp_path):
    client.save(TWO_PAYMENTS)
    first, repeat, second = (fire(client, "created", request_id=id) for id in "aab")
    assert first.key_holder_ids == repeat.key_holder_ids == []
    assert second.key_holder_ids == [first.runs[0].id]
    address, payload = shared.engines[0].address, {"invoice": "A", "type": "created"}
    shell = Shell(tmp_path, address=address, token=client.token)
    assert "nothing was started" in shell("fire", "psp", "--payload", json.dumps(payload))
    with ripresa.Client(address, client.token) as python:
        assert python.fire("psp", payload).key_holder_ids == [first.runs[0].id]


# How the statement that keeps a signal looks on its way to the database.
KEEP = b'"run_id":"","flow"'


def test_a_signal_that_a_run_has_taken_is_not_kept_for_the_next_by_a_slow_repeat(rig, aside):
    client = rig.up()
    proxy, slow = rig.proxied()
    client.save(chain(start=START, a=listen("paid", deadline="0s")))
    keeping = proxy.hold(KEEP)
    repeat = aside(fire, slow, "paid", request_id="r1")
    keeping.caught()
    fire(client, "paid", request_id="r1")
    assert reason(client.wait(*fire(client, "created").runs)) == "unspecified"
    keeping.release(), repeat.result()
    assert reason(client.wait(*fire(client, "created").runs)) == "signal_timeout"


def test_an_engine_that_is_stopping_does_not_pass_one_flows_refusal_off_as_final(rig, aside):
    proxy, client = rig.proxied()
    client.save(chain("odd", start=trigger(event="psp", when="input.invoice")))
    client.save(TWO_PAYMENTS)
    listening = proxy.hold(b'"event":"psp"')
    firing = aside(fire, client, "created")
    listening.caught()
    rig.engines[0].signal(SIGTERM)
    until(lambda: "stopping" in rig.engines[0].log.read_text())
    listening.release()
    with refused("UNAVAILABLE", "engine_stopping"):
        firing.result()
