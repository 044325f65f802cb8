"""The whole state of a walk, and its stored form."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import msgspec
from google.protobuf.message import DecodeError

from engine_service.core import limits
from engine_service.core.faults import Fault
from engine_service.core.graph import Graph
from engine_service.core.nodes.node import LoopNode, Node
from engine_service.core.times import ZERO
from engine_service.core.values import Json, decode
from ripresa.v1 import continuation_pb2 as pb
from ripresa.v1.reason_pb2 import Reason

FORMAT = 1


class Visit(msgspec.Struct):
    node: Node
    position: int
    start: datetime
    durable: bool = False
    failures: int = 0


class Wait(msgspec.Struct):
    visit: Visit
    kind: pb.WaitKind.ValueType
    until: datetime
    parks: bool = False
    approval_id: str = ""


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
        return self.node.summary(self.passes, [decode(result) for result in self.results])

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
        self.size += self.growth(name, text)
        self.values[name] = value
        self.texts[name] = text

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

    def make_room(self, growth: int) -> None:
        """Fails before the state outgrows its limit, so that the failure can still be stored."""
        size = self.variables.size + self.outputs.size + growth
        for loop in self.loops:
            size += loop.size
        if growth > 0:
            limits.check_size("the run's state", size, limits.STATE_BYTES)

    def dump(self) -> bytes:
        message = pb.Continuation(
            format=FORMAT,
            stack=self.stack,
            visited=sorted(self.visited),
            arrivals=self.arrivals,
            variables=_dump_bindings(self.variables),
            outputs=_dump_bindings(self.outputs),
            visits=self.visits,
        )
        if self.slept:
            message.slept.FromTimedelta(self.slept)
        for loop in self.loops:
            stored = message.loops.add(
                floor=loop.floor,
                passes=loop.passes,
                items_json=loop.items_json.decode(),
                results_json=[result.decode() for result in loop.results],
            )
            _dump_visit(loop.visit, stored.visit)
        if wait := self.wait:
            message.wait.kind, message.wait.parks = wait.kind, wait.parks
            message.wait.approval_id = wait.approval_id
            message.wait.until_time.FromDatetime(wait.until)
            _dump_visit(wait.visit, message.wait.visit)
        return message.SerializeToString(deterministic=True)

    @classmethod
    def load(cls, data: bytes, graph: Graph) -> "Continuation":
        message = parse(data)
        try:
            loops = [_load_loop(loop, graph) for loop in message.loops]
            return cls(
                stack=[graph.nodes[id].id for id in message.stack],
                visited=set(message.visited),
                arrivals=dict(message.arrivals),
                variables=_load_bindings(list(message.variables)),
                outputs=_load_bindings(list(message.outputs)),
                visits=message.visits,
                loops=loops,
                wait=_load_wait(message.wait, graph, loops) if message.HasField("wait") else None,
                slept=message.slept.ToTimedelta(),
            )
        except (KeyError, ValueError, msgspec.DecodeError):
            raise _unreadable("it does not fit the run's graph") from None


def parse(data: bytes) -> pb.Continuation:
    try:
        message = pb.Continuation.FromString(data)
    except DecodeError:
        raise _unreadable("its bytes are damaged") from None
    if message.format != FORMAT:
        raise _unreadable(f"it has format {message.format}, and this engine reads {FORMAT}")
    return message


def _unreadable(cause: str) -> Fault:
    return Fault(Reason.REASON_CONTINUATION_UNREADABLE, f"cannot read the continuation: {cause}")


def _dump_bindings(bindings: Bindings) -> list[pb.Binding]:
    texts = bindings.texts.items()
    return [pb.Binding(name=name, value_json=text.decode()) for name, text in texts]


def _load_bindings(stored: list[pb.Binding]) -> Bindings:
    bindings = Bindings()
    for each in stored:
        text = each.value_json.encode()
        bindings.put(each.name, decode(text), text)
    return bindings


def _dump_visit(visit: Visit, into: pb.OpenVisit) -> None:
    into.node_id, into.kind, into.position = visit.node.id, visit.node.kind, visit.position
    into.durable, into.failures = visit.durable, visit.failures
    into.start_time.FromDatetime(visit.start)


def _load_visit(stored: pb.OpenVisit, graph: Graph) -> Visit:
    node, start = graph.nodes[stored.node_id], stored.start_time.ToDatetime(UTC)
    return Visit(node, stored.position, start, stored.durable, stored.failures)


def _load_loop(stored: pb.OpenLoop, graph: Graph) -> Loop:
    visit, items_json = _load_visit(stored.visit, graph), stored.items_json.encode()
    if not isinstance(visit.node, LoopNode):
        raise ValueError("not a loop")
    results = [result.encode() for result in stored.results_json]
    return Loop(
        visit, visit.node, stored.floor, decode(items_json), items_json, stored.passes, results
    )


def _load_wait(stored: pb.OpenWait, graph: Graph, loops: list[Loop]) -> Wait:
    # In the pause between two passes, what waits is the loop's own visit.
    is_loops = loops and loops[-1].visit.position == stored.visit.position
    visit = loops[-1].visit if is_loops else _load_visit(stored.visit, graph)
    until = stored.until_time.ToDatetime(UTC)
    return Wait(visit, stored.kind, until, stored.parks, stored.approval_id)
