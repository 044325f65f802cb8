"""Work that outlives the call that started it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, NoReturn, TypeVar

from engine_service.store.database import Unavailable

T = TypeVar("T")

log = logging.getLogger("ripresa.engine")


class Tasks:
    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task

    async def join(self) -> None:
        while self._running:
            await asyncio.wait(self._running)


async def every(seconds: float, chore: Callable[[], Awaitable[object]]) -> NoReturn:
    """Repeats a chore for good, whatever goes wrong in it."""
    pause = seconds
    while True:
        await asyncio.sleep(pause)
        pause = seconds if await attempt(chore) else min(seconds, 0.2)


async def attempt(chore: Callable[[], Awaitable[object]]) -> bool:
    try:
        await chore()
    except Unavailable:
        return False
    except Exception:
        log.exception("a chore failed")
    return True


def log_broken(run_id: str) -> None:
    log.exception("run %s broke; a worker will take it up", run_id, extra={"run_id": run_id})
