"""Reads requests off the network, a few at a time.

gRPC says nothing of a request's size until all of it has arrived. Until it is asked for, though,
all but its start stays with the sender. So none is asked for before its token has been checked, and
every read in progress is reckoned to be of the largest request.
"""

import asyncio
from typing import Any

import grpc
from cachetools import LRUCache

from engine_service.capacity.memory import SMALL_BYTES, Account, footprint
from engine_service.capacity.room import Overloaded, Room
from engine_service.capacity.turns import take_turn
from engine_service.store.tokens import Caller
from ripresa import LARGEST_REQUEST

Context = grpc.aio.ServicerContext[Any, Any]

_AT_ONCE = 4
_MEMBERS_KEPT = 4_096
_LONGEST_SECONDS = 60


class Intake:
    def __init__(self, memory_limit: int) -> None:
        self._turns = LRUCache[tuple[int | None, str], asyncio.Semaphore](_MEMBERS_KEPT)
        # A stream is always being read, so it cannot take turns: an idle one would keep its turn.
        self.streams = Room("open streams", memory_limit // (2 * LARGEST_REQUEST))

    async def request(self, context: Context, caller: Caller, account: Account) -> Any:
        """A call's one request. A member who is slow to send holds up no other."""
        if (turns := self._turns.get(member := (caller.scope, caller.name))) is None:
            turns = self._turns[member] = asyncio.Semaphore(_AT_ONCE)
        async with turns:
            try:
                async with asyncio.timeout(_LONGEST_SECONDS):
                    data = await context.read()
            except TimeoutError:
                raise Overloaded("requests arriving") from None
            return await admitted(data, account)


async def admitted(data: Any, account: Account) -> Any:
    """Counts a large message before it is parsed, or refuses it if there is no room."""
    if data is not grpc.aio.EOF and len(data) > SMALL_BYTES:
        # For the copy that gRPC has just made, and for measuring it.
        await take_turn(for_bytes=6 * len(data))
        if account.is_full:
            raise Overloaded("large requests")
        account.add(size := footprint(data))
        await take_turn(for_bytes=size // 4)
    return data
