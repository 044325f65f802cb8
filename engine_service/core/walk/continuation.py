"""The whole state of a walk. `continuation.proto` describes each field."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from msgspec import Struct, field

from engine_service.core.graph import Graph
from engine_service.core.instructions import Leave
from engine_service.core.needs import Ending, Need
from engine_service.core.nodes.node import LoopNode, Node
from engine_service.core.outcomes import Outcome
from engine_service.core.steps import Passes, Progress, Step
from engine_service.core.times import ZERO
from engine_service.core.values import Json
from engine_service.core.walk.bindings import Bindings, Lines
from engine_service.core.walk.prefixes import Prefix, Prefixes, Text
from ripresa.v1 import continuation_pb2 as pb
from ripresa.v1.run_pb2 import Failure


class FirstVisit(Struct):
    position: int
    start: datetime


class Visit(Struct, gc=False):
    node: Node
    position: int
    start: datetime
    passes: Passes = ()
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

    def step(self, end: datetime, instruction: Leave, output: bytes, reason: int) -> Step:
        node = self.node
        hidden = node.sensitive and not (reason or instruction.variant)
        return Step(
            self.position,
            node.id,
            node.kind,
            self.start,
            end,
            self.durable,
            self.subject_id,
            instruction.port,
            None if hidden else instruction.facts,
            "sensitive" if hidden else instruction.variant,
            output if len(output) <= node.shown_bytes else b"",
            instruction.level,
            reason,
            self.passes,
            None,
            node.is_undo,
        )


class Wait(Struct):
    visit: Visit
    kind: pb.WaitKind.ValueType
    until: datetime
    parks: bool = False
    last_error: str = ""
    # What the driver is to do about it. It is not stored, as the node can make it again.
    need: Need | None = None
    # For a child that the driver is to stop: whether it keeps its undos. Not stored either.
    keeps_undos: bool = False


class Loop(Struct):
    """An open `foreach`, `repeat` or `parallel`."""

    visit: Visit
    node: LoopNode
    floor: int
    items: list[Json]
    items_json: bytes
    items_prefix: Prefix | None = None
    passes: int = 0
    succeeded: int = 0
    results: Lines = field(default_factory=Lines)
    failures: Lines = field(default_factory=Lines)
    undos: Lines = field(default_factory=Lines)
    # The rest is for a node that forks.
    branches: dict[int, "Strand"] = {}
    deciding_branch: int | None = None

    @property
    def size(self) -> int:
        return len(self.items_json) + len(self.results.text) + len(self.failures.text)

    @property
    def total(self) -> int:
        """How many passes there are to make. 0 for a `repeat`."""
        return len(self.items) or len(self.node.branches)

    @property
    def progress(self) -> Progress:
        failed = self.failures.count + sum(1 for each in self.branches.values() if each.failure)
        return Progress(self.passes, self.succeeded, failed, self.total)


class Strand(Struct):
    """One line of the walk, which waits for one thing at a time.

    A run begins as one strand. Each branch of a `parallel` and each concurrent pass is another,
    held by the innermost loop of its parent, which stands still until they are over.
    """

    stack: list[str]
    variables: Bindings
    outputs: Bindings
    visited: set[str] = set()
    arrivals: dict[str, int] = {}
    loops: list[Loop] = []
    wait: Wait | None = None
    failed: Visit | None = None
    # Set in a branch that has failed, also when the visit that failed is in a branch below it.
    failure: Failure | None = None
    undos: Lines = field(default_factory=Lines)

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

    def with_branches(self) -> Iterator["Strand"]:
        """Itself, and every strand below it."""
        yield self
        if self.loops:
            for branch in self.loops[-1].branches.values():
                yield from branch.with_branches()


class Straggler(Struct):
    strand: Strand
    item: Json
    index: Json
    passes: Passes


class Loser(Struct, eq=False):
    undos: Lines = field(default_factory=Lines)
    stragglers: list[Straggler] = []


class Undoing(Struct):
    runner: Strand = field(default_factory=lambda: Strand([], Bindings(), Bindings()))
    due: Lines = field(default_factory=Lines)
    done: int = 0
    losers: list[Loser] = []
    ending: Ending | None = None
    is_forced: bool = False
    is_final: bool = False
    # Where in `due` the first line that is not done begins.
    _offset: int = 0

    @property
    def has_next(self) -> bool:
        """Whether an undo is due, and the runner is free to begin it."""
        return self.done < self.due.count and not (self.runner.wait or self.runner.failure)

    @property
    def next_line(self) -> bytes:
        return bytes(self.due.text[self._offset : self.due.text.index(b"\n", self._offset)])

    def step_on(self) -> None:
        self.done, self._offset = self.done + 1, self.due.text.index(b"\n", self._offset) + 1


class Continuation(Struct):
    root: Strand
    visits: int = 0
    slept: timedelta = ZERO
    trace_parent: str = ""
    trace_state: str = ""
    # `None` until a text is large enough to need one.
    prefixes: Prefixes | None = None
    undos_kept: int = 0
    undoing: Undoing | None = None
    moved: pb.Moved | None = None
    # It may hold a secret that its own graph does not tell of: a child's, or an older version's.
    stays_sealed: bool = False

    @classmethod
    def fresh(cls, graph: Graph, now: datetime, start: datetime | None = None) -> "Continuation":
        """A walk that has not begun. With `start`, it is parked at its trigger until then."""
        state = cls(Strand([] if start else [graph.trigger.id], Bindings(), Bindings()))
        if start:
            visit = state.begin_visit(state.root, graph.trigger, now, ())
            state.root.wait = Wait(visit, pb.WAIT_KIND_START, start)
            state.park_for(state.root.wait)
        return state

    def begin_visit(self, strand: Strand, node: Node, now: datetime, passes: Passes) -> Visit:
        """Positions come from one counter for all strands, so no two effects share a key."""
        strand.visited.add(node.id)
        self.visits += 1
        return Visit(node, self.visits - 1, now, passes)

    def park_for(self, wait: Wait) -> None:
        """Notes that this wait is too long to sit out in an engine."""
        wait.parks = wait.visit.durable = True
        self.slept = ZERO

    @property
    def involved(self) -> list[str]:
        """Those whom `four_eyes` shuts out because the run has been moved."""
        return [*self.moved.movers, *self.moved.savers] if self.moved else []

    def inherit_movers(self, parent: "Continuation") -> None:
        """For a new child. Like the starter, whoever moved its parent has a say in its input."""
        if parent.moved:
            self.moved = pb.Moved(movers=parent.moved.movers)

    def begin_undoing(self) -> Undoing:
        self.undoing = self.undoing or Undoing()
        return self.undoing

    def strands(self) -> Iterator[Strand]:
        yield from self.root.with_branches()
        if undoing := self.undoing:
            yield undoing.runner
            yield from (each.strand for loser in undoing.losers for each in loser.stragglers)

    def texts(self) -> Iterator[Text]:
        """All its data, as JSON. A text that stragglers share comes once."""
        return iter({id(text): text for text in self._all_texts()}.values())

    def _all_texts(self) -> Iterator[Text]:
        if undoing := self.undoing:
            yield from (undoing.due.text, *(loser.undos.text for loser in undoing.losers))
        for strand in self.strands():
            yield strand.undos.text
            yield from strand.variables.texts.values()
            yield from strand.outputs.texts.values()
            for loop in strand.loops:
                yield from (loop.items_json, loop.results.text, loop.failures.text, loop.undos.text)
