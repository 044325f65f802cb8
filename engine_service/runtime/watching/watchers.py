"""Callers who wait for a run to move."""

import asyncio
import contextlib
import time
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, NoReturn

from engine_service.capacity.memory import SMALL_BYTES, USUAL_GROWTH, Account, current
from engine_service.capacity.slices import take_slice, take_slow_slice
from engine_service.core.faults import Fault
from engine_service.runtime.background.jobs import attempt
from engine_service.runtime.driving.claims import Claims
from engine_service.runtime.watching.poll_schedule import PollSchedule
from engine_service.store import Store
from engine_service.store.records import ENDINGS, RunRecord
from engine_service.store.waits import RowVersion
from ripresa.v1.reason_pb2 import Reason

States = frozenset[str]

ENDED: States = frozenset(ENDINGS)
STOPPED: States = ENDED | {"waiting"}
ANY: States = STOPPED | {"running"}

# What a caller waits on. It gives the run as this engine has just committed it, or `None` if the
# caller must read the run from the store.
News = asyncio.Future[RunRecord | None]

# Callers who are woken together, and about how long it takes to answer them.
_WOKEN_TOGETHER, _SECONDS_TO_ANSWER_THEM = 16, 0.003
_MOST_IN_A_POLL = 1_000
_TRUSTED_SECONDS = 0.25


class _Watcher(NamedTuple):
    states: States
    account: Account | None


def hand_over(run: RunRecord, account: Account | None) -> RunRecord | None:
    """Charges a run's output to the caller who is to get it.

    `None` if the caller has no room for it now, and must read the run later.
    """
    if account and run.result_bytes > SMALL_BYTES:
        if account.is_full:
            return None
        account.add(USUAL_GROWTH * run.result_bytes)
    return run


def _wake(news: News, account: Account | None, run: RunRecord | None) -> None:
    if not news.done():
        news.set_result(run and hand_over(run, account))


def stopping() -> Fault:
    return Fault(Reason.REASON_ENGINE_STOPPING, "the engine is stopping; call again")


class Watchers:
    """This engine's walks announce themselves. What other engines do is found by one poll."""

    def __init__(self, store: Store, claims: Claims) -> None:
        self._store = store
        self._claims = claims
        self._watching: dict[str, dict[News, _Watcher]] = {}
        self._to_wake = asyncio.Queue[tuple[News, Account | None, RunRecord | None]]()
        self._schedule = PollSchedule()
        # What the last poll saw of each run that is being polled.
        self._last_seen: dict[str, RowVersion | None] = {}
        # Runs that have gained a watcher since the last poll. The next poll looks at their watchers
        # even if the run has not moved.
        self._newly_watched: set[str] = set()
        self._closed = False

    @contextlib.contextmanager
    def expecting(self, run_id: str, states: States) -> Iterator[News]:
        """Watches for the run to reach one of `states`.

        Enter it before reading the run, or a change just after the read would be missed.
        """
        if self._closed:
            raise stopping()
        news: News = asyncio.get_running_loop().create_future()
        watchers = self._watching.setdefault(run_id, {})
        watchers[news] = _Watcher(states, current())
        self._newly_watched.add(run_id)
        if run_id not in self._last_seen:
            self._last_seen[run_id] = None
            self._schedule.add(run_id, None, is_claimed_here=self._claims.holds(run_id))
        try:
            yield news
        finally:
            watchers.pop(news, None)
            if not watchers and self._watching.get(run_id) is watchers:
                del self._watching[run_id]

    async def until(
        self, states: States, run_id: str, organisation_id: int, run: RunRecord | None = None
    ) -> RunRecord:
        """`run` is what the caller has just seen of it, which saves a read."""
        while run is None or run.state not in states:
            with self.expecting(run_id, states) as news:
                run = run or await self._store.runs.get(run_id, organisation_id)
                if run.state not in states:
                    run = await news
        if run.result_bytes > SMALL_BYTES:
            await take_slice(for_bytes=USUAL_GROWTH * run.result_bytes)
        return run

    def announce(self, run: RunRecord) -> None:
        if watchers := self._watching.get(run.origin.id):
            is_alone, state = len(watchers) == 1, run.state
            for news in [news for news, (states, _) in watchers.items() if state in states]:
                if is_alone:
                    _wake(news, watchers.pop(news).account, run)
                else:
                    self._to_wake.put_nowait((news, watchers.pop(news).account, run))

    async def keep_waking(self) -> NoReturn:
        """Wakes a few callers at a time. Thousands at once would block the event loop."""
        while True:
            _wake(*await self._to_wake.get())
            for _ in range(min(_WOKEN_TOGETHER, self._to_wake.qsize())):
                _wake(*self._to_wake.get_nowait())
            if self._to_wake.qsize():
                await take_slow_slice(_SECONDS_TO_ANSWER_THEM)

    async def keep_polling(self) -> NoReturn:
        while True:
            watched: dict[str, float | None] = {}
            for run_id, since in (await self._schedule.take(_MOST_IN_A_POLL)).items():
                if run_id in self._watching:
                    watched[run_id] = since
                else:
                    del self._last_seen[run_id]
                    self._newly_watched.discard(run_id)
            # A run that this engine is walking announces itself, unless it is cancelled elsewhere.
            recently = time.monotonic() - _TRUSTED_SECONDS
            if asked := [
                run_id
                for run_id, since in watched.items()
                if not (since and since > recently and self._claims.holds(run_id))
            ]:
                await attempt(partial(self._poll, asked, watched))
            for run_id, waited_since in watched.items():
                self._schedule.add(run_id, waited_since, is_claimed_here=self._claims.holds(run_id))

    async def _poll(self, run_ids: list[str], watched: dict[str, float | None]) -> None:
        versions = await self._store.waits.versions(run_ids)
        for run_id in run_ids:
            seen, before = versions.get(run_id), self._last_seen[run_id]
            self._last_seen[run_id] = seen
            if seen and seen == before and run_id not in self._newly_watched:
                continue
            self._newly_watched.discard(run_id)
            watchers = self._watching.get(run_id, {})
            for news, (states, account) in list(watchers.items()):
                if seen is None:
                    is_news = True  # It has no wait row, so it has ended.
                elif states is ANY:
                    is_news = seen != before
                else:
                    is_news = seen.parked and states is STOPPED
                if is_news:
                    del watchers[news]
                    self._to_wake.put_nowait((news, account, None))
                    watched[run_id] = None  # If it is watched again, that is a new wait.
                    if seen is None and not self._claims.holds(run_id):
                        self._schedule.poll_faster()

    def close(self) -> None:
        self._closed = True
        for watchers in self._watching.values():
            for news in watchers:
                if not news.done():
                    news.set_result(None)
