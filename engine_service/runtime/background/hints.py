"""Tells the workers to look for due runs now. A lost hint costs only time, as they also poll."""

import asyncio
from typing import NoReturn

from engine_service.runtime.background.jobs import attempt
from engine_service.store.waits import Waits


class Hints:
    def __init__(self, waits: Waits) -> None:
        self._waits = waits
        self._wanted = asyncio.Event()

    def send(self) -> None:
        self._wanted.set()

    async def deliver(self) -> NoReturn:
        while True:
            await self._wanted.wait()
            self._wanted.clear()
            await attempt(self._waits.hint)
