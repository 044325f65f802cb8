"""Delays and the worker, with real processes that get killed."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest

from ripresa.names import word
from ripresa.v1.engine_service_pb2 import AbandonRequest
from tests.support.client import reason, state
from tests.support.flows import ask, assign, chain, delay, output, post
from tests.support.mock import HANG_UP, Answer
from tests.support.waiting import until


def elapsed(step):
    return step.elapsed.ToTimedelta().total_seconds()


def test_delays_either_side_of_the_limit_go_on_once_through_a_restart_of_both_services(rig, mock):
    client, server = rig.up(inline_delay_seconds=0.5), mock.endpoint()
    client.save(
        chain(
            keep=assign(v="{{ input }}"),
            pause=delay("{{ input }}"),
            call=post(server.url, body="{{ vars.v }}"),
        )
    )
    lengths = [0.49, 0.5, 0.51, 3]
    runs = [client.run("flow", length) for length in lengths]
    assert [state(run) for run in runs] == ["succeeded", "succeeded", "waiting", "waiting"]
    client.wait(runs[2])
    rig.workers[0].kill()
    rig.engines[0].restart()
    rig.workers[0].start()

    assert [output(client.wait(run)) for run in runs] == [{"v": length} for length in lengths]
    pauses = [client.steps(run.id)[2] for run in runs]
    assert [step.durable for step in pauses] == [False, False, True, True]
    assert all(elapsed(step) >= length for step, length in zip(pauses, lengths, strict=True))
    assert [float(call.body) for call in server.calls] == lengths
    assert rig.count("waits") == 0


def test_resume_never_skips_a_delay(client):
    run = client.run(chain(pause=delay("30d")))
    assert client.resume(run) == ["parked"]
    assert client.get(run).waiting == run.waiting


def test_a_delay_is_as_long_as_asked_in_three_time_zones(rig):
    [(database,)] = rig.sql("SELECT current_database()")
    rig.sql(f"ALTER DATABASE {database} SET timezone = 'Asia/Kathmandu'")
    rig.worker(rig.engine(TZ="Pacific/Kiritimati", inline_delay_seconds=0.1), TZ="America/Adak")
    client = rig.client()
    assert 86_390 < rig.row(client.run(chain(pause=delay("1d")))).due_in <= 86_400
    run = client.wait(client.run(chain(pause=delay(1))))
    assert 1 <= elapsed(client.steps(run.id)[1]) < 60


def test_two_workers_and_twenty_resume_calls_make_one_effect(rig, mock):
    client, gate = rig.client(rig.engine(inline_delay_seconds=0.1)), threading.Event()
    clients = [client, rig.client(rig.engine())]
    server = mock.endpoint(Answer(gate=gate))
    run = client.run(chain(pause=delay(0.2), call=post(server.url)))
    until(lambda: rig.row(run).due_in < 0)
    with ThreadPoolExecutor(20) as pool:
        calls = [pool.submit(clients[n % 2].resume, run) for n in range(20)]
        rig.worker(rig.engines[0]), rig.worker(rig.engines[1])
        until(lambda: sum(call.done() for call in calls) >= 19)
        gate.set()
    assert sorted(call.result()[0] for call in calls)[1:] == ["taken"] * 19
    assert (state(client.wait(run)), len(server.calls)) == ("succeeded", 1)


def test_an_effect_that_outlasts_several_claims_is_made_once(rig, mock):
    client, gate = rig.up(claim_seconds=2), threading.Event()
    server = mock.endpoint(Answer(gate=gate))
    threading.Timer(8, gate.set).start()
    run = client.run(chain(call=post(server.url)))
    assert (state(run), len(server.calls), client.visits(run)) == (
        "succeeded",
        1,
        ["start", "call"],
    )


@pytest.mark.parametrize("once", [False, True])
def test_a_lapsed_claim_repeats_only_the_effect_in_flight_and_never_an_at_most_once(
    rig, mock, once
):
    client, gate = rig.up(claim_seconds=2), threading.Event()
    before, during = mock.endpoint(), mock.endpoint(Answer(gate=gate), Answer())
    flow = chain(a=post(before.url), b=post(during.url, body="{{ now }}", at_most_once=once))
    run = client.run(flow, detach=True)
    first = during.called()
    rig.engines[0].restart()
    gate.set()
    run = client.wait(run)
    assert (len(before.calls), client.visits(run)) == (1, ["start", "a", "b"])
    if once:
        assert (reason(run), len(during.calls)) == ("effect_outcome_unknown", 1)
    else:
        assert state(run) == "succeeded"
        assert [(call.key, call.body) for call in during.calls] == [(first.key, first.body)] * 2


@pytest.mark.parametrize(("how", "claim"), [(signal.SIGTERM, 30), (signal.SIGKILL, 2)])
def test_a_run_that_sleeps_in_place_outlives_its_engine(rig, mock, how, claim):
    client, before, after = rig.up(claim_seconds=claim), mock.endpoint(), mock.endpoint()
    run = client.run(chain(a=post(before.url), pause=delay(4), b=post(after.url)), detach=True)
    until(lambda: rig.row(run).kind == "delay")
    rig.engines[0].restart(how)
    assert state(client.wait(run, seconds=20)) == "succeeded"
    assert (len(before.calls), len(after.calls)) == (1, 1)
    assert after.calls[0].time - before.calls[0].time >= 4


def test_an_engine_that_is_told_to_stop_finishes_its_effect_and_hands_the_run_back(rig, mock):
    client, gate = rig.up(), threading.Event()
    first, second = mock.endpoint(Answer(gate=gate)), mock.endpoint()
    flow = chain(a=post(first.url), b=post(second.url, at_most_once=True))
    run, engine = client.run(flow, detach=True), rig.engines[0]
    first.called()
    engine.signal(signal.SIGTERM)
    until(lambda: "stopping" in engine.log.read_text())
    gate.set()
    until(lambda: not engine.alive)
    assert (rig.row(run).state, rig.row(run).attempts, second.calls) == ("waiting", 0, [])
    engine.restart()
    assert state(client.wait(run, seconds=20)) == "succeeded"
    assert (len(first.calls), len(second.calls)) == (1, 1)


def test_a_resume_that_breaks_backs_off_1_2_4_8_and_then_fails_the_run(rig):
    base = 0.25
    client = rig.up(retry_base_seconds=base, inline_delay_seconds=0.1)
    rig.sql(
        "CREATE TABLE seen (attempts int, at timestamptz, gap float);"
        "CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO seen"
        " VALUES (NEW.attempts, now(), extract(epoch FROM NEW.wake_at - now()));"
        " RETURN NULL; END $$;"
        "CREATE TRIGGER see AFTER UPDATE ON ripresa.waits FOR EACH ROW"
        " WHEN (NEW.attempts > OLD.attempts) EXECUTE FUNCTION see()"
    )
    run, neighbour = (client.run(chain(pause=delay(1))) for _ in range(2))
    with rig.breaking(run):
        waiting = client.when(run, lambda now: now.waiting.attempts >= 2).waiting
        assert waiting.last_error.startswith("a fault in the store")
        # The count is in the row, so a new worker carries on from it.
        rig.workers[0].kill()
        rig.workers[0].start()
        run = client.wait(run)

    seen = rig.sql("SELECT * FROM seen ORDER BY at")
    gaps = [base, 2 * base, 4 * base, 8 * base, 0]
    assert [(each.attempts, each.gap) for each in seen] == list(enumerate(gaps, 1))
    assert all((b.at - a.at).total_seconds() >= a.gap for a, b in pairwise(seen))
    assert (reason(run), run.failure.node_id) == ("resume_attempts_exhausted", "pause")
    assert client.get(run, include_continuation=True).continuation.wait.visit.node_id == "pause"
    assert (state(client.get(neighbour)), rig.count("waits")) == ("succeeded", 0)


@pytest.mark.parametrize(
    ("damage", "says"),
    [
        ("UPDATE ripresa.waits SET continuation = '\\xffff'", "cannot read the continuation"),
        ("UPDATE ripresa.flow_versions SET graph = '\\xffff'", "cannot read version 1"),
    ],
)
def test_a_run_that_cannot_be_read_ends_and_withdraws_its_approval(rig, damage, says):
    client = rig.client(rig.engine())
    client.save(chain(q=ask(quorum=2)))
    rig.token("bob")
    run = client.run("flow")
    rig.sql(damage)
    rig.engines[0].restart()
    rig.worker(retry_base_seconds=0.02)
    client.signal(run)  # Anything that wakes it.
    ended = client.wait(run)
    assert reason(ended) == "resume_attempts_exhausted"
    assert says in ended.failure.message
    assert (word(client.approval(run), "outcome"), client.visits(run)[0]) == ("withdrawn", "start")


def test_an_engine_that_is_away_costs_no_attempt(rig):
    client = rig.up(claim_seconds=2, retry_base_seconds=0.01, inline_delay_seconds=0.1)
    run = client.run(chain(pause=delay(1.5)))
    parked = rig.row(run)
    rig.engines[0].kill()
    until(lambda: rig.row(run).due_in < -4)
    assert rig.row(run)[:-1] == parked[:-1]
    rig.engines[0].restart()
    assert state(client.wait(run)) == "succeeded"


def test_a_worker_whose_token_is_refused_picks_nothing(rig):
    client = rig.client(rig.engine(inline_delay_seconds=0.1))
    run = client.run(chain(pause=delay(0.2)))
    worker = rig.worker(token=rig.token("eve", ["viewer"]))
    until(lambda: worker.log.read_text().count("refuses this worker") >= 2)
    assert rig.row(run).due_in < 0


def test_a_worker_that_has_never_reached_its_engine_says_why(rig):
    engine = rig.engine(wait=False)
    engine.kill()
    worker = rig.worker(claim_seconds=2)
    until(lambda: f"cannot reach the engine at {engine.address}" in worker.log.read_text())
    assert "Connection refused" in worker.log.read_text()


def test_slow_runs_do_not_hold_up_another_however_many_they_are(rig, mock):
    client, gate = rig.up(inline_delay_seconds=0.1), threading.Event()
    slow = mock.endpoint(Answer(gate=gate))
    client.save(chain(pause=delay(0.2), call=post(slow.url, timeout="2m")))
    with ThreadPoolExecutor(8) as pool:
        runs = list(pool.map(lambda _: client.run("flow"), range(600)))
    slow.called(600)
    assert state(client.wait(client.run(chain(pause=delay(0.2))))) == "succeeded"
    assert rig.count("waits") == 600
    gate.set()
    assert {state(client.wait(run)) for run in runs} == {"succeeded"}


def test_polling_alone_is_enough(rig):
    proxy, client = rig.proxy(), rig.client(rig.engine())
    never_heard = proxy.hold(b"LISTEN")
    rig.worker(database_url=proxy.url)
    never_heard.caught()
    for _ in range(2):
        client.decide(run := client.run(chain(q=ask())))
        assert state(client.wait(run, seconds=20)) == "succeeded"


def test_a_run_that_kills_its_engine_ends_after_five_tries_and_its_batch_does_not(rig, mock):
    rig.settings |= {"claim_seconds": 2, "retry_base_seconds": 1, "inline_delay_seconds": 0.1}
    client, engine = rig.client(rig.engine()), rig.engines[0]

    def kill(_):
        bystander.called(3)
        engine.signal(signal.SIGKILL)
        return HANG_UP

    # The others are in flight at the first death, and so are charged for it.
    poison, bystander = (
        mock.endpoint(kill),
        mock.endpoint(*[Answer(gate=(gate := threading.Event()))] * 3, Answer()),
    )
    runs = [
        client.run(chain(pause=delay(0.2), call=post(server.url)))
        for server in (poison, bystander, bystander, bystander)
    ]
    rig.worker()

    def settled():
        if not engine.alive:
            engine.start()
        return rig.count("waits") == 0

    until(settled, seconds=100)
    gate.set()
    assert [reason(client.wait(run)) for run in runs] == ["resume_attempts_exhausted"] + [
        "unspecified"
    ] * 3
    assert [call.key for call in poison.calls] == [poison.calls[0].key] * 5


def test_abandon_leaves_a_run_with_attempts_left_alone(client):
    run = client.run(chain(q=ask()))
    assert client.engine.Abandon(AbandonRequest(run_ids=[run.id, "nonsense"])).run_ids == []
    assert client.get(run).waiting == run.waiting
