"""Runs background jobs. No caller waits for them, so their faults can only be logged."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NoReturn

from engine_service.logs import log
from engine_service.store.database import Unavailable


async def every(seconds: float, job: Callable[[], Awaitable[object]]) -> NoReturn:
    """Repeats a job for good, whatever goes wrong. It tries sooner while the database is down."""
    pause = seconds
    while True:
        await asyncio.sleep(pause)
        pause = seconds if await attempt(job) else min(seconds, 0.2)


async def attempt(job: Callable[[], Awaitable[object]]) -> bool:
    """Runs a job once, and logs any fault. False if the database was unavailable."""
    try:
        await job()
    except Unavailable:
        return False
    except Exception:
        log.exception("a job failed")
    return True
