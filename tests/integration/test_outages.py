"""Lost answers, stalled engines and an absent database. Each test forces its interleaving."""

import signal
import threading
import time

import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests.support.client import open_channel, reason, refused, state
from tests.support.flows import chain, delay, end, listen, output, post
from tests.support.mock import Answer
from tests.support.proxy import CLAIM, COMMIT, PICK, RENEW
from tests.support.waiting import until


def test_a_row_due_next_week_is_recovered_soon_if_its_engine_dies_holding_it(rig, aside):
    proxy, client = rig.proxied(claim_seconds=2)
    run = client.run(chain(pause=delay("7d")))
    park = proxy.hold(COMMIT % 2)
    aside(client.resume, run)
    park.caught()
    rig.engines[0].kill()
    assert (rig.row(run).state, rig.row(run).due_in <= 2) == ("claimed", True)
    rig.worker(other := rig.engine())
    assert rig.client(other).when(run, lambda now: now.waiting == run.waiting)


def test_a_stranded_commit_that_lands_after_its_resend_and_a_later_one_changes_nothing(rig, mock):
    proxy, client = rig.proxied()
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
    proxy, client = rig.proxied()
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
    engines_way, client = rig.proxied(claim_seconds=4)
    workers_way = rig.proxy()
    rig.worker(database_url=workers_way.url)
    server = mock.endpoint(Answer(gate=(gate := threading.Event())))
    run = client.run(chain(call=post(server.url, timeout="2m")), detach=True)
    time.sleep(5.5)  # Long enough in touch for the worker to void claims.
    engines_way.go_down(), workers_way.go_down()
    until(lambda: rig.row(run).due_in < -0.5)
    pick = workers_way.hold(PICK)
    workers_way.come_back()
    pick.caught()
    pick.release()
    engines_way.come_back()
    until(lambda: rig.row(run).due_in > 0)
    assert (rig.row(run).epoch, rig.row(run).attempts) == (0, 0)
    gate.set()
    assert (state(client.wait(run)), len(server.calls)) == ("succeeded", 1)


def test_a_pick_that_was_stuck_through_an_outage_voids_no_claim(rig, mock):
    engines_way, client = rig.proxied(claim_seconds=2)
    workers_way = rig.proxy()
    rig.worker(database_url=workers_way.url)
    server = mock.endpoint(Answer(gate=(gate := threading.Event())))
    run = client.run(chain(call=post(server.url)), detach=True)
    time.sleep(3.5)  # As above.
    renewal, pick = engines_way.hold(RENEW), workers_way.hold(PICK)
    pick.caught()
    until(lambda: rig.row(run).due_in < 0)
    pick.release()
    renewal.release()
    gate.set()
    assert (state(client.wait(run)), len(server.calls)) == ("succeeded", 1)


def test_an_engine_without_its_database_says_so_and_keeps_the_answer_it_holds(rig, mock):
    proxy, client = rig.proxied()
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
    proxy, client = rig.proxied(claim_seconds=2, inline_delay_seconds=0.1)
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
    proxy, client = rig.proxied(claim_seconds=2)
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
    proxy, client = rig.proxied(claim_seconds=2)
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


def test_a_row_that_someone_keeps_locked_stops_no_other_run(rig, mock):
    client = rig.up(claim_seconds=2)
    server = mock.endpoint(Answer(gate=(gate := threading.Event())))
    stuck, *others = (client.run(chain(call=post(server.url)), detach=True) for _ in range(9))
    with rig.connect() as operator:
        operator.execute("SELECT FROM ripresa.waits WHERE run_id = %s FOR UPDATE", [stuck.id])
        gate.set()
        assert {state(client.wait(run)) for run in others} == {"succeeded"}
    assert state(client.wait(stuck)) == "succeeded"


def test_a_stranded_commit_that_lands_after_retry_run_changes_nothing(rig, mock):
    proxy, client = rig.proxied()
    rig.worker()
    server = mock.endpoint(Answer(500), Answer(gate=(gate := threading.Event())))
    stranded = proxy.strand(COMMIT % 2)
    run = client.run(chain(call=post(server.url)))
    client.retry(run)
    server.called(2)
    stranded.release()
    gate.set()
    assert state(client.wait(run)) == "succeeded"


def test_an_engine_paused_inside_a_transaction_loses_its_locks_within_a_claim(rig, aside):
    proxy, client = rig.proxied(claim_seconds=2)
    rig.worker(other := rig.engine())
    run = client.run(chain(go=listen(deadline="1s")))
    halfway = proxy.hold(b"COMMIT")
    aside(client.cancel, run)
    halfway.caught()
    rig.engines[0].signal(signal.SIGSTOP)
    assert reason(rig.client(other).wait(run)) == "signal_timeout"


def test_only_a_pick_that_voids_a_claim_waits_for_the_disk(rig):
    client = rig.client(rig.engine(claim_seconds=2))
    rig.sql(
        "CREATE TABLE seen (was text, waits_for_disk text);"
        "CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO seen"
        " VALUES (OLD.state, current_setting('synchronous_commit')); RETURN NULL; END $$;"
        "CREATE CONSTRAINT TRIGGER see AFTER UPDATE ON ripresa.waits INITIALLY DEFERRED"
        " FOR EACH ROW WHEN (current_setting('application_name') = 'ripresa worker')"
        " EXECUTE FUNCTION see()"
    )
    rig.worker(claim_seconds=2)
    client.signal(run := client.run(chain(go=listen(), pause=delay(20))))
    client.when(run, lambda _: rig.row(run).node_id == "pause")
    rig.engines[0].restart()
    until(lambda: rig.row(run).attempts)
    assert rig.sql("SELECT * FROM seen") == [("waiting", "off"), ("claimed", "on")]
