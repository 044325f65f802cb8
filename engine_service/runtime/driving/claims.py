"""Keeps this engine's claims alive, and tells a walk if its claim is lost or its row is nudged."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator
from datetime import timedelta
from typing import TypeVar, TypeVarTuple

import tenacity
from msgspec import Struct

from engine_service.store.database import Unavailable
from engine_service.store.waits import Waits

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

NUDGE_POLL_SECONDS = 0.02


class ClaimLost(Exception):
    def __init__(self, run_id: str) -> None:
        self.run_id = run_id


class Claim(Struct, eq=False):
    run_id: str
    epoch: int
    # A new run has no row to renew until its first commit.
    is_stored: bool = True
    # Set once its row is seen to be nudged, until the driver has cleared that.
    is_nudged: bool = False
    # Set once its row is seen to ask for a cancel.
    is_cancelled: bool = False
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
        self._listening: dict[Claim, Callable[[], None]] = {}
        self._has_listeners = asyncio.Event()
        self.renew_every = length.total_seconds() / 3

    @contextlib.contextmanager
    def holding(self, claim: Claim) -> Iterator[None]:
        (claims := self._held.setdefault(claim.run_id, {}))[claim.epoch] = claim
        try:
            yield
        finally:
            self._listening.pop(claim, None)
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

    def listen_for_nudge(self, claim: Claim, wake: Callable[[], None] | None) -> None:
        """For a run that stays in the engine while one of its branches waits for a nudge."""
        if wake:
            self._listening[claim] = wake
            self._has_listeners.set()
        else:
            self._listening.pop(claim, None)

    async def look_for_nudges(self) -> None:
        """Only reads: a nudge that it cleared just as its run was parking would be lost."""
        if not self._listening:
            self._has_listeners.clear()
            await self._has_listeners.wait()
        nudged = await self._waits.nudged([claim.run_id for claim in self._listening])
        for claim, wake in self._listening.items():
            if claim.run_id in nudged:
                claim.is_nudged = True
                wake()

    async def clear_nudge(self, claim: Claim) -> None:
        """The caller must then look again at all that its run waits for."""
        claim.is_cancelled |= await self._waits.clear_nudge(claim.run_id, claim.epoch)
        claim.is_nudged = False

    async def look_for_cancel(self, claim: Claim) -> bool:
        claim.is_cancelled |= await self._waits.is_cancel_requested(claim.run_id, claim.epoch)
        return claim.is_cancelled

    async def retry_while_database_is_down(
        self, action: Callable[[*Arguments], Awaitable[T]], *arguments: *Arguments
    ) -> T:
        """For a claim's holder, who would cost its run an attempt by giving up."""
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
