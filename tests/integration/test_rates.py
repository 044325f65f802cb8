"""A connection's rate and concurrency."""

import contextlib
import json
import signal
import threading
import time

import pytest

from ripresa.names import word
from tests.support.agent import Agent
from tests.support.calling_in import ByHand, agent_token
from tests.support.client import refused, state
from tests.support.flows import act, chain, end, graph, listen, output, parallel, post
from tests.support.mock import HANG_UP, Answer
from tests.support.waiting import until


def connect(client, server, **limits):
    """Saves the connection, and gives a node that sends the run's input through it."""
    client.manage("SaveConnection", name="api", origin=server.url, **limits)
    return lambda **fields: post("", connection="api", **{"body": "{{ input }}"} | fields)


def waits_its_turn(run):
    return any(word(each, "kind") == "connection" for each in run.waits)


def in_a_loop(node, items, concurrency):
    each = {"foreach": {"items": json.dumps(list(range(items))), "concurrency": concurrency}}
    return graph("start>each each.body>send", each=each, send=node)


@pytest.fixture
def gate():
    yield (event := threading.Event())
    event.set()


def test_limits_are_checked_shown_and_replaced(client):
    def save(**limits):
        client.manage("SaveConnection", name="api", origin="https://example.com", **limits)
        [saved] = client.manage("ListConnections").connections
        return saved.rate, saved.concurrency

    assert save(rate="100/minute", concurrency=3) == ("100/m", 3)
    with refused("INVALID_ARGUMENT", "field_invalid"):
        save(rate="5")
    with refused("INVALID_ARGUMENT", "value_out_of_range"):
        save(concurrency=-1)
    assert save() == ("", 0)


def test_a_rate_holds_over_runs_branches_and_retries(client, mock):
    server = mock.endpoint(Answer(503), Answer(503), Answer())
    send = connect(client, server, rate="4/200ms")(retry={"backoff": "0s"})
    flows = [in_a_loop(send, 10, 10), *[chain(send=send)] * 6]
    for run in [client.run(each, detach=True) for each in flows]:
        assert state(client.wait(run)) == "succeeded"
    times = sorted(call.time for call in server.calls)
    assert len(times) == 18
    assert min(fifth - first for first, fifth in zip(times, times[4:], strict=False)) >= 0.2


def test_waiting_is_fair_and_spends_no_attempt_no_time_and_no_commit(client, mock, gate, shared):
    server = mock.endpoint(Answer(gate=gate), Answer())
    send = connect(client, server, concurrency=1)
    runs = [client.run(chain(send=send()), 0, detach=True)]
    server.called()
    runs += [client.run(chain(send=send(at_most_once=True, timeout="1s")), n) for n in range(1, 6)]
    assert all(map(waits_its_turn, runs[1:]))
    assert client.steps(runs[1].id)[-1].message == "Waiting for its turn on the connection."
    client.cancel(runs.pop(2))

    epoch = shared.row(runs[1]).epoch
    client.wait(client.run(chain(pause={"delay": {"duration": "1.1s"}})))
    assert (len(server.calls), shared.row(runs[1]).epoch) == (1, epoch)
    gate.set()
    assert {state(client.wait(run)) for run in runs} == {"succeeded"}
    assert [json.loads(call.body) for call in server.calls] == [0, 1, 3, 4, 5]


def test_an_attempt_that_may_be_made_only_once_does_not_park_if_there_is_room(client, mock):
    server = mock.endpoint()
    send = connect(client, server, concurrency=2)(at_most_once=True)
    assert state(client.run(chain(a=send, b=send))) == "succeeded"
    assert state(client.wait(client.run(in_a_loop(send, 3, 3)))) == "succeeded"
    assert len(server.calls) == 5


def test_branches_share_the_concurrency_and_hear_of_their_turn(client, mock, gate):
    server = mock.endpoint(Answer(gate=gate), Answer())
    run = client.run(in_a_loop(connect(client, server, concurrency=2)(), 6, 6), detach=True)
    server.called(6)  # One after another, beside the one that is held.
    gate.set()
    assert state(client.wait(run)) == "succeeded"


def test_a_branch_that_loses_while_it_waits_has_sent_nothing_and_leaves_the_line(
    client, mock, gate
):
    server = mock.endpoint(Answer(gate=gate), Answer())
    send = connect(client, server, concurrency=1)()
    client.run(chain(send=send), detach=True)
    server.called()
    wires = "start>race race.branch>send race.branch>go race.done>stay"
    race = client.run(graph(wires, race=parallel(need=1), send=send, go=listen(), stay=listen("x")))
    behind = client.run(chain(send=send))
    client.signal(race)
    client.when(race, lambda now: now.waiting.node_id == "stay")
    [lost] = [step for step in client.steps(race.id) if step.node_id == "send"]
    assert (lost.stopped, lost.reason) == (True, 0)
    gate.set()
    assert state(client.wait(behind, 10)) == "succeeded"


def test_an_undo_waits_its_turn_too(client, mock):
    server = mock.endpoint()
    send = connect(client, server, rate="1/300ms")
    run = client.run(chain(pay=send() | {"undo": send()}, go=listen()))
    client.cancel(run)
    assert state(client.wait(run)) == "cancelled"
    pay, undo = server.calls
    assert undo.time - pay.time >= 0.3


def test_a_dialled_agents_commands_keep_to_the_rate(client):
    with contextlib.closing(Agent()) as agent:
        agent.commands["work"] = lambda *_: time.monotonic()
        client.manage("SaveConnection", name="agent", origin=agent.origin, rate="1/200ms")
        run = client.run(chain(a=act(), b=act(), done=end("{{ steps.b - steps.a }}")))
        assert output(client.wait(run)) >= 0.2


def test_an_agent_that_calls_in_is_handed_only_what_the_limits_allow(client, shared):
    agent = ByHand(shared, agent_token(client))
    client.manage("SaveConnection", name="agent", origin="pull://", rate="3/d", concurrency=2)
    for _ in range(4):
        client.run(chain(work=act()))
    first, second = agent.take(limit=9)
    assert agent.take(wait=0.1) == []
    agent.finish(first, "1")
    agent.finish(second, "2")
    assert (len(agent.take(limit=9)), agent.take(wait=0.1)) == (1, [])


def test_lifting_a_limit_lets_those_go_who_wait(client, mock):
    server = mock.endpoint()
    send = connect(client, server, rate="1/d")()
    first, second = (client.run(chain(send=send)) for _ in range(2))
    assert (state(first), waits_its_turn(second)) == ("succeeded", True)
    connect(client, server)
    until(lambda: state(client.get(second)) == "succeeded")


def test_an_engine_that_stalls_with_a_permit_sends_nothing_on_it_later(rig, mock, gate, aside):
    stalling, other = (rig.client(rig.engine()) for _ in range(2))
    rig.worker(rig.engines[1])
    send = connect(other, server := mock.endpoint(Answer(gate=gate)), concurrency=1)
    with rig.connect() as blocker:
        blocker.execute("LOCK ripresa.permits")
        late = aside(stalling.run, chain(send=send(timeout="500ms")))
        waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'relation' AND query LIKE %s"
        until(lambda: rig.sql(waiting, "%hand_out_permits%"))
        rig.engines[0].signal(signal.SIGSTOP)
    try:
        until(lambda: rig.count("permits"))
        stalled_at = time.monotonic()
        prompt = other.run(chain(send=send()), detach=True)
        server.called()
        time.sleep(max(stalled_at + 1 - time.monotonic(), 0))
    finally:
        rig.engines[0].signal(signal.SIGCONT)
    assert (waits_its_turn(run := late.result()), len(server.calls)) == (True, 1)
    gate.set()
    assert [state(other.wait(each)) for each in (prompt, run)] == ["succeeded"] * 2


def test_an_ask_that_reaches_the_database_late_wakes_the_run_that_it_lets_in(rig, mock, aside):
    proxy, client = rig.proxied()
    send = connect(client, server := mock.endpoint(), rate="1/d")()
    client.run(chain(send=send))
    late = proxy.strand(b'"action":"ask"')
    client.signal(run := client.run(chain(go=listen(), send=send)))
    parking = proxy.hold(b'"kind":"connection"')
    resuming = aside(client.resume, run)
    parking.caught()  # It has asked again, and has heard that it must wait.
    connect(client, server, rate="2/d")
    late.release(), parking.release(), resuming.result()
    until(lambda: rig.row(run).due_in <= 0, seconds=5)
    assert client.resume(run) == ["ended"]


def test_the_end_of_an_attempt_is_stored_although_the_database_fails_it_once(rig, mock, gate):
    client = rig.up()
    server = mock.endpoint(Answer(gate=gate), Answer())
    send = connect(client, server, concurrency=1)(timeout="60s")
    first = client.run(chain(send=send), detach=True)
    server.called()
    with rig.connect() as blocker:
        blocker.execute("LOCK ripresa.permits")
        gate.set()
        waiting = "FROM pg_stat_activity WHERE wait_event = 'relation' AND query LIKE %s"
        until(lambda: rig.sql(f"SELECT pg_cancel_backend(pid) {waiting}", "%hand_out_permits%"))
    assert state(client.wait(first)) == "succeeded"
    assert state(client.wait(client.run(chain(send=send)), seconds=5)) == "succeeded"


def test_permits_go_although_their_connection_is_not_used_again(rig, mock):
    client = rig.client(rig.engine())
    client.run(chain(send=connect(client, mock.endpoint(), rate="5/500ms")()))
    assert rig.count("permits") == 1
    until(lambda: rig.count("permits") == 0, seconds=5)


def tickets(shared, run):
    return shared.sql(
        "SELECT visit FROM ripresa.permits WHERE run_id = %s AND attempt IS NULL", run.id
    )


def test_a_run_that_is_moved_off_a_connection_stops_waiting_for_it(client, mock, shared):
    server = mock.endpoint()
    client.save(chain(send=connect(client, server, rate="1/h")(), go=listen()))
    client.run("flow", 1)
    run = client.when(client.run("flow", 2), waits_its_turn)
    client.save(chain(send=post(server.url), go=listen()))
    assert client.move(run).moved
    assert tickets(shared, run) == []
    client.when(run, lambda now: now.waiting.node_id == "go")


@pytest.mark.parametrize("first", [Answer(429), HANG_UP], ids=["refused", "in doubt"])
def test_a_move_that_changes_the_key_leaves_no_request_for_a_permit(client, mock, shared, first):
    send = connect(client, mock.endpoint(first), rate="1/h")
    client.save(chain(send=send(body="old", retry={"backoff": "0s"})))
    run = client.when(client.run("flow"), waits_its_turn)
    [old] = tickets(shared, run)
    client.save(chain(send=send(body="new")))
    assert client.move(run, fresh_key=True).moved
    assert old not in tickets(shared, run)
    assert len(until(lambda: tickets(shared, run))) == 1
