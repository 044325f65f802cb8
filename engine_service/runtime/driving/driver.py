"""Drives one claimed run until it ends or parks. This loop is the only writer of its run:

    advance the walk ─▶ attend to its new waits ─▶ commit ─▶ start their work ─▶ take the answers
          ▲                                          └─▶ or park                        │
          └─────────────────────────────────────────────────────────────────────────────┘

The rule is: commit, then act. A commit lands only while the claim holds, so a walk that has lost
its run does nothing more, and a crash can repeat only the effects that were in flight. Answers that
come during a commit share the next one.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Collection
from datetime import datetime
from functools import partial

from engine_service.capacity.memory import current, together
from engine_service.capacity.slices import compute
from engine_service.core import needs
from engine_service.core.faults import Fault
from engine_service.core.walk.continuation import Wait
from engine_service.core.walk.stored import Unreadable
from engine_service.core.walk.turn import Turn
from engine_service.core.walk.walk import STEPS_IN_A_COMMIT
from engine_service.logs import log
from engine_service.runtime.driving import commits
from engine_service.runtime.driving.active_run import ActiveRun
from engine_service.runtime.driving.claims import NUDGE_POLL_SECONDS, ClaimLost
from engine_service.runtime.driving.footprints import Gauge
from engine_service.runtime.driving.in_flight import InFlight
from engine_service.runtime.waits.approvals import Approvals
from engine_service.runtime.waits.commands import Commands
from engine_service.runtime.waits.effects import Effects
from engine_service.runtime.waits.handler import Handler, Report, Work
from engine_service.runtime.waits.signals import Signals
from engine_service.runtime.waits.subflows import Subflows, is_to_keep_undos
from engine_service.store.database import Unavailable
from engine_service.store.errors import KeyTaken
from engine_service.store.records import Ending, RunRecord
from ripresa.v1 import continuation_pb2 as pb


def drive(
    run: ActiveRun, now: datetime, trace: dict[str, str] | None = None
) -> Awaitable[RunRecord]:
    """Raises `ClaimLost` if the run is no longer this engine's."""
    return _in_a_span(run, now, trace) if run.services.traces.is_on else _Driver(run).drive(now)


async def _in_a_span(run: ActiveRun, now: datetime, trace: dict[str, str] | None) -> RunRecord:
    traces = run.services.traces
    with traces.span(run.origin.flow or "inline", run.walk.trace or trace) as span:
        span.note("ripresa.run_id", run.origin.id)
        if not run.walk.trace and (own := traces.headers()):
            run.walk.trace = own
        try:
            record = await _Driver(run).drive(now)
        except Exception as error:
            if not isinstance(error, ClaimLost):
                span.fail(type(error).__name__)
            raise
        if isinstance(record.status, Ending) and record.status.reason:
            span.fail(record.status.reason)
        return record


# A new kind of wait is one more line here. The walk itself sees to those that only time ends.
_HANDLERS: dict[int, Callable[[ActiveRun], Handler]] = {
    pb.WAIT_KIND_EFFECT: Effects,
    pb.WAIT_KIND_COMMAND: Commands,
    pb.WAIT_KIND_CONNECTION: Effects,
    pb.WAIT_KIND_APPROVAL: Approvals,
    pb.WAIT_KIND_SIGNAL: Signals,
    pb.WAIT_KIND_SUBFLOW: partial(Subflows, drive=drive),
}


class _Driver:
    def __init__(self, run: ActiveRun) -> None:
        self._run, self._walk, self._clock = run, run.walk, run.services.clock
        self._handlers: dict[int, Handler] = {}
        self._gauge = Gauge(run)
        # With one strand there is no task: the driver does its one piece of work itself.
        self._lone_work: tuple[Wait, Work] | None = None
        self._in_flight: InFlight | None = None
        # Set while the walk has answers that it is yet to take: the time of the latest.
        self._answered_at: datetime | None = None
        # Until then, a large run waits for news here rather than parking.
        self._lingers_until: datetime | None = None
        # Set in an engine that is stopping, or whose memory the run has outgrown. The run then
        # sends nothing new, and parks as soon as its effects in flight have been answered.
        self._must_leave = False
        # What has broken this resume. The run leaves in the same way, and this is then raised.
        self._error: Exception | None = None

    async def drive(self, now: datetime) -> RunRecord:
        try:
            while (record := await self._take_turn(now)) is None:
                now = self._clock.now()
                # The clock can step back a little, and the walk takes no answer before its time.
                now = max(now, self._answered_at or now)
            return record
        finally:
            if self._in_flight is not None:
                self._in_flight.cancel_all()

    async def _take_turn(self, now: datetime) -> RunRecord | None:
        """Gives the run once it has ended or parked."""
        turn = await self._advance(now)
        if isinstance(turn.next, needs.Ending):
            return await self._end(turn.next)
        if turn.attend:
            await self._attend_to_all(turn.attend.values())

        has_work = self._lone_work or (self._in_flight and self._in_flight.has_unstarted)
        can_go_on = bool(self._answered_at) or isinstance(turn.next, needs.GoOn)
        # Waits that are answered at once make many short turns, none of which asks for a commit.
        is_journal_long = len(self._run.journal.steps) >= STEPS_IN_A_COMMIT
        is_checkpoint = isinstance(turn.next, needs.Checkpoint) or is_journal_long
        if can_go_on and not (has_work or is_checkpoint):
            return None
        # The commit will cancel a child, whose end may follow at once.
        looks_again = bool(self._run.journal.actions) and self._walk.is_settling
        try:
            if self._is_time_to_park(at_once=is_checkpoint or looks_again):
                return await self._park(at_once=is_checkpoint or looks_again)
            await commits.keep_claim(self._run)
        except KeyTaken:
            has_refused = await self._fail_children_whose_key_is_taken()
            if not has_refused and self._run.unstored and self._run.parent:
                raise  # It may be its own key, which is for its parent to hear.
            return None
        claim = self._run.claim
        claim.is_nudged |= looks_again
        if claim.is_cancelled and not self._walk.is_cancelled:
            self._put_back_unstarted_work()
        else:
            await claim.unless_lost(
                self._work(waits=not (can_go_on or is_checkpoint or looks_again))
            )
        return None

    async def _advance(self, now: datetime) -> Turn:
        run = self._run
        if is_nudged := run.claim.is_nudged:
            await run.with_retries(run.services.claims.clear_nudge, run.claim)
        if run.claim.is_cancelled and (self._walk.keeps_undos or not self._walk.is_cancelled):
            self._walk.cancel(keeps_undos=await is_to_keep_undos(run))
        self._answered_at = None
        turn = await compute(self._walk.advance, now, is_nudged)
        run.journal.steps += turn.steps
        run.journal.signals += turn.signals
        if run.linger and turn.steps:
            self._lingers_until = now + run.linger
        if turn.bug:
            run_id = run.origin.id
            log.error("run %s broke", run_id, exc_info=turn.bug, extra={"run_id": run_id})
        for wait in turn.stop:
            self._handler(wait).stop(wait)
            if self._in_flight:
                self._in_flight.cancel(wait)

        self._must_leave |= run.services.draining.is_set()
        if (account := current()) and ((size := self._gauge.measure(turn)) or account.held):
            account.settle(size)
            self._must_leave |= account.is_overdrawn
        return turn

    # Attending to waits

    def _handler(self, wait: Wait) -> Handler:
        if (handler := self._handlers.get(wait.kind)) is None:
            handler = self._handlers[wait.kind] = _HANDLERS[wait.kind](self._run)
        return handler

    async def _attend_to_all(self, waits: Collection[Wait]) -> None:
        if len(waits) > 1 and any(self._handler(wait).reads(wait) for wait in waits):
            await together(map(self._attend, waits))  # So that their reads share statements.
        else:
            for wait in waits:
                await self._attend(wait)
        if isinstance(self._error, ClaimLost | Unavailable):
            raise self._error
        if self._error:
            self._walk.withhold_all_but_attempts(self._clock.now())

    async def _attend(self, wait: Wait) -> None:
        handler = self._handler(wait)
        if self._error or (handler.acts and self._must_leave):
            return self._withhold(wait)
        try:
            report = await (handler.look if wait.visit.subject_id else handler.begin)(wait)
        except Exception as error:
            if isinstance(error, Unavailable | Unreadable) or not isinstance(error, Fault):
                self._break(error)
                return self._withhold(wait)
            report = Report(error)  # Such as an unknown connection: the node fails, not the engine.
        if report.news is not None:
            now = self._clock.now()
            self._tell(wait, report.news, min(report.at or now, now))
        if report.work:
            self._add_work(wait, report.work)
        return None

    def _tell(self, wait: Wait, news: needs.Answer | needs.NotYet, at: datetime) -> None:
        self._walk.tell(wait, news, at)
        if not isinstance(news, needs.NotYet):
            self._answered_at = max(at, self._answered_at or at)
            if self._in_flight:
                self._in_flight.cancel(wait)  # Such as the mail of an approval that is settled.

    def _add_work(self, wait: Wait, work: Work) -> None:
        if not self._walk.is_forked:
            self._lone_work = wait, work
            return
        if self._in_flight is None:
            self._in_flight = InFlight(self._clock)
        if self._in_flight and (account := current()) and account.is_full:
            self._must_leave = True
            self._withhold(wait)
        else:
            self._in_flight.add(wait, work)

    def _withhold(self, wait: Wait) -> None:
        self._walk.withhold(wait, self._clock.now())

    def _put_back_unstarted_work(self) -> None:
        waits = self._in_flight.give_up_unstarted() if self._in_flight else []
        for wait in [self._lone_work[0]] if self._lone_work else waits:
            self._walk.put_back(wait, self._clock.now())
        self._lone_work = None

    def _break(self, error: Exception) -> None:
        self._error, self._must_leave = self._error or error, True

    # Committing

    def _is_time_to_park(self, *, at_once: bool) -> bool:
        if self._lone_work or self._in_flight:
            return False
        if self._must_leave:
            return not self._walk.answers
        return self._walk.may_park and not at_once and not self._lingers()

    def _lingers(self) -> bool:
        until, walk = self._lingers_until, self._walk
        if until is None or until <= self._clock.now():
            return False
        # A vote on a run's only wait takes the claim away, so there is no staying for that.
        wait = walk.continuation.root.wait
        if wait and wait.kind == pb.WAIT_KIND_APPROVAL and not walk.is_forked:
            return False
        if walk.awaits_facts:
            # A parked run hears of a nudge at once. Here it takes a poll, which has to be worth it.
            return self._run.linger.total_seconds() > 5 * NUDGE_POLL_SECONDS
        return (walk.wake_time or until) <= until

    async def _park(self, *, at_once: bool) -> RunRecord:
        run = self._run
        if self._error:
            # If an effect's answer were lost with this resume, each next one would send it again.
            if run.journal.steps and not run.unstored:
                with contextlib.suppress(Exception):
                    await commits.keep_claim(run)
            raise self._error
        return await commits.park(run, (not at_once and run.walk.wake_time) or self._clock.now())

    async def _end(self, ending: needs.Ending) -> RunRecord | None:
        """`None` if a cancel has been requested just before, which the walk is then to hear of."""
        run = self._run
        try:
            return await commits.end(run, ending)
        except ClaimLost:
            look = run.services.claims.look_for_cancel
            if run.unstored or run.walk.is_cancelled or not await run.with_retries(look, run.claim):
                raise
        if await is_to_keep_undos(run):  # There is nothing left to stop.
            run.walk.cancel(keeps_undos=True)
            return await commits.end(run, ending)
        return None

    async def _fail_children_whose_key_is_taken(self) -> bool:
        """Another run has taken a key since a branch's child was checked for it."""
        refused = await Subflows(self._run, drive).drop_refused_children()
        for wait, fault in refused:
            self._tell(wait, fault, self._clock.now())
        return bool(refused)

    # Working and waiting

    async def _work(self, *, waits: bool) -> None:
        if self._lone_work:
            (wait, work), self._lone_work = self._lone_work, None
            self._tell(wait, await work(), self._clock.now())
        elif self._in_flight:
            await self._work_in_tasks(self._in_flight, waits=waits)
        elif waits and self._walk.awaits_facts:  # It lingers.
            self._in_flight = InFlight(self._clock)
            await self._work_in_tasks(self._in_flight, waits=True)
        elif waits and (until := self._walk.wake_time):
            await self._sleep(until)

    async def _work_in_tasks(self, in_flight: InFlight, *, waits: bool) -> None:
        in_flight.start()
        # A parked run is woken by the worker. One that stays has to hear of its nudges itself.
        hears = not self._must_leave and self._walk.awaits_facts
        self._run.services.claims.listen_for_nudge(
            self._run.claim, in_flight.wake if hears else None
        )
        if waits and not self._run.claim.is_nudged:
            times = (self._walk.wake_time, None if in_flight else self._lingers_until)
            await in_flight.wait(
                None if self._must_leave else min(filter(None, times), default=None)
            )
        for wait, task, ended_at in in_flight.take_ended():
            try:
                self._tell(wait, task.result(), ended_at)
            except Exception as error:
                self._break(error)

    async def _sleep(self, until: datetime) -> None:
        draining = self._run.services.draining
        while not draining.is_set() and (left := (until - self._clock.now()).total_seconds()) > 0:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(draining.wait(), max(left, 0.001))
