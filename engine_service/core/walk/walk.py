"""A walk as its driver sees it.

The driver calls `advance` with the time. The walk runs until every strand waits, and gives back a
`Turn`. The driver attends to the turn's waits, `tell`s the walk what comes of each, and advances
again. The engine does that with the real world, and a simulation with mocks.
"""

from datetime import datetime

from engine_service.core import limits, needs
from engine_service.core.expressions.scope import Scope
from engine_service.core.faults import Fault
from engine_service.core.graph import Graph
from engine_service.core.limits import Limits
from engine_service.core.needs import Answer, NotYet
from engine_service.core.pacing import pace
from engine_service.core.steps import Step
from engine_service.core.values import Json
from engine_service.core.walk import attempts, undos
from engine_service.core.walk.continuation import Continuation, Wait
from engine_service.core.walk.forks import Branch
from engine_service.core.walk.scheduler import Scheduler
from engine_service.core.walk.strands import ATTEMPTS, Walker
from engine_service.core.walk.turn import Turn
from engine_service.core.walk.visits import Shared
from ripresa.v1.continuation_pb2 import (
    WAIT_KIND_COMMAND,
    WAIT_KIND_CONNECTION,
    WAIT_KIND_EFFECT,
    WAIT_KIND_RETRY,
)
from ripresa.v1.reason_pb2 import Reason

# After this many steps, a run is to commit before it goes on.
STEPS_IN_A_COMMIT = 1_000


class Walk:
    # After more work than this, a turn ends with a checkpoint.
    work_in_a_turn = 8 * limits.MIB

    def __init__(
        self,
        graph: Graph,
        run_id: str,
        input: Json,
        installation: Limits,
        now: datetime,
        continuation: Continuation,
        origin: dict[str, Json] | None = None,
    ) -> None:
        self.continuation, root = continuation, continuation.root
        bounds, holds = graph.bounds(installation), graph.holds_on_failure
        shared = Shared(run_id, graph.nodes, bounds, continuation, now, holds, Turn())
        if continuation.visits:
            shared.most_bytes = sum(map(len, continuation.texts()))
        run = {"id": run_id, "flow": graph.name, **(origin or {})}
        scope = Scope(input, root.variables.values, root.outputs.values, run, now)
        self._shared = shared
        self._scheduler = Scheduler(shared, Branch(Walker(shared, root, scope, (), 0)))
        self._agenda = self._scheduler.agenda
        self._is_restored = bool(continuation.visits)
        self._has_ended_attempt = self._is_to_cancel = self.is_cancelled = self.keeps_undos = False

    def advance(self, now: datetime, is_nudged: bool = False) -> Turn:
        """`is_nudged` says that a vote, a signal or a child's end may have come."""
        scheduler, turn = self._scheduler, Turn()
        self._shared.now, self._shared.turn = now, turn
        scheduler.has_unlooked_wait = self._has_ended_attempt = False
        if is_nudged:
            self._agenda.look_again_for_all(now)
        if self._is_to_cancel:
            self._is_to_cancel = False
            (scheduler.undoer.stop_with_parent if self.keeps_undos else scheduler.undoer.cancel)()
        if self._is_restored:
            self._is_restored = False
            scheduler.pick_up()
        try:
            self._move_all(turn, now)
        except Exception as error:
            if not self._has_ended_attempt:
                raise
            # The attempt's end is not stored yet. If this broke the resume, each of the next four
            # would send the effect again, and break in the same place.
            turn.bug, walker = error, scheduler.current.walker
            fault = Fault(Reason.REASON_INTERNAL, attempts.engine_fault(error))
            scheduler.fail(scheduler.current, walker.stop_at(walker.visit, fault))
            turn.next = turn.next or needs.GoOn()
        return turn

    def _move_all(self, turn: Turn, now: datetime) -> None:
        scheduler, agenda, work = self._scheduler, self._agenda, 0
        while not turn.next:
            if scheduler.ready:
                work += scheduler.proceed(self.work_in_a_turn - work)
            else:
                entry = agenda.first_due(now)
                for wait in agenda.to_look_for(entry, now):
                    turn.attend[wait.visit.position], scheduler.has_unlooked_wait = wait, True
                if entry:
                    if scheduler.has_unlooked_wait:
                        turn.next = needs.GoOn()
                        return
                    self._has_ended_attempt |= entry.wait.kind == WAIT_KIND_EFFECT
                    work += scheduler.end_wait(entry)
                elif not scheduler.start_strand():
                    return
            if work > self.work_in_a_turn or len(turn.steps) >= STEPS_IN_A_COMMIT:
                turn.next = turn.next or needs.Checkpoint()
            pace()

    # What the driver tells the walk. News of a wait that has been stopped is ignored.

    def tell(self, wait: Wait, news: Answer | NotYet, at: datetime) -> None:
        """`at` is when the answer came about, which decides a race. The next turn takes it."""
        if (entry := self._agenda.find(wait)) is None or entry.answer is not None:
            return
        if isinstance(news, NotYet):
            self._agenda.look_again_at(entry, news.look_at)
            entry.wait.last_error = news.last_error
            self.continuation.park_for(entry.wait)
        else:
            self._agenda.end_at(entry, at, news)

    def cancel(self, *, keeps_undos: bool = False) -> None:
        """From its next turn on the walk settles and undoes. Saying it again changes nothing.

        With `keeps_undos`, for the child of a run that holds, it settles and then holds too.
        """
        if not self.is_cancelled or (self.keeps_undos and not keeps_undos):
            self._is_to_cancel = self.is_cancelled = True
            self.keeps_undos = keeps_undos

    def attach(self, wait: Wait, subject_id: str) -> None:
        """Notes the approval that a wait has asked, or the child that it has started."""
        wait.visit.subject_id = subject_id
        if isinstance(wait.need, needs.Call):
            wait.need = None  # The inputs of a few hundred children would fill an engine.

    def attach_command(self, wait: Wait, command_id: str) -> None:
        """Turns an effect's wait into one for an agent that calls in. The run may park for that."""
        wait.kind, wait.visit.subject_id = WAIT_KIND_COMMAND, command_id

    def withhold(self, wait: Wait, now: datetime) -> None:
        """Leaves a wait for the next resume, which is due at once.

        For an effect, this notes that the attempt has not been made, so that it is safe to make
        then. Any doubt about an earlier attempt stays, in the visit's `outcome`.
        """
        if (entry := self._agenda.find(wait)) and entry.answer is None:
            entry.ends_at, entry.wait.need = now, None
            if wait.kind == WAIT_KIND_EFFECT:
                wait.kind = WAIT_KIND_RETRY

    def withhold_all_but_attempts(self, now: datetime) -> None:
        """After a look has broken. What it would have found may have come before any of these."""
        for entry in self._agenda.entries.values():
            if entry.wait.kind not in ATTEMPTS:
                entry.ends_at, entry.answer = now, None

    def mark_awaiting_permit(self, wait: Wait, is_waiting: bool) -> None:
        """Notes that an effect waits for its turn on a connection, unsent, or no longer does."""
        wait.kind, wait.parks = WAIT_KIND_CONNECTION if is_waiting else WAIT_KIND_EFFECT, is_waiting

    def put_back(self, wait: Wait, now: datetime) -> None:
        """Like `withhold`, but the next turn hands it out again, unless its strand is halted."""
        self.withhold(wait, now)
        if (entry := self._agenda.find(wait)) and entry.answer is None:
            self._agenda.end_at(entry, now)

    def skip(self, wait: Wait, output: needs.Reply) -> list[Step]:
        """Ends an effect's wait, and goes no further. Raises `Fault` if that output fails it."""
        entry, self._shared.turn = self._agenda.remove(wait), Turn()
        assert entry
        entry.branch.walker.skip(wait, output)
        return self._shared.turn.steps

    def end_pauses(self, now: datetime) -> bool:
        """For an operator who wants it tried again at once. False if nothing waits for that."""
        waits = [wait for wait in self.waits if wait.kind == WAIT_KIND_RETRY or wait.last_error]
        for wait in waits:
            if wait.kind == WAIT_KIND_RETRY:
                wait.until = now
        return bool(waits)

    def park(self) -> None:
        """Notes that the run leaves its engine, so that every open step says so."""
        if self.is_forked and self.may_park:
            for wait in self.waits:
                self.continuation.park_for(wait)

    def close(self) -> None:
        """Frees its data. Nothing can be asked of it afterwards."""
        self._shared.turn.steps.clear()
        del self.continuation, self._shared, self._scheduler, self._agenda

    # What the driver asks

    @property
    def is_forked(self) -> bool:
        """Whether it can have several waits at once."""
        return bool(self._scheduler.root.inner_fork or self.continuation.undoing)

    @property
    def is_undoing(self) -> bool:
        """Whether it has failed or been cancelled, and is yet to read so."""
        undoing = self.continuation.undoing
        return isinstance(undoing and undoing.ending, needs.Failed | needs.Cancelled)

    @property
    def scope(self) -> Scope:
        """What the expressions outside every loop and branch can read."""
        own = self._scheduler.root.walker.scope
        return Scope(own.input, own.vars, own.steps, own.run, own.now)

    @property
    def undos_left(self) -> int:
        return undos.count_left(self.continuation, self._agenda.entries)

    @property
    def is_settling(self) -> bool:
        """Whether it waits for the end of a child or a command that it has stopped."""
        return any(
            each.branch.is_halted and each.awaits_fact for each in self._agenda.entries.values()
        )

    @property
    def waits(self) -> list[Wait]:
        return [entry.wait for entry in self._agenda.entries.values()]

    def needs_answer(self, wait: Wait) -> bool:
        """False in a loser, unless the answer could add an undo."""
        entry = self._agenda.find(wait)
        return not (entry and entry.branch.loser) or bool(wait.visit.node.undo)

    def time_of(self, wait: Wait) -> datetime:
        """When it ends, or is next to be looked into."""
        entry = self._agenda.find(wait)
        return (entry and (entry.ends_at or entry.look_at)) or wait.until

    @property
    def wake_time(self) -> datetime | None:
        """The earliest time at which a turn would do something, with no news before."""
        return self._agenda.wake_time

    @property
    def may_park(self) -> bool:
        """Whether it waits for anything that takes too long to sit out in an engine."""
        return any(entry.wait.parks for entry in self._agenda.entries.values())

    @property
    def awaits_facts(self) -> bool:
        return any(entry.awaits_fact for entry in self._agenda.entries.values())

    @property
    def answers(self) -> list[Answer]:
        """Those that it has been told and has yet to take."""
        return [each.answer for each in self._agenda.answered.values() if each.answer is not None]

    @property
    def most_bytes(self) -> int:
        """Its data is no larger than this."""
        return self._shared.most_bytes

    @property
    def trace(self) -> dict[str, str] | None:
        """The W3C headers under which the run's trace goes on after a park."""
        state = self.continuation
        if not state.trace_parent:
            return None
        return {"traceparent": state.trace_parent, "tracestate": state.trace_state}

    @trace.setter
    def trace(self, headers: dict[str, str]) -> None:
        state = self.continuation
        state.trace_parent, state.trace_state = (
            headers["traceparent"],
            headers.get("tracestate", ""),
        )
