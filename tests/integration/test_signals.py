"""Signals, keys and events."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from ripresa.names import word
from ripresa.v1.run_service_pb2 import FireEventRequest, GetRunRequest
from tests.support.client import reason, reason_of, refused, state
from tests.support.flows import ask, chain, end, graph, listen, output, post, trigger
from tests.support.mock import Answer
from tests.support.proxy import SIGNAL
from tests.support.waiting import until


def collector(count):
    return graph(
        "start>gate gate.approved>each each.body>next each.done>done",
        gate=ask(),
        each={"foreach": {"items": str([0] * count), "collect": "steps.next"}},
        next=listen(),
        done=end("{{ steps.each.results }}"),
    )


def test_a_signal_wakes_its_run_with_its_payload(client):
    run = client.run(chain(paid=listen("paid"), done=end("{{ steps.paid }}")))
    assert (state(run), word(run.waiting, "kind")) == ("waiting", "signal")
    client.signal(run, "other", "not this")
    client.signal(run, "paid", {"n": 9007199254740993, "text": "\0"})
    assert output(client.wait(run)) == {"n": 9007199254740993, "text": "\0"}
    assert client.steps(run.id)[1].durable


def test_early_signals_are_kept_and_each_is_taken_once_in_order(client):
    run = client.run(collector(4))
    for payload in (1, 2, 3):
        client.signal(run, payload=payload)
    client.decide(run)
    client.when(run, lambda now: now.waiting.node_id == "next")
    client.signal(run, payload=4)
    assert output(client.wait(run)) == [1, 2, 3, 4]
    assert [step.durable for step in client.steps(run.id)[3:7]] == [False, False, False, True]


def test_a_large_signal_is_taken_whole(client):
    run = client.run(chain(go=listen(), done=end("{{ steps.go | length }}")))
    client.signal(run, payload="x" * 900_000)
    assert output(client.wait(run)) == 900_000


def test_a_signal_that_comes_while_the_run_is_busy_is_taken_without_parking(client, mock):
    server = mock.endpoint(Answer(gate=(gate := threading.Event())))
    run = client.run(chain(call=post(server.url), go=listen()), detach=True)
    client.signal(run)
    gate.set()
    assert (state(client.wait(run)), client.steps(run.id)[2].durable) == ("succeeded", False)


def test_a_resend_is_harmless_even_at_once_and_after_the_end(client):
    client.decide(run := client.run(collector(2)))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: client.signal(run, payload="once", request_id="r"), range(8)))
    with refused("ALREADY_EXISTS", "request_id_reused"):
        client.signal(run, payload="other", request_id="r")
    client.signal(run, payload="second")
    assert output(client.wait(run)) == ["once", "second"]
    assert client.signal(run, payload="once", request_id="r") == run.id
    with refused("FAILED_PRECONDITION", "run_ended"):
        client.signal(run)


def test_the_mailbox_is_bounded(client):
    run = client.run(collector(100))
    for payload in range(100):
        client.signal(run, payload=payload)
    with refused("RESOURCE_EXHAUSTED", "mailbox_full"):
        client.signal(run)
    client.decide(run)
    assert output(client.wait(run)) == list(range(100))


@pytest.mark.parametrize("is_saved", [False, True])
def test_unread_signals_of_other_names_keep_out_none_that_the_flow_needs(client, is_saved):
    flow = chain(now=listen("paid"), q=ask(), later=listen("sent-{{ input }}"), done=end("ok"))
    if is_saved:
        client.save(flow)
    run = client.run("flow" if is_saved else flow, 7)
    for _ in range(100):
        client.signal(run, "viewed")
    for stray in ("viewed", "payed"):
        with refused("RESOURCE_EXHAUSTED", "mailbox_full"):
            client.signal(run, stray)
    client.signal(run, "sent-7")
    client.signal(run, "paid")
    client.decide(client.when(run, lambda now: now.waiting.approval_id))
    assert output(client.wait(run)) == "ok"


def test_names_that_the_flow_could_compute_are_bounded_too(shared, client):
    run = client.run(chain(go=listen("{{ input }}")), "never")
    client.signal(run, "first")
    shared.multiply("signals", 998, f"run_id = '{run.id}'", name="n::text")
    client.signal(run, "last")
    with refused("RESOURCE_EXHAUSTED", "mailbox_full"):
        client.signal(run, "one more")


@pytest.mark.parametrize(
    ("held", "ids", "outcomes"),
    [(0, "rr", ["", ""]), (99, "rs", ["", "mailbox_full"])],
    ids=["a resend", "the last place"],
)
def test_two_engines_that_meet_on_a_mailbox_store_one_signal(rig, aside, held, ids, outcomes):
    clients = [rig.client(rig.engine()) for _ in range(2)]
    run = clients[0].run(chain(q=ask()))
    for _ in range(held):
        clients[0].signal(run)
    blocked = "SELECT pid FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
    with rig.connect() as holder:
        # Both statements see the mailbox as it is now, and then wait for the row.
        holder.execute("SELECT FROM ripresa.waits FOR UPDATE")
        sent = [
            aside(each.signal, run, request_id=id) for each, id in zip(clients, ids, strict=True)
        ]
        until(lambda: len(rig.sql(blocked)) == 2)
    found = [reason_of(each.exception()) if each.exception() else "" for each in sent]
    assert (sorted(found), rig.count("signals")) == (outcomes, held + 1)


def test_a_signal_whose_commit_goes_unheard_is_stored_once_even_without_a_request_id(rig, aside):
    proxy, client = rig.proxied()
    run = client.run(chain(q=ask()))
    original, resend = proxy.strand(SIGNAL), proxy.hold(SIGNAL)
    pending = aside(client.signal, run)
    resend.caught()
    original.release()
    resend.release()
    assert (pending.result(), rig.count("signals")) == (run.id, 1)


def test_the_deadline_takes_timeout_and_fails_the_run_if_that_has_no_wire(client):
    wired = graph("start>go go.timeout>late", go=listen(deadline="200ms"), late=end("late"))
    assert output(client.wait(client.run(wired))) == "late"
    assert reason(client.wait(client.run(chain(go=listen(deadline="200ms"))))) == "signal_timeout"


def test_what_counts_is_when_a_signal_came_and_not_when_the_run_was_resumed(rig):
    client = rig.client(rig.engine())
    prompt, late = (client.run(chain(go=listen(deadline="1s"))) for _ in range(2))
    client.signal(prompt)
    until(lambda: rig.row(late).due_in < 0)
    client.signal(late)
    client.resume(prompt, late)
    assert (state(client.get(prompt)), reason(client.get(late))) == ("succeeded", "signal_timeout")


def test_a_key_names_one_unfinished_run(client):
    client.save(chain(start=trigger(key="order-{{ input.id }}"), go=listen()))
    with ThreadPoolExecutor(8) as pool:
        responses = list(
            pool.map(lambda n: client.start("flow", {"id": 1}, request_id=str(n)), range(8))
        )
    assert (len({each.run.id for each in responses}), sum(each.started for each in responses)) == (
        1,
        1,
    )
    first, by_key = responses[0].run, {"flow": "flow", "key": "order-1"}
    assert client.run("flow", {"id": 2}).id != first.id
    assert client.signal(None, request_id="s", **by_key) == first.id
    client.wait(first)
    assert state(client.runs.GetRun(GetRunRequest(**by_key)).run) == "succeeded"

    # The key is free again, but every resend still means the run that it meant.
    assert {client.run("flow", {"id": 1}, request_id=str(n)).id for n in range(8)} == {first.id}
    second = client.run("flow", {"id": 1})
    assert client.signal(None, request_id="s", **by_key) == first.id != second.id
    assert client.resume(second) == ["parked"]


def test_a_run_that_would_end_at_once_still_yields_to_the_keys_holder(client):
    flow = graph(
        "start>slow slow.then>go",
        start=trigger(key="k"),
        slow={"condition": {"when": "input"}},
        go=listen(),
    )
    client.save(flow)
    assert client.run("flow", True).id == client.run("flow", False).id


def test_a_key_with_no_holder_names_the_run_that_ended_last(client):
    client.save(chain(start=trigger(key="k")))
    client.cancel(client.run("flow", start_time=datetime.now(UTC) + timedelta(days=1)))
    last = client.run("flow")
    assert client.runs.GetRun(GetRunRequest(flow="flow", key="k")).run.id == last.id


def test_a_key_that_cannot_be_worked_out_or_found(client):
    client.save(chain(start=trigger(key="{{ input.id }}")))
    with refused("INVALID_ARGUMENT", "value_missing"):
        client.run("flow")
    with refused("NOT_FOUND", "run_not_found"):
        client.signal(None, flow="flow", key="1")
    assert client.list_runs() == []


def test_an_event_starts_each_listening_flow_once(client):
    def fire(payload, event="paid", **fields):
        return client.runs.FireEvent(FireEventRequest(event=event, payload_json=payload, **fields))

    client.save(chain("a", start=trigger(event="paid"), done=end("{{ input }}")))
    client.save(chain("b", start=trigger(event="paid", input_schema={"required": ["id"]})))
    client.save(chain("c", start=trigger(event="other", input_schema={"required": ["id"]})))
    first = fire('{"id": 1}', request_id="r")
    assert ([run.flow for run in first.runs], output(client.wait(first.runs[0]))) == (
        ["a", "b"],
        {"id": 1},
    )
    client.save(chain("a", start=trigger(event="paid")))
    assert fire('{"id": 1}', request_id="r") == first
    partly = fire("{}")
    assert [(each.flow, word(each, "reason")) for each in partly.refusals] == [
        ("b", "input_invalid")
    ]
    with refused("INVALID_ARGUMENT", "input_invalid"):
        fire("{}", "other")
    client.save(chain("a"))
    assert ([run.flow for run in fire('{"id": 2}').runs], fire("{}", "unheard").runs) == (["b"], [])
    assert len(client.list_runs()) == 4
