"""Drives the pure walk on a virtual clock."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime

from engine_service.core import needs
from engine_service.core.faults import short_name
from engine_service.core.graph import compile_graph
from engine_service.core.limits import Limits
from engine_service.core.steps import open_steps
from engine_service.core.walk import Walk, stored
from engine_service.core.walk.continuation import Continuation

START = datetime(2030, 1, 1, tzinfo=UTC)
USUAL = Limits()


@dataclass
class Walked:
    steps: list = field(default_factory=list)
    needs: list = field(default_factory=list)
    now: datetime = START

    @property
    def visits(self):
        return [step.node_id for step in self.steps if step.is_visit]

    @property
    def output(self):
        assert isinstance(self.needs[-1], needs.Succeeded), self.needs[-1]
        return json.loads(self.needs[-1].output)

    @property
    def failure(self):
        assert isinstance(self.needs[-1], needs.Failed), self.needs[-1]
        return self.needs[-1].failure

    @property
    def reason(self):
        return short_name(self.failure.reason)

    @property
    def seconds(self):
        return (self.now - START).total_seconds()


def begin(graph, input=None, limits=USUAL):
    return Walk(graph, "run", input or {}, limits, START, Continuation.fresh(graph, START))


def dump(state):
    """A continuation as one message, with its large texts inside."""
    return stored.as_message(state).SerializeToString(deterministic=True)


def reloaded(current, graph, input, limits, now):
    """The walk as another engine would find it in the store, large texts and all."""
    parts = getattr(current, "parts", [])
    snapshot = stored.snapshot(current.continuation)
    parts = [each for each in parts if each.number not in snapshot.dropped_prefixes]
    parts += snapshot.new_parts
    state = stored.load(snapshot.continuation, graph, parts)
    assert dump(state) == dump(current.continuation)
    fresh = Walk(graph, "run", input or {}, limits, now, state)
    fresh.parts = parts
    return fresh


def walk(spec, input=None, answer=None, *, limits=USUAL, reload=False):
    """`answer(node_id, need)` stands for the world. With `reload`, every move starts from bytes."""
    graph, walked, given = compile_graph(spec), Walked(), []
    current = begin(graph, input, limits)
    for _ in range(20_000):
        if reload:
            current = reloaded(current, graph, input, limits, walked.now)
            current.work_in_a_turn = -1
        for wait, news in given:
            current.tell(wait, news, walked.now)
        turn, given = current.advance(walked.now), []
        walked.steps += turn.steps
        if isinstance(turn.next, needs.Ending):
            walked.needs.append(turn.next)
            walked.steps += open_steps(stored.as_message(current.continuation))
            walked.steps.sort(key=lambda step: step.position)
            return walked
        for wait in turn.attend.values():
            walked.needs.append(wait.need)
            given.append((wait, news := answer(wait.visit.node.id, wait.need)))
            if getattr(news, "timed_out", False):
                walked.now = wait.need.until
        if not (given or turn.next):
            walked.now = current.wake_time
    raise AssertionError("the walk does not end")


def need_of(turn):
    """For a walk with one strand: what it has begun to wait for, or how its turn has ended."""
    return turn.next or next((wait.need for wait in turn.attend.values()), None)


def verdict(outcome, timed_out=False):
    return needs.Verdict(outcome, timed_out, [] if timed_out else [{"member": "ada"}])
