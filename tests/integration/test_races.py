"""Races between a wait and what it waits for. Each test forces its interleaving."""

import asyncio
import threading
import time
from datetime import timedelta

import pytest

from gateway_worker.waits import Waits
from ripresa.v1.engine_service_pb2 import AbandonRequest
from tests.support.client import child_of, refused, state
from tests.support.flows import ask, call, chain, delay, end, graph, listen, output, post
from tests.support.mock import Answer
from tests.support.proxy import COMMIT, DECIDE, RENEW
from tests.support.waiting import until


@pytest.mark.parametrize("fact", ["decision", "signal", "child's end"])
def test_a_fact_that_lands_between_look_and_park_is_not_lost(rig, aside, fact):
    proxy, client = rig.proxied()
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


def test_a_renewal_that_lands_after_the_park_does_not_shorten_the_wait(rig, mock):
    proxy, client = rig.proxied(claim_seconds=2)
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
        waits = Waits(
            rig.url, timedelta(seconds=30), timedelta(seconds=1), [timedelta(minutes=1)] * 4
        )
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


def test_a_deadline_that_passes_while_a_decision_is_on_its_way_wins(rig, aside):
    proxy, client = rig.proxied()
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
