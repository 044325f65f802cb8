"""Keeps this engine's claims alive, and stops a walk that has lost its own."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar, TypeVarTuple

import tenacity

from engine_service.store.database import Unavailable
from engine_service.store.waits import Waits

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


class ClaimLost(Exception):
    def __init__(self, run_id: str) -> None:
        self.run_id = run_id


@dataclass(slots=True)
class Claim:
    run_id: str
    epoch: int
    # A new run has no row to renew until its first commit.
    is_stored: bool = True
    _acting: asyncio.Task[object] | None = None

    async def unless_lost(self, action: Awaitable[T]) -> T:
        self._acting = task = asyncio.current_task()
        try:
            return await action
        except asyncio.CancelledError:
            if task and self._acting is None and not task.uncancel():
                raise ClaimLost(self.run_id) from None
            raise
        finally:
            self._acting = None

    def lose(self) -> None:
        # A commit is left to find out for itself: the claim may be gone because it has landed.
        if task := self._acting:
            self._acting = None
            task.cancel()


class Claims:
    def __init__(self, waits: Waits, length: timedelta) -> None:
        self._waits = waits
        # By run and epoch, as a run may come back before its last walk has found itself lost.
        self._held: dict[str, dict[int, Claim]] = {}
        self.renew_every = length.total_seconds() / 3

    @contextlib.contextmanager
    def holding(self, claim: Claim) -> Iterator[None]:
        (claims := self._held.setdefault(claim.run_id, {}))[claim.epoch] = claim
        try:
            yield
        finally:
            del claims[claim.epoch]
            if not claims:
                del self._held[claim.run_id]

    def holds(self, run_id: str) -> bool:
        return run_id in self._held

    async def renew(self) -> None:
        stored = [
            (run_id, epoch)
            for run_id, claims in self._held.items()
            for epoch, claim in claims.items()
            if claim.is_stored
        ]
        for run_id, epoch in await self._waits.renew(stored) if stored else ():
            if lost := self._held.get(run_id, {}).get(epoch):
                lost.lose()

    async def retry_while_database_is_down(
        self, action: Callable[[*Arguments], Awaitable[T]], *arguments: *Arguments
    ) -> T:
        """For a claim's holder: sits out an outage, as giving up would cost an attempt."""
        try:
            return await action(*arguments)
        except Unavailable:
            retrying = tenacity.AsyncRetrying(
                retry=tenacity.retry_if_exception_type(Unavailable),
                wait=tenacity.wait_random(0, min(self.renew_every, 2)),
            )

        # tenacity awaits only a coroutine function.
        async def again() -> T:
            return await action(*arguments)

        return await retrying(again)
