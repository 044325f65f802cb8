"""Reads requests off the network, without letting them fill the engine's memory.

gRPC says nothing of a request's size until all of it has arrived. Until it is asked for, though,
all but its start stays with the sender. So none is asked for before its token has been checked, and
only a few of one member's requests at a time.
"""

import asyncio
from collections import Counter
from typing import Any, NoReturn
from weakref import WeakValueDictionary

import grpc
import psutil

from engine_service.capacity.room import Overloaded
from engine_service.core.limits import MIB
from engine_service.store.tokens import Caller

Context = grpc.aio.ServicerContext[Any, Any]

_AT_ONCE = 8
_LONGEST_SECONDS = 60
_WATCH_EVERY_SECONDS = 0.02
_HIGH_PART = 0.8
_STILL_GROWING_BYTES = 16 * MIB


class Intake:
    def __init__(self, memory_limit: int) -> None:
        self._high = int(memory_limit * _HIGH_PART)
        self._turns = WeakValueDictionary[tuple[int | None, str], asyncio.Semaphore]()
        # Each read in progress, and its organisation.
        self._reads: dict[asyncio.Timeout, int | None] = {}
        self._is_reading = asyncio.Event()

    async def request(self, context: Context, caller: Caller) -> Any:
        """A call's one request."""
        turns = self._turns.setdefault((caller.scope, caller.name), asyncio.Semaphore(_AT_ONCE))
        async with turns:
            return await self.read(context, caller.scope, _LONGEST_SECONDS)

    async def read(
        self, context: Context, organisation_id: int | None, seconds: float | None = None
    ) -> Any:
        """A stream's next message. It cannot wait its turn, as an idle stream would keep one."""
        try:
            async with asyncio.timeout(seconds) as read:
                self._reads[read] = organisation_id
                self._is_reading.set()
                try:
                    return await context.read()
                finally:
                    del self._reads[read]
        except TimeoutError:
            raise Overloaded("requests arriving") from None

    async def watch_memory(self) -> NoReturn:
        """Many streams can still send a lot at once. Cuts off the organisation that has most."""
        process, level = psutil.Process(), 0
        while True:
            await self._is_reading.wait()
            await asyncio.sleep(_WATCH_EVERY_SECONDS)
            if not self._reads:
                self._is_reading.clear()
                continue
            resident = process.memory_info().rss
            # Memory that is freed does not always go back to the system, so being high is no proof.
            level = min(level, resident)
            if resident > max(self._high, level + _STILL_GROWING_BYTES):
                self._cut_off_the_busiest()
                level = resident

    def _cut_off_the_busiest(self) -> None:
        [(busiest, count)] = Counter(self._reads.values()).most_common(1)
        for read, organisation_id in self._reads.items() if count > _AT_ONCE else ():
            if organisation_id == busiest and not read.expired():
                read.reschedule(0)
