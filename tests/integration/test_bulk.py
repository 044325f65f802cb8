"""Retrying, cancelling and moving many runs at once, from Python and from the command line."""

import asyncio
import time

import pytest

import ripresa
from tests.support.client import child_of, state
from tests.support.flows import ask, call, chain, end, graph, listen, post, trigger
from tests.support.mock import HANG_UP, Answer

ONCE = {"retry": {"attempts": 1}}


@pytest.fixture
def python(shared, client):
    with ripresa.Client(shared.engines[0].address, client.token) as opened:
        yield opened


def audited(client, action):
    entries = client.manage("ListAuditEntries", page_size=200).entries
    return sorted(entry.subject for entry in entries if entry.action == action)


def test_cancel_all_ends_each_run_once_and_withdraws_its_approval(client, python):
    client.save(chain(check=ask()))
    runs, ended = [python.run("flow") for _ in range(20)], python.run(chain(done=end(1)))
    seen = []
    results = python.cancel_all([*runs, ended, runs[0]], on_result=seen.append)
    assert seen == results
    [refused] = [each for each in results if each.error]
    assert (refused.run.id, refused.error.reason) == (ended.id, "run_ended")
    assert [each.run.state for each in results if not each.error] == ["cancelled"] * 21
    assert {each.outcome for each in python.approvals()} == {"withdrawn"}
    assert audited(client, "CancelRun") == sorted(run.id for run in runs)


def test_a_parent_is_cancelled_before_its_child_could_fail_it(client, python, mock):
    alarms = mock.endpoint()
    client.save(chain("child", go=listen()))
    parent = client.run(
        graph("start>sub sub.error>alarm", sub=call("child"), alarm=post(alarms.url))
    )
    results = python.cancel_all(python.runs(states=["waiting"]), rate=5)
    assert [each.run.id for each in results] == [parent.id, child_of(parent).id]
    assert (state(client.get(parent)), alarms.calls) == ("cancelled", [])


def test_cancelling_a_queue_starts_none_of_its_runs(client, python, mock):
    server = mock.endpoint()
    client.save(
        chain(start=trigger(concurrency=[{"limit": 1}]), send=post(server.url), go=listen())
    )
    runs = [python.run("flow") for _ in range(3)]
    assert [each.run.id for each in python.cancel_all(runs, rate=10)] == [
        it.id for it in runs[::-1]
    ]
    assert len(server.calls) == 1


def test_one_refused_retry_in_a_shared_transaction_stops_no_other(client, python, mock):
    server = mock.endpoint(*[Answer(400)] * 8, Answer())
    client.save(chain(start=trigger(key="{{ input }}"), send=post(server.url), go=listen()))
    failed = [python.run("flow", f"k{number}") for number in range(8)]
    python.run("flow", "k3")
    results = python.retry_all(failed)
    assert [(it.run.key, it.error.reason) for it in results if it.error] == [("k3", "key_in_use")]
    for run in failed:
        wanted = "failed" if run.key == "k3" else "waiting"
        client.when(run, lambda now, wanted=wanted: state(now) == wanted)
    server.called(16)
    assert audited(client, "RetryRun") == sorted(run.id for run in failed if run.key != "k3")
    assert all(each.error for each in python.retry_all(failed))


def test_a_failed_child_and_its_parent_are_both_retried(client, python, mock):
    server = mock.endpoint(Answer(400), Answer())
    client.save(chain("child", send=post(server.url)))
    parent = client.run(chain(sub=call("child")))
    assert [each.error for each in python.retry_all(python.runs(states=["failed"]))] == [None] * 2
    assert (state(client.wait(parent)), len(server.calls)) == ("succeeded", 2)


def test_the_async_client_moves_what_it_lists_and_keeps_to_the_rate(shared, client):
    client.save(chain(go=listen()))
    runs = [client.run("flow") for _ in range(6)]
    client.save(chain(go=listen(), done=end(1)))

    async def move():
        async with ripresa.AsyncClient(shared.engines[0].address, client.token) as python:
            return await python.move_all(python.runs(flow="flow", version=1), rate=20)

    began, results = time.monotonic(), asyncio.run(move())
    assert time.monotonic() - began >= 0.2
    assert {each.run.id for each in results if each.moved} == {run.id for run in runs}


def test_a_member_without_the_role_is_told_once(shared, organisation, python):
    run, token = python.run(chain(go=listen())), shared.token("vic", ["viewer"], organisation)
    with ripresa.Client(shared.engines[0].address, token) as vic, pytest.raises(ripresa.NotAllowed):
        vic.cancel_all([run])


def test_the_command_says_how_many_match_and_what_became_of_each(client, shell):
    client.save(chain(first=listen("a"), second=listen("b")))
    early, late = client.run("flow"), client.run("flow")
    client.signal(late, "a")
    client.when(late, lambda now: now.waiting.node_id == "second")
    client.save(chain(first=listen("a"), check=ask(), second=listen("b")))

    lines = shell("move", "--flow", "flow", "--dry-run", status=1).splitlines()
    assert lines[0] == "2 runs match"
    assert f"{early.id}  flow v1  would be moved" in lines
    assert lines[lines.index(f"{late.id}  flow v1  refused") + 1].startswith("  error: node check")
    assert client.list_runs(version=2) == []
    for outcome in ("moved", "already there"):
        answer = shell.json("move", "--flow", "flow", status=1)
        outcomes = {each["run"]["id"]: each["outcome"] for each in answer["results"]}
        assert outcomes == {early.id: outcome, late.id: "refused"}
    assert "1 cancelled" in shell("cancel", "--flow", "flow", "--on-version", 1)
    assert [state(client.get(run)) for run in (early, late)] == ["waiting", "cancelled"]


def test_cancel_needs_a_filter_and_spares_the_next_tick_of_a_schedule(client, shell):
    client.save(chain(start=trigger(cron="0 0 1 1 *")))
    assert "give filters" in shell("cancel", status=1)
    assert shell("cancel", "--flow", "flow") == "0 runs match\n"
    assert len(client.list_runs(states=["RUN_STATE_WAITING"])) == 1


def test_a_filter_that_is_left_empty_is_refused(client, shell):
    client.save(chain(go=listen()))
    run = client.run("flow")
    assert "--key is ''" in shell("cancel", "--flow", "flow", "--key", "", status=1)
    assert state(client.get(run)) == "waiting"


def test_a_run_that_is_already_cancelled_is_said_to_be_so_in_a_dry_run_too(client, shell):
    gone, parked = (client.run(chain(go=listen())) for _ in range(2))
    client.cancel(gone)
    assert shell("cancel", gone.id, "--dry-run").endswith("\n1 already cancelled\n")
    for options, outcome in ((["--dry-run"], "would be cancelled"), ([], "cancelled")):
        answer = shell.json("cancel", "--state", "cancelled", "--state", "waiting", *options)
        outcomes = {each["run"]["id"]: each["outcome"] for each in answer["results"]}
        assert outcomes == {gone.id: "already cancelled", parked.id: outcome}


@pytest.mark.parametrize("option", [["--fresh-key"], ["--skip-with", "{}"]])
def test_a_dry_retry_to_another_version_says_what_the_real_one_does(client, shell, mock, option):
    server = mock.endpoint(HANG_UP, Answer())

    def save(body):
        flow = chain(send=post(server.url, body=body, **ONCE) | {"undo": post(server.url)})
        flow.on_failure = "ON_FAILURE_HOLD"
        client.save(flow)

    save("old")
    failed = client.get(client.run("flow"))
    save("new")
    retry = ["retry", failed.id, "--version", 2]
    assert "[request_changed]" in shell(*retry, "--dry-run", status=1)
    assert shell(*retry, *option, "--dry-run").endswith("\n1 would be retried\n")
    assert (client.get(failed), audited(client, "RetryRun")) == (failed, [])
    shell(*retry, *option)
    assert state(client.wait(failed)) == "succeeded"


def test_a_dry_retry_tells_of_refusals_and_changes_nothing(client, python, shell, mock):
    server = mock.endpoint(Answer(400), Answer(400), Answer())
    client.save(chain(start=trigger(key="{{ input }}"), send=post(server.url), go=listen()))
    free, taken, parked = (python.run("flow", key) for key in "abb")
    results = python.retry_all([free, taken, parked], dry_run=True)
    reasons = {each.run.id: each.error and each.error.reason for each in results}
    assert reasons == {free.id: None, taken.id: "key_in_use", parked.id: "retry_refused"}
    assert "1 would be retried, 1 refused" in shell(
        "retry", "--flow", "flow", "--dry-run", status=1
    )
    assert (state(client.get(free)), len(server.calls)) == ("failed", 3)
