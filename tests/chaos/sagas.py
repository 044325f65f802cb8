"""Flows with undos, an operator who moves and ends them, and what must hold of them after.

All their effects and undos go to one ledger. An order is a root run together with its children.
"""

import asyncio
import contextlib
import json
import random
import time
from collections import Counter, defaultdict
from itertools import combinations
from typing import NamedTuple

import ripresa
from ripresa.v1 import run_service_pb2 as pb
from ripresa.v1.graph_pb2 import ON_FAILURE_HOLD
from ripresa.v1.reason_pb2 import REASON_UNDO_FAILED
from ripresa.v1.run_pb2 import RUN_STATE_FAILED
from tests.support.flows import call, chain, delay, end, graph, listen, post
from tests.support.mock import Answer

ROOTS = ["saga", "saga", "held-saga", "saga-race"]
FLOWS = {*ROOTS, "booking"}
# By flow and output, the effects of an order that has succeeded. Each is named for its stage: it
# begins only after those of the earlier stages have ended.
_WHOLE = {"1", "2.0", "2.1", "3", "4", "5 left", "5 right"}
KEPT = {
    ("saga", "done"): _WHOLE,
    ("held-saga", "done"): _WHOLE,
    ("saga-race", "left"): {"1 left", "2 left"},
    ("saga-race", "right"): {"1 right", "2 right"},
}
# Its undo reads its output, and so cannot run if a fault has left its outcome unknown.
NEEDS_OUTPUT = "5 right"
ADDED = "6"
_ATTEMPTS = 3
_MOST_REPAIRS = 20


class Entry(NamedTuple):
    key: str
    time: float
    body: bytes
    is_accepted: bool


class Ledger:
    """Takes every effect. Some undos it fails so often that an operator has to retry the run."""

    def __init__(self, seed):
        self._chance = random.Random(seed)
        self._failures_left = {}
        # By order, then by "do" or "undo", then by effect.
        self.entries = defaultdict(lambda: {"do": defaultdict(list), "undo": defaultdict(list)})

    def answer(self, call):
        said = json.loads(call.body)
        is_stubborn = said["verb"] == "undo" and self._chance.random() < 0.1
        left = self._failures_left.get(call.key, (_ATTEMPTS + 1) * is_stubborn)
        self._failures_left[call.key] = max(left - 1, 0)
        entry = Entry(call.key, call.time, call.body, is_accepted=not left)
        self.entries[said["order"]][said["verb"]][said["effect"]].append(entry)
        time.sleep(self._chance.uniform(0.02, 0.12))
        return Answer(503 if left else 200)


def flows(url):
    def effect(name, order="{{ run.id }}", **for_the_undo):
        def request(verb, **more):
            body = {"order": order, "verb": verb, "effect": f"{{{{ {name} }}}}", "at": "{{ now }}"}
            return post(url, body=body | more, retry={"attempts": _ATTEMPTS, "backoff": "50ms"})

        return request("do") | {"undo": request("undo", **for_the_undo)}

    def saga(name, version):
        """Its second version has one more effect, after the signal."""
        last = "go>is_fine" if version == 1 else "go>added added>is_fine"
        flow = graph(
            "start>first first>each each.body>pass_ pass_>pause each.done>child child>fork"
            " fork.branch>left fork.branch>right fork.done>go"
            f" {last} is_fine.then>done is_fine.else>give_up",
            name,
            first=effect("'1'"),
            each={"foreach": {"items": "[0.01, 0.25]"}},
            pass_=effect("'2.' ~ index"),
            pause=delay("{{ item }}"),
            child=call("booking", input="{{ run.id }}"),
            fork={"parallel": {}},
            left=effect("'5 left'"),
            right=effect(repr(NEEDS_OUTPUT), status="{{ steps.right.status }}"),
            go=listen(),
            added=effect(repr(ADDED)) if version == 2 else None,
            is_fine={"condition": {"when": "steps.go"}},
            done=end("done"),
            give_up={"end": {"fail": "given up"}},
        )
        if name == "held-saga":
            flow.on_failure = ON_FAILURE_HOLD
        return flow

    return [
        chain("booking", a=effect("'3'", "{{ input }}"), b=effect("'4'", "{{ input }}")),
        *(saga(name, version) for name in ("saga", "held-saga") for version in (1, 2)),
        graph(
            "start>race race.branch>left left>left2 race.branch>right right>right2 race.done>done",
            "saga-race",
            race={"parallel": {"need": 1}},
            left=effect("'1 left'"),
            left2=effect("'2 left'"),
            right=effect("'1 right'"),
            right2=effect("'2 right'"),
            done=end("{{ steps.race.finished[0] }}"),
        ),
    ]


async def see_through(run, client, chance, accepted):
    """`client()` gives a client of any engine."""
    if run.flow != "saga-race" and chance.random() < 0.4:
        await _move(run, client, chance, accepted)
    plan = chance.choice(["succeed", "fail", "fail and cancel", "cancel", "cancel"])
    if plan != "cancel" and run.flow != "saga-race":
        await client().signal(run, "go", plan == "succeed")
    # Some cancels find the run walking, and some find it undoing, which they must not stop.
    for _ in range(3 if "cancel" in plan else 0):
        await asyncio.sleep(chance.random())
        with contextlib.suppress(ripresa.Conflict):  # It has ended.
            await client().cancel(run)

    for _ in range(_MOST_REPAIRS):
        await client().wait(run)
        now = (await client().call(pb.GetRunRequest(run_id=run.id))).run
        if now.state != RUN_STATE_FAILED or not now.undos_left:
            return
        # A call whose answer was lost may land just before the next.
        with contextlib.suppress(ripresa.Conflict, ripresa.Unavailable):
            if now.failure.reason == REASON_UNDO_FAILED:
                await client().retry(run)
            else:
                await client().call(pb.UndoRunRequest(run_id=run.id))


async def _move(run, client, chance, accepted):
    """At whichever wait it is first found parked: in the loop, or for the signal."""
    for _ in range(10):
        await asyncio.sleep(chance.random() * 0.2)
        with contextlib.suppress(ripresa.Conflict):  # An engine has it.
            await client().call(pb.MoveRunRequest(run_id=run.id, version=2))
            accepted.moves.add(run.id)
            return


def check(connection, ledger, accepted, faults):
    for run in connection.execute("SELECT * FROM ripresa.runs WHERE flow = ANY (%s)", [ROOTS]):
        if str(run.id) in accepted.moves and run.version != 2:
            yield f"order {run.id} was moved, and is on version {run.version}"
        found = check_order(run, **ledger.entries[str(run.id)], had_faults=bool(faults))
        yield from (f"order {run.id} of {run.flow}, {run.outcome}: {each}" for each in found)


def check_order(run, do, undo, had_faults):
    for verb, by_effect in {"effect": do, "undo": undo}.items():
        for name, entries in by_effect.items():
            if len({(entry.key, entry.body) for entry in entries}) > 1:
                yield f"{verb} {name} was sent under several keys, or with several bodies"
            if sum(entry.is_accepted for entry in entries) > 1 and not had_faults:
                yield f"{verb} {name} was repeated"
    keys = Counter(entries[0].key for entries in (*do.values(), *undo.values()))
    yield from (f"key {key} was used twice" for key, uses in keys.items() if uses > 1)

    accepted_at = {
        name: min(times)
        for name, entries in undo.items()
        if (times := [entry.time for entry in entries if entry.is_accepted])
    }
    kept = set()
    if run.outcome == "succeeded":
        kept = KEPT[run.flow, json.loads(run.output)] | ({ADDED} if run.version == 2 else set())
    is_excused = (
        had_faults and run.reason == "undo_failed" and b"`right`" in run.message and run.undos_left
    )
    if (standing := do.keys() - accepted_at.keys()) != kept and not is_excused:
        yield f"{sorted(standing)} are left standing, not {sorted(kept)}"
    # A fault may leave it unknown whether an effect was sent, and then it is undone all the same.
    if (needless := undo.keys() - do.keys()) and not had_faults:
        yield f"{sorted(needless)} were undone, and never made"

    for earlier, later in combinations(sorted(undo), 2):
        is_in_turn = earlier.split()[0] != later.split()[0]
        # Each side of a race is undone by itself.
        is_in_turn &= run.flow != "saga-race" or earlier.split()[1] == later.split()[1]
        if is_in_turn and undo[earlier][0].time < accepted_at.get(later, float("inf")):
            yield f"{earlier} was undone before {later}"
