"""Drives the real walk on a virtual clock, with a `MockWorld` in place of the real one.

A mock's answer is told to the walk at once, with the time at which it will come. A run and all its
children share one heap of such times, so that what happens side by side does not add up.
"""

import heapq
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from engine_service.core import needs
from engine_service.core.events import Event
from engine_service.core.faults import Fault
from engine_service.core.graph import Graph
from engine_service.core.graph.flow_set import FlowSet
from engine_service.core.graph.ties import Callee, check_descent, not_found
from engine_service.core.limits import Limits
from engine_service.core.mock_world import Halt, MockWorld
from engine_service.core.nodes.node import LoopNode
from engine_service.core.nodes.subflow import child_fault, child_reply
from engine_service.core.nodes.trigger import key_in_use
from engine_service.core.pacing import pace
from engine_service.core.recording import Recording
from engine_service.core.steps import Step, open_steps
from engine_service.core.times import put_time
from engine_service.core.values import Json
from engine_service.core.walk import Walk, stored
from engine_service.core.walk.continuation import Continuation, Wait
from engine_service.core.walk.origin import as_read
from engine_service.core.walk.turn import Turn
from ripresa.v1.engine_service_pb2 import Mock
from ripresa.v1.reason_pb2 import Reason
from ripresa.v1.run_pb2 import (
    RUN_STATE_CANCELLED,
    RUN_STATE_FAILED,
    RUN_STATE_SUCCEEDED,
    Failure,
    Run,
)

START = datetime(2030, 1, 1, tzinfo=UTC)

_MOST_TURNS = 20_000
_LAST_START_YEAR = 8000
# Leaves room for the longest wait.
_LAST_YEAR = 9990
# A checkpoint stands for much work, and so for many turns.
_TURNS_IN_A_CHECKPOINT = 500


@dataclass(eq=False)
class _Simulated:
    """A run, or one of its descendants."""

    run: Run
    graph: Graph
    walk: Walk
    # The flows from the root's down to its own.
    chain: list[str]
    parent: "tuple[_Simulated, Wait] | None" = None
    children: "dict[str, _Simulated]" = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)
    has_undos_coming: bool = False
    # Its newest place in the heap.
    ticket: int = 0


@dataclass
class Simulation:
    flows: FlowSet
    mocks: Mapping[str, Sequence[Mock]]
    limits: Limits
    now: datetime = START
    # Every flow, node and port that some run took.
    taken: set[tuple[str, str, str]] = field(default_factory=set)
    recording: Recording = field(default_factory=Recording)
    # The root run is cancelled when it first waits at this node, or as soon as it has passed it.
    cancel_at: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    _turns: int = 0
    # When each run goes on. At one instant children go first, so their parent sees them all.
    _heap: list[tuple[datetime, int, int, _Simulated]] = field(default_factory=list)
    _tickets: "itertools.count[int]" = field(default_factory=itertools.count)
    # By flow and key, the last child that was started with it.
    _key_holders: dict[tuple[str, str], Run] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._world = MockWorld(self.mocks, self.recording)

    def run(self, input: Json, event: Event | None = None) -> tuple[Run, list[Step]]:
        if self.now.year > _LAST_START_YEAR:
            raise Fault(
                Reason.REASON_VALUE_OUT_OF_RANGE, f"start_time is after the year {_LAST_START_YEAR}"
            )
        graph, key, refusal = self.flows.graphs[0], None, None
        try:
            key = graph.trigger.admit(input, event)
        except Fault as fault:
            refusal = fault
        root = self._start(graph, input, key, [])
        put_time((run := root.run).start_time, self.now)
        try:
            if refusal:
                raise refusal
            while not run.state:
                pace()
                time, _, ticket, each = heapq.heappop(self._heap)
                if ticket == each.ticket and not each.run.state:
                    self.now = max(self.now, time)
                    self._take_turn(each)
        except Fault as fault:
            _fail(run, Halt(fault.reason, fault.message, root.graph.trigger.id).failure)
        except Halt as halt:
            _fail(run, halt.failure)
        put_time(run.end_time, self.now)
        return run, sorted([*root.steps, *self._open_steps(root)], key=lambda step: step.position)

    def _start(self, graph: Graph, input: Json, key: str | None, chain: list[str]) -> _Simulated:
        number = next(self._tickets) if chain else 0
        run = Run(id=f"00000000-0000-7000-8000-{number:012}", flow=graph.name, key=key or "")
        state, origin = Continuation.fresh(graph, self.now), as_read(self.now, key, self.labels)
        walk = Walk(graph, run.id, input, self.limits, self.now, state, origin)
        self._wake(started := _Simulated(run, graph, walk, [*chain, graph.name]), self.now)
        return started

    def _wake(self, each: _Simulated, time: datetime) -> None:
        each.ticket = next(self._tickets)
        heapq.heappush(self._heap, (time, -len(each.chain), each.ticket, each))

    def _take_turn(self, each: _Simulated) -> None:
        turn = each.walk.advance(self.now)
        if turn.bug:
            raise turn.bug
        self._count(each, turn)
        for wait in turn.stop:
            if child := each.children.get(wait.visit.subject_id):
                self._cancel(child, keeps_undos=wait.keeps_undos)
        if self._is_time_to_cancel(each, turn):
            return None
        if isinstance(turn.next, needs.Ending):
            return self._end(each, turn.next)
        for wait in turn.attend.values():
            self._attend(each, wait)
        if time := self.now if turn.next else each.walk.wake_time:
            self._wake(each, time)
        return None

    def _is_time_to_cancel(self, each: _Simulated, turn: Turn) -> bool:
        """An effect at that node is sent first, as if the cancel came while it was in flight."""
        if each.parent or not self.cancel_at or each.walk.is_cancelled:
            return False
        waits = [wait for wait in each.walk.waits if wait.visit.node.id == self.cancel_at]
        if not (waits or any(step.node_id == self.cancel_at for step in turn.steps)):
            return False
        for wait in turn.attend.values():
            if isinstance(wait.need, needs.Effect | needs.Call) and waits:
                self._attend(each, wait)
            else:
                each.walk.put_back(wait, self.now)
        self._cancel(each)
        return True

    def _cancel(self, each: _Simulated, *, keeps_undos: bool = False) -> None:
        if _may_owe_undos(each):
            each.walk.cancel(keeps_undos=keeps_undos)
            self._wake(each, self.now)
        else:
            for child in list(each.children.values()):
                self._cancel(child)
            self._end(each, needs.Cancelled())

    def _count(self, each: _Simulated, turn: Turn) -> None:
        each.steps += turn.steps
        self._note_ports(each, turn.steps)
        is_heavy = (
            isinstance(turn.next, needs.Checkpoint) and len(turn.steps) < _TURNS_IN_A_CHECKPOINT
        )
        self._turns += len(turn.steps) + (_TURNS_IN_A_CHECKPOINT if is_heavy else 1)
        if self._turns > _MOST_TURNS or self.now.year > _LAST_YEAR:
            message = f"a simulation may make {_MOST_TURNS:,} visits and attempts, fewer if heavy"
            raise Halt(Reason.REASON_VISIT_LIMIT, message)

    def _note_ports(self, each: _Simulated, steps: list[Step]) -> None:
        for step in (step for step in steps if not step.undo):
            self.taken.add((each.graph.name, step.node_id, step.port))
            node = each.graph.nodes[step.node_id]
            if isinstance(node, LoopNode) and step.progress and step.progress.begun:
                self.taken.add((each.graph.name, step.node_id, node.body_port))

    def _open_steps(self, each: _Simulated) -> list[Step]:
        steps = open_steps(stored.as_message(each.walk.continuation))
        self._note_ports(each, steps)
        return steps

    def _end(self, each: _Simulated, ending: needs.Ending) -> None:
        if isinstance(ending, needs.Failed):
            _fail(each.run, ending.failure)
        elif isinstance(ending, needs.Cancelled):
            each.run.state = RUN_STATE_CANCELLED
        else:
            each.run.state, each.run.output_json = RUN_STATE_SUCCEEDED, ending.output.decode()
        handed_over = ending.undos if isinstance(ending, needs.Succeeded) else b""
        each.run.undos_left = 0 if isinstance(ending, needs.Succeeded) else each.walk.undos_left
        if each.parent:
            parent, wait = each.parent
            del parent.children[each.run.id]
            if any(step.durable for step in (*each.steps, *self._open_steps(each))):
                parent.walk.tell(wait, needs.NotYet(self.now), self.now)
            if isinstance(ending, needs.Succeeded):
                parent.walk.tell(
                    wait, child_reply(each.run.flow, ending.output, handed_over), self.now
                )
            else:
                parent.walk.tell(wait, child_fault(each.run), self.now)
            parent.has_undos_coming |= bool(handed_over)
            self._wake(parent, self.now)

    def _attend(self, each: _Simulated, wait: Wait) -> None:
        if not wait.visit.subject_id:  # A child says itself when it has ended.
            try:
                self._answer(each, wait)
            except Fault as fault:
                each.walk.tell(wait, fault, self.now)

    def _answer(self, each: _Simulated, wait: Wait) -> None:
        """Raises the fault with which the node fails at once."""
        prefix = f"{each.graph.name}." if each.parent else ""
        if (mocked := self._world.answer(each.run.id, prefix, wait, self.now)) is None:
            assert isinstance(wait.need, needs.Call)
            return self._start_child(each, wait, wait.need)
        if mocked.parks:
            each.walk.tell(wait, needs.NotYet(mocked.at), self.now)
        return each.walk.tell(wait, mocked.answer, mocked.at)

    def _start_child(self, parent: _Simulated, wait: Wait, call: needs.Call) -> None:
        check_descent(parent.chain, Callee(call.flow), self.flows.calls)
        graph = next((graph for graph in self.flows.graphs if graph.name == call.flow), None)
        if graph is None:
            message = f"{not_found(Callee(call.flow)).message}, and no mock"
            raise Halt(Reason.REASON_MOCK_MISSING, message, wait.visit.node.id)
        key = graph.trigger.admit(call.input)
        if key and (holder := self._key_holders.get((graph.name, key))) and not holder.state:
            raise key_in_use(key)
        child = self._start(graph, call.input, key, parent.chain)
        if key:
            self._key_holders[graph.name, key] = child.run
        child.parent, parent.children[child.run.id] = (parent, wait), child
        parent.walk.attach(wait, child.run.id)


def _may_owe_undos(each: _Simulated) -> bool:
    if each.walk.undos_left or each.walk.is_undoing or each.has_undos_coming:
        return True
    return any(map(_may_owe_undos, each.children.values()))


def _fail(run: Run, failure: Failure) -> None:
    run.state = RUN_STATE_FAILED
    run.failure.CopyFrom(failure)
