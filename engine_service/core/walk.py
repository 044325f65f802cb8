"""The walk: a stack machine that does no I/O and reads no clock.

A depth-first walk is most simply a recursive function, but Python's call stack cannot be stored.
So the nodes still to be reached lie on a stack of our own. Leaving a node pushes the targets of
its port in reverse, which gives the same order. A loop notes the stack's height and pushes its
body; when the stack has drained to that height again, the pass is over.

Between any two moves, `continuation` is therefore the whole walk. Whoever drives it calls
`advance` with the time and with what has happened, and is told what the walk needs next.
"""

from datetime import datetime
from typing import assert_never

from msgspec import UNSET

from engine_service.core import attempts, limits, moves, needs
from engine_service.core.continuation import Continuation, Loop, Visit, Wait
from engine_service.core.expressions.scope import NO_INDEX, NO_ITEM, Scope
from engine_service.core.faults import Fault, short_name
from engine_service.core.graph import Graph
from engine_service.core.limits import Limits
from engine_service.core.moves import Leave
from engine_service.core.needs import Answer, Need, NodeFault
from engine_service.core.nodes.effect import EffectNode
from engine_service.core.nodes.node import LoopNode
from engine_service.core.outcomes import Outcome, Postponed
from engine_service.core.pacing import pace
from engine_service.core.values import Json, encode, write_value
from engine_service.core.visits import VisitLog, failure_at
from ripresa.v1.continuation_pb2 import (
    WAIT_KIND_DELAY,
    WAIT_KIND_EFFECT,
    WAIT_KIND_RETRY,
    WAIT_KIND_START,
    WaitKind,
)
from ripresa.v1.reason_pb2 import Reason

_UNCATCHABLE = (Reason.REASON_ITERATION_LIMIT, Reason.REASON_VISIT_LIMIT, Reason.REASON_INTERNAL)
_TIMED = (WAIT_KIND_DELAY, WAIT_KIND_RETRY, WAIT_KIND_START)
_WORK_BETWEEN_CHECKPOINTS = 8 * limits.MIB
_NO_PORT = Leave(port="")


class Walk(VisitLog):
    # The visit that a fault in the current move belongs to.
    _visit: Visit

    def __init__(
        self,
        graph: Graph,
        run_id: str,
        input: Json,
        bounds: Limits,
        now: datetime,
        continuation: Continuation,
    ) -> None:
        run, variables = {"id": run_id, "flow": graph.name}, continuation.variables.values
        scope = Scope(input, variables, continuation.outputs.values, run, now)
        super().__init__(continuation, scope, now)
        self._nodes = graph.nodes
        self._run_id = run_id
        self._bounds = bounds
        self._show_innermost_loop()

    def advance(self, now: datetime, answer: Answer | None = None) -> Need:
        """Moves until the walk needs something."""
        self._now, work, wait = now, 0, self.continuation.wait
        ends_attempt = answer is not None and wait is not None and wait.kind == WAIT_KIND_EFFECT
        try:
            while (need := self.move(answer)) is None:
                answer = None
                work += self._scope.work
                if work > _WORK_BETWEEN_CHECKPOINTS:
                    return needs.Checkpoint()
                pace()
        except Exception as error:
            if not ends_attempt:
                raise
            # The attempt's end is not stored yet. If this broke the resume, each of the next four
            # would send the effect again, and break in the same place.
            fault = Fault(Reason.REASON_INTERNAL, attempts.engine_fault(error))
            return needs.Failed(self._stop(self._visit, fault).failure, error)
        return need

    def move(self, answer: Answer | None = None) -> Need | None:
        """Makes one move: ends a wait, ends a pass, or reaches a node."""
        state = self.continuation
        self._scope.now, self._scope.work = self._now, 0
        try:
            if state.wait:
                self._visit = state.wait.visit
                return self._look(state.wait, answer)
            if state.loops and len(state.stack) == state.loops[-1].floor:
                self._visit = state.loops[-1].visit
                self._report_unfilled_joins(self._visit.node.id)
                self._end_pass(state.loops[-1])
                return None
            if state.stack:
                return self._reach()
            self._report_unfilled_joins("")
            return needs.Succeeded(encode(state.variables.values))
        except Fault as fault:
            return self._fail(self._visit, fault)

    # Visits

    def _reach(self) -> Need | None:
        state = self.continuation
        node = self._nodes[state.stack.pop()]
        if node.id in state.visited:
            return None
        if node.arrivals_needed > 1:
            state.arrivals[node.id] = state.arrivals.get(node.id, 0) + 1
            if state.arrivals[node.id] < node.arrivals_needed:
                return None
        if state.visits >= self._bounds.visits:
            state.stack.append(node.id)
            message = f"a run may make {self._bounds.visits} visits"
            return failure_at(node.id, Fault(Reason.REASON_VISIT_LIMIT, message))
        self._visit = state.begin_visit(node, self._now)
        return self._make(self._visit, node.visit(self._scope))

    def _make(self, visit: Visit, move: moves.Move) -> Need | None:
        match move:
            case Leave():
                self._leave(visit, move)
            case moves.Assign():
                self._assign(visit, move)
            case moves.Pause():
                self._pause(visit, WAIT_KIND_DELAY, move.until)
            case moves.Send():
                self.continuation.wait = Wait(visit, WAIT_KIND_EFFECT, self._now)
                key, once = f"{self._run_id}:{visit.first.position}", move.at_most_once
                return needs.Effect(move.request, move.timeout, key, once, visit.reached)
            case needs.Question() | needs.Listen() | needs.Call():
                self.continuation.wait = Wait(visit, move.kind, move.until)
                return move
            case moves.EnterLoop():
                self._enter_loop(visit, move.items)
            case moves.BreakLoop():
                self._leave(visit, _NO_PORT)
                self._leave_loop()
            case moves.Finish():
                given = self._scope.vars if move.output is UNSET else move.output
                output = write_value("the output", given)
                self._leave(visit, _NO_PORT)
                return needs.Succeeded(output)
            case _:
                assert_never(move)
        return None

    def _report_unfilled_joins(self, loop_id: str) -> None:
        """When a pass or the run has no branch left, a join that still lacks a wire gets a step."""
        state = self.continuation
        for id, count in sorted(state.arrivals.items()):
            node, has_room = self._nodes[id], state.visits < self._bounds.visits
            if node.loop == loop_id and id not in state.visited and has_room:
                self._note_unfilled(node, count)

    # Waits

    def _pause(
        self, visit: Visit, kind: WaitKind.ValueType, until: datetime, why: str = ""
    ) -> None:
        state = self.continuation
        state.wait = Wait(visit, kind, until, last_error=why)
        state.slept += until - self._now
        if state.slept > self._bounds.inline_delay:
            state.park()

    def _look(self, wait: Wait, answer: Answer | None) -> Need | None:
        """Being woken proves nothing: only the time, or an answer, ends a wait."""
        visit, state = wait.visit, self.continuation
        if answer is None and wait.kind in _TIMED and self._now < wait.until:
            return needs.Park(wait.until) if wait.parks else needs.Sleep(wait.until)
        state.wait = None
        if wait.kind == WAIT_KIND_EFFECT:
            return self._end_attempt(visit, answer)
        if isinstance(answer, Fault):
            raise answer
        if answer is not None:
            self._leave(visit, visit.node.conclude(answer))
        elif state.loops and state.loops[-1].visit is visit:
            self._begin_pass(state.loops[-1], may_pause=False)
        elif wait.kind in (WAIT_KIND_DELAY, WAIT_KIND_START):
            self._leave(visit, Leave())
        else:
            return self._make(visit, self._move_again(visit))
        return None

    def _move_again(self, visit: Visit) -> moves.Move:
        # Nothing else has changed since, so at the visit's own time this is the very same move.
        self._scope.now = visit.first.start
        return visit.node.visit_again(self._scope)

    def _end_attempt(self, visit: Visit, answer: Answer | None) -> Need | None:
        if answer is None:
            attempts.note_crash(visit)
            return self._make(visit, self._move_again(visit))
        if isinstance(answer, Postponed):
            self._pause(visit, WAIT_KIND_RETRY, self._now + answer.pause, answer.message)
            self.continuation.park()
        elif isinstance(answer, Fault):
            pause = attempts.note_failure(visit, self._move_again(visit), answer)
            why = visit.node.discreet(answer).message
            self._pause(visit, WAIT_KIND_RETRY, self._now + pause, why)
        else:
            visit.outcome = Outcome.HAPPENED
            self._leave(visit, visit.node.conclude(answer))
        return None

    # Loops

    def _enter_loop(self, visit: Visit, items: list[Json]) -> None:
        assert isinstance(visit.node, LoopNode)
        self._check_passes(len(items))
        text = self._write("the list of items", items)
        self.continuation.make_room(len(text))
        loop = Loop(visit, visit.node, len(self.continuation.stack), items, text)
        self.continuation.loops.append(loop)
        self._begin_pass(loop, may_pause=False)

    def _begin_pass(self, loop: Loop, *, may_pause: bool) -> None:
        node, state, scope = loop.node, self.continuation, self._scope
        scope.index = loop.passes
        if not node.wants_pass(scope, loop.passes, loop.items):
            return self._leave_loop()
        self._check_passes(loop.passes + 1)
        if node.every and may_pause:
            return self._pause(loop.visit, WAIT_KIND_DELAY, self._now + node.every(scope))
        state.forget(node.body)
        loop.passes += 1
        self._show_innermost_loop()
        if node.is_read:
            item = {"item": scope.item} if loop.items else {}
            self._keep(loop.visit, {**item, "index": scope.index})
        state.stack += node.targets.get("body", ())
        return None

    def _end_pass(self, loop: Loop) -> None:
        if loop.node.collect and len(loop.results) < loop.passes:
            result = self._write("a collected value", loop.node.collect.value(self._scope))
            self.continuation.make_room(len(result))
            loop.results.append(result)
        if loop.node.until and loop.node.until.holds(self._scope):
            self._leave_loop()
        else:
            self._begin_pass(loop, may_pause=True)

    def _leave_loop(self) -> None:
        loop = self._close_loop()
        self._visit = loop.visit
        self._leave(loop.visit, Leave("done", loop.summary(), {"passes": str(loop.passes)}))

    def _close_loop(self) -> Loop:
        loop = self.continuation.close_loop()
        self._show_innermost_loop()
        return loop

    def _show_innermost_loop(self) -> None:
        self._scope.item, self._scope.index = NO_ITEM, NO_INDEX
        for loop in self.continuation.loops:
            self._scope.index = loop.passes - 1
            if loop.items:
                self._scope.item = loop.items[loop.passes - 1]

    def _check_passes(self, passes: int) -> None:
        if passes > self._bounds.passes:
            message = f"it needs {passes:,} passes or more; a loop may make {self._bounds.passes}"
            raise Fault(Reason.REASON_ITERATION_LIMIT, message)

    # Failures

    def _fail(self, visit: Visit, fault: Fault) -> Need | None:
        """Takes the nearest `error` wire: the node's own, or else an open loop's."""
        state, fault = self.continuation, visit.node.discreet(fault)
        around = [visit, *(loop.visit for loop in state.loops)]
        if fault.reason in _UNCATCHABLE or not any(each.node.catches for each in around):
            return self._stop(visit, fault)
        facts = {"message": fault.message}
        shown = fault.output if isinstance(fault, NodeFault) else {}
        error = {"reason": short_name(fault.reason), "message": fault.message}
        if isinstance(visit.node, EffectNode):
            error["outcome"] = visit.outcome.name.lower()
        while True:
            if state.loops and state.loops[-1].visit is visit:
                shown = self._close_loop().summary()
            move = Leave("error" if visit.node.catches else "", facts=facts)
            output = self._keep_error(visit, shown, {"error": error})
            self._end_visit(visit, move, output, fault.reason)
            if visit.node.catches:
                return None
            visit, shown = state.loops[-1].visit, {}
