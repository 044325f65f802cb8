"""Overload, fairness between organisations, and a rolling deploy."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import ripresa
from tests.support.client import refused, state
from tests.support.flows import chain, delay, listen, post
from tests.support.mock import Answer
from tests.support.proxy import PICK
from tests.support.waiting import until


def test_one_organisations_slow_endpoints_fill_only_its_share(rig, mock):
    greedy = rig.up(run_limit=8, claim_seconds=2, inline_delay_seconds=0.01)
    modest = rig.client(organisation="modest")
    slow = mock.endpoint(Answer(gate=(gate := threading.Event())))
    parked = greedy.run(chain(go=listen(), call=post(slow.url)))
    runs = [greedy.run(chain(call=post(slow.url)), detach=True) for _ in range(4)]
    with refused("RESOURCE_EXHAUSTED", "overloaded"):
        greedy.run(chain())
    greedy.signal(parked)
    assert state(modest.wait(modest.run(chain(pause=delay(0.1))))) == "succeeded"
    assert (len(slow.calls), rig.count("runs"), rig.row(parked).attempts) == (4, 6, 0)

    with (
        ripresa.Client(rig.engines[0].address, greedy.token) as patient,
        ThreadPoolExecutor(1) as pool,
    ):
        retried = pool.submit(patient.run, chain())
        gate.set()
        assert retried.result().state == "succeeded"
    assert {state(greedy.wait(run)) for run in [*runs, parked]} == {"succeeded"}


def test_a_run_does_not_queue_behind_another_organisations_backlog(rig):
    flooding = rig.client(rig.engine(inline_delay_seconds=0.01))
    modest = rig.client(organisation="modest")
    flooding.save(chain(pause=delay(0.02)))
    flooding.run("flow")
    copies = {
        table: {key: "md5(n::text)::uuid"} for table, key in (("runs", "id"), ("waits", "run_id"))
    }
    for table, columns in copies.items():
        rig.multiply(table, 40_000, **columns)
    run = modest.run(chain(pause=delay(0.02)))
    rig.worker()
    ended_at = modest.wait(run).end_time.ToJsonString()
    [(ahead,)] = rig.sql(
        "SELECT count(*) FROM ripresa.runs WHERE ended_at < %s::timestamptz", ended_at
    )
    assert ahead < 20_000


def test_a_rolling_deploy_delays_no_run_by_a_claim_and_repeats_no_effect(rig, mock):
    server = mock.endpoint(lambda _: threading.Event().wait(0.05) or Answer())
    addresses = ",".join(rig.engine().address for _ in range(2))
    rig.worker(address=f"ipv4:{addresses}", plaintext=True)
    clients = [rig.client(engine) for engine in rig.engines]
    nodes = {
        f"n{n}": delay(0.1) if n % 2 else post(server.url, at_most_once=True) for n in range(40)
    }
    clients[0].save(chain(**nodes))
    runs = [clients[n % 2].run("flow", detach=True) for n in range(20)]
    for engine in rig.engines:
        goal = min(len(server.calls) + 20, 400)  # A slow restart may outlast the runs.
        until(lambda goal=goal: len(server.calls) >= goal)
        engine.restart(signal.SIGTERM)
    assert {state(clients[0].wait(run, seconds=20)) for run in runs} == {"succeeded"}
    assert len(server.calls) == len({call.key for call in server.calls}) == 400


def test_what_a_stopping_engine_turns_away_is_offered_to_the_next_at_once(rig):
    proxy, client = rig.proxy(), rig.client(rig.engine())
    rig.worker(database_url=proxy.url)
    client.signal(run := client.run(chain(one=listen(), two=listen())))
    client.when(run, lambda now: now.waiting.node_id == "two")
    pick = proxy.hold(PICK)
    pick.caught()
    client.signal(run)
    rig.engines[0].stop()
    pick.release()
    assert rig.row(run).due_in > 20
    rig.engines[0].restart()
    assert state(client.wait(run, seconds=15)) == "succeeded"
