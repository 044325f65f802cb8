"""Branches in a real engine: what is in flight beside what, and what a crash or a stop leaves."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from ripresa.v1.approval_service_pb2 import DecideRequest
from ripresa.v1.run_pb2 import Run
from ripresa.v1.run_service_pb2 import ListRunsRequest, ListStepsRequest, WatchRunRequest
from tests.support.client import reason, state
from tests.support.flows import (
    ask,
    call,
    chain,
    delay,
    end,
    graph,
    listen,
    log,
    output,
    parallel,
    post,
    trigger,
)
from tests.support.mock import Answer
from tests.support.waiting import until

WINNER = end("{{ steps.fork.finished[0] }}")


def forked(how=None, done=WINNER, name="flow", **branches):
    wires = " ".join(f"fork.branch>{id}" for id in branches)
    fork = parallel(**how or {})
    return graph(f"start>fork {wires} fork.done>done", name, fork=fork, done=done, **branches)


def fanned(node, concurrency, name="flow", **fields):
    each = {"foreach": {"items": "input", "concurrency": concurrency, **fields}}
    done = end("{{ steps.each.results }}")
    flow = graph("start>each each.body>work each.done>done", name, each=each, work=node, done=done)
    flow.limits.passes = flow.limits.visits = 10_000
    return flow


def approve(client, wait):
    request = DecideRequest(approval_id=wait.approval_id, decision="DECISION_APPROVE")
    return client.approvals.Decide(request)


def outcomes(client, run):
    return sorted(each.outcome for each in client.list_approvals(run_id=run.id))


def pending(client, run):
    return client.list_approvals(run_id=run.id, outcomes=["APPROVAL_OUTCOME_PENDING"])


@pytest.fixture
def gate():
    yield (event := threading.Event())
    event.set()


def test_passes_are_in_flight_together_and_never_more_than_the_concurrency(client, mock, gate):
    server = mock.endpoint(lambda call: Answer(body=json.loads(call.body), gate=gate))
    flow = fanned(post(server.url, body=["{{ item }}"]), 5, collect="steps.work.body[0]")
    run = client.run(flow, list(range(40)), detach=True)
    server.called(5)
    steps = client.runs.ListSteps(ListStepsRequest(run_id=run.id, only_open=True)).steps
    assert [[(p.node_id, p.index) for p in step.passes] for step in steps] == [
        [],
        *([("each", n)] for n in range(5)),
    ]
    assert (steps[0].progress.begun, steps[0].progress.total, len(server.calls)) == (5, 40, 5)
    gate.set()
    assert output(client.wait(run)) == list(range(40))
    assert len({call.key for call in server.calls}) == len(server.calls) == 40


def test_a_signal_beats_an_effect_that_is_held(client, mock, gate):
    server = mock.endpoint(Answer(gate=gate))
    run = client.run(forked({"need": 1}, slow=post(server.url), paid=listen()), detach=True)
    server.called()
    assert [each.node_id for each in client.get(run).waits] == ["paid"]
    client.signal(run)
    assert output(client.wait(run, seconds=20)) == "paid"
    [slow] = [step for step in client.steps(run.id) if step.node_id == "slow"]
    assert (slow.stopped, "outcome unknown" in slow.message) == (True, True)


def test_after_an_outage_a_race_goes_to_what_came_first(rig):
    client = rig.client(rig.engine(inline_delay_seconds=0.01))
    race = forked({"need": 1}, late=delay(1), paid=listen("paid"), cancelled=listen("cancelled"))
    early, late = client.run(race), client.run(race)
    client.signal(early, "cancelled")
    client.signal(early, "paid")
    until(lambda: rig.row(late).due_in < 0)
    client.signal(late, "paid")
    rig.worker()
    assert [output(client.wait(run)) for run in (early, late)] == ["cancelled", "late"]
    unread = [[each.name for each in client.get(run).unread_signals] for run in (early, late)]
    assert unread == [["paid"], ["paid"]]


def test_each_signal_goes_to_one_branch(client):
    run = client.run(fanned(listen(), 4, collect="steps.work"), list(range(6)))
    for number in range(6):
        client.signal(run, payload=number)
    assert sorted(output(client.wait(run))) == list(range(6))


def test_two_hundred_approvals_are_open_at_once(client):
    flow = fanned(ask("Item {{ item }}"), 200, collect="item")
    flow.nodes[2].approval.deadline = "1h"
    run = client.run(flow, list(range(200)))
    assert (state(run), len(run.waits), run.waiting.node_id) == ("waiting", 200, "work")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda wait: approve(client, wait), run.waits))
    assert output(client.wait(run)) == list(range(200))


@pytest.mark.parametrize("how", ["cancel", "winner", "failure"])
def test_stopping_branches_withdraws_their_approvals_and_cancels_their_children(client, how):
    client.save(chain("child", q=ask()))
    branches = {"a": ask(), "b": ask(), "child": call("child"), "go": listen(deadline="1h")}
    flow = forked({"need": 1} if how == "winner" else {}, **branches)
    run = client.run(flow)
    child = Run(id=next(each.child_run_id for each in run.waits if each.child_run_id))
    client.when(child, lambda now: now.waiting.approval_id)
    if how == "failure":
        rejected = next(each for each in run.waits if each.node_id == "a")
        client.approvals.Decide(
            DecideRequest(approval_id=rejected.approval_id, decision="DECISION_REJECT")
        )
    else:
        client.cancel(run) if how == "cancel" else client.signal(run)
    ended = {"cancel": "cancelled", "winner": "succeeded", "failure": "failed"}
    assert (state(client.wait(run)), state(client.get(child))) == (ended[how], "cancelled")
    assert (pending(client, run), pending(client, child)) == ([], [])
    assert len(outcomes(client, run)) == 2


def test_a_vote_and_a_withdrawal_meet_in_either_order(client):
    client.save(forked({"need": 1}, q=ask(), go=listen()))

    def race(number):
        run = client.run("flow")
        [wait] = [each for each in run.waits if each.approval_id]
        first, second = (lambda: client.signal(run), lambda: approve(client, wait))[
            :: (-1) ** number
        ]
        first()
        if number % 3 == 0:
            client.wait(run)
        try:
            second()
        except grpc.RpcError as error:
            assert error.code() == grpc.StatusCode.FAILED_PRECONDITION  # noqa: PT017
        winner, [approval] = output(client.wait(run)), client.list_approvals(run_id=run.id)
        return number % 2, winner, bool(approval.decisions), bool(pending(client, run))

    with ThreadPoolExecutor(4) as pool:
        results = set(pool.map(race, range(24)))
    # A vote that comes second is recorded or refused. Either way the first wins.
    assert results - {(0, "go", True, False)} == {(0, "go", False, False), (1, "q", True, False)}


def test_a_branch_is_stopped_together_with_its_child_or_not_at_all(rig):
    client = rig.up(retry_base_seconds=0.2)
    client.save(chain("child", wait=listen()))
    run = client.run(forked({"need": 1}, child=call("child"), go=listen()))
    child = Run(id=next(each.child_run_id for each in run.waits if each.child_run_id))
    rig.sql("ALTER TABLE ripresa.runs ADD CONSTRAINT no CHECK (outcome <> 'cancelled')")
    client.signal(run)
    client.when(run, lambda now: now.waiting.attempts)
    assert (len(client.get(run).waits), state(client.get(child))) == (2, "waiting")
    rig.sql("ALTER TABLE ripresa.runs DROP CONSTRAINT no")
    assert (output(client.wait(run)), state(client.get(child))) == ("go", "cancelled")


def test_on_a_failure_effects_settle_and_a_retry_repeats_nothing_that_succeeded(client, mock, gate):
    slow, broken, inner = (
        mock.endpoint(Answer(gate=gate)),
        mock.endpoint(lambda _: (inner.called(), Answer(400))[1], Answer()),
        mock.endpoint(),
    )
    client.save(chain("child", first=post(inner.url), wait=listen()))
    branches = {
        "slow": post(slow.url),
        "broken": post(broken.url),
        "q": ask(),
        "child": call("child"),
    }
    run = client.run(
        forked(done=end("{{ steps.fork.finished | length }}"), **branches), detach=True
    )
    until(lambda: client.list_approvals(run_id=run.id) and not pending(client, run))
    assert state(client.get(run)) == "running"
    gate.set()
    run = client.wait(run)
    assert (reason(run), run.failure.node_id) == ("http_status", "broken")

    client.retry(run)
    until(lambda: pending(client, run))
    for wait in client.get(run).waits:
        approve(client, wait) if wait.approval_id else client.signal(Run(id=wait.child_run_id))
    assert output(client.wait(run)) == 4
    assert (len(slow.calls), len(broken.calls), len({call.key for call in inner.calls})) == (
        1,
        2,
        1,
    )


@pytest.mark.parametrize("winner", [delay("50ms"), log("at once")], ids=["later", "at once"])
def test_the_key_of_a_losers_child_is_free_for_the_node_after_the_race(client, winner):
    client.save(chain("child", start=trigger(key="k"), wait=listen(), done=end(1)))
    run = client.run(forked({"need": 1}, done=call("child"), loser=call("child"), winner=winner))
    until(lambda: client.get(run).waiting.node_id == "done" or client.get(run).failure.reason)
    assert not client.get(run).failure.message
    child = until(lambda: client.get(run).waiting.child_run_id)
    client.signal(Run(id=child))
    assert state(client.wait(run)) == "succeeded"


def test_children_of_passes_run_side_by_side_and_a_key_is_held_by_one(client):
    client.save(chain("child", start=trigger(key="{{ input.key }}"), wait=listen(), done=end(1)))
    flow = fanned(call("child", input={"key": "{{ item }}"}), 3, tolerate=1, collect="steps.work")
    run = client.run(flow, ["a", "a", "b"])
    assert len(run.waits) == 2
    for wait in run.waits:
        client.signal(Run(id=wait.child_run_id))
    assert output(client.wait(run)) == [1, 1]
    assert sum("has the key" in step.message for step in client.steps(run.id)) == 1


@pytest.mark.parametrize("how", ["kill", "drain"])
def test_an_engines_end_repeats_at_most_the_effects_in_flight(rig, mock, gate, how):
    client = rig.up(claim_seconds=1)
    server = mock.endpoint(*[Answer()] * 10, Answer(gate=gate))
    flow = fanned(post(server.url, body=["{{ item }}", "{{ now }}"]), 4)
    run = client.run(flow, list(range(30)), detach=True)
    server.called(14)
    if how == "kill":
        rig.engines[0].restart()
        gate.set()
    else:
        threading.Timer(0.3, gate.set).start()
        rig.engines[0].restart(15)
    assert state(client.wait(run)) == "succeeded"
    assert len({(call.key, call.body) for call in server.calls}) == 30
    assert len(server.calls) == (34 if how == "kill" else 30)


def test_a_watcher_gets_every_step_of_interleaved_passes_as_it_ends(client, mock):
    run = client.run(fanned(post(mock.endpoint().url), 20), list(range(300)), detach=True)
    seen = {}
    for change in client.runs.WatchRun(WatchRunRequest(run_id=run.id)):
        seen |= {step.position: step for step in change.steps}
    assert [seen[position] for position in range(len(seen))] == client.steps(run.id)
    newest = client.runs.ListSteps(ListStepsRequest(run_id=run.id, start_position=-2))
    assert (newest.total_size, [step.position for step in newest.steps]) == (303, [301, 302])


def test_large_values_are_written_once_and_go_with_their_run(rig, mock):
    client = rig.up()
    flow = fanned(post(mock.endpoint().url), 1, collect="item")
    flow.MergeFrom(graph("each.done>pause", start=None, pause=listen()))
    flow.wires[2].source, flow.wires[2].port = "pause", ""
    items = [f"{number:01000}é" for number in range(200)]
    run = client.run(flow, items)
    largest = "SELECT length(continuation), (SELECT sum(length(data)) FROM ripresa.parts) AS parts"
    [(continuation, parts)] = rig.sql(f"{largest} FROM ripresa.waits")
    assert (continuation < 1_000, 200_000 < parts < 210_000) == (True, True)
    shown = client.get(run, include_continuation=True).continuation
    assert json.loads(shown.outputs[0].value_json)["results"] == items
    client.signal(run)
    assert (output(client.wait(run)), rig.count("parts")) == (items, 0)
    client.delete(client.run(flow, items))
    assert rig.count("parts") == 0


@pytest.mark.parametrize("wait", [delay(0.002), listen()], ids=["delay", "signal"])
def test_a_large_run_is_not_read_again_for_every_short_wait(rig, wait):
    client = rig.up(inline_delay_seconds=0.001)
    run = client.run(fanned(wait, 1, collect="index"), ["x" * 30_000] * 30)
    for _ in range(30) if "signal" in wait else ():
        client.signal(run)
        time.sleep(0.005)
    assert output(client.wait(run)) == list(range(30))
    # Each park and each claim takes an epoch.
    assert rig.sql("SELECT last_value FROM ripresa.epochs")[0][0] < 20


def test_a_list_gives_every_wait_and_its_page_ends_early_if_they_are_many(client):
    name = "go" * 30
    each = {"foreach": {"items": str([0] * 100), "concurrency": 100}}
    client.save(graph(f"start>each each.body>{name}", each=each, **{name: listen()}))
    runs = [client.run("flow") for _ in range(20)]
    first = client.runs.ListRuns(ListRunsRequest())
    assert 1 < len(first.runs) < len(runs)
    assert {run.id: run.waits for run in client.list_runs()} == {
        run.id: client.get(run).waits for run in runs
    }
