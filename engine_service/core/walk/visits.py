"""The ways in which a visit ends. Each keeps its result in the strand, and adds its step."""

from datetime import datetime
from operator import attrgetter

from msgspec import UNSET, Struct

from engine_service.core import instructions, limits, needs
from engine_service.core.expressions.scope import Scope
from engine_service.core.faults import Fault
from engine_service.core.instructions import Leave
from engine_service.core.limits import Limits
from engine_service.core.needs import NodeFault
from engine_service.core.nodes.node import LoopNode, Node
from engine_service.core.outcomes import Outcome
from engine_service.core.paced import paced, paced_sort
from engine_service.core.steps import Passes
from engine_service.core.values import Json, encode, write_value
from engine_service.core.walk import attempts, undos
from engine_service.core.walk.bindings import Lines
from engine_service.core.walk.continuation import Continuation, Strand, Visit
from engine_service.core.walk.turn import Turn
from ripresa.v1.reason_pb2 import Reason
from ripresa.v1.run_pb2 import Failure


class Shared(Struct):
    """What all the strands of one walk have in common."""

    run_id: str
    nodes: dict[str, Node]
    bounds: Limits
    continuation: Continuation
    now: datetime
    holds_on_failure: bool
    turn: Turn
    # The size of all the run's data when that was last measured, plus every growth since.
    most_bytes: int = 0
    # How many branches and passes are under way.
    branches: int = 0

    def grow(self, growth: int) -> None:
        """Measuring goes through every strand, so it is put off until the limit may be near."""
        self.most_bytes += growth
        if self.most_bytes > limits.RUN_BYTES:
            self.most_bytes = sum(map(len, self.continuation.texts())) + growth
            what = "the data of all the run's loops, branches and undos"
            limits.check_size(what, self.most_bytes, limits.RUN_BYTES)

    def make_due(self, kept: Lines) -> None:
        if kept.count:
            due = self.continuation.begin_undoing().due
            for line in undos.newest_first(kept):
                due.append(line)


class VisitLog:
    """The part of `Walker` that writes down what the rest decides."""

    def __init__(self, shared: Shared, strand: Strand, scope: Scope, outer_bytes: int) -> None:
        self.strand = strand
        self.scope = scope
        # The passes and branches that the strand is in now.
        self.passes: Passes = ()
        self._shared = shared
        # The state that it reads from the strands above it.
        self._outer_bytes = outer_bytes

    def _begin_visit(self, node: Node) -> Visit:
        shared = self._shared
        return shared.continuation.begin_visit(self.strand, node, shared.now, self.passes)

    def _leave(self, visit: Visit, instruction: Leave) -> None:
        if instruction.if_unwired and instruction.port not in visit.node.targets:
            raise instruction.if_unwired
        self._end_visit(
            visit,
            instruction,
            b"" if instruction.output is UNSET else self._keep(visit, instruction.output),
        )

    def _assign(self, visit: Visit, instruction: instructions.Assign) -> None:
        variables, texts, growth, size = self.strand.variables, {}, 0, 0
        for name, value in instruction.values.items():
            text = texts[name] = self._write(f"vars.{name}", value)
            growth, size = growth + variables.growth(name, text), size + len(text)
        self._make_room(growth)
        variables.put_all(instruction.values, texts, growth)
        # Large values are not shown, and so need not be written a second time.
        is_shown = size <= visit.node.shown_bytes
        self._end_visit(visit, instruction.leave, encode(instruction.values) if is_shown else b"")

    def _keep(self, visit: Visit, output: Json) -> bytes:
        """Makes this `steps.<id>`, if any expression reads that."""
        node, outputs = visit.node, self.strand.outputs
        is_loop = isinstance(node, LoopNode)
        # A loop's results have been held to their own limit as they came.
        most = limits.RUN_BYTES if is_loop else limits.STATE_BYTES
        text = self._write(f"steps.{node.id}", output, most)
        if node.is_read:
            (self._shared.grow if is_loop else self._make_room)(outputs.growth(node.id, text))
            outputs.put(node.id, output, text)
        # No step may be too large for a page of steps.
        return text if len(text) <= limits.STATE_BYTES else b""

    def _write(self, what: str, value: Json, most: int = limits.STATE_BYTES) -> bytes:
        text = write_value(what, value, most)
        self.scope.charge(len(text))
        return text

    def _make_room(self, growth: int) -> None:
        """Fails before the state outgrows its limit, so that the failure can still be stored."""
        if growth > 0:
            strand = self.strand
            most = self._outer_bytes + strand.variables.size + strand.outputs.size
            if most + growth > limits.STATE_BYTES:
                limits.check_size("the run's state", self.state_bytes + growth, limits.STATE_BYTES)
            self._shared.grow(growth)

    @property
    def state_bytes(self) -> int:
        """Of all that this strand can read, but for what loops have collected."""
        outputs, nodes = self.strand.outputs, self._shared.nodes
        size = self._outer_bytes + self.strand.variables.size + outputs.size
        for id, text in outputs.texts.items():
            if isinstance(nodes[id], LoopNode):
                size -= len(text)
        return size

    def _end_visit(self, visit: Visit, instruction: Leave, output: bytes, reason: int = 0) -> None:
        self.strand.stack += visit.node.targets.get(instruction.port, ())
        self._shared.turn.steps.append(visit.step(self._shared.now, instruction, output, reason))

    # Undos

    @property
    def _undos(self) -> Lines:
        """Where an undo is kept: a pass whose failure could be tolerated keeps its own."""
        for loop in reversed(self.strand.loops):
            if loop.node.tolerate and not loop.node.forks:
                return loop.undos
        return self.strand.undos

    def inherit(self, kept: Lines) -> None:
        self._undos.take_over(kept)

    def _leave_with_undo(self, visit: Visit, instruction: Leave, handed_over: bytes) -> None:
        """For a node that has succeeded. It fails after all if its undo cannot be rendered."""
        visit.outcome, self.scope.now = Outcome.HAPPENED, self._shared.now
        output = self._keep(visit, instruction.output)
        if visit.node.undo:
            kept = [undos.render(visit, self.scope)]
        else:
            kept = [undos.read_undo(line) for line in paced(handed_over.split(b"\n")[:-1])]
            for undo in paced(kept):
                flow = (instruction.facts or {}).get("flow", "")
                undo.handed_over_by = undo.handed_over_by or f"{flow}.{undo.node_id}"
                undo.node_id, undo.passes = visit.node.id, visit.passes
        lines = [self._in_order(undo) for undo in paced(paced_sort(kept, attrgetter("order")))]
        self._shared.grow(sum(map(len, lines)))
        for line in lines:
            self._undos.append(line)
        self._end_visit(visit, instruction, output)

    def _in_order(self, undo: undos.Undo) -> bytes:
        state = self._shared.continuation
        undo.order = state.undos_kept = state.undos_kept + 1
        return undos.write_undo(undo)

    def undo_in_doubt(self, visit: Visit | None = None) -> undos.Undo | None:
        """For a visit that has not succeeded, by default the one at which the strand stands."""
        visit = visit or (self.strand.wait.visit if self.strand.wait else self.strand.failed)
        if not (visit and undos.is_in_doubt(visit)):
            return None
        self.scope.now, self.scope.work = self._shared.now, 0
        return undos.render_in_doubt(visit, self.scope)

    def _keep_undo_in_doubt(self, visit: Visit | None = None) -> None:
        if undo := self.undo_in_doubt(visit):
            self._undos.append(line := self._in_order(undo))
            self._shared.most_bytes += len(line)  # It is kept even if there is no room.

    # Failures

    def _report_unfilled_joins(self, loop_id: str) -> None:
        """When a pass or the run has no node left, a join that still lacks a wire gets a step."""
        shared = self._shared
        for id, count in sorted(self.strand.arrivals.items()):
            join, has_room = shared.nodes[id], shared.continuation.visits < shared.bounds.visits
            if join.loop == loop_id and id not in self.strand.visited and has_room:
                wires = f"only {count} of its {join.arrivals_needed} wires arrived"
                instruction = Leave(
                    "", facts={"message": f"{wires}, so the run did not go on from here"}
                )
                self._end_visit(
                    self._begin_visit(join), instruction, b"", Reason.REASON_JOIN_NEVER_FILLS
                )

    def stop_at(self, visit: Visit, fault: Fault) -> needs.Failed:
        """Fails the strand. All else is left as it stands, so that it can be retried from here."""
        self.strand.failed = visit
        message = attempts.for_operator(visit, fault.message)
        shown = encode(fault.output) if isinstance(fault, NodeFault) and fault.output else b""
        self._end_visit(visit, Leave("", facts={"message": message}), shown, fault.reason)
        return failure_at(visit.node.id, Fault(fault.reason, message))

    def _keep_error(self, visit: Visit, shown: dict[str, Json], error: dict[str, Json]) -> bytes:
        try:
            return self._keep(visit, shown | error)
        except Fault:
            # A full state must not hide why it is full. The error alone is small.
            self.strand.outputs.put(visit.node.id, error, text := encode(error))
            return text


def failure_at(node_id: str, fault: Fault) -> needs.Failed:
    return needs.Failed(Failure(reason=fault.reason, message=fault.message, node_id=node_id))
