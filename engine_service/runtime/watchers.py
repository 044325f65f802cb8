"""Callers who wait for a run to move."""

import asyncio
import contextlib
from collections.abc import Iterator

from engine_service.core.faults import Fault
from engine_service.store import Store
from engine_service.store.waits import Mark
from ripresa.v1 import run_pb2
from ripresa.v1.reason_pb2 import Reason
from ripresa.v1.run_pb2 import Run, RunState

States = frozenset[RunState.ValueType]

ENDED: States = frozenset(
    {run_pb2.RUN_STATE_SUCCEEDED, run_pb2.RUN_STATE_FAILED, run_pb2.RUN_STATE_CANCELLED}
)
STOPPED: States = ENDED | {run_pb2.RUN_STATE_WAITING}
ANY: States = STOPPED | {run_pb2.RUN_STATE_RUNNING}

# The run as a commit here has left it, or `None` if it has to be read.
News = asyncio.Future[Run | None]


def stopping() -> Fault:
    return Fault(Reason.REASON_ENGINE_STOPPING, "the engine is stopping; call again")


class Watchers:
    """This engine's walks announce themselves. What other engines do is found by one poll."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._watching: dict[str, dict[News, States]] = {}
        self._marks: dict[str, Mark] = {}
        self._closed = False

    @contextlib.contextmanager
    def expecting(self, run_id: str, states: States) -> Iterator[News]:
        """Enter it before reading the run, so that no change can slip between."""
        if self._closed:
            raise stopping()
        news: News = asyncio.get_running_loop().create_future()
        watchers = self._watching.setdefault(run_id, {})
        watchers[news] = states
        try:
            yield news
        finally:
            del watchers[news]
            if not watchers:
                del self._watching[run_id]

    async def until(
        self, states: States, run_id: str, organisation_id: int, run: Run | None = None
    ) -> Run:
        """`run` is what the caller has just seen of it, which saves a read."""
        while run is None or run.state not in states:
            with self.expecting(run_id, states) as news:
                run = run or (await self._store.runs.get(run_id, organisation_id)).run
                if run.state not in states:
                    run = await news
        return run

    def announce(self, run: Run) -> None:
        for news, states in self._watching.get(run.id, {}).items():
            if run.state in states and not news.done():
                news.set_result(run)

    async def poll(self) -> None:
        run_ids, before = list(self._watching), self._marks
        self._marks = await self._store.waits.marks(run_ids) if run_ids else {}
        for run_id in run_ids:
            mark = self._marks.get(run_id)
            for news, states in self._watching.get(run_id, {}).items():
                if mark is None:
                    is_news = True
                elif states is ANY:
                    is_news = mark != before.get(run_id)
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
