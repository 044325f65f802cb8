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
from tests.chaos.payments import DECLINED
from tests.chaos.workload import INPUTS, ROOTS, SIGNALS

# An effect is in flight from its commit until its answer has been committed too.
FLIGHT_BEFORE, FLIGHT_AFTER = 1.5, 0.5
CHILDREN = {"parent": 2, "checkout": 1}


class Call(NamedTuple):
    key: str
    time: float
    run: str
    node: str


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
        *_facts(connection, accepted),
        *_effects(runs, logs, calls, faults),
        *_payments(runs, payments),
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
        if run.flow in ("cancelled", "forever"):
            actual, expected = run.outcome, "cancelled"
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


def _facts(connection, accepted):
    votes = Counter(
        (str(id), member)
        for id, member in connection.execute("SELECT approval_id, member FROM ripresa.votes")
    )
    yield from (
        f"vote {vote} counts {votes[vote]} times" for vote in accepted.votes if votes[vote] != 1
    )
    uneven = (
        "SELECT run_id FROM ripresa.signals GROUP BY 1 HAVING count(*) > %s OR count(payload) > 0"
    )
    for (run_id,) in connection.execute(uneven, [len(SIGNALS)]):
        yield f"run {run_id} has a signal that was not taken exactly once"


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
        for step in logs[id]
        if step.kind == "http" and step.node_id != "pay"
    }
    for key, step in logged.items():
        if not step.reason and key not in by_key:
            yield f"effect {key} is logged, and was never made"
    for key, (first, *repeats) in by_key.items():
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
