"""Reads requests off the network, a few at a time.

gRPC does not tell a request's size until all of it has arrived. But until the engine reads a
request, flow control keeps all but its start with the sender. So a request is read only after its
token has been checked, and each read in progress is assumed to be of the largest size allowed.
"""

import asyncio
from typing import Any

import grpc
from cachetools import LRUCache

from engine_service.api.access import STRANGER
from engine_service.capacity.memory import SMALL_BYTES, Account, footprint
from engine_service.capacity.room import Overloaded, Room
from engine_service.capacity.slices import take_slice
from engine_service.store.tokens import Caller
from ripresa import LARGEST_REQUEST

Context = grpc.aio.ServicerContext[Any, Any]

_AT_ONCE = 4
_COPIES_WHILE_WAITING = 3
_MEMBERS_KEPT = 4_096
_LONGEST_SECONDS = 60
# All who call without a token share one member's slots, and their requests are small.
_STRANGERS_SECONDS = 2


class Intake:
    def __init__(self, memory_limit: int) -> None:
        self._slots = LRUCache[tuple[int | None, str], asyncio.Semaphore](_MEMBERS_KEPT)
        # Streams have a limit of their own. One is always being read, so even an idle stream would
        # keep a slot for good.
        self.streams = Room("open streams", memory_limit // (2 * LARGEST_REQUEST))

    async def request(self, context: Context, caller: Caller, account: Account) -> Any:
        """A call's one request. A member who is slow to send holds up no other."""
        if (slots := self._slots.get(member := (caller.scope, caller.name))) is None:
            slots = self._slots[member] = asyncio.Semaphore(_AT_ONCE)
        seconds = _STRANGERS_SECONDS if caller is STRANGER else _LONGEST_SECONDS
        async with slots:
            return await charge_for(await _read(context, seconds), account)


async def _read(context: Context, seconds: float) -> Any:
    try:
        async with asyncio.timeout(seconds):
            return await context.read()
    except TimeoutError:
        raise Overloaded("requests arriving") from None


async def charge_for(data: Any, account: Account) -> Any:
    """Charges a large message to the account before it is parsed, or refuses it."""
    if data is grpc.aio.EOF or (length := len(data)) <= SMALL_BYTES:
        return data
    # Many may be waiting for their turn, so each is counted, or else let go, before it waits.
    if account.is_full:
        data = None
    account.add(waiting := 0 if data is None else _COPIES_WHILE_WAITING * length)
    # For the copy that gRPC has just made, and for measuring it.
    await take_slice(for_bytes=6 * length)
    account.add(-waiting)
    if data is None or account.is_full:
        raise Overloaded("large requests")
    account.add(size := footprint(data))
    await take_slice(for_bytes=size // 4)
    return data
