"""Undos in a real engine: on a failure, a cancel and a lost race, through crashes and children."""

import json
import threading

import pytest

from ripresa.v1.run_pb2 import Run
from ripresa.v1.run_service_pb2 import CancelRunRequest, DeleteRunRequest, UndoRunRequest
from tests.support.calling_in import ByHand, agent_token
from tests.support.client import child_of, reason, refused, state
from tests.support.flows import act, ask, call, chain, end, graph, listen, output, parallel, post
from tests.support.mock import HANG_UP, Answer
from tests.support.waiting import until

GIVE_UP = {"end": {"fail": "no"}}


class Shop:
    """One server, which logs what is done and undone, and answers each name as it is told."""

    def __init__(self, mock):
        self.answers, self.log = {}, []
        self.server = mock.endpoint(self._answer)

    def _answer(self, call):
        self.log.append(name := json.loads(call.body)[0])
        given = self.answers.get(name, [])
        return given.pop(0) if given else Answer(body={"id": name.upper()})

    def do(self, name, undo=None, **fields):
        undo = post(self.server.url, body=[undo or f"un{name}"], retry={"attempts": 1})
        return post(self.server.url, body=[name], **fields) | {"undo": undo}

    def hold(self, name):
        self.answers[name] = [Answer(body={"id": name.upper()}, gate=(gate := threading.Event()))]
        return gate

    def has_had(self, name, times=1):
        until(lambda: self.log.count(name) >= times)


@pytest.fixture
def shop(mock):
    yield (opened := Shop(mock))
    for answers in opened.answers.values():
        answers.clear()


def undo(client, run):
    return client.runs.UndoRun(UndoRunRequest(run_id=run.id)).run


def holding(flow):
    flow.on_failure = "ON_FAILURE_HOLD"
    return flow


def test_a_failure_undoes_newest_first_and_only_then_reads_as_failed(client, shop):
    gate = shop.hold("unb")
    flow = chain(a=shop.do("a", "un{{ steps.a.body.id }}"), b=shop.do("b"), no=GIVE_UP)
    run = client.run(flow, detach=True)
    shop.has_had("unb")
    now = client.get(run)
    assert (state(now), now.undoing, now.undos_left) == ("running", True, 2)
    gate.set()
    run = client.wait(run)
    assert (reason(run), run.undos_left, shop.log) == (
        "ended_with_failure",
        0,
        ["a", "b", "unb", "unA"],
    )
    assert len({call.key for call in shop.server.calls}) == 4
    steps = client.steps(run.id)
    assert [(step.node_id, step.undo) for step in steps[-2:]] == [("b", True), ("a", True)]
    assert steps[-1].message.startswith("Undone: POST")
    with refused("FAILED_PRECONDITION", "retry_refused"):
        client.retry(run)
    assert undo(client, run).end_time == run.end_time


def test_a_cancel_withdraws_and_undoes_and_a_second_one_changes_nothing(client, shop):
    gate = shop.hold("una")
    run = client.run(chain(a=shop.do("a"), q=ask()))
    with refused("FAILED_PRECONDITION", "undo_owed"):
        client.delete(run)
    assert client.cancel(run).undoing
    shop.has_had("una")
    assert (client.cancel(run).undoing, bool(client.approval(run).HasField("settle_time"))) == (
        True,
        True,
    )
    gate.set()
    assert (state(client.wait(run)), shop.log) == ("cancelled", ["a", "una"])


@pytest.mark.parametrize("is_last", [False, True])
def test_a_cancel_lets_the_effect_in_flight_settle_and_sends_no_other(client, shop, is_last):
    gate = shop.hold("a")
    rest = {} if is_last else {"b": shop.do("b")}
    run = client.run(chain(a=shop.do("a", "un{{ steps.a.body.id }}"), **rest), detach=True)
    shop.has_had("a")
    client.cancel(run)
    gate.set()
    assert (state(client.wait(run)), shop.log) == ("cancelled", ["a", "unA"])


def test_undos_can_be_skipped(client, shop):
    first, second = (client.run(chain(a=shop.do("a"), go=listen())) for _ in range(2))
    run = client.runs.CancelRun(CancelRunRequest(run_id=first.id, skip_undo=True)).run
    client.runs.DeleteRun(DeleteRunRequest(run_id=second.id, skip_undo=True))
    assert (state(run), run.undos_left, shop.log) == ("cancelled", 1, ["a", "a"])


@pytest.mark.parametrize("then", ["retry", "undo"])
def test_a_held_run_can_go_on_or_be_undone(client, shop, then):
    shop.answers["b"] = [Answer(400)]
    run = client.run(holding(chain(a=shop.do("a"), b=shop.do("b"))))
    assert (reason(run), run.undos_left) == ("http_status", 1)
    with refused("FAILED_PRECONDITION", "undo_owed"):
        client.delete(run)
    client.retry(run) if then == "retry" else undo(client, run)
    ending = ("succeeded", ["a", "b", "b"]) if then == "retry" else ("failed", ["a", "b", "una"])
    assert (state(client.wait(run)), shop.log) == ending


def test_an_unknown_outcome_is_undone_unless_the_undo_needs_the_answer(client, shop):
    shop.answers |= {"b": [HANG_UP], "c": [HANG_UP]}
    run = client.wait(client.run(chain(a=shop.do("a"), b=shop.do("b"))))
    assert (run.undos_left, shop.log) == (0, ["a", "b", "unb", "una"])
    shop.log.clear()
    run = client.run(chain(a=shop.do("a"), c=shop.do("c", "un{{ steps.c.body.id }}"), no=GIVE_UP))
    assert (run.undos_left, "Nothing is undone yet" in run.failure.message) == (2, True)
    client.retry(run)
    assert (reason(client.wait(run)), shop.log) == (
        "ended_with_failure",
        ["a", "c", "c", "unC", "una"],
    )


@pytest.mark.parametrize("skip", ["", "{}"])
def test_an_undo_that_fails_stops_the_rest_until_a_retry(client, shop, skip):
    shop.answers["unb"] = [Answer(500)]
    run = client.wait(client.run(chain(a=shop.do("a"), b=shop.do("b"), no=GIVE_UP)))
    assert (reason(run), run.failure.node_id, run.undos_left) == ("undo_failed", "b", 2)
    assert "had failed at" in run.failure.message
    client.retry(run, skip_with_output_json=skip)
    assert reason(client.wait(run)) == "ended_with_failure"
    assert shop.log == ["a", "b", "unb", *([] if skip else ["unb"]), "una"]
    assert len({call.key for call in shop.server.calls}) == 4


def test_a_child_undoes_itself_or_hands_its_undos_to_its_parent(client, shop):
    client.save(chain("good", b=shop.do("b"), c=shop.do("c")))
    client.save(chain("bad", d=shop.do("d"), no=GIVE_UP))
    client.save(chain("tidy", e=shop.do("tidy")))
    covered = call("good") | {"undo": call("tidy")}
    flow = chain(a=shop.do("a"), good=call("good"), covered=covered, bad=call("bad"))
    assert reason(client.wait(client.run(flow))) == "subflow_failed"
    assert shop.log == [*"abcbcd", "und", "tidy", "unc", "unb", "una"]


@pytest.mark.parametrize("child_is", ["parked", "driven"])
def test_a_cancel_reaches_the_undos_of_descendants_first(client, shop, child_is):
    gate = shop.hold("c")
    if child_is == "parked":
        gate.set()
    client.save(chain("inner", c=shop.do("c"), go=listen()))
    client.save(chain("middle", inner=call("inner")))
    flow = graph(
        "start>a a>middle middle.error>oops",
        a=shop.do("a"),
        middle=call("middle"),
        oops=shop.do("oops"),
    )
    run = client.run(flow, detach=child_is == "driven")
    shop.has_had("c")
    client.cancel(run)
    gate.set()
    assert (state(client.wait(run)), shop.log) == ("cancelled", ["a", "c", "unc", "una"])
    assert "oops" not in client.visits(run)


def test_a_parent_holds_while_its_child_does(client, shop):
    client.save(holding(chain("child", b=shop.do("b"), go=listen(), no=GIVE_UP)))
    run = client.run(chain(a=shop.do("a"), child=call("child")))
    client.signal(child := child_of(run))
    run = client.wait(run)
    assert (child.id in run.failure.message, shop.log) == (True, ["a", "b"])
    undo(client, run)
    assert (client.wait(run).undos_left, shop.log) == (0, ["a", "b", "unb", "una"])


def beside_a_failure(shop):
    """A branch waits for the child `middle`, until a signal fails the other. A retry mends it."""
    shop.answers["check"] = [Answer(400)]
    wires = "start>a a>fork fork.branch>middle middle.error>oops fork.branch>go go>check"
    nodes = {"a": shop.do("a"), "fork": parallel(), "middle": call("middle")}
    return graph(wires, **nodes, oops=shop.do("oops"), go=listen(), check=shop.do("check"))


@pytest.mark.parametrize("then", ["retry", "undo"])
@pytest.mark.parametrize("inner_is", ["parked", "driven", "at its end", "without undos"])
def test_the_children_of_a_stopped_branch_hold_with_their_parent(client, shop, inner_is, then):
    gate, rest = shop.hold("c"), {} if inner_is == "at its end" else {"q": ask()}
    c = post(shop.server.url, body=["c"]) if inner_is == "without undos" else shop.do("c")
    client.save(chain("inner", c=c, **rest))
    wires = "start>b b>inner inner>d inner.error>oops"
    nodes = {name: shop.do(name) for name in ("b", "d", "oops")}
    client.save(graph(wires, "middle", **nodes, inner=call("inner")))
    run = client.run(holding(beside_a_failure(shop)))
    shop.has_had("c")
    [middle], [inner] = (client.list_runs(flow=name) for name in ("middle", "inner"))
    if inner_is in ("parked", "without undos"):
        gate.set()
        client.when(middle, lambda now: state(now) == "waiting")
    client.signal(run)
    client.when(middle, lambda now: now.undoing or state(now) == "failed")
    gate.set()
    assert (reason(client.wait(run)), reason(client.get(middle))) == (
        "http_status",
        "parent_failed",
    )
    assert shop.log == ["a", "b", "c", "check"]

    if then == "undo":
        undo(client, run)
        undone = ["unc", "unb", "una"][inner_is == "without undos" :]
        assert (client.wait(run).undos_left, shop.log[4:]) == (0, undone)
        assert [each.undos_left for each in client.list_runs()] == [0] * 3
    else:
        client.retry(run)
        if rest:
            client.decide(client.when(inner, lambda now: now.waiting.approval_id))
        assert (state(client.wait(run)), sorted(shop.log[4:])) == ("succeeded", ["check", "d"])


def is_asleep(run):
    return state(run) == "waiting" and run.waiting.wake_time.seconds > run.start_time.seconds + 600


@pytest.mark.parametrize("has_one_stopped", [False, True])
def test_a_cancel_that_comes_while_children_are_being_stopped(client, shop, has_one_stopped):
    gate, flow = shop.hold("b"), holding(beside_a_failure(shop))
    client.save(chain("middle", b=shop.do("b"), go=listen()))
    if has_one_stopped:
        client.save(chain("quick", c=shop.do("c"), go=listen()))
        flow.wires.add(source="fork", port="branch", target="quick")
        flow.nodes.add(id="quick").subflow.flow = "quick"
    run = client.run(flow)
    until(lambda: len(shop.log) == 2 + has_one_stopped)
    client.signal(run)
    client.when(run, lambda now: is_asleep(now) and len(now.waits) == 1)
    client.cancel(run)
    client.when(run, is_asleep)
    gate.set()
    if has_one_stopped:  # It has ended, so only an operator can have it undo.
        assert reason(client.wait(run)) == "undo_failed"
        client.retry(run)
    assert state(client.wait(run)) == "cancelled"
    undone = [each for each in shop.log if each.startswith("un")]
    assert undone == ["unb", *["unc"] * has_one_stopped, "una"]


def test_a_stopped_child_undoes_itself_if_the_failure_is_caught(client, shop):
    client.save(chain("middle", b=shop.do("b"), go=listen()))
    flow = holding(beside_a_failure(shop))
    flow.wires.add(source="fork", port="error", target="caught")
    flow.nodes.add(id="caught").end.SetInParent()
    run = client.run(flow)
    shop.has_had("b")
    client.signal(run)
    assert (state(client.wait(run)), shop.log) == ("succeeded", ["a", "b", "check", "unb"])


@pytest.mark.parametrize("repair", ["parent", "child, then parent", "skip"])
def test_a_retry_goes_on_from_an_undo_that_failed_in_a_child(client, shop, repair):
    shop.answers["unb"] = [Answer(503)]
    client.save(chain("child", b=shop.do("b"), go=listen()))
    client.cancel(run := client.run(chain(a=shop.do("a"), child=call("child"))))
    assert (reason(client.wait(run)), shop.log) == ("undo_failed", ["a", "b", "unb"])
    if repair == "child, then parent":
        client.wait(client.retry(child_of(run)))
    client.retry(run, **{"skip_with_output_json": "{}"} if repair == "skip" else {})
    rest = ["una"] if repair == "skip" else ["unb", "una"]
    assert (state(client.wait(run)), shop.log[3:]) == ("cancelled", rest)
    assert all(step.message for step in client.steps(run.id))


def test_a_parent_runs_the_undos_of_a_child_that_held_and_has_since_succeeded(client, shop):
    shop.answers["c"] = [Answer(400)]
    client.save(holding(chain("child", b=shop.do("b"), c=shop.do("c"))))
    wires = "start>a a>child child.error>go"
    run = client.run(graph(wires, a=shop.do("a"), child=call("child"), go=listen()))
    [child] = client.list_runs(flow="child")
    assert state(client.wait(client.retry(child))) == "succeeded"
    assert reason(client.wait(client.cancel(run))) == "undo_failed"
    client.retry(run)
    assert (state(client.wait(run)), shop.log[4:]) == ("cancelled", ["unc", "unb", "una"])
    assert all(step.message for step in client.steps(run.id))


def test_a_loser_settles_and_undoes_while_the_winner_goes_on(rig, shop):
    client = rig.up(claim_seconds=1)
    gate, again = shop.hold("b"), threading.Event()
    shop.answers["b"].append(Answer(body={"id": "B"}, gate=again))
    flow = graph(
        "start>before before>race race.branch>a a>b race.branch>go race.done>after after>c c>done",
        before={"set": {"values": {"name": "b"}}},
        race=parallel(need=1),
        a=shop.do("a"),
        b=shop.do("{{ vars.name }}", "un{{ steps.b.body.id }}"),
        go=listen(),
        after={"set": {"values": {"name": "changed"}}},
        c=shop.do("c"),
        done=end(1),
    )
    run = client.run(flow, detach=True)
    shop.has_had("b")
    client.signal(run)
    until(lambda: "done" in client.visits(run))
    rig.engines[0].restart()
    shop.has_had("b", 2)
    assert state(client.get(run)) == "running"
    again.set(), gate.set()
    assert (output(client.wait(run)), shop.log) == (1, ["a", "b", "c", "b", "unB", "una"])
    assert shop.server.calls[1].key == shop.server.calls[3].key


def test_a_losing_child_has_undone_itself_before_the_run_ends(client, shop):
    client.save(chain("child", a=shop.do("a"), wait=listen()))
    wires = "start>race race.branch>child race.branch>go"
    run = client.run(graph(wires, race=parallel(need=1), child=call("child"), go=listen()))
    child = Run(id=next(each.child_run_id for each in run.waits if each.child_run_id))
    client.when(child, lambda now: now.waiting.node_id == "wait")
    client.signal(run)
    assert (state(client.wait(run)), shop.log) == ("succeeded", ["a", "una"])


def test_a_kept_request_is_not_shown_and_retention_spares_a_run_that_holds(rig, shop):
    client = rig.up(retention="1s")
    held = client.run(holding(chain(a=shop.do("a", "hunter2"), no=GIVE_UP)))
    plain = client.run(chain(no=GIVE_UP))
    until(lambda: plain.id not in {run.id for run in client.list_runs()})
    assert "hunter2" not in str(client.get(held, include_continuation=True))


def test_a_skip_is_refused_if_the_undo_cannot_be_rendered_from_its_output(client, shop):
    shop.answers["a"] = [Answer(400)]
    run = client.run(holding(chain(a=shop.do("a", "un{{ steps.a.body.id }}"), no=GIVE_UP)))
    with refused("FAILED_PRECONDITION", "retry_refused") as seen:
        client.retry(run, skip_with_output_json='{"body": {}}')
    assert "with that output, `a` would fail: its undo" in seen.message


@pytest.mark.parametrize("status", [200, 400], ids=["undone", "an undo has failed"])
def test_a_child_is_not_retried_once_a_run_above_it_has_begun_to_undo(client, shop, status):
    shop.answers |= {"b": [Answer(400)], "una": [Answer(status)]}
    client.save(chain("inner", b=shop.do("b")))
    client.save(chain("outer", sub=call("inner")))
    client.wait(client.run(chain(a=shop.do("a"), sub=call("outer"))))
    for flow in ("inner", "outer"):
        with refused("FAILED_PRECONDITION", "retry_refused") as seen:
            client.retry(*client.list_runs(flow=flow))
        assert "has begun to undo its work" in seen.message
    assert shop.log == ["a", "b", "una"]


def test_the_child_of_an_undo_can_be_retried_by_itself(client, shop):
    shop.answers["refund"] = [Answer(400)]
    client.save(chain("refund", send=post(shop.server.url, body=["refund"])))
    client.wait(client.run(chain(a=shop.do("a") | {"undo": call("refund")}, no=GIVE_UP)))
    assert state(client.wait(client.retry(*client.list_runs(flow="refund")))) == "succeeded"


def test_a_command_may_be_answered_in_the_turn_in_which_its_branch_is_stopped(rig):
    client = rig.client(rig.engine())  # With no worker, one resume finds both answers.
    agent = ByHand(rig, agent_token(client))
    flow = graph(
        "start>fork fork.branch>a fork.branch>b",
        fork=parallel(),
        a=act("a"),
        b=act("b") | {"undo": act("unb")},
    )
    run = client.run(flow)
    commands = {each.name: each for each in agent.take(limit=2)}
    agent.finish(commands["a"], code="NOT_FOUND")
    agent.finish(commands["b"])
    client.resume(run)
    assert [each.name for each in agent.take(wait=0)] == ["unb"]


@pytest.mark.parametrize("own", [["a"], []], ids=["and its own work", "with none of its own"])
def test_undoing_a_parent_undoes_what_its_failed_child_has_done_since(client, shop, own):
    shop.answers["b"] = [Answer(400)]
    client.save(chain("child", b=shop.do("b")))
    parent = client.run(holding(chain(**{id: shop.do(id) for id in own}, sub=call("child"))))
    client.wait(client.retry(*client.list_runs(flow="child")))
    client.wait(undo(client, parent))
    assert shop.log == [*own, "b", "b", "unb", *(f"un{id}" for id in own)]
