"""Work that no caller waits for, and whose faults can only be logged."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import NoReturn

from engine_service.store.database import Unavailable

log = logging.getLogger("ripresa.engine")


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
