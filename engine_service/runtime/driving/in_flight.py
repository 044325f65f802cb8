"""The work that a run's branches have under way, each piece in a task of its own.

A task only gives its answer. It touches neither the walk nor the journal, which are the driver's.
"""

import asyncio
import contextlib
from datetime import datetime

from msgspec import Struct

from engine_service.capacity.memory import BASE_BYTES, Account, current
from engine_service.core.needs import Answer, NotYet
from engine_service.core.walk.continuation import Wait
from engine_service.runtime.clock import Clock
from engine_service.runtime.driving.footprints import request_footprint
from engine_service.runtime.waits.handler import Work


class _Job(Struct):
    wait: Wait
    work: Work
    account: Account | None
    task: asyncio.Task[Answer | NotYet] | None = None
    ended_at: datetime | None = None


class InFlight:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        # By the position of the visit that waits. A job stays until its answer has been taken.
        self._jobs: dict[int, _Job] = {}
        self._unstarted: list[_Job] = []
        self._ended: list[_Job] = []
        self._has_news = asyncio.Event()

    def __len__(self) -> int:
        return len(self._jobs)

    def add(self, wait: Wait, work: Work) -> None:
        """Its memory is counted from now on, though it starts only after the next commit."""
        self.cancel(wait)  # Earlier work for it may have ended, and be yet to be taken.
        account = (run := current()) and run.for_task(BASE_BYTES + request_footprint(wait.need))
        job = self._jobs[wait.visit.position] = _Job(wait, work, account)
        self._unstarted.append(job)

    @property
    def has_unstarted(self) -> bool:
        return bool(self._unstarted)

    def start(self) -> None:
        for job in self._unstarted:
            job.task = asyncio.create_task(self._do(job))
        self._unstarted = []

    def give_up_unstarted(self) -> list[Wait]:
        waits = [job.wait for job in self._unstarted]
        for wait in waits:
            self.cancel(wait)
        return waits

    async def _do(self, job: _Job) -> Answer | NotYet:
        if job.account:
            job.account.make_current()
        try:
            return await job.work()
        finally:
            job.ended_at = self._clock.now()
            self._ended.append(job)
            self._has_news.set()

    def cancel(self, wait: Wait) -> None:
        if (job := self._jobs.pop(wait.visit.position, None)) is None:
            return
        if job.task is None:
            self._unstarted.remove(job)
        elif not job.task.cancel():
            job.task.exception()  # It has ended already, and nobody is to hear how.
        if job.account:
            job.account.close()

    def cancel_all(self) -> None:
        for job in list(self._jobs.values()):
            self.cancel(job.wait)

    def wake(self) -> None:
        self._has_news.set()

    async def wait(self, until: datetime | None) -> None:
        """Returns when a task has ended, `wake` has been called, or that time has come."""
        seconds = max((until - self._clock.now()).total_seconds(), 0.001) if until else None
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._has_news.wait()

    def take_ended(self) -> list[tuple[Wait, asyncio.Task[Answer | NotYet], datetime]]:
        """The memory of their answers passes to the run."""
        self._has_news.clear()
        ended, self._ended, taken = self._ended, [], []
        for job in ended:
            if self._jobs.get(position := job.wait.visit.position) is job:
                assert job.task
                assert job.ended_at
                del self._jobs[position]
                taken.append((job.wait, job.task, job.ended_at))
                if job.account:
                    job.account.pass_to_owner()
        return taken
