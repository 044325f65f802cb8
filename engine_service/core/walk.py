"""The walk: a stack machine that does no I/O and reads no clock.

A depth-first walk is most simply a recursive function, but Python's call stack cannot be stored.
So the nodes still to be reached lie on a stack of our own. Leaving a node pushes the targets of
its port in reverse, which gives the same order. A loop notes the stack's height and pushes its
body; when the stack has drained to that height again, the pass is over.

Between any two moves, `continuation` is therefore the whole walk. Whoever drives it calls
`advance` with the time and with what has happened, and is told what the walk needs next.
"""

import uuid
from datetime import datetime, timedelta
from typing import assert_never

from msgspec import UNSET

from engine_service.core import limits, moves, needs
from engine_service.core.continuation import Continuation, Loop, Visit, Wait
from engine_service.core.expressions.scope import NO_INDEX, NO_ITEM, Scope
from engine_service.core.faults import Fault, short_name
from engine_service.core.graph import Graph
from engine_service.core.limits import Limits
from engine_service.core.needs import Answer, Need, NodeFault
from engine_service.core.nodes import approval
from engine_service.core.nodes.node import LoopNode
from engine_service.core.steps import ECHO_BYTES, Step
from engine_service.core.times import ZERO, write_duration
from engine_service.core.values import Json, encode, write_value
from ripresa.v1.continuation_pb2 import WaitKind
from ripresa.v1.reason_pb2 import Reason
from ripresa.v1.run_pb2 import Failure

_UNCATCHABLE = (Reason.REASON_ITERATION_LIMIT, Reason.REASON_VISIT_LIMIT)
_WORK_BETWEEN_CHECKPOINTS = 8 * limits.MIB


class Walk:
    # The visit that a fault in the current move belongs to.
    _visit: Visit

    def __init__(
        self,
        graph: Graph,
        run_id: str,
        input: Json,
        bounds: Limits,
        now: datetime,
        stored: bytes | None = None,
    ) -> None:
        self.continuation = state = (
            Continuation([graph.trigger.id]) if stored is None else Continuation.load(stored, graph)
        )
        # The steps of the visits that have ended. The driver takes them away as it stores them.
        self.steps: list[Step] = []
        self._nodes = graph.nodes
        self._run_id = run_id
        self._bounds = bounds
        self._now = now
        run = {"id": run_id, "flow": graph.name}
        self._scope = Scope(input, state.variables.values, state.outputs.values, run, now)
        self._show_innermost_loop()

    def advance(self, now: datetime, answer: Answer | None = None) -> Need:
        """Moves until the walk needs something."""
        self._now, work = now, 0
        while (need := self.move(answer)) is None:
            answer = None
            work += self._scope.work
            if work > _WORK_BETWEEN_CHECKPOINTS:
                return needs.Checkpoint()
        return need

    def move(self, answer: Answer | None = None) -> Need | None:
        """Makes one move: ends a wait, ends a pass, or reaches a node."""
        state = self.continuation
        self._scope.now, self._scope.work = self._now, 0
        try:
            if wait := state.wait:
                self._visit = wait.visit
                return self._look(wait, answer)
            if state.loops and len(state.stack) == state.loops[-1].floor:
                self._visit = state.loops[-1].visit
                self._end_pass(state.loops[-1])
                return None
            if not state.stack:
                return needs.Succeeded(encode(state.variables.values))
            node = self._nodes[state.stack.pop()]
            if node.id in state.visited:
                return None
            if node.arrivals_needed > 1:
                state.arrivals[node.id] = state.arrivals.get(node.id, 0) + 1
                if state.arrivals[node.id] < node.arrivals_needed:
                    return None
            if state.visits >= self._bounds.visits:
                message = f"a run may make {self._bounds.visits} visits"
                return _failed(node.id, Fault(Reason.REASON_VISIT_LIMIT, message))
            self._visit = Visit(node, state.visits, self._now)
            state.visited.add(node.id)
            state.visits += 1
            return self._make(self._visit, node.visit(self._scope))
        except Fault as fault:
            return self._fail(self._visit, fault)

    def withhold_effect(self) -> None:
        """Notes that the effect just asked for has not been sent, so it is safe to send later."""
        assert self.continuation.wait
        self.continuation.wait.kind = WaitKind.WAIT_KIND_RETRY

    # Visits

    def _make(self, visit: Visit, move: moves.Move) -> Need | None:
        match move:
            case moves.Leave():
                self._leave(visit, move)
            case moves.Assign():
                self._assign(visit, move.values)
            case moves.Pause():
                self._pause(visit, WaitKind.WAIT_KIND_DELAY, move.until)
            case moves.Ask():
                id = str(uuid.uuid5(uuid.NAMESPACE_OID, self._key(visit)))
                deadline = move.question.deadline
                self._wait(Wait(visit, WaitKind.WAIT_KIND_APPROVAL, deadline, True, id))
                return needs.Park(deadline, move.question)
            case moves.Send():
                self._wait(Wait(visit, WaitKind.WAIT_KIND_EFFECT, self._now))
                return needs.Effect(move.request, self._key(visit), move.at_most_once)
            case moves.EnterLoop():
                self._enter_loop(visit, move.items)
            case moves.BreakLoop():
                self._leave(visit, moves.Leave(port=""))
                self._leave_loop()
            case moves.Finish():
                given = self._scope.vars if move.output is UNSET else move.output
                output = write_value("the output", given)
                self._leave(visit, moves.Leave(port=""))
                return needs.Succeeded(output)
            case _:
                assert_never(move)
        return None

    def _leave(self, visit: Visit, move: moves.Leave) -> None:
        node, output = visit.node, b""
        if move.if_unwired and move.port not in node.targets:
            raise move.if_unwired
        if move.output is not UNSET:
            output = self._keep(visit, move.output)
            if move.level and len(output) > ECHO_BYTES:
                output = b""
        self._end_visit(visit, move.port, move.message, output, move.level)

    def _assign(self, visit: Visit, values: dict[str, Json]) -> None:
        variables, texts, growth = self.continuation.variables, {}, 0
        for name, value in values.items():
            text = texts[name] = self._write(f"vars.{name}", value)
            growth += variables.growth(name, text)
        self.continuation.make_room(growth)
        for name, value in values.items():
            variables.put(name, value, texts[name])
        small = sum(map(len, texts.values())) <= ECHO_BYTES
        self._end_visit(visit, "ok", output=encode(values) if small else b"")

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

    def _end_visit(
        self,
        visit: Visit,
        port: str,
        message: str = "",
        output: bytes = b"",
        level: int = 0,
        reason: int = 0,
    ) -> None:
        node = visit.node
        self.continuation.stack += node.targets.get(port, ())
        self.steps.append(
            Step(
                visit.position, node.id, node.kind, visit.start, self._now, visit.durable,
                port, message, output, level, reason,
            )
        )  # fmt: skip

    def _key(self, visit: Visit) -> str:
        return f"{self._run_id}:{visit.position}"

    # Waits

    def _pause(self, visit: Visit, kind: WaitKind.ValueType, until: datetime) -> None:
        self.continuation.slept += until - self._now
        parks = self.continuation.slept > self._bounds.inline_delay
        self._wait(Wait(visit, kind, until, parks))

    def _wait(self, wait: Wait) -> None:
        self.continuation.wait = wait
        if wait.parks:
            wait.visit.durable = True
            self.continuation.slept = ZERO

    def _look(self, wait: Wait, answer: Answer | None) -> Need | None:
        """Being woken proves nothing: only the time, or an answer, ends a wait."""
        visit, state = wait.visit, self.continuation
        if answer is None and (wait.approval_id or self._now < wait.until):
            return needs.Park(wait.until) if wait.parks else needs.Sleep(wait.until)
        state.wait = None
        match answer:
            case needs.Verdict():
                self._leave(visit, approval.follow(answer))
            case needs.Reply():
                self._leave(visit, moves.Leave("ok", answer.output, answer.message))
            case NodeFault():
                self._retry(visit, answer)
            case None if state.loops and state.loops[-1].visit is visit:
                self._begin_pass(state.loops[-1], may_pause=False)
            case None if wait.kind == WaitKind.WAIT_KIND_DELAY:
                message = f"waited {write_duration(self._now - visit.start)}"
                self._leave(visit, moves.Leave(message=message))
            case None:
                send = self._send_of(visit)
                if wait.kind == WaitKind.WAIT_KIND_EFFECT and send.at_most_once:
                    message = "the engine stopped while the request may have been on its way"
                    raise Fault(Reason.REASON_EFFECT_OUTCOME_UNKNOWN, message)
                return self._make(visit, send)
        return None

    def _send_of(self, visit: Visit) -> moves.Send:
        # Nothing else has changed since, so at the visit's own time this is the same request.
        self._scope.now = visit.start
        send = visit.node.visit(self._scope)
        assert isinstance(send, moves.Send)
        return send

    def _retry(self, visit: Visit, fault: NodeFault) -> None:
        send = self._send_of(visit)
        visit.failures += 1
        if fault.retry_after is not None and visit.failures < send.attempts:
            doubled = send.backoff.total_seconds() * 2 ** (visit.failures - 1)
            pause = max(doubled, fault.retry_after.total_seconds())
            if pause <= limits.WAIT.total_seconds():
                until = self._now + timedelta(seconds=pause)
                return self._pause(visit, WaitKind.WAIT_KIND_RETRY, until)
        if visit.failures > 1:
            fault.message += f" (attempt {visit.failures})"
        raise fault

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
            return self._pause(loop.visit, WaitKind.WAIT_KIND_DELAY, self._now + node.every(scope))
        state.visited -= node.body
        state.arrivals = {id: count for id, count in state.arrivals.items() if id not in node.body}
        state.outputs.forget(node.body)
        loop.passes += 1
        self._show_innermost_loop()
        if node.is_read:
            item = {"item": scope.item} if loop.items else {}
            self._keep(loop.visit, {**item, "index": scope.index})
        state.stack += node.targets.get("body", ())
        return None

    def _end_pass(self, loop: Loop) -> None:
        if loop.node.collect:
            result = self._write("a collected value", loop.node.collect.value(self._scope))
            self.continuation.make_room(len(result))
            loop.results.append(result)
        if loop.node.until and loop.node.until.holds(self._scope):
            return self._leave_loop()
        return self._begin_pass(loop, may_pause=True)

    def _leave_loop(self) -> None:
        loop = self._close_loop()
        self._visit = loop.visit
        self._leave(loop.visit, moves.Leave("done", loop.summary()))

    def _close_loop(self) -> Loop:
        loop = self.continuation.loops.pop()
        del self.continuation.stack[loop.floor :]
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
        loops, origin = self.continuation.loops, visit.node.id
        around = [visit, *(loop.visit for loop in loops)]
        caught = fault.reason not in _UNCATCHABLE and any(each.node.catches for each in around)
        shown = fault.output if isinstance(fault, NodeFault) else {}
        while True:
            if loops and loops[-1].visit is visit:
                shown = self._close_loop().summary()
            port = "error" if caught and visit.node.catches else ""
            output = self._keep_error(visit, shown, fault) if caught or shown else b""
            self._end_visit(visit, port, fault.message, output, reason=fault.reason)
            if port or not caught:
                return None if caught else _failed(origin, fault)
            visit, shown = loops[-1].visit, {}

    def _keep_error(self, visit: Visit, shown: dict[str, Json], fault: Fault) -> bytes:
        error = {"error": {"reason": short_name(fault.reason), "message": fault.message}}
        try:
            return self._keep(visit, shown | error)
        except Fault:
            # A full state must not hide why it is full. The error alone is small.
            self.continuation.outputs.put(visit.node.id, error, text := encode(error))
            return text


def _failed(node_id: str, fault: Fault) -> needs.Failed:
    return needs.Failed(Failure(reason=fault.reason, message=fault.message, node_id=node_id))
