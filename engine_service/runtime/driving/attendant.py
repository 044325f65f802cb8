"""Sees to a run's waits for its driver: hands each to the handler of its kind, does the work that
comes of that once the driver has committed, and tells the walk the answers.
"""

import asyncio
import contextlib
from collections.abc import Callable, Collection, Mapping
from datetime import datetime

from engine_service.capacity.memory import current, together
from engine_service.core import needs
from engine_service.core.faults import Fault
from engine_service.core.walk.continuation import Wait
from engine_service.core.walk.stored import Unreadable
from engine_service.runtime.driving.active_run import ActiveRun
from engine_service.runtime.driving.claims import ClaimLost
from engine_service.runtime.driving.in_flight import InFlight
from engine_service.runtime.waits.handler import Handler, Report, Work
from engine_service.store.database import Unavailable

# By the kind of wait.
Handlers = Mapping[int, Callable[[ActiveRun], Handler]]


class Attendant:
    def __init__(self, run: ActiveRun, kinds: Handlers) -> None:
        self._run, self._walk, self._clock = run, run.walk, run.services.clock
        self._kinds = kinds
        self._handlers: dict[int, Handler] = {}
        # With one strand there is no task: the driver's own does the one piece of work.
        self._lone_work: tuple[Wait, Work] | None = None
        self._in_flight: InFlight | None = None
        # Set while the walk has answers that it is yet to take: the time of the latest.
        self.answered_at: datetime | None = None
        # Set in an engine that is stopping, or whose memory the run has outgrown. The run then
        # sends nothing new, and parks as soon as its effects in flight have been answered.
        self.must_leave = False
        # What has broken this resume. The run leaves in the same way, and this is then raised.
        self.error: Exception | None = None

    @property
    def has_work(self) -> bool:
        return bool(self._lone_work or self._in_flight)

    @property
    def has_unstarted_work(self) -> bool:
        return bool(self._lone_work or (self._in_flight and self._in_flight.has_unstarted))

    # Before a commit

    async def attend_to(self, waits: Collection[Wait]) -> None:
        if len(waits) > 1 and any(self._handler(wait).reads(wait) for wait in waits):
            await together(map(self._attend, waits))  # So that their reads share statements.
        else:
            for wait in waits:
                await self._attend(wait)
        if self.error:
            if isinstance(self.error, ClaimLost | Unavailable):
                raise self.error
            self._walk.withhold_all_but_attempts(self._clock.now())

    def stop(self, wait: Wait) -> None:
        self._handler(wait).stop(wait)
        if self._in_flight:
            self._in_flight.cancel(wait)

    def tell(self, wait: Wait, news: needs.Answer | needs.NotYet, at: datetime) -> None:
        self._walk.tell(wait, news, at)
        if not isinstance(news, needs.NotYet):
            self.answered_at = max(at, self.answered_at or at)
            if self._in_flight:
                self._in_flight.cancel(wait)  # Such as the mail of an approval that is settled.

    def _handler(self, wait: Wait) -> Handler:
        if (handler := self._handlers.get(wait.kind)) is None:
            handler = self._handlers[wait.kind] = self._kinds[wait.kind](self._run)
        return handler

    async def _attend(self, wait: Wait) -> None:
        handler = self._handler(wait)
        if self.error or (handler.acts and self.must_leave):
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
            self.tell(wait, report.news, min(report.at or now, now))
        if report.work:
            self._add_work(wait, report.work)
        return None

    def _add_work(self, wait: Wait, work: Work) -> None:
        if not self._walk.is_forked:
            self._lone_work = wait, work
            return
        if self._in_flight is None:
            self._in_flight = InFlight(self._clock)
        if self._in_flight and (account := current()) and account.is_full:
            self.must_leave = True
            self._withhold(wait)
        else:
            self._in_flight.add(wait, work)

    def _withhold(self, wait: Wait) -> None:
        self._walk.withhold(wait, self._clock.now())

    def _break(self, error: Exception) -> None:
        self.error, self.must_leave = self.error or error, True

    # After a commit

    async def work(self, *, waits: bool, lingers_until: datetime | None) -> None:
        """Starts what is unstarted. With `waits`, it returns once the walk has something to do."""
        if self._lone_work:
            (wait, work), self._lone_work = self._lone_work, None
            self.tell(wait, await work(), self._clock.now())
        elif self._in_flight or (waits and self._walk.awaits_facts):
            self._in_flight = self._in_flight or InFlight(self._clock)
            await self._work_in_tasks(self._in_flight, waits, lingers_until)
        elif waits and (until := self._walk.wake_time):
            await self._sleep(until)

    def put_back_unstarted_work(self) -> None:
        waits = self._in_flight.give_up_unstarted() if self._in_flight else []
        for wait in [self._lone_work[0]] if self._lone_work else waits:
            self._walk.put_back(wait, self._clock.now())
        self._lone_work = None

    def cancel_work(self) -> None:
        if self._in_flight is not None:
            self._in_flight.cancel_all()

    async def _work_in_tasks(
        self, in_flight: InFlight, waits: bool, lingers_until: datetime | None
    ) -> None:
        in_flight.start()
        claim = self._run.claim
        # A parked run is woken by the worker. One that stays has to hear of its nudges itself.
        hears = not self.must_leave and self._walk.awaits_facts
        self._run.services.claims.listen_for_nudge(claim, in_flight.wake if hears else None)
        if waits and not claim.is_nudged:
            times = (self._walk.wake_time, None if in_flight else lingers_until)
            await in_flight.wait(
                None if self.must_leave else min(filter(None, times), default=None)
            )
        for wait, task, ended_at in in_flight.take_ended():
            try:
                self.tell(wait, task.result(), ended_at)
            except Exception as error:
                self._break(error)

    async def _sleep(self, until: datetime) -> None:
        draining = self._run.services.draining
        while not draining.is_set() and (left := (until - self._clock.now()).total_seconds()) > 0:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(draining.wait(), max(left, 0.001))
