"""Branches and concurrent passes, nested in any way, against a recursive walk."""

import json
from collections import Counter
from functools import cache
from random import Random

from engine_service.core.faults import Fault
from engine_service.core.graph import compile_graph
from tests.support import flows
from tests.support.branching import Oracle, World, random_graph, spec_of
from tests.support.machine import SEEDS, TICK, Machine
from tests.support.walking import START


@cache
def case(seed):
    nodes, wires = random_graph(Random(seed))
    return nodes, wires, compile_graph(spec_of(nodes, wires))


def in_any_order(events):
    return sorted(json.dumps(event) for event in events)


def test_the_machine_does_what_a_recursive_walk_does_whatever_the_order_of_answers():
    compared = Counter()
    for seed in SEEDS:
        nodes, wires, graph = case(seed)
        for world in map(World, range(3)):
            oracle, machine = Oracle(nodes, wires, world), Machine(graph, world)
            if not oracle.is_exact:
                continue
            events = oracle.root.events
            # As text, since the order of keys must not depend on who finished first either.
            assert json.dumps(machine.output) == json.dumps(oracle.output), seed
            assert machine.now == START + oracle.root.time * TICK, seed
            if machine.output is not None:
                made = [(step.node_id, step.passes) for step in machine.steps if step.is_visit]
                assert Counter(made) == Counter(e[1:3] for e in events if e.what == "visit"), seed
            # A loop's failure has a step of its own only if a wire takes it.
            wired = {(port, source) for source, port, _ in wires}
            kept = [e[:4] for e in events if e.what in ("request", "done") or e[:2] in wired]
            assert in_any_order(machine.events()) == in_any_order(kept), seed
            compared[oracle.has_race] += 1
    assert min(compared[True], compared[False]) > len(SEEDS) / 3


def test_a_graph_with_no_race_gives_what_its_branches_give_in_turn():
    compared = 0
    for seed in SEEDS:
        nodes, wires, graph = case(seed)
        if any(Oracle(nodes, wires, World(timing)).has_race for timing in range(3, 6)):
            continue
        first, *others = (Machine(graph, World(timing)) for timing in range(3, 6))
        for other in others:
            assert json.dumps(other.output) == json.dumps(first.output), seed
            sent = [[each for each in it.events() if each[0] == "request"] for it in (first, other)]
            assert in_any_order(sent[0]) == in_any_order(sent[1]), seed
        compared += 1
    assert compared > len(SEEDS) / 5


def test_a_crash_between_any_two_turns_leaves_each_effect_its_key_and_its_body():
    for seed in SEEDS:
        nodes, wires, graph = case(seed)
        # `Machine` itself checks that a key never comes with a second body.
        calm, crashing = Machine(graph, World(0)), Machine(graph, World(0), Random(seed))
        if Oracle(nodes, wires, World(0)).is_exact:
            assert crashing.requests.keys() == calm.requests.keys(), seed
            assert list(crashing.events()) == list(calm.events()), seed
        assert (crashing.output, crashing.now) == (calm.output, calm.now), seed
        assert len({step.position for step in crashing.steps}) == len(crashing.steps), seed


def test_a_retry_ends_well_and_repeats_nothing_that_has_succeeded():
    retried, refusals = 0, set()
    for seed in SEEDS:
        machine = Machine(case(seed)[2], World(0, failures=3), Random(seed))
        # The failure of another branch may be one that only a second retry can get past.
        try:
            for _ in range(2):
                if machine.output is None:
                    machine.retry(World(0, failures=0))
                    retried += 1
        except Fault as refusal:
            refusals.add(refusal.message)
            continue
        assert machine.output is not None, seed
        done = [each for each in machine.steps if each.is_visit and each.port == "ok"]
        assert max(Counter((each.node_id, each.passes) for each in done).values()) == 1, seed
    assert all("a settled approval is never reopened" in each for each in refusals)
    assert retried > len(SEEDS) / 10


def test_exactly_as_many_win_as_are_needed():
    races = 0
    for seed in SEEDS:
        nodes, _, graph = case(seed)
        for step in Machine(graph, World(0), Random(seed)).steps:
            if (need := nodes[step.node_id][1].get("need")) and step.port == "done":
                assert len(json.loads(step.output)["finished"]) == need, seed
                races += 1
    assert races > len(SEEDS) / 5


def test_a_run_that_succeeds_makes_the_visits_that_its_loops_were_sure_of():
    loops = 0
    for seed in SEEDS:
        nodes, _, graph = case(seed)
        machine = Machine(graph, World(0))
        for step in machine.steps if machine.output is not None else ():
            if step.kind == "foreach" and (least := graph.nodes[step.node_id].least_visits):
                for index in range(nodes[step.node_id][1]["n"]):
                    within = (*step.passes, (step.node_id, index))
                    made = sum(each.passes[: len(within)] == within for each in machine.steps)
                    assert made >= least, seed
                loops += 1
    assert loops > len(SEEDS) / 20


def careless_flow(chance):
    """Lines of nodes that set and read two variables, with no thought for who can see what."""
    # A loop inside a concurrent pass may rightly count up from nothing, afresh in each such pass.
    # So passes take turns there only if the variables have been set before.
    is_preset = chance.random() < 0.5
    nodes, wires = {"first": flows.assign(x=0, y=0) if is_preset else flows.log()}, ["start>first"]

    def line(source, depth, index):
        for _ in range(chance.randint(1, 3)):
            id, name = f"n{len(nodes)}", chance.choice("xy")
            wires.append(f"{source}>{id}")
            source = id
            match chance.choice(["set", "log", *["foreach", "fork"][: 2 * (depth < 2)]]):
                case "set":
                    nodes[id] = flows.assign(**{name: f"{id} {index}"})
                case "log":
                    nodes[id] = flows.log(f"{{{{ vars.{name} | default('nothing') }}}}")
                case "foreach":
                    width = chance.randint(1, 2) if is_preset or not depth else 2
                    nodes[id] = {"foreach": {"items": "[1, 2]", "concurrency": width}}
                    line(f"{id}.body", depth + 1, "{{ index }}")
                    source = f"{id}.done"
                case "fork":
                    nodes[id] = flows.parallel()
                    line(f"{id}.branch", depth + 1, index)
                    line(f"{id}.branch", depth + 1, index)
                    source = f"{id}.done"

    line("first", 0, "")
    return flows.graph(" ".join(wires), **nodes)


def what_is_read(spec):
    steps = Machine(compile_graph(spec, is_stored=True), World(0)).steps
    loops = {node.id for node in spec.nodes if node.HasField("foreach")}
    return {
        (step.node_id, *(each for each in step.passes if each[0] in loops)): step.output
        for step in steps
        if step.kind == "log"
    }


def test_in_a_flow_that_can_be_saved_no_read_depends_on_the_order_of_branches_or_passes():
    seen = Counter()
    for seed in range(2 * len(SEEDS)):
        spec = careless_flow(Random(seed))
        is_accepted, as_written = not flows.validate(spec).errors, what_is_read(spec)
        spec.wires.reverse()
        for node in spec.nodes:
            if node.HasField("foreach"):
                node.foreach.concurrency = 1
        if is_accepted and flows.validate(spec).errors:
            continue  # Without `concurrency`, a pass's own variable clashes with another branch's.
        is_the_same = what_is_read(spec) == as_written
        assert is_the_same or not is_accepted, seed
        seen[is_accepted, is_the_same] += 1
    assert min(seen[True, True], seen[False, False]) > len(SEEDS) / 5
