"""Hands out the places of queues and the permits of connections, and wakes the runs that get them.

Any engine may do so at any time, as the store does it under a lock. Each does when it has freed
something, and when a rate is to make room. It also looks once a second, for what a cancel or a dead
engine has left. The runs that wait are rows, and are not looked at until their turn comes.
"""

import asyncio
import contextlib
from datetime import datetime, timedelta
from typing import NoReturn

from engine_service.runtime.background.hints import Hints
from engine_service.runtime.background.jobs import attempt
from engine_service.runtime.clock import Clock
from engine_service.store import Store
from engine_service.store.permits import PermitRequest
from engine_service.store.places import QueueStatus

_POLL = timedelta(seconds=1)
# The least pause before a hand-out that could not finish, as for a locked row, is made again.
_PAUSE = timedelta(milliseconds=20)


class Allocator:
    def __init__(self, store: Store, clock: Clock, hints: Hints) -> None:
        self._store, self._clock, self._hints = store, clock, hints
        self._due_at = clock.now() + _POLL
        self._is_sooner = asyncio.Event()

    async def queue_status(
        self, run_id: str | None = None, epoch: int | None = None
    ) -> QueueStatus:
        status = await self._store.places.hand_out(run_id, epoch)
        self._follow_up(status.has_nudged, self._clock.now() if status.has_more else None)
        return status

    async def request_permit(self, request: PermitRequest) -> bool:
        """Whether the permit is granted."""
        granted = await self._store.permits.send(request)
        self._follow_up(granted.has_nudged, granted.again_at)
        return granted.is_granted

    def hand_out_soon(self) -> None:
        self._hand_out_by(self._clock.now())

    async def keep_handing_out(self) -> NoReturn:
        while True:
            self._is_sooner.clear()
            if (seconds := (self._due_at - self._clock.now()).total_seconds()) > 0:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(max(seconds, 0.001)):
                        await self._is_sooner.wait()
            else:
                self._due_at = self._clock.now() + _POLL
                await attempt(self._hand_out)

    async def _hand_out(self) -> None:
        await self.queue_status()
        await asyncio.gather(*map(self.request_permit, await self._store.permits.to_look_at()))

    def _follow_up(self, has_nudged: bool, again_at: datetime | None) -> None:
        if has_nudged:
            self._hints.send()
        if again_at:
            self._hand_out_by(max(again_at, self._clock.now() + _PAUSE))

    def _hand_out_by(self, time: datetime) -> None:
        if time < self._due_at:
            self._due_at = time
            self._is_sooner.set()
