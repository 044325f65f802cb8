"""Keeps this engine's claims alive, and stops a walk that has lost its own."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator
from datetime import timedelta
from typing import TypeVar, TypeVarTuple

import tenacity

from engine_service.store.database import Unavailable
from engine_service.store.waits import Waits

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


class ClaimLost(Exception):
    pass


class Claim:
    _acting: asyncio.Timeout | None = None

    async def unless_lost(self, action: Awaitable[T]) -> T:
        try:
            async with asyncio.timeout(None) as self._acting:
                return await action
        except TimeoutError:
            raise ClaimLost from None
        finally:
            self._acting = None

    def lose(self) -> None:
        # A commit is left to find out for itself: the claim may be gone because it has landed.
        if self._acting and not self._acting.expired():
            self._acting.reschedule(0)


class Claims:
    def __init__(self, waits: Waits, length: timedelta) -> None:
        self._waits = waits
        self._held: dict[tuple[str, int], Claim] = {}
        self.renew_every = length.total_seconds() / 3

    @contextlib.contextmanager
    def holding(self, run_id: str, epoch: int) -> Iterator[Claim]:
        claim = self._held[run_id, epoch] = Claim()
        try:
            yield claim
        finally:
            del self._held[run_id, epoch]

    async def renew(self) -> None:
        for lost in await self._waits.renew(self._held) if self._held else ():
            if claim := self._held.get(lost):
                claim.lose()

    async def outwait(
        self, action: Callable[[*Arguments], Awaitable[T]], *arguments: *Arguments
    ) -> T:
        """For a claim's holder: sits out an outage, as giving up would cost an attempt."""
        with contextlib.suppress(Unavailable):
            return await action(*arguments)
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(Unavailable),
            wait=tenacity.wait_random(0, min(self.renew_every, 2)),
        )
        return await retrying(action, *arguments)
