"""Keeps the data that an engine holds under its memory limit.

New work is refused once an organisation has its share. Work that is under way cannot be refused,
and still grows: a server answers, or a flow builds a list. If it all waited for room it would wait
for ever, as the room is what it holds itself. So one account at a time may go over the share. It is
then *overdrawn*, and must end or park, which makes room for the next.
"""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Iterable
from contextvars import ContextVar
from typing import Self
from weakref import WeakValueDictionary

from engine_service.capacity.room import Room
from engine_service.core.limits import KIB, MIB

# Data up to this size is covered by what its account is opened with.
SMALL_BYTES = 32 * KIB

# A run with little data, and the buffers of one request in flight. Each further one takes as much.
BASE_BYTES = 128 * KIB

LEAST_LIMIT = 500_000_000
# The interpreter, its libraries and the subprocess take this much with no work to do.
_IDLE_BYTES = 256 * MIB
# The rest is left for what is not counted: requests that are arriving, and the allocator's waste.
_COUNTED_PART = 0.8
# Of that, data that cannot wait for its organisation's share may fill this much. A share is half.
_URGENT_PART = 0.75

# What begins a value in JSON, and the small bytes that are protobuf's tags and lengths.
_NOT_MARKS = bytes({0, *range(32, 256)} - set(b"[{:,"))
_BYTES_FOR_A_VALUE = 64
_COPIES = 4
# What JSON usually comes to, for where only its length is known.
USUAL_GROWTH = 10


def footprint(data: bytes | bytearray) -> int:
    """About what JSON or protobuf takes once it is parsed, with the copies made on its way."""
    return _COPIES * len(data) + _BYTES_FOR_A_VALUE * len(data.translate(None, _NOT_MARKS))


class Memory:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._counted = int((limit - _IDLE_BYTES) * _COUNTED_PART)
        self.room = Room("runs and calls in memory", self._counted, least=1 * MIB)
        self._overdrawn: dict[int, set[Account]] = {}
        # Only the first in each organisation's queue watches for room.
        self._queues = WeakValueDictionary[Hashable, asyncio.Lock]()
        self._released, self._waiting = asyncio.Event(), 0

    @property
    def used_bytes(self) -> int:
        return self._counted - self.room.free

    @property
    def used_part(self) -> float:
        return self.used_bytes / self._counted

    def refuses_calls(self, organisation_id: int) -> bool:
        """Calls get more than the share, or nobody could cancel the runs that have filled it."""
        if not self.room.is_far_over(organisation_id):
            return False
        # An overdraft is about to be given back.
        overdrawn = sum(each.held for each in self._overdrawn.get(organisation_id, ()))
        return self.room.is_far_over(organisation_id, without=overdrawn)

    async def _wait_while(self, is_short: Callable[[], bool]) -> None:
        self._waiting += 1
        try:
            while is_short():
                await self._released.wait()
        finally:
            self._waiting -= 1


class Account:
    """The memory of one call or run. A `with` makes it the task's `current` one, and closes it."""

    __slots__ = (
        "_base",
        "_memory",
        "_never_waits",
        "_owner",
        "_tasks",
        "held",
        "is_overdrawn",
        "lane",
        "organisation_id",
    )

    def __init__(self, memory: Memory, organisation_id: int, lane: Hashable, base: int) -> None:
        """Work in one `lane`, such as the runs of one flow, is alike and takes turns in order."""
        self._memory, self._never_waits = memory, False
        self._base: int | None = base
        self._owner: Account | None = None
        self._tasks = 0
        self.organisation_id, self.lane = organisation_id, (organisation_id, lane)
        # Beyond the base.
        self.held = 0
        self.is_overdrawn = False
        memory.room.change(organisation_id, base)

    def __enter__(self) -> Self:
        self.make_current()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def make_current(self) -> None:
        _CURRENT.set(self)

    def never_wait(self) -> None:
        self._never_waits = True

    def for_task(self, base: int) -> "Account":
        """An account for work that goes on beside this one's, such as a branch's request."""
        task = Account(self._memory, self.organisation_id, None, base)
        task.lane, task._owner = self.lane, self
        self._tasks += 1
        return task

    def pass_to_owner(self) -> None:
        """Closes a task's account. What it has taken in is its owner's from now on."""
        if owner := self._owner:
            is_overdrawn = owner.is_overdrawn or self.is_overdrawn
            owner.restore(owner.held + self.held, is_overdrawn=is_overdrawn)
        self.close()

    def close(self) -> None:
        if self._base is not None:
            if self._owner:
                self._owner._tasks -= 1
            # As one change, since this is on every call's path.
            self.held += self._base
            self.restore(0, is_overdrawn=False)
            self._base = None

    @property
    def is_full(self) -> bool:
        return self._memory.room.is_full(self.organisation_id)

    @property
    def must_wait(self) -> bool:
        """Whether it has to let an overdrawn account leave before it may grow."""
        overdrawn = self._memory._overdrawn.get(self.organisation_id)
        # An owner never waits, since its tasks' accounts stay open until it takes their answers.
        if not overdrawn or self.is_overdrawn or self._never_waits or self._tasks:
            return False
        if self._owner and self._owner.is_overdrawn:
            # It cannot leave before its tasks have ended, so they go ahead, one at a time.
            return self.is_full and any(each._owner is self._owner for each in overdrawn)
        return self.is_full

    @property
    def queue(self) -> Hashable:
        """Its slow computations wait behind others of this queue, which may be waiting for memory.

        So whatever an overdrawn run needs in order to leave is kept out of its lane's usual queue.
        """
        if self.is_overdrawn:
            return self
        if self._owner:
            return self._owner, "tasks"
        return (self.lane, "owners") if self._tasks else self.lane

    def add(self, size: int) -> None:
        """Counts what is in memory already."""
        self.restore(self.held + size, is_overdrawn=self.is_overdrawn)

    async def grow(self, size: int) -> None:
        """Waits until `size` more may be taken. The account may be overdrawn afterwards."""
        memory = self._memory
        if self.must_wait:
            async with memory._queues.setdefault(
                self._owner or self.organisation_id, asyncio.Lock()
            ):
                await memory._wait_while(lambda: self.must_wait)
        self.settle(self.held + size)

    async def grow_urgently(self, size: int) -> None:
        """Goes past the queue and the share, and waits only if the whole engine is short."""
        memory = self._memory
        await memory._wait_while(lambda: self.must_wait and memory.used_part >= _URGENT_PART)
        if self.must_wait:
            self.add(size)
        else:
            self.settle(self.held + size)

    def settle(self, size: int) -> None:
        """Replaces all estimates with what is held now. The account may be overdrawn afterwards."""
        if size or self.held:
            # Judged without its own data, or one that is larger than the share could never go on.
            others = self._memory.room.is_full(self.organisation_id, without=self.held)
            self.restore(size, is_overdrawn=size > 0 and others)

    def restore(self, size: int, *, is_overdrawn: bool) -> None:
        memory, organisation_id = self._memory, self.organisation_id
        if self._base is None:
            return  # Its task is being cancelled, and has yet to notice.
        if size != self.held:
            memory.room.change(organisation_id, size - self.held)
        if is_overdrawn:
            memory._overdrawn.setdefault(organisation_id, set()).add(self)
        elif self.is_overdrawn:
            (accounts := memory._overdrawn[organisation_id]).remove(self)
            if not accounts:
                del memory._overdrawn[organisation_id]
        self.held, self.is_overdrawn = size, is_overdrawn
        if memory._waiting:
            memory._released.set()
            memory._released.clear()


_CURRENT = ContextVar[Account | None]("account", default=None)
# `None` in the engine's own background jobs, and in commands that use the store directly.
current = _CURRENT.get


async def make_room(size: int) -> None:
    """Call it before taking in `size` bytes. They are counted until the account settles or ends."""
    if account := current():
        await account.grow(size)


async def make_room_in_time(size: int, seconds: float) -> None:
    """For data that is lost unless it is taken in within that time. It waits its turn for half."""
    if account := current():
        try:
            async with asyncio.timeout(seconds / 2):
                await account.grow(size)
        except TimeoutError:
            await account.grow_urgently(size)


async def make_room_to_parse(*texts: bytes) -> None:
    """For data that was counted by its length, as `USUAL_GROWTH`, before it could be looked at.

    A megabyte of empty lists takes five times that. Many could be parsed before any was measured.
    """
    if (length := sum(map(len, texts))) > SMALL_BYTES:
        await make_room(max(sum(map(footprint, texts)) - USUAL_GROWTH * length, 0))


async def together(work: Iterable[Awaitable[None]]) -> None:
    """Does pieces of work side by side, all on the current account.

    They wait for room once, for all. If each waited, the first could make the account overdrawn
    while another was queued behind a neighbour, who would then wait for this account for ever.
    """
    if (account := current()) is None:
        await asyncio.gather(*work)
        return
    await account.grow(0)
    as_a_task = account.for_task(0)  # An owner never waits.
    try:
        await asyncio.gather(*work)
    finally:
        as_a_task.close()


def release(size: int) -> None:
    """For room that was made, and has turned out not to be needed."""
    if account := current():
        account.add(-size)


def give_back() -> None:
    """For a call that goes on, once it has let go of the large data that it read."""
    if account := current():
        account.settle(0)
