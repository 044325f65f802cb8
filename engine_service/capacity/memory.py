"""Keeps the data that an engine holds under its memory limit.

New work is refused once an organisation has its share. Work that is under way cannot be refused,
and still grows: a server answers, or a flow builds a list. If it all waited for room it would wait
for ever, as the room is what it holds itself. So one account at a time may go over the share. It is
then *overdrawn*, and must end or park, which makes room for the next.
"""

import asyncio
from collections.abc import Hashable
from contextvars import ContextVar, Token
from typing import Self
from weakref import WeakValueDictionary

from engine_service.capacity.room import Room
from engine_service.core.limits import KIB, MIB

# Data up to this size is covered by what its account is opened with.
SMALL_BYTES = 16 * KIB

# The interpreter, its libraries and the subprocess take this much with no work to do.
_IDLE_BYTES = 256 * MIB
# The rest is left for what is not counted: requests that are arriving, and the allocator's waste.
_COUNTED_PART = 0.8

# What begins a value in JSON, and the small bytes that are protobuf's tags and lengths.
_NOT_MARKS = bytes(set(range(32, 256)) - set(b"[{:,"))
_BYTES_FOR_A_VALUE = 64
_COPIES = 4


def footprint(data: bytes) -> int:
    """About what JSON or protobuf takes once it is parsed, with the copies made on its way."""
    return _COPIES * len(data) + _BYTES_FOR_A_VALUE * len(data.translate(None, _NOT_MARKS))


class Memory:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.room = Room("bytes in memory", int((limit - _IDLE_BYTES) * _COUNTED_PART))
        self._overdrawn: dict[int, set[Account]] = {}
        # Only the first in each organisation's queue watches for room.
        self._queues = WeakValueDictionary[int, asyncio.Lock]()
        self._released = asyncio.Event()


class Account:
    """The memory of one call or run. Inside its `with`, it is the `current` one."""

    __slots__ = ("_base", "_memory", "_token", "held", "is_overdrawn", "lane", "organisation_id")

    def __init__(self, memory: Memory, organisation_id: int, lane: Hashable, base: int) -> None:
        """Work in one `lane` is alike, such as the runs of one flow, and takes its turns in order."""
        self._memory, self._base = memory, base
        self.organisation_id, self.lane = organisation_id, (organisation_id, lane)
        # Beyond the base.
        self.held = 0
        self.is_overdrawn = False
        memory.room.change(organisation_id, base)

    def __enter__(self) -> Self:
        self._token: Token[Account | None] = _CURRENT.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _CURRENT.reset(self._token)
        self.close()

    def close(self) -> None:
        self._memory.room.change(self.organisation_id, -self._base)
        self._base = 0
        self.restore(0, is_overdrawn=False)

    @property
    def is_full(self) -> bool:
        return self._memory.room.is_full(self.organisation_id)

    @property
    def must_wait(self) -> bool:
        """Whether it has to let an overdrawn account leave before it may grow."""
        others = self._memory._overdrawn
        return self.organisation_id in others and not self.is_overdrawn and self.is_full

    def add(self, size: int) -> None:
        """Counts what is in memory already."""
        self.restore(self.held + size, is_overdrawn=self.is_overdrawn)

    async def grow(self, size: int) -> None:
        """Waits until `size` more may be taken. The account may be overdrawn afterwards."""
        memory = self._memory
        if self.must_wait:
            async with memory._queues.setdefault(self.organisation_id, asyncio.Lock()):
                while self.must_wait:
                    await memory._released.wait()
        self.settle(self.held + size)

    def settle(self, size: int) -> None:
        """Replaces all estimates with what is held now. The account may be overdrawn afterwards."""
        if size != self.held or self.is_overdrawn:
            self.add(size - self.held)
            self.restore(size, is_overdrawn=size > 0 and self.is_full)

    def restore(self, size: int, *, is_overdrawn: bool) -> None:
        memory, organisation_id = self._memory, self.organisation_id
        if size != self.held:
            memory.room.change(organisation_id, size - self.held)
        if is_overdrawn:
            memory._overdrawn.setdefault(organisation_id, set()).add(self)
        elif self.is_overdrawn:
            (accounts := memory._overdrawn[organisation_id]).remove(self)
            if not accounts:
                del memory._overdrawn[organisation_id]
        self.held, self.is_overdrawn = size, is_overdrawn
        if memory._queues:
            memory._released.set()
            memory._released.clear()


_CURRENT = ContextVar[Account | None]("account", default=None)
# `None` in the engine's own background jobs, and in commands that use the store directly.
current = _CURRENT.get


async def make_room(size: int) -> None:
    """Call it before taking in `size` bytes. They are counted until the account settles or ends."""
    if account := current():
        await account.grow(size)
