"""Drives one claimed run until it ends or parks. This loop is the only writer of its run:

    advance the walk ─▶ attend to its new waits ─▶ commit ─▶ start their work ─▶ take the answers
          ▲                                          └─▶ or park                        │
          └─────────────────────────────────────────────────────────────────────────────┘

The rule is: commit, then act. A commit lands only while the claim holds, so a walk that has lost
its run does nothing more, and a crash can repeat only the effects that were in flight. Answers that
come during a commit share the next one.
"""

import contextlib
from collections.abc import Awaitable
from datetime import datetime
from functools import partial

from engine_service.capacity.memory import current
from engine_service.capacity.slices import compute
from engine_service.core import needs
from engine_service.core.walk.turn import Turn
from engine_service.core.walk.walk import STEPS_IN_A_COMMIT
from engine_service.logs import log
from engine_service.runtime.driving import commits
from engine_service.runtime.driving.active_run import ActiveRun
from engine_service.runtime.driving.attendant import Attendant, Handlers
from engine_service.runtime.driving.claims import NUDGE_POLL_SECONDS, ClaimLost
from engine_service.runtime.driving.footprints import Gauge
from engine_service.runtime.waits.approvals import Approvals
from engine_service.runtime.waits.commands import Commands
from engine_service.runtime.waits.effects import Effects
from engine_service.runtime.waits.signals import Signals
from engine_service.runtime.waits.subflows import Subflows, is_to_keep_undos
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
_HANDLERS: Handlers = {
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
        self._attendant, self._gauge = Attendant(run, _HANDLERS), Gauge(run)
        # Until then, a large run waits for news here rather than parking.
        self._lingers_until: datetime | None = None

    async def drive(self, now: datetime) -> RunRecord:
        try:
            while (record := await self._take_turn(now)) is None:
                now = self._clock.now()
                # The clock can step back a little, and the walk takes no answer before its time.
                now = max(now, self._attendant.answered_at or now)
            return record
        finally:
            self._attendant.cancel_work()

    async def _take_turn(self, now: datetime) -> RunRecord | None:
        """Gives the run once it has ended or parked."""
        turn, attendant = await self._advance(now), self._attendant
        if isinstance(turn.next, needs.Ending):
            return await self._end(turn.next)
        if turn.attend:
            await attendant.attend_to(turn.attend.values())

        can_go_on = bool(attendant.answered_at) or isinstance(turn.next, needs.GoOn)
        # Waits that are answered at once make many short turns, none of which asks for a commit.
        is_journal_long = len(self._run.journal.steps) >= STEPS_IN_A_COMMIT
        is_checkpoint = isinstance(turn.next, needs.Checkpoint) or is_journal_long
        if can_go_on and not (attendant.has_unstarted_work or is_checkpoint):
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
            attendant.put_back_unstarted_work()
        else:
            waits = not (can_go_on or is_checkpoint or looks_again)
            await claim.unless_lost(attendant.work(waits=waits, lingers_until=self._lingers_until))
        return None

    async def _advance(self, now: datetime) -> Turn:
        run, attendant = self._run, self._attendant
        if is_nudged := run.claim.is_nudged:
            await run.with_retries(run.services.claims.clear_nudge, run.claim)
        if run.claim.is_cancelled and (self._walk.keeps_undos or not self._walk.is_cancelled):
            self._walk.cancel(keeps_undos=await is_to_keep_undos(run))
        attendant.answered_at = None
        turn = await compute(self._walk.advance, now, is_nudged)
        run.journal.steps += turn.steps
        run.journal.signals += turn.signals
        if run.linger and turn.steps:
            self._lingers_until = now + run.linger
        if turn.bug:
            run_id = run.origin.id
            log.error("run %s broke", run_id, exc_info=turn.bug, extra={"run_id": run_id})
        for wait in turn.stop:
            attendant.stop(wait)

        attendant.must_leave |= run.services.draining.is_set()
        if (account := current()) and ((size := self._gauge.measure(turn)) or account.held):
            account.settle(size)
            attendant.must_leave |= account.is_overdrawn
        return turn

    def _is_time_to_park(self, *, at_once: bool) -> bool:
        if self._attendant.has_work:
            return False
        if self._attendant.must_leave:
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
        if error := self._attendant.error:
            # If an effect's answer were lost with this resume, each next one would send it again.
            if run.journal.steps and not run.unstored:
                with contextlib.suppress(Exception):
                    await commits.keep_claim(run)
            raise error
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
            self._attendant.tell(wait, fault, self._clock.now())
        return bool(refused)
