"""The whole state of a walk."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

import msgspec

from engine_service.core import limits
from engine_service.core.graph import Graph
from engine_service.core.moves import Leave
from engine_service.core.nodes.node import LoopNode, Node
from engine_service.core.outcomes import Outcome
from engine_service.core.steps import Step
from engine_service.core.times import ZERO
from engine_service.core.values import Json, decode
from ripresa.v1 import continuation_pb2 as pb


class FirstVisit(msgspec.Struct):
    position: int
    start: datetime


class Visit(msgspec.Struct):
    node: Node
    position: int
    start: datetime
    durable: bool = False
    failures: int = 0
    subject_id: str = ""
    # The rest is for an effect, and covers every attempt under its key.
    outcome: Outcome = Outcome.NOT_HAPPENED
    first_visit: FirstVisit | None = None
    reached: tuple[str, ...] = ()

    @property
    def first(self) -> "FirstVisit | Visit":
        """Its position makes an effect's key, and its start is the `now` of the request."""
        return self.first_visit or self

    def step(self, end: datetime, move: Leave, output: bytes, reason: int) -> Step:
        node = self.node
        hidden = node.sensitive and not (reason or move.variant)
        return Step(
            self.position,
            node.id,
            node.kind,
            self.start,
            end,
            self.durable,
            self.subject_id,
            move.port,
            None if hidden else move.facts,
            "sensitive" if hidden else move.variant,
            output if len(output) <= node.shown_bytes else b"",
            move.level,
            reason,
        )


class Wait(msgspec.Struct):
    visit: Visit
    kind: pb.WaitKind.ValueType
    until: datetime
    parks: bool = False
    last_error: str = ""


@dataclass(slots=True)
class Loop:
    visit: Visit
    node: LoopNode
    floor: int
    items: list[Json]
    items_json: bytes
    passes: int = 0
    results: list[bytes] = field(default_factory=list)

    def summary(self) -> dict[str, Json]:
        return self.node.summary(self.passes, [decode(result) for result in self.results], [])

    @property
    def size(self) -> int:
        return len(self.items_json) + sum(map(len, self.results))


class Bindings:
    """Values by name. Each keeps its JSON, so it is measured and encoded only once."""

    def __init__(self) -> None:
        self.values: dict[str, Json] = {}
        self.texts: dict[str, bytes] = {}
        self.size = 0

    def growth(self, name: str, text: bytes) -> int:
        old = self.texts.get(name)
        return len(text) + len(name) + len('"":,') if old is None else len(text) - len(old)

    def put(self, name: str, value: Json, text: bytes) -> None:
        self.put_all({name: value}, {name: text}, self.growth(name, text))

    def put_all(self, values: dict[str, Json], texts: dict[str, bytes], growth: int) -> None:
        self.values |= values
        self.texts |= texts
        self.size += growth

    def forget(self, names: frozenset[str]) -> None:
        for name in [name for name in self.values if name in names]:
            del self.values[name]
            text = self.texts.pop(name)
            self.size -= self.growth(name, text)


@dataclass(slots=True)
class Continuation:
    """`continuation.proto` describes each field."""

    stack: list[str]
    visited: set[str] = field(default_factory=set)
    arrivals: dict[str, int] = field(default_factory=dict)
    variables: Bindings = field(default_factory=Bindings)
    outputs: Bindings = field(default_factory=Bindings)
    visits: int = 0
    loops: list[Loop] = field(default_factory=list)
    wait: Wait | None = None
    slept: timedelta = ZERO
    failed: Visit | None = None
    trace_parent: str = ""
    trace_state: str = ""

    @classmethod
    def fresh(cls, graph: Graph, now: datetime, start: datetime | None = None) -> "Continuation":
        """A walk that has not begun. With `start`, it is parked at its trigger until then."""
        if start is None:
            return cls([graph.trigger.id])
        state = cls([])
        state.wait = Wait(state.begin_visit(graph.trigger, now), pb.WAIT_KIND_START, start)
        state.park()
        return state

    def begin_visit(self, node: Node, now: datetime) -> Visit:
        self.visited.add(node.id)
        self.visits += 1
        return Visit(node, self.visits - 1, now)

    def repeat_visit(self, failed: Visit, now: datetime) -> Visit:
        """A new visit that sends the failed one's request again, under the same key."""
        visit = self.begin_visit(failed.node, now)
        visit.first_visit = FirstVisit(failed.first.position, failed.first.start)
        visit.outcome, visit.reached = failed.outcome, failed.reached
        return visit

    def push_again(self, visit: Visit) -> None:
        self.visited.discard(visit.node.id)
        self.stack.append(visit.node.id)

    def forget(self, body: frozenset[str]) -> None:
        """Clears what the last pass left behind."""
        self.visited -= body
        self.arrivals = {id: count for id, count in self.arrivals.items() if id not in body}
        self.outputs.forget(body)

    def close_loop(self) -> Loop:
        loop = self.loops.pop()
        del self.stack[loop.floor :]
        return loop

    @property
    def waiting(self) -> Wait:
        """The wait behind the need that the walk has just returned."""
        assert self.wait
        return self.wait

    def park(self) -> None:
        """Notes that the run leaves its engine for this wait."""
        self.waiting.parks = self.waiting.visit.durable = True
        self.slept = ZERO

    def withhold_effect(self) -> None:
        """Notes that the attempt just asked for has not been made, so it is safe to make later.

        Any doubt about an earlier attempt stays, in the visit's `outcome`.
        """
        self.waiting.kind = pb.WAIT_KIND_RETRY

    def make_room(self, growth: int) -> None:
        """Fails before the state outgrows its limit, so that the failure can still be stored."""
        if growth > 0:
            size = self.variables.size + self.outputs.size + growth
            for loop in self.loops:
                size += loop.size
            limits.check_size("the run's state", size, limits.STATE_BYTES)
