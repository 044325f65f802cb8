"""Races in the wait protocol. Each test forces its interleaving through a proxy or a signal."""

import asyncio
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from gateway_worker.waits import Waits
from ripresa.v1.engine_service_pb2 import AbandonRequest
from ripresa.v1.run_pb2 import Run
from tests.support.client import child_of, open_channel, reason, refused, state
from tests.support.flows import ask, call, chain, delay, end, graph, listen, output, post
from tests.support.mock import Answer
from tests.support.waiting import until

# How the statements look on their way to the database.
COMMIT = b'"number":%d,'
CLAIM = b'"organisation_id":null,"epoch"'
RENEW = b'"epoch":0}'
DECIDE = b'"votes_seen"'


@pytest.fixture
def aside():
    pool = ThreadPoolExecutor(8)
    yield pool.submit
    pool.shutdown(wait=False)


def proxied(rig, **settings):
    rig.settings |= settings
    proxy = rig.proxy()
    return proxy, rig.client(rig.engine(database_url=proxy.url))


@pytest.mark.parametrize("fact", ["decision", "signal", "child's end"])
def test_a_fact_that_lands_between_look_and_park_is_not_lost(rig, aside, fact):
    proxy, client = proxied(rig)
    other = rig.client(rig.engine())
    client.save(chain("child", q=listen()))
    run = client.run(
        chain(q={"decision": ask(), "signal": listen(), "child's end": call("child")}[fact])
    )
    park = proxy.hold(COMMIT % (rig.row(run).commits + 1))
    resumed = aside(client.resume, run)
    park.caught()
    if fact == "decision":
        other.decide(run)
    elif fact == "signal":
        other.signal(run)
    else:
        other.signal(child_of(run))
        assert other.resume(child_of(run)) == ["ended"]
    park.release()
    resumed.result()
    assert rig.row(run).due_in <= 0
    rig.worker()
    assert state(client.wait(run)) == "succeeded"


def test_a_decision_that_commits_while_the_claim_waits_for_the_row_is_seen(rig, aside):
    client = rig.client(rig.engine())
    run = client.run(chain(q=ask()))
    waiters = (
        "SELECT 1 FROM pg_stat_activity"
        " WHERE datname = current_database() AND wait_event_type = 'Lock'"
    )
    rig.sql(
        "CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"
        f" WHILE NOT EXISTS ({waiters}) LOOP PERFORM pg_sleep(0.01), pg_stat_clear_snapshot();"
        " END LOOP; RETURN NULL; END $$;"
        "CREATE TRIGGER linger AFTER UPDATE ON ripresa.approvals"
        " FOR EACH ROW EXECUTE FUNCTION linger()"
    )
    decided = aside(client.decide, run)
    until(lambda: rig.sql(waiters.replace("wait_event_type = 'Lock'", "wait_event = 'PgSleep'")))
    assert client.resume(run) == ["ended"]
    assert decided.result().decisions


def test_an_idle_wake_clears_the_attempts_so_that_the_next_nudge_counts(rig):
    client = rig.up(claim_seconds=2, retry_base_seconds=0.5)
    run = client.run(chain(q=ask()))
    with rig.breaking(run):
        assert client.resume(run) == ["broke"]
        until(lambda: rig.row(run).attempts >= 2)
    until(lambda: rig.row(run).due_in > 86_400)
    assert (rig.row(run).attempts, rig.row(run).last_error) == (0, "")
    client.decide(run)
    assert state(client.wait(run)) == "succeeded"


def test_a_nudge_does_not_hurry_a_row_in_back_off(rig):
    client = rig.up(claim_seconds=2)
    run = client.run(chain(q=ask()))
    with rig.breaking(run):
        client.resume(run)
        until(lambda: rig.row(run).attempts == 2)
    client.decide(run)
    assert rig.row(run).due_in > 60
    assert client.resume(run) == ["ended"]


def test_a_row_due_next_week_is_recovered_soon_if_its_engine_dies_holding_it(rig, aside):
    proxy, client = proxied(rig, claim_seconds=2)
    run = client.run(chain(pause=delay("7d")))
    park = proxy.hold(COMMIT % 2)
    aside(client.resume, run)
    park.caught()
    rig.engines[0].kill()
    assert (rig.row(run).state, rig.row(run).due_in <= 2) == ("claimed", True)
    rig.worker(other := rig.engine())
    assert rig.client(other).when(run, lambda now: now.waiting == run.waiting)


def test_a_renewal_that_lands_after_the_park_does_not_shorten_the_wait(rig, mock):
    proxy, client = proxied(rig, claim_seconds=2)
    server = mock.endpoint(Answer(gate=(gate := threading.Event())))
    renewal = proxy.hold(RENEW)
    run = client.run(chain(call=post(server.url), pause=delay("7d")), detach=True)
    renewal.caught()
    gate.set()
    until(lambda: rig.row(run).state == "waiting")
    renewal.release()
    assert rig.row(run).due_in > 86_400


def test_a_late_back_off_abandon_or_resume_leaves_a_row_that_has_moved_on_alone(rig):
    client = rig.client(rig.engine())
    run = client.run(chain(q=ask()))
    old = rig.row(run).epoch
    client.resume(run)
    moved_on = rig.row(run)

    async def back_off(epoch):
        waits = Waits(rig.url, timedelta(seconds=30), [timedelta(minutes=1)] * 4)
        await waits.back_off(run.id, epoch, "late")
        await waits.close()

    for epoch in range(old, moved_on.epoch):
        asyncio.run(back_off(epoch))
        assert client.resume(run, epochs={run.id: epoch}) == ["taken"]
    client.engine.Abandon(AbandonRequest(run_ids=[run.id]))
    assert rig.row(run)[:-1] == moved_on[:-1]
    for _ in range(2):
        asyncio.run(back_off(moved_on.epoch))
    assert rig.row(run).attempts == 1


def test_a_stranded_commit_that_lands_after_its_resend_and_a_later_one_changes_nothing(rig, mock):
    proxy, client = proxied(rig)
    quick, slow = mock.endpoint(), mock.endpoint(Answer(gate=(gate := threading.Event())))
    stranded = proxy.strand(COMMIT % 2)
    run = client.run(chain(a=post(quick.url), b=post(quick.url), c=post(slow.url)), detach=True)
    slow.called()
    stranded.release()
    assert (rig.row(run).commits, rig.row(run).node_id) == (3, "c")
    gate.set()
    assert (state(client.wait(run)), client.visits(run)) == ("succeeded", ["start", "a", "b", "c"])
    assert (len(quick.calls), len(slow.calls)) == (2, 1)


@pytest.mark.parametrize("number", [1, 2, 3], ids=["first", "middle", "last"])
def test_a_commit_whose_answer_is_lost_is_sent_again_and_counts_once(rig, mock, aside, number):
    proxy, client = proxied(rig)
    server = mock.endpoint()
    original, resend = proxy.strand(COMMIT % number), proxy.hold(COMMIT % number)
    pending = aside(client.start, chain(a=post(server.url), b=post(server.url)))
    resend.caught()
    original.release()
    resend.release()
    response = pending.result()
    assert (response.started, state(response.run)) == (True, "succeeded")
    assert client.visits(response.run) == ["start", "a", "b"]
    assert (len(server.calls), rig.count("runs"), rig.count("waits")) == (2, 1, 0)


def test_an_outage_longer_than_a_claim_voids_no_claim_even_if_the_worker_is_back_first(rig, mock):
    engines_way, client = proxied(rig, claim_seconds=4)
    workers_way = rig.proxy()
    rig.worker(database_url=workers_way.url)
    server = mock.endpoint(Answer(gate=(gate := threading.Event())))
    run = client.run(chain(call=post(server.url, timeout="2m")), detach=True)
    time.sleep(5.5)  # Long enough in touch for the worker to void claims.
    engines_way.go_down(), workers_way.go_down()
    until(lambda: rig.row(run).due_in < -0.5)
    pick = workers_way.hold(b"FOR UPDATE SKIP LOCKED")
    workers_way.come_back()
    pick.caught()
    pick.release()
    engines_way.come_back()
    until(lambda: rig.row(run).due_in > 0)
    assert (rig.row(run).epoch, rig.row(run).attempts) == (0, 0)
    gate.set()
    assert (state(client.wait(run)), len(server.calls)) == ("succeeded", 1)


def test_a_pick_that_was_stuck_through_an_outage_voids_no_claim(rig, mock):
    engines_way, client = proxied(rig, claim_seconds=2)
    workers_way = rig.proxy()
    rig.worker(database_url=workers_way.url)
    server = mock.endpoint(Answer(gate=(gate := threading.Event())))
    run = client.run(chain(call=post(server.url)), detach=True)
    time.sleep(3.5)  # As above.
    renewal, pick = engines_way.hold(RENEW), workers_way.hold(b"FOR UPDATE SKIP LOCKED")
    pick.caught()
    until(lambda: rig.row(run).due_in < 0)
    pick.release()
    renewal.release()
    gate.set()
    assert (state(client.wait(run)), len(server.calls)) == ("succeeded", 1)


def test_an_engine_without_its_database_says_so_and_keeps_the_answer_it_holds(rig, mock):
    proxy, client = proxied(rig)
    server = mock.endpoint(Answer(body=7, gate=(gate := threading.Event())))
    run = client.run(chain(call=post(server.url), done=end("{{ steps.call.body }}")), detach=True)
    server.called()
    proxy.go_down()
    gate.set()
    with refused("UNAVAILABLE", "store_unavailable"):
        client.run(chain())
    with open_channel(rig.engines[0].address) as channel:
        check = health_pb2_grpc.HealthStub(channel).Check
        statuses = health_pb2.HealthCheckResponse
        until(lambda: check(health_pb2.HealthCheckRequest()).status == statuses.NOT_SERVING)
        proxy.come_back()
        until(lambda: check(health_pb2.HealthCheckRequest()).status == statuses.SERVING)
    assert (output(client.wait(run)), len(server.calls), rig.count("runs")) == (7, 1, 1)


def test_an_engine_that_is_far_behind_costs_no_attempt(rig, mock):
    proxy, client = proxied(rig, claim_seconds=2, inline_delay_seconds=0.1)
    server, claim = mock.endpoint(), proxy.hold(CLAIM)
    run = client.run(chain(pause=delay(0.2), call=post(server.url)))
    rig.worker()
    claim.caught()
    picks = set()
    until(lambda: picks.add(rig.row(run).wake_at) or len(picks) == 4)
    assert rig.row(run).attempts == 0
    claim.release()
    assert (state(client.wait(run)), len(server.calls)) == ("succeeded", 1)


def test_an_engine_paused_in_a_commit_holds_nothing_up_and_does_nothing_more(rig, mock):
    proxy, client = proxied(rig, claim_seconds=2)
    rig.worker(other := rig.engine())
    first, second, third = mock.endpoint(), mock.endpoint(), mock.endpoint()
    commit = proxy.hold(COMMIT % 2)
    run = client.run(chain(a=post(first.url), b=post(second.url), c=post(third.url)), detach=True)
    commit.caught()
    rig.engines[0].signal(signal.SIGSTOP)
    commit.release()
    assert state(rig.client(other).wait(run)) == "succeeded"
    rig.engines[0].signal(signal.SIGCONT)
    rig.engines[0].stop()
    # It had committed to the second effect, so that one may repeat.
    assert (len(first.calls), len({each.key for each in second.calls}), len(third.calls)) == (
        1,
        1,
        1,
    )
    assert rig.client(other).visits(run) == ["start", "a", "b", "c"]


def test_a_commit_under_a_claim_that_was_taken_over_is_refused(rig, mock):
    proxy, client = proxied(rig, claim_seconds=2)
    first = mock.endpoint(
        Answer(body="stale"), Answer(body="fresh", gate=(gate := threading.Event()))
    )
    second = mock.endpoint()
    commit, _ = proxy.hold(COMMIT % 2), proxy.hold(RENEW)
    run = client.run(
        chain(a=post(first.url), b=post(second.url, body="{{ steps.a.body }}")), detach=True
    )
    rig.worker(rig.engine())
    first.called(2)
    commit.release()
    gate.set()
    assert state(client.wait(run)) == "succeeded"
    assert [each.body for each in second.calls] == [b"fresh"]


def test_a_deadline_that_passes_while_a_decision_is_on_its_way_wins(rig, aside):
    proxy, client = proxied(rig)
    rig.worker(rig.engine())
    run = client.run(graph("start>q q.rejected>no", q=ask(deadline="1s"), no=end("no")))
    decision = proxy.hold(DECIDE)
    pending = aside(client.decide, run)
    decision.caught()
    assert output(client.wait(run)) == "no"
    decision.release()
    with refused("FAILED_PRECONDITION", "approval_settled"):
        pending.result()


def test_a_decision_accepted_just_before_the_deadline_stands_after_it(rig):
    client = rig.client(rig.engine())
    run = client.run(chain(q=ask(deadline="1s"), yes=end("{{ steps.q.timed_out }}")))
    approval = client.decide(run)
    until(lambda: time.time() > approval.deadline_time.ToNanoseconds() / 1e9)
    rig.worker()
    assert output(client.wait(run)) is False


def test_a_row_that_someone_keeps_locked_stops_no_other_run(rig, mock):
    client = rig.up(claim_seconds=2)
    server = mock.endpoint(Answer(gate=(gate := threading.Event())))
    stuck, *others = (client.run(chain(call=post(server.url)), detach=True) for _ in range(9))
    with rig.connect() as operator:
        operator.execute("SELECT FROM ripresa.waits WHERE run_id = %s FOR UPDATE", [stuck.id])
        gate.set()
        assert {state(client.wait(run)) for run in others} == {"succeeded"}
    assert state(client.wait(stuck)) == "succeeded"


def test_two_engines_given_the_same_requests_decisions_and_cancels_never_deadlock(rig, mock):
    clients = [rig.client(rig.engine()) for _ in range(2)]
    rig.worker(rig.engines[0]), rig.worker(rig.engines[1])
    server = mock.endpoint()
    clients[0].save(chain("child", a=post(server.url), q=ask()))
    clients[0].save(chain(sub=call("child"), b=post(server.url)))

    def play(seed):
        client, requests = clients[seed % 2], list(range(60))
        random.Random(seed).shuffle(requests)
        runs = [client.run("flow", request_id=str(request)) for request in requests]
        for request, run in zip(requests, runs, strict=True):
            [approval] = client.list_approvals(run_id=client.steps(run.id)[1].child_run_id)
            if request % 3:
                client.decide(Run(waiting={"approval_id": approval.id}))
            else:
                client.cancel(run)
        client.resume(*runs)
        return {(run.id, state(client.wait(run))) for run in runs}

    with ThreadPoolExecutor(16) as pool:
        ended = set().union(*pool.map(play, range(16)))
    assert sorted(each for _, each in ended) == ["cancelled"] * 20 + ["succeeded"] * 40
    assert (len(server.calls), rig.count("waits")) == (100, 0)
    for service in rig.engines + rig.workers:
        service.stop()  # A backend reports its counts when it exits.
    counts = "SELECT deadlocks FROM pg_stat_database WHERE datname = current_database()"
    assert rig.sql(counts) == [(0,)]


def test_a_parents_park_and_its_childs_end_in_one_statement_lose_no_nudge(rig, aside):
    proxy, client = proxied(rig)
    client.save(chain("child", go=listen()))
    run = client.run(chain(sub=call("child")))
    child = child_of(run)
    client.signal(child)
    # While the writer is held up, both commits queue behind it and so go together.
    blocker = proxy.hold(COMMIT % 1)
    aside(client.run, chain())
    blocker.caught()
    resumed = []
    for each in (run, child):
        resumed.append(aside(client.resume, each))
        until(lambda each=each: rig.row(each).state == "claimed")
        client.get(each), client.get(each)  # By these answers, its look is behind it.
    blocker.release()
    assert [each.result() for each in resumed] == [["parked"], ["ended"]]
    together = "SELECT w.xmin = r.xmin FROM ripresa.waits w, ripresa.runs r WHERE r.id = %s"
    assert (rig.sql(together, child.id), rig.row(run).due_in <= 0) == ([(True,)], True)


def test_a_child_deleted_between_its_parents_look_and_park_is_noticed(rig, aside):
    proxy, client = proxied(rig)
    client.save(chain("child", go=listen()))
    run = client.run(chain(sub=call("child")))
    park = proxy.hold(COMMIT % (rig.row(run).commits + 1))
    aside(client.resume, run)
    park.caught()
    client.delete(child_of(run))
    park.release()
    rig.worker()
    assert reason(client.wait(run)) == "subflow_child_missing"


@pytest.mark.parametrize("first", ["cancel", "grandchild"])
def test_a_cancel_that_meets_a_grandchild_being_created_leaves_none_running(rig, aside, first):
    proxy, client = proxied(rig)
    operators_way = rig.proxy()
    operator = rig.client(rig.engine(database_url=operators_way.url))
    client.save(chain("leaf", q=ask()))
    client.save(chain("child", go=listen(), sub=call("leaf")))
    run = client.run(chain(sub=call("child")))
    client.signal(child := child_of(run))
    creation = proxy.hold(b'"flow":"leaf"')
    resumed = aside(client.resume, child)
    creation.caught()
    reaching_the_child = operators_way.hold(child.id.encode())
    cancelled = aside(operator.cancel, run)
    reaching_the_child.caught()
    if first == "grandchild":
        creation.release()
    reaching_the_child.release()
    cancelled.result()
    if first == "cancel":
        creation.release()
    resumed.result()
    assert [state(each) for each in client.list_runs()] == ["cancelled"] * (
        2 + (first == "grandchild")
    )
    assert (rig.count("waits"), rig.count("ballots")) == (0, 0)


def test_a_stranded_commit_that_lands_after_retry_run_changes_nothing(rig, mock):
    proxy, client = proxied(rig)
    rig.worker()
    server = mock.endpoint(Answer(500), Answer(gate=(gate := threading.Event())))
    stranded = proxy.strand(COMMIT % 2)
    run = client.run(chain(call=post(server.url)))
    client.retry(run)
    server.called(2)
    stranded.release()
    gate.set()
    assert state(client.wait(run)) == "succeeded"


def test_a_childs_first_commit_whose_answer_is_lost_makes_one_child(rig, mock, aside):
    proxy, client = proxied(rig)
    server = mock.endpoint()
    client.save(chain("child", call=post(server.url)))
    original, resend = proxy.strand(b'"leader_id"'), proxy.hold(b'"leader_id"')
    pending = aside(client.run, chain(sub=call("child")))
    resend.caught()
    original.release()
    resend.release()
    assert (state(pending.result()), len(server.calls), rig.count("runs")) == ("succeeded", 1, 2)


def test_an_engine_paused_inside_a_transaction_loses_its_locks_within_a_claim(rig, aside):
    proxy, client = proxied(rig, claim_seconds=2)
    rig.worker(other := rig.engine())
    run = client.run(chain(go=listen(deadline="1s")))
    halfway = proxy.hold(b"COMMIT")
    aside(client.cancel, run)
    halfway.caught()
    rig.engines[0].signal(signal.SIGSTOP)
    assert reason(rig.client(other).wait(run)) == "signal_timeout"
