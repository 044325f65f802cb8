"""Callers who wait for a run to reach a state."""

import asyncio

from engine_service.core.faults import Fault
from engine_service.store.runs import Runs, no_run
from ripresa.v1.reason_pb2 import Reason
from ripresa.v1.run_pb2 import Run, RunState

States = frozenset[RunState.ValueType]

ENDED: States = frozenset({RunState.RUN_STATE_SUCCEEDED, RunState.RUN_STATE_FAILED})
STOPPED: States = ENDED | {RunState.RUN_STATE_WAITING}


def stopping() -> Fault:
    return Fault(Reason.REASON_ENGINE_STOPPING, "the engine is stopping; call again")


class Watchers:
    """This engine's walks announce themselves. What other engines do is found by one poll."""

    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._watching: dict[str, dict[asyncio.Future[Run | None], States]] = {}
        self._closed = False

    async def until(
        self, states: States, run_id: str, organisation_id: int, run: Run | None = None
    ) -> Run:
        """`run` is what the caller has just seen of it, which saves a read."""
        while run is None or run.state not in states:
            if self._closed:
                raise stopping()
            news: asyncio.Future[Run | None] = asyncio.get_running_loop().create_future()
            watchers = self._watching.setdefault(run_id, {})
            watchers[news] = states
            try:
                if (run := run or await self._runs.find(run_id, organisation_id)) is None:
                    raise no_run(run_id)
                if run.state not in states:
                    run = await news
            finally:
                del watchers[news]
                if not watchers:
                    del self._watching[run_id]
        return run

    def announce(self, run: Run) -> None:
        self._wake(run.id, run.state, run)

    async def poll(self) -> None:
        if run_ids := list(self._watching):
            unfinished = await self._runs.unfinished(run_ids)
            for run_id in run_ids:
                self._wake(run_id, unfinished.get(run_id))

    def close(self) -> None:
        self._closed = True
        for run_id in self._watching:
            self._wake(run_id, None)

    def _wake(self, run_id: str, state: RunState.ValueType | None, run: Run | None = None) -> None:
        for news, states in self._watching.get(run_id, {}).items():
            if (state is None or state in states) and not news.done():
                news.set_result(run)
