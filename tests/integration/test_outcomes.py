"""An operator's retry, against a server that may have done the work."""

import asyncio
import json
import threading
from types import SimpleNamespace

import pytest

from engine_service.core.outcomes import Outcome
from engine_service.runtime.waits import effects
from engine_service.telemetry import Metrics, Traces
from ripresa.v1.run_pb2 import Run
from tests.support.client import child_of, reason, refused, state
from tests.support.flows import call, chain, end, listen, output, post
from tests.support.mock import HANG_UP, Answer
from tests.support.shell import Shell


def charge(server, **fields):
    return post(server.url, body={"at": "{{ now }}"}, **fields)


def requests(server):
    return [(each.key, each.body) for each in server.calls]


def test_a_post_that_timed_out_is_retried_as_it_was_until_a_fresh_key_is_asked_for(
    shared, client, mock, tmp_path
):
    slow = Answer(gate=(gate := threading.Event()))
    server = mock.endpoint(slow, Answer(402), Answer(402), Answer())
    run = client.run(chain(pay=charge(server, timeout="300ms")))
    gate.set()
    assert reason(run) == "effect_timeout"
    for _ in range(2):
        assert run.failure.message.startswith("outcome unknown: POST")
        run = client.wait(client.retry(run))
    shell = Shell(tmp_path, address=shared.engines[0].address, token=client.token)
    shell("retry", run.id, "--fresh-key")
    assert state(client.wait(run)) == "succeeded"
    first, *repeats, (key, body) = requests(server)
    assert (repeats, key == first[0], body == first[1]) == ([first] * 2, False, False)
    entries = client.manage("ListAuditEntries").entries
    audited = [json.loads(each.detail_json) for each in entries if each.action == "RetryRun"]
    assert [each["fresh_key"] for each in audited] == [True, False, False]


def test_a_post_that_was_refused_is_retried_under_a_new_key(client, mock):
    server = mock.endpoint(Answer(402), Answer())
    run = client.run(chain(pay=charge(server)))
    assert run.failure.message.startswith("POST")
    assert state(client.wait(client.retry(run))) == "succeeded"
    assert len({each.key for each in server.calls}) == 2


def test_a_409_after_a_timeout_means_that_the_server_is_still_working(client, mock):
    slow = Answer(gate=(gate := threading.Event()))
    server = mock.endpoint(slow, Answer(409), Answer(409), Answer(201))
    pay = charge(server, timeout="300ms", retry={"attempts": 4, "backoff": "1ms"})
    assert state(client.run(chain(pay=pay))) == "succeeded"
    gate.set()
    assert requests(server) == requests(server)[:1] * 4


def test_at_most_once_is_sent_again_only_on_request_even_through_a_parent(client, mock):
    server = mock.endpoint(HANG_UP, Answer())
    client.save(chain("child", pay=charge(server, at_most_once=True)))
    run = client.run(chain(sub=call("child")))
    [child] = client.list_runs(parent_run_id=run.id)
    assert "outcome unknown" in run.failure.message
    for each in (child, run):
        with refused("FAILED_PRECONDITION", "retry_refused") as seen:
            client.retry(each)
        assert "`pay` is `at_most_once`, and may have happened" in seen.message
    assert (child.id in seen.message, len(server.calls)) == (True, 1)
    assert state(client.wait(client.retry(run, fresh_key=True))) == "succeeded"
    assert (len({each.key for each in server.calls}), len(client.list_runs())) == (2, 2)


def test_a_parents_retry_keeps_its_childs_key(client, mock):
    server = mock.endpoint(Answer(502), Answer())
    client.save(chain("child", pay=charge(server)))
    assert state(client.wait(client.retry(client.run(chain(sub=call("child")))))) == "succeeded"
    assert requests(server) == requests(server)[:1] * 2


def test_a_child_that_has_acted_starts_over_only_on_request(client, mock):
    server = mock.endpoint()
    client.save(chain("idle", go=listen()))
    client.save(chain("payer", pay=charge(server), go=listen()))
    for flow, stop in (("payer", client.cancel), ("payer", client.delete), ("idle", client.cancel)):
        run = client.run(chain(sub=call(flow)))
        stop(child_of(run))
        assert state(client.wait(run)) == "failed"
        if flow == "payer":
            with refused("FAILED_PRECONDITION", "retry_refused"):
                client.retry(run)
        client.retry(run, fresh_key=flow == "payer")
        client.signal(child_of(client.when(run, lambda now: now.waiting.child_run_id)))
        assert state(client.wait(run)) == "succeeded"
    assert len(server.calls) == 4


def test_a_fresh_key_is_only_for_a_failed_run_and_not_for_a_skip(client, mock):
    server = mock.endpoint(Answer(503))
    paused = client.run(chain(pay=charge(server, retry={"backoff": "1h"})))
    with refused("FAILED_PRECONDITION", "retry_refused"):
        client.retry(paused, fresh_key=True)
    with refused("INVALID_ARGUMENT", "field_conflict"):
        client.retry(paused, fresh_key=True, skip_with_output_json="{}")


def test_a_sensitive_nodes_output_is_hidden_in_the_continuation_too(client, mock):
    secret, plain = (mock.endpoint(Answer(body=each)) for each in ("hunter2", "hello"))
    done = end("{{ steps.a.body }} {{ steps.b.body }}")
    run = client.run(
        chain(a=charge(secret, sensitive=True), b=charge(plain), go=listen(), done=done)
    )
    shown = str(client.get(run, include_continuation=True))
    assert ("hunter2" in shown, "hello" in shown) == (False, True)
    client.signal(run)
    assert output(client.wait(run)) == "hunter2 hello"


def test_a_bug_in_any_client_is_an_unknown_outcome_and_no_broken_resume():
    async def act():
        raise IndexError("the reply's secret")

    visit = SimpleNamespace(node=SimpleNamespace(kind="http", id="pay"))
    run = SimpleNamespace(
        services=SimpleNamespace(traces=Traces(), metrics=Metrics()),
        origin=Run(id="run"),
    )
    fault = asyncio.run(effects.perform(run, visit, SimpleNamespace(), act))
    assert (fault.outcome, fault.final, "secret" in fault.message) == (Outcome.UNKNOWN, True, False)


@pytest.mark.parametrize("in_child", [False, True])
def test_a_fault_in_the_store_just_after_an_effect_does_not_send_it_again(rig, mock, in_child):
    client, first, second = rig.up(retry_base_seconds=0.5), mock.endpoint(), mock.endpoint()
    client.manage("SaveConnection", name="web", origin=mock.origin)
    next_call = post(second.url, connection="web", at_most_once=True)
    client.save(chain("child", call=next_call))
    after = call("child") if in_child else next_call
    run = client.run(chain(go=listen(), charge=post(first.url), after=after))
    rig.sql("ALTER TABLE ripresa.connections RENAME origin TO broken")
    client.signal(run)
    client.when(run, lambda now: now.waiting.attempts >= 2)
    rig.sql("ALTER TABLE ripresa.connections RENAME broken TO origin")
    assert (state(client.wait(run)), len(first.calls), len(second.calls)) == ("succeeded", 1, 1)
