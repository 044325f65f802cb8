"""The ways in which a visit ends. Each keeps its result in the state, and adds its step."""

from datetime import datetime

from msgspec import UNSET

from engine_service.core import attempts, moves, needs
from engine_service.core.continuation import Continuation, Visit
from engine_service.core.expressions.scope import Scope
from engine_service.core.faults import Fault
from engine_service.core.moves import Leave
from engine_service.core.needs import NodeFault
from engine_service.core.nodes.node import Node
from engine_service.core.steps import Step
from engine_service.core.values import Json, encode, write_value
from ripresa.v1.reason_pb2 import Reason
from ripresa.v1.run_pb2 import Failure


class VisitLog:
    """The half of `Walk` that writes down what the other half decides."""

    def __init__(self, continuation: Continuation, scope: Scope, now: datetime) -> None:
        self.continuation = continuation
        # The steps of the visits that have ended. The driver takes them away as it stores them.
        self.steps: list[Step] = []
        self._scope = scope
        self._now = now

    def _leave(self, visit: Visit, move: Leave) -> None:
        if move.if_unwired and move.port not in visit.node.targets:
            raise move.if_unwired
        self._end_visit(
            visit, move, b"" if move.output is UNSET else self._keep(visit, move.output)
        )

    def _assign(self, visit: Visit, move: moves.Assign) -> None:
        state, texts, growth, size = self.continuation, {}, 0, 0
        for name, value in move.values.items():
            text = texts[name] = self._write(f"vars.{name}", value)
            growth, size = growth + state.variables.growth(name, text), size + len(text)
        state.make_room(growth)
        state.variables.put_all(move.values, texts, growth)
        # Large values are not shown, and so need not be written a second time.
        is_shown = size <= visit.node.shown_bytes
        self._end_visit(visit, move.leave, encode(move.values) if is_shown else b"")

    def _keep(self, visit: Visit, output: Json) -> bytes:
        """Makes this `steps.<id>`, if any expression reads that."""
        text, outputs = self._write(f"steps.{visit.node.id}", output), self.continuation.outputs
        if visit.node.is_read:
            self.continuation.make_room(outputs.growth(visit.node.id, text))
            outputs.put(visit.node.id, output, text)
        return text

    def _write(self, what: str, value: Json) -> bytes:
        text = write_value(what, value)
        self._scope.charge(len(text))
        return text

    def _end_visit(self, visit: Visit, move: Leave, output: bytes, reason: int = 0) -> None:
        self.continuation.stack += visit.node.targets.get(move.port, ())
        self.steps.append(visit.step(self._now, move, output, reason))

    def _note_unfilled(self, join: Node, arrivals: int) -> None:
        wires = f"only {arrivals} of its {join.arrivals_needed} wires arrived"
        move = Leave("", facts={"message": f"{wires}, so the run did not go on from here"})
        visit = self.continuation.begin_visit(join, self._now)
        self._end_visit(visit, move, b"", Reason.REASON_JOIN_NEVER_FILLS)

    def _stop(self, visit: Visit, fault: Fault) -> needs.Failed:
        """Fails the run. All else is left as it stands, so that it can be retried from here."""
        self.continuation.failed = visit
        message = attempts.for_operator(visit, fault.message)
        shown = encode(fault.output) if isinstance(fault, NodeFault) and fault.output else b""
        self._end_visit(visit, Leave("", facts={"message": message}), shown, fault.reason)
        return failure_at(visit.node.id, Fault(fault.reason, message))

    def _keep_error(self, visit: Visit, shown: dict[str, Json], error: dict[str, Json]) -> bytes:
        try:
            return self._keep(visit, shown | error)
        except Fault:
            # A full state must not hide why it is full. The error alone is small.
            self.continuation.outputs.put(visit.node.id, error, text := encode(error))
            return text


def failure_at(node_id: str, fault: Fault) -> needs.Failed:
    return needs.Failed(Failure(reason=fault.reason, message=fault.message, node_id=node_id))
