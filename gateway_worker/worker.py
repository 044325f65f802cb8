"""The loop: pick what is due, hand it to the engine, back off what broke."""

import asyncio
import contextlib
import time
from dataclasses import dataclass
from datetime import timedelta
from typing import NoReturn

import grpc
import psycopg

from gateway_worker import policy
from gateway_worker.engine import Engine, log
from gateway_worker.waits import Picked, Waits
from ripresa.v1.engine_service_pb2 import RESUME_OUTCOME_BROKE, RESUME_OUTCOME_UNAVAILABLE

_LARGEST_CALL = 256
# Runs handed over and not yet answered. One that has been out for a while is waiting on some slow
# server, not on the engine: it leaves the window to others and counts only towards the ceiling.
_WINDOW = 512
_SLOW_SECONDS = 0.5
_CEILING = 20_000
# While there is a backlog, now and then a pick takes a few rows of every organisation instead of
# the oldest, so that one's flood starves no other.
_FAIR_SECONDS = 0.25
_FAIR_SHARE = 32
_OFFER_AGAIN_SECONDS = 0.1


@dataclass(frozen=True)
class Settings:
    database_url: str
    address: str
    token: str
    # `None` for plaintext.
    credentials: grpc.ChannelCredentials | None
    claim: timedelta
    poll: timedelta
    retry_base: timedelta


@dataclass(eq=False)
class _Call:
    sent_at: float
    # The epochs picked, for the runs not yet answered.
    out: dict[str, int]


async def work(settings: Settings, stop: asyncio.Event) -> None:
    """Holds nothing that the database does not, so it may be stopped at any moment."""
    worker = asyncio.create_task(_Worker(settings).run())
    worker.add_done_callback(lambda _: stop.set())
    await stop.wait()
    worker.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await worker


class _Worker:
    def __init__(self, settings: Settings) -> None:
        gaps = policy.gaps(policy.retry_policy(settings.retry_base))
        self._most_attempts = len(gaps) + 1
        self._engine = Engine(settings.address, settings.token, settings.credentials)
        # Often enough for `Waits` to tell an outage from a pause between picks.
        poll = min(settings.poll, settings.claim / 4)
        self._waits = Waits(settings.database_url, settings.claim, poll, gaps)
        self._poll = poll.total_seconds()
        self._claim = settings.claim.total_seconds()
        self._calls: set[_Call] = set()
        self._wake = asyncio.Event()
        self._wants_room = False
        self._next_fair_pick = 0.0
        self._tasks = asyncio.TaskGroup()

    async def run(self) -> None:
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(self._waits.close)
            stack.push_async_callback(self._engine.close)
            async with self._tasks:
                self._tasks.create_task(self._waits.listen(self._wake.set))
                self._tasks.create_task(self._engine.watch(self._wake.set))
                await self._pick_for_good()

    async def _pick_for_good(self) -> NoReturn:
        complaint = ""
        while True:
            self._wake.clear()
            try:
                pause, complaint = await self._pick(), ""
            except psycopg.Error as error:
                if complaint != (complaint := str(error).partition("\n")[0]):
                    log.warning("cannot pick: %s", complaint)
                pause = self._poll
            if pause > 0:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        await self._wake.wait()

    async def _pick(self) -> float:
        """Picks once, and returns how long to pause. With no room it only keeps in touch."""
        if self._engine.was_unwell:
            self._engine.was_unwell = False
            self._waits.note_outage()
        room = self._room() if self._engine.ready else 0
        now = time.monotonic()
        if is_fair := self._wants_room and now > self._next_fair_pick:
            self._next_fair_pick = now + _FAIR_SECONDS
            room = _LARGEST_CALL if self._engine.ready and self._out() < _CEILING else 0
        picked, next_due = await self._waits.pick(room, _FAIR_SHARE if is_fair else 0)
        live = {row.run_id: row.epoch for row in picked if row.attempts < self._most_attempts}
        if live:
            self._calls.add(call := _Call(time.monotonic(), live))
            self._tasks.create_task(self._resume(call))
        if spent := [row for row in picked if row.run_id not in live]:
            self._tasks.create_task(self._abandon(spent))

        if is_fair:
            return 0
        self._wants_room = self._engine.ready and len(picked) == room
        if self._wants_room:
            return 0 if self._room() else min(self._poll, _SLOW_SECONDS)
        return min(self._poll, max(next_due.total_seconds(), 0.001)) if next_due else self._poll

    def _room(self) -> int:
        lately = time.monotonic() - _SLOW_SECONDS
        young = sum(len(call.out) for call in self._calls if call.sent_at > lately)
        return max(min(_LARGEST_CALL, _WINDOW - young, _CEILING - self._out()), 0)

    def _out(self) -> int:
        return sum(len(call.out) for call in self._calls)

    async def _resume(self, call: _Call) -> None:
        """What an engine could not take is offered again, for as long as the pick lasts.

        None of it is charged an attempt, and a stopping engine delays no run by a claim length.
        """
        try:
            await self._offer(call)
            while call.out and time.monotonic() < call.sent_at + self._claim:
                await asyncio.sleep(_OFFER_AGAIN_SECONDS)
                await self._offer(call)
        finally:
            self._calls.remove(call)

    async def _offer(self, call: _Call) -> None:
        with contextlib.suppress(grpc.aio.AioRpcError):
            async for result in self._engine.resume(call.out):
                if result.outcome == RESUME_OUTCOME_UNAVAILABLE:
                    continue
                picked_at = call.out.pop(result.run_id)
                if result.outcome == RESUME_OUTCOME_BROKE:
                    epoch = result.epoch if result.HasField("epoch") else picked_at
                    self._tasks.create_task(self._back_off(result.run_id, epoch, result.error))
                if self._wants_room:
                    self._wake.set()

    async def _back_off(self, run_id: str, epoch: int, error: str) -> None:
        log.warning("run %s broke: %s", run_id, error, extra={"run_id": run_id})
        try:
            await self._waits.back_off(run_id, epoch, error)
        except psycopg.Error:
            log.warning("cannot back off run %s; its claim will lapse instead", run_id)
        self._wake.set()

    async def _abandon(self, spent: list[Picked]) -> None:
        try:
            for run_id in await self._engine.abandon([row.run_id for row in spent]):
                log.error(
                    "gave up on run %s after %d attempts",
                    run_id,
                    self._most_attempts,
                    extra={"run_id": run_id},
                )
        except grpc.aio.AioRpcError as error:
            log.warning("Abandon of %d runs got no answer: %s", len(spent), error.details())
