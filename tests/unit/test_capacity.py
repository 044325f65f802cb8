"""Accounts of memory, turns on the event loop, and the subprocess."""

import asyncio
import contextlib
import json
import os
import random
import re
import time
import tracemalloc
from contextvars import copy_context

import pytest

from engine_service.api.intake import charge_for
from engine_service.api.shares import Shares
from engine_service.capacity.memory import LEAST_LIMIT, Account, Memory, footprint, together
from engine_service.capacity.room import Overloaded
from engine_service.capacity.slices import compute
from engine_service.capacity.subprocess import Subprocess
from engine_service.core.limits import MIB
from engine_service.core.pacing import in_subprocess, pace
from engine_service.core.values import decode
from engine_service.startup import memory_limit
from engine_service.store.tokens import Caller
from service_common.settings import CannotStart


@pytest.mark.parametrize("seed", range(20))
def test_accounts_that_all_grow_stay_near_their_share_and_all_finish(seed):
    chance, memory, step = random.Random(seed), Memory(LEAST_LIMIT), 10 * MIB
    whole, most = memory.room.free, 0

    async def run(organisation_id):
        nonlocal most
        with Account(memory, organisation_id, "flow", 1_000) as account:
            for _ in range(chance.randrange(1, 6)):
                await account.grow(chance.randrange(step))
                most = max(most, memory.room.taken[organisation_id])
                for _ in range(chance.randrange(4)):
                    await asyncio.sleep(0)
                if account.is_overdrawn:
                    return

    async def main():
        runs = [asyncio.create_task(run(chance.choice([1, 1, 1, 2]))) for _ in range(300)]
        await asyncio.sleep(0)
        for each in chance.sample(runs, 30):
            each.cancel()
        assert not (await asyncio.wait(runs, timeout=10))[1]

    asyncio.run(main())
    assert whole / 4 < most < whole / 2 + 7 * step
    assert (memory.room.free, memory.room.taken) == (whole, {})


def test_runs_that_are_far_over_their_share_leave_room_for_a_few_calls_of_each_kind():
    shares, caller = Shares(memory := Memory(LEAST_LIMIT)), Caller(1, "ada", frozenset())
    Account(memory, 1, "flow", 0).settle(memory.room.free * 3 // 4)

    def open_calls(rpc, count):
        return [copy_context().run(shares.open_account, caller, rpc) for _ in range(count)]

    waiting = open_calls("WaitRun", 8)
    with pytest.raises(Overloaded):
        open_calls("WaitRun", 1)
    open_calls("CancelRun", 8)
    shares.close_account(waiting[0])
    open_calls("WaitRun", 1)


def test_large_requests_that_arrive_together_are_counted_or_let_go_before_they_wait():
    memory = Memory(LEAST_LIMIT)

    async def receive():
        with Account(memory, 1, "call", 0) as account, contextlib.suppress(Overloaded):
            return len(await charge_for(b" " * 4 * MIB, account))

    async def main():
        return await asyncio.gather(*(receive() for _ in range(60)))

    tracemalloc.start()
    taken = asyncio.run(main())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert set(taken) == {4 * MIB, None}
    assert peak < memory.room.free / 2


@pytest.mark.parametrize(
    "item", [[], {}, {"a": 1}, {"id": 123456, "name": "Ada", "tags": ["x"]}, 1.5, "ab", "é" * 99]
)
def test_a_footprint_is_no_less_than_the_parsed_value_takes(item):
    text = json.dumps([item] * 5_000, separators=(",", ":"), ensure_ascii=False).encode()
    tracemalloc.start()
    value = decode(text)
    taken, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(value) == 5_000
    assert taken <= footprint(text)


def spin(until, log):
    try:
        while not until:
            pace()
    finally:
        log.append("slow")


async def in_lane(memory, organisation_id, lane, function, *arguments):
    with Account(memory, organisation_id, lane, 0):
        return await compute(function, *arguments)


def test_a_slow_computation_gives_way_to_other_lanes_and_stops_when_cancelled():
    memory, log = Memory(LEAST_LIMIT), []

    async def main():
        slow = asyncio.create_task(in_lane(memory, 1, "heavy", spin, [], log))
        behind = asyncio.create_task(in_lane(memory, 1, "heavy", log.append, "same lane"))
        await asyncio.sleep(0.02)
        await in_lane(memory, 1, "light", log.append, "same organisation")
        await in_lane(memory, 2, "heavy", log.append, "other organisation")
        assert memory.room.taken[1] > MIB
        slow.cancel()
        await behind
        with pytest.raises(ZeroDivisionError):
            await in_lane(memory, 1, "heavy", divmod, 1, 0)
        assert await in_lane(memory, 1, "heavy", in_subprocess, os.getpid) != os.getpid()

    asyncio.run(main())
    assert log == ["same organisation", "other organisation", "slow", "same lane"]
    assert memory.room.taken == {}


def test_the_subprocess_is_replaced_after_a_call_that_takes_too_much_or_is_cancelled():
    async def main():
        process, endless = Subprocess(cpu_seconds=0.2), (re.match, ("(a*)*b", "a" * 99))
        with pytest.raises(TimeoutError):
            await process.call(*endless)
        with pytest.raises(MemoryError):
            await process.call(bytearray, (1 << 30,))
        call = asyncio.create_task(process.call(*endless))
        await asyncio.sleep(0.01)
        call.cancel()
        assert await process.call(max, (1, 2)) == 2

    asyncio.run(main())


@pytest.mark.parametrize(
    ("text", "size"),
    [("2GB", 2 * 10**9), ("1536Mi", 1536 << 20), (" 1.5 GiB", 3 << 29), ("2147483648", 2 << 30)],
)
def test_a_memory_limit_is_read_as_people_and_kubernetes_write_it(text, size):
    assert memory_limit(text) == size


@pytest.mark.parametrize("text", ["2048", "100MB", "lots", "-2GB", "2,5GB", ""])
def test_a_memory_limit_that_cannot_be_meant_is_refused(text):
    with pytest.raises(CannotStart, match="RIPRESA_MEMORY_LIMIT"):
        memory_limit(text)


@pytest.mark.parametrize("overdrawn", ["task", "owner"])
def test_what_an_overdrawn_run_needs_to_leave_queues_behind_nothing_that_waits_for_it(overdrawn):
    async def main():
        memory = Memory(LEAST_LIMIT)
        Account(memory, 1, None, memory.room.free)
        owner = Account(memory, 1, "flow", 0)
        task = owner.for_task(0)
        first, second = (task, owner) if overdrawn == "task" else (owner, task)
        await first.grow(MIB)
        neighbour = asyncio.create_task(in_lane(memory, 1, "flow", int))
        await asyncio.sleep(0)
        second.make_current()
        turn_ends = time.monotonic() + 0.01

        def slow():
            while time.monotonic() < turn_ends:
                pace()

        await asyncio.wait_for(compute(slow), 5)
        assert not neighbour.done()
        task.close(), owner.close()
        await neighbour

    asyncio.run(main())


def test_reads_that_share_an_account_do_not_wait_behind_one_that_waits_for_them():
    async def main():
        memory = Memory(LEAST_LIMIT)
        Account(memory, 1, None, memory.room.free)
        leaving, run, neighbour = (Account(memory, 1, None, 0) for _ in range(3))
        await leaving.grow(MIB)

        async def read(after):
            for _ in range(after):
                await asyncio.sleep(0)
            await run.grow(MIB)

        async def read_together():
            with run:
                await together([read(0), read(5)])

        reading = asyncio.create_task(read_together())
        for _ in range(3):
            await asyncio.sleep(0)
        waiting = asyncio.create_task(neighbour.grow(MIB))
        await asyncio.sleep(0.01)
        assert not reading.done()
        leaving.close()
        await asyncio.wait_for(asyncio.gather(reading, waiting), 5)

    asyncio.run(main())
