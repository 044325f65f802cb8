"""Drives the real walk on a virtual clock, with mocks in place of the world."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import assert_never

from engine_service.core import mocks, needs, stored
from engine_service.core.continuation import Continuation, Visit
from engine_service.core.faults import Fault, quote
from engine_service.core.graph import Graph
from engine_service.core.graph.flow_set import FlowSet
from engine_service.core.graph.ties import Callee, check_descent, not_found
from engine_service.core.limits import Limits
from engine_service.core.needs import Answer, Reply
from engine_service.core.nodes.subflow import outcome_of
from engine_service.core.pacing import pace
from engine_service.core.recording import Recording
from engine_service.core.schemas import Schema
from engine_service.core.steps import Step, open_steps
from engine_service.core.times import put_time, write_time
from engine_service.core.values import Json, decode, read_payload
from engine_service.core.walk import Walk
from ripresa.v1.approval_service_pb2 import DECISION_APPROVE
from ripresa.v1.engine_service_pb2 import Mock
from ripresa.v1.reason_pb2 import Reason
from ripresa.v1.run_pb2 import RUN_STATE_FAILED, RUN_STATE_SUCCEEDED, Failure, Run

START = datetime(2030, 1, 1, tzinfo=UTC)

_MOST_TURNS = 20_000
# Leaves room for that many waits of 30 days.
_LAST_YEAR = 8000
# A checkpoint stands for much work, and so for many turns.
_TURNS_IN_A_CHECKPOINT = 500


class _Halt(Exception):
    """Ends the whole simulation. Unlike a node's failure, no `error` wire can take it."""


@dataclass
class Simulation:
    flows: FlowSet
    mocks: Mapping[str, Sequence[Mock]]
    limits: Limits
    now: datetime = START
    # Every flow, node and port that some run took.
    taken: set[tuple[str, str, str]] = field(default_factory=set)
    recording: Recording = field(default_factory=Recording)
    _visits: Counter[str] = field(default_factory=Counter)
    _turns: int = 0

    def run(self, input: Json) -> tuple[Run, list[Step]]:
        if self.now.year > _LAST_YEAR:
            raise Fault(
                Reason.REASON_VALUE_OUT_OF_RANGE, f"start_time is after the year {_LAST_YEAR}"
            )
        graph, steps = self.flows.graphs[0], list[Step]()
        run = Run(id=_run_id(0), flow=graph.name)
        put_time(run.start_time, self.now)
        try:
            run.key = graph.trigger.admit(input) or ""
            self._walk(graph, run, input, [graph.name], steps)
        except Fault as fault:
            _fail(
                run, Failure(reason=fault.reason, message=fault.message, node_id=graph.trigger.id)
            )
        except _Halt as halt:
            _fail(run, halt.args[0])
        put_time(run.end_time, self.now)
        return run, sorted(steps, key=lambda step: step.position)

    def _walk(self, graph: Graph, run: Run, input: Json, chain: list[str], log: list[Step]) -> None:
        state = Continuation.fresh(graph, self.now)
        walk, answer = Walk(graph, run.id, input, self.limits, self.now, state), None
        try:
            while run.state not in (RUN_STATE_SUCCEEDED, RUN_STATE_FAILED):
                pace()
                need = walk.advance(self.now, answer)
                self._count(graph, walk, need)
                log += walk.steps
                walk.steps = []
                answer = self._meet(need, state, run, chain)
        finally:
            log += open_steps(stored.as_message(state))
        self.taken.update((graph.name, loop.node.id, "body") for loop in state.loops)

    def _count(self, graph: Graph, walk: Walk, need: needs.Need) -> None:
        for step in walk.steps:
            self.taken.add((graph.name, step.node_id, step.port))
            if step.facts and step.facts.get("passes", "0") != "0":
                self.taken.add((graph.name, step.node_id, "body"))
        heavy = isinstance(need, needs.Checkpoint)
        self._turns += len(walk.steps) + (_TURNS_IN_A_CHECKPOINT if heavy else 1)
        if self._turns > _MOST_TURNS:
            message = f"a simulation may make {_MOST_TURNS:,} visits and attempts, fewer if heavy"
            raise _Halt(Failure(reason=Reason.REASON_VISIT_LIMIT, message=message))

    def _meet(
        self, need: needs.Need, state: Continuation, run: Run, chain: list[str]
    ) -> Answer | None:
        match need:
            case needs.Succeeded(output):
                run.state, run.output_json = RUN_STATE_SUCCEEDED, output.decode()
            case needs.Failed(failure, cause):
                if cause:
                    raise cause
                _fail(run, failure)
            case needs.Sleep(until) | needs.Park(until):
                self.now = until
            case needs.Checkpoint():
                pass
            case needs.Effect() | needs.Question() | needs.Listen() | needs.Call():
                try:
                    return self._answer(need, state, chain)
                except Fault as fault:
                    return fault
            case _:
                assert_never(need)
        return None

    def _answer(
        self, need: needs.Effect | needs.Awaited, state: Continuation, chain: list[str]
    ) -> Answer:
        visit = state.waiting.visit
        name = f"{chain[-1]}.{visit.node.id}" if len(chain) > 1 else visit.node.id
        if isinstance(need, needs.Effect | needs.Call):
            try:
                self.recording.note(name, need, is_repeat=visit.failures > 0)
            except Fault as fault:
                raise _halt(visit, fault.reason, fault.message) from None
        if not (given := self.mocks.get(name)):
            if isinstance(need, needs.Call):
                return self._call(need, state, chain)
            raise _no_mock(visit, f"{quote(name)} has no mock")
        self._visits[name] += not visit.failures
        mock = given[min(self._visits[name], len(given)) - 1]
        if mock.attempts and isinstance(need, needs.Effect) and not mock.WhichOneof("outcome"):
            mock = mock.attempts[min(visit.failures, len(mock.attempts) - 1)]
        match need, "attempts" if mock.attempts else mock.WhichOneof("outcome"):
            case _, "attempts":
                pass
            case needs.Effect() as effect, kind if answer := mocks.attempt(effect, mock, self.now):
                if kind == "timeout":
                    self.now += effect.timeout
                return answer
            case _, "error" if error := mocks.error_of(mock):
                return error
            case needs.Question() as question, "timeout" | "decision" if (
                mock.timeout or mock.decision
            ):
                state.park()
                return self._verdict(question, mock)
            case needs.Listen(_, until), "timeout":
                state.park()
                self.now = until
                return needs.Silence()
            case needs.Listen(signal), "output_json":
                return Reply(mocks.output_of(mock), {"name": signal})
            case needs.Call(flow), "output_json":
                return Reply(mocks.output_of(mock), {"flow": flow})
        raise _no_mock(visit, f"the mock of {quote(name)} does not suit a node of its kind")

    def _verdict(self, question: needs.Question, mock: Mock) -> needs.Verdict:
        if question.approvers is not None and len(question.approvers) < question.quorum:
            message = f"it needs {question.quorum} to approve, and names {len(question.approvers)}"
            raise Fault(Reason.REASON_QUORUM_UNREACHABLE, message)
        if mock.timeout:
            self.now = question.until
            return needs.Verdict(question.outcome_on_timeout, True, [])
        approves = mock.decision == DECISION_APPROVE
        form = read_payload("the mock's form", mock.form_json.encode() or b"{}")
        if question.form and (approves or mock.form_json):
            try:
                Schema(decode(question.form)).check("form", form, Reason.REASON_FORM_INVALID)
            except Fault as fault:
                raise _Halt(Failure(reason=fault.reason, message=fault.message)) from None
        members = question.approvers or [f"approver{n + 1}" for n in range(question.quorum)]
        decisions = [
            needs.decision(member, approves, write_time(self.now), "", form)
            for member in members[: question.quorum if approves else 1]
        ]
        return needs.Verdict("approved" if approves else "rejected", False, decisions)

    def _call(self, call: needs.Call, state: Continuation, chain: list[str]) -> Answer:
        check_descent(chain, Callee(call.flow), self.flows.calls)
        graph = next((graph for graph in self.flows.graphs if graph.name == call.flow), None)
        if graph is None:
            raise _no_mock(
                state.waiting.visit, f"{not_found(Callee(call.flow)).message}, and no mock"
            )
        graph.trigger.admit(call.input)
        child, log = Run(id=_run_id(self._turns), flow=graph.name), list[Step]()
        state.waiting.visit.subject_id = child.id
        self._walk(graph, child, call.input, [*chain, graph.name], log)
        if any(step.durable for step in log):
            state.park()
        return outcome_of(child)


def _fail(run: Run, failure: Failure) -> None:
    run.state = RUN_STATE_FAILED
    run.failure.CopyFrom(failure)


def _no_mock(visit: Visit, message: str) -> _Halt:
    return _halt(visit, Reason.REASON_MOCK_MISSING, message)


def _halt(visit: Visit, reason: Reason.ValueType, message: str) -> _Halt:
    return _Halt(Failure(reason=reason, message=message, node_id=visit.node.id))


def _run_id(number: int) -> str:
    return f"00000000-0000-7000-8000-{number:012}"
