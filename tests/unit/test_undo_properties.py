"""Undos in graphs that loop, fork and race, against a recursive walk."""

import json
from collections import Counter
from datetime import timedelta
from functools import cache
from random import Random

from engine_service.core import needs
from engine_service.core.graph import compile_graph
from ripresa.v1.reason_pb2 import Reason
from tests.support.branching import Oracle, World, random_graph, spec_of
from tests.support.machine import SEEDS, Machine


@cache
def case(seed):
    nodes, wires = random_graph(Random(seed))
    return nodes, wires, compile_graph(spec_of(nodes, wires, with_undos=True))


def effects(machine, what):
    return [call for happened, is_undo, call in machine.log if happened == what and not is_undo]


def undone(machine):
    """Checks what holds for the undos of any run, and gives their effects in order."""
    bodies = {(id, passes): json.loads(body)[0] for id, passes, body in machine.requests.values()}
    calls = [(id, passes) for id, passes, _ in machine.undos.values()]
    assert len(calls) == len(set(calls)), "an undo has two keys"
    assert machine.undos.keys().isdisjoint(machine.requests)
    for id, passes, body in machine.undos.values():
        assert json.loads(body) == [bodies[id, passes]], "it was not rendered with its node's vars"
    in_flight, undo_in_flight = set(), None
    for what, is_undo, call in machine.log:
        if is_undo:
            assert call not in in_flight, "its effect had not settled"
            assert undo_in_flight in (None, call), "two undos at once"
            undo_in_flight = call if what == "sent" else None
        elif what == "sent":
            in_flight.add(call)
        else:
            in_flight.discard(call)
    assert (in_flight, undo_in_flight) == (set(), None), "the run ended too soon"
    return calls


def test_a_run_undoes_all_if_it_fails_and_otherwise_only_what_was_lost():
    seen = Counter()
    for seed in SEEDS:
        nodes, wires, graph = case(seed)
        for world in (World(0), World(1, failures=3)):
            oracle, machine = Oracle(nodes, wires, world), Machine(graph, world)
            calls, happened = undone(machine), effects(machine, "done")
            if machine.output is None:
                assert sorted(calls) == sorted(happened), seed
            if not oracle.is_exact:
                continue
            assert json.dumps(machine.output) == json.dumps(oracle.output), seed
            lost = [event.passes for event in oracle.root.events if event.what == "lost"]
            if machine.output is not None:
                owed = [c for c in happened if any(c[1][: len(each)] == each for each in lost)]
                assert sorted(calls) == sorted(owed), seed
                seen["some undone" if owed else "none undone"] += bool(happened)
            elif not lost:
                assert calls == happened[::-1], seed
                seen["newest first"] += len(calls) > 1
    assert len(seen) == 3
    assert min(seen.values()) > len(SEEDS) / 30


def test_a_run_that_is_cancelled_at_any_time_undoes_all_that_happened_through_any_crashes():
    cancelled = 0
    # In the last, a branch loses in the very turn in which its effect is sent again after a crash.
    for seed in (*SEEDS, 961):
        chance = Random(seed)
        after = timedelta(seconds=chance.uniform(0.001, 60))
        machine = Machine(case(seed)[2], World(0), chance if seed % 2 else None, after)
        calls = set(undone(machine))
        # After a crash, an effect that was refused may have happened at its first attempt.
        assert calls <= set(effects(machine, "sent" if seed % 2 else "done")), seed
        if machine.output is None:
            assert calls >= set(effects(machine, "done")), seed
        cancelled += isinstance(machine.ending, needs.Cancelled) and len(calls) > 1
    assert cancelled > len(SEEDS) / 10


def test_an_undo_that_fails_stops_the_rest_and_a_retry_goes_on_from_it():
    retried = 0
    for seed in SEEDS:
        machine = Machine(case(seed)[2], World(0, undos_fail=True), None, timedelta(seconds=25))
        if not machine.undos:
            continue
        assert (len(machine.undos), machine.ending.failure.reason) == (1, Reason.REASON_UNDO_FAILED)
        machine.retry(World(0))
        done = [call for what, is_undo, call in machine.log if is_undo and what == "done"]
        assert len(done) == len(set(done)) > 0, seed
        assert set(done) <= set(happened := effects(machine, "done")), seed
        if machine.output is None:
            assert sorted(done) == sorted(happened), seed
        retried += 1
    assert retried > len(SEEDS) / 10
