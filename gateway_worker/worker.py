"""The loop: pick what is due, hand it to the engine, back off what broke."""

import asyncio
import contextlib
import time
from dataclasses import dataclass
from datetime import timedelta
from typing import NoReturn

import grpc
import psycopg

from gateway_worker import policy, upgrades
from gateway_worker.engine import Engine, log
from gateway_worker.waits import Picked, Waits
from ripresa.v1.engine_service_pb2 import (
    RESUME_OUTCOME_BROKE,
    RESUME_OUTCOME_UNAVAILABLE,
    ResumeResult,
)
from service_common.waits import MOST_ATTEMPTS, NO_KEY_FOR_RUN

_MOST_RUNS_IN_A_CALL = 256
# Two limits on the runs that engines have been offered and have not yet answered for. The low one
# keeps us from swamping the engines, and counts only recent calls: a run that takes longer is
# probably waiting for a slow server, which costs its engine nothing. The high one counts them all.
_MOST_RECENT_RUNS = 512
_RECENT_SECONDS = 0.5
_MOST_UNANSWERED_RUNS = 20_000
# While there is a backlog, the next pick waits for this much room. Many small picks and calls cost
# more than a few large ones.
_ROOM_WORTH_A_PICK = 128
# While there is a backlog, now and then a pick takes a few rows of every organisation instead of
# the oldest, so that one organisation's backlog does not hold up the others.
_SECONDS_BETWEEN_FAIR_PICKS = 0.25
_FAIR_SHARE = 32
_SECONDS_BETWEEN_OFFERS = 0.1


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
    # By run id, the epoch at which the run was picked.
    unanswered: dict[str, int]


async def work(settings: Settings, stop: asyncio.Event) -> None:
    """Works until `stop` is set. That may be at any moment, as every run's state is in its row."""
    worker = asyncio.create_task(_Worker(settings).run())
    worker.add_done_callback(lambda _: stop.set())
    await stop.wait()
    worker.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await worker


class _Worker:
    def __init__(self, settings: Settings) -> None:
        gaps = policy.gaps(policy.retry_policy(settings.retry_base))
        self._engine = Engine(settings.address, settings.token, settings.credentials)
        # Often enough for `Waits` to tell an outage from a pause between picks.
        poll = min(settings.poll, settings.claim / 4)
        self._waits = Waits(settings.database_url, settings.claim, poll, gaps)
        self._poll = poll.total_seconds()
        self._claim = settings.claim.total_seconds()
        self._calls: set[_Call] = set()
        self._handed_back = upgrades.HandedBack()
        self._wake = asyncio.Event()
        self._has_backlog = False
        self._next_fair_pick = 0.0
        self._tasks = asyncio.TaskGroup()

    async def run(self) -> None:
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(self._waits.close)
            stack.push_async_callback(self._engine.close)
            async with self._tasks:
                self._tasks.create_task(self._waits.listen(self._wake.set))
                self._tasks.create_task(self._engine.watch(self._wake.set))
                self._tasks.create_task(self._engine.report_absence(self._claim / 2))
                await self._pick_forever()

    async def _pick_forever(self) -> NoReturn:
        last_error = ""
        while True:
            if head_start := self._handed_back.head_start():
                await asyncio.sleep(head_start)
            self._wake.clear()
            try:
                pause, last_error = await self._pick(), ""
            except psycopg.Error as error:
                pause, first_line = self._poll, str(error).partition("\n")[0]
                if first_line != last_error:
                    log.warning("cannot pick: %s", first_line)
                last_error = first_line
            if pause > 0:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        await self._wake.wait()

    async def _pick(self) -> float:
        """Picks once, and returns how many seconds to pause.

        With no room it picks no rows, but still runs the statement: `Waits` takes a long silence
        for an outage of the database.
        """
        if self._engine.reported_outage:
            self._engine.reported_outage = False
            self._waits.note_outage()
        if self._has_backlog and time.monotonic() > self._next_fair_pick:
            await self._pick_fairly()
            return 0
        room = self._room() if self._engine.ready else 0
        picked, next_due = await self._waits.pick(room)
        self._dispatch(picked)
        self._has_backlog = self._engine.ready and len(picked) == room
        if self._has_backlog:
            return 0 if self._room() >= _ROOM_WORTH_A_PICK else min(self._poll, _RECENT_SECONDS)
        return min(self._poll, max(next_due.total_seconds(), 0.001)) if next_due else self._poll

    async def _pick_fairly(self) -> None:
        """Ignores the limit on recent runs, which one organisation's backlog may have filled."""
        self._next_fair_pick = time.monotonic() + _SECONDS_BETWEEN_FAIR_PICKS
        has_room = self._engine.ready and self._unanswered() < _MOST_UNANSWERED_RUNS
        picked, _ = await self._waits.pick(_MOST_RUNS_IN_A_CALL if has_room else 0, _FAIR_SHARE)
        self._dispatch(picked)

    def _dispatch(self, picked: list[Picked]) -> None:
        if epochs := {row.run_id: row.epoch for row in picked if row.attempts < MOST_ATTEMPTS}:
            self._calls.add(call := _Call(time.monotonic(), epochs))
            self._tasks.create_task(self._resume(call))
        if exhausted := [row.run_id for row in picked if row.attempts >= MOST_ATTEMPTS]:
            self._tasks.create_task(self._abandon(exhausted))

    def _room(self) -> int:
        """How many more runs the engines may be offered now."""
        since = time.monotonic() - _RECENT_SECONDS
        recent = sum(len(call.unanswered) for call in self._calls if call.sent_at > since)
        left = min(_MOST_RECENT_RUNS - recent, _MOST_UNANSWERED_RUNS - self._unanswered())
        return max(min(left, _MOST_RUNS_IN_A_CALL), 0)

    def _unanswered(self) -> int:
        return sum(len(call.unanswered) for call in self._calls)

    async def _resume(self, call: _Call) -> None:
        """Offers the runs until each is answered, or until their rows come due again anyway.

        So a run whose engine is stopping goes on at once on another, and spends no attempt.
        """
        try:
            await self._offer(call)
            while call.unanswered and time.monotonic() < call.sent_at + self._claim:
                await asyncio.sleep(_SECONDS_BETWEEN_OFFERS)
                await self._offer(call)
        finally:
            self._calls.remove(call)

    async def _offer(self, call: _Call) -> None:
        with contextlib.suppress(grpc.aio.AioRpcError):
            async for response in self._engine.resume(call.unanswered):
                for result in response.results:
                    if result.outcome != RESUME_OUTCOME_UNAVAILABLE:
                        self._note_result(result, call.unanswered.pop(result.run_id))
                if self._has_backlog and self._room() >= _ROOM_WORTH_A_PICK:
                    self._wake.set()

    def _note_result(self, result: ResumeResult, picked_epoch: int) -> None:
        if result.outcome == RESUME_OUTCOME_BROKE:
            epoch = result.epoch if result.HasField("epoch") else picked_epoch
            self._tasks.create_task(self._release(result.run_id, epoch, result.error))
        else:
            self._handed_back.forget(result.run_id)

    async def _release(self, run_id: str, epoch: int, error: str) -> None:
        """Frees the row of a run whose resume broke, and sets when it is tried again."""
        extra = {"run_id": run_id}
        try:
            if upgrades.engine_is_too_old(error) or error == NO_KEY_FOR_RUN:
                if run_id not in self._handed_back:
                    need = "its key" if error == NO_KEY_FOR_RUN else "a newer engine"
                    log.warning("run %s needs %s: %s", run_id, need, error, extra=extra)
                pause = self._handed_back.add(run_id)
                await self._waits.hand_back(run_id, epoch, error, pause)
            else:
                log.warning("run %s broke: %s", run_id, error, extra=extra)
                await self._waits.back_off(run_id, epoch, error)
        except psycopg.Error:
            log.warning("cannot back off run %s; its claim will lapse instead", run_id)
        self._wake.set()

    async def _abandon(self, run_ids: list[str]) -> None:
        try:
            for run_id in await self._engine.abandon(run_ids):
                log.error(
                    "gave up on run %s after %d attempts",
                    run_id,
                    MOST_ATTEMPTS,
                    extra={"run_id": run_id},
                )
        except grpc.aio.AioRpcError as error:
            log.warning("Abandon of %d runs got no answer: %s", len(run_ids), error.details())
