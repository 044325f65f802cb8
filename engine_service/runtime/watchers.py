"""Callers who wait for a run to move."""

import asyncio
import contextlib
import time
from collections.abc import Iterator
from functools import partial
from typing import NoReturn

from engine_service.core.faults import Fault
from engine_service.runtime.chores import attempt
from engine_service.store import Store
from engine_service.store.records import Record
from engine_service.store.waits import Mark
from ripresa.v1 import run_pb2
from ripresa.v1.reason_pb2 import Reason
from ripresa.v1.run_pb2 import RunState

States = frozenset[RunState.ValueType]

ENDED: States = frozenset(
    {run_pb2.RUN_STATE_SUCCEEDED, run_pb2.RUN_STATE_FAILED, run_pb2.RUN_STATE_CANCELLED}
)
STOPPED: States = ENDED | {run_pb2.RUN_STATE_WAITING}
ANY: States = STOPPED | {run_pb2.RUN_STATE_RUNNING}

_QUICK_SECONDS = 0.03
_RECENT_SECONDS = 1
_ROUND_SECONDS = 0.25

# The run as a commit here has left it, or `None` if it has to be read.
News = asyncio.Future[Record | None]


def stopping() -> Fault:
    return Fault(Reason.REASON_ENGINE_STOPPING, "the engine is stopping; call again")


class Watchers:
    """This engine's walks announce themselves. What other engines do is found by one poll."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._watching: dict[str, dict[News, States]] = {}
        # When the watching of each run began, oldest first.
        self._since: dict[str, float] = {}
        self._marks: dict[str, Mark | None] = {}
        self._closed = False

    @contextlib.contextmanager
    def expecting(self, run_id: str, states: States) -> Iterator[News]:
        """Enter it before reading the run, so that no change can slip between."""
        if self._closed:
            raise stopping()
        news: News = asyncio.get_running_loop().create_future()
        watchers = self._watching.setdefault(run_id, {})
        watchers[news] = states
        self._since.setdefault(run_id, time.monotonic())
        try:
            yield news
        finally:
            del watchers[news]
            if not watchers:
                del self._watching[run_id], self._since[run_id]

    async def until(
        self, states: States, run_id: str, organisation_id: int, run: Record | None = None
    ) -> Record:
        """`run` is what the caller has just seen of it, which saves a read."""
        while run is None or run.state not in states:
            with self.expecting(run_id, states) as news:
                run = run or await self._store.runs.get(run_id, organisation_id)
                if run.state not in states:
                    run = await news
        return run

    def announce(self, run: Record) -> None:
        for news, states in self._watching.get(run.origin.id, {}).items():
            if run.state in states and not news.done():
                news.set_result(run)

    async def keep_polling(self) -> NoReturn:
        """Often for the runs that callers have just begun to wait for, and seldom for all."""
        next_round = 0.0
        while True:
            await asyncio.sleep(_QUICK_SECONDS if self._watching else _ROUND_SECONDS / 2)
            now, run_ids = time.monotonic(), []
            if is_round := now >= next_round:
                next_round = now + _ROUND_SECONDS
                self._marks = {id: mark for id, mark in self._marks.items() if id in self._since}
            for run_id, since in reversed(self._since.items()):
                if not is_round and since < now - _RECENT_SECONDS:
                    break
                if since < now - _QUICK_SECONDS:
                    run_ids.append(run_id)
            if run_ids:
                await attempt(partial(self._poll, run_ids))

    async def _poll(self, run_ids: list[str]) -> None:
        marks = await self._store.waits.marks(run_ids)
        for run_id in run_ids:
            mark, before = marks.get(run_id), self._marks.get(run_id)
            self._marks[run_id] = mark
            for news, states in self._watching.get(run_id, {}).items():
                if mark is None:
                    is_news = True
                elif states is ANY:
                    is_news = mark != before
                else:
                    is_news = mark.parked and states is STOPPED
                if is_news and not news.done():
                    news.set_result(None)

    def close(self) -> None:
        self._closed = True
        for watchers in self._watching.values():
            for news in watchers:
                if not news.done():
                    news.set_result(None)
