"""Orders of events that are rare, forced on a real engine."""

import time

import pytest

from tests.integration.test_undo import GIVE_UP, Shop, undo
from tests.support.client import child_of, reason, state
from tests.support.flows import call, chain, delay, end, graph, listen, output, parallel, post


@pytest.fixture
def shop(mock):
    return Shop(mock)


def test_a_child_that_has_succeeded_unbeknown_to_its_cancelled_parent_is_undone(rig, shop):
    client = rig.client(rig.engine())
    client.save(chain("child", go=listen()))
    run = client.run(chain(child=call("child") | {"undo": shop.do("child")["undo"]}))
    client.signal(child := child_of(run))
    client.resume(child)
    assert state(client.get(child)) == "succeeded"
    client.cancel(run)
    client.resume(run)
    assert (state(client.get(run)), shop.log) == ("cancelled", ["unchild"])


def test_an_abandoned_run_spares_all_below_a_child_that_has_undos_and_owes_them(rig, shop):
    client = rig.up(retry_base_seconds=0.02)
    client.save(chain("leaf", go=listen()))
    client.save(chain("child", a=shop.do("a"), leaf=call("leaf")))
    run = client.run(chain(child=call("child")))
    leaf = child_of(child := client.get(child_of(run)))
    with rig.breaking(run):
        client.signal(run)  # Anything that wakes it.
        assert reason(client.wait(run)) == "resume_attempts_exhausted"
    assert (state(client.get(child)), state(client.get(leaf))) == ("waiting", "waiting")
    client.signal(leaf)
    assert (state(client.wait(child)), client.get(run).undos_left) == ("succeeded", 1)
    undo(client, run)
    assert (client.wait(run).undos_left, shop.log) == (0, ["a", "una"])

    # Here the child fails and undoes itself meanwhile, and a retry lets its parent hear of that.
    client.save(chain("bad", b=shop.do("b"), go=listen(), no=GIVE_UP))
    run = client.run(graph("start>bad bad.error>caught", bad=call("bad"), caught=end("caught")))
    with rig.breaking(run):
        client.signal(child_of(run))
        assert reason(client.wait(run)) == "resume_attempts_exhausted"
    client.retry(run)
    assert (output(client.wait(run)), shop.log[2:]) == ("caught", ["b", "unb"])


def test_a_long_loop_whose_waits_are_answered_at_once_still_commits_on_its_way(shared, client):
    each = {"foreach": {"items": "input", "tolerate": 1_100}}
    flow = graph("start>each each.body>a", each=each, a=post("/", connection="none"))
    flow.limits.passes = flow.limits.visits = 2_000
    run = client.wait(client.run(flow, [0] * 1_100))
    commits = shared.sql("SELECT DISTINCT xmin::text FROM ripresa.steps WHERE run_id = %s", run.id)
    assert (state(run), len(commits)) == ("succeeded", 2)


def test_a_timer_wins_no_race_against_a_signal_that_could_not_be_looked_for(rig):
    client = rig.client(rig.engine())
    wires = "start>race race.branch>go race.branch>late"
    run = client.run(graph(wires, race=parallel(need=1), go=listen(), late=delay(0.5)))
    client.signal(run)
    time.sleep(0.5)
    rig.sql("ALTER TABLE ripresa.signals RENAME received_at TO out_of_reach")
    client.resume(run)
    rig.sql("ALTER TABLE ripresa.signals RENAME out_of_reach TO received_at")
    assert state(client.get(run)) == "running"
