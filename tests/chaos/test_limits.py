import pytest

from tests.chaos import limits
from tests.chaos.limits import Call, Started, play
from tests.support.flows import chain, trigger

pytestmark = pytest.mark.timeout(240)


def test_no_limit_is_passed_and_no_place_leaks_through_kills(tmp_path):
    kinds = ["kill_engine", "drop_acknowledgements", "kill_worker"]
    violations, summary = play(tmp_path, seed=7, runs=24, faults=len(kinds), kinds=kinds)
    assert violations == [], summary


def test_the_checks_find_each_kind_of_excess():
    started = {str(n): Started(n // 2, is_cancelled=False) for n in range(20)}
    calls = [
        Call(start - int(id) / 100, 1, id, node)
        for id in started
        for node, start in (("first", 0.3), ("last", 0.6))
    ]
    found = {*limits.check_runs(started, calls), *limits.check_calls(started, calls, [])}
    assert found >= {
        "the runs of customer 0 went out of order",
        "customer 0 had two runs at once",
        "the flow had too many runs at once",
        "the connection had too many calls at once",
        "the connection had too many calls in a second",
    }


def test_the_checks_find_a_place_that_the_store_has_not_given_up(rig):
    client = rig.client(rig.engine())
    client.save(chain(start=trigger(concurrency=[{"limit": 2}])))
    client.run("flow")
    rig.sql("DROP TRIGGER give_up_places ON ripresa.waits")
    leaky = client.run("flow")
    with rig.connect() as connection:
        found = list(limits.check_leftovers(connection, {}))
    assert found == [f"run {leaky.id} has ended, and leaked its place"]
