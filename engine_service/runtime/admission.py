"""Bounds what an engine takes on, so that overload gets a quick refusal rather than a queue."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Hashable, Iterable
from weakref import WeakValueDictionary

from engine_service.capacity.memory import (
    BASE_BYTES,
    SMALL_BYTES,
    Account,
    Memory,
    current,
    make_room,
)
from engine_service.capacity.room import Overloaded, Place, Room
from engine_service.core import limits
from engine_service.core.graph.size import compiled_size
from engine_service.core.limits import MIB
from ripresa.v1.graph_pb2 import Graph

_MOST_WAITING_RESUMES = 256
_LARGE_CHECK = 16 * MIB
_LARGEST_CHECK = 400 * MIB
_LOOK_AGAIN_SECONDS = 0.01


class Admission:
    def __init__(self, runs: int, memory: Memory) -> None:
        self.memory = memory
        self.runs = Room("runs in progress", runs)
        self.waiting = Room("callers waiting", 5 * runs)
        self._checks = Room("graphs to check", 64)
        self._large_check_locks = WeakValueDictionary[int, asyncio.Lock]()
        self._waiting_resumes = Counter[int]()
        self._resume_queues = WeakValueDictionary[int, asyncio.Lock]()

    def admit_run(self, organisation_id: int, lane: Hashable, size: int) -> tuple[Place, Account]:
        """Takes room for a new run whose data takes `size` bytes, or raises `Overloaded`."""
        # A large request was charged to its call as it was read. That charge now moves to the run,
        # so the run is not refused for memory that it already has.
        call = current()
        passed_on = min(call.held, size) if call else 0
        for room in (self.runs,) if passed_on else (self.runs, self.memory.room):
            if room.is_full(organisation_id):
                raise Overloaded(room.what)
        place, account = self.reserve_for_run(organisation_id, lane)
        if size > SMALL_BYTES:
            account.add(size)
        if call and passed_on:
            call.add(-passed_on)
        return place, account

    def reserve_for_run(self, organisation_id: int, lane: Hashable) -> tuple[Place, Account]:
        """Takes room without checking the limits, for a run that has been admitted or claimed."""
        account = Account(self.memory, organisation_id, lane, BASE_BYTES)
        return Place(self.runs, organisation_id), account

    @contextlib.asynccontextmanager
    async def checking(self, organisation_id: int, graphs: Iterable[Graph]) -> AsyncIterator[None]:
        """Room to compile graphs for a call. An organisation's large ones go one at a time."""
        with self._checks.enter(organisation_id):
            # Each counts for at most the limit, so that one huge graph gets the compiler's own
            # refusal, which is made before any work.
            stored = (each.SerializeToString() for each in graphs)
            size = sum(min(compiled_size(each), _LARGEST_CHECK) for each in stored)
            limits.check_size("compiling these graphs together", size, _LARGEST_CHECK)
            if size <= _LARGE_CHECK:
                yield
                return
            async with self._large_check_locks.setdefault(organisation_id, asyncio.Lock()):
                await make_room(size)
                yield

    def full_organisations(self) -> list[int]:
        return self.runs.full_organisations() + self.memory.room.full_organisations()

    async def wait_for_room(self, organisation_id: int, seconds: float) -> bool:
        """Lets a due run wait up to `seconds` for room. False if none came, or too many wait."""
        if self._waiting_resumes[organisation_id] >= _MOST_WAITING_RESUMES:
            return False
        self._waiting_resumes[organisation_id] += 1
        try:
            with contextlib.suppress(TimeoutError):
                queue = self._resume_queues.setdefault(organisation_id, asyncio.Lock())
                async with asyncio.timeout(seconds), queue:
                    while True:
                        # Sleep first, so that the run ahead has had time to take its room.
                        await asyncio.sleep(_LOOK_AGAIN_SECONDS)
                        if organisation_id not in self.full_organisations():
                            return True
            return False
        finally:
            self._waiting_resumes[organisation_id] -= 1
