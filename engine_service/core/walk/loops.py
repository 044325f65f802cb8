"""A strand's loops, and the way of a failure out through them.

A loop notes the stack's height and pushes its body. When the stack has drained to that height
again, the pass is over. A node that forks is a loop too, but its passes are strands of their own.
"""

from datetime import datetime
from operator import itemgetter

from engine_service.core import limits, needs
from engine_service.core.expressions.scope import Scope
from engine_service.core.faults import Fault, short_name
from engine_service.core.instructions import Leave
from engine_service.core.needs import NodeFault
from engine_service.core.nodes.effect import EffectNode
from engine_service.core.nodes.node import LoopNode
from engine_service.core.paced import paced, paced_sort
from engine_service.core.steps import Passes
from engine_service.core.values import Json, encode
from engine_service.core.walk import attempts, undos
from engine_service.core.walk.bindings import Lines
from engine_service.core.walk.continuation import Loop, Loser, Strand, Visit, Wait
from engine_service.core.walk.visits import Shared, VisitLog
from ripresa.text import clip
from ripresa.v1.continuation_pb2 import WAIT_KIND_DELAY, WaitKind
from ripresa.v1.reason_pb2 import Reason

UNCATCHABLE = (Reason.REASON_ITERATION_LIMIT, Reason.REASON_VISIT_LIMIT, Reason.REASON_INTERNAL)
# Of each message in a loop's `failures`. The step that failed has all of it.
_MESSAGE_CHARACTERS = 300


class Loops(VisitLog):
    """The part of `Walker` that keeps its loops."""

    # The visit that a fault raised now would belong to.
    visit: Visit

    def __init__(
        self, shared: Shared, strand: Strand, scope: Scope, passes: Passes, outer_bytes: int
    ) -> None:
        super().__init__(shared, strand, scope, outer_bytes)
        self._outside = scope.item, scope.index, passes
        self._show_innermost_loop()

    def _pause(
        self, visit: Visit, kind: WaitKind.ValueType, until: datetime, why: str = ""
    ) -> Wait:
        shared, state = self._shared, self._shared.continuation
        wait = self.strand.wait = Wait(visit, kind, until, last_error=why)
        state.slept += until - shared.now
        if state.slept > shared.bounds.inline_delay:
            state.park_for(wait)
        return wait

    def _enter_loop(self, visit: Visit, items: list[Json]) -> None:
        node, shared = visit.node, self._shared
        assert isinstance(node, LoopNode)
        self._check_passes(len(items))
        if (least := shared.continuation.visits + len(items) * node.least_visits) > (
            shared.bounds.visits
        ):
            raise shared.bounds.too_many_visits(least)
        text = self._write("the list of items", items, limits.LOOP_BYTES)
        shared.grow(len(text))
        loop = Loop(visit, node, len(self.strand.stack), items, text)
        self.strand.loops.append(loop)
        if not node.forks:
            self._begin_pass(loop, may_pause=False)

    def _begin_pass(self, loop: Loop, *, may_pause: bool) -> None:
        node, scope = loop.node, self.scope
        scope.index = loop.passes
        if not node.wants_pass(scope, loop.passes, loop.items):
            return self._leave_loop()
        self._check_passes(loop.passes + 1)
        if node.every and may_pause:
            length = self._shared.bounds.check_wait(node.every(scope))
            self._pause(loop.visit, WAIT_KIND_DELAY, self._shared.now + length)
            return None
        self.strand.forget(node.body)
        loop.passes += 1
        self._show_innermost_loop()
        self._keep_pass(loop)
        self.strand.stack += node.targets.get("body", ())
        return None

    def _keep_pass(self, loop: Loop) -> None:
        """Inside its body, a loop's `steps.<id>` holds the pass, so that inner loops can see it."""
        if loop.node.is_read and not loop.node.branches:
            item = {"item": self.scope.item} if loop.items else {}
            self._keep(loop.visit, {**item, "index": self.scope.index})

    def _end_pass(self, loop: Loop) -> None:
        loop.succeeded = loop.passes - loop.failures.count
        if loop.undos.count:  # The pass has succeeded, so they are no longer its own.
            self.strand.loops.pop()
            self.inherit(loop.undos)
            self.strand.loops.append(loop)
        # After a tolerated failure, or a retry, this pass has been counted already.
        if loop.node.collect and loop.results.count < loop.succeeded:
            self._collect(loop, loop.node.collect.value(self.scope))
        if loop.node.until and loop.node.until.holds(self.scope):
            self._leave_loop()
        else:
            self._begin_pass(loop, may_pause=True)

    def _collect(self, loop: Loop, value: Json) -> None:
        text = self._write("a collected value", value)
        limits.check_size("the loop's data", loop.size + len(text), limits.LOOP_BYTES)
        self._shared.grow(len(text) + 1)
        loop.results.append(text)

    def _leave_loop(self, port: str = "done") -> None:
        loop = self._close_loop()
        self.visit = loop.visit
        # A `parallel`'s branches each had room for their own writes, but perhaps not for all.
        if loop.node.branches:
            limits.check_size("the run's state", self.state_bytes, limits.STATE_BYTES)
        facts, variant = {"passes": str(loop.passes)}, "" if port else "stopped"
        if loop.node.branches:
            facts["succeeded"] = str(loop.succeeded)
        self._leave(loop.visit, Leave(port, _summary(loop), facts, variant))
        self._shared.turn.steps[-1].progress = loop.progress

    def _close_loop(self) -> Loop:
        loop = self.strand.close_loop()
        if loop.undos.count:
            self.inherit(loop.undos)
        if loop.node.forks and loop.passes:
            # As after any loop, so that a retry can tell that its passes have been made.
            self.strand.visited.update(loop.node.targets.get(loop.node.body_port, ()))
        if loop.node.branches:
            for index in sorted(loop.results.values()):
                self.strand.variables.take_over(loop.branches[index].variables)
                self.strand.outputs.take_over(loop.branches[index].outputs)
        self._show_innermost_loop()
        return loop

    def _show_innermost_loop(self) -> None:
        scope = self.scope
        scope.item, scope.index, self.passes = self._outside
        for loop in self.strand.loops:
            if not loop.node.forks:
                scope.index = loop.passes - 1
                self.passes += ((loop.node.id, scope.index),)
                if loop.items:
                    scope.item = loop.items[scope.index]

    def _check_passes(self, passes: int) -> None:
        if passes > self._shared.bounds.passes:
            raise self._shared.bounds.too_many_passes(passes)

    # Failures

    def catches(self, visit: Visit, reason: int) -> bool:
        """Whether this strand goes on after that visit has failed."""
        return reason not in UNCATCHABLE and (
            visit.node.catches
            or any(
                loop.node.catches or (loop.visit is not visit and has_tolerance(loop))
                for loop in self.strand.loops
            )
        )

    def fail(self, visit: Visit, fault: Fault) -> needs.Failed | None:
        """Takes the nearest way out: the node's `error` wire, or a loop's `tolerate` or wire."""
        loops, fault = self.strand.loops, visit.node.discreet(fault)
        if not self.catches(visit, fault.reason):
            return self.stop_at(visit, fault)
        self._keep_undo_in_doubt(visit)
        facts, listed = {"message": fault.message}, attempts.for_operator(visit, fault.message)
        shown = fault.output if isinstance(fault, NodeFault) else {}
        error = {"reason": short_name(fault.reason), "message": fault.message}
        if isinstance(visit.node, EffectNode):
            error["outcome"] = visit.outcome.name.lower()
        while True:
            loop = self._close_loop() if loops and loops[-1].visit is visit else None
            instruction = Leave("error" if visit.node.catches else "", facts=facts)
            output = self._keep_error(visit, _summary(loop) if loop else shown, {"error": error})
            self._end_visit(visit, instruction, output, fault.reason)
            self._shared.turn.steps[-1].progress = loop.progress if loop else None
            if visit.node.catches:
                return None
            loop = loops[-1]
            is_tolerated = has_tolerance(loop)
            note_failed_pass(loop, loop.passes - 1, fault.reason, listed)
            if is_tolerated:
                if not undos.put_off(self._shared.continuation, Loser(loop.undos), self.passes):
                    self._shared.make_due(loop.undos)
                loop.undos = Lines()
                del self.strand.stack[loop.floor :]
                self.strand.forget(loop.node.body)
                return None
            visit = loop.visit


def has_tolerance(loop: Loop) -> bool:
    """Whether one more pass may fail. Failures take room too, and none is ever left out."""
    allowed = loop.total - loop.node.need if loop.node.need else loop.node.tolerate
    return loop.failures.count < allowed and loop.size < limits.LOOP_BYTES


def note_failed_pass(loop: Loop, index: int, reason: Reason.ValueType, message: str) -> None:
    message = clip(message, _MESSAGE_CHARACTERS)
    loop.failures.append(encode({"index": index, "reason": short_name(reason), "message": message}))


def _summary(loop: Loop) -> dict[str, Json]:
    node, results, failures = loop.node, loop.results.values(), loop.failures.values()
    if node.branches:
        results = [node.branches[index] for index in results]
    elif node.forks:
        results = [value for _, value in paced(paced_sort(results, itemgetter(0)))]
    return node.summary(loop.passes, results, paced_sort(failures, itemgetter("index")))
