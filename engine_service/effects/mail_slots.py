"""Shares the engine's connections to the mail server among organisations."""

import asyncio
import contextlib
import random
from collections import Counter
from collections.abc import AsyncIterator
from datetime import timedelta
from weakref import WeakValueDictionary

from engine_service.capacity.room import Room

_CONNECTIONS = 16
# A healthy server frees a connection sooner than a run could park and resume, so a run waits for
# one, until this long after a connection was last taken or freed. With a stuck server that time has
# passed, and the run parks at once.
_PATIENCE_SECONDS = 1
_MOST_WAITING = 64
# Runs that are turned away come back at least this far apart, so that thousands cost little.
_RETURN_SPACING = timedelta(milliseconds=10)

SHORTEST_PAUSE = timedelta(seconds=1)
LONGEST_PAUSE = timedelta(minutes=10)


class MailBusy(Exception):
    """No connection is free for this organisation. Its run is to park, and come back."""

    def __init__(self, least_pause: timedelta) -> None:
        super().__init__("it is waiting for a connection to the mail server")
        self._least_pause = least_pause

    def pause(self, waited: timedelta) -> timedelta:
        """How long to park. It grows with the wait, and is random so that runs return apart."""
        grown = min(max(waited, SHORTEST_PAUSE), LONGEST_PAUSE) * random.uniform(0.25, 1)
        return max(grown, self._least_pause)


class MailSlots:
    def __init__(self) -> None:
        self._connections = Room("connections to the mail server", _CONNECTIONS)
        self._waiting = Counter[int]()
        # Only the first in each organisation's line watches for a connection to be freed.
        self._lines = WeakValueDictionary[int, asyncio.Lock]()
        self._freed = asyncio.Event()
        self._last_change = 0.0
        # By organisation, when the last run that was turned away may come back.
        self._next_return: dict[int, float] = {}

    @contextlib.asynccontextmanager
    async def take(self, organisation_id: int) -> AsyncIterator[None]:
        """Raises `MailBusy`."""
        if self._connections.is_full(organisation_id):
            await self._wait(organisation_id)
        clock = asyncio.get_running_loop().time
        self._last_change = clock()
        try:
            with self._connections.enter(organisation_id):
                yield
        finally:
            self._last_change = clock()
            self._freed.set()
            self._freed.clear()

    async def _wait(self, organisation_id: int) -> None:
        if self._waiting[organisation_id] >= _MOST_WAITING:
            raise self._turn_away(organisation_id)
        self._waiting[organisation_id] += 1
        line = self._lines.setdefault(organisation_id, asyncio.Lock())
        try:
            async with asyncio.timeout_at(self._last_change + _PATIENCE_SECONDS), line:
                while self._connections.is_full(organisation_id):
                    await self._freed.wait()
        except TimeoutError:
            raise self._turn_away(organisation_id) from None
        finally:
            self._waiting[organisation_id] -= 1

    def _turn_away(self, organisation_id: int) -> MailBusy:
        now = asyncio.get_running_loop().time()
        queue = timedelta(seconds=max(self._next_return.get(organisation_id, now) - now, 0))
        pause = min(queue + _RETURN_SPACING, LONGEST_PAUSE)
        self._next_return[organisation_id] = now + pause.total_seconds()
        return MailBusy(pause)
