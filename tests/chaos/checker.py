"""Compares the mock's record and the store with what the engines promised."""

import json
from collections import Counter, defaultdict
from functools import cache
from itertools import dropwhile
from typing import NamedTuple

from engine_service.core import steps
from engine_service.core.graph.flow_set import FlowSet
from engine_service.core.limits import Limits
from engine_service.core.simulation import Simulation
from engine_service.core.values import decode
from ripresa.v1.engine_service_pb2 import Mock
from ripresa.v1.reason_pb2 import REASON_EFFECT_OUTCOME_UNKNOWN
from tests.chaos import sagas
from tests.chaos.payments import DECLINED
from tests.chaos.workload import INPUTS, RACES, ROOTS, SIGNALS

# An effect is in flight from its commit until its answer has been committed too.
FLIGHT_BEFORE, FLIGHT_AFTER = 1.5, 0.5
CHILDREN = {"parent": 2, "checkout": 1, "fan-out": 2}


class Call(NamedTuple):
    key: str
    time: float
    run: str
    node: str
    item: int
    at: str


def check(connection, flows, accepted, calls, payments, faults, roots=ROOTS):
    calls = [Call(call.key, call.time, **json.loads(call.body)) for call in calls]
    runs = {str(run.id): run for run in connection.execute("SELECT * FROM ripresa.runs")}
    logs = defaultdict(list)
    for run_id, packed in connection.execute(
        "SELECT run_id, steps FROM ripresa.steps ORDER BY last_position"
    ):
        logs[str(run_id)] += steps.unpack(packed)
    return [
        *(f"no run tried {flow}" for flow in set(roots) - {run.flow for run in runs.values()}),
        *_runs(flows, accepted, runs, logs, faults),
        *_facts(connection, accepted, runs, logs),
        *_effects(runs, logs, calls, faults),
        *_payments(runs, payments),
        *(
            f"run {row.run_id} has left a command that is {row.state}"
            for row in connection.execute("SELECT run_id, state FROM ripresa.commands")
        ),
        # A parent's fallback clock is a day, so one that needed it would still have its row.
        *(
            f"run {row.run_id} is left waiting at {row.node_id}"
            for row in connection.execute("SELECT * FROM ripresa.waits")
        ),
    ]


def _runs(flows, accepted, runs, logs, faults):
    @cache
    def fault_free(name, is_unsure):
        fine = [Mock(output_json="{}")]
        own = dict.fromkeys(["a", "b", "c", "pay"], fine) | {
            "once": [Mock(timeout=True)] if is_unsure else fine,
            "q": [Mock(decision="DECISION_APPROVE")],
            "go": [Mock(output_json=str(payload)) for payload in SIGNALS],
        }
        mocks = own | {f"{flow}.a": fine for flow in flows}
        others = (flow for flow in flows.values() if flow.name != name)
        simulation = Simulation(FlowSet([flows[name], *others]), mocks, Limits())
        run, taken = simulation.run(INPUTS.get(name, {}))
        output = ["ada", "bob"] if name == "approval" else decode(run.output_json)
        return "succeeded", output, [step.node_id for step in taken]

    roots = {id for id, run in runs.items() if not run.callers}
    yield from (f"run {id} was accepted and is lost" for id in accepted.runs.keys() - roots)
    yield from (
        f"run {id} was started by no call that was answered" for id in roots - accepted.runs.keys()
    )
    children = Counter(str(run.parent_run_id) for run in runs.values())
    for id, run in runs.items():
        if run.flow in sagas.FLOWS:
            continue
        if run.flow in RACES:
            yield from (f"run {id} {each}" for each in _race(run, logs[id], children[id]))
            continue
        if run.flow in ("cancelled", "forever"):
            actual, expected = run.outcome, "cancelled"
        elif run.flow == "fan-out":
            # Its branches interleave in any order, and a fault may leave any `once` in doubt.
            *ending, visits = fault_free(run.flow, False)
            in_doubt = [step for step in logs[id] if step.reason == REASON_EFFECT_OUTCOME_UNKNOWN]
            expected = (*ending, sorted(visits + ["unsure" for _ in in_doubt if faults]))
            visited = sorted(step.node_id for step in logs[id])
            actual = run.outcome, run.output and decode(run.output), visited
        else:
            actual = (
                run.outcome,
                run.output and decode(run.output),
                # Only a payment may fail a run, and each time that leaves a step.
                [step.node_id for step in logs[id] if not (step.node_id == "pay" and step.reason)],
            )
            is_unsure = bool(faults) and actual[1] == "effect_outcome_unknown"
            expected = fault_free(run.flow, is_unsure)
        if actual != expected:
            yield f"run {id} of {run.flow} ended as {actual}, not {expected}"
        if run.outcome == "succeeded" and children[id] != CHILDREN.get(run.flow, 0):
            yield f"run {id} has {children[id]} children"


def _race(run, log, children):
    if run.outcome != "succeeded":
        yield f"of {run.flow} ended as {run.outcome}"
        return
    winners, visits = decode(run.output), Counter(step.node_id for step in log)
    at_the_end = [node.removesuffix("_won") for node in visits.elements() if node.endswith("_won")]
    if len(winners) != RACES[run.flow] or sorted(winners) != sorted(at_the_end):
        yield f"of {run.flow} was won by {winners}, and {at_the_end} reached their ends"
    if max(visits.values()) > 1 or not visits.keys() >= {"race", "c", "done"}:
        yield f"of {run.flow} made the visits {dict(visits)}"
    # The race may be over before the child is stored.
    if children > 1:
        yield f"has {children} children"


def _facts(connection, accepted, runs, logs):
    votes = Counter(
        (str(id), member)
        for id, member in connection.execute("SELECT approval_id, member FROM ripresa.votes")
    )
    yield from (
        f"vote {vote} counts {votes[vote]} times" for vote in accepted.votes if votes[vote] != 1
    )
    for (id,) in connection.execute("SELECT id FROM ripresa.approvals WHERE outcome = 'pending'"):
        yield f"approval {id} is left open"
    for id, stored, unread in connection.execute(
        "SELECT run_id::text, count(*), count(payload) AS unread FROM ripresa.signals GROUP BY 1"
    ):
        if runs[id].flow in RACES:
            # A branch that loses leaves its signal unread.
            is_right = (stored, unread) == (1, all(step.node_id != "go_won" for step in logs[id]))
        elif runs[id].flow in sagas.FLOWS:
            is_right = stored == 1  # A cancel may leave it unread.
        else:
            is_right = stored <= len(SIGNALS) and not unread
        if not is_right:
            yield f"run {id} has a signal that was not taken exactly once"


def _payments(runs, payments):
    for id, run in runs.items():
        made = payments.get(id, [])
        if (
            run.flow == "payment"
            and run.outcome == "succeeded"
            and 200 not in (each.status for each in made)
        ):
            yield f"payment {id} is logged, and was never accepted"
        # From the first that the server may have carried out, every request must be the same.
        in_doubt = list(dropwhile(lambda each: each.status == DECLINED, made))
        if len(keys := {each.key for each in in_doubt}) > 1:
            yield f"payment {id} may have been made, and was sent under {len(keys)} keys"
        if len(bodies := {each.body for each in in_doubt}) > 1:
            yield f"payment {id} may have been made, and was sent with {len(bodies)} bodies"


def _effects(runs, logs, calls, faults):
    by_key = defaultdict(list)
    for call in calls:
        by_key[call.key].append(call)
    logged = {
        f"{id}:{step.position}": step
        for id in runs
        if runs[id].flow not in sagas.FLOWS
        for step in logs[id]
        if step.kind in ("http", "action") and step.node_id != "pay"
    }
    for key, step in logged.items():
        if step.port == "ok" and key not in by_key:
            yield f"effect {key} is logged, and was never made"
    visits = Counter((first.run, first.node, first.item) for first, *_ in by_key.values())
    for visit, keys in visits.items():
        if keys > 1:
            yield f"effect {visit} was made under {keys} keys"
    for key, (first, *repeats) in by_key.items():
        if any(repeat._replace(time=first.time) != first for repeat in repeats):
            yield f"effect {key} was repeated with another body"
        if first.node == "never" or first.run not in runs:
            yield f"effect {key} should not have been made"
        elif key not in logged and runs[first.run].outcome == "succeeded":
            yield f"effect {key} was made under a key that no step has"
        elif repeats and first.node == "once":
            yield f"the at_most_once effect {key} was made {len(repeats) + 1} times"
        for before, repeat in zip([first, *repeats], repeats, strict=False):
            if not any(
                f.start - FLIGHT_BEFORE < before.time < f.end + FLIGHT_AFTER
                and f.start < repeat.time
                for f in faults
            ):
                yield f"effect {key} was repeated, though it was in flight at no fault"
