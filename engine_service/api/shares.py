"""What a call may take of its organisation's share of the engine."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar
from weakref import WeakValueDictionary

from engine_service.capacity.memory import Account, Memory, footprint
from engine_service.capacity.room import Overloaded
from engine_service.capacity.turns import take_turn
from engine_service.core.limits import KIB, MIB
from engine_service.store.tokens import Caller

T = TypeVar("T")

_CALL_BYTES = 16 * KIB
_PAGE_BYTES = 8 * MIB
# These share their statements with other calls, or have a limit of their own. Any other takes a
# connection to itself, so that a few thousand at once would leave none for the runs.
_UNLIMITED = frozenset(
    "Run FireEvent Decide SignalRun GetRun WaitRun Validate Simulate SaveFlow".split()  # noqa: SIM905
)
_AT_ONCE = 4
_QUEUE_SECONDS = 5


class Shares:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._turns = WeakValueDictionary[int, asyncio.Semaphore]()

    def open_account(self, caller: Caller, rpc: str) -> Account:
        """Calls get more than the share, or nobody could cancel the runs that have filled it."""
        room, organisation_id = self._memory.room, caller.scope or 0
        if room.taken.get(organisation_id, 0) >= 2 * room.free:
            raise Overloaded(room.what)
        return Account(self._memory, organisation_id, ("call", rpc), _CALL_BYTES)

    async def handle(self, rpc: str, account: Account, handler: Callable[[], Awaitable[T]]) -> T:
        if rpc in _UNLIMITED:
            return await handler()
        turns = self._turns.setdefault(account.organisation_id, asyncio.Semaphore(_AT_ONCE))
        try:
            async with asyncio.timeout(_QUEUE_SECONDS):
                await turns.acquire()
        except TimeoutError:
            raise Overloaded("calls in progress") from None
        try:
            await account.grow(_PAGE_BYTES)
            return await handler()
        finally:
            turns.release()


async def count_request(account: Account, data: bytes) -> None:
    """For a large one, before it is parsed."""
    if account.is_full:
        raise Overloaded("large requests")
    account.add(size := footprint(data))
    await take_turn(for_bytes=size)
