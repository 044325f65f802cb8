"""What a call may take of its organisation's share of the engine."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable
from typing import TypeVar
from weakref import WeakValueDictionary

from engine_service.capacity.memory import Account, Memory
from engine_service.capacity.room import Overloaded
from engine_service.capacity.slices import take_slow_slice
from engine_service.core.limits import KIB, MIB
from engine_service.store.tokens import Caller

T = TypeVar("T")

_CALL_BYTES = 24 * KIB
# So many calls of each kind are taken however far the organisation's runs have gone over its share.
_FEW_CALLS = 8
# With this many calls of one kind open, an organisation's next ones give way to other callers.
_MANY_CALLS = 300
# An organisation gets one prompt refusal in each such interval. Further ones are delayed, by up to
# a second.
_REFUSAL_SECONDS, _SLOWEST_REFUSAL = 0.005, 1

# These RPCs use grouped statements, or have a limit of their own. Any other takes a database
# connection to itself and may read a large page, so an organisation runs only `_AT_ONCE` of them.
_NEVER_QUEUED = {"Run", "FireEvent", "Decide", "SignalRun", "GetRun", "WaitRun"}
_NEVER_QUEUED |= {"Validate", "Simulate", "SaveFlow", "Deliver"}
_NEVER_QUEUED |= {"TakeCommands", "RenewLeases", "FinishCommands"}
_NEVER_QUEUED |= {"GetProvider", "BeginSignIn", "FinishSignIn"}
_AT_ONCE = 4
_QUEUE_SECONDS = 5
_PAGE_BYTES = 8 * MIB
_PAGE_SECONDS = 0.003


class Shares:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._open = defaultdict[Hashable, int](int)
        self._next_refusal = defaultdict[int, float](float)
        self._slots = WeakValueDictionary[int, asyncio.Semaphore]()

    def open_account(self, caller: Caller, rpc: str) -> Account:
        """Opens the account that the call's memory is charged to, and makes it the current one."""
        room, organisation_id = self._memory.room, caller.scope or 0
        lane = ("call", rpc)
        has_some = self._open[organisation_id, lane] >= _FEW_CALLS
        if has_some and self._memory.refuses_calls(organisation_id):
            raise Overloaded(room.what)
        account = Account(self._memory, organisation_id, lane, _CALL_BYTES)
        account.make_current()
        self._open[account.lane] += 1
        return account

    def close_account(self, account: Account) -> None:
        account.close()
        self._open[account.lane] -= 1

    def has_many_open(self, caller: Caller, *rpcs: str) -> bool:
        return sum(self._open[caller.scope or 0, ("call", rpc)] for rpc in rpcs) > _MANY_CALLS

    async def delay_refusal(self, caller: Caller) -> None:
        """Slows down callers who try again and again, whose calls would crowd out everyone's."""
        now, organisation_id = time.monotonic(), caller.scope or 0
        due = max(self._next_refusal[organisation_id] + _REFUSAL_SECONDS, now - _SLOWEST_REFUSAL)
        due = self._next_refusal[organisation_id] = min(due, now + _SLOWEST_REFUSAL)
        await asyncio.sleep(due - now)

    async def begin_call(self, caller: Caller, rpc: str) -> Account:
        account = self.open_account(caller, rpc)
        # The call's task ends only once the reply has left, which a caller may be slow to read.
        # A callback on gRPC's context would do too, but leaves each call to the garbage collector.
        task = asyncio.current_task()
        assert task
        task.add_done_callback(lambda _: self.close_account(account))
        if self._open[account.lane] > _MANY_CALLS:
            await take_slow_slice()
        if rpc == "Run" and account.is_full:
            # The run would be refused anyway, so do not read its input first.
            raise Overloaded(self._memory.room.what)
        return account

    async def handle(self, rpc: str, account: Account, handler: Callable[[], Awaitable[T]]) -> T:
        if rpc in _NEVER_QUEUED:
            return await handler()
        slots = self._slots.setdefault(account.organisation_id, asyncio.Semaphore(_AT_ONCE))
        is_queued = slots.locked()
        try:
            async with asyncio.timeout(_QUEUE_SECONDS):
                await slots.acquire()
        except TimeoutError:
            raise Overloaded("calls in progress") from None
        try:
            if is_queued and rpc.startswith("List"):
                await take_slow_slice(_PAGE_SECONDS)
            await account.grow(_PAGE_BYTES)
            return await handler()
        finally:
            slots.release()
