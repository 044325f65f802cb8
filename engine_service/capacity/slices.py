"""Shares the engine's one thread in slices, so that small work never waits long behind large.

A small run needs some twenty passes of the event loop, so what matters is that every pass is short.
Most computations end within their first slice of time, and cost nothing more. One that does not is
suspended at its next `pace()`, and then gets a slice in each pass, in turn with other slow ones.

A thread would not do. While it is inside a library it holds the interpreter's lock, and the event
loop needs that lock dozens of times for one small run.
"""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Callable, Hashable, Iterator
from time import monotonic
from typing import TypeVar, TypeVarTuple
from weakref import WeakValueDictionary

from engine_service.capacity.computation import Computation
from engine_service.capacity.memory import Account, current
from engine_service.capacity.subprocess import Subprocess
from engine_service.core.limits import KIB, MIB

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

# So little is parsed in less time than taking a turn would cost.
QUICK_BYTES = 2 * KIB

_FIRST_SLICE_SECONDS = 0.002
_SLICE_SECONDS = 0.0005
# Quick work, for one organisation in one pass, and how much of a lane's may wait for the next.
_PASS_SECONDS = 0.006
_WAVE = 4
# A call into a library can overrun its slice. The slow work then rests for half as long, but not
# before it has had this much, so that one large run on an idle engine is not held up.
_BURST_SECONDS = 0.025
_WITH_REST = 1.5
# gRPC hands over one new call in a pass at most. So while calls keep arriving, slow work stands
# back, or a burst of them would keep every other caller waiting. It then has a spell of its own.
_STAND_BACK_SECONDS = 0.02
_OWN_SPELL_SECONDS = 0.004
# Counted for a slow computation, for the values that it is building.
_WORKING_BYTES = 32 * MIB
# To parse, write or copy data, for each byte of its footprint.
_SECONDS_FOR_A_BYTE = 0.4e-9


class _FairLock:
    """Organisations get it in turn, however many of one's tasks are waiting."""

    def __init__(self) -> None:
        self._queues = WeakValueDictionary[int, asyncio.Lock]()
        self._lock = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def held_by(self, organisation_id: int) -> AsyncIterator[None]:
        async with self._queues.setdefault(organisation_id, asyncio.Lock()), self._lock:
            yield


class _Slices:
    def __init__(self) -> None:
        self._spare: Computation | None = None
        # By organisation, in this pass.
        self._spent: dict[int, float] = {}
        self._waves: dict[Hashable, asyncio.Semaphore] = {}
        self._queued = Counter[Hashable]()
        # A lane's slow computations go one at a time, so that few are ever half done.
        self._lanes = WeakValueDictionary[Hashable, asyncio.Lock]()
        self._half_done = Counter[Hashable]()
        self._slow_work, self._rest_ends = _FairLock(), 0.0
        self._arrivals, self._own_spell_ends = 0, 0.0
        self._subprocess, self._subprocess_lock = Subprocess(), _FairLock()

    async def compute(self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """Calls a plain function that may take long. It must `pace()` as it goes."""
        if (account := current()) is None:
            return function(*arguments)
        if not self._has_time(account):
            await self._wait_for_time(account)
        if account.must_wait or (self._half_done and account.lane in self._half_done):
            async with self._head_of_lane(account):
                await self.take_slow_slice()
                computation = self._begin(account, function, arguments)
                with self._counted_as_half_done(account, computation):
                    await self._finish(account, computation)
        elif (computation := self._begin(account, function, arguments)).call:
            with self._counted_as_half_done(account, computation):
                async with self._head_of_lane(account):
                    await self._finish(account, computation)
        result: T = computation.result
        computation.result, self._spare = None, computation
        return result

    async def take_slice(self, seconds: float = 0, *, for_bytes: int = 0) -> None:
        """Call it before work that cannot be suspended, with its time or its data's footprint."""
        if (account := current()) is None:
            return None
        seconds += for_bytes * _SECONDS_FOR_A_BYTE
        if seconds > _FIRST_SLICE_SECONDS:
            return await self.take_slow_slice(seconds)
        if not self._has_time(account):
            await self._wait_for_time(account)
        return self._note(account.organisation_id, seconds)

    async def take_slow_slice(self, seconds: float = 0) -> None:
        """For work that should give way to other callers', however short it is."""
        organisation_id = account.organisation_id if (account := current()) else 0
        async with self._slow_work.held_by(organisation_id):
            await asyncio.sleep(max(self._rest_ends - monotonic(), 0))
            if self._arrivals and monotonic() > self._own_spell_ends:
                await self._stand_back()
        self._note(organisation_id, seconds)

    def note_arrival(self) -> None:
        self._arrivals += 1

    # Quick work

    def _has_time(self, account: Account) -> bool:
        spent = self._spent.get(account.organisation_id, 0)
        return spent < _PASS_SECONDS and not (self._waves and account.lane in self._waves)

    async def _wait_for_time(self, account: Account) -> None:
        """Once a lane has a queue, all its work joins that, and gets a few turns in each pass."""
        if (lane := account.lane) not in self._waves:
            self._waves[lane] = asyncio.Semaphore(_WAVE)
        self._queued[lane] += 1
        try:
            async with self._waves[lane]:
                await asyncio.sleep(0)
                while self._spent.get(account.organisation_id, 0) >= _PASS_SECONDS:  # noqa: ASYNC110
                    await asyncio.sleep(0)
        finally:
            self._queued[lane] -= 1
            if not self._queued[lane]:
                del self._queued[lane], self._waves[lane]

    def _begin(
        self, account: Account, function: Callable[..., object], arguments: tuple[object, ...]
    ) -> Computation:
        computation, self._spare = self._spare or Computation(), None
        computation.call = function, arguments
        self._give_slice(account, computation, _FIRST_SLICE_SECONDS)
        return computation

    def _give_slice(self, account: Account, computation: Computation, seconds: float) -> None:
        try:
            computation.go_on(seconds)
        finally:
            self._note(account.organisation_id, computation.seconds_used)

    def _note(self, organisation_id: int, seconds: float) -> None:
        if not self._spent:
            asyncio.get_running_loop().call_soon(self._spent.clear)
        self._spent[organisation_id] = self._spent.get(organisation_id, 0) + seconds
        if seconds > _FIRST_SLICE_SECONDS:
            earliest = monotonic() - seconds - _BURST_SECONDS
            self._rest_ends = max(self._rest_ends, earliest) + _WITH_REST * seconds

    # Slow work

    @contextlib.contextmanager
    def _counted_as_half_done(self, account: Account, computation: Computation) -> Iterator[None]:
        self._half_done[account.lane] += 1
        try:
            yield
        finally:
            computation.discard_if_unfinished()
            self._half_done[account.lane] -= 1
            if not self._half_done[account.lane]:
                del self._half_done[account.lane]

    @contextlib.asynccontextmanager
    async def _head_of_lane(self, account: Account) -> AsyncIterator[None]:
        held, was_overdrawn = account.held, account.is_overdrawn
        async with self._lanes.setdefault(account.queue, asyncio.Lock()):
            try:
                await account.grow(_WORKING_BYTES)
                yield
            finally:
                account.restore(held, is_overdrawn=was_overdrawn)

    async def _stand_back(self) -> None:
        give_up = monotonic() + _STAND_BACK_SECONDS
        while self._arrivals and monotonic() < give_up:
            self._arrivals = 0
            await asyncio.sleep(0.001)
        if self._arrivals:
            self._own_spell_ends = monotonic() + _OWN_SPELL_SECONDS

    async def _finish(self, account: Account, computation: Computation) -> None:
        while computation.call:
            if computation.for_subprocess:
                (call, outcome), computation.for_subprocess = computation.for_subprocess, None
                async with self._subprocess_lock.held_by(account.organisation_id):
                    try:
                        outcome.set_result(await self._subprocess.call(*call))
                    except Exception as error:
                        outcome.set_exception(error)
            await self.take_slow_slice()
            self._give_slice(account, computation, _SLICE_SECONDS)


# There is one thread to share, and so one of these.
_SLICES = _Slices()
compute, note_arrival = _SLICES.compute, _SLICES.note_arrival
take_slice, take_slow_slice = _SLICES.take_slice, _SLICES.take_slow_slice


async def compute_over(size: int, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """`compute`, for a function that only parses so many bytes."""
    return function(*arguments) if size <= QUICK_BYTES else await compute(function, *arguments)
