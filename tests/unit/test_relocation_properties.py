"""Random runs, with loops and branches, moved between random versions."""

import json
import os
from collections import Counter
from random import Random

from engine_service.core import needs
from engine_service.core.graph import examine
from ripresa.v1.reason_pb2 import Reason
from tests.support.branching import World, random_graph, spec_of
from tests.support.relocating import Run

# For a longer search: `SEEDS=5000 pytest …`.
SEEDS = range(int(os.environ.get("SEEDS", "80")))
_PORTS = {"approval": "approved", "condition": "then"}


def compiled(nodes, wires, *, reads_steps=True):
    """`None` if it is not valid. Without `reads_steps`, its runs keep no outputs."""
    spec = spec_of(nodes, wires)
    for node in spec.nodes:
        if node.HasField("log"):
            node.log.message = "note"
        if node.HasField("http") and not reads_steps:
            node.http.body.string_value = "{{ [vars, {}] }}"
    return examine(spec)[0]


def edited(chance, nodes, wires):
    """As an author might, or worse."""
    nodes, wires = dict(nodes), list(wires)
    for _ in range(chance.randint(1, 3)):
        place, other = chance.randrange(len(wires)), chance.randrange(len(wires))
        source, port, target = wires[place]
        edit = chance.choice(["insert", "insert", "add", "remove", "reorder", "rewire", "swap"])
        if edit in ("insert", "add"):
            id = f"new{len(nodes)}"
            kind = chance.choice(["log", "log", "log", "http", "approval", "condition", "set"])
            nodes[id] = (kind, {"n": 1, "variable": id})
            wires.insert(place, (source, port, id))
            if edit == "insert":
                wires[place + 1] = (id, _PORTS.get(kind, "ok"), target)
        elif edit == "remove" and len(wires) > 2:
            onward = [(source, port, to) for start, _, to in wires if start == target]
            wires[place : place + 1] = onward
            wires = [wire for wire in wires if target not in wire] or wires
            del nodes[target]
        elif edit == "reorder":
            wires[place], wires[other] = wires[other], wires[place]
        elif edit == "rewire":
            wires.insert(other, (source, port, wires[other][2]))
        elif edit == "swap" and target in nodes and wires[other][2] in nodes:
            names = {target: wires[other][2], wires[other][2]: target}
            nodes = {names.get(id, id): node for id, node in nodes.items()}
            wires = [tuple(names.get(each, each) for each in wire) for wire in wires]
    return nodes, wires


def past(run):
    """All that has happened, but for the `log` nodes, which change nothing."""
    steps = sorted(run.steps, key=lambda step: step.position)
    return [
        (it.node_id, it.kind, it.passes, it.port, it.end, it.output)
        for it in steps
        if it.is_visit and it.kind != "log"
    ], run.waits_at


def future(run):
    """Takes it to its end."""
    before, logs = set(run.requests), {id for id, n in run.graph.nodes.items() if n.kind == "log"}
    run.go_on()
    sent = Counter()
    for key in run.requests.keys() - before:
        id, passes, body = run.requests[key]
        variables, steps = json.loads(body)
        seen = {id: steps[id] for id in steps.keys() - logs}
        sent[id, passes, json.dumps([variables, seen], sort_keys=True)] += 1
    ending = run.ending
    result = run.output if isinstance(ending, needs.Succeeded) else ending.failure
    return result, past(run)[0], sent


def repeats(run):
    """The effects that were sent twice in one pass, or in two different places."""
    passes = Counter((id, passes) for id, passes, _ in run.requests.values())
    places = Counter(id for id, _ in {(id, tuple(it for it, _ in each)) for id, each in passes})
    return [each for counts in (passes, places) for each, count in counts.items() if count > 1]


def test_a_moved_run_ends_as_a_run_of_the_new_version_would_and_repeats_no_effect():
    tally = Counter()
    for seed in SEEDS:
        chance = Random(seed)
        nodes, wires = random_graph(chance)
        world, old = (
            World(seed, failures=seed % 2),
            compiled(nodes, wires, reads_steps=seed % 4 > 0),
        )
        rests = []
        Run(old, world).go_on(lambda run, rests=rests: rests.append(run.now))
        for attempt in range(4 if rests else 0):
            new = compiled(*(edited(chance, nodes, wires) if attempt else random_graph(chance)))
            if new is None:
                continue
            when = chance.choice(rests)
            run, native = (Run(it, world).go_on(lambda r, t=when: r.now >= t) for it in (old, new))
            is_comparable = not native.ending and past(native) == past(run)
            if run.move(new).errors:
                tally["refused"] += 1
                continue
            ended = future(run)
            assert not repeats(run), (seed, attempt)
            tally["moved"] += 1
            if is_comparable:
                native.reload()
                assert ended == future(native), (seed, attempt)
                tally["compared"] += 1
    assert min(tally[each] for each in ("refused", "moved", "compared")) > len(SEEDS) / 3, tally


def test_a_move_to_an_equal_version_is_never_refused_and_changes_nothing():
    """Also between any two moves of the walk, and after a failure."""
    for seed in SEEDS[::2]:
        nodes, wires = random_graph(Random(seed))
        graph, copy, ends = compiled(nodes, wires), compiled(nodes, wires), []
        for moves in (False, True):
            run, chance, retries = Run(graph, World(seed)), Random(seed), 1
            while retries or not run.ending:
                run.walk.work_in_a_turn = -1
                is_at_rest = run.turn()
                if isinstance(run.ending, needs.Succeeded):
                    break
                if run.ending or chance.random() < 0.15:
                    assert not (moves and run.move(copy)), seed
                    run.reload()
                elif is_at_rest:
                    run.let_time_pass()
                if run.ending and retries:
                    retries, run.world = 0, World(seed, failures=0)
                    if run.ending.failure.reason != Reason.REASON_APPROVAL_REJECTED:
                        run.retry()
            # A retry keeps the key only if a reload left the effect in doubt, which is chance.
            sent = set(run.requests.values())
            ends.append((run.ending, run.visits, sent))
        assert ends[0] == ends[1], seed
