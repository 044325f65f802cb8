"""Drives the pure walk on a virtual clock."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime

from engine_service.core import needs, stored
from engine_service.core.continuation import Continuation
from engine_service.core.faults import short_name
from engine_service.core.graph import compile_graph
from engine_service.core.limits import Limits
from engine_service.core.steps import open_steps
from engine_service.core.walk import Walk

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


def walk(spec, input=None, answer=None, *, limits=USUAL, reload=False):
    """`answer(node_id, need)` stands for the world. With `reload`, every move starts from bytes."""
    graph, walked, given = compile_graph(spec), Walked(), None
    current = begin(graph, input, limits)
    for _ in range(20_000):
        if reload:
            data = stored.dump(current.continuation)
            current = Walk(graph, "run", input or {}, limits, walked.now, stored.load(data, graph))
            assert stored.dump(current.continuation) == data
        need = current.move(given) if reload else current.advance(walked.now, given)
        walked.steps += current.steps
        current.steps, given, wait = [], None, current.continuation.wait
        if need is None or isinstance(need, needs.Checkpoint):
            continue
        walked.needs.append(need)
        if isinstance(need, needs.Succeeded | needs.Failed):
            walked.steps += open_steps(stored.as_message(current.continuation))
            walked.steps.sort(key=lambda step: step.position)
            return walked
        if isinstance(need, needs.Effect | needs.Awaited):
            given = answer(wait.visit.node.id, need)
        if given is None or getattr(given, "timed_out", False):
            walked.now = need.until
    raise AssertionError("the walk does not end")


def verdict(outcome, timed_out=False):
    return needs.Verdict(outcome, timed_out, [] if timed_out else [{"member": "ada"}])
