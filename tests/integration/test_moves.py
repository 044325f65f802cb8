"""Putting runs on other versions, in a real engine. tests/unit/test_relocation.py has the rules."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from ripresa.errors import from_rpc
from ripresa.names import word
from ripresa.v1.engine_service_pb2 import ResumeRequest
from ripresa.v1.graph_pb2 import ON_FAILURE_HOLD
from tests.support.client import child_of, reason, refused, state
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
    post,
    trigger,
)
from tests.support.mock import HANG_UP, Answer
from tests.support.waiting import until

ONCE = {"retry": {"attempts": 1}}


def found(response):
    return [(word(it, "severity"), word(it, "reason"), it.node_id) for it in response.findings]


def test_a_parked_run_goes_on_in_the_new_version_and_repeats_nothing(client, mock):
    charges = mock.endpoint(Answer(body={"id": "ch_1"}))
    client.save(chain(charge=post(charges.url), go=listen(), done=end("wrong")))
    run = client.run("flow", version=1, request_id="first")
    # The old version never read `steps.charge`, so only the step has it.
    client.save(
        chain(charge=post(charges.url), go=listen(), done=end("{{ steps.charge.body.id }}"))
    )

    tried = client.move(run, dry_run=True)
    assert (found(tried), tried.moved, client.get(run).version) == ([], False, 1)
    moved = client.move(run)
    assert (moved.moved, moved.run.version, moved.run.waiting.node_id) == (True, 2, "go")
    assert not client.move(run, 2).moved
    assert client.run("flow", version=1, request_id="first").id == run.id
    assert [each.id for each in client.list_runs(version=2)] == [run.id]
    # The released engine refuses any format but 1.
    assert client.get(run, include_continuation=True).continuation.format > 1

    client.signal(run)
    assert (output(client.wait(run)), len(charges.calls)) == ("ch_1", 1)
    [step] = [step for step in client.steps(run.id) if step.kind == "move"]
    assert step.message == "ada moved the run from version 1 to version 2."
    [entry] = [it for it in client.manage("ListAuditEntries").entries if it.action == "MoveRun"]
    assert (entry.subject, json.loads(entry.detail_json)["to"]) == (run.id, 2)


def test_a_refused_move_changes_nothing_and_names_the_node(client):
    client.save(chain(go=listen()))
    run = client.run("flow")
    before = client.get(run, include_continuation=True), client.steps(run.id)
    client.save(chain(check=ask(), go=listen()))
    response = client.move(run)
    assert (found(response), response.moved) == ([("error", "node_skipped", "check")], False)
    assert (client.get(run, include_continuation=True), client.steps(run.id)) == before

    with refused("NOT_FOUND", "flow_not_found"):
        client.move(run, 3)
    with refused("FAILED_PRECONDITION", "move_refused"):
        client.move(client.run(chain("inline", go=listen())))
    with refused("FAILED_PRECONDITION", "run_ended"):
        client.move(client.cancel(run))


def test_a_signal_keeps_its_deadline_and_is_looked_for_under_its_new_name(client):
    client.save(chain(go=listen("piad", deadline="1h"), done=end("{{ steps.go.n }}")))
    waiting, signalled = client.run("flow"), client.run("flow")
    client.signal(signalled, "paid", {"n": 7})
    client.save(chain(go=listen("paid", deadline="0.001s"), done=end("{{ steps.go.n }}")))
    assert client.move(waiting).moved
    assert client.move(signalled).moved
    assert output(client.wait(signalled)) == 7
    client.resume(waiting)
    wake_time = waiting.waiting.wake_time
    client.when(waiting, lambda now: (now.version, now.waiting.wake_time) == (2, wake_time))


def test_retry_moves_first_and_a_changed_request_in_doubt_needs_a_fresh_key(client, mock):
    server = mock.endpoint(HANG_UP, Answer())
    client.save(chain(charge=post(server.url, body={"cents": 1}, **ONCE)))
    run = client.wait(client.run("flow"))
    client.save(chain(charge=post(server.url, body={"cents": 100}, **ONCE)))
    with refused("FAILED_PRECONDITION", "move_refused") as seen:
        client.retry(run, version=2)
    [finding] = from_rpc(seen.error, "").findings
    assert (finding.reason, finding.node_id) == ("request_changed", "charge")
    assert (client.get(run).version, state(client.get(run))) == (1, "failed")

    assert client.retry(run, version=2, fresh_key=True).version == 2
    assert state(client.wait(run)) == "succeeded"
    first, second = server.calls
    assert (first.key != second.key, json.loads(second.body)) == (True, {"cents": 100})


def test_a_request_that_changes_between_two_attempts_gets_a_new_key(client, mock):
    server, later = mock.endpoint(Answer(429), Answer()), {"attempts": 2, "backoff": "1h"}
    client.save(chain(charge=post(server.url, body={"cents": 1}, retry=later)))
    run = client.run("flow")
    client.save(chain(charge=post(server.url, body={"cents": 100}, retry=later)))
    assert client.move(run).run.waiting.wake_time == run.waiting.wake_time
    assert state(client.wait(client.retry(run))) == "succeeded"
    first, second = server.calls
    assert (first.key != second.key, json.loads(second.body)) == (True, {"cents": 100})


def test_a_failed_run_stays_failed_and_keeps_its_key_and_its_undos(client, mock):
    refunds, server = mock.endpoint(), mock.endpoint(HANG_UP, Answer())
    paid = post(mock.endpoint().url)
    old = chain(pay=paid | {"undo": post(refunds.url)}, ship=post(server.url, **ONCE))
    old.on_failure = ON_FAILURE_HOLD
    client.save(old)
    run = client.wait(client.run("flow"))
    client.save(chain(pay=paid, ship=post(server.url, **ONCE), no={"end": {"fail": "no"}}))
    moved = client.move(run).run
    assert (state(moved), moved.version, moved.undos_left, refunds.calls) == ("failed", 2, 1, [])
    assert client.get(run).end_time == moved.end_time
    client.retry(run)
    assert reason(client.wait(run)) == "ended_with_failure"
    assert (len({each.key for each in server.calls}), len(refunds.calls)) == (1, 1)
    with refused("FAILED_PRECONDITION", "move_refused"):
        client.move(run, 1)


def test_a_queued_run_keeps_its_place_and_walks_all_of_the_new_version(client):
    one_at_a_time = trigger(concurrency=[{"limit": 1}])
    client.save(chain(start=one_at_a_time, go=listen()))
    first, second = client.run("flow"), client.run("flow")
    client.save(chain(start=one_at_a_time, check=ask(), go=listen()))
    assert found(moved := client.move(second)) == []
    assert word(moved.run.waiting, "kind") == "queue"
    client.cancel(first)
    client.when(second, lambda now: now.waiting.node_id == "check")


def test_large_values_are_kept_fetched_and_dropped_with_their_rows(client, mock):
    large = post(mock.endpoint(Answer(body={"text": "x" * 100_000})).url)

    def reading(*ids):
        return end([f"{{{{ steps.{id}.body.text | length }}}}" for id in ids])

    client.save(chain(a=large, b=large, c=large, go=listen(), done=reading("a", "b")))
    run = client.run("flow")
    client.save(chain(b=large, c=large, go=listen(), done=reading("b", "c")))
    assert client.move(run).moved
    client.signal(run)
    assert output(client.wait(run)) == [100_000, 100_000]


def test_moves_back_and_forth_under_running_branches_repeat_and_lose_nothing(client, mock):
    server = mock.endpoint()
    nodes = {
        "each": {"foreach": {"items": "[1, 2, 3, 4]", "concurrency": 2}},
        "pause": delay(0.35),
        "send": post(server.url, body="{{ [run.id, item] }}"),
    }
    wires = "start>each each.body>pause pause>send"
    client.save(graph(wires, **nodes))
    client.save(graph(wires + " send>note", **nodes, note=log()))
    runs = [client.run("flow") for _ in range(4)]

    def shuttle(run):
        moves = 0
        with refused("FAILED_PRECONDITION", "run_ended"):
            for turn in range(300):
                moves += client.move(run, 1 + turn % 2).moved
                time.sleep(0.04)
        return moves

    with ThreadPoolExecutor() as pool:
        assert sum(pool.map(shuttle, runs))
    assert {state(client.get(run)) for run in runs} == {"succeeded"}
    sent = sorted(json.loads(each.body) for each in server.calls)
    assert sent == sorted([run.id, item] for run in runs for item in (1, 2, 3, 4))


def test_a_refused_retry_does_not_move_the_run(client):
    client.save(chain(pause=delay("1h")))
    run = client.run("flow")
    client.save(chain(pause=delay("2h")))
    with refused("FAILED_PRECONDITION", "retry_refused"):
        client.retry(run, version=2)
    assert client.get(run).version == 1


def test_four_eyes_shuts_out_every_saver_and_the_mover(shared, organisation, client):
    def member(name, *roles):
        return shared.client(organisation=organisation, member=name, roles=[*roles, "approver"])

    bob, eve, olga = member("bob", "author"), member("eve", "author"), member("olga", "operator")
    zoe, strict = member("zoe"), ask(four_eyes=True)
    client.save(chain("child", third=strict))
    bob.save(chain(first=strict, second=strict))
    run = client.run("flow")
    assert set(client.approval(run).eligible) == {"eve", "olga", "zoe"}
    eve.save(chain(first=ask("Changed?", quorum=2), second=strict, sub=call("child")))
    with refused("PERMISSION_DENIED", "permission_denied"):
        eve.move(run)
    assert found(olga.move(run)) == [
        ("warning", "request_changed", "first"),
        ("warning", "not_eligible", "first"),
    ]

    pending = client.approval(run)
    assert (pending.title, pending.quorum, pending.eligible) == ("Go ahead?", 1, ["zoe"])
    assert olga.list_approvals(decidable=True) == []
    with refused("PERMISSION_DENIED", "not_eligible"):
        eve.decide(run)
    zoe.decide(run)
    run = client.when(run, lambda now: now.waiting.node_id == "second")
    assert client.approval(run).eligible == ["zoe"]
    zoe.decide(run)
    child = child_of(client.when(run, lambda now: now.waiting.child_run_id))
    child = client.when(child, lambda now: now.waiting.approval_id)
    assert set(client.approval(child).eligible) == {"bob", "eve", "zoe"}


def test_a_move_that_would_leave_too_few_deciders_is_refused(shared, organisation, client):
    olga = shared.client(organisation=organisation, member="olga", roles=["operator", "approver"])
    client.save(chain(check=ask(four_eyes=True)))
    run = client.run("flow")
    client.save(chain(check=ask(four_eyes=True), done=end(1)))
    assert found(olga.move(run)) == [("error", "quorum_unreachable", "check")]
    assert client.approval(run).eligible == ["olga"]


def test_a_move_waits_for_a_running_run_to_park(client, mock):
    server = mock.endpoint(Answer(gate=(gate := threading.Event())))
    client.save(chain(send=post(server.url), go=listen()))
    run = client.run("flow", detach=True)
    client.save(chain(send=post(server.url), go=listen(), done=end(1)))
    server.called()
    with refused("FAILED_PRECONDITION", "move_refused"):
        client.move(run)
    threading.Timer(0.05, gate.set).start()
    assert client.move(run).moved


def test_a_claim_that_waited_for_a_move_walks_the_new_version(rig):
    client = rig.client(rig.engine())
    client.save(chain(go=listen(), old=end("old")))
    run = client.run("flow")
    client.signal(run)
    client.save(chain(go=listen(), new=end("new")))

    def blocked(count):
        waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
        until(lambda: rig.sql(waiting + " AND datname = current_database()") == [(count,)])

    # The move has the run's row and stalls at its audit entry. Then the claim queues behind it.
    with ThreadPoolExecutor() as pool, rig.connect() as blocker:
        blocker.execute("LOCK ripresa.audit")
        moving = pool.submit(client.move, run)
        blocked(1)
        resuming = client.engine.Resume(ResumeRequest(run_ids=[run.id]))
        blocked(2)
        blocker.rollback()
        assert moving.result().moved
        list(resuming)
    assert output(client.get(run)) == "new"
